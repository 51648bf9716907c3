"""Tables of results that users bring, as a file or a DataFrame."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ranklaw.conditions import Condition
from ranklaw.errors import NothingSelectedError, RanklawError, note
from ranklaw.files.decoding import File
from ranklaw.files.header import Expected, plain_name
from ranklaw.files.records import Record, detect_format, frame_rows, read_records
from ranklaw.opened import once, unwrapped
from ranklaw.options.series import TableOptions
from ranklaw.quantities import evident_marks, marks_in_doubt, parse_number

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "str | PathLike[str] | pd.DataFrame"


_RESULTS = ("rbp", "neg_log_rbp", "cross_entropy", "bits_per_byte", "accuracy", "accuracy_norm")
MEASURES = (*_RESULTS, "mu", "sigma")
_OTHERS = ("params", "total_params", "training_tokens", "k", "chance", "model", "family", "corpus")
# What programs and spreadsheets leave where a run crashed or diverged.
_BLANKS = {"", "nan", "na", "n/a", "none", "null", "<na>", "-", "–", "—", "inf", "infinity"}
_BLANKS |= {"#n/a", "#div/0!", "#num!", "#value!", "#nv"}


@dataclass(frozen=True)
class Table:
    name: str
    records: list[Record]
    headers: Mapping[str, str]  # From our name for a column to the user's.

    @classmethod
    def read(cls, source: TableSource, expected: Collection[str], options: TableOptions) -> "Table":
        """`expected` names the columns by which to recognise the header."""
        table = once(
            source, tuple(expected), lambda: cls._read(unwrapped(source), expected, options)
        )
        for condition in options.conditions:
            table = table._meeting(condition)
        return table

    def _meeting(self, condition: Condition) -> "Table":
        if condition.key != "family":
            self.require(condition.key)
        cells: Sequence[Any] = self.texts(condition.key)
        with suppress(RanklawError):
            parse_number(condition.value)
            cells = self.numbers(condition.key)
        pairs = zip(self.records, cells, strict=True)
        if not (kept := [row for row, cell in pairs if condition.holds({condition.key: cell})]):
            raise NothingSelectedError(f"No row of {self.name} meets --where. Loosen it.")
        return replace(self, records=kept)

    @classmethod
    def _read(
        cls, source: TableSource, expected: Collection[str], options: TableOptions
    ) -> "Table":
        headers = dict(options.columns or {})
        for name in headers.keys() - {*MEASURES, *_OTHERS, *expected}:
            roles = ", ".join(dict.fromkeys([*expected, *_OTHERS, *MEASURES]))
            raise RanklawError(
                f"--column {name}=... names no role. Put one of these first: {roles}."
            )
        if isinstance(source, str | PathLike):
            file = File(Path(source), str(source), options.encoding)
            format = detect_format(file)
            marks = Expected([headers.get(name, name) for name in expected])
            records = read_records(file, "csv" if format == "text" else format, marks)
            table = cls(file.name, list(records), headers)
        else:
            rows = enumerate(frame_rows(source), 1)
            table = cls("the table", [Record(f"row {n}", row) for n, row in rows], headers)
        for name in headers:
            try:
                table.require(name)
            except NothingSelectedError as error:  # It was asked for, so a report may not go on.
                raise RanklawError(str(error)) from None
        return table

    def has(self, column: str) -> bool:
        header = self.headers.get(column, column)
        is_nested = "." in header and any(header in record for record in self.records)
        return plain_name(header) in self._spellings or is_nested

    def require(self, *columns: str) -> None:
        """One of `columns` must be there."""
        if not self.records:
            raise RanklawError(f"{self.name} has no rows. Give a table with a header and rows.")
        if not any(map(self.has, columns)):
            wanted = " or ".join(self.headers.get(column, column) for column in columns)
            raise NothingSelectedError(
                f"{self.name} has no column {wanted}. Its columns are: "
                f"{', '.join(map(str, self.records[0].values))}. "
                f"Choose one with --column {columns[0]}=HEADER."
            )

    def texts(self, column: str) -> list[str]:
        texts = ["" if cell is None else str(cell).strip() for cell in self._cells(column)]
        return [text or "models" for text in texts] if column == "family" else texts

    def numbers(self, column: str) -> list[float | None]:
        """None for an empty cell."""
        cells = self._cells(column)
        mark = self._decimal_mark(column, [cell for cell in cells if isinstance(cell, str)])
        numbers: list[float | None] = []
        for record, cell in zip(self.records, cells, strict=True):
            try:
                if cell is None or str(cell).strip().lower() in _BLANKS:
                    numbers.append(None)
                elif isinstance(cell, float) and math.isfinite(cell):
                    numbers.append(float(cell))
                else:
                    numbers.append(parse_number(str(cell), mark if isinstance(cell, str) else "."))
            except RanklawError as error:
                raise RanklawError(f"{record.place}, column {column}: {error}") from None
        return numbers

    def sizes(self, column: str) -> list[float]:
        self.require(column)
        sizes = []
        for record, size in zip(self.records, self.numbers(column), strict=True):
            if size is None or size <= 0:
                raise RanklawError(f"{record.place} needs a positive {column}. Correct that row.")
            sizes.append(size)
        return sizes

    def _cells(self, column: str) -> list[Any]:
        if not self.has(column):
            return [None] * len(self.records)
        header = self.headers.get(column, column)
        return [record.get(header) for record in self.records]

    @cached_property
    def _spellings(self) -> set[str]:
        names = {name for record in self.records for name in record.values}
        return {plain_name(str(name)) for name in names}

    def _decimal_mark(self, column: str, texts: list[str]) -> str:
        """For a number such as 1,200, which may be 1200 or 1.2."""
        if not (doubtful := marks_in_doubt(texts)):
            return "."
        # No loss or rate runs to thousands, so a measure's mark is a decimal one.
        marks = doubtful if column in MEASURES else evident_marks(texts) or self._marks_of_measures
        if len(marks) > 1:
            raise RanklawError(
                f"{self.name} mixes decimal commas and points, so column {column} is ambiguous. "
                "Write all numbers one way, without separators of thousands."
            )
        if not marks:
            note(f"{self.name}: in column {column}, 1,200 is read as 1200, and 1.200 as 1.2.")
        return min(marks, default=".")

    @cached_property
    def _marks_of_measures(self) -> set[str]:
        texts = [cell for name in MEASURES for cell in self._cells(name) if isinstance(cell, str)]
        return evident_marks(texts) | marks_in_doubt(texts)
