"""A figure as questions draw it: panels with log axes, a name and a caption."""

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ranklaw.drawing.marks import Panel, shortened
from ranklaw.errors import note

if TYPE_CHECKING:
    from ranklaw.drawing.figure import Figure

MOST_PANELS = 12


class Drawn(NamedTuple):
    name: str  # Of its files.
    caption: str
    figure: "Figure"


Figures = Iterator[Drawn]


class Grid:
    """Gathers the panels of one figure."""

    def __init__(self, has_named_rows: bool = False) -> None:
        from ranklaw.drawing.figure import Figure  # Only a report needs matplotlib.

        self._figure, self._has_named_rows = Figure(), has_named_rows
        self._panels: dict[Hashable, Panel] = {}

    def panel(self, title: str, law: str, x: str, y: str, log_y: bool = True) -> "Panel | None":
        """The panel with this title, new or not. None once the figure is full."""
        key = title, law, x, y
        if key not in self._panels and len(self._panels) >= MOST_PANELS:
            note(f"A figure shows its first {MOST_PANELS} panels. The tables hold everything.")
            return None
        if key not in self._panels:
            panel = self._panels[key] = self._figure.add_axes((0, 0, 1, 1))
            panel.set(
                title=f"{shortened(title)}\n{law}", xscale="log", xlabel=shortened(x), ylabel=y
            )
            panel.set_yscale("log" if log_y else "linear")
        return self._panels[key]

    def finish(self, name: str, caption: str, columns: int = 3) -> Figures:
        """Nothing, if it has no panel."""
        if self._panels:
            self._figure.arrange(columns, self._has_named_rows)
            yield Drawn(name, caption, self._figure)
