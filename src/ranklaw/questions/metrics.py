"""RBP, cross-entropy, perplexity and bits per byte: overall, or in parts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.measures.totals import bits_per_byte, perplexity_keys, totals
from ranklaw.analysis.stats.resampling import FEWEST_DOCUMENTS
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import OfAModel, View
from ranklaw.breakdowns import BREAKDOWN_NAMES, OfAPart
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import RATE, arrays, model_label, ramp, thinned
from ranklaw.errors import NotApplicableError, note
from ranklaw.grouping import grouped_by
from ranklaw.models.names import short_name
from ranklaw.options.defaults import DEFAULT_KS, DEFAULT_STORE
from ranklaw.options.flags import Flag, check_choice
from ranklaw.options.reading import Counts, Store, check_k
from ranklaw.quantities import format_rate
from ranklaw.questions.common.columns import (
    BITS,
    CROSS_ENTROPY,
    NAME,
    PART,
    RBP,
    SCORED,
    SIZE,
    Column,
    label,
)
from ranklaw.questions.common.phrases import (
    Subjects,
    each,
    leader,
    other_families,
    place_name,
    scope,
    spread,
    with_interval,
)
from ranklaw.questions.common.question import Display, Keywords, Output, Question, Rows
from ranklaw.questions.task_metrics import TASK_METRICS, TaskMetric, further_metrics, task_metrics
from ranklaw.results import Results, whole_numbers
from ranklaw.traits import WHOLE_EXAMPLES, Quantity

_KEYS_OF = {
    "rbp": ["rbp"],
    "cross_entropy": ["cross_entropy", "perplexity"],
    "bits_per_byte": ["bits_per_byte"],
}


@dataclass(frozen=True, kw_only=True)
class Metrics(OfAPart, OfAModel):
    """One model on one corpus at one k. `_low` and `_high` bound 95% intervals."""

    documents: int | None  # None in a breakdown.
    tokens: int
    k: int | None  # None, with the RBP, where only a loss was asked for.
    rbp: float | None
    rbp_low: float | None
    rbp_high: float | None
    cross_entropy: float | None
    cross_entropy_low: float | None
    cross_entropy_high: float | None
    perplexity: float | None
    perplexity_low: float | None
    perplexity_high: float | None
    bits_per_byte: float | None
    bits_per_byte_low: float | None
    bits_per_byte_high: float | None
    dtype: str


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
        is_of_tokens = not all(metric in task_scores(view) for view in opened.views())
    if tuple(ks) != DEFAULT_KS:
        check_k(metric, ks)
    if is_of_tokens or metric is None:
        return token_metrics(opened, ks, by, metric)
    if by not in (None, "group") or min_context:
        raise NotApplicableError(WHOLE_EXAMPLES)
    return task_metrics(opened, metric, by)


def token_metrics(
    store: Source, ks: list[int], by: str | None = None, metric: str | None = None
) -> Results[Metrics]:
    """With `metric`, the keys of the others are None."""
    rows = (row for view in split(store.views(), by) for row in _rows(view, ks))
    if metric is None:
        return Results(rows)
    others = [key for name in _KEYS_OF.keys() - {metric} for key in _KEYS_OF[name]]
    blank: dict[str, Any] = {key + end: None for key in others for end in ("", "_low", "_high")}
    if metric != "rbp":
        rows, blank["k"] = (row for row in rows if row.k == ks[0]), None
    return Results(replace(row, **blank) for row in rows)


def _rows(view: View, ks: list[int]) -> Iterator[Metrics]:
    corpus, sums = view.manifest.corpus, totals(view, ks)
    nats, bits = sums.cross_entropy(), bits_per_byte(view, sums)
    if np.isnan(nats.margin):
        note(
            f"{corpus.name}: an interval takes {FEWEST_DOCUMENTS} documents of like length, so "
            "some are missing. Score more, or use --document-per paragraph.",
            about=corpus.name,
        )
    for index, k in enumerate(ks):
        yield Metrics(
            **view.names,
            **view.part,
            documents=None if view.part else corpus.documents - corpus.skipped,
            tokens=int(sums.tokens.sum()),
            k=k,
            **sums.rbp(index).keyed("rbp"),
            **nats.keyed("cross_entropy"),
            **perplexity_keys("perplexity", nats),
            **bits.keyed("bits_per_byte"),
            dtype=view.manifest.settings.dtype,
        )


def _leading_key(row: Metrics) -> str:
    keys = ("rbp", "cross_entropy", "bits_per_byte")
    return next((key for key in keys if getattr(row, key) is not None), keys[-1])


def _best(rows: Rows) -> Any:
    """Figures per token compare only under one tokenizer, and so within a family."""
    alike, key = rows.where(family=rows[0].family, k=rows[0].k), _leading_key(rows[0])
    best = max if key == "rbp" else min
    return best(alike, key=lambda row: getattr(row, key) or 0)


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


def _with_further_metrics(rows: Rows, given: Keywords) -> Output:
    if given["by"] or given["metric"] or given["min_context"]:
        return Output(rows, [rows])
    return Output(rows, [further_metrics(given["store"], given["where"]), rows])


def position_figures(results: Results[Metrics], k: int) -> Figures:
    grid = Grid()
    for corpus, rows in grouped_by(results.where(k=k), "corpus").items():
        if panel := grid.panel(
            corpus, f"RBP at k = {k}, by context", "tokens seen, up to", f"RBP{RATE}", log_y=False
        ):
            models = grouped_by(sorted(rows, key=lambda row: row.params), "model", "family")
            for model, colour in ramp(thinned(list(models))).items():
                points = models[model]
                seen = [int(point.label.rpartition("-")[2]) for point in points]
                panel.plot(
                    seen,
                    *arrays(points, "rbp"),
                    "o-",
                    ms=2.5,
                    color=colour,
                    label=model_label(points[0]),
                )
    yield from grid.finish("positions", "RBP by the number of tokens that the model could see.")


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
        Display(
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
