"""Cuts a task's examples into windows, in which each answer sees as much prompt as fits."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.chat import chat_passages
from ranklaw.scoring.text.passages import Passage, plain_passage
from ranklaw.scoring.text.requests import request_passages, rolling_passage
from ranklaw.scoring.text.sliding import window_length
from ranklaw.scoring.text.token_texts import TokenTexts
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.window import Gap, Unscorable, Window, labels
from ranklaw.store import Settings


def answer_windows(
    index: int,
    document: Document,
    blocks: Iterator[Tokens],
    tokenizer: Tokenizer,
    settings: Settings,
    lost: Counter[str],
) -> Iterator[Window]:
    """`lost` is told what a chat template leaves out."""
    fields = labels(index, document)
    if document.choices:
        passages = _choice_passages(document, tokenizer, settings)
        lost += passages[0].lost
        yield from _choice_windows(document, passages, settings, fields)
    elif document.is_rolling:
        yield from _windows(rolling_passage(document, tokenizer), settings, fields, is_rolling=True)
    elif document.is_request:
        (passage,) = request_passages([document], tokenizer, settings.context)
        lost += passage.lost
        yield from _windows(passage, settings, fields)
    elif document.conversation:
        passages = chat_passages(document, tokenizer)
        lost += passages[0].lost
        kept = _truncated(passages, settings) if settings.truncate else passages
        yield from [window for passage in kept for window in _windows(passage, settings, fields)]
    else:
        passage = plain_passage(document, reduce(add, blocks), tokenizer)
        yield from _windows(passage, settings, fields, with_prompt=document.scores_prompt)


def _choice_passages(document: Document, tokenizer: Tokenizer, settings: Settings) -> list[Passage]:
    examples = [replace(example, id=document.id) for example, _ in document.choices]
    if document.is_request:
        return request_passages(examples, tokenizer, settings.context)
    if document.conversation:
        return [chat_passages(example, tokenizer)[0] for example in examples]
    encoded = zip(examples, tokenizer.whole([e.text for e in examples]), strict=True)
    return [plain_passage(example, tokens, tokenizer) for example, tokens in encoded]


def _choice_windows(
    document: Document, passages: list[Passage], settings: Settings, fields: dict[str, Any]
) -> list[Window]:
    """All of them or none, since an example with a choice missing would be easier."""
    windows = []
    for number, (passage, (_, text)) in enumerate(zip(passages, document.choices, strict=True)):
        for window in _windows(passage, settings, fields):
            counted = window.answer_tokens * (number == document.right_choice)
            windows.append(
                replace(window, answer_tokens=counted, choice=number, choice_characters=len(text))
            )
    return windows


def _truncated(passages: list[Passage], settings: Settings) -> list[Passage]:
    """What there is of a conversation in its first window."""
    kept = []
    for passage in passages:
        length = window_length(settings, len(passage.prefix))
        spans = [range(s.start, min(s.stop, length)) for s in passage.answers if s.start < length]
        kept += [replace(passage, answers=spans)] if spans else []
    return kept or passages


def _windows(
    passage: Passage,
    settings: Settings,
    fields: dict[str, Any],
    with_prompt: bool = False,
    is_rolling: bool = False,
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
        # The parts of a rolling text fill theirs, as in lm-eval.
        size = len(span)
        if size >= length:
            size = length - 1 if is_rolling else length // 2
        groups += [[span[start : start + size]] for start in range(0, len(span), size)]
    windows, scored_up_to = [], passage.known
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
    texts = [TokenTexts.of(passage.text, passage.tokens, span.start, span.stop) for span in spans]
    return Window(
        ids=np.append(
            np.array(passage.prefix, np.int32), passage.tokens.ids[start : spans[-1].stop]
        ),
        texts=TokenTexts.join(texts),
        answer_tokens=answer_tokens,
        position=spans[0].start + passage.shift,
        context=spans[0].start - start,
        lead_text=text_between(scored_up_to, spans[0].start),
        gaps=tuple(gaps),
        is_cut=start > 0,
        **fields,
    )
