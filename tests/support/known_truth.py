"""Stacked replicates of a cohort whose true accuracy is that of a large uncensored one."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import ndtri

import survacc  # noqa: F401  (which adds the namespace)


def replicates(count, size, censoring="independent", hazards="proportional", seed=0):
    """`a` and `b` are equally good scores, and `x`, their sum, is the true one."""
    rng, rows = np.random.default_rng(seed), count * size
    (a, b, noise), accrual = rng.normal(size=(3, rows)), rng.random(rows)
    if censoring == "late entrants are sicker":
        a = 0.7 * ndtri(accrual) + 0.51**0.5 * a
    x = (a + b) / 2**0.5
    onset = 2 * rng.exponential(size=rows) * np.exp(-x)
    if hazards == "crossing":
        onset = np.exp(0.3 - x + noise * np.exp(x / 2))
    patience = rng.exponential(size=rows)
    last_seen = {
        "none": np.inf,
        "independent": 1.4 * patience,
        "the sick leave": 1.4 * patience * np.exp(-0.7 * x),
        "those high in a leave": 1.4 * patience * np.exp(-0.7 * a),
        "both extremes leave": patience * np.where(np.abs(x) > 1, 0.7, 3.3),
        "late entrants are sicker": 1.6 * (1 - accrual),
    }[censoring]
    columns = {"a": a, "b": b, "x": x, "p": -np.expm1(-np.exp(x) / 2)}
    outcome = {"time": np.minimum(onset, last_seen), "event": onset <= last_seen}
    return pl.DataFrame(columns | outcome | {"replicate": np.arange(rows) // size})


@cache
def population(hazards="proportional"):
    return replicates(1, 600_000, "none", hazards, seed=99)


def coverage(result, truth, low="conf_low", high="conf_high"):
    """Among the intervals given. A missing one must have its reason."""
    assert result.filter(pl.col(low).is_null(), pl.col("note").is_null()).is_empty()
    assert (result[low] < result[high]).all()
    return ((result[low] <= truth) & (truth <= result[high])).mean()
