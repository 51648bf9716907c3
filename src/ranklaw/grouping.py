"""Sorts things into groups, which keep the order in which they first appear."""

from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import Any, TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def grouped_by(items: Iterable[Item], *attributes: str) -> dict[Any, list[Item]]:
    """With several attributes, each key is a tuple."""
    return grouped(items, attrgetter(*attributes))
