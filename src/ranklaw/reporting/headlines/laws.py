"""Headlines of the questions over size."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ranklaw.analysis.laws.fitting.joint import JointLaw
from ranklaw.analysis.laws.fitting.over_size import Law
from ranklaw.analysis.laws.fitting.simulation import Simulation
from ranklaw.analysis.laws.fitting.sweep import MIN_R2, SweepPoint
from ranklaw.analysis.laws.fitting.tradeoff import Tradeoff
from ranklaw.analysis.laws.forecasting.backtest import Backtest
from ranklaw.analysis.laws.forecasting.emergence import Emergence, EmergenceLaw
from ranklaw.analysis.laws.forecasting.forecaster import Forecast
from ranklaw.analysis.laws.forecasting.surface import SurfacePoint
from ranklaw.quantities import counted, format_rate, format_size
from ranklaw.reporting.headlines.phrases import (
    Rows,
    axis_name,
    ladder_name,
    loss_name,
    place_name,
    short_name,
    with_interval,
)
from ranklaw.traits import Quantity

_FEWEST_SUCCESSES = 20


def _law(first: Law, rows: Rows) -> str:
    row = _most_specific(rows)
    subject, exponent = (
        f"For {ladder_name(row)}, {loss_name(row)}",
        with_interval(row, "alpha", "{:.3f}".format),
    )
    if row.alpha <= 0 or (row.r2 is not None and row.r2 < MIN_R2):
        return f"{subject} does not follow a falling power law well: α = {exponent}."
    part = "its part above the floor" if row.floor else "it"
    return (
        f"{subject} falls as a power of {axis_name(row)} with α = {exponent}, so ten times as much "
        f"cuts {part} by {1 - 10**-row.alpha:.0%}."
    )


def _most_specific(rows: Rows) -> Any:
    return next((row for row in rows if row.metric in ("streak", "answer")), rows[0])


def _joint_law(first: JointLaw, rows: Rows) -> str:
    return (
        f"For {ladder_name(first)}, {loss_name(first)} falls towards {first.floor:.3g} with α = "
        f"{first.alpha:.2f} in size and β = {first.beta:.2f} in tokens, so the best size grows as "
        f"compute to the power {with_interval(first, 'size_exponent', '{:.2f}'.format)}."
    )


def _forecast(first: Forecast, rows: Rows) -> str:
    quantity = Quantity(first.metric or "rbp", first.k, first.n, first.answer_length)
    key = "success" if quantity.is_rate and quantity.metric != "rbp" else quantity.metric
    format = format_rate if quantity.is_rate else "{:.3f}".format
    subject, target = ladder_name(first), format(first.target or 0)
    if first.target and getattr(first, key) is None:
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
    outcome = f"{subject} should reach {with_interval(first, key, format)} in {quantity}{reach}"
    if first.compute and first.size_low:
        return f"{first.compute:.2g} FLOPs are best spent on {run}, where {outcome}."
    return f"At {run}, {outcome}."


def _at_best(row: Forecast) -> str:
    """The interval may reach a target that the forecast itself does not."""
    units = {"size": axis_name(row), "training_tokens": "training tokens", "compute": "FLOPs"}
    for key, unit in units.items():
        if least := getattr(row, f"{key}_low"):
            return f", though its interval allows that from {format_size(least)} {unit}"
    return ""


def _versus(row: Forecast) -> str:
    relation = (
        f"{row.standing} than" if row.standing in ("better", "worse") else "too close to tell from"
    )
    cross = f"; they cross near {format_size(row.crossover)}" if row.crossover else ""
    return (
        f"At {_run(row)}, {ladder_name(row)} is {relation} {row.versus}: the difference in "
        f"{loss_name(row)} is {with_interval(row, 'difference', '{:+.3f}'.format)}{cross}."
    )


def _run(row: Forecast) -> str:
    size = f"{with_interval(row, 'size', format_size)} {axis_name(row)}"
    if row.training_tokens is None:
        return size
    return f"{size} and {with_interval(row, 'training_tokens', format_size)} training tokens"


def _reach(row: Forecast) -> str:
    times = row.extrapolation or 0
    reach = f", at {times:,.3g} times the largest size measured" if times > 1 else ""
    return reach + (", which is too far to trust" if row.verdict == "unsupported" else "")


def _backtest(first: Backtest, rows: Rows) -> str:
    return (
        f"Predicted from smaller runs, the largest model's loss is off by "
        f"{np.mean([abs(row.error) for row in rows]):.1%} on average, and lies inside the interval "
        f"in {sum(row.covered for row in rows)} of {len(rows)} backtests."
    )


def _sweep(first: SweepPoint, rows: Rows) -> str:
    extent = f"holds up to k = {first.k_limit:,}" if first.k_limit else "fails already at k = 1"
    return f"For {ladder_name(first)}, the law {extent}."


def _surface(first: SurfacePoint, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, holds=True)
    gaps = [abs(row.alpha - row.alpha_predicted) for row in own if row.alpha_predicted]
    return (
        f"For {ladder_name(first)}, one distribution gives α to within "
        f"{max(gaps, default=np.nan):.3f} "
        f"at every k up to {own[-1].k:,}."
    )


def _tradeoff(first: Tradeoff, rows: Rows) -> str:
    row = rows.where(corpus=first.corpus, family=first.family)[-1]
    subject = f"For {short_name(row.model)} on {row.corpus}, doubling k"
    if row.size_per_doubling is None:
        return f"{subject} cuts −log RBP by {1 - 2**-row.alpha_k:.0%}."
    return f"{subject} gains as much as a model {row.size_per_doubling:.3g} times larger."


def _emergence(first: Emergence, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    own = own.where(model=own[-1].model)
    row = [own[0], *(row for row in own if row.successes >= _FEWEST_SUCCESSES)][-1]
    return (
        f"On {row.corpus}, {short_name(row.model)} ranks {counted(row.n, 'true token')} in a row "
        f"{place_name(row.k)} "
        f"{with_interval(row, 'measured', format_rate)} of the time, where independent hits "
        f"would give {format_rate(row.independent)}."
    )


def _emergence_law(first: EmergenceLaw, rows: Rows) -> str:
    own = rows.where(corpus=first.corpus, family=first.family, k=first.k)
    if not (reached := [row for row in own if row.params]):
        return (
            f"For {ladder_name(first)}, no N reaches {first.target:.0%} at a size that the runs "
            "support."
        )
    row = reached[-1]
    return (
        f"For {ladder_name(row)}, a run of {counted(row.n, 'token')} reaches {row.target:.0%} by "
        f"about {format_size(row.params)} non-embedding parameters, on a plain power law."
    )


def _simulation(first: Simulation, rows: Rows) -> str:
    if first.alpha_rbp is None or first.alpha_cross_entropy is None:
        return (
            f"The first distribution gives an RBP of {format_rate(np.exp(-first.neg_log_rbp))} "
            "at k = 1."
        )
    return (
        f"These distributions give α = {first.alpha_rbp:.3f} for RBP at k = 1, and "
        f"{first.alpha_cross_entropy:.3f} for cross-entropy."
    )


SENTENCES: dict[type, Callable[[Any, Rows], str]] = {
    Law: _law,
    JointLaw: _joint_law,
    Forecast: _forecast,
    Backtest: _backtest,
    SweepPoint: _sweep,
    SurfacePoint: _surface,
    Tradeoff: _tradeoff,
    Emergence: _emergence,
    EmergenceLaw: _emergence_law,
    Simulation: _simulation,
}
