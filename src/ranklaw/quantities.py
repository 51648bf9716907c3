"""Numbers as people write them: 70M, 1.4B, 1e9, 1,200,000, 0,45 and 45%."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import SupportsFloat

from ranklaw.errors import RanklawError

_EXPONENTS = {
    "": 0, "%": -2, "k": 3, "thousand": 3, "m": 6, "million": 6,
    "b": 9, "bn": 9, "g": 9, "billion": 9, "t": 12, "trillion": 12,
}  # fmt: skip
_QUANTITY = re.compile(r"([+-]?)([0-9.,]*[0-9][0-9.,]*)(e[+-]?[0-9]{1,3})?([a-z%]*)")
_SPACERS = re.compile(r"[\s_'\u2019]")
EITHER_MARK = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")


def evident_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks of those numbers that leave no doubt."""
    return {mark for text in texts if (m := _match(text)) and (mark := _evident_mark(m[2]))}


def marks_in_doubt(texts: Iterable[str]) -> set[str]:
    """The marks of numbers such as 1,200, which may be decimal or group thousands."""
    return {m[2][-4] for text in texts if (m := _match(text)) and EITHER_MARK.fullmatch(m[2])}


def parse_number(text: str, mark: str = ".") -> float:
    """Read a number. `mark` is the decimal mark to assume where it is in doubt, as in 1,200."""
    match = _match(text)
    if match and match[4] in _EXPONENTS:
        sign, digits, exponent, suffix = match.groups(default="")
        mark = _evident_mark(digits) or mark
        separator = "," if mark == "." else "."
        whole, _, fraction = digits.partition(mark)
        grouped = re.fullmatch(rf"[0-9]*|[0-9]{{1,3}}(\{separator}[0-9]{{3}})+", whole)
        if grouped and re.fullmatch("[0-9]*", fraction):
            exact = Decimal(f"{sign}0{whole.replace(separator, '')}.{fraction}{exponent}")
            number = float(exact.scaleb(_EXPONENTS[suffix]))
            if math.isfinite(number):
                return number
    raise RanklawError(f"{text!r} is not a number. Write it like 0.45, 45%, 70M, 1.4B or 1e9.")


def parse_size(size: str | float) -> float:
    """Read a positive size, such as 12B."""
    number = float(size) if isinstance(size, SupportsFloat) else parse_number(str(size))
    if not 0 < number < math.inf or str(size).endswith("%"):
        raise RanklawError(f"{size!r} is not a size. Give a positive number, such as 70M or 1.4B.")
    return number


def format_size(size: float) -> str:
    """Three significant digits, with a suffix where one fits."""
    size = float(f"{size:.3g}")
    for suffix in "TBMk":
        scaled = size / 10 ** _EXPONENTS[suffix.lower()]
        if 1 <= scaled < 1000:
            return f"{scaled:.3g}{suffix}"
    return f"{size:.3g}"


def format_rate(rate: float) -> str:
    """A percentage, with enough digits to tell it from 0% and from 100%."""
    if 0 < rate < 1e-6:
        return f"{rate:.1e}"
    if 0 < rate < 0.001:
        return f"{100 * rate:.2g}%"
    return f"{rate:.3%}" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def format_points(change: float) -> str:
    """A change in a rate, in points."""
    return f"{100 * change:+.2f}" if abs(change) < 0.01 else f"{100 * change:+.1f}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _match(text: str) -> re.Match[str] | None:
    return _QUANTITY.fullmatch(_SPACERS.sub("", text).lower().replace("−", "-"))


def _evident_mark(digits: str) -> str | None:
    marks = [character for character in digits if character in ".,"]
    if not marks or EITHER_MARK.fullmatch(digits):
        return None
    if marks.count(marks[-1]) > 1:  # Only a thousands separator repeats.
        return "," if marks[-1] == "." else "."
    return marks[-1]
