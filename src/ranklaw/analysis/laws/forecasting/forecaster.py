"""What one series promises: at a run, along a path of runs, and for a budget."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ranklaw.analysis.laws.fitting.joint import joint_law
from ranklaw.analysis.laws.fitting.sufficiency import is_enough
from ranklaw.analysis.laws.forecasting.answers import token_series
from ranklaw.analysis.laws.forecasting.backtest import trials
from ranklaw.analysis.laws.forecasting.methods import (
    CALIBRATED,
    MAX_EXTRAPOLATION,
    Run,
    Verdict,
    can_predict,
    predictor,
    reach_of,
    verdict_on,
)
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.stats.joint import JointCalibration, JointPowerLaw
from ranklaw.analysis.stats.prediction import Prediction, Predictor
from ranklaw.analysis.stats.resampling import Array, bounded
from ranklaw.errors import NotApplicableError, note
from ranklaw.options.defaults import Method
from ranklaw.quantities import format_size
from ranklaw.results import Standing
from ranklaw.traits import FLOPS_PER_PARAMETER_AND_TOKEN, Metric, Quantity

GRID_POINTS = 2000
_LOG_FLOPS = math.log(FLOPS_PER_PARAMETER_AND_TOKEN)

RunPath = Callable[[Array], tuple[Array, Array]]  # From a logarithm to log(size) and log(tokens).


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """One answer. `_low` and `_high` bound 95% intervals; a bound out of reach is None."""

    corpus: str
    family: str
    metric: Metric | None = None  # What the target, the backtests and the difference are of.
    k: int | None = None
    k_low: int | None = None
    k_high: int | None = None
    n: int | None = None
    answer_length: str | None = None
    axis: str
    params: float | None = None  # `size`, where the axis is params.
    size: float | None = None
    size_low: float | None = None
    size_high: float | None = None
    training_tokens: float | None = None
    training_tokens_low: float | None = None
    training_tokens_high: float | None = None
    compute: float | None = None  # In FLOPs: 6 · size · training_tokens.
    compute_low: float | None = None
    compute_high: float | None = None
    target: float | None = None
    rbp: float | None = None
    rbp_low: float | None = None
    rbp_high: float | None = None
    success: float | None = None  # Of n tokens in a row, of whole answers, or of choices.
    success_low: float | None = None
    success_high: float | None = None
    cross_entropy: float | None = None
    cross_entropy_low: float | None = None
    cross_entropy_high: float | None = None
    bits_per_byte: float | None = None
    bits_per_byte_low: float | None = None
    bits_per_byte_high: float | None = None
    extrapolation: float | None = None  # The size, or the tokens, over the largest measured.
    verdict: Verdict
    method: Method
    backtests: int = 0  # On this ladder.
    backtest_error: float | None = None  # The mean relative error of the loss.
    backtest_coverage: float | None = None
    versus: str | None = None
    difference: float | None = None  # This family's loss less that of `versus`.
    difference_low: float | None = None
    difference_high: float | None = None
    standing: Standing | None = None
    crossover: float | None = None  # The size nearest to `size` at which the two trade places.


class LadderLaws:
    """The series of one family on one corpus. Each law is fitted once, when first needed."""

    def __init__(self, all_series: list[Series], method: Method) -> None:
        self.method = method
        self.series = {s.quantity: s for s in all_series if can_predict(s, method)}
        self._laws: dict[Quantity, Predictor] = {}

    def law(self, quantity: Quantity) -> Predictor:
        if quantity not in self._laws:
            self._laws[quantity] = predictor(self.series[quantity], self.method)
        return self._laws[quantity]

    def losses(self, quantity: Quantity, log_size: Array, log_tokens: Array) -> Array:
        """[3, places]. A rate cannot fall as k grows, though separate laws may cross."""
        up_to_k = [
            other
            for other in self.series
            if replace(other, k=quantity.k) == quantity and (other.k or 0) < (quantity.k or 0)
        ]
        losses = self.law(quantity).predict(log_size, log_tokens).losses()
        for other in up_to_k:
            rival = self.law(other).predict(log_size, log_tokens).losses()
            losses = np.where(rival[0] < losses[0], rival, losses)
        return losses


@dataclass(frozen=True)
class Forecaster:
    series: Series
    ladder: LadderLaws

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        return self.ladder.law(self.series.quantity).predict(log_size, log_tokens)

    def losses(self, log_size: Array, log_tokens: Array) -> Array:
        return self.ladder.losses(self.series.quantity, log_size, log_tokens)

    def blank(self, verdict: Verdict) -> Forecast:
        tests = list(trials(self.series, self.ladder.method))
        return Forecast(
            **self.series.names,
            **vars(self.series.quantity),
            verdict=verdict,
            method=self.ladder.method,
            backtests=len(tests),
            backtest_error=float(np.mean([abs(test.error) for test in tests])) if tests else None,
            backtest_coverage=float(np.mean([test.covered for test in tests])) if tests else None,
        )

    def at(self, run: Run) -> Forecast:
        series, verdict = self.series, verdict_on(self.series, run)
        if verdict == "unsupported":
            note(
                f"{series}: a run of {format_size(run.size)} is over {MAX_EXTRAPOLATION} times "
                "beyond the ladder. No backtest reaches that far, so neither the forecast nor its "
                "interval is supported.",
                about=series,
            )
        tokens = run.training_tokens
        return replace(
            self.blank(verdict),
            **self._values(run),
            params=run.size if series.axis == "params" else None,
            size=run.size,
            training_tokens=tokens,
            compute=tokens and FLOPS_PER_PARAMETER_AND_TOKEN * run.size * tokens,
            extrapolation=reach_of(series, run),
        )

    def for_budget(self, compute: float) -> Forecast:
        """At the split between size and tokens that has the least loss."""
        log_sizes = self.best_sizes(np.log([compute]))[:, 0]
        with np.errstate(over="ignore"):
            sizes, tokens = np.exp(
                [log_sizes, math.log(compute) - _LOG_FLOPS - log_sizes[[0, 2, 1]]]
            )
        if not np.ptp(log_sizes) < math.log(100):
            note(
                f"{self.series}: the runs say little about the best split. Add longer ones.",
                about=self.series,
            )
        keys = bounded("size", sizes[0], sizes[1:]) | bounded(
            "training_tokens", tokens[0], tokens[1:]
        )
        return replace(self.at(Run(float(sizes[0]), float(tokens[0]))), **keys, compute=compute)

    def best_sizes(self, log_compute: Array) -> Array:
        """[3, budgets]: log(size), within bounds that hold under the plain joint law too."""
        size, margin = np.array(
            [law.best_size(log_compute - _LOG_FLOPS) for law in self._joint_laws]
        ).swapaxes(0, 1)
        return np.array([size[-1], (size - margin).min(axis=0), (size + margin).max(axis=0)])

    def frontier(self, log_compute: Array) -> tuple[Array, Array]:
        log_size = self.best_sizes(log_compute)[0]
        return log_size, log_compute - _LOG_FLOPS - log_size

    def reaching(self, target: float, size: float | None, tokens: float | None) -> Forecast:
        """Find what is not given: the size, the training tokens, or with neither the compute."""
        key, measured, path = self._search(size, tokens)
        reach = math.log(MAX_EXTRAPOLATION) * (2 if key == "compute" else 1)
        grid = np.linspace(measured.min(), measured.max() + reach, GRID_POINTS)
        found, low, high = crossings(grid, self.losses(*path(grid)), self.series.loss_of(target))
        if found is None:
            note(
                f"{self.series}: {self.series.quantity} is not forecast to reach {target:g} within "
                f"{MAX_EXTRAPOLATION} times the largest run, the furthest that backtests support.",
                about=self.series.quantity,
            )
            given: dict[str, Any] = {"size": size, "training_tokens": tokens}
            given |= bounded(key, None, (low, None))
            return replace(self.blank("unsupported"), target=target, **given)
        if key == "compute":
            row = self.for_budget(found)
        else:
            row = self.at(Run(size or found, found if size else tokens))
        verdict = "already met" if math.isclose(math.log(found), grid[0]) else row.verdict
        return replace(row, **bounded(key, found, (low, high)), target=target, verdict=verdict)

    def _search(self, size: float | None, tokens: float | None) -> tuple[str, Array, RunPath]:
        """The key that is sought, its measured logarithms, and the runs that it stands for."""
        series = self.series
        if size:
            return "training_tokens", series.log_tokens, lambda x: (x * 0 + math.log(size), x)
        if tokens or not series.is_joint:
            return "size", series.log_size, lambda x: (x, x * 0 + math.log(tokens or np.nan))
        return "compute", series.log_size + series.log_tokens + _LOG_FLOPS, self.frontier

    @cached_property
    def _joint_laws(self) -> list[JointPowerLaw]:
        """The plain one, and last the method's own."""
        is_task = self.series.quantity.metric == "answer"
        series = (token_series(self.series) if is_task else self.series).usable()
        if not is_enough(series, "line"):
            raise NotApplicableError(
                f"{series}: the runs cannot tell the best split of a budget. Give --size and "
                "--training-tokens."
            )
        calibrations = [JointCalibration()]
        if self.ladder.method == "calibrated":
            calibrations.append(CALIBRATED.joint)
        return [joint_law(series, calibration) for calibration in calibrations]

    def _values(self, run: Run) -> dict[str, Any]:
        own, values = self.series.quantity, dict[str, Any]()
        place = np.log([[run.size], [run.training_tokens or np.nan]])
        for quantity in {
            own,
            Quantity("rbp", own.k),
            Quantity("cross_entropy"),
        } & self.ladder.series.keys():
            series = self.ladder.series[quantity]
            value, *bounds = series.value_of(self.ladder.losses(quantity, *place)[:, 0])
            values |= bounded(
                quantity.traits.key, value, bounds[::-1] if quantity.is_rate else bounds
            )
        return values


def crossings(log_grid: Array, losses: Array, target_loss: float) -> Iterator[float | None]:
    """Where each curve of `losses` first falls to the target."""
    for excess in np.log(losses.clip(1e-300, 1e300)) - math.log(target_loss):
        if not (excess <= 0).any():
            yield None
        else:
            first = int(np.argmax(excess <= 0))
            around = [first, max(first - 1, 0)]
            yield math.exp(np.interp(0, excess[around], log_grid[around]))
