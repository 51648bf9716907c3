"""Finds the measurements of a store, and decides which of them analysis sees."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TypeGuard

from ranklaw.errors import RanklawError, note
from ranklaw.options.reading import Store
from ranklaw.store.failures import note_failures
from ranklaw.store.manifest import MANIFEST_NAME, DamagedError
from ranklaw.store.measurement import Measurement
from ranklaw.store.versions import names_of_earlier_versions
from ranklaw.tables.sources import result_files


def all_measurements(path: Path) -> list[Measurement]:
    """Every measurement in a store, oldest request first. `path` may also be one measurement."""
    folders = [path] if (path / MANIFEST_NAME).is_file() else _folders(path)
    _note_orphans(path)
    if not folders:
        raise RanklawError(
            f"{path} holds no measurements. Give the folder that `ranklaw score --out` filled."
        )
    found = sorted(map(Measurement.open, folders), key=lambda one: one.manifest.requested)
    return _told_apart_by_version(_told_apart_by_prompting(found))


def _told_apart_by_prompting(measurements: list[Measurement]) -> list[Measurement]:
    """Stores that were copied together may hold one task under several ways of prompting."""
    promptings = defaultdict(set)
    for found in measurements:
        promptings[found.manifest.corpus.name].add(found.manifest.corpus.prompting)

    def renamed(found: Measurement) -> Measurement:
        corpus = found.manifest.corpus
        return _renamed(found, f"{corpus.name} ({corpus.prompting or 'no shots'})")

    return [renamed(m) if len(promptings[m.manifest.corpus.name]) > 1 else m for m in measurements]


def _told_apart_by_version(measurements: list[Measurement]) -> list[Measurement]:
    """A superseded measurement goes by the name of its successor, and so stays superseded."""
    current = sorted(latest(measurements), key=lambda found: found.manifest.requested)
    earlier = names_of_earlier_versions(current)
    names = {
        _slot(found): earlier.get((found.manifest.corpus.name, found.manifest.corpus.text))
        for found in current
    }
    return [_renamed(found, names.get(_slot(found))) for found in measurements]


def _renamed(found: Measurement, name: str | None) -> Measurement:
    if name is None:
        return found
    corpus = replace(found.manifest.corpus, name=name)
    return replace(found, manifest=replace(found.manifest, corpus=corpus))


def holds_measurements(path: Path) -> bool:
    return (path / MANIFEST_NAME).is_file() or bool(_folders(path))


def is_store(source: object) -> TypeGuard[Store]:
    """False for a table of results."""
    if not isinstance(source, str | PathLike):
        return False
    if not Path(source).exists():
        raise RanklawError(f"{source} does not exist. Give a store folder or a table of results.")
    folder = Path(source)
    if not folder.is_dir():
        return False
    # Other programs write a manifest.json too, and no shards beside it.
    manifests = folder.rglob(MANIFEST_NAME)
    has_ours = any(path.with_name("tokens").is_dir() for path in manifests)
    return has_ours or all(path.name == MANIFEST_NAME for path in result_files(folder))


def readable_measurements(store: Path) -> list[Measurement]:
    """As `all_measurements`, for a writer: it goes on past damage, which it may be repairing."""
    found = []
    for folder in _folders(store):
        with suppress(DamagedError):
            found.append(Measurement.open(folder))
    return found


def latest(measurements: Iterable[Measurement], by_base: bool = True) -> list[Measurement]:
    """The last requested of each model name, corpus name and settings, given oldest first."""
    slots = {}
    for found in _without_abandoned_steps(list(measurements)):
        slots[_slot(found, by_base)] = found
    return list(slots.values())


def _slot(found: Measurement, by_base: bool = True) -> tuple[object, ...]:
    manifest = found.manifest
    base = manifest.base.name if manifest.base and by_base else None
    # Another version of one deployment takes its place.
    place = (
        (manifest.deployment.served_name, manifest.deployment.device)
        if manifest.deployment
        else None
    )
    return manifest.model.name, manifest.corpus.name, manifest.conditions, base, place


def _without_abandoned_steps(measurements: list[Measurement]) -> list[Measurement]:
    """A run that went back to an earlier checkpoint has given up the steps after it."""
    lowest_since: dict[tuple[str, str], int] = {}
    kept = []
    for found in reversed(measurements):
        model = found.manifest.model
        if model.run is not None and model.step is not None:
            key = model.run, found.manifest.corpus.name
            if model.step > lowest_since.get(key, model.step):
                continue
            lowest_since[key] = model.step
        kept.append(found)
    return kept[::-1]


def current_measurements(path: Path) -> list[Measurement]:
    """What analysis sees: the latest measurements, if finished. The rest get a note."""
    found = all_measurements(path)
    current = latest(found)
    note_failures(path)
    if earlier := len(found) - len(current):
        note(
            f"{path} also keeps {earlier} earlier measurement(s) under the same names, with other "
            "weights or documents. They are not used; `ranklaw measurements` shows them."
        )
    finished = []
    for measurement in current:
        if not measurement.is_finished():
            missing = measurement.missing_shards()
            note(
                f"{measurement} is unfinished ({len(missing)} of {len(measurement.manifest.shards)}"
                " shards missing) and left out. Repeat the command that scored it.",
                about=measurement,
                is_omission=True,
            )
        else:
            finished.append(measurement)
    if not finished:
        raise RanklawError(
            f"No measurement in {path} is finished. Repeat the command that scored it."
        )
    return finished


def _folders(store: Path) -> list[Path]:
    """Known by their content, so that a folder may be renamed."""
    return sorted(
        path.parent
        for path in store.glob(f"*/{MANIFEST_NAME}")
        if "--" in path.parent.name or path.with_name("tokens").is_dir()
    )


def _note_orphans(store: Path) -> None:
    for folder in sorted(store.glob("*/tokens")):
        if not folder.with_name(MANIFEST_NAME).exists() and any(folder.glob("*.parquet")):
            note(
                f"{folder.parent} lacks its {MANIFEST_NAME} and is left out. "
                "Repeat the command that scored it.",
                is_omission=True,
            )
