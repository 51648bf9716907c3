"""How a store or a table of results is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Union

from ranklaw.conditions import Condition
from ranklaw.errors import RanklawError

if TYPE_CHECKING:
    import pandas as pd

Store = str | PathLike[str]
StoreOrTable = Union[Store, "pd.DataFrame"]  # pandas is slow to import.
Columns = Mapping[str, str | float]  # From a role to its header, a pattern or a constant.
Counts = int | Iterable[int]


@dataclass(frozen=True)
class Reading:
    conditions: tuple[Condition, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    axis_table: "StoreOrTable | None" = None
    min_context: int = 0


def check_k(metric: str | None, ks: Iterable[int]) -> None:
    """Only RBP has a k. A k of 1 asks for no wider choice, so it goes with any metric."""
    if metric not in (None, "rbp") and any(k > 1 for k in ks):
        raise RanklawError(f"{metric} has no k. Drop -k or --metric.")
