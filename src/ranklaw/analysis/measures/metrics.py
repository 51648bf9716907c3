"""RBP, cross-entropy, perplexity and bits per byte: overall, or in parts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ranklaw.analysis.measures.task_metrics import figures_of
from ranklaw.analysis.stats.resampling import (
    FEWEST_DOCUMENTS,
    Array,
    Estimate,
    bounded,
    positive_ratio,
    share,
)
from ranklaw.analysis.views.current import views_of
from ranklaw.analysis.views.parts import split
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import Chunk, View
from ranklaw.breakdowns import OfAPart
from ranklaw.errors import note
from ranklaw.options.defaults import SWEEP_KS
from ranklaw.results import Results
from ranklaw.store import Measurement
from ranklaw.store.caveats import has_bits_per_byte
from ranklaw.traits import ACCURACIES

SUMMED = ("rank", "logprob", "bytes")
_KEYS_OF = {
    "rbp": ["rbp"],
    "cross_entropy": ["cross_entropy", "perplexity"],
    "bits_per_byte": ["bits_per_byte"],
}


@dataclass(frozen=True, kw_only=True)
class Metrics(OfAPart):
    """One model on one corpus at one k. `_low` and `_high` bound 95% intervals."""

    model: str
    corpus: str
    family: str
    params: int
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
    quantization: str | None = None
    engine: str  # What ran the model.
    context: int | None  # None where every example was read whole.
    deployment: str | None


@dataclass(frozen=True)
class Totals:
    """Sums per unit."""

    tokens: Array
    nats: Array
    bytes: Array
    hits: Array  # [ks, units]

    @classmethod
    def of(cls, view: View, chunk: Chunk, ks: Sequence[int]) -> "Totals":
        units = chunk["unit"]
        return cls(
            tokens=view.total(units),
            nats=view.total(units, -chunk["logprob"]),
            bytes=view.total(units, chunk["bytes"]) * has_bits_per_byte(view.manifest),
            hits=view.count_up_to(units, chunk["rank"], ks),
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*map(np.add, vars(self).values(), vars(other).values()))

    def rbp(self, index: int) -> Estimate:
        return share(self.hits[index], self.tokens)

    def cross_entropy(self) -> Estimate:
        return positive_ratio(self.nats, self.tokens)

    def bits_per_byte(self) -> Estimate:
        return positive_ratio(self.nats / math.log(2), self.bytes)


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


def leading_estimate(measurement: Measurement) -> Estimate:
    """A task's accuracy, or else RBP_1."""
    (view,) = views_of([measurement], min_context=0)
    figures = figures_of(view)
    accuracies = [figures[name].estimate for name in ACCURACIES if name in figures]
    return accuracies[0] if accuracies else totals(view, [1]).rbp(0)


def totals(view: View, ks: Sequence[int]) -> Totals:
    """For a whole view, the k that other questions ask for are counted too, and all is kept."""

    def counted_at(counted: Sequence[int]) -> Totals:
        return reduce(add, (Totals.of(view, chunk, counted) for chunk in view.read(*SUMMED)))

    if view.part:
        return counted_at(ks)
    counted = sorted({*ks, *SWEEP_KS})
    sums = view.cache.get(("totals", *counted), lambda: counted_at(counted))
    return replace(sums, hits=sums.hits[np.searchsorted(counted, ks)])


def bits_per_byte(view: View, sums: Totals) -> Estimate:
    """An lm-eval task may count other bytes than those scored, and its count holds."""
    own = figures_of(view).get("bits_per_byte") if view.manifest.corpus.grading else None
    return own.estimate if own else sums.bits_per_byte()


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


def perplexity_keys(key: str, nats: Estimate) -> dict[str, Any]:
    with np.errstate(over="ignore"):
        value, *bounds = np.exp(np.array([nats.value, *nats.interval()], dtype=float))
    return bounded(key, value, bounds)
