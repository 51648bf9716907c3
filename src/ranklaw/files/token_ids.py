"""Files of token ids, as nanoGPT, llm.c, OLMo, Megatron and numpy write them."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranklaw.errors import RanklawError, first_line
from ranklaw.files.decoding import File

SUFFIXES = (".bin", ".npy")

_NUMPY_MAGIC = b"\x93NUMPY"
_LLM_C_DTYPES = {20240520: "<u2", 20240801: "<u4"}  # By the first of a header's 256 int32.
_LLM_C_HEADER_BYTES = 1024
_MEGATRON_MAGIC = b"MMIDIDX\0\0"
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")  # Magic, version, dtype, sequences and documents.
_MEGATRON_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_PROBES, _PROBE_BYTES = 16, 1 << 14
_MOST_UPPER_HALF = 31  # Of an id in 32 bits. No vocabulary has two million entries.
_CUT_SHORT = "It is cut short or damaged, so copy or write it again."


@dataclass(frozen=True)
class TokenFile:
    """It is read a slice at a time. Mapped pages would count towards the process's memory."""

    path: Path
    dtype: np.dtype[Any]
    offset: int  # Of the first id, in bytes.
    shape: tuple[int, ...]  # One long row, or several of one length.

    def read(self, start: int, count: int) -> NDArray[Any]:
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset + start * self.dtype.itemsize)
            return np.frombuffer(file.read(count * self.dtype.itemsize), self.dtype)


def open_tokens(file: File, token_dtype: str | None) -> TokenFile:
    """`token_dtype` is for a file that does not say."""
    with file.path.open("rb") as stream:
        head = stream.read(_LLM_C_HEADER_BYTES)
    if not head:
        raise RanklawError(f"{file.name} is empty. {_CUT_SHORT}")
    found = _numpy(file, head) or _llm_c(file, head) or _megatron(file)
    if found is None:
        return _bare(file, np.dtype(token_dtype or _evident_dtype(file)))
    if token_dtype and np.dtype(token_dtype).itemsize != found.dtype.itemsize:
        raise RanklawError(f"{file.name} says that it holds {found.dtype}. Drop --token-dtype.")
    stated = int(np.prod(found.shape))
    held = (file.path.stat().st_size - found.offset) / found.dtype.itemsize
    if held != stated:
        raise RanklawError(
            f"{file.name} should hold {stated:,} tokens, and has {max(int(held), 0):,}. "
            f"{_CUT_SHORT}"
        )
    return found


def check_array(dtype: np.dtype[Any], shape: tuple[int, ...], name: str) -> None:
    if dtype.kind not in "iu" or len(shape) not in (1, 2):
        raise RanklawError(
            f"{name} is an array of {dtype} in the shape {shape}. Token ids are integers, in one "
            "long row or in several."
        )


def _numpy(file: File, head: bytes) -> TokenFile | None:
    if not head.startswith(_NUMPY_MAGIC):
        return None
    try:
        mapped = np.load(file.path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise RanklawError(f"Cannot read {file.name} ({first_line(error)}). {_CUT_SHORT}") from None
    check_array(mapped.dtype, mapped.shape, file.name)
    if not mapped.flags.c_contiguous:
        raise RanklawError(f"{file.name} is in Fortran order. Save np.ascontiguousarray of it.")
    return TokenFile(file.path, mapped.dtype, mapped.offset, mapped.shape)


def _llm_c(file: File, head: bytes) -> TokenFile | None:
    magic, _, count = struct.unpack_from("<3i", head.ljust(12, b"\0"))
    if magic not in _LLM_C_DTYPES:
        return None
    return TokenFile(file.path, np.dtype(_LLM_C_DTYPES[magic]), _LLM_C_HEADER_BYTES, (count,))


def _megatron(file: File) -> TokenFile | None:
    """Its documents follow one another, as its trainer packs them."""
    index = file.path.with_suffix(".idx")
    if not index.is_file():
        return None
    with index.open("rb") as stream:
        header = stream.read(_MEGATRON_HEADER.size).ljust(_MEGATRON_HEADER.size, b"\0")
        magic, _, code, sequences, documents = _MEGATRON_HEADER.unpack(header)
        if magic != _MEGATRON_MAGIC or code not in _MEGATRON_DTYPES:
            raise RanklawError(
                f"{index} is no Megatron index of token ids. Correct it, or move it away."
            )
        # Each sequence's length as an int32, its offset as an int64, then the documents' bounds.
        if not sequences or index.stat().st_size < len(header) + 12 * sequences + 8 * documents:
            raise RanklawError(f"{index} lacks some of its sequences. {_CUT_SHORT}")
        stream.seek(len(header) + 4 * (sequences - 1))
        (last_length,) = struct.unpack("<i", stream.read(4))
        stream.seek(len(header) + 12 * sequences - 8)
        (last_offset,) = struct.unpack("<q", stream.read(8))
    dtype = np.dtype(_MEGATRON_DTYPES[code])
    return TokenFile(file.path, dtype, 0, (last_offset // dtype.itemsize + last_length,))


def _bare(file: File, dtype: np.dtype[Any]) -> TokenFile:
    count, rest = divmod(file.path.stat().st_size, dtype.itemsize)
    if rest:
        raise RanklawError(
            f"{file.name} ends within an id of {dtype}. {_CUT_SHORT} Or else give the right "
            "--token-dtype."
        )
    return TokenFile(file.path, dtype, 0, (count,))


def _evident_dtype(file: File) -> str:
    """Ids are small, so the upper half of a wide one is nearly or wholly zero."""
    probe = _probe(file.path)
    halves = np.frombuffer(probe, "<u2").reshape(-1, 4).max(axis=0, initial=0)
    lower, upper = halves[::2].max(), halves[1::2].max()
    is_text = (
        b"\0" not in probe and probe.decode(errors="replace").count("\ufffd") < len(probe) / 50
    )
    if upper > _MOST_UPPER_HALF and not is_text:
        return "<u2"
    if upper <= _MOST_UPPER_HALF and lower > (1 << 15 if upper else 0):
        return "<u4" if halves[2:].any() else "<u8"
    raise RanklawError(
        f"{file.name} does not show how wide its ids are. Give --token-dtype, such as uint16, or "
        "--format text if it holds no token ids."
    )


def _probe(path: Path) -> bytes:
    """Some bytes from all over the file, in whole ids of any width."""
    words, parts = path.stat().st_size // 8, []
    with path.open("rb") as stream:
        for first in range(0, words, max(words // _PROBES, _PROBE_BYTES // 8)):
            stream.seek(8 * first)
            parts.append(stream.read(min(_PROBE_BYTES, 8 * (words - first))))
    return b"".join(parts)
