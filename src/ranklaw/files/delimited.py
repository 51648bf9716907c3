"""CSV and TSV, with whatever delimiter, title and empty rows a spreadsheet left in them."""

import csv
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ranklaw.errors import RanklawError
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


def read_rows(file: File, expected: Expected) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row below the header, with its line number."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_CHARACTERS))
    delimiters = "\t,;|" if file.bare_name.suffix.lower() == ".tsv" else ",;\t|"
    heads = {d: list(islice(_parse(file, d), ROWS_TO_SEARCH)) for d in delimiters}
    if not (heads := {delimiter: rows for delimiter, rows in heads.items() if rows}):
        return
    delimiter = max(heads, key=lambda delimiter: _merit(heads[delimiter], expected))
    rows_above = header_index(heads[delimiter], expected)
    header_line, header = heads[delimiter][rows_above]
    if rows_above:
        note_skipped_title(file.name, header_line)
    # Spaces that follow every delimiter of the header are layout, not part of the text.
    is_spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    dialect: dict[str, Any] = {"strict": True, "skipinitialspace": is_spaced}
    if delimiter == "\t" and _has_literal_quotes(file, rows_above, len(header)):
        dialect["quoting"] = csv.QUOTE_NONE
    rows = islice(_parse(file, delimiter, **dialect), rows_above, None)
    header = [name.strip() for name in next(rows)[1]]
    ambiguous = ambiguous_columns(header, file.name)
    for line, cells in rows:
        if any(header[len(cells) :]) or any(cells[len(header) :]):
            raise RanklawError(
                f"{file.name}, line {line} has {len(cells)} cells, but the header has "
                f"{len(header)}. Complete the row, and quote cells that contain {delimiter!r}."
            )
        values = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        yield line, values | ambiguous


def _merit(rows: list[Row], expected: Expected) -> tuple[bool, bool, float, int]:
    """How much these rows look like a table. The right delimiter has the most merit."""
    header, *body = (cells for _, cells in rows[header_index(rows, expected) :])
    fitting = sum(len(cells) == len(header) for cells in body) / max(len(body), 1)
    return expected.occur_in(header), len(header) > 1, fitting, len(header)


def _has_literal_quotes(file: File, rows_above: int, width: int) -> bool:
    """Spreadsheets quote the cells of a TSV, and most other programs do not."""
    lines = 0
    for _, cells in islice(_parse(file, "\t", quoting=csv.QUOTE_NONE), rows_above, None):
        if len(cells) != width:
            return False
        lines += 1
    try:
        rows = sum(1 for _ in islice(_parse(file, "\t", strict=True), rows_above, None))
    except RanklawError:
        return True
    if rows < lines and width == 1:
        raise RanklawError(
            f"{file.name}: quotation marks may join its {lines - 1} lines into {rows - 1} rows. "
            "If they do, save it as CSV. If each line is a document, read it with --format text "
            "--document-per line."
        )
    return rows < lines


def _parse(file: File, delimiter: str, **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(file.lines(), delimiter=delimiter, **dialect)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise RanklawError(
            f"{file.name}, line {line} is malformed ({error}). "
            "Quote the whole cell, and double the quotes inside it."
        ) from None
