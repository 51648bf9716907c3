"""Results as tables for people to read, the same in the terminal and on the page."""

from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from ranklaw.questions import layout_of
from ranklaw.questions.columns import MISSING, Column
from ranklaw.results import Results


@dataclass(frozen=True)
class Table:
    title: str
    labels: list[str]  # What is the same in every row, and is no result.
    headers: list[str]
    rows: list[list[str]]
    is_numeric: list[bool]
    keys: int  # How many of the first columns say what a row is of.
    terms: list[str]

    @property
    def caption(self) -> str:
        return f"{self.title} ({', '.join(self.labels)})" if self.labels else self.title


def tabulate(results: Results[Any], extra: dict[Column, list[Any]] | None = None) -> Table:
    """Values carry their 95% interval in brackets. Columns that say nothing are left out."""
    title, columns = layout_of(results).title, layout_of(results).columns
    records = results.to_records()
    for column, values in (extra or {}).items():
        columns = [*columns, column]
        for record, value in zip(records, values, strict=True):
            record[column.key] = value
    shown, labels, terms = {}, [], []
    for column in columns:
        cells = [column.cell(record) for record in records]
        if set(cells) == {MISSING}:
            continue
        terms += [f"{column.header}: {column.meaning}."] if column.meaning else []
        if column.is_label and len(set(cells)) == 1:
            labels.append(f"{column.header} {cells[0]}")
        else:
            shown[column] = _without_owner(cells) if column.key == "model" else cells
    if any(" [" in cell for cells in shown.values() for cell in cells):
        terms.append("Brackets: 95% intervals.")
    return Table(
        title=title,
        labels=labels,
        headers=[column.header for column in shown],
        rows=[list(row) for row in zip(*shown.values(), strict=True)],
        is_numeric=[not any(isinstance(r[column.key], str) for r in records) for column in shown],
        keys=sum(column.is_label or column.is_key for column in shown),
        terms=terms,
    )


def _without_owner(names: list[str]) -> list[str]:
    """Without the owner or the folder, where that leaves the names as distinct as they were."""
    short = [name.rpartition("/")[2] for name in names]
    if len(set(short)) == len(set(names)) and all(short):
        return short
    shared = len(commonprefix(names).rpartition("/")[0])
    return [name[shared + 1 :] if shared else name for name in names]
