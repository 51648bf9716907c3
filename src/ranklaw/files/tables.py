"""Tables of results that users bring, as a file or a DataFrame."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ranklaw.errors import RanklawError
from ranklaw.files.decoding import File
from ranklaw.files.header import Expected
from ranklaw.files.records import Record, detect_format, read_records
from ranklaw.quantities import decimal_mark, parse_number

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "str | PathLike[str] | pd.DataFrame"

_BLANKS = {"", "nan", "na", "n/a", "none", "null", "<na>", "-"}


@dataclass(frozen=True)
class Table:
    name: str
    records: list[Record]

    @classmethod
    def read(cls, source: TableSource, expected: Collection[str]) -> "Table":
        """`expected` names the columns by which to recognise the header."""
        if not isinstance(source, str | PathLike):
            rows = enumerate(source.to_dict("records"), 1)
            return cls("the table", [Record.of(f"row {number}", row) for number, row in rows])
        file = File(Path(source), str(source))
        return cls(file.name, _records(file, expected))

    def has(self, column: str) -> bool:
        return any(column in record for record in self.records)

    def require(self, *columns: str) -> None:
        """One of `columns` must be there."""
        if not self.records:
            raise RanklawError(f"{self.name} has no rows. Give a table with a header and rows.")
        if not any(map(self.has, columns)):
            raise RanklawError(
                f"{self.name} has no column {' or '.join(columns)}. Its columns are: "
                f"{', '.join(map(str, self.records[0].values))}. Add or rename one."
            )

    def texts(self, column: str) -> list[str]:
        return [
            str(record[column]).strip() if column in record and _is_given(record[column]) else ""
            for record in self.records
        ]

    def numbers(self, column: str, are_counts: bool = False) -> list[float | None]:
        """None for an empty cell. A lone 1,200 is a count of 1200, or a measure of 1.2."""
        texts = self.texts(column)
        mark = decimal_mark(texts) or (self._mark if are_counts else None)
        if mark is None:
            mark = "," if not are_counts and any("," in text for text in texts) else "."
        numbers: list[float | None] = []
        for record, text in zip(self.records, texts, strict=True):
            try:
                is_text = bool(text) and isinstance(record[column], str)
                numbers.append(parse_number(text, mark if is_text else ".") if text else None)
            except RanklawError as error:
                raise RanklawError(f"{record.place}, column {column}: {error}") from None
        return numbers

    def sizes(self, column: str) -> list[float]:
        self.require(column)
        sizes = []
        for record, size in zip(self.records, self.numbers(column, are_counts=True), strict=True):
            if size is None or size <= 0:
                raise RanklawError(f"{record.place} needs a positive {column}. Correct that row.")
            sizes.append(size)
        return sizes

    @cached_property
    def _mark(self) -> str | None:
        """A table whose measures have decimal commas groups its thousands with points."""
        cells = (value for record in self.records for value in record.values.values())
        measures = (cell for cell in cells if isinstance(cell, str) and cell.startswith("0"))
        return decimal_mark(measures)


def _is_given(value: object) -> bool:
    return str(value).strip().lower() not in _BLANKS


def _records(file: File, expected: Collection[str]) -> list[Record]:
    format = detect_format(file)
    return list(read_records(file, "csv" if format == "text" else format, Expected(expected)))
