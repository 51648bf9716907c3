"""Runs of one size and token count: seeds, a sweep, or families that a column tells apart."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from ranklaw.analysis.series.families import explaining_column, split_by
from ranklaw.analysis.series.places import ALIKE, place_numbers, setting_numbers
from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.series.shapes import levels
from ranklaw.errors import listing, note
from ranklaw.grouping import grouped_by
from ranklaw.options.defaults import Repeats
from ranklaw.traits import DIVERGED


def with_only_seeds_repeated(all_series: list[Series], repeats: Repeats | None) -> list[Series]:
    """Only seeds are left to share a size and a token count."""
    if repeats and not any(map(_has_repeats, all_series)):
        note("No runs share a size and a token count, so --repeats has none to choose from.")
    if repeats == "mean":
        return list(map(_without_diverged, all_series))
    if repeats == "best":
        return [_without_diverged(_best_runs(series)) for series in all_series]
    families = grouped_by(all_series, "family")
    apart = [series for own in families.values() for series in _told_apart(own)]
    corpora = {corpus: n for n, corpus in enumerate(dict.fromkeys(s.corpus for s in all_series))}
    apart.sort(key=lambda series: corpora[series.corpus])
    return [_without_diverged(_best_settings(series)) for series in apart]


def _has_repeats(series: Series) -> bool:
    return len(np.unique(place_numbers(series))) < len(series.points)


def _told_apart(family: list[Series]) -> Iterator[Series]:
    """The fullest and least noisy series decides for all."""
    leading = max(family, key=lambda series: (len(series.points), not series.quantity.is_rate))
    if column := explaining_column(leading):
        for part in split_by(family, column):
            yield from _told_apart(part)
    else:
        yield from family


def _best_settings(series: Series) -> Series:
    """Where runs differ in learning rate or batch size, the best setting with its seeds."""
    if not any(point.settings for point in series.points):
        return series
    places, settings = place_numbers(series), setting_numbers(series)
    if settings.max() == places.max():
        return series
    losses = np.array([point.loss for point in series.points])
    means = (np.bincount(settings, losses.clip(max=1e9)) / np.bincount(settings))[settings]
    best = np.full(places.max() + 1, np.inf)
    np.minimum.at(best, places, means)
    note(
        f"{series}: runs that differ in learning rate or batch size are a sweep, and the best "
        "of each size and token count stands for it.",
        about=series,
    )
    points = [
        point for point, wins in zip(series.points, means == best[places], strict=True) if wins
    ]
    return replace(series, points=points, sweep=series.points)


def _best_runs(series: Series) -> Series:
    """The points are in order, with the lowest loss of each place first."""
    places = groupby(series.points, lambda point: (point.size, point.training_tokens))
    return replace(series, points=[next(runs) for _, runs in places], sweep=series.points)


def _without_diverged(series: Series) -> Series:
    """Those that end far above a run that was no larger and no longer. They can only be a few."""
    is_of_a_table = all(point.noise is None for point in series.points)
    if series.quantity.is_rate or not (series.is_over_size and is_of_a_table):
        return series
    steps = [point.training_tokens or point.step or 1 for point in series.points]
    lengths = levels(np.log(steps), ALIKE if len(steps) < 1000 else 0.2)
    least = np.full(lengths.max() + 1, np.inf)  # So far, of each length or any below.
    kept, diverged = list[Point](), list[Point]()
    for point, length in zip(series.points, lengths, strict=True):
        (diverged if point.loss > DIVERGED * least[length] else kept).append(point)
        least[length:] = np.minimum(least[length:], point.loss)
    if not 0 < len(diverged) <= len(kept) / 2:
        return series
    names = listing([f"{point.model} ({point.loss:.3g})" for point in diverged])
    note(f"{series}: left out {names}, which diverged.", about=series)
    return replace(series, points=kept)
