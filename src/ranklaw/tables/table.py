"""A table of runs, whose cells are read by the role of their column."""

import math
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ranklaw.conditions import Condition
from ranklaw.errors import NothingSelectedError, RanklawError, listing, note
from ranklaw.files.header import plain_name
from ranklaw.files.records import Record
from ranklaw.quantities import evident_marks, marks_in_doubt, parse_number
from ranklaw.tables.roles import AXES, MEASURES, likeliest, names_of

_MOST_LISTED = 12
# What programs and spreadsheets leave where a run crashed or diverged.
_BLANKS = {"", "nan", "na", "n/a", "none", "null", "<na>", "-", "–", "—", "inf", "infinity"}
_BLANKS |= {"#n/a", "#div/0!", "#num!", "#value!", "#nv"}


def is_blank(cell: object) -> bool:
    return cell is None or cell == "" or str(cell).strip().lower() in _BLANKS


@dataclass(frozen=True)
class Table:
    name: str
    records: list[Record]
    headers: Mapping[str, str]  # From our name for a column to the user's.
    all_headers: Collection[str]  # Of the source, for messages.
    is_logged: bool = False  # By a program, and not laid out by a person.

    def meeting(self, condition: Condition) -> "Table":
        if condition.key != "family":
            self.require(condition.key)
        cells: Sequence[Any] = self.texts(condition.key)
        if not condition.is_text:
            with suppress(RanklawError):
                parse_number(condition.value)
                cells = self.numbers(condition.key)
        pairs = zip(self.records, cells, strict=True)
        if not (kept := [row for row, cell in pairs if condition.holds({condition.key: cell})]):
            raise NothingSelectedError(f"No row of {self.name} meets --where. Loosen it.")
        return replace(self, records=kept)

    def with_constant(self, column: str, value: float) -> "Table":
        cell = {self.header_of(column): value}
        return replace(self, records=[row.with_cells(cell) for row in self.records])

    def header_of(self, column: str) -> str:
        """As the source spells it."""
        names = names_of(column, self.headers)
        spelled = (self._spellings.get(plain_name(name)) for name in names)
        return next(filter(None, spelled), names[0])

    def has(self, column: str) -> bool:
        header = self.header_of(column)
        is_nested = "." in header and any(header in record for record in self.records)
        return plain_name(header) in self._spellings or is_nested

    def require(self, *columns: str) -> None:
        """One of `columns` must be there."""
        if not self.records:
            raise RanklawError(f"{self.name} has no rows. Give a table with a header and rows.")
        if any(map(self.has, columns)):
            return
        wanted = " or ".join(self.headers.get(column, column) for column in columns)
        headers = list(map(str, self.all_headers))
        role = max(columns, key=lambda column: bool(likeliest(column, headers)))
        likely = likeliest(role, headers)
        is_long = len(headers) > _MOST_LISTED
        if is_long and likely:
            intro, shown = "The likeliest of its columns", ", ".join(likely[:_MOST_LISTED])
        else:
            intro, shown = "Its columns", listing(headers, most=_MOST_LISTED)
        option = shlex.quote(f"{role}={likely[0] if likely else 'HEADER'}")
        sizes = f", or add --axis-table with the columns model and {role}" if role in AXES else ""
        raise NothingSelectedError(
            f"{self.name} has no column {wanted}. {intro} are: {shown}. "
            f"Choose one with --column {option}{sizes}."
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
                if is_blank(cell):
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
        header = self.header_of(column)
        return [record.get(header) for record in self.records]

    @cached_property
    def _spellings(self) -> dict[str, str]:
        names = set[str]().union(*(record.values for record in self.records))
        return {plain_name(str(name)): name for name in names}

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
