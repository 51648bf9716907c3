"""Problems that a user can fix, and things that a user should know."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar


class RanklawError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class ScoringError(RanklawError):
    """Some models of several failed. `failures` has the reason for each, by name."""

    def __init__(self, failures: dict[str, str], models: int) -> None:
        super().__init__(failures, models)
        self.failures, self.models = failures, models

    def __str__(self) -> str:
        reasons = "".join(f"\n  {reason}" for reason in self.failures.values())
        return f"{len(self.failures)} of {self.models} models could not be scored.{reasons}"


class RanklawWarning(UserWarning):
    """Something was skipped, cut or assumed on the way to a result."""


_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def note(message: str) -> None:
    """Tell the user. The command prints notes on stderr, and the report lists them."""
    if listener := _listener.get():
        listener(message)
    else:
        warnings.warn(message, RanklawWarning, stacklevel=2)


@contextmanager
def collected_notes(on_note: Callable[[str], None] | None = None) -> Iterator[list[str]]:
    """Gather each distinct note instead of warning."""
    notes: list[str] = []

    def listen(message: str) -> None:
        if message not in notes:
            notes.append(message)
            if on_note:
                on_note(message)

    token = _listener.set(listen)
    try:
        yield notes
    finally:
        _listener.reset(token)


def first_line(error: BaseException) -> str:
    """The gist of another library's error, for quoting inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def listing(names: Sequence[str], most: int = 12) -> str:
    """For a note, which should stay short however many there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
