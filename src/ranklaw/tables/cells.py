"""From records to columns of text, and from a column of text to numbers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ranklaw.errors import RanklawError
from ranklaw.files.header import Ambiguous, plain_name
from ranklaw.files.records import Record
from ranklaw.quantities import EITHER_MARK, evident_marks, marks_in_doubt, parse_number
from ranklaw.tables.roles import FILE, PLACE

TEXT = pd.StringDtype("pyarrow")
_ROWS_AT_ONCE = 10_000
_BLANKS = ["", "na", "n/a", "none", "null", "<na>", "-", "–", "—", "#n/a", "#nv"]
# What programs and spreadsheets leave where a run diverged. It is read as infinity.
_BROKEN = ["nan", "inf", "infinity", "#div/0!", "#num!", "#value!"]
_PLAIN_NUMBER = r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?"


class Collector:
    """Gathers the cells that are needed. A header stands for all that differ only in case."""

    def __init__(self, needs: Callable[[str], bool]) -> None:
        self._needs = needs
        self.headers: dict[str, str | None] = {}  # Each one seen, and its column if it is kept.
        self.ambiguous: dict[str, Ambiguous] = {}
        self._spellings: dict[str, str] = {}

    def frame(self, records: Iterable[Record]) -> pd.DataFrame:
        parts, rows = [], []
        for record in records:
            rows.append(self._row(record))
            if len(rows) == _ROWS_AT_ONCE:
                parts.append(_as_arrow(rows))
                rows = []
        whole = pa.concat_tables([*parts, _as_arrow(rows)], promote_options="default")
        return whole.to_pandas(types_mapper=lambda _: TEXT)

    def _row(self, record: Record) -> dict[str, str | None]:
        row: dict[str, str | None] = {PLACE: record.place, FILE: record.file}
        for header, cell in _flattened(record.values):
            if header not in self.headers:
                # The first column is where a spreadsheet labels its totals.
                is_kept = self._needs(header) or not self.headers
                spelling = self._spellings.setdefault(plain_name(header), header)
                self.headers[header] = spelling if is_kept else None
            if column := self.headers[header]:
                if isinstance(cell, Ambiguous):
                    self.ambiguous[column] = cell
                row[column] = (cell.strip() or None) if isinstance(cell, str) else _as_text(cell)
        return row


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for header, cell in values.items():
        if isinstance(cell, dict):
            yield from _flattened(cell, f"{prefix}{header}.")
        else:
            yield f"{prefix}{header}", cell


def _as_text(cell: object) -> str | None:
    if cell is None or isinstance(cell, Ambiguous):
        return None
    # A float's point is a decimal one, and a fourth digit says so.
    return f"{cell}0" if EITHER_MARK.fullmatch(str(cell)) else str(cell)


def _as_arrow(rows: list[dict[str, str | None]]) -> pa.Table:
    headers = dict.fromkeys([PLACE, FILE, *(header for row in rows for header in row)])
    return pa.table({h: pa.array([row.get(h) for row in rows], pa.large_string()) for h in headers})


def decimal_marks(texts: "pd.Series[str]") -> tuple[set[str], set[str]]:
    """Those that leave no doubt, and those of numbers such as 1,200."""
    texts = texts.dropna()
    is_plain = _is_plain(texts)
    others = texts[~is_plain].unique()
    has_point = texts[is_plain].str.contains(".", regex=False).any()
    return evident_marks(others) | ({"."} if has_point else set()), marks_in_doubt(others)


def as_numbers(texts: "pd.Series[str]", mark: str, places: "pd.Series[str]") -> "pd.Series[float]":
    """NaN for an empty cell. `mark` is the decimal mark where that is in doubt."""
    is_plain = _is_plain(texts)
    numbers = texts.where(is_plain).astype("double[pyarrow]").to_numpy(float, na_value=np.nan)
    others = texts[~is_plain].dropna()
    read = {}
    for row, text in others.drop_duplicates().items():
        try:
            read[text] = _number(text, mark)
        except RanklawError as error:
            raise RanklawError(f"{places.loc[row]}, column {texts.name}: {error}") from None  # type: ignore[call-overload]
    return pd.Series(numbers, texts.index).fillna(others.map(read).astype(float))


def _is_plain(texts: "pd.Series[str]") -> "pd.Series[bool]":
    is_doubtful = texts.str.fullmatch(rf"-?{EITHER_MARK.pattern}([eE].*)?", na=False)
    return (texts.str.fullmatch(_PLAIN_NUMBER, na=False) & ~is_doubtful).astype(bool)


def _number(text: str, mark: str) -> float:
    if text.lower() in _BLANKS:
        return np.nan
    return np.inf if text.lower() in _BROKEN else parse_number(text, mark)
