"""Where tokens end, for a tokenizer whose tokens are runs of the text's own bytes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ranklaw.scoring.text.tokens import Tokens


class ByteRuns:
    def __init__(self, runs: Sequence[bytes]) -> None:
        """`runs` has each id's bytes."""
        self.byte_counts = np.array([len(run) for run in runs])
        begins_a_character = np.frombuffer(b"".join(runs), np.uint8) & 0xC0 != 0x80
        begun = np.append(0, begins_a_character.cumsum())
        self._characters: NDArray[np.int64] = np.diff(begun[self.byte_counts.cumsum()], prepend=0)

    def tokens(self, ids: Sequence[int], text: str) -> Tokens | None:
        """None if they do not add up to the text. A character goes to the token that begins it."""
        array = np.array(ids, np.int32)
        ends = self._characters[array].cumsum()
        totals = ends[-1] if len(ends) else 0, self.byte_counts[array].sum()
        return Tokens(array, ends) if totals == (len(text), len(text.encode())) else None
