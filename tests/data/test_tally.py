"""Identical rows are scored as one with a count, which changes no result."""

import numpy as np
import polars as pl
import pytest
from design_checks import METRICS, keywords_of
from design_table import TABLE, combinations_of, study_for
from hypothesis import given, settings
from hypothesis import strategies as st
from known_truth import replicates
from polars.testing import assert_frame_equal

import survacc
from survacc.api import query
from survacc.data import tally

POINTS = replicates(1, 60_000, "the sick leave").select(
    (pl.col("time") * 10).ceil(),
    "event",
    pl.col("p").round(1).clip(0.05, 0.95),
    site=pl.int_range(pl.len()) % 2,
)


def both_ways(call):
    """The call's result, and that of the rows one by one. The first must have used a tally."""
    tallies = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(query, "tallied", lambda x: tallies.append(tally.tallied(x)) or tallies[-1])
        found = call()
        patch.setattr(query, "tallied", lambda _: None)
        expected = call()
    assert any(tallies)
    return found, expected


@pytest.mark.parametrize(
    "dtype", [pl.Float32, pl.Int8, pl.UInt64, pl.Boolean, pl.Duration("ms"), pl.Enum(["0", "1"])]
)
def test_the_counts_are_those_of_polars(dtype):
    site = pl.col("site").cast(pl.String) if dtype == pl.Enum else pl.col("site")
    frame = POINTS.with_columns(site.cast(dtype))
    rows, cells = tally.tallied(frame)
    assert_frame_equal(cells.drop("count"), frame[rows])
    expected = frame.group_by(pl.all()).agg(count=pl.len().cast(pl.Float64))
    assert_frame_equal(cells, expected, check_row_order=False)


@pytest.mark.parametrize("repeating", [5000, 45_000])
def test_rows_that_repeat_only_at_first_are_left_alone(repeating):
    late = pl.when(pl.int_range(pl.len()) > repeating).then(pl.int_range(pl.len())).otherwise(0)
    assert tally.tallied(POINTS.with_columns(late=late)) is None


def test_a_column_in_the_middle_tells_rows_apart_too():
    frame = POINTS.select("time", "event", "site", "p", twice=2 * pl.col("p"))
    expected = frame.group_by(pl.all()).agg(count=pl.len().cast(pl.Float64))
    assert_frame_equal(tally.tallied(frame)[1], expected, check_row_order=False)


def test_rows_that_share_a_hash_are_not_merged():
    key = np.zeros(1, np.uint64)
    for bits in (1, 0):
        tally._mix(tally.read_only(np.array([bits], np.uint64)), key)
    pair = pl.DataFrame({"a": [1, 0], "b": [0, int(key[0])]}, {"a": pl.UInt64, "b": pl.UInt64})
    assert tally.tallied(pair[np.arange(60_000) % 2]) is None
    assert tally.tallied(pair[np.zeros(60_000, int)])[1]["count"].to_list() == [60_000]


@pytest.mark.parametrize(
    "verb", ["evaluate", "roc", "net_benefit", "incident_auc", "calibration_curve"]
)
def test_under_dependent_censoring(verb, run):
    def call():
        return run(POINTS, lambda f: getattr(f.survacc, verb)(risk="p", horizon=10, by="site"))

    assert_frame_equal(*both_ways(call), rel_tol=1e-6, abs_tol=1e-8)


def test_in_an_expression():
    auc = pl.col("time").survacc.auc(risk="p", horizon=10)
    found, expected = both_ways(lambda: POINTS.group_by("site").agg(auc).sort("site"))
    assert_frame_equal(found, expected, rel_tol=1e-10)


def test_an_error_counts_the_users_rows():
    wrong = POINTS.with_columns(pl.col("p").replace(0.5, 1.5))
    count = (wrong["p"] > 1).sum()
    with pytest.raises(survacc.InputError, match=f"{count:,} row"):
        wrong.survacc.prediction_error(risk="p", horizon=10)


def test_curves_that_read_one_row_at_a_time():
    curves = {
        "model": POINTS.survacc.cox("bs(p, 3)", strata="site").survival,
        "grid": survacc.curve([1 - pl.col("p")], times=[10]),
        "function": lambda time: (-time / 10 * pl.col("p")).exp(),
    }
    found, expected = both_ways(lambda: POINTS.survacc.evaluate(survival=curves, horizon=[5, 10]))
    assert_frame_equal(found, expected, rel_tol=1e-6, abs_tol=1e-8)


@pytest.mark.parametrize(
    "rate",
    [
        pl.col("p") / pl.col("p").mean(),
        (pl.col("p") > pl.col("p").median()).cast(pl.Float64),
        pl.col("p").rank() / 60_000,
        pl.col("p").mean().over("site"),
        pl.col("p").shift(fill_value=0.5),
        pl.col("p") * 60_000 / pl.len(),
        pl.col("p") + pl.row_index() / 60_000,
        pl.col("p").map_batches(lambda x: x / x.mean(), pl.Float64),
    ],
)
def test_a_curve_that_reads_other_rows_sees_them_all(rate):
    def curve(time):
        return (-time / 10 * rate).exp()

    found = POINTS.survacc.prediction_error(survival=curve, horizon=10)
    expected = POINTS.survacc.prediction_error(survival=curve(pl.lit(10)), horizon=10)
    assert found["estimate"].item() == pytest.approx(expected["estimate"].item(), rel=1e-12)


@pytest.mark.parametrize(("verb", "method"), [row for row in TABLE if row[0] in METRICS])
@settings(max_examples=settings().max_examples // 10)
@given(data=st.data(), seed=st.integers(0, 1000))
def test_under_every_design(verb, method, data, seed):
    cells = TABLE[verb, method]
    designs = [x for x in combinations_of(cells, 0, 1, 2) if not {"start-stop", "cluster"} & set(x)]
    if method == "antolini":
        designs = [x for x in designs if "cause" not in x or not {"landmark", "stacked"} & set(x)]
    study = study_for(cells, data.draw(st.sampled_from(designs)), seed)
    keywords = keywords_of(verb, method, study)
    rows = study.frame[np.arange(12 * len(study.frame)) % len(study.frame)]
    with pytest.MonkeyPatch.context() as patch:
        expected = getattr(survacc, verb)(rows, **keywords)
        patch.setattr(query, "FEWEST_ROWS", 100)
        patch.setattr(tally, "_FEWEST_REPEATS", 0)
        found = getattr(survacc, verb)(rows, **keywords)
    assert_frame_equal(found, expected, rel_tol=1e-6, abs_tol=1e-7)
