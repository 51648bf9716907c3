"""How a row's answer names the right choice. One way must serve every row of the sample."""

from collections.abc import Iterable, Sequence
from string import ascii_lowercase
from typing import Any

from ranklaw.corpus.fields import choice_fields, list_of, text_of, value_of
from ranklaw.errors import RanklawError, note
from ranklaw.files.records import Record
from ranklaw.options.corpus import Corpus

# In the order of preference.
_WAYS = {
    "label": "its label",
    "truth": "yes or no",
    "index": "its index from 0",
    "text": "its text",
    "letter": "its letter",
    "number": "its number from 1",
}
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


def readings(record: Record, corpus: Corpus) -> dict[str, int]:
    """The choice that the answer would name, in each way in which it names one."""
    choices = [choice.strip() for choice in choices_of(record, corpus)]
    answer = text_of(record, str(corpus.answer_field)).strip()
    numbers, number = [str(n) for n in range(len(choices) + 1)], answer.removesuffix(".0")
    truths = [_TRUTHS.get(choice.lower().rstrip(".")) for choice in choices]
    if answer.lower() in ("true", "false") and truths == [None, None]:
        number = str(int(_TRUTHS[answer.lower()]))
    names: dict[str, tuple[list[Any], Any]] = {
        "label": (_labels(record, corpus)[: len(choices)], answer),
        "truth": (truths, _TRUTHS.get(answer.lower(), "neither")),
        "index": (numbers[:-1], number),
        "text": (choices, answer),
        "letter": (list(ascii_lowercase[: len(choices)]), answer.strip("().").lower()),
        "number": (numbers[1:], answer.removesuffix(".0")),
    }
    return {way: known.index(given) for way, (known, given) in names.items() if given in known}


def way_of_answers(records: Iterable[Record], corpus: Corpus) -> str:
    field = str(corpus.answer_field)
    ways: set[str] = {corpus.answer_as} if corpus.answer_as else set(_WAYS)
    disputes, are_numbers = set(), True
    for record in records:
        found = readings(record, corpus)
        if not (ways := ways & found.keys()):
            wanted = _WAYS.get(corpus.answer_as or "") or "its index from 0 or 1, letter or text"
            raise RanklawError(
                f"{record.place}: {field} is {text_of(record, field)[:40]!r}. In every row "
                f"alike, name the right choice by {wanted}."
            )
        disputes |= {(a, b) for a in ways for b in ways if found[a] != found[b]}
        are_numbers &= isinstance(value_of(record, field), int)
    way, *others = (way for way in _WAYS if way in ways)
    rivals = [other for other in others if (way, other) in disputes and way != "label"]
    if "text" in rivals and not are_numbers:
        raise RanklawError(
            f"{field} could name each choice by {_WAYS[way]} or by its text, and the two "
            f"disagree. Add --answer-as {way} or --answer-as text."
        )
    if rivals:
        note(
            f"{field} is taken to name each choice by {_WAYS[way]}, which is the more usual. In "
            f"these rows it could also be {_WAYS[rivals[0]]}. If so, add --answer-as {rivals[0]}."
        )
    return way


def choices_of(record: Record, corpus: Corpus) -> list[str]:
    field = str(corpus.choices_field)
    choices: Sequence[Any] = corpus.choices
    if not choices and field not in record and len(columns := choice_fields(corpus)) > 1:
        choices = [text_of(record, column) for column in columns]
        while choices and not choices[-1]:  # Some rows have fewer choices than there are columns.
            choices = choices[:-1]
    elif not choices:
        choices = list_of(record, f"{field}.text" if f"{field}.text" in record else field)
    if len(choices) < 2 or not all(isinstance(c, str | int | float) and c != "" for c in choices):
        raise RanklawError(f"{record.place}: {field!r} needs two or more texts, none empty.")
    return [str(choice) for choice in choices]


def _labels(record: Record, corpus: Corpus) -> list[str]:
    """ARC and its like keep each row's keys beside the texts of its choices."""
    labels = record.get(f"{str(corpus.choices_field).removesuffix('.text')}.label")
    return [str(label) for label in labels] if isinstance(labels, list) else []
