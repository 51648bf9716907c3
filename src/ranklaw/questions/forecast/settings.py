"""The best learning rate and batch size, each as a power of size and of training tokens."""

from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.series.places import ALIKE, log_setting, place_numbers
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.stats.resampling import Array
from ranklaw.errors import listing, note
from ranklaw.quantities import format_size
from ranklaw.traits import SWEPT

_NEARNESS = 0.006  # A run's weight falls by e for each such share of loss above the best.
_RIDGE = 0.03  # It holds an exponent near 0 where the sweeps span little.


@dataclass(frozen=True)
class BestSetting:
    name: str
    places: Array  # [sweeps, 2]: log(size) and log(tokens), which is 0 if unknown.
    optima: Array  # Logarithms.
    edges: Array  # For each sweep, −1 or 1 if its best run has the lowest or highest value tried.

    def at(self, log_size: Array, log_tokens: Array) -> Array:
        """A run whose tokens are not given has those of the largest sweep."""
        tokens = np.where(np.isnan(log_tokens), self.places[-1, 1], log_tokens)
        centre = self.places.mean(axis=0)
        return self.optima.mean() + (np.column_stack([log_size, tokens]) - centre) @ self.exponents

    @property
    def exponents(self) -> Array:
        offsets = self.places - self.places.mean(axis=0)
        return np.linalg.solve(offsets.T @ offsets + _RIDGE * np.eye(2), offsets.T @ self.optima)


def best_settings(series: Series) -> list[BestSetting]:
    """Of those that were swept."""
    runs = replace(series, points=[point for point in series.sweep if point.is_usable])
    if not runs.points:
        return []
    numbers = place_numbers(runs)
    sweeps = np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])
    return list(filter(None, (_best(runs, sweeps, name) for name in SWEPT)))


def _best(runs: Series, sweeps: list[Array], name: str) -> BestSetting | None:
    """The optimum of a sweep is the mean of its settings, weighted by how near each came."""
    settings, found = log_setting(runs, name), []
    for rows in sweeps:
        rows = rows[np.isfinite(settings[rows])]
        tried, losses = settings[rows], runs.log_loss[rows]
        if len(rows) and np.ptp(tried) > ALIKE:
            weights, best = np.exp((losses.min() - losses) / _NEARNESS), tried[losses.argmin()]
            edge = int(best == tried.max()) - int(best == tried.min())
            place = runs.log_size[rows[0]], np.nan_to_num(runs.log_tokens[rows[0]])
            found.append([*place, np.average(tried, weights=weights), edge])
    table = np.array(found)
    return BestSetting(name, table[:, :2], table[:, 2], table[:, 3]) if found else None


def note_doubts(series: Series, setting: BestSetting) -> None:
    words = setting.name.replace("_", " ")
    for edge, side, way in (-1, "lowest", "lower"), (1, "highest", "higher"):
        if places := [_place_name(*place) for place in setting.places[setting.edges == edge]]:
            note(
                f"{series}: the best {words} is at the edge of the sweep, the {side} tried, at "
                f"{listing(places, most=4)}. Try {way} ones there.",
                about=series,
            )
    if np.ptp(setting.places[:, 0]) == 0:
        note(
            f"{series}: the {words} was swept at one size only, so it is taken to be the best at "
            "every size. Sweep another.",
            about=series,
        )


def _place_name(log_size: float, log_tokens: float) -> str:
    size = format_size(np.exp(log_size))
    return f"{size} on {format_size(np.exp(log_tokens))} tokens" if log_tokens else size
