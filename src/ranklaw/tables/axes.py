"""--axis-table: what a user knows of each model, such as its size."""

import re
from dataclasses import replace

from ranklaw.errors import RanklawError
from ranklaw.models.catalog import expand_models
from ranklaw.tables.table import Table


class AxisTable:
    def __init__(self, table: Table) -> None:
        table.require("model")
        self.table = table
        self._rows: dict[str, list[int]] = {}
        for index, name in enumerate(table.texts("model")):
            for model in {name, *expand_models(name)} - {""}:
                self._rows.setdefault(model.casefold(), []).append(index)

    def row_of(self, model: str) -> int:
        """The row with the model's name, or else with the longest part of it: 190M for 190M-2xC."""
        name = model.casefold()
        names = (
            [name] if name in self._rows else [part for part in self._rows if _is_part(part, name)]
        )
        if not names:
            raise RanklawError(f"--axis-table has no row for the model {model}. Add one.")
        longest = max(names, key=len)
        rows = [
            row
            for part in names
            if part == longest or part not in longest
            for row in self._rows[part]
        ]
        if any(
            self.table.records[row].values != self.table.records[rows[0]].values for row in rows
        ):
            raise RanklawError(
                f"--axis-table has several rows that fit {model}. Give it one, with its full name."
            )
        return rows[0]

    def value(self, model: str, column: str) -> float:
        return self.table.sizes(column)[self.row_of(model)]

    def joined(self, table: Table) -> Table:
        """`table` with these columns too, which take the place of any that it has."""
        models, name_column = table.texts("model"), self.table.header_of("model")
        known = {}
        for model in set(models):
            cells = self.table.records[self.row_of(model)].values.items()
            known[model] = {table.header_of(h): cell for h, cell in cells if h != name_column}
        records = [
            record.with_cells(known[model])
            for record, model in zip(table.records, models, strict=True)
        ]
        return replace(table, records=records)


def _is_part(part: str, name: str) -> bool:
    """4b is no part of 1.4b or of 14b."""
    return bool(re.search(rf"(?<![a-z0-9])(?<!\d\.){re.escape(part)}(?![a-z0-9]|\.\d)", name))
