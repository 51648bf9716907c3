"""The colours of ranks, shared by the terminal and the page."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Shade:
    highest_rank: float
    label: str
    background: str  # Behind black text. Darker is worse, so no hue needs to be told apart.


SHADES = (
    Shade(1, "rank 1", "#e3f1fb"),
    Shade(10, "2–10", "#fff3b0"),
    Shade(100, "11–100", "#fdc980"),
    Shade(1000, "101–1,000", "#f79461"),
    Shade(math.inf, "over 1,000", "#d9667f"),
)


def shade_of(rank: int) -> Shade:
    return next(shade for shade in SHADES if rank <= shade.highest_rank)
