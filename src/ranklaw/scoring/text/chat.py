"""A conversation as a model's own template renders it, and the assistant's tokens in it."""

import re

import numpy as np

from ranklaw.corpus import Document
from ranklaw.scoring.text.passages import Passage
from ranklaw.scoring.text.template import Template
from ranklaw.scoring.text.tokenizer import Tokenizer
from ranklaw.scoring.text.tokens import Tokens
from ranklaw.scoring.text.turns import Opening, find_contents
from ranklaw.scoring.text.window import Unscorable

LEFT_OUT = "whole turns"
_TURN_MARKERS = re.compile(
    r"<\|(im_start|start_header_id|user|assistant)\|>|<start_of_turn>|\[/INST\]|<\uff5cUser\uff5c>"
)


def looks_rendered(text: str) -> bool:
    return bool(_TURN_MARKERS.search(text))


def chat_passage(document: Document, tokenizer: Tokenizer) -> Passage:
    template = Template(document, tokenizer)
    assert document.conversation
    messages = template.messages
    turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if not turns:
        raise Unscorable("with no assistant turn")
    whole = template.render(messages)
    prefix, tokens = _tokenised(whole, tokenizer)
    text, contents = tokenizer.spelled_out(whole), find_contents(template, whole, turns)
    opening = Opening(template, messages[: next(filter(None, turns), 0)])
    lost, answers, end = template.lacking(text), [], 0
    for number, (turn, content) in enumerate(contents.items()):
        span = _with_end_of_turn(
            whole, tokens, opening.start(whole, content.start), content.stop, tokenizer
        )
        span, end = range(max(span.start, end), span.stop), span.stop
        if number < document.conversation.shots or messages[turn].get("weight") == 0:
            continue
        has_text = messages[turn]["content"].strip() or messages[turn].get("tool_calls")
        if has_text and not whole[content.start : content.stop].strip():
            lost[LEFT_OUT] += 1  # Its end token alone is not what the model would have written.
        elif span:
            answers.append(span)
    if not answers:
        raise Unscorable(
            "whose answer the template leaves out" if lost[LEFT_OUT] else "with no answer"
        )
    return Passage(text, prefix, tokens, answers, lost)


def _tokenised(text: str, tokenizer: Tokenizer) -> tuple[list[int], Tokens]:
    """The BOS token, if the template wrote one, and the rest."""
    tokens, prefix = tokenizer.with_aliases(text), tokenizer.prefix
    if prefix and tokens.ids[: len(prefix)].tolist() == prefix:
        return prefix, tokens[len(prefix) :]
    return [], tokens


def _with_end_of_turn(
    text: str, tokens: Tokens, start: int, stop: int, tokenizer: Tokenizer
) -> range:
    """The tokens of text[start:stop], and the next special one, or else simply the next."""
    marks = {alias[0] for alias in tokenizer.aliases.values()}

    def spelling(index: int) -> str:
        return text[tokens.ends[index - 1] if index else 0 : tokens.ends[index]].strip()

    first = int(np.searchsorted(tokens.ends, start, side="right"))
    end = first
    while end < len(tokens) and start < stop and (end == 0 or tokens.ends[end - 1] < stop):
        end += 1
    while first < end < len(tokens) and tokens.ends[end] == tokens.ends[end - 1]:
        end += 1  # The other bytes of the last character.
    if end > first and spelling(end - 1)[:1] in marks:  # A tool call may end in its own way.
        return range(first, end)
    following = next((index for index in range(end, len(tokens)) if spelling(index)), end)
    is_special = following < len(tokens) and spelling(following)[:1] in marks
    return range(first, min((following if is_special else end) + 1, len(tokens)))
