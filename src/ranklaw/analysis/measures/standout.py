"""Looks through every breakdown for a part whose difference clearly is not that of the rest."""

from typing import Any

import numpy as np

from ranklaw.analysis.stats.resampling import Array, ratio
from ranklaw.analysis.stats.verdicts import Gap, are_clear
from ranklaw.analysis.views.breakdowns import BREAKDOWNS
from ranklaw.analysis.views.breakdowns.breakdown import Labeller
from ranklaw.analysis.views.view import Chunk, View

_MOST_PARTS = 100
_LEAST_EXCESS = 0.5  # Over the rest's difference, as a share of the whole's.


class Standouts:
    def __init__(self, view: View) -> None:
        self._units = view.units
        self.labellers = [Labeller(breakdown) for breakdown in BREAKDOWNS.values()]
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
        found = []
        for labeller, sums in self._sums.items():
            parts = sums.reshape(2, _MOST_PARTS, -1)
            whole = parts.sum(axis=1)
            for label, number in (
                labeller.in_order() if len(labeller.numbers) <= _MOST_PARTS else ()
            ):
                own, rest = (
                    ratio(*side[::-1]) for side in (parts[:, number], whole - parts[:, number])
                )
                gap, mean = Gap.of(own - rest), whole[1].sum() / whole[0].sum()
                if np.isfinite(gap.error):
                    is_large = abs(gap.value) > _LEAST_EXCESS * abs(mean)
                    is_large &= not 0 <= own.value / (mean or np.inf) < 1 or mean == 0
                    weight = abs(own.value - mean) * np.sqrt(parts[0, number].sum()) * is_large
                    found.append((gap.p, weight, f"{labeller.breakdown.name} {label}", own.value))
        is_clear = are_clear([p for p, *_ in found])
        clear = [one[1:] for one, holds in zip(found, is_clear, strict=True) if holds and one[1]]
        _, name, value = max(clear, default=(0, None, None))
        return {"standout": name, "standout_difference": value}
