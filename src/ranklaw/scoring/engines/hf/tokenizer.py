"""A tokenizer of the `tokenizers` library, as transformers loads it."""

import json
import unicodedata
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from ranklaw.errors import RanklawError
from ranklaw.scoring.text.byte_level import ByteRuns
from ranklaw.scoring.text.tokenizer import Tokenizer, to_the_end
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.store.manifest import fingerprint

SAVE_THE_TOKENIZER = "Save its fast tokenizer beside the weights, with tokenizer.save_pretrained."


# Byte-level BPE spells each byte as its letter in Latin-1, and those that have none from U+0100 on.
_BYTE_OF_LETTER = dict(enumerate([*range(0x21), *range(0x7F, 0xA1), 0xAD], 0x100))


class HubTokenizer(Tokenizer):
    """Wraps a private copy of a transformers tokenizer, which is left as it was.

    `file` is the model's own tokenizer.json, if it has one.
    """

    def __init__(self, original: Any, model_name: str, file: Path | None = None) -> None:
        backend = getattr(original, "backend_tokenizer", None)
        if backend is None or backend.get_vocab_size() <= len(original.all_special_ids):
            raise RanklawError(f"{model_name} has no usable tokenizer.json. {SAVE_THE_TOKENIZER}")
        definition = backend.to_str()
        if file:
            definition = _as_trained(definition, file.read_text("utf-8"))
        self.original, self.model_name = original, model_name
        self.definition = fingerprint(
            definition, original.chat_template, original.special_tokens_map
        )
        self._decoder, self._encoder, self.vocabulary, self.unknown_id = _built(definition)
        marked = self._decoder.encode("a")
        self.prefix = marked.ids[: [*marked.special_tokens_mask, 0].index(0)]
        self.adds_an_end = any(marked.special_tokens_mask[len(self.prefix) :])
        added = self._decoder.get_added_tokens_decoder().values()
        self.specials = [token.content for token in added if token.special]
        self._text_of, self._byte_count_of = cache(self._text), cache(self._byte_count)
        self._anchor = self._encoder.encode("a").ids

    def whole(self, texts: Sequence[str]) -> list[Tokens]:
        """In one call that uses every core."""
        if self._runs is None:
            return self._by_offsets(texts)
        # Reading the offsets out of the library would take longer than all else.
        encodings = self._encoder.encode_batch_fast(texts, add_special_tokens=False)
        found = []
        for encoding, text in zip(encodings, texts, strict=True):
            is_unchanged = not self._encoder.normalizer or unicodedata.is_normalized("NFC", text)
            tokens = self._runs.tokens(encoding.ids, text) if is_unchanged else None
            found.append(self._by_offsets([text])[0] if tokens is None else tokens)
        return found

    def _by_offsets(self, texts: Sequence[str]) -> list[Tokens]:
        encodings = self._encoder.encode_batch(texts, add_special_tokens=False)
        return [
            to_the_end(self._tokens(encoding), len(text))
            for encoding, text in zip(encodings, texts, strict=True)
        ]

    @cached_property
    def _runs(self) -> ByteRuns | None:
        """For byte-level BPE that changes a text by no more than NFC, as most do."""
        encoder = self._encoder
        is_byte_level = isinstance(encoder.decoder, tokenizers.decoders.ByteLevel)
        if not (
            is_byte_level and isinstance(encoder.normalizer, tokenizers.normalizers.NFC | None)
        ):
            return None
        runs = [b""] * (max(self.vocabulary.values()) + 1)
        for spelling, token in self.vocabulary.items():
            runs[token] = spelling.translate(_BYTE_OF_LETTER).encode("latin-1", "replace")
        for token, added in encoder.get_added_tokens_decoder().items():
            runs[token] = added.content.encode()
        return ByteRuns(runs)

    def with_aliases(self, text: str) -> Tokens:
        encoder, real_ids = self._alias_encoder
        tokens = self._tokens(encoder.encode(text, add_special_tokens=False), real_ids)
        return to_the_end(tokens, len(text))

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

    def texts(self, ids: list[int]) -> list[str]:
        return list(map(self._text_of, ids))

    def byte_counts(self, ids: list[int]) -> list[int]:
        return list(map(self._byte_count_of, ids))

    def _text(self, token: int) -> str:
        """Some decoders drop a text's first space, so another token goes before it."""
        decoded = self._decoder.decode([*self._anchor, token], False)
        return decoded[len(self._decoder.decode(self._anchor, False)) :]

    def _byte_count(self, token: int) -> int:
        text, spelling = self._text_of(token), self._decoder.id_to_token(token) or ""
        if spelling in self.aliases:
            return 0
        if "\ufffd" not in text:
            return len(text.encode())
        # It holds a part of a character, and is spelled as <0xE2> or with a letter for each byte.
        return 1 if spelling.startswith("<0x") else len(spelling)

    def _tokens(self, encoding: Any, real_ids: dict[int, int] | None = None) -> Tokens:
        ids, offsets = encoding.ids, encoding.offsets
        if real_ids:
            ids = [real_ids.get(token, token) for token in ids]
        ends = np.array([end for _, end in offsets], dtype=np.int64)
        # A space that the tokenizer put in front is credited with the first character.
        if len(ids) > 1 and offsets[1][0] < ends[0] and self.texts(ids[:1]) == [" "]:
            ends[0] = offsets[1][0]
        return Tokens(np.array(ids, dtype=np.int32), np.maximum.accumulate(ends))


@lru_cache(maxsize=1)  # It takes a second, and a ladder's models have one tokenizer.
def _built(definition: str) -> tuple[Any, Any, dict[str, int], int | None]:
    """A decoder, an encoder, their vocabulary, and the id of what it does not know."""
    decoder, parts = tokenizers.Tokenizer.from_str(definition), json.loads(definition)
    decoder.no_truncation()
    decoder.no_padding()
    vocabulary, model = decoder.get_vocab(), parts["model"]
    unknown_id = model.get("unk_id", vocabulary.get(model.get("unk_token")))
    return decoder, _for_plain_text(parts), vocabulary, unknown_id


@lru_cache(maxsize=1)
def _as_trained(as_rebuilt: str, as_saved: str) -> str:
    """transformers rebuilds a tokenizer from its class's defaults, which may split text otherwise.

    So the file says how text is split, and transformers only which tokens are special.
    """
    rebuilt = json.loads(as_rebuilt)
    own = json.loads(tokenizers.Tokenizer.from_str(as_saved).to_str())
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
