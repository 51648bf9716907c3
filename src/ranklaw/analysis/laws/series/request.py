"""What to read from a store or a table, and over which axis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import get_args

from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.results import whole_numbers
from ranklaw.errors import RanklawError
from ranklaw.files.tables import Columns, TableSource
from ranklaw.options import DEFAULT_KS, Measure

Counts = int | Iterable[int] | None


@dataclass(kw_only=True)
class Request:
    """By default: RBP and cross-entropy over parameters."""

    k: Counts = None  # Without it, a table gives every k that it has, and a store `store_ks`.
    n: Counts = None
    answers: bool = False
    metric: Measure | None = None
    axis: str = "params"
    axis_table: "TableSource | None" = None  # For a store: further columns, by model.
    joint: bool = False
    columns: Columns | None = None
    encoding: str | None = None
    store_ks: Sequence[int] = DEFAULT_KS
    further_ks: Sequence[int] = ()  # Read beside those asked for. A table then gives all it has.
    across_families: bool = False  # Whether families will be compared.

    def __post_init__(self) -> None:
        self.ks = None if self.k is None else whole_numbers(self.k, "k")
        self.ns = [] if self.n is None else whole_numbers(self.n, "n")
        self.k, self.n = self.ks, self.ns or None  # An iterator could be read only once.
        if self.metric not in (None, *get_args(Measure)):
            raise RanklawError(
                f"metric cannot be {self.metric!r}. Use {', '.join(get_args(Measure))}."
            )
        if bool(self.ns) + self.answers + (self.metric is not None) > 1:
            raise RanklawError("-n, --answers and --metric exclude each other. Keep one.")
        if self.joint and self.axis == "training_tokens":
            raise RanklawError("The joint law has training tokens already. Drop --axis.")

    def wants(self, metric: str) -> bool:
        return metric in ([self.metric] if self.metric else ["rbp", "cross_entropy"])

    def asks_for(self, series: Series) -> bool:
        """False for the further k."""
        ks = self.ks or (self.store_ks if series.tokenizer else None)
        return ks is None or series.quantity.k in (None, *ks)
