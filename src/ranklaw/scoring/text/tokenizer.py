"""A model's tokenizer, as scoring needs it: plain text in, ids and character offsets out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from ranklaw.errors import RanklawError
from ranklaw.store.manifest import fingerprint

# Tokenising takes about a hundred bytes per character, so long texts go in overlapping blocks.
BLOCK_CHARACTERS = 1 << 16
OVERLAP_CHARACTERS = 1 << 11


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


class Tokenizer:
    """Wraps a private copy of a transformers tokenizer, which is left as it was."""

    def __init__(self, original: Any, model_name: str) -> None:
        backend = getattr(original, "backend_tokenizer", None)
        if backend is None or backend.get_vocab_size() <= len(original.all_special_ids):
            raise RanklawError(
                f"{model_name} has no usable tokenizer.json. Save its fast tokenizer beside the "
                "weights, with tokenizer.save_pretrained(folder)."
            )
        definition = backend.to_str()
        self.definition = fingerprint(definition)  # Equal where tokenising can be shared.
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # "<s>" in a document is text.
        marked = self._backend.encode("a")
        #: The special tokens that the tokenizer puts before a text: BOS, or nothing.
        self.prefix: list[int] = marked.ids[: [*marked.special_tokens_mask, 0].index(0)]
        self._backend.post_processor = None  # It would trim spaces from the offsets.
        self.fingerprint = fingerprint(self._backend.get_vocab(), self.prefix)
        self._texts: dict[int, str] = {}
        self._anchor = self._backend.encode("a").ids

    def blocks(self, text: str) -> Iterator[Tokens]:
        """The tokens of `text`, a block at a time, as if it had been tokenised in one piece."""
        start, stop = 0, BLOCK_CHARACTERS
        given_up_to = -1
        block = self._encode(text, start, stop)
        while stop < len(text):
            next_start = _last_boundary(block, start, stop - OVERLAP_CHARACTERS)
            next_stop = stop + BLOCK_CHARACTERS
            next_block = self._encode(text, next_start, next_stop)
            seam = _seam(block, next_block, stop)
            if seam is None:  # No safe place to join them, so try a block twice as long.
                stop += stop - start
                block = self._encode(text, start, stop)
            else:
                yield block.ending_within(given_up_to, seam)
                given_up_to = seam
                block, start, stop = next_block, next_start, next_stop
        yield block.ending_within(given_up_to, len(text))

    def texts(self, ids: list[int]) -> list[str]:
        """How each token reads in mid-sentence. Some decoders drop a text's first space."""
        skip = len(self._backend.decode(self._anchor, False))
        for token in set(ids) - self._texts.keys():
            self._texts[token] = self._backend.decode([*self._anchor, token], False)[skip:]
        return [self._texts[token] for token in ids]

    def _encode(self, text: str, start: int, stop: int) -> Tokens:
        encoding = self._backend.encode(text[start:stop], add_special_tokens=False)
        ends = np.array([end for _, end in encoding.offsets], dtype=np.int64)
        return Tokens(np.array(encoding.ids, dtype=np.int32), np.maximum.accumulate(ends) + start)


def _last_boundary(block: Tokens, start: int, limit: int) -> int:
    """The last character up to `limit` at which a token ends."""
    earlier = block.ending_within(start, limit)
    return int(earlier.ends[-1]) if len(earlier) else start


def _seam(block: Tokens, next_block: Tokens, stop: int) -> int | None:
    """Tokens near a block's edge may be wrong, so two blocks join only where they agree."""
    middle_start, middle_stop = stop - OVERLAP_CHARACTERS * 3 // 4, stop - OVERLAP_CHARACTERS // 4
    ours = block.ending_within(middle_start, middle_stop)
    theirs = next_block.ending_within(middle_start, middle_stop)
    return middle_stop if len(ours) and ours.same_as(theirs) else None
