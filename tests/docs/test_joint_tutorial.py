"""A tiny run of the case-cohort tutorial."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import polars as pl
import pytest
from paths import ROOT

from survacc import simulate

PATH = ROOT / "tutorials" / "joint_case_cohort.py"
SMALLEST = "500, 25%, 1/3"


@pytest.fixture(scope="module")
def tutorial():
    return SimpleNamespace(**runpy.run_path(str(PATH)))


def test_two_replicates_show_the_bias_of_dropping_unsampled_subjects(tutorial):
    with ThreadPoolExecutor(2) as executor:
        fits = tutorial.simulate(2, executor, [SMALLEST])
    parameters = tutorial.parameter_table(fits)
    assert len(parameters) == 3 * 13
    slope = dict(parameters.filter(part="marker", term="year")["analysis", "bias"].rows())
    assert slope["CCII"] > max(slope["FC"], slope["CCI"]) + 0.1
    risk = dict(tutorial.accuracy_table(fits)["analysis", "mean_risk"].rows())
    assert abs(risk["CCI"] - risk["FC"]) < 0.01 < risk["CCII"] - risk["FC"]
    drawn = tutorial.association_chart(fits).data["estimate"]
    assert drawn.mean() == pytest.approx(parameters.filter(part="association")["mean"].mean())


def test_the_script_prints_its_tables_and_saves_a_figure(tutorial, tmp_path, capsys):
    tutorial.main(["--replicates", "1", "--scenario", SMALLEST, str(tmp_path / "new")])
    assert "published_coverage" in capsys.readouterr().out
    assert (tmp_path / "new" / "joint_association.png").read_bytes().startswith(b"\x89PNG")


def test_each_analysis_has_the_data_of_its_design(tutorial):
    visits = simulate.joint_cohort(90)
    data = tutorial.analyses(visits)
    assert data["CCI"].drop("y").equals(visits.drop("y"))
    assert data["CCI"].drop_nulls("y").equals(data["CCII"])
    assert data["CCII"].filter(~pl.col("event"))["subcohort"].all()
    assert data["CCII"]["event"].sum() == visits["event"].sum()


def test_the_smallest_scenario_has_a_quarter_with_events(tutorial):
    expected = simulate.joint_intercept(0.25)
    assert tutorial.SCENARIOS[SMALLEST].intercept == pytest.approx(expected, abs=1e-4)
