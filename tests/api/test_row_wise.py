from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from curve_oracle import Oracle, designs, follow_ups
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import survacc

SIX = pl.DataFrame({"time": [5, 2, 3, 5, 8, 10], "event": [1, 1, 0, 0, 1, 0]})
TIME = pl.col("time").survacc
ALL = [TIME.at_risk(5), TIME.risk_set_size(), TIME.kaplan_meier(), TIME.censoring_weight(horizon=6)]


def values(frame, expression):
    return frame.select(expression).to_series().to_list()


def test_by_hand(run):
    result = run(SIX, lambda f: f.with_columns(ALL))
    assert result["at_risk"].to_list() == [True, False, False, True, True, True]
    assert result["risk_set_size"].to_list() == [4, 6, 5, 4, 2, 1]
    assert list(result["kaplan_meier"] * 48) == pytest.approx([30, 40, 40, 30, 15, 15])
    assert list(result["censoring_weight"] * 8) == pytest.approx([10, 8, 0, 0, 15, 15])


@pytest.mark.parametrize(
    ("options", "eighths"),
    [
        ({"horizon": 5}, [10, 8, 0, 10, 10, 10]),
        ({"horizon": 11}, [None] * 6),
        ({}, [10, 8, 0, 0, 15, 0]),
        ({"landmark": 3, "horizon": 3}, [8, 0, 0, 0, 12, 12]),
    ],
)
def test_edges_of_the_window(options, eighths):
    assert values(SIX, TIME.censoring_weight(**options) * 8) == pytest.approx(eighths)


def test_a_group_with_nobody_at_the_landmark_has_no_weights():
    weight = TIME.censoring_weight(landmark=3, horizon=2).over(pl.col("time") < 3)
    assert values(SIX, weight) == [1, None, 0, 1, 1, 1]


def test_groups_and_later_filters_see_the_right_rows(run):
    parts = [SIX, SIX.head(3), SIX.with_columns(pl.col("time") * 2)]
    expected = pl.concat(p.with_columns(*ALL, g=g, k=pl.row_index()) for g, p in enumerate(parts))
    mixed = expected.sort("k", "g")
    df, names = mixed.select("time", "event", "g"), mixed.columns[2:6]
    assert_frame_equal(run(df, lambda f: f.select(e.over("g") for e in ALL)), mixed[names])
    lists = run(df, lambda f: f.group_by("g").agg(ALL).sort("g"))
    assert_frame_equal(lists, expected.group_by("g").agg(names).sort("g"))
    late = run(SIX, lambda f: f.with_columns(ALL).filter(pl.col("time") > 5).head(1))
    assert late.row(0) == expected.row(4)[:6]


def test_many_chunks_are_one_cohort(run):
    df = pl.concat([SIX] * 40_000, rechunk=False)
    assert df.n_chunks() == 40_000
    assert set(run(df, lambda f: f.select(ALL[1] / 40_000)).to_series()) == {1, 2, 4, 5, 6}


def test_empty_frames_and_groups(run):
    assert run(SIX.clear(), lambda f: f.with_columns(ALL)).shape == (0, 6)
    late = pl.col("time").filter(pl.col("time") > 4).survacc.risk_set_size()
    lists = run(SIX, lambda f: f.group_by(g=pl.col("time") // 4).agg(late).sort("g"))
    assert lists["risk_set_size"].to_list() == [[], [2, 2], [2, 1]]


@given(follow_ups(), designs("entry", "weight"))
def test_brute_force(df, design):
    expressions = [
        TIME.risk_set_size(**design).over("g"),
        TIME.kaplan_meier(**design).over("g"),
        TIME.at_risk(3, entry=design.get("entry")),
    ]
    oracles = {g: Oracle(df.filter(g=g), **design) for g in "ab"}
    for row in df.with_columns(expressions).iter_rows(named=True):
        oracle, t = oracles[row["g"]], row["time"]
        expected = [oracle.weight @ oracle.at_risk(t), oracle.curves(t)[0]]
        if "weight" in design and row["w"] == 0:
            expected = [None, None]
        assert [row["risk_set_size"], row["kaplan_meier"]] == pytest.approx(expected)
        assert row["at_risk"] == (row.get(design.get("entry"), -1) < 3 <= t)


@given(follow_ups(), st.sampled_from([2, 3.5, 5]), st.sampled_from([0, 2]))
def test_censoring_weights_by_brute_force(df, horizon, landmark):
    options = {"event": "status", "cause": 1, "weight": "w", "landmark": landmark}
    weights = df.with_columns(TIME.censoring_weight(horizon=horizon, **options).over("g"))
    end = landmark + horizon
    for row in weights.iter_rows(named=True):
        oracle = Oracle(df.filter(pl.col("time") > landmark, g=row["g"]), weight="w")
        counts = row["w"] > 0 and row["time"] > landmark and (row["event"] or row["time"] >= end)
        expected = 1 / oracle.curves(min(row["time"], end) - 0.1)[2] if counts else 0
        has_died_out = len(oracle.time) and oracle.curves(end)[0] == 0
        is_defined = (oracle.time >= end).any() or has_died_out
        assert row["censoring_weight"] == (pytest.approx(expected) if is_defined else None)


def test_censoring_weights_give_the_prediction_error():
    df = survacc.simulate.weibull_cohort(200).with_columns(p=(pl.col("x1") / 9 + 0.5))
    loss = ((pl.col("time") <= 0.4) - pl.col("p")) ** 2
    by_hand = df.select((TIME.censoring_weight(horizon=0.4) * loss).mean()).item()
    assert by_hand == pytest.approx(
        df.survacc.prediction_error(risk="p", horizon=0.4)["estimate"][0]
    )


def test_start_stop_rows_and_stacked_landmarks(run):
    df = SIX.with_columns(id=pl.row_index(), entry=0, start=0)
    split = pl.concat(
        [df.with_columns(time=1, event=0), df.with_columns(entry=1)], how="vertical_relaxed"
    )
    weight = TIME.censoring_weight(horizon=6, landmark=0, entry="entry", id="id")
    assert values(split, weight * 8) == pytest.approx([10, 8, 0, 0, 15, 15] + [0] * 6)
    stacked = pl.concat([df, df.filter(pl.col("time") > 3).with_columns(start=3)])
    weight = TIME.censoring_weight(horizon=3, landmark="start", id="id")
    assert list(run(stacked, lambda f: f.select(weight)).to_series()) == [1] * 7 + [0, 1.5, 1.5]


def test_durations_round_off_and_odd_names(run):
    days = SIX.select(pl.duration(days="time").alias("^t$"), pl.col("event").alias("*"))
    expressions = [
        survacc.at_risk("^t$", timedelta(days=5)),
        survacc.risk_set_size("^t$"),
        survacc.kaplan_meier("^t$", event="*"),
        survacc.censoring_weight("^t$", event="*", horizon=timedelta(days=6)),
    ]
    assert_frame_equal(run(days, lambda f: f.select(expressions)), SIX.select(ALL))
    close = pl.DataFrame({"time": [0.3, 1], "entry": [0.0, 0.3], "t": np.full(2, 0.1 + 0.2)})
    assert values(close, TIME.at_risk("t", entry="entry")) == [True, False]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TIME.at_risk([1, 2]), "one time"),
        (lambda: TIME.at_risk(timedelta(days=1)), "timedelta"),
        (lambda: pl.col("time").shift().survacc.at_risk("time"), "'time' has null"),
        (lambda: TIME.kaplan_meier(event=pl.col("event") + 1), "other than 0 and 1"),
        (lambda: TIME.kaplan_meier(id="time"), "`entry=`"),
        (lambda: TIME.censoring_weight(horizon=[1, 2]), "one time"),
        (lambda: TIME.censoring_weight(horizon=1, entry="time"), "`landmark`"),
    ],
)
def test_refusals(run, build, message):
    with pytest.raises(survacc.InputError, match=message):
        run(SIX, lambda f: f.select(build()))
