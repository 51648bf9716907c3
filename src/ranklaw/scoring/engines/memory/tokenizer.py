"""The tokenizers that a user may hand over: transformers', `tokenizers`' and tiktoken's."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tokenizers
import transformers
from transformers.utils import cached_file

from ranklaw.errors import RanklawError
from ranklaw.scoring.engines.hf.tokenizer import HubTokenizer
from ranklaw.scoring.text.byte_level import ByteRuns
from ranklaw.scoring.text.tokenizer import NoTokenizer, Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.store.manifest import fingerprint

_MODEL, _END_OF_TEXT = "The model", "<|endoftext|>"


def as_tokenizer(given: Any) -> Tokenizer:
    if given is None:
        return NoTokenizer(_MODEL, "Give its tokenizer, or a corpus of token ids.")
    if isinstance(given, tokenizers.implementations.BaseTokenizer):
        given = tokenizers.Tokenizer.from_str(given.to_str())
    if isinstance(given, tokenizers.Tokenizer):
        return HubTokenizer(transformers.PreTrainedTokenizerFast(tokenizer_object=given), _MODEL)
    if hasattr(given, "encode_ordinary"):
        return _Tiktoken(given)
    if hasattr(given, "all_special_ids"):
        return HubTokenizer(given, _MODEL, _file_of(given))
    raise RanklawError(
        f"This {type(given).__name__} is no tokenizer. Give one of transformers, tokenizers or "
        "tiktoken, or None before a corpus of token ids."
    )


def _file_of(tokenizer: Any) -> Path | None:
    """The tokenizer.json that it was loaded from, unless its vocabulary has changed since."""
    source = getattr(tokenizer, "name_or_path", "")
    try:
        path = cached_file(source, "tokenizer.json", local_files_only=True) if source else None
    except OSError:
        return None
    if path is None:
        return None
    saved = tokenizers.Tokenizer.from_file(path).get_vocab()
    return Path(path) if saved.items() <= tokenizer.get_vocab().items() else None


class _Tiktoken(Tokenizer):
    def __init__(self, encoding: Any) -> None:
        self._encoding, self._runs = encoding, [b""] * encoding.n_vocab
        for token in range(encoding.n_vocab):
            with suppress(KeyError):  # Some ids are unused.
                self._runs[token] = encoding.decode_single_token_bytes(token)
        self._lengths = ByteRuns(self._runs)
        self.vocabulary = {run.decode("latin-1"): n for n, run in enumerate(self._runs) if run}
        self.specials = sorted(encoding.special_tokens_set)
        self.model_name, self.prefix, self.unknown_id = _MODEL, [], None
        self.definition = fingerprint(encoding.name, self.vocabulary)
        end = _END_OF_TEXT if _END_OF_TEXT in self.specials else None
        self.original = SimpleNamespace(bos_token=None, eos_token=end, chat_template=None)

    def whole(self, texts: Sequence[str]) -> list[Tokens]:
        return [self._tokens(self._encoding.encode_ordinary(text), text) for text in texts]

    def with_aliases(self, text: str) -> Tokens:
        ids, start = [], 0
        for span in self.special_spans(text):
            ids += self._encoding.encode_ordinary(text[start : span.start])
            special = self.spelled_out(text[span.start : span.stop])
            ids, start = [*ids, self._encoding.encode_single_token(special)], span.stop
        ids += self._encoding.encode_ordinary(text[start:])
        return self._tokens(ids, self.spelled_out(text))

    def texts(self, ids: list[int]) -> list[str]:
        return [self._run(token).decode(errors="replace") for token in ids]

    def byte_counts(self, ids: list[int]) -> list[int]:
        special = set(map(self._encoding.encode_single_token, self.specials))
        return [0 if token in special else len(self._run(token)) for token in ids]

    def _run(self, token: int) -> bytes:
        return self._runs[token] if token < len(self._runs) else b""  # A head may be padded.

    def _tokens(self, ids: list[int], text: str) -> Tokens:
        if (tokens := self._lengths.tokens(ids, text)) is None:
            raise RanklawError("The tokenizer drops parts of the text. Correct its pat_str.")
        return tokens
