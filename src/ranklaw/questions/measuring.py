"""What a store holds, and how each model does."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ranklaw.analysis.measures.inspection import Token, document_tokens, largest
from ranklaw.analysis.measures.metrics import Metrics, token_metrics
from ranklaw.analysis.measures.task_metrics import TaskMetric, figures_of, task_metrics
from ranklaw.analysis.views.entries import StoreEntry
from ranklaw.analysis.views.lookup import select
from ranklaw.analysis.views.source import Source
from ranklaw.breakdowns import BREAKDOWN_NAMES
from ranklaw.conditions import Where
from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.models.names import model_sources, short_name
from ranklaw.options.corpus import Corpus
from ranklaw.options.defaults import DEFAULT_KS, DEFAULT_STORE
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Counts, Store, check_k
from ranklaw.quantities import counted, format_rate
from ranklaw.questions.columns import (
    BITS,
    CROSS_ENTROPY,
    NAME,
    PART,
    RBP,
    SCORED,
    SIZE,
    TOKENS,
    Column,
    detail,
    key,
    label,
    yes_or_no,
)
from ranklaw.questions.phrases import (
    Subjects,
    each,
    leader,
    other_families,
    place_name,
    scope,
    spread,
    with_interval,
)
from ranklaw.questions.question import Keywords, Layout, Output, Question, Rows
from ranklaw.questions.scoring import score
from ranklaw.questions.tasks import TASK_METRICS, further_metrics
from ranklaw.results import Results, whole_numbers
from ranklaw.traits import WHOLE_EXAMPLES, Quantity

A_TARGET = Flag(
    "target", str, "A store, a measurement's folder, or a model's name.", is_argument=True
)
IN_STORE = Flag("store", Path, "Where to look for a model's name.")
ON_CORPUS = Flag("corpus", str | None, "Which of the store's corpora.")


def metrics(
    store: Store = DEFAULT_STORE,
    k: Counts = DEFAULT_KS,
    *,
    by: str | None = None,
    metric: str | None = None,
    min_context: int = 0,
    where: Where = (),
) -> Results[Metrics] | Results[TaskMetric]:
    """RBP_k and cross-entropy of every measurement, with intervals that resample documents.

    `by` breaks them down by group, by position in the context, or by kind of token. `metric` keeps
    one of them. For one that lm-eval prints for a task, or "all", the rows are `TaskMetric`s.
    """

    check_choice("by", by, BREAKDOWN_NAMES)
    opened, ks = Source.open_store(store, where, min_context), whole_numbers(k, "k")
    is_of_tokens = metric in (None, "rbp", "cross_entropy", "bits_per_byte")
    if metric == "bits_per_byte" and by in (None, "group"):
        is_of_tokens = not all(metric in figures_of(view) for view in opened.views())
    if tuple(ks) != DEFAULT_KS:
        check_k(metric, ks)
    if is_of_tokens or metric is None:
        return token_metrics(opened, ks, by, metric)
    if by not in (None, "group") or min_context:
        raise NotApplicableError(WHOLE_EXAMPLES)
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

    return Source.open_store(store, where).entries()


def _leading_key(row: Metrics) -> str:
    keys = ("rbp", "cross_entropy", "bits_per_byte")
    return next((key for key in keys if getattr(row, key) is not None), keys[-1])


def _best(rows: Rows) -> Any:
    """Figures per token compare only under one tokenizer, and so within a family."""
    alike, key = rows.where(family=rows[0].family, k=rows[0].k), _leading_key(rows[0])
    return (max if key == "rbp" else min)(alike, key=lambda row: getattr(row, key) or 0)


def _metrics(first: Metrics, rows: Rows) -> str:
    best, key = _best(rows), _leading_key(first)
    has_kin = len(rows.where(family=first.family, k=first.k)) > 1
    subject = f"On {best.corpus}, {short_name(best.model)}"
    among = f", the {'most' if key == 'rbp' else 'least'} in its family" if has_kin else ""
    if key != "rbp":
        value = with_interval(best, key, "{:.3f}".format)
        return f"{subject} has {value} in {Quantity(key)}{among}."
    return (
        f"{subject} ranks the true token {place_name(best.k)} "
        f"{with_interval(best, 'rbp', format_rate)} of the time{among}."
    )


def _all_metrics(subjects: Subjects) -> str:
    first = next(iter(subjects.values()))[0]
    key, (model, wins) = _leading_key(first), leader(each(subjects, "model", _best))
    values = each(subjects, key, lambda rows: next(iter(rows.where(model=model)), None))
    has_kin = any(
        len({row.model for row in rows.where(family=rows[0].family)}) > 1
        for rows in subjects.values()
    )
    lead = (
        f"{short_name(model)} is the best in its family on {wins}, and its"
        if has_kin
        else f"{short_name(model)}'s"
    )
    extent = spread(values, format_rate if key == "rbp" else "{:.3f}")
    return (
        f"Over {scope(subjects)}, {lead} {Quantity(key, first.k)} goes {extent}."
        + other_families(subjects, first.family)
    )


def _entries(first: StoreEntry, rows: Rows) -> str:
    models, corpora = ({getattr(row, key) for row in rows} for key in ("model", "corpus"))
    text = first.corpus if len(corpora) == 1 else f"{len(corpora)} corpora"
    return (
        f"The store has {sum(row.tokens for row in rows):,} scored tokens, of "
        f"{counted(len(models), 'model')} on {text}."
    )


def _with_further_metrics(rows: Rows, given: Keywords) -> Output:
    if given["by"] or given["metric"] or given["min_context"]:
        return Output(rows, [rows])
    return Output(rows, [further_metrics(given["store"], given["where"]), rows])


METRICS = Question(
    metrics,
    "-k 1,10 --by position",
    [
        Flag(
            "metric",
            str | None,
            "Only rbp, cross_entropy or bits_per_byte. Or a task's own, such as f1, or all.",
        ),
    ],
    [
        Layout(
            Metrics,
            "Metrics",
            [
                *NAME,
                label("dtype"),
                *PART,
                label("k"),
                SCORED,
                SIZE,
                RBP,
                CROSS_ENTROPY,
                replace(BITS, is_detail=True),
                Column("perplexity", "perplexity", "{:.4g}", is_bare=True, is_detail=True),
            ],
            _metrics,
            _all_metrics,
        ),
        TASK_METRICS,
    ],
    _with_further_metrics,
)
INSPECT = Question(
    inspect,
    "pythia-70m --text 'To be, or not to be'",
    [
        A_TARGET,
        Flag("text", str | None, "Run the model TARGET on this text now."),
        IN_STORE,
        ON_CORPUS,
        Flag("document", str | None, "Its id. Default: the sample's first."),
        Flag("limit", int | None, "Show only so many tokens."),
    ],
    [
        Layout(
            Token,
            "Token by token",
            [
                label("corpus"),
                label("model"),
                label("document_id", "document"),
                key("position"),
                Column("text", "token", repr),
                Column("rank", "rank"),
                Column("top_text", "first choice", repr),
            ],
        )
    ],
)
MEASUREMENTS = Question(
    measurements,
    "ranklaw-out",
    [],
    [
        Layout(
            StoreEntry,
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
                detail("folder", "folder ends in", lambda folder: folder.rpartition("--")[2]),
            ],
            _entries,
        )
    ],
)
