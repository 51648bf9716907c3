"""Problems that a user can fix, and things that a user should know."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar


class RanklawError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class NotApplicableError(RanklawError):
    """The data is sound, but does not allow this question. A report leaves its section out."""


class LimitError(NotApplicableError):
    """The same, for a reason that the user would not expect. A report notes it."""


class NothingSelectedError(NotApplicableError):
    """The source has no such rows at all."""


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


class Note(str):
    """A note's text. `about` is the stretch of it that names its subject."""

    about = ""
    # Rows that were asked for are missing or doubtful, so no requirement can be met.
    is_omission = False


_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def note(message: str, about: object = "", is_omission: bool = False) -> None:
    """Tell the user. The command prints notes on stderr, and the report lists them."""
    if not isinstance(message, Note):
        message = Note(message)
        message.about, message.is_omission = str(about), is_omission
    if listener := _listener.get():
        listener(message)
    else:
        warnings.warn(str(message), RanklawWarning, stacklevel=2)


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


def listing(names: Sequence[str], between: str = ", ", most: int = 12) -> str:
    """For a note, which should stay short however many there are."""
    if len(names) <= most + 1:  # "And 1 more" would be no shorter.
        return between.join(names)
    rest = f" and {len(names) - most:,} more"
    return between.join(names[:most]) + rest


def merged(notes: Sequence[str]) -> list[str]:
    """Notes that say the same about several subjects become one, which lists those."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for message in notes:
        about = message.about if isinstance(message, Note) else ""
        before, subject, after = message.partition(about) if about else (message, "", "")
        subjects.setdefault((before, after), []).append(subject)
    return [before + listing(names, "; ") + after for (before, after), names in subjects.items()]
