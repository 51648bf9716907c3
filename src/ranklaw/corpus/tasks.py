"""A task's records as examples: prompts from a template, solved shots, and choices."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from string import ascii_lowercase

from ranklaw.corpus.conversations import chat_document
from ranklaw.corpus.documents import Conversation, Document
from ranklaw.corpus.fields import list_of, template_parts, text_of, value_of
from ranklaw.errors import RanklawError
from ranklaw.files.records import Record
from ranklaw.options.corpus import Corpus

_BETWEEN_SHOTS = "\n\n"
_WAYS = ("index", "text", "letter")  # To name the right choice.


@dataclass(frozen=True)
class _Example:
    prompt: str
    answers: list[str]  # The one answer, or all choices.
    right: int


class Task:
    def __init__(self, corpus: Corpus, records: Callable[[], Iterable[Record]]) -> None:
        """`records` reads the sample, in its order."""
        self._corpus, self._parts = corpus, template_parts(corpus)
        self._way = self._way_of_answers(records()) if corpus.choices_field else None
        # One more than the shots, to stand in for an example that is one of them.
        pool: dict[str, _Example] = {}
        for example in map(self._example, records() if corpus.shots else ()):
            if example.answers[example.right].strip():
                pool.setdefault(example.prompt, example)
            if len(pool) > corpus.shots:
                break
        if corpus.shots and len(pool) <= corpus.shots:
            raise RanklawError(
                f"--shots {corpus.shots} takes {corpus.shots + 1} different examples, and there "
                f"are {len(pool)}. Lower it, or give more examples."
            )
        self._pool = list(pool.values())

    def document(self, record: Record) -> Document:
        example = self._example(record)
        shots = [shot for shot in self._pool if shot.prompt != example.prompt][: self._corpus.shots]
        build = self._as_chat if self._corpus.chat else self._as_text
        documents = [build(shots, example.prompt, answer) for answer in example.answers]
        if self._way is None:
            return documents[0]
        choices = tuple(zip(documents, example.answers, strict=True))
        return replace(documents[example.right], choices=choices, right_choice=example.right)

    def _as_text(self, shots: list[_Example], prompt: str, answer: str) -> Document:
        solved = "".join(self._joined(s.prompt, s.answers[s.right]) + _BETWEEN_SHOTS for s in shots)
        text = solved + self._joined(prompt, answer)
        # As in lm-eval, the space before a choice is scored with it.
        start = len((solved + prompt).rstrip()) if self._way else len(text) - len(answer)
        return Document(text, start, shots_end=len(solved.rstrip()))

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
            separator = " " if (self._corpus.template or self._way) and not is_spaced else ""
        return prompt + separator + answer

    def _example(self, record: Record) -> _Example:
        prompt = "".join(
            text + (text_of(record, field) if field else "") for text, field in self._parts
        )
        if self._way is None:
            return _Example(prompt, [text_of(record, str(self._corpus.answer_field))], 0)
        return _Example(prompt, self._choices(record), self._readings(record)[self._way])

    def _choices(self, record: Record) -> list[str]:
        field = str(self._corpus.choices_field)
        choices = list_of(record, field)
        if len(choices) < 2 or not all(
            isinstance(c, str | int | float) and c != "" for c in choices
        ):
            raise RanklawError(f"{record.place}: {field!r} needs two or more texts, none empty.")
        return [record.spell(choice) for choice in choices]

    def _readings(self, record: Record) -> dict[str, int]:
        """The choice that the answer would name, in each way in which it names one."""
        choices, answer = self._choices(record), text_of(record, str(self._corpus.answer_field))
        names = {
            "index": (
                [str(index) for index in range(len(choices))],
                answer.strip().removesuffix(".0"),
            ),
            "text": ([choice.strip() for choice in choices], answer.strip()),
            "letter": (list(ascii_lowercase[: len(choices)]), answer.strip(" ().").lower()),
        }
        return {way: known.index(given) for way, (known, given) in names.items() if given in known}

    def _way_of_answers(self, records: Iterable[Record]) -> str:
        """One way must serve the whole sample, or a row could be misread unseen."""
        field, ways = str(self._corpus.answer_field), set(_WAYS)
        disputes, are_numbers = set(), True
        for record in records:
            readings = self._readings(record)
            if not (ways := ways & readings.keys()):
                raise RanklawError(
                    f"{record.place}: {field} is {text_of(record, field)[:40]!r}. In every row "
                    "alike, give the right choice's index from 0, its letter or its text."
                )
            disputes |= {(a, b) for a in ways for b in ways if readings[a] != readings[b]}
            are_numbers &= isinstance(value_of(record, field), int)
        way = min(ways, key=_WAYS.index)
        if not are_numbers and (rivals := [other for other in ways if (way, other) in disputes]):
            raise RanklawError(
                f"{field} could be each choice's {way} or its {rivals[0]}, and the two disagree. "
                "Give the index as a JSON number."
            )
        return way
