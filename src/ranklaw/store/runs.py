"""Gives each training run a name of its own in a store, so that no two are spliced into one."""

import re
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


def claim_name(store: Path, wanted: str, claimant: str, is_resumed: bool) -> str:
    """`wanted`, with a number if another run has it. `claimant` tells runs apart.

    A claim is a file, since runs that start together have no measurements to go by yet.
    """
    owner = fingerprint(claimant)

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


def run_to_resume(store: Path, wanted: str, params: int) -> str | None:
    """Of the runs that asked for this name and have this size, the one that was measured last."""
    manifests = sorted(
        (m.manifest for m in readable_measurements(store)), key=lambda m: m.requested
    )
    runs = [manifest.model.run or "" for manifest in manifests if manifest.model.params == params]
    alike = [run for run in runs if re.fullmatch(rf"{re.escape(wanted)}(-[2-9]\d?)?", run)]
    return alike[-1] if alike else None


def stored_rates(store: Path, run: str, before_step: int) -> list[tuple[int, float]]:
    """The learning rates that its last measurement before that step knew of."""
    models = [found.manifest.model for found in readable_measurements(store)]
    earlier = [model for model in models if model.run == run and (model.step or 0) < before_step]
    last = max(earlier, key=lambda model: model.step or 0, default=None)
    rates = last and last.learning_rates
    return [(step, rate) for step, rate in rates or () if step < before_step]
