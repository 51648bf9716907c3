"""The law over k for each model, and how much size a larger k is worth."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranklaw.analysis.laws.fitting.over_size import power_law
from ranklaw.analysis.laws.fitting.sweep import over_k
from ranklaw.analysis.laws.series.loading import load_series
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.views.source import Source
from ranklaw.errors import NotApplicableError, RanklawError
from ranklaw.options.defaults import SWEEP_KS
from ranklaw.results import Traced, finite
from ranklaw.traits import LARGEST_K


@dataclass(frozen=True)
class Tradeoff:
    """−log RBP_k = c · k^−alpha_k for one model, over k ≤ 100."""

    model: str
    corpus: str
    family: str
    params: float
    alpha_k: float
    alpha_k_low: float | None
    alpha_k_high: float | None
    c: float
    r2: float | None
    exchange_rate: float | None  # At constant RBP, ΔS/S = −exchange_rate · Δk/k.
    size_per_doubling: float | None  # Doubling k gains as much as a model this many times larger.


def tradeoffs(source: Source, request: Request) -> Traced[Tradeoff, Series]:
    if max(request.ks, default=0) > LARGEST_K:
        raise RanklawError(f"The law over k is fitted up to k = {LARGEST_K}. Drop the larger k.")
    ks = [k for k in SWEEP_KS if k <= LARGEST_K]
    all_series = load_series(source, replace(request, store_ks=ks))
    small_k = [series.usable() for series in all_series if (series.quantity.k or 0) <= LARGEST_K]
    if not (fitted := [pair for ladder in over_k(small_k) for pair in _rows(ladder)]):
        raise NotApplicableError(f"No model has a usable RBP at two k ≤ {LARGEST_K}. Add more k.")
    return Traced(fitted)


def _rows(ladder: list[Series]) -> Iterator[tuple[Tradeoff, Series]]:
    # α itself grows with k. Its mean is what one joint fit over size and k would give.
    alphas = [power_law(series).alpha for series in ladder if series.distinct_sizes > 1]
    alpha = np.mean(alphas) if alphas and np.mean(alphas) > 0 else np.nan
    curves = defaultdict(list)
    for series in ladder:
        for point in series.points:
            curves[point.size, point.model].append(replace(point, size=series.quantity.k or 0))
    for (size, model), points in sorted(curves.items(), key=lambda curve: curve[0]):
        curve = replace(ladder[0], axis="k", points=points)
        if curve.distinct_sizes < 2:
            continue
        law = power_law(curve)
        margin = law.parameter_margins()[1]
        with np.errstate(over="ignore"):
            per_doubling = np.exp2(law.alpha / alpha)
        row = Tradeoff(
            model=model,
            corpus=curve.corpus,
            family=curve.family,
            params=size,
            alpha_k=law.alpha,
            alpha_k_low=finite(law.alpha - margin),
            alpha_k_high=finite(law.alpha + margin),
            c=float(np.exp(law.log_c)),
            r2=finite(law.r2),
            exchange_rate=finite(law.alpha / alpha),
            size_per_doubling=finite(per_doubling),
        )
        yield row, curve
