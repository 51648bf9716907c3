"""TensorBoard's download of one curve, as CSV or JSON: wall time, step and value."""

import re
from collections.abc import Iterator

from ranklaw.files.header import plain_name
from ranklaw.files.records import Record
from ranklaw.tables.layouts.layout import Layout

_HEADERS = (["wall_time", "step", "value"], ["0", "1", "2"])  # Its JSON has bare arrays.
# Its Scalars tab names the file so, and its Time Series tab by the run alone.
_FILE_NAME = re.compile(r"(?P<folder>.*/)?run[-_](?P<run>[^/]+)-tag-(?P<tag>[^/]+)")


def _recognises(first: Record) -> bool:
    return list(map(plain_name, first.values)) in _HEADERS


def _rows(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        _, step, value = record.values.values()
        if named := _FILE_NAME.fullmatch(record.file):
            run, cells = (named["folder"] or "") + named["run"], {named["tag"]: value}
        else:
            run, cells = record.file, {}
        yield Record(record.place, {"step": step, "Value": value, **cells}, run)


LAYOUT = Layout(_recognises, _rows)
