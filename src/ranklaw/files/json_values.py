"""JSON and JSON Lines, in the shapes that programs write tables in."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ranklaw.errors import RanklawError
from ranklaw.files import limits
from ranklaw.files.decoding import File
from ranklaw.files.header import Expected

_TEXT = Expected(["text"])


class _WrittenNumber(float):
    """An answer of 2.50 is other text than one of 2.5."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


def spelling(value: str | int | float) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def read_values(
    file: File,
    has_lines: bool,
    expected: Expected,
    is_record: Callable[[Any], bool] = lambda _: False,
) -> Iterator[tuple[str, Any]]:
    """Each record with its place. People mix the two suffixes up, so `has_lines` is only a hint.

    `is_record` says of a whole file's value that it is one record, though it may look like a table.
    """
    if _holds_lines(file, has_lines):
        for number, text in enumerate(file.lines(), 1):
            if text.strip():
                yield f"{file.name}, line {number}", _parse(text, file, number)
    else:
        whole = _parse(file.text(), file, 1)
        for number, value in enumerate(
            [whole] if is_record(whole) else rows_of(whole, expected), 1
        ):
            yield f"{file.name}, record {number}", value


def begins_like_json(file: File) -> bool:
    first = next(_filled_lines(file), "")
    return "".join(first[:80].split()).startswith(('{"', "[{"))


def rows_of(document: Any, expected: Expected = _TEXT) -> list[Any]:
    """The rows of an array, of an object around one, or of a table in any of pandas' forms."""
    if isinstance(document, list):
        is_one_chat = is_messages(document) and len({_role(turn) for turn in document}) > 1
        return [document] if is_one_chat else document
    if not isinstance(document, Mapping) or isinstance(document.get("text"), str):
        return [document]
    if {"columns", "data"} <= document.keys() <= {"columns", "data", "index"}:
        return [dict(zip(document["columns"], row, strict=False)) for row in document["data"]]
    parts = list(document.values())
    if any(map(is_messages, parts)):
        return [document]
    arrays = [part for part in parts if isinstance(part, list)]
    if len(arrays) == 1 and all(isinstance(item, dict) for item in arrays[0]):
        return arrays[0]
    if len(arrays) == len(parts) and len({len(array) for array in arrays}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*arrays, strict=True)]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        # By rows or by columns, it has the same shape, so the names of the columns tell.
        has_names = expected.occur_in(list(parts[0])) and not expected.occur_in(list(document))
        if all(str(key).isdigit() for key in document) or "text" in parts[0] or has_names:
            return parts
        return [{name: document[name][row] for name in document} for row in parts[0]]
    return [document]


def is_messages(value: Any) -> bool:
    """Whether it is the turns of a conversation, in OpenAI's form or ShareGPT's."""
    if not (isinstance(value, list) and value and isinstance(value[0], Mapping)):
        return False
    keys = value[0].keys()
    return (
        {"role", "content"} <= keys or {"role", "tool_calls"} <= keys or {"from", "value"} <= keys
    )


def _role(turn: Any) -> str:
    return str(turn.get("role", turn.get("from")) if isinstance(turn, Mapping) else None)


def _filled_lines(file: File) -> Iterator[str]:
    return (line.strip() for line in file.lines() if line.strip())


def _holds_lines(file: File, has_lines: bool) -> bool:
    lines = _filled_lines(file)
    first = next(lines, "")
    if first.startswith("["):
        return first.endswith("]") and next(lines, "").startswith("[")
    if first == "{":
        return False
    return has_lines or not first or (first.endswith("}") and next(lines, "")[:1] == "{")


DECODER = json.JSONDecoder(parse_float=_WrittenNumber, parse_constant=_WrittenNumber)


def _parse(text: str, file: File, line: int) -> Any:
    try:
        value = DECODER.decode(text.rstrip())
    except RecursionError:
        raise limits.too_deep(f"{file.name}, line {line}") from None
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        raise RanklawError(
            f"{file.name}, line {line} is not valid JSON ({getattr(error, 'msg', error)}). "
            "Correct or remove that record."
        ) from None
    if text.count("[") + text.count("{") > limits.NESTING:
        limits.check_nesting(value, f"{file.name}, line {line}")
    return value
