"""What people do to a table for the eye, and what a fit must not take for runs."""

import math
import re
from dataclasses import replace
from itertools import pairwise

from ranklaw.errors import listing, note
from ranklaw.tables.roles import RESULTS
from ranklaw.tables.table import Table

_SUMMARY = re.compile(
    r"(sub-?|.+ )?totals?|.+ average|sum|average|avg\.?|mean|median|overall|std(ev)?",
    re.IGNORECASE,
)
_UNFINISHED = {"crashed", "failed", "killed", "running", "preempted"}


def with_blocks_filled(table: Table) -> Table:
    """Merged cells, and pandas' indexes, name a family or a corpus once for a block of rows."""
    for role in filter(table.has, ["family", "corpus"]):
        header = table.header_of(role)
        names = [str(record.get(header) or "").strip() for record in table.records]
        is_named_twice = any(name and name == after for name, after in pairwise(names))
        if not (names and names[0]) or all(names) or is_named_twice:
            continue
        records, block = [], ""
        for record, name in zip(table.records, names, strict=True):
            block = name or block
            records.append(record.with_cells({header: block}))
        note(f"{table.name}: a row with no {role} is taken to have that of the row above it.")
        table = replace(table, records=records)
    return table


def without_summaries(table: Table) -> Table:
    """Leaves out rows such as Total and Average."""
    labels = zip(table.texts("model"), table.texts("params"), strict=True)
    is_summary = [any(_SUMMARY.fullmatch(text.rstrip(":")) for text in pair) for pair in labels]
    if len(table.records) > 2 and not is_summary[-1]:
        is_summary[-1] = _last_is_labelled(table) or (not any(is_summary) and _last_sums_up(table))
    if not any(is_summary):
        return table
    rows = list(zip(table.records, is_summary, strict=True))
    places = [record.place.removeprefix(f"{table.name}, ") for record, is_one in rows if is_one]
    note(f"{table.name}: left out {listing(places)}, which sums up other rows and is no run.")
    return replace(table, records=[record for record, is_one in rows if not is_one])


def _last_is_labelled(table: Table) -> bool:
    """A label that other rows have too is a setting, as in pooling = mean."""
    *others, last = table.records
    return any(
        _SUMMARY.fullmatch(str(cell).strip(": ")) and all(row.get(header) != cell for row in others)
        for header, cell in last.values.items()
    )


def _last_sums_up(table: Table) -> bool:
    def sums_up(column: str) -> bool:
        *others, last = table.numbers(column)
        known = [number for number in others if number is not None]
        total = sum(known)
        return len(known) > 2 and any(
            math.isclose(last or 0, summary, rel_tol=1e-3)
            for summary in (total, total / len(known))
        )

    return not table.texts("model")[-1] and sums_up("params") and any(map(sums_up, RESULTS))


def note_unfinished(table: Table) -> None:
    states = zip(table.records, table.texts("state"), strict=True)
    places = [
        f"{record.place.removeprefix(f'{table.name}, ')} ({state})"
        for record, state in states
        if state.lower() in _UNFINISHED
    ]
    if places:
        note(
            f"{table.name}: runs that did not finish count like the others: {listing(places)}. "
            f"To leave them out, add --where '{table.header_of('state')}==finished'."
        )
