"""The ways in which --by divides a measurement's tokens."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from ranklaw.breakdowns import group, kind, position
from ranklaw.breakdowns.declaration import Breakdown, key_of


@dataclass(frozen=True, kw_only=True)
class OfAPart:
    """A row that --by can break down. One of these keys then says which part it is of."""

    group: str | None = key_of(group.BREAKDOWN)
    position: str | None = key_of(position.BREAKDOWN)
    kind: str | None = key_of(kind.BREAKDOWN)

    @property
    def by(self) -> str | None:
        """The breakdown that it comes from, or None for the whole."""
        return next((name for name in BREAKDOWNS if getattr(self, name) is not None), None)

    @property
    def label(self) -> str:
        return getattr(self, self.by) if self.by else ""

    @property
    def part(self) -> str:
        """As in "kind number"."""
        return f"{self.by} {self.label}" if self.by else ""


BREAKDOWNS: dict[str, Breakdown] = {key.name: key.metadata["breakdown"] for key in fields(OfAPart)}
BREAKDOWN_NAMES: Any = Literal[tuple(BREAKDOWNS)]
