"""One shifted lognormal whose shape moves with size, and the laws that follow from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.laws.fitting.over_size import power_law
from ranklaw.analysis.laws.fitting.sweep import while_law_holds
from ranklaw.analysis.laws.forecasting.backtest import trials
from ranklaw.analysis.laws.series.loading import load_series
from ranklaw.analysis.laws.series.points import Series, by_ladder
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.stats import shifted
from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError
from ranklaw.options.defaults import SWEEP_KS
from ranklaw.results import Results, finite
from ranklaw.traits import MIN_MISSES, Metric

_FEWEST = 3  # Of sizes, and of k.


@dataclass(frozen=True)
class SurfacePoint:
    """One exponent, as measured and as the surface RBP(S, k) implies it."""

    corpus: str
    family: str
    metric: Metric
    k: int | None
    alpha: float | None
    alpha_predicted: float | None  # For cross-entropy, from the distribution's entropy.
    holds: bool | None = None  # Whether the law holds at this k, by the rule of `sweep`.
    holds_predicted: bool | None = None  # Whether the largest model should still miss 20 tokens.
    backtest_error: float | None = None  # Of the surface, in predicting the largest model.
    calibrated_error: float | None = None  # Of this k's own calibrated forecast.


def surface_points(source: Source, request: Request, vocab_size: int) -> Results[SurfacePoint]:
    all_series = load_series(source, replace(request, store_ks=SWEEP_KS))
    rows = Results(row for ladder in by_ladder(all_series) for row in _rows(ladder, vocab_size))
    if not rows:
        raise NotApplicableError("A surface needs RBP at three k for three sizes. Add more.")
    return rows


def _rows(ladder: list[Series], vocab_size: int) -> Iterator[SurfacePoint]:
    vocabulary = ladder[0].vocabulary or vocab_size
    rates = [s for s in ladder if s.quantity.metric == "rbp" and _k(s) < vocabulary]
    rates.sort(key=_k)
    holding = while_law_holds(rates)
    if len(holding) < _FEWEST or holding[0].distinct_sizes < _FEWEST:
        return
    sizes, largest = np.unique(holding[0].log_size), holding[0].points[-1]
    shapes = _fit(holding, vocabulary)(sizes)
    limits = sorted({point.size for point in holding[0].points})[_FEWEST - 1 : -1]
    backtests = [
        _fit([s.up_to(limit) for s in holding], vocabulary)(sizes[-1:]) for limit in limits[-25:]
    ]

    def exponent(losses: Array) -> float | None:
        return finite(-np.polyfit(sizes, np.log(losses), 1)[0]) if (losses > 0).all() else None

    for series in rates:
        k, usable = np.array(_k(series)), series.usable()
        losses, is_tested = shifted.neg_log_rbp(shapes, k, vocabulary), series in holding and limits
        ours = [
            shifted.neg_log_rbp(s, k, vocabulary) / series.points[-1].loss - 1
            for s in backtests
            if is_tested
        ]
        theirs = [test.error for test in trials(series, "calibrated")] if is_tested else []
        misses = -np.expm1(-losses[-1]) * (largest.tokens or np.nan)
        yield SurfacePoint(
            series.corpus,
            series.family,
            "rbp",
            series.quantity.k,
            alpha=power_law(usable).alpha if usable.distinct_sizes > 1 else None,
            alpha_predicted=exponent(losses),
            holds=series in holding,
            holds_predicted=None if np.isnan(misses) else bool(misses >= MIN_MISSES),
            backtest_error=float(np.abs(ours).mean()) if ours else None,
            calibrated_error=float(np.abs(theirs).mean()) if theirs else None,
        )
    for series in (s.usable() for s in ladder if s.quantity.metric == "cross_entropy"):
        entropies = np.array([shifted.entropy(shape, vocabulary) for shape in shapes.T])
        alpha = power_law(series).alpha if series.distinct_sizes > 1 else None
        yield SurfacePoint(
            corpus=series.corpus,
            family=series.family,
            metric="cross_entropy",
            k=None,
            alpha=alpha,
            alpha_predicted=exponent(entropies),
        )


def _fit(over_k: list[Series], vocabulary: int) -> Callable[[Array], Array]:
    size, k, loss = np.array([(p.size, _k(s), p.loss) for s in over_k for p in s.points]).T
    return shifted.fit_surface(np.log(size), k, loss, vocabulary)


def _k(series: Series) -> int:
    return series.quantity.k or 0
