"""The law at every k up to the vocabulary size, and the k at which it stops holding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ranklaw.analysis.laws.fits import over_k, power_law, while_law_holds
from ranklaw.analysis.laws.sufficiency import TESTABLE_SIZES
from ranklaw.analysis.series.loading import load_series
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.laws import law_grid
from ranklaw.drawing.marks import GREY, arrays, legend_entry, shortened, styles
from ranklaw.errors import NotApplicableError
from ranklaw.grouping import grouped_by
from ranklaw.options.defaults import DEFAULT_STORE, SWEEP_KS
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.questions.common.columns import ALPHA, LADDER, R2, Column, key
from ranklaw.questions.common.phrases import Subjects, ladder_name, scope, spread
from ranklaw.questions.common.question import PER_LADDER, Display, Question, Rows
from ranklaw.questions.fit.over_size import Law
from ranklaw.results import Results, Traced, finite
from ranklaw.traits import LARGEST_K, MIN_R2

Regime = Literal["greedy", "moderate", "breakdown"]


@dataclass(frozen=True)
class SweepPoint:
    corpus: str
    family: str
    k: int
    regime: Regime
    alpha: float | None
    alpha_low: float | None
    alpha_high: float | None
    r2: float | None
    k_limit: int | None  # The largest k up to which the law holds. None if it fails at once.


def sweep(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[SweepPoint]:
    """α and R² over k, by default until every token is in the top k.

    The law counts as holding while α is positive, R² is at least 0.9, and every model still
    misses 20 tokens.
    """
    opened = Source.open(source, where, columns, encoding, min_context=min_context)
    all_series = load_series(opened, replace(Request.of(k), store_ks=SWEEP_KS))
    ladders = [
        ladder for ladder in over_k(all_series) if ladder[0].distinct_sizes >= TESTABLE_SIZES
    ]
    if not ladders:
        raise NotApplicableError(
            "A sweep needs RBP for three sizes of one family. Add what is missing."
        )
    return Traced(pair for ladder in ladders for pair in _points(ladder))


def _points(ladder: list[Series]) -> Iterator[tuple[SweepPoint, Series]]:
    holding = while_law_holds(ladder)
    for index, series in enumerate(ladder):
        usable, k = series.usable(), series.quantity.k or 0
        law = power_law(usable) if usable.distinct_sizes > 1 else None
        point = SweepPoint(
            corpus=series.corpus,
            family=series.family,
            k=k,
            regime=_regime(k, holds=index < len(holding)),
            **bounded("alpha", *law.alpha_with_bounds()) if law else bounded("alpha"),
            r2=finite(law.r2) if law else None,
            k_limit=holding[-1].quantity.k if holding else None,
        )
        yield point, usable
        if all(point.loss == 0 for point in series.points):
            return


def _regime(k: int, holds: bool) -> Regime:
    if not holds:
        return "breakdown"
    return "greedy" if k == 1 else "moderate"


def _where_it_stops(rows: Rows) -> Rows:
    return Results(row for row in rows if row.k in (1, row.k_limit))


def _sweep(first: SweepPoint, rows: Rows) -> str:
    extent = f"holds up to k = {first.k_limit:,}" if first.k_limit else "fails already at k = 1"
    return f"For {ladder_name(first)}, the law {extent}."


def _all_sweeps(subjects: Subjects) -> str:
    limits = spread({name: rows[0].k_limit or 0 for name, rows in subjects.items()}, "{:,}")
    return f"Over {scope(subjects)}, the largest k at which the law holds goes {limits}."


def sweep_figures(sweep: Sequence[tuple[SweepPoint, Series]], laws: Results[Law]) -> Figures:
    """The paper's Figures 6 and 5."""
    rows = [row for row, _ in sweep]
    grid, looks = Grid(), styles(row.corpus for row in rows)
    for (family, corpus), points in grouped_by(rows, "family", "corpus").items():
        k, r2, alpha, low, high = arrays(points, "k", "r2", "alpha", "alpha_low", "alpha_high")
        limit = points[0].k_limit or 0
        look, holds = looks[corpus], k <= limit
        name = shortened(corpus, 18) + (f": to k = {limit:,}" if limit else ": fails at k = 1")
        quality = grid.panel(family, "the fit at each k", "k", "R²", log_y=False)
        slope = grid.panel(family, "the exponent at each k", "k", "α", log_y=False)
        if not (quality and slope):
            continue
        for panel, values in (quality, r2), (slope, alpha):
            panel.plot(k[holds], values[holds], **look, label=name)
            panel.plot(k, values, **look, mfc="white", lw=0.6, zorder=1.9)
            legend_entry(panel, "law no longer holds", marker="o", mfc="white", ls="")
        quality.axhline(MIN_R2, color=GREY, ls=":", lw=0.8)
        slope.fill_between(k[holds], low[holds], high[holds], color=look["color"], alpha=0.15, lw=0)
        for law in laws.where(family=family, corpus=corpus, metric="cross_entropy"):
            slope.axhline(law.alpha, color=look["color"], ls="--", lw=0.8)
            legend_entry(slope, "α of cross-entropy", ls="--")
    yield from grid.finish("sweep", "R² and α over k (the paper’s Figure 6).", columns=2)
    fitted = {row.k for row in rows if LARGEST_K < row.k <= 30_000 and row.alpha is not None}
    yield from law_grid(sweep, sorted(fitted)[-2:]).finish(
        "law_large_k", "Large k (Figure 5). A model that misses no token has no point."
    )


SWEEP = Question(
    sweep,
    "ranklaw-out",
    [],
    [
        Display(
            SweepPoint,
            "The law at each k",
            [
                *LADDER,
                key("k"),
                ALPHA,
                R2,
                Column("regime", "regime"),
            ],
            _sweep,
            _all_sweeps,
            PER_LADDER,
            essential=_where_it_stops,
        )
    ],
)
