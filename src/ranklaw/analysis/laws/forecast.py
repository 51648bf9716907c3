"""Forecasts at a size, and their inverses: the size or the k that a target needs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranklaw.analysis.laws.backtest import check_method, trials
from ranklaw.analysis.laws.extrapolation import MAX_EXTRAPOLATION, Verdict, predict, verdict_on
from ranklaw.analysis.laws.fit import require_fittable
from ranklaw.analysis.laws.loading import Axis, load_series
from ranklaw.analysis.laws.series import Quantity, Series, by_ladder
from ranklaw.analysis.laws.sweep import SWEEP_KS, over_k, while_law_holds
from ranklaw.analysis.results import NotApplicableError, Results, check_rate, finite
from ranklaw.analysis.stats.resampling import Array
from ranklaw.errors import RanklawError, note
from ranklaw.files.tables import TableSource
from ranklaw.options import Method
from ranklaw.quantities import format_size, parse_size

_GRID_POINTS = 2000


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """One answer. `_low` and `_high` bound 95% intervals; a bound out of reach is None."""

    corpus: str
    family: str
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
    target: float | None = None
    rbp: float | None = None
    rbp_low: float | None = None
    rbp_high: float | None = None
    success: float | None = None  # Of n tokens in a row, or of whole answers.
    success_low: float | None = None
    success_high: float | None = None
    cross_entropy: float | None = None
    cross_entropy_low: float | None = None
    cross_entropy_high: float | None = None
    extrapolation: float | None = None  # The size as a multiple of the largest measured.
    verdict: Verdict
    method: Method
    backtests: int = 0  # On this ladder, for success if it was asked for, and otherwise for RBP.
    backtest_error: float | None = None  # The mean relative error of the loss.
    backtest_coverage: float | None = None


def forecast(
    source: TableSource,
    k: int | Iterable[int] | None = None,
    *,
    size: str | float | None = None,
    target: float | None = None,
    n: int | Iterable[int] | None = None,
    answers: bool = False,
    method: Method = "calibrated",
    axis: str = "params",
    axis_table: "TableSource | None" = None,
) -> Results[Forecast]:
    """Predict at `size`, or find the size that reaches `target`. Given both, find the k that does.

    With `n` or `answers`, the target is a rate of success, not an RBP. `method` may be `line`, the
    paper's fit, or `floor`. The other arguments are those of `fit`.
    """
    check_method(method)
    if target is not None:
        check_rate(target)
    elif size is None:
        raise RanklawError("Nothing to forecast. Give --size, --target or both.")
    if size is not None and target is not None:
        if k is not None or n is not None or answers:
            raise RanklawError(
                "--size with --target finds the k for an RBP. Drop -k, -n and --answers."
            )
        all_series = load_series(source, None, Axis(axis, axis_table), store_ks=SWEEP_KS)
        return _ks_needed(all_series, parse_size(size), target, method)
    all_series = load_series(source, k, Axis(axis, axis_table), n=n, answers=answers)
    return forecast_series(all_series, None if size is None else parse_size(size), target, method)


def forecast_series(
    all_series: list[Series], size: float | None, target: float | None, method: Method
) -> Results[Forecast]:
    """Give `size` or `target`. Each row leads with the most specific quantity that there is."""
    metrics = {series.quantity.metric for series in all_series}
    leading = next((m for m in ("streak", "answer", "rbp") if m in metrics), "cross_entropy")
    if target is not None and leading == "cross_entropy":
        raise RanklawError("--target is a rate, and the table has only cross-entropy. Use --size.")
    rows = []
    for ladder in by_ladder(require_fittable(all_series, floor=method == "floor")):
        for series in (series for series in ladder if series.quantity.metric == leading):
            if target is None:
                rows.append(_at_size(series, ladder, size or 0, method))
            else:
                rows.append(_size_needed(series, ladder, target, method))
    if not rows:
        raise NotApplicableError(
            "Too few models ever succeed for a forecast. Lower -n, raise -k, or score more text."
        )
    return Results(rows)


def _at_size(series: Series, ladder: list[Series], size: float, method: Method) -> Forecast:
    verdict = verdict_on(series, size)
    if verdict == "unsupported":
        note(
            f"{series}: {format_size(size)} is over {MAX_EXTRAPOLATION} times beyond the ladder. "
            "No backtest reaches that far, so neither the forecast nor its interval is supported."
        )
    values: dict[str, Any] = {}
    companions = series.quantity, Quantity("rbp", series.quantity.k), Quantity("cross_entropy")
    for companion in (other for other in ladder if other.quantity in companions):
        metric = companion.quantity.metric
        losses = predict(companion, np.log([size]), method).losses()[:, 0]
        name = metric if metric in ("rbp", "cross_entropy") else "success"
        numbers = losses if metric == "cross_entropy" else np.exp(-losses[[0, 2, 1]])
        values |= dict(
            zip([name, f"{name}_low", f"{name}_high"], map(finite, numbers), strict=True)
        )
    return replace(
        _blank(series, method, verdict),
        **values,
        params=size if series.axis == "params" else None,
        size=size,
        extrapolation=size / series.points[-1].size,
    )


def _size_needed(series: Series, ladder: list[Series], target: float, method: Method) -> Forecast:
    smallest, largest = series.points[0].size, series.points[-1].size
    grid = np.linspace(math.log(smallest), math.log(largest * MAX_EXTRAPOLATION), _GRID_POINTS)
    size, low, high = _crossings(grid, predict(series, grid, method).losses(), target)
    if size is None:
        note(
            f"{series}: {series.quantity} is not forecast to reach {target:g} within "
            f"{MAX_EXTRAPOLATION} times the largest model, the furthest that any backtest supports."
        )
        return replace(_blank(series, method, "unsupported"), target=target, size_low=low)
    already_met = math.isclose(size, smallest)
    row = _at_size(series, ladder, smallest if already_met else size, method)
    verdict = "already met" if already_met else row.verdict
    return replace(row, target=target, size_low=low, size_high=high, verdict=verdict)


def _ks_needed(
    all_series: list[Series], size: float, target: float, method: Method
) -> Results[Forecast]:
    firsts = require_fittable([ladder[0] for ladder in over_k(all_series)], method == "floor")
    fitted = {(series.corpus, series.family): series for series in firsts}
    return Results(
        _k_needed(fitted[key], while_law_holds(ladder), size, target, method)
        for ladder in over_k(all_series)
        if (key := (ladder[0].corpus, ladder[0].family)) in fitted
    )


def _k_needed(
    first: Series, holding: list[Series], size: float, target: float, method: Method
) -> Forecast:
    row = replace(_at_size(first, [], size, method), k=None, target=target)
    log_ks = np.log([series.quantity.k or 1 for series in holding])
    losses = np.empty((3, len(holding)))
    for column, series in enumerate(holding):
        losses[:, column] = predict(series, np.log([size]), method).losses()[:, 0]
    k, low, high = (
        None if crossing is None else math.ceil(crossing - 1e-9)
        for crossing in _crossings(log_ks, losses, target)
    )
    if k is None:
        note(
            f"{first}: no k at which the law holds here is forecast to reach an RBP of {target:g}."
        )
        return replace(row, k_low=low, verdict="unsupported")
    rbp, rbp_high, rbp_low = (
        finite(np.exp(-np.exp(np.interp(math.log(k), log_ks, np.log(curve))))) for curve in losses
    )
    return replace(row, k=k, k_low=low, k_high=high, rbp=rbp, rbp_low=rbp_low, rbp_high=rbp_high)


def _crossings(log_grid: Array, losses: Array, target: float) -> Iterator[float | None]:
    """Where each curve of `losses` first falls to the loss of `target`."""
    for excess in np.log(losses) - math.log(-math.log(target)):
        if not (excess <= 0).any():
            yield None
        else:
            first = int(np.argmax(excess <= 0))
            around = [first, max(first - 1, 0)]
            yield math.exp(np.interp(0, excess[around], log_grid[around]))


def _blank(series: Series, method: Method, verdict: Verdict) -> Forecast:
    tests = list(trials(series, method))
    return Forecast(
        **series.names,
        k=series.quantity.k,
        n=series.quantity.n,
        answer_length=series.quantity.answer_length,
        verdict=verdict,
        method=method,
        backtests=len(tests),
        backtest_error=float(np.mean([abs(test.error) for test in tests])) if tests else None,
        backtest_coverage=float(np.mean([test.covered for test in tests])) if tests else None,
    )
