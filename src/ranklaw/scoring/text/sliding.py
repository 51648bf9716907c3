"""Cuts text or ids into windows, in which every token but a document's first is a target once."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.token_texts import TokenTexts
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.window import Unscorable, Window, labels
from ranklaw.store import Settings


def sliding_windows(
    index: int,
    document: Document,
    blocks: Iterator[Tokens],
    tokenizer: Tokenizer,
    settings: Settings,
) -> Iterator[Window]:
    is_text = document.ids is None  # Ids are read as they are, without BOS.
    prefix = np.array(tokenizer.prefix if is_text else [], dtype=np.int32)
    position = 1
    for start, tokens in _slide(blocks, settings, len(prefix)):
        texts = (
            TokenTexts.of(document.text, tokens, position - start, len(tokens)) if is_text else None
        )
        yield Window(
            ids=np.append(prefix, tokens.ids),
            texts=texts,
            answer_tokens=0,
            position=position,
            context=position - start,
            lead_text=_first_text(document, tokens, tokenizer) if position == 1 else "",
            **labels(index, document),
        )
        position = start + len(tokens)
        if settings.truncate:
            return
    if position == 1:
        raise Unscorable("of a single token")


def _first_text(document: Document, tokens: Tokens, tokenizer: Tokenizer) -> str:
    if document.ids is None:
        return document.text[: tokens.ends[0]]
    return tokenizer.texts([int(tokens.ids[0])])[0]


def window_length(settings: Settings, prefix: int) -> int:
    """The last input predicts one token more, except that the paper cuts the text itself."""
    return settings.context - prefix + (not settings.truncate)


def _slide(
    blocks: Iterator[Tokens], settings: Settings, prefix: int
) -> Iterator[tuple[int, Tokens]]:
    """Each window's first position, and its tokens."""
    step, length = min(settings.stride, settings.context - prefix), window_length(settings, prefix)
    start, pending = 0, next(blocks)
    for block in chain(blocks, [None]):
        while len(pending) > length:
            yield start, pending[:length]
            start, pending = start + step, pending[step:]
        if block is not None:
            pending += block
    if len(pending) > 1:
        yield start, pending
