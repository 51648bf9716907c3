"""llama.cpp's own tokenizer."""

import ctypes
import re
from collections.abc import Sequence

import llama_cpp
import numpy as np
import tokenizers
import transformers

from ranklaw.scoring.engines.llama.library import Model
from ranklaw.scoring.text.tokenizer import Tokenizer, to_the_end
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.store.manifest import fingerprint

_LONGEST_PIECE = 1024
_MOST_DROPPED_BYTES = 16  # It drops bytes that the vocabulary lacks.


class LlamaTokenizer(Tokenizer):
    def __init__(self, model: Model, metadata: dict[str, str]) -> None:
        self._model, self.model_name = model, model.name
        vocabulary, ids = model.vocabulary, range(model.vocab_size)
        spellings = [
            llama_cpp.llama_vocab_get_text(vocabulary, token).decode(errors="replace")
            for token in ids
        ]
        self._kinds = [llama_cpp.llama_vocab_get_attr(vocabulary, token) for token in ids]
        self._pieces: dict[int, bytes] = {}
        self.vocabulary = {text: token for token, text in enumerate(spellings)}
        self.specials = [spellings[token] for token in self._of_kind("CONTROL") if spellings[token]]
        self.unknown_id = next(iter(self._of_kind("UNKNOWN")), None)
        bos, eos = llama_cpp.llama_vocab_bos(vocabulary), llama_cpp.llama_vocab_eos(vocabulary)
        self.prefix = [bos] if llama_cpp.llama_vocab_get_add_bos(vocabulary) else []
        settings = {key: value for key, value in metadata.items() if "tokenizer." in key}
        self.definition = fingerprint("llama.cpp", spellings, settings)
        # It only renders the chat template, so it needs no vocabulary.
        self.original = transformers.PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer(tokenizers.models.BPE()),
            chat_template=metadata.get("tokenizer.chat_template"),
            bos_token=spellings[bos] if bos in ids else None,
            eos_token=spellings[eos] if eos in ids else None,
        )

    def whole(self, texts: Sequence[str]) -> list[Tokens]:
        return [self._tokens(text) for text in texts]

    def with_aliases(self, text: str) -> Tokens:
        ids = {alias: self.vocabulary[spelling] for spelling, alias in self.aliases.items()}
        tokens, start = self._tokens(""), 0
        for match in re.finditer("|".join(map(re.escape, ids)) or "(?!)", text):
            token, before, end = ids[match[0]], text[start : match.start()], match.end()
            if self._kinds[token] & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP:
                before = before.rstrip()
            if self._kinds[token] & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP:
                end = len(text) - len(text[end:].lstrip())
            tokens += self._tokens(before, start) + Tokens(
                np.array([token], np.int32), np.array([end])
            )
            start = end
        return tokens + self._tokens(text[start:], start)

    def texts(self, ids: list[int]) -> list[str]:
        return [self._piece(token).decode(errors="replace") for token in ids]

    def byte_counts(self, ids: list[int]) -> list[int]:
        special = set(self._of_kind("CONTROL"))
        return [0 if token in special else len(self._piece(token)) for token in ids]

    def _of_kind(self, name: str) -> list[int]:
        flag = getattr(llama_cpp, f"LLAMA_TOKEN_ATTR_{name}")
        return [token for token, kind in enumerate(self._kinds) if kind & flag]

    def _tokens(self, text: str, start: int = 0) -> Tokens:
        data = text.encode()
        room = (llama_cpp.llama_token * (3 * len(data) + 8))()  # A space may become three bytes.
        count = llama_cpp.llama_tokenize(
            self._model.vocabulary, data, len(data), room, len(room), False, False
        )
        ids, ends, end = room[:count], list[int](), 0
        for piece in map(self._piece, ids):
            if not ends and not data.startswith(piece):  # It put a space in front.
                piece = piece.removeprefix(b" ")
            if (at := data.find(piece, end, end + len(piece) + _MOST_DROPPED_BYTES)) >= 0:
                end = at + len(piece)
            ends.append(end)
        # Each token that holds a byte of a character ends with that character.
        firsts = np.flatnonzero(np.frombuffer(data, np.uint8) & 0xC0 != 0x80)
        tokens = Tokens(np.array(ids, np.int32), np.searchsorted(firsts, ends) + start)
        return to_the_end(tokens, start + len(text))

    def _piece(self, token: int) -> bytes:
        if token not in self._pieces:
            room = ctypes.create_string_buffer(_LONGEST_PIECE)
            size = llama_cpp.llama_token_to_piece(
                self._model.vocabulary, token, room, len(room), 0, True
            )
            self._pieces[token] = room.raw[: max(size, 0)]
        return self._pieces[token]
