"""The part of a figure that needs matplotlib: its style, its layout and its rendering."""

import io
import math
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import matplotlib as mpl
import matplotlib.figure
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Annotation
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
)
from matplotlib.transforms import Bbox
from rich.cells import cell_len

from ranklaw.drawing.marks import MOST_ENTRIES, NAME_POINTS, RATE, thinned
from ranklaw.errors import note
from ranklaw.quantities import format_size

# In inches. A fixed layout is several times faster than one that matplotlib solves for.
_PANEL_WIDTH, _PANEL_HEIGHT = 2.6, 2.1
_LEFT, _RIGHT, _ABOVE, _BELOW, _LEGEND_ROW = 0.9, 0.15, 0.42, 0.5, 0.165
_ROOM_FOR_NAMES = 0.45
_EAST_ASIAN_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "Hiragino Sans", "PingFang SC", "Microsoft YaHei",
    "Yu Gothic", "WenQuanYi Zen Hei", "Arial Unicode MS",
)  # fmt: skip


@cache
def _style() -> Any:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    east_asian = [name for name in _EAST_ASIAN_FONTS if name in installed][:1]
    return {
        "font.family": ["DejaVu Sans", *east_asian, "sans-serif"],
        "font.size": 8.5,
        "axes.titlesize": 8.5,
        "axes.titley": 1.0,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "grid.color": "#e8e8e8",
        "axes.axisbelow": True,
        "lines.linewidth": 1.2,
        "lines.markersize": 4,
        "legend.frameon": False,
        "legend.fontsize": 8,
        "legend.labelspacing": 0.35,
        "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
        "text.usetex": False,
        "svg.fonttype": "none",  # Text stays text, so the viewer supplies any glyph.
        "svg.hashsalt": "ranklaw",
    }


def styled() -> AbstractContextManager[None]:
    """Figures are drawn and rendered within this."""
    return mpl.rc_context(_style())


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that a notebook shows without pyplot. Each panel can stand alone."""

    cells: Sequence[tuple[float, float, float, float]] = ()  # In inches from the top left.

    def arrange(self, columns: int, has_named_rows: bool) -> None:
        """Its panels in rows, each with its legend below it."""
        panels, indent = self.axes, _ROOM_FOR_NAMES if has_named_rows else 0
        legends = [_legend(panel) for panel in panels]
        cell_width, columns = _LEFT + _PANEL_WIDTH + _RIGHT, min(columns, len(panels))
        cells, top = [], 0.0
        for start in range(0, len(panels), columns):
            heights = [
                _ABOVE + _PANEL_HEIGHT + _BELOW + rows * _LEGEND_ROW + 0.08
                for rows in legends[start : start + columns]
            ]
            cells += [(n * cell_width, top, cell_width, height) for n, height in enumerate(heights)]
            top += max(heights)
        width, height = columns * cell_width, top
        self.set_size_inches(width, height)
        self.cells = cells
        for panel, (left, top, _, _) in zip(panels, cells, strict=True):
            bottom = 1 - (top + _ABOVE + _PANEL_HEIGHT) / height
            panel.set_position(
                (
                    (left + _LEFT + indent) / width,
                    bottom,
                    (_PANEL_WIDTH - indent) / width,
                    _PANEL_HEIGHT / height,
                )
            )
            panel.title.set_x((_PANEL_WIDTH / 2 - indent) / (_PANEL_WIDTH - indent))
            _format_axes(panel)
            _drop_colliding_names(panel)

    def render(self, format: str) -> bytes:
        content = io.BytesIO()
        with styled(), warnings.catch_warnings(record=True, action="always") as seen:
            quickly: dict[str, Any] = (
                {"pil_kwargs": {"compress_level": 2}} if format == "png" else {}
            )
            self.savefig(content, format=format, dpi=150, metadata={"Date": None}, **quickly)
        if format == "png" and any("Glyph" in str(warning.message) for warning in seen):
            note(
                "Some labels need a font that is not installed, so use the SVG figures, not "
                "the PNG."
            )
        return content.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


def _legend(panel: Axes) -> int:
    """Draws it, and gives its number of rows."""
    entries = dict(zip(*panel.get_legend_handles_labels()[::-1], strict=True))
    if not entries:
        return 0
    names = thinned(list(entries), MOST_ENTRIES)
    columns = max(1, min(3, int(3.5 / (0.45 + 0.062 * max(map(cell_len, names))))))
    corner = (-(_LEFT - 0.15) / _PANEL_WIDTH, -(_BELOW - 0.02) / _PANEL_HEIGHT)
    spacing = {"borderaxespad": 0, "borderpad": 0, "columnspacing": 1, "handlelength": 1.6}
    panel.legend(
        [entries[n] for n in names],
        names,
        loc="upper left",
        bbox_to_anchor=corner,
        ncols=columns,
        **spacing,
    )
    return math.ceil(len(names) / columns)


def _drop_colliding_names(panel: Axes) -> None:
    """Widths are estimated, since measuring them takes a renderer and the viewer's font."""
    taken: list[Bbox] = []
    for name in [text for text in panel.texts if isinstance(text, Annotation)]:
        x, y = panel.transData.transform(name.xy) * 72 / panel.figure.dpi + name.xyann
        width = 0.62 * NAME_POINTS * cell_len(name.get_text())
        left = x - width if name.get_horizontalalignment() == "right" else x
        box = Bbox.from_bounds(left, y, width, NAME_POINTS)
        if box.count_overlaps(taken):
            name.remove()
        else:
            taken.append(box)


def _format_axes(panel: Axes) -> None:
    for axis in panel.xaxis, panel.yaxis:
        if axis.get_scale() == "log":
            _plain_ticks(axis)
    name = panel.get_ylabel()
    if name.endswith(RATE):
        panel.set_ylabel(name.removesuffix(RATE))
        panel.yaxis.set_major_formatter(PercentFormatter(1))


def _plain_ticks(axis: Axis) -> None:
    """Three to five ticks that read 0.5 and 10M, however narrow the range."""
    low, high = sorted(axis.get_view_interval())
    if low <= 0:  # Nothing was drawn.
        return
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in [1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 4, 5, 7]:
        ticks = [tick for p in powers for step in steps if low <= (tick := step * 10.0**p) <= high]
        if len(ticks) >= 3:
            break
    else:
        even = MaxNLocator(6, steps=[1, 2, 5], min_n_ticks=3).tick_values(low, high)
        ticks = [tick for tick in even if low <= tick <= high]
    axis.set_major_locator(FixedLocator(ticks[:: math.ceil(len(ticks) / 5) or 1]))
    spell = format_size if high < 1e15 else "{:.2g}".format
    axis.set_major_formatter(FuncFormatter(lambda value, _: spell(value)))
    axis.set_minor_locator(NullLocator())
