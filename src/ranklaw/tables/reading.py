"""The steps from a user's source to a table with a row per run."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from os import PathLike

from ranklaw.errors import NothingSelectedError, RanklawError
from ranklaw.files.header import Expected, plain_name
from ranklaw.files.records import Record
from ranklaw.options.reading import Reading, StoreOrTable
from ranklaw.tables.axes import AxisTable
from ranklaw.tables.histories import evaluated_steps, without_idle_steps
from ranklaw.tables.layouts import from_chart, from_long, is_chart, is_long
from ranklaw.tables.lm_eval_results import from_lm_eval, is_lm_eval
from ranklaw.tables.roles import RESULTS, Roles
from ranklaw.tables.sources import source_records
from ranklaw.tables.table import Table
from ranklaw.tables.tidying import note_unfinished, with_blocks_filled, without_summaries


def as_runs(
    table: Table, measures: Collection[str], axis: str, checkpoints: bool, is_joint: bool
) -> Table:
    """A row for each run, or for each checkpoint if those are asked for."""
    if checkpoints and not table.has("step"):
        raise RanklawError(f"{table.name} has no steps, and so no checkpoints. Drop --checkpoints.")
    if table.has("step") and any(map(table.has, measures)):
        # Someone who writes out steps beside tokens, and asks for a law over both, means them all.
        is_written_out = not table.is_logged and plain_name(table.header_of("step")) == "step"
        is_over_steps = axis in ("step", "training_tokens", table.header_of("step"))
        keeps_all = checkpoints or is_over_steps or (is_joint and is_written_out)
        if table.is_logged or _has_several_steps(table):
            table = evaluated_steps(table, measures, keeps_all)
    note_unfinished(table)
    return table


def read_table(source: StoreOrTable, expected: Collection[str], reading: Reading) -> Table:
    """All its rows. `expected` names the columns by which to recognise the header."""
    roles, is_of_runs = Roles(expected, reading), set(RESULTS) <= set(expected)
    encoding, axis_table = reading.encoding, reading.axis_table
    marks = Expected([roles.headers.get(name, name) for name in expected])
    records, is_logged = _reshaped(source_records(source, marks, encoding, axis_table), roles)
    name = str(source) if isinstance(source, str | PathLike) else "the table"
    records = roles.narrowed(records)
    if is_of_runs:
        records = without_idle_steps(records, roles)
    table = Table(name, list(records), roles.headers, roles.seen, is_logged)
    if table.records and table.records[0].file and not table.has("model"):
        named = [row.with_cells({"model": row.file}) for row in table.records]
        table = replace(table, records=named)
    if not is_logged:
        table = without_summaries(with_blocks_filled(table))
    if axis_table is not None:
        table.require("model")
        rows = roles.narrowed(
            source_records(axis_table, Expected(["model", *marks.required]), encoding, None)
        )
        axes = Table("--axis-table", list(rows), {}, roles.seen)
        table = AxisTable(axes).joined(table)
    filled, headers = roles.filled(table.records)
    table = replace(table, records=filled, headers=headers)
    for role in headers:
        try:
            table.require(role)
        except NothingSelectedError as error:  # It was asked for, so a report may not go on.
            raise RanklawError(str(error)) from None
    return table


def _reshaped(records: Iterator[Record], roles: Roles) -> tuple[Iterator[Record], bool]:
    if (first := next(records, None)) is None:
        return records, False
    records = chain([first], records)
    if is_lm_eval(first):
        return iter(from_lm_eval(records)), True
    if is_chart(first):
        return from_chart(records), True
    if is_long(first):
        return from_long(records, roles.needs), True
    return records, bool(first.file)


def _has_several_steps(table: Table) -> bool:
    """Whether any run has. Rows of one name and one step may well be seeds."""
    runs = table.texts("model" if table.has("model") else "params")
    return len(set(zip(runs, table.texts("step"), strict=True))) > len(set(runs))
