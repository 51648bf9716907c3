"""The texts of many tokens. A string for each would cost the host more than tokenising does."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ranklaw.scoring.text.tokens import Tokens

_SEAMS = "~^`|@"  # Most texts lack one of these, and JSON leaves them as they are.


@dataclass(frozen=True)
class TokenTexts:
    joined: str
    lengths: NDArray[np.int32]  # In characters.

    @classmethod
    def of(cls, text: str, tokens: Tokens, start: int, stop: int) -> "TokenTexts":
        ends = tokens.ends[start - 1 : stop]
        return cls(text[ends[0] : ends[-1]], (ends[1:] - ends[:-1]).astype(np.int32))

    @classmethod
    def join(cls, parts: Sequence["TokenTexts"]) -> "TokenTexts":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls("".join(part.joined for part in parts), lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def to_arrow(self) -> pa.Array:
        data = self.joined.encode()
        begins_a_character = np.frombuffer(data, np.uint8) & 0xC0 != 0x80
        starts = np.append(np.flatnonzero(begins_a_character), len(data))
        offsets = starts[np.append(0, self.lengths.cumsum())].astype(np.int32)
        return pa.StringArray.from_buffers(len(self), pa.py_buffer(offsets), pa.py_buffer(data))

    def to_json(self) -> str:
        """What `json.dumps` makes of their list."""
        seam = next((mark for mark in _SEAMS if mark not in self.joined), None)
        if seam is None:
            ends = pairwise([0, *self.lengths.cumsum()])
            return json.dumps([self.joined[start:end] for start, end in ends])
        is_text = np.ones(len(self.joined) + len(self), bool)
        is_text[(self.lengths + 1).cumsum() - 1] = False
        with_seams = np.full(len(is_text), ord(seam), "<u4")
        with_seams[is_text] = np.frombuffer(self.joined.encode("utf-32-le"), "<u4")
        escaped = json.dumps(with_seams[:-1].tobytes().decode("utf-32-le"))
        return "[" + escaped.replace(seam, '", "') + "]"
