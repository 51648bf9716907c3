"""A row for each value, beside the name of its metric. MLflow and tbparse write histories so."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from ranklaw.files.header import plain_name
from ranklaw.files.records import Record
from ranklaw.tables.layouts.layout import Layout
from ranklaw.tables.roles import RESULTS

_METRIC_HEADERS = ("metric", "key", "tag")
_STEP_HEADERS = ("step", "_step", "global_step")


def _recognises(first: Record) -> bool:
    names_its_metric = any(header in first for header in _METRIC_HEADERS)
    return names_its_metric and "value" in first and not any(name in first for name in RESULTS)


def _rows(records: Iterator[Record]) -> Iterator[Record]:
    """Rows join if they differ in nothing else. Those of a history join later, by their step."""
    rows: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        header = next(filter(record.__contains__, _METRIC_HEADERS), "metric")
        metric, value = str(record.get(header)).strip(), record.get("value")
        rest = {h: v for h, v in record.values.items() if plain_name(h) not in (header, "value")}
        row = replace(record, values={**rest, metric: value})
        if any(plain_name(name) in _STEP_HEADERS for name in rest):
            yield row
            continue
        alike = rows.setdefault(tuple(map(str, rest.values())), [])
        if alike and metric not in alike[-1].values:
            alike[-1] = alike[-1].with_cells({metric: value})
        else:  # A metric that comes again is another run's.
            alike.append(row)
    yield from chain.from_iterable(rows.values())


LAYOUT = Layout(_recognises, _rows)
