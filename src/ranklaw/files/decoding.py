"""From a file's bytes to lines of text: compression, encodings and line endings."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ranklaw.errors import RanklawError, first_line
from ranklaw.files import limits

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSED_SUFFIXES = {".gz", ".gzip", ".zst", ".zstd"}
# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Office file",
    b"%PDF-": "a PDF",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}
_HEAD_BYTES = 4096


class BinaryFileError(RanklawError):
    """A file holds something other than text."""


class EncodingError(RanklawError):
    """A file is not in the encoding that it was read with."""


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

    def head(self) -> bytes:
        with self._open() as stream:
            return stream.read(_HEAD_BYTES)

    def lines(self) -> Iterator[str]:
        """Every line, with any line ending read as a newline."""
        encoding = self._detect_encoding()
        number = 1
        with io.TextIOWrapper(self._open(), encoding) as text:
            try:
                while line := text.readline(limits.DOCUMENT_CHARACTERS + 1):
                    limits.check_length(len(line), f"{self.name}, line {number}")
                    if "\0" in line:
                        raise self._binary(f"binary (line {number} holds a NUL byte)")
                    yield line
                    number += 1
            except UnicodeDecodeError as error:
                number += error.object[: error.start].count(b"\n")
                raise EncodingError(
                    f"{self.name}, line {number} is not valid {encoding.upper()}. Save the file as "
                    "UTF-8, or name its encoding: --encoding cp1252 is Western European Windows."
                ) from None

    def text(self) -> str:
        whole = io.StringIO()
        for line in self.lines():
            whole.write(line)
            limits.check_length(whole.tell(), self.name)
        return whole.getvalue()

    def _open(self) -> io.BufferedReader:
        try:
            return io.BufferedReader(_Decompressed(self))
        except OSError as error:
            raise RanklawError(
                f"Cannot read {self.name}: {error.strerror}. Check the path and its permissions."
            ) from None

    def _detect_encoding(self) -> str:
        head = self.head()
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if head.startswith(mark):
                return encoding
        for magic, kind in _OTHER_FORMATS.items():
            if head.startswith(magic):
                raise self._binary(kind)
        if self.encoding:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise RanklawError(
                    f"{self.encoding!r} is not an encoding. Use a name such as cp1252 or utf-16."
                ) from None
            return self.encoding
        # UTF-16 without a mark: Latin letters leave every other byte zero.
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) / 4 and min(even, odd) <= len(head) / 100:
            return "utf-16-be" if even > odd else "utf-16-le"
        if even or odd:
            raise self._binary("binary (it holds NUL bytes)")
        return "utf-8"

    def _binary(self, kind: str) -> BinaryFileError:
        return BinaryFileError(
            f"{self.name} is {kind}. Convert it to text, JSON, CSV or Parquet, "
            "plain or compressed with gzip or zstd."
        )


class _Decompressed(io.RawIOBase):
    """A file's bytes, decompressed if need be and held to the limit on expansion."""

    def __init__(self, file: File) -> None:
        self._name = file.name
        self._raw = file.path.open("rb")
        self._stored_bytes = file.path.stat().st_size
        self._expanded_bytes = 0
        self._stream: Any = self._raw
        for magic, codec in _COMPRESSIONS.items():
            if self._raw.peek(4).startswith(magic):
                self._stream = pa.CompressedInputStream(self._raw, codec)
                break

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except OSError as error:
            raise RanklawError(
                f"{self._name} is damaged or cut short ({first_line(error)}). Fetch it again."
            ) from None
        self._expanded_bytes += len(data)
        limits.check_expansion(self._stored_bytes, self._expanded_bytes, self._name)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if hasattr(self, "_raw"):  # Python also closes an object whose file never opened.
            self._raw.close()
        super().close()
