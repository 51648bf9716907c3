"""What gets scored: a text, a task's example, a conversation, or token ids."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranklaw.errors import RanklawError
from ranklaw.files import limits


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
    scores_prompt: bool = True  # Whether the prompt's ranks are stored too. They never count.
    opens_text: bool = False  # Whether the answer has only a start-of-text token before it.
    conversation: Conversation | None = None
    is_request: bool = False  # Of an lm-eval task, and so tokenised by its rules.
    is_rolling: bool = False  # A request for all of a text, however many windows it takes.
    continuation: str | None = None  # The answer, as bare text after a conversation's prompt.
    # In multiple choice: the example with each choice as its answer, and that choice's text.
    choices: tuple[tuple["Document", str], ...] = ()
    right_choice: int | None = None
    ids: NDArray[np.int32] | None = field(default=None, compare=False)  # In place of a text.
    id: str = ""
    group: str | None = None
    digest: bytes = field(default=b"", repr=False)  # Of the above, whatever it is called.


def with_choices(examples: list[Document], texts: list[str], right: int | None) -> Document:
    choices = tuple(zip(examples, texts, strict=True))
    return replace(examples[right or 0], choices=choices, right_choice=right)


def of_ids(ids: NDArray[Any], place: str) -> Document:
    narrow = ids.astype("<i4")
    if len(ids) and not 0 <= ids.min() <= ids.max() < 2**31:
        is_wrong = (narrow < 0) | (narrow != ids)
        raise RanklawError(
            f"{place} holds {ids[is_wrong][0]}, which is no token's id. Remove any padding, and "
            "check --token-dtype."
        )
    return Document("", ids=narrow)


def labelled(document: Document, name: str, group: str | None, place: str) -> Document:
    limits.check_length(len(document.text), place)
    try:
        digest = _digest(document)
        f"{name}{group}".encode()
    except UnicodeEncodeError:
        raise RanklawError(
            f"{place} holds half of a surrogate pair, which is not text. "
            "Correct or remove that record."
        ) from None
    return replace(document, id=name, group=group, digest=digest)


def _digest(document: Document) -> bytes:
    """Stored samples are recognised by it, so a new fact joins only where it is present."""
    digest = hashlib.sha256(f"{document.answer_start}:".encode())
    digest.update(document.text.encode())
    if document.ids is not None:
        digest.update(b"\xff" + document.ids.tobytes())  # No text begins so.
    if document.conversation:
        facts = vars(document.conversation)
        digest.update(json.dumps(facts, sort_keys=True, ensure_ascii=False, default=str).encode())
    if document.opens_text or document.continuation is not None:
        digest.update(json.dumps([document.opens_text, document.continuation]).encode())
    for choice, _ in document.choices:
        digest.update(_digest(choice))
    return digest.digest()
