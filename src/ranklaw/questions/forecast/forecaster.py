"""What one series promises: at a run, along a path of runs, and for a budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ranklaw.analysis.laws.answers import token_series
from ranklaw.analysis.laws.fits import joint_law
from ranklaw.analysis.laws.ladder_laws import LadderLaws, crossings
from ranklaw.analysis.laws.methods import (
    CALIBRATED,
    MAX_EXTRAPOLATION,
    Run,
    Verdict,
    reach_of,
    verdict_on,
)
from ranklaw.analysis.laws.sufficiency import is_enough
from ranklaw.analysis.series.budgets import ComputePath, Costs, log_compute, params_at
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.stats.joint import JointCalibration, JointPowerLaw
from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Array, bounded
from ranklaw.errors import NotApplicableError, note
from ranklaw.quantities import format_size
from ranklaw.questions.backtest import backtests_of
from ranklaw.questions.forecast.row import Forecast
from ranklaw.questions.forecast.settings import BestSetting, best_settings, note_doubts
from ranklaw.traits import Quantity

_STEPS = 50  # Of each round of a search.

RunPath = Callable[[Array], tuple[Array, Array]]  # From a logarithm to log(size) and log(tokens).


@dataclass(frozen=True)
class Forecaster:
    series: Series
    ladder: LadderLaws

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        return self.ladder.law(self.series.quantity).predict(log_size, log_tokens)

    def losses(self, log_size: Array, log_tokens: Array) -> Array:
        return self.ladder.losses(self.series.quantity, log_size, log_tokens)

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.series)

    @cached_property
    def settings(self) -> list[BestSetting]:
        """By cross-entropy where the ladder has it, since that is the least noisy."""
        return best_settings(self.ladder.series.get(Quantity("cross_entropy"), self.series))

    def usual_tokens(self, log_size: Array) -> Array:
        """For a run whose tokens nobody gave. NaN if the law needs none."""
        series = self.series
        if series.is_along_compute:
            return self._path.tokens_at(log_size)
        if not series.is_joint:
            return np.full_like(log_size, np.nan)
        longest = {point.size: point.training_tokens for point in series.points}
        if len(set(longest.values())) == 1:
            return np.full_like(log_size, series.log_tokens[-1])
        return log_size + series.log_tokens[-1] - series.log_size[-1]

    def blank(self, verdict: Verdict) -> Forecast:
        tests = list(backtests_of(self.series, self.ladder.method))
        misses = [abs(test.miss) for test in tests if test.miss is not None]
        return Forecast(
            **self.series.names,
            verdict=verdict,
            method=self.ladder.method,
            backtests=len(tests),
            backtest_error=float(np.mean([abs(test.error) for test in tests])) if tests else None,
            backtest_coverage=float(np.mean([test.covered for test in tests])) if tests else None,
            tokenizer=self.series.tokenizer and self.series.tokenizer[:12],
            backtest_miss=float(np.mean(misses)) if misses else None,
            schedule=next(iter(self.series.schedules), None),
            is_schedule_assumed=len(self.series.schedules) > 1 if self.series.schedules else None,
        )

    def completed(self, size: float, tokens: float | None) -> Run:
        if tokens or not self.series.needs_tokens:
            return Run(size, tokens)
        return Run(size, float(f"{np.exp(self.usual_tokens(np.log([size]))[0]):.12g}"))

    def at(self, run: Run) -> Forecast:
        series, run = self.series, self.completed(run.size, run.training_tokens)
        verdict, tokens = verdict_on(series, run), run.training_tokens
        if verdict == "unsupported":
            note(
                f"{series}: a run of {format_size(run.size)} is over {MAX_EXTRAPOLATION} times "
                "beyond the ladder. No backtest reaches that far, so neither the forecast nor its "
                "interval is supported.",
                about=series,
            )
        per_token = np.exp(self.costs.per_token(np.log([run.size]))[0])
        return replace(
            self.blank(verdict),
            **self._values(run),
            **self._best_settings(run),
            params=params_at(series, run.size),
            size=run.size,
            training_tokens=run.size if series.axis == "training_tokens" else tokens,
            compute=tokens and float(f"{per_token * tokens:.12g}"),
            extrapolation=reach_of(series, run),
        )

    def spending(self, compute: float, size: float | None, tokens: float | None) -> Forecast:
        """A budget and one of size and tokens settle the other. Alone, it is split at best."""
        if size:
            tokens = compute / np.exp(self.costs.per_token(np.log([size]))[0])
        elif tokens:
            size = np.exp(self.costs.size_at(np.log([compute / tokens]))[0])
        else:
            return self._split(compute)
        return replace(self.at(Run(float(size), float(tokens))), compute=compute)

    def _split(self, compute: float) -> Forecast:
        log_sizes = self.best_sizes(np.log([compute]))[:, 0]
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            sizes = np.exp(log_sizes)
            tokens = compute / np.exp(self.costs.per_token(log_sizes[[0, 2, 1]]))
        if self.series.is_along_compute:
            note(
                f"{self.series}: its tokens grow in step with its size, so the budget is split as "
                "the ladder's were.",
                about=self.series,
            )
        elif not np.ptp(log_sizes) < math.log(100):
            note(
                f"{self.series}: the runs say little about the best split. Add longer ones.",
                about=self.series,
            )
        return replace(
            self.at(Run(float(sizes[0]), float(tokens[0]))),
            **bounded("size", *sizes),
            **bounded("training_tokens", *tokens),
            compute=compute,
            size_exponent=self._size_exponent,
        )

    def best_sizes(self, log_budget: Array) -> Array:
        """[3, budgets]: log(size), within bounds that hold under the plain joint law too."""
        if self.series.is_along_compute:
            size, margin = self._path.size_at(log_budget), self._path.size_margin(log_budget)
            return np.array([size, size - margin, size + margin])
        largest = self.series.log_size[-1:]
        log_product = log_budget - (self.costs.per_token(largest) - largest)
        size, margin = np.swapaxes([law.best_size(log_product) for law in self._joint_laws], 0, 1)
        return np.array([size[-1], (size - margin).min(axis=0), (size + margin).max(axis=0)])

    def frontier(self, log_budget: Array) -> tuple[Array, Array]:
        log_size = self.best_sizes(log_budget)[0]
        return log_size, log_budget - self.costs.per_token(log_size)

    def reaching(
        self, target: float, size: float | None, tokens: float | None, is_budget: bool
    ) -> Forecast:
        """Finds the size, or the tokens for a size, or with `is_budget` the least compute."""
        key, measured, path = self._search(size, tokens, is_budget)
        found, low, high = self._crossings(target, key, measured, path)
        if found is None:
            note(
                f"{self.series}: {self.series.quantity} is not forecast to reach {target:g} within "
                f"{MAX_EXTRAPOLATION} times the largest run, the furthest that backtests support.",
                about=self.series.quantity,
            )
            given: dict[str, Any] = {"size": size, "training_tokens": tokens}
            given |= bounded(key, low=low)
            return replace(self.blank("unsupported"), target=target, **given)
        if key == "compute":
            row = self._split(found)
        else:
            row = self.at(Run(size or found, found if size else tokens))
        verdict = "already met" if math.isclose(math.log(found), measured.min()) else row.verdict
        return replace(row, **bounded(key, found, low, high), target=target, verdict=verdict)

    def size_for(self, target: float) -> tuple[float | None, Verdict]:
        """The size and the verdict of `reaching`, without the cost of its backtests."""
        found, _, _ = self._crossings(target, *self._search(None, None, is_budget=False))
        if found is None:
            return None, "unsupported"
        is_met = math.isclose(found, self.series.points[0].size)
        return found, "already met" if is_met else verdict_on(self.series, Run(found))

    def _crossings(
        self, target: float, key: str, measured: Array, path: RunPath
    ) -> list[float | None]:
        reach = math.log(MAX_EXTRAPOLATION) * (2 if key == "compute" else 1)
        coarse, step = np.linspace(measured.min(), measured.max() + reach, _STEPS, retstep=True)
        # The forecast passes through the measured runs, so a first crossing may be at any of them.
        coarse = np.union1d(coarse, measured[:: len(measured) // _STEPS + 1])
        loss = self.series.loss_of(target)
        near = np.log(list(filter(None, crossings(coarse, self.losses(*path(coarse)), loss))))
        fine = np.add.outer(near, np.linspace(-step, step, _STEPS)).clip(coarse[0], coarse[-1])
        grid = np.union1d(coarse, fine)
        return list(crossings(grid, self.losses(*path(grid)), loss))

    def _search(
        self, size: float | None, tokens: float | None, is_budget: bool
    ) -> tuple[str, Array, RunPath]:
        """The key that is sought, its measured logarithms, and the runs that it stands for."""
        series = self.series
        if size:
            return (
                "training_tokens",
                series.log_tokens,
                lambda x: (np.full_like(x, math.log(size)), x),
            )
        if tokens:
            return "size", series.log_size, lambda x: (x, np.full_like(x, math.log(tokens)))
        if is_budget:
            return "compute", log_compute(series), self.frontier
        return "size", series.log_size, lambda x: (x, self.usual_tokens(x))

    @cached_property
    def _path(self) -> ComputePath:
        return ComputePath(self.series)

    @property
    def _size_exponent(self) -> float:
        if self.series.is_along_compute:
            return float(self._path.size_exponent)
        return float(self._joint_laws[-1].size_exponent()[0][0])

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

    def _best_settings(self, run: Run) -> dict[str, Any]:
        for setting in self.settings:
            note_doubts(self.series, setting)
        return {one.name: float(np.exp(one.at(*run.place)[0])) for one in self.settings}

    def _values(self, run: Run) -> dict[str, Any]:
        own, values = self.series.quantity, dict[str, Any]()
        for quantity in dict.fromkeys([own, Quantity("rbp", own.k), Quantity("cross_entropy")]):
            if series := self.ladder.series.get(quantity):
                value, *bounds = series.value_of(self.ladder.losses(quantity, *run.place)[:, 0])
                values |= bounded(quantity.traits.key, value, *sorted(bounds))
        return values
