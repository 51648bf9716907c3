"""The records of a file, a DataFrame, or a folder with a file per run."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from ranklaw.files.decoding import File
from ranklaw.files.header import Expected
from ranklaw.files.records import SUFFIXES, Record, detect_format, frame_rows, read_records

_LM_EVAL_RESULTS = re.compile(r"results_\d{4}-\d\d-\d\dT.*\.json")


def result_files(folder: Path) -> list[Path]:
    """Without hidden files, spreadsheets' locks, and what lm-eval writes beside its results."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if File(path, path.name).bare_name.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
    )
    has_results = any(_LM_EVAL_RESULTS.fullmatch(path.name) for path in files)
    return [path for path in files if path.suffix == ".json" or not has_results]


def source_records(
    source: Any, marks: Expected, encoding: str | None, but: Any
) -> Iterator[Record]:
    """`but` is another table, which may lie in the same folder."""
    if not isinstance(source, str | PathLike):
        yield from (Record(f"row {n}", row) for n, row in enumerate(frame_rows(source), 1))
    elif not Path(source).is_dir():
        yield from _file_records(File(Path(source), str(source), encoding), marks)
    else:
        for path in result_files(Path(source)):
            if isinstance(but, str | PathLike) and path.samefile(but):
                continue
            run = (
                File(path, path.relative_to(source).as_posix()).bare_name.with_suffix("").as_posix()
            )
            for record in _file_records(File(path, str(path), encoding), marks):
                yield Record(record.place, record.values, run)


def _file_records(file: File, marks: Expected) -> Iterator[Record]:
    format = detect_format(file)
    return read_records(file, "csv" if format == "text" else format, marks)
