"""Two families at one forecast point. What errs alike in both cancels in their difference."""

import math
from dataclasses import replace

import numpy as np

from ranklaw.analysis.laws.forecasting.forecaster import GRID_POINTS, Forecast, Forecaster
from ranklaw.analysis.laws.forecasting.methods import MAX_EXTRAPOLATION
from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Z95, Array, bounded
from ranklaw.results import standing

# Of the error in a law's form, the share that two recipes of one study do not have in common.
UNSHARED_FORM = 0.5
_FEWEST_PAIRS = 4


def against(row: Forecast, ours: Forecaster, theirs: Forecaster, at_best_split: bool) -> Forecast:
    """With `at_best_split`, each family spends the row's compute in its own best way."""
    row = replace(row, versus=theirs.series.family)
    if row.size is None:
        return row
    point = np.log([row.size, row.training_tokens or np.nan, row.compute or np.nan])

    def both(steps: Array) -> tuple[Array, Prediction, Prediction]:
        """At runs that are so much larger, with as many tokens per parameter."""
        runs = [
            side.frontier(point[2] + 2 * steps) if at_best_split else point[:2, None] + steps
            for side in (ours, theirs)
        ]
        return runs[0][0], ours.predict(*runs[0]), theirs.predict(*runs[1])

    _, a, b = both(np.zeros(1))
    with np.errstate(invalid="ignore"):  # Two tasks that never succeed have no difference.
        log_ratio, margin = (a.log_loss - b.log_loss)[0], _margin(a, b, _likeness(ours, theirs))
        gaps = np.exp(b.log_loss[0]) * np.expm1(log_ratio + np.array([0, -margin, margin]))
        keys = bounded("difference", gaps[0], gaps[1:])
        sizes = ours.series.log_size
        grid = np.linspace(sizes[0], sizes[-1] + math.log(MAX_EXTRAPOLATION), GRID_POINTS)
        log_size, a, b = both(grid - point[0])
        leads = np.nan_to_num(a.log_loss - b.log_loss).round(9)
    changes = log_size[1:][np.diff(np.sign(leads)) != 0]
    return replace(
        row,
        **keys,
        standing=standing(keys["difference_low"], keys["difference_high"]),
        crossover=math.exp(min(changes, key=lambda x: abs(x - point[0]))) if len(changes) else None,
    )


def _margin(a: Prediction, b: Prediction, likeness: float) -> float:
    form = (a.form - b.form) ** 2 + UNSHARED_FORM**2 * a.form * b.form
    scatter = a.scatter**2 + b.scatter**2 - 2 * likeness * a.scatter * b.scatter
    return float(np.sqrt(form + scatter + Z95**2 * (a.draws - b.draws).var(axis=0))[0])


def _likeness(ours: Forecaster, theirs: Forecaster) -> float:
    """How alike the two stray from their laws, at the runs that both made. It errs low."""
    strays = []
    for side in ours, theirs:
        series = side.series
        runs = np.column_stack([series.log_size, np.nan_to_num(series.log_tokens)]).round(1)
        residuals = side.ladder.law(series.quantity).residuals
        strays.append(dict(zip(map(tuple, runs), residuals, strict=False)))
    a, b = np.array([[side[run] for run in strays[0] if run in strays[1]] for side in strays])
    if len(a) < _FEWEST_PAIRS or not (a @ a and b @ b):
        return 0.0
    correlation = np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), 0, 1 - 1e-6)
    return float(np.tanh(max(0, np.arctanh(correlation) - 1 / np.sqrt(len(a) - 3))))
