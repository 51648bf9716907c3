"""A model's tokenizer, as scoring needs it: plain text in, ids and character offsets out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from ranklaw.errors import RanklawError
from ranklaw.store.manifest import fingerprint

# Tokenising takes about a hundred bytes per character, so long texts go in overlapping blocks.
BLOCK_CHARACTERS = 1 << 16
OVERLAP_CHARACTERS = 1 << 11
_FIRST_ALIAS = 0x10_8000  # For private use.
SAVE_THE_TOKENIZER = "Save its fast tokenizer beside the weights, with tokenizer.save_pretrained."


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
    """Wraps a private copy of a transformers tokenizer, which is left as it was.

    `file` is the model's own tokenizer.json, if it has one.
    """

    def __init__(self, original: Any, model_name: str, file: Path | None = None) -> None:
        backend = getattr(original, "backend_tokenizer", None)
        if backend is None or backend.get_vocab_size() <= len(original.all_special_ids):
            raise RanklawError(f"{model_name} has no usable tokenizer.json. {SAVE_THE_TOKENIZER}")
        definition = _as_trained(backend, file) if file else backend.to_str()
        self.original, self.model_name = original, model_name
        # Equal where tokenising can be shared.
        self.definition = fingerprint(
            definition, original.chat_template, original.special_tokens_map
        )
        self._decoder = tokenizers.Tokenizer.from_str(definition)
        self._decoder.no_truncation()
        self._decoder.no_padding()
        marked = self._decoder.encode("a")
        #: The special tokens that the tokenizer puts before a text: BOS, or nothing.
        self.prefix: list[int] = marked.ids[: [*marked.special_tokens_mask, 0].index(0)]
        self.vocabulary: dict[str, int] = self._decoder.get_vocab()
        self.fingerprint = fingerprint(self.vocabulary, self.prefix)
        parts = json.loads(definition)
        model = parts["model"]
        self.unknown_id = model.get("unk_id", self.vocabulary.get(model.get("unk_token")))
        self._encoder = _for_plain_text(parts)
        self._texts: dict[int, str] = {}
        self._anchor = self._encoder.encode("a").ids

    @property
    def start_id(self) -> int:
        """What lm-eval puts before a text that has no context: BOS, or else EOS."""
        ids = [self.original.bos_token_id, self.original.eos_token_id]
        if ids == [None, None]:
            raise RanklawError(
                f"{self.model_name} has no BOS or EOS token, which this task puts before each "
                "text. Name one in its tokenizer_config.json."
            )
        return int(ids[0] if ids[0] is not None else ids[1])

    def whole(self, texts: Sequence[str]) -> list[Tokens]:
        """The tokens of each text, in one call that uses every core."""
        encodings = self._encoder.encode_batch(texts, add_special_tokens=False)
        return [
            _to_the_end(self._tokens(encoding, 0), len(text))
            for encoding, text in zip(encodings, texts, strict=True)
        ]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """For each special token's spelling, another of the same length, which no text holds."""
        specials = self._decoder.get_added_tokens_decoder().values()
        spellings = [token.content for token in specials if token.special]
        return {text: chr(_FIRST_ALIAS + n) + text[1:] for n, text in enumerate(spellings)}

    def with_aliases(self, text: str) -> Tokens:
        """Each alias gives its special token. The token's own spelling is still text."""
        encoder, real_ids = self._alias_encoder
        tokens = self._tokens(encoder.encode(text, add_special_tokens=False), 0, real_ids)
        return _to_the_end(tokens, len(text))

    @cached_property
    def _alias_encoder(self) -> tuple[Any, dict[int, int]]:
        encoder = tokenizers.Tokenizer.from_str(self._encoder.to_str())
        encoder.encode_special_tokens = True
        real_ids: dict[Any, int] = {}
        for real_id, token in self._decoder.get_added_tokens_decoder().items():
            if alias := self.aliases.get(token.content):
                options = {
                    name: getattr(token, name) for name in ("lstrip", "rstrip", "normalized")
                }
                encoder.add_tokens([tokenizers.AddedToken(alias, **options)])
                real_ids[encoder.token_to_id(alias)] = real_id
        return encoder, real_ids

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
        yield _to_the_end(block, len(text)).ending_within(given_up_to, len(text))

    def texts(self, ids: list[int]) -> list[str]:
        """How each token reads in mid-sentence. Some decoders drop a text's first space."""
        skip = len(self._decoder.decode(self._anchor, False))
        for token in set(ids) - self._texts.keys():
            self._texts[token] = self._decoder.decode([*self._anchor, token], False)[skip:]
        return [self._texts[token] for token in ids]

    def _encode(self, text: str, start: int, stop: int) -> Tokens:
        return self._tokens(self._encoder.encode(text[start:stop], add_special_tokens=False), start)

    def _tokens(self, encoding: Any, start: int, real_ids: dict[int, int] | None = None) -> Tokens:
        ids, offsets = encoding.ids, encoding.offsets
        if real_ids:
            ids = [real_ids.get(token, token) for token in ids]
        ends = np.array([end for _, end in offsets], dtype=np.int64)
        # A space that the tokenizer put in front is credited with the first character.
        if len(ids) > 1 and offsets[1][0] < ends[0] and self.texts(ids[:1]) == [" "]:
            ends[0] = offsets[1][0]
        return Tokens(np.array(ids, dtype=np.int32), np.maximum.accumulate(ends) + start)


def _as_trained(backend: Any, file: Path) -> str:
    """transformers rebuilds a tokenizer from its class's defaults, which may split text otherwise.

    So the file says how text is split, and transformers only which tokens are special.
    """
    rebuilt = json.loads(backend.to_str())
    own = json.loads(tokenizers.Tokenizer.from_file(str(file)).to_str())
    saved = {token["content"]: token for token in own["added_tokens"]}
    added = [
        saved.get(token["content"], token) | {"special": token["special"]}
        for token in rebuilt["added_tokens"]
    ]
    return json.dumps(own | {"added_tokens": added, "post_processor": rebuilt["post_processor"]})


def _for_plain_text(parts: dict[str, Any]) -> Any:
    """A tokenizer that gives the same tokens each time, and takes "<s>" for text."""
    model = parts["model"]
    if model.get("dropout"):
        model["dropout"] = None
    if model["type"] == "Unigram":  # Its vocabulary would match their spelling all the same.
        for token in parts["added_tokens"]:
            if token["special"]:
                token["content"] = f"\ufdd2{token['content']}"
                if token["id"] < len(model["vocab"]):
                    model["vocab"][token["id"]][0] = token["content"]
    # A post-processor would trim spaces from the offsets.
    plain = parts | {"truncation": None, "padding": None, "post_processor": None}
    encoder = tokenizers.Tokenizer.from_str(json.dumps(plain))
    encoder.encode_special_tokens = True
    return encoder


def _to_the_end(tokens: Tokens, length: int) -> Tokens:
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
