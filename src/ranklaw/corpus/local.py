"""Records from files, folders, globs and standard input."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from ranklaw.corpus.fields import expected_fields
from ranklaw.errors import RanklawError, note
from ranklaw.files import limits, token_ids
from ranklaw.files.decoding import BinaryFileError, File
from ranklaw.files.records import Record, detect_format, read_records
from ranklaw.options.corpus import Corpus
from ranklaw.options.defaults import Format

_ABOUT = re.compile(
    r"(?i)(readme|licen[cs]e|copying|notice|changelog|citation)([.-]\w+)*|.*\.licen[cs]e"
    r"|dataset_infos?\.json"
)
_SPLIT = re.compile(r"(?i)(^|[-_.])(train|val|valid|validation|test)($|[-_.])")
_REPORT_PARTS = ("report.html", "figures", "tables")


def find_files(source: str, encoding: str | None, scratch: Path) -> list[File]:
    """The files that `source` names, in a fixed order. Pipes are copied into `scratch`."""
    path = Path(source).expanduser()
    if source == "-" or path.is_fifo():
        copy = scratch / "input"
        with (
            nullcontext(sys.stdin.buffer) if source == "-" else path.open("rb") as pipe,
            copy.open("wb") as target,
        ):
            shutil.copyfileobj(pipe, target)
        return [File(copy, "standard input" if source == "-" else source, encoding)]
    if not path.exists() and Path(f"{path}.idx").is_file():  # Megatron names both by their prefix.
        path = Path(f"{path}.bin")
    if path.is_file():
        paths = [path]
    elif path.is_dir():
        paths = list(_walk(path))
    else:
        paths = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    # By their parts, because Windows compares whole paths without regard to case.
    paths = sorted(filter(Path.is_file, paths), key=lambda found: found.parts)
    files = [File(found, str(found), encoding) for found in paths]
    return files if path.is_file() else _outside_stores(files)


def token_files(files: list[File], corpus: Corpus) -> list[File]:
    """Those of token ids, if all others only go with them, as an index or a README does."""
    if len(files) == 1 and files[0].path.suffix == ".idx":
        data = files[0].path.with_suffix(".bin")
        files = [File(data, str(data))] if data.is_file() else files
    if corpus.format:
        return []
    found = [file for file in files if file.path.suffix.lower() in token_ids.SUFFIXES]
    stems = {_stem(file) for file in found}
    others = [f for f in files if _stem(f) not in stems and not _ABOUT.fullmatch(f.path.name)]
    splits = [file.name for file in found if _SPLIT.search(file.path.stem)]
    if others and splits:
        raise RanklawError(
            f"{splits[0]} lies beside other files, such as {others[0].name}. Name it alone for its "
            "token ids, or give --format text for the others."
        )
    return [] if others else found


def _stem(file: File) -> Path:
    return file.bare_name.with_suffix("")


def read_files(files: list[File], corpus: Corpus) -> Iterator[Record]:
    """The records of all `files`. Among several, those that are no data are skipped with a note."""
    root = Path(os.path.commonpath([file.path.absolute().parent for file in files]))
    binary: list[str] = []

    @contextmanager
    def skipped_if_binary(file: File) -> Iterator[None]:
        try:
            yield
        except BinaryFileError:
            if len(files) == 1:
                raise
            binary.append(file.name)

    formats: dict[File, Format] = {}
    for file in files:
        with skipped_if_binary(file):
            formats[file] = corpus.format or detect_format(file, is_alone=len(files) == 1)
    for file, format in _without_descriptions(formats).items():
        with skipped_if_binary(file):
            if format == "text":
                name = file.path.absolute().relative_to(root).as_posix()
                yield from _text_records(file, name, corpus)
            else:
                for record in read_records(file, format, expected_fields(corpus)):
                    yield replace(record, file=file.name)
    if binary:
        note(f"Skipped {len(binary)} of {len(files)} files as not text, such as {binary[0]}.")


def _without_descriptions(formats: dict[File, Format]) -> dict[File, Format]:
    """Beside files of records, a README describes the data and is not part of it."""
    data = {file: form for file, form in formats.items() if not _ABOUT.fullmatch(file.path.name)}
    texts = [file.name for file, format in data.items() if format == "text"]
    if len(texts) == len(data):
        return formats
    if left_out := [file.name for file in formats if file not in data]:
        note(f"Left out {', '.join(left_out[:3])}, as describing the records beside them.")
    if texts:
        note(f"Beside files of records, {len(texts)} are read as plain text, such as {texts[0]}.")
    return data


def _outside_stores(files: list[File]) -> list[File]:
    """A store within the corpus would change the corpus with every run."""

    @cache
    def is_measurement(folder: Path) -> bool:
        return ((folder / "manifest.json").is_file() and (folder / ".lock").exists()) or any(
            folder.glob("tokens/000000-*.parquet")
        )

    @cache
    def is_ours(path: Path) -> bool:
        if path.name in _REPORT_PARTS and any(map(is_measurement, path.parent.iterdir())):
            return True
        return path != path.parent and (is_measurement(path.parent) or is_ours(path.parent))

    kept = [file for file in files if not is_ours(file.path)]
    if len(kept) < len(files):
        note(f"Left out {len(files) - len(kept)} files of a ranklaw store within the corpus.")
    return kept


def _walk(folder: Path) -> Iterator[Path]:
    """Everything below `folder` except hidden files and folders, such as .git."""
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        else:
            yield path


def _text_records(file: File, name: str, corpus: Corpus) -> Iterator[Record]:
    facts = {"file": name, "folder": name.rpartition("/")[0], "suffix": file.bare_name.suffix}
    if corpus.document_per == "file":
        yield Record(file.name, {"id": name, "text": file.text(), **facts})
        return
    for number, text in _passages(file, whole_paragraphs=corpus.document_per == "paragraph"):
        values = {"id": f"{name}:{number}", "text": text.removesuffix("\n"), **facts}
        yield Record(f"{file.name}, line {number}", values)


def _passages(file: File, whole_paragraphs: bool) -> Iterator[tuple[int, str]]:
    """Lines or paragraphs, each with the number of its first line."""
    for is_blank, run in groupby(enumerate(file.lines(), 1), key=lambda line: line[1].isspace()):
        if is_blank:
            continue
        if not whole_paragraphs:
            yield from run
            continue
        lines, length = [], 0
        for number, line in run:
            lines.append(line)
            length += len(line)
            limits.check_length(length, f"{file.name}, the paragraph at line {number}")
        yield number - len(lines) + 1, "".join(lines)
