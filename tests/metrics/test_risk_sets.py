from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from curve_oracle import Oracle, designs, follow_ups
from hypothesis import example, given
from hypothesis import strategies as st
from paths import DATA
from polars.testing import assert_frame_equal
from scipy.stats import binomtest

import survacc

COHORT = pl.read_csv(DATA / "cohort.csv", infer_schema_length=None)
SIX = pl.DataFrame({"time": [5, 2, 3, 5, 8, 10], "event": [1, 1, 0, 0, 1, 0]})
CAUSE = {"event": "status", "cause": 1}


def test_by_hand(run):
    table = run(SIX, lambda f: f.survacc.risk_sets())
    survival = np.array([5 / 6, 5 / 6, 5 / 8, 5 / 16, 5 / 16])
    expected = {
        "time": [2, 3, 5, 8, 10],
        "n_at_risk": [6, 5, 4, 2, 1],
        "n_events": [1, 0, 1, 1, 0],
        "n_censored": [0, 1, 1, 0, 1],
        "survival": survival,
        "std_error": survival * np.cumsum([1 / 30, 0, 1 / 12, 1 / 2, 0]) ** 0.5,
        "censoring_survival": [1, 4 / 5, 8 / 15, 8 / 15, 0],
    }
    assert set(table.columns) == {*expected, "conf_low", "conf_high"}
    for name, values in expected.items():
        assert table[name].to_list() == pytest.approx(list(values)), name


def test_given_times_keep_their_order_and_stop_with_follow_up(run):
    table = run(SIX, lambda f: f.survacc.risk_sets(at=[11, 0, 6, 10, 6]))
    assert table["time"].to_list() == [11, 0, 6, 10, 6]
    assert table["n_at_risk"].to_list() == [0, 6, 2, 1, 2]
    assert table["n_events"].to_list() == [0, 0, 2, 1, 2]
    assert table["survival"].to_list() == pytest.approx([None, 1, 5 / 8, 5 / 16, 5 / 8])
    assert table.row(0)[4:] == (None,) * 5
    assert table.row(1)[4:] == pytest.approx((1, 0, 1, 6 / (6 + 1.959963984540054**2), 1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {},
            {
                "conf_low": [0.6770078894, 0.39411902409, 0.25409032248],
                "conf_high": [0.77042227664, 0.50687168384, 0.36995601139],
            },
        ),
        (
            {"weight": "w", "id": pl.col("id") % 37},
            {
                "n_at_risk": [538.46, 258.97, 125.4],
                "std_error": [0.021221075912, 0.017670775603, 0.027169186192],
            },
        ),
        (
            {"weight": "w", "entry": "entry", **CAUSE},
            {
                "n_at_risk": [417.66, 233.76, 116.37],
                "n_censored": [163.91, 108.97, 60.95],
                "survival": [0.63663716935, 0.37396516287, 0.24352932979],
                "std_error": [0.03207459233, 0.031191055523, 0.02883898087],
                "incidence": [0.26484903281, 0.43737999413, 0.52245535202],
                "incidence_std_error": [0.029995002746, 0.032455538764, 0.033500529566],
                "incidence_low": [0.20800616563, 0.3730793611, 0.45480804981],
                "incidence_high": [0.32492044066, 0.4997805336, 0.58569502026],
            },
        ),
    ],
)
def test_r_survival(run, options, expected):
    """`summary(survfit(..., conf.type = "log-log"), times = ...)` of survival 3.8-12."""
    table = run(COHORT, lambda f: f.survacc.risk_sets(at=[0.3, 0.6, 0.9], **options))
    for name, values in expected.items():
        assert table[name].to_list() == pytest.approx(values, rel=1e-9), name


@given(follow_ups(), designs("entry", "id", "weight"), st.sampled_from([None, [0, 1, 2.5, 4, 9]]))
def test_brute_force(df, design, at):
    table, oracle = df.survacc.risk_sets(at=at, **design, **CAUSE), Oracle(df, **design)
    assert table["time"].to_list() == (at or list(oracle.times))
    previous = -1
    for row in table.iter_rows(named=True):
        t = row["time"]
        ends, previous = (previous < oracle.time) & (oracle.time <= t), t
        kinds = [oracle.status == 1, oracle.status == 2, oracle.censored]
        counts = [row[f"n_{name}"] for name in ("at_risk", "events", "competing", "censored")]
        assert counts == pytest.approx(np.vstack([oracle.at_risk(t), kinds & ends]) @ oracle.weight)
        curves = [row["survival"], row["incidence"], row["censoring_survival"]]
        if not (oracle.time >= t).any() and oracle.censored[oracle.time == oracle.time.max()].any():
            assert curves == [None] * 3
            continue
        assert curves == pytest.approx(oracle.curves(t))
        variances = np.square([row["std_error"], row["incidence_std_error"]])
        assert variances == pytest.approx(oracle.std_errors(t)[:2] ** 2, rel=1e-9, abs=1e-13)
        if row["conf_low"] is None:  # about one cluster
            assert "id" in design
            continue
        assert 0 <= row["conf_low"] <= row["survival"] <= row["conf_high"] <= 1
        assert 0 <= row["incidence_low"] <= row["incidence"] <= row["incidence_high"] <= 1


@given(follow_ups(), st.sampled_from([1, 1.5, 2, 3, 4.5]))
def test_splitting_rows_changes_nothing(df, cut):
    df = df.cast({"entry": float, "time": float})
    spans = (pl.col("entry") < cut) & (cut < pl.col("time"))
    early = df.filter(spans).with_columns(time=float(cut), status=pl.col("status") * 0)
    split = pl.concat([early, df.with_columns(entry=pl.when(spans).then(cut).otherwise("entry"))])
    whole, parts = (
        frame.survacc.risk_sets(entry="entry", id="id", weight="w", **CAUSE)
        for frame in (df, split)
    )
    assert_frame_equal(whole, parts, rel_tol=1e-6, abs_tol=1e-7)


@given(follow_ups(), designs("entry", "id", "weight"), st.sampled_from([None, [4, 0, 2.5, 20]]))
def test_by_equals_separate_calls(df, design, at):
    options = {"at": at, **design, **CAUSE}
    together = df.survacc.risk_sets(by="g", **options)
    parts = [df.filter(g=g).survacc.risk_sets(**options) for g in sorted(set(df["g"]))]
    assert_frame_equal(together.drop("g"), pl.concat(parts), check_exact=True)
    assert together["g"].is_sorted()


@given(st.integers(2, 60))
@example(49)
def test_a_curve_that_runs_out_is_exactly_certain(n):
    df = pl.select(time=pl.int_range(n), status=1).with_columns(w=0.1 + pl.col("time") / 7)
    last = df.survacc.risk_sets(weight="w", **CAUSE).tail(1)
    assert last["survival", "std_error", "conf_low"].row(0) == (0, 0, 0)
    assert last["incidence", "incidence_std_error", "incidence_high"].row(0) == (1, 0, 1)
    assert 0 < last["conf_high"].item() == pytest.approx(1 - last["incidence_low"].item())


@pytest.mark.parametrize("scale", [1e-70, 1e70])
def test_the_unit_of_weights_changes_nothing(scale):
    plain, scaled = (
        COHORT.survacc.risk_sets(weight=pl.col("w") * k, **CAUSE).drop("^n_.*$") for k in (1, scale)
    )
    assert_frame_equal(plain, scaled, rel_tol=1e-10, abs_tol=0)


def test_a_huge_weight_that_comes_and_goes_leaves_no_trace():
    df = COHORT.head(30).select("time", "status", "w", entry=0.0)
    start = df["time"].min() / 2
    huge = pl.DataFrame([(start, 0, 1e7 / 3, start / 2)], df.schema, orient="row")
    plain, disturbed = (
        frame.survacc.risk_sets(entry="entry", weight="w", at=[0.3, 0.6], **CAUSE).drop(
            "^.*cens.*$"
        )
        for frame in (df, pl.concat([df, huge]))
    )
    assert_frame_equal(plain, disturbed, rel_tol=1e-10, abs_tol=0)


def test_intervals_cover_under_delayed_entry_weights_and_causes():
    rng, n, cohorts = np.random.default_rng(0), 300, 1000
    size = n * cohorts
    event, censoring = rng.exponential(1, size), rng.exponential(2, size)
    df = pl.DataFrame(
        {
            "g": np.arange(size) // n,
            "entry": np.maximum(rng.uniform(-0.5, 0.5, size), 0),
            "time": np.minimum(event, censoring),
            "status": (event < censoring) * rng.integers(1, 3, size),
            "w": rng.choice([1, 3], size),
        }
    ).filter(pl.col("entry") < pl.col("time"))
    table = df.survacc.risk_sets(at=0.7, by="g", entry="entry", weight="w", **CAUSE)
    for name, truth in [("conf", np.exp(-0.7)), ("incidence", -np.expm1(-0.7) / 2)]:
        covered = ((table[f"{name}_low"] < truth) & (table[f"{name}_high"] > truth)).sum()
        assert binomtest(covered, cohorts, 0.95).pvalue > 0.01


def test_durations_and_round_off(run):
    days = SIX.with_columns(time=pl.duration(days="time", time_unit="ms"))
    table = run(days, lambda f: f.survacc.risk_sets(at=timedelta(days=5)))
    assert (*table.row(0)[:4], table["survival"].item()) == (timedelta(days=5), 4, 2, 2, 5 / 8)
    for dtype in (pl.Float32, pl.Float64):
        tenths = SIX.with_columns((pl.col("time") * 0.1).cast(dtype))
        table = run(tenths, lambda f: f.survacc.risk_sets(at=[0.3, 0.8]))
        assert table.select("n_at_risk", "n_censored").rows() == [(5, 1), (2, 1)]


@pytest.mark.parametrize("options", [{}, {"by": "site"}, {"at": [1], "by": "site"}, {"id": "id"}])
def test_no_rows(run, options):
    table = run(COHORT.clear(), lambda f: f.survacc.risk_sets(**options))
    assert table.is_empty()
    assert table.schema == COHORT.survacc.risk_sets(**options).schema


def test_without_confidence_the_columns_are_null(run):
    table = run(COHORT, lambda f: f.survacc.risk_sets(confidence=None, **CAUSE))
    full, uncertain = COHORT.survacc.risk_sets(**CAUSE), pl.selectors.matches("error|low|high")
    assert_frame_equal(table, full.with_columns(uncertain * None))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": "status"}, "'status'.*cause="),
        ({"at": -1}, "`at`"),
        ({"at": timedelta(days=1)}, "`at` is a timedelta"),
        ({"confidence": 95}, "`confidence`"),
        ({"by": pl.col("site").alias("survival")}, "alias"),
        ({"time": "days"}, "no column 'days'"),
        ({"entry": "entry", "id": "site"}, "overlapping"),
    ],
)
def test_refusals(run, options, message):
    with pytest.raises(survacc.InputError, match=message):
        run(COHORT, lambda f: f.survacc.risk_sets(**options))
