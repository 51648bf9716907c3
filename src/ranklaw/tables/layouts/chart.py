"""A chart of Weights & Biases: a column for the x axis, and one headed RUN - METRIC per line."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ranklaw.files.records import Record
from ranklaw.tables.layouts.layout import Layout

_OF_RUN = " - "
_BANDS = ("__MIN", "__MAX")


def _recognises(first: Record) -> bool:
    lines = [header for header in first.values if _OF_RUN in header]
    if any(header.endswith(_BANDS) for header in lines):
        return True
    metrics = {header.rpartition(_OF_RUN)[2] for header in lines}
    has_only_lines = len(lines) == len(first.values) - 1 > 0
    has_steps = any("step" in header.lower() for header in first.values if header not in lines)
    return has_steps and (has_only_lines or len(metrics) < len(lines))


def _rows(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        shared = {header: cell for header, cell in record.values.items() if _OF_RUN not in header}
        steps = [cell for header, cell in shared.items() if "step" in header.lower()]
        step = next(iter(steps or shared.values()), None)
        runs: dict[str, dict[str, Any]] = {}
        for header, cell in record.values.items():
            if header not in shared and not header.endswith(_BANDS) and cell not in (None, ""):
                run, _, metric = header.rpartition(_OF_RUN)
                runs.setdefault(run, {**shared, "step": step, "run": run})[metric] = cell
        yield from (replace(record, values=values) for values in runs.values())


LAYOUT = Layout(_recognises, _rows)
