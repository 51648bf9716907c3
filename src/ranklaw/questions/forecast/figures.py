"""Figures of forecasts over size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.laws import draw_published, loss_panel
from ranklaw.drawing.marks import (
    GREY,
    RATE,
    Panel,
    arrays,
    axis_label,
    mark,
    name_points,
    shortened,
    styles,
)
from ranklaw.quantities import format_size
from ranklaw.questions.forecast.forecaster import Forecaster
from ranklaw.questions.forecast.row import Forecast
from ranklaw.traits import ALL_LENGTHS

_FURTHEST = 100  # Times the largest size, unless the forecast lies further.


def loss_figures(forecasts: Sequence[tuple[Forecast, Forecaster]], k: int) -> Figures:
    grid, looks = Grid(), styles(row.family for row, _ in forecasts)
    for row, forecaster in forecasts:
        series = forecaster.series.usable()
        if row.k in (None, k) and (panel := loss_panel(grid, series, "95% band")):
            _draw(panel, row, forecaster, looks[row.family], lambda loss: loss)
            draw_published(panel, series, looks[row.family])
    yield from grid.finish(
        "forecast", "Real ladders flatten, so the forecast bends. The star marks it."
    )


def run_figures(forecasts: Sequence[tuple[Forecast, Forecaster]], k: int) -> Figures:
    grid, looks = Grid(), styles(row.family for row, _ in forecasts)
    for row, forecaster in forecasts:
        if row.k in (None, k) and (panel := loss_panel(grid, forecaster.series, "95% band")):
            _draw(panel, row, forecaster, looks[row.family], lambda loss: loss)
    yield from grid.finish(
        "run_forecast", "Each run so far, and where its planned learning rates should take it."
    )


def accuracy_figures(forecasts: Sequence[tuple[Forecast, Forecaster]], k: int) -> Figures:
    yield from _rate_grid(forecasts, k).finish(
        "task_forecast", "Accuracy as measured, and its forecast, which the star marks."
    )


def answer_forecast_figures(forecasts: Sequence[tuple[Forecast, Forecaster]], k: int) -> Figures:
    yield from _rate_grid(forecasts, k).finish(
        "answer_forecast", "Whole answers, forecast from the ranks of their tokens."
    )


def _rate_grid(forecasts: Sequence[tuple[Forecast, Forecaster]], k: int) -> Grid:
    grid, looks = Grid(), styles(row.family for row, _ in forecasts)
    for row, forecaster in forecasts:
        if row.k not in (None, k) or row.answer_length not in (None, ALL_LENGTHS):
            continue
        series, x, y = forecaster.series, axis_label(row.axis), f"rate, with a 95% band{RATE}"
        if panel := grid.panel(row.corpus, str(series.quantity), x, y, log_y=False):
            _draw(panel, row, forecaster, looks[row.family], series.value_of)
            if series.chance:
                panel.axhline(series.chance, color=GREY, ls=":", lw=0.8, label="chance")
    return grid


def _draw(
    panel: Panel, row: Any, forecaster: Any, look: dict[str, Any], shown: Callable[[Any], Any]
) -> None:
    """`shown` turns a loss into what the axis shows."""
    points, colour = forecaster.series.points, look["color"]
    sizes, losses = arrays(points, "size", "loss")
    measured = np.where(np.isfinite(shown(losses)), shown(losses), np.nan)
    is_a_line = len(set(sizes)) == len(sizes)
    panel.plot(sizes, measured, **look, ls="-" if is_a_line else "", label=shortened(row.family))
    furthest = row.size if row.schedule else max(_FURTHEST * sizes[-1], 1.5 * row.size)
    if is_a_line and not row.schedule:
        name_points(panel, [point.model for point in points], sizes, measured, colour)
    ahead = np.geomspace(sizes[-1], furthest, 30)
    places = np.log([*ahead, row.size])
    tokens = forecaster.usual_tokens(places)
    if row.training_tokens and forecaster.series.needs_tokens:
        tokens += np.log(row.training_tokens) - tokens[-1]
    curves = shown(forecaster.losses(places, tokens))
    panel.plot(ahead, curves[0, :-1], color=colour, ls="--")
    panel.fill_between(ahead, *curves[1:, :-1], color=colour, alpha=0.15, lw=0)
    mark(panel, row.size, curves[:, -1], colour, f"at {format_size(row.size)}")
