"""Cuts documents into windows, in which every token but a document's first is a target once."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from ranklaw.corpus import Document, Sample, Spool
from ranklaw.errors import RanklawError, note
from ranklaw.scoring.text.tokenizer import Tokenizer, Tokens
from ranklaw.store import Settings


@dataclass(frozen=True)
class Window:
    """One row of a batch, with all that a shard records about its targets."""

    ids: NDArray[np.int32]  # The prefix, any context, then the targets.
    texts: list[str]  # Of the targets.
    answer_tokens: int  # How many of the last targets belong to an answer.
    position: int  # Of the first target in its document.
    context: int  # How many of the document's tokens that target is predicted from.
    lead_text: str  # The document's unscored first token, in its first window.
    document: int
    document_id: str
    document_hash: int
    group: str | None

    @property
    def targets(self) -> int:
        return len(self.texts)

    def digest(self) -> bytes:
        facts = [self.ids.tolist(), self.texts, self.answer_tokens, self.position, self.lead_text]
        facts += [self.context, self.document, self.document_id, self.document_hash, self.group]
        return hashlib.sha256(json.dumps(facts).encode()).digest()


class Windows:
    """All windows of a sample under one tokenizer, kept on disk for every model that shares it."""

    def __init__(self, sample: Sample, tokenizer: Tokenizer, settings: Settings) -> None:
        if settings.context - len(tokenizer.prefix) < 1 + settings.truncate:
            raise RanklawError(
                f"--context {settings.context} leaves no room beside the BOS token. Raise it."
            )
        self.targets: list[int] = []
        self.inputs: list[int] = []
        self.highest_id = 0
        self.skipped: Counter[str] = Counter()
        self._digests = bytearray()
        self._spool = Spool(self._cut(sample, tokenizer, settings))
        reasons = ", ".join(f"{count} {reason}" for reason, count in self.skipped.items())
        if not self.targets:
            raise RanklawError(
                f"{sample.name} has nothing to score ({reasons}). Check the corpus and its fields."
            )
        if self.skipped:
            note(
                f"{sample.name}: skipped {self.skipped.total()} of {len(sample.documents)} "
                f"documents ({reasons})."
            )

    def __len__(self) -> int:
        return len(self._spool)

    def load(self, part: range) -> list[Window]:
        return [self._spool[index] for index in part]

    def fingerprint(self, part: range) -> str:
        return hashlib.sha256(self._digests[32 * part.start : 32 * part.stop]).hexdigest()

    def _cut(self, sample: Sample, tokenizer: Tokenizer, settings: Settings) -> Iterator[Window]:
        for index, document in enumerate(sample.documents):
            try:
                for window in _cut_document(index, document, tokenizer, settings):
                    self.targets.append(window.targets)
                    self.inputs.append(len(window.ids) - 1)
                    self.highest_id = max(self.highest_id, int(window.ids.max()))
                    self._digests += window.digest()
                    yield window
            except _Unscorable as reason:
                self.skipped[str(reason)] += 1


class _Unscorable(Exception):
    """Raised before a document's first window."""


def _cut_document(
    index: int, document: Document, tokenizer: Tokenizer, settings: Settings
) -> Iterator[Window]:
    text, answer_start = document.text, document.answer_start
    if not text or text.isspace():
        raise _Unscorable("empty")
    if answer_start == len(text):
        raise _Unscorable("with no answer")
    prefix = np.array(tokenizer.prefix, dtype=np.int32)
    position = 1
    for start, tokens, is_last in _slide(tokenizer.blocks(text), settings, len(prefix)):
        if answer_start is not None:
            if position == 1 and tokens.ends[0] > answer_start:
                raise _Unscorable("with no prompt token before the answer")
            if settings.truncate and not is_last:
                raise _Unscorable("whose answer --truncate would cut")
        ends = tokens.ends[position - start - 1 :]
        yield Window(
            ids=np.append(prefix, tokens.ids),
            texts=[text[begin:end] for begin, end in pairwise(ends.tolist())],
            answer_tokens=0 if answer_start is None else int((ends[1:] > answer_start).sum()),
            position=position,
            context=position - start,
            lead_text=text[: ends[0]] if position == 1 else "",
            document=index,
            document_id=document.id,
            document_hash=int.from_bytes(document.digest[:8], "big", signed=True),
            group=document.group,
        )
        position = start + len(tokens)
        if settings.truncate:
            return
    if position == 1:
        raise _Unscorable("of a single token")


def _slide(
    blocks: Iterator[Tokens], settings: Settings, prefix: int
) -> Iterator[tuple[int, Tokens, bool]]:
    """Each window's first position, its tokens, and whether it ends the document."""
    inputs = settings.context - prefix
    step = min(settings.stride, inputs)
    # The last input predicts one token more, except that the paper cuts the text itself.
    length = inputs if settings.truncate else inputs + 1
    start, pending = 0, next(blocks)
    for block in chain(blocks, [None]):
        while len(pending) > length:
            yield start, pending[:length], False
            start, pending = start + step, pending[step:]
        if block is not None:
            pending += block
    if len(pending) > 1:
        yield start, pending, True
