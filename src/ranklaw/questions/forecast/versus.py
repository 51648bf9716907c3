"""Two families at one forecast point. What errs alike in both cancels in their difference."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np
import scipy

from ranklaw.analysis.laws.ladder_laws import LadderLaws, crossings
from ranklaw.analysis.laws.methods import MAX_EXTRAPOLATION, Run, can_predict, verdict_on
from ranklaw.analysis.series.points import HOPELESS_LOSS, Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Z95, Array, bounded
from ranklaw.analysis.stats.verdicts import Gap
from ranklaw.analysis.views.suites import suite_weights
from ranklaw.errors import NotApplicableError, RanklawError, collected_notes, listing, note
from ranklaw.quantities import format_size
from ranklaw.questions.common.holm import allowing_for_their_number
from ranklaw.questions.forecast.forecaster import Forecaster
from ranklaw.questions.forecast.row import Forecast
from ranklaw.questions.forecast.suite import mean_series
from ranklaw.results import Results, finite, standing
from ranklaw.traits import name_of_all, traits_of

# Of the error in a law's form, the share that two recipes of one study do not have in common.
UNSHARED_FORM = 0.5
# How each family trains: on the same tokens, on those of its own ladder, or by its best split.
Spending = Literal["same tokens", "own tokens", "best split"]
_FEWEST_PAIRS, _GRID_POINTS = 4, 2000
_BENDING_PARAMETERS = 2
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
    spending: Spending,
) -> Results[Forecast]:
    by_key = {forecaster.series.key: forecaster for forecaster in forecasters}
    matches = []
    for ours in forecasters:
        if ours.series.family == rival:
            continue
        if theirs := by_key.get((ours.series.text, rival, ours.series.quantity)):
            matches.append(Match(answer(ours), ours, theirs, spending))
            matches[-1].note_unequal_tokens()
        else:
            note(
                f"{ours.series} is left out, since {rival} has no law to set beside it.",
                about=ours.series,
                is_omission=True,
            )
    if not matches:
        raise NotApplicableError(f"No other family shares a corpus with {rival}. Add one.")
    matched = {(match.row.family, match.ours.series.text) for match in matches}
    texts = {one.series.text for one in forecasters if one.series.family == rival}
    for family, text in sorted(set(product({family for family, _ in matched}, texts)) - matched):
        note(f"{family} has no law on {text}, so that is left out.", about=text, is_omission=True)
    rows = [match.result for match in matches]
    if len({(row.corpus, row.part) for row in rows}) == 1:
        return Results(rows)
    rows.sort(key=lambda row: 1 if row.p_value is None else row.p_value)
    overall = [] if rows[0].part else list(_for_all_corpora(matches, answer))
    return Results(
        [
            *allowing_for_their_number(overall, "standing"),
            *allowing_for_their_number(rows, "standing"),
        ]
    )


def _for_all_corpora(
    matches: list["Match"], answer: Callable[[Forecaster], Forecast]
) -> Iterator[Forecast]:
    alike: dict[object, dict[str, Match]] = defaultdict(dict)
    for match in matches:
        alike[match.row.family, match.ours.series.quantity][match.row.corpus] = match
    name = name_of_all({match.row.corpus for match in matches})
    for of_corpora in alike.values():
        if len(of_corpora) < 2:
            continue
        first = next(iter(of_corpora.values()))
        weight_of = suite_weights(of_corpora, first.ours.series.quantity.traits.is_task)
        own, weights = [of_corpora[c] for c in weight_of], np.array(list(weight_of.values()))
        sides = [match.ours.series for match in own], [match.theirs.series for match in own]
        means, method = [mean_series(side, weights, name) for side in sides], first.row.method
        if not all(mean.points and can_predict(mean, method) for mean in means):
            note(
                f"{first.row.family}: the corpora share too few runs for a verdict on all of them."
            )
            continue
        ours, theirs = (Forecaster(mean, LadderLaws([mean], method)) for mean in means)
        with collected_notes():  # They would repeat those on each corpus.
            match = Match(answer(ours), ours, theirs, first.spending)
            row = match.centred_on(weights @ [one.gaps[0] for one in own]).result
        yield replace(row, corpora=len(of_corpora))


@dataclass(frozen=True)
class Match:
    row: Forecast  # Of our family.
    ours: Forecaster
    theirs: Forecaster
    spending: Spending
    shift: float = 0.0  # Of our forecast loss, as a logarithm.

    def centred_on(self, gap: float) -> "Match":
        """A law through mean results is near the mean of their laws. This makes it the same."""
        if self.row.size is None:
            return self
        shift = self._log_loss_at(self._their_value + gap) - self.predictions[0].log_loss[0]
        return replace(self, shift=float(shift)) if np.isfinite(shift) else self

    @cached_property
    def gaps(self) -> Array:
        """Our value less theirs, and the same at the two ends of the interval."""
        if self.row.size is None:
            return np.full(3, np.nan)
        return self.ours.series.value_of(self._our_losses) - self._their_value

    @cached_property
    def result(self) -> Forecast:
        row = replace(self.row, versus=self.theirs.series.family)
        if row.size is None:
            return row
        a, b = self.predictions
        with np.errstate(invalid="ignore"):  # Two tasks that never succeed have no difference.
            loss, *bounds = self._our_losses - np.exp(b.log_loss[0])
            keys = bounded("difference", loss, *bounds)
            if self.ours.series.quantity.is_rate:
                lead, at_least_loss, at_most_loss = self.gaps
                keys |= bounded("lead", lead, at_most_loss, at_least_loss)
            p = Gap.within(
                float((a.log_loss - b.log_loss)[0]) + self.shift, self.margin, self._freedom
            ).p
            row = replace(row, **keys, crossover=self._crossover(), p_value=finite(p))
        if row.verdict == "unsupported" or self._is_rival_unsupported():
            return replace(row, verdict="unsupported")
        value, *bounds = self._multipliers()
        return replace(
            row,
            standing=standing(row.difference_low, row.difference_high),
            **bounded("compute_multiplier", value, *bounds),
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
        if np.isfinite(self._freedom):  # The laws take their scatter for known.
            scatter *= (scipy.special.stdtrit(self._freedom, 0.975) / Z95) ** 2 * (
                1 + 3 / self._freedom
            )
        return float(np.sqrt(form + scatter + Z95**2 * (a.draws - b.draws).var(axis=0))[0])

    @property
    def _freedom(self) -> float:
        """What two short ladders leave to tell their scatter by. Other laws allow for their own."""
        both = self.ours.series, self.theirs.series
        is_bending = self.row.method == "calibrated" and not both[0].quantity.traits.is_task
        if not is_bending or any(series.is_joint or series.schedules for series in both):
            return math.inf
        return max(sum(len(series.points) - _BENDING_PARAMETERS for series in both), 1)

    @property
    def _our_losses(self) -> Array:
        offsets = self.shift + np.array([0, -self.margin, self.margin])
        with np.errstate(invalid="ignore", over="ignore"):
            return np.exp(self.predictions[0].log_loss[0] + offsets)

    @property
    def _their_value(self) -> float:
        return float(self.theirs.series.value_of(np.exp(self.predictions[1].log_loss))[0])

    def _log_loss_at(self, value: float) -> float:
        loss = self.ours.series.loss_of(value)
        return math.log(loss) if 0 < loss < HOPELESS_LOSS else math.nan

    def _runs(self, side: Forecaster, steps: Array) -> tuple[Array, Array]:
        """Those that are so much larger than the row's, with as many tokens per parameter."""
        row = self.row
        size, tokens, compute = np.log(
            [x or np.nan for x in (row.size, row.training_tokens, row.compute)]
        )
        if self.spending == "best split":
            return side.frontier(compute + 2 * steps)
        keeps_its_own = self.spending == "own tokens" and side.series.is_along_compute
        if keeps_its_own or np.isnan(tokens) or not self.ours.series.needs_tokens:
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
        return np.linspace(sizes[0] - below, sizes[-1] + _REACH, _GRID_POINTS) - start

    def _crossover(self) -> float | None:
        steps = self._steps(self.ours, below=0)
        a, b = (side.predict(*self._runs(side, steps)) for side in (self.ours, self.theirs))
        leads = np.nan_to_num(a.log_loss - b.log_loss, posinf=1, neginf=-1).round(9)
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
        for target in self._our_losses[[0, 2, 1]]:
            is_within = 0 < target < losses[0] and np.isfinite(ratios).all()
            found.append(next(crossings(ratios, losses[None], target)) if is_within else None)
        return found

    def note_unequal_tokens(self) -> None:
        if self.spending != "own tokens" or not (self.row.size and self.ours.series.is_over_size):
            return
        a, b = map(self._tokens_of, (self.ours, self.theirs))
        if abs(np.log(a / b)) > 0.1:
            note(
                f"{self.ours.series} has {format_size(a)} training tokens and "
                f"{self.theirs.series.family} {format_size(b)}, so the verdict is of those "
                "budgets, and not of the recipes alone."
            )

    def _tokens_of(self, side: Forecaster) -> float:
        if side.series.needs_tokens:
            return float(np.exp(self._runs(side, np.zeros(1))[1][0]))
        return float(np.exp(side.series.log_tokens[-1]))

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
        pairs = len(a) - (_BENDING_PARAMETERS if np.isfinite(self._freedom) else 0)
        if pairs < _FEWEST_PAIRS or not (a @ a and b @ b):
            return 0.0
        correlation = np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), 0, 1 - 1e-6)
        return float(np.tanh(max(0, np.arctanh(correlation) - 1 / np.sqrt(pairs - 3))))
