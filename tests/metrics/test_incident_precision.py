"""The incident AUC keeps its digits as rows leave the risk set."""

import numpy as np
import polars as pl
import pytest

import survacc
from survacc.metrics.incident_auc import semiparametric as semiparametric_auc

N = 20_000
TIME, SCORE, DRAW = pl.col("time"), pl.col("score"), pl.col("draw")
SECOND_WAVE = 0.9 * (pl.int_range(pl.len()) % 2)
ORDINARY = {
    "late entry": {},
    "short stays": {"entry": TIME * (1 - DRAW / 20)},
    "weights": {"w": (3 * pl.col("x3")).exp()},
    "ties": {"time": (TIME * 50).ceil() / 50, "score": SCORE.round(0)},
}
HOSTILE = {
    "two waves": {"time": TIME + SECOND_WAVE, "entry": TIME * DRAW + SECOND_WAVE},
    "a hazard that dwarfs the rest": {"score": SCORE + 40 * (pl.int_range(pl.len()) == 7)},
    "widely spread scores": {"score": SCORE * 12, "entry": TIME * (1 - DRAW / 20)},
    "widely spread weights": {"w": (15 * pl.col("x3")).exp(), "entry": TIME * (1 - DRAW / 20)},
    "scores that overflow": {"score": SCORE * 400},
}


def cohort(changes):
    df = survacc.simulate.weibull_cohort(N, censoring="uniform")
    df = df.with_columns(draw=np.random.default_rng(0).random(N), w=1.0)
    return df.with_columns(entry=TIME * DRAW).with_columns(**changes)


def directly(df, t, method):
    rows = df.filter((pl.col("entry") < t) & (t <= TIME)).sort("score")
    score, weight = rows["score"].to_numpy(), rows["w"].to_numpy()
    is_case = ((rows["time"] == t) & rows["event"]).to_numpy()
    cases = weight * (np.exp(score - score.max()) if method == "semiparametric" else is_case)
    below = np.append(0, (weight * ~is_case).cumsum())
    earned = sum(below[score.searchsorted(score, side)] for side in ("left", "right")) / 2
    return cases @ earned / cases.sum() / below[-1]


@pytest.mark.parametrize("method", ["semiparametric", "nonparametric"])
@pytest.mark.parametrize("kind", ORDINARY | HOSTILE)
def test_it_equals_the_sum_over_each_risk_set(kind, method, monkeypatch):
    if kind in ORDINARY:
        monkeypatch.delattr(semiparametric_auc, "_by_rescaled_tree")
    df = cohort((ORDINARY | HOSTILE)[kind])
    curve = df.survacc.incident_auc(risk="score", method=method, entry="entry", weight="w")
    # Risk sets are smallest at either end, and between the waves.
    between = curve.filter(TIME.is_between(0.89, 0.91))
    points = pl.concat([curve.head(20), curve.tail(20), curve.gather_every(97), between])
    expected = [directly(df, t, method) for t in points["time"]]
    np.testing.assert_allclose(points["estimate"], expected, rtol=0, atol=1e-10)


def test_scores_that_drift_with_the_time_of_entry():
    start = np.arange(300_000.0)
    df = pl.DataFrame({"entry": start, "time": start + 3.5, "score": start / 150_000})
    df = df.with_columns(event=True, w=1.0)
    curve = df.survacc.incident_auc(risk="score", method="semiparametric", entry="entry")
    points = curve.gather_every(9973)
    expected = [directly(df, t, "semiparametric") for t in points["time"]]
    np.testing.assert_allclose(points["estimate"], expected, rtol=0, atol=1e-10)
