"""Dynamic predictions from a joint model."""

import numpy as np
import polars as pl
import pytest
from joint_oracle import RANDOM, Subject, case_cohort, fit
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import survacc
from survacc import InputError

VISITS = case_cohort(150)
YEAR = pl.col("year")


@pytest.fixture(scope="module")
def model():
    return fit(VISITS)


@pytest.mark.filterwarnings("ignore:A variance is on the boundary")
@pytest.mark.parametrize("effects", [1, 2, 3])
def test_predictions_equal_brute_force_integration(effects):
    model = fit(VISITS, random=RANDOM[effects])
    predicted = model.predict(VISITS, 2, 3).sort("survival")
    kinds = predicted.group_by(pl.col("y").is_null(), leaves=pl.col("time") < 5).head(1)
    assert len(kinds) == 4
    for row in [*kinds.iter_rows(named=True), predicted.row(-1, named=True)]:
        subject = Subject(model, VISITS.filter(YEAR <= 2, id=row["id"]), row["group"])
        start, leaving, end = map(subject.survival, (2, min(row["time"], 5), 5))
        assert row["survival"] == pytest.approx(end / start, abs=1e-5)
        assert row["survival_after_censoring"] == pytest.approx(end / leaving, abs=1e-5)


def test_rows_are_the_subjects_at_risk_with_their_last_values(model, run):
    predicted = run(VISITS, lambda frame: model.predict(frame, 2, 1))
    known = VISITS.filter(YEAR <= 2, pl.col("time") > 2).group_by("id").last().sort("id")
    assert_frame_equal(predicted[VISITS.columns], known)
    assert predicted["landmark", "horizon"].unique().rows() == [(2, 1)]


@pytest.mark.parametrize("verb", [survacc.auc, survacc.prediction_error])
@pytest.mark.parametrize(
    "weighting",
    [{}, {"method": "model", "survival_after_censoring": "survival_after_censoring"}],
    ids=["ipcw", "model"],
)
def test_stacked_predictions_chain_into_the_metrics(model, run, verb, weighting):
    def score(visits, landmark, stacked):
        predicted = model.predict(visits, landmark, 2)
        window = {"landmark": stacked, "horizon": 2}
        return verb(predicted, survival="survival", weight="subcohort", **window, **weighting)

    stacked = run(VISITS, lambda frame: score(frame, [1, 2], "landmark"))
    singles = [score(VISITS.filter("subcohort"), start, start) for start in (1, 2)]
    assert_frame_equal(stacked, pl.concat(singles))
    assert stacked["estimate"].count() == 2


def test_model_weighted_error_follows_from_the_two_columns(model):
    predicted = model.predict(VISITS, 1, 2)
    survival, after = pl.col("survival"), pl.col("survival_after_censoring")
    free = pl.when(pl.col("event") & (pl.col("time") <= 3)).then(0).otherwise(after)
    expected = predicted.select((free * (1 - survival) ** 2 + (1 - free) * survival**2).mean())
    error = predicted.survacc.prediction_error(
        survival=survival, survival_after_censoring=after, method="model", landmark=1, horizon=2
    )
    assert error["estimate"].item() == pytest.approx(expected.item())


def test_the_future_is_never_seen(model, run):
    spoilt = VISITS.with_columns(y=pl.when(YEAR > 2).then(np.inf).otherwise("y"))
    expected = model.predict(VISITS.filter(YEAR <= 2), 2, 1)
    assert_frame_equal(run(spoilt, lambda frame: model.predict(frame, 2, 1)), expected)
    other_outcomes = model.predict(VISITS.with_columns(time=6.4, event=False), 2, 1)
    same_subjects = other_outcomes.join(expected, on="id", how="semi", maintain_order="left")
    assert same_subjects["survival"].equals(expected["survival"])


def test_lists_stack_single_windows_in_the_order_given(model, run):
    shuffled = VISITS.sample(fraction=1, shuffle=True, seed=0)
    stacked = run(shuffled, lambda frame: model.predict(frame, [3, 0, 1], [2, 0.5]))
    singles = [model.predict(VISITS, start, length) for start in (3, 0, 1) for length in (2, 0.5)]
    assert_frame_equal(stacked, pl.concat(singles))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_round_off_at_the_landmark(model, run, dtype):
    def predict(edge):
        visits = pl.DataFrame(
            {"id": [1, 1, 2], "year": [0, edge, 0], "y": [1.0, 9, 1], "time": [2, 2, edge]},
            schema_overrides={"year": dtype, "time": dtype},
        )
        return run(visits.with_columns(group=0), lambda frame: model.predict(frame, 0.3, 3))

    assert predict(0.1 + 0.2)["id", "y"].rows() == [(1, 9)]
    assert predict(0.1 + 0.2)["survival"].item() == pytest.approx(predict(0.3)["survival"].item())
    assert predict(0.3001)["id", "y"].rows() == [(1, 1), (2, 1)]


def test_new_subjects_need_no_outcome_and_no_marker(model, run):
    new = pl.DataFrame(
        {"id": list("abcd"), "year": [1, 1, None, 3], "y": [0, 5, None, 9], "group": 1}
    )
    predicted = run(new, lambda frame: model.predict(frame, 2, 2))
    assert predicted.columns == ["id", "landmark", "horizon", "survival", "group", "year", "y"]
    low, high, never_measured, not_yet_measured = predicted["survival"]
    assert high < never_measured == not_yet_measured < low
    nobody_measured = run(new[2:3].with_columns(y=None), lambda frame: model.predict(frame, 2, 2))
    assert nobody_measured["survival"].item() == pytest.approx(never_measured)


def test_survival_falls_from_one(model):
    survival = model.predict(VISITS, 1, [0, 1, 2, 4])["survival"].to_numpy().reshape(4, -1)
    assert (survival[0] == 1).all()
    assert (np.diff(survival, axis=0) < 0).all()


def test_absurd_markers_give_the_limits(model):
    new = pl.DataFrame({"id": [1, 2], "year": 1, "y": [-1e4, 1e4], "group": 0})
    assert model.predict(new, 1, 3)["survival"].to_list() == pytest.approx([1, 0], abs=1e-6)


def test_no_visits_give_no_rows(model, run):
    predicted = run(VISITS.clear(), lambda frame: model.predict(frame, 2, 1))
    assert (predicted.height, predicted.schema) == (0, model.predict(VISITS, 2, 1).schema)


def test_nobody_at_risk_is_refused_with_remedies_that_work(model, run):
    known = VISITS.filter(pl.col("time") > 2, YEAR <= 2).with_columns(time=2.0, event=False)
    with pytest.raises(InputError, match=r"'time' is nowhere later.*drop that column"):
        run(known, lambda frame: model.predict(frame, 2, 1))
    for predicted in (model.predict(known.drop("time"), 2, 1), model.predict(known, [1, 2], 1)):
        assert predicted.height == known["id"].n_unique()


def test_the_print_shows_the_row_and_its_answer(model):
    wide = VISITS.with_columns(**dict.fromkeys("abcde", 1))
    header = str(model.predict(wide, 2, 1)).splitlines()[2]
    assert {"id", "landmark", "horizon", "survival"} <= set(header.split())


def test_blank_rows_are_left_out(model, run):
    blank = pl.concat([VISITS[:5], VISITS.clear(2), VISITS[5:]])
    assert_frame_equal(run(blank, lambda f: model.predict(f, 2, 1)), model.predict(VISITS, 2, 1))
    assert_frame_equal(fit(blank).coefficients, model.coefficients)


def test_visits_may_precede_time_zero(run):
    # A term that is flat before time 0 makes a screening visit the same as one at 0.
    screened = VISITS.with_columns(year=pl.when(YEAR == 0).then(-0.2).otherwise(YEAR))
    early, plain = (
        frame.survacc.joint_model("y ~ np.maximum(year, 0)", random="1", id="id", visit="year")
        for frame in (screened, VISITS)
    )
    assert_frame_equal(early.coefficients, plain.coefficients)
    predicted = run(screened, lambda frame: early.predict(frame, 0, 3))
    assert_allclose(predicted["survival"], plain.predict(VISITS, 0, 3)["survival"])
    assert predicted["year"].min() == -0.2


def test_a_lazy_frame_is_read_late_and_sparingly(model):
    def unread(_):
        raise AssertionError("this column is not needed")

    visits = VISITS.lazy().with_columns(other=YEAR.map_batches(unread, pl.Float64))
    plan = model.predict(visits, [1, 2], 1)
    assert "other" in plan.collect_schema()
    assert_frame_equal(plan.drop("other").collect(), model.predict(VISITS, [1, 2], 1))


def test_expressions_are_named_for_their_arguments(model, run):
    visits = VISITS.select(
        "year", "y", "group", who="id", months=pl.col("time") * 12, status=pl.col("event") + 1
    )
    outcome = {"time": pl.col("months") / 12, "event": pl.col("status") == 2}
    renamed = fit(visits, id=pl.col("who"), **outcome)
    columns = ["id", "time", "event", "survival", "survival_after_censoring"]
    predicted = run(visits, lambda frame: renamed.predict(frame, 2, 1))
    assert_frame_equal(predicted[columns], model.predict(VISITS, 2, 1)[columns])


@pytest.mark.parametrize(
    ("landmark", "horizon", "message"),
    [
        (5, 2, "The end of the window is 7, and the follow-up .* ends at 6"),
        (9, 1, "The landmark is 9"),
        (-1, 1, "`landmark` must be finite and not negative"),
        ([1, 1], 1, "`landmark` holds a time twice"),
        (1, [], "`horizon` must be a time"),
    ],
)
def test_bad_windows_are_refused(model, landmark, horizon, message):
    with pytest.raises(InputError, match=message):
        model.predict(VISITS.lazy(), landmark, horizon)


def test_bad_visits_are_refused(model, run):
    with pytest.raises(InputError, match="reads the column 'group'"):
        run(VISITS.drop("group"), lambda frame: model.predict(frame, 2, 1))
    with pytest.raises(InputError, match="visits after the end of follow-up"):
        run(VISITS.with_columns(time=1), lambda frame: model.predict(frame, 2, 1))
