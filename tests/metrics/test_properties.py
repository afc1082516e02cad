"""What must hold of every metric, whatever the cohort."""

from datetime import timedelta
from itertools import product

import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from strategies import Curve, calls, cohorts, rank_calls, window_calls

import survacc

RESAMPLING = st.sampled_from([{}, {}, {"bootstrap": 6, "seed": 3}])
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


def assert_same(left, right):
    assert_frame_equal(left, right, rel_tol=1e-9, abs_tol=1e-10)


def with_prediction(call, expression):
    return call.on(call.frame.with_columns(p=expression))


@given(rank_calls(curve=False))
def test_reversing_a_score_gives_the_complement(call):
    value = call.estimate()
    reverse = with_prediction(call, 1 - pl.col("p")).estimate()
    assert reverse == (None if value is None else pytest.approx(1 - value, abs=1e-12))


@given(rank_calls(curve=False))
def test_an_increasing_transform_changes_nothing(call):
    assert_same(with_prediction(call, pl.col("p") ** 9 * 1e-200).result(), call.result())


@given(rank_calls(curve=False))
def test_a_constant_score_gives_one_half_for_certain(call):
    assume(call.expected() is not None)
    row = with_prediction(call, 0.3).result().row(0, named=True)
    assert (row["estimate"], row["std_error"] or 0) == pytest.approx((0.5, 0), abs=1e-12)


@given(
    window_calls("prediction_error", loss="squared", scaled=False, censoring=False),
    st.sampled_from([pl.col("p"), pl.col("p").round(), pl.col("event").sign(), 0, 1]),
)
def test_squared_error_lies_between_zero_and_one(call, prediction):
    assume(call.expected() is not None)
    assert 0 <= with_prediction(call, prediction).estimate() <= 1


@given(calls(), RESAMPLING, st.integers(0, 100))
def test_row_order_changes_nothing(call, resampling, seed):
    call = call.but(**resampling)
    assert_same(call.result(call.frame.sample(fraction=1, shuffle=True, seed=seed)), call.result())


def in_unit(call, column, number, back):
    """The call with its time columns and time arguments converted. Curves convert theirs back."""
    times = [name for name in ("time", "entry") if name in call.frame.columns]
    options = {}
    for name, value in call.options.items():
        if isinstance(value, Curve):
            options[name] = lambda t, curve=value: curve.lazy(back(t))
        elif name in ("horizon", "landmark"):
            options[name] = [*map(number, value)] if isinstance(value, list) else number(value)
    return call.on(call.frame.with_columns(column(pl.col(t)).alias(t) for t in times)).but(
        **options
    )


UNITS = {
    # A user's step function would meet round-off at its steps too, hence the nudge.
    "tenths": (lambda c: c * 0.1, lambda t: t / 10, lambda t: t * (10 + 1e-13)),
    "tiny": (lambda c: c * 1e-12, lambda t: t * 1e-12, lambda t: t * (1e12 + 0.01)),
    "huge": (
        lambda c: (c * 2e15).cast(pl.Int64),
        lambda t: t * 2e15,
        lambda t: t / 2e15 * (1 + 1e-14),
    ),
    "bytes": (lambda c: (c * 20).cast(pl.UInt8), lambda t: t * 20, lambda t: t / 20 * (1 + 1e-14)),
    "decimal": (
        lambda c: (c / 10).cast(pl.Decimal(9, 2)),
        lambda t: t / 10,
        lambda t: t * 10 * (1 + 1e-14),
    ),
    "days": (
        lambda c: pl.duration(days=c.cast(pl.Int64), time_unit="ms"),
        lambda t: timedelta(days=t),
        lambda t: t.dt.total_microseconds() / 86_400e6 * (1 + 1e-14),
    ),
}


@given(calls(), st.sampled_from(list(UNITS)), RESAMPLING)
def test_the_unit_and_type_of_time_change_nothing(call, unit, resampling):
    call = call.but(**resampling)
    converted = in_unit(call, *UNITS[unit]).result().drop("landmark", "horizon")
    assert_same(converted, call.result().drop("landmark", "horizon"))


@given(calls())
def test_float32_times_keep_their_ties_with_the_window(call):
    narrow = in_unit(call, lambda c: (c * 0.7).cast(pl.Float32), lambda t: t * 0.7, _from_float32)
    found, expected = (each.result().select("estimate", "n", "n_events") for each in (narrow, call))
    assert_frame_equal(found, expected, rel_tol=1e-4, abs_tol=1e-5)


def _from_float32(time):
    return time / 0.7 * (1 + 1e-13)


@given(calls(weight=True, id=False))
def test_weight_k_gives_the_estimate_of_k_copies(call):
    # Copies of one row would pair with each other.
    assume((call.verb, call.options["method"]) != ("auc", "imputed"))
    whole = call.frame.with_columns(pl.col("weight").ceil().cast(pl.Int64))
    copies = whole.select(
        pl.exclude("weight").gather(pl.row_index().repeat_by("weight").explode(empty_as_null=False))
    )
    assert call.on(copies).estimate() == pytest.approx(call.on(whole).estimate(), abs=1e-11)


@given(calls(weight=True), st.sampled_from([1e-9, 1e12]), RESAMPLING)
def test_the_scale_of_weights_and_rows_without_weight_change_nothing(call, factor, resampling):
    call = call.but(**resampling)
    scaled = call.frame.filter(pl.col("weight") > 0).with_columns(pl.col("weight") * factor)
    assert_same(call.result(scaled), call.result())


@given(calls(entry=True, id=True), st.sampled_from([2, 1, 1.5, 3, 3.25, 6]), RESAMPLING)
def test_splitting_rows_changes_nothing(call, cut, resampling):
    call, spans = call.but(**resampling), (pl.col("entry") < cut) & (cut < pl.col("time"))
    before = call.frame.filter(spans).with_columns(time=cut, event=0).cast(call.frame.schema)
    after = call.frame.with_columns(entry=pl.when(spans).then(cut).otherwise("entry"))
    assert_same(call.result(pl.concat([after, before])), call.result())


@given(calls(), RESAMPLING)
def test_by_equals_separate_calls(call, resampling):
    call = call.but(**{call.side: {"a": call.options[call.side], "b": call.rival}}, **resampling)
    call = call.but(reference="b")
    separate = [
        call.result(rows).select(pl.lit(site).alias("site"), pl.all())
        for (site,), rows in call.frame.sort("site").group_by("site", maintain_order=True)
    ]
    assert_same(call.but(by="site").result(), pl.concat(separate))


@given(calls(integrated=False, curve=True, causes=False), RESAMPLING)
def test_lists_equal_separate_calls_in_the_order_given(call, resampling):
    assume(call.options.get("survival_after_censoring") != "q")
    predictions = {"z": call.options[call.side], "a": call.rival}
    landmarks, horizons, call = [2, 0], [7, 3], call.but(**resampling)
    together = call.but(**{call.side: predictions}, landmark=landmarks, horizon=horizons).result()
    separate = [
        call.but(**{call.side: {name: predictions[name]}}, landmark=start, horizon=length).result()
        for name, start, length in product(predictions, landmarks, horizons)
    ]
    # Which of several rows that tie in time a resample draws depends on all that is asked of them.
    drawn = ["std_error", "conf_low", "conf_high", "note"] if "id" not in call.frame else []
    drawn = drawn if resampling else []
    assert_same(together.drop(drawn), pl.concat(separate).drop(drawn))


@given(calls(landmark=True, id=False) | calls(landmark=True, id=True, entry=True), RESAMPLING)
def test_stacked_landmarks_equal_separate_calls(call, resampling):
    call, landmarks = call.but(**resampling), [0.0, 1.5, 3.0]
    stacked = call.frame.join(pl.DataFrame({"start": landmarks[::-1]}), how="cross")
    separate = pl.concat(call.but(landmark=start, by="site").result() for start in landmarks)
    result = call.but(landmark="start", by="site").result(stacked)
    assert_same(result, separate.sort("site", maintain_order=True))


@given(calls(), RESAMPLING, st.sampled_from([None, "site"]))
def test_lazy_equals_eager(run, call, resampling, by):
    call = call.but(by=by, **resampling)
    assert_frame_equal(run(call.frame, call.result), call.result(), check_exact=True)


@given(calls())
def test_expressions_equal_by(run, call):
    metric = getattr(pl.col("time").survacc, call.verb)(**call.keywords).alias("estimate")
    expected = call.but(by="site", confidence=None).result().select("site", "estimate")
    assert_same(run(call.frame, lambda f: f.group_by("site").agg(metric).sort("site")), expected)
    spread = run(call.frame, lambda f: f.select("site", metric.over("site")))
    assert_same(spread, call.frame.select("site").join(expected, "site", maintain_order="left"))
    assert run(call.frame, lambda f: f.select(metric)).item() == pytest.approx(call.estimate())


@given(cohorts(), st.sampled_from(["ipcw", "model", "imputed"]), st.sampled_from([2, 4.5]))
def test_without_censoring_every_weighting_gives_the_ordinary_metrics(frame, method, horizon):
    frame = frame.with_columns(event=1, case=pl.col("time") <= horizon)
    cases, controls = (frame.filter(pl.col("case") == side)["p"] for side in (True, False))
    assume(len(cases) and len(controls))
    after = None if method == "ipcw" else "q"
    options = {"risk": "p", "horizon": horizon, "method": method, "survival_after_censoring": after}
    credits = [(a > b) + (a == b) / 2 for a in cases for b in controls]
    brier = ((frame["case"].cast(pl.Float64) - frame["p"]) ** 2).mean()
    assert survacc.auc(frame, **options)["estimate"][0] == pytest.approx(
        sum(credits) / len(credits)
    )
    assert survacc.prediction_error(frame, **options)["estimate"][0] == pytest.approx(brier)


@given(calls(), st.permutations(range(13)))
def test_any_column_name_works(call, order):
    odd = ["^a$", "*", "0", "1", "", "group", "risk", "literal", "a b", "^.*$", "time", "len", "é"]
    call, kept = call.but(by="site"), {"rate", "shape", "stay"}  # the curves name these themselves
    names = dict(zip(sorted(set(call.frame.columns) - kept), (odd[k] for k in order), strict=False))
    renamed = pl.DataFrame({names.get(series.name, series.name): series for series in call.frame})
    keywords = {"time": "time", "event": "event"} | call.keywords
    keywords = {k: names.get(v, v) if isinstance(v, str) else v for k, v in keywords.items()}
    for frame in (renamed, renamed.lazy()):
        result = getattr(survacc, call.verb)(frame, **keywords).lazy().collect()
        assert result.columns[0] == names["site"]
        assert result[:, 2:].equals(call.result()[:, 2:])
