"""Numbers a breakdown's labels alike in all chunks of a measurement."""

import numpy as np
import pyarrow as pa

from ranklaw.analysis.stats.resampling import Array
from ranklaw.breakdowns import BREAKDOWNS


class Labeller:
    def __init__(self, by: str) -> None:
        self.by, self.breakdown = by, BREAKDOWNS[by]
        self.key = f"{by} number"  # In a chunk.
        self.numbers: dict[str, int] = {}

    def numbered(self, table: pa.Table) -> Array:
        own, labels = self.breakdown.labels_of(table[self.breakdown.column])
        shared = [self.numbers.setdefault(label, len(self.numbers)) for label in labels]
        return np.array(shared, np.int32)[own]

    def in_order(self) -> list[tuple[str, int]]:
        return sorted(self.numbers.items(), key=lambda pair: self.breakdown.order(pair[0]))
