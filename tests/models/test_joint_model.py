"""Fitting a joint model: what it reports, awkward data, and each refusal."""

import io
import pickle
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from joint_oracle import case_cohort, fit
from numpy.testing import assert_allclose
from paths import DATA
from polars.testing import assert_frame_equal

from survacc import FitError, InputError, simulate
from survacc.inference import progress
from survacc.models.joint import search, terms

VISITS = case_cohort(150)
ID, Y = pl.col("id"), pl.col("y")


@pytest.fixture(scope="module")
def model():
    return fit(VISITS)


def assert_same_fit(one, other, rtol=1e-6):
    numbers = ["estimate", "std_error"]
    assert_allclose(one.coefficients[numbers], other.coefficients[numbers], rtol=rtol)


def test_coefficients_come_in_the_documented_order(model):
    assert model.coefficients["part", "term"].rows() == [
        ("marker", "Intercept"),
        ("marker", "group"),
        ("marker", "year"),
        ("marker", "I(year ** 2)"),
        ("hazard", "group"),
        ("association", "association"),
        ("variance", "var(Intercept)"),
        ("variance", "var(year)"),
        ("variance", "cov(Intercept, year)"),
        ("variance", "var(residual)"),
    ]


def test_summary_counts_the_unmeasured(model):
    subjects = VISITS.group_by("id").agg(Y.count(), pl.first("event"))
    unmeasured, events = (subjects["y"] == 0).sum(), subjects["event"].sum()
    assert (model.n, model.n_events, model.n_unmeasured) == (150, events, unmeasured)
    summary = str(model)
    assert f"150 subjects, {events} events, {VISITS['y'].count()} marker values" in summary
    assert f"{unmeasured} subjects have no marker value and contribute survival" in summary
    association = model.coefficients["estimate"][5]
    assert ["association", f"{association:.4g}"] in [row.split()[:2] for row in summary.split("\n")]


def test_intervals_are_walds_and_on_the_log_scale_for_variances():
    table = fit(VISITS, confidence=0.5).coefficients
    slope, variance = table.row(2, named=True), table.row(7, named=True)
    assert slope["conf_high"] - slope["estimate"] == pytest.approx(0.67448975 * slope["std_error"])
    margin = 0.67448975 * variance["std_error"] / variance["estimate"]
    assert variance["conf_low"] == pytest.approx(variance["estimate"] / np.exp(margin))
    assert variance["p_value"] is None
    touching = fit(VISITS, confidence=1 - slope["p_value"]).coefficients.row(2, named=True)
    assert min(abs(touching["conf_low"]), abs(touching["conf_high"])) < 1e-9


def test_no_confidence_gives_the_estimates_alone(model):
    table = fit(VISITS, confidence=None).coefficients
    assert table["estimate"].equals(model.coefficients["estimate"])
    assert table.drop("part", "term", "estimate").count().row(0) == (0, 0, 0, 0)


def test_pickle_predicts_alike_and_holds_no_rows():
    def spline_model(n):
        visits = case_cohort(n).with_columns(arm=pl.format("arm {}", "group"))
        marker = "y ~ arm + cr(year, df=2, constraints='center')"
        return visits, fit(visits, marker, hazard="arm", event=pl.col("event") == 1, knots=1)

    visits, model = spline_model(150)
    restored = pickle.loads(pickle.dumps(model))
    assert str(restored) == str(model)
    assert restored.predict(visits, 2, 1).equals(model.predict(visits, 2, 1))
    assert len(pickle.dumps(spline_model(600)[1])) < len(pickle.dumps(model)) + 100


def test_a_model_stored_by_the_first_release_still_predicts(model):
    stored = pickle.loads((DATA / "joint_model_0.1.pickle").read_bytes())
    assert_same_fit(stored, model, rtol=1e-4)
    assert_frame_equal(stored.predict(VISITS, 2, 1), model.predict(VISITS, 2, 1), abs_tol=1e-5)


def test_progress_shows_on_a_terminal_only(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    for is_terminal in (True, False):
        stream = io.StringIO()
        stream.isatty = lambda answer=is_terminal: answer
        monkeypatch.setattr(sys, "stderr", stream)
        fit(VISITS).predict(VISITS, 2, 1)
        assert ("Fitting the joint model" in stream.getvalue()) == is_terminal
        assert ("Predicting" in stream.getvalue()) == is_terminal


def test_row_order_and_laziness_change_no_bit(model):
    shuffled = VISITS.sample(fraction=1, shuffle=True, seed=1).lazy()
    assert_frame_equal(fit(shuffled).coefficients, model.coefficients, check_exact=True)


def test_blocks_of_subjects_change_nothing(model, monkeypatch):
    predicted = model.predict(VISITS, 2, 1)
    monkeypatch.setattr(terms, "_BLOCK_SIZE", 40)
    assert_same_fit(fit(VISITS), model)
    assert_frame_equal(model.predict(VISITS, 2, 1), predicted)


def test_an_unmeasured_subject_needs_one_row_and_no_visit(model):
    unmeasured = VISITS.filter(Y.is_null()).unique("id").with_columns(year=None)
    compact = pl.concat([VISITS.drop_nulls("y"), unmeasured])
    assert_frame_equal(fit(compact).coefficients, model.coefficients, check_exact=True)


def test_a_covariate_may_be_written_in_one_row(model):
    assert_same_fit(fit(VISITS.with_columns(pl.when(year=0).then("group"))), model)


@pytest.mark.parametrize(
    "types",
    [
        {"y": pl.Float32, "year": pl.Float32, "time": pl.Float32},
        {"event": pl.UInt8, "group": pl.Boolean, "id": pl.String},
        {"event": pl.Float64, "group": pl.Int8, "id": pl.Float64, "y": pl.Decimal(20, 10)},
    ],
    ids=str,
)
def test_types_do_not_matter(model, types):
    assert_same_fit(fit(VISITS.cast(types)), model, rtol=1e-3)


def test_units_and_origins_only_rescale_the_estimates(model):
    rescaled = fit(VISITS.with_columns(Y * 1e6 + 1e9, pl.col("year", "time") * 1e4))
    factors = np.array([1e6, 1e2, 1e-2, 1, 1e-6, 1e12, 1e4, 1e8, 1e12])[:, None]
    numbers = ["estimate", "std_error"]
    expected = model.coefficients[numbers][1:].to_numpy() * factors
    assert_allclose(rescaled.coefficients[numbers][1:], expected, rtol=1e-4)


def test_durations_count_in_days(model, run):
    visits = VISITS.with_columns((pl.col("year", "time") * 864e8).cast(pl.Duration("us")))
    timed = fit(visits)
    assert_same_fit(timed, model, rtol=1e-5)
    assert "time in days" in str(timed)
    predicted = run(visits, lambda f: timed.predict(f, timedelta(days=2), timedelta(hours=36)))
    expected = model.predict(VISITS, 2, 1.5)
    assert_frame_equal(predicted["survival", "y"], expected["survival", "y"])
    assert predicted["landmark", "horizon"].row(0) == (timedelta(days=2), timedelta(hours=36))
    with pytest.raises(InputError, match="has no unit"):
        timed.predict(visits, 2, 1.5)


def test_odd_column_names(model, run):
    names = {"id": "*", "year": "^a$", "y": "0", "group": "time", "time": "id", "event": "^.*$"}
    names["subcohort"] = "visit"
    visits = pl.DataFrame({new: VISITS.get_column(old) for old, new in names.items()})
    odd = fit(
        visits,
        "Q('0') ~ time + Q('^a$') + I(Q('^a$')**2)",
        random="Q('^a$')",
        hazard="time",
        **{"id": "*", "visit": "^a$", "time": "id", "event": "^.*$"},
    )
    assert_same_fit(odd, model)
    predicted, expected = run(visits, lambda f: odd.predict(f, 2, 1)), model.predict(VISITS, 2, 1)
    assert predicted.columns == [names.get(name, name) for name in expected.columns]
    assert predicted.rows() == expected.rows()


def test_tied_times_and_events_at_time_zero():
    monthly = VISITS.with_columns((pl.col("time") * 12).ceil() / 12)
    at_once = monthly.head(2).with_columns(id=-ID.cum_count().cast(pl.Int64), year=0.0, time=0.0)
    at_once = at_once.with_columns(event=ID == -1, y=4.0)
    model = fit(pl.concat([monthly, at_once]))
    assert (model.n, model.n_events) == (152, fit(VISITS).n_events + 1)
    association = model.coefficients.row(5, named=True)
    assert association["conf_low"] < 1 < association["conf_high"]


def test_a_variance_on_the_boundary_is_reported():
    # Every subject's own least-squares slope is made 0, so the slopes vary less than by chance.
    year = pl.col("year") - pl.mean("year").over("id")
    slope = ((year * Y).sum() / (year**2).sum()).over("id").fill_nan(0)
    visits = simulate.joint_cohort(150).with_columns(Y - slope * year)
    with pytest.warns(UserWarning, match="on the boundary: the 2 random effects .* only 1 direc"):
        model = fit(visits)
    assert "A variance is on the boundary" in str(model)
    assert model.coefficients["std_error"].is_null().to_list() == [False] * 6 + [True] * 3 + [False]
    assert model.predict(visits, 2, 1)["survival"].is_between(0, 1).all(ignore_nulls=False)


def test_a_search_that_runs_out_of_steps_is_refused(monkeypatch):
    monkeypatch.setattr(search, "MAX_ITERATIONS", 2)
    with pytest.raises(FitError, match="did not converge: these data do not determine the"):
        fit(VISITS)


FIRST_ROW = pl.int_range(pl.len()) == 0
UNFITTABLE = {
    "too few events: 0, where": {"event": False},
    r"too few events: \d, where .* at least 12": {"event": pl.col("event") & (ID < 15)},
    "too few distinct event times: 1": {"time": 7},
    "hazard term `group.* runs to infinity": {"group": ~pl.col("event") & (ID % 3 == 0)},
    "`group` of `marker` is constant": {"group": 1},
    "residual variance is on the boundary": {"y": Y.first().over("id")},
    "Every variance .* on the boundary": {"y": (Y * 1e3).sin() - (Y * 1e3).sin().mean().over("id")},
    "marker is constant": {"y": 3},
    "No subject has two values": {"y": pl.when(year=0).then("y")},
    "No subject has two values of the marker `y`": {"y": None},
}
INVALID = {
    r"'year' \(`visit`\) has visits after the end of follow-up in 'time' \(as for subject 1\)": {
        "year": pl.when(FIRST_ROW).then(99).otherwise("year"),
        "y": 1 + Y.fill_null(0),
    },
    "'year' .* null values": {"year": pl.when(ID > 9).then("year")},
    "'time' has values that vary within a subject": {"time": pl.col("time") + pl.col("year")},
    "'event' has values that vary within a subject": {"event": pl.col("year") > 0},
    "'event' has values other than 0 and 1": {"event": pl.col("event") + 1},
    "'group' .* vary within a subject": {"group": pl.col("year")},
    "'group' .* no value for a subject": {"group": pl.when(ID > 1).then("group")},
    "'id' has null values in 1 row": {"id": pl.when(~FIRST_ROW).then("id")},
    r"'y' .* NaN .*fill_nan\(None\)": {"y": Y.fill_null(np.nan)},
    "'y' .* text": {"y": Y.cast(pl.String)},
    "both be Durations": {"time": pl.duration(days=9)},
}


@pytest.mark.parametrize("message", UNFITTABLE)
def test_data_without_a_fit_are_refused(message):
    with pytest.raises(FitError, match=message):
        fit(VISITS.with_columns(**UNFITTABLE[message]))


@pytest.mark.parametrize("message", INVALID)
def test_bad_columns_are_named(message):
    with pytest.raises(InputError, match=message):
        fit(VISITS.with_columns(**INVALID[message]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"marker": "year"}, "one marker on its left side"),
        ({"marker": "y + group ~ year"}, "one marker on its left side"),
        ({"marker": "C(group) ~ year"}, "one number per visit"),
        ({"marker": "y ~ time"}, "reads 'time', which is the outcome"),
        ({"marker": "I(y / time) ~ year"}, "reads 'time', which is the outcome"),
        ({"marker": "y ~ year + event", "event": pl.col("event") == 1}, "which is the outcome"),
        ({"hazard": "time", "time": pl.col("time") * 1}, "which is the outcome"),
        ({"visit": "time"}, "`visit` reads 'time', which is the outcome"),
        ({"marker": "y ~ np.log(year)"}, "at every value of 'year' from 0"),
        ({"marker": "y ~ year + I(2 * year)"}, "a combination of the terms before it"),
        ({"marker": "y ~ year + (1 | id)"}, "names no grouping"),
        ({"random": "~ year | id"}, "names no grouping"),
        ({"random": "y ~ year"}, "takes no left side"),
        ({"random": "group"}, "cannot be told apart"),
        ({"random": "0"}, "gives 0 random effects"),
        ({"random": "bs(year, df=6)"}, "gives 7 random effects"),
        ({"marker": "y ~ bs(year, df=200)"}, "the limit is 200"),
        ({"hazard": "year"}, "takes baseline covariates"),
        ({"hazard": "groups"}, "Did you mean 'group'"),
        ({"id": "patient"}, "no column 'patient'"),
        ({"visit": pl.col("year")}, "must be a column name"),
        ({"knots": -1}, "`knots` must be"),
        ({"knots": True}, "`knots` must be"),
        ({"knots": 40}, "too few events"),
        ({"confidence": 95}, "`confidence` must"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        fit(VISITS, **options)


@pytest.mark.parametrize(
    ("marker", "message"),
    [("y - 1 ~ year", r"I\(y - 1\)"), ("y-group ~ year", "hyphen"), ("y ~ year - typo", "hyphen")],
)
def test_a_formula_that_would_mean_something_else_is_refused(marker, message):
    with pytest.raises(InputError, match=message):
        fit(VISITS, marker)
