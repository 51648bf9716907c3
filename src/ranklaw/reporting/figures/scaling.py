"""Figures of the law over size and over k, and of forecasts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ranklaw.analysis.laws import published
from ranklaw.analysis.laws.sweep import MIN_R2
from ranklaw.analysis.laws.tradeoff import LARGEST_K
from ranklaw.reporting.figures.canvas import (
    GREY,
    SIZE_LABEL,
    Figure,
    Figures,
    Grid,
    columns,
    label,
    set_axes,
    styles,
)
from ranklaw.reporting.study import Curve, Study


def law_figures(study: Study) -> Figures:
    """The paper's Figures 3, 4 and 5."""
    ks = sorted({c.series.quantity.k for c in study.curves if len(c.sizes) and c.series.quantity.k})
    large = [k for k in ks if LARGEST_K < k <= 30_000][-2:]
    for name, wanted in (
        ("law_greedy", [1]),
        ("law_moderate_k", [10, 50, 100]),
        ("law_large_k", large),
    ):
        if drawn := [k for k in wanted if k in ks]:
            yield name, _over_size(study, drawn)


def sweep_figures(study: Study) -> Figures:
    """The paper's Figure 6."""
    families = list(dict.fromkeys(point.family for point in study.sweep if point.r2 is not None))
    if not families:
        return
    grid = Grid([family for family in families for _ in range(2)], columns=2)
    style = styles(entry.corpus for entry in study.entries)
    for family, quality, slope in zip(families, grid.panels[::2], grid.panels[1::2], strict=True):
        for corpus in style:
            if not (points := study.sweep.where(family=family, corpus=corpus)):
                continue
            k, r2, alpha, low, high = columns(points, "k", "r2", "alpha", "alpha_low", "alpha_high")
            colour, holds = style[corpus]["color"], k <= (points[0].k_limit or 0)
            for panel, values in (quality, r2), (slope, alpha):
                panel.plot(k[holds], values[holds], **style[corpus], label=label(corpus))
                panel.plot(k, values, **style[corpus], mfc="white", lw=0.6, zorder=1.9)
            slope.fill_between(k[holds], low[holds], high[holds], color=colour, alpha=0.15, lw=0)
            for law in study.laws.where(family=family, corpus=corpus, metric="cross_entropy"):
                slope.axhline(law.alpha, color=colour, ls="--", lw=0.8)
        quality.axhline(MIN_R2, color=GREY, ls=":", lw=0.8)
        set_axes(quality, "k", "R²", log_y=False)
        set_axes(slope, "k", "α", log_y=False)
    grid.key("law no longer holds", marker="o", mfc="white", ls="")
    grid.key("α of cross-entropy", ls="--")
    yield "sweep", grid.finish()


def tradeoff_figures(study: Study) -> Figures:
    """The paper's Figure 9."""
    if not study.tradeoffs:
        return
    models = list(dict.fromkeys((row.model, row.family) for row in study.tradeoffs))
    grid, style = Grid([model for model, _ in models]), styles(e.corpus for e in study.entries)
    for panel, (model, family) in zip(grid.panels, models, strict=True):
        for row in study.tradeoffs.where(model=model, family=family):
            k, loss = np.array(
                [
                    (curve.series.quantity.k, point.loss)
                    for curve in study.curves
                    if (curve.series.corpus, curve.series.family) == (row.corpus, family)
                    and 0 < (curve.series.quantity.k or 0) <= LARGEST_K
                    for point in curve.series.points
                    if point.model == model
                ]
            ).T
            panel.plot(k, loss, ls="", **style[row.corpus], label=label(row.corpus))
            panel.plot(k, row.c * k**-row.alpha_k, color=style[row.corpus]["color"])
        set_axes(panel, "k", "−log RBP")
    yield "law_over_k", grid.finish()


def forecast_figures(study: Study) -> Figures:
    if not study.outlooks:
        return
    corpora = list(dict.fromkeys(outlook.curve.series.corpus for outlook in study.outlooks))
    grid = Grid([f"{corpus}, k = {study.ks[0]}" for corpus in corpora])
    style = styles(row.family for row in study.metrics)
    for outlook in study.outlooks:
        series = outlook.curve.series
        panel, colour = grid.panels[corpora.index(series.corpus)], style[series.family]["color"]
        draw_curve(panel, outlook.curve, style[series.family], series.family)
        _draw_published(panel, outlook.curve, style[series.family])
        panel.plot(outlook.sizes, outlook.losses[0], color=colour, ls="--")
        panel.fill_between(outlook.sizes, *outlook.losses[1:], color=colour, alpha=0.15, lw=0)
        set_axes(panel, SIZE_LABEL, "−log RBP")
    grid.key("forecast, 95% band", ls="--")
    yield "forecast", grid.finish()


def draw_curve(panel: Axes, curve: Curve, style: dict[str, Any], name: str) -> None:
    loss, low, high = curve.losses
    panel.plot(curve.sizes, loss, ls="", **style, label=label(name))
    panel.vlines(curve.sizes, low, high, color=style["color"], lw=0.8)
    if curve.line is not None:
        panel.plot(curve.sizes, curve.line, color=style["color"])


def _over_size(study: Study, ks: list[int]) -> Figure:
    curves = [curve for curve in study.curves if curve.series.quantity.k in ks and len(curve.sizes)]
    places = sorted({(curve.series.corpus, curve.series.quantity.k) for curve in curves})
    grid = Grid([f"{corpus}, k = {k:,}" for corpus, k in places], len(ks) if len(ks) > 1 else 3)
    style = styles(row.family for row in study.metrics)
    for curve in curves:
        series = curve.series
        panel = grid.panels[places.index((series.corpus, series.quantity.k))]
        draw_curve(panel, curve, style[series.family], series.family)
        _draw_published(panel, curve, style[series.family])
        set_axes(panel, SIZE_LABEL, "−log RBP")
    return grid.finish()


def _draw_published(panel: Axes, curve: Curve, style: dict[str, Any]) -> None:
    if theirs := published.series_like(curve.series):
        sizes, losses = columns(theirs.points, "size", "loss")
        name = f"{curve.series.family}, published"
        panel.plot(sizes, losses, ls="", **style, mfc="none", ms=6.5, mew=0.6, label=name)
