"""Predictions as curves: `survacc.curve` and Cox models."""

from datetime import timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from strategies import SURVIVAL, Curve, random_cohort, window_calls

import survacc

TIMES = [1, 2, 3.5, 5, 7, 10]
NAMES = [f"s{k}" for k in range(len(TIMES))]
FORMS = {
    "columns": NAMES,
    "selector": cs.matches(r"^s\d$"),
    "list": pl.concat_list(NAMES),
    "array": pl.concat_arr(NAMES),
}


def tabulated(frame):
    values = (SURVIVAL.lazy(pl.lit(float(t))).alias(s) for s, t in zip(NAMES, TIMES, strict=True))
    return frame.with_columns(values)


def stepped(row, t):
    return [1, *(row[name] for name in NAMES)][sum(time <= t for time in TIMES)]


def joined(row, t):
    return np.interp(t, [0, *TIMES], [1, *(row[name] for name in NAMES)]).item()


COHORT = tabulated(random_cohort(1, 60))


@pytest.mark.parametrize("form", FORMS)
@given(data=st.data(), verb=st.sampled_from(["auc", "prediction_error"]))
def test_grid_curves_equal_the_oracle_in_every_role(form, data, verb):
    call = data.draw(window_calls(verb, curve=True, causes=False, loss="squared"))
    kind, plain = data.draw(st.sampled_from([("step", stepped), ("linear", joined)]))
    step = Curve(kind, survacc.curve(FORMS[form], times=TIMES, interpolation=kind), plain)
    call = call if kind == "step" else call.but(censoring=None)
    roles = {name: step for name, value in call.options.items() if isinstance(value, Curve)}
    call = call.on(tabulated(call.frame)).but(**roles | {"risk": None, "survival": step})
    expected = call.expected()
    assert call.estimate() == (None if expected is None else pytest.approx(expected, abs=1e-11))


@pytest.mark.parametrize("form", ["columns", "list", "array"])
def test_a_step_curve_is_right_continuous_and_not_extended(run, form):
    curve = survacc.curve(FORMS[form], times=TIMES, interpolation="step")
    frame = COHORT.head(1).join(
        pl.DataFrame({"t": [0.5, 1, 3.4, 3.5, 10, 10.1, None]}), how="cross"
    )
    s = COHORT.select(NAMES).row(0)
    found = run(frame, lambda f: f.select(curve("t"))).to_series().to_list()
    assert found == [1, s[0], s[1], s[2], s[5], None, None]
    lines = survacc.curve(FORMS[form], times=TIMES, extend=True)
    found = run(frame, lambda f: f.select(lines("t"))).to_series().to_list()
    row = COHORT.row(0, named=True)
    assert found == pytest.approx([*(joined(row, t) for t in frame["t"][:-1]), None])


@pytest.mark.parametrize("landmark", [None, 0.5, 2])
def test_incidence_as_risk_equals_survival(run, landmark):
    options = {"landmark": landmark, "horizon": [0.25, 3], "method": "model", "by": "site"}
    incidence = {"m": survacc.curve([1 - pl.col(name) for name in NAMES], times=TIMES)}
    survival = {"m": survacc.curve(NAMES, times=TIMES)}
    assert_frame_equal(
        run(COHORT, lambda f: f.survacc.prediction_error(risk=incidence, **options)),
        COHORT.survacc.prediction_error(survival=survival, **options),
    )


def test_a_float32_matrix_and_its_times(run):
    times = np.array([0.1, 0.3, 0.7], np.float32)
    matrix = COHORT.select(NAMES[:3]).to_numpy().astype(np.float32)
    frame = COHORT.with_columns(time=pl.col("time") / 10, s=matrix)
    curve = survacc.curve("s", times=times)
    result = run(frame, lambda f: f.survacc.prediction_error(survival=curve, horizon=[0.3, 0.7]))
    for found, name, horizon in zip(result["estimate"], NAMES[1:3], (0.3, 0.7), strict=True):
        alone = frame.survacc.prediction_error(survival=name, horizon=horizon)
        assert found == pytest.approx(alone["estimate"].item(), rel=1e-6)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_durations(run, unit):
    def estimates(frame, time):
        curve = survacc.curve(NAMES, times=[*map(time, TIMES)])
        options = {"survival": curve, "landmark": time(1), "horizon": [time(2), time(4)]}
        return frame.survacc.auc(**options, censoring=curve).select("estimate", "std_error")

    frame = COHORT.with_columns(time=pl.duration(days=pl.col("time").cast(int), time_unit=unit))
    assert_frame_equal(run(frame, lambda f: estimates(f, timedelta)), estimates(COHORT, float))
    with pytest.raises(survacc.InputError, match="Duration"):
        frame.survacc.auc(survival=survacc.curve(NAMES, times=TIMES), horizon=timedelta(2))


@pytest.mark.parametrize("name", ["", "*", "^s.*$", "time ", "0"])
def test_any_name_can_hold_a_curve(run, name):
    frame = COHORT.with_columns(pl.concat_arr(NAMES).alias(name))
    found = run(
        frame, lambda f: f.survacc.auc(survival=survacc.curve(name, times=TIMES), horizon=5)
    )
    assert found.equals(COHORT.survacc.auc(survival={"survival": "s3"}, horizon=5))
    several = survacc.curve(["s0", name], times=[1, 5])
    assert found.equals(COHORT.rename({"s3": name}).survacc.auc(survival=several, horizon=5))


@pytest.mark.parametrize(
    ("values", "times", "message"),
    [
        (NAMES, TIMES[::-1], "increase strictly"),
        (NAMES[1:], TIMES, "5 values per row and 6 `times`"),
        (pl.concat_arr(NAMES[1:]), TIMES, "5 values per row and 6 `times`"),
        (pl.concat_list(NAMES[1:]), TIMES, "other than 6 values in 60 rows"),
        (np.ones((60, 6)), TIMES, "with_columns"),
        (NAMES[::-1], TIMES, "rise with time"),
        (pl.concat_arr(NAMES[::-1]), TIMES, "rise with time"),
        (pl.concat_list(NAMES[::-1]), TIMES, "rise with time"),
    ],
)
def test_bad_step_curves_are_refused(values, times, message):
    with pytest.raises(survacc.InputError, match=message):
        COHORT.survacc.auc(survival=survacc.curve(values, times=times), horizon=4)


def test_survival_values_are_no_risk_but_wobbling_ones_are_scored():
    with pytest.raises(survacc.InputError, match="fall with time"):
        COHORT.survacc.auc(risk=survacc.curve(NAMES, times=TIMES), horizon=4)
    result = COHORT.survacc.auc(risk={"p": survacc.curve(["other", "p"], times=[2, 4])}, horizon=4)
    assert result.equals(COHORT.survacc.auc(risk="p", horizon=4))


@pytest.mark.parametrize("verb", [survacc.auc, survacc.prediction_error])
def test_a_cox_curve_equals_its_values_as_columns(run, verb):
    model = COHORT.survacc.cox("p + rate", strata="site")
    curve, options = model.survival, {"landmark": 1, "horizon": 4, "method": "model"}
    columns = {
        "survival": curve(5) / curve(1),
        "survival_after_censoring": curve(5) / curve("time"),
    }
    assert_frame_equal(
        run(COHORT, lambda f: verb(f, survival=curve, **options)).drop("note"),
        verb(COHORT, **columns, **options).drop("note"),
    )


def test_a_cox_curve_ranks_as_its_score_and_ends_with_its_training_rows(run):
    model = COHORT.filter(pl.col("time") <= 5).survacc.cox("p + rate")
    result = run(COHORT, lambda f: f.survacc.auc(survival=model.survival, horizon=[6, 4]))
    by_score = COHORT.survacc.auc(risk=model.risk_score, horizon=4)["estimate"].item()
    assert result["estimate"].to_list() == [None, pytest.approx(by_score)]
    assert "last time of the curve" in result["note"][0]
