"""A family's mean result over several corpora, as one more series to forecast."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ranklaw.analysis.series.points import HOPELESS_LOSS, Point, Series
from ranklaw.analysis.stats.resampling import Array
from ranklaw.grouping import grouped_by


def mean_series(all_series: list[Series], weights: Array, corpus: str) -> Series:
    """Each run is averaged first, so that the law's scatter has the luck that corpora share."""
    by_place = [grouped_by(series.points, "size", "training_tokens") for series in all_series]
    chance = float(weights @ [series.chance for series in all_series])
    mean = replace(
        all_series[0], corpus=corpus, chance=chance, points=[], sweep=(), answer_tokens=None
    )
    for place in by_place[0]:
        if not all(place in other for other in by_place):
            continue
        alike = [own[place] for own in by_place]
        # Seeds are in the order of their losses, which takes them to be as lucky on every corpus.
        if len(set(map(len, alike))) > 1:
            alike = [[runs[len(runs) // 2]] for runs in alike]
        for points in zip(*alike, strict=True):
            mean.points.append(_mean_point(mean, all_series, points, weights))
    return mean


def _mean_point(mean: Series, of: list[Series], points: tuple[Point, ...], weights: Array) -> Point:
    def mean_value(losses: list[Any]) -> Array:
        parts = zip(weights, of, losses, strict=True)
        return np.asarray(sum(weight * series.value_of(loss) for weight, series, loss in parts))

    level = float(mean_value([point.loss for point in points]))
    loss, noise, examples = mean.loss_of(level), None, None
    if any(point.noise is not None for point in points) and 0 < loss < HOPELESS_LOSS:
        moved = [p.loss if p.noise is None else p.loss * np.exp(p.noise) for p in points]
        noise = np.log([mean.loss_of(value) / loss for value in mean_value(moved)])
    if counts := [point.examples for point in points if point.examples]:
        examples = 1 / float(weights**2 @ [1 / (point.examples or min(counts)) for point in points])
    rate = None if points[0].rate is None else level
    loss = loss if loss < HOPELESS_LOSS else math.inf
    return replace(points[0], loss=loss, noise=noise, rate=rate, examples=examples, tokens=None)
