"""Problems that a user can fix, and things that a user should know."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from os.path import commonprefix

_SHARE_ALIKE, _GROUPS_TO_TRY = 0.7, 50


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


def merged(notes: Sequence[str]) -> list[str]:
    """Notes that differ in one short stretch become one, which lists what stood there."""
    groups: list[list[list[str]]] = []
    for words in (message.split(" ") for message in notes):
        for group in groups[-_GROUPS_TO_TRY:]:
            if sum(_shared_ends([*group[:1], group[-1], words])) >= _SHARE_ALIKE * len(words):
                group.append(words)
                break
        else:
            groups.append([words])
    return list(map(_as_one, groups))


def _shared_ends(group: list[list[str]]) -> tuple[int, int]:
    """How many words all begin with, and how many all end with."""
    start = len(commonprefix(group))
    return start, len(commonprefix([words[start:][::-1] for words in group]))


def _as_one(group: list[list[str]]) -> str:
    (start, end), first = _shared_ends(group), group[0]
    middles = [" ".join(words[start : len(words) - end]) for words in group]
    listed = "; ".join([*(middle.rstrip(":,.") for middle in middles[:-1]), middles[-1]])
    return " ".join([*first[:start], listed, *first[len(first) - end :]] if group[1:] else first)
