"""The columns of tables, and those that several tables share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ranklaw.printable import printable
from ranklaw.quantities import format_rate, format_size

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
    if_null: str = MISSING

    def cell(self, record: dict[str, Any]) -> str:
        value, low, high = (record.get(self.key + end) for end in ("", "_low", "_high"))
        if self.is_bare or (low is None and high is None):
            return self._text(value)
        return f"{self._text(value)} [{self._text(low)}, {self._text(high)}]"

    def _text(self, value: Any) -> str:
        if value is None:
            return self.if_null
        text = self.format.format(value) if isinstance(self.format, str) else self.format(value)
        return printable(text)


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
SIZE = Column("params", "S", format_size, "parameters, without embeddings")
RBP = Column("rbp", "RBP", format_rate, "the share of true tokens in the top k")
ALPHA = Column("alpha", "α", "{:.3f}", "the loss, −log RBP or cross-entropy, falls as size^−α")
R2 = Column("r2", "R²", "{:.3f}")
CROSS_ENTROPY = Column("cross_entropy", "cross-entropy", "{:.3f}")
BITS = Column("bits_per_byte", "bits/byte", "{:.3f}")
TOKENS = Column("training_tokens", "training tokens", format_size)
REACH = Column("extrapolation", "reach", "{:,.3g}×", "size or tokens, over the largest measured")
