"""Forecasts at a run or for a budget, and their inverses: what it takes to reach a target."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.laws.fitting.sufficiency import note_untestable, too_few_sizes
from ranklaw.analysis.laws.fitting.sweep import over_k, while_law_holds
from ranklaw.analysis.laws.forecasting.forecaster import Forecast, Forecaster, LadderLaws, crossings
from ranklaw.analysis.laws.forecasting.methods import (
    Run,
    check_method,
    predictable,
    prepared,
    reach_of,
    verdict_on,
)
from ranklaw.analysis.laws.forecasting.versus import against
from ranklaw.analysis.laws.series.loading import load_series, with_leading_metric
from ranklaw.analysis.laws.series.points import Series, by_ladder
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError, RanklawError, collected_notes, listing, note
from ranklaw.options.defaults import DEFAULT_KS, SWEEP_KS, Method
from ranklaw.quantities import format_size
from ranklaw.results import Results, Traced, check_rate
from ranklaw.traits import FLOPS_PER_PARAMETER_AND_TOKEN, TRAITS, traits_of

_NO_RUN = "The joint law needs --size and --training-tokens, or --compute."


@dataclass(frozen=True)
class Goal:
    size: float | None = None
    training_tokens: float | None = None
    compute: float | None = None
    target: float | None = None
    method: Method = "calibrated"
    versus: str | None = None

    @property
    def run(self) -> Run | None:
        return Run(self.size, self.training_tokens) if self.size else None


def forecasts(source: Source, request: Request, goal: Goal) -> Results[Forecast]:
    """Which question this is follows from what the goal gives."""
    if goal.target is not None and not 0 < goal.target < math.inf:
        raise RanklawError(
            f"--target {goal.target:g} is neither a rate nor a loss. Give one above 0."
        )
    is_joint = request.joint or bool(goal.training_tokens or goal.compute)
    match goal.size, goal.training_tokens, goal.compute, goal.target:
        case None, None, None, None:
            raise RanklawError("Nothing to forecast. Give --size, --target or --compute.")
        case (_, _, float(), float()) | (float(), float(), float(), _):
            raise RanklawError("--compute goes alone, or with one of --size and --training-tokens.")
        case _, _, float(), _:
            return _by_each_law(source, replace(request, joint=True), _whole_run(goal))
        case (None, float(), None, None) | (float(), None, None, None) if request.joint:
            raise RanklawError(_NO_RUN)
        case None, float(tokens), None, None:
            return _of_a_run_in_progress(source, request, replace(goal, size=tokens))
        case float(size), _, None, float(target) if goal.training_tokens or not request.joint:
            run = Run(size, goal.training_tokens)
            return _ks_needed(source, replace(request, joint=is_joint), run, target, goal)
        case _:
            return _by_each_law(source, replace(request, joint=is_joint), goal)


def _whole_run(goal: Goal) -> Goal:
    """A budget and one of size and tokens settle the other."""
    product = (goal.compute or 0) / FLOPS_PER_PARAMETER_AND_TOKEN
    if goal.size:
        return replace(goal, training_tokens=product / goal.size)
    if goal.training_tokens:
        return replace(goal, size=product / goal.training_tokens)
    return goal


def _of_a_run_in_progress(source: Source, request: Request, goal: Goal) -> Results[Forecast]:
    """Its only law is that over its tokens."""
    over_size = replace(request, axis="params", is_for_a_law=False)
    with collected_notes():
        all_series = load_series(source, with_leading_metric(source, over_size))
    if any(series.distinct_sizes > 1 for series in all_series):
        raise RanklawError(_NO_RUN)
    over_tokens = replace(request, axis="training_tokens")
    return _by_each_law(source, over_tokens, replace(goal, training_tokens=None))


def _by_each_law(source: Source, request: Request, goal: Goal) -> Results[Forecast]:
    check_method(goal.method, request.joint)
    if (goal.target or 0) < 1:
        request = with_leading_metric(source, request)
    smaller_ks = [k for k in SWEEP_KS if k <= max(request.ks or DEFAULT_KS)]
    request = replace(request, further_ks=smaller_ks, across_families=goal.versus is not None)
    all_series = load_series(source, request)
    if goal.versus is not None and _tokenizers_differ(all_series, goal.versus):
        all_series = load_series(source, _across_tokenizers(request))
    all_series = [prepared(series, goal.method) for series in all_series]
    ks = request.ks or (DEFAULT_KS if source.is_store else None)
    asked = [series for series in all_series if ks is None or series.quantity.k in (None, *ks)]
    return forecast_series(all_series, goal, asked)


def forecast_series(all_series: list[Series], goal: Goal, asked: list[Series]) -> Results[Forecast]:
    """A row for each of `asked` with the leading metric. The other series only lend their laws."""
    metric = _leading_metric(asked, goal.target)
    ladders = {str(part[0]): LadderLaws(part, goal.method) for part in by_ladder(all_series)}
    leading = _predictable([s for s in asked if s.quantity.metric == metric], goal.method)
    forecasters = [Forecaster(series, ladders[str(series)]) for series in leading]
    if goal.versus is None:
        return _with_task_caveat(Traced((_answer(one, goal), one) for one in forecasters))
    rivals = {
        (forecaster.series.corpus, forecaster.series.quantity): forecaster
        for forecaster in forecasters
        if forecaster.series.family == goal.versus
    }
    rows = []
    for ours in (
        forecaster for forecaster in forecasters if forecaster.series.family != goal.versus
    ):
        if theirs := rivals.get((ours.series.corpus, ours.series.quantity)):
            is_split = ours.series.is_joint and not (goal.size or goal.training_tokens)
            _note_unequal_tokens(ours.series, theirs.series)
            rows.append(against(_answer(ours, goal), ours, theirs, is_split))
        else:
            note(
                f"{ours.series} is left out, since {goal.versus} has no law to set beside it.",
                about=ours.series,
            )
    if not rows:
        raise NotApplicableError(f"No other family shares a corpus with {goal.versus}. Add one.")
    return _with_task_caveat(Results(rows))


def _note_unequal_tokens(ours: Series, theirs: Series) -> None:
    a, b = (series.points[-1].training_tokens for series in (ours, theirs))
    if a and b and not ours.is_joint and not math.isclose(a, b, rel_tol=0.1):
        note(
            f"{ours} was trained on {format_size(a)} tokens and {theirs.family} on "
            f"{format_size(b)}, so the verdict is of those budgets, and not of the recipes alone."
        )


def _with_task_caveat(rows: Results[Forecast]) -> Results[Forecast]:
    if any(
        row.metric and traits_of(row.metric).is_task and row.verdict == "extrapolation"
        for row in rows
    ):
        note(
            "A task can take off faster than small models show. From Pythia up to 160M, forecasts "
            "fell short on LAMBADA. Score a larger model to check."
        )
    return rows


def _answer(forecaster: Forecaster, goal: Goal) -> Forecast:
    if goal.target is not None:
        return forecaster.reaching(goal.target, goal.size, goal.training_tokens)
    return forecaster.at(goal.run) if goal.run else forecaster.for_budget(goal.compute or 0)


def _leading_metric(all_series: list[Series], target: float | None) -> str:
    losses = [series for series in all_series if not series.quantity.is_rate]
    if target is not None and target >= 1:
        highest = max((point.loss for series in losses for point in series.points), default=0)
        is_task = any(series.quantity.metric in ("streak", "answer") for series in all_series)
        if is_task or target > 2 * highest:  # No loss, then, but a percentage without its sign.
            check_rate(target)
        all_series = losses
    metrics = {series.quantity.metric for series in all_series}
    return next((metric for metric in [*TRAITS, *metrics] if metric in metrics), "")


def _predictable(all_series: list[Series], method: Method) -> list[Series]:
    with collected_notes() as reasons:
        kept = predictable(all_series, method)
    if not kept and any(series.is_joint for series in all_series):
        raise NotApplicableError(" ".join(reasons[:3]))
    for reason in reasons:
        note(reason)
    if not kept and all(series.distinct_sizes < 2 or method == "floor" for series in all_series):
        raise too_few_sizes(method)
    if not kept:
        raise NotApplicableError(
            "Too few models ever succeed for a forecast. Lower -n, raise -k, or score more text."
        )
    note_untestable([s for s in kept if not (s.quantity.traits.is_task and method == "calibrated")])
    return kept


def _tokenizers_differ(all_series: list[Series], versus: str) -> bool:
    families = sorted({series.family for series in all_series})
    if versus not in families:
        raise RanklawError(f"--versus {versus} is no family here. Choose from {listing(families)}.")
    return len({series.tokenizer for series in all_series}) > 1


def _across_tokenizers(request: Request) -> Request:
    if request.answers or (request.metric and traits_of(request.metric).spans_tokenizers):
        return request
    if request.metric or request.ns:
        raise RanklawError("The families' tokenizers differ. Compare with --metric bits_per_byte.")
    note("The families' tokenizers differ, so bits per byte are compared.")
    return replace(request, metric="bits_per_byte")


def _ks_needed(
    source: Source, request: Request, run: Run, target: float, goal: Goal
) -> Results[Forecast]:
    method = goal.method
    check_method(method, request.joint)
    if request.ks or request.ns or request.answers or request.metric or goal.versus or target >= 1:
        raise RanklawError(
            "--size with --target finds the k for an RBP. Drop -k, -n, --answers, --metric and "
            "--versus, or add --joint to find the training tokens."
        )
    ladders = over_k(load_series(source, replace(request, store_ks=SWEEP_KS)))
    if not ladders:
        raise RanklawError(
            "--size with --target finds the k for an RBP, and there is no RBP. Drop one."
        )
    sound = {str(series) for series in _predictable([ladder[0] for ladder in ladders], method)}
    return Results(
        _k_needed(ladder, run, target, method) for ladder in ladders if str(ladder[0]) in sound
    )


def _k_needed(over_ks: list[Series], run: Run, target: float, method: Method) -> Forecast:
    first = over_ks[0]
    ladder = LadderLaws(while_law_holds(over_ks), method)
    place = np.log([[run.size], [run.training_tokens or np.nan]])
    log_ks = np.log([quantity.k or 1 for quantity in ladder.series])
    losses = np.reshape([ladder.losses(quantity, *place) for quantity in ladder.series], (-1, 3)).T
    k, low, high = (
        None if crossing is None else math.ceil(crossing - 1e-9)
        for crossing in crossings(log_ks, losses, -math.log(target))
    )
    if k is None:
        note(
            f"{first}: no k at which the law holds here is forecast to reach an RBP of {target:g}.",
            about=first,
        )
        row = Forecast(**first.names, metric="rbp", k_low=low, verdict="unsupported", method=method)
    else:
        nearest = list(ladder.series.values())[np.abs(log_ks - math.log(k)).argmin()]
        rbp, *bounds = np.exp([-np.exp(np.interp(math.log(k), log_ks, np.log(c))) for c in losses])
        row = Forecaster(nearest, ladder).blank(verdict_on(first, run))
        row = replace(row, k=k, k_low=low, k_high=high, **bounded("rbp", rbp, bounds[::-1]))
    return replace(
        row,
        target=target,
        params=run.size if first.axis == "params" else None,
        size=run.size,
        training_tokens=run.training_tokens,
        extrapolation=reach_of(first, run),
    )
