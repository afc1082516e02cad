"""Seeded simulations, in which the truth is the final model's accuracy on a large new cohort."""

import numpy as np
import polars as pl
import pytest

import survacc  # noqa: F401  (adds .survacc to polars frames)

NOISE = [f"z{j}" for j in range(20)]


def cohort(rng, size, effect=0.7, follow_up="independent", cluster=1):
    """Only `x` has an effect. A cluster is copies of one subject."""
    x, noise = rng.normal(size=size), rng.normal(size=(size, len(NOISE)))
    onset, patience = rng.exponential(1.4, size=(2, size))
    onset *= np.exp(-effect * x)
    last_seen = {
        "whole": 9,
        "independent": 2 * patience,
        "the sick leave": patience * np.exp(-0.8 * x),
    }[follow_up]
    outcome = {"time": np.minimum(onset, last_seen), "event": onset <= last_seen, "x": x}
    frame = pl.DataFrame(outcome).hstack(pl.DataFrame(noise, NOISE, orient="row"))
    return pl.concat([frame.with_row_index("id")] * cluster)


def with_noise(train, test):
    return test.select(1 - train.survacc.cox(" + ".join(["x", *NOISE])).survival(1)).to_series()


def nearest_neighbour(train, test):
    """It gives every training row its own outcome."""
    known = train.filter(pl.col("event") | (pl.col("time") > 1))
    squares = [np.subtract.outer(test[k].to_numpy(), known[k].to_numpy()) ** 2 for k in ("x", "z0")]
    return 0.1 + 0.8 * (known["time"] <= 1).to_numpy()[sum(squares).argmin(axis=1)]


def simulate(learner, runs, size, design=None, formula=None, **options):
    """The results of some studies, end to end, each with the `truth`."""
    rng, design, results = np.random.default_rng(1), design or {}, []
    for _ in range(runs):
        df = cohort(rng, size, **design)
        new = cohort(rng, 4000, **design | {"follow_up": "whole", "cluster": 1})
        risks = new.with_columns(p=learner(df, new))
        truth = risks.survacc.evaluate(risk="p", horizon=1, confidence=None)["estimate"]
        result = df.survacc.validate(formula or learner, horizon=1, **options)
        results.append(result.with_columns(truth=truth))
    return pl.concat(results)


def bias(results, column="estimate", metric="auc"):
    rows = results.filter(metric=metric)
    return (rows[column] - rows["truth"]).mean()


def coverage(results):
    return results.select(pl.col("truth").is_between("conf_low", "conf_high").mean()).item()


@pytest.mark.parametrize(
    ("learner", "formula", "optimism"),
    [(with_noise, " + ".join(["x", *NOISE]), 0.03), (nearest_neighbour, None, 0.3)],
    ids=["20 noise terms", "a learner that memorises"],
)
def test_the_default_finds_the_accuracy_on_new_data(learner, formula, optimism):
    results = simulate(learner, 60, 300, formula=formula, repeats=3)
    assert bias(results, "apparent") > optimism
    assert abs(bias(results)) < 0.015
    assert coverage(results.filter(metric="auc")) >= 0.9
    assert coverage(results) >= 0.9


def test_the_bootstrap_covers_for_a_regression_and_owns_up_to_a_learner_that_memorises():
    options = {"method": "bootstrap", "resamples": 20}
    results = simulate(with_noise, 25, 300, formula=" + ".join(["x", *NOISE]), **options)
    assert coverage(results) >= 0.9
    flattered = simulate(nearest_neighbour, 2, 300, censoring="independent", **options)
    assert bias(flattered) > 0.15
    assert flattered.filter(metric="auc")["note"].str.contains("prefer cross-validation").all()


def test_two_formulas_of_noise_are_seldom_called_different():
    rng, formulas = np.random.default_rng(2), {"a": "z0 + z1 + z2", "b": "z3 + z4 + z5"}
    results = pl.concat(
        cohort(rng, 150, effect=0).survacc.validate(formulas, horizon=1, reference="b", repeats=4)
        for _ in range(100)
    ).filter(prediction="a", metric="auc")
    assert (results["p_value"] < 0.05).mean() <= 0.08
    # Nor is the test blunt: its standard error is of the size of the differences.
    assert 1 < results["difference_std_error"].mean() / results["difference"].std() < 1.4


def true_risk(train, test):
    return -np.expm1(-np.exp(test["x"].to_numpy()) / 1.4)


def test_censoring_that_depends_on_the_risk_is_found_though_folds_are_small():
    design, options = {"effect": 1, "follow_up": "the sick leave"}, {"folds": 10, "repeats": 1}
    allowed, textbook = (
        simulate(true_risk, 60, 400, design, censoring=censoring, **options)
        for censoring in (None, "independent")
    )
    assert bias(textbook) > 0.02
    assert abs(bias(allowed)) < 0.01
    assert allowed.filter(metric="auc")["note"].str.contains("censoring depends").mean() > 0.9


def test_a_cluster_stays_in_one_fold_and_counts_once():
    design, options = {"cluster": 4}, {"repeats": 3, "censoring": "independent"}
    whole, split = (
        simulate(nearest_neighbour, 20, 100, design, id=id, **options) for id in ("id", None)
    )
    assert bias(split) > 0.3
    assert abs(bias(whole)) < 0.03
    assert coverage(whole) >= 0.9
