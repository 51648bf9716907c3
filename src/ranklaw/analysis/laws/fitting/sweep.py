"""The law at every k up to the vocabulary size, and the k at which it stops holding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

import numpy as np

from ranklaw.analysis.laws.fitting.over_size import power_law
from ranklaw.analysis.laws.fitting.sufficiency import TESTABLE_SIZES
from ranklaw.analysis.laws.series.loading import load_series
from ranklaw.analysis.laws.series.points import Series, by_ladder
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError
from ranklaw.options.defaults import SWEEP_KS
from ranklaw.results import Traced, finite
from ranklaw.traits import MIN_MISSES, MIN_R2


@dataclass(frozen=True)
class SweepPoint:
    corpus: str
    family: str
    k: int
    regime: Literal["greedy", "moderate", "breakdown"]
    alpha: float | None
    alpha_low: float | None
    alpha_high: float | None
    r2: float | None
    k_limit: int | None  # The largest k up to which the law holds. None if it fails at once.


def sweep_points(source: Source, request: Request) -> Traced[SweepPoint, Series]:
    all_series = load_series(source, replace(request, store_ks=SWEEP_KS))
    ladders = [
        ladder for ladder in over_k(all_series) if ladder[0].distinct_sizes >= TESTABLE_SIZES
    ]
    if not ladders:
        raise NotApplicableError(
            "A sweep needs RBP for three sizes of one family. Add what is missing."
        )
    return Traced(pair for ladder in ladders for pair in _points(ladder))


def over_k(all_series: list[Series]) -> list[list[Series]]:
    """Each ladder's RBP series, from the smallest k up."""
    rbp = (series for series in all_series if series.quantity.metric == "rbp")
    return [sorted(ladder, key=lambda series: series.quantity.k or 0) for ladder in by_ladder(rbp)]


def while_law_holds(ladder: list[Series]) -> list[Series]:
    return list(takewhile(_holds, ladder))


def _holds(series: Series) -> bool:
    for point in series.points:
        misses = -math.expm1(-point.loss) * (point.tokens or math.inf)
        if not point.is_usable or misses < MIN_MISSES:
            return False
    if series.is_joint or series.distinct_sizes < 2:
        return series.is_joint
    law = power_law(series)
    return law.alpha > 0 and not law.r2 < MIN_R2


def _points(ladder: list[Series]) -> Iterator[tuple[SweepPoint, Series]]:
    holding = while_law_holds(ladder)
    for index, series in enumerate(ladder):
        usable, k = series.usable(), series.quantity.k or 0
        alpha = margin = r2 = np.nan
        if usable.distinct_sizes > 1:
            law = power_law(usable)
            alpha, margin, r2 = law.alpha, law.parameter_margins()[1], law.r2
        point = SweepPoint(
            corpus=series.corpus,
            family=series.family,
            k=k,
            regime="breakdown" if index >= len(holding) else "greedy" if k == 1 else "moderate",
            alpha=finite(alpha),
            alpha_low=finite(alpha - margin),
            alpha_high=finite(alpha + margin),
            r2=finite(r2),
            k_limit=holding[-1].quantity.k if holding else None,
        )
        yield point, usable
        if all(point.loss == 0 for point in series.points):
            return
