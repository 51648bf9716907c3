"""A store or a table that is asked several questions, and is read only once."""

import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from ranklaw.errors import collected_notes, note

Value = TypeVar("Value")


class Opened:
    """Stands in for `source` in any question."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.kept: dict[Hashable, Any] = {}

    def __fspath__(self) -> str:
        return os.fspath(self.source)

    def __str__(self) -> str:
        return str(self.source)


def unwrapped(source: Any) -> Any:
    return source.source if isinstance(source, Opened) else source


def once(holder: Any, key: Hashable, compute: Callable[[], Value]) -> Value:
    """Keeps the value, if `holder` keeps any. Its notes are given each time."""
    if not isinstance(getattr(holder, "kept", None), dict):
        return compute()
    notes: list[str] = []
    try:
        if key not in holder.kept:
            with collected_notes() as notes:
                holder.kept[key] = compute(), notes
        value, notes = holder.kept[key]
        return cast(Value, value)
    finally:
        for message in notes:
            note(message)
