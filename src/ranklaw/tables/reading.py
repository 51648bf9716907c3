"""The steps from a user's source to a typed table."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from os import PathLike

import pandas as pd

from ranklaw.errors import NothingSelectedError, RanklawError, listing, note
from ranklaw.files.header import Expected, words_of
from ranklaw.files.records import Record
from ranklaw.options.reading import Reading, StoreOrTable
from ranklaw.quantities import parse_number
from ranklaw.tables.axes import AxisTable
from ranklaw.tables.cells import TEXT, Collector
from ranklaw.tables.evaluations import as_ladders
from ranklaw.tables.layouts import LAYOUTS
from ranklaw.tables.roles import ACCUMULATION, FILE, LOGGED_RATE, MEASURES, NAMES, Roles
from ranklaw.tables.sources import files_of
from ranklaw.tables.table import Table
from ranklaw.tables.tidying import with_blocks_filled, without_summaries


def read_table(source: StoreOrTable, expected: Collection[str], reading: Reading) -> Table:
    """All its rows. `expected` names the columns by which to recognise the header."""
    name = str(source) if isinstance(source, str | PathLike) else "the table"
    table = _without_strays(_read(source, name, expected, reading)).typed()
    table = _with_whole_batches(table)
    asked_for = [*expected, *(condition.key for condition in reading.conditions)]
    table = as_ladders(table, list(map(table.column, asked_for)))
    if reading.axis_table is not None:
        table.require("model")
        axes = _read(reading.axis_table, "--axis-table", ["model", *expected], _of_axes(reading))
        table = AxisTable(axes.typed()).joined(table)
    for role in reading.columns:
        try:
            table.require(role)
        except NothingSelectedError as error:  # It was asked for, so a report may not go on.
            raise RanklawError(str(error)) from None
    return table


def _of_axes(reading: Reading) -> Reading:
    """An axis table names its models in `model`, and may have the other columns of --column."""
    columns = {r: h for r, h in reading.columns.items() if r != "model" and _constant(r, h) is None}
    return replace(reading, columns=columns, axis_table=None)


def _read(source: StoreOrTable, name: str, expected: Collection[str], reading: Reading) -> Table:
    roles = Roles(expected, reading)
    # In the long layout, the rows below the header have the expected names as cells.
    marks = Expected([*(roles.chosen.get(role, role) for role in expected), "value"])
    collector, is_logged = Collector(roles.needs), False

    def rows_of(records: Iterator[Record]) -> Iterator[Record]:
        nonlocal is_logged
        if (first := next(records, None)) is None:
            return records
        layout = next((layout for layout in LAYOUTS if layout.recognises(first)), None)
        is_logged |= bool(layout or first.file)
        return layout.rows(chain([first], records)) if layout else chain([first], records)

    files = files_of(source, marks, reading.encoding, but=reading.axis_table)
    rows = collector.frame(chain.from_iterable(map(rows_of, files)))
    headers = [header for header in collector.headers if not header.startswith("@")]
    table = _with_roles(Table(name, rows, {}, headers, collector.ambiguous, is_logged), roles)
    return table if is_logged else without_summaries(with_blocks_filled(table))


def _with_roles(table: Table, roles: Roles) -> Table:
    """Each role gets a column of its own name, in place of those that play it."""
    rows, headers, ambiguous = table.rows, dict(roles.chosen), dict(table.ambiguous)
    columns, played = {}, set(roles.known)
    for role in roles.known:
        candidates = roles.headers_of(role, list(rows.columns))
        if role == "id" and role not in roles.chosen:
            candidates = [header for header in candidates if header != headers.get("model")]
        if candidates:
            columns[role], headers[role] = _first_filled(rows, candidates), candidates[0]
            played |= set(candidates)
            if candidates[0] in ambiguous:
                ambiguous[role] = ambiguous[candidates[0]]
        elif (constant := _constant(role, roles.chosen.get(role, ""))) is not None:
            columns[role] = pd.Series(f"{constant:.17e}", rows.index, TEXT)
    if len(rates := roles.headers_of("learning_rate", list(rows.columns))) > 1:
        columns[LOGGED_RATE] = rows[max(rates, key=lambda header: rows[header].nunique())]
    if accumulations := roles.headers_of(ACCUMULATION, list(rows.columns)):
        columns[ACCUMULATION] = rows[accumulations[0]]
        played.add(accumulations[0])
    asked_for = {table.column(key) for key in roles.filtered} - set(roles.known)
    rows = rows.drop(columns=list(played - asked_for), errors="ignore").assign(**columns)
    if (rows[FILE] != "").any():
        rows["model"] = rows["model"].fillna(rows[FILE]) if "model" in rows else rows[FILE]
    return replace(table, rows=_by_corpus(rows, roles), headers=headers, ambiguous=ambiguous)


def _first_filled(rows: pd.DataFrame, headers: list[str]) -> "pd.Series[str]":
    """Each file may have its own word for a role."""
    cells = rows[headers[0]]
    for header in headers[1:]:
        cells = cells.where(cells.notna().groupby(rows[FILE]).transform("any"), rows[header])
    return cells


def _constant(role: str, header: str) -> float | None:
    with suppress(RanklawError):
        return None if role in NAMES else parse_number(header)
    return None


def _by_corpus(rows: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """The rows once for each corpus that a pattern of --column finds among the headers."""
    matched: dict[str, dict[str, str]] = {}
    for role, pattern in roles.patterns.items():
        for match in filter(None, map(pattern.fullmatch, rows.columns)):
            corpus = "/".join(filter(None, match.groups())) or match[0]
            matched.setdefault(corpus, {})[role] = match[0]
    if not matched:
        return rows
    rest = rows.drop(
        columns=[header for headers in matched.values() for header in headers.values()]
    )
    parts = [
        rest.assign(corpus=corpus, **{role: rows[header] for role, header in headers.items()})
        for corpus, headers in matched.items()
    ]
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def _with_whole_batches(table: Table) -> Table:
    """Accumulated gradients multiply a batch size, unless its header says that it has them."""
    if not table.is_numeric(ACCUMULATION):
        return table
    rows = table.rows
    batches = rows["batch_size"] if table.is_numeric("batch_size") else 1.0
    if words_of(table.headers.get("batch_size", "")).isdisjoint({"global", "total", "effective"}):
        rows = rows.assign(batch_size=batches * rows[ACCUMULATION].fillna(1))
    return table.with_rows(rows.drop(columns=ACCUMULATION))


def _without_strays(table: Table) -> Table:
    """A folder of results may hold other files too."""
    rows = table.rows
    has_content = rows.filter([*MEASURES, "step"]).notna().any(axis=1)
    is_stray = ~has_content.groupby(rows[FILE]).transform("any")
    if is_stray.all() or not is_stray.any():
        return table
    files = listing(list(rows[FILE][is_stray].unique()))
    note(f"{table.name}: left out {files}, for want of a result.")
    kept = rows[~is_stray]
    return table.with_rows(kept.loc[:, kept.notna().any() | rows.isna().all()])
