"""--axis-table: what a user knows of each model, such as its size."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ranklaw.errors import RanklawError
from ranklaw.models.catalog import expand_models
from ranklaw.tables.roles import FILE, PLACE
from ranklaw.tables.table import Table

# Where a part of a name may begin and end: 4b is no part of 1.4b or of 14b.
_START = re.compile(r"(?<![a-z0-9])(?<!\d\.)")
_END = re.compile(r"(?![a-z0-9]|\.\d)")


class AxisTable:
    def __init__(self, table: Table) -> None:
        table.require("model")
        self.table = table
        self._facts = table.rows.drop(columns=[PLACE, FILE, "model"]).reset_index(drop=True)
        self._rows: dict[str, list[int]] = {}
        for index, name in enumerate(table.texts("model")):
            for model in {name, *expand_models(name)} - {""}:
                self._rows.setdefault(model.casefold(), []).append(index)

    def row_of(self, model: str) -> int:
        """The row with the model's name, or else with the longest part of it: 190M for 190M-2xC."""
        name = model.casefold()
        names = [name] if name in self._rows else [p for p in _parts(name) if p in self._rows]
        if not names:
            raise RanklawError(f"--axis-table has no row for the model {model}. Add one.")
        longest = max(names, key=len)
        fitting = [part for part in names if part == longest or part not in longest]
        rows = [row for part in fitting for row in self._rows[part]]
        if len(rows) > 1 and len(self._facts.iloc[rows].drop_duplicates()) > 1:
            raise RanklawError(
                f"--axis-table has several rows that fit {model}. Give it one, with its full name."
            )
        return rows[0]

    def size(self, model: str, column: str) -> float:
        return float(self.table.sizes(column)[self.row_of(model)])

    def facts(self, model: str) -> dict[str, Any]:
        """The cells of its row that are not empty."""
        return {str(h): cell for h, cell in self._facts.iloc[self.row_of(model)].dropna().items()}

    def joined(self, table: Table) -> Table:
        """`table` with these columns too, which take the place of any that it has."""
        which, models = table.rows["model"].fillna("").factorize()
        rows = np.array([self.row_of(model) for model in models], int)[which]
        facts = self._facts.iloc[rows].set_axis(table.rows.index)
        headers = {role: self.table.headers.get(role, role) for role in facts}
        joined = table.rows.assign(**{column: facts[column] for column in facts})
        return replace(table, rows=joined, headers={**table.headers, **headers})


def _parts(name: str) -> Iterator[str]:
    starts, ends = ([edge.start() for edge in edges.finditer(name)] for edges in (_START, _END))
    return (name[start:end] for start, end in product(starts, ends) if start < end)
