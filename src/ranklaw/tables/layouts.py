"""Turns the layouts that trackers export into a row per run and step."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from ranklaw.files.header import plain_name
from ranklaw.files.records import Record
from ranklaw.tables.roles import RESULTS
from ranklaw.tables.table import is_blank

_OF_RUN = " - "  # Weights & Biases heads a chart's column "RUN - METRIC".
_BANDS = ("__MIN", "__MAX")


def is_chart(first: Record) -> bool:
    metrics = [str(header) for header in first.values if _OF_RUN in str(header)]
    is_charted = (
        len(metrics) == len(first.values) - 1 and "step" in str(next(iter(first.values))).lower()
    )
    return bool(metrics) and (is_charted or any(name.endswith(_BANDS) for name in metrics))


def from_chart(records: Iterator[Record]) -> Iterator[Record]:
    """A chart has its x axis in the first column, and then columns for each run."""
    for record in records:
        (x_axis, x), *cells = record.values.items()
        runs: dict[str, dict[str, Any]] = {}
        for header, cell in cells:
            if not header.endswith(_BANDS) and not is_blank(cell):
                run, _, metric = header.rpartition(_OF_RUN)
                runs.setdefault(run, {"step": x, x_axis: x, "model": run})[metric] = cell
        yield from (Record(record.place, values, record.file) for values in runs.values())


def is_long(first: Record) -> bool:
    return "metric" in first and "value" in first and not any(name in first for name in RESULTS)


def from_long(records: Iterator[Record], needs: Callable[[str], bool]) -> Iterator[Record]:
    """Each metric becomes a column. Rows join if they differ in nothing else."""
    rows: dict[tuple[object, ...], list[Record]] = {}
    for record in records:
        metric = str(record["metric"]).strip()
        if not needs(metric):
            continue
        rest = {
            h: cell for h, cell in record.values.items() if plain_name(h) not in ("metric", "value")
        }
        alike = rows.setdefault((record.file, *map(str, rest.values())), [])
        if alike and metric not in alike[-1].values:
            alike[-1] = alike[-1].with_cells({metric: record["value"]})
        else:  # A metric that comes again is another run's.
            alike.append(Record(record.place, {**rest, metric: record["value"]}, record.file))
    return chain.from_iterable(rows.values())
