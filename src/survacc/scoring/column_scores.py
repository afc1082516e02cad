"""A column of predictions as checked scores."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from survacc import kernels
from survacc.arrays import EXACT_FLOATS, Ints
from survacc.errors import InputError
from survacc.inputs import checks
from survacc.inputs.groups import Groups
from survacc.inputs.predictions import Prediction
from survacc.inputs.selection import Field
from survacc.scoring.scores import Scores

_NARROW: dict[type, Any] = {pl.Float32: np.float32, pl.Float16: np.float16}


def column_scores(
    prediction: Prediction,
    frame: pl.DataFrame,
    reads: str,
    rows: Ints | None,
    bounds: Ints,
    groups: Ints | None = None,
) -> Scores:
    """The scores of some rows that lie group by group, or of all rows in their `groups`."""
    field = prediction.source
    assert isinstance(field, Field)
    series = field.read(frame)
    values = checks.as_floats(series, field.label)
    values = keys = values if rows is None else kernels.sums.take(values, rows)
    if reads == "probabilities":
        remedy = "Pass the predicted probability for the window, or a curve."
        values = keys = checks.check_probabilities(values, field.label, remedy)
    elif prediction.is_survival:
        remedy = "If it is a score in which higher means later, pass its negative as `risk=`."
        values = keys = checks.check_probabilities(values, field.label, remedy)
    else:
        low, high = checks.check_finite(values, field.label)
        is_huge = series.dtype.is_integer() and max(-low, high) >= EXACT_FLOATS
        if reads != "log hazards" and (is_huge or series.dtype.is_decimal()):
            exact = series if rows is None else series.gather(rows)
            keys = checks.as_floats(exact.rank("dense"), field.label)
    ranks = None
    if reads == "ranks" or keys is not values:
        ranks = kernels.sorting.dense_ranks(keys, bounds, prediction.is_survival, groups)
    precision = _NARROW.get(type(series.dtype), np.float64)
    kept = None if reads == "ranks" else values
    return Scores(bounds, prediction.is_survival, kept, ranks, precision)


def whole_column_ranks(
    prediction: Prediction, frame: pl.DataFrame, groups: Groups
) -> Scores | None:
    """Ranks in the frame's order, which need not wait for the cohort and serve every landmark.

    None if any value is bad, which matters only if it turns out to be in a cohort.
    """
    with suppress(InputError):
        bounds = groups.bounds(frame.height)
        return column_scores(prediction, frame, "ranks", None, bounds, groups.codes)
    return None
