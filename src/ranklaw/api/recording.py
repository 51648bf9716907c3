"""Measures a run at one step, for a plain loop and for transformers' Trainer alike."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranklaw.api import logged
from ranklaw.errors import RanklawError, collected_notes, first_line, note
from ranklaw.store.measurement import Measurement
from ranklaw.store.runs import check_writable
from ranklaw.store.writing import WriteError

if TYPE_CHECKING:
    from ranklaw.scoring.engines.memory.in_memory import InMemory


@dataclass(frozen=True)
class Recorder:
    store: Path
    ks: list[int]
    family: str | None

    def check_store(self) -> None:
        try:
            check_writable(self.store)
        except OSError as error:
            raise RanklawError(
                f"Cannot write to {self.store}: {error.strerror}. Give `out` another folder."
            ) from None

    def figures(
        self, scorer: "InMemory", together: bool, run: str | None, step: int, **training: Any
    ) -> dict[str, float]:
        """Without a `run`, or if the store cannot be written, they are not stored."""

        def read(measured: list[Measurement]) -> dict[str, float]:
            pairs = zip(scorer.samples, measured, strict=True)
            return {k: v for pair in pairs for k, v in logged.figures(*pair, self.ks).items()}

        names = {"name": f"{run or 'model'}/checkpoint-{step}", "family": self.family or run}
        if run is not None:
            try:
                return scorer.measure(self.store, read, together, step=step, **names, **training)
            except WriteError as error:
                note(f"ranklaw could not store step {step}, and only logs it. {_cause(error)}")
        with tempfile.TemporaryDirectory() as scratch:
            return scorer.measure(Path(scratch), read, together, step=step, **names)


@contextmanager
def in_python_terms() -> Iterator[None]:
    try:
        yield
    except RanklawError as error:
        message = _cause(error) if re.search("--(dtype|device)", str(error)) else str(error)
        message = re.sub(r"--([a-z-]+) (?=\d)", r"\1=", message)
        message = re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", message)
        raise RanklawError(message) from error


@contextmanager
def only_warning(action: str) -> Iterator[None]:
    """Nothing in here ends the run, even where warnings are errors."""
    with collected_notes() as notes:
        try:
            yield
        except Exception as error:
            note(f"ranklaw could not {action}, and training goes on. {_cause(error)}")
    for message in notes:
        with suppress(Warning):
            note(message)


def _cause(error: Exception) -> str:
    """Without the advice that follows it, which is for the command."""
    if isinstance(error, RanklawError):
        return str(error).partition(". ")[0] + "."
    return f"{type(error).__name__}: {first_line(error)}."
