"""The row of a comparison, and the verdicts on many such rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.stats.verdicts import Gap
from ranklaw.breakdowns import OfAPart
from ranklaw.questions.common.holm import allowing_for_their_number
from ranklaw.results import Standing, finite, standing
from ranklaw.traits import Metric


@dataclass(frozen=True, kw_only=True)
class Difference(OfAPart):
    corpus: str
    model_a: str
    model_b: str
    metric: Metric
    k: int | None
    a: float
    b: float
    difference: float  # b − a
    difference_low: float | None
    difference_high: float | None
    top1_agreement: float | None = None  # The share of tokens where both choose the same first.
    verdict: Standing | None  # Of b.
    text_needed: float | None = None  # If too close to tell: how many times the text would tell.
    quantization_a: str | None = None
    quantization_b: str | None = None
    gained: int | None = None  # For accuracy: examples that only b gets right.
    lost: int | None = None
    params: int | None = None  # For two families: the size at which their runs are compared.
    training_tokens: float | None = None
    runs_a: int | None = None
    runs_b: int | None = None
    runs_needed: int | None = None  # If too close to tell: how many more a side would tell.
    axis: str | None = None  # What `params` counts.
    p_value: float | None
    tokens: int | None = None
    share: float | None = None  # A part's share of the whole difference.
    corpora: int | None = None  # How many the row for all of them stands for.
    standout: str | None = None  # A part that clearly differs more than the rest.
    standout_difference: float | None = None


def difference(
    a: float, b: float, gap: Gap, higher_is_better: bool | None, **keys: Any
) -> Difference:
    low, high = gap.interval()
    verdict = needed = None
    if low is not None and high is not None and higher_is_better is not None:
        verdict = standing(-high, -low) if higher_is_better else standing(low, high)
        if verdict == "too close to tell" and a != b:
            needed = finite(((high - low) / 2 / (b - a)) ** 2)
    own: dict[str, Any] = bounded("difference", b - a, low, high) | {"text_needed": needed}
    return Difference(a=a, b=b, verdict=verdict, p_value=finite(gap.p), **own | keys)


def judged_together(rows: Sequence[Difference]) -> list[Difference]:
    """With several corpora or parts, a verdict must stand though so many were looked at.

    The rows for all corpora come first, and then each corpus's, from the clearest down.
    """
    overall = [row for row in rows if row.corpora]
    single = [row for row in rows if not row.corpora]
    if len({(row.corpus, row.part) for row in single}) < 2:
        return list(rows)
    clearest: dict[str, float] = {}
    for row in single:
        p = 1 if row.p_value is None else row.p_value
        clearest[row.corpus] = min(clearest.get(row.corpus, 1), p)
    single.sort(key=lambda row: clearest[row.corpus])
    return allowing_for_their_number(overall, "verdict") + allowing_for_their_number(
        single, "verdict"
    )
