"""Average precision."""

import oracle
import polars as pl
import pytest
import whole_curve_oracle
from cohorts import COHORT, HAND
from hypothesis import given
from sklearn.metrics import average_precision_score
from strategies import Call, window_calls


def test_by_hand(run):
    """The first case is flagged alone. The second, of weight 5/4, comes with two controls."""
    found = run(HAND, lambda f: f.survacc.average_precision(risk="p", horizon=5))
    assert found["estimate"].item() == pytest.approx((1 + 5 / 4 * (9 / 4) / (19 / 4)) / (9 / 4))


def test_scikit_learn_with_the_censoring_weights(run):
    options = {"horizon": 0.5, "weight": "w"}
    weight = COHORT.select(pl.col("time").survacc.censoring_weight(**options) * pl.col("w"))
    is_case = (COHORT["time"] <= 0.5) & (COHORT["event"] == 1)
    expected = average_precision_score(is_case, COHORT["grade"], sample_weight=weight.to_series())
    options |= {"risk": "grade", "censoring": "independent"}
    found = run(COHORT, lambda f: f.survacc.average_precision(**options))
    assert found["estimate"].item() == pytest.approx(expected)


@given(window_calls(method="ipcw", integrated=False))
def test_brute_force(call):
    options = {name: value for name, value in call.options.items() if name != "method"}
    call, rows = Call("average_precision", call.frame, options), call.frame.to_dicts()

    def expected(rows):
        return whole_curve_oracle.average_precision(rows, **call.oracle_keywords)

    row = call.result().row(0, named=True)
    assert row["estimate"] == pytest.approx(expected(rows), abs=1e-12)
    if row["std_error"] is not None:
        assert row["std_error"] == pytest.approx(oracle.standard_error(expected, rows), abs=1e-9)
