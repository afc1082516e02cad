"""The tutorials, and what each sets out to show."""

import runpy
from datetime import date

import polars as pl
import pytest
from paths import ROOT

TUTORIALS = ROOT / "tutorials"


def run(name, *arguments):
    return runpy.run_path(str(TUTORIALS / f"{name}.py"))["main"]([str(each) for each in arguments])


def figures_in(directory):
    paths = sorted(directory.iterdir())
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)
    return [path.stem for path in paths]


def test_quickstart_finds_that_the_marker_helps(tmp_path, capsys):
    results = run("quickstart", tmp_path / "new")
    richer = {name: table.filter(prediction="with light chains") for name, table in results.items()}
    # R survival's coxph and concordance give this on the same split.
    assert richer["concordance"]["estimate"].item() == pytest.approx(0.795372122, abs=1e-6)
    assert (richer["auc"]["difference_low"] > 0).all(ignore_nulls=False)
    plain = results["prediction_error"].filter(prediction="age, sex")
    assert (richer["prediction_error"]["estimate"] < plain["estimate"]).all(ignore_nulls=False)
    assert richer["smoothed_auc"]["estimate"].is_between(0.77, 0.82).all(ignore_nulls=False)
    assert "0.795" in capsys.readouterr().out
    assert len(figures_in(tmp_path / "new")) == 4


def test_no_figure_is_saved_unless_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("quickstart")
    assert figures_in(tmp_path) == []


def test_case_cohort_estimates_cover_the_full_cohorts(tmp_path):
    accuracy = run("case_cohort", tmp_path)
    full, alone, with_cases, unweighted = accuracy.partition_by("design", maintain_order=True)
    for design in (alone, with_cases):
        assert (
            full["estimate"]
            .is_between(design["conf_low"], design["conf_high"])
            .all(ignore_nulls=False)
        )
        assert (design["n"] < full["n"] / 3).all(ignore_nulls=False)
    assert (full["std_error"] < with_cases["std_error"]).all(ignore_nulls=False)
    assert (with_cases["std_error"] < 0.75 * alone["std_error"]).all(ignore_nulls=False)
    brier = pl.col("metric") == "brier_score"
    assert unweighted.filter(brier)["conf_low"].item() > 2 * full.filter(brier)["estimate"].item()
    assert figures_in(tmp_path) == ["case_cohort_accuracy"]


def test_the_latest_visit_predicts_better_as_the_first_ages(tmp_path):
    results = run("landmarks", tmp_path)
    auc, error = (table.filter(prediction="latest visit") for table in results.values())
    assert auc["n"].to_list() == [290, 278, 245, 225, 202]
    assert (auc["difference"] > 0).all(ignore_nulls=False)
    assert (error["difference"] < 0).all(ignore_nulls=False)
    assert auc["difference"].arg_max() == 4
    assert max(auc["p_value"][-1], error["p_value"][-1]) < 0.05
    assert figures_in(tmp_path) == ["landmarks_auc", "landmarks_prediction_error"]


def test_censoring_the_deaths_doubles_the_predicted_risk(tmp_path):
    results = run("competing_risks", tmp_path)
    in_r = [0.0341037130, 0.0637221680, 0.0870562664, 0.0998137159]  # survival's survfit
    assert results["observed"]["incidence"].to_list() == pytest.approx(in_r, abs=1e-6)
    by_metric = results["accuracy"].partition_by("metric", as_dict=True)
    compete, censored = by_metric["observed_expected",].rows(named=True)
    assert compete["conf_low"] < 1 < compete["conf_high"]
    assert censored["conf_low"] < 0.5 < censored["conf_high"] < 1
    compete, censored = by_metric["scaled_brier_score",]["estimate"]
    assert censored < 0 < compete
    assert "overview" in figures_in(tmp_path)


def test_dependent_censoring_biases_the_textbook_auc(tmp_path):
    results = run("dependent_censoring", tmp_path)
    textbook, default, formula = results["auc"].filter(horizon=13)["estimate"]
    assert textbook + 0.01 < default == pytest.approx(formula, abs=0.003)
    low_risk, *others = results["followed"]["censoring_survival"]
    assert low_risk < min(others) - 0.05

    simulated = results["simulated"]
    is_biased = pl.col("bias") > 0.01
    assert simulated.filter(is_biased).select("dropout", "censoring").rows() == [
        ("high scores leave", "independent"),
        ("the robust leave", "independent"),
        ("the robust leave", "left out"),
    ]
    assert simulated["coverage"].min() < 0.75
    assert simulated.filter(~is_biased)["bias"].abs().max() < 0.004
    assert simulated.filter(~is_biased)["coverage"].min() > 0.92
    assert len(figures_in(tmp_path)) == 2


def test_the_papers_table_is_whole(tmp_path):
    results = run("paper_table", tmp_path)
    table, scores = results["table"], results["scores"]
    assert len(table) == 6
    assert "note" not in table
    cells = table.head(5).select("Cox", "Forest", "Network", "^.*difference$").unpivot()["value"]
    assert cells.str.contains(r"^[-.\d]+ \([-.\d]+, [-.\d]+\)$").sum() == 25
    assert table.tail(1).select("Cox", "Forest", "Network").cast(float).min_horizontal()[0] > 0.05
    # Cox's curves never cross, so both concordances are that of R survival's coxph.
    cox = scores.filter(metric="concordance", prediction="Cox")["estimate"]
    assert cox.to_list() == pytest.approx([0.703264780] * 2, abs=1e-6)
    assert scores.filter(method="antolini")["difference"].min() > 0
    assert len(figures_in(tmp_path)) == 3


def test_the_monitor_finds_the_drift_and_nothing_else(tmp_path):
    results = run("churn_monitoring", tmp_path)
    drifted = [("consumer", date(2025, month, 1)) for month in range(7, 12)]
    assert results["alerts"].select("segment", "month").rows() == drifted
    accuracy = results["accuracy"]
    assert accuracy.filter(metric="auc")["n"].sum() == 60_000
    assert (accuracy["estimate"].is_null() == (accuracy["month"] >= date(2025, 12, 1))).all()
    assert figures_in(tmp_path) == ["churn_monitoring"]
