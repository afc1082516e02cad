"""Senseless arguments and bad columns are refused, with the reason."""

from concurrent.futures import Executor
from datetime import timedelta

import polars as pl
import pytest
from strategies import INCIDENCE, STEPS, SURVIVAL, random_cohort

import survacc

COHORT = random_cohort(1, 30).with_row_index("row")
CURVE = {"risk": None, "survival": SURVIVAL.lazy}
WINDOW_VERBS = ["auc", "prediction_error", "pairs"]
METRICS = ["auc", "prediction_error", "concordance"]
ALL = [*METRICS, "pairs"]


def each(verbs, *cases):
    return [(verb, *case) for verb in verbs for case in cases]


def call(verb, frame, options):
    return getattr(survacc, verb)(frame, **{"risk": "p", "horizon": 4} | options)


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        *each(
            ALL,
            ({"risk": None}, "exactly one of"),
            ({"survival": "p"}, "exactly one of"),
            ({"risk": []}, "empty"),
            ({"risk": ["p", 1 - pl.col("p")]}, "Duplicate prediction name 'p'"),
            ({"risk": [INCIDENCE.lazy, INCIDENCE.lazy]}, "Duplicate prediction name 'risk'"),
            ({"risk": COHORT["p"].to_numpy()}, "column name or an expression"),
            ({"risk": lambda t: 0.5}, "gave a float"),
            ({"risk": "absent"}, "no column 'absent'.*`risk=`"),
            ({"method": "best"}, "`method` must be one of"),
            ({"horizon": -1}, "`horizon` must be finite and not negative"),
            ({"horizon": "time"}, "`horizon` must be a time"),
            ({"horizon": []}, "`horizon` must be a time"),
            ({"horizon": timedelta(days=1)}, "timedelta"),
            ({"landmark": float("nan")}, "`landmark` must be finite"),
            ({"cause": 0}, "`cause` must be the name or the positive"),
            ({"by": pl.col("site").alias("horizon")}, "alias"),
            ({"risk": INCIDENCE.lazy, "cause": 1, "landmark": 1}, "cannot be conditioned"),
        ),
        *each(
            WINDOW_VERBS,
            ({"horizon": None}, "needs a `horizon`"),
            ({"entry": "q"}, "needs a `landmark`"),
            ({"method": "model"}, "the column 'p' cannot give"),
            ({**CURVE, "method": "model", "cause": 1}, "`cause`"),
            ({**CURVE, "method": "imputed", "cause": 1}, "`cause`"),
            ({**CURVE, "method": "model", "censoring": STEPS.lazy}, "no `censoring` curve"),
            ({"survival_after_censoring": "q"}, "no part in censoring weights"),
            ({"method": "model", "survival_after_censoring": {"x": "q"}}, "names 'x'"),
            (
                {**CURVE, "method": "model", "survival_after_censoring": "q", "horizon": [2, 4]},
                "belongs to one window",
            ),
            ({"censoring": "q"}, "'independent', a formula .* or a curve"),
        ),
        *each(
            METRICS,
            ({"confidence": 95}, "`confidence` must lie between"),
            ({"reference": "other"}, "`reference` must be the name"),
            ({"bootstrap": True}, "number of resamples"),
            ({"bootstrap": 1}, "number of resamples"),
            ({"bootstrap": 9, "confidence": None}, "Leave one of them out"),
            ({"bootstrap": 9, "seed": -1}, "`seed` must be"),
            ({"bootstrap": 9, "executor": 4}, "`executor` must be"),
            ({"seed": 1}, "resampling alone"),
            ({"executor": Executor()}, "resampling alone"),
        ),
        *each(
            ["auc", "prediction_error"],
            ({**CURVE, "integrated": True, "horizon": 0}, "above 0"),
            ({"integrated": "yes"}, "`integrated` must be one of"),
        ),
        *each(
            ["prediction_error"],
            ({"horizon": [2, 4]}, "one column of probabilities"),
            ({"landmark": [1, 2]}, "one column of probabilities"),
            ({"risk": None, "survival": "p", "cause": 1}, "not the incidence"),
            ({**CURVE, "cause": 1}, "not the incidence"),
            ({"loss": "hinge"}, "`loss` must be one of"),
        ),
        *each(
            ["concordance"],
            ({**CURVE, "horizon": None}, "`horizon`"),
            ({"method": "uno", "entry": "q"}, "Uno's"),
            ({"censoring": STEPS.lazy}, "each member's curve"),
            ({**CURVE, "method": "gonen_heller", "horizon": None}, "log hazard ratio"),
            ({"risk": None, "survival": "p", "method": "semiparametric"}, "log hazard ratio"),
        ),
        ("auc_components", {**CURVE, "method": "ipcw"}, "`method` must be one of"),
        ("auc_components", {}, "the column 'p' cannot give"),
    ],
)
def test_arguments_are_refused_before_any_row_is_read(verb, options, message):
    for frame in (COHORT, COHORT.lazy()):
        with pytest.raises(survacc.InputError, match=message):
            call(verb, frame, options)


def spoilt(name, value, rows=2):
    return pl.when(pl.col("row") < rows).then(value).otherwise(name).alias(name)


@pytest.mark.parametrize(
    ("verb", "change", "options", "message"),
    [
        *each(
            ["auc", "concordance", "pairs"],
            (spoilt("p", None), {}, "'p' .*null.* 2 rows"),
            (spoilt("p", float("nan")), {}, "'p' .*NaN.* 2 rows"),
            (spoilt("p", 1.5), {"risk": None, "survival": "p"}, r"outside \[0, 1\].* 2 rows"),
        ),
        *each(
            ["prediction_error"],
            (pl.col("p").cast(pl.String), {}, "'p' .*text.*cast"),
            (spoilt("p", float("inf"), 1), {}, "'p' .*infinite.* 1 row"),
            (pl.concat_list("p"), {}, "survacc.curve"),
            (spoilt("p", -0.1), {}, r"'p' .*outside \[0, 1\].* 2 rows"),
            (spoilt("time", -1), {}, "'time' has negative times in 2 rows"),
            (spoilt("time", None), {}, "'time' has null values in 2 rows"),
            (spoilt("event", None), {}, "'event' has null values in 2 rows"),
            (pl.col("event") + 1, {}, r"'event' has values other than 0 and 1 \(2\)"),
            (pl.col("event") / 2, {"cause": 1}, "fractional"),
            (spoilt("q", -1), {"weight": "q"}, "'q' .*negative weights in 2 rows"),
            (spoilt("q", 1e160), {"weight": "q"}, r"'q' .*above 1e\+75 in 2 rows"),
            (pl.lit(1e-160).alias("q"), {"weight": "q"}, "'q' .*only weights below.* 30 rows"),
            (spoilt("q", 1e-160), {"weight": "q", "by": pl.col("row") < 2}, "below.* 2 rows"),
            (spoilt("site", None), {"id": "site"}, "'site' .*null"),
            (spoilt("q", None), {"landmark": "q"}, "'q' .*null"),
            (pl.lit(1).alias("start"), {"landmark": "start", "id": "site"}, "already appears"),
            (pl.col("time").alias("q"), {"entry": "q", "landmark": 1}, "not before 'time'"),
            (spoilt("rate", None), CURVE, "curve 'survival' has null.* 2 rows"),
            (-pl.col("rate"), CURVE, "curve 'survival' has probabilities outside"),
            (pl.col("p"), {"risk": SURVIVAL.lazy, "landmark": 1}, "falls from 1"),
            (
                spoilt("q", None, 30),
                {"method": "model", "survival_after_censoring": "q"},
                "censored in the window needs a value",
            ),
        ),
    ],
)
def test_bad_values_are_named_when_the_query_runs(run, verb, change, options, message):
    with pytest.raises(survacc.InputError, match=message):
        run(COHORT.with_columns(change), lambda frame: call(verb, frame, options))


def test_overlapping_rows_name_a_subject():
    frame = pl.DataFrame({"who": ["x", "x"], "entry": [0, 1], "time": [2, 3], "event": 0, "p": 0})
    with pytest.raises(survacc.InputError, match=r"overlapping periods .*'x'"):
        frame.survacc.concordance(risk="p", entry="entry", id="who")


def test_a_model_or_its_survival_curve_is_no_risk():
    model = COHORT.survacc.cox("p")
    with pytest.raises(survacc.InputError, match=r"risk=model\.risk_score"):
        COHORT.survacc.auc(risk=model, horizon=4)
    with pytest.raises(survacc.InputError, match="Pass it as `survival=`"):
        COHORT.survacc.auc(risk={"cox": model.survival}, horizon=4)


@pytest.mark.parametrize(
    "options",
    [
        {"horizon": [2, 4]},
        {"risk": ["p", "q"]},
        {"landmark": "q"},
        {"by": "site"},
        {"confidence": 0.9},
        {"bootstrap": 10},
    ],
)
def test_an_expression_gives_one_number(options):
    with pytest.raises(survacc.InputError, match="on the frame"):
        pl.col("time").survacc.auc(**{"risk": "p", "horizon": 4} | options)


def test_a_selector_in_an_expression_is_one_column(run):
    time = pl.col("time").survacc
    one = time.concordance(risk=pl.selectors.matches("^p$"))
    assert run(COHORT, lambda f: f.select(one)).equals(COHORT.select(time.concordance(risk="p")))
    for several in (time.concordance(risk=pl.col("p", "q")), time.at_risk(pl.col("p", "q"))):
        with pytest.raises(survacc.InputError, match=r"must select one column, got \['p', 'q'\]"):
            run(COHORT, lambda frame, several=several: frame.select(several))
