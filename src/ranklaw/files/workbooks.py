"""Spreadsheets in their own formats: .xlsx, .xls and .ods."""

import re
import zipfile
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ranklaw.errors import RanklawError, first_line, listing, note
from ranklaw.files import limits
from ranklaw.files.decoding import File
from ranklaw.files.header import (
    ROWS_TO_SEARCH,
    Expected,
    Row,
    ambiguous_columns,
    header_index,
    note_skipped_title,
)

_Sheet = list[tuple[int, list[Any]]]


def read_rows(file: File, expected: Expected) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows of the one sheet that has the expected columns."""
    if not (sheets := _sheets(file)):
        return
    name = _fitting_sheet(sheets, expected, file)
    head = _head(sheets[name])
    rows_above = header_index(head, expected)
    header = [cell.strip() for cell in head[rows_above][1]]
    if rows_above:
        note_skipped_title(file.name, head[rows_above][0])
    ambiguous = ambiguous_columns(header, file.name)
    for number, cells in sheets[name][rows_above + 1 :]:
        values = {name: _as_shown(cell) for name, cell in zip(header, cells, strict=True) if name}
        yield number, values | ambiguous


def _fitting_sheet(sheets: dict[str, _Sheet], expected: Expected, file: File) -> str:
    fits = {name: max(expected.fit(cells) for _, cells in _head(sheets[name])) for name in sheets}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1:
        raise RanklawError(
            f"{file.name} has several sheets that could hold the data: {listing(best)}. "
            "Hide the others, or save one sheet as a file of its own."
        )
    if len(sheets) > 1:
        note(f"Of the sheets of {file.name}, {best[0]!r} has the columns, and only it was read.")
    return best[0]


def _sheets(file: File) -> dict[str, _Sheet]:
    try:
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                expanded_bytes = sum(member.file_size for member in archive.infolist())
                limits.check_expansion(file.path.stat().st_size, expanded_bytes, file.name)
                for member in archive.namelist():
                    if member.startswith("xl/worksheets/"):
                        _check_extent(archive.read(member), file.name)
        with CalamineWorkbook.from_path(file.path) as book:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {name: _filled_rows(book, name) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise RanklawError(
            f"{file.name} is not a readable spreadsheet ({first_line(error)}). "
            "Save it again without a password, or as CSV."
        ) from None
    return {name: rows for name, rows in sheets.items() if rows}


def _check_extent(sheet: bytes, name: str) -> None:
    """The reader takes memory for the whole rectangle up to the furthest cell."""
    cells = re.findall(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>', sheet)
    last_row = max((int(row) for _, row in cells), default=0)
    letters = max((column for column, _ in cells), key=lambda c: (len(c), c), default=b"")
    last_column = sum((letter - ord("@")) * 26**at for at, letter in enumerate(letters[::-1]))
    if last_row * last_column > len(cells) + limits.EMPTY_CELLS:
        raise RanklawError(
            f"{name} has cells as far out as column {letters.decode()} and row {last_row}, with "
            f"over {limits.EMPTY_CELLS:,} empty ones between. Delete the stray cells."
        )


def _filled_rows(book: CalamineWorkbook, name: str) -> _Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = enumerate(sheet.to_python(), (sheet.start or [0])[0] + 1)
    return [(number, cells) for number, cells in rows if any(str(cell).strip() for cell in cells)]


def _head(sheet: _Sheet) -> list[Row]:
    return [(number, list(map(str, cells))) for number, cells in sheet[:ROWS_TO_SEARCH]]


def _as_shown(cell: Any) -> Any:
    """A spreadsheet keeps 42 as a float."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return str(cell)
