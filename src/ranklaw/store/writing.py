"""Writes a measurement so that no crash, full disk or second process can corrupt it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ranklaw.errors import RanklawError, note
from ranklaw.files.atomic import UNFINISHED, write_atomically
from ranklaw.grades import Grade
from ranklaw.store import grade_file, shards
from ranklaw.store.manifest import MANIFEST_NAME, DamagedError, Manifest
from ranklaw.store.measurement import Measurement


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a measurement. The system frees the lock of a killed process."""
    lock = FileLock(folder / ".lock")
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            note(f"Another process is scoring {folder.name}. Waiting for it.")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def begin(folder: Path, manifest: Manifest, donors: list[Measurement]) -> Measurement:
    """Write the manifest, drop damaged shards, and take over those that `donors` already hold."""
    measurement = Measurement(folder, manifest)
    with _explained(folder):
        measurement.shard_folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / MANIFEST_NAME, manifest.to_json().encode())
        for index, path in measurement.shard_paths().items():
            if not _is_sound(path, manifest, index):
                note(f"The shard {path} is damaged and will be redone.")
                path.unlink()
        for donor in donors:
            offered = donor.shard_paths()
            for index in measurement.missing_shards():
                if index in offered and _is_sound(offered[index], manifest, index):
                    _share(offered[index], measurement.shard_folder)
    return measurement


def write_shard(measurement: Measurement, index: int, content: bytes) -> None:
    with _explained(measurement.folder):
        write_atomically(measurement.shard_folder / shards.file_name(index, content), content)


def remove(folder: Path) -> None:
    """It leaves the store in one step, so that no reader finds a part of it."""
    with _explained(folder), tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as bin:
        folder.rename(Path(bin, "removed"))


def write_grades(measurement: Measurement, grades: list[Grade]) -> None:
    with _explained(measurement.folder):
        write_atomically(measurement.folder / grade_file.NAME, grade_file.encode(grades))


def _is_sound(path: Path, manifest: Manifest, index: int) -> bool:
    try:
        shards.verified(path, manifest.shards[index], manifest.columns)
    except (DamagedError, IndexError):
        return False
    return True


def _share(path: Path, folder: Path) -> None:
    try:
        os.link(path, folder / path.name)
    except OSError:  # Not every file system has hard links.
        shutil.copyfile(path, folder / UNFINISHED).replace(folder / path.name)


class WriteError(RanklawError):
    """The store cannot be written, so scoring further models would be wasted."""


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(
            f"Cannot write to {folder}: {error.strerror}. Finished shards are safe. "
            "Free some space or correct --out, then repeat the command."
        ) from None
