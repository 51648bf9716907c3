"""Numbers the points of a series by what they have in common."""

import numpy as np

from ranklaw.analysis.series.points import Series
from ranklaw.analysis.series.shapes import levels
from ranklaw.analysis.stats.resampling import Array
from ranklaw.traits import SWEPT

ALIKE = 0.02  # Runs of one budget differ a little in their tokens, and logs in their peak rates.


def place_numbers(series: Series) -> Array:
    """By size and training tokens. Where the tokens are unknown, checkpoints go by their step."""
    steps = [0 if point.training_tokens else point.step or 0 for point in series.points]
    return numbered(series.log_size, levels(series.log_tokens, ALIKE), np.array(steps))


def setting_numbers(series: Series) -> Array:
    """By place, learning rate and batch size."""
    swept = (levels(log_setting(series, name), ALIKE) for name in SWEPT)
    return numbered(place_numbers(series), *swept)


def log_setting(series: Series, name: str) -> Array:
    """NaN where it is not a positive number."""
    values = (point.settings.get(name) for point in series.points)
    return np.log([v if isinstance(v, float | int) and 0 < v < np.inf else np.nan for v in values])


def numbered(*columns: Array) -> Array:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
