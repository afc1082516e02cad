"""Under default settings, censoring that follows the prediction leaves no bias."""

import polars as pl
import pytest
from known_truth import coverage, population, replicates

WINDOW = {"risk": "p", "horizon": 1}
DEPENDENT = ["the sick leave", "both extremes leave", "late entrants are sicker"]


@pytest.mark.parametrize("hazards", ["proportional", "crossing"])
@pytest.mark.parametrize("censoring", ["independent", *DEPENDENT])
def test_estimates_centre_on_the_truth_and_intervals_cover(censoring, hazards):
    truth = population(hazards).survacc.evaluate(**WINDOW, confidence=None)
    found = replicates(300, 1000, censoring, hazards).survacc.evaluate(**WINDOW, by="replicate")
    for metric, method, true in truth[[1, 2, 3, 5]].select("metric", "method", "estimate").rows():
        rows = found.filter(metric=metric, method=method)
        assert rows["conf_low"].null_count() < 6
        assert rows["estimate"].mean() == pytest.approx(true, abs=0.4 * rows["estimate"].std())
        assert coverage(rows, true) >= 0.89


@pytest.mark.parametrize("censoring", DEPENDENT)
def test_the_incident_auc_is_mended_too(censoring):
    options = WINDOW | {"at": [0.8], "confidence": None}
    truth = population("crossing").survacc.incident_auc(**options)["estimate"].item()
    cohorts = replicates(60, 2000, censoring, "crossing")
    default, textbook = (
        cohorts.survacc.incident_auc(**options, by="replicate", censoring=x)["estimate"].mean()
        for x in (None, "independent")
    )
    assert abs(default - truth) < 0.015 < 0.03 < abs(textbook - truth)


@pytest.mark.parametrize("horizon", [0.2, 1, 4])
def test_independent_censoring_seldom_raises_an_alarm(horizon):
    cohorts, options = replicates(600, 500), {"risk": "x", "horizon": horizon, "by": "replicate"}
    default, textbook = (cohorts.survacc.auc(**options, censoring=x) for x in (None, "independent"))
    assert default["estimate"].eq_missing(textbook["estimate"]).mean() >= 0.97


def test_equally_good_scores_are_not_told_apart():
    options = {"risk": ["a", "b"], "reference": "a", "horizon": 1, "by": "replicate"}
    cohorts = replicates(400, 1000, "those high in a leave")
    default, textbook = (
        (cohorts.survacc.auc(**options, censoring=x)["p_value"] < 0.05).mean()
        for x in (None, "independent")
    )
    assert default < 0.1 < 0.2 < textbook


@pytest.mark.parametrize("censoring", ["the sick leave", "both extremes leave"])
def test_nor_are_two_that_each_capture_half_of_what_censoring_follows(censoring):
    cohorts = replicates(1000, 2000, censoring, "crossing").with_columns(
        noise=pl.col("a").shuffle(seed=0)
    )
    options = {"risk": ["a", "b", "noise"], "reference": "b", "horizon": 1, "by": "replicate"}
    rows = cohorts.survacc.auc(**options).filter(prediction="a")
    truth = population("crossing").survacc.auc(risk="a", horizon=1)["estimate"].item()
    assert (rows["p_value"] < 0.05).mean() < 0.09
    assert coverage(rows, truth) >= 0.9


@pytest.mark.parametrize("size", [200, 500])
@pytest.mark.parametrize("verb", ["prediction_error", "auc"])
def test_intervals_cover_where_hardly_any_high_risk_is_followed_to_the_end(verb, size):
    def scored(frame, **more):
        return getattr(frame.survacc, verb)(risk="p", horizon=1.3, **more)

    found = scored(replicates(1000, size, "late entrants are sicker", "crossing"), by="replicate")
    assert coverage(found, scored(population("crossing"))["estimate"].item()) >= 0.9


@pytest.mark.parametrize("share", ["specificity", "ppv"])
def test_intervals_cover_where_the_few_false_positives_may_all_be_censored(share):
    window = {"risk": "p", "horizon": 1.3, "thresholds": 0.8}
    cohorts = replicates(400, 500, "the sick leave", "crossing")
    found = cohorts.survacc.roc(**window, by="replicate").drop_nulls(share)
    truth = population("crossing").survacc.roc(**window)[share].item()
    assert (found[share] == 1).mean() > 0.3
    assert coverage(found, truth, f"{share}_low", f"{share}_high") >= 0.93


@pytest.mark.parametrize("hazards", ["proportional", "crossing"])
@pytest.mark.parametrize(
    ("verb", "size", "more"),
    [
        ("net_benefit", 200, {"thresholds": 0.7}),
        ("net_benefit", 1000, {"thresholds": 0.85}),
        ("average_precision", 1000, {}),
    ],
)
def test_intervals_allow_for_a_heavy_control_that_censoring_hides(verb, size, more, hazards):
    def scored(frame, **by):
        found = getattr(frame.survacc, verb)(risk="p", horizon=1.2, **more, **by)
        return found.filter(prediction="p")

    found = scored(replicates(400, size, "the sick leave", hazards), by="replicate")
    assert coverage(found, scored(population(hazards))["estimate"].item()) >= 0.9


def test_heavy_sampling_weights_far_below_the_threshold_leave_its_interval_alone():
    cohort = replicates(1, 20_000).with_row_index()
    is_low = pl.col("x") < -1
    thinned = cohort.filter(~is_low | (pl.col("index") % 100 == 0))
    window = {"risk": "p", "horizon": 1, "thresholds": 0.9}
    whole = cohort.survacc.net_benefit(**window).row(0, named=True)
    part = thinned.survacc.net_benefit(**window, weight=1 + 99 * is_low).row(0, named=True)
    assert part["conf_high"] - part["conf_low"] < 3 * (whole["conf_high"] - whole["conf_low"])


def test_a_share_of_one_rests_on_the_weight_of_the_highest_control_by_hand():
    # Twelve cases lie above the threshold. The controls weigh 24, and the highest of them 4.
    rows = [(1, True, 0.9, 1)] * 12 + [(3, False, 0.1, 1)] * 20 + [(3, False, 0.2, 4)]
    cohort = pl.DataFrame(rows, ["time", "event", "p", "w"], orient="row")
    found = cohort.survacc.roc(risk="p", horizon=2, thresholds=0.5, weight="w")
    # Wilson's lower limit for k of k is k / (k + 1.96²).
    assert found["specificity_low"].item() == pytest.approx(6 / (6 + 3.841459))
    assert found["ppv_low"].item() == pytest.approx(3 / (3 + 3.841459))


@pytest.mark.parametrize("censoring", ["late entrants are sicker", "the sick leave"])
@pytest.mark.parametrize("verb", ["prediction_error", "auc"])
def test_a_meta_analysis_covers_though_its_sites_share_a_bias(verb, censoring):
    def scored(frame, **more):
        return getattr(frame.survacc, verb)(risk="p", horizon=1.4, **more)

    study, site = pl.col("replicate") // 12, pl.col("replicate") % 12
    cohorts = replicates(12 * 150, 300, censoring, "crossing").with_columns(study=study, site=site)
    pooled = scored(cohorts, by=["study", "site"]).survacc.meta_analysis(over="site")
    assert coverage(pooled, scored(population("crossing"))["estimate"].item()) >= 0.9


def test_the_bias_that_sites_may_share_by_hand():
    # Each interval is that of an error of 0.5, of which 0.3 is noise and so 0.4 is not.
    estimate, reach = pl.col("estimate"), 0.5 * 1.959963985
    sites = pl.DataFrame({"site": [1, 2, 3, 4], "estimate": [0.9, 0.9, 1.1, 1.1], "std_error": 0.3})
    sites = sites.with_columns(conf_low=estimate - reach, conf_high=estimate + reach)
    notes = ["censoring depends on the prediction, and the weights allow for it"] * 3 + [None]
    noted, plain = (
        each.survacc.meta_analysis(over="site").row(0, named=True)
        for each in (sites.with_columns(note=pl.Series(notes)), sites)
    )
    # The variance of the mean is 0.04 / 3 / 4, three sites of four have the bias, and t is 3.18.
    assert noted["std_error"] == plain["std_error"] == pytest.approx(300**-0.5)
    assert plain["conf_high"] == pytest.approx(1 + 3.182446 * 300**-0.5)
    assert noted["conf_high"] == pytest.approx(1 + 3.182446 * (1 / 300 + 0.3**2) ** 0.5)
    assert "sites may share" in noted["note"]
    # The sites' intervals have the usual level, as the one without a bias shows.
    reach *= pl.Series([1.0, 1.0, 1.0, 0.6])
    sites = sites.with_columns(
        note=pl.Series(notes), conf_low=estimate - reach, conf_high=estimate + reach
    )
    for level, t in ((0.8, 1.637744), (0.99, 5.840909)):
        high = sites.survacc.meta_analysis(over="site", confidence=level)["conf_high"].item()
        assert high == pytest.approx(1 + t * (1 / 300 + 0.3**2) ** 0.5)
    bare = sites.drop("conf_low", "conf_high").survacc.meta_analysis(over="site")
    assert "sites may share" not in bare["note"].item()


def test_knowing_who_will_be_censored_earns_nothing():
    cheat = pl.when(pl.col("time") < 1, ~pl.col("event")).then(1.0).otherwise("p")
    result = replicates(1, 20_000).survacc.prediction_error(
        risk={"honest": "p", "cheat": cheat}, reference="honest", horizon=1
    )
    assert result["difference"][1] is None or result["difference_high"][1] >= 0


def test_a_censoring_curve_that_does_not_fit_is_noted():
    cohort = replicates(1, 2000)
    right, wrong = (
        cohort.survacc.auc(**WINDOW, censoring=lambda t, rate=rate: (-rate * t).exp())["note"][0]
        for rate in (1 / 1.4, 0.3)
    )
    assert right is None
    assert "average 0.7" in wrong
