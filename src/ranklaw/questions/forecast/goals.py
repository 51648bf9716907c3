"""Forecasts at a run or for a budget, and their inverses: what it takes to reach a target."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from ranklaw.analysis.laws.fits import over_k
from ranklaw.analysis.laws.ladder_laws import LadderLaws
from ranklaw.analysis.laws.methods import Run, check_method, predictable, with_runs_below_chance
from ranklaw.analysis.laws.progress import runs_in_progress
from ranklaw.analysis.laws.schedules import Decay, planned_end, scheduled
from ranklaw.analysis.laws.shaping import for_a_split, for_its_law
from ranklaw.analysis.laws.sufficiency import Method, fewest_sizes, note_untestable, too_few_sizes
from ranklaw.analysis.series.loading import load_series, with_leading_metric
from ranklaw.analysis.series.points import Series, by_ladder
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError, RanklawError, collected_notes, note
from ranklaw.options.defaults import DEFAULT_KS, SWEEP_KS
from ranklaw.quantities import format_size
from ranklaw.questions.forecast.forecaster import Forecaster
from ranklaw.questions.forecast.needed_k import k_needed
from ranklaw.questions.forecast.row import Forecast
from ranklaw.questions.forecast.versus import Spending, across_tokenizers, family_named, versus_rows
from ranklaw.results import Results, Traced, check_rate
from ranklaw.traits import FLOPS_PER_PARAMETER_AND_TOKEN, PROGRESS_AXES, TRAITS

_NO_RUN = "The joint law needs --size and --training-tokens, or --compute."
_NOT_IN_PROGRESS = (
    "--schedule is for a run in progress: three or more checkpoints of one model. Give its end "
    "with --training-tokens alone, or drop --schedule."
)


@dataclass(frozen=True)
class Goal:
    size: float | None = None
    training_tokens: float | None = None
    compute: float | None = None
    target: float | None = None
    method: Method = "calibrated"
    versus: str | None = None
    schedule: Decay | None = None


def forecasts(source: Source, request: Request, goal: Goal) -> Results[Forecast]:
    """Which question this is follows from what the goal gives."""
    if goal.target is not None and not 0 < goal.target < math.inf:
        raise RanklawError(
            f"--target {goal.target:g} is neither a rate nor a loss. Give one above 0."
        )
    is_joint = request.joint or bool(goal.training_tokens or goal.compute)
    match goal.size, goal.training_tokens, goal.compute, goal.target:
        case (_, _, float(), float()) | (float(), float(), float(), _):
            raise RanklawError("--compute goes alone, or with one of --size and --training-tokens.")
        case (None, _, None, None) | (_, None, None, None) if request.joint:
            raise RanklawError(_NO_RUN)
        case None, float(), None, None if request.axis not in ("params", "training_tokens"):
            raise RanklawError("--training-tokens alone is the end of a run. Drop --axis.")
        case None, None, None, None if request.axis not in ("params", *PROGRESS_AXES):
            raise NotApplicableError(
                f"Nothing to forecast over {request.axis}. Give --size or --target."
            )
        case None, None, None, None:
            return _along_runs(source, request, goal)
        case None, float(tokens), None, None:
            over_tokens = replace(request, axis="training_tokens")
            return _along_runs(
                source, over_tokens, replace(goal, size=tokens, training_tokens=None)
            )
        case float(), None, None, None if request.axis in PROGRESS_AXES:
            return _along_runs(source, request, goal)
        case _ if goal.schedule:
            raise RanklawError(_NOT_IN_PROGRESS)
        case float(size), _, None, float(target) if goal.training_tokens or not request.joint:
            run = Run(size, goal.training_tokens)
            return _ks_needed(source, replace(request, joint=is_joint), run, target, goal)
        case _:
            return _by_each_law(source, replace(request, joint=is_joint), goal)


def _along_runs(source: Source, request: Request, goal: Goal) -> Results[Forecast]:
    """At `goal.size` on the axis of tokens or steps, or else at the end of each run's plan."""
    is_calibrated = goal.method == "calibrated"
    runs = (
        runs_in_progress(source, _with_laws_to_lend(source, request, goal)) if is_calibrated else []
    )
    if goal.size is None and not (runs := [series for series in runs if planned_end(series)]):
        raise NotApplicableError(
            "Nothing to forecast. Give --size, --target or --compute, or for a run in progress "
            "--training-tokens."
        )
    if not runs:
        if goal.schedule:
            raise RanklawError(_NOT_IN_PROGRESS)
        return _by_each_law(source, request, goal)
    runs = [scheduled(s, goal.size or planned_end(s) or 0, goal.schedule) for s in runs]
    return _answers(source, runs, request, goal)


def _by_each_law(source: Source, request: Request, goal: Goal) -> Results[Forecast]:
    request = _with_laws_to_lend(source, request, goal)
    size, tokens = goal.size, goal.training_tokens
    if goal.compute and (size or tokens):
        product = goal.compute / FLOPS_PER_PARAMETER_AND_TOKEN
        size, tokens = size or product / (tokens or 1), tokens or product / (size or 1)
    # The tokens for one size, or the size for so many tokens, lie off any ladder's own ratio.
    needs_both = request.joint and goal.target is not None and bool(size or tokens)

    def shape(series: Series) -> Series:
        return series if needs_both else for_its_law(series, size, tokens)

    all_series = load_series(source, request, shape)
    if goal.versus is not None and len({series.tokenizer for series in all_series}) > 1:
        all_series = load_series(source, across_tokenizers(request), shape)
    if request.axis in PROGRESS_AXES and any(map(_mixes_sizes, all_series)):
        raise RanklawError(_NO_RUN)
    if request.joint and not (size or tokens):
        all_series = list(map(for_a_split, all_series))
    return _answers(source, all_series, request, goal)


def _mixes_sizes(series: Series) -> bool:
    return len({point.params for point in series.points}) > 1


def _with_laws_to_lend(source: Source, request: Request, goal: Goal) -> Request:
    """A forecast at one k may not fall below those at smaller k, so they are read too."""
    if (goal.target or 0) < 1:
        request = with_leading_metric(source, request)
    smaller_ks = [k for k in SWEEP_KS if k <= max(request.ks or DEFAULT_KS)]
    return replace(request, further_ks=smaller_ks, across_families=goal.versus is not None)


def _answers(
    source: Source, all_series: list[Series], request: Request, goal: Goal
) -> Results[Forecast]:
    check_method(goal.method, any(series.is_joint for series in all_series))
    all_series = [with_runs_below_chance(series, goal.method) for series in all_series]
    ks = request.ks or (DEFAULT_KS if source.is_store else None)
    asked = [series for series in all_series if ks is None or series.quantity.k in (None, *ks)]
    ladders = {str(part[0]): LadderLaws(part, goal.method) for part in by_ladder(all_series)}
    leading = _predictable(_leading(asked, goal), goal.method)
    forecasters = [Forecaster(series, ladders[str(series)]) for series in leading]

    def answer(forecaster: Forecaster) -> Forecast:
        if goal.target is not None:
            return forecaster.reaching(goal.target, goal.size, goal.training_tokens, request.joint)
        if goal.compute:
            return forecaster.spending(goal.compute, goal.size, goal.training_tokens)
        size = goal.size or planned_end(forecaster.series) or 0
        return forecaster.at(Run(size, goal.training_tokens))

    if goal.versus is not None:
        rival = family_named(goal.versus, all_series)
        spending: Spending = "same tokens" if goal.size or goal.training_tokens else "best split"
        return versus_rows(forecasters, rival, answer, spending if request.joint else "own tokens")
    rows = Traced((answer(forecaster), forecaster) for forecaster in forecasters)
    for row, forecaster in rows.pairs:
        if forecaster.series.is_joint and not request.joint and row.training_tokens:
            note(
                f"{forecaster.series}: the runs differ in length, so the forecast is by the joint "
                f"law, on {format_size(row.training_tokens)} tokens. For another length, give "
                "--training-tokens.",
                about=forecaster.series,
            )
    return rows


def _leading(all_series: list[Series], goal: Goal) -> list[Series]:
    """Each ladder's series of one metric. Families that are compared take one that they share."""
    if goal.target is not None:
        all_series = _with_targets_of(goal.target, all_series)
    ladders = by_ladder(all_series)
    metrics_of = defaultdict(list)
    for ladder in ladders:
        metrics_of[ladder[0].text].append({series.quantity.metric for series in ladder})
    leading = []
    for ladder in ladders:
        own = {series.quantity.metric for series in ladder}
        shared = own.intersection(*metrics_of[ladder[0].text]) if goal.versus else own
        metric = next(name for name in [*TRAITS, *own] if name in (shared or own))
        leading += [series for series in ladder if series.quantity.metric == metric]
    return leading


def _with_targets_of(target: float, all_series: list[Series]) -> list[Series]:
    """A target below 1 is a rate, where there are any."""
    rates = [series for series in all_series if series.quantity.is_rate]
    losses = [series for series in all_series if not series.quantity.is_rate]
    if target >= 1:
        highest = max((point.loss for series in losses for point in series.points), default=0)
        is_task = any(series.quantity.metric in ("streak", "answer") for series in rates)
        if is_task or target > 2 * highest:  # No loss, then, but a percentage without its sign.
            check_rate(target)
    kept = losses if target >= 1 else rates or losses
    for name in sorted(set(map(str, all_series)) - set(map(str, kept))):
        note(
            f"{name} is left out, since it has no {'loss' if kept is losses else 'rate'}.",
            about=name,
        )
    return kept


def _predictable(all_series: list[Series], method: Method) -> list[Series]:
    with collected_notes() as reasons:
        kept = predictable(all_series, method)
    if not kept and any(series.is_joint for series in all_series):
        raise NotApplicableError(" ".join(reasons[:3]))
    for reason in reasons:
        note(reason)
    if not kept and all(series.distinct_sizes < fewest_sizes(method) for series in all_series):
        raise too_few_sizes(method)
    if not kept:
        raise NotApplicableError(
            "Too few models ever succeed for a forecast. Lower -n, raise -k, or score more text."
        )
    note_untestable([s for s in kept if not (s.quantity.traits.is_task and method == "calibrated")])
    return kept


def _ks_needed(
    source: Source, request: Request, run: Run, target: float, goal: Goal
) -> Results[Forecast]:
    if not request.is_open or goal.versus or target >= 1:
        raise RanklawError(
            "--size with --target finds the k for an RBP. Drop -k, -n, --answers, --metric and "
            "--versus, or add --joint to find the training tokens."
        )
    request = replace(request, store_ks=SWEEP_KS)
    ladders = over_k(
        load_series(source, request, lambda s: for_its_law(s, run.size, run.training_tokens))
    )
    if not ladders:
        raise RanklawError(
            "--size with --target finds the k for an RBP, and there is no RBP. Drop one."
        )
    check_method(goal.method, any(ladder[0].is_joint for ladder in ladders))
    sound = set(map(str, _predictable([ladder[0] for ladder in ladders], goal.method)))
    return Results(
        k_needed(own, run, target, goal.method) for own in ladders if str(own[0]) in sound
    )
