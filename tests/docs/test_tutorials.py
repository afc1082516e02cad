"""The tutorials, and what each sets out to show."""

import runpy
from datetime import date

import polars as pl
import pytest
from paths import ROOT

import survacc

TUTORIALS = ROOT / "tutorials"


def run(name, *arguments):
    return runpy.run_path(str(TUTORIALS / f"{name}.py"))["main"]([str(each) for each in arguments])


def figures_in(directory):
    paths = sorted(directory.iterdir())
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in paths)
    return [path.stem for path in paths]


def test_quickstart_shows_on_one_screen_that_the_marker_helps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    richer = run("quickstart").filter(prediction="With blood test")
    harrell, _, auc, brier, *_ = richer.rows(named=True)
    # scikit-survival's Cox model and concordance give this, with deaths after ten years censored.
    assert harrell["estimate"] == pytest.approx(0.796398858, abs=1e-6)
    assert min(harrell["difference_low"], auc["difference_low"]) > 0 > brier["difference_high"]
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert sum("0.834 (0.817, 0.850)" in line for line in lines) == 1
    assert figures_in(tmp_path / "figures") == ["quickstart"]


def test_no_other_figure_is_saved_unless_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("case_cohort")
    assert figures_in(tmp_path) == []


def test_the_whole_study_from_raw_data_to_a_published_model(tmp_path, capsys):
    results = run("whole_study", tmp_path)
    imputed = results["imputed"]
    assert imputed.null_count().sum_horizontal().item() == 0
    calories = imputed["calories_per_500"].to_numpy().reshape(10, 228)
    assert (calories.std(axis=0) > 1e-9).sum() == 47  # those that are missing, and no others

    accuracy = results["accuracy"]
    assert accuracy["n", "n_events"].unique().rows() == [(228, 121)]
    assert accuracy["note"].count() == 0
    clinic, reports = accuracy.filter(metric="auc").rows(named=True)
    assert reports["apparent"] > clinic["apparent"] + 0.01
    assert reports["optimism"] > clinic["optimism"] > 0
    assert reports["difference_low"] < 0 < reports["difference_high"]

    for rows in results["centres"].partition_by("metric"):
        *centres, pooled = rows.rows(named=True)
        assert sum(x["n"] for x in centres) == pooled["n"] == 228
        assert pooled["n_sites"] == len(centres) == 8
        assert pooled["new_low"] < pooled["conf_low"] < pooled["conf_high"] < pooled["new_high"]
        assert pooled["std_error"] < min(x["std_error"] for x in centres)

    groups = results["calibration"].filter(metric="calibration_groups")
    assert groups.select(pl.col("risk").is_between("conf_low", "conf_high").sum()).item() >= 9
    benefit = dict(results["net_benefit"].filter(threshold=0.6)["prediction", "estimate"].rows())
    assert benefit["Clinic"] > 0.1 > benefit["treat none"] > benefit["treat all"]

    # The printed figures are enough to predict as a model fitted to one imputation does.
    formula, first = "age_per_10 + female + ecog", imputed.filter(imputation=0)
    paper = survacc.published(formula, results["coefficients"], baseline=results["baseline"])
    gap = paper.survival(1) - first.survacc.cox(formula).survival(1)
    assert first.select(gap.abs().max()).item() < 0.01

    assert capsys.readouterr().out.count("| Pooled |") == 2
    assert len(figures_in(tmp_path)) == 5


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
