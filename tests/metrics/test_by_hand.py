"""Small cohorts worked as fractions, the result's layout, and the rows that are null."""

import math
from statistics import NormalDist

import polars as pl
import polars.selectors as cs
import pytest
from strategies import SURVIVAL, random_cohort

import survacc

# G(t-) is 1 up to time 2, then 4/5 up to time 5. By the horizon 4, the cases weigh 1 and 5/4, the
# three controls 5/4 each, and the second subject nothing.
SIX = pl.DataFrame(
    {
        "time": [1, 2, 3, 5, 6, 7],
        "event": [1, 0, 1, 0, 1, 0],
        "p": [0.8, 0.6, 0.4, 0.5, 0.4, 0.2],
        "q": [None, 0.5, None, None, None, None],
    }
)
MODEL = {"method": "model", "survival_after_censoring": "q"}
IMPUTED = MODEL | {"method": "imputed"}
BRIER = (0.04 + 1.25 * (0.36 + 0.25 + 0.16 + 0.04)) / 6
ALMOST_ONE = pl.lit(math.nextafter(1, 0))
COHORT = random_cohort(1, 60)
NUMBERS = ("estimate", "std_error", "conf_low", "conf_high")


def rising(t):
    return pl.col("p") * t / 4


@pytest.mark.parametrize(
    ("verb", "options", "expected"),
    [
        ("auc", {}, (3 + 1.25 * 1.5) / (3 * 2.25)),
        # Kind 1 earns 4.5 of 6, kind 2 1.5 of 1.5, and kind 3 0.5 of 0.5.
        ("auc", MODEL, 6.5 / 8),
        # The second case now meets the subject who was censored before it, and loses.
        ("auc", IMPUTED, 6.5 / 8.5),
        # The AUC is 1 by time 2, and Kaplan-Meier falls by 1/6 and then by 5/24.
        ("auc", {"horizon": [4, 2], "integrated": True}, (4 + 5 * 13 / 18) / 9),
        ("auc", {"landmark": 1, "horizon": 3}, 1.5 / 3),
        ("auc", {"censoring": lambda t: 0.5 ** t.floor()}, (3 + 4 * 1.5) / (3 * 5)),
        ("prediction_error", {}, BRIER),
        ("prediction_error", {"loss": "absolute"}, (0.2 + 1.25 * (0.6 + 0.5 + 0.4 + 0.2)) / 6),
        (
            "prediction_error",
            {"loss": "log"},
            -(math.log(0.8) + 1.25 * math.log(0.4 * 0.5 * 0.6 * 0.8)) / 6,
        ),
        ("prediction_error", {"scaled": True}, 1 - BRIER / (3 / 8 * 5 / 8)),
        ("prediction_error", MODEL, (0.04 + (0.16 + 0.36) / 2 + 0.36 + 0.25 + 0.16 + 0.04) / 6),
        # At time 0 no one has had the event, and none is predicted.
        ("prediction_error", {"risk": rising, "horizon": [0, 4], "integrated": True}, BRIER / 2),
        ("concordance", {"horizon": None}, (5 + 1.5 + 1) / (5 + 3 + 1)),
        ("concordance", {}, (5 + 1.5) / (5 + 3)),
        ("concordance", {"method": "uno"}, (5 + 1.5 * 25 / 16) / (5 + 3 * 25 / 16)),
        ("concordance", {"strata": pl.col("time") % 2}, (3 + 1) / (3 + 2)),
        ("concordance", {"entry": pl.col("time") // 5 * 2}, (2 + 1.5) / (2 + 3)),
        # The first subject dies of another cause, so meets the later case and beats it.
        ("concordance", {"event": pl.col("event") + (pl.col("time") == 1), "cause": 1}, 1.5 / 4),
        ("auc", {"event": pl.col("event") + (pl.col("time") == 1), "cause": 1}, 1.875 / 4.75),
    ],
)
def test_six_subjects(run, verb, options, expected):
    options = {"risk": "p", "horizon": 4} | options
    result = run(SIX, lambda f: getattr(survacc, verb)(f, **options))
    assert result["estimate"].item() == pytest.approx(expected, abs=1e-14)


def test_round_off_does_not_take_the_worst_brier_score_past_one():
    frame = pl.concat(random_cohort(seed, 30).with_columns(seed=seed) for seed in range(40))
    is_case = (pl.col("event") == 1) & (pl.col("time") <= 4)
    worst = frame.survacc.prediction_error(risk=~is_case, horizon=4, by="seed")["estimate"]
    assert worst.min() == pytest.approx(1)
    assert worst.max() == 1


def test_the_standard_error_of_a_mean():
    frame = pl.DataFrame({"time": [1, 1, 3, 3], "event": 1, "p": [1.0, 0.5, 0.5, 1.0]})
    row = frame.survacc.prediction_error(risk="p", horizon=2).row(0, named=True)
    assert row["std_error"] == pytest.approx(math.sqrt(3**2 + 1 + 1 + 5**2) / 8 / 4)


@pytest.mark.parametrize(
    ("verb", "options", "is_logit"),
    [
        (survacc.auc, {}, True),
        (survacc.concordance, {}, True),
        (survacc.prediction_error, {}, True),
        (survacc.prediction_error, {"loss": "absolute"}, True),
        (survacc.prediction_error, {"loss": "log"}, False),
        (survacc.prediction_error, {"scaled": True}, False),
    ],
)
def test_intervals_are_symmetric_on_their_scale(verb, options, is_logit):
    result = verb(COHORT, risk="p", horizon=4, confidence=0.8, **options)
    value, std_error, low, high = result.select(NUMBERS).row(0)
    if is_logit:
        assert 0 < low < value < high < 1
        std_error /= value * (1 - value)
        value, low, high = (math.log(x / (1 - x)) for x in (value, low, high))
    assert value - low == pytest.approx(high - value)
    # So few cases need more than the normal quantile.
    assert high - value > 1.01 * NormalDist().inv_cdf(0.9) * std_error


def test_results_stack_and_follow_the_order_given(run):
    options = {"risk": ["p", 1 - pl.col("other")], "landmark": [1, 0], "horizon": [4, 2]}
    result = run(COHORT, lambda f: f.survacc.auc(**options, by="site", confidence=None))
    assert result.columns == [
        *("site", "prediction", "metric", "horizon", "method", "landmark", "n", "n_events"),
        *("std_error", "estimate", "conf_low", "conf_high", "note"),
    ]
    assert result.select("site", "prediction", "landmark", "horizon").rows() == [
        (site, name, start, length)
        for site in "ab"
        for name in ("p", "other")
        for start in (1, 0)
        for length in (4, 2)
    ]
    assert result.select(*NUMBERS[1:], "note").count().row(0) == (0, 0, 0, 0)
    assert COHORT.survacc.concordance(risk="p", by="site").schema == result.schema
    error = COHORT.survacc.prediction_error(
        survival=SURVIVAL.lazy, horizon=[2, 4], integrated=True, by="site"
    )
    assert error.schema == result.schema
    assert error.select("prediction", "horizon").unique().rows() == [("survival", None)]


def test_a_selector_names_each_prediction():
    result = COHORT.survacc.concordance(risk=[cs.by_name("p", "q"), pl.col("rate").alias("own")])
    assert result["prediction"].to_list() == ["p", "q", "own"]
    assert result[1].equals(COHORT.survacc.concordance(risk="q"))


@pytest.mark.parametrize("resampling", [{}, {"bootstrap": 20}])
def test_identical_and_perfect_predictions_give_numbers(resampling):
    frame = pl.select(time=pl.int_range(40), event=True)
    risk = {"best": -pl.col("time"), "same": -2 * pl.col("time"), "worst": "time"}
    result = frame.survacc.auc(risk=risk, horizon=20, reference="best", **resampling)
    # Wilson's interval for 19 successes in 19, as there are 19 controls.
    low = 19 / (19 + NormalDist().inv_cdf(0.975) ** 2)
    expected = [(1, 0, low, 1), (1, 0, low, 1), (0, 0, 0, 1 - low)]
    assert result.select(NUMBERS).rows() == [pytest.approx(row) for row in expected]
    differences = result["difference", "difference_std_error", "difference_low", "p_value"]
    assert differences.rows() == [(None,) * 4, (0, 0, None, 1), (-1, 0, None, None)]
    assert result["note"].str.contains("no interval of the difference").to_list()[1:] == [True] * 2


def test_an_infinite_loss_is_infinite_and_loses_every_comparison():
    risk = {"p": "p", "never": pl.lit(0)}
    result = SIX.survacc.prediction_error(risk=risk, horizon=4, loss="log", reference="never")
    row = result.row(0, named=True)
    assert row["estimate"] > 0
    assert (row["difference"], row["p_value"]) == (-math.inf, None)
    assert result["estimate"][1] == math.inf
    assert "infinite" in result["note"][1]


@pytest.mark.parametrize("per_unit", [5, 1e9])
@pytest.mark.parametrize("verb", [survacc.auc, survacc.prediction_error])
def test_one_horizon_is_integrated_over_the_whole_window(run, verb, per_unit):
    frame = survacc.simulate.weibull_cohort(300, censoring="uniform")
    frame = frame.with_columns((pl.col("time") * per_unit).ceil() / per_unit)
    options = {"survival": survacc.simulate.weibull_survival(), "integrated": True}
    options |= {"censoring": "independent"}
    found = run(frame, lambda f: verb(f, horizon=0.8, **options))
    fine = verb(frame, horizon=[k / 10_000 for k in range(8001)], **options)
    assert found["estimate"].item() == pytest.approx(fine["estimate"].item(), abs=3e-4)
    assert found["std_error"].item() == pytest.approx(fine["std_error"].item(), rel=0.02)
    assert found["n_events"].item() == fine["n_events"].item()


@pytest.mark.parametrize("verb", [survacc.auc, survacc.prediction_error])
@pytest.mark.parametrize("window", [{"horizon": 4}, {"horizon": [2, 4], "integrated": True}])
def test_the_note_says_when_a_prediction_supplied_its_own_weights(verb, window):
    curves = {"own": SURVIVAL.lazy, "judged": lambda t: SURVIVAL.lazy(t) ** 2}
    result = verb(
        COHORT, survival=curves, method="model", survival_after_censoring=SURVIVAL.lazy, **window
    )
    assert "its own weights" in result["note"][0]
    assert result["note"][1] is None


def test_a_window_without_length_needs_no_censoring_curve():
    options = {"risk": "p", "landmark": 2, "horizon": 0}
    result = SIX.survacc.prediction_error(**options, censoring=lambda t: 0.5 ** t.floor())
    assert result["estimate"].item() == pytest.approx((0.16 + 0.25 + 0.16 + 0.04) / 4)


def test_stacked_landmarks_that_differ_by_round_off_are_one():
    start = pl.when(pl.col("site") == "a").then(0.3).otherwise(0.1 + 0.2)
    result = COHORT.survacc.auc(risk="p", horizon=4, landmark=start)
    assert result.equals(COHORT.survacc.auc(risk="p", horizon=4, landmark=0.3))


@pytest.mark.parametrize("verb", [survacc.auc, survacc.prediction_error, survacc.concordance])
def test_an_empty_frame(run, verb):
    whole = run(COHORT.clear(), lambda f: verb(f, risk="p", horizon=4))
    assert whole.select("estimate", "n", "note").rows() == [(None, 0, "no one is at risk")]
    for options in ({"by": "site"}, {"landmark": "q"}):
        assert run(
            COHORT.clear(), lambda f, o=options: verb(f, risk="p", horizon=4, **o)
        ).is_empty()


def test_a_lazy_query_reads_late_and_only_what_it_needs():
    read = []

    def spy(name):
        return pl.col(name).map_batches(lambda s: read.append(name) or s, pl.Float64)

    watched = COHORT.lazy().with_columns(spy("p"), spy("rate"), spy("shape"))
    query = watched.survacc.auc(survival=SURVIVAL.lazy, horizon=[2, 4])
    assert query.collect_schema()["estimate"] == pl.Float64
    assert read == []
    assert query.filter(horizon=4).select("n").head(1).collect().item() == COHORT.height
    assert set(read) == {"rate", "shape"}
