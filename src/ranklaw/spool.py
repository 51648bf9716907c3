"""A list that lives in a temporary file, so that memory stays flat as a corpus grows."""

import pickle
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, Generic, TypeVar

from ranklaw.errors import RanklawError

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Holds `items` on disk. The file has no name, so nothing is left behind after a kill."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the spool.
        weakref.finalize(self, _discard, self._file)
        self._offsets = array("q")
        size = 0
        for item in items:
            self._offsets.append(size)
            size += self._write(self._file.write, pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        self._write(self._file.flush)

    @staticmethod
    def _write(operation: Callable[..., Any], *arguments: bytes) -> Any:
        try:
            return operation(*arguments)
        except OSError as error:
            raise RanklawError(
                f"Cannot write to the temporary folder {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space, or point TMPDIR at a larger disk."
            ) from None

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> Item:
        self._file.seek(self._offsets[index])
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing repeats the write that already failed.
        file.close()
