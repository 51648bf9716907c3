"""Tasks: choices, and whole answers."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import ranklaw
from ranklaw.errors import NotApplicableError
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
from ranklaw.results import Results
from ranklaw.traits import ACCURACIES, ALL_LENGTHS

if TYPE_CHECKING:
    from ranklaw import AnswerRate, ChoiceAccuracy, TaskMetric


def _choices(first: ChoiceAccuracy, rows: Rows) -> str:
    alike = [row for row in rows.where(corpus=first.corpus) if row.accuracy is not None]
    if not alike:
        return ""
    best = max(alike, key=lambda row: row.accuracy)
    place = f"On {best.corpus}" + (f" in group {best.group}" if best.group else "")
    verb = "does best, choosing" if len(alike) > 1 else "chooses"
    chance = best.chance or 0
    is_guessing = (best.accuracy_low or 0) <= chance
    return (
        f"{place}, {short_name(best.model)} {verb} rightly "
        f"{with_interval(best, 'accuracy', format_rate)} of the time against {chance:.0%} "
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


def _task_metric(first: TaskMetric, rows: Rows) -> str:
    alike = rows.where(corpus=first.corpus, group=first.group, metric=first.metric)
    scored = [row for row in alike if row.score is not None]
    is_ranked = len(scored) > 1 and first.higher_is_better is not None
    best = (
        (max if first.higher_is_better else min)(scored, key=lambda row: row.score)
        if is_ranked
        else first
    )
    place = f"On {best.corpus}" + (f" in group {best.group}" if best.group else "")
    return (
        f"{place}, {short_name(best.model)} {'does best, with' if is_ranked else 'gets'} "
        f"{with_interval(best, 'score', '{:.4g}'.format)} in {best.metric}."
    )


def further_metrics(
    store: Path, by: Literal["group"] | None = None, beside: Rows | None = None
) -> Rows:
    """Those of its tasks that have more than accuracies, without any that `beside` shows."""
    try:
        rows = ranklaw.task_metrics(store, by=by)
    except NotApplicableError:
        return Results()
    corpora = {row.corpus for row in rows if row.metric not in ACCURACIES}
    shown = {(row.corpus, metric) for row in beside or () for metric in ACCURACIES}
    return Results(r for r in rows if r.corpus in corpora and (r.corpus, r.metric) not in shown)


def _choices_and_more(store: Path, by: Literal["group"] | None = None) -> list[Rows]:
    accuracies = ranklaw.choices(store, by=by)
    return [accuracies, further_metrics(store, by, accuracies)]


def with_an_accuracy(rows: Rows) -> Rows:
    return Results(row for row in rows if (row.accuracy, row.accuracy_norm) != (None, None))


TASK_METRICS = Layout(
    "TaskMetric",
    "The task's own metrics",
    [
        *NAME,
        key("group"),
        label("examples"),
        label("metric"),
        Column("score", "score", "{:.4g}", "as lm-eval computes it"),
    ],
    _task_metric,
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
    _choices_and_more,
    lambda results: [with_an_accuracy(results[0]), results[1]],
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
