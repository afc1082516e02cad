"""Outcomes as people hold them: dates, named causes and horizons with units."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest
from cohorts import COHORT
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import survacc

START = date(2024, 2, 20)


def day(number):
    return None if number is None else START + timedelta(number)


def dated(**columns):
    return pl.DataFrame(
        {k: pl.Series(list(map(day, x)), dtype=pl.Date) for k, x in columns.items()}
    )


def outcome(frame):
    return frame.select(pl.col("time").dt.total_hours() / 24, "event").rows()


PATIENTS = dated(
    start=[0, 0, 1, 2, 2],
    relapse=[5, None, 30, 31, 9],
    death=[9, 7, None, None, 9],
    seen=[None, 7, None, None, 4],
)


def test_by_hand(run):
    options = {"start": "start", "end": ["seen", day(30)]}
    one = run(PATIENTS, lambda f: f.survacc.follow_up(event="relapse", **options))
    assert outcome(one) == [(5, True), (7, False), (29, True), (28, False), (2, False)]
    assert one.columns == [*PATIENTS.columns, "time", "event"]
    causes = {"relapse": "relapse", "death": "death"}
    two = run(PATIENTS, lambda f: f.survacc.follow_up(event=causes, **options))
    assert two["event"].to_list() == ["relapse", "death", "relapse", "censored", "censored"]
    assert two["event"].dtype == pl.Enum(["censored", "relapse", "death"])


def test_a_composite_event_happens_at_the_earliest_of_its_dates(run):
    options = {"start": "start", "end": day(30)}
    either = run(PATIENTS, lambda f: f.survacc.follow_up(event=["death", "relapse"], **options))
    assert outcome(either) == [(5, True), (7, True), (29, True), (28, False), (7, True)]
    causes = {"failure": ["death", "relapse"], "left": "seen"}
    two = run(PATIENTS, lambda f: f.survacc.follow_up(event=causes, **options))
    assert two["event"].to_list() == ["failure", "failure", "failure", "censored", "left"]
    for empty in ([], {"failure": []}):
        with pytest.raises(survacc.InputError, match="`event` is empty"):
            PATIENTS.survacc.follow_up(event=empty, **options)


@given(st.lists(st.tuples(*[st.none() | st.integers(0, 5)] * 3), min_size=1))
def test_brute_force(rows):
    frame = dated(**dict(zip(["b", "^a.*$", "time"], zip(*rows, strict=True), strict=True)))
    found = frame.survacc.follow_up(
        start=START, event={"b": "b", "a": "^a.*$"}, end=["time", day(4)]
    )
    names = "b", "a", "censored", "censored"
    firsts = [min((x, k) for k, x in enumerate([*row, 4]) if x is not None) for row in rows]
    assert outcome(found) == [(time, names[k]) for time, k in firsts]


@pytest.mark.parametrize("zone", [None, "America/Santiago"])
def test_the_last_day_lasts_until_midnight(run, zone):
    hours = pl.DataFrame({"start": [6, 6, 6], "left": [47, 48, None]})
    frame = hours.select(
        (datetime(2024, 9, 6) + pl.duration(hours=pl.col(x))).alias(x) for x in hours.columns
    )
    frame = frame.with_columns(pl.all().dt.replace_time_zone(zone, non_existent="null"))
    found = run(
        frame, lambda f: f.survacc.follow_up(start="start", event="left", end=date(2024, 9, 7))
    )
    assert found["event"].to_list() == [True, False, False]
    assert found["time"].dt.total_minutes().to_list() == [41 * 60, 42 * 60 - 1, 42 * 60 - 1]


def test_a_date_among_the_start_and_events_makes_whole_days():
    frame = pl.DataFrame(
        {"start": [datetime(2024, 1, 1, 15)] * 2, "left": [date(2024, 1, 1), None]}
    )
    found = frame.survacc.follow_up(start="start", event="left", end=datetime(2024, 1, 3, 1))
    assert outcome(found) == [(0, True), (2, False)]


def test_a_blank_row_stays_blank_and_removed_rows_are_not_judged(run):
    frame = dated(start=[0, None, 9], left=[3, None, 2])
    is_sound = (pl.col("left") >= pl.col("start")).fill_null(True)
    options = {"start": "start", "event": "left", "end": day(9)}
    assert outcome(run(frame, lambda f: f.filter(is_sound).survacc.follow_up(**options))) == [
        (3, True),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            {"relapse": day(1)},
            {},
            r"'relapse' \(`event`\) has a date before that of column 'start'",
        ),
        ({}, {"end": day(1)}, "`end` has a date before"),
        ({}, {"end": "seen", "event": "death"}, "'seen'.* no date"),
        ({"start": pl.col("start").shift()}, {}, "'start' has null values in 1 row"),
        ({"relapse": pl.col("relapse").cast(str)}, {}, "'relapse'.*to_date"),
        ({"relapse": True}, {}, "the event's date"),
        ({}, {"end": "2024-06-30"}, "datetime.date"),
        ({}, {"end": "sene"}, "no column 'sene'"),
        ({}, {"event": {"censored": "seen"}}, "as `end`"),
        (
            {"start": pl.col("start").cast(pl.Datetime("us", "UTC"))},
            {"end": datetime(2025, 1, 1)},
            "'start' has UTC, and `end` has no time zone",
        ),
    ],
)
def test_refusals(run, change, options, message):
    options = {"start": "start", "event": "relapse", "end": day(40)} | options
    with pytest.raises(survacc.InputError, match=message):
        run(PATIENTS.with_columns(**change), lambda f: f.survacc.follow_up(**options))


LABELS = {0: "censored", 1: "relapse", 2: "death"}
NAMED = COHORT.with_columns(event=pl.col("status").replace_strict(LABELS))


@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Categorical, pl.Enum(["death", "censored", "relapse"])]
)
def test_named_causes_equal_numbered_ones(run, dtype, tmp_path):
    frame, numbered = NAMED.cast({"event": dtype}), {"event": "status", "cause": 2}
    found = run(frame, lambda f: f.survacc.evaluate(risk="p", horizon=0.5, cause="death"))
    assert_frame_equal(found, COHORT.survacc.evaluate(risk="p", horizon=0.5, **numbered))
    for fit in (survacc.cox, survacc.fine_gray):
        fit(frame, "x1", cause="death").save(tmp_path / "model.json")
        models = survacc.load(tmp_path / "model.json"), fit(COHORT, "x1", **numbered)
        assert_frame_equal(*(frame.select(model.incidence(0.5)) for model in models))


@pytest.mark.parametrize(
    ("event", "cause", "message"),
    [
        (pl.col("event"), "Death", "needs the labels 'Death'.* has 'censored', 'death', 'relapse'"),
        (pl.col("event").replace("censored", "alive"), "death", "'censored'. It has 'alive'"),
        (pl.col("event").replace("relapse", "Censored "), "death", "one spelling"),
        (pl.col("event"), 1, "pass the cause's name"),
        (pl.col("event"), None, "pass `cause=`"),
        (pl.col("status"), "death", "the cause's number"),
    ],
)
def test_labels_that_could_be_misread_are_refused(event, cause, message):
    with pytest.raises(survacc.InputError, match=message):
        NAMED.survacc.concordance(risk="p", event=event, cause=cause)


IN_YEARS = COHORT.with_columns(time=pl.duration(days=pl.col("time") * 365.25))


@pytest.mark.parametrize(
    ("text", "days"),
    [("90d", 90), ("6mo", 182.625), ("0.5y", 182.625), ("1y2w", 379.25), ("36h", 1.5)],
)
def test_lengths_of_time_as_text(run, text, days):
    found = run(
        IN_YEARS, lambda f: f.survacc.auc(risk="p", horizon=[text, timedelta(30)], landmark="1w")
    )
    expected = IN_YEARS.survacc.auc(
        risk="p", horizon=[timedelta(days), timedelta(30)], landmark=timedelta(7)
    )
    assert_frame_equal(found, expected)
    assert IN_YEARS.survacc.risk_sets(at=text)["time"].item() == timedelta(days)


@pytest.mark.parametrize(
    ("frame", "text", "message"),
    [(IN_YEARS, "6m", "min, h, d, w, mo, y"), (COHORT, "6mo", "plain numbers")],
)
def test_a_length_that_could_be_misread_is_refused(frame, text, message):
    with pytest.raises(survacc.InputError, match=message):
        frame.survacc.auc(risk="p", horizon=text)
