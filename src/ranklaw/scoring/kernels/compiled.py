"""What the compiled CPU kernels share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_F = np.float32
_LOG2_E = _F(1 / math.log(2))
# Taylor coefficients of 2**x, good to 2e-7 for |x| <= 1/2.
_C1, _C2, _C3, _C4, _C5, _C6 = (_F(math.log(2) ** n / math.factorial(n)) for n in range(1, 7))


def compiled(function: Function) -> Function:
    """Compile on first use. The flags let sums vectorise, but keep NaN meaningful."""
    options = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        return cast(Function, numba.njit(function, **options))


@compiled
def exp(exponent: np.float32) -> np.float32:
    """For exponents up to 0. It is spelled out because the C library's would not vectorise."""
    power = _F(-100) if exponent < _F(-69) else exponent * _LOG2_E
    whole = np.rint(power)
    x = power - whole
    fraction = _F(1) + x * (_C1 + x * (_C2 + x * (_C3 + x * (_C4 + x * (_C5 + x * _C6)))))
    return _F(fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32))
