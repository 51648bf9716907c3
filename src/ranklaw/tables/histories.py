"""A run's history has a row for each step, of which a law over size wants the last."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

from ranklaw.errors import listing, note
from ranklaw.files.records import Record
from ranklaw.tables.roles import RESULTS, Roles
from ranklaw.tables.table import Table, is_blank

_IDENTITY = ("model", "family", "seed", "corpus", "k")


def without_idle_steps(records: Iterable[Record], roles: Roles) -> Iterator[Record]:
    """Most of a long history is steps with no result. Each run's first stays, to name the run."""

    @lru_cache(64)
    def columns(headers: tuple[str, ...]) -> list[list[str]]:
        kinds = ["step"], ["model", "params", "family"], RESULTS
        return [[header for header in headers if roles.plays(header, kind)] for kind in kinds]

    runs, evaluated_step = set(), None
    waiting: list[Record] = []  # Rows of the step at hand, whose result may yet come.
    waiting_step = None
    for record in records:
        row = record.values
        steps, names, results = columns(tuple(row))
        step, run = (
            [row[header] for header in steps],
            (record.file, *[str(row[name]) for name in names]),
        )
        if step != waiting_step:
            waiting, waiting_step = [], step
        waiting.append(record)
        if not all(is_blank(row[header]) for header in results):
            evaluated_step = step
        if not steps or step == evaluated_step or run not in runs:
            runs.add(run)
            yield from waiting
            waiting = []


def evaluated_steps(table: Table, measures: Collection[str], keep_all: bool) -> Table:
    """One row for each step with a result, or for each run's last such step."""
    results = [table.header_of(name) for name in measures if table.has(name)]
    identity = [name for name in _IDENTITY if table.has(name)]
    if not table.has("model"):
        identity.append("params")
    runs: dict[tuple[str, ...], dict[float | None, list[Record]]] = {}
    for record, step, *run in zip(
        table.records, table.numbers("step"), *map(table.texts, identity), strict=True
    ):
        runs.setdefault((record.file, *run), {}).setdefault(step, []).append(record)

    def has_result(record: Record) -> bool:
        return not all(is_blank(record.get(header)) for header in results)

    kept, repeated, has_earlier = [], [], False
    for steps in runs.values():
        kept += steps.pop(None, [])
        evaluated = [steps[step] for step in sorted(steps) if any(map(has_result, steps[step]))]  # type: ignore[type-var]
        has_earlier |= len(evaluated) > 1
        chosen = evaluated if keep_all else evaluated[-1:]
        repeated += [rows[-1].place for rows in chosen if _disagree(rows, results)]
        # A run with no result at all stays, to be named among the rows that are skipped.
        kept += map(_merged, chosen or list(steps.values())[-1:])
    if repeated:
        note(
            f"{table.name}: a step was logged more than once, and only the last counts "
            f"({listing(repeated)}). If those are different runs, name them with "
            "--column model=HEADER."
        )
    if has_earlier and not keep_all:
        note(f"{table.name}: each run gives its last evaluated step. For all, add --checkpoints.")
    return replace(table, records=kept)


def _disagree(rows: list[Record], results: list[str]) -> bool:
    cells = (
        {str(row.get(header)) for row in rows if not is_blank(row.get(header))}
        for header in results
    )
    return len(rows) > 1 and any(len(distinct) > 1 for distinct in cells)


def _merged(rows: list[Record]) -> Record:
    """A trainer may log the results and the token count of one step on different rows."""
    filled = {name: cell for row in rows for name, cell in row.values.items() if not is_blank(cell)}
    return rows[-1].with_cells(filled)
