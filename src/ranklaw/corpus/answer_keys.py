"""How a row's answer names the right choice. One way must serve every row of the sample."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any

from ranklaw.corpus.fields import choice_fields, text_of, texts_of
from ranklaw.errors import RanklawError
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
        if corpus.answer_as != "index":
            raise RanklawError(
                f"{record.place}: {corpus.answer_field} is {answer}, and could mean either choice. "
                "Put the choice for false first, and add --answer-as index."
            )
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
    """Rows beyond the limit are read only while two ways fit, and name different choices."""
    field = str(corpus.answer_field)
    ways = [corpus.answer_as] if corpus.answer_as else list(_WAYS)
    disputes: set[tuple[str, str]] = set()

    def rivals() -> list[str]:
        """A row's own labels leave no doubt."""
        return [way for way in ways if (ways[0], way) in disputes and ways[0] != "label"]

    for number, record in enumerate(records):
        if corpus.limit and number >= corpus.limit and not rivals():
            break
        found = readings(record, corpus)
        if not (ways := [way for way in ways if way in found]):
            wanted = _WAYS.get(corpus.answer_as or "") or "its index from 0 or 1, letter or text"
            raise RanklawError(
                f"{record.place}: {field} is {text_of(record, field)[:40]!r}. In every row "
                f"alike, name the right choice by {wanted}."
            )
        disputes |= {(a, b) for a in ways for b in ways if found[a] != found[b]}
    if rival := next(iter(rivals()), None):
        raise RanklawError(
            f"{field} could name each choice by {_WAYS[ways[0]]} or by {_WAYS[rival]}, and the two "
            f"disagree. Add --answer-as {ways[0]} or --answer-as {rival}."
        )
    return ways[0]


def choices_of(record: Record, corpus: Corpus) -> list[str]:
    field = str(corpus.choices_field)
    if corpus.choices:
        return [str(choice) for choice in corpus.choices]
    if field not in record and len(columns := choice_fields(corpus)) > 1:
        choices = [text_of(record, column) for column in columns]
    else:
        choices = texts_of(record, f"{field}.text" if f"{field}.text" in record else field)
    while choices and not choices[-1]:  # Rows with fewer choices are padded.
        choices.pop()
    if len(choices) < 2 or "" in choices:
        raise RanklawError(f"{record.place}: {field!r} needs two or more texts, none empty.")
    return choices


def _labels(record: Record, corpus: Corpus) -> list[str]:
    """ARC and its like keep each row's keys beside the texts of its choices."""
    labels = record.get(f"{str(corpus.choices_field).removesuffix('.text')}.label")
    return [str(label) for label in labels] if isinstance(labels, list) else []
