"""Finds the column that explains why runs differ, where their size and tokens do not."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ranklaw.analysis.series.places import numbered, place_numbers, setting_numbers
from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.stats.explaining import Explained, explained
from ranklaw.analysis.stats.resampling import Array
from ranklaw.errors import LimitError, listing, note
from ranklaw.files.header import words_of
from ranklaw.grouping import grouped
from ranklaw.traits import SWEPT, UNNAMED_FAMILY

_PRECISIONS = {"dtype", "precision", "quantization", "quantisation"}  # Never those of seeds.
# A column of results goes with the loss, and is no cause of it.
_RESULTS = {
    "loss", "ppl", "perplexity", "acc", "accuracy", "bpb", "bits", "nll", "entropy", "rbp", "score",
    "error", "err", "stderr", "std", "low", "high", "eval", "val", "valid", "validation", "test",
    "grad", "throughput", "speed", "second", "mfu", "memory",
}  # fmt: skip
_FEW_VALUES, _MOST_CATEGORIES = 12, 64
_LADDER = 3  # Sizes.


def explaining_column(series: Series) -> str | None:
    """It is refused if its values are too many for each to be a family."""
    series = series.usable()
    names = dict.fromkeys(name for point in series.points for name in point.settings)
    columns = [_Column(series, name) for name in names if name not in (*SWEPT, "seed")]
    apart = [column for column in columns if not column.varies and column.has_ladders_side_by_side]
    columns = [column for column in columns if column.varies]
    candidates = [column for column in columns if column.makes_families]
    if splitting := [column for column in candidates if column.explains(len(candidates))]:
        return max(splitting, key=lambda column: column.as_categories.share).name
    for column in columns:
        if not column.makes_families and column.surely_explains():
            raise LimitError(
                f"{series}: runs of one size and token count differ by the column {column.name}, "
                f"so they are not seeds, and its {column.count} values are too many for a family "
                "each. Keep one with --where, or add --repeats best or --repeats mean."
            )
    tests = {column.name: column.beside_the_trend() for column in apart}
    clear = [
        name for name, test in tests.items() if test.share >= 0.5 and test.p * len(tests) < 0.01
    ]
    return max(clear, key=lambda name: tests[name].share, default=None)


def split_by(family: list[Series], column: str) -> list[list[Series]]:
    parts: dict[str | float, list[Series]] = defaultdict(list)
    for series in family:
        by_value = grouped(series.points, lambda point: point.settings.get(column, "none"))
        for value, own in by_value.items():
            label = f"{column}={value if isinstance(value, str) else format(value, '.12g')}"
            name = label if series.family == UNNAMED_FAMILY else f"{series.family} ({label})"
            parts[value].append(replace(series, family=name, points=own))
    in_order = [parts[value] for value in sorted(parts, key=lambda v: (isinstance(v, str), v))]
    note(
        f"The column {column} explains how the runs differ, so each of its values is a "
        f"family: {listing([part[0].family for part in in_order], most=4)}."
    )
    return in_order


@dataclass(frozen=True)
class _Column:
    series: Series
    name: str

    @cached_property
    def _values(self) -> Array:
        return _codes(self.series.points, self.name)

    @property
    def count(self) -> int:
        return int(self._values.max()) + 1

    @cached_property
    def _numbers(self) -> Array | None:
        cells = [point.settings.get(self.name, 0.0) for point in self.series.points]
        return None if any(isinstance(cell, str) for cell in cells) else np.array(cells)

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        """The rows to set against each other, and the cell of each.

        In a sweep, a number such as the count of steps may only follow from the batch size, so it
        is tested within each setting. Each recipe may have rates of its own, so a word is tested
        on the best runs.
        """
        places, settings = place_numbers(self.series), setting_numbers(self.series)
        if self._numbers is not None or settings.max() == places.max():
            return np.arange(len(settings)), settings
        rows = self._best_of_each(numbered(places, self._values))
        return rows, places[rows]

    def _best_of_each(self, cells: Array) -> Array:
        """The row with the lowest loss in each cell."""
        by_loss = self.series.log_loss.argsort()
        _, first = np.unique(cells[by_loss], return_index=True)
        return by_loss[first]

    @property
    def varies(self) -> bool:
        """Within some cell, and not only as the seed does."""
        rows, cells = self._runs
        if numbered(cells, self._values[rows]).max() == numbered(cells).max():
            return False
        seeds = _codes(self.series.points, "seed")
        is_the_seed = numbered(seeds, self._values).max() == seeds.max() == self._values.max()
        return not is_the_seed or not _PRECISIONS.isdisjoint(words_of(self.name))

    @cached_property
    def makes_families(self) -> bool:
        """Whether its values recur, at enough sizes for a law each."""
        runs = np.bincount(self._values)
        if (runs[self._values] > 1).mean() < 0.5 and self.count > 2:
            return False
        _, first = np.unique(numbered(self._values, self.series.log_size), return_index=True)
        has_ladder = np.bincount(self._values[first]) >= min(_LADDER, self.series.distinct_sizes)
        if self.count > _FEW_VALUES or self._is_a_result:
            return bool(has_ladder.mean() >= 0.5 and runs.min() > 1)
        return bool(has_ladder.any() or (self.count == 2 and runs.max() > 1))

    def explains(self, among: int) -> bool:
        """The more columns it is `among`, the likelier it is to do so by chance."""
        plain, sizes = self.as_categories, self.series.log_size[:, None]
        if not _PRECISIONS.isdisjoint(words_of(self.name)) or plain.p * among < 0.01:
            return True
        if plain.share >= 0.5 and (plain.freedom < 2 or plain.p * among < 0.05):
            return True
        # Two recipes may cross, and be level on average.
        return self._test(np.hstack([self._categories, self._categories * sizes])).p * among < 0.01

    @property
    def has_ladders_side_by_side(self) -> bool:
        """Whether each value has a ladder of its own, over much the same sizes and lengths."""
        if not 1 < self.count <= _FEW_VALUES or self._is_a_result or not self.series.is_over_size:
            return False
        members = [self._values == value for value in range(self.count)]
        if any(len(set(self.series.log_size[own])) < _LADDER for own in members):
            return False
        sizes = np.log([point.active_params or point.size for point in self.series.points])
        tokens = np.nan_to_num(self.series.log_tokens)
        return all(
            max(place[own].min() for own in members)
            < min(place[own].max() for own in members) + 0.1
            for place in (sizes, tokens, tokens - sizes)
        )

    def beside_the_trend(self) -> Explained:
        """For ladders that share no size. Of a sweep, only the best run of each place counts."""
        rows = self._best_of_each(place_numbers(self.series))
        n, d = (
            x[rows] - x[rows].mean()
            for x in (self.series.log_size, np.nan_to_num(self.series.log_tokens))
        )
        trend = np.column_stack([n, d, n * n, d * d, n * d])
        return explained(
            self.series.log_loss[rows], np.zeros(len(rows), int), self._categories[rows], trend
        )

    def surely_explains(self) -> bool:
        if self._is_a_result:
            return False
        tests = [self.as_categories] if self.count <= _MOST_CATEGORIES else []
        if self._numbers is not None:
            ranks = np.unique(self._numbers, return_inverse=True)[1] / self.count
            tests.append(self._test(np.column_stack([ranks, ranks**2])))
        return any(test.p < 0.001 and test.share > 0.2 for test in tests)

    @cached_property
    def as_categories(self) -> Explained:
        return self._test(self._categories)

    @property
    def _categories(self) -> Array:
        return (self._values[:, None] == np.arange(self.count)).astype(float)

    @property
    def _is_a_result(self) -> bool:
        """By its name, or because it follows the loss over all sizes."""
        if self._numbers is not None and self.count > _LADDER:
            ranks = (
                np.unique(x, return_inverse=True)[1] for x in (self._numbers, self.series.log_loss)
            )
            if abs(np.corrcoef(list(ranks))[0, 1]) > 0.9:
                return True
        return not _RESULTS.isdisjoint(words_of(self.name))

    def _test(self, predictors: Array) -> Explained:
        rows, cells = self._runs
        return explained(self.series.log_loss[rows], cells, predictors[rows])


def _codes(points: list[Point], name: str) -> Array:
    codes: dict[object, int] = {}
    return np.array([codes.setdefault(point.settings.get(name), len(codes)) for point in points])
