"""Which fields of a record hold its text, and their values as text or as lists."""

import ast
import json
import re
from contextlib import suppress
from itertools import accumulate
from string import Formatter
from typing import Any

from ranklaw.errors import RanklawError, note
from ranklaw.files import limits
from ranklaw.files.header import Expected, plain_name
from ranklaw.files.json_values import DECODER, is_messages, spelling
from ranklaw.files.records import Record, is_missing
from ranklaw.options.corpus import Corpus

CHAT_FIELDS = ("messages", "conversations", "conversation")
_PROMPT_AND_COMPLETION = ("prompt", "completion")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")
ID_FIELDS = ("id", "task_id", "_id")
IDS_FIELD = "input_ids"
_TEXT_FIELDS = ("text", "content", "document", "body")


def expected_fields(corpus: Corpus) -> Expected:
    return Expected(named_fields(corpus), (*_TEXT_FIELDS, *ID_FIELDS, "title", "label"))


def named_fields(corpus: Corpus) -> list[str]:
    if not corpus.answer_field:
        return list(corpus.fields)
    in_prompt = [field for _, field in template_parts(corpus)]
    return list(filter(None, [*in_prompt, *choice_fields(corpus), corpus.answer_field]))


def choice_fields(corpus: Corpus) -> list[str]:
    return [name.strip() for name in (corpus.choices_field or "").split(",")]


def template_parts(corpus: Corpus) -> list[tuple[str, str | None]]:
    """Each stretch of fixed text in the prompt, and the field after it. Nothing is evaluated."""
    if corpus.template is None:
        return [("", corpus.prompt_field)]
    try:
        parts = list(Formatter().parse(corpus.template))
    except ValueError:
        parts = []
    has_extras = any(field == "" or spec or conversion for _, field, spec, conversion in parts)
    if has_extras or not any(field for _, field, _, _ in parts):
        raise RanklawError(
            "--template must name fields in single braces, as in 'Q: {question}'. "
            "Write {{ and }} for braces of its own."
        )
    return [(text, field) for text, field, _, _ in parts]


def choose_fields(corpus: Corpus, record: Record) -> list[str]:
    """The fields that make up a document: those that the user named, or the obvious one."""
    if named := named_fields(corpus):
        return named
    chats = [name for name in CHAT_FIELDS if is_conversation(record, name)]
    if "text" in record and not (chats and corpus.chat):
        if chats:
            raise RanklawError(
                f"{record.place} has both 'text' and a conversation in {chats[0]!r}. Choose one, "
                "with --chat or --field text."
            )
        return ["text"]
    if chats:
        return chats[:1]
    if all(is_conversation(record, name) for name in _PROMPT_AND_COMPLETION):
        return list(_PROMPT_AND_COMPLETION)
    if IDS_FIELD in record and not any(name in record for name in _TEXT_FIELDS):
        return [IDS_FIELD]
    candidates = [name for name in _TEXT_FIELDS if name in record] or [
        name
        for name, value in record.values.items()
        if isinstance(value, str) and plain_name(name) not in ID_FIELDS
    ]
    if len(candidates) != 1:
        raise RanklawError(
            f"{record.place} has no obvious text field. Its fields are: {_listing(record)}. "
            "Choose with --field, or read files as they are with --format text."
        )
    if candidates[0] not in _TEXT_FIELDS:
        note(f"Scoring {candidates[0]!r}, the only field with text. --field chooses another.")
    return candidates


def is_conversation(record: Record, field: str) -> bool:
    value = record.get(field)
    if plain_name(field) in CHAT_FIELDS:
        return isinstance(value, list) or str(value).lstrip().startswith(("[{", "[]"))
    if isinstance(value, str):
        return bool(re.match(r"""\s*\[\s*\{\s*["'](role|content)["']""", value)) and (
            field in _PROMPT_AND_COMPLETION
        )
    return is_messages(value)


def value_of(record: Record, field: str) -> Any:
    try:
        return record[field]
    except KeyError:
        raise RanklawError(
            f"{record.place} has no field {field!r}. Its fields are: {_listing(record)}. "
            "Name one of those, or correct the record."
        ) from None


def text_of(record: Record, field: str) -> str:
    value = value_of(record, field)
    if is_missing(value):
        return ""
    if not isinstance(value, str | int | float):
        raise RanklawError(
            f"{record.place}: {field!r} is of type {type(value).__name__}, not text. "
            f"Name a text field. A dot reaches inside, as in {field}.0 or {field}.text."
        )
    return record.spelling(value)


def list_of(record: Record, field: str) -> list[Any]:
    """In the cell of a table, a list stands as JSON or as pandas writes it."""
    value = value_of(record, field)
    if isinstance(value, str):
        value = parsed(value, f"{record.place}: {field!r}")
    if not isinstance(value, list | tuple):
        raise RanklawError(
            f"{record.place}: {field!r} is not a list. Make it one, or reach inside it with a dot."
        )
    return list(value)


def texts_of(record: Record, field: str) -> list[str]:
    """A list's items as they are written. A missing one is empty."""
    cell = value_of(record, field)
    if isinstance(cell, str):
        _check_literal(cell, f"{record.place}: {field!r}")
        if (items := _written_items(cell.strip())) is not None:
            return items
    items = list_of(record, field)
    if not all(item is None or isinstance(item, str | int | float) for item in items):
        raise RanklawError(f"{record.place}: {field!r} holds more than texts. Reach inside it.")
    return ["" if is_missing(item) else record.spelling(item) for item in items]


def _written_items(cell: str) -> list[str] | None:
    """Of a flat list, in JSON or as Python prints it."""
    with suppress(ValueError):
        items = DECODER.decode(cell)
        if isinstance(items, list) and not any(isinstance(item, list | dict) for item in items):
            return ["" if is_missing(item) else spelling(item) for item in items]
    with suppress(ValueError, SyntaxError, MemoryError):
        whole = ast.parse(cell, mode="eval").body
        if isinstance(whole, ast.List | ast.Tuple):
            return [_written_item(cell, item) for item in whole.elts]
    return None


def _written_item(cell: str, item: ast.expr) -> str:
    written = str(ast.get_source_segment(cell, item))
    if written in ("None", "nan"):
        return ""
    value = ast.literal_eval(item)
    if not isinstance(value, str | int | float):
        raise ValueError(written)
    return value if isinstance(value, str) else written


def parsed(text: str, place: str) -> Any:
    """The value that a text spells in JSON or in Python, or else the text."""
    _check_literal(text, place)
    for parse in json.loads, ast.literal_eval:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(text)
    return text


def _check_literal(text: str, place: str) -> None:
    skeleton = _QUOTED.sub("'", text)
    depths = accumulate(1 if mark in "[{(" else -1 for mark in re.findall(r"[][{}()]", skeleton))
    if max(depths, default=0) > limits.NESTING:
        raise limits.too_deep(place)
    if skeleton.lstrip().startswith("[") and re.search(r"['}\d]\s+['{\d]", skeleton):
        raise RanklawError(
            f"{place} is a list without commas, as pandas prints an array, which may also cut it "
            "short. Save the table as JSON Lines or Parquet."
        )


def _listing(record: Record) -> str:
    return ", ".join(str(name)[:40] for name in record.values) or "none"
