"""From a file's bytes to lines of text: compression, encodings and line endings."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer
from xopen import xopen

from ranklaw.errors import RanklawError, first_line, note
from ranklaw.files import limits

_COMPRESSED_SUFFIXES = {".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2"}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_NOT_TEXT = {b"PK\x03\x04": "a zip archive or an Office file", b"%PDF-": "a PDF"}
_HEAD_BYTES = 1 << 20
# In every one of the encodings, a character ends with an ASCII byte at a multiple of four.
_WHOLE_CHARACTERS = re.compile(rb"(?:....)*...[\x00-\x7f]|.*", re.DOTALL)


class BinaryFileError(RanklawError):
    """A file holds something other than text."""


@dataclass(frozen=True)
class File:
    """A file to read, and what to call it in messages."""

    path: Path
    name: str
    encoding: str | None = None

    @property
    def bare_name(self) -> Path:
        """The name without its compression suffix."""
        name = Path(self.name)
        return name.with_suffix("") if name.suffix.lower() in _COMPRESSED_SUFFIXES else name

    def head(self, size: int = _HEAD_BYTES) -> bytes:
        with self._open() as stream:
            return stream.read(size)

    def lines(self) -> Iterator[str]:
        """Every line, with any line ending read as a newline."""
        encoding, number = self._encoding, 1
        with self._open() as stream:
            text = io.TextIOWrapper(stream, encoding)
            try:
                while line := text.readline(limits.DOCUMENT_CHARACTERS + 1):
                    limits.check_length(len(line), f"{self.name}, line {number}")
                    if "\0" in line:
                        raise self._binary(f"binary (line {number} holds a NUL byte)")
                    yield line.removeprefix("\ufeff") if number == 1 else line
                    number += 1
            except UnicodeError as error:
                if isinstance(error, UnicodeDecodeError):
                    number += error.object[: error.start].count(b"\n")
                raise RanklawError(
                    f"{self.name}, line {number} is not valid {encoding.upper()}. "
                    "Save the file as UTF-8, or name its encoding, as in --encoding cp1252."
                ) from None

    def text(self) -> str:
        whole = io.StringIO()
        for line in self.lines():
            whole.write(line)
            limits.check_length(whole.tell(), self.name)
        return whole.getvalue()

    @contextmanager
    def _open(self) -> Iterator[io.BufferedReader]:
        try:
            # A bare descriptor has no suffix, so xopen goes by the content, which cannot mislead.
            descriptor = os.open(self.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        except OSError as error:
            raise RanklawError(
                f"Cannot read {self.name}: {error.strerror}. Check the path and its permissions."
            ) from None
        with os.fdopen(descriptor, "rb") as stored, xopen(stored, "rb", threads=0) as expanded:
            yield io.BufferedReader(_Limited(expanded, self))

    @cached_property
    def _encoding(self) -> str:
        head = self.head()
        for magic, kind in _NOT_TEXT.items():
            if head.startswith(magic):
                raise self._binary(kind)
        if self.encoding:
            return _known(self.encoding)
        if len(head) == _HEAD_BYTES:
            head = _WHOLE_CHARACTERS.findall(head)[0]
        readings = charset_normalizer.from_bytes(
            head, cp_isolation=_ENCODINGS, threshold=2.5, preemptive_behaviour=False
        )
        if not readings:
            raise self._binary("binary, or in an encoding that --encoding must name")
        # The library's own favourite is cp1252 for some valid UTF-8, such as a lone minus sign.
        best = min(readings, key=lambda reading: (not reading.bom, reading.encoding != "utf_8"))
        if not best.bom and best.encoding != "utf_8":
            note(f"{self.name} was read as {best.encoding}. If that is wrong, give --encoding.")
        return best.encoding.replace("_", "-")

    def _binary(self, kind: str) -> BinaryFileError:
        return BinaryFileError(f"{self.name} is {kind}. Convert it to text, JSON, CSV or Parquet.")


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise RanklawError(
            f"{encoding!r} is not an encoding. Use a name such as cp1252 or utf-16."
        ) from None
    return encoding


class _Limited(io.RawIOBase):
    """Holds a decompressed stream to the limit on expansion."""

    def __init__(self, stream: BinaryIO, file: File) -> None:
        self._stream, self._name = stream, file.name
        self._stored_bytes, self._expanded_bytes = file.path.stat().st_size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except Exception as error:  # Each codec has errors of its own.
            raise RanklawError(
                f"{self._name} is damaged or cut short ({first_line(error)}). Fetch it again."
            ) from None
        self._expanded_bytes += len(data)
        limits.check_expansion(self._stored_bytes, self._expanded_bytes, self._name)
        buffer[: len(data)] = data
        return len(data)
