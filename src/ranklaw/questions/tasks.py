"""Tasks: choices, and whole answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ranklaw.quantities import format_rate
from ranklaw.questions.columns import NAME, SIZE, Column, key, label
from ranklaw.questions.phrases import place_name, short_name, with_interval
from ranklaw.questions.question import (
    A_STORE,
    BY_GROUP,
    KS,
    TASK,
    Exhibit,
    Layout,
    Question,
    Rows,
    of_a_store,
)
from ranklaw.traits import ALL_LENGTHS

if TYPE_CHECKING:
    from ranklaw import AnswerRate, ChoiceAccuracy


def _choices(first: ChoiceAccuracy, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus)
    best = max(alike, key=lambda row: row.accuracy)
    place = f"On {best.corpus}" + (f" in group {best.group}" if best.group else "")
    verb = "does best, choosing" if len(alike) > 1 else "chooses"
    is_guessing = (best.accuracy_low or 0) <= best.chance
    return (
        f"{place}, {short_name(best.model)} {verb} rightly "
        f"{with_interval(best, 'accuracy', format_rate)} of the time against {best.chance:.0%} "
        f"by chance.{' That is not clearly better than guessing.' if is_guessing else ''}"
    )


def _answers(first: AnswerRate, rows: Rows) -> str:
    best = max(
        rows.where(corpus=first.corpus, k=first.k, answer_length=ALL_LENGTHS),
        key=lambda row: row.rate,
    )
    if not best.rate:
        return (
            f"On {best.corpus}, no model ranks any of {best.examples:,} whole answers "
            f"{place_name(best.k)}, so ask `forecast --answers` when one will."
        )
    return (
        f"On {best.corpus}, {short_name(best.model)} does best, ranking the whole answer "
        f"{place_name(best.k)} "
        f"for {with_interval(best, 'rate', format_rate)} of {best.examples:,} examples."
    )


CHOICES = Question(
    "choices",
    TASK,
    "Multiple-choice accuracy, as lm-eval counts it.",
    "piqa",
    [A_STORE, BY_GROUP],
    [
        Layout(
            "ChoiceAccuracy",
            "Multiple choice",
            [
                *NAME,
                key("group"),
                label("examples"),
                label("chance", format=format_rate),
                SIZE,
                Column("accuracy", "accuracy", format_rate),
                Column("accuracy_norm", "normalised", format_rate, "by each choice's characters"),
            ],
            _choices,
        )
    ],
    [Exhibit("choices", "tasks", of_a_store(), lead=3)],
)
ANSWERS = Question(
    "answers",
    TASK,
    "How often a task's whole answer is in the top k.",
    "quiz -k 1,10",
    [A_STORE, KS],
    [
        Layout(
            "AnswerRate",
            "Whole answers in the top k",
            [
                *NAME,
                label("k"),
                key("answer_length", "answer tokens"),
                Column("examples", "examples", "{:,}"),
                Column("rate", "rate", format_rate),
                Column(
                    "answer_perplexity",
                    "perplexity",
                    "{:.4g}",
                    "per answer, as in lm-eval",
                    is_bare=True,
                ),
            ],
            _answers,
        )
    ],
    [
        Exhibit(
            "answers",
            "tasks",
            of_a_store(k=...),
            "tokens:answer_figures",
            {"answers": "At k = 1, the share of prompts whose greedy decoding gives the answer."},
            lead=3,
        )
    ],
)
