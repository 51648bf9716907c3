"""Finds the header of a table that people made, below any title."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from ranklaw.errors import RanklawError, note

ROWS_TO_SEARCH = 20

Row = tuple[int, list[str]]  # The line number, and the cells.


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A field's name, less the differences of case and spacing that people do not mean."""
    return "_".join(name.casefold().replace("-", " ").split())


def words_of(header: str) -> set[str]:
    """As in eval/loss, eval_loss and evalLoss."""
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))


@dataclass(frozen=True)
class Expected:
    """The names by which to know a header."""

    required: Collection[str] = ()  # Any one of these marks it.
    customary: Collection[str] = ()  # These are ordinary words, which a cell may hold too.

    def occur_in(self, cells: list[str]) -> bool:
        return bool(_names(cells) & _names([*self.required, *self.customary]))

    def fit(self, cells: list[str]) -> tuple[bool, int, int]:
        """Orders headers: all required names, then some, then the most customary one."""
        names, required = _names(cells), _names(self.required)
        usual = [len(self.customary) - n for n, name in enumerate(self.customary) if name in names]
        return required <= names, min(len(required & names), 2), 0 if required else max([0, *usual])

    def mark(self, cells: list[str]) -> bool:
        names = _names(cells)
        is_customary = len(names) > 1 and names <= _names(self.customary)
        return is_customary or bool(names & _names(self.required))


@dataclass(frozen=True)
class Ambiguous:
    """Stands for the cells of columns that share a name. Only using them is an error."""

    place: str
    name: str

    def error(self) -> RanklawError:
        return RanklawError(f"{self.place} has two columns named {self.name!r}. Rename one.")


def header_index(rows: Sequence[Row], expected: Expected) -> int:
    """The row that the expected names mark, or else the first that is no title."""
    for index, (_, cells) in enumerate(rows):
        if expected.mark(cells):
            return index
    best_fit = max((expected.fit(cells) for _, cells in rows), default=None)
    # A title may itself be a customary name, such as "Title", above a header with a better one.
    is_named = [expected.occur_in(cells) and expected.fit(cells) == best_fit for _, cells in rows]
    # Lone cells above a header with such a name are a title, even where a footnote hides the shape.
    first_wide = next((index for index, (_, cells) in enumerate(rows) if len(cells) > 1), 0)
    for index in range(len(rows)):
        is_above_header = index < first_wide and is_named[first_wide]
        if is_named[index] or not (is_above_header or _is_title(rows[index:])):
            return index
    return 0


def ambiguous_columns(header: list[str], place: str) -> dict[str, Ambiguous]:
    names = [plain_name(name) for name in header]
    return {
        name: Ambiguous(place, name)
        for name in header
        if name and names.count(plain_name(name)) > 1
    }


def note_skipped_title(place: str, header_line: int) -> None:
    note(f"{place}: the header is on line {header_line}; what is above it was skipped.")


def _is_title(rows: Sequence[Row]) -> bool:
    """Whether the first row is set off from a table below it, by its width or by a gap."""
    if len(rows) < 3:
        return False
    (first_line, first), (second_line, second), (third_line, _) = rows[:3]
    width = len(rows[-1][1])
    table = [cells for _, cells in rows[1:] if len(cells) == width]
    if width == 1 or [cells for _, cells in rows[-len(table) :]] != table or len(table) < 2:
        return False
    is_set_off = second_line > first_line + 1 and third_line == second_line + 1
    return _extent(first) < _extent(table[0]) or (is_set_off and all(second))


def _extent(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells) if cell.strip()) + 1


def _names(cells: Collection[str]) -> set[str]:
    return {plain_name(cell) for cell in cells} - {""}
