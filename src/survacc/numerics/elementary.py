"""exp and log as plain arithmetic, so that a loop over them runs on vector instructions.

A call to the C library would keep the loop scalar, at five times the cost. The relative error of
exp(x) is that of rounding x, and the error of log is a few units in the last place.
"""

import math

import numpy as np

from survacc.numerics.compiled import vector_sum

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(13)))
_LOG_SERIES = tuple(2 / k for k in reversed(range(1, 20, 2)))
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))


@vector_sum
def exp(x: float) -> float:
    """2^k exp(rest), with x held within ±700. So it is neither 0 nor infinite."""
    x = min(max(x, -700.0), 700.0)
    k = np.rint(x * (1 / _LOG_2))
    rest, series = x - k * _LOG_2, 0.0
    for j in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[j]
    return series * np.int64((np.int32(k) + 1023) << 52).view(np.float64)


@vector_sum
def log(x: float) -> float:
    """k log 2 + 2 atanh((m - 1) / (m + 1)), for a positive x = 2^k m that is not subnormal."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    ratio, series = (m - 1) / (m + 1), 0.0
    for j in range(len(_LOG_SERIES)):
        series = series * (ratio * ratio) + _LOG_SERIES[j]
    return np.int32(k) * _LOG_2 + ratio * series
