"""Cuts a task's examples into windows, in which each answer sees as much prompt as fits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.sliding import window_length
from ranklaw.scoring.text.tokenizer import Tokenizer, Tokens
from ranklaw.scoring.text.window import Gap, Unscorable, Window, labels, token_texts
from ranklaw.store import Settings


@dataclass(frozen=True)
class Passage:
    """An example as one tokenizer renders it."""

    text: str
    prefix: list[int]
    tokens: Tokens
    answers: list[range]  # The spans of tokens that count.


def answer_windows(
    index: int,
    document: Document,
    blocks: Iterator[Tokens],
    tokenizer: Tokenizer,
    settings: Settings,
) -> Iterator[Window]:
    passage = _plain_passage(document.text, reduce(add, blocks), document.answer_start, tokenizer)
    yield from _windows(passage, settings, labels(index, document), with_prompt=True)


def _plain_passage(text: str, tokens: Tokens, answer_start: Any, tokenizer: Tokenizer) -> Passage:
    if answer_start == len(text):
        raise Unscorable("with no answer")
    if len(tokens) < 2:
        raise Unscorable("of a single token")
    first = int(np.searchsorted(tokens.ends, answer_start, side="right"))
    return Passage(text, tokenizer.prefix, tokens, [range(first, len(tokens))])


def _windows(
    passage: Passage, settings: Settings, fields: dict[str, Any], with_prompt: bool
) -> list[Window]:
    """One window from the start for the answers that fit, and one ending at each later answer."""
    length = window_length(settings, len(passage.prefix))
    if passage.answers[0].start == 0:
        raise Unscorable("with no prompt token before the answer")
    fitting = [span for span in passage.answers if span.stop <= length]
    if settings.truncate and len(fitting) < len(passage.answers):
        raise Unscorable("whose answer --truncate would cut")
    groups = [fitting] if fitting else []
    for span in passage.answers[len(fitting) :]:
        # An answer that leaves no room for a prompt goes in parts, each of half a window.
        size = len(span) if len(span) < length else length // 2
        groups += [[span[start : start + size]] for start in range(0, len(span), size)]
    windows, scored_up_to = [], 0
    for spans in groups:
        answer_tokens = sum(map(len, spans))
        if with_prompt and fitting:
            spans = [range(1, spans[-1].stop)]
        start = max(0, spans[-1].stop - length)
        windows.append(_window(passage, spans, start, scored_up_to, answer_tokens, fields))
        scored_up_to = spans[-1].stop
    return windows


def _window(
    passage: Passage,
    spans: list[range],
    start: int,
    scored_up_to: int,
    answer_tokens: int,
    fields: dict[str, Any],
) -> Window:
    def text_between(first: int, stop: int) -> str:
        ends = passage.tokens.ends
        return passage.text[ends[first - 1] if first else 0 : ends[stop - 1]]

    gaps, targets = [], 0
    for earlier, later in pairwise(spans):
        targets += len(earlier)
        gaps.append(
            Gap(targets, later.start - earlier.stop, text_between(earlier.stop, later.start))
        )
    texts = [token_texts(passage.text, passage.tokens, span.start, span.stop) for span in spans]
    return Window(
        ids=np.append(
            np.array(passage.prefix, np.int32), passage.tokens.ids[start : spans[-1].stop]
        ),
        texts=[text for span in texts for text in span],
        answer_tokens=answer_tokens,
        position=spans[0].start,
        context=spans[0].start - start,
        lead_text=text_between(scored_up_to, spans[0].start),
        gaps=tuple(gaps),
        **fields,
    )
