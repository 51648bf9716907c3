"""The one container that every question returns, and checks on what is asked."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from ranklaw.conditions import conditions_of
from ranklaw.errors import RanklawError

if TYPE_CHECKING:
    import pandas as pd

Row = TypeVar("Row", covariant=True)
Origin = TypeVar("Origin", covariant=True)
Standing = Literal["better", "worse", "too close to tell"]


class Results(Sequence[Row]):
    """A sequence of typed rows. A value that the data cannot give is None."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._rows = tuple(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self._rows,)

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> "Results[Row]": ...
    def __getitem__(self, index: int | slice) -> "Row | Results[Row]":
        return Results(self._rows[index]) if isinstance(index, slice) else self._rows[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Results) and self._rows == other._rows

    def where(self, **values: object) -> "Results[Row]":
        """The rows whose attributes have these values."""
        return Results(
            row for row in self._rows if all(getattr(row, key) == values[key] for key in values)
        )

    def breaking(self, *conditions: str) -> "Results[Row]":
        """The rows that fail any condition such as `"kl_high<0.02"`, or have None there."""
        parsed = conditions_of(conditions)
        broken = []
        for row, record in zip(self._rows, self.to_records(), strict=True):
            outcomes = [condition.holds(record) for condition in parsed]  # Each checks its key.
            if not all(outcomes):
                broken.append(row)
        return Results(broken)

    def to_records(self) -> list[dict[str, Any]]:
        """Flat dictionaries: what `--json` prints."""
        rows: Iterable[Any] = self._rows
        return [{field.name: getattr(row, field.name) for field in fields(row)} for row in rows]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd  # It would double the start-up time of every command.

        return pd.DataFrame(self.to_records())

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _repr_html_(self) -> str:
        return str(self.to_frame().to_html(max_rows=60))


class Traced(Results[Row], Generic[Row, Origin]):
    """Each row with what it was computed from, which its figure shows too."""

    def __init__(self, pairs: Iterable[tuple[Row, Origin]] = ()) -> None:
        self.pairs = tuple(pairs)
        super().__init__(row for row, _ in self.pairs)


def finite(number: Any) -> float | None:
    """A plain float for a row, or None in place of NaN and infinity."""
    return float(number) if number is not None and math.isfinite(number) else None


def whole_numbers(values: int | Iterable[int], name: str) -> list[int]:
    """Values of k or N, sorted and distinct."""
    listed = list(values) if isinstance(values, Iterable) else [values]
    if not listed or any(isinstance(v, str) or not 1 <= v < 2**31 or v != int(v) for v in listed):
        raise RanklawError(f"{name} cannot be {values!r}. Give whole numbers from 1 to 2147483647.")
    return sorted({int(value) for value in listed})


def check_rate(target: float) -> None:
    if not 0 < target < 1:
        raise RanklawError(
            f"--target {target:g} is not a share. Give one between 0 and 1, or write 90%."
        )


def standing(harm_low: float | None, harm_high: float | None) -> Standing | None:
    """What to conclude from an interval on how much worse one side is than the other."""
    if harm_low is None or harm_high is None:
        return None
    if harm_high < 0:
        return "better"
    return "worse" if harm_low > 0 else "too close to tell"
