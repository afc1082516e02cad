"""What a function may return, and what it is given."""

import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from paths import DATA
from polars.testing import assert_frame_equal

import survacc
from survacc import FitError, InputError

COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(group=pl.col("id") % 7)
STACKED = pl.concat(
    COHORT.filter(pl.col("time") > at).with_columns(at=pl.lit(at)) for at in (0.3, 0.1)
)
CAUSE = {"event": "status", "cause": 2}


def survival(train, test):
    return train.survacc.cox("x1 + site").survival


def on_a_grid(train, test):
    curve = survival(train, test)
    values = test.select(pl.concat_arr(curve(0.2), curve(0.4))).to_series()
    return survacc.curve(pl.lit(values), times=[0.2, 0.4])


def as_series(train, test):
    return test.select(1 - survival(train, test)(0.4)).to_series()


FORMS = {
    "curve": survival,
    "function of time": lambda *frames: lambda t: survival(*frames)(t) * 1,
    "grid": on_a_grid,
    "expression": lambda *frames: 1 - survival(*frames)(0.4),
    "series": as_series,
    "frame": lambda *frames: as_series(*frames).to_frame(),
    "array": lambda *frames: as_series(*frames).to_numpy(),
    "list": lambda *frames: as_series(*frames).to_list(),
}


def test_every_form_of_prediction_equals_the_formula(run):
    learners = {"formula": "x1 + site"} | FORMS
    predicted = run(COHORT, lambda frame: frame.survacc.cross_predict(learners, horizon=0.4))
    for name in FORMS:
        assert_allclose(predicted[name], predicted["formula"], rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("method", ["cross_validation", "bootstrap"])
def test_an_array_has_a_column_for_each_window(run, method):
    def columns(train, test):
        curve = survival(train, test)
        risks = [1 - curve(start + h) / curve(start) for start in (0.1, 0) for h in (0.4, 0.2)]
        return test.select(pl.concat_arr(risks)).to_series().to_numpy()

    options = {"resamples": 3} if method == "bootstrap" else {"repeats": 2}
    options |= {"horizon": [0.4, 0.2], "landmark": [0.1, 0], "method": method}
    result = run(COHORT, lambda f: f.survacc.validate(["x1 + site", survival, columns], **options))
    parts = result.partition_by("prediction", as_dict=True, include_key=False)
    assert list(parts) == [("x1 + site",), ("survival",), ("columns",)]
    for part in parts.values():
        assert_frame_equal(part, parts["x1 + site",])


@pytest.mark.parametrize(
    ("frame", "window", "model"),
    [
        (COHORT, {}, {}),
        (COHORT, {}, {"strata": "site", "weight": "w", "penalty": 1}),
        (COHORT, {"landmark": 0.2}, {"entry": "entry"}),
        (STACKED, {"landmark": "at", "id": "id"}, {"strata": "at"}),
    ],
)
def test_a_formula_under_a_cause_gives_the_incidence_of_cox(run, frame, window, model):
    def incidence(train, test):
        return train.survacc.cox("x1 + x3", **CAUSE, **model).incidence

    options = CAUSE | window | ({} if "id" in window else model) | {"horizon": 0.3}
    predicted = run(frame, lambda f: f.survacc.cross_predict(["x1 + x3", incidence], **options))
    assert_allclose(predicted["x1 + x3"], predicted["incidence"], rtol=1e-7)
    if not window:
        train, test = predicted.filter(pl.col("fold") != 1), predicted.filter(fold=1)
        assert_allclose(test["incidence"], test.select(incidence(train, test)(0.3)).to_series())


def test_a_competing_cause_that_the_training_rows_lack_has_no_hazard():
    status = pl.when(pl.col("id") == 2).then(3).otherwise("status")
    df = COHORT.with_columns(status=status, fold=pl.col("id") % 2)
    options = CAUSE | {"folds": "fold", "horizon": 0.7, "penalty": 1}
    with_it, without = (
        frame.survacc.cross_predict("x1", **options).filter(fold=0)["risk"]
        for frame in (df, df.with_columns(COHORT["status"]))
    )
    assert_allclose(with_it, without)
    with pytest.raises(FitError, match="needs a model of cause 3"):
        df.survacc.cross_predict("x1 + site", **options | {"penalty": 0})


def test_a_curve_takes_durations_and_ends_where_it_does():
    df = COHORT.with_columns(time=pl.duration(weeks="week"))
    timed = df.survacc.cross_predict(["x1 + site", survival], horizon=timedelta(weeks=9))
    assert_allclose(timed["survival"], timed["x1 + site"])
    assert COHORT.survacc.cross_predict(survival, horizon=99)["risk"].count() == 0


def test_without_a_horizon_any_score_will_do(run):
    def score(train, test):
        return train.survacc.cox("x1").risk_score

    both = run(COHORT, lambda f: f.survacc.cross_predict(["x1", score], in_sample=True))
    assert_allclose(both["score"], both["~ x1"], atol=1e-9)


def test_a_function_sees_every_column_and_no_row_that_does_not_count(run):
    df, seen = COHORT.with_columns(w=pl.col("id") % 3), []
    df = pl.concat([df, df.clear(2)])

    def learner(train, test):
        assert train.schema == test.schema == df.schema
        seen.append((set(train["id"]), set(test["id"])))
        return test["id"] / 1000

    predicted = run(df, lambda f: f.survacc.cross_predict(learner, weight="w", folds=2))
    counted = predicted.filter(pl.col("w") > 0)
    halves = [set(counted.filter(fold=k)["id"]) for k in (0, 1)]
    assert seen == [(halves[1], halves[0]), (halves[0], halves[1])]
    assert predicted["risk"].count() == counted.height
    assert counted["risk"].equals(counted["id"] / 1000)


def test_validate_does_not_hand_over_rows_in_the_order_of_their_times():
    trends = []

    def learner(train, test):
        trends.extend(np.corrcoef(x["time"], np.arange(len(x)))[0, 1] for x in (train, test))
        return test["x1"].rank() / 1000

    COHORT.sort("time").survacc.validate(learner, horizon=0.4)
    assert len(trends) == 2 * (1 + 50)
    assert np.abs(trends).max() < 0.4


@pytest.mark.parametrize("verb", ["cross_predict", "validate"])
@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (lambda train, test: None, {}, "gave no array"),
        (lambda train, test: np.full(len(train), 0.5), {}, r"an array of shape \(320,\) for 80"),
        (lambda train, test: test["x1"], {}, "which are not probabilities"),
        (lambda train, test: test["site"], {}, "gave a Series. Return the risk"),
        (lambda train, test: train.survacc.cox("x1"), {}, "CoxModel.*`model.survival`"),
        (lambda *frames: survival(*frames)(0.4), {}, "higher means later"),
        (survival, CAUSE, "no incidence"),
        (lambda *_: lambda t: t / 9, CAUSE | {"landmark": 0.1}, "cannot be conditioned"),
        (survival, {"penalty": 1}, "apply to formulas"),
        ([lambda *_: 0, lambda *_: 1], {}, "same name twice"),
        (3, {}, "a function `learner"),
    ],
)
def test_refusals(run, verb, learner, options, message):
    with pytest.raises(InputError, match=message):
        run(COHORT, lambda frame: getattr(survacc, verb)(frame, learner, horizon=0.4, **options))


def test_a_curve_needs_a_horizon():
    with pytest.raises(InputError, match="Pass the `horizon`"):
        COHORT.survacc.cross_predict(survival)


def test_a_functions_own_error_is_passed_on():
    with pytest.raises(ZeroDivisionError, match="With fold 0 held out from 'risk'"):
        COHORT.survacc.cross_predict(lambda train, test: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        COHORT.survacc.validate(lambda train, test: 1 / 0, horizon=0.4)


def test_a_lazy_query_does_not_block_a_function_that_queries():
    script = """
from concurrent.futures import ThreadPoolExecutor
import polars as pl, survacc
df = survacc.simulate.weibull_cohort(300)
def learner(train, test):
    return train.lazy().filter(pl.col("x1") < 9).sort("x2").survacc.cox("x1").survival
for executor in (None, ThreadPoolExecutor(2)):
    query = df.lazy().survacc.validate(learner, horizon=0.4, repeats=1, executor=executor)
    for engine in ("in-memory", "streaming"):
        assert query.collect(engine=engine)["estimate"].count() == 8
"""
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=90)
