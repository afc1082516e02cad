from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import DATA

from survacc import FitError, InputError

COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(p=1 - (-(pl.col("eta") / 2 - 1).exp()).exp())


def updated(run, frame, expression):
    return run(frame, lambda f: f.select(expression))["risk"].to_numpy()


def test_by_hand(run):
    # Two predictions and two parameters: each becomes the share of events among its rows.
    df = pl.DataFrame({"p": [0.1] * 4 + [0.2] * 4, "time": [1, 9, 9, 9, 1, 1, 1, 9], "event": 1})
    new = pl.DataFrame({"p": [0.1, 0.2, 0, 1, 1 + 1e-7, None, 20]}, strict=False)
    found = run(
        new, lambda f: f.select(df.survacc.recalibrate(risk="p", horizon=5, method="slope"))
    )
    assert found["risk"][:6].to_list() == pytest.approx([0.25, 0.75, 0, 1, 1, None])
    assert np.isnan(found["risk"][6])
    # One prediction: 1 - 0.75 is the updated risk of 1 - 0.9, so 1 - 0.75² is that of 1 - 0.9².
    shifted = df[:4].lazy().survacc.recalibrate(risk="p", horizon=5)
    tiny = 1e-30 * np.log(0.75) / np.log(0.9)
    assert_allclose(updated(run, pl.DataFrame({"p": [0.19, 1e-30]}), shifted), [1 - 0.75**2, tiny])


@pytest.mark.parametrize(
    ("method", "intercept", "slope"),
    [("intercept", 0.668407986, 1), ("slope", 0.673759471, 1.006442093)],
)
def test_without_censoring_it_is_rs_glm(run, method, intercept, slope):
    # glm(time <= 0.4 ~ x, binomial("cloglog")) for x = eta / 2 - 1, or with x as the offset.
    expression = COHORT.survacc.recalibrate(risk="p", horizon=0.4, method=method, event=pl.lit(1))
    x = COHORT["eta"].to_numpy() / 2 - 1
    assert_allclose(
        updated(run, COHORT, expression), -np.expm1(-np.exp(intercept + slope * x)), 1e-6
    )


@given(
    st.lists(
        st.tuples(st.integers(1, 6), st.booleans(), st.floats(0.02, 0.98), st.integers(1, 3)),
        min_size=6,
        max_size=30,
    ),
    st.sampled_from(["intercept", "slope"]),
)
def test_it_solves_the_weighted_score_equations(rows, method):
    df = pl.DataFrame(rows, ["time", "event", "p", "w"], orient="row").with_columns(
        pl.col("p").round(2)
    )
    try:
        risk = df.select(df.survacc.recalibrate(risk="p", horizon=3, method=method, weight="w"))
    except FitError:
        assume(False)
    time, event, p, w = (series.to_numpy() for series in df)
    chance = np.ones(len(df))
    for t in (1, 2, 3):
        lost, at_risk = w @ ((time == t) & ~event), w @ ((time > t) | ((time == t) & ~event))
        chance[time > t] *= 1 - lost / max(at_risk, 1) if t < 3 else 1
    is_case, risk = event & (time <= 3), risk["risk"].to_numpy()
    assume(risk.min() > 0 and risk.max() < 1 - 1e-6)
    mass = w / chance * (is_case | (time >= 3))
    scores = mass * (is_case - risk) * -np.log1p(-risk) / risk
    assert scores.sum() == pytest.approx(0, abs=1e-5)
    if method == "slope":
        assert scores @ np.log(-np.log1p(-p)) == pytest.approx(0, abs=1e-5)


def _curves():
    survival = COHORT.survacc.cox("noisy").survival
    first = {"event": "status", "cause": 1}
    return {
        "survival": {"survival": survival},
        "risk": {"risk": lambda t: 1 - survival(t)},
        "incidence": {"risk": COHORT.survacc.cox("noisy", **first).incidence, **first},
    }


@pytest.mark.parametrize("landmark", [None, 0.15])
@pytest.mark.parametrize("kind", ["survival", "risk", "incidence"])
def test_a_curve_is_read_as_the_fit_read_it(kind, landmark):
    options = _curves()[kind] | {"horizon": 0.4, "landmark": landmark}
    rows = COHORT.filter(pl.col("x3") > 0)
    risk = rows.survacc.recalibrate(method="slope", **options)
    after = rows.survacc.calibration(**options | {"risk": risk, "survival": None})
    found = dict(after.select("metric", "estimate").rows())
    assert (found["intercept"], found["slope"]) == pytest.approx((0, 1), abs=1e-6)


def test_counts_and_durations():
    df = COHORT.with_columns(k=pl.col("id") % 3, t=pl.duration(weeks="week"))
    options = {"risk": "p", "method": "slope", "censoring": "independent"}
    tally = df.survacc.recalibrate(time="t", horizon=timedelta(weeks=9), count="k", **options)
    rows = df[np.repeat(np.arange(len(df)), df["k"])]
    expected = rows.survacc.recalibrate(time="week", horizon=9, **options)
    assert_allclose(df.select(tally), df.select(expected), 1e-7)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"horizon": [0.2, 0.4]}, InputError, "one window"),
        ({"risk": ["p", "p"]}, InputError, "one prediction"),
        ({"risk": pl.col("p", "w")}, InputError, "one prediction"),
        ({"risk": None}, InputError, "exactly one of"),
        ({"risk": "eta"}, InputError, "outside"),
        ({"method": "ipcw"}, InputError, "'intercept', 'slope'"),
        ({"horizon": 1e-9}, FitError, "no case"),
        ({"horizon": 99}, FitError, "follow-up"),
        ({"risk": pl.lit(0.2), "method": "slope"}, FitError, "do not vary"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        COHORT.survacc.recalibrate(**{"risk": "p", "horizon": 0.4} | options)


def test_the_updated_risk_is_no_survival():
    risk = COHORT.survacc.recalibrate(survival=1 - pl.col("p"), horizon=0.4)
    with pytest.raises(InputError, match="`risk=`"):
        COHORT.survacc.auc(survival=risk, horizon=0.4)
