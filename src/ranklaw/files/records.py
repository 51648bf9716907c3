"""JSON, JSON Lines, CSV, TSV and Parquet files as a stream of records."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ranklaw.errors import RanklawError, first_line
from ranklaw.files import limits
from ranklaw.files.decoding import File
from ranklaw.files.delimited import plain_name, read_rows
from ranklaw.options import Format

_SUFFIXES: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
}
_PARQUET_BATCH_ROWS = 64


@dataclass(frozen=True)
class Record:
    """One row of a source, and where it stands there."""

    place: str
    values: Mapping[str, Any]
    file: str = ""  # Among several files, which one.

    @classmethod
    def of(cls, place: str, value: object) -> "Record":
        if isinstance(value, str):
            return cls(place, {"text": value})
        if isinstance(value, Mapping):
            return cls(place, value)
        raise RanklawError(
            f"{place} is of type {type(value).__name__}. Make each record a text or an object."
        )

    def __contains__(self, field: str) -> bool:
        try:
            self[field]
        except KeyError:
            return False
        return True

    def __getitem__(self, field: str) -> Any:
        """The value of `field`, in any letter case. Dots reach into objects and lists."""
        return _lookup(self.values, field)


def _lookup(value: Any, field: str) -> Any:
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, Mapping):
        raise KeyError(field)
    if field in value:
        return value[field]
    for name in value:
        if plain_name(str(name)) == plain_name(field):
            return value[name]
    outer, dot, inner = field.partition(".")
    if not dot:
        raise KeyError(field)
    return _lookup(_lookup(value, outer), inner)


def detect_format(file: File) -> Format:
    """The format that the suffix names, or that the content shows where there is no suffix."""
    if suffix := file.bare_name.suffix.lower():
        return _SUFFIXES.get(suffix, "text")
    if file.head().startswith(b"PAR1"):
        return "parquet"
    return "jsonl" if "".join(_first_line(file)[:80].split()).startswith(('{"', "[{")) else "text"


def read_records(file: File, format: Format, expected: Collection[str]) -> Iterator[Record]:
    """The file's records. `expected` names columns by which to recognise a header row."""
    if format == "csv":
        for line, row in read_rows(file, expected):
            yield Record(f"{file.name}, line {line}", row)
    elif format == "parquet":
        yield from _parquet_records(file)
    elif _holds_json_lines(file, format):
        for number, text in enumerate(file.lines(), 1):
            if text.strip():
                yield Record.of(f"{file.name}, line {number}", _parse_json(text, file, number))
    else:
        for number, value in enumerate(_rows_of(_parse_json(file.text(), file, 1)), 1):
            yield Record.of(f"{file.name}, record {number}", value)


def _first_line(file: File) -> str:
    return next((line.strip() for line in file.lines() if line.strip()), "")


def _holds_json_lines(file: File, format: Format) -> bool:
    """People use the two JSON suffixes interchangeably, so the content has the last word."""
    lines = (line.strip() for line in file.lines() if line.strip())
    first = next(lines, "")
    if first.startswith("[") or first == "{":
        return False
    return format == "jsonl" or not first or (first.endswith("}") and next(lines, "")[:1] == "{")


def _parse_json(text: str, file: File, line: int) -> Any:
    try:
        value = json.loads(text.rstrip())
    except RecursionError:
        raise limits.too_deep(f"{file.name}, line {line}") from None
    except ValueError as error:
        line += getattr(error, "lineno", 1) - 1
        raise RanklawError(
            f"{file.name}, line {line} is not valid JSON ({getattr(error, 'msg', error)}). "
            "Correct or remove that record."
        ) from None
    limits.check_nesting(value, f"{file.name}, line {line}")
    return value


def _rows_of(document: Any) -> list[Any]:
    """The rows of a JSON document: an array, an object around one, or an object of columns."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict) and not isinstance(document.get("text"), str):
        arrays = [value for value in document.values() if isinstance(value, list)]
        if len(arrays) == 1 and all(isinstance(item, dict) for item in arrays[0]):
            return arrays[0]
        if len(arrays) == len(document) and len({len(array) for array in arrays}) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*arrays, strict=True)]
    return [document]


def _parquet_records(file: File) -> Iterator[Record]:
    try:
        with pq.ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            expanded_bytes = sum(group.total_byte_size for group in groups)
            limits.check_expansion(file.path.stat().st_size, expanded_bytes, file.name)
            batches = parquet.iter_batches(_PARQUET_BATCH_ROWS)
            for number, row in enumerate((r for b in batches for r in b.to_pylist()), 1):
                yield Record(f"{file.name}, row {number}", row)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise RanklawError(
            f"{file.name} is not a readable Parquet file ({first_line(error)}). "
            "Fetch or export it again, without compressing the file as a whole."
        ) from None
