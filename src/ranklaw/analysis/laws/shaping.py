"""Chooses the law for each series, by what is asked and by how its runs lie."""

import math
from dataclasses import replace

from ranklaw.analysis.series.budgets import ComputePath, on_costing_axis
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.series.shapes import (
    allows_joint_law,
    differs_in_tokens,
    is_in_step,
    is_trained_on,
    one_ladder,
)


def for_its_law(series: Series, size: float | None = None, tokens: float | None = None) -> Series:
    """Over size, along compute, or over size and tokens. `size` and `tokens` are as asked."""
    if is_in_step(series):
        path = ComputePath(series)
        if not tokens or not size or path.leads_to(math.log(size), math.log(tokens)):
            return replace(series, is_joint=False, is_along_compute=True)
    if size and tokens and is_trained_on(series, tokens):
        return replace(series, is_joint=False)
    if series.is_joint:
        return series
    if differs_in_tokens(series) and allows_joint_law(series):
        return replace(series, is_joint=True)
    return one_ladder(series)


def for_a_split(series: Series) -> Series:
    return on_costing_axis(series) if series.is_joint else series
