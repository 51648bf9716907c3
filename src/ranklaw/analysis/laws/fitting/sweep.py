"""The law at every k up to the vocabulary size, and the k at which it stops holding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

import numpy as np

from ranklaw.analysis.laws.fitting.over_size import power_law
from ranklaw.analysis.laws.fitting.sufficiency import TESTABLE_SIZES
from ranklaw.analysis.laws.series.loading import load_series
from ranklaw.analysis.laws.series.points import Series, by_ladder
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.results import NotApplicableError, Results, finite
from ranklaw.files.tables import Columns, TableSource
from ranklaw.options import SWEEP_KS

MIN_R2 = 0.9
MIN_MISSES = 20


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


def sweep(
    source: TableSource, *, columns: Columns | None = None, encoding: str | None = None
) -> Results[SweepPoint]:
    """α and R² over k, until every token is in the top k.

    The law counts as holding while α is positive, R² is at least 0.9, and every model still
    misses 20 tokens.
    """
    request = Request(columns=columns, encoding=encoding, store_ks=SWEEP_KS)
    return sweep_series(load_series(source, request))


def sweep_series(all_series: list[Series]) -> Results[SweepPoint]:
    ladders = [
        ladder for ladder in over_k(all_series) if ladder[0].distinct_sizes >= TESTABLE_SIZES
    ]
    if not ladders:
        raise NotApplicableError("A sweep needs RBP for three sizes of one family. Add more sizes.")
    return Results(point for ladder in ladders for point in _points(ladder))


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


def _points(ladder: list[Series]) -> Iterator[SweepPoint]:
    holding = while_law_holds(ladder)
    for index, series in enumerate(ladder):
        usable, k = series.usable(), series.quantity.k or 0
        alpha = margin = r2 = np.nan
        if usable.distinct_sizes > 1:
            law = power_law(usable)
            alpha, margin, r2 = law.alpha, law.parameter_margins()[1], law.r2
        yield SweepPoint(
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
        if all(point.loss == 0 for point in series.points):
            return
