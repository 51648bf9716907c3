"""Forecasts, and how well they did on the runs that there are."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import TYPE_CHECKING, Any

from ranklaw.errors import note
from ranklaw.options.defaults import Method
from ranklaw.options.flags import Flag, flags_of
from ranklaw.options.series import RunOptions, SeriesOptions
from ranklaw.quantities import format_rate, format_size, parse_number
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
    A_SOURCE,
    ANY_KS,
    PLAN,
    Exhibit,
    Inquiry,
    Keywords,
    Layout,
    Question,
    Rows,
    over_answers,
    over_size,
)
from ranklaw.traits import FLOPS_PER_PARAMETER_AND_TOKEN, Quantity, traits_of

if TYPE_CHECKING:
    from ranklaw import Backtest, Forecast

_METHOD = Flag("method", Method, "line is the paper's plain fit.", "calibrated")
_USUAL_REACH = 10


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
    if first.compute and first.size_low:
        return f"{first.compute:.2g} FLOPs are best spent on {run}, where {outcome}."
    return f"At {run}, {outcome}."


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
    lack = "" if row.standing else " There is no interval, so no verdict: add a third size to each."
    return (
        f"At {_run(row)}, {ladder_name(row)} is {relation} {row.versus}: the difference in "
        f"{loss_name(row)} is {with_interval(row, 'difference', '{:+.3f}'.format)}{cross}.{lack}"
    )


def _run(row: Forecast) -> str:
    size = f"{with_interval(row, 'size', format_size)} {axis_name(row)}"
    if row.training_tokens is None:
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


def _size(report: Inquiry, ladders: Iterable[Any]) -> str | float:
    """One size for all families, so that they can be compared."""
    largest = max((point.size for series in ladders for point in series.points), default=1)
    return report.run.get("size") or format_size(_USUAL_REACH * largest)


def _of_accuracy(report: Inquiry) -> Iterator[Keywords]:
    if len(report.run) > 1:  # Any two of size, tokens and compute say which run it is.
        yield {"metric": "accuracy", **report.run}
    elif forecasters := report.try_out("choice_forecasts", metric="accuracy", size=1).basis:
        size = _size(report, (forecaster.series for forecaster in forecasters))
        yield from over_size(report, metric="accuracy", size=size)


def _at_a_size(report: Inquiry) -> Iterator[Keywords]:
    if report["laws"]:
        yield from over_size(report, k=report.ks, size=_size(report, report["laws"].basis))


def _at_a_budget(report: Inquiry) -> Iterator[Keywords]:
    runs = [point for series in report["joint_laws"].basis for point in series.points]
    if not runs and report["laws"] and report.run.keys() - {"size"}:
        note("--training-tokens and --compute go unused: the runs are too few for a joint law.")
    if runs and ("compute" in report.run or len(report.run) > 1):
        yield {"k": report.ks, **report.run}
    elif runs:
        most = FLOPS_PER_PARAMETER_AND_TOKEN * max(run.size * run.training_tokens for run in runs)
        yield {"k": report.ks, **report.run, "compute": f"{_USUAL_REACH * most:.3g}"}


FORECAST = Question(
    "forecast",
    PLAN,
    "Predict a run, split a budget, or find what a target takes.",
    "runs.csv --size 7B --training-tokens 138B",
    [
        A_SOURCE,
        *flags_of(RunOptions),
        Flag("target", str | None, "A rate or a loss to reach.", parse=parse_number),
        Flag("versus", str | None, "The family to compare the others with."),
        _METHOD,
        ANY_KS,
        *flags_of(SeriesOptions),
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
                *QUANTITY,
                Column("size", "size", format_size),
                TOKENS,
                Column("compute", "FLOPs", "{:.2g}", "6 × size × training tokens"),
                Column("success", "success", format_rate),
                RBP,
                CROSS_ENTROPY,
                BITS,
                Column(
                    "difference", "difference", "{:+.3f}", "this family's loss less the other's"
                ),
                Column("standing", "standing"),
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
    [
        Exhibit(
            "forecasts",
            "outlook",
            _at_a_size,
            "forecasts:loss_figures",
            {"forecast": "Real ladders flatten, so the forecast bends. The star marks it."},
            lead=7,
        ),
        Exhibit(
            "budgets",
            "plan",
            _at_a_budget,
            "planning:frontier_figures",
            {
                "recipes": "Each recipe's forecast at the same point, with its 95% interval.",
                "frontier": "The best use of each budget, by the calibrated form of the law. Dots "
                "are runs, and stars the forecast.",
            },
            lead=5,
        ),
        Exhibit(
            "choice_forecasts",
            "tasks",
            _of_accuracy,
            "forecasts:accuracy_figures",
            {"task_forecast": "Accuracy as measured, and its forecast, which the star marks."},
            lead=4,
        ),
        Exhibit(
            "answer_forecasts",
            "tasks",
            lambda report: over_answers(report, size=_size(report, report["laws"].basis)),
            "forecasts:answer_figures",
            {"answer_forecast": "Whole answers, forecast from the ranks of their tokens."},
            lead=4,
        ),
    ],
)
BACKTEST = Question(
    "backtest",
    PLAN,
    "Predict each ladder's largest model from its smaller ones.",
    "runs.csv --joint",
    [A_SOURCE, _METHOD, ANY_KS, *flags_of(SeriesOptions)],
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
    [
        Exhibit("backtests", "outlook", lambda report: over_size(report, k=report.ks)),
        Exhibit(
            "joint_backtests",
            "plan",
            lambda report: [{"k": report.ks, "joint": True}] if report["joint_laws"] else [],
            "planning:backtest_figures",
            {"joint_backtests": "The largest size, predicted from the smaller ones."},
        ),
    ],
)
