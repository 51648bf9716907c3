"""Which quantities to read from a source, and over which axis."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ranklaw.breakdowns import BREAKDOWN_NAMES
from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.grades import OUR_NAMES
from ranklaw.options.defaults import DEFAULT_KS, Repeats
from ranklaw.options.flags import check_choice
from ranklaw.options.reading import Counts, check_k
from ranklaw.results import whole_numbers


@dataclass(frozen=True, kw_only=True)
class Request:
    """By default: RBP and cross-entropy over parameters."""

    ks: Sequence[int] = ()  # If none, a table gives every k that it has, and a store `store_ks`.
    ns: Sequence[int] = ()
    answers: bool = False
    metric: str | None = None
    joint: bool = False
    axis: str = "params"
    repeats: Repeats | None = None
    checkpoints: bool = False
    by: str | None = None
    store_ks: Sequence[int] = DEFAULT_KS
    further_ks: Sequence[int] = ()  # Read beside those asked for. A table then gives all it has.
    across_families: bool = False  # Whether families will be compared.
    families: Collection[str] = ()  # If any, a store gives only these.
    by_run: bool = False  # Whether each run's checkpoints are a series of their own.
    is_for_a_law: bool = True  # If not, runs need no size and no chance, and may repeat.

    @classmethod
    def of(
        cls,
        k: Counts | None,
        n: Counts | None = None,
        answers: bool = False,
        metric: str | None = None,
        joint: bool = False,
        axis: str = "params",
        repeats: Repeats | None = None,
        checkpoints: bool = False,
        by: str | None = None,
    ) -> "Request":
        """From a user's keywords."""
        check_choice("by", by, BREAKDOWN_NAMES)
        if not isinstance(metric, str | None):
            raise RanklawError(f"metric cannot be {metric!r}. Name one, such as 'rbp'.")
        check_choice("repeats", repeats, Repeats)
        if (n is not None) + answers + (metric is not None) > 1:
            raise RanklawError("-n, --answers and --metric exclude each other. Keep one.")
        ks = () if k is None else whole_numbers(k, "k")
        check_k(metric, ks)
        return cls(
            ks=ks,
            ns=() if n is None else whole_numbers(n, "n"),
            answers=answers,
            metric=metric and OUR_NAMES.get(metric, metric),
            joint=joint,
            axis=axis,
            repeats=repeats,
            checkpoints=checkpoints,
            by=by,
        )

    def __post_init__(self) -> None:
        if self.joint and self.axis == "training_tokens":
            raise NotApplicableError("The joint law has training tokens already. Drop --axis.")

    @property
    def is_open(self) -> bool:
        """Whether it leaves the metric to the source."""
        return not (self.metric or self.ks or self.ns or self.answers)

    def wants(self, metric: str) -> bool:
        return metric in ([self.metric] if self.metric else ["rbp", "cross_entropy"])
