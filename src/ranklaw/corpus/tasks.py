"""A task's records as examples: prompts from a template, solved shots, and choices."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ranklaw.corpus.answer_keys import choices_of, readings, way_of_answers
from ranklaw.corpus.conversations import chat_document
from ranklaw.corpus.documents import Conversation, Document, with_choices
from ranklaw.corpus.fields import template_parts, text_of
from ranklaw.corpus.selection import TELLING_ROWS
from ranklaw.errors import RanklawError
from ranklaw.files.records import Record
from ranklaw.options.corpus import Corpus

_BETWEEN_SHOTS = "\n\n"
_UNSPACED_SCRIPTS = "\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"
# A prompt's last character and its answer's first, where a space is there or would be wrong.
_NEEDS_NO_SPACE = re.compile(
    rf"[\t\n(\[{{_/{_UNSPACED_SCRIPTS}].|.[\s)\]}}_,;:{_UNSPACED_SCRIPTS}]", re.DOTALL
)
_SHARE_THAT_IS_MEANT = 0.1  # Fewer are taken for strays.


@dataclass(frozen=True)
class _Example:
    prompt: str
    answers: list[str]  # The one answer, or all choices.
    right: int


class Task:
    def __init__(self, corpus: Corpus, records: Callable[[], Iterable[Record]]) -> None:
        """`records` reads the sample, in its order."""
        self._corpus, self._parts = corpus, template_parts(corpus)
        self._shots = corpus.shots or 0
        self._way = way_of_answers(records(), corpus) if corpus.has_choices else None
        self._adds_spaces = bool(corpus.template or self._way) or (
            corpus.separator is None and self._lack_spaces(records())
        )
        # One more than the shots, to stand in for an example that is one of them.
        pool: dict[str, _Example] = {}
        for example in map(self._example, records() if self._shots else ()):
            if example.answers[example.right].strip():
                pool.setdefault(example.prompt, example)
            if len(pool) > self._shots:
                break
        if self._shots and len(pool) <= self._shots:
            raise RanklawError(
                f"--shots {self._shots} takes {self._shots + 1} different examples, and there "
                f"are {len(pool)}. Lower it, or give more examples."
            )
        self._pool = list(pool.values())

    def document(self, record: Record) -> Document:
        example = self._example(record)
        shots = [shot for shot in self._pool if shot.prompt != example.prompt][: self._shots]
        build = self._as_chat if self._corpus.chat else self._as_text
        documents = [build(shots, example.prompt, answer) for answer in example.answers]
        return (
            with_choices(documents, example.answers, example.right) if self._way else documents[0]
        )

    def _lack_spaces(self, records: Iterable[Record]) -> bool:
        """False where the rows bring their own spacing, as pieces of one text do."""
        joints = []
        for record in islice(records, TELLING_ROWS):
            with suppress(RanklawError):  # A bad row matters only if it is in the sample.
                example = self._example(record)
                joints.append(example.prompt[-1:] + example.answers[0][:1])
        # A space that ends a prompt may be a stray one, so it settles nothing.
        others = [joint for joint in joints if not joint.startswith(" ")]
        complete = sum(bool(_NEEDS_NO_SPACE.fullmatch(joint)) for joint in others)
        if complete >= _SHARE_THAT_IS_MEANT * len(others):
            return False
        if len(joints) - len(others) > _SHARE_THAT_IS_MEANT * len(joints):
            raise RanklawError(
                "Some prompts end in a space, and others would run into their answer. If those "
                "are meant to, add --separator ''. Otherwise pose them with --template, which "
                "adds a space where there is none."
            )
        return True

    def _as_text(self, shots: list[_Example], prompt: str, answer: str) -> Document:
        solved = "".join(self._joined(s.prompt, s.answers[s.right]) + _BETWEEN_SHOTS for s in shots)
        text = solved + self._joined(prompt, answer)
        # As in lm-eval, the space before a choice is scored with it.
        start = len((solved + prompt).rstrip()) if self._way else len(text) - len(answer)
        return Document(text, start, scores_prompt=not shots)

    def _as_chat(self, shots: list[_Example], prompt: str, answer: str) -> Document:
        messages = []
        for question, reply in [*((s.prompt, s.answers[s.right]) for s in shots), (prompt, answer)]:
            messages += [
                {"role": "user", "content": question},
                {"role": "assistant", "content": reply},
            ]
        return chat_document(Conversation(messages, shots=len(shots)))

    def _joined(self, prompt: str, answer: str) -> str:
        separator = self._corpus.separator
        if separator is None:
            is_spaced = prompt[-1:].isspace() or answer[:1].isspace() or not answer
            separator = " " if self._adds_spaces and not is_spaced else ""
        return prompt + separator + answer

    def _example(self, record: Record) -> _Example:
        prompt = "".join(
            text + (text_of(record, field) if field else "") for text, field in self._parts
        )
        if self._way is None:
            return _Example(prompt, [text_of(record, str(self._corpus.answer_field))], 0)
        right = readings(record, self._corpus)[self._way]
        return _Example(prompt, choices_of(record, self._corpus), right)
