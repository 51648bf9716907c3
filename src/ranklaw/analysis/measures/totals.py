"""The sums behind RBP, cross-entropy and bits per byte."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ranklaw.analysis.measures.task_scores import task_scores
from ranklaw.analysis.stats.resampling import Array, Estimate, bounded, positive_ratio, share
from ranklaw.analysis.views.current import views_of
from ranklaw.analysis.views.view import Chunk, View
from ranklaw.options.defaults import SWEEP_KS
from ranklaw.store import Measurement
from ranklaw.store.caveats import has_bits_per_byte
from ranklaw.traits import ACCURACIES

SUMMED = ("rank", "logprob", "bytes")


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
    own = task_scores(view).get("bits_per_byte") if view.manifest.corpus.grading else None
    return own.estimate if own else sums.bits_per_byte()


def leading_estimate(measurement: Measurement) -> Estimate:
    """A task's accuracy, or else RBP_1."""
    (view,) = views_of([measurement], min_context=0)
    scores = task_scores(view)
    accuracies = [scores[name].estimate for name in ACCURACIES if name in scores]
    return accuracies[0] if accuracies else totals(view, [1]).rbp(0)


def perplexity_keys(key: str, nats: Estimate) -> dict[str, Any]:
    with np.errstate(over="ignore"):
        value, *bounds = np.exp(np.array([nats.value, *nats.interval()], dtype=float))
    return bounded(key, value, *bounds)
