from datetime import timedelta
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from cox_oracle import by_definition
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import DATA
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

import survacc
from survacc import FitError, InputError
from survacc.models.cox import newton
from survacc.models.cox.likelihood import PartialLikelihood
from survacc.numerics import threads

COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(
    start=pl.min_horizontal((pl.col("entry") * 20).floor(), pl.col("week") - 1),
    family=pl.col("id") // 3,
)


def numbers(model):
    return model.coefficients.select("estimate", "std_error").to_numpy().T


def test_by_hand(run):
    # L = r / (2r + 1) / (r + 1) peaks at r = 1 / √2, where the hazard of x = 0 sums to 1.
    df = pl.DataFrame({"time": [1, 2, 3], "event": [1, 1, 0], "x": [1, 0, 1]})
    model, r = df.survacc.cox("x"), 0.5**0.5
    information = 2 * r / (2 * r + 1) ** 2 + r / (r + 1) ** 2
    assert_allclose(numbers(model), [[np.log(r)], [information**-0.5]])
    assert model.null_log_likelihood == pytest.approx(-np.log(6))
    predicted = run(df, lambda frame: frame.select(model.risk_score, model.survival(2)))
    assert_allclose(predicted["risk_score"], np.log(r) * np.array([1, -2, 1]) / 3)
    assert_allclose(predicted["survival"], np.exp([-r, -1, -r]), rtol=1e-7)


@pytest.mark.parametrize(
    ("ties", "estimates", "errors", "likelihoods", "survival"),
    [
        (
            "efron",
            [0.9756366347, -0.9778733501],
            [0.07753251576, 0.0815980385],
            [-2408.858071, -2120.015428],
            [0.8311967292, 0.484982994, 0.2880003994],
        ),
        (
            "breslow",
            [0.9031941384, -0.9042538347],
            [0.07180169007, 0.0761563285],
            [-2426.166266, -2166.275575],
            [0.8207166301, 0.5037384666, 0.3157059405],
        ),
    ],
)
def test_r_survival_with_entry_strata_weights_and_ties(
    run, ties, estimates, errors, likelihoods, survival
):
    model = COHORT.survacc.cox(
        "x1 + x2", time="week", entry="start", strata="site", weight="w", ties=ties
    )
    assert_allclose(numbers(model), [estimates, errors], rtol=1e-7)
    assert_allclose([model.null_log_likelihood, model.log_likelihood], likelihoods)
    assert_allclose(run(COHORT[:3], lambda f: f.select(model.survival(12)))["survival"], survival)


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        (
            "x1 + x2",
            {"id": "family"},
            [[1.073443911, -1.033739145], [0.06942592402, 0.07820862729]],
        ),
        (
            "x1 + x2",
            {"event": "status", "cause": 2},
            [[0.5897417754, -0.9031238923], [0.1344120545, 0.1332259674]],
        ),
        (
            "x1 + x2",
            {"penalty": 25},
            [[0.8863121758, -0.850780513], [0.07288697433, 0.07320114991]],
        ),
        (
            "bs(x1, df=4) + I(grade > 0)",
            {},
            [
                [-0.5669660745, 1.736200478, 1.078818617, 4.409194375, 1.558123396],
                [1.568912405, 1.093897436, 1.452773284, 1.388614839, 0.1744091895],
            ],
        ),
    ],
    ids=["cluster", "cause", "ridge", "spline"],
)
def test_r_survival(formula, options, expected):
    model = COHORT.lazy().survacc.cox(formula, time="week", **options)
    assert_allclose(numbers(model), expected, rtol=1e-6)


@st.composite
def cohorts(draw):
    row = st.tuples(
        st.integers(0, 3),
        st.integers(1, 4),
        st.booleans(),
        st.integers(0, 1),
        st.sampled_from([0, 0.5, 1.0, 3.0]),
        st.integers(-2, 2),
        st.integers(0, 1),
    )
    names = ["entry", "time", "event", "stratum", "w", "x", "z"]
    schema = dict.fromkeys(names, pl.Float64) | {"event": pl.Boolean}
    df = pl.DataFrame(draw(st.lists(row, min_size=1, max_size=25)), schema, orient="row")
    assume((df["event"] & (df["w"] > 0)).any())
    return df.with_columns(time=pl.col("entry") + pl.col("time")).with_row_index("id")


@given(cohorts(), st.sampled_from(["efron", "breslow"]), st.booleans())
def test_brute_force(df, ties, delayed):
    options = {"strata": "stratum", "ties": ties, "penalty": 0.3}
    if delayed:
        options["entry"] = "entry"
    else:
        df = df.with_columns(entry=-1)
    model = df.survacc.cox("x + z", weight="w", **options)
    beta = numbers(model)[0]
    gradient, information, steps = by_definition(df, beta, ties == "efron")
    assert_allclose(gradient, 0.3 * beta, atol=1e-9)

    kept = df.filter(pl.col("w") > 0)
    hazard = [
        sum(h for s, t, h in steps if s == r["stratum"] and t <= r["time"]) for r in kept.to_dicts()
    ]
    expected = np.exp(-np.array(hazard) * np.exp(kept.select("x", "z").to_numpy() @ beta))
    assert_allclose(kept.select(model.survival("time"))["survival"], expected, atol=1e-6)

    plain = kept.survacc.cox("x + z", **options)
    _, information, _ = by_definition(kept, numbers(plain)[0], ties == "efron", np.ones(len(kept)))
    assert_allclose(plain.covariance, np.linalg.inv(information + 0.3 * np.eye(2)), atol=1e-6)


@given(cohorts())
def test_robust_errors_are_derivatives_by_the_weights(df):
    # Efron's residuals are R's, which hold a tie's mean weight fixed.
    df = df.with_columns(id=pl.col("id") // 2)
    options = {"strata": "stratum", "ties": "breslow", "penalty": 0.3}
    model = df.survacc.cox("x + z", weight="w", id="id", **options)
    df, beta = df.with_columns(entry=-1), numbers(model)[0]
    w, bread = df["w"].to_numpy(), np.linalg.inv(by_definition(df, beta, 0)[1] + 0.3 * np.eye(2))
    slopes = []
    for subject in df["id"].unique():
        nudge = 1e-5 * w * (df["id"] == subject).to_numpy()
        up, down = (by_definition(df, beta, 0, w + sign * nudge)[0] for sign in (1, -1))
        slopes.append(bread @ (up - down) / 2e-5)
    assert_allclose(model.covariance, np.transpose(slopes) @ slopes, atol=1e-6)


@given(cohorts(), st.sampled_from([1, 2, 2.5, 3, 5]), st.sampled_from(["efron", "breslow"]))
def test_splitting_rows_changes_nothing(df, cut, ties):
    spans = (pl.col("entry") < cut) & (cut < pl.col("time"))
    before = df.filter(spans).with_columns(time=pl.lit(cut, pl.Float64), event=False)
    split = pl.concat([df.with_columns(entry=pl.when(spans).then(cut).otherwise("entry")), before])
    options = {"entry": "entry", "id": "id", "weight": "w", "ties": ties, "penalty": 0.3}
    whole, parts = (frame.survacc.cox("x + z", **options) for frame in (df, split))
    assert_allclose(numbers(parts), numbers(whole), atol=1e-7)
    kept = df.filter(pl.col("w") > 0)
    assert_allclose(*(kept.select(m.survival("time")) for m in (whole, parts)), atol=1e-6)


def test_weights_are_copies_and_zero_weights_may_hold_nulls():
    df = COHORT.with_columns(k=pl.col("id") % 3)
    copies = df[np.repeat(np.arange(len(df)), df["k"])]
    holed = df.with_columns(pl.when(pl.col("k") > 0).then(pl.col("x1", "site")))
    weighted = holed.survacc.cox("x1 + site", time="week", weight="k", ties="breslow")
    copied = copies.survacc.cox("x1 + site", time="week", id="id", ties="breslow")
    assert_allclose(numbers(weighted), numbers(copied))
    assert_allclose(df.select(weighted.risk_score), df.select(copied.risk_score))


def test_order_units_and_offsets_change_nothing():
    expected = numbers(COHORT.survacc.cox("x1 + x2", time="week", weight="w"))
    moved = COHORT.reverse().with_columns(
        pl.col("x1") + 1e6, pl.col("x2") * 1e-12, pl.col("w") * 1e-9, t=pl.duration(weeks="week")
    )
    model = moved.survacc.cox("x1 + x2", time="t", weight="w")
    assert_allclose(numbers(model) * [1, 1e-12], expected, rtol=1e-6)
    assert model.survival.last_time == timedelta(weeks=COHORT["week"].max()).total_seconds()


def test_a_huge_risk_that_enters_late_leaves_no_trace():
    # With a score of about 45, this subject is all of its risk set and so tells nothing.
    giant = pl.DataFrame({"start": [10.2], "week": [10.5], "event": [1], "x1": [60.0]})
    rest = COHORT.select(giant.columns)
    both = pl.concat([rest, giant], how="vertical_relaxed")
    fits = [f.survacc.cox("x1", time="week", entry="start", weight=pl.lit(1)) for f in (rest, both)]
    assert_allclose(*map(numbers, fits), rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"entry": "entry", "strata": "band", "weight": "w"}])
def test_the_start_and_threads_of_large_samples_change_nothing(monkeypatch, options):
    df = survacc.simulate.weibull_cohort(150_000).with_columns(
        entry=pl.col("time") * pl.col("x3").sin().abs() * 0.9,
        band=pl.int_range(pl.len()) % 3,
        rare=pl.int_range(pl.len()) < 15,
        w=1 + pl.col("x1").abs(),
    )
    quick = df.survacc.cox("x1 + x2 + rare", **options)
    monkeypatch.setattr(newton, "_THIN_FROM", np.inf)
    monkeypatch.setattr(threads, "MIN_ROWS", np.inf)
    assert_allclose(numbers(quick), numbers(df.survacc.cox("x1 + x2 + rare", **options)), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (
            "x1 + x2 + x3 + I(x1 - 2 * x2)",
            {},
            r"`I\(x1 - 2 \* x2\)` is collinear with `x1`, `x2`\.",
        ),
        ("cr(x1, df=4)", {}, "constraints='center'"),
        ("x1 + I(0 * x2 + 0.1)", {}, r"`I\(0 \* x2 \+ 0.1\)` does not vary"),
        ("x1 + site", {"strata": "site"}, r"`site\[T.south\]` does not vary"),
        ("x1 + site", {"weight": pl.col("site") == "west"}, "`site` is 'west' in every row"),
        ("x1 + I((event == 0) & (id < 9))", {}, r"away for `I\(\(event.*` \(to -infinity\)\."),
        ("x1 + I(time < 0.3)", {}, r"away for `I\(time < 0.3\)\[T.True\]` \(to \+infinity\)\."),
        ("x1 + time", {}, r"`time` \(to -infinity\)"),
        ("x1", {"event": pl.lit(False)}, "needs events"),
    ],
)
def test_fits_that_do_not_exist(formula, options, message):
    with pytest.raises(FitError, match=message):
        COHORT.survacc.cox(formula, **options)


def test_a_penalty_gives_them_a_fit():
    first, second = numbers(COHORT.survacc.cox("x1 + I(x1) + event", penalty=1))[0][:2]
    assert first == pytest.approx(second)


def test_running_out_of_iterations(monkeypatch):
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    with pytest.raises(FitError, match=r"did not converge.*`x1`"):
        COHORT.survacc.cox("x1")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("time ~ x1", {}, "has a left side"),
        ("x1", {"ties": "exact"}, "`ties`"),
        ("x1", {"penalty": -1}, "`penalty`"),
        ("x1", {"confidence": 95}, "`confidence`"),
        ("x1", {"time": "days"}, "no column 'days'"),
        ("x1", {"event": "status"}, "`cause=`"),
        ("hole", {}, "'hole' is null in 2 row"),
    ],
)
def test_refusals(formula, options, message):
    df = COHORT.with_columns(hole=pl.when(pl.col("id") > 2).then("x1"))
    with pytest.raises(InputError, match=message):
        df.survacc.cox(formula, **options)


def test_only_the_columns_used_are_read():
    def fail(_):
        raise AssertionError

    lazy = COHORT.lazy().with_columns(pl.col("x2").map_batches(fail, pl.Float64))
    assert lazy.survacc.cox("x1").n == len(COHORT)


def test_a_term_is_fitted_in_any_unit_or_refused():
    expected = numbers(COHORT.survacc.cox("x1", weight="w"))
    for unit in (1e-70, 1e70):
        scaled = COHORT.with_columns(pl.col("x1", "w") * unit)
        assert_allclose(numbers(scaled.survacc.cox("x1", weight="w")) * unit, expected)
    for unit in (1e-160, 1e160):
        with pytest.raises(FitError, match="values of `x1` span"):
            COHORT.with_columns(pl.col("x1") * unit).survacc.cox("x1")


def scaled():
    """Finish every fit with the likelihood that is meant for extreme scores."""
    return patch.object(PartialLikelihood, "is_accurate", lambda *_: False)


@given(cohorts(), st.sampled_from(["efron", "breslow"]), st.sampled_from([None, "entry"]))
def test_the_scaled_likelihood_equals_the_plain_one(df, ties, entry):
    def fit():
        options = {"strata": "stratum", "weight": "w", "ties": ties, "entry": entry}
        model = df.survacc.cox(
            "x + z", id=None if entry else pl.col("id") // 2, penalty=0.3, **options
        )
        survival = df.filter(pl.col("w") > 0).select(model.survival("time")).to_series()
        return [*numbers(model)[0], *model.covariance.ravel(), model.log_likelihood, *survival]

    expected = fit()
    with scaled():
        assert_allclose(fit(), expected, atol=1e-6)


@pytest.mark.parametrize("outliers", [(20, 30), (50, 100), (80, 160, 240)])
def test_a_fit_with_entry_outlasts_huge_early_risks(outliers):
    rng, n = np.random.default_rng(0), 4000
    x = np.append(outliers, rng.normal(size=n - len(outliers)))
    time = rng.exponential(size=n) * np.exp(-x)
    df = pl.DataFrame({"x": x, "time": time, "event": True, "entry": (x < 0) * time / 9})
    plain = numbers(df.survacc.cox("x", entry="entry"))
    with scaled():
        assert_allclose(plain, numbers(df.survacc.cox("x", entry="entry")), rtol=1e-8)


def test_the_scaled_likelihood_gives_the_same_calibration():
    def calibrate():
        risk = 1 - (-pl.col("eta").exp() / 2).exp()
        result = COHORT.survacc.calibration(risk=risk, time="week", horizon=9, method="cox")
        return result.select("estimate", "std_error")

    expected = calibrate()
    with scaled():
        assert_allclose(calibrate(), expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"penalty": 1}, {"entry": "entry", "weight": "w"}])
@pytest.mark.parametrize("outlier", [999, 1e5, 999_999_999, -1e5, -999_999_999])
def test_an_outlier_does_not_hide_a_finite_maximum(outlier, options, tmp_path):
    # Sure to die first, or sure to survive, this subject tells nothing.
    extra = {"entry": 0.0, "time": 1e-9 if outlier > 0 else 0.5, "event": int(outlier > 0)}
    extra = pl.DataFrame(extra | {"x1": float(outlier), "x2": 0.0, "w": 1.0})
    rest = COHORT.select(extra.columns).with_columns(pl.col("entry") * (pl.col("x2") > 0))
    without, fitted = (f.survacc.cox("x1 + x2", **options) for f in (rest, rest.vstack(extra)))
    assert_allclose(numbers(fitted), numbers(without), rtol=1e-6)
    fitted.save(tmp_path / "model.json")
    models = without, survacc.load(tmp_path / "model.json")
    assert_allclose(*(rest.select(m.survival(0.4)) for m in models), atol=1e-6)
    errors = (
        rest.survacc.prediction_error(survival=m.survival, horizon=[0.2, 0.4]) for m in models
    )
    assert_allclose(*(each["estimate"] for each in errors), atol=1e-6)


def test_an_outlier_that_would_cost_the_other_scores_their_digits_is_refused():
    df = COHORT.with_columns(
        x1=pl.when(pl.col("time") == pl.col("time").filter(event=1).min())
        .then(1e30)
        .otherwise("x1")
    )
    for penalty in (0, 1):
        with pytest.raises(FitError, match=r"`x1`.*extreme"):
            df.survacc.cox("x1", penalty=penalty)


@pytest.mark.parametrize("penalty", [1, 1e-3, 1e-6])
def test_a_penalty_mends_a_perfect_order(penalty):
    x = -np.arange(400.0)
    df = pl.DataFrame({"time": 1 - x, "event": 1, "x": x})
    with pytest.raises(FitError, match=r"no finite maximum.*pass `penalty=`"):
        df.survacc.cox("x")

    def slope(beta):
        gaps = (x[: 400 - k] for k in range(400))
        return -sum(softmax(beta * gap) @ gap for gap in gaps) - penalty * beta

    model, beta = df.survacc.cox("x", penalty=penalty), brentq(slope, 0, 100)
    assert numbers(model)[0] == pytest.approx([beta], rel=1e-4)
    steps = -np.array([logsumexp(beta * x[k:]) for k in range(400)])
    expected = np.exp(-np.exp(np.logaddexp.accumulate(steps) + beta * x))
    assert_allclose(df.select(model.survival("time"))["survival"], expected, rtol=1e-5)


def test_terms_may_lie_far_apart_in_different_strata_and_periods():
    expected = numbers(COHORT.survacc.cox("x1", time="week", strata="grade"))
    apart = COHORT.with_columns(
        pl.col("x1") + 1000 * pl.col("grade"), begin=100 * (pl.col("grade") + 9)
    )
    assert_allclose(numbers(apart.survacc.cox("x1", time="week", strata="grade")), expected, 1e-6)
    periods = apart.survacc.cox("x1", time=pl.col("begin") + pl.col("week"), entry="begin")
    assert_allclose(numbers(periods), expected, 1e-6)


@pytest.mark.parametrize("value", [10**400, 1j, np.array([1, 2]), "1"], ids=type)
@pytest.mark.parametrize("argument", ["penalty", "ties"])
def test_odd_options_are_refused(argument, value):
    with pytest.raises(InputError, match=argument):
        COHORT.survacc.cox("x1", **{argument: value})


@pytest.mark.parametrize("outlier", [1e5, -1e9, 1e15, 1e200])
@pytest.mark.parametrize("design", ["early", "between events", "eventless stratum", "fine_gray"])
def test_an_outlier_in_no_risk_set_changes_nothing(design, outlier):
    frame = COHORT.select("time", "status", "x1", "x2", start=0.0, band=0)
    verb, options, idle = survacc.cox, {"event": pl.col("status") > 0}, {"time": 1e-9}
    if design == "between events":
        options, idle = options | {"entry": "start"}, {"start": 0.3 + 1e-9, "time": 0.3 + 2e-9}
    elif design == "eventless stratum":
        options, idle = options | {"strata": "band"}, {"band": 1}
    elif design == "fine_gray":
        verb, options = survacc.fine_gray, {"event": "status", "cause": 1}
    row = frame[:1].with_columns(status=0, x1=outlier, **idle).cast(frame.schema)
    plain, spoilt = (verb(x, "x1 + x2", **options) for x in (frame, pl.concat([frame, row])))
    assert_allclose(spoilt.coefficients[:, 1:5], plain.coefficients[:, 1:5], 1e-6)
    name = "incidence" if design == "fine_gray" else "survival"
    assert_allclose(*(frame.select(getattr(x, name)(0.4)) for x in (spoilt, plain)), 1e-6)


def test_strata_from_a_pattern_follow_their_names():
    model = COHORT.survacc.cox("x1", strata=pl.col("^x[23]$") > 0.3)
    reversed_columns = COHORT.select(reversed(COHORT.columns))
    assert_allclose(*(x.select(model.survival(0.4)) for x in (reversed_columns, COHORT)), 1e-12)
