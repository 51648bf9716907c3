"""Records from files, folders, globs and standard input."""

import glob
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path

from ranklaw.corpus.documents import expected_fields
from ranklaw.corpus.spec import Corpus
from ranklaw.errors import note
from ranklaw.files import limits
from ranklaw.files.decoding import BinaryFileError, File
from ranklaw.files.records import Record, detect_format, read_records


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
    if path.is_file():
        paths = [path]
    elif path.is_dir():
        paths = list(_walk(path))
    else:
        paths = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    return [File(path, str(path), encoding) for path in sorted(paths) if path.is_file()]


def read_files(files: list[File], corpus: Corpus) -> Iterator[Record]:
    """The records of all `files`. Among several files, binary ones are skipped with a note."""
    root = Path(os.path.commonpath([file.path.absolute().parent for file in files]))
    binary = []
    for file in files:
        try:
            format = corpus.format or detect_format(file)
            if format == "text":
                name = file.path.absolute().relative_to(root).as_posix()
                yield from _text_records(file, name, corpus)
            else:
                for record in read_records(file, format, expected_fields(corpus)):
                    yield Record(record.place, record.values, file.name)
        except BinaryFileError:
            if len(files) == 1:
                raise
            binary.append(file.name)
    if binary:
        note(f"Skipped {len(binary)} of {len(files)} files as not text, such as {binary[0]}.")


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
