"""Each recipe of docs/recipes.md, against an answer that is found without survacc."""

from datetime import date, timedelta
from types import SimpleNamespace

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose
from pages import run_page
from paths import ROOT
from scipy.stats import lognorm
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import survacc


@pytest.fixture(scope="module")
def page():
    return SimpleNamespace(**run_page(ROOT / "docs" / "recipes.md"))


def apart(y):
    """Events before the censorings that they tie with, where scikit-survival's rule is ours."""
    return Surv.from_arrays(y["cens"], y["time"] + 0.01 * ~y["cens"])


def brier(y, survival, times):
    return metrics.brier_score(apart(y), apart(y), survival, times)[1]


def harrell(y, risk):
    return metrics.concordance_index_censored(y["cens"], y["time"], risk)[0]


def test_scikit_survival(page):
    survival = [each(page.horizons) for each in page.forest.predict_survival_function(page.X_test)]
    theirs = brier(page.y_test, survival, page.horizons)
    assert_allclose(page.forest_error["estimate"], theirs, 1e-10)


def test_search(page):
    X, y, times = page.X_train, page.y_train, page.horizons
    *_, (train, test) = KFold(3).split(X)  # the fold in which one censoring curve will do
    model = CoxPHSurvivalAnalysis(alpha=0.1).fit(X.iloc[train], y[train])
    survival = [each(times) for each in model.predict_survival_function(X.iloc[test])]
    average = np.trapezoid(brier(y[test], survival, times), times) / (times[-1] - times[0])
    assert_allclose(page.search.cv_results_["split2_test_score"][0], -average, 1e-10)


def test_pandas(page):
    theirs = [
        concordance_index(group["time"], -group["pnodes"], group["event"])
        for _, group in page.training.groupby("horTh=yes")
    ]
    assert_allclose(page.by_therapy["estimate"], theirs, 1e-12)


def test_pandas_takes_a_models_predictions(page):
    columns = ["age", "pnodes"]
    theirs = CoxPHSurvivalAnalysis(ties="efron").fit(page.X_train[columns], page.y_train)
    survival = [each(1825) for each in theirs.predict_survival_function(page.X_test[columns])]
    # Their baseline is Breslow's even with Efron's ties.
    assert_allclose(page.with_survival["survival"], survival, atol=2e-3)


def test_pandas_remedies(page):
    matrix = page.forest.predict_survival_function(page.X_test, return_array=True)
    frame = page.X_test.assign(time=page.y_test["time"], event=page.y_test["cens"])
    frame["forest"] = list(matrix)
    found = survacc.prediction_error(frame, survival=page.forest_curve, horizon=page.horizons)
    assert found.equals(page.forest_error)
    frame["band"] = pd.cut(frame["age"], [0, 50, 100])
    assert survacc.cox(frame, "band").coefficients["term"].to_list() == ["band[T.(50, 100]]"]


def test_lifelines(page):
    y, score = apart(page.y_test), page.fitter.predict_partial_hazard(page.X_test).to_numpy()
    theirs = metrics.cumulative_dynamic_auc(y, y, score, page.horizons)[0]
    cox, forest = page.comparison.partition_by("prediction")
    assert_allclose(cox["estimate"], theirs, 1e-10)
    assert_allclose(forest["difference"], forest["estimate"] - theirs, 1e-8)


def test_xgboost_stops_ten_rounds_after_the_best_concordance(page):
    model = page.boosted
    rounds = range(1, model.get_booster().num_boosted_rounds() + 1)
    path = [
        harrell(page.y_stop, model.predict(page.X_stop, iteration_range=(0, k))) for k in rounds
    ]
    assert model.best_iteration == np.argmax(path) == len(path) - 11
    theirs = harrell(page.y_test, model.predict(page.X_test))
    assert 0.6 < theirs == pytest.approx(page.boosted_c["estimate"].item(), abs=1e-12)


def test_xgboosts_predicted_time(page):
    y, median = apart(page.y_test), page.test["median"].to_numpy().astype(float)
    # Whoever is followed for the whole window has a known time within it.
    time, is_known = np.minimum(y["time"], 1825), y["event"] | (y["time"] >= 1825)
    censoring = metrics.CensoringDistributionEstimator().fit(y)
    weights = is_known / censoring.predict_proba(time)
    theirs = np.average(np.abs(np.minimum(median, 1825) - time), weights=weights)
    assert_allclose(page.days_off["estimate"], theirs, 1e-10)


def test_the_parametric_curve_is_scipys_and_xgboosts(page):
    median = page.test["median"].to_numpy().astype(float)[:, None]
    theirs = brier(page.y_test, lognorm(page.sigma, scale=median).sf(page.horizons), page.horizons)
    assert_allclose(page.aft_error["estimate"], theirs, 1e-6)

    times = np.full(len(median), 730.0)
    alive = xgb.DMatrix(page.X_test, label_lower_bound=times, label_upper_bound=times * np.inf)
    their_loss = float(page.aft.eval(alive).rpartition(":")[2])
    ours = page.test.select(-page.log_normal(730.0).log().mean()).item()
    assert ours == pytest.approx(their_loss, rel=1e-5)


def test_hazards_and_masses_give_the_likelihood_of_their_intervals(page):
    def likelihood(mass, time, event):
        k, inside = divmod(min(time, 2190) - 1e-9, 365)
        k = int(k)
        if event and time <= 2190:
            return mass[k] / 365
        return 1 - sum(mass[:k]) - mass[k] * inside / 365

    of_hazards = [[h[k] * np.prod(1 - h[:k]) for k in range(6)] for h in page.hazards]
    outcomes = page.test.select("time", "event").rows()
    theirs = [
        np.mean([np.log(likelihood(x, *y)) for x, y in zip(masses, outcomes, strict=True)])
        for masses in (of_hazards, page.masses)
    ]
    assert_allclose(page.likelihood["estimate"], theirs, 1e-5)


def test_a_three_way_array_of_competing_risks(page):
    def expected(horizon):
        risk = page.by_cause[:, 1, : horizon // 365].sum(axis=1, dtype=float)
        rows = page.competing.select("time", "event", risk=risk).to_dicts()
        return oracle.prediction_error(rows, horizon, risk="risk", cause=2)

    assert_allclose(page.second_error["estimate"], list(map(expected, page.horizons)), 1e-6)


def test_known_censoring_dates_leave_a_plain_binary_outcome(page):
    rng, closed = np.random.default_rng(0), date(2026, 6, 30)
    potential, risk = np.arange(400) % 200, rng.random(400)
    days = np.ceil(rng.exponential(50 / risk)).clip(max=999)
    signup = pl.Series([closed - timedelta(int(each)) for each in potential])
    customers = pl.DataFrame({"signup": signup, "risk": risk}).with_columns(
        cancelled=pl.when(pl.Series(days <= potential)).then(
            pl.col("signup") + pl.duration(days=pl.Series(days))
        )
    )
    result, is_followed = page.fully_followed_auc(customers, closed), potential >= 90
    assert result["n"].item() == is_followed.sum()
    theirs = roc_auc_score(days[is_followed] <= 90, risk[is_followed])
    assert_allclose(result["estimate"], theirs, 1e-12)


def test_the_two_mistakes(page):
    adtte = page.test.select("time", "median", CNSR=1 - pl.col("event"))
    right = adtte.survacc.concordance(risk=-pl.col("median"), event=pl.col("CNSR") == 0)
    assert right["n_events"].item() == page.y_test["cens"].sum()

    stage = page.training["pnodes"].clip(upper=3).astype(int).astype("category")
    staged = page.training.assign(stage=stage)
    assert [survacc.cox(staged, x).coefficients.height for x in ("stage", "C(stage)")] == [1, 2]
