"""What to read from a store or a table, and over which axis."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ranklaw.analysis.laws.series.points import Series
from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.grades import OUR_NAMES
from ranklaw.options.defaults import DEFAULT_KS
from ranklaw.options.series import SeriesOptions
from ranklaw.results import whole_numbers

Counts = int | Iterable[int] | None


@dataclass(kw_only=True)
class Request(SeriesOptions):
    """By default: RBP and cross-entropy over parameters."""

    k: Counts = None  # Without it, a table gives every k that it has, and a store `store_ks`.
    store_ks: Sequence[int] = DEFAULT_KS
    further_ks: Sequence[int] = ()  # Read beside those asked for. A table then gives all it has.
    across_families: bool = False  # Whether families will be compared.
    families: Collection[str] = ()  # If any, a store gives only these.
    is_for_a_law: bool = True  # If not, runs need no size and no chance, and may repeat.

    def __post_init__(self) -> None:
        self.ks = None if self.k is None else whole_numbers(self.k, "k")
        self.ns = [] if self.n is None else whole_numbers(self.n, "n")
        self.k, self.n = self.ks, self.ns or None  # An iterator could be read only once.
        self.metric = self.metric and OUR_NAMES.get(self.metric, self.metric)
        if bool(self.ns) + self.answers + (self.metric is not None) > 1:
            raise RanklawError("-n, --answers and --metric exclude each other. Keep one.")
        if self.joint and self.axis == "training_tokens":
            raise NotApplicableError("The joint law has training tokens already. Drop --axis.")

    def wants(self, metric: str) -> bool:
        return metric in ([self.metric] if self.metric else ["rbp", "cross_entropy"])

    def asks_for(self, series: Series) -> bool:
        """False for the further k."""
        ks = self.ks or (self.store_ks if series.tokenizer else None)
        return ks is None or series.quantity.k in (None, *ks)
