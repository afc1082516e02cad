import pickle
from datetime import timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from paths import DATA

import survacc
from survacc import InputError

COHORT = pl.read_csv(DATA / "cohort.csv")
X2 = pl.col("x2")
STEPS = pl.DataFrame(
    {"time": [0.1, 0.3, 0.7, 0.2, 0.4], "event": [1, 1, 0, 1, 0], "g": [1, 1, 1, 2, 2]}
)


def hazard(frame, model, time, run):
    result = run(frame, lambda f: f.with_columns(-model.survival(time).log()))
    return result["survival"].to_list()


def test_summary():
    model = COHORT.survacc.cox("x1 + x2 + x3", time="week")
    assert str(model).splitlines()[:5] == [
        "Cox model: x1 + x2 + x3",
        f"{len(COHORT)} rows, {COHORT['event'].sum()} events, Efron ties",
        "",
        "term  estimate  std. error  hazard ratio      95% interval        p",
        "x1       1.172     0.08356         3.229    2.741 to 3.804  <0.0001",
    ]
    quick = COHORT.survacc.cox("x1", strata="site", penalty=2, confidence=None)
    assert "3 strata (site), ridge penalty 2" in str(quick)
    assert quick.coefficients.select("std_error", "conf_low", "p_value").row(0) == (None,) * 3


def test_the_printed_coefficients_show_both_intervals_whole():
    table = COHORT.survacc.cox("x1 + x2").coefficients
    assert_allclose(table[:, -3:], np.exp(table["estimate", "conf_low", "conf_high"].to_numpy()))
    with pl.Config(tbl_width_chars=200):
        assert [name for name in table.columns if name not in str(table)] == ["std_error"]


def test_intervals_and_p_values_are_walds():
    row = COHORT.survacc.cox("site", confidence=0.5).coefficients.row(0, named=True)
    assert row["conf_high"] - row["estimate"] == pytest.approx(0.67448975 * row["std_error"])
    wide = COHORT.survacc.cox("site", confidence=1 - row["p_value"]).coefficients
    assert min(abs(wide["conf_low"][0]), abs(wide["conf_high"][0])) < 1e-12


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_curve_steps_at_events_and_stops_with_follow_up(run, dtype):
    model = STEPS[:3].cast({"time": dtype}).survacc.cox("1")
    at = pl.DataFrame({"t": [0.0, 0.0999, 0.1, 0.7 - 0.4, 0.1 * 7, 0.7001, None]})
    expected = [0, 0, 1 / 3, 5 / 6, 5 / 6, None, None]
    for frame in (at, at.cast(pl.Float32)):
        assert hazard(frame, model, pl.col("t"), run) == pytest.approx(expected)
    assert hazard(at, model, 0.3, run) == pytest.approx([5 / 6] * 7)
    assert model.survival.last_time == pytest.approx(0.7)


def test_curve_can_be_read_just_before_a_step(run):
    model = STEPS[:3].survacc.cox("1")
    assert hazard(STEPS[:1], model, pl.col("time") * (1 - 3e-10), run) == [0]


def test_each_stratum_has_its_own_steps_and_end(run):
    model = STEPS.survacc.cox("1", strata="g")
    new = pl.DataFrame({"g": [2.0, 1.0, None, 2.0]})
    assert hazard(new, model, 0.3, run) == pytest.approx([1 / 2, 5 / 6, None, 1 / 2])
    assert hazard(new, model, 0.5, run) == pytest.approx([None, 5 / 6, None, None])
    with pytest.raises(InputError, match="stratum g = 3"):
        hazard(pl.DataFrame({"g": [3]}), model, 0.3, run)


def test_strata_may_be_expressions_and_several(run):
    keyed = COHORT.with_columns(key=pl.format("{} {}", "site", pl.col("x2") > 0))
    several = COHORT.survacc.cox("x1", strata=[pl.selectors.string(), pl.col("x2") > 0])
    several, one = pickle.loads(pickle.dumps(several)), keyed.survacc.cox("x1", strata="key")
    new = keyed.cast({"site": pl.Enum(["west", "south", "north"])})
    assert_allclose(hazard(new, several, "time", run), hazard(new, one, "time", run))


@pytest.mark.parametrize(
    "key",
    [
        X2.gt(X2.mean()),
        X2.rank() // 150,
        X2.bin_intervals(2, labels=False),
        X2.fill_null(X2.median()) > 0,  # no training row shows it
        X2.max().over("site"),
        X2.map_batches(lambda x: x > x.mean(), pl.Boolean),
        pl.col("x2", "x3").rank() > 200,
        pl.row_index() % 2,
    ],
    ids=str,
)
def test_strata_that_read_other_rows_give_a_fit_and_no_curve(key):
    causes = {"event": "status", "cause": 1, "strata": key}
    model = COHORT.survacc.cox("x1", strata=key)
    keys = COHORT.select(key).rename("key {}".format)
    by_column = COHORT.hstack(keys).survacc.cox("x1", strata=keys.columns)
    assert model.coefficients.equals(by_column.coefficients)
    for use in (
        lambda: model.survival(0.4),
        lambda: COHORT.survacc.auc(survival=model.survival, horizon=0.4),
        lambda: COHORT.survacc.cox("x1", **causes).incidence.event_free(0.4),
        lambda: COHORT.survacc.fine_gray("x1", **causes).incidence(0.4),
    ):
        with pytest.raises(InputError, match=r"depend on the other rows.*with_columns"):
            use()


@pytest.mark.parametrize(
    "key",
    [
        X2.bin_intervals([0], labels=False),
        X2.map_elements(lambda x: f"{x:+}"[0], pl.String),
        X2.gt(pl.lit(1) / 2),
        pl.col("site").str.replace("west", "north").replace_strict({"north": 1, "south": 2}),
        pl.concat_list("x2", "x3").list.eval(pl.element().mean()).list.first() > 0,
        pl.col("x2", "x3") > 0,
    ],
    ids=str,
)
def test_strata_of_each_row_alone_predict_alike_for_any_rows(key):
    curve = COHORT.survacc.cox("x1", strata=key).survival(0.4)
    expected = COHORT.with_columns(curve).filter(X2 > 0.5)
    assert COHORT.filter(X2 > 0.5).with_columns(curve).equals(expected)


def test_durations(run):
    df = COHORT.with_columns(t=pl.duration(weeks="week", time_unit="ms"))
    timed, plain = df.survacc.cox("x1", time="t"), df.survacc.cox("x1", time="week")
    assert_allclose(hazard(df, timed, timedelta(weeks=9), run), hazard(df, plain, 9, run))
    assert_allclose(hazard(df, timed, "t", run), hazard(df, plain, "week", run))
    for model, time in ((timed, 9), (plain, "t")):
        with pytest.raises(InputError, match="was fitted to times that are"):
            hazard(df, model, time, run)


def test_predictions_are_row_wise_and_name_their_columns(run):
    model = COHORT.survacc.cox("cr(x1, df=3, constraints='center') + x2", strata="site")
    assert set(model.risk_score.meta.root_names()) == {"x1", "x2"}
    assert set(model.survival(pl.col("t")).meta.root_names()) == {"x1", "x2", "site", "t"}
    both = [model.risk_score, model.survival(0.4)]
    df = COHORT.with_columns(pl.when(pl.col("id") > 1).then("x2"))
    whole = df.select(both)
    assert whole.row(0) == (None, None)
    assert whole.null_count().row(0) == (1, 1)
    assert run(df, lambda f: f.select(e.over("grade") for e in both)).equals(whole)
    assert run(df[7:10], lambda f: f.select(both)).equals(whole[7:10])
    assert run(df.clear(), lambda f: f.select(both)).equals(whole.clear())


def test_a_cause_has_a_score_and_no_curve():
    model = COHORT.survacc.cox("x1", event="status", cause=1)
    assert COHORT.select(model.risk_score.mean()).item() == pytest.approx(0, abs=1e-12)
    with pytest.raises(InputError, match="no survival curve"):
        _ = model.survival


def test_a_model_stored_by_the_first_release_still_predicts():
    stored = pickle.loads((DATA / "cox_model_0.1.pickle").read_bytes())
    fresh = COHORT.survacc.cox(stored.formula, time="week", strata="subcohort")
    assert str(stored) == str(fresh)
    for prediction in (lambda model: model.risk_score, lambda model: model.survival(9)):
        assert_allclose(*(COHORT.select(prediction(m)) for m in (stored, fresh)), atol=1e-7)
    assert np.shape(stored.covariance) == (len(stored.coefficients),) * 2


@pytest.mark.parametrize("fitted", [pl.Float32, pl.Float64])
@pytest.mark.parametrize("scored", [pl.Float32, pl.Float64])
def test_censoring_curve_is_read_before_a_tied_step_at_any_precision(fitted, scored):
    frame = pl.DataFrame({"time": [0.1, 0.3, 0.3, 0.7, 0.9], "event": [1, 1, 0, 0, 0], "p": 0.0})
    model = frame.cast({"time": fitted}).survacc.cox("1", event=pl.col("event") == 0)
    result = frame.cast({"time": scored}).survacc.prediction_error(
        risk="p", horizon=0.5, censoring=model.survival
    )
    # Nobody was censored before either case, so each weighs 1.
    assert result["estimate"].item() == pytest.approx(2 / 5)


_INTERVAL = pl.Struct({"left": pl.Int64, "right": pl.Int64})
KEYS = [
    pl.Series([2**62, 2**62 + 1, 2**62 + 2]),
    pl.Series([2**100, 2**100 + 1, 2**100 + 2], dtype=pl.Int128),
    pl.Series([Decimal(f"0.1{k:021}") for k in range(3)]),
    *(pl.Series([0, 1, 2]).cast(t) for t in (pl.Datetime("ns"), pl.Duration("ns"), pl.Time)),
    pl.Series([1.5, float("inf"), float("nan")]),
    pl.Series([b"a", b"\xff", b""]),
    pl.Series([[1], [1, 2], []]),
    pl.Series([{"a": 1, "b": None}, {"a": 1, "b": float("nan")}, {"a": 2, "b": 0.5}]),
    pl.Series([{"left": k, "right": k + 1} for k in range(3)]).ext.to(
        pl.Extension("interval", _INTERVAL)
    ),
]


@pytest.mark.parametrize("keys", KEYS, ids=lambda keys: str(keys.dtype))
def test_strata_are_compared_exactly(run, keys, tmp_path):
    df = COHORT.with_columns(k=pl.col("id") % 3, g=keys.gather(COHORT["id"] % 3))
    df.survacc.cox("x1", strata="g").save(tmp_path / "model.json")
    model, plain = survacc.load(tmp_path / "model.json"), df.survacc.cox("x1", strata="k")
    assert_allclose(hazard(df, model, 0.3, run), hazard(df, plain, 0.3, run))
    with pytest.raises(InputError, match="no baseline hazard for the stratum g = "):
        hazard(df, df.filter(pl.col("k") < 2).survacc.cox("x1", strata="g"), 0.3, run)

    def out_of_fold(name):
        other = pl.col("id") % 2
        return [
            run(df, lambda f, o=o: f.survacc.cross_predict("x1", horizon=0.3, **o))["risk"]
            for o in ({"folds": name}, {"folds": other, "strata": name})
        ]

    assert_allclose(out_of_fold("g"), out_of_fold("k"))


def test_a_stratum_is_found_in_another_unit_or_type(run):
    df = STEPS.with_columns(pl.duration(days="g").alias("g"), h=pl.col("g") / 10)
    model = df.survacc.cox("1", strata=["g", "h"])
    for types in ({"g": pl.Duration("ms"), "h": pl.Float32}, {"h": pl.Decimal(9, 3)}):
        assert hazard(df.cast(types), model, 0.3, run) == hazard(df, model, 0.3, run)


_KNOWN = pl.col("site") != "west"


@pytest.mark.parametrize(
    "remove",
    [
        lambda f: f.filter(_KNOWN),
        lambda f: f.join(f.filter(_KNOWN).select("id"), on="id"),
        lambda f: pl.concat([f.filter(_KNOWN), f.filter(_KNOWN, pl.col("x1") > 0)]),
        lambda f: f.filter(_KNOWN).group_by("site", "x1").len(),
    ],
    ids=["filter", "join", "concat", "group_by"],
)
def test_rows_that_a_lazy_query_removed_are_not_judged(run, remove):
    known = COHORT.filter(_KNOWN)
    model, stratified = known.survacc.cox("x1 + site"), known.survacc.cox("1", strata="site")
    for query in (
        lambda f: f.filter(model.risk_score > 0),
        lambda f: f.filter(model.survival(0.3) > 0.5),
        lambda f: f.filter(stratified.survival(0.3) > 0.1),
        lambda f: f.survacc.with_risk_score("C(site, levels=['north', 'south'])", [1]).filter(
            pl.col("risk") > 0
        ),
    ):
        found = run(COHORT, lambda f, query=query: query(remove(f)))
        assert found.height == query(remove(COHORT)).height > 0
