"""What a model says about some tokens: an array per column, with an entry per token."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranklaw.scoring.text.window import Window

Scores = dict[str, NDArray[Any]]
# Takes the windows of each shard, and gives each shard's scores in the same order.
ScoreShards = Callable[[Iterable[list[Window]]], Generator[Scores, None, None]]


def join(parts: Sequence[Scores]) -> Scores:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def split(scores: Scores, sizes: Sequence[int]) -> list[Scores]:
    stops = np.cumsum(sizes)
    return [
        {name: column[stop - size : stop] for name, column in scores.items()}
        for size, stop in zip(sizes, stops, strict=True)
    ]


def base_column(windows: list[Window], name: str) -> NDArray[Any]:
    """What the model to diverge from gave for these windows' targets."""
    return np.concatenate([(window.base or {})[name] for window in windows])
