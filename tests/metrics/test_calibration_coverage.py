"""How often calibration's intervals hold the truth, in seeded simulations.

Run with `-s` to print the figures that docs/study.md quotes.
"""

import polars as pl
import pytest
from known_truth import coverage, population, replicates

# The true risks, and those of a model whose effects are half as large again.
SURVIVAL = {
    "true": (-pl.col("x").exp() / 2).exp(),
    "extreme": (-(1.5 * pl.col("x") + 0.3).exp() / 2).exp(),
}
WITH_ERRORS = ~pl.col("metric").is_in(["e50", "e90", "emax"])
STUDIES = [(40, "independent"), (150, "independent"), (600, "independent"), (600, "the sick leave")]


def assert_all_cover(label, result, key, truth):
    shares = {name: coverage(result.filter(**{key: name}), value) for name, value in truth.items()}
    print(f"\n{label}:", *(f"{name} {share:.0%}" for name, share in shares.items()), end="")
    assert min(shares.values()) >= 0.91, shares


@pytest.mark.parametrize("model", SURVIVAL)
@pytest.mark.parametrize(("size", "censoring"), STUDIES)
@pytest.mark.parametrize("method", ["ipcw", "pseudo", "cox"])
def test_summaries(method, size, censoring, model):
    options = {"survival": SURVIVAL[model], "horizon": 1, "method": method}
    limit = population().survacc.calibration(confidence=None, **options).filter(WITH_ERRORS)
    truth = dict(limit["metric", "estimate"].rows())
    truth |= {"ici": 0, "miscalibration": 0} if model == "true" else {}
    if (method, model) == ("cox", "extreme"):
        # With the wrong slope, a Cox model's baseline hazard depends on the censoring.
        del truth["intercept"]
    result = replicates(1000, size, censoring).survacc.calibration(by="replicate", **options)
    assert_all_cover(f"{method}, {size}, {censoring}, {model}", result, "metric", truth)


@pytest.mark.parametrize(("size", "censoring"), STUDIES)
@pytest.mark.parametrize(
    "own", [{}, {"method": "pseudo"}, {"method": "cox"}, {"knots": 4}], ids=str
)
def test_the_curve(own, size, censoring):
    at = [0.1, 0.4, 0.8]
    frame = replicates(1000, size, censoring)
    result = frame.survacc.calibration_curve(risk="p", horizon=1, by="replicate", at=at, **own)
    assert_all_cover(f"{own}, {size}, {censoring}", result, "risk", {risk: risk for risk in at})


@pytest.mark.parametrize(("size", "censoring"), STUDIES)
def test_grouped_points(size, censoring):
    """True risks make a group's mean prediction its risk."""
    frame = replicates(1000, size, censoring)
    result = frame.survacc.calibration_curve(risk="p", horizon=1, by="replicate", groups=10)
    gaps = result.with_columns(
        pl.col("conf_low", "conf_high") - pl.col("risk"), k=pl.row_index().over("replicate")
    )
    assert_all_cover(f"groups, {size}, {censoring}", gaps, "k", dict.fromkeys(range(10), 0))


def test_bands_remove_the_bias_of_pseudo_values_and_of_wide_groups():
    frame, options = replicates(1, 50_000, "the sick leave"), {"risk": "p", "horizon": 1}
    for censoring, low, high in [(None, 0, 3), ("independent", 6, 99)]:
        row = frame.survacc.calibration(method="pseudo", censoring=censoring, **options)[1]
        top = frame.survacc.calibration_curve(groups=2, censoring=censoring, **options)[1]
        assert low <= (abs(row["estimate"] - 1) / row["std_error"]).item() < high
        assert low <= (abs(top["estimate"] - top["risk"]) / top["std_error"]).item() < high


@pytest.mark.parametrize(("size", "strata"), [(100, 5), (300, 10), (1000, 100)])
def test_the_slope_within_small_strata(size, strata):
    frame = replicates(400, size).with_columns(fold=pl.row_index() % strata)
    result = frame.survacc.calibration(risk="p", horizon=1, by="replicate").filter(metric="slope")
    assert coverage(result, 1) >= 0.91
    is_noted = result["note"].str.contains("too steep").fill_null(False)
    assert (is_noted.mean() > 0.5) == (result["estimate"].median() > 1.15)
