"""Prints results. Everything goes through `Text`, so that no name is read as markup."""

from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ranklaw.analysis.measures.inspection import Token
from ranklaw.analysis.results import Results
from ranklaw.printable import printable
from ranklaw.reporting.layouts import tabulate
from ranklaw.reporting.shades import SHADES, shade_of


def show(results: Results[Any]) -> None:
    if results and isinstance(results[0], Token):
        _show_tokens(results)
    elif results:
        _show_table(results)


def _show_table(results: Results[Any]) -> None:
    content, console = tabulate(results), Console()
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header, is_numeric in zip(content.headers, content.is_numeric, strict=True):
        table.add_column(Text(header), justify="right" if is_numeric else "left", overflow="fold")
    for row in content.rows:
        table.add_row(*map(Text, row))
    # Rich would sooner cut a number than overflow, so give it all the room that it needs.
    columns = list(zip(content.headers, *content.rows, strict=True))
    unbroken = [
        max(cell_len(word) for cell in cells for word in cell.split() or [""]) for cells in columns
    ]
    for column, width in zip(table.columns, unbroken, strict=True):
        column.min_width = width
    if not console.is_terminal:
        console.width = 10_000
    console.print(Text(content.caption, "bold"), soft_wrap=True)
    console.print(table, "", crop=False)


def _show_tokens(tokens: Results[Token]) -> None:
    """A missed token is followed by its rank and the model's choice, so no colour is needed."""
    first, text = tokens[0], Text()
    for token in tokens:
        style = "" if token.rank is None else f"black on {shade_of(token.rank).background}"
        text.append(printable(token.text, keep="\n\t"), style + " underline" * token.is_answer)
        if token.rank is not None and token.rank > 1:
            text.append(f"⟨{token.rank}:{printable(token.top_text or '')}⟩", "dim")
    legend = Text(" ").join(Text(s.label, f"black on {s.background}") for s in SHADES)
    title = printable(f"{first.model} on {first.corpus}, document {first.document_id}")
    key = legend + Text("  ⟨rank:the model's first choice⟩", "dim")
    Console().print(Text(title, "bold"), key, Text(), text, sep="\n", soft_wrap=True)
