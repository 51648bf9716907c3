"""What a store holds, and how each model does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import ranklaw
from ranklaw.errors import RanklawError
from ranklaw.options.defaults import DEFAULT_KS, DEFAULT_STORE, By
from ranklaw.options.flags import REQUIRED, Flag
from ranklaw.quantities import counted, format_rate
from ranklaw.questions.columns import (
    BITS,
    CROSS_ENTROPY,
    NAME,
    RBP,
    SIZE,
    TOKENS,
    Column,
    key,
    label,
    yes_or_no,
)
from ranklaw.questions.phrases import place_name, short_name, with_interval
from ranklaw.questions.question import (
    A_STORE,
    KS,
    MEASURE,
    Exhibit,
    Inquiry,
    Keywords,
    Layout,
    Question,
    Rows,
    of_a_store,
)
from ranklaw.questions.tasks import TASK_METRICS, further_metrics
from ranklaw.results import Results
from ranklaw.traits import ACCURACIES

if TYPE_CHECKING:
    from ranklaw import Metrics, StoreEntry

A_TARGET = Flag(
    "target", str, "A store, a measurement's folder, or a model's name.", REQUIRED, is_argument=True
)
IN_STORE = Flag("store", Path, "Where to look for a model's name.", Path(DEFAULT_STORE))
ON_CORPUS = Flag("corpus", str | None, "Which of the store's corpora.")
_TOKENS_SHOWN = 250


def _metrics(first: Metrics, rows: Rows) -> str:
    """Ranks compare only under one tokenizer, and so within a family."""
    alike = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    best = max(alike, key=lambda row: row.rbp)
    part = f" in group {best.group}" if best.group else ""
    part += f" with {best.position} tokens of context" if best.position else ""
    among = ", the most in its family" if len(alike) > 1 else ""
    return (
        f"On {best.corpus}{part}, {short_name(best.model)} ranks the true token "
        f"{place_name(best.k)} "
        f"{with_interval(best, 'rbp', format_rate)} of the time{among}."
    )


def _entries(first: StoreEntry, rows: Rows) -> str:
    models, corpora = ({getattr(row, key) for row in rows} for key in ("model", "corpus"))
    text = first.corpus if len(corpora) == 1 else f"{len(corpora)} corpora"
    return (
        f"The store has {sum(row.tokens for row in rows):,} scored tokens, of "
        f"{counted(len(models), 'model')} on {text}."
    )


def _metrics_or_the_tasks(
    store: Path, k: Sequence[int] = DEFAULT_KS, by: By | None = None, metric: str | None = None
) -> list[Rows]:
    if metric is None:
        return [ranklaw.metrics(store, k, by=by), Results() if by else further_metrics(store)]
    if by == "position" or tuple(k) != DEFAULT_KS:
        raise RanklawError("A task's metric has no k and no position. Drop those, or --metric.")
    return [ranklaw.task_metrics(store, metric, by=by)]


def _further_metrics(report: Inquiry) -> Iterator[Keywords]:
    rows = report.try_out("task_metrics", metric="all") if report.is_store else ()
    if any(row.metric not in ACCURACIES for row in rows):
        yield {"metric": "all"}


def _each_corpus(report: Inquiry) -> Iterator[Keywords]:
    for corpus in dict.fromkeys(row.corpus for row in report["metrics"]):
        yield {"corpus": corpus, "limit": _TOKENS_SHOWN}


METRICS = Question(
    "metrics",
    MEASURE,
    "RBP, cross-entropy, perplexity and bits per byte.",
    "-k 1,10 --by position",
    [
        A_STORE,
        KS,
        Flag("by", By | None, "Break the results down."),
        Flag("metric", str | None, "One of a task's own metrics instead, such as f1, or all."),
    ],
    [
        Layout(
            "Metrics",
            "Metrics",
            [
                *NAME,
                label("dtype"),
                key("group"),
                key("position"),
                label("k"),
                label("tokens", format="{:,}"),
                SIZE,
                RBP,
                CROSS_ENTROPY,
                BITS,
                Column("perplexity", "perplexity", "{:.4g}", is_bare=True),
            ],
            _metrics,
        ),
        TASK_METRICS,
    ],
    [
        Exhibit("metrics", "breakdowns", of_a_store(k=...), lead=9),
        Exhibit(
            "by_position",
            "breakdowns",
            of_a_store(k=..., by="position"),
            "tokens:position_figures",
            {"positions": "RBP by the number of tokens that the model could see."},
            notes="never",  # That a small part has no interval shows in its row.
        ),
        Exhibit("by_group", "breakdowns", of_a_store(k=..., by="group")),
        Exhibit("task_metrics", "tasks", _further_metrics, lead=3),
    ],
    _metrics_or_the_tasks,
    lambda results: results[::-1],
)
INSPECT = Question(
    "inspect",
    MEASURE,
    "One document, with each token coloured by its rank.",
    "pythia-70m --text 'To be, or not to be'",
    [
        replace(A_TARGET, default=DEFAULT_STORE),
        Flag("text", str | None, "Run the model TARGET on this text now."),
        IN_STORE,
        ON_CORPUS,
        Flag("document", str | None, "Its id. Default: the sample's first."),
        Flag("limit", int | None, "Show only so many tokens."),
    ],
    [Layout("Token", "Token by token", [])],
    [Exhibit("tokens", "tokens", _each_corpus)],
)
MEASUREMENTS = Question(
    "measurements",
    MEASURE,
    "What a store holds.",
    "ranklaw-out",
    [A_STORE],
    [
        Layout(
            "StoreEntry",
            "Measurements",
            [
                *NAME,
                label("base"),
                label("family"),
                label("dtype"),
                label("stride"),
                label("truncate", format=yes_or_no),
                label("documents"),
                label("status"),
                SIZE,
                TOKENS,
                Column("tokens", "tokens", "{:,}"),
                Column("folder", "folder ends in", lambda folder: folder.rpartition("--")[2]),
            ],
            _entries,
        )
    ],
    [Exhibit("entries", "provenance", of_a_store())],
)
