from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from curve_oracle import designs, follow_ups
from hypothesis import given
from hypothesis import strategies as st
from known_truth import population
from polars.testing import assert_frame_equal

import survacc

UNIFORM = pl.DataFrame({"time": range(1, 101), "event": True})
SHAPES = st.sampled_from(["decreasing", "convex"])


@pytest.mark.parametrize("shape", ["decreasing", "convex"])
def test_a_straight_curve_is_kept_and_not_extended(run, shape):
    table = run(UNIFORM, lambda f: f.survacc.smooth_survival(shape=shape, at=[60, 101, 0, 25.5]))
    assert table.columns == ["time", "survival", "density"]
    assert table["survival"].to_list() == pytest.approx([0.4, 0, 1, 0.745], abs=1e-5)
    assert table["density"].to_list() == pytest.approx([0.01, 0, 0.01, 0.01], abs=1e-5)
    unfinished = UNIFORM.with_columns(event=pl.col("time") < 100)
    assert run(unfinished, lambda f: f.survacc.smooth_survival(at=101)).row(0) == (101, None, None)


@pytest.mark.parametrize(("knots", "last"), [(10, 1), (20, 1.5)])
def test_recovers_a_weibull_curve_under_censoring(knots, last):
    """The density in a long, thin tail takes more knots than the rest."""
    rng, at = np.random.default_rng(1), np.array([0.25, 0.5, 0.75, last])
    event, censoring = rng.weibull(2, 50_000), rng.uniform(0, 3, 50_000)
    df = pl.DataFrame({"time": np.minimum(event, censoring), "event": event < censoring})
    table = df.survacc.smooth_survival(at=at, knots=knots)
    assert table["survival"].to_numpy() == pytest.approx(np.exp(-(at**2)), abs=0.008)
    assert table["density"].to_numpy() == pytest.approx(2 * at * np.exp(-(at**2)), abs=0.025)


def test_the_curve_starts_at_the_first_entry():
    ages = UNIFORM.with_columns(pl.col("time") + 50, entry=50)
    table = ages.survacc.smooth_survival(entry="entry", shape="convex", at=[10, 75])
    assert table.drop("time").to_numpy() == pytest.approx(np.array([[1, 0], [0.75, 0.01]]), 1e-4)


@given(follow_ups(), designs("entry", "weight"), SHAPES)
def test_each_group_has_its_own_survival_curve(df, design, shape):
    together = df.survacc.smooth_survival(by="g", shape=shape, **design)
    for g in set(df["g"]):
        alone = df.filter(g=g).survacc.smooth_survival(shape=shape, **design)
        assert_frame_equal(together.filter(g=g).drop("g"), alone)
        assert alone["time"].equals(df.filter(g=g).survacc.risk_sets(**design)["time"])
        assert (np.diff(alone["survival"].to_numpy(), prepend=1, append=0) < 1e-12).all()
        assert (alone["density"].to_numpy() >= 0).all()


def test_splitting_rows_and_copies_as_weights_change_nothing():
    df = survacc.simulate.weibull_cohort(80).select("time", "event", id=pl.row_index(), entry=0.0)
    df = df.with_columns(k=pl.col("id") % 3)
    halves = pl.concat(
        [
            df.with_columns(pl.col("time") / 2, pl.col("event") & False),
            df.with_columns(entry=pl.col("time") / 2),
        ]
    )
    copies = df.select(pl.all().repeat_by("k").explode(empty_as_null=False))
    weighted = halves.survacc.smooth_survival(entry="entry", id="id", weight="k")
    assert_frame_equal(weighted, copies.survacc.smooth_survival())


def test_durations_give_a_density_per_second(run):
    minutes = UNIFORM.with_columns(time=pl.duration(minutes="time"))
    table = run(minutes, lambda f: f.survacc.smooth_survival(at=timedelta(minutes=30)))
    assert table["time"][0] == timedelta(minutes=30)
    assert table.row(0)[1:] == pytest.approx((0.7, 0.01 / 60), rel=1e-4)


def test_degenerate_cohorts(run):
    def smooth(frame):
        return run(frame, lambda f: f.survacc.smooth_survival(at=0)).row(0)[1:]

    assert smooth(UNIFORM.with_columns(event=False)) == pytest.approx((1, 0))
    assert smooth(UNIFORM.with_columns(time=0)) == (None, None)
    assert smooth(UNIFORM.clear()) == (None, None)


@pytest.mark.parametrize("options", [{"shape": "concave"}, {"knots": 3}, {"id": "time"}])
def test_refusals(options):
    with pytest.raises(survacc.InputError, match=f"`{next(iter(options))}`"):
        UNIFORM.lazy().survacc.smooth_survival(**options)


@pytest.mark.parametrize("steps", [10, 100])
@pytest.mark.parametrize("hazards", ["proportional", "crossing"])
def test_a_long_tail_of_tied_times_does_not_draw_the_knots(hazards, steps):
    cohort = population(hazards).with_columns((pl.col("time") * steps).ceil() / steps)
    at = [0.1, 0.3, 1, 3, 10]
    smooth, plain = cohort.survacc.smooth_survival(at=at), cohort.survacc.risk_sets(at=at)
    assert (smooth["survival"] - plain["survival"]).abs().max() < 0.01
    tally = cohort.group_by("time", "event").len()
    assert_frame_equal(tally.survacc.smooth_survival(at=at, count="len"), smooth)
