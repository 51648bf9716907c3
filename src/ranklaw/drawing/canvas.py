"""The look that all figures share: panels, log axes, and colours that colour-blind readers see."""

import io
import math
import re
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from os.path import commonprefix
from typing import Any, TypeVar

import matplotlib as mpl
import matplotlib.figure
import numpy as np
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
from rich.cells import cell_len, set_cell_size

from ranklaw.errors import note
from ranklaw.models.names import last_part
from ranklaw.printable import printable
from ranklaw.quantities import format_size

Key = TypeVar("Key", bound=Hashable)

GREY = "#666666"
MOST_PANELS = 12
RBP_LOSS = "−log RBP"
RATE = "%"  # A label that ends in this gets percentages.
# Okabe and Ito's palette. Markers change with it, so that print in grey works too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^vP"
# In inches. A fixed layout is several times faster than one that matplotlib solves for.
_PANEL_WIDTH, _PANEL_HEIGHT = 2.6, 2.1
_LEFT, _RIGHT, _ABOVE, _BELOW, _LEGEND_ROW = 0.9, 0.15, 0.42, 0.5, 0.165
_ROOM_FOR_NAMES = 0.45
_LONGEST_LABEL, _MOST_ENTRIES, _NAME_POINTS = 40, 10, 6.5
_EAST_ASIAN_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "Hiragino Sans", "PingFang SC", "Microsoft YaHei",
    "Yu Gothic", "WenQuanYi Zen Hei", "Arial Unicode MS",
)  # fmt: skip


@cache
def style() -> Any:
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


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that a notebook shows without pyplot. Each panel can stand alone."""

    cells: Sequence[tuple[float, float, float, float]] = ()  # In inches from the top left.

    def render(self, format: str) -> bytes:
        content = io.BytesIO()
        with mpl.rc_context(style()), warnings.catch_warnings(record=True, action="always") as seen:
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


Drawn = tuple[str, Figure]  # With its name.
Figures = Iterator[Drawn]


class Grid:
    """Panels in rows, each with its legend below it."""

    def __init__(self, has_named_rows: bool = False) -> None:
        self._figure, self._panels = Figure(), dict[Hashable, Axes]()
        self._indent = _ROOM_FOR_NAMES if has_named_rows else 0

    def panel(self, title: str, law: str, x: str, y: str, log_y: bool = True) -> Axes | None:
        """The panel with this title, new or not. None once the figure is full."""
        key = title, law, x, y
        if key not in self._panels and len(self._panels) >= MOST_PANELS:
            note(f"A figure shows its first {MOST_PANELS} panels. The tables hold everything.")
            return None
        if key not in self._panels:
            panel = self._panels[key] = self._figure.add_axes((0, 0, 1, 1))
            panel.set(title=f"{label(title)}\n{law}", xscale="log", xlabel=label(x), ylabel=y)
            panel.set_yscale("log" if log_y else "linear")
        return self._panels[key]

    def finish(self, name: str, columns: int = 3) -> Figures:
        """Nothing, if it has no panel."""
        panels = self._figure.axes
        if not panels:
            return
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
        self._figure.set_size_inches(width, height)
        self._figure.cells = cells
        for panel, (left, top, _, _) in zip(panels, cells, strict=True):
            bottom = 1 - (top + _ABOVE + _PANEL_HEIGHT) / height
            panel.set_position(
                (
                    (left + _LEFT + self._indent) / width,
                    bottom,
                    (_PANEL_WIDTH - self._indent) / width,
                    _PANEL_HEIGHT / height,
                )
            )
            _format_axes(panel)
            _drop_colliding_names(panel)
        yield name, self._figure


def key(panel: Axes, name: str, **look: Any) -> None:
    """A legend entry for a kind of mark, whatever its colour."""
    look.setdefault("color", GREY)
    panel.plot([], [], label=name, **look)


def mark(panel: Axes, x: float, forecast: Any, colour: Any, name: str) -> None:
    """The forecast that was asked for, with its interval."""
    y, low, high = forecast
    panel.plot(x, y, "*", ms=10, color=colour, mec="white", mew=0.5, zorder=4)
    panel.vlines(x, low, high, color=colour, lw=1.6, zorder=3)
    key(panel, name, marker="*", ms=9, ls="")


def name_points(panel: Axes, names: Sequence[str], x: Any, y: Any, colour: Any) -> None:
    """By what tells the names apart. A crowded panel names only the ends of each ladder."""
    short = [last_part(name) for name in names]
    shared = commonprefix([f"{name}-" for name in short])  # gpt2 shares a stem with gpt2-large.
    stem = len(re.sub(r"[^-_@ ]*$", "", shared))
    crowded = len(names) > 8 or len(panel.texts) > 7
    for index in sorted({0, len(names) - 1}) if crowded else range(len(names)):
        if len(panel.texts) < 16 and np.isfinite(y[index]):
            text = label(short[index][stem:] or short[index], 14)
            is_last = index == len(names) - 1 and index > 0
            place = {"xytext": (-3, -9), "ha": "right"} if is_last else {"xytext": (3, 3)}
            panel.annotate(
                text,
                (x[index], y[index]),
                textcoords="offset points",
                fontsize=_NAME_POINTS,
                color=colour,
                **place,
            )


def columns(rows: Sequence[Any], *names: str) -> list[np.ndarray[Any, Any]]:
    """Attributes as arrays, with NaN for None, which matplotlib leaves undrawn."""
    return [np.array([getattr(row, name) for row in rows], dtype=float) for name in names]


def grouped(rows: Iterable[Any], *names: str) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for row in rows:
        groups.setdefault(attrgetter(*names)(row), []).append(row)
    return groups


def label(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Inert, short enough for a panel, and never hidden for beginning with an underscore."""
    text = printable(text)
    if cell_len(text) > longest:
        end = set_cell_size(text[::-1], longest // 2)[::-1].lstrip()
        text = f"{set_cell_size(text, longest // 2 - 1).rstrip()}…{end}"
    return f" {text}" if text.startswith("_") else text


def model_label(row: Any) -> str:
    name = last_part(row.model)
    kind = getattr(row, "quantization", None)
    return label(name if not kind or kind in name else f"{name} ({kind})", 30)


def axis_label(axis: str) -> str:
    names = {
        "params": "non-embedding parameters S",
        "total_params": "parameters",
        "active_params": "active parameters",
        "training_tokens": "training tokens",
    }
    return names.get(axis, axis)


def styles(keys: Iterable[Key]) -> dict[Key, dict[str, Any]]:
    return {
        key: {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
        for index, key in enumerate(dict.fromkeys(keys))
    }


def ramp(keys: Iterable[Key]) -> dict[Key, Any]:
    """Colours for things that have an order."""
    distinct = list(dict.fromkeys(keys))
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.88, len(distinct)))
    return dict(zip(distinct, colours, strict=True))


def thinned(items: Sequence[Key], most: int = _MOST_ENTRIES - 2) -> list[Key]:
    """Evenly spread, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]


def _legend(panel: Axes) -> int:
    """Draws it, and gives its number of rows."""
    entries = dict(zip(*panel.get_legend_handles_labels()[::-1], strict=True))
    if not entries:
        return 0
    names = thinned(list(entries), _MOST_ENTRIES)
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
        width = 0.62 * _NAME_POINTS * cell_len(name.get_text())
        left = x - width if name.get_horizontalalignment() == "right" else x
        box = Bbox.from_bounds(left, y, width, _NAME_POINTS)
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
