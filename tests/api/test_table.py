"""`table`: the text of a journal's table."""

from datetime import timedelta

import polars as pl
import pytest
from cohorts import COHORT

import survacc

TWO = {"risk": {"old": "p", "new": pl.col("eta").rank() / 401}, "horizon": 0.6}


def cell(row, *names):
    return "{:.3f} ({:.3f}, {:.3f})".format(*(row[name] for name in names))


def test_by_hand(run):
    result = pl.DataFrame(
        {
            "prediction": ["a", "b", "a", "b"],
            "metric": ["auc", "auc", "intercept", "intercept"],
            "horizon": 5.0,
            "landmark": None,
            "n": 1200,
            "estimate": [0.7149, 0.65, -0.0001, None],
            "conf_low": [0.659, None, -0.126, None],
            "conf_high": [0.7651, None, 0.1, None],
            "note": [None, None, None, "no case"],
        }
    )
    found = run(result, lambda frame: frame.survacc.table(digits=2))
    assert found.columns == ["metric", "horizon", "n", "a", "b", "note"]
    assert found.rows() == [
        ("AUC", "5", "1,200", "0.71 (0.66, 0.77)", "0.65", None),
        ("Calibration intercept", "5", "1,200", "0.00 (-0.13, 0.10)", None, "b: no case"),
    ]


def test_every_estimate_and_difference_has_its_cell(run):
    options = TWO | {"reference": "old", "by": "site"}
    result = COHORT.survacc.evaluate(**options)
    found = run(COHORT, lambda frame: frame.survacc.evaluate(**options).survacc.table())
    assert found["metric"][:3].to_list() == ["Concordance (Harrell)", "Concordance (Uno)", "AUC"]
    assert set(found.dtypes) == {pl.String}
    for name in TWO["risk"]:
        rows = result.filter(prediction=name).rows(named=True)
        assert found[name].to_list() == [cell(x, "estimate", "conf_low", "conf_high") for x in rows]
    differences = [cell(x, "difference", "difference_low", "difference_high") for x in rows]
    assert found["new: difference"].to_list() == differences
    tests = ["<0.001" if x["p_value"] < 0.001 else f"{x['p_value']:.3f}" for x in rows]
    assert found["new: p_value"].to_list() == tests
    assert "old: difference" not in found


def test_roc_has_a_row_for_each_share():
    result = COHORT.survacc.roc(**TWO, thresholds=0.5)
    found = result.survacc.table()
    assert found["metric"].to_list() == ["Sensitivity", "Specificity", "PPV", "NPV"]
    assert found["new"][2] == cell(result.row(1, named=True), "ppv", "ppv_low", "ppv_high")


def test_a_life_table_and_coefficients_have_a_column_for_each_estimate():
    frame = COHORT.with_columns(time=pl.duration(days="week"))
    life = frame.survacc.risk_sets(at=timedelta(12), event="status", cause=1)
    found, row = life.survacc.table().row(0, named=True), life.row(0, named=True)
    assert found["time"] == "12 days"
    assert found["survival"] == cell(row, "survival", "conf_low", "conf_high")
    assert found["incidence"] == cell(row, "incidence", "incidence_low", "incidence_high")
    fit = COHORT.survacc.cox("x1").coefficients
    ratio = cell(fit.row(0, named=True), "hazard_ratio", "hazard_ratio_low", "hazard_ratio_high")
    assert fit.survacc.table()["term", "hazard_ratio", "p_value"].row(0) == ("x1", ratio, "<0.001")


def test_a_meta_analysis_stands_under_its_sites():
    sites = COHORT.survacc.auc(risk="p", horizon=0.6, by="site")
    pooled = sites.survacc.meta_analysis(over="site")
    found = pl.concat([sites, pooled], how="diagonal").survacc.table()
    assert found["site"].to_list() == [*sites["site"], "Pooled"]
    new = "({:.3f}, {:.3f})".format(*pooled["new_low", "new_high"].row(0))
    assert found["n", "n_sites", "p: new site"].row(-1) == ("400", "3", new)


def test_odd_names_and_close_horizons_lose_no_cell():
    risks = dict.fromkeys(["metric", "note", "", "^n.*$"], "p")
    frame = COHORT.with_columns(slope=pl.col("site"))
    found = frame.survacc.auc(risk=risks, horizon=[0.6, 0.60000001], by="slope").survacc.table()
    assert found.columns[0] == "slope"
    assert found.columns[-4:] == ["metric (prediction)", "note (prediction)", "", "^n.*$"]
    assert len(found) == 6


def test_an_empty_result_has_an_empty_table():
    assert COHORT.clear().survacc.auc(risk="p", horizon=1, by="site").survacc.table().is_empty()


@pytest.mark.parametrize(
    ("change", "digits", "words"),
    [
        (lambda result: result, -1, "from 0 to 15"),
        (lambda result: COHORT, 3, "These columns are not one"),
        (lambda result: pl.concat([result] * 2), 3, "label each"),
        (lambda result: result[[0] * 50_001], 3, "at most 50,000 rows"),
    ],
)
def test_refusals(change, digits, words):
    with pytest.raises(survacc.InputError, match=words):
        change(COHORT.survacc.auc(risk="p", horizon=0.6)).survacc.table(digits=digits)


def test_durations_are_written_as_they_were_asked_for():
    frame = pl.DataFrame({"time": [timedelta(days=k) for k in range(1, 2000)], "event": True})
    asked = ["6mo", "90d", "1y", "4y", "36h"]
    found = frame.survacc.auc(risk=-pl.row_index().cast(pl.Int64), horizon=asked, landmark="0d")
    found = found.survacc.table()
    written = ["6 months", "90 days", "1 year", "4 years", "1 day, 12:00:00"]
    assert found["horizon"].to_list() == written
    assert set(found["landmark"]) == {"0 days"}
    times = frame.survacc.risk_sets(at=["1y", "1461d"]).survacc.table()["time"]
    assert times.to_list() == ["1 year", "1461 days"]
