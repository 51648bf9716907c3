"""Renders a conversation with a model's own template, and finds the assistant's tokens in it.

Templates seldom mark them. So each turn is rendered again with other content, and what changed is
that turn.
"""

import re
from functools import lru_cache
from os.path import commonprefix
from typing import Any

import numpy as np

from ranklaw.corpus import Document
from ranklaw.errors import RanklawError, first_line
from ranklaw.scoring.text.passages import Passage
from ranklaw.scoring.text.tokenizer import Tokenizer, Tokens
from ranklaw.scoring.text.window import Unscorable

# Unicode sets these two aside for a program's own use.
_BREAK, _STAND_IN = "\ufdd0", "\ufdd1"
_TURN_MARKERS = re.compile(
    r"<\|(im_start|start_header_id|user|assistant)\|>|<start_of_turn>|\[/INST\]|<\uff5cUser\uff5c>"
)


def looks_rendered(text: str) -> bool:
    return bool(_TURN_MARKERS.search(text))


def chat_passage(document: Document, tokenizer: Tokenizer) -> Passage:
    conversation, specials = document.conversation, _spellings(tokenizer)
    assert conversation
    if not tokenizer.original.chat_template:
        raise RanklawError(
            f"{tokenizer.model_name} has no chat template. Use its instruct version, or save a "
            "template with its tokenizer."
        )
    # With a break in it, a special token's spelling inside a message stays text.
    messages, tools = _broken([conversation.messages, conversation.tools], specials)
    turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if not turns:
        raise Unscorable("with no assistant turn")

    def render(messages: list[dict[str, Any]], **options: bool) -> str:
        try:
            text = tokenizer.original.apply_chat_template(
                messages, tools=tools, tokenize=False, **options
            )
        except Exception as error:  # A template can raise anything.
            raise RanklawError(
                f"The chat template of {tokenizer.model_name} refuses conversation {document.id} "
                f"({first_line(error)}). Correct its roles and their order, or remove it."
            ) from error
        return specials.sub(lambda match: tokenizer.aliases[match[0]], text).replace(_BREAK, "")

    whole = render(messages)
    tokens, prefix = tokenizer.with_aliases(whole), []
    if tokenizer.prefix and tokens.ids[: len(tokenizer.prefix)].tolist() == tokenizer.prefix:
        tokens, prefix = tokens[len(tokenizer.prefix) :], tokenizer.prefix
    spans: list[range] = []
    for turn in turns:
        other = {"role": "assistant", "content": _STAND_IN}
        before, found, after = render([*messages[:turn], other, *messages[turn + 1 :]]).partition(
            _STAND_IN
        )
        if not found:
            raise RanklawError(
                f"The chat template of {tokenizer.model_name} leaves out message {turn + 1} of "
                f"conversation {document.id}, so it cannot be scored. Remove that message."
            )
        start = len(commonprefix([whole, before]))
        if turn and whole[start - 1 : start] == " ":  # In Llama 2's style, the model writes it.
            start -= render(messages[:turn], add_generation_prompt=True) == whole[: start - 1]
        stop = len(whole) - len(commonprefix([whole[start:][::-1], after[::-1]]))
        span = _with_end_of_turn(whole, tokens, start, stop, tokenizer)
        spans.append(range(max(span.start, spans[-1].stop if spans else 0), span.stop))
    if not (answers := [span for span in spans[conversation.shots :] if span]):
        raise Unscorable("with no answer")
    first_characters = {ord(alias[0]): text[0] for text, alias in tokenizer.aliases.items()}
    return Passage(whole.translate(first_characters), prefix, tokens, answers)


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


@lru_cache(maxsize=8)
def _spellings(tokenizer: Tokenizer) -> re.Pattern[str]:
    longest_first = sorted(tokenizer.aliases, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")


def _broken(value: Any, specials: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {key: _broken(item, specials) for key, item in value.items()}
    if isinstance(value, list):
        return [_broken(item, specials) for item in value]
    if isinstance(value, str):
        return specials.sub(lambda match: match[0][0] + _BREAK + match[0][1:], value)
    return value
