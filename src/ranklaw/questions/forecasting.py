"""Forecasts, and how well they did on the runs that there are."""

from __future__ import annotations

import shlex
from statistics import fmean
from typing import TYPE_CHECKING

from ranklaw.conditions import Where
from ranklaw.options.defaults import (
    DEFAULT_STORE,
    Method,
    Repeats,
)
from ranklaw.options.flags import Flag
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.quantities import format_rate, format_size, parse_number, parse_size
from ranklaw.questions.columns import (
    AXIS,
    BITS,
    CROSS_ENTROPY,
    LADDER,
    QUANTITY,
    RBP,
    REACH,
    TOKENS,
    Column,
    key,
    label,
    unless_plain,
    yes_or_no,
)
from ranklaw.questions.phrases import axis_name, ladder_name, loss_name, with_interval
from ranklaw.questions.question import (
    PLAN,
    Layout,
    Question,
    Rows,
)
from ranklaw.results import Results
from ranklaw.traits import Quantity, traits_of

if TYPE_CHECKING:
    from ranklaw.analysis.laws.forecasting.backtest import Backtest
    from ranklaw.analysis.laws.forecasting.row import Forecast


def forecast(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    size: str | float | None = None,
    training_tokens: str | float | None = None,
    compute: str | float | None = None,
    target: float | None = None,
    versus: str | None = None,
    schedule: str | None = None,
    method: Method = "calibrated",
    n: Counts | None = None,
    answers: bool = False,
    metric: str | None = None,
    joint: bool = False,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Forecast]:
    """Predict a run, or find what reaches `target`. Given both, find the k that does.

    Args:
        size: On the axis, which by default counts non-embedding parameters.
        training_tokens: Of the run. Alone, it asks where a run in progress will end.
        compute: A budget in FLOPs, to split between size and tokens.
        target: A rate, or a loss if it is 1 or more or the source has no rates.
        versus: The family to compare the others with.
        schedule: The rest of such a run's learning rates, such as `cosine:0.1`.
        method: `line` is the paper's fit, and `floor` adds a floor to it.
        joint: With `target`, find the least compute, or with `size` too the tokens.

    The other arguments are those of `fit`.
    """
    from ranklaw.analysis.laws.forecasting.forecast import Goal, forecasts
    from ranklaw.analysis.laws.forecasting.schedules import Shape
    from ranklaw.analysis.laws.series.request import Request
    from ranklaw.analysis.views.source import Source

    goal = Goal(
        size=None if size is None else parse_size(size),
        training_tokens=None if training_tokens is None else parse_size(training_tokens),
        compute=None if compute is None else parse_size(compute),
        target=None if target is None else parse_number(str(target)),
        method=method,
        versus=versus,
        schedule=None if schedule is None else Shape.parse(schedule),
    )
    request = Request.of(k, n, answers, metric, joint, axis, repeats, checkpoints)
    opened = Source.open(source, where, columns, encoding, axis_table)
    return forecasts(opened, request, goal)


def backtest(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    method: Method = "calibrated",
    n: Counts | None = None,
    answers: bool = False,
    metric: str | None = None,
    joint: bool = False,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Backtest]:
    """Predict each ladder's largest model from its three smallest, its four smallest, and so on.

    With `joint`, predict each run of the largest size from the sizes up to a quarter of it, or
    from all smaller ones if those are too few. Given checkpoints of one size, predict each run's
    end from its first 20%, 30% and 50%.
    """
    from ranklaw.analysis.laws.forecasting.backtest import backtests
    from ranklaw.analysis.laws.series.request import Request
    from ranklaw.analysis.views.source import Source

    request = Request.of(k, n, answers, metric, joint, axis, repeats, checkpoints)
    opened = Source.open(source, where, columns, encoding, axis_table)
    return backtests(opened, request, method)


def _forecast(first: Forecast, rows: Rows) -> str:
    rivals = rows.where(
        corpus=first.corpus,
        metric=first.metric,
        k=first.k,
        n=first.n,
        answer_length=first.answer_length,
    )
    if len(rivals) < 2 or first.target or first.versus:
        return _one_forecast(first)
    traits = traits_of(first.metric or "rbp")
    best, second, *_ = sorted(
        rivals, key=lambda row: getattr(row, traits.key) or 0, reverse=traits.is_rate
    )
    test = shlex.join(["--versus", second.family])
    return (
        f"{_one_forecast(best)} That is the best of {len(rivals)} families, and `forecast {test}` "
        "tells whether its lead is real."
    )


def _one_forecast(first: Forecast) -> str:
    quantity = Quantity(first.metric or "rbp", first.k, first.n, first.answer_length)
    value = quantity.traits.key
    format = format_rate if quantity.is_rate else "{:.3f}".format
    subject, target = ladder_name(first), format(first.target or 0)
    if first.target and getattr(first, value) is None:
        return (
            f"{subject} is not forecast to reach {target} within what the runs support"
            f"{_at_best(first)}."
        )
    run, reach = _run(first), _reach(first)
    if first.versus:
        return _versus(first)
    if first.k_low or first.k_high:
        return (
            f"At {run}, {subject} needs k = {with_interval(first, 'k', str)} for an RBP of "
            f"{target}{reach}."
        )
    if first.target:
        verb = "has already reached" if first.verdict == "already met" else "should reach"
        return f"{subject} {verb} {target} in {quantity} at {run}{reach}."
    outcome = f"{subject} should reach {with_interval(first, value, format)} in {quantity}{reach}"
    if first.size_exponent is not None:
        growth = f"The best size grows as compute to the power {first.size_exponent:.2f}."
        spent = f"{first.compute:.2g} FLOPs are best spent on {run}"
        return f"{spent}, where {outcome}. {growth}{_how(first)}"
    return f"At {run}, {outcome}.{_how(first)}"


def _how(row: Forecast) -> str:
    """What the run is taken to be trained with."""
    if row.is_schedule_assumed:
        return (
            f" That assumes the schedule {row.schedule}, and the interval allows for the other "
            "usual ones. For a narrower one, give --schedule."
        )
    if row.schedule:
        return " That is by its planned learning rates." if row.schedule == "planned" else ""
    settings = [f"a learning rate of {row.learning_rate:.2g}"] if row.learning_rate else []
    settings += [f"a batch size of {format_size(row.batch_size)}"] if row.batch_size else []
    return f" By the sweep, train it with {' and '.join(settings)}." if settings else ""


def _at_best(row: Forecast) -> str:
    """The interval may reach a target that the forecast itself does not."""
    units = {"size": axis_name(row), "training_tokens": "training tokens", "compute": "FLOPs"}
    for name, unit in units.items():
        if least := getattr(row, f"{name}_low"):
            return f", though its interval allows that from {format_size(least)} {unit}"
    return ""


def _versus(row: Forecast) -> str:
    relation = {"better": "better than", "worse": "worse than", None: "set against"}.get(
        row.standing, "too close to tell from"
    )
    cross = f"; they cross near {format_size(row.crossover)}" if row.crossover else ""
    if row.verdict == "unsupported":
        rest = " That is too far beyond the runs for a verdict."
    elif not row.standing:
        rest = " There is no interval, so no verdict: add a third size to each."
    elif row.compute_multiplier:
        times = with_interval(row, "compute_multiplier", "{:.3g}".format)
        rest = f" For the same result, {row.versus} needs {times} times the compute."
    else:
        rest = ""
    return (
        f"At {_run(row)}, {ladder_name(row)} is {relation} {row.versus}: the difference in "
        f"{loss_name(row)} is {with_interval(row, 'difference', '{:+.3f}'.format)}{cross}.{rest}"
    )


def _run(row: Forecast) -> str:
    size = f"{with_interval(row, 'size', format_size)} {axis_name(row)}"
    if row.training_tokens is None or row.axis == "training_tokens":
        return size
    return f"{size} and {with_interval(row, 'training_tokens', format_size)} training tokens"


def _reach(row: Forecast) -> str:
    times = row.extrapolation or 0
    reach = f", at {times:,.3g} times the largest run measured" if times > 1 else ""
    return reach + (", which is too far to trust" if row.verdict == "unsupported" else "")


def _backtest(first: Backtest, rows: Rows) -> str:
    return (
        f"Predicted from smaller runs, the largest model's loss is off by "
        f"{fmean([abs(row.error) for row in rows]):.1%} on average, and lies inside the interval "
        f"in {sum(row.covered for row in rows)} of {len(rows)} backtests."
    )


FORECAST = Question(
    forecast,
    PLAN,
    "Predict a run, split a budget, or find what a target takes.",
    "runs.csv --size 7B --training-tokens 138B",
    [
        Flag("target", str | None, "A rate or a loss to reach.", parse=parse_number),
        Flag("versus", str | None, "The family to compare the others with."),
        Flag(
            "schedule",
            str | None,
            "The rest of a run in progress: constant, cosine:0.1, linear:0 or wsd:0.2:0.",
        ),
    ],
    [
        Layout(
            "Forecast",
            "Forecast",
            [
                *LADDER,
                AXIS,
                label("method"),
                label("target"),
                label("versus"),
                label("schedule"),
                *QUANTITY,
                Column("size", "size", format_size),
                TOKENS,
                Column("compute", "FLOPs", "{:.2g}"),
                Column("learning_rate", "learning rate", "{:.2g}"),
                Column("batch_size", "batch size", format_size),
                Column("success", "success", format_rate),
                RBP,
                CROSS_ENTROPY,
                BITS,
                Column(
                    "difference", "difference", "{:+.3f}", "this family's loss less the other's"
                ),
                Column("standing", "standing"),
                Column(
                    "compute_multiplier", "worth", "{:.3g}×", "the compute that the other needs"
                ),
                Column("crossover", "cross at", format_size),
                REACH,
                Column("verdict", "verdict", unless_plain),
                Column(
                    "backtest_error",
                    "backtest",
                    "{:.1%}",
                    "the mean error in the loss, on your runs",
                ),
            ],
            _forecast,
        )
    ],
)
BACKTEST = Question(
    backtest,
    PLAN,
    "Predict each ladder's largest model from its smaller ones.",
    "runs.csv --joint",
    [],
    [
        Layout(
            "Backtest",
            "Backtests",
            [
                *LADDER,
                label("method"),
                label("metric"),
                *QUANTITY,
                key("models", "fitted"),
                TOKENS,
                REACH,
                Column("predicted", "predicted loss", "{:.3f}"),
                Column("measured", "measured", "{:.3f}"),
                Column("error", "error", "{:+.1%}"),
                Column("covered", "covered", yes_or_no),
            ],
            _backtest,
        )
    ],
)
