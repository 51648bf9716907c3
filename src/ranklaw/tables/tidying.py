"""What people do to a table for the eye, and what a fit must not take for runs."""

import math
import re

import numpy as np
import pandas as pd

from ranklaw.errors import RanklawError, collected_notes, listing, note
from ranklaw.tables.roles import RESULTS
from ranklaw.tables.table import Table

_SUMMARY = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|sum|average|avg\.?|mean|median|std(ev)?)|overall",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r".+ (total|average)", re.IGNORECASE)  # It may as well be a run's name.


def with_blocks_filled(table: Table) -> Table:
    """Merged cells, and pandas' indexes, name a family or a corpus once for a block of rows."""
    for role in filter(table.has, ["family", "corpus"]):
        names = table.rows[role]
        is_named_twice = (names == names.shift()).any()
        if names.hasnans and names.head(1).notna().any() and not is_named_twice:
            note(f"{table.name}: a row with no {role} is taken to have that of the row above it.")
            table = table.with_rows(table.rows.assign(**{role: names.ffill()}))
    return table


def without_summaries(table: Table) -> Table:
    """Leaves out rows such as Total and Average."""
    is_summary = np.zeros(len(table.rows), bool)
    for role in filter(table.has, ["model", "params"]):
        labels = table.rows[role].fillna("").str.rstrip(":")
        is_summary |= labels.isin(list(filter(_SUMMARY.fullmatch, labels.unique()))).to_numpy()
        for row in np.flatnonzero(labels.isin(list(filter(_SUBTOTAL.fullmatch, labels.unique())))):
            is_summary[row] = role == "params" or _sums_up(table, int(row), is_summary, fewest=1)
    if len(is_summary) > 2 and not is_summary[-1]:
        is_bare = not is_summary.any() and not table.texts("model")[-1]
        is_summary[-1] = _last_is_labelled(table.rows) or (
            is_bare and _sums_up(table, len(is_summary) - 1, is_summary, fewest=3)
        )
    if not is_summary.any():
        return table
    places = listing(table.places(table.rows[is_summary]))
    note(f"{table.name}: left out {places}, which sums up other rows and is no run.")
    return table.with_rows(table.rows[~is_summary])


def _last_is_labelled(rows: pd.DataFrame) -> bool:
    """A label that other rows have too is a setting, as in pooling = mean."""
    return any(
        _SUMMARY.fullmatch(str(cell).strip(": ")) and (rows[column] == cell).sum() == 1
        for column, cell in rows.iloc[-1].items()
    )


def _sums_up(table: Table, row: int, is_summary: np.ndarray, fewest: int) -> bool:
    """Whether it is the sum or the mean of the rows above it, back to the last summary."""
    start = int(np.flatnonzero(is_summary[:row]).max(initial=-1)) + 1
    block = table.with_rows(table.rows.iloc[start : row + 1])

    def does_in(column: str) -> bool:
        try:
            with collected_notes():
                numbers = block.numbers(column)
        except RanklawError:
            return False
        known = numbers[:-1][np.isfinite(numbers[:-1])]
        return len(known) >= fewest and any(
            math.isclose(numbers[-1], summary, rel_tol=1e-3)
            for summary in (known.sum(), known.mean())
        )

    has_size = table.has("params") and bool(block.texts("params")[-1])
    return (does_in("params") if has_size else fewest == 1) and any(map(does_in, RESULTS))
