"""What gets scored: a text, a task's example, or a conversation."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any

from ranklaw.corpus.fields import ID_FIELDS, text_of
from ranklaw.errors import RanklawError
from ranklaw.files import limits
from ranklaw.files.records import Record
from ranklaw.options.corpus import Corpus


@dataclass(frozen=True)
class Conversation:
    """Each model renders it with its own template."""

    messages: list[dict[str, Any]]
    tools: list[Any] | None = None
    shots: int = 0  # How many of the assistant's first turns are examples, and do not count.


@dataclass(frozen=True)
class Document:
    text: str
    answer_start: int | None = None  # In a task, the character at which the answer begins.
    shots_end: int = 0  # The character at which the solved examples before the prompt end.
    conversation: Conversation | None = None
    # In multiple choice: the example with each choice as its answer, and that choice's text.
    choices: tuple[tuple["Document", str], ...] = ()
    right_choice: int | None = None
    id: str = ""
    group: str | None = None
    digest: bytes = field(default=b"", repr=False)  # Of the above, whatever it is called.


def labelled(document: Document, corpus: Corpus, record: Record, row: int) -> Document:
    limits.check_length(len(document.text), record.place)
    name = next((str(record[field]) for field in ID_FIELDS if field in record), str(row))
    group = text_of(record, corpus.group_field) if corpus.group_field else None
    try:
        digest = _digest(document)
        f"{name}{group}".encode()
    except UnicodeEncodeError:
        raise RanklawError(
            f"{record.place} holds half of a surrogate pair, which is not text. "
            "Correct or remove that record."
        ) from None
    return replace(document, id=name, group=group, digest=digest)


def _digest(document: Document) -> bytes:
    """Stored samples are recognised by it, so a new fact joins only where it is present."""
    digest = hashlib.sha256(f"{document.answer_start}:".encode())
    digest.update(document.text.encode())
    if document.conversation:
        facts = vars(document.conversation)
        digest.update(json.dumps(facts, sort_keys=True, ensure_ascii=False, default=str).encode())
    for choice, _ in document.choices:
        digest.update(_digest(choice))
    return digest.digest()
