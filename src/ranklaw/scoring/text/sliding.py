"""Cuts plain text into windows, in which every token but a document's first is a target once."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.window import Unscorable, Window, labels, token_texts
from ranklaw.store import Settings


def sliding_windows(
    index: int,
    document: Document,
    blocks: Iterator[Tokens],
    tokenizer: Tokenizer,
    settings: Settings,
) -> Iterator[Window]:
    prefix = np.array(tokenizer.prefix, dtype=np.int32)
    position = 1
    for start, tokens in _slide(blocks, settings, len(prefix)):
        yield Window(
            ids=np.append(prefix, tokens.ids),
            texts=token_texts(document.text, tokens, position - start, len(tokens)),
            answer_tokens=0,
            position=position,
            context=position - start,
            lead_text=document.text[: tokens.ends[0]] if position == 1 else "",
            **labels(index, document),
        )
        position = start + len(tokens)
        if settings.truncate:
            return
    if position == 1:
        raise Unscorable("of a single token")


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
