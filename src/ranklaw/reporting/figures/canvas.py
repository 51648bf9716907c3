"""The look that all figures share: panels, log axes, and colours that colour-blind readers see."""

import io
import math
import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import matplotlib as mpl
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from ranklaw.printable import printable
from ranklaw.quantities import format_size

Key = TypeVar("Key", bound=Hashable)

SIZE_LABEL = "non-embedding parameters S"
GREY = "#666666"
# Okabe and Ito's palette. Markers change with it, so that print in grey works too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^vP"
# In inches. A fixed layout is several times faster than one that matplotlib solves for.
_PANEL_WIDTH, _PANEL_HEIGHT = 2.55, 2.1
_LEFT, _RIGHT, _ABOVE, _BELOW, _LEGEND_ROW = 0.84, 0.12, 0.32, 0.52, 0.2
_LONGEST_LABEL = 38

STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "axes.axisbelow": True,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "text.usetex": False,
}


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    def render(self, format: str) -> bytes:
        content = io.BytesIO()
        # SVG keeps text as text, so the viewer supplies any glyph that matplotlib lacks.
        options: Any = {"svg.fonttype": "none", "svg.hashsalt": "ranklaw"}
        with mpl.rc_context(STYLE | options), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(content, format=format, dpi=200, metadata={"Date": None})
        return content.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render("png")


Figures = Iterator[tuple[str, Figure]]  # Each with its name.


class Grid:
    """Panels in rows, with one legend below them."""

    def __init__(self, titles: Sequence[str], columns: int = 3) -> None:
        self.figure = Figure()
        self._columns = min(columns, len(titles))
        self._rows = math.ceil(len(titles) / self._columns)
        self.panels = [
            self.figure.add_subplot(self._rows, self._columns, n + 1) for n in range(len(titles))
        ]
        for panel, title in zip(self.panels, titles, strict=True):
            panel.set_title(label(title))

    def key(self, name: str, **style: Any) -> None:
        """A legend entry for a kind of mark, whatever its colour."""
        self.panels[-1].plot([], [], color=GREY, label=name, **style)

    def finish(self) -> Figure:
        entries = {
            name: handle
            for panel in self.panels
            for handle, name in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        scale = 1.45 if len(self.panels) == 1 else 1
        inner_width, inner_height = _PANEL_WIDTH * scale, _PANEL_HEIGHT * scale
        cell_width, cell_height = _LEFT + inner_width + _RIGHT, _ABOVE + inner_height + _BELOW
        width = self._columns * cell_width
        entry_width = 0.6 + 0.068 * max(map(len, entries), default=0)
        legend_columns = max(1, min(len(entries), int(width / entry_width)))
        legend_height = _LEGEND_ROW * math.ceil(len(entries) / legend_columns) + 0.1
        height = self._rows * cell_height + legend_height
        self.figure.set_size_inches(width, height)
        self.figure.subplots_adjust(
            left=_LEFT / width,
            right=1 - _RIGHT / width,
            bottom=(legend_height + _BELOW) / height,
            top=1 - _ABOVE / height,
            wspace=(_LEFT + _RIGHT) / inner_width,
            hspace=(_ABOVE + _BELOW) / inner_height,
        )
        for panel in self.panels:
            for axis in panel.xaxis, panel.yaxis:
                if axis.get_scale() == "log":
                    _plain_ticks(axis)
        if entries:
            self.figure.legend(entries.values(), entries, loc="lower center", ncols=legend_columns)
        return self.figure


def columns(rows: Sequence[Any], *names: str) -> list[np.ndarray[Any, Any]]:
    """Attributes as arrays, with NaN for None, which matplotlib leaves undrawn."""
    return [np.array([getattr(row, name) for row in rows], dtype=float) for name in names]


def label(text: str) -> str:
    """Inert, short enough for a panel, and never hidden for beginning with an underscore."""
    text = printable(text)
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2 - 1]}…{text[-_LONGEST_LABEL // 2 :]}"
    return f" {text}" if text.startswith("_") else text


def set_axes(panel: Axes, x: str, y: str, log_y: bool = True) -> None:
    panel.set(xscale="log", xlabel=x, ylabel=y)
    if log_y:
        panel.set_yscale("log")


def styles(keys: Iterable[Key]) -> dict[Key, dict[str, Any]]:
    return {
        key: {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}
        for index, key in enumerate(dict.fromkeys(keys))
    }


def ramp(keys: Iterable[Key]) -> dict[Key, Any]:
    """Colours for things that have an order."""
    distinct = list(dict.fromkeys(keys))
    return dict(
        zip(distinct, mpl.colormaps["viridis"](np.linspace(0, 0.88, len(distinct))), strict=True)
    )


def _plain_ticks(axis: Axis) -> None:
    """Three to six ticks that read 0.5 and 10M, however narrow the range."""
    low, high = sorted(axis.get_view_interval())
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in [1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 4, 5, 7]:
        ticks = [tick for p in powers for step in steps if low <= (tick := step * 10.0**p) <= high]
        if len(ticks) >= 3:
            break
    else:
        even = MaxNLocator(6, steps=[1, 2, 5], min_n_ticks=3).tick_values(low, high)
        ticks = [tick for tick in even if low <= tick <= high]
    axis.set_major_locator(FixedLocator(ticks[:: math.ceil(len(ticks) / 6) or 1]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_size(value)))
    axis.set_minor_locator(NullLocator())
