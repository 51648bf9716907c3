"""Panels of a loss over size, which several questions draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranklaw import paper
from ranklaw.analysis.series.points import Series
from ranklaw.drawing.grid import Grid
from ranklaw.drawing.marks import (
    RBP_LOSS,
    Panel,
    arrays,
    axis_label,
    name_points,
    shortened,
    styles,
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


def law_grid(pairs: Sequence[tuple[Any, Series]], ks: Sequence[int | None]) -> Grid:
    grid, looks = Grid(), styles(row.family for row, _ in pairs)
    chosen = [(row, series) for row, series in pairs if row.k in ks and row.alpha is not None]
    for row, series in sorted(chosen, key=lambda pair: (pair[0].corpus, pair[0].k or 0)):
        if panel := loss_panel(grid, series, "loss = C · size^−α"):
            _draw_law(panel, row, series, looks[row.family])
    return grid


def _draw_law(panel: Panel, row: Any, series: Any, look: dict[str, Any]) -> None:
    sizes, loss = arrays(series.points, "size", "loss")
    name = f"{shortened(row.family, 22)}: α = {row.alpha:.3f}"
    name += "" if row.r2 is None else f", R² = {row.r2:.3f}"
    panel.plot(sizes, loss, ls="", **look, label=name)
    line = series.log_loss.mean() - row.alpha * (series.log_size - series.log_size.mean())
    panel.plot(sizes, np.exp(line), color=look["color"])
    factor = np.exp(series.margins)
    panel.vlines(sizes, loss / factor, loss * factor, color=look["color"], lw=0.8)
    name_points(panel, [point.model for point in series.points], sizes, loss, look["color"])
    draw_published(panel, series, look)
