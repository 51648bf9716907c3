"""The columns of tables, and those that several tables share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ranklaw.breakdowns import BREAKDOWNS
from ranklaw.printable import printable
from ranklaw.quantities import format_points, format_rate, format_size
from ranklaw.traits import ACCURACIES

MISSING = "–"


@dataclass(frozen=True)
class Column:
    key: str
    header: str
    format: Callable[[Any], str] | str = "{}"
    meaning: str = ""
    is_key: bool = False  # It says what the row is of. Keys and labels come first.
    is_label: bool = False  # A key that moves to the caption if it is the same in every row.
    is_bare: bool = False  # Without its interval, to save room.
    is_detail: bool = False  # It is left out where a terminal is too narrow.
    if_null: str = MISSING
    gives_way_to: str = ""  # A key that says the same better, in the rows that have it.
    for_rates: Callable[[Any], str] | None = None  # The format in a row whose metric is a share.

    @property
    def in_points(self) -> bool:
        return self.for_rates is format_points

    def cell(self, record: dict[str, Any]) -> str:
        if record.get(self.gives_way_to) is not None:
            return MISSING
        format = self.for_rates if self.for_rates and is_a_share(record) else self.format

        def text(number: Any) -> str:
            if number is None:
                return self.if_null
            return printable(format.format(number) if isinstance(format, str) else format(number))

        value, low, high = (record.get(self.key + end) for end in ("", "_low", "_high"))
        if self.is_bare or (low is None and high is None):
            return text(value)
        return f"{text(value)} [{text(low)}, {text(high)}]"


def is_a_share(record: Mapping[str, Any]) -> bool:
    """Whether the row's metric is shown in percent, and its changes in points."""
    values = [record.get(name) or 0 for name in ("a", "b", "score")]
    is_named_so = record["metric"] in ("rbp", *ACCURACIES, "exact_match")
    return (is_named_so or record.get("gained") is not None) and max(values) <= 1


def detail(name: str, header: str, format: Any = "{}", meaning: str = "") -> Column:
    return Column(name, header, format, meaning, is_detail=True)


def label(name: str, header: str = "", format: Any = "{}") -> Column:
    return Column(name, header or name, format, is_label=True)


def key(name: str, header: str = "", format: Any = "{}") -> Column:
    return Column(name, header or name, format, is_key=True)


def yes_or_no(value: bool) -> str:
    return "yes" if value else "no"


def unless_plain(verdict: str) -> str:
    """The reach says more than either of these words."""
    return MISSING if verdict in ("interpolation", "extrapolation") else verdict


CONTEXT = Column("context", "context", is_label=True, if_null="whole")
PART = [key(name) for name in BREAKDOWNS]
LADDER = [label("corpus"), label("family")]
NAME = [
    label("corpus"),
    key("model"),
    key("quantization", "quantised"),
    label("engine"),
    label("deployment"),
    CONTEXT,
]
AXIS = label("axis", "over", lambda axis: "non-embedding parameters" if axis == "params" else axis)
QUANTITY = [key("k"), key("n", "N"), key("answer_length", "answer tokens")]
SIZE = detail("params", "S", format_size, "parameters, without embeddings")
RBP = Column("rbp", "RBP", format_rate, "the share of true tokens in the top k")
ALPHA = Column("alpha", "α", "{:.3f}", "the loss, −log RBP or cross-entropy, falls as size^−α")
R2 = detail("r2", "R²", "{:.3f}")
CROSS_ENTROPY = Column("cross_entropy", "cross-entropy", "{:.3f}")
BITS = Column("bits_per_byte", "bits/byte", "{:.3f}")
SCORED = Column("tokens", "tokens", "{:,}", is_label=True, is_detail=True)
TOKENS = Column("training_tokens", "training tokens", format_size)
REACH = detail("extrapolation", "reach", "{:,.3g}×", "size or tokens, over the largest measured")
