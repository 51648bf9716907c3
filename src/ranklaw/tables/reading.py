"""The steps from a user's source to a table with a row per run."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any

from ranklaw.errors import NothingSelectedError, RanklawError
from ranklaw.files.header import Expected, plain_name
from ranklaw.files.records import Record
from ranklaw.opened import once, unwrapped
from ranklaw.options.series import AxisOptions, TableOptions
from ranklaw.tables.axes import AxisTable
from ranklaw.tables.histories import evaluated_steps, without_idle_steps
from ranklaw.tables.layouts import from_chart, from_long, is_chart, is_long
from ranklaw.tables.lm_eval_results import from_lm_eval, is_lm_eval
from ranklaw.tables.roles import RESULTS, Roles
from ranklaw.tables.sources import source_records
from ranklaw.tables.table import Table, TableSource
from ranklaw.tables.tidying import note_unfinished, with_blocks_filled, without_summaries


def read_runs(
    source: TableSource, measures: Collection[str], options: AxisOptions, is_joint: bool
) -> Table:
    """A row for each run, or for each checkpoint if those are asked for."""
    read = partial(_read, unwrapped(source), (options.axis, *RESULTS), options, options.axis_table)
    table, is_logged = once(source, options.axis, read)
    table = _selected(table, options)
    if table.has("step") and any(map(table.has, measures)):
        # Someone who writes out steps beside tokens, and asks for a law over both, means them all.
        is_listed = is_joint and not is_logged and plain_name(table.header_of("step")) == "step"
        is_over_steps = options.axis in ("step", "training_tokens", table.header_of("step"))
        if is_logged or _has_several_steps(table):
            table = evaluated_steps(
                table, measures, options.checkpoints or is_listed or is_over_steps
            )
    note_unfinished(table)
    return table


def read_table(source: TableSource, expected: Collection[str], options: TableOptions) -> Table:
    """`expected` names the columns by which to recognise the header."""
    return _selected(_read(source, expected, options, None)[0], options)


def _read(
    source: Any, expected: Collection[str], options: TableOptions, axis_table: Any
) -> tuple[Table, bool]:
    """Also says whether a program logged it, which a person then did not lay out."""
    roles, is_of_runs = Roles(expected, options), set(RESULTS) <= set(expected)
    marks = Expected([roles.headers.get(name, name) for name in expected])
    records, is_logged = _reshaped(
        source_records(source, marks, options.encoding, axis_table), roles
    )
    name = str(source) if isinstance(source, str | PathLike) else "the table"
    records = roles.narrowed(records)
    if is_of_runs:
        records = without_idle_steps(records, roles)
    table = Table(name, list(records), roles.headers, roles.seen)
    if table.records and table.records[0].file and not table.has("model"):
        named = [row.with_cells({"model": row.file}) for row in table.records]
        table = replace(table, records=named)
    if not is_logged:
        table = without_summaries(with_blocks_filled(table))
    if axis_table is not None:
        table.require("model")
        rows = roles.narrowed(
            source_records(axis_table, Expected(["model", *marks.required]), options.encoding, None)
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
    return table, is_logged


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


def _selected(table: Table, options: TableOptions) -> Table:
    for condition in options.conditions:
        table = table.meeting(condition)
    return table


def _has_several_steps(table: Table) -> bool:
    """Whether any run has. Rows of one name and one step may well be seeds."""
    runs = table.texts("model" if table.has("model") else "params")
    return len(set(zip(runs, table.texts("step"), strict=True))) > len(set(runs))
