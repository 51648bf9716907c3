"""Conditions on rows, such as `kl_high<0.02`. They are parsed, and never run as code."""

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ranklaw.errors import RanklawError
from ranklaw.quantities import parse_number

_OPERATORS = {
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, ">": operator.gt, "=": operator.eq,
}  # fmt: skip
_COMPARISON = re.compile(
    rf"\s*([^<>=!\s][^<>=!]*?)\s*({'|'.join(_OPERATORS)})\s*([^<>=\s].*?)\s*", re.DOTALL
)
_QUOTED = re.compile(r"""(['"])(.*)\1""", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    key: str
    sign: str
    value: str
    is_text: bool = False  # As in quotes: even a value that looks like a number is none.

    @classmethod
    def parse(cls, text: str) -> "Condition":
        if not (match := _COMPARISON.fullmatch(text)):
            raise RanklawError(f"{text!r} is no comparison. Write it as 'kl_high<0.02'.")
        key, sign, value = match.groups()
        quoted = _QUOTED.fullmatch(value)
        condition = cls(key, sign, quoted[2] if quoted else value, is_text=bool(quoted))
        if condition.is_ordering:
            parse_number(condition.value)
        return condition

    def __str__(self) -> str:
        return self.key + self.sign + (f'"{self.value}"' if self.is_text else self.value)

    def holds(self, record: Mapping[str, Any]) -> bool:
        """Null never does, since an unknown value is no pass."""
        if self.key not in record:
            raise RanklawError(f"The rows have no key {self.key}. Use one of {', '.join(record)}.")
        found, wanted = record[self.key], self.value
        if found is None:
            return False
        if not isinstance(found, str | bool):
            return bool(_OPERATORS[self.sign](found, parse_number(wanted)))
        if self.is_ordering:
            raise RanklawError(f"{self.key} is not a number. Compare it with == or !=.")
        if isinstance(found, bool):
            found, wanted = str(found).lower(), wanted.lower()
        if self.key == "model" and found.endswith(f"/{wanted}"):  # As tables show it.
            found = wanted
        return bool(_OPERATORS[self.sign](found, wanted))

    def selects(self, record: Mapping[str, Any]) -> bool:
        """For --where, to which a null is unlike any value."""
        return self.holds(record) or (self.sign == "!=" and record[self.key] is None)

    @property
    def is_ordering(self) -> bool:
        return self.sign[0] in "<>"


Where = str | Iterable[str | Condition]


def conditions_of(where: Where) -> tuple[Condition, ...]:
    given = where if isinstance(where, Iterable) and not isinstance(where, str) else [where]
    return tuple(one if isinstance(one, Condition) else Condition.parse(str(one)) for one in given)
