"""Forest plots: a difference with its interval, for each corpus or each part of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranklaw.drawing.canvas import GREY, Figures, Grid, columns, key, label
from ranklaw.models.names import last_part
from ranklaw.traits import Quantity

_MOST_LINES = 16
_COLOURS = {"better": "#0072b2", "worse": "#d55e00"}


def forest_figures(forests: Sequence[tuple[str, Sequence[Any]]], name: str) -> Figures:
    """Each has a title, and rows of one metric with the clearest first."""
    grid = Grid(has_named_rows=True)
    for title, rows in forests:
        first, shown = rows[0], rows[:_MOST_LINES]
        is_rate = first.metric not in ("cross_entropy", "bits_per_byte")
        names = [first.model_b, first.model_a]
        models = [label(name if first.axis else last_part(name), 20) for name in names]
        x = str(Quantity(first.metric, first.k)) + (", in points" if is_rate else "")
        cut = f", the {len(shown)} clearest of {len(rows)}" if len(shown) < len(rows) else ""
        if not (panel := grid.panel(title + cut, " − ".join(models), x, "", log_y=False)):
            continue
        panel.set(xscale="linear", ylim=(len(shown) - 0.5, -0.5))
        values = np.array(columns(shown, "difference", "difference_low", "difference_high"))
        for place, (row, (value, low, high)) in enumerate(
            zip(shown, values.T * (100 if is_rate else 1), strict=True)
        ):
            colour = _COLOURS.get(row.verdict, GREY)
            panel.plot(value, place, "D" if row.corpora else "o", color=colour)
            panel.hlines(place, low, high, color=colour)
        for verdict in dict.fromkeys(row.verdict for row in shown if row.verdict):
            key(panel, verdict, marker="o", ls="", color=_COLOURS.get(verdict, GREY))
        panel.axvline(0, color=GREY, lw=0.8)
        panel.locator_params("x", nbins=4)
        names = [label(row.label or row.corpus, 20) for row in shown]
        panel.set_yticks(range(len(shown)), names, fontsize=7.5)
    yield from grid.finish(name)
