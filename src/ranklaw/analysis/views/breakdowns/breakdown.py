"""A breakdown gives each token a label, from one stored column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ranklaw.analysis.stats.resampling import Array

Labels = tuple[Array, Sequence[str]]  # For each token, the number of its label; and the labels.


@dataclass(frozen=True)
class Breakdown:
    name: str
    column: str
    labels_of: Callable[[pa.ChunkedArray], Labels]
    order: Callable[[str], Any] = str
    has_whole_documents: bool = False


class Labeller:
    """Numbers the labels alike in all chunks."""

    def __init__(self, breakdown: Breakdown) -> None:
        self.breakdown = breakdown
        self.key = f"{breakdown.name} number"  # In a chunk.
        self.numbers: dict[str, int] = {}

    def numbered(self, table: pa.Table) -> Array:
        own, labels = self.breakdown.labels_of(table[self.breakdown.column])
        shared = [self.numbers.setdefault(label, len(self.numbers)) for label in labels]
        return np.array(shared, np.int32)[own]

    def in_order(self) -> list[tuple[str, int]]:
        return sorted(self.numbers.items(), key=lambda pair: self.breakdown.order(pair[0]))
