"""The columns that the coefficient tables of all models share."""

import numpy as np

from survacc.inference.intervals import p_value, wald_interval
from survacc.numerics.arrays import Floats


def wald_columns(
    estimate: Floats, covariance: Floats | None, confidence: float | None
) -> dict[str, Floats]:
    """`estimate, std_error, conf_low, conf_high, p_value`; only the first without `confidence`."""
    error = low = high = p = np.full(len(estimate), np.nan)
    if covariance is not None and confidence is not None:
        error = np.sqrt(np.maximum(covariance.diagonal(), 0))
        low, high = wald_interval(estimate, error, confidence, "plain")
        with np.errstate(all="ignore"):
            p = p_value(estimate / error, np.ones(len(error)))
    names = "estimate", "std_error", "conf_low", "conf_high", "p_value"
    return dict(zip(names, (estimate, error, low, high, p), strict=True))
