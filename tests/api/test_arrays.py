"""`metric`, `scorer`, and other libraries' frames."""

import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cohorts import COHORT
from hypothesis import given
from hypothesis import strategies as st
from known_truth import replicates
from polars.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.util import Surv
from strategies import concordance_calls, window_calls

import survacc

OUTCOME = {"time": COHORT["time"].to_numpy(), "event": COHORT["event"].to_numpy()}
TIMES = np.linspace(0.1, 0.9, 9)
MATRIX = np.exp(-np.exp(COHORT["eta"].to_numpy())[:, None] * TIMES**2)
X, Y = COHORT["x1", "x2", "x3"].to_numpy(), Surv.from_arrays(OUTCOME["event"], OUTCOME["time"])


@given(
    concordance_calls() | window_calls(method="ipcw", curve=False, censoring=False),
    st.sampled_from([np.asarray, list]),
)
def test_a_column_gives_the_verbs_number(call, holder):
    call = call.but(**{call.side: "p"})
    keywords = {k: x for k, x in call.keywords.items() if k != call.side} | {
        "time": "time",
        "event": "event",
    }
    arrays = {
        k: call.frame[x].to_numpy()
        for k, x in keywords.items()
        if k != "method" and isinstance(x, str)
    }
    found = survacc.metric(call.verb, **keywords | arrays)(
        **{call.side: holder(call.frame["p"].to_numpy())}
    )
    assert type(found) is float
    assert (None if math.isnan(found) else found) == call.estimate()


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("auc", {"horizon": [0.6, 0.3], "landmark": [0, 0.1]}),
        ("average_precision", {"horizon": 0.55}),
        ("concordance", {"method": "antolini"}),
        ("log_likelihood", {"times": [0.2, 0.7]}),
        ("prediction_error", {"horizon": TIMES, "integrated": True}),
        ("prediction_error", {"horizon": 0.8, "integrated": True, "scaled": True}),
        ("time_error", {"horizon": 0.8}),
    ],
)
@pytest.mark.parametrize("matrix", [MATRIX, np.asfortranarray(MATRIX, np.float32)])
def test_a_matrix_gives_the_verbs_numbers_again_and_again(verb, options, matrix):
    metric = pickle.loads(pickle.dumps(survacc.metric(verb, **OUTCOME, **options)))
    for values, kind in ((matrix, "linear"), (matrix[::-1], "linear"), (matrix, "step")):
        grid = {"times": TIMES, "interpolation": kind}
        curve = survacc.curve("s", **grid)
        expected = getattr(survacc, verb)(COHORT.with_columns(s=values), survival=curve, **options)
        assert np.ravel(metric(survival=values, **grid)) == pytest.approx(
            expected["estimate"].to_list()
        )


def test_each_call_tests_the_censoring_anew():
    frame = replicates(1, 2000, "those high in a leave")
    auc = survacc.metric("auc", time=frame["time"], event=frame["event"], horizon=1)
    for name in "aba":
        assert auc(risk=frame[name]) == frame.survacc.auc(risk=name, horizon=1)["estimate"].item()


def test_predicted_times():
    error = survacc.metric("time_error", time=[2, 9], event=[True, False], horizon=5)
    assert error(predicted=[[3], [20]]) == 0.5


@pytest.mark.parametrize(
    ("options", "predictions", "message"),
    [
        ({"by": "site"}, {}, "on a frame"),
        ({"risk": X[:, 0]}, {}, "in each call"),
        ({"weight": [1, 2]}, {}, "`weight` has 2 values, and `time` has 400"),
        ({"horizn": 1}, {}, "Did you mean `horizon`"),
        ({}, {}, "exactly one"),
        ({}, {"risk": X[1:, 0]}, r"shape \(399,\)"),
        ({}, {"survival": MATRIX}, "`times=`"),
        ({"horizon": 1}, {"survival": MATRIX.T, "times": TIMES}, "rows by times"),
        ({}, {"survival": MATRIX, "times": TIMES}, "antolini"),
        ({}, {"risk": np.append(X[1:, 0], np.nan)}, "NaN values in 1 row"),
    ],
)
def test_refusals(options, predictions, message):
    with pytest.raises(survacc.InputError, match=message):
        survacc.metric("concordance", **OUTCOME, **options)(**predictions)


class TestScorer:
    MODEL = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()).fit(X, Y)

    @pytest.mark.parametrize(
        ("verb", "options", "sign"),
        [
            ("auc", {"horizon": 0.5}, 1),
            ("concordance", {"method": "antolini"}, 1),
            ("log_likelihood", {}, 1),
            ("prediction_error", {"horizon": 0.5, "integrated": True}, -1),
            ("prediction_error", {"horizon": 0.5, "scaled": True}, 1),
            ("time_error", {"horizon": 0.5}, -1),
        ],
    )
    def test_it_is_the_verbs_number_and_higher_is_better(self, verb, options, sign):
        curve = COHORT.survacc.cox("x1 + x2 + x3").survival
        expected = getattr(survacc, verb)(COHORT, survival=curve, **options)["estimate"].item()
        scorer = pickle.loads(pickle.dumps(survacc.scorer(verb, **options)))
        assert scorer(self.MODEL, X, Y) == pytest.approx(sign * expected, rel=1e-5)
        assert scorer(self.MODEL, X[::-1], Y) < sign * expected

    def test_a_model_of_times_is_turned_round(self):
        model = IPCRidge().fit(X, Y)
        assert survacc.scorer("concordance")(model, X, Y) > 0.7
        expected = COHORT.with_columns(t=model.predict(X)).survacc.time_error(
            predicted="t", horizon=1
        )
        assert survacc.scorer("time_error", horizon=1)(model, X, Y) == -expected["estimate"].item()

    def test_a_search_picks_the_best_or_stops(self):
        def search(folds):
            scoring = survacc.scorer("prediction_error", horizon=0.5)
            grid = {"alpha": [1e6, 0.1]}
            return GridSearchCV(
                CoxPHSurvivalAnalysis(), grid, scoring=scoring, cv=folds, error_score="raise"
            ).fit(X, Y)

        assert search(3).best_params_ == {"alpha": 0.1}
        with pytest.raises(survacc.InputError, match="after the last follow-up"):
            search(
                PredefinedSplit(
                    np.where((OUTCOME["time"] < 0.3) & ~OUTCOME["event"].astype(bool), 0, -1)
                )
            )

    def test_several_windows_are_refused(self):
        with pytest.raises(survacc.InputError, match="one number"):
            survacc.scorer("auc", horizon=[1, 2])


class ArrowStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return COHORT.__arrow_c_stream__(requested_schema)


PANDAS = pd.DataFrame(COHORT.to_dict(as_series=False), index=range(800, 0, -2))


@pytest.mark.parametrize(
    "frame",
    [PANDAS, PANDAS.astype({"site": "string", "event": "boolean", "p": "Float64"}), ArrowStream()],
    ids=["pandas", "nullable pandas", "Arrow"],
)
def test_other_frames_give_polars(frame):
    options = {"risk": "p", "horizon": 0.5, "by": "site"}
    assert_frame_equal(survacc.evaluate(frame, **options), COHORT.survacc.evaluate(**options))
    assert_frame_equal(
        survacc.cox(frame, "x1 + site").coefficients, COHORT.survacc.cox("x1 + site").coefficients
    )


def test_pandas_keeps_its_order_of_levels_its_gaps_and_its_arrays():
    levels = sorted(set(PANDAS["site"]), reverse=True)
    frame = PANDAS.assign(site=pd.Categorical(PANDAS["site"], levels), s=list(MATRIX))
    frame = frame.assign(mixed=[1, "a", None, 2.5] * 100).reindex([*frame.index, -1])
    result = survacc.auc(frame, survival=survacc.curve("s", times=TIMES), horizon=0.5, by="site")
    assert result["site"].to_list() == levels
    assert result["n"].sum() == 400
    assert result["site"].dtype == pl.Enum(levels)


def test_a_search_is_scored_as_its_best_model():
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    cohort = survacc.simulate.weibull_cohort(200)
    X, y = 5 * cohort["x1", "x2"].to_numpy(), Surv.from_arrays(cohort["event"], cohort["time"])
    search = GridSearchCV(make_pipeline(CoxPHSurvivalAnalysis()), {}, cv=2)
    nested = make_pipeline(StandardScaler(), search).fit(X, y)
    brier = survacc.scorer("prediction_error", horizon=0.4)
    assert brier(nested, X, y) == pytest.approx(brier(CoxPHSurvivalAnalysis().fit(X, y), X, y))


def test_the_bins_of_pandas_are_levels_in_their_order():
    import pandas as pd

    cohort = survacc.simulate.weibull_cohort(200)
    frame = pd.DataFrame(cohort.to_dict(as_series=False))
    frame["band"] = pd.cut(frame["x1"], [-10, -1, 2, 10])
    found = survacc.concordance(frame, risk="x2", by="band")
    assert found["band"].to_list() == ["(-10, -1]", "(-1, 2]", "(2, 10]"]
    assert found["n"].to_list() == frame["band"].value_counts(sort=False).tolist()


def test_a_published_model_says_how_to_predict():
    with pytest.raises(AttributeError, match="with_columns"):
        survacc.published("x1", {"x1": 1.0}, baseline={1: 0.8}).predict  # noqa: B018
