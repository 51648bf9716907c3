"""The files of a source: a table, a DataFrame, or a folder with a file per run."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ranklaw.files import json_values
from ranklaw.files.decoding import File
from ranklaw.files.header import Expected
from ranklaw.files.records import SUFFIXES, Record, detect_format, frame_rows, read_records
from ranklaw.files.report_files import PAGE, files_of_report
from ranklaw.models.training import run_and_step
from ranklaw.tables.layouts import LAYOUTS


def result_files(folder: Path) -> list[Path]:
    """Without hidden files, spreadsheets' locks, and the tables of ranklaw's own reports."""
    ours = {path for page in folder.rglob(PAGE) for path in files_of_report(page.parent)}
    files = sorted(
        path
        for path in folder.rglob("*")
        if File(path, path.name).bare_name.suffix.lower() in SUFFIXES
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        and path.is_file()
        and path not in ours
    )
    return next(filter(None, (layout.results_among(files) for layout in LAYOUTS)), files)


def files_of(
    source: Any, marks: Expected, encoding: str | None, but: Any
) -> Iterator[Iterator[Record]]:
    """The records of each file. `but` is another table, which may lie in the same folder."""
    if not isinstance(source, str | PathLike):
        yield (Record(f"row {n}", row) for n, row in enumerate(frame_rows(source), 1))
    elif not Path(source).is_dir():
        yield _records(File(Path(source), str(source), encoding), marks, run="")
    else:
        is_other = isinstance(but, str | PathLike)
        paths = [p for p in result_files(Path(source)) if not (is_other and p.samefile(but))]
        for path, run in zip(paths, _run_names(paths, Path(source)), strict=True):
            yield _records(File(path, str(path), encoding), marks, run)


def _run_names(paths: list[Path], folder: Path) -> list[str]:
    """Each file's path, less a file name that all share, as run/metrics.csv does."""
    names = [File(p, p.relative_to(folder).as_posix()).bare_name.with_suffix("") for p in paths]
    if len({name.name for name in names}) == 1:
        names = [name.parent for name in names]
    return [_run_name(name.as_posix(), folder.resolve().name) for name in names]


def _run_name(path: str, folder: str) -> str:
    """A path that names no run, as checkpoint-10 does, is of the folder's own."""
    if path == ".":
        return folder
    return path if run_and_step(path)[0] else f"{folder}/{path}"


def _is_record(value: Any) -> bool:
    return any(layout.is_record(value) for layout in LAYOUTS)


def _records(file: File, marks: Expected, run: str) -> Iterator[Record]:
    format = detect_format(file)
    if format not in ("json", "jsonl"):
        records = read_records(file, "csv" if format == "text" else format, marks)
        yield from (replace(record, file=run) for record in records) if run else records
        return
    for place, value in json_values.read_values(file, format == "jsonl", marks, _is_record):
        if not isinstance(value, dict):
            cells = value if isinstance(value, list) else [value]
            value = {str(index): cell for index, cell in enumerate(cells)}
        yield Record(place, value, run)
