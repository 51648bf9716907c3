"""A model's chat template, bound to one conversation."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from ranklaw.corpus.documents import Document
from ranklaw.errors import RanklawError, first_line
from ranklaw.scoring.text.tokenizer import Tokenizer

Message = dict[str, Any]

# What a template that asks for today's date is told, so that a record scores alike on any day.
DATE = datetime(2025, 1, 1)
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_BREAK = "\ufdd0"  # Unicode sets it aside for a program's own use.
_SEAMS = re.compile(r"\n|</?think>")  # Templates trim and rearrange a message at these.


class Template:
    """Its renderings spell special tokens by their aliases, so a message's own text stays text."""

    def __init__(self, document: Document, tokenizer: Tokenizer) -> None:
        assert document.conversation
        if not tokenizer.original.chat_template:
            raise RanklawError(
                f"{tokenizer.model_name} has no chat template. Use its instruct version, or save a "
                "template with its tokenizer."
            )
        self._tokenizer, self._form = tokenizer, _FORMS[0]
        self._conversation, self._id = document.conversation, document.id
        given: Any = [document.conversation.messages, document.conversation.tools]
        if not document.is_request:  # lm-eval takes such text for the token.
            given = _broken(given, tokenizer.spellings)
        self.messages, self._tools = given
        source = tokenizer.original.get_chat_template(tools=self._tools)
        self._source = _fixed_clock() + source if "strftime_now" in source else source

    def adapted(self) -> str:
        """The whole conversation, in the first form of messages that the template takes in full."""
        outcomes, refusals = [], []
        for form in _FORMS:
            self._form = form
            try:
                whole = self.render(self.messages)
            except RanklawError as refusal:
                refusals.append(refusal)
                continue
            if "{'type': 'text'" in whole and form is _with_content_in_parts:
                continue  # It has printed the list itself.
            if not (lost := self.lacking(self._tokenizer.spelled_out(whole)).total()):
                return whole
            outcomes.append((lost, whole, form))
        if not outcomes:
            raise refusals[0]
        _, whole, self._form = min(outcomes, key=lambda outcome: outcome[0])
        return whole

    def render(self, messages: list[Message], **options: bool) -> str:
        try:
            text = self._tokenizer.original.apply_chat_template(
                list(map(self._form, messages)),
                tools=self._tools,
                chat_template=self._source,
                tokenize=False,
                **options,
            )
        except Exception as error:  # A template can raise anything.
            raise self.refusal(f"fails ({first_line(error)})") from error
        return self._tokenizer.aliased(text).replace(_BREAK, "")

    def as_text(self, content: str) -> str:
        """A message's content, as a rendering would hold it."""
        return content.replace(_BREAK, "")

    def refusal(self, cause: str) -> RanklawError:
        return RanklawError(
            f"The chat template of {self._tokenizer.model_name} refuses conversation {self._id}: "
            f"it {cause}. Correct its roles and their order, or remove it."
        )

    def lacking(self, rendering: str) -> Counter[str]:
        """How many characters of each kind of the record's text the rendering leaves out."""
        lost: Counter[str] = Counter()
        for kind, text in self._texts():
            for piece in map(str.strip, _SEAMS.split(text)):
                escaped = (json.dumps(piece, ensure_ascii=mode)[1:-1] for mode in (False, True))
                if piece not in rendering and not any(form in rendering for form in escaped):
                    lost[kind] += len(piece)
        return lost

    def _texts(self) -> Iterator[tuple[str, str]]:
        for tool in self._conversation.tools or ():
            yield "tools' names", str(tool.get("function", tool).get("name", ""))
        for message in self._conversation.messages:
            yield f"{message['role']} turns", message["content"]
            for key in REASONING_KEYS:
                yield "reasoning", str(message.get(key) or "")
            for call in message.get("tool_calls") or ():
                yield from (("tool calls", text) for text in _strings(call.get("function", call)))


def _with_arguments_as_text(message: Message) -> Message:
    """As OpenAI's API has them, and DeepSeek's templates want them."""

    def quoted(call: Message) -> Message:
        function = call.get("function")
        if not (isinstance(function, dict) and isinstance(function.get("arguments"), dict)):
            return call
        arguments = json.dumps(function["arguments"], ensure_ascii=False)
        return call | {"function": function | {"arguments": arguments}}

    calls = message.get("tool_calls")
    return message | {"tool_calls": list(map(quoted, calls))} if calls else message


def _with_content_in_parts(message: Message) -> Message:
    """As the templates of models that also see images want it."""
    return message | {"content": [{"type": "text", "text": message["content"]}]}


_FORMS: list[Callable[[Message], Message]] = [dict, _with_arguments_as_text, _with_content_in_parts]


def _fixed_clock() -> str:
    """A macro that hides transformers' function. The empty text keeps the next newline."""
    codes = [f"%{code}" for code in "aAbBcdeFHIjmMpSTwxXyYzZ"]
    texts = {code: DATE.strftime(code) for code in codes} | {"%-d": DATE.day, "%-m": DATE.month}
    filters = "".join(f"|replace('{code}', '{text}')" for code, text in texts.items())
    return "{% macro strftime_now(form) %}{{ form" + filters + " }}{% endmacro %}{{ '' }}"


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


def _broken(value: Any, specials: re.Pattern[str]) -> Any:
    """With a break in it, a special token's spelling inside a message is not given an alias."""
    if isinstance(value, dict):
        return {key: _broken(item, specials) for key, item in value.items()}
    if isinstance(value, list):
        return [_broken(item, specials) for item in value]
    if isinstance(value, str):
        return specials.sub(lambda match: match[0][0] + _BREAK + match[0][1:], value)
    return value
