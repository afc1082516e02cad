"""Results share the columns that recur, and must not differ for it."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import survacc

COHORT = survacc.simulate.weibull_cohort(300)


@pytest.mark.parametrize("horizon", [0.5, [0.3, 0.5]])
def test_changing_a_result_leaves_the_next_alone(horizon):
    result = COHORT.survacc.auc(risk="score", horizon=horizon)
    expected = pl.DataFrame(result.to_dict(as_series=False), result.schema)
    result[0, "horizon"], result[0, "n_events"], result[0, "metric"] = 9.0, -1, "other"
    result["n"].scatter(0, -1)
    result.drop_in_place("note")
    assert_frame_equal(COHORT.survacc.auc(risk="score", horizon=horizon), expected)


@pytest.mark.parametrize("count", [1, 3, 1001])
def test_the_same_numbers_come_back_in_the_type_of_each_call(count):
    seconds = 100 + np.arange(count)
    numbers = COHORT.with_columns((pl.col("time") * 3000).ceil())
    spans = numbers.with_columns(time=pl.duration(seconds="time"))
    plain = numbers.survacc.auc(risk="score", horizon=seconds)
    timed = spans.survacc.auc(risk="score", horizon=[timedelta(seconds=int(x)) for x in seconds])
    assert plain["horizon"].to_list() == seconds.tolist()
    as_numbers = pl.col("landmark", "horizon").dt.total_seconds() * 1.0
    assert_frame_equal(timed.with_columns(as_numbers), plain)
    cases = [numbers.filter("event", pl.col("time") <= x).height for x in seconds[::100]]
    assert plain["n_events"][::100].to_list() == cases
