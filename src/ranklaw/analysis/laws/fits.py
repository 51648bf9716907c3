"""The laws that a series can follow, and the k up to which the law over size holds."""

import math
from itertools import takewhile
from typing import Literal

import numpy as np

from ranklaw.analysis.series.points import Series, by_ladder
from ranklaw.analysis.stats.curves import PowerLaw
from ranklaw.analysis.stats.forms import FORMS
from ranklaw.analysis.stats.joint import JointCalibration, JointPowerLaw
from ranklaw.traits import MIN_MISSES, MIN_R2


def power_law(series: Series, method: Literal["line", "floor"] = "line") -> PowerLaw:
    return PowerLaw(FORMS[method], series.log_size, series.log_loss, series.noise)


def joint_law(series: Series, calibration: JointCalibration) -> JointPowerLaw:
    runs = np.array([series.log_size, series.log_tokens])
    return JointPowerLaw(runs, series.log_loss, series.noise, calibration)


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
