"""A conversation as a model's own template renders it, and the assistant's tokens in it."""

import re
from collections import Counter
from dataclasses import replace
from os.path import commonprefix

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.passages import Passage
from ranklaw.scoring.text.template import Template
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.turns import Turns
from ranklaw.scoring.text.window import Unscorable

LEFT_OUT = "whole turns"
_TURN_MARKERS = re.compile(
    r"<\|(im_start|start_header_id|user|assistant)\|>|<start_of_turn>|\[/INST\]|<\uff5cUser\uff5c>"
)


def looks_rendered(text: str) -> bool:
    return bool(_TURN_MARKERS.search(text))


def is_rendered_for(text: str, tokenizer: Tokenizer) -> bool:
    """Whether it is a chat in this model's own special tokens, which would be read as text."""
    begins_with_one = tokenizer.spellings.match(text)
    return bool(begins_with_one) and any(
        marker[0] in tokenizer.specials for marker in _TURN_MARKERS.finditer(text)
    )


def chat_passages(document: Document, tokenizer: Tokenizer) -> list[Passage]:
    """One, and another wherever the template rewrites earlier turns as the conversation goes on."""
    assert document.conversation
    template = Template(document, tokenizer)
    if all(message["role"] != "assistant" for message in template.messages):
        raise Unscorable("with no assistant turn")
    turns = Turns(template, tokenizer)
    places = turns.places[document.conversation.shots :]
    texts: list[str] = []
    spans: list[list[range]] = []
    lost: Counter[str] = Counter()
    for turn in turns.written([p for p in places if template.messages[p].get("weight") != 0]):
        if turn.is_left_out:  # Its end token alone is not what the model would have written.
            lost[LEFT_OUT] += 1
        elif turn.start < len(turn.text):
            if not (texts and turn.text.startswith(texts[-1]) and turn.start >= len(texts[-1])):
                texts.append("")
                spans.append([])
            texts[-1] = turn.text
            spans[-1].append(range(turn.start, len(turn.text)))
    if not texts:
        raise Unscorable("whose answer the template leaves out" if lost else "with no answer")
    passages: list[Passage] = []
    for text, own in zip(texts, spans, strict=True):
        passage = _passage(text, own, tokenizer)
        passages.append(_following(passages[-1], passage) if passages else passage)
    written = [text[s.start : s.stop] for text, own in zip(texts, spans, strict=True) for s in own]
    lost += template.lacking(tokenizer.spelled_out("\n".join([turns.whole, texts[-1], *written])))
    return [replace(passages[0], lost=lost), *passages[1:]]


def _passage(text: str, spans: list[range], tokenizer: Tokenizer) -> Passage:
    tokens, prefix = tokenizer.with_aliases(text), tokenizer.prefix
    if tokens.ids[: len(prefix)].tolist() != prefix:  # Only the template may write BOS.
        prefix = []
    tokens, answers = tokens[len(prefix) :], [range(0)]
    for span in spans:
        own = _tokens_of(span, text, tokens, tokenizer)
        answers.append(range(max(own.start, answers[-1].stop), own.stop))
    if not (answers := list(filter(None, answers))):
        raise Unscorable("with no answer")
    return Passage(tokenizer.spelled_out(text), prefix, tokens, answers)


def _tokens_of(span: range, text: str, tokens: Tokens, tokenizer: Tokenizer) -> range:
    first, last = np.searchsorted(tokens.ends, [span.start, span.stop - 1], side="right")
    begin = int(tokens.ends[first - 1]) if first else 0
    if tokenizer.special_spans(text[begin : span.start]):  # It swallowed the spaces after it.
        first += 1
    # A character may take several tokens, which all end with it.
    return range(int(first), int(np.searchsorted(tokens.ends, tokens.ends[last], side="right")))


def _following(earlier: Passage, passage: Passage) -> Passage:
    """Its positions go on from the earlier one's, and its text from where the two part."""
    parting = len(commonprefix([earlier.text, passage.text]))
    known = int(np.searchsorted(passage.tokens.ends, parting, side="right"))
    first, taken = passage.answers[0].start, earlier.answers[-1].stop + earlier.shift
    return replace(passage, shift=max(0, taken + 1 - first), known=min(known, first))
