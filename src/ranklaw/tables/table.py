"""A table of results: one DataFrame, with a typed column for each role that it has."""

import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ranklaw.conditions import Condition
from ranklaw.errors import NothingSelectedError, RanklawError, collected_notes, listing, note
from ranklaw.files.header import Ambiguous, plain_name
from ranklaw.tables.cells import as_numbers, decimal_marks
from ranklaw.tables.roles import (
    AXES,
    LABELS,
    LOGGED_RATE,
    MEASURES,
    PLACE,
    ROLES,
    likeliest,
    may_be_setting,
)
from ranklaw.traits import UNNAMED_FAMILY

_MOST_LISTED = 12


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    rows: pd.DataFrame  # A column holds floats if all its cells are numbers, and otherwise text.
    headers: Mapping[str, str]  # For each role, the header that plays it, or that was asked for.
    all_headers: Collection[str]  # Of the source, for messages.
    ambiguous: Mapping[str, Ambiguous]
    is_logged: bool  # By a program, and not laid out by a person.
    marks_of_measures: frozenset[str] = frozenset()  # The decimal marks of its results.

    def with_rows(self, rows: pd.DataFrame) -> "Table":
        return replace(self, rows=rows)

    def typed(self) -> "Table":
        """A column that is not all numbers stays text, and fails only where numbers are needed."""
        measures = (self.rows[column] for column in MEASURES if column in self.rows)
        marks = frozenset(m for cells in measures for found in decimal_marks(cells) for m in found)
        table, numbers = replace(self, marks_of_measures=marks), {}
        for column in self.rows.columns.difference([*LABELS, *self.ambiguous]):
            with suppress(RanklawError), collected_notes() as notes:
                if column == LOGGED_RATE or not column.startswith("@"):
                    numbers[column] = table._parsed(column)
            if column in ROLES:
                for message in notes:
                    note(message)
        return table.with_rows(self.rows.assign(**numbers))

    def meeting(self, condition: Condition) -> "Table":
        column = self.column(condition.key)
        if column != "family":
            self.require(column)
        cells: pd.Series[Any]
        if self.is_numeric(column) or (condition.is_ordering and column not in LABELS):
            cells = pd.Series(self.numbers(column))
            cells = cells if condition.sign == "!=" else cells.dropna()
        else:
            cells = pd.Series(self.texts(column))
        wanted = [cell for cell in cells.unique() if condition.holds({condition.key: cell})]
        if not wanted:
            raise NothingSelectedError(f"No row of {self.name} meets --where. Loosen it.")
        return self.with_rows(self.rows.iloc[cells.index[cells.isin(wanted)]])

    def column(self, key: str) -> str:
        """The column that a user means by a role or by a header."""
        if key in self.rows:
            return key
        spelled = {plain_name(header): role for role, header in self.headers.items()}
        spelled |= {plain_name(column): column for column in self.rows.columns}
        return spelled.get(plain_name(key), key)

    def has(self, column: str) -> bool:
        return self.column(column) in self.rows

    @property
    def has_rbp(self) -> bool:
        return self.has("rbp") or self.has("neg_log_rbp")

    def is_numeric(self, column: str) -> bool:
        return column in self.rows and self.rows[column].dtype == float

    @property
    def settings(self) -> list[str]:
        """The columns without a role, which may say how a run was trained."""
        columns = (column for column in self.rows.columns if column not in ROLES)
        return [column for column in columns if may_be_setting(column)]

    def require(self, *columns: str) -> None:
        """One of `columns` must be there."""
        if not self.all_headers:
            raise RanklawError(f"{self.name} has no rows. Give a table with a header and rows.")
        if any(map(self.has, columns)):
            return
        wanted = " or ".join(self.headers.get(column, column) for column in columns)
        headers = list(self.all_headers)
        names = {plain_name(self.headers.get(column, column)) for column in columns}
        if found := [header for header in headers if plain_name(header) in names]:
            raise NothingSelectedError(
                f"{self.name} has no value for {found[0]} in the rows that count. Fill it in, or "
                "name another column."
            )
        role = max(columns, key=lambda column: bool(likeliest(column, headers)))
        likely = likeliest(role, headers)
        if len(headers) > _MOST_LISTED and likely:
            intro, shown = "The likeliest of its columns", ", ".join(likely[:_MOST_LISTED])
        else:
            intro, shown = "Its columns", listing(headers, most=_MOST_LISTED)
        option = shlex.quote(f"{role}={likely[0] if likely else 'HEADER'}")
        is_assignable = role in ROLES or role in self.headers
        fix = f"Choose one with --column {option}" if is_assignable else "Name one of those"
        sizes = f", or add --axis-table with the columns model and {role}" if role in AXES else ""
        raise NothingSelectedError(
            f"{self.name} has no column {wanted}. {intro} are: {shown}. {fix}{sizes}."
        )

    def texts(self, column: str) -> list[str]:
        blank = UNNAMED_FAMILY if column == "family" else ""
        if not self.has(column):
            return [blank] * len(self.rows)
        return [blank if pd.isna(cell) else str(cell) for cell in self._cells(column).tolist()]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """NaN for an empty cell, and infinity for one that a diverged run left."""
        if not self.has(column):
            return np.full(len(self.rows), np.nan)
        cells = self._cells(column)
        return np.asarray(cells if cells.dtype == float else self._parsed(str(cells.name)), float)

    def sizes(self, column: str) -> NDArray[np.float64]:
        self.require(column)
        sizes = self.numbers(column)
        if (is_wrong := ~(np.isfinite(sizes) & (sizes > 0))).any():
            place = self.rows[PLACE].iloc[int(is_wrong.argmax())]
            raise RanklawError(f"{place} needs a positive {column}. Correct that row.")
        return sizes

    def places(self, rows: pd.DataFrame) -> list[str]:
        """For a note that names the table already."""
        return [place.removeprefix(f"{self.name}, ") for place in rows[PLACE]]

    def _cells(self, key: str) -> "pd.Series[str]":
        if (column := self.column(key)) in self.ambiguous:
            raise self.ambiguous[column].error()
        return self.rows[column]

    def _parsed(self, column: str) -> "pd.Series[float]":
        return as_numbers(self.rows[column], self._decimal_mark(column), self.rows[PLACE])

    def _decimal_mark(self, column: str) -> str:
        """For a number such as 1,200, which may be 1200 or 1.2."""
        evident, doubtful = decimal_marks(self.rows[column])
        if not doubtful:
            return "."
        # No loss or rate runs to thousands, so a measure's mark is a decimal one.
        marks = doubtful if column in MEASURES else evident or self.marks_of_measures
        if len(marks) > 1:
            raise RanklawError(
                f"{self.name} mixes decimal commas and points, so column {column} is ambiguous. "
                "Write all numbers one way, without separators of thousands."
            )
        if not marks:
            note(f"{self.name}: in column {column}, 1,200 is read as 1200, and 1.200 as 1.2.")
        return min(marks, default=".")
