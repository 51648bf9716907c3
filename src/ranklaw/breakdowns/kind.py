"""By what a token's own text is."""

import re
import unicodedata
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ranklaw.breakdowns.declaration import Breakdown, Labels

KINDS = (
    "word start",
    "word rest",
    "number",
    "punctuation",
    "whitespace",
    "other scripts",
    "no text",
)
_START, _REST, _NUMBER, _PUNCTUATION, _WHITESPACE, _OTHER_SCRIPTS, _NO_TEXT = range(len(KINDS))
_REST_OF_A_CHARACTER = -1


@lru_cache(maxsize=1 << 19)
def _kind(text: str) -> int:
    if not text:
        return _REST_OF_A_CHARACTER
    if re.fullmatch(r"⟨\d+⟩", text):  # An id that was scored without a tokenizer.
        return _NO_TEXT
    if "\ufffd" in text:  # An id that stands for a part of a character.
        return _OTHER_SCRIPTS
    if text.isspace():
        return _WHITESPACE
    letters = [c for c in text if unicodedata.category(c)[0] in "LM"]
    if not letters:
        return _NUMBER if any(map(str.isdigit, text)) else _PUNCTUATION
    if not all(unicodedata.name(c, "").startswith(("LATIN", "COMBINING")) for c in letters):
        return _OTHER_SCRIPTS
    return _START if text[0].isspace() else _REST


def _labels_of(texts: pa.ChunkedArray) -> Labels:
    encoded = texts.combine_chunks().dictionary_encode()
    kinds = np.array(list(map(_kind, encoded.dictionary.to_pylist())))[encoded.indices.to_numpy()]
    if (is_rest := kinds == _REST_OF_A_CHARACTER).any():
        # Of tokens that share a character, the first has its text.
        kinds = kinds[np.maximum.accumulate(np.arange(len(kinds)) * ~is_rest)]
        kinds[kinds == _REST_OF_A_CHARACTER] = _OTHER_SCRIPTS
    return kinds, KINDS


BREAKDOWN = Breakdown(
    column="text", labels_of=_labels_of, plural="kinds of token", order=KINDS.index
)
