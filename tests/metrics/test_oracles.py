"""Estimates and standard errors against the brute-force definitions."""

import math
from unittest.mock import patch

import numpy as np
import oracle
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from strategies import Call, calls, concordance_calls, random_cohort, window_calls

import survacc

WINDOW_VERBS = ["auc", "prediction_error"]


def assert_matches_oracle(call):
    row, expected = call.result().row(0, named=True), call.expected()
    if expected is None or math.isinf(expected):
        assert row["note"] not in (None, "the estimate is not finite")
        assert {row[name] for name in ("estimate", "std_error", "conf_low", "conf_high")} == {None}
        return
    assert row["estimate"] == pytest.approx(expected, abs=1e-11)
    std_error = oracle.standard_error(call.expected, call.frame.to_dicts())
    if row["conf_low"] is None:
        assert "no interval" in row["note"]
    else:
        assert row["conf_low"] <= row["estimate"] <= row["conf_high"] > row["conf_low"]
    assert (row["std_error"] or 0) == pytest.approx(std_error, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize("verb", WINDOW_VERBS)
@pytest.mark.parametrize(
    "fixed",
    [
        {"method": "ipcw", "censoring": False, "integrated": False},
        {"method": "ipcw", "censoring": True},
        {"method": "model"},
        {"method": "imputed"},
        {"method": "ipcw", "integrated": True},
    ],
    ids=str,
)
@given(data=st.data())
def test_window_metrics(verb, fixed, data):
    assert_matches_oracle(data.draw(window_calls(verb, **fixed)))


@pytest.mark.parametrize("method", ["harrell", "uno"])
@pytest.mark.parametrize("causes", [False, True])
@given(data=st.data())
def test_concordance(method, causes, data):
    assert_matches_oracle(data.draw(concordance_calls(method=method, causes=causes)))


@given(concordance_calls() | window_calls("auc", method="model"))
def test_a_sweep_in_two_halves(call):
    with patch("survacc.metrics.pairs.ordered._MIN_WORK_TO_HALVE", 1):
        assert_matches_oracle(call)


@given(window_calls(integrated=False, id=False) | window_calls(integrated=False, entry=True))
def test_counts(call):
    window = oracle.Window(call.frame.to_dicts(), **call.oracle_keywords)
    assert call.result().select("n", "n_events").row(0) == (window.n, window.n_events)


@given(calls(loss="squared"))
def test_paired_differences(call):
    side, rival = call.side, call.rival
    second = call.but(**{side: rival})
    assume(call.expected() is not None and second.expected() is not None)

    def difference(rows):
        return call.expected(rows) - second.expected(rows)

    both = call.but(**{side: {"new": call.options[side], "old": rival}}, reference="old").result()
    row, rows = both.row(0, named=True), call.frame.to_dicts()
    std_error = oracle.standard_error(difference, rows)
    assert row["difference"] == pytest.approx(difference(rows), abs=1e-11)
    assert (row["difference_std_error"] or 0) == pytest.approx(std_error, rel=1e-9, abs=1e-11)
    if row["difference_low"] is None:
        assert "no interval" in row["note"]
        return
    assert row["difference_low"] + row["difference_high"] == pytest.approx(2 * row["difference"])
    assert row["difference_high"] > row["difference"] + 1.96 * std_error
    assert (row["p_value"] < 0.05) == (row["difference_low"] * row["difference_high"] > 0)


@given(calls(weight=True))
def test_standard_errors_are_the_derivative_of_survaccs_own_estimate(call):
    """Central differences. Each cluster is moved up in one copy of the frame, and down in one."""
    row, step = call.result().row(0, named=True), 1e-5
    assume(row["estimate"] is not None)
    frame = call.frame.with_columns(cluster="id" if "id" in call.frame else pl.row_index())
    copies = frame.join(frame.select(moved=pl.col("cluster").unique()), how="cross")
    copies = copies.join(pl.DataFrame({"sign": [-1, 1]}), how="cross").with_columns(
        pl.col("weight") * (1 + step * pl.col("sign") * (pl.col("cluster") == pl.col("moved")))
    )
    moved = call.on(copies).but(by=["moved", "sign"], confidence=None).result()["estimate"]
    slopes = (moved[1::2] - moved[::2]) / (2 * step)
    assert (row["std_error"] or 0) == pytest.approx((slopes**2).sum() ** 0.5, rel=1e-6, abs=1e-8)
    assert row["std_error"] is not None or "no interval" in row["note"]


def fine_grained(frame, seed):
    """The cohort with nearly every score distinct, which fills several levels of a prefix tree."""
    jitter = np.random.default_rng(seed).integers(0, 2 * frame.height, (2, frame.height))
    jitter = jitter / (400 * frame.height)
    return frame.with_columns(pl.col("p") + jitter[0], pl.col("time") + jitter[1])


LARGER_CALLS = [
    ("concordance", {"method": "harrell"}, {"entry": True}),
    ("concordance", {"method": "harrell", "cause": 2}, {"entry": True, "events": (0, 1, 2)}),
    ("concordance", {"method": "uno", "cause": 1}, {"strata": True, "events": (0, 1, 2)}),
    ("auc", {"horizon": 4}, {}),
    ("auc", {"horizon": 4, "method": "model", "survival_after_censoring": "q"}, {}),
    ("auc", {"horizon": 4, "method": "imputed", "survival_after_censoring": "q"}, {}),
]


@pytest.mark.parametrize(("verb", "options", "design"), LARGER_CALLS)
def test_hundreds_of_distinct_scores(verb, options, design):
    frame = fine_grained(random_cohort(0, 60 if "strata" in design else 330, **design), 1)
    call = Call(verb, frame, {"risk": "p", **options})
    assert call.estimate() == pytest.approx(call.expected(), abs=1e-12)


def test_standard_errors_of_start_stop_rows_with_dozens_of_distinct_scores():
    frame = random_cohort(3, 40, entry=True, id=True, weight=True, events=(0, 1, 2))
    frame = frame.with_columns(p=pl.row_index() * 37 % 71)
    assert_matches_oracle(Call("concordance", frame, {"risk": "p", "cause": 1}))


@pytest.mark.parametrize(("verb", "options", "design"), LARGER_CALLS[2:])
def test_standard_errors_of_a_cohort_large_enough_for_threads(verb, options, design):
    frame = fine_grained(pl.concat([random_cohort(0, 500, weight=True, **design)] * 240), 2)
    call = Call(verb, frame.with_columns(id=pl.row_index() % 500 % 3), {"risk": "p", **options})

    def moved(cluster, step):
        weight = pl.col("weight") * (1 + step * (pl.col("id") == cluster))
        return call.on(call.frame.with_columns(weight)).estimate()

    slopes = [(moved(cluster, 1e-4) - moved(cluster, -1e-4)) / 2e-4 for cluster in range(3)]
    assert call.result()["std_error"].item() == pytest.approx(math.hypot(*slopes), rel=1e-6)


@pytest.mark.parametrize("size", [300, 5000, 300_000])
def test_without_censoring_the_rank_metrics_are_kendalls_and_mann_whitneys(size):
    frame = survacc.simulate.weibull_cohort(size, censoring=None)
    frame = frame.with_columns(pl.col("time").rank("ordinal") / size)
    tau = stats.kendalltau(-frame["time"], frame["score"]).statistic
    assert frame.survacc.concordance(risk="score")["estimate"][0] == pytest.approx(
        (1 + tau) / 2, abs=1e-12
    )
    cases, controls = (frame.filter((pl.col("time") <= 0.4) == x)["score"] for x in (True, False))
    share = stats.mannwhitneyu(cases, controls).statistic / (len(cases) * len(controls))
    found = frame.survacc.auc(risk="score", horizon=0.4)["estimate"][0]
    assert found == pytest.approx(share, abs=1e-12)
