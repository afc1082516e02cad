import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import timedelta
from multiprocessing import get_context

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import DATA

from survacc import FitError, InputError

COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(family=pl.col("id") // 3)
FORMULAS = {"small": "x1", "large": "bs(x1, df=4) + standardize(x2) + site"}
STACKED = pl.concat(
    COHORT.filter(pl.col("time") > at).with_columns(at=pl.lit(at)) for at in (0.1, 0.3)
)


def refit(predicted, formula, prediction, **options):
    """The predictions of `cox`, fitted without each fold in turn."""
    expected = np.empty(len(predicted))
    for fold in predicted["fold"].unique():
        held_out = predicted["fold"] == fold
        model = predicted.filter(~held_out).survacc.cox(formula, **options)
        expected[held_out] = predicted.filter(held_out).select(prediction(model)).to_series()
    return expected


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": 3, "time": "week", "ties": "breslow"},
        {"weight": pl.col("w") * (pl.col("id") % 4), "entry": "entry", "strata": "subcohort"},
        {"event": "status", "cause": 2, "id": "family"},
    ],
)
def test_scores_equal_separate_fits(run, options):
    predicted = run(COHORT, lambda frame: frame.survacc.cross_predict(FORMULAS, **options))
    assert predicted.drop("fold", *FORMULAS).equals(COHORT)
    for name, formula in FORMULAS.items():
        expected = refit(predicted, formula, lambda model: model.risk_score, **options)
        assert_allclose(predicted[name], expected, atol=1e-9)


@pytest.mark.parametrize("formula", ["x1 + x2", "1"])
def test_risks_equal_separate_fits(run, formula):
    options = {"strata": "site", "weight": "w"}
    predicted = run(COHORT, lambda f: f.survacc.cross_predict(formula, horizon=0.4, **options))
    expected = refit(predicted, formula, lambda model: 1 - model.survival(0.4), **options)
    assert_allclose(predicted["risk"], expected)


def test_risks_after_a_landmark(run):
    def risk(start):
        return lambda model: 1 - model.survival(start + 0.2) / model.survival(start)

    stacked = run(
        STACKED, lambda f: f.survacc.cross_predict("x1", landmark="at", horizon=0.2, id="id")
    )
    assert_allclose(stacked["risk"], refit(stacked, "x1", risk(pl.col("at")), strata="at"))
    delayed = COHORT.survacc.cross_predict("x1", landmark=0.3, horizon=0.2, entry="entry")
    assert_allclose(delayed["risk"], refit(delayed, "x1", risk(0.3), entry="entry"))


def test_a_float32_landmark_meets_the_events_at_both_ends_of_its_window():
    df = COHORT.with_columns(time=pl.col("week") / 10, at=0.7).filter(pl.col("time") > 0.75)
    exact, narrow = (
        df.cast({"at": dtype}).survacc.cross_predict("x1", landmark="at", horizon=0.3, id="id")
        for dtype in (pl.Float64, pl.Float32)
    )
    assert narrow["risk"].equals(exact["risk"])


def test_the_folds_are_those_of_release_0_1():
    for id, expected in {
        None: "102344122402304342403404443022",
        "family": "333333331112222223333333334442",
    }.items():
        folds = COHORT.survacc.cross_predict("1", seed=7, id=id, strata="site")["fold"]
        assert "".join(map(str, folds[:30])) == expected


def test_durations_and_horizons_past_follow_up():
    df = COHORT.with_columns(t=pl.duration(weeks="week"))
    timed = df.survacc.cross_predict("x1", time="t", horizon=timedelta(weeks=9))
    assert_allclose(timed["risk"], df.survacc.cross_predict("x1", time="week", horizon=9)["risk"])
    assert df.survacc.cross_predict("x1", horizon=99)["risk"].count() == 0


def test_in_sample(run):
    stacked = run(COHORT, lambda f: f.survacc.cross_predict(FORMULAS, folds=3, in_sample=True))
    assert len(stacked) == 3 * len(COHORT)
    tested = stacked.filter(sample="test").drop("sample")
    assert tested.equals(COHORT.survacc.cross_predict(FORMULAS, folds=3))
    train = stacked.filter(sample="train", fold=1)
    expected = train.select(train.survacc.cox("x1").risk_score)["risk_score"]
    assert_allclose(train["small"], expected, atol=1e-9)


def test_the_users_folds(run):
    predicted = run(COHORT, lambda f: f.survacc.cross_predict(["x1 + x2"], folds="site"))
    assert predicted["fold"].to_list() == COHORT["site"].to_list()
    expected = refit(predicted, "x1 + x2", lambda model: model.risk_score)
    assert_allclose(predicted["x1 + x2"], expected, atol=1e-9)
    again = run(predicted, lambda f: f.survacc.cross_predict("x1 + x2", folds="fold"))
    assert again["risk"].to_list() == predicted["x1 + x2"].to_list()


@given(st.integers(2, 9), st.integers(0, 2**40), st.sampled_from([None, "family"]))
def test_folds_are_balanced_and_keep_subjects_together(folds, seed, id):
    predicted = COHORT.survacc.cross_predict("1", folds=folds, seed=seed, id=id)
    subjects = predicted.group_by(id or "id").agg(pl.col("fold").unique(), pl.col("event").max())
    assert subjects["fold"].list.len().max() == 1
    counts = subjects.group_by(pl.col("fold").list.first()).agg(pl.len(), pl.col("event").sum())
    assert sorted(counts["fold"]) == list(range(folds))
    assert np.ptp(counts.drop("fold").cast(pl.Int64).to_numpy(), axis=0).max() <= 1


def test_folds_follow_the_seed_and_not_the_row_order():
    def folds(frame, seed):
        return frame.survacc.cross_predict("x1", seed=seed, id="id").sort("id")["fold"].to_list()

    assert folds(COHORT, 1) == folds(COHORT.reverse(), 1) != folds(COHORT, 2)


@given(st.floats(-1000, 1000), st.sampled_from([None, 0.4]))
def test_adding_a_constant_to_a_covariate_changes_nothing(constant, horizon):
    formula = "x1 * x2 + cr(x3, df=3, constraints='center')"
    before, after = (
        frame.survacc.cross_predict(formula, folds=2, horizon=horizon)["risk"]
        for frame in (COHORT, COHORT.with_columns(pl.col("x1", "x3") + constant))
    )
    assert_allclose(after, before, atol=1e-6)


@pytest.mark.parametrize("id", [None, "family"])
def test_rows_of_weight_zero_change_nothing(run, id):
    df = COHORT.with_columns(
        pl.when(pl.col("id") > 1).then("x1"),
        pl.when(pl.col("id") != 2).then("site").otherwise(pl.lit("moon")),
        w=pl.col("id") > 10,
    )
    whole = run(df, lambda frame: frame.survacc.cross_predict("x1 + site", weight="w", id=id))
    assert whole[10:].equals(df[10:].survacc.cross_predict("x1 + site", id=id))
    assert whole["risk"].is_null().arg_true().to_list() == [0, 1]


def test_executors_give_the_same_bits(run):
    serial = COHORT.survacc.cross_predict(FORMULAS, horizon=0.4)
    with ThreadPoolExecutor(2) as pool:
        spread = run(
            COHORT, lambda f: f.survacc.cross_predict(FORMULAS, horizon=0.4, executor=pool)
        )
    assert spread.equals(serial)


def test_spawned_workers_give_the_same_bits():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        spread = COHORT.survacc.cross_predict(FORMULAS, executor=pool)
    assert spread.equals(COHORT.survacc.cross_predict(FORMULAS))


def test_a_lazy_query_does_not_block_its_own_tasks():
    script = """
from concurrent.futures import ThreadPoolExecutor
import polars as pl, survacc
df = survacc.simulate.weibull_cohort(40_000).with_columns(g=(pl.col("x3") > 0).cast(pl.String))
for executor in (None, ThreadPoolExecutor(2)):
    query = df.lazy().survacc.cross_predict("x1 + g", executor=executor)
    for engine in ("in-memory", "streaming"):
        assert query.collect(engine=engine)["risk"].count() == len(df)
"""
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=90)


def test_lazy_reads_late_and_only_what_it_needs():
    def fail(_):
        raise AssertionError

    lazy = COHORT.lazy().with_columns(pl.col("x2").map_batches(fail, pl.Float64))
    assert "fold" in lazy.survacc.cross_predict("x2").collect_schema()
    # Neither the filter nor the slice may reach the training rows.
    query = lazy.survacc.cross_predict("x1").filter(site="west").select("id", "risk").head(5)
    expected = COHORT.survacc.cross_predict("x1").filter(site="west").select("id", "risk").head(5)
    assert query.collect().equals(expected)


def test_a_failed_fit_names_its_fold(run):
    with pytest.raises(FitError, match=r"fold 0 held out from 'x1 \+ event'.*`event`"):
        run(COHORT, lambda frame: frame.survacc.cross_predict("x1 + event"))


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        ([], {}, "`formulas` must be"),
        ("x1", {"folds": "site", "seed": 1}, "none to draw"),
        ({"fold": "x1"}, {}, "another name"),
        ("x1", {"folds": 1}, "`folds` must be"),
        ("x1", {"folds": 10_000}, "fewer folds"),
        ("x1", {"folds": pl.lit(1)}, "two different values"),
        ("x1", {"folds": "site", "id": "family"}, "also in another fold"),
        ("x1", {"seed": -1}, "`seed`"),
        ("x1", {"executor": 4}, "`executor`"),
        ("x1", {"horizon": [0.1, 0.2]}, "one time"),
        ("x1", {"horizon": timedelta(1)}, "timedelta"),
        ("x1", {"horizon": 0.4, "entry": "entry"}, "needs the `landmark`"),
        ("x1", {"in_sample": "no"}, "`in_sample`"),
        ("x1", {"landmark": 0.1}, "Pass `horizon=`"),
        ("x1", {"landmark": "entry", "horizon": 1}, "need `id=`"),
        ("x1", {"landmark": pl.lit(0.3), "horizon": 1, "id": "id"}, "not before the time"),
        ("site", {"folds": "site"}, "fold 'north'.*holds 'north'"),
    ],
)
def test_refusals(run, formulas, options, message):
    with pytest.raises(InputError, match=message):
        run(COHORT, lambda frame: frame.survacc.cross_predict(formulas, **options))


def test_a_listed_formula_that_is_a_column_leaves_it_alone(run):
    listed = run(COHORT, lambda frame: frame.survacc.cross_predict(["x1", "x1 + x2"]))
    assert listed.equals(COHORT.survacc.cross_predict({"~ x1": "x1", "x1 + x2": "x1 + x2"}))
    with pytest.raises(InputError, match="already has a column '~ x1'"):
        listed.survacc.cross_predict(["x1"], folds="fold")


def test_a_stratum_in_one_fold_is_refused_with_remedies_that_work(run):
    options = {"folds": "site", "strata": "site", "horizon": 0.3}
    with pytest.raises(InputError, match="stratum site = 'north' are in fold 'north'"):
        run(COHORT, lambda f: f.survacc.cross_predict("x1", **options))
    for remedy in ({"strata": "subcohort"}, {"folds": 5}, {"horizon": None}):
        assert not COHORT.survacc.cross_predict("x1", **options | remedy)["risk"].has_nulls()


@pytest.mark.parametrize(
    "options",
    [{}, {"id": "id", "weight": "w"}, {"folds": "grade", "strata": "site", "horizon": 0.3}],
)
def test_blank_rows_get_no_prediction_and_change_no_other(run, options):
    blank = pl.concat([COHORT[:7], COHORT.clear(2), COHORT[7:], COHORT.clear(1)])
    found = run(blank, lambda f: f.survacc.cross_predict("x1 + C(subcohort)", **options))
    assert found["risk"].null_count() == 3
    assert found.drop_nulls("id").equals(
        COHORT.survacc.cross_predict("x1 + C(subcohort)", **options)
    )


def test_an_outlier_in_the_training_rows_changes_no_risk():
    rest = COHORT.select("time", "event", "x1", fold=pl.col("id") % 2)
    outliers = pl.DataFrame({"time": 0.5, "event": 0, "x1": -1e7, "fold": [0, 1]}, rest.schema)
    for landmark in (None, 0.0, 0.1):
        expected, found = (
            f.survacc.cross_predict("x1", folds="fold", landmark=landmark, horizon=0.3)["risk"]
            for f in (rest, rest.vstack(outliers))
        )
        assert_allclose(found, [*expected, 0, 0], atol=1e-7)
