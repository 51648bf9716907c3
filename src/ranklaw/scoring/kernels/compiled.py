"""What the compiled CPU kernels share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from ranklaw.scoring.kernels import portable

Function = TypeVar("Function", bound=Callable[..., Any])

_F = np.float32
_LOG2_E = _F(1 / math.log(2))
LEAST_EXPONENT, GREATEST_EXPONENT = _F(portable.LEAST_EXPONENT), _F(60)
# (2**x − 1) / x as a polynomial. That gives 2**x to 2e-7 for |x| <= 1/2, and exactly 1 at 0.
_NODES = np.cos(np.pi * (np.arange(16) + 0.5) / 16) / 2
_C5, _C4, _C3, _C2, _C1 = map(_F, np.polyfit(_NODES, (2**_NODES - 1) / _NODES, 4, w=abs(_NODES)))


def compiled(function: Function) -> Function:
    """Compile on first use. The flags let sums vectorise, but keep NaN meaningful."""
    options = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return cast(Function, numba.njit(function, **options))


@compiled
def clamped(exponent: np.float32) -> np.float32:
    """Within the range of `exp`. NaN stays NaN."""
    exponent = LEAST_EXPONENT if exponent < LEAST_EXPONENT else exponent
    return GREATEST_EXPONENT if exponent > GREATEST_EXPONENT else exponent


@compiled
def exp(exponent: np.float32) -> np.float32:
    """Of a clamped exponent. It is spelled out because the C library's would not vectorise."""
    power = exponent * _LOG2_E
    whole = np.rint(power)
    x = power - whole
    fraction = _F(1) + x * (_C1 + x * (_C2 + x * (_C3 + x * (_C4 + x * _C5))))
    return _F(fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32))
