"""RBP, cross-entropy, perplexity and bits per byte: overall, by group or by position."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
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
from ranklaw.analysis.views.source import Source
from ranklaw.analysis.views.view import Chunk, View, check_groups, groups_of
from ranklaw.errors import NotApplicableError, note
from ranklaw.options.defaults import SWEEP_KS, By
from ranklaw.results import Results
from ranklaw.store.caveats import has_bits_per_byte

SUMMED = ("rank", "logprob", "bytes")


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """One model on one corpus at one k. `_low` and `_high` bound 95% intervals."""

    model: str
    corpus: str
    family: str
    params: int
    group: str | None
    position: str | None  # A range of the number of tokens that the model could see.
    documents: int | None  # None in a breakdown.
    tokens: int
    k: int
    rbp: float
    rbp_low: float | None
    rbp_high: float | None
    cross_entropy: float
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


def token_metrics(store: Source, ks: list[int], by: By | None = None) -> Results[Metrics]:
    rows = Results(row for view in store.views() for row in metric_rows(view, ks, by))
    if not rows:
        raise NotApplicableError("No corpus here has groups. Score with --group-field.")
    return rows


def totals(view: View, ks: Sequence[int]) -> Totals:
    """More k cost nothing, so those that other questions ask for are counted too."""
    counted = sorted({*ks, *SWEEP_KS})
    sums = view.cache.get(("totals", *counted), lambda: _totals_by(view, counted, None)[None])
    return replace(sums, hits=sums.hits[np.searchsorted(counted, ks)])


def bits_per_byte(view: View, sums: Totals) -> Estimate:
    """An lm-eval task may count other bytes than those scored, and its count holds."""
    own = figures_of(view).get("bits_per_byte") if view.manifest.corpus.grading else None
    return own.estimate if own else sums.bits_per_byte()


def doubling_bins(counts: Array) -> Array:
    """1, 2, 3-4, 5-8 and so on, as 0, 1, 2, 3."""
    return np.ceil(np.log2(counts)).astype(int)


def bin_label(index: int) -> str:
    return str(2**index) if index < 2 else f"{2 ** (index - 1) + 1}-{2**index}"


def _totals_by(view: View, ks: Sequence[int], by: By | None) -> dict[Any, Totals]:
    sums: dict[Any, Totals] = {}
    extra = {None: [], "group": ["group"], "position": ["context"]}[by]
    for chunk in view.read(*SUMMED, *extra):
        for label, rows in _split(chunk, by):
            part = Totals.of(view, {name: chunk[name][rows] for name in ("unit", *SUMMED)}, ks)
            sums[label] = sums[label] + part if label in sums else part
            check_groups(view, len(sums))
    return dict(sorted(sums.items()))


def _split(chunk: Chunk, by: By | None) -> Iterator[tuple[Any, Array | slice]]:
    if by is None:
        yield None, slice(None)
    elif by == "position":
        bins = doubling_bins(chunk["context"])
        yield from ((int(label), bins == label) for label in np.flatnonzero(np.bincount(bins)))
    elif chunk["group"][0] is not None:
        yield from ((label, chunk["group"] == label) for label in set(chunk["group"]))


def metric_rows(view: View, ks: list[int], by: By | None) -> Iterator[Metrics]:
    manifest = view.manifest
    documents = manifest.corpus.documents - manifest.corpus.skipped
    parts: dict[Any, Totals] = _totals_by(view, ks, by) if by else {None: totals(view, ks)}
    wholes: dict[Any, View] = {None: view}
    if by == "group" and parts and "bits_per_byte" in figures_of(view):
        wholes |= groups_of(view)
    for label, sums in parts.items():
        nats = sums.cross_entropy()
        bits = bits_per_byte(wholes[label], sums) if label in wholes else sums.bits_per_byte()
        if np.isnan(nats.margin):
            note(
                f"{manifest.corpus.name}: an interval takes {FEWEST_DOCUMENTS} documents of like "
                "length, so some are missing. Score more, or use --document-per paragraph.",
                about=manifest.corpus.name,
            )
        for index, k in enumerate(ks):
            yield Metrics(
                **view.names,
                group=label if by == "group" else None,
                position=bin_label(label) if by == "position" else None,
                documents=None if by else documents,
                tokens=int(sums.tokens.sum()),
                k=k,
                **sums.rbp(index).keyed("rbp"),
                **nats.keyed("cross_entropy"),
                **perplexity_keys("perplexity", nats),
                **bits.keyed("bits_per_byte"),
                dtype=manifest.settings.dtype,
            )


def perplexity_keys(key: str, nats: Estimate) -> dict[str, Any]:
    with np.errstate(over="ignore"):
        value, *bounds = np.exp(np.array([nats.value, *nats.interval()], dtype=float))
    return bounded(key, value, bounds)
