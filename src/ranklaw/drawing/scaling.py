"""Figures of the law over size and over k."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranklaw import paper
from ranklaw.analysis.laws.fitting.over_size import Law
from ranklaw.analysis.laws.fitting.sweep import SweepPoint
from ranklaw.analysis.laws.fitting.tradeoff import Tradeoff
from ranklaw.analysis.laws.forecasting.surface import SurfacePoint
from ranklaw.analysis.laws.series.points import Series
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import (
    GREY,
    RBP_LOSS,
    Panel,
    axis_label,
    columns,
    key,
    label,
    model_label,
    name_points,
    ramp,
    styles,
    thinned,
)
from ranklaw.grouping import grouped_by
from ranklaw.results import Results
from ranklaw.traits import LARGEST_K, MIN_R2


def law_figures(laws: Sequence[tuple[Law, Series]]) -> Figures:
    """The paper's Figures 3 and 4, and the same for cross-entropy."""
    moderate = sorted({law.k for law, _ in laws if law.k and 1 < law.k <= LARGEST_K})[:3]
    yield from _laws(laws, [1]).finish(
        "law_greedy", "Greedy decoding, k = 1 (the paper’s Figure 3)."
    )
    yield from _laws(laws, [None]).finish("law_cross_entropy", "The law for the loss itself.")
    yield from _laws(laws, moderate).finish("law_moderate_k", "Moderate k (the paper’s Figure 4).")


def sweep_figures(sweep: Sequence[tuple[SweepPoint, Series]], laws: Results[Law]) -> Figures:
    """The paper's Figures 6 and 5."""
    rows = [row for row, _ in sweep]
    grid, looks = Grid(), styles(row.corpus for row in rows)
    for (family, corpus), points in grouped_by(rows, "family", "corpus").items():
        k, r2, alpha, low, high = columns(points, "k", "r2", "alpha", "alpha_low", "alpha_high")
        limit = points[0].k_limit or 0
        look, holds = looks[corpus], k <= limit
        name = label(corpus, 18) + (f": to k = {limit:,}" if limit else ": fails at k = 1")
        quality = grid.panel(family, "the fit at each k", "k", "R²", log_y=False)
        slope = grid.panel(family, "the exponent at each k", "k", "α", log_y=False)
        if not (quality and slope):
            continue
        for panel, values in (quality, r2), (slope, alpha):
            panel.plot(k[holds], values[holds], **look, label=name)
            panel.plot(k, values, **look, mfc="white", lw=0.6, zorder=1.9)
            key(panel, "law no longer holds", marker="o", mfc="white", ls="")
        quality.axhline(MIN_R2, color=GREY, ls=":", lw=0.8)
        slope.fill_between(k[holds], low[holds], high[holds], color=look["color"], alpha=0.15, lw=0)
        for law in laws.where(family=family, corpus=corpus, metric="cross_entropy"):
            slope.axhline(law.alpha, color=look["color"], ls="--", lw=0.8)
            key(slope, "α of cross-entropy", ls="--")
    yield from grid.finish("sweep", "R² and α over k (the paper’s Figure 6).", columns=2)
    fitted = {row.k for row in rows if LARGEST_K < row.k <= 30_000 and row.alpha is not None}
    yield from _laws(sweep, sorted(fitted)[-2:]).finish(
        "law_large_k", "Large k (Figure 5). A model that misses no token has no point."
    )


def surface_figures(rows: Results[SurfacePoint]) -> Figures:
    grid, looks = Grid(), styles(row.corpus for row in rows)
    for (family, corpus), own in grouped_by(rows.where(holds=True), "family", "corpus").items():
        if panel := grid.panel(family, "α from one surface RBP(S, k)", "k", "α", log_y=False):
            k, measured, predicted = columns(own, "k", "alpha", "alpha_predicted")
            panel.plot(k, measured, **looks[corpus], ls="", label=label(corpus))
            panel.plot(k, predicted, color=looks[corpus]["color"])
            key(panel, "implied")
    yield from grid.finish("surface", "α as measured, and as one moving distribution implies it.")


def tradeoff_figures(tradeoffs: Sequence[tuple[Tradeoff, Series]]) -> Figures:
    """The paper's Figure 9, with a ladder's models in one panel."""
    grid, curves = Grid(), dict(tradeoffs)
    for (corpus, family), own in grouped_by(curves, "corpus", "family").items():
        if panel := grid.panel(f"{family} on {corpus}", "−log RBP = C · k^−α_k", "k", RBP_LOSS):
            for row, colour in ramp(thinned(own)).items():
                ks, loss = columns(curves[row].points, "size", "loss")
                name = f"{model_label(row)}: {row.alpha_k:.2f}"
                panel.plot(ks, loss, "o", color=colour, label=name)
                panel.plot(ks, row.c * ks**-row.alpha_k, color=colour)
    yield from grid.finish(
        "law_over_k", "α_k for up to eight models of each ladder (the paper’s Figure 9)."
    )


def loss_label(series: Any) -> str:
    return RBP_LOSS if series.quantity.is_rate else str(series.quantity)


def loss_panel(grid: Grid, series: Any, law: str) -> "Panel | None":
    title = series.corpus + (f", k = {series.quantity.k:,}" if series.quantity.k else "")
    return grid.panel(title, law, axis_label(series.axis), loss_label(series))


def draw_published(panel: Panel, series: Any, look: dict[str, Any]) -> None:
    is_alike = series.axis == "params" and series.quantity.metric in ("rbp", "cross_entropy")
    if is_alike and (theirs := paper.losses(series.corpus, series.family, series.quantity.k)):
        name = f"{series.family}, published"
        panel.plot(*np.transpose(theirs), ls="", **look, mfc="none", ms=6.5, mew=0.6, label=name)


def _laws(pairs: Sequence[tuple[Law | SweepPoint, Series]], ks: Sequence[int | None]) -> Grid:
    grid, looks = Grid(), styles(row.family for row, _ in pairs)
    chosen = [(row, series) for row, series in pairs if row.k in ks and row.alpha is not None]
    for row, series in sorted(chosen, key=lambda pair: (pair[0].corpus, pair[0].k or 0)):
        if panel := loss_panel(grid, series, "loss = C · size^−α"):
            _draw_law(panel, row, series, looks[row.family])
    return grid


def _draw_law(panel: Panel, row: Any, series: Any, look: dict[str, Any]) -> None:
    sizes, loss = columns(series.points, "size", "loss")
    name = f"{label(row.family, 22)}: α = {row.alpha:.3f}"
    name += "" if row.r2 is None else f", R² = {row.r2:.3f}"
    panel.plot(sizes, loss, ls="", **look, label=name)
    line = series.log_loss.mean() - row.alpha * (series.log_size - series.log_size.mean())
    panel.plot(sizes, np.exp(line), color=look["color"])
    factor = np.exp(series.margins)
    panel.vlines(sizes, loss / factor, loss * factor, color=look["color"], lw=0.8)
    name_points(panel, [point.model for point in series.points], sizes, loss, look["color"])
    draw_published(panel, series, look)
