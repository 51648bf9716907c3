"""CSV and TSV, with whatever delimiter, title and empty rows a spreadsheet left in them."""

import csv
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from ranklaw.errors import RanklawError, note
from ranklaw.files import limits
from ranklaw.files.decoding import File

_DELIMITERS = ",;\t|"
_ROWS_TO_SEARCH = 20


def plain_name(name: str) -> str:
    """A field's name, less the differences of case and spacing that people do not mean."""
    return "_".join(name.casefold().replace("-", " ").split())


def read_rows(file: File, expected: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line number. The header is the first row to name an `expected` column."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_CHARACTERS))
    delimiter, rows_above = _find_header(file, {plain_name(name) for name in expected})
    _, header = next(islice(_parse(file, delimiter), rows_above, None), (0, []))
    # Spaces that follow every delimiter of the header are layout, not part of the text.
    is_spaced = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    rows = islice(
        _parse(file, delimiter, strict=True, skipinitialspace=is_spaced), rows_above, None
    )
    header_line, header = next(rows, (0, []))
    if rows_above:
        note(f"{file.name}: the header is on line {header_line}; what is above it was skipped.")
    header = [name.strip() for name in header]
    named = [plain_name(name) for name in header if name]
    if repeated := [name for name in named if named.count(name) > 1]:
        raise RanklawError(f"{file.name} has two columns named {repeated[0]!r}. Rename one.")
    for line, cells in rows:
        if any(header[len(cells) :]) or any(cells[len(header) :]):
            raise RanklawError(
                f"{file.name}, line {line} has {len(cells)} cells, but the header has "
                f"{len(header)}. Complete the row, and quote cells that contain {delimiter!r}."
            )
        yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _find_header(file: File, expected: set[str]) -> tuple[str, int]:
    """The delimiter, and the number of rows above the header."""
    delimiters = "\t,;|" if file.bare_name.suffix.lower() == ".tsv" else _DELIMITERS
    candidates = []
    for delimiter in delimiters:
        rows = [cells for _, cells in islice(_parse(file, delimiter), _ROWS_TO_SEARCH)]
        widths = [len(cells) for cells in rows]
        for index, cells in enumerate(rows):
            names_expected = any(plain_name(cell) in expected for cell in cells)
            fits_next_row = len(cells) > 1 and all(cells) and len(cells) in widths[index + 1 :][:1]
            if names_expected or fits_next_row:
                candidates.append(((names_expected, -index, len(cells)), delimiter, index))
    _, delimiter, index = max(candidates, key=lambda c: c[0], default=(None, delimiters[0], 0))
    return delimiter, index


def _parse(file: File, delimiter: str, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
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
