"""Files of every tabular format as a stream of records."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ranklaw.errors import RanklawError, first_line
from ranklaw.files import delimited, json_values, limits, workbooks
from ranklaw.files.decoding import File
from ranklaw.files.header import Ambiguous, Expected, ambiguous_columns, plain_name
from ranklaw.options.defaults import Format

SUFFIXES: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".jl": "jsonl",
    ".jsonlines": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "xlsx"),
}
_PARQUET_BATCH_ROWS = 64


@dataclass(frozen=True)
class Record:
    """One row of a source, and where it stands there."""

    place: str
    values: Mapping[str, Any]
    file: str = ""  # Among several files, which one.
    is_json: bool = False

    @classmethod
    def of(cls, place: str, value: object) -> "Record":
        if isinstance(value, str) or is_missing(value):
            return cls(place, {"text": value})
        if isinstance(value, Mapping):
            return cls(place, value)
        if json_values.is_messages(value):
            return cls(place, {"messages": value})
        if isinstance(ids := _plain(value), list) and ids and type(ids[0]) is int:
            return cls(place, {"input_ids": ids})
        raise RanklawError(
            f"{place} is of type {type(value).__name__}. Make each record a text or an object."
        )

    def with_cells(self, cells: Mapping[str, Any]) -> "Record":
        return replace(self, values={**self.values, **cells})

    def spelling(self, value: str | int | float) -> str:
        """One of its values, as its file has it."""
        return json_values.spelling(value) if self.is_json else str(value)

    def __contains__(self, field: str) -> bool:
        try:
            self[field]
        except KeyError:
            return False
        return True

    def __getitem__(self, field: str) -> Any:
        """The value of `field`, in any letter case. Dots reach into objects and lists."""
        value = _lookup(self.values, field)
        if isinstance(value, Ambiguous):
            raise value.error()
        return _plain(value)

    def get(self, field: str) -> Any:
        if type(cell := self.values.get(field)) in (str, float, int):  # Most are, and it is quick.
            return cell
        try:
            return self[field]
        except KeyError:
            return None


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _plain(value: Any) -> Any:
    """From an array, a tensor or one of their numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def _lookup(value: Any, field: str) -> Any:
    if isinstance(value, list | np.ndarray):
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


def detect_format(file: File, is_alone: bool = True) -> Format:
    """The format that the suffix names, or else the one that the content shows."""
    suffix = file.bare_name.suffix.lower()
    if suffix in SUFFIXES:
        return SUFFIXES[suffix]
    if file.head(4) == b"PAR1":
        return "parquet"
    if not json_values.begins_like_json(file):
        return "text"
    if suffix and is_alone:
        raise RanklawError(
            f"{file.name} is named like text, and begins like JSON. Name it .jsonl, or say which "
            "it is with --format jsonl or --format text."
        )
    return "text" if suffix else "jsonl"


def read_records(file: File, format: Format, expected: Expected) -> Iterator[Record]:
    if format == "csv":
        for line, row in delimited.read_rows(file, expected):
            yield Record(f"{file.name}, line {line}", row)
    elif format == "xlsx":
        for number, row in workbooks.read_rows(file, expected):
            yield Record(f"{file.name}, row {number}", row)
    elif format == "parquet":
        yield from _parquet_records(file)
    else:
        for place, value in json_values.read_values(file, format == "jsonl", expected):
            yield replace(Record.of(place, value), is_json=True)


def frame_rows(frame: Any) -> list[dict[str, Any]]:
    """The rows of a pandas DataFrame, or of any table that speaks Arrow, such as Polars'."""
    if not hasattr(frame, "notna"):
        try:
            return list(pa.table(frame).to_pylist())
        except (TypeError, ValueError, pa.ArrowException):
            raise RanklawError(
                f"This {type(frame).__name__} is no table. Give a file, a folder or a DataFrame."
            ) from None
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    header = [str(name) for name in frame.columns]
    ambiguous = ambiguous_columns(header, "The table")
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [dict(zip(header, row, strict=True)) | ambiguous for row in cells]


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
