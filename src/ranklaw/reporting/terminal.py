"""Prints results. Everything goes through `Text`, so that no name is read as markup."""

import os
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from ranklaw.printable import printable
from ranklaw.questions import headline, layout_of
from ranklaw.reporting.shades import SHADES, shade_of
from ranklaw.reporting.tabulation import Table, tabulate
from ranklaw.results import Results

_WIDTH = 80  # In a pipe, unless COLUMNS says otherwise.
_WIDEST_TEXT = 26
_GAP = "  "


@dataclass(frozen=True)
class _Column:
    cells: list[list[str]]  # The lines of its header, then of each cell.
    is_numeric: bool

    @cached_property
    def width(self) -> int:
        return max(cell_len(line) for lines in self.cells for line in lines)

    def line(self, row: int, line: int, height: int) -> str:
        """A header stands at the bottom of its row, and a cell at the top."""
        blanks = [""] * (height - len(self.cells[row]))
        text = (self.cells[row] + blanks if row else blanks + self.cells[row])[line]
        padding = " " * (self.width - cell_len(text))
        return padding + text if self.is_numeric else text + padding


def show(results: Results[Any]) -> None:
    if results and layout_of(results).row == "Token":
        _show_tokens(results)
    elif results:
        _show_table(results)


def _show_table(results: Results[Any]) -> None:
    table, console = tabulate(results), Console()
    width = console.width if console.is_terminal or "COLUMNS" in os.environ else _WIDTH

    def write(lines: list[str], style: str = "") -> None:
        console.print(Text("\n".join(lines), style), soft_wrap=True)

    if sentence := headline(results):
        write([*_filled(printable(sentence).split(" "), width), ""], "bold")
    labels = [f"{label}," for label in table.labels[:-1]] + table.labels[-1:]
    write(_filled([f"{table.title}:" if labels else table.title, *labels], width))
    write(list(_lines(table, width)))
    if table.terms:
        write([*_filled(table.terms, width), ""], "dim")


def _filled(phrases: list[str], width: int) -> list[str]:
    """Lines that break between phrases, and within one only if it is too long on its own."""
    lines: list[str] = []
    for phrase in (part for whole in phrases for part in chop_cells(whole, width)):
        if lines and cell_len(f"{lines[-1]} {phrase}") <= width:
            lines[-1] += f" {phrase}"
        else:
            lines.append(phrase)
    return lines


def _lines(table: Table, width: int) -> Iterator[str]:
    """Where it is too wide, intervals go below their values, and then columns to a next table."""
    count = len(table.headers)
    columns = [_column(table, index, stacked=False) for index in range(count)]
    if _span(columns) > width:
        columns = [_column(table, index, stacked=True) for index in range(count)]
    keys = list(range(table.keys))
    while keys and _span([columns[index] for index in keys]) > width - _WIDEST_TEXT:
        keys.pop()
    parts = [list(keys)]
    for index in range(len(keys), count):
        if _span([columns[other] for other in [*parts[-1], index]]) > width:
            parts.append(list(keys))
        parts[-1].append(index)
    for part in parts:
        chosen = [columns[index] for index in part]
        yield from _row(chosen, 0)
        yield "─" * _span(chosen)
        for row in range(len(table.rows)):
            yield from _row(chosen, row + 1)
        yield ""


def _column(table: Table, index: int, stacked: bool) -> _Column:
    cells = [row[index] for row in table.rows]
    if not stacked:
        return _Column([[text] for text in (table.headers[index], *cells)], table.is_numeric[index])
    if table.is_numeric[index]:
        split = [cell.replace(" [", "\n[").split("\n") for cell in cells]
    else:
        split = [chop_cells(cell, _WIDEST_TEXT) or [""] for cell in cells]
    room = max(cell_len(line) for lines in split for line in lines)
    header = textwrap.wrap(table.headers[index], max(room, 7), break_long_words=False)
    return _Column([header, *split], table.is_numeric[index])


def _row(columns: list[_Column], row: int) -> Iterator[str]:
    height = max(len(column.cells[row]) for column in columns)
    for line in range(height):
        yield _GAP.join(column.line(row, line, height) for column in columns).rstrip()


def _span(columns: list[_Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns) - len(_GAP)


def _show_tokens(tokens: Results[Any]) -> None:
    """A missed token is followed by its rank and the model's choice, so no colour is needed."""
    first, text = tokens[0], Text()
    for token in tokens:
        style = "" if token.rank is None else f"black on {shade_of(token.rank).background}"
        if token.is_answer:
            style += " underline"
        text.append(printable(token.text, keep="\n\t"), style)
        if token.rank is not None and token.rank > 1:
            text.append(f"⟨{token.rank}:{printable(token.top_text or '')}⟩", "dim")
    legend = Text(" ").join(Text(s.label, f"black on {s.background}") for s in SHADES)
    ranks = [token.rank for token in tokens if token.rank is not None]
    title = printable(
        f"{first.model} ranks {ranks.count(1)} of {len(ranks)} tokens first, in document "
        f"{first.document_id} of {first.corpus}."
    )
    key = legend + Text("  ⟨rank:the model's first choice⟩", "dim")
    Console().print(Text(title, "bold"), key, Text(), text, sep="\n", soft_wrap=True)
