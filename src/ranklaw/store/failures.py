"""Models that failed in a divergence or on a server, which a gate must not pass over."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ranklaw.errors import note
from ranklaw.store.manifest import fingerprint


def record_failures(store: Path, asked: Iterable[str], reasons: Mapping[str, str]) -> None:
    for name in asked:
        path = store / f"failed-{fingerprint(name)[:12]}.txt"
        if name in reasons and store.is_dir():
            path.write_text(f"{name} failed: {reasons[name]}", "utf-8", "replace")
        else:
            path.unlink(missing_ok=True)


def note_failures(store: Path) -> None:
    for path in sorted(store.glob("failed-*.txt")):
        reason = path.read_text("utf-8", "replace")
        note(f"{reason} If it is no longer wanted, delete {path}.", is_omission=True)
