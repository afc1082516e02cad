"""The columns that the coefficient tables of all models share."""

import numpy as np

from survacc.inference.intervals import critical_value, normal_quantile, p_value
from survacc.numerics.arrays import Floats

# The `note` of a Fine-Gray model's coefficients, by which their chart knows them.
SUBDISTRIBUTION = "subdistribution hazard ratio"


def wald_columns(
    estimate: Floats,
    covariance: Floats | None,
    confidence: float | None,
    clusters: float | None = None,
) -> dict[str, Floats]:
    """`estimate, std_error, conf_low, conf_high, p_value`; only the first without `confidence`."""
    error = low = high = p = np.full(len(estimate), np.nan)
    if covariance is not None and confidence is not None:
        error = np.sqrt(np.maximum(covariance.diagonal(), 0))
        few = None if clusters is None else np.full(len(error), clusters)
        with np.errstate(all="ignore"):
            reach = normal_quantile(confidence) if few is None else critical_value(confidence, few)
            error = error + 0 * reach  # with one cluster `reach` is NaN, and so is the error
            low, high = estimate - reach * error, estimate + reach * error
            p = p_value(estimate / error, np.ones(len(error)), few)
    names = "estimate", "std_error", "conf_low", "conf_high", "p_value"
    return dict(zip(names, (estimate, error, low, high, p), strict=True))
