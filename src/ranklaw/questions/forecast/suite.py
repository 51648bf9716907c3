"""A family's mean result over several corpora, as one more series to forecast."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ranklaw.analysis.series.points import Point, Series
from ranklaw.analysis.stats.resampling import Array

_Place = tuple[float, float | None]


def mean_series(all_series: list[Series], weights: Array, corpus: str) -> Series:
    """Each run is averaged first, so that the law's scatter has the luck that corpora share."""
    first, by_place = all_series[0], [_by_place(series) for series in all_series]
    chance = float(weights @ [series.chance for series in all_series])
    mean = replace(first, corpus=corpus, chance=chance, points=[], sweep=(), answer_tokens=None)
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


def _by_place(series: Series) -> dict[_Place, list[Point]]:
    points = defaultdict(list)
    for point in series.points:
        points[point.size, point.training_tokens].append(point)
    return points


def _mean_point(mean: Series, of: list[Series], points: tuple[Point, ...], weights: Array) -> Point:
    def value(noise: bool) -> Array:
        moves = [np.exp(p.noise) if noise and p.noise is not None else 1 for p in points]
        values = (
            s.value_of(np.array(p.loss * m)) for s, p, m in zip(of, points, moves, strict=True)
        )
        return np.asarray(sum(weight * own for weight, own in zip(weights, values, strict=True)))

    level, noise, examples = float(value(noise=False)), None, None
    loss = mean.loss_of(level)
    if any(point.noise is not None for point in points) and 0 < loss < 1e300:
        noise = np.log([mean.loss_of(moved) / loss for moved in value(noise=True)])
    if counts := [point.examples for point in points if point.examples]:
        examples = 1 / float(weights**2 @ [1 / (point.examples or min(counts)) for point in points])
    rate = None if points[0].rate is None else level
    loss = loss if loss < 1e300 else math.inf
    return replace(points[0], loss=loss, noise=noise, rate=rate, examples=examples, tokens=None)
