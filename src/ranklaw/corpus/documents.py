"""From a record's fields to the document that gets scored."""

import hashlib
from dataclasses import dataclass

from ranklaw.corpus.spec import Corpus
from ranklaw.errors import RanklawError, note
from ranklaw.files import limits
from ranklaw.files.header import Expected, plain_name
from ranklaw.files.records import Record, is_missing

_TEXT_FIELDS = ("text", "content", "document", "body")
_ID_FIELDS = ("id", "task_id", "_id")


@dataclass(frozen=True)
class Document:
    id: str
    text: str
    group: str | None
    answer_start: int | None  # In a task, the character at which the answer begins.
    digest: bytes  # Of the text and the answer's start, whatever the document is called.


def expected_fields(corpus: Corpus) -> Expected:
    return Expected(_named_fields(corpus), (*_TEXT_FIELDS, *_ID_FIELDS, "title", "label"))


def choose_fields(corpus: Corpus, record: Record) -> list[str]:
    """The fields that make up a document: those that the user named, or the obvious one."""
    if named := _named_fields(corpus):
        return named
    if "text" in record:
        return ["text"]
    candidates = [name for name in _TEXT_FIELDS if name in record] or [
        name
        for name, value in record.values.items()
        if isinstance(value, str) and plain_name(name) not in _ID_FIELDS
    ]
    if len(candidates) != 1:
        raise RanklawError(
            f"{record.place} has no obvious text field. Its fields are: {_listing(record)}. "
            "Choose with --field, or read files as they are with --format text."
        )
    if candidates[0] not in _TEXT_FIELDS:
        note(f"Scoring {candidates[0]!r}, the only field with text. --field chooses another.")
    return candidates


def make_document(corpus: Corpus, fields: list[str], record: Record, row: int) -> Document:
    parts = [_text_of(record, field) for field in fields]
    separator = corpus.separator
    if separator is None:
        separator = "" if corpus.answer_field else "\n"
    text = separator.join(parts)
    limits.check_length(len(text), record.place)
    answer_start = len(text) - len(parts[-1]) if corpus.answer_field else None
    name = next((str(record[field]) for field in _ID_FIELDS if field in record), str(row))
    group = _text_of(record, corpus.group_field) if corpus.group_field else None
    try:
        digest = hashlib.sha256(f"{answer_start}:".encode())
        digest.update(text.encode())
        f"{name}{group}".encode()
    except UnicodeEncodeError:
        raise RanklawError(
            f"{record.place} holds half of a surrogate pair, which is not text. "
            "Correct or remove that record."
        ) from None
    return Document(name, text, group, answer_start, digest.digest())


def _named_fields(corpus: Corpus) -> list[str]:
    if corpus.prompt_field and corpus.answer_field:
        return [corpus.prompt_field, corpus.answer_field]
    return list(corpus.fields)


def _text_of(record: Record, field: str) -> str:
    try:
        value = record[field]
    except KeyError:
        raise RanklawError(
            f"{record.place} has no field {field!r}. Its fields are: {_listing(record)}. "
            "Name one of those, or correct the record."
        ) from None
    if is_missing(value):
        return ""
    if not isinstance(value, str | int | float):
        raise RanklawError(
            f"{record.place}: {field!r} is of type {type(value).__name__}, not text. "
            f"Name a text field. A dot reaches inside, as in {field}.0 or {field}.text."
        )
    return record.spell(value)


def _listing(record: Record) -> str:
    return ", ".join(str(name)[:40] for name in record.values) or "none"
