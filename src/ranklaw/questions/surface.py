"""One shifted lognormal whose shape moves with size, and the laws that follow from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.laws.fits import power_law, while_law_holds
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.points import Series, by_ladder
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats import shifted
from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import arrays, legend_entry, shortened, styles
from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.grouping import grouped_by
from ranklaw.options.defaults import DEFAULT_STORE, PYTHIA_VOCABULARY, SWEEP_KS
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.questions.backtest import backtests_of
from ranklaw.questions.common.columns import ALPHA, LADDER, Column, detail, key, yes_or_no
from ranklaw.questions.common.phrases import Subjects, ladder_name, scope, spread
from ranklaw.questions.common.question import PER_LADDER, Display, Question, Rows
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


def surface(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    vocab_size: int = PYTHIA_VOCABULARY,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[SurfacePoint]:
    """Fit RBP over size and k at once."""
    opened = Source.open(source, where, columns, encoding, min_context=min_context)
    if opened.is_store and vocab_size != PYTHIA_VOCABULARY:
        raise RanklawError("A store knows its vocabulary. Drop --vocab-size.")
    all_series = load_series(opened, replace(Request.of(k), store_ks=SWEEP_KS))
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
        theirs = [test.error for test in backtests_of(series, "calibrated")] if is_tested else []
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


def _surface(first: SurfacePoint, rows: Rows) -> str:
    return (
        f"For {ladder_name(first)}, one distribution gives α to within "
        f"{_widest_gap(rows) or 0:.3f} at every k up to {rows.where(holds=True)[-1].k:,}."
    )


def _all_surfaces(subjects: Subjects) -> str:
    gaps = {name: _widest_gap(rows) for name, rows in subjects.items()}
    return (
        f"Over {scope(subjects)}, one distribution's worst miss of α goes {spread(gaps, '{:.3f}')}."
    )


def _widest_gap(rows: Rows) -> float | None:
    holding = (row for row in rows.where(holds=True) if row.alpha_predicted)
    return max((abs(row.alpha - row.alpha_predicted) for row in holding), default=None)


def surface_figures(rows: Results[SurfacePoint]) -> Figures:
    grid, looks = Grid(), styles(row.corpus for row in rows)
    for (family, corpus), own in grouped_by(rows.where(holds=True), "family", "corpus").items():
        if panel := grid.panel(family, "α from one surface RBP(S, k)", "k", "α", log_y=False):
            k, measured, predicted = arrays(own, "k", "alpha", "alpha_predicted")
            panel.plot(k, measured, **looks[corpus], ls="", label=shortened(corpus))
            panel.plot(k, predicted, color=looks[corpus]["color"])
            legend_entry(panel, "implied")
    yield from grid.finish("surface", "α as measured, and as one moving distribution implies it.")


SURFACE = Question(
    surface,
    "ranklaw-out",
    [],
    [
        Display(
            SurfacePoint,
            "Exponents from one surface RBP(S, k)",
            [
                *LADDER,
                key("metric"),
                key("k"),
                ALPHA,
                Column("alpha_predicted", "implied α", "{:.3f}"),
                Column("holds", "law holds", yes_or_no),
                detail("holds_predicted", "should hold", yes_or_no, "20 misses are still expected"),
                Column(
                    "backtest_error", "surface error", "{:.1%}", "in predicting the largest model"
                ),
                detail("calibrated_error", "forecast error", "{:.1%}"),
            ],
            _surface,
            _all_surfaces,
            PER_LADDER,
        )
    ],
)
