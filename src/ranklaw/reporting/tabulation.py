"""Results as tables for people to read, the same in the terminal, in Markdown and on the page."""

from dataclasses import dataclass, field, replace
from os.path import commonprefix
from typing import Any

from ranklaw.grouping import grouped
from ranklaw.models.names import last_part
from ranklaw.quantities import counted
from ranklaw.questions import display_of
from ranklaw.questions.common.columns import MISSING, Column, is_a_share, key
from ranklaw.results import Results

_LONG, _SHORT = 20, 16  # Rows. A table of more than the first is cut to at most the second.
_OF_EACH_VERDICT = 6
_TELLING_APART = ("dtype", "family", "step", "stride", "folder")


@dataclass(frozen=True)
class ShownTable:
    title: str
    labels: list[str]  # What is the same in every row, and is no result.
    columns: list[Column]
    rows: list[list[str]]
    is_numeric: list[bool]
    hidden_rows: int
    hidden_columns: list[str] = field(default_factory=list)

    @property
    def caption(self) -> str:
        return f"{self.title} ({', '.join(self.labels)})" if self.labels else self.title

    @property
    def headers(self) -> list[str]:
        return [column.header for column in self.columns]

    @property
    def is_detail(self) -> list[bool]:
        return [column.is_detail for column in self.columns]

    @property
    def terms(self) -> list[str]:
        terms = [f"{column.header}: {column.meaning}." for column in self.columns if column.meaning]
        if any(" [" in cell for row in self.rows for cell in row):
            terms.append("Brackets: 95% intervals.")
        hidden = [counted(self.hidden_rows, "more row")] if self.hidden_rows else []
        if self.hidden_columns:
            count = counted(len(self.hidden_columns), "more column")
            hidden.append(f"{count} ({', '.join(self.hidden_columns)})")
        if hidden:
            terms.append(f"--full or --json gives {' and '.join(hidden)}.")
        return terms

    def without_column(self, index: int) -> "ShownTable":
        def rest(items: list[Any]) -> list[Any]:
            return items[:index] + items[index + 1 :]

        hidden = [self.headers[index], *self.hidden_columns]
        rows, is_numeric = list(map(rest, self.rows)), rest(self.is_numeric)
        return replace(
            self,
            columns=rest(self.columns),
            rows=rows,
            is_numeric=is_numeric,
            hidden_columns=hidden,
        )


def tabulate(
    results: Results[Any], extra: dict[Column, list[Any]] | None = None, is_short: bool = False
) -> ShownTable:
    """Values carry their 95% interval in brackets. Columns that say nothing are left out."""
    display, count = display_of(results), len(results)
    if is_short and count > _LONG:
        results = display.essential(results)
        results = _first_with_both_verdicts(results) if len(results) > _LONG else results
    records, columns = results.to_records(), list(display.columns)
    for column, values in (extra or {}).items():
        columns.append(column)
        for record, value in zip(records, values, strict=True):
            record[column.key] = value
    shown, labels = {}, []
    for column in _told_apart(columns, records):
        if column.in_points and any(map(is_a_share, records)):
            column = replace(column, meaning="in points, for a metric in percent")
        cells = [column.cell(record) for record in records]
        is_constant = len(set(cells)) == 1 and cells[0] != MISSING and " [" not in cells[0]
        if column.is_label and is_constant:
            labels.append(f"{column.header} {cells[0]}")
        elif set(cells) != {MISSING}:
            shown[column] = _without_owner(cells) if column.key == "model" else cells
    by = getattr(results[0], "by", None)
    return ShownTable(
        title=display.title + (f", by {by}" if by else ""),
        labels=labels,
        columns=list(shown),
        rows=[list(row) for row in zip(*shown.values(), strict=True)],
        is_numeric=[not any(isinstance(r[column.key], str) for r in records) for column in shown],
        hidden_rows=count - len(records),
    )


def _first_with_both_verdicts(rows: Results[Any]) -> Results[Any]:
    """However many rows are better, some of the worse ones show, and the other way round."""
    verdicts = [getattr(row, "standing", None) or getattr(row, "verdict", None) for row in rows]
    clear = [[n for n, own in enumerate(verdicts) if own == word] for word in ("worse", "better")]
    chosen = dict.fromkeys(
        [*clear[0][:_OF_EACH_VERDICT], *clear[1][:_OF_EACH_VERDICT], *range(_SHORT)]
    )
    return Results(rows[n] for n in sorted(list(chosen)[:_SHORT]))


def _told_apart(columns: list[Column], records: list[dict[str, Any]]) -> list[Column]:
    """With one more column, where rows of different things would otherwise read the same."""
    keys = [column for column in columns if column.is_key or column.is_label]
    alike = grouped(records, lambda record: tuple(column.cell(record) for column in keys))
    for name in _TELLING_APART:
        if any(len({record.get(name) for record in own}) > 1 for own in alike.values()):
            is_shown = any(column.key == name for column in columns)
            return (
                columns if is_shown else [*columns[: len(keys)], key(name), *columns[len(keys) :]]
            )
    return columns


def _without_owner(names: list[str]) -> list[str]:
    """Without the owner or the folder, where that leaves the names as distinct as they were."""
    short = [last_part(name) for name in names]
    if len(set(short)) == len(set(names)) and all(short):
        return short
    shared = len(commonprefix(names).rpartition("/")[0])
    return [name[shared + 1 :] if shared else name for name in names]
