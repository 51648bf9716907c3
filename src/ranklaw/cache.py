"""Keeps what several questions need, so that it is computed once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from ranklaw.errors import collected_notes, note

Value = TypeVar("Value")


class Cache:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Any, list[str]]] = {}

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The notes that computing it gave are given again each time."""
        notes: list[str] = []
        try:
            if key not in self._kept:
                with collected_notes() as notes:
                    self._kept[key] = compute(), notes
            value, notes = self._kept[key]
            return cast(Value, value)
        finally:
            for message in notes:
                note(message)
