"""Finds what a model would write at each of the assistant's turns, by asking its template.

The template's generation prompt is what the model is given. What it writes is the turn as the
template renders it last in a conversation. That keeps out a tool's results, and keeps in reasoning
that is dropped once the conversation goes on.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix

from ranklaw.errors import RanklawError
from ranklaw.scoring.text.template import REASONING_KEYS, Message, Template
from ranklaw.scoring.text.tokenizer import Tokenizer

_STAND_IN = "\ufdd1"  # Unicode sets it aside for a program's own use.
_STAND_IN_TURN = {"role": "assistant", "content": _STAND_IN}
_LONGEST_OPENING = 64  # Of what the model writes before its content, such as a channel's name.
_PIECE = re.compile(r"\S[^<>\s]*>|\w+|.", re.DOTALL)  # A tag, a word or a character.
_OPEN_TAG = re.compile(r"<(\w+)>\s*$")


@dataclass(frozen=True)
class Turn:
    text: str  # All that the model has read and written by the end of the turn.
    start: int  # Where its own writing begins.
    is_left_out: bool = False  # The template renders nothing of what the message says.


@dataclass(frozen=True)
class _Habit:
    """How a template wraps a turn of bare text, where it leaves earlier turns as they were."""

    head: str  # From the last special token up to the content.
    opening: int  # How many of its characters the model writes.
    closing: str


class Turns:
    def __init__(self, template: Template, tokenizer: Tokenizer) -> None:
        self._template, self._tokenizer, self._messages = template, tokenizer, template.messages
        roles = [message["role"] for message in self._messages]
        self.places = [index for index, role in enumerate(roles) if role == "assistant"]
        self.whole = template.adapted()

    def written(self, places: list[int]) -> Iterator[Turn]:
        """Those of the messages at `places`."""
        habit, last, last_place = None, Turn("", 0), -1
        for place in places:
            message = self._messages[place]
            is_routine = place == last_place + 2 and place != self.places[-1]
            found = self._by_habit(habit, message, last) if habit and is_routine else None
            turns = [found] if found else self._asked(place)
            last, last_place = turns[-1], place
            habit = habit if found else self._habit_of(last, message)
            yield from turns

    def _asked(self, place: int) -> list[Turn]:
        history, message = self._messages[:place], self._messages[place]
        if not message.get("tool_responses"):
            return [self._turn(history, message)]
        # Gemma's own form: calls, their results and the answer are one message.
        calling = {key: message[key] for key in message if key != "tool_responses"}
        turns = [self._turn(history, calling | {"content": ""})]
        if message["content"].strip():
            text = self._closed(self._template.render([*history, message]), "user")
            turns.append(Turn(text, self._content_start(text, history, message | _STAND_IN_TURN)))
        return turns

    def _turn(self, history: list[Message], message: Message) -> Turn:
        rendered = self._template.render([*history, message])
        text = self._closed(rendered, "tool" if message.get("tool_calls") else "user")
        content = self._content_start(text, history, _STAND_IN_TURN)
        has_text = bool(message["content"].strip() or message.get("tool_calls"))
        if has_text and text[content:].strip() in ("", self._closing.strip()):
            return Turn(text, content, is_left_out=True)
        if not history:
            return Turn(text, self._after_header(self._header, text, content)[0])
        prompt = self._template.render(history, add_generation_prompt=True)
        if text.startswith(prompt):
            # In Llama 2's style, the user's turn ends the prompt, and the model writes the space.
            is_whole = bool(self._header) or not text[len(prompt) : content].strip()
            is_whole |= bool(self._trailer.strip()) and prompt.endswith(self._trailer)
            return Turn(text, len(prompt) if is_whole else content)
        if not self._header:
            return Turn(text, content)
        return self._after_prompt(prompt, history, message, Turn(text, content))

    def _after_prompt(
        self, prompt: str, history: list[Message], message: Message, own: Turn
    ) -> Turn:
        """Where the template renders the prompt in one way, and a finished turn in another."""
        start, extra = self._after_header(self._header_after(history), own.text, own.start)
        if history[-1]["role"] == "assistant":  # The template may run the two into one turn.
            start = own.start
        written = own.text[start:]
        if tag := _OPEN_TAG.search(extra):  # It opens a block for reasoning, which must be closed.
            if f"</{tag[1]}>" not in written and not message.get("tool_calls"):
                written = self._template.as_text(message["content"]) + self._closing
            fits = f"</{tag[1]}>" in written
            written = written.lstrip().removeprefix(f"<{tag[1]}>").lstrip("\n")
        else:  # It may switch reasoning off, so a turn that has some was prompted otherwise.
            fits = not (extra.strip() and _shows_reasoning(message, written))
        return Turn(prompt + written, len(prompt)) if fits else Turn(own.text, start)

    @staticmethod
    def _after_header(header: str, text: str, content: int) -> tuple[int, str]:
        """Where as much of `header` ends as stands before the content, and the rest of it."""
        near = text[max(0, content - _LONGEST_OPENING - len(header)) : content]
        cuts = [0, *(piece.end() for piece in _PIECE.finditer(header))]
        common = next(header[:cut] for cut in reversed(cuts) if header[:cut] in near)
        return content - len(near) + near.rfind(common) + len(common), header[len(common) :]

    def _content_start(self, text: str, history: list[Message], stand_in: Message) -> int:
        return len(commonprefix([text, self._around([*history, stand_in])[0]]))

    def _closed(self, rendered: str, next_role: str) -> str:
        """Up to the token at which generation stops."""
        if not self._tokenizer.special_spans(self._tail):
            # Some templates end a turn only by beginning the next, so the model writes that token.
            joint = self._joint(next_role)
            specials = self._tokenizer.special_spans(joint)
            if specials and not joint[: specials[0].start].strip():
                return rendered.removesuffix(self._tail) + joint[: specials[0].stop]
        if rendered.endswith(self._trailer):
            return rendered.removesuffix(self._trailer)
        return rendered.rstrip()

    @cached_property
    def _closing(self) -> str:
        """What the model writes after its content."""
        shared = commonprefix([self._tail, self._joint("user")])
        specials = self._tokenizer.special_spans(self._tail)
        eos = self._tokenizer.aliases.get(self._tokenizer.original.eos_token)
        stops = [s for s in specials if shared[s.start : s.stop] == eos]
        if specials:
            # Those that only a conversation's end has are no part of it, nor is a next header.
            is_all_closing = shared.rstrip() == self._tail.rstrip()
            last = specials[-1] if is_all_closing else specials[0]
            return self._tail[: (stops[0] if stops else last).stop]
        return shared.rstrip() or shared

    @property
    def _trailer(self) -> str:
        """What the template puts after that, at the end of a conversation."""
        return self._tail[len(self._closing) :]

    @cached_property
    def _tail(self) -> str:
        return self._around([*self._opening_messages, _STAND_IN_TURN])[1]

    def _joint(self, role: str) -> str:
        """All that follows a turn's content, where one of `role` comes next."""
        following = {"role": role, "content": "?"}
        try:
            return self._around([*self._opening_messages, _STAND_IN_TURN, following])[1]
        except RanklawError:  # It wants a call before a result, or takes no second turn.
            return self._tail if role == "user" else self._joint("user")

    @cached_property
    def _header(self) -> str:
        """What the template adds to prompt the model."""
        return self._header_after(self._opening_messages or [{"role": "user", "content": "?"}])

    def _header_after(self, history: list[Message]) -> str:
        prompt = self._template.render(history, add_generation_prompt=True)
        return prompt[len(commonprefix([prompt, self._template.render(history)])) :]

    @property
    def _opening_messages(self) -> list[Message]:
        return self._messages[: self.places[0]]

    def _around(self, messages: list[Message]) -> tuple[str, str]:
        before, found, after = self._template.render(messages).partition(_STAND_IN)
        if not found:
            raise self._template.refusal("leaves out the assistant's turns")
        return before, after

    def _habit_of(self, turn: Turn, message: Message) -> _Habit | None:
        """It spares a long conversation three renderings a turn."""
        content = message["content"].strip()
        if not (_is_bare(message) and self.whole.startswith(turn.text)):
            return None
        opening, found, closing = turn.text[turn.start :].partition(content)
        specials = self._tokenizer.special_spans(turn.text[: turn.start + len(opening)])
        if not (found and specials) or message["content"] != content:
            return None
        head = turn.text[specials[-1].start : turn.start + len(opening)]
        is_unique = self.whole.count(head) == len(self.places)
        return _Habit(head, len(opening), closing) if is_unique else None

    def _by_habit(self, habit: _Habit, message: Message, last: Turn) -> Turn | None:
        at = self.whole.find(habit.head, len(last.text))
        expected = habit.head + message["content"] + habit.closing
        if at < 0 or not (_is_bare(message) and self.whole.startswith(expected, at)):
            return None
        return Turn(self.whole[: at + len(expected)], at + len(habit.head) - habit.opening)


def _shows_reasoning(message: Message, written: str) -> bool:
    thoughts = [str(message.get(key) or "").strip() for key in REASONING_KEYS]
    return "</think>" in written or any(thought and thought in written for thought in thoughts)


def _is_bare(message: Message) -> bool:
    has_extras = any(message[key] for key in message.keys() - {"role", "content", "weight"})
    return bool(message["content"].strip()) and not has_extras
