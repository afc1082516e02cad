"""The incident AUC and its concordances against brute force, and what must not change them."""

import incident_oracle
import numpy as np
import oracle
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from strategies import Call, cohorts

import survacc

METHODS = ["nonparametric", "semiparametric", "smoothed"]
# The spline's search stops within 1e-7 degrees of freedom of a line, or of interpolation.
TOLERANCE = {"smoothed": 2e-6}


def some(draw, **choices):
    """Keywords, each left out about half of the time."""
    drawn = {k: draw(st.none() | st.sampled_from(values)) for k, values in choices.items()}
    return {name: value for name, value in drawn.items() if value is not None}


def design(draw, fixed, names=("entry", "id", "weight")):
    return {name: fixed[name] if name in fixed else draw(st.booleans()) for name in names}


@st.composite
def curve_calls(draw, methods=METHODS, **fixed):
    options = {"risk": "rate", "method": draw(st.sampled_from(methods))}
    options |= some(draw, cause=[1, 2], at=[[3, 0, 2.5, 8, 3, 1, 9], [0.5, 4, 5, 7.5]])
    if draw(st.booleans()):
        options |= some(draw, landmark=[1, 0, 1.5], horizon=[5, 4.5, 6])
    if options["method"] == "smoothed":
        options |= some(draw, knots=[3, 5])
    frame = draw(cohorts(causes="cause" in options, **design(draw, fixed)))
    return Call("incident_auc", frame, options)


@st.composite
def integral_calls(draw, methods=METHODS, **fixed):
    options = {"risk": "rate", "method": draw(st.sampled_from(methods))}
    options |= some(draw, survival_shape=["convex"], survival_knots=[4, 5])
    options |= some(draw, landmark=[1, 0, 1.5], horizon=[5, 4.5, 6])
    if options["method"] == "smoothed":
        options |= some(draw, knots=[3, 5])
    return Call("concordance", draw(cohorts(**design(draw, fixed))), options)


@st.composite
def gonen_heller_calls(draw, **fixed):
    columns = design(draw, fixed, ("entry", "id", "weight", "strata"))
    options = {"risk": "rate", "method": "gonen_heller"}
    options |= {"landmark": 1.5} if columns["entry"] else some(draw, landmark=[2, 0])
    return Call("concordance", draw(cohorts(**columns)), options)


def timed_calls(methods=METHODS, **fixed):
    return curve_calls(methods, **fixed) | integral_calls(methods, **fixed)


def calls(**fixed):
    return timed_calls(**fixed) | gonen_heller_calls(**fixed)


def close(values, call):
    return pytest.approx(list(values), abs=TOLERANCE.get(call.options["method"], 1e-10))


def assert_nulls_are_explained(result):
    notes = result.filter(pl.col("estimate").is_null())["note"]
    assert notes.null_count() == 0
    assert "the estimate is not finite" not in notes


def assert_same(left, right, exclude=()):
    assert_frame_equal(left.drop(exclude), right.drop(exclude), abs_tol=2e-6, rel_tol=0)


@pytest.mark.parametrize("method", METHODS)
@given(data=st.data())
def test_incident_auc(method, data):
    call = data.draw(curve_calls([method]))
    result = call.result()
    assert_nulls_are_explained(result)
    if {"weight", "id"} & set(call.frame.columns):
        assert result["std_error"].null_count() == len(result)
    found = result["time", "estimate", "std_error"].to_dict(as_series=False)
    expected = [
        dict(zip(found, (close(c, call) for c in zip(*curve, strict=True)), strict=True))
        | ({"std_error": found["std_error"]} if {"weight", "id"} & set(call.frame.columns) else {})
        for curve in incident_oracle.incident_aucs(call.frame.to_dicts(), **call.options)
    ]
    assert found in expected


@pytest.mark.parametrize("method", METHODS)
@given(data=st.data())
def test_integrated_concordance(method, data):
    call = data.draw(integral_calls([method]))
    result = call.result()
    assert_nulls_are_explained(result)
    expected = incident_oracle.integrated_concordances(call.frame.to_dicts(), **call.options)
    assert result["estimate"].to_list() in [close([value], call) for value in expected]


@given(gonen_heller_calls())
def test_gonen_heller_and_its_standard_error(call):
    def estimator(rows):
        return incident_oracle.concordance(rows, **call.options)

    result, rows = call.result(), call.frame.to_dicts()
    assert_nulls_are_explained(result)
    assert result["estimate"].to_list() == close([estimator(rows)], call)
    # Two subjects make one pair, which is too few for a standard error.
    if estimator(rows) is not None and not result["note"].str.contains("at least two").any():
        assert result["std_error"].to_list() == close(
            [oracle.standard_error(estimator, rows)], call
        )


@given(calls())
def test_groups_are_as_if_passed_alone(call):
    parts = call.frame.sort("site", maintain_order=True).partition_by("site", maintain_order=True)
    together = call.but(by="site").result().sort("site", maintain_order=True)
    alone = pl.concat(call.result(part) for part in parts)
    # This suspicion is about the whole frame.
    note = pl.col("note").str.replace("(; )?no row is censored[^;]*", "").str.strip_prefix("; ")
    note = note.replace("", None)
    assert_same(together.drop("site").with_columns(note), alone.with_columns(note))


@given(calls(), st.sampled_from([1e-7, 0.1, 3e7]))
def test_row_order_and_the_unit_of_time_change_nothing(call, unit):
    times = pl.selectors.by_name("time", "entry", require_all=False).as_expr()
    given_times = {
        name: np.multiply(value, unit).tolist()
        for name, value in call.options.items()
        if name in ("at", "landmark", "horizon")
    }
    moved = call.but(**given_times).result(call.frame.reverse().with_columns(times * unit))
    in_time = pl.selectors.by_name("time", "landmark", "horizon", require_all=False).as_expr()
    note = pl.col("note").str.replace("ends at [^,]*", "ends")
    assert_same(moved.with_columns(in_time / unit, note), call.result().with_columns(note))


@given(timed_calls(["nonparametric", "smoothed"]))
def test_rank_methods_read_the_order_of_scores_alone(call):
    plain = call.result()
    assert_same(call.result(call.frame.with_columns(pl.col("rate") ** 3 - 9)), plain)
    options = {k: v for k, v in call.options.items() if k != "risk"}
    as_survival = Call(call.verb, call.frame, options | {"survival": (-pl.col("rate")).exp()})
    assert_same(as_survival.result(), plain)
    negated = call.but(risk=-pl.col("rate")).result()
    assert (1 - negated["estimate"]).to_list() == close(plain["estimate"], call)


@given(calls())
def test_a_constant_score_gives_a_half(call):
    estimates = call.result(call.frame.with_columns(rate=3.7))["estimate"].drop_nulls()
    assume(len(estimates))
    assert estimates.to_list() == pytest.approx([0.5] * len(estimates), abs=1e-11)


@given(timed_calls(weight=True, id=False))
def test_a_weight_is_so_many_copies(call):
    frame = call.frame.with_columns(pl.col("weight").ceil().cast(int))
    copies = frame[np.repeat(np.arange(len(frame)), frame["weight"])].drop("weight")
    # Among few times the spline learns its noise from the cases, and copies would seem to agree.
    assume(len(copies) and call.options["method"] != "smoothed")
    assume("cause" not in call.options or 0 in copies["event"])  # or the copies draw a note
    plain = call.but(confidence=None, censoring="independent")
    assert_same(plain.on(copies).result(), plain.result(frame), exclude=["n", "n_events"])


@given(calls(entry=True, id=True), st.sampled_from([1, 2, 2.5, 4, 6.25]), st.booleans())
def test_splitting_rows_changes_nothing(call, cut, resampled):
    spans = (pl.col("entry") < cut) & (cut < pl.col("time"))
    before = call.frame.filter(spans).with_columns(time=pl.lit(cut, float), event=pl.lit(0, int))
    after = call.frame.with_columns(entry=pl.when(spans).then(cut).otherwise("entry"))
    call = call.but(bootstrap=4) if resampled else call
    assert_same(call.result(pl.concat([after, before])), call.result())


@pytest.mark.parametrize("spread", [1, 60, 5000])
@pytest.mark.parametrize("late", [False, True])
def test_scores_of_any_spread_in_a_cohort_of_several_blocks(spread, late):
    rng = np.random.default_rng(spread)
    time, score = rng.integers(1, 400, 2600), (rng.normal(size=2600) * 300).round() / 300 * spread
    entry = time * rng.random(2600) * late
    event, weight = rng.random(2600) < 0.6, rng.lognormal(size=2600)
    frame = pl.DataFrame({"time": time, "event": event, "x": score, "w": weight, "entry": entry})
    credit = (np.sign(score[:, None] - score) + 1) / 2
    options = {"risk": "x", "weight": "w", "entry": "entry" if late else None}
    result = frame.survacc.incident_auc(method="semiparametric", **options).gather_every(15)
    for t, estimate in result["time", "estimate"].rows():
        at_risk = (entry < t) & (t <= time)
        cases = weight * np.exp(np.where(at_risk, score - score[at_risk].max(), -np.inf))
        controls = weight * (at_risk & ~(event & (time == t)))
        expected = cases @ credit @ controls / cases.sum() / controls.sum()
        assert estimate == pytest.approx(expected, abs=1e-11)
    if not late:
        pairs = np.triu(np.outer(weight, weight), 1)
        expected = np.sum(pairs / (1 + np.exp(-abs(score[:, None] - score)))) / pairs.sum()
        result = frame.survacc.concordance(method="gonen_heller", **options)
        assert result["estimate"].item() == pytest.approx(expected, abs=1e-11)


def test_a_large_cohort_finds_the_true_values_whole_and_in_groups():
    frame = survacc.simulate.weibull_cohort(120_000).with_columns(part=pl.int_range(pl.len()) % 3)
    times = [0.1, 0.25, 0.5, 0.75]
    for method in ("smoothed", "semiparametric"):
        options = {"risk": "score", "method": method, "at": times}
        truth = [survacc.simulate.true_incident_auc(t) for t in times]
        found = frame.survacc.incident_auc(**options)["estimate"]
        assert found.to_list() == pytest.approx(truth, abs=0.01)
        alone = [part.survacc.incident_auc(**options) for part in frame.partition_by("part")]
        assert_same(frame.survacc.incident_auc(by="part", **options).drop("part"), pl.concat(alone))
    for method in METHODS:
        found = frame.survacc.concordance(risk="score", method=method)["estimate"].item()
        assert found == pytest.approx(survacc.simulate.true_concordance(1), abs=0.003)
    found = frame.survacc.concordance(risk="score", method="gonen_heller").row(0, named=True)
    assert (
        abs(found["estimate"] - survacc.simulate.true_concordance(np.inf)) < 3 * found["std_error"]
    )
