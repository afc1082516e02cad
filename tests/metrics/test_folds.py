"""Predictions from different folds come from different models, so they are not compared."""

import numpy as np
import polars as pl
import pytest
from known_truth import replicates
from polars.testing import assert_frame_equal

import survacc

FOLDED = replicates(1, 400).with_columns(fold=pl.row_index() % 4)


@pytest.mark.parametrize("verb", [survacc.auc, survacc.concordance])
def test_a_shift_between_folds_changes_nothing(run, verb):
    options = {"risk": pl.col("x") + 5 * pl.col("fold"), "horizon": 1}
    found = run(FOLDED, lambda f: verb(f, **options))
    assert_frame_equal(
        found.drop("note"), verb(FOLDED, risk="x", horizon=1, strata="fold").drop("note")
    )
    assert "`strata=[]`" in found["note"].item()
    pooled = verb(FOLDED, risk="x", horizon=1, strata=[])
    assert_frame_equal(pooled, verb(FOLDED.drop("fold"), risk="x", horizon=1))


@pytest.mark.parametrize(("effect", "truth"), [(0.3, 0.6), (0, 0.5)])
def test_leaving_out_sites_whose_risks_differ(effect, truth):
    rng, site, found = np.random.default_rng(5), np.arange(600) % 4, []
    for _ in range(25):
        x, last_seen = rng.normal(size=600), rng.uniform(0, 2.5, 600)
        onset = 2 * rng.exponential(size=600) * np.exp(0.75 - effect * x - site / 2)
        outcome = {"time": np.minimum(onset, last_seen), "event": onset <= last_seen}
        cohort = pl.DataFrame({"site": site, "x": x} | outcome)
        predicted = cohort.survacc.cross_predict("x", folds="site", horizon=1)
        found.append(predicted.survacc.auc(risk="risk", horizon=1)["estimate"].item())
    assert np.mean(found) == pytest.approx(truth, abs=0.025)


def test_groups_of_one_fold_each_need_no_note():
    found = FOLDED.survacc.auc(risk="x", horizon=1, by="fold")
    assert_frame_equal(found, FOLDED.survacc.auc(risk="x", horizon=1, by="fold", strata=[]))
