"""Two families at one forecast point. What errs alike in both cancels in their difference."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ranklaw.analysis.laws.forecasting.forecaster import GRID_POINTS, Forecaster
from ranklaw.analysis.laws.forecasting.ladder_laws import crossings
from ranklaw.analysis.laws.forecasting.methods import MAX_EXTRAPOLATION, Run, verdict_on
from ranklaw.analysis.laws.forecasting.row import Forecast
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Z95, Array, bounded
from ranklaw.errors import NotApplicableError, RanklawError, listing, note
from ranklaw.quantities import format_size
from ranklaw.results import Results, standing
from ranklaw.traits import traits_of

# Of the error in a law's form, the share that two recipes of one study do not have in common.
UNSHARED_FORM = 0.5
_FEWEST_PAIRS = 4
_REACH = math.log(MAX_EXTRAPOLATION)


def family_named(name: str, all_series: list[Series]) -> str:
    """A family that a column made also goes by its value alone."""
    families = list(dict.fromkeys(series.family for series in all_series))
    by_value = [family for family in families if family.endswith((f"={name}", f"={name})"))]
    if name not in families and len(by_value) != 1:
        raise RanklawError(f"--versus {name} is no family here. Choose from {listing(families)}.")
    return name if name in families else by_value[0]


def across_tokenizers(request: Request) -> Request:
    if request.answers or (request.metric and traits_of(request.metric).spans_tokenizers):
        return request
    if request.metric or request.ns:
        raise RanklawError("The families' tokenizers differ. Compare with --metric bits_per_byte.")
    note("The families' tokenizers differ, so bits per byte are compared.")
    return replace(request, metric="bits_per_byte")


def versus_rows(
    forecasters: list[Forecaster],
    rival: str,
    answer: Callable[[Forecaster], Forecast],
    at_best_split: bool,
) -> Results[Forecast]:
    by_key = {forecaster.series.key: forecaster for forecaster in forecasters}
    rows = []
    for ours in (forecaster for forecaster in forecasters if forecaster.series.family != rival):
        if theirs := by_key.get((ours.series.corpus, rival, ours.series.quantity)):
            _note_unequal_tokens(ours.series, theirs.series)
            rows.append(Match(answer(ours), ours, theirs, at_best_split).result())
        else:
            note(
                f"{ours.series} is left out, since {rival} has no law to set beside it.",
                about=ours.series,
            )
    if not rows:
        raise NotApplicableError(f"No other family shares a corpus with {rival}. Add one.")
    return Results(rows)


@dataclass(frozen=True)
class Match:
    row: Forecast  # Of our family.
    ours: Forecaster
    theirs: Forecaster
    at_best_split: bool  # Whether each family spends the row's compute in its own best way.

    def result(self) -> Forecast:
        row = replace(self.row, versus=self.theirs.series.family)
        if row.size is None:
            return row
        a, b = self.predictions
        with np.errstate(invalid="ignore"):  # Two tasks that never succeed have no difference.
            log_ratios = (a.log_loss - b.log_loss)[0] + np.array([0, -self.margin, self.margin])
            gaps = np.exp(b.log_loss[0]) * np.expm1(log_ratios)
            keys = bounded("difference", gaps[0], gaps[1:])
            row = replace(row, **keys, crossover=self._crossover())
        if row.verdict == "unsupported" or self._is_rival_unsupported():
            return replace(row, verdict="unsupported")
        value, *bounds = self._multipliers()
        return replace(
            row,
            standing=standing(row.difference_low, row.difference_high),
            **bounded("compute_multiplier", value, bounds),
        )

    @cached_property
    def predictions(self) -> tuple[Prediction, Prediction]:
        a, b = (side.predict(*self._runs(side, np.zeros(1))) for side in (self.ours, self.theirs))
        return a, b

    @cached_property
    def margin(self) -> float:
        """Of the ratio of the two losses, as a logarithm."""
        a, b = self.predictions
        form = (a.form - b.form) ** 2 + UNSHARED_FORM**2 * a.form * b.form
        scatter = a.scatter**2 + b.scatter**2 - 2 * self._likeness() * a.scatter * b.scatter
        return float(np.sqrt(form + scatter + Z95**2 * (a.draws - b.draws).var(axis=0))[0])

    def _runs(self, side: Forecaster, steps: Array) -> tuple[Array, Array]:
        """Those that are so much larger than the row's, with as many tokens per parameter."""
        row = self.row
        size, tokens, compute = np.log(
            [x or np.nan for x in (row.size, row.training_tokens, row.compute)]
        )
        if self.at_best_split:
            return side.frontier(compute + 2 * steps)
        if np.isnan(tokens) or not self.ours.series.needs_tokens:
            return size + steps, side.usual_tokens(size + steps)
        return size + steps, tokens + steps

    def _log_compute(self, side: Forecaster, steps: Array) -> Array:
        """Tokens that nobody knows are taken to be the same for both families."""
        size, tokens = self._runs(side, steps)
        if not side.series.is_over_size:
            return size
        both = [one.series.log_tokens[-1] for one in (self.ours, self.theirs)]
        own = side.series.log_tokens[-1] if np.isfinite(both).all() else 0
        return side.costs.per_token(size) + np.where(np.isnan(tokens), own, tokens)

    def _steps(self, side: Forecaster, below: float) -> Array:
        """From so far below the side's smallest run, up to the furthest that is supported."""
        sizes, start = side.series.log_size, self._runs(side, np.zeros(1))[0]
        return np.linspace(sizes[0] - below, sizes[-1] + _REACH, GRID_POINTS) - start

    def _crossover(self) -> float | None:
        steps = self._steps(self.ours, below=0)
        a, b = (side.predict(*self._runs(side, steps)) for side in (self.ours, self.theirs))
        leads = np.nan_to_num(a.log_loss - b.log_loss).round(9)
        changes = steps[1:][np.diff(np.sign(leads)) != 0]
        if not len(changes):
            return None
        return math.exp(self._runs(self.ours, changes[[np.abs(changes).argmin()]])[0][0])

    def _multipliers(self) -> list[float | None]:
        """How many times our compute they need to reach our loss, and each end of its interval."""
        steps = self._steps(self.theirs, below=_REACH / 2)
        losses = np.exp(self.theirs.predict(*self._runs(self.theirs, steps)).log_loss)
        ratios = self._log_compute(self.theirs, steps) - self._log_compute(self.ours, np.zeros(1))
        found = []
        for offset in 0, self.margin, -self.margin:
            target = np.exp(self.predictions[0].log_loss[0] + offset)
            is_within = 0 < target < losses[0] and np.isfinite(ratios).all()
            found.append(next(crossings(ratios, losses[None], target)) if is_within else None)
        return found

    def _is_rival_unsupported(self) -> bool:
        size, tokens = np.exp(self._runs(self.theirs, np.zeros(1)))[:, 0]
        series = self.theirs.series
        if verdict_on(series, Run(size, None if np.isnan(tokens) else tokens)) != "unsupported":
            return False
        note(
            f"{series}: a run of {format_size(size)} is over {MAX_EXTRAPOLATION} times beyond the "
            "ladder, so there is no verdict against it.",
            about=series,
        )
        return True

    def _likeness(self) -> float:
        """How alike the two stray from their laws, at the runs that both made. It errs low."""
        strays = []
        for side in self.ours, self.theirs:
            series = side.series
            runs = np.column_stack([series.log_size, np.nan_to_num(series.log_tokens)]).round(1)
            residuals = side.ladder.law(series.quantity).residuals
            strays.append(dict(zip(map(tuple, runs), residuals, strict=False)))
        a, b = np.array([[side[run] for run in strays[0] if run in strays[1]] for side in strays])
        if len(a) < _FEWEST_PAIRS or not (a @ a and b @ b):
            return 0.0
        correlation = np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), 0, 1 - 1e-6)
        return float(np.tanh(max(0, np.arctanh(correlation) - 1 / np.sqrt(len(a) - 3))))


def _note_unequal_tokens(ours: Series, theirs: Series) -> None:
    a, b = (series.points[-1].training_tokens for series in (ours, theirs))
    if (
        a
        and b
        and ours.is_over_size
        and not ours.needs_tokens
        and not math.isclose(a, b, rel_tol=0.1)
    ):
        note(
            f"{ours} was trained on {format_size(a)} tokens and {theirs.family} on "
            f"{format_size(b)}, so the verdict is of those budgets, and not of the recipes alone."
        )
