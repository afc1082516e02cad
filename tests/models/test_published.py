"""`model.baseline`, and the model that `published` makes of it."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from paths import DATA

import survacc
from survacc import InputError

COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(
    span=pl.duration(weeks="week"), day=(pl.col("id") % 2).cast(pl.Date)
)
FORMULA = "x1 * site + I(x2 + 3) + subcohort + C(grade > 0)"
AGES = pl.DataFrame({"age": [60, 70, None]})


def test_by_hand(run):
    model = survacc.published("I(age - 60)", [np.log(2) / 10], baseline={5: 0.8, 1: 0.9})
    times = {"first": 1, "between": 3, "last": 5, "start": 0, "after": 5.1}
    curves = [model.survival(time).alias(name) for name, time in times.items()]
    found = run(AGES, lambda frame: frame.select(model.risk_score, *curves))
    assert found.row(0) == pytest.approx((0, 0.9, 0.72**0.5, 0.8, 1, None))
    assert found.row(1) == pytest.approx((np.log(2), 0.81, 0.72, 0.64, 1, None))
    assert found.row(2) == (None,) * 6
    assert_allclose(model.baseline(), [[1, 0.9], [5, 0.8]])


def test_a_time_before_the_first_needs_a_word_from_the_user():
    with pytest.raises(InputError, match=r"nothing of time 1,.*add time 0 with survival 1"):
        AGES.select(survacc.published("age", [0], baseline={2: 0.81}).survival(1))
    model = survacc.published("age", [0], baseline={0: 1, 2: 0.81})
    assert AGES.select(model.survival(1))["survival"][0] == pytest.approx(0.9)


def test_the_baseline_is_survival_where_every_term_is_zero():
    model = COHORT.survacc.cox("x1 + site", time="week")
    found = model.baseline(at=[9, 0, 99])
    assert found.columns == ["time", "survival"]
    zero = pl.DataFrame({"x1": 0, "site": "north"}).select(model.survival(9)).item()
    assert found["survival"].to_list() == pytest.approx([zero, 1, None])
    weeks = COHORT.filter(event=1)["week"].to_list()
    assert model.baseline()["time"].to_list() == sorted({0, *weeks, COHORT["week"].max()})


@pytest.mark.parametrize("strata", [None, "grade", ["day", "subcohort"]])
@pytest.mark.parametrize("time", ["week", "span"])
@pytest.mark.parametrize("verb", ["cox", "fine_gray"])
def test_coefficients_and_baseline_give_the_model_back(run, verb, time, strata):
    cause, name = (
        ({}, "survival") if verb == "cox" else ({"event": "status", "cause": 1}, "incidence")
    )
    fitted = getattr(survacc, verb)(COHORT, FORMULA, time=time, strata=strata, penalty=1, **cause)
    week = 1 if time == "week" else timedelta(weeks=1)
    model = survacc.published(
        FORMULA, fitted.coefficients, baseline=fitted.baseline(at=[4 * week, 9 * week])
    )
    curves = {"fitted": getattr(fitted, name), "published": getattr(model, name)}
    found = run(COHORT, lambda f: f.select(c(9 * week).alias(k) for k, c in curves.items()))
    assert_allclose(found["published"], found["fitted"], 1e-10)
    options = {"risk" if cause else "survival": curves, "time": time, **cause}
    errors = run(COHORT, lambda f: f.survacc.prediction_error(horizon=4 * week, **options))
    assert errors["estimate"][0] == pytest.approx(errors["estimate"][1], abs=1e-12)


def test_the_baseline_keeps_nanoseconds():
    df = pl.DataFrame({"time": pl.Series([1, 2, 1500]).cast(pl.Duration("ns")), "event": 1})
    assert df.survacc.cox("1").baseline()["time"].to_physical().to_list() == [0, 1, 2, 1500]


def test_strata_have_their_values_and_a_computed_one_its_own_name():
    model = COHORT.survacc.cox("x1", strata=["day", pl.col("grade") // 9])
    table = model.baseline(at=0.1)
    assert table.columns == ["day", "grade_stratum", "time", "survival"]
    assert table.row(3)[:2] == (date(1970, 1, 2), 0)


def test_a_baseline_that_floats_cannot_show_is_refused_and_its_remedy_works():
    for sign in (1, -1):
        df = COHORT.with_columns(year=2010 + sign * pl.col("x1"))
        with pytest.raises(InputError, match=r"I\(year - 2010\)"):
            df.survacc.cox("year").baseline(at=0.5)
        assert 0.1 < df.survacc.cox("I(year - 2010)").baseline(at=0.5)["survival"].item() < 0.9


def test_the_reference_level_is_sought_in_all_rows(run):
    model = survacc.published("stage", {"stage[T.II]": 1}, baseline={1: 0.5})
    df = pl.concat([pl.DataFrame({"stage": [level] * 70_000}) for level in ("I", "II", "i")])
    for prediction in (model.risk_score, model.survival(1)):
        with pytest.raises(InputError, match="2 levels without a coefficient"):
            run(df, lambda frame, p=prediction: frame.select(p))


@pytest.mark.parametrize(
    ("formula", "baseline", "message"),
    [
        ("center(age)", None, "would learn"),
        ("time ~ age", None, "left side"),
        ("1", None, "no terms"),
        ("age", 0.8, "must be a dict"),
        ("age", {5: "0.8"}, "must be a dict"),
        ("age", {}, "must be a time"),
        ("age", {-1: 0.8}, "not negative"),
        ("age", {5: 80}, "percentages"),
        ("age", {5: 0}, "nobody event-free"),
        ("age", {1: 0.1, 5: 0.2}, "rises with time"),
        ("age", pl.DataFrame({"time": [1, 1], "survival": [0.5, 0.4]}), "a time twice"),
        ("age", pl.DataFrame({"time": [1], "survival": [None]}), "holds no survival"),
    ],
)
def test_refusals(formula, baseline, message):
    with pytest.raises(InputError, match=message):
        survacc.published(formula, [1], baseline=baseline)


def test_what_a_model_lacks():
    with pytest.raises(InputError, match="no `baseline`"):
        _ = survacc.published("age", [1]).survival
    with pytest.raises(InputError, match=r"Use `\.survival`"):
        _ = survacc.published("age", [1], baseline={1: 0.5}).incidence
    with pytest.raises(InputError, match="no value for 'age'"):
        AGES.select(survacc.published("age", {"Age": 1}).risk_score)
    with pytest.raises(InputError, match="no one baseline"):
        COHORT.survacc.cox("x1", event="status", cause=1).baseline(at=0.5)
