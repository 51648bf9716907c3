"""Looks through every breakdown for a part whose difference clearly is not that of the rest."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ranklaw.analysis.stats.resampling import Array, ratio
from ranklaw.analysis.stats.verdicts import Gap, are_clear
from ranklaw.analysis.views.labeller import Labeller
from ranklaw.analysis.views.view import Chunk, View
from ranklaw.breakdowns import BREAKDOWNS

_MOST_PARTS = 100
_LEAST_EXCESS = 0.5  # Over the rest's difference, as a share of the whole's.


class _Part(NamedTuple):
    name: str
    difference: float
    p: float  # That it differs from the rest by chance.
    weight: float


class Standouts:
    def __init__(self, view: View) -> None:
        self._units = view.units
        self.labellers = [Labeller(by) for by, way in BREAKDOWNS.items() if view.has(way.column)]
        # [tokens or nats, part and unit]
        self._sums = {one: np.zeros((2, _MOST_PARTS * view.units)) for one in self.labellers}

    def add(self, chunk: Chunk, nats: Array) -> None:
        for labeller, sums in self._sums.items():
            if len(labeller.numbers) <= _MOST_PARTS:
                places = chunk[labeller.key] * self._units + chunk["unit"]
                for totals, values in zip(sums, (None, nats), strict=True):
                    more = np.bincount(places, values)
                    totals[: len(more)] += more

    def clearest(self) -> dict[str, Any]:
        """The keys of a row. A part counts by how far it is from the whole, and by its size."""
        found = [part for labeller in self.labellers for part in self._parts(labeller)]
        is_clear = are_clear([part.p for part in found])
        clear = [part for part, holds in zip(found, is_clear, strict=True) if holds and part.weight]
        if not clear:
            return {}
        clearest = max(clear, key=lambda part: part.weight)
        return {"standout": clearest.name, "standout_difference": clearest.difference}

    def _parts(self, labeller: Labeller) -> Iterator[_Part]:
        if len(labeller.numbers) > _MOST_PARTS:
            return
        tokens, nats = self._sums[labeller].reshape(2, _MOST_PARTS, -1)
        all_tokens, all_nats = tokens.sum(axis=0), nats.sum(axis=0)
        mean = all_nats.sum() / all_tokens.sum()
        for label, number in labeller.in_order():
            own = ratio(nats[number], tokens[number])
            gap = Gap.of(own - ratio(all_nats - nats[number], all_tokens - tokens[number]))
            if not np.isfinite(gap.error):
                continue
            is_only_milder = mean != 0 and 0 <= own.value / mean < 1
            weight = 0.0
            if abs(gap.value) > _LEAST_EXCESS * abs(mean) and not is_only_milder:
                weight = abs(own.value - mean) * np.sqrt(tokens[number].sum())
            yield _Part(f"{labeller.by} {label}", own.value, gap.p, weight)
