"""The law over size: −log RBP_k = C · S^−α, and the same for cross-entropy."""

from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.laws.fitting.sufficiency import note_untestable, sufficient, too_few_sizes
from ranklaw.analysis.laws.series.points import Series, by_ladder
from ranklaw.analysis.stats.regression import PowerLaw
from ranklaw.breakdowns import OfAPart
from ranklaw.options.defaults import Method
from ranklaw.results import Traced, finite
from ranklaw.traits import Metric


@dataclass(frozen=True, kw_only=True)
class Law(OfAPart):
    """loss = floor + c · size^−alpha, where the loss is −log of a rate, or cross-entropy."""

    corpus: str
    family: str
    metric: Metric
    k: int | None
    n: int | None
    answer_length: str | None
    axis: str
    models: int
    alpha: float
    alpha_low: float | None
    alpha_high: float | None
    c: float | None
    c_low: float | None
    c_high: float | None
    floor: float | None
    floor_low: float | None
    floor_high: float | None
    r2: float | None
    gap: float | None  # alpha less the cross-entropy exponent of the same models.
    gap_low: float | None
    gap_high: float | None
    tokens: int | None  # How many each model was scored on.
    chance: float | None  # Of an accuracy, whose loss is −log((accuracy − chance) / (1 − chance)).


def fit_series(all_series: list[Series], floor: bool = False) -> Traced[Law, Series]:
    method: Method = "floor" if floor else "line"
    if not (kept := sufficient(all_series, method)):
        raise too_few_sizes(method)
    note_untestable(kept)
    losses = {str(series): series for series in kept if series.quantity.metric == "cross_entropy"}
    kept = [series for ladder in by_ladder(kept) for series in ladder]
    return Traced((_law(series, floor, losses.get(str(series))), series) for series in kept)


def power_law(series: Series, floor: bool = False) -> PowerLaw:
    method = PowerLaw.fit_with_floor if floor else PowerLaw.fit
    return method(series.log_size, series.log_loss, series.noise)


def _law(series: Series, floor: bool, reference: Series | None) -> Law:
    law = power_law(series, floor)
    c_margin, alpha_margin, floor_margin = [*law.parameter_margins(), np.nan][:3]
    gap, gap_margin = (np.nan, np.nan) if floor else _gap(series, reference)
    with np.errstate(over="ignore"):
        c, c_low, c_high = np.exp(law.log_c + np.array([0, -c_margin, c_margin]))
    return Law(
        **series.names,
        **vars(series.quantity),
        models=len(series.points),
        chance=series.chance if series.quantity.traits.has_chance else None,
        alpha=float(law.alpha),
        alpha_low=finite(law.alpha - alpha_margin),
        alpha_high=finite(law.alpha + alpha_margin),
        c=finite(c),
        c_low=finite(c_low),
        c_high=finite(c_high),
        floor=finite(law.floor),
        floor_low=finite(np.maximum(0, (law.floor or 0) - floor_margin)),
        floor_high=finite((law.floor or 0) + floor_margin),
        r2=finite(law.r2),
        gap=finite(gap),
        gap_low=finite(gap - gap_margin),
        gap_high=finite(gap + gap_margin),
    )


def _gap(series: Series, reference: Series | None) -> tuple[float, float]:
    """The exponent of the ratio of two losses. Errors that the two share cancel in it."""
    if reference is None or reference is series:
        return np.nan, np.nan
    if [point.model for point in series.points] != [point.model for point in reference.points]:
        return np.nan, np.nan
    ratio = PowerLaw.fit(
        series.log_size, series.log_loss - reference.log_loss, series.noise - reference.noise
    )
    return ratio.alpha, ratio.parameter_margins()[1]
