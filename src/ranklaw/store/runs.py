"""Gives each training run a name of its own in a store, so that no two are spliced into one."""

import tempfile
from itertools import chain, count
from pathlib import Path

from filelock import FileLock

from ranklaw.store.listing import readable_measurements
from ranklaw.store.manifest import fingerprint


def check_writable(store: Path) -> None:
    store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=store, buffering=0) as trial:
        trial.write(b"?")


def claim_name(store: Path, wanted: str, folder: Path, is_resumed: bool) -> str:
    """`wanted`, with a number if another run has it. `folder` is where the run saves its state.

    A claim is a file, since runs that start together have no measurements to go by yet.
    """
    owner = fingerprint(str(folder.resolve()))

    def claim_of(name: str) -> Path:
        return store / f".run-{fingerprint(name)[:12]}"

    with FileLock(store / ".runs.lock"):
        measured = {found.manifest.model.run for found in readable_measurements(store)}

        def is_free(name: str) -> bool:
            is_others = claim_of(name).exists() and claim_of(name).read_text("utf-8") != owner
            return not is_others and (is_resumed or name not in measured)

        name = next(filter(is_free, chain([wanted], (f"{wanted}-{n}" for n in count(2)))))
        claim_of(name).write_text(owner, "utf-8")
    return name
