"""Decision curves: a case by hand, R's values, and the edges."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from cohorts import COHORT, HAND

import survacc


def test_by_hand(run):
    result = run(HAND, lambda f: f.survacc.net_benefit(risk="p", horizon=5, thresholds=[0.4, 0.2]))
    assert result["prediction"].to_list() == ["p"] * 2 + ["treat all"] * 2 + ["treat none"] * 2
    # Kaplan-Meier risks: 1/3 of the three above 0.4, 7/15 of the five above 0.2, 3/8 of all.
    model = [3 / 6 * (1 / 3 - 2 / 3 * 2 / 3), 5 / 6 * (7 / 15 - 8 / 15 / 4)]
    everyone = [3 / 8 - 5 / 8 * 2 / 3, 3 / 8 - 5 / 8 / 4]
    assert result["estimate"].to_list() == pytest.approx([*model, *everyone, 0, 0])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.37126514510, 0.28260840714]),
        ({"event": "status", "cause": 1, "weight": "w"}, [0.17583365391, 0.05267722938]),
    ],
)
def test_equals_survfit_among_the_treated(options, expected):
    """From R survival 3.8.12."""
    result = COHORT.survacc.net_benefit(risk="p", horizon=0.6, thresholds=[0.3, 0.6], **options)
    assert result["estimate"].to_list()[:2] == pytest.approx(expected, abs=1e-10)
    assert set(result["method"]) == {"aalen_johansen" if options else "kaplan_meier"}


def test_default_thresholds_are_whole_percents():
    result = COHORT.survacc.net_benefit(risk="p", horizon=0.6).filter(prediction="p")
    assert result["threshold"].to_list() == [float(f"0.{k:02}") for k in range(1, 100)]


def test_is_null_where_the_treated_are_all_lost():
    frame = HAND.with_columns(p=pl.Series([0.6, 0.9, 0.3, 0.3, 0.3, 0.1]))
    result = frame.survacc.net_benefit(risk="p", horizon=5, thresholds=[0.5, 0.8, 0.9]).head(3)
    assert result["estimate"].to_list() == [None, None, 0]
    assert "followed to the end" in result["note"][0]


def test_memory_does_not_grow_with_rows_times_thresholds():
    rows, thresholds = 20_000, np.linspace(0, 0.99, 200)
    frame = survacc.simulate.weibull_cohort(rows).with_columns(p=pl.col("score").rank() / rows)
    options = {"risk": "p", "horizon": 0.7, "reference": "p"}
    frame.survacc.net_benefit(thresholds=0.5, **options)
    tracemalloc.start()
    frame.survacc.net_benefit(thresholds=thresholds, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * rows * len(thresholds)
