"""loss = floor + C · size^−α, where no size removes the floor."""

import numpy as np

from ranklaw.analysis.stats.curves import LawForm
from ranklaw.analysis.stats.forms import line
from ranklaw.analysis.stats.resampling import Array


def _formula(parameters: Array, log_size: Array) -> Array:
    log_c, alpha, floor = parameters
    loss = floor + np.exp(np.minimum(log_c - alpha * log_size, 700))
    return np.log(loss.clip(1e-300))


def _guesses(log_size: Array, log_loss: Array) -> list[list[float]]:
    """Above the right floor, the losses lie on a line."""
    return [
        [*line.solution(log_size, np.log(np.exp(log_loss) - floor)), floor]
        for floor in (0.01, 0.5, 0.9, 0.99)
    ]


FORM = LawForm(
    name="floor",
    formula=_formula,
    guesses=_guesses,
    fewest_sizes=4,
    bounds=([-np.inf, -np.inf, 0], np.inf),
)
