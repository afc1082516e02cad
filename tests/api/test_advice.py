"""What a newcomer gets wrong, and the message that leads to the remedy."""

import inspect
import math
import pickle
from datetime import timedelta
from importlib.metadata import version

import numpy as np
import polars as pl
import pytest

import survacc
from survacc import InputError

COHORT = survacc.simulate.weibull_cohort(200).with_columns(
    p=0.3, stage=pl.when(pl.col("x2") > 0).then(pl.lit("late")).otherwise(pl.lit("early"))
)


@pytest.fixture(scope="module")
def model():
    return COHORT.survacc.cox("x1 + stage")


@pytest.mark.parametrize("formula", ["x1 + x1**2", "x2 + np.exp(x1) ** 3", "(x1 + x1)**2"])
def test_a_power_is_not_silently_dropped_from_a_formula(formula):
    with pytest.raises(InputError, match=r"crosses terms.*I\(x\*\*2\)"):
        COHORT.survacc.cox(formula)


def test_a_power_of_a_sum_still_crosses_its_terms():
    terms = COHORT.survacc.cox("(x1 + x2)**2 + I(x3**2)").coefficients["term"]
    assert set(terms) == {"x1", "x2", "x1:x2", "I(x3 ** 2)"}


def test_survival_at_one_time_is_refused_as_a_risk(model):
    survival = model.survival(0.5)
    with pytest.raises(InputError, match="Pass it as `survival=`"):
        COHORT.survacc.auc(risk=survival, horizon=0.5)
    declared = COHORT.survacc.auc(survival=survival, horizon=0.5)["estimate"].item()
    turned = COHORT.survacc.auc(risk={"a": 1 - survival, "b": -survival}, horizon=0.5)
    assert turned["estimate"].to_list() == pytest.approx([declared] * 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"risk": pl.col("p") * 100}, "Divide percentages by 100"),
        ({"risk": "x1"}, "or a curve.$"),
        ({"risk": "stage"}, "give each label a number"),
        ({"risk": pl.concat_arr("p")}, r"\.arr\.first\(\)"),
        ({"risk": 0.3}, r"pl\.lit\(value\)"),
        ({"risk": np.zeros(200)}, "got ndarray.*with_columns"),
        ({"risk": "Score"}, "no column 'Score'. Did you mean 'score'.*as `risk=`"),
        ({"event": pl.col("event") + 1}, "2, in R's 1/2 coding"),
        ({"horizon": timedelta(1)}, "^Column 'time' holds plain numbers"),
        ({"times": [0.5]}, "Did you mean `horizon`"),
        ({"random_state": 1}, "Did you mean `seed`"),
        ({"risk": lambda t: 1 - math.exp(-t)}, "cannot take a time expression"),
        ({"risk": lambda t: pl.col("p") if t > 1 else 0}, "cannot take a time expression"),
    ],
)
def test_a_mistaken_argument_gets_its_remedy(options, message):
    with pytest.raises(InputError, match=message):
        COHORT.survacc.prediction_error(**{"risk": "p", "horizon": 0.5} | options)


@pytest.mark.parametrize("keyword", ["times", "horizon"])
def test_times_for_kaplan_meier_lead_to_at(keyword):
    with pytest.raises(InputError, match="Did you mean `at`"):
        COHORT.survacc.risk_sets(**{keyword: 0.5})


def test_a_curve_without_a_horizon_is_told_to_give_one(model):
    with pytest.raises(InputError, match="Pass `horizon=`"):
        COHORT.survacc.concordance(survival=model.survival)


def test_a_missing_covariate_is_not_blamed_on_the_argument(model, run):
    for argument, given in {"survival": model.survival, "risk": model.risk_score}.items():
        options = {argument: given, "horizon": 0.5}
        with pytest.raises(InputError, match=f"no column 'x1'. `{argument}=` reads it"):
            run(COHORT.drop("x1"), lambda f, options=options: f.survacc.auc(**options))


def test_a_null_covariate_names_the_columns_of_the_curve(model):
    holed = COHORT.with_columns(x1=pl.when(pl.row_index() > 0).then("x1"))
    with pytest.raises(InputError, match=r"1 row.*'x1', 'stage'"):
        holed.survacc.auc(survival=model.survival, horizon=0.5)


def test_an_error_inside_a_curve_ends_with_its_remedy(model):
    with pytest.raises(InputError, match=r"'unheard of'.*filter them out\.$"):
        COHORT.with_columns(stage=pl.lit("unheard of")).survacc.auc(
            survival=model.survival, horizon=0.5
        )


@pytest.mark.parametrize("time", [[0.2, 0.4], np.array([0.2, 0.4]), COHORT])
def test_a_curve_is_called_with_one_time(model, time):
    for curve in (model.survival, survacc.curve("p", times=1)):
        with pytest.raises(InputError, match="one time or a column of times"):
            curve(time)


def test_positional_arguments_are_shown_their_keywords():
    with pytest.raises(TypeError, match=r"without a name.*`risk=`, `survival=`, `horizon=`"):
        COHORT.survacc.auc("score", 0.5)


def test_arrays_are_sent_to_a_frame():
    with pytest.raises(InputError, match=r"Put arrays in a `pl\.DataFrame`"):
        survacc.concordance(COHORT.to_numpy(), risk="score")


def test_the_receiver_of_an_expression_is_the_time():
    with pytest.raises(InputError, match="the receiver is the time column"):
        pl.col("score").survacc.concordance(time="time")


def test_names_from_other_packages_lead_to_ours(model):
    fine_gray = COHORT.survacc.fine_gray("x1", event=pl.col("event").cast(pl.Int8), cause=1)
    for owner, name, message in [
        (survacc, "brier_score", "survacc has no `brier_score`. Use `prediction_error`"),
        (survacc, "concordence", "Did you mean `concordance`"),
        (survacc, "nothing_like_it", "It has `CoxModel`, .*`validate`, `with_risk_score`.$"),
        (COHORT.survacc, "brier_score", "Use `prediction_error`"),
        (COHORT.lazy().survacc, "kaplan_meier", "Use `risk_sets`"),
        (COHORT.survacc, "concordence", "Did you mean `concordance`"),
        (pl.col("time").survacc, "c_index", "Use `concordance`"),
        (pl.col("time").survacc, "evaluate", "on an expression.*It has `at_risk`, `auc`"),
        (model, "predict", r"with_columns\(model.risk_score\)"),
        (model, "summary", "`coefficients`"),
        (model, "baseline_survival_", r"Use `baseline\(\)`"),
        (model, "plot", r"coefficients.survacc.plot\(\)"),
        (fine_gray, "survival", "use `incidence`, and pass it as `risk=`"),
        (fine_gray, "predict_survival_function", r"model.incidence\(time\)"),
    ]:
        with pytest.raises(AttributeError, match=message):
            getattr(owner, name)


def test_a_cox_curve_pickles_without_cloudpickle(model):
    stored = pickle.dumps(model.survival)
    assert b"cloudpickle" not in stored
    assert COHORT.select(pickle.loads(stored)(0.5)).equals(COHORT.select(model.survival(0.5)))


def test_help_opens_with_the_keywords_alone():
    assert str(inspect.signature(COHORT.survacc.auc)).startswith("(*, risk=None, survival=None, ")
    assert next(iter(inspect.signature(survacc.auc).parameters)) == "frame"


def test_the_version_to_cite_is_the_installed_one():
    assert survacc.__version__ == version("survacc")
