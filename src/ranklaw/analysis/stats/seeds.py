"""The difference between the means of two small groups of runs."""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
import scipy

from ranklaw.analysis.stats.resampling import Z95, Array
from ranklaw.analysis.stats.verdicts import Gap

_MOST_RUNS = 1000


@dataclass(frozen=True)
class TwoGroups:
    a: Array  # A value for each run.
    b: Array
    text_error: float = 0.0  # The standard error that the choice of documents gives the difference.

    @property
    def difference(self) -> float:
        return float(self.b.mean() - self.a.mean())

    def gap(self) -> Gap:
        found = self._margin_and_freedom(more_runs=0)
        return Gap.within(self.difference, *found) if found else Gap(self.difference, math.nan)

    def margin(self, more_runs: int = 0) -> float | None:
        """The half-width of the 95% interval, if each group had so many more runs like these."""
        found = self._margin_and_freedom(more_runs)
        return found[0] if found else None

    def _margin_and_freedom(self, more_runs: int) -> tuple[float, float] | None:
        several = [runs for runs in (self.a, self.b) if len(runs) > 1]
        if not several:
            return None
        # A lone run is taken to scatter as the other group does.
        variances = np.resize([runs.var(ddof=1) for runs in several], 2)
        counts = np.array([len(self.a), len(self.b)]) + more_runs
        parts = variances / counts
        if counts.min() == 1 or not parts.any():
            freedom = counts.max() - 1
        else:
            # Welch's rule alone covers too little when the smaller group scatters more.
            welch = parts.sum() ** 2 / (parts**2 / (counts - 1)).sum()
            freedom = min(welch, 2 * (counts.min() - 1))
        of_seeds = scipy.special.stdtrit(freedom, 0.975) * math.sqrt(parts.sum())
        return math.hypot(of_seeds, Z95 * self.text_error), float(freedom)

    def runs_needed(self) -> int | None:
        """How many more in each group would tell a difference of this size from none."""
        candidates, gap = range(1, _MOST_RUNS), abs(self.difference)
        first = bisect_left(
            candidates, True, key=lambda more: (self.margin(more) or math.inf) < gap
        )
        return candidates[first] if first < len(candidates) else None
