"""Token ids, and where in the text each token ends."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int32]
    ends: NDArray[np.int64]  # The character at which each token's text ends.

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, part: slice) -> "Tokens":
        return Tokens(self.ids[part], self.ends[part])

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(np.append(self.ids, other.ids), np.append(self.ends, other.ends))

    def ending_within(self, after: int, up_to: int) -> "Tokens":
        return self[slice(*np.searchsorted(self.ends, [after, up_to], side="right"))]

    def same_as(self, other: "Tokens") -> bool:
        return np.array_equal(self.ids, other.ids) and np.array_equal(self.ends, other.ends)
