"""What a store holds, and how each model does."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ranklaw.conditions import Where
from ranklaw.errors import RanklawError
from ranklaw.models.names import model_sources
from ranklaw.options.corpus import Corpus
from ranklaw.options.defaults import (
    DEFAULT_KS,
    DEFAULT_STORE,
    By,
)
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Counts, Store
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
    MEASURE,
    Keywords,
    Layout,
    Output,
    Question,
    Rows,
)
from ranklaw.questions.scoring import score
from ranklaw.questions.tasks import TASK_METRICS, further_metrics
from ranklaw.results import Results, whole_numbers

if TYPE_CHECKING:
    from ranklaw.analysis.measures.inspection import Token
    from ranklaw.analysis.measures.metrics import Metrics
    from ranklaw.analysis.measures.task_metrics import TaskMetric
    from ranklaw.analysis.views.entries import StoreEntry

A_TARGET = Flag(
    "target", str, "A store, a measurement's folder, or a model's name.", is_argument=True
)
IN_STORE = Flag("store", Path, "Where to look for a model's name.")
ON_CORPUS = Flag("corpus", str | None, "Which of the store's corpora.")


def metrics(
    store: Store = DEFAULT_STORE,
    k: Counts = DEFAULT_KS,
    *,
    by: By | None = None,
    metric: str | None = None,
    where: Where = (),
) -> Results[Metrics] | Results[TaskMetric]:
    """RBP_k and cross-entropy of every measurement, with intervals that resample documents.

    `by` breaks them down by the corpus's group field, or by position in the context. With `metric`,
    the rows are `TaskMetric`s: one of those that lm-eval prints for a task, or "all".
    """
    from ranklaw.analysis.measures.metrics import token_metrics
    from ranklaw.analysis.measures.task_metrics import task_metrics
    from ranklaw.analysis.views.source import Source

    check_choice("by", by, By)
    opened, ks = Source.open_store(store, where), whole_numbers(k, "k")
    if metric is None:
        return token_metrics(opened, ks, by)
    if by == "position" or tuple(ks) != DEFAULT_KS:
        raise RanklawError("A task's metric has no k and no position. Drop those, or --metric.")
    return task_metrics(opened, metric, by)


def inspect(
    target: Store = DEFAULT_STORE,
    *,
    text: str | None = None,
    store: Store = DEFAULT_STORE,
    corpus: str | None = None,
    document: str | None = None,
    limit: int | None = None,
    where: Where = (),
) -> Results[Token]:
    """One document's tokens, each with its rank and the model's own first choice.

    `target` is a store, for its largest model, or a model's name within `store`. With `text`,
    it is a model to run on that text now.
    """
    from ranklaw.analysis.measures.inspection import document_tokens, largest
    from ranklaw.analysis.views.lookup import select
    from ranklaw.analysis.views.source import Source

    if limit is not None:
        (limit,) = whole_numbers(limit, "--limit")
    if text is None:
        views = select(target, Source.open_store(store, where), corpus)
        return document_tokens(largest(views), document, limit)
    if corpus or document or where or store != DEFAULT_STORE:
        raise RanklawError("--text needs no store. Drop --store, --corpus, --document and --where.")
    if len(model_sources(target)) > 1:
        raise RanklawError(f"{target} names several models. Name one of them.")
    with tempfile.TemporaryDirectory() as scratch:
        score(target, Corpus([text], name="text"), scratch, progress=False)
        return inspect(scratch, limit=limit)


def measurements(store: Store = DEFAULT_STORE, *, where: Where = ()) -> Results[StoreEntry]:
    """Every measurement in the store, from the oldest request to the newest."""
    from ranklaw.analysis.views.source import Source

    return Source.open_store(store, where).entries()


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


def _with_further_metrics(rows: Rows, given: Keywords) -> Output:
    if given["by"] or given["metric"]:
        return Output(rows, [rows])
    return Output(rows, [further_metrics(given["store"], given["where"]), rows])


METRICS = Question(
    metrics,
    MEASURE,
    "RBP, cross-entropy, perplexity and bits per byte.",
    "-k 1,10 --by position",
    [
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
    _with_further_metrics,
)
INSPECT = Question(
    inspect,
    MEASURE,
    "One document, with each token coloured by its rank.",
    "pythia-70m --text 'To be, or not to be'",
    [
        A_TARGET,
        Flag("text", str | None, "Run the model TARGET on this text now."),
        IN_STORE,
        ON_CORPUS,
        Flag("document", str | None, "Its id. Default: the sample's first."),
        Flag("limit", int | None, "Show only so many tokens."),
    ],
    [Layout("Token", "Token by token", [])],
)
MEASUREMENTS = Question(
    measurements,
    MEASURE,
    "What a store holds.",
    "ranklaw-out",
    [],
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
)
