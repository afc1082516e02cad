"""Antolini's concordance, D-calibration, the log likelihood and the error of predicted times."""

import math
import tracemalloc
from datetime import timedelta

import numpy as np
import oracle
import polars as pl
import pytest
import whole_curve_oracle
from cohorts import COHORT, HAND
from hypothesis import given
from hypothesis import strategies as st
from known_truth import coverage
from polars.testing import assert_frame_equal
from strategies import GENTLE, INCIDENCE, STEPS, SURVIVAL, Call, cohorts

import survacc
from survacc.metrics.concordance import antolini

ANTOLINI = {"method": "antolini"}
# Straight lines: row k falls from 1 to 1 - p by time 10.
LINES = survacc.curve([1 - pl.col("p")], times=[10])


def estimates(result):
    return result["estimate"].to_list()


class TestByHand:
    def test_antolini(self, run):
        """The first case is ranked right against both others, and the second is ranked wrong."""
        curves = [[0.5, 0.4], [0.9, 0.3], [0.7, 0.2]]
        frame = pl.DataFrame({"time": [1, 2, 3], "event": [1, 1, 0], "s": curves})
        curve = survacc.curve("s", times=[1, 2], interpolation="step")
        assert estimates(
            run(frame, lambda f: f.survacc.concordance(survival=curve, **ANTOLINI))
        ) == [2 / 3]

    def test_d_calibration(self, run):
        """Events at 0.91, 0.91 and 0.51. The censored are at 0.9, 0.82 and 0.92."""
        lower = (0.5 / 0.9 + 0.5 / 0.82 + 0.5 / 0.92) / 6
        result = run(HAND, lambda f: f.survacc.d_calibration(survival=LINES, bins=2))
        assert result["bin"].to_list() == [0.5, 1]
        assert estimates(result) == pytest.approx([lower, 1 - lower])
        assert result["p_value"][0] == pytest.approx(math.erfc(math.sqrt(12) * (0.5 - lower)))

    def test_log_likelihood(self, run):
        """The event at 7 comes after the last of the times, and counts as censored there."""
        result = run(HAND, lambda f: f.survacc.log_likelihood(survival=LINES, times=[2, 6]))
        assert estimates(result) == pytest.approx(
            [np.log([0.09, 0.9, 0.03, 0.82, 0.58, 0.94]).mean()]
        )
        assert result["n_events"].item() == HAND.filter(pl.col("time") <= 6)["event"].sum()

    @pytest.mark.parametrize(
        ("options", "expected"),
        [
            ({}, (3 + 5 / 4 * (1 + 1 + 1 + 1)) / 6),
            ({"loss": "squared"}, (9 + 5 / 4 * 4) / 6),
            ({"method": "hinge"}, (3 + 0 + 1 + 1 + 1 + 1) / 6),
        ],
    )
    def test_time_error(self, run, options, expected):
        result = run(
            HAND, lambda f: f.survacc.time_error(predicted=pl.lit(4), horizon=5, **options)
        )
        assert estimates(result) == pytest.approx([expected])

    @pytest.mark.parametrize(
        ("interpolation", "loss", "predicted"),
        [
            ("linear", "absolute", 3),
            ("step", "absolute", 4),
            ("linear", "squared", 2.95),
            ("step", "squared", 3.7),
        ],
    )
    def test_the_time_that_a_curve_predicts(self, interpolation, loss, predicted):
        values = [pl.lit(0.7), pl.lit(0.3), pl.lit(0.1)]
        curve = survacc.curve(values, times=[2, 4, 6], interpolation=interpolation)
        found, expected = (
            estimates(HAND.survacc.time_error(**one, horizon=5, loss=loss))
            for one in ({"survival": curve}, {"predicted": pl.lit(predicted)})
        )
        assert found == pytest.approx(expected)


class TestOtherPackages:
    TIMES = np.linspace(0.001, 1.6, 21)
    eta, x3 = COHORT["eta", "x3"].to_numpy().T[:, :, None]
    FRAME = COHORT.with_columns(s=np.exp(-2 * np.exp(eta / 2) * TIMES ** (2 * np.exp(0.3 * x3))))

    def test_pycox(self, run):
        """pycox 0.3.0, `concordance_td(method="antolini")`."""
        curve = survacc.curve("s", times=self.TIMES, interpolation="step")
        found = run(self.FRAME, lambda f: f.survacc.concordance(survival=curve, **ANTOLINI))
        assert estimates(found) == pytest.approx([0.6140249265289487], abs=1e-13)

    def test_survival_eval(self, run):
        """SurvivalEVAL 0.9.0, `d_calibration` and the unweighted `mean_error(method="Hinge")`."""
        curve = survacc.curve("s", times=self.TIMES)
        found = run(self.FRAME, lambda f: f.survacc.d_calibration(survival=curve))
        counts = [
            39.592667584,
            41.978256657,
            38.477056909,
            35.084675477,
            39.691589155,
            37.404230841,
            34.82164446,
            30.252329982,
            34.610596994,
            68.086951942,
        ]
        assert found["estimate"].to_numpy() * 400 == pytest.approx(counts, abs=1e-8)
        assert found["p_value"].unique().item() == pytest.approx(0.003672625196875049)
        options = {"predicted": 0.6 * (-pl.col("eta") / 2).exp(), "horizon": 1.6, "method": "hinge"}
        found = run(COHORT, lambda f: f.survacc.time_error(**options))
        assert estimates(found) == pytest.approx([0.12269258505818169])

    def test_the_likelihood_tends_to_scipys(self):
        from scipy.stats import weibull_min

        time, event, eta = COHORT["time", "event", "eta"].to_numpy().T
        law = weibull_min(1, scale=np.exp(-eta))
        expected = np.where(event, law.logpdf(time), law.logsf(time)).mean()
        found = COHORT.survacc.log_likelihood(
            survival=lambda t: (-t * pl.col("eta").exp()).exp(), times=np.linspace(0, 1.6, 400_001)
        )
        assert estimates(found) == pytest.approx([expected], abs=1e-5)


@st.composite
def calls(draw, verb):
    def maybe(**choices):
        return {
            k: x for k, values in choices.items() if (x := draw(st.sampled_from([None, *values])))
        }

    design = {name: draw(st.booleans()) for name in ("entry", "id", "weight")}
    options = maybe(landmark=[1, 1.5])
    if verb == "concordance":
        design |= {"strata": draw(st.booleans())}
        options |= ANTOLINI | maybe(horizon=[3, 4.5], cause=[1, 2])
        options |= {"survival": draw(st.sampled_from([SURVIVAL, STEPS]))}
        if "cause" in options:
            options = {k: x for k, x in options.items() if k not in ("survival", "landmark")}
            options["risk"] = INCIDENCE
        return Call(verb, draw(cohorts(causes="cause" in options, **design)), options)
    options |= {"survival": GENTLE} | ({"landmark": 2} if design["entry"] else {})
    if verb == "time_error":
        options |= {"horizon": draw(st.sampled_from([3, 4.5]))} | maybe(
            loss=["squared"], method=["hinge"]
        )
        if draw(st.booleans()):
            options = {k: x for k, x in options.items() if k != "survival"} | {"predicted": "rate"}
    elif verb == "log_likelihood":
        options |= maybe(times=[[2, 5], [0.5, 3, 4.5, 9]])
    else:
        options |= maybe(bins=[3], horizon=[3])
    return Call(verb, draw(cohorts(**design)), options)


@pytest.mark.parametrize("verb", ["concordance", "d_calibration", "log_likelihood", "time_error"])
@given(data=st.data())
def test_brute_force(verb, data):
    call = data.draw(calls(verb))
    keywords, rows = call.oracle_keywords, call.frame.to_dicts()
    if verb == "concordance":
        keywords = {k: x for k, x in keywords.items() if k not in ("method", "risk")}
        keywords.setdefault("survival", SURVIVAL.plain)

    def expected(rows):
        function = getattr(whole_curve_oracle, verb.replace("concordance", "antolini"))
        return np.ravel(function(rows, **keywords))

    # The mean of a curve is a numerical integral.
    tolerance = 1e-6 if call.options.get("loss") else 1e-9
    result = call.result()
    assert estimates(result) == pytest.approx(expected(rows).tolist(), abs=tolerance)
    if (found := result["std_error"][0]) is not None:
        error = oracle.standard_error(lambda moved: expected(moved)[0], rows)
        assert found == pytest.approx(error, abs=tolerance)


def crossing(count, size, seed=0):
    """Weibull curves whose shapes differ, and a model that knows only their scales."""
    rng, rows = np.random.default_rng(seed), count * size
    scale, shape = np.exp(0.5 * rng.normal(size=(2, rows)))
    onset, last_seen = scale * rng.weibull(1.3 * shape), rng.uniform(0, 3, rows)
    outcome = {"time": np.minimum(onset, last_seen), "event": onset <= last_seen}
    return pl.DataFrame(
        outcome | {"scale": scale, "shape": 1.3 * shape, "replicate": np.arange(rows) // size}
    )


MODELS = {
    "true": lambda t: (-((t / pl.col("scale")) ** pl.col("shape"))).exp(),
    "one shape": lambda t: (-((t / pl.col("scale")) ** 1.1)).exp(),
}
JUDGES = {
    "concordance": (ANTOLINI, 1),
    "log_likelihood": ({"times": np.linspace(0.1, 1.5, 15)}, 1),
    "time_error": ({"horizon": 1.5}, -1),
    "average_precision": ({"horizon": 0.4}, 1),
}


@pytest.mark.parametrize("verb", JUDGES)
def test_the_true_model_wins_and_intervals_cover(verb):
    function, (options, sign) = getattr(survacc, verb), JUDGES[verb]
    truth = function(crossing(1, 200_000, seed=1), survival=MODELS, reference="true", **options)
    assert sign * truth["difference"][1] < -5 * truth["difference_std_error"][1]
    found = function(
        crossing(1000, 150 if verb == "concordance" else 400),
        survival=MODELS["true"],
        by="replicate",
        **options,
    )
    assert 0.93 <= coverage(found, truth["estimate"][0]) <= 0.97


def test_the_true_model_alone_is_d_calibrated():
    result = crossing(1, 20_000).survacc.d_calibration(survival=MODELS, reference="true")
    assert result["p_value"][-1] < 1e-6 < 0.05 < result["p_value"][0]
    assert result["difference_p_value"].min() < 1e-6
    found = crossing(300, 400).survacc.d_calibration(survival=MODELS["true"], by="replicate")
    assert 0.93 <= coverage(found, 0.1) <= 0.97


def on_a_grid(frame, count=50):
    times, (scale, shape) = (
        np.linspace(0, 3, count),
        frame["scale", "shape"].to_numpy().T[:, :, None],
    )
    return frame.with_columns(s=np.exp(-((times / scale) ** shape))), times


@pytest.mark.parametrize("size", [4000, 12_000])
def test_pooled_times_keep_antolinis_c_within_its_bound(monkeypatch, size):
    frame, times = on_a_grid(crossing(1, size))
    options = {"survival": survacc.curve("s", times=times), **ANTOLINI}
    pooled = frame.survacc.concordance(**options)
    monkeypatch.setattr(antolini, "_EXACT_WORK", np.inf)
    exact = frame.survacc.concordance(**options)
    assert 0 < abs(pooled["estimate"].item() - exact["estimate"].item()) < 2e-4
    assert pooled["std_error"].item() == pytest.approx(exact["std_error"].item(), rel=2e-3)


def test_under_proportional_hazards_antolinis_c_is_harrells():
    frame = survacc.simulate.weibull_cohort(9000, censoring="uniform")
    model = frame.survacc.cox("x1 + x2")
    found = frame.survacc.concordance(survival=model.survival, **ANTOLINI)
    assert_frame_equal(
        found.drop("method", "prediction"),
        frame.survacc.concordance(risk=model.risk_score).drop("method", "prediction"),
    )


CALLS = [
    ("concordance", ANTOLINI),
    ("d_calibration", {}),
    ("log_likelihood", {}),
    ("time_error", {"horizon": 1}),
    ("time_error", {"horizon": 1, "loss": "squared"}),
]


@pytest.mark.parametrize(("verb", "options"), CALLS)
def test_memory_is_less_than_the_matrixs(verb, options):
    frame, times = on_a_grid(crossing(1, 150_000))
    options = options | {"survival": survacc.curve("s", times=times)}
    getattr(survacc, verb)(frame.head(100), **options)
    tracemalloc.start()
    getattr(survacc, verb)(frame, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * frame["s"].estimated_size()


@pytest.mark.parametrize(
    ("verb", "options"), [call for call in CALLS if call[0] != "log_likelihood"]
)
def test_each_horizon_equals_its_own_call(verb, options):
    frame, times = on_a_grid(crossing(3, 60))
    options = options | {
        "survival": survacc.curve("s", times=times),
        "by": "replicate",
        "bootstrap": 3,
    }
    alone = pl.concat(getattr(survacc, verb)(frame, **options | {"horizon": h}) for h in (1, 0.5))
    together = getattr(survacc, verb)(frame, **options | {"horizon": [1, 0.5]})
    assert_frame_equal(together, alone.sort("replicate", maintain_order=True))


class TestCurvesThatEndEarly:
    FRAME, TIMES = on_a_grid(crossing(1, 300), 31)
    FRAME = FRAME.with_columns(early=pl.col("s").arr.slice(0, 11))
    SHORT, LONG = survacc.curve("early", times=TIMES[:11]), survacc.curve("s", times=TIMES)
    CUT = FRAME.with_columns(
        pl.col("time").clip(0, 1), event=pl.col("event") & (pl.col("time") <= 1)
    )

    @pytest.mark.parametrize("curve", [SHORT, lambda t, curve=SHORT: curve(t)])
    def test_those_who_outlast_it_are_censored_in_d_calibration(self, curve):
        expected = self.CUT.survacc.d_calibration(survival=self.LONG)
        assert estimates(self.FRAME.survacc.d_calibration(survival=curve)) == pytest.approx(
            estimates(expected)
        )

    @pytest.mark.parametrize(("verb", "options"), [CALLS[0], CALLS[2]])
    def test_all_curves_of_a_call_are_judged_as_far_as_each_reaches(self, verb, options):
        function = getattr(survacc, verb)
        found = function(self.FRAME, survival={"short": self.SHORT, "long": self.LONG}, **options)
        assert estimates(found) == pytest.approx(
            2 * estimates(function(self.CUT, survival=self.LONG, **options))
        )

    @pytest.mark.parametrize(
        ("verb", "options"),
        [
            ("concordance", ANTOLINI | {"horizon": 2}),
            ("log_likelihood", {"times": [1, 2]}),
            ("time_error", {"horizon": 2}),
        ],
    )
    def test_asking_for_more_gives_null(self, verb, options):
        row = getattr(survacc, verb)(self.FRAME, survival=self.SHORT, **options).row(0, named=True)
        assert row["estimate"] is None
        assert "curve" in row["note"]


def test_an_impossible_event_makes_the_likelihood_infinite():
    flat = survacc.curve([pl.lit(1.0), 1 - pl.col("p")], times=[2, 10])
    result = HAND.survacc.log_likelihood(survival={"flat": flat, "lines": LINES}, reference="lines")
    assert result.row(0, named=True)["estimate"] == result["difference"][0] == -math.inf
    assert "infinite" in result["note"][0]
    assert result["std_error"][0] is result["p_value"][0] is None


def test_with_durations_errors_are_in_days():
    frame = HAND.with_columns(pl.duration(days="time").alias("time"), guess=timedelta(days=4))
    found = frame.survacc.time_error(predicted="guess", horizon=timedelta(days=5))
    assert estimates(found) == pytest.approx([8 / 6])
    with pytest.raises(survacc.InputError, match="both be Durations"):
        frame.survacc.time_error(predicted="p", horizon=timedelta(days=5))


@pytest.mark.parametrize(("verb", "options"), CALLS)
def test_refusals(verb, options):
    function = getattr(survacc, verb)
    with pytest.raises(survacc.InputError, match="Pass a curve"):
        function(HAND, survival="p", **options)
    with pytest.raises(survacc.InputError, match="null or NaN values in 1 row"):
        function(HAND.with_columns(pl.col("p").shift()), survival=LINES, **options)
    with pytest.raises(survacc.InputError, match=r"outside \[0, 1\]"):
        function(HAND, survival=lambda t: 100 * LINES(t), **options)
