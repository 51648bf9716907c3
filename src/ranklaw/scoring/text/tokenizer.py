"""A model's tokenizer, as scoring needs it: plain text in, ids and character offsets out."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from ranklaw.errors import RanklawError
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.store.manifest import fingerprint

# Tokenising takes about a hundred bytes per character, so long texts go in overlapping blocks.
BLOCK_CHARACTERS = 1 << 16
OVERLAP_CHARACTERS = 1 << 11
_FIRST_ALIAS = 0x10_8000  # For private use.
_ALIAS = re.compile(f"[{chr(_FIRST_ALIAS)}-\U0010ffff]")


class Tokenizer(ABC):
    """It takes the spelling of a special token, such as "<s>", for text."""

    original: Any  # A transformers tokenizer, for the chat template and the names of BOS and EOS.
    model_name: str
    definition: str  # A fingerprint, equal where tokenising can be shared.
    vocabulary: dict[str, int]
    specials: list[str]
    prefix: list[int]  # The special tokens that go before a text: BOS, or nothing.
    adds_an_end: bool = False  # Whether EOS would go after it. It is never scored.
    unknown_id: int | None

    @abstractmethod
    def whole(self, texts: Sequence[str]) -> list[Tokens]:
        """The tokens of each text."""

    @abstractmethod
    def with_aliases(self, text: str) -> Tokens:
        """Each alias gives its special token. The token's own spelling is still text."""

    @abstractmethod
    def texts(self, ids: list[int]) -> list[str]:
        """How each token reads in mid-sentence."""

    @abstractmethod
    def byte_counts(self, ids: list[int]) -> list[int]:
        """Of the text that each token stands for. A special token stands for none."""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.vocabulary, self.prefix)

    @cached_property
    def aliases(self) -> dict[str, str]:
        """For each special token's spelling, another of the same length, which no text holds."""
        return {text: chr(_FIRST_ALIAS + n) + text[1:] for n, text in enumerate(self.specials)}

    @cached_property
    def spellings(self) -> re.Pattern[str]:
        """Matches a special token's own spelling."""
        longest_first = sorted(self.specials, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def aliased(self, text: str) -> str:
        """So that each special token that it spells is read as that token."""
        return self.spellings.sub(lambda match: self.aliases[match[0]], text)

    def spelled_out(self, text: str) -> str:
        return _ALIAS.sub(lambda match: (self._special_at(match) or match[0])[0], text)

    def special_spans(self, text: str) -> list[range]:
        """Where its aliases stand."""
        found = ((match.start(), self._special_at(match)) for match in _ALIAS.finditer(text))
        return [range(start, start + len(special)) for start, special in found if special]

    def _special_at(self, match: re.Match[str]) -> str:
        number = ord(match[0]) - _FIRST_ALIAS
        return self.specials[number] if number < len(self.specials) else ""

    @property
    def start_id(self) -> int:
        """What lm-eval puts before a text that has no context: BOS, or else EOS."""
        if (token := self.original.bos_token or self.original.eos_token) not in self.vocabulary:
            raise RanklawError(
                f"{self.model_name} has no BOS or EOS token, which this task puts before each "
                "text. Name one in its tokenizer_config.json."
            )
        return self.vocabulary[token]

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

    def _encode(self, text: str, start: int, stop: int) -> Tokens:
        (tokens,) = self.whole([text[start:stop]])
        return Tokens(tokens.ids, tokens.ends + start)


class NoTokenizer(Tokenizer):
    """For a model that is given only ids. Each token is shown as its number."""

    def __init__(self, model_name: str, fix: str) -> None:
        self.original = SimpleNamespace(bos_token=None, eos_token=None, chat_template=None)
        self.model_name, self.definition, self.unknown_id = model_name, "", None
        self.vocabulary, self.specials, self.prefix = {}, [], []
        self.refusal = RanklawError(f"{model_name} has no tokenizer, so it reads no text. {fix}")

    def whole(self, texts: Sequence[str]) -> list[Tokens]:
        raise self.refusal

    def with_aliases(self, text: str) -> Tokens:
        raise self.refusal

    def texts(self, ids: list[int]) -> list[str]:
        return [f"⟨{token}⟩" for token in ids]

    def byte_counts(self, ids: list[int]) -> list[int]:
        return [0] * len(ids)


def to_the_end(tokens: Tokens, length: int) -> Tokens:
    """A normaliser may strip the end of a text, whose bytes must still be counted."""
    if len(tokens):
        tokens.ends[-1] = length
    return tokens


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
