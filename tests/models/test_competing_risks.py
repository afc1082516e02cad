"""The incidence of `cox(cause=)`, and `fine_gray`."""

import json
import pickle
from datetime import timedelta

import cox_oracle
import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import DATA
from stored_models import STORED

import survacc
from survacc import FitError, InputError
from survacc.models.cox import newton
from survacc.models.cox.product_limit import MAX_CAUSES, ProductLimit

# competing_risks.R wrote these, with riskRegression 2026.3.11 and cmprsk 2.2.12.
IN_R = json.loads((DATA / "competing_risks.json").read_text())
COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(
    start=pl.min_horizontal((pl.col("entry") * 20).floor(), pl.col("week") - 1),
    three=pl.when(pl.col("status") == 2, pl.col("id") % 2 == 0).then(3).otherwise("status"),
)
NEW, FIRST = COHORT[[0, 1, 2, 4]], {"event": "status", "cause": 1}


def at_times(run, frame, curve, times):
    """By time and row."""
    found = run(frame, lambda f: f.select(curve(t).alias(str(t)) for t in times))
    return found.to_numpy().T.ravel()


@st.composite
def cohorts(draw):
    row = st.tuples(
        *(st.integers(0, 2), st.integers(1, 4), st.integers(0, 3), st.integers(0, 1)),
        *(st.sampled_from([0.5, 1.0, 3.0]), st.integers(-2, 2), st.integers(0, 1)),
    )
    schema = dict.fromkeys(["entry", "time", "status", "stratum", "w", "x", "z"], pl.Float64)
    df = pl.DataFrame(draw(st.lists(row, min_size=1, max_size=25)), schema, orient="row")
    assume((df["status"] == 1).any())
    return df.with_columns(time=pl.col("entry") + pl.col("time")).with_row_index("id")


def test_incidence_by_hand(run):
    # Without terms it is Aalen and Johansen's: 1/4, then 3/4 times 2/3 times 1/2 more.
    df = pl.DataFrame({"time": [1, 2, 3, 4], "event": [1, 2, 1, 0]})
    curve = df.survacc.cox("1", cause=1).incidence
    at = pl.DataFrame({"t": [0, 1, 2.5, 3, 4, 4.1, None]}, strict=False)
    found = run(at, lambda frame: frame.select(curve("t")))["incidence"]
    assert found.to_list() == pytest.approx([0, 1 / 4, 1 / 4, 1 / 2, 1 / 2, None, None])


@pytest.mark.parametrize(
    ("name", "times", "options"),
    [
        ("csc", [0.2, 0.5], {"time": "time"}),
        ("csc efron", [4, 9], {"cause": 2}),
        ("csc breslow", [4, 9], {"ties": "breslow"}),
        ("csc strata", [4, 9], {"event": "three", "cause": 3, "strata": "site"}),
        ("csc entry", [4, 9], {"entry": "start"}),
    ],
)
def test_incidence_equals_risk_regression(run, name, times, options):
    model = COHORT.survacc.cox("x1 + x2", **{"time": "week", **FIRST} | options)
    assert_allclose(at_times(run, NEW, model.incidence, times), IN_R[name]["incidence"], 1e-6)


def test_incidence_at_a_landmark_equals_risk_regression(run):
    curve = COHORT.survacc.cox("x1 + x2", time="week", **FIRST).incidence
    # Each row is its own group and stays event-free, so its absolute error is its risk.
    alive, window = NEW.with_columns(week=20), {"landmark": 4.5, "horizon": 4.5, "by": "id"}
    options = {"risk": curve, "time": "week", "loss": "absolute", **window, **FIRST}
    found = run(alive, lambda frame: frame.survacc.prediction_error(**options))["estimate"]
    assert_allclose(found, IN_R["csc landmark"]["incidence"], 1e-6)


@given(cohorts(), st.sampled_from(["efron", "breslow"]), st.booleans())
def test_incidence_by_brute_force(df, ties, delayed):
    options = {"strata": "stratum", "weight": "w", "ties": ties, "penalty": 0.3}
    options |= {"entry": "entry"} if delayed else {}
    df, hazards = df if delayed else df.with_columns(entry=-1), []
    for cause in sorted(set(df["status"]) - {0}):
        alone = df.with_columns(event=pl.col("status") == cause)
        beta = alone.survacc.cox("x + z", **options).coefficients["estimate"].to_numpy()
        hazards.append((beta, cox_oracle.by_definition(alone, beta, ties == "efron")[2]))

    def incidence(row):
        steps = np.zeros((7, len(hazards)))
        for cause, (beta, own) in enumerate(hazards):
            for stratum, time, step in own:
                if stratum == row["stratum"] and time <= row["time"]:
                    steps[int(time), cause] += step * np.exp(beta @ (row["x"], row["z"]))
        return cox_oracle.product_limit(steps)[0]

    curve = df.survacc.cox("x + z", **FIRST, **options).incidence
    found = df.select(curve("time"))["incidence"]
    assert_allclose(found, list(map(incidence, df.to_dicts())), atol=1e-6)


@pytest.mark.parametrize("causes", [1, 2, 3, 6, MAX_CAUSES])
@pytest.mark.parametrize("count", [1, 64, 9000])
def test_blocks_of_event_times_equal_the_sum_over_all(causes, count):
    rng = np.random.default_rng(causes)
    is_event = np.eye(causes)[rng.integers(causes, size=count)] + (rng.random((count, 1)) < 0.1)
    steps = is_event / np.arange(count, 0, -1)[:, None]
    scores = rng.normal(size=(30, causes)) * rng.choice([1, 3, 30, 200], (30, 1))
    scores = (scores - rng.choice([0, 8], (30, 1))).clip(-600, 600)
    start = rng.integers(count, size=30) * (rng.random(30) < 0.3)
    stop = np.maximum(rng.integers(count + 1, size=30), start)
    with np.errstate(divide="ignore"):
        found = ProductLimit(np.log(steps))(scores, start, stop[None].astype(float))[:, 0].T
    rows = zip(start, stop, np.exp(scores), strict=True)
    expected = [cox_oracle.product_limit((steps[a:b] * r).tolist()) for a, b, r in rows]
    assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


def test_the_incidences_of_all_causes_never_pass_one():
    curves = [COHORT.survacc.cox("x1", event="three", cause=k).incidence for k in (1, 2, 3)]
    total = pl.sum_horizontal(curve(0.9) for curve in curves)
    found = pl.DataFrame({"x1": [0, 3, 10, 1e3, 1e9]}, strict=False).select(total).to_series()
    assert found.to_list()[1:] == pytest.approx([1] * 4)
    assert found[0] < 0.9


@pytest.mark.parametrize("outlier", [999, 1e5, 1e7])
def test_an_outlier_leaves_the_others_their_incidence(outlier):
    extra = pl.DataFrame({"time": 1e-9, "status": 1, "x1": float(outlier)})
    rest = COHORT.select(extra.columns)
    without, fitted = (f.survacc.cox("x1", **FIRST).incidence for f in (rest, rest.vstack(extra)))
    assert_allclose(rest.select(fitted(0.4)), rest.select(without(0.4)), atol=1e-6)
    assert extra.select(fitted(1e-9)).item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("verb", ["cox", "fine_gray"])
def test_metrics_read_the_curve_as_its_expression_gives_it(run, verb):
    curve = getattr(survacc, verb)(COHORT, "x1 + site", strata="subcohort", **FIRST).incidence
    both = {"own": curve, "called": lambda t: curve(t)}
    options = {"risk": both, "horizon": [0.2, 0.5, 9], **FIRST}
    found = run(COHORT, lambda f: f.survacc.prediction_error(**options))["estimate"].to_list()
    assert found[:3] == pytest.approx(found[3:], abs=1e-12)
    assert [each is None for each in found[:3]] == [False, False, True]


def test_each_stacked_row_is_conditioned_on_its_own_landmark():
    curves = [COHORT.survacc.cox("x1 + x2", event="status", cause=k).incidence for k in (1, 2)]
    stacked = pl.concat(COHORT.with_columns(at=at) for at in (0.1, 0.3))
    stacked = stacked.filter(pl.col("time") > pl.col("at"))
    gain = curves[0](pl.col("at") + 0.4) - curves[0]("at")
    risks = {"curve": curves[0], "by hand": gain / (1 - curves[0]("at") - curves[1]("at"))}
    found = stacked.survacc.prediction_error(risk=risks, landmark="at", horizon=0.4, **FIRST)
    assert_allclose(*(found.filter(prediction=name)["estimate"] for name in risks), atol=1e-9)


@pytest.mark.parametrize("verb", ["cox", "fine_gray"])
def test_durations_and_nulls(run, verb):
    df = COHORT.with_columns(t=pl.duration(weeks="week"))
    timed, plain = (getattr(survacc, verb)(df, "x1", time=t, **FIRST) for t in ("t", "week"))
    new = pl.DataFrame({"x1": [0.3, None, np.nan]})
    found = at_times(run, new, timed.incidence, [timedelta(weeks=9)])
    assert_allclose(found, [new[0].select(plain.incidence(9)).item(), np.nan, np.nan])
    assert run(new.clear(), lambda f: f.select(plain.incidence(9))).is_empty()


@pytest.mark.parametrize("verb", ["cox", "fine_gray"])
def test_an_incidence_is_no_survival(verb):
    curve = getattr(survacc, verb)(COHORT, "x1", **FIRST).incidence
    for options in (
        {"survival": curve},
        {"survival": curve(0.5)},
        {"risk": "x1", "censoring": curve},
    ):
        with pytest.raises(InputError, match=r"incidence.*`risk=`"):
            COHORT.survacc.auc(horizon=0.5, **options)


def test_a_cause_keeps_its_score_when_another_cannot_be_fitted():
    df = COHORT.with_columns(rare=(pl.col("status") != 2) & (pl.col("id") < 60))
    model = pickle.loads(pickle.dumps(df.survacc.cox("x1 + rare", **FIRST)))
    alone = df.survacc.cox("x1 + rare", event=pl.col("status") == 1)
    assert_allclose(df.select(model.risk_score), df.select(alone.risk_score))
    with pytest.raises(InputError, match=r"every cause.*cause 2 failed.*`rare.*`penalty=`"):
        _ = model.incidence
    assert df.select(df.survacc.cox("x1 + rare", penalty=1, **FIRST).incidence(0.5)).count().item()


def test_models_without_an_incidence_say_why():
    many = COHORT.survacc.cox("x1", event=pl.col("id") % (MAX_CAUSES + 2), cause=1)
    for model, reason in (
        (many, "13 causes, and the limit is 12"),
        (COHORT.survacc.cox("x1"), "`cause=`"),
        (pickle.loads((STORED / "release_0.1" / "cause.pickle").read_bytes()), "Fit it again"),
        (survacc.load(STORED / "format_1" / "cause.json"), "Fit it again"),
    ):
        with pytest.raises(InputError, match=reason):
            _ = model.incidence


def test_fine_gray_by_hand(run):
    # Half of the competing event outlasts the censoring, so L = r / (3r / 2 + 1) / (r / 2 + 1).
    df = pl.DataFrame({"time": [1, 2, 2, 3, 4], "event": [2, 0, 0, 1, 1], "x": [1, 0, 0, 1, 0]})
    model, r = df.survacc.fine_gray("x", cause=1), 2 / 3**0.5
    assert model.coefficients["hazard_ratio"].item() == pytest.approx(r)
    hazard = 1 / (3 * r / 2 + 1) + 1 / (r / 2 + 1)
    assert_allclose(
        at_times(run, df[:2], model.incidence, [4]), -np.expm1([-r * hazard, -hazard]), 1e-6
    )
    assert str(model).startswith("Fine-Gray model: x\n5 rows, 2 events of cause 1")


@pytest.mark.parametrize(
    ("name", "time", "cause", "times"),
    [("crr", "time", 1, [0.2, 0.5]), ("crr tied", "week", 2, [4, 9])],
)
def test_fine_gray_equals_cmprsk(run, name, time, cause, times):
    model = COHORT.lazy().survacc.fine_gray(
        "x1 + x2 + grade", time=time, event="status", cause=cause
    )
    found = {
        "estimate": model.coefficients["estimate"],
        "covariance": model.covariance.ravel(),
        "likelihoods": [model.null_log_likelihood, model.log_likelihood],
        "incidence": at_times(run, NEW, model.incidence, times),
    }
    for key, expected in IN_R[name].items():
        assert_allclose(found[key], expected, 1e-6, err_msg=key)


@given(cohorts())
def test_fine_gray_by_brute_force(df):
    df = df.with_columns(id=pl.col("id") // 2)
    options = {"strata": "stratum", "weight": "w", "id": "id", "penalty": 0.3}
    model = df.survacc.fine_gray("x + z", **FIRST, **options)
    beta, covariance, steps = cox_oracle.fine_gray(df, 0.3)
    assert_allclose(model.coefficients["estimate"], beta, atol=1e-9)
    assert_allclose(model.covariance, covariance, atol=1e-6)
    hazard = [
        sum(h for s, t, h in steps if s == r["stratum"] and t <= r["time"]) for r in df.to_dicts()
    ]
    expected = -np.expm1(-np.array(hazard) * np.exp(df.select("x", "z").to_numpy() @ beta))
    assert_allclose(df.select(model.incidence("time"))["incidence"], expected, atol=1e-6)


def test_fine_gray_without_competing_events_is_cox():
    model, cox = COHORT.survacc.fine_gray("x1", cause=1), COHORT.survacc.cox("x1", id="id")
    assert_allclose(model.coefficients.drop("term", "note"), cox.coefficients[:, 1:], 1e-6)


def test_the_start_of_a_large_fine_gray_fit_changes_nothing(monkeypatch):
    df = survacc.simulate.weibull_cohort(200_000).with_columns(
        status=pl.col("event") * (1 + (pl.row_index() % 4 == 0)), band=pl.row_index() % 3
    )
    quick = df.survacc.fine_gray("x1 + x2", strata="band", **FIRST).coefficients
    monkeypatch.setattr(newton, "_THIN_FROM", np.inf)
    slow = df.survacc.fine_gray("x1 + x2", strata="band", **FIRST).coefficients
    assert_allclose(quick[:, 1:5], slow[:, 1:5], 1e-7)


def test_fine_gray_refusals():
    with pytest.raises(InputError, match="needs the `cause`"):
        COHORT.survacc.fine_gray("x1")
    with pytest.raises(InputError, match="takes no `ties`: it has Breslow's"):
        COHORT.survacc.fine_gray("x1", ties="efron", **FIRST)
    with pytest.raises(FitError, match="needs events"):
        COHORT.survacc.fine_gray("x1", event="status", cause=7)
    with pytest.raises(FitError, match=r"`I\(status == 2\).*no events"):
        COHORT.survacc.fine_gray("x1 + I(status == 2)", **FIRST)
    extra = pl.DataFrame({"time": 1e-9, "status": 1, "x1": 9999.0})
    with pytest.raises(FitError, match=r"`x1`.*outliers"):
        COHORT.select(extra.columns).vstack(extra).survacc.fine_gray("x1", **FIRST)
    model = COHORT.survacc.fine_gray("x1", **FIRST)
    with pytest.raises(InputError, match="cannot be conditioned"):
        COHORT.survacc.auc(risk=model.incidence, landmark=0.1, horizon=0.3, **FIRST)
