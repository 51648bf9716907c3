"""Finds what the assistant wrote in a rendered conversation.

Templates seldom mark it. So turns are rendered again with a stand-in for their content, and what
changed is those turns.
"""

from os.path import commonprefix

from ranklaw.scoring.text.template import Message, Template

_STAND_IN = "\ufdd1"  # Unicode sets it aside for a program's own use.
_STAND_IN_TURN = {"role": "assistant", "content": _STAND_IN}
_LONGEST_OPENING = 64  # Of what the model writes before its content, such as a channel's name.


def find_contents(template: Template, whole: str, turns: list[int]) -> dict[int, range]:
    """The characters of each turn's content and calls, by the turn's index among the messages."""
    # Templates often treat the last turn apart, and look a result's call up.
    ordinary = [turn for turn in turns[:-1] if not template.messages[turn].get("tool_calls")]
    found = _all_at_once(template, whole, ordinary)
    return {turn: found[turn] if turn in found else _alone(template, whole, turn) for turn in turns}


class Opening:
    """Where generation begins: after the template's prompt, which may end before the content."""

    def __init__(self, template: Template, messages: list[Message]) -> None:
        self._prompt = self._header = ""
        if messages:
            self._prompt = template.render(messages, add_generation_prompt=True)
            self._header = self._prompt[
                len(commonprefix([self._prompt, template.render(messages)])) :
            ]

    def start(self, whole: str, content: int) -> int:
        if self._header:
            earliest = max(0, content - _LONGEST_OPENING - len(self._header))
            at = whole.rfind(self._header, earliest, content)
            return at + len(self._header) if at >= 0 else content
        # In Llama 2's style, the user's turn ends the prompt, and the model writes the space.
        has_space = self._prompt and whole.endswith(f"{self._prompt[-4:]} ", 0, content)
        return content - bool(has_space)


def _all_at_once(template: Template, whole: str, turns: list[int]) -> dict[int, range]:
    """From one rendering. Empty unless all the text around those turns stays as it was."""
    if not turns:
        return {}
    first, *others = _with_stand_ins(template, template.messages, turns).split(_STAND_IN)
    if len(others) != len(turns) or not (whole.startswith(first) and whole.endswith(others[-1])):
        return {}
    found, start = {}, len(first)
    for turn, after in zip(turns, others, strict=True):
        stop = len(whole) - len(after) if turn == turns[-1] else whole.find(after, start)
        if stop < start or after in template.messages[turn]["content"]:
            return {}
        found[turn], start = range(start, stop), stop + len(after)
    return found


def _alone(template: Template, whole: str, turn: int) -> range:
    messages = template.messages
    if messages[turn].get("tool_calls"):
        # Without its call, a result may fail or read otherwise. So the rest is left off.
        until_here = template.render(messages[: turn + 1])
        if whole.startswith(until_here.rstrip()):
            return _changed(template, until_here, messages[: turn + 1], turn)
    return _changed(template, whole, messages, turn)


def _changed(template: Template, text: str, messages: list[Message], turn: int) -> range:
    before, found, after = _with_stand_ins(template, messages, [turn]).partition(_STAND_IN)
    if not found:
        raise template.refusal(f"leaves out message {turn + 1}")
    start = len(commonprefix([text, before]))
    return range(start, len(text) - len(commonprefix([text[start:][::-1], after[::-1]])))


def _with_stand_ins(template: Template, messages: list[Message], turns: list[int]) -> str:
    replaced = set(turns)
    return template.render([_STAND_IN_TURN if n in replaced else m for n, m in enumerate(messages)])
