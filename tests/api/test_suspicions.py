"""Mistakes that the data give away, and honest data that look a little like them."""

import numpy as np
import polars as pl
import pytest
from known_truth import replicates

import survacc

COHORT = replicates(1, 1000)
AT_START = {"risk": "p", "entry": "entry", "landmark": 0, "horizon": 1}


def periods(cohort, visit):
    cohort = cohort.with_columns(id=pl.row_index(), entry=0.0, visit=visit)
    goes_on = pl.col("time") > pl.col("visit")
    first = cohort.with_columns(
        time=pl.min_horizontal("time", "visit"), event=pl.col("event") & ~goes_on
    )
    return pl.concat([first, cohort.filter(goes_on).with_columns(entry="visit")])


def test_start_stop_rows_without_their_id():
    rows = periods(COHORT, np.random.default_rng(0).uniform(0, 2, 1000))
    with pytest.raises(survacc.InputError, match="`id=`"):
        rows.survacc.auc(**AT_START)
    assert "`id=`" in rows.survacc.concordance(risk="p", entry="entry")["note"].item()
    assert rows.survacc.auc(**AT_START, id="id")["note"].item() is None
    assert rows.survacc.auc(**AT_START, id=pl.row_index())["estimate"].item() > 0.5


@pytest.mark.parametrize("per_unit", [4, 12, 365, 1e9])
def test_honest_delayed_entry_raises_no_alarm(per_unit):
    cohorts = replicates(40, 500).with_columns(entry=np.random.default_rng(1).random(20_000) - 0.3)
    cohorts = cohorts.with_columns((pl.col("time", "entry").clip(0) * per_unit).ceil())
    for cohort in cohorts.filter(pl.col("entry") < pl.col("time")).partition_by("replicate"):
        note = cohort.survacc.auc(**AT_START | {"horizon": per_unit})["note"].item()
        assert "`id=`" not in (note or "")


def test_stacked_landmarks_scored_as_one_cohort():
    stacked = survacc.simulate.joint_cohort(200).survacc.landmark(at=[1, 2], id="id", visit="year")
    with pytest.raises(survacc.InputError, match="landmark='landmark'"):
        stacked.survacc.auc(risk="y", horizon=4, id="id")
    assert "landmark='landmark'" in stacked.survacc.auc(risk="y", horizon=4)["note"].item()
    for apart in ({"landmark": "landmark"}, {"by": pl.col("landmark").alias("start")}):
        assert stacked.survacc.auc(risk="y", horizon=4, id="id", **apart)["note"].count() == 0


def test_survival_passed_as_risk():
    curve = COHORT.survacc.cox("x").survival
    for risk in (lambda t: (-t * pl.col("p")).exp(), curve, curve(1), curve(1).alias("p")):
        with pytest.raises(survacc.InputError, match="`survival=`"):
            COHORT.survacc.auc(risk=risk, horizon=1)
    assert COHORT.survacc.auc(risk=1 - curve(1), horizon=1)["note"].item() is None
    for verb in (survacc.auc, survacc.concordance, survacc.prediction_error):
        assert "wrong way" in verb(COHORT, risk=1 - pl.col("p"), horizon=1)["note"].item()


def test_a_useless_score_is_seldom_called_reversed():
    cohorts = replicates(500, 200).with_columns(pl.col("x").shuffle(seed=0))
    notes = cohorts.survacc.auc(risk="x", horizon=1, by="replicate")["note"]
    assert notes.str.contains("wrong way").sum() <= 5


def test_status_coded_one_and_two():
    result = COHORT.survacc.auc(risk="p", horizon=1, event=pl.col("event") + 1, cause=2)
    assert "coded 1/2" in result["note"].item()
