"""Tells other weights from rounding, by two sets of log-probabilities for the same tokens."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

FLOAT32_NOISE = 1e-3
NOISE_IN_16_BITS = 0.05  # With the batch, a server in bfloat16 moves each by 0.02 to 0.03.
_STANDARD_ERRORS = 4


def is_only_noise(first: NDArray[Any], second: NDArray[Any], noise: float) -> bool:
    """Rounding moves each a little, and does not move their mean."""
    moves = first.astype(float) - second
    chance = _STANDARD_ERRORS * moves.std() / math.sqrt(len(moves))
    return bool(np.abs(moves).mean() <= noise and abs(moves.mean()) <= chance + FLOAT32_NOISE)
