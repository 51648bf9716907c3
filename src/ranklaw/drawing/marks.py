"""What goes into a panel: labels, marks, and colours that colour-blind readers see."""

import re
from collections.abc import Hashable, Iterable, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from rich.cells import cell_len, set_cell_size

from ranklaw.models.names import last_part
from ranklaw.printable import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panel: TypeAlias = "Axes"
Key = TypeVar("Key", bound=Hashable)
GREY = "#666666"
# Okabe and Ito's palette. Markers change with it, so that print in grey works too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "osD^vP"
_LONGEST_LABEL = 40
MOST_ENTRIES = 10  # Of a legend.
NAME_POINTS = 6.5  # The size of a name beside a point.
SIZE_LABEL = "non-embedding parameters S"
RBP_LOSS = "−log RBP"
RATE = "%"  # A label that ends in this gets percentages.


def legend_entry(panel: Panel, name: str, **look: Any) -> None:
    """A legend entry for a kind of mark, whatever its colour."""
    look.setdefault("color", GREY)
    panel.plot([], [], label=name, **look)


def mark(panel: Panel, x: float, forecast: Any, colour: Any, name: str) -> None:
    """The forecast that was asked for, with its interval."""
    y, low, high = forecast
    panel.plot(x, y, "*", ms=10, color=colour, mec="white", mew=0.5, zorder=4)
    panel.vlines(x, low, high, color=colour, lw=1.6, zorder=3)
    legend_entry(panel, name, marker="*", ms=9, ls="")


def name_points(panel: Panel, names: Sequence[str], x: Any, y: Any, colour: Any) -> None:
    """By what tells the names apart. A crowded panel names only the ends of each ladder."""
    short = [last_part(name) for name in names]
    shared = commonprefix([f"{name}-" for name in short])  # gpt2 shares a stem with gpt2-large.
    stem = len(re.sub(r"[^-_@ ]*$", "", shared))
    crowded = len(names) > 8 or len(panel.texts) > 7
    for index in sorted({0, len(names) - 1}) if crowded else range(len(names)):
        if len(panel.texts) < 16 and np.isfinite(y[index]):
            text = shortened(short[index][stem:] or short[index], 14)
            is_last = index == len(names) - 1 and index > 0
            place = {"xytext": (-3, -9), "ha": "right"} if is_last else {"xytext": (3, 3)}
            panel.annotate(
                text,
                (x[index], y[index]),
                textcoords="offset points",
                fontsize=NAME_POINTS,
                color=colour,
                **place,
            )


def arrays(rows: Sequence[Any], *names: str) -> list[np.ndarray[Any, Any]]:
    """Attributes as arrays, with NaN for None, which matplotlib leaves undrawn."""
    return [np.array([getattr(row, name) for row in rows], dtype=float) for name in names]


def shortened(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Inert, short enough for a panel, and never hidden for beginning with an underscore."""
    text = printable(text)
    if cell_len(text) > longest:
        end = set_cell_size(text[::-1], longest // 2)[::-1].lstrip()
        text = f"{set_cell_size(text, longest // 2 - 1).rstrip()}…{end}"
    return f" {text}" if text.startswith("_") else text


def model_label(row: Any) -> str:
    name = last_part(row.model)
    kind = getattr(row, "quantization", None)
    return shortened(name if not kind or kind in name else f"{name} ({kind})", 30)


def axis_label(axis: str) -> str:
    names = {
        "params": SIZE_LABEL,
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
    from matplotlib import colormaps  # Only a report needs it.

    distinct = list(dict.fromkeys(keys))
    colours = colormaps["viridis"](np.linspace(0, 0.88, len(distinct)))
    return dict(zip(distinct, colours, strict=True))


def thinned(items: Sequence[Key], most: int = MOST_ENTRIES - 2) -> list[Key]:
    """Evenly spread, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)
    return [items[place] for place in places]
