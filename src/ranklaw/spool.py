"""A list that lives in a temporary file, so that memory stays flat as a corpus grows."""

import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Generic, TypeVar

from ranklaw.errors import RanklawError

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """Holds `items` on disk. The file has no name, so nothing is left behind after a kill.

    One thread may read it while another extends it.
    """

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the spool.
        weakref.finalize(self, _discard, self._file)
        self._offsets, self._lock = array("q", [0]), threading.Lock()
        self._next: int | None = 0  # The item at which the file stands.
        self.extend(items)

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
            with self._at(len(self)) as file:
                self._offsets.append(self._offsets[-1] + file.write(content))
        with self._at(len(self)) as file:
            file.flush()
        self._next = None

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Item:
        with self._at(index) as file:
            content = file.read(self._offsets[index + 1] - self._offsets[index])
        return pickle.loads(content)

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))

    @contextmanager
    def _at(self, index: int) -> Iterator[IO[bytes]]:
        with self._lock:
            try:
                if index != self._next:  # A seek would empty the buffer.
                    self._file.seek(self._offsets[index])
                self._next = None
                yield self._file
                self._next = index + 1
            except OSError as error:
                raise RanklawError(
                    f"Cannot write to the temporary folder {tempfile.gettempdir()}: "
                    f"{error.strerror}. Free some space, or point TMPDIR at a larger disk."
                ) from None


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing repeats the write that already failed.
        file.close()
