"""With few cases, controls or clusters, an interval covers or is null with the reason."""

import polars as pl
import pytest
from known_truth import coverage, population, replicates

import survacc

RISKS = {"p": "p", "other": 1 / (1 + (-pl.col("a")).exp())}
VERBS = {
    "auc": {},
    "concordance": {},
    "prediction_error": {},
    "net_benefit": {"thresholds": [0.3]},
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("size", "horizon", "clusters"),
    [
        pytest.param(100, 0.025, None, id="two events"),
        pytest.param(100, 0.15, None, id="ten events"),
        pytest.param(100, 3.2, None, id="three controls"),
        pytest.param(200, 1, 3, id="three clusters"),
        pytest.param(200, 1, 10, id="ten clusters"),
    ],
)
def test_estimates_and_differences(verb, size, horizon, clusters):
    function = getattr(survacc, verb)
    options = VERBS[verb] | {"risk": RISKS, "horizon": horizon, "reference": "other"}
    truth = function(population(), **options, confidence=None).row(0, named=True)
    options |= {"id": pl.row_index() % clusters} if clusters else {}
    found = function(replicates(600, size), **options, by="replicate").filter(prediction="p")
    assert found["conf_low"].count() > 300
    assert coverage(found, truth["estimate"]) >= 0.91
    assert coverage(found, truth["difference"], "difference_low", "difference_high") >= 0.91


def test_a_high_sensitivity():
    options = {"risk": "x", "horizon": 0.15, "thresholds": [-0.7]}
    truth = population().survacc.roc(**options)["sensitivity"].item()
    found = replicates(800, 200).survacc.roc(**options, by="replicate")
    assert truth > 0.94
    assert found["sensitivity_low"].null_count() == 0
    assert coverage(found, truth, "sensitivity_low", "sensitivity_high") >= 0.91


@pytest.mark.parametrize("bootstrap", [None, 50])
def test_one_cluster_gives_no_interval_and_no_test(bootstrap):
    options = {"risk": ["a", "b"], "reference": "a", "horizon": 1, "bootstrap": bootstrap}
    row = replicates(1, 200).survacc.auc(**options, id=pl.lit(1)).row(1, named=True)
    assert [row[name] for name in ("std_error", "conf_low", "p_value")] == [None] * 3
    assert "two clusters" in row["note"]


def test_a_large_sample_keeps_the_normal_interval():
    row = replicates(1, 5000).survacc.prediction_error(risk="p", horizon=1).row(0, named=True)
    reach = 1.959964 * row["std_error"]
    expected = [row["estimate"] - reach, row["estimate"] + reach]
    assert [row["conf_low"], row["conf_high"]] == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(("times", "size"), [(3, 3000), (5, 300), (10, 300)])
def test_the_incident_auc_on_a_few_distinct_times(times, size):
    period = (4 * pl.col("time")).ceil()
    coarse = {"time": period.clip(upper_bound=times), "event": pl.col("event") & (period <= times)}
    options = {"risk": "x", "at": [1], **coarse}
    truth = population().survacc.incident_auc(**options, method="nonparametric")["estimate"][0]
    found = replicates(300, size, "none").survacc.incident_auc(**options, by="replicate")
    assert found["conf_low"].null_count() == 0
    assert coverage(found, truth) >= 0.91


def test_the_incident_auc_early_under_a_steeply_falling_hazard():
    options = {"risk": "x", "at": [0.05**3], "time": pl.col("time") ** 3, "horizon": 1}
    near = population().filter(pl.col("time") > 0.03)
    truth = near.survacc.concordance(risk="x", horizon=0.07)["estimate"].item()
    found = replicates(200, 1000).survacc.incident_auc(**options, by="replicate")
    assert coverage(found, truth) >= 0.91


@pytest.mark.parametrize("clusters", [3, 10])
def test_a_cox_model_on_few_clusters(clusters):
    cohorts = replicates(300, 150).partition_by("replicate")
    found = pl.concat(
        x.survacc.cox("x", id=pl.row_index() % clusters).coefficients for x in cohorts
    )
    assert coverage(found.with_columns(note=None), 1) >= 0.91
    assert ((found["p_value"] < 0.05) == (found["conf_low"] > 0)).all()
    alone = cohorts[0].survacc.cox("x", id=pl.lit(1)).coefficients
    assert alone.select("std_error", "conf_low", "p_value").row(0) == (None,) * 3


@pytest.mark.parametrize(
    ("verb", "share"), [("roc", "specificity"), ("roc", "ppv"), ("average_precision", "estimate")]
)
def test_a_case_cohort_sample_may_lack_any_heavy_false_positive(verb, share):
    """Those with an event after the horizon are controls too, and light ones."""
    options = {"risk": "x", "horizon": 0.03} | ({"thresholds": 2.4} if verb == "roc" else {})
    cohorts = replicates(300, 6000, "none")
    cohorts = cohorts.with_columns(pl.col("time").clip(0, 0.08), event=pl.col("time") < 0.08)
    sample = cohorts.filter(pl.col("event") | (pl.row_index() % 50 == 0))
    weight = pl.when("event").then(1).otherwise(50)
    found = getattr(sample.survacc, verb)(**options, weight=weight, by="replicate")
    truth = getattr(cohorts.survacc, verb)(**options, confidence=None)[share].item()
    prefix = "conf" if share == "estimate" else share
    assert coverage(found, truth, f"{prefix}_low", f"{prefix}_high") >= 0.92
