"""What docs/coming-from.md says of other Python packages."""

import lifelines
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose
from pages import run_page
from paths import DATA, ROOT
from sksurv import metrics, nonparametric
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import survacc

TIMES = [0.3, 0.6, 0.9]


def outcome(frame, time="time"):
    return Surv.from_arrays(frame["event"].to_numpy().astype(bool), frame[time].to_numpy())


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


def estimates(result):
    return result["estimate"].to_numpy()


@pytest.fixture(scope="module")
def cohort():
    """No two times are equal in `time`, and most are in `week`."""
    frame = pl.read_csv(DATA / "cohort.csv")
    assert frame["time"].is_unique().all()
    return frame.with_columns(s=np.exp(-2 * np.outer(frame["eta"].exp(), np.square(TIMES))))


class TestScikitSurvival:
    @pytest.mark.parametrize(("time", "score"), [("time", "eta"), ("week", "grade")])
    def test_harrell_agrees_with_and_without_ties(self, cohort, time, score):
        y, scores = outcome(cohort, time), cohort[score].to_numpy().astype(float)
        theirs = metrics.concordance_index_censored(y["event"], y["time"], scores)[0]
        assert_allclose(estimates(cohort.survacc.concordance(risk=score, time=time)), theirs, 1e-12)

    def test_uno_agrees(self, cohort):
        y = outcome(cohort)
        theirs = metrics.concordance_index_ipcw(y, y, cohort["eta"].to_numpy(), tau=0.9)[0]
        ours = cohort.survacc.concordance(risk="eta", method="uno", horizon=0.9)
        assert_allclose(estimates(ours), theirs, 1e-12)

    @pytest.mark.parametrize("score", ["eta", "grade"])
    def test_auc_and_its_mean_agree(self, cohort, score):
        y = outcome(cohort)
        each, mean = metrics.cumulative_dynamic_auc(y, y, cohort[score].to_numpy(), TIMES)
        assert_allclose(estimates(cohort.survacc.auc(risk=score, horizon=TIMES)), each, 1e-12)
        ours = cohort.survacc.auc(risk=score, horizon=TIMES, integrated=True)
        assert_allclose(estimates(ours), mean, 1e-12)

    def test_brier_score_and_its_integral_agree(self, cohort):
        y, s = outcome(cohort), cohort["s"].to_numpy()
        given = {"survival": survacc.curve("s", times=TIMES), "horizon": TIMES}
        ours = cohort.survacc.prediction_error(**given)
        assert_allclose(estimates(ours), metrics.brier_score(y, y, s, TIMES)[1], 1e-12)
        ours = cohort.survacc.prediction_error(**given, integrated=True)
        assert_allclose(estimates(ours), metrics.integrated_brier_score(y, y, s, TIMES), 1e-12)

    def test_curves_agree_under_ties(self, cohort):
        y = outcome(cohort, "week")
        _, survival, band = nonparametric.kaplan_meier_estimator(
            y["event"], y["time"], conf_type="log-log"
        )
        ours = cohort.survacc.risk_sets(time="week").select("survival", "conf_low", "conf_high")
        assert_allclose(ours.to_numpy().T, [survival, *band], 1e-10)
        _, incidence = nonparametric.cumulative_incidence_competing_risks(
            cohort["status"].to_numpy(), y["time"]
        )
        ours = cohort.survacc.risk_sets(time="week", event="status", cause=1)
        assert_allclose(ours["incidence"], incidence[1], 1e-10)

    def test_ridge_cox_agrees(self, cohort):
        theirs = CoxPHSurvivalAnalysis(alpha=20, tol=1e-12)
        theirs.fit(cohort.select("x1", "x2").to_numpy(), outcome(cohort, "week"))
        ours = cohort.survacc.cox("x1 + x2", time="week", ties="breslow", penalty=20)
        assert_allclose(estimates(ours.coefficients), theirs.coef_, 1e-6)

    def test_they_weigh_by_g_at_the_event_and_we_by_its_left_limit(self, cohort):
        given = {"risk": "eta", "horizon": 12.5}
        # They refuse an event that ties with the last censoring, where G(T) is 0.
        cohort = cohort.filter(pl.col("week") < pl.col("week").max())
        y = outcome(cohort, "week")
        theirs = metrics.cumulative_dynamic_auc(y, y, cohort["eta"].to_numpy(), 12.5)[0]
        ours = estimates(cohort.survacc.auc(time="week", **given))
        assert abs(ours - theirs) > 1e-4
        # With each event just before its week's censorings, G(T) and G(T-) are the same.
        apart = cohort.with_columns(time=pl.col("week") - 0.01 * pl.col("event"))
        y = outcome(apart)
        theirs = metrics.cumulative_dynamic_auc(y, y, cohort["eta"].to_numpy(), 12.5)[0]
        assert_allclose(ours, theirs, 1e-12)

    def test_one_censored_at_the_horizon_is_our_control(self):
        frame = pl.DataFrame({"time": [1, 2, 3], "event": [1, 0, 0], "x": [1.0, 2.0, 0.0]})
        y = outcome(frame)
        assert metrics.cumulative_dynamic_auc(y, y, frame["x"].to_numpy(), 2)[0] == 1
        assert estimates(frame.survacc.auc(risk="x", horizon=[2, 2.5])).tolist() == [0.5, 1]

    def test_they_tie_close_scores(self, cohort):
        tiny = cohort.with_columns(pl.col("eta") * 1e-10)
        y = outcome(tiny)
        arrays = y["event"], y["time"], tiny["eta"].to_numpy()
        assert metrics.concordance_index_censored(*arrays)[0] == 0.5
        exact = metrics.concordance_index_censored(*arrays, tied_tol=0)[0]
        assert_allclose(estimates(tiny.survacc.concordance(risk="eta")), exact, 1e-12)

    def test_we_count_an_event_at_tau(self):
        frame = pl.DataFrame({"time": [1, 2, 3], "event": [1, 1, 0], "x": [2.0, 0.0, 1.0]})
        y = outcome(frame)
        assert metrics.concordance_index_ipcw(y, y, frame["x"].to_numpy(), tau=2)[0] == 1
        ours = frame.survacc.concordance(risk="x", method="uno", horizon=2)
        assert_allclose(estimates(ours), 2 / 3)

    def test_the_training_cohorts_censoring_gives_their_auc(self):
        page = run_page(ROOT / "docs" / "coming-from.md")
        train, test = page["train"], page["test"].with_columns(pl.col("time").clip(0, 0.6))
        theirs = metrics.cumulative_dynamic_auc(
            outcome(train), outcome(test), test["x1"].to_numpy(), 0.5
        )[0]
        assert_allclose(estimates(page["like_theirs"]), theirs, 1e-12)
        assert abs(estimates(test.survacc.auc(risk="x1", horizon=0.5)) - theirs) > 1e-5


class TestLifelines:
    @pytest.mark.parametrize(("time", "score"), [("time", "eta"), ("week", "grade")])
    def test_concordance_agrees_once_the_sign_is_turned(self, cohort, time, score):
        theirs = concordance_index(*(cohort[name].to_numpy() for name in (time, score, "event")))
        ours = cohort.survacc.concordance(risk=-pl.col(score), time=time)
        assert_allclose(estimates(ours), theirs, 1e-12)

    def test_curves_agree(self, cohort):
        week, time, event, status = (
            cohort[name].to_numpy() for name in ("week", "time", "event", "status")
        )
        theirs = lifelines.KaplanMeierFitter().fit(week, event)
        ours = cohort.survacc.risk_sets(time="week")
        assert_allclose(ours["survival"], theirs.survival_function_.iloc[1:, 0], 1e-10)
        assert_allclose(ours["conf_low", "conf_high"], theirs.confidence_interval_.iloc[1:], 1e-10)
        theirs = lifelines.AalenJohansenFitter(calculate_variance=False).fit(time, status, 1)
        ours = cohort.survacc.risk_sets(event="status", cause=1)
        assert_allclose(ours["incidence"], theirs.cumulative_density_.iloc[1:, 0], atol=1e-12)

    def test_aalen_johansen_is_jittered_there(self, cohort):
        fitter = lifelines.AalenJohansenFitter(calculate_variance=False, seed=0)
        with pytest.warns(Warning, match="jittered"):
            fitter.fit(cohort["week"].to_numpy(), cohort["status"].to_numpy(), 1)

    def fit(self, cohort, time, penalizer=0.0, **options):
        frame = as_pandas(cohort.select(time, "event", "x1", "x2", "w"))
        fitter = lifelines.CoxPHFitter(penalizer=penalizer)
        exact = {"precision": 1e-12, "r_precision": 1e-15}
        return frame, fitter.fit(
            frame, time, "event", formula="x1 + x2", fit_options=exact, **options
        )

    @pytest.mark.parametrize("time", ["time", "week"])
    def test_cox_agrees_but_for_the_baseline_under_ties(self, cohort, time):
        frame, theirs = self.fit(cohort, time)
        ours = cohort.survacc.cox("x1 + x2", time=time)
        assert_allclose(estimates(ours.coefficients), theirs.params_, 1e-6)
        assert_allclose(ours.coefficients["std_error"], theirs.standard_errors_, 1e-6)
        scores = theirs.predict_log_partial_hazard(frame)
        assert_allclose(cohort.select(ours.risk_score).to_series(), scores, atol=1e-6)
        at = cohort[time].sort()[200]
        predicted = theirs.predict_survival_function(frame, times=[at]).iloc[0]
        gap = np.abs(cohort.select(ours.survival(at)).to_series().to_numpy() - predicted).max()
        assert gap < 1e-6 if time == "time" else 1e-3 < gap < 0.05

    def test_they_interpolate_between_times(self, cohort):
        frame, theirs = self.fit(cohort, "week")
        left, middle, right = theirs.predict_cumulative_hazard(frame[:1], [5, 5.5, 6]).iloc[:, 0]
        assert left < middle == pytest.approx((left + right) / 2)
        ours = cohort.survacc.cox("x1 + x2", time="week").survival
        assert cohort.select((ours(5) == ours(5.5)).all(ignore_nulls=False)).item()

    def test_their_penalty_is_per_row_on_standardised_terms(self, cohort):
        frame, theirs = self.fit(cohort, "time", penalizer=0.1)
        formula = "standardize(x1, ddof=1) + standardize(x2, ddof=1)"
        ours = cohort.survacc.cox(formula, penalty=0.1 * cohort.height)
        scores = theirs.predict_log_partial_hazard(frame)
        assert_allclose(cohort.select(ours.risk_score).to_series(), scores, atol=1e-6)

    def test_weights_give_their_robust_errors(self, cohort):
        _, theirs = self.fit(cohort, "time", weights_col="w", robust=True)
        ours = cohort.survacc.cox("x1 + x2", weight="w").coefficients
        assert_allclose(ours["std_error"], theirs.standard_errors_, 1e-6)


class TestStoredAnswers:
    """Of pycox 0.3.0 and SurvivalEVAL 0.9.0, which both need torch."""

    GRID, HORIZONS = np.linspace(0, 1.6, 17), (0.33, 0.62)

    def scored(self, cohort, interpolation, tied):
        if tied:
            cohort = cohort.with_columns((pl.col("time") * 20).ceil() / 20, pl.col("eta").round())
        survival = np.exp(-2 * np.exp(cohort["eta"].to_numpy()[:, None] / 2) * self.GRID**2)
        curve = survacc.curve("s", times=self.GRID, interpolation=interpolation)
        return lambda verb, **options: estimates(
            verb(cohort.with_columns(s=survival), survival=curve, **options)
        )

    def test_pycox_agrees_without_tied_times(self, cohort):
        ours = self.scored(cohort, "step", tied=False)
        assert_allclose(ours(survacc.concordance, method="antolini"), 0.7593259969539009, 1e-12)
        for loss, theirs in [
            ("squared", [0.16937201257541737, 0.14658432994176837]),
            ("log", [0.5007070058502664, 0.4602946345020649]),
        ]:
            found = ours(survacc.prediction_error, horizon=self.HORIZONS, loss=loss)
            assert_allclose(found, theirs, 1e-12)

    def test_survival_eval_agrees_under_ties(self, cohort):
        ours = self.scored(cohort, "linear", tied=True)
        found = [
            ours(survacc.concordance, method="antolini"),
            ours(survacc.auc, horizon=0.62),
            ours(survacc.prediction_error, horizon=0.5),
            ours(survacc.prediction_error, horizon=self.HORIZONS, integrated=True),
            ours(survacc.time_error, horizon=1.6, method="hinge"),
        ]
        theirs = [
            0.8053812532456,
            0.8726969002210,
            0.1604361772769,
            0.1491547173758,
            0.1475520051384,
        ]
        assert_allclose(np.concatenate(found), theirs, 1e-11)
