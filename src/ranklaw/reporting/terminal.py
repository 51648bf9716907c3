"""Prints results. Everything goes through `Text`, so that no name is read as markup."""

import os
import re
import textwrap
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ranklaw.printable import printable
from ranklaw.questions import headline
from ranklaw.questions.inspect import Token
from ranklaw.reporting.shades import SHADES, shade_of
from ranklaw.reporting.tabulation import ShownTable, tabulate
from ranklaw.results import Results

_WIDTH = 80  # In a pipe, unless COLUMNS says otherwise.
_WIDEST_TEXT = 18
_GAP = 2
_RULED = box.Box("    \n    \n────\n    \n    \n    \n    \n    \n")


def show(results: Results[Any], is_full: bool) -> None:
    if results and isinstance(results[0], Token):
        _show_tokens(results)
    elif results:
        _show_table(tabulate(results, is_short=not is_full), headline(results), is_full)


def _show_table(table: ShownTable, sentence: str, is_full: bool) -> None:
    console = Console()
    width = console.width if console.is_terminal or "COLUMNS" in os.environ else _WIDTH

    def write(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    if sentence:
        write(_wrapped(printable(sentence), width) + "\n", "bold")
    write(_wrapped(f"{table.title}: {', '.join(table.labels)}".removesuffix(": "), width))
    table = table if is_full else _narrowed(table, width)
    write(_drawn(table, is_stacked=_span(_cells(table, is_stacked=False)) > width))
    if table.terms:
        write(_wrapped(" ".join(table.terms), width) + "\n", "dim")


def _wrapped(text: str, width: int) -> str:
    """At spaces only, so that a name stays whole."""
    return textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)


def _narrowed(table: ShownTable, width: int) -> ShownTable:
    """Without its last details, if even intervals below their values leave it too wide."""
    while _span(_cells(table, is_stacked=True)) > width and any(table.is_detail):
        table = table.without_column(max(n for n, is_one in enumerate(table.is_detail) if is_one))
    return table


def _cells(table: ShownTable, is_stacked: bool) -> list[list[str]]:
    """Each column, with its header first."""
    columns = [list(column) for column in zip(table.headers, *table.rows, strict=True)]
    if not is_stacked:
        return columns
    for column, is_numeric in zip(columns, table.is_numeric, strict=True):
        column[1:] = [
            re.sub(r" (?=\[)", "\n", cell) if is_numeric else _wrapped(cell, _WIDEST_TEXT)
            for cell in column[1:]
        ]
        column[0] = _wrapped(column[0], max(_width(column[1:]), 7))
    return columns


def _width(cells: list[str]) -> int:
    return max(cell_len(line) for cell in cells for line in cell.split("\n"))


def _span(columns: list[list[str]]) -> int:
    return sum(_width(column) + _GAP for column in columns) - _GAP


def _drawn(table: ShownTable, is_stacked: bool) -> str:
    columns = _cells(table, is_stacked)
    grid = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, 0, 0, _GAP - 1))
    for column, is_numeric in zip(columns, table.is_numeric, strict=True):
        grid.add_column(Text(column[0]), justify="right" if is_numeric else "left", no_wrap=True)
    for row in list(zip(*columns, strict=True))[1:]:
        grid.add_row(*map(Text, row))
    roomy = Console(width=_span(columns) + _GAP, color_system=None)
    with roomy.capture() as drawing:
        roomy.print(grid)
    return "".join(f"{line.rstrip()}\n" for line in drawing.get().splitlines())


def _show_tokens(tokens: Results[Token]) -> None:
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
