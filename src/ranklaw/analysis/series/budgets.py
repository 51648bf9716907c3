"""What runs cost in FLOPs, by the runs of a series. All quantities are logarithms."""

from dataclasses import replace

import numpy as np

from ranklaw.analysis.series.points import Series
from ranklaw.analysis.stats.curves import PowerLaw
from ranklaw.analysis.stats.forms import FORMS
from ranklaw.analysis.stats.resampling import Array
from ranklaw.traits import FLOPS_PER_PARAMETER_AND_TOKEN

_LOG_FLOPS = np.log(FLOPS_PER_PARAMETER_AND_TOKEN)
_GROWTH_OF_THE_HEAD = 1 / 3  # It grows with a model's width.
_OFF_THE_LADDER = np.log(1.5)


class Costs:
    """A token costs what was reported, or else 6 FLOPs for each parameter that it uses."""

    def __init__(self, series: Series) -> None:
        sizes = np.exp(series.log_size)
        shares = np.array([_costing_params(series, n) for n in range(len(sizes))]) / sizes
        is_known = np.isfinite(shares) & series.is_over_size
        if not is_known.any():
            shares, is_known = np.ones(len(sizes)), np.ones(len(sizes), bool)
        self._sizes, which = np.unique(series.log_size[is_known], return_inverse=True)
        self._shares = np.bincount(which, shares[is_known]) / np.bincount(which)
        self._of_the_head = 0.0  # At the largest size. That part fades as models grow.
        if len(self._sizes) > 1:
            slope = np.polyfit(self._fading(self._sizes), self._shares, 1, w=self._shares**-2)[0]
            most = self._shares[-1] - (1 if self._shares.min() >= 1 else self._shares[-1] / 2)
            self._of_the_head = float(np.clip(slope, 0, most))

    def per_token(self, log_size: Array) -> Array:
        faded = 1 - self._fading(np.maximum(log_size, self._sizes[-1]))
        share = np.interp(log_size, self._sizes, self._shares) - self._of_the_head * faded
        return _LOG_FLOPS + log_size + np.log(share)

    def size_at(self, per_token: Array) -> Array:
        size = per_token - _LOG_FLOPS
        for _ in range(40):  # The cost grows nearly as the size does.
            size = size + per_token - self.per_token(size)
        return size

    def _fading(self, log_size: Array) -> Array:
        return np.exp((_GROWTH_OF_THE_HEAD - 1) * (log_size - self._sizes[-1]))


def _costing_params(series: Series, index: int) -> float:
    point = series.points[index]
    if point.compute and point.training_tokens:
        return point.compute / point.training_tokens / FLOPS_PER_PARAMETER_AND_TOKEN
    return point.active_params or np.nan


def log_compute(series: Series) -> Array:
    """Of each of its runs."""
    reported = np.log([point.compute or np.nan for point in series.points])
    counted = Costs(series).per_token(series.log_size) + series.log_tokens
    return np.where(np.isnan(reported), counted, reported)


def on_costing_axis(series: Series) -> Series:
    """A budget is split between tokens and the parameters that cost FLOPs."""
    if series.axis != "params" or not series.costing_axis:
        return series
    if not all(point.active_params for point in series.points):
        return series
    points = [replace(point, size=point.active_params or 0) for point in series.points]
    points.sort(key=lambda point: (point.size, point.training_tokens))
    return replace(series, axis=series.costing_axis, points=points)


def params_at(series: Series, size: float) -> float | None:
    """The non-embedding parameters of a model of this size on the series' axis."""
    if series.axis == "params":
        return size
    if series.axis != series.costing_axis or not all(point.params for point in series.points):
        return None
    points = [replace(point, size=point.params or 0, compute=None) for point in series.points]
    costs = Costs(replace(series, axis="params", points=points))
    return float(np.exp(costs.size_at(np.log([size]) + _LOG_FLOPS)[0]))


class ComputePath:
    """The runs of a ladder whose tokens grow in step with its size, and their continuation."""

    def __init__(self, series: Series) -> None:
        self.costs, spent = Costs(series), log_compute(series)
        self._sizes, which = np.unique(series.log_size, return_inverse=True)
        self._spent = np.maximum.accumulate(np.bincount(which, spent) / np.bincount(which))
        self._trend = PowerLaw(FORMS["line"], spent, series.log_size, np.zeros((1, len(spent))))
        self.size_exponent = -self._trend.alpha

    def size_at(self, compute: Array) -> Array:
        beyond = compute - compute.clip(self._spent[0], self._spent[-1])
        return np.interp(compute, self._spent, self._sizes) + self.size_exponent * beyond

    def size_margin(self, compute: Array) -> Array:
        return self._trend.predict(compute, compute).margin

    def tokens_at(self, size: Array) -> Array:
        beyond = size - size.clip(self._sizes[0], self._sizes[-1])
        compute = np.interp(size, self._sizes, self._spent) + beyond / self.size_exponent
        return compute - self.costs.per_token(size)

    def leads_to(self, size: float, tokens: float) -> bool:
        """Whether the tokens per parameter are the ladder's last, its trend's, or between those."""
        last = self._sizes[-1:]
        ratios = [(self.tokens_at(at) - at)[0] for at in (last, np.array([size]))]
        return bool(min(ratios) - _OFF_THE_LADDER < tokens - size < max(ratios) + _OFF_THE_LADDER)


def by_size_and_tokens(series: Series) -> Series:
    """The series for a law along compute, which counts size times tokens unless FLOPs are reported.

    The head costs much of a small model's FLOPs and adds little, so with it the law bends wrongly.
    """
    return replace(series, points=[replace(point, active_params=None) for point in series.points])
