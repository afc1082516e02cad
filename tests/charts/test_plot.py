"""Charts are checked by what they hold, and by the text and marks that Vega draws from them."""

import json
import re
import subprocess
import sys
import xml.etree.ElementTree as ET
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import vl_convert
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import DATA

import survacc
from survacc import InputError
from survacc.charts.thinning import thin_lines

COHORT = pl.read_csv(DATA / "cohort.csv")
SVG = "{http://www.w3.org/2000/svg}"


def weibull(score, unit=1):
    return lambda t: (-2 * pl.col(score).exp() * (t / unit) ** 2).exp()


def results(unit=1):
    """Each kind of result as a query, with a text that its chart must show."""
    window = {
        "survival": {name: weibull(name, unit) for name in ("eta", "noisy")},
        "horizon": 0.5 * unit,
    }
    times = {**window, "horizon": [0.3 * unit, 0.5 * unit]}
    scores = {"risk": ["eta", "noisy"]}
    return {
        "risk_sets": ({}, "Number at risk"),
        "smooth_survival": ({}, "Smoothed survival"),
        "auc": (times, "AUC, by horizon"),
        "prediction_error": (
            {**window, "landmark": [0.1 * unit, 0.2 * unit]},
            "Brier score, by landmark",
        ),
        "concordance": (scores, "Concordance"),
        "incident_auc": (scores, "Incident/dynamic AUC"),
        "roc": (window, "Sensitivity"),
        "calibration_curve": (window, "Predicted risk"),
        "net_benefit": (window, "treat none"),
        "evaluate": (window, "Observed / expected"),
        "auc_components": (window, "4: censored, censored"),
        "pairs": (window, "1: case, control"),
    }


def compute(frame, verb, unit=1, **changes):
    return getattr(frame.survacc, verb)(**{**results(unit)[verb][0], **changes})


def drawing(chart):
    svg = vl_convert.vegalite_to_svg(chart.to_dict(validate=False))
    assert "NaN" not in svg
    return ET.fromstring(svg)


def texts(chart):
    return [text for node in drawing(chart).iter(SVG + "text") for text in node.itertext()]


def datasets(chart, *fields):
    """The chart's tables that have these fields, stacked."""
    tables = chart.to_dict(validate=False)["datasets"].values()
    found = [rows for rows in tables if rows and set(fields) <= set(rows[0])]
    return pl.DataFrame([row for rows in found for row in rows], infer_schema_length=None)


def marks(chart, kind):
    return [node for node in drawing(chart).iter() if node.get("aria-roledescription") == kind]


def places(chart, kind="point"):
    """Where the marks lie, in pixels from the left and the top."""
    found = [re.findall(r"-?[\d.]+", node.get("transform"))[:2] for node in marks(chart, kind)]
    return np.array(found, float)


def lines(chart):
    return datasets(chart, "x", "y", "low")


@pytest.mark.parametrize("verb", results())
class TestEveryResult:
    def test_draws_the_same_eagerly_and_lazily(self, verb):
        eager, lazy = (compute(frame, verb).survacc.plot() for frame in (COHORT, COHORT.lazy()))
        valid = eager.to_dict()
        shown = texts(eager)
        assert results()[verb][1] in shown
        assert not re.search("_|ipcw|harrell|uno", " ".join(shown))
        if verb == "pairs":  # grouped sums differ in their last bits
            assert texts(lazy) == texts(eager)
        else:
            assert lazy.to_dict(validate=False)["datasets"] == valid["datasets"]

    def test_needs_no_order_of_the_columns_after_the_first(self, verb):
        result = compute(COHORT, verb)
        turned = result.select(result.columns[0], *result.columns[:0:-1])
        assert texts(turned.survacc.plot()) == texts(result.survacc.plot())

    def test_shows_awkward_groups_as_they_are_written_with_durations(self, verb):
        name, values = "^a.b['c']:Q\\\"$", ['datum.x" + \\', "constructor", None]
        unit = timedelta(days=1000)
        frame = COHORT.with_columns(
            pl.Series(values).gather(COHORT["id"] % 3).alias(name),
            time=pl.col("time") * pl.lit(unit),
        )
        shown = " ".join(texts(compute(frame, verb, unit, by=name).survacc.plot()))
        for text in (name, *values[:2], "null"):
            assert text in shown
        assert "days" in shown or verb == "concordance"

    def test_draws_a_cohort_in_which_nothing_is_defined(self, verb):
        result = compute(COHORT.head(30).with_columns(event=0), verb)
        if result.is_empty():
            with pytest.raises(InputError, match="no rows"):
                result.survacc.plot()
        else:
            shown = " ".join(texts(result.survacc.plot()))
            if "estimate" in result and result["estimate"].has_nulls():
                assert (
                    "Not drawn: " + result["note"].filter(result["estimate"].is_null())[0][:20]
                    in shown
                )
            assert shown


@pytest.mark.parametrize("verb", ["risk_sets", "auc", "net_benefit", "calibration_curve"])
def test_there_is_a_band_only_with_intervals(verb):
    for confidence in (0.95, None):
        paths = drawing(compute(COHORT, verb, confidence=confidence).survacc.plot()).iter()
        assert any(path.get("opacity") == "0.16" for path in paths) == bool(confidence)


# What a user wrote, and how it is shown.
AWKWARD = {
    "constructor": "constructor",
    "if": "if",
    "</SCRIPT ><!--<script>": "</SCRIPT ><!--<script>",
    "a\x0b\uffff\nb": "a\\x0b\\uffff b",
}


def charts_with(text):
    """The text in each place from which it can reach a chart."""
    scores = {"risk": {text: "eta", "b": "noisy"}, "confidence": None}
    one, two = (COHORT.survacc.auc(**scores, horizon=h, reference=text) for h in (0.3, [0.3, 0.5]))
    site = pl.when(site="west").then(pl.lit(text)).otherwise(pl.lit("b"))
    table = COHORT.head(40).survacc.risk_sets(by=site.alias("g"))
    yield from (result.survacc.plot(difference=d) for result in (one, two) for d in (False, True))
    yield table.survacc.plot()
    yield table.with_columns(pl.col("g").replace(text, "a")).rename({"g": text}).survacc.plot()
    yield two.filter(prediction="b").survacc.plot(unit=text)
    for changes in ({"metric": text}, {"method": text}, {"estimate": None, "note": text}):
        literals = {name: pl.lit(value) for name, value in changes.items()}
        yield two.filter(prediction="b").with_columns(**literals).survacc.plot()
    yield pl.DataFrame({"term": [text, "b"], "estimate": 1.0}).survacc.plot()


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_users_text_stays_text(text):
    for chart in charts_with(text):
        spec = json.dumps(chart.to_dict(validate=False), allow_nan=False)
        assert not re.search(r"(?i)</?script|<!--|(?<!\\)\\u(000b|ffff)", spec)
        shown = " ".join(texts(chart)).replace("\N{ZERO WIDTH NON-JOINER}", "")
        assert AWKWARD[text].lower() in shown.lower()


def test_a_label_cannot_end_the_script_of_a_combined_page():
    first, second = (
        COHORT.survacc.concordance(risk={name: "eta"}).survacc.plot() for name in ("a", "</script>")
    )
    assert (first | second).to_html().count("</script>") == first.to_html().count("</script>")


def test_labels_that_look_alike_stay_apart():
    result = COHORT.survacc.auc(risk={"a b": "eta", "a\nb": "noisy"}, horizon=[0.3, 0.5])
    assert set(lines(result.survacc.plot())["label"]) == {"a b", "a b (2)"}


def test_hazard_ratios_beyond_the_range_of_floats():
    coefficients = COHORT.with_columns(pl.col("x1") / 1e4).survacc.cox("x1 + x2").coefficients
    for sign in (1, -1):
        chart = coefficients.with_columns(pl.col("^estimate|conf_.*$") * sign).survacc.plot()
        json.dumps(chart.to_dict(validate=False), allow_nan=False)
        assert {"x1", "x2"} <= set(texts(chart))


@pytest.mark.parametrize("name", ["__proto__", 'a"b\\.y[0]:N</b>&'])
@pytest.mark.parametrize("verb", ["auc", "concordance"])
def test_predictions_may_have_any_name(name, verb):
    horizon = [0.3, 0.5] if verb == "auc" else None
    result = getattr(survacc, verb)(
        COHORT, risk={name: "eta", "b": "noisy", "c": "x1"}, horizon=horizon, reference=name
    )
    assert name in texts(result.survacc.plot())
    assert any(name in text for text in texts(result.survacc.plot(difference=True)))


@pytest.mark.parametrize("name", ["time", "x", "label", "key 0", "term"])
def test_a_by_column_may_be_named_like_those_of_other_results(name):
    result = COHORT.survacc.auc(risk="eta", horizon=[0.3, 0.5], by=pl.col("site").alias(name))
    drawn = lines(result.survacc.plot())
    assert drawn["label", "x", "y"].rows() == result[name, "horizon", "estimate"].rows()


class TestSurvival:
    def test_numbers_at_risk_are_those_of_the_cohort(self):
        chart = COHORT.survacc.risk_sets(time="week", by="site").survacc.plot()
        numbers = datasets(chart, "number").unique(["label", "x"])
        assert numbers.height == 3 * 7
        assert {str(int(week)) for week in numbers["x"]} <= set(texts(chart))
        for site, week, number in numbers["label", "x", "number"].rows():
            assert number == COHORT.filter(pl.col("week") >= week, site=site).height

    def test_steps_start_at_one_and_are_the_tables(self):
        table = COHORT.survacc.risk_sets(time="week")
        chart = table.survacc.plot()
        expected = table["time", "survival", "conf_low", "conf_high"].rows()
        assert lines(chart)["x", "y", "low", "high"].rows() == [(0, 1, 1, 1), *expected]
        assert "step-after" in chart.to_json()

    def test_chosen_times_are_not_drawn_as_steps(self):
        table = COHORT.survacc.risk_sets(at=[0.6, 0.3, 0.9])
        chart = table.survacc.plot()
        assert "step-after" not in chart.to_json()
        assert lines(chart)["x"].to_list() == [0.3, 0.6, 0.9]
        assert datasets(chart, "number")["number"].to_list() == [236, 111, 54]

    def test_a_table_cut_at_the_start_is_not_drawn_from_one(self):
        table = COHORT.survacc.risk_sets(time="week").filter(pl.col("time") >= 10)
        chart = table.survacc.plot()
        assert lines(chart)["y"].max() == table["survival"].max()
        for week, number in datasets(chart, "number")["x", "number"].rows():
            assert number == (COHORT["week"] >= week).sum()

    def test_a_cause_gives_its_incidence(self):
        table = COHORT.survacc.risk_sets(time="week", event="status", cause=2)
        chart = table.survacc.plot()
        assert lines(chart)["y"].to_list() == [0, *table["incidence"]]
        assert "Cumulative incidence" in texts(chart)

    def test_numbers_under_delayed_entry_say_when_they_hold(self):
        chart = COHORT.survacc.risk_sets(entry="entry").survacc.plot()
        assert "Number at risk at the next event or censoring" in texts(chart)

    def test_density_is_per_unit_of_the_axis(self):
        frame = pl.DataFrame({"time": [timedelta(days=k) for k in range(1, 101)], "event": True})
        chart = frame.survacc.smooth_survival(at=timedelta(days=25)).survacc.plot()
        assert_allclose(lines(chart)["x", "y"], [[25, 0.75], [25, 0.01]], atol=1e-3)


class TestEstimates:
    def test_a_null_breaks_the_line(self):
        result = COHORT.survacc.auc(risk="eta", horizon=[0.2, 0.3, 0.4, 0.5, 0.6])
        result = result.with_columns(pl.when(pl.col("horizon") != 0.4).then("estimate"))
        paths = drawing(result.survacc.plot()).iter(SVG + "path")
        [line] = [path for path in paths if path.get("aria-roledescription") == "line mark"]
        assert line.get("d").count("M") == 2

    def test_a_forest_plot_prints_each_estimate(self):
        result = COHORT.survacc.concordance(risk=["eta", "noisy"], by="site")
        shown = texts(result.survacc.plot())
        for row in result["estimate", "conf_low", "conf_high"].rows():
            assert "{:.3f} ({:.3f}, {:.3f})".format(*row) in shown

    def test_differences_replace_the_estimates(self):
        result = compute(COHORT, "auc", reference="noisy")
        chart = result.survacc.plot(difference=True)
        expected = result.filter(prediction="eta")["difference", "difference_low"]
        assert lines(chart)["y", "low"].rows() == expected.rows()
        assert "AUC minus that of noisy" in texts(chart)

    def test_a_difference_has_the_colour_of_its_prediction(self):
        result = compute(COHORT, "auc", reference="eta")
        both, alone = (
            [
                path.get("stroke")
                for path in drawing(result.survacc.plot(difference=difference)).iter()
                if path.get("aria-roledescription") == "line mark"
            ]
            for difference in (False, True)
        )
        assert both[0] != both[1]
        assert alone == both[1:]

    def test_a_unit_names_numbers_and_converts_durations(self):
        year = timedelta(days=365.25)
        for unit, frame in ((1, COHORT), (year, COHORT.with_columns(pl.col("time") * year))):
            result = frame.survacc.auc(risk="eta", landmark=[0 * unit, 0.5 * unit], horizon=unit)
            chart = result.survacc.plot(unit="years")
            assert lines(chart)["x"].to_list() == pytest.approx([0, 0.5])
            assert "Landmark (years)" in texts(chart)
            assert chart.title.subtitle[0].endswith("horizon: 1 year")
        with pytest.raises(InputError, match="must be one of 'years'"):
            result.survacc.plot(unit="cycles")
        with pytest.raises(InputError, match="no time"):
            compute(COHORT, "concordance").survacc.plot(unit="years")

    def test_equal_durations_stay_equal_in_a_stacked_result(self):
        frame = COHORT.with_columns(pl.col("time") * timedelta(days=730))
        sites = frame.survacc.auc(risk="eta", horizon="1y", by="site")
        both = pl.concat([sites, sites.survacc.meta_analysis(over="site")], how="diagonal")
        for result in (both, pl.concat([sites.head(-1), sites.tail(1)])):
            assert result.survacc.plot(unit="years").title.subtitle[0].endswith("horizon: 1 year")

    def test_stacked_results_are_told_apart_by_an_added_column(self):
        halves = [
            part.survacc.auc(risk="eta", horizon=[0.3, 0.5])
            for part in (COHORT[:200], COHORT[200:])
        ]
        with pytest.raises(InputError, match="same point"):
            pl.concat(halves).survacc.plot()
        named = [half.with_columns(cohort=pl.lit(k)) for half, k in zip(halves, "ab", strict=True)]
        assert lines(pl.concat(named).survacc.plot())["label"].to_list() == list("aabb")

    def test_metrics_over_time_have_a_panel_each_and_colours_by_prediction(self):
        result = COHORT.survacc.calibration(**results()["auc"][0], confidence=None)
        chart = result.survacc.plot()
        assert len(chart.concat) == 11
        assert set(lines(chart)["label"]) == {"eta", "noisy"}

    def test_net_benefit_at_one_threshold_is_a_forest_plot(self):
        result = compute(COHORT, "net_benefit", thresholds=0.3, confidence=None)
        assert {f"{value:.3f}" for value in result["estimate"]} <= set(texts(result.survacc.plot()))

    def test_hazard_ratios(self):
        coefficients = COHORT.survacc.cox("x1 + site").coefficients
        chart = coefficients.survacc.plot()
        assert_allclose(datasets(chart, "estimate")["estimate"], coefficients["hazard_ratio"])
        assert "site (west)" in texts(chart)

    def test_subdistribution_hazard_ratios_are_named_so(self):
        fits = [
            survacc.fine_gray(part, "x1 + x2", event="status", cause=1).coefficients
            for part in (COHORT[::2], COHORT[1::2])
        ]
        halves = pl.concat(fit.with_columns(half=k) for k, fit in enumerate(fits))
        pooled = halves.survacc.pool(over="half"), halves.survacc.meta_analysis(over="half")
        for result in (fits[0], fits[0].lazy().filter(term="x2"), *pooled):
            chart = result.survacc.plot()
            assert chart.title.text == "Subdistribution hazard ratios"
            assert "Hazard ratio" not in chart.to_json()
        cox = COHORT.survacc.cox("x3").coefficients
        for result in (cox, pl.concat([fits[0], cox], how="diagonal")):
            assert result.survacc.plot().title.text == "Hazard ratios"

    def test_the_drawn_roc_curve_has_the_area_of_auc(self):
        drawn = lines(COHORT.survacc.roc(risk="eta", horizon=0.5).survacc.plot())
        area = COHORT.survacc.auc(risk="eta", horizon=0.5)["estimate"].item()
        assert np.trapezoid(drawn["y"], drawn["x"]) == pytest.approx(area)

    def test_the_spread_is_a_histogram_of_the_predictions(self):
        frame = COHORT.with_columns(p=1 - weibull("eta")(0.5))
        chart = frame.survacc.calibration_curve(risk="p", horizon=0.5).survacc.plot()
        edges, shares = datasets(chart, "share")["x", "share"].to_numpy().T
        assert shares.sum() == pytest.approx(1)
        counts = np.histogram(frame["p"], edges)[0]
        assert_allclose(shares[:-1].cumsum(), counts.cumsum() / 400, atol=0.02)

    def test_pairs_and_their_components_draw_the_same_bars(self):
        bars = [
            datasets(compute(COHORT, verb, method="model").survacc.plot(), "right")["right"]
            for verb in ("pairs", "auc_components")
        ]
        assert_allclose(bars[0], bars[1])
        assert_allclose(bars[1], compute(COHORT, "auc_components")["contribution"])


def pooled(sites):
    """Rows in the form of a meta-analysis."""
    keys, estimate = ["prediction", "metric", "method", "landmark", "horizon"], pl.col("estimate")
    rows = sites.group_by(keys, maintain_order=True).agg(
        estimate.mean(), pl.sum("n", "n_events"), n_sites=pl.len()
    )
    reach = {"conf_low": -0.02, "conf_high": 0.03, "new_low": -0.1, "new_high": 0.08}
    return rows.with_columns(tau=0.1, **{name: estimate + k for name, k in reach.items()})


class TestForest:
    def test_a_level_is_named_without_its_coding(self):
        staged = COHORT.with_columns(
            stage=pl.when(pl.col("x2") > 0).then(pl.lit("late")).otherwise(pl.lit("early"))
        )
        found = texts(staged.survacc.cox("stage * x1").coefficients.survacc.plot())
        assert {"stage (late)", "stage (late):x1"} <= set(found)

    @pytest.mark.parametrize(
        "labels",
        [
            {"age[T.(50, 65]]": "age (50, 65]", "age[T.[65, 80)]:sex[T.m]": "age [65, 80):sex (m)"},
            {'C(rx, Treatment("Obs"))[T.Lev]:C(grade, levels=[1, 2])[T.2]': "rx (Lev):grade (2)"},
            {'C(Q("T stage"))[T.2]': "T stage (2)", "np.log(Q('size (mm)'))": "np.log(size (mm))"},
            {'I(Q("a-b") * 2)': 'I(Q("a-b") * 2)', "C(x > 1)[T.True]": "C(x > 1) (True)"},
            {"x": "x", 'Q("x")': 'Q("x")'},
        ],
    )
    def test_a_term_loses_its_coding_only_if_it_keeps_its_meaning(self, labels):
        terms = pl.DataFrame({"term": list(labels)}).with_columns(estimate=0.5)
        assert set(labels.values()) <= set(texts(terms.survacc.plot()))

    def test_subjects_and_events_are_on_each_line_or_else_in_the_caption(self):
        result = COHORT.survacc.concordance(risk="eta", by="site")
        counts = datasets(result.survacc.plot(), "Subjects")["Subjects", "Events"]
        assert counts.cast(pl.Int64).rows() == result["n", "n_events"].rows()
        shown = texts(COHORT.survacc.concordance(risk="eta").survacc.plot())
        assert f"400 subjects, {COHORT['event'].sum()} events" in shown

    @pytest.mark.parametrize(("by", "side"), [("site", 0), ("month", 1)])
    def test_a_ratio_is_on_a_log_axis_and_zero_is_off_it(self, by, side):
        ratios = [0.5, 1.0, 2.0, 4.0, 0.0]
        result = pl.DataFrame(
            {by: range(5), "prediction": "p", "metric": "observed_expected", "estimate": ratios}
        )
        chart = result.survacc.plot()
        steps = np.diff(places(chart, ["point", "circle"][side])[:4, side])
        assert_allclose(steps, steps[0])
        assert ["0.000", "Not drawn: a ratio of 0"][side] in texts(chart)

    def test_an_infinite_estimate_is_written_and_points_off_the_axis(self):
        result = compute(COHORT, "concordance", confidence=None).with_columns(
            metric=pl.lit("log_likelihood"), estimate=pl.Series([-np.inf, -1.5]), note=None
        )
        chart = result.survacc.plot()
        json.dumps(chart.to_dict(), allow_nan=False)
        assert {"Log likelihood", "\N{MINUS SIGN}\N{INFINITY}"} <= set(texts(chart))
        assert datasets(chart, "runs_left").filter("runs_left")["colour"].to_list() == ["eta"] * 2

    def test_unknown_metrics_and_methods_are_put_in_words(self):
        result = compute(COHORT, "auc").with_columns(
            metric=pl.lit("youden_index"), method=pl.lit("nearest_neighbour")
        )
        chart = result.survacc.plot()
        assert chart.title.text == "Youden index, by horizon"
        assert chart.title.subtitle[0] == "method: nearest neighbour"

    @pytest.mark.parametrize("horizon", [0.5, [0.3, 0.5]])
    def test_apparent_values_are_marked_but_not_beside_differences(self, horizon):
        result = compute(COHORT, "auc", horizon=horizon, reference="noisy")
        result = result.with_columns(apparent=pl.col("estimate") + 0.05, optimism=0.05)
        for difference, count in ((False, result.height), (True, 0)):
            drawn = marks(result.survacc.plot(difference=difference), "point")
            assert sum(mark.get("fill") is None for mark in drawn) == count

    @pytest.mark.parametrize("order", [1, -1])
    def test_a_meta_analysis_follows_its_sites(self, order):
        site = pl.col("site").replace("west", None)
        sites = COHORT.survacc.auc(risk="eta", horizon=[0.3, 0.5], by=site)
        chart = pl.concat([sites, pooled(sites)][::order], how="diagonal").survacc.plot()
        drawn = datasets(chart, "label", "Sites").sort("drop")
        assert drawn["Sites"].to_list() == ["", "", "", "3", ""] * 2
        assert drawn["label"][8:].to_list() == [
            "horizon: 0.5, Pooled",
            "horizon: 0.5, Prediction interval",
        ]
        assert len(marks(chart, "area mark")) == 2

    def test_a_meta_analysis_alone_is_a_diamond_and_a_prediction_interval(self):
        result = pooled(COHORT.survacc.concordance(risk="eta", by="site"))
        chart = result.survacc.plot()
        corners = datasets(chart, "under")["estimate"].to_list()
        assert corners == list(result["conf_low", "estimate", "conf_high"].row(0))
        interval = datasets(chart, "is_diamond")["conf_low", "conf_high"]
        assert interval.rows() == result["new_low", "new_high"].rows()
        assert "Prediction interval" in texts(chart)
        of_two = result.with_columns(new_low=None, new_high=None)
        assert "Prediction interval" not in texts(of_two.survacc.plot())

    def test_a_pooled_estimate_is_never_ranked_among_many_sites(self):
        sites = COHORT.survacc.concordance(risk="eta", by=pl.col("id") % 70)
        chart = pl.concat([sites, pooled(sites)], how="diagonal").survacc.plot()
        assert {"id: 69", "Pooled"} <= set(texts(chart))

    def test_spline_bases_are_no_hazard_ratios(self):
        frame = COHORT.with_columns(pl.col("x2").alias("cr(mg)"))
        chart = frame.survacc.cox("bs(x1, df=3) + Q('cr(mg)')").coefficients.survacc.plot()
        assert datasets(chart, "label")["label"].to_list() == ["cr(mg)"]
        assert chart.title.subtitle[0].endswith(": bs(x1, df=3)")
        assert frame.survacc.cox("bs(x1, df=3)").coefficients.survacc.plot().title.text == (
            "Coefficients"
        )


class TestGroups:
    @pytest.mark.parametrize(
        ("key", "label"),
        [
            (pl.date(2024, pl.col("k") + 1, 1), "Mar 2024"),
            (pl.datetime(2024, 1, 1, pl.col("k"), time_zone="Asia/Tokyo"), "1 Jan 02:00"),
            (pl.duration(days=pl.col("k"), time_unit="ns"), "study_month (days)"),
            (pl.col("k") + 2015, "2017"),
            (pl.col("k").cast(pl.Decimal(9, 1)) / 2, "1.0"),
        ],
    )
    def test_dates_and_numbers_are_an_axis(self, key, label):
        frame = COHORT.with_columns(k=pl.col("id") % 8)
        result = frame.survacc.concordance(risk="eta", by=key.alias("study_month"))
        chart = result.reverse().survacc.plot()
        assert lines(chart)["y"].to_list() == result["estimate"].to_list()
        assert {"Concordance, by study_month", label} <= set(texts(chart))

    @pytest.mark.parametrize(
        ("name", "keys"),
        [
            *((name, range(6)) for name in ("site", "fold", "SITEID", "centre_no", "unitId")),
            ("stage", range(4)),
            ("month", [None, *range(6)]),
            ("month", [None, date(2024, 1, 1), date(2024, 2, 1)]),
            ("dose", [np.nan, *np.arange(6.0)]),
            ("key", range(2**60, 2**60 + 6)),
        ],
    )
    def test_identifiers_few_numbers_and_nulls_are_lines_of_a_forest(self, name, keys):
        result = pl.DataFrame({name: keys, "prediction": "p", "metric": "auc", "estimate": 0.7})
        assert datasets(result.survacc.plot(), "estimate").height == len(keys)

    def test_many_groups_are_ranked_within_all_else_that_differs(self):
        clinic = (pl.col("id") // 2 % 40).alias("clinic")
        by = [(pl.col("id") % 2).alias("sample"), clinic, pl.format("no. {}", clinic).alias("name")]
        result = pl.concat(
            COHORT.survacc.concordance(risk="eta", method=method, by=by)
            for method in ("harrell", "gonen_heller")
        )
        chart = result.survacc.plot()
        drawn = lines(chart).drop_nulls("y").group_by("curve").agg("y")["y"]
        parts = (
            result.drop_nulls("estimate")
            .group_by("method", "sample")
            .agg(pl.col("estimate").sort())
        )
        assert sorted(drawn.to_list()) == sorted(parts["estimate"].to_list())
        assert {"Harrell", "Gönen-Heller", "sample: 0", "sample: 1"} <= set(texts(chart))


class TestCalibration:
    def test_points_beyond_the_predictions_take_no_room_and_need_no_note(self):
        def drawn(**options):
            at = [k / 100 for k in range(1, 100)]
            rare = COHORT.with_columns(p=0.05 + 0.2 / (1 + (-pl.col("eta")).exp()))
            return rare.survacc.calibration_curve(risk="p", at=at, **options).survacc.plot()

        found = texts(drawn(horizon=0.15))
        assert not any("Not drawn" in x for x in found)
        assert max(float(x) for x in found if re.fullmatch(r"\d\.\d+", x)) < 0.7
        assert any("Not drawn" in x for x in texts(drawn(horizon=99)))

    def test_each_model_has_its_own_panel_and_figures(self):
        result = compute(COHORT, "calibration_curve").with_columns(
            slope=pl.when(prediction="eta").then(1.05).otherwise(0.6),
            observed_expected=0.9,
            ici=None,
        )
        for panel, slope in zip(result.survacc.plot().concat, ("1.050", "0.600"), strict=True):
            assert sum(area.get("opacity") == "0.16" for area in marks(panel, "area mark")) == 1
            printed = [text for text in texts(panel) if re.match("O/E|Slope|ICI", text)]
            assert printed == ["O/E 0.900", f"Slope {slope}"]

    def test_groups_are_points_with_bars_alone_or_on_their_curve(self):
        curve = compute(COHORT, "calibration_curve")
        groups = compute(COHORT, "calibration_curve", at=[0.2, 0.4, 0.6]).with_columns(
            metric=pl.lit("calibration_groups"), method=pl.lit("kaplan_meier"), share=1 / 3
        )
        alone, both = groups.survacc.plot(), pl.concat([curve, groups]).survacc.plot()
        expected = groups["risk", "estimate", "conf_low", "conf_high"].rows()
        for chart in (alone, both):
            assert len(chart.concat) == 2
            assert len(marks(chart, "circle")) == 6
            assert set(expected) <= set(lines(chart)["x", "y", "low", "high"].rows())
        assert marks(alone, "line mark") == []
        assert datasets(both, "share").equals(datasets(curve.survacc.plot(), "share"))

    def test_d_calibration_shows_shares_against_equal_ones(self):
        share = pl.col("estimate")
        bins = pl.DataFrame({"bin": [0.25, 0.5, 0.75, 1], "estimate": [0.2, 0.3, 0.24, 0.26]})
        result = pl.DataFrame({"prediction": ["a", "b"], "p_value": [0.25, 1e-9]}).join(
            bins, how="cross"
        )
        result = result.with_columns(
            metric=pl.lit("d_calibration"),
            conf_low=share - 0.03,
            conf_high=share + 0.03,
            difference=pl.when(prediction="b").then(0.01),
        )
        chart = result.survacc.plot()
        assert lines(chart)["x"].to_list() == [0.125, 0.375, 0.625, 0.875] * 2
        assert lines(chart)["y", "low"].rows() == result["estimate", "conf_low"].rows()
        assert chart.concat[0].layer[0].to_dict()["encoding"] == {"y": {"datum": 0.25}}
        assert {"Pearson's test: p = 0.250", "Pearson's test: p < 0.001"} <= set(texts(chart))
        differences = result.survacc.plot(difference=True)
        assert lines(differences)["y"].to_list() == [0.01] * 4
        assert "Pearson" not in " ".join(texts(differences))


class TestDecisionCurves:
    @staticmethod
    def drawn(risks, cases, difference=False, **options):
        """The range of thresholds for two bands of 500 subjects, and one case at a risk of 0.98."""
        event = np.concatenate([*(np.arange(500) < k for k in cases), [True]])
        frame = pl.DataFrame(
            {"time": 2 - event, "event": event, "p": [*np.repeat(risks, 500), 0.98]}
        )
        result = frame.survacc.net_benefit(risk="p", horizon=1.5, reference="treat all", **options)
        x = lines(result.survacc.plot(difference=difference))["x"]
        return x.min(), x.max()

    @pytest.mark.parametrize("difference", [False, True])
    def test_one_high_prediction_does_not_stretch_the_axis(self, difference):
        assert self.drawn([0.02, 0.2], [10, 100], difference) == (
            0.01,
            pytest.approx(0.23, abs=0.02),
        )

    def test_thresholds_at_which_all_are_treated_are_left_out(self):
        assert self.drawn([0.6, 0.9], [300, 450]) == (pytest.approx(0.51, abs=0.02), 0.99)

    def test_chosen_thresholds_stay(self):
        assert self.drawn([0.02, 0.2], [10, 100], thresholds=[0.1, 0.3, 0.6]) == (0.1, 0.6)


@pytest.fixture(scope="module")
def large():
    return survacc.simulate.weibull_cohort(50_000, censoring="uniform")


class TestThinning:
    @given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 39), st.none() | st.floats(0, 1))))
    def test_each_strip_keeps_its_ends_extremes_and_a_gap(self, points):
        schema = {"curve": pl.UInt32, "x": pl.Float64, "y": pl.Float64}
        rows = pl.DataFrame(points, schema, orient="row").sort("curve", "x")
        rows = rows.with_columns(low=pl.col("y").reverse(), high=pl.col("y").shift())
        y = pl.col("y")

        def outline(frame):
            strips = frame.group_by("curve", pl.col("x") // 10, maintain_order=True)
            ends = {"a": y.first(), "b": y.last(), "c": y.min(), "d": y.max(), "e": y.has_nulls()}
            return strips.agg(pl.col("low").min(), pl.col("high").max(), **ends).rows()

        thinned = thin_lines(rows, (0, 40), 4)
        assert outline(thinned) == outline(rows)
        assert thinned.height <= 2 * 4 * 7

    def test_a_long_survival_curve_is_within_a_pixel(self, large):
        table = large.survacc.risk_sets()
        drawn = lines(table.survacc.plot())
        assert drawn.height < 2000
        line = np.interp(table["time"], drawn["x"], drawn["y"])
        assert np.abs(line - table["survival"].to_numpy()).max() < 1 / 260

    def test_a_small_group_keeps_its_steps_beside_a_large_one(self, large):
        few = pl.DataFrame({"time": [0.25, 0.5], "event": True, "size": "few"})
        many = large.select("time", pl.col("event").cast(bool), size=pl.lit("many"))
        drawn = lines(pl.concat([few, many]).survacc.risk_sets(by="size").survacc.plot())
        steps = [(0, 1), (0.25, 1), (0.25, 0.5), (0.5, 0.5), (0.5, 0)]
        assert drawn.filter(label="few")["x", "y"].rows() == steps

    def test_a_long_roc_curve_keeps_its_area(self, large):
        drawn = lines(large.survacc.roc(risk="x1", horizon=0.5).survacc.plot())
        area = large.survacc.auc(risk="x1", horizon=0.5)["estimate"].item()
        assert drawn.height < 2000
        assert np.trapezoid(drawn["y"], drawn["x"]) == pytest.approx(area, abs=1e-4)

    def test_a_cloud_of_points_keeps_its_density(self, large):
        result = large.survacc.incident_auc(risk="x1", method="nonparametric", confidence=None)
        drawn = datasets(result.survacc.plot(), "shade")
        assert drawn.height <= 4000
        counts = ((drawn["shade"] - 0.1) ** 2).to_numpy()
        assert np.average(drawn["y"], weights=counts) == pytest.approx(result["estimate"].mean())


class TestRefusals:
    def test_a_cohort_is_no_result_and_is_not_collected(self):
        unread = COHORT.lazy().with_columns(pl.col("site").cast(pl.Int8))
        with pytest.raises(InputError, match="Compute a result first"):
            unread.survacc.plot()

    def test_no_differences(self):
        with pytest.raises(InputError, match="`reference=`"):
            compute(COHORT, "auc").survacc.plot(difference=True)

    def test_too_many_curves(self):
        with pytest.raises(InputError, match=r"400 curves.*Filter it by 'id'"):
            COHORT.survacc.risk_sets(by="id").survacc.plot()

    def test_a_curve_among_other_metrics(self):
        parts = [compute(COHORT, verb) for verb in ("auc", "net_benefit")]
        with pytest.raises(InputError, match="Filter by 'metric'"):
            pl.concat(parts, how="diagonal").survacc.plot()

    def test_without_altair(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "altair", None)
        with pytest.raises(ModuleNotFoundError, match=r"survacc\[plot\]"):
            compute(COHORT, "auc").survacc.plot()


def test_a_chart_beside_a_grid_of_panels_keeps_its_own_place():
    both = (
        compute(COHORT, "calibration_curve").survacc.plot() | compute(COHORT, "auc").survacc.plot()
    )
    titles = [part["title"]["text"] for part in both.to_dict()["hconcat"]]
    assert titles == ["Calibration", "AUC, by horizon"]


def test_altair_loads_on_demand_and_pandas_never():
    code = (
        "import sys, polars as pl, survacc;"
        "assert 'altair' not in sys.modules;"
        "pl.DataFrame({'term': 'x', 'estimate': 1.0}).survacc.plot().to_json();"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


class TestWholeCurves:
    @pytest.mark.parametrize("horizon", [500, [300, 500]])
    def test_an_error_of_the_time_has_a_linear_axis_of_any_size(self, horizon):
        cohort = COHORT.with_columns(pl.col("time") * 1000)
        result = cohort.survacc.time_error(predicted=pl.lit(400), horizon=horizon, loss="squared")
        numbers = [x.replace(",", "") for x in texts(result.survacc.plot())]
        ticks = [int(x) for x in numbers if x.isdigit() and int(x) > 1000]
        assert len(ticks) > 2
        assert np.ptp(np.diff(ticks)) == 0

    @pytest.mark.parametrize("horizons", [[0.5], [0.3, 0.5]])
    @pytest.mark.parametrize("difference", [False, True])
    @pytest.mark.parametrize(("loss", "unit"), [("absolute", "(weeks)"), ("squared", "(weeks²)")])
    def test_an_error_of_the_time_is_in_the_unit_of_the_chart(
        self, horizons, difference, loss, unit
    ):
        def drawn(frame, week):
            predicted = {"early": pl.lit(0.2 * week), "late": pl.lit(0.4 * week)}
            result = frame.survacc.time_error(
                predicted=predicted,
                horizon=[x * week for x in horizons],
                loss=loss,
                reference="late",
            )
            return texts(result.survacc.plot(unit="weeks", difference=difference))

        durations = COHORT.with_columns(time=pl.duration(weeks=pl.col("time")))
        assert drawn(durations, timedelta(weeks=1)) == (found := drawn(COHORT, 1))
        assert any(x.startswith("Mean") and x.endswith(unit) for x in found)

    def test_methods_and_integrals_are_named_and_a_missing_horizon_is_not(self):
        curves = {name: weibull(name) for name in ("eta", "noisy")}
        scored = {"survival": curves, "horizon": 0.5}
        likelihood = COHORT.survacc.log_likelihood(survival=curves)
        assert "method: curves joined by lines" in texts(likelihood.survacc.plot())
        assert "method: Haider" in texts(
            COHORT.survacc.d_calibration(survival=curves).survacc.plot()
        )
        errors = [COHORT.survacc.prediction_error(**scored, integrated=x) for x in (False, True)]
        stack = pl.concat([*errors, likelihood], how="diagonal")
        titles = ["Brier score", "Brier score, integrated", "Log likelihood"]
        shown = texts(stack.survacc.plot())
        assert set(titles) <= set(shown)
        assert not any("null" in text for text in shown)
        assert stack.survacc.table()["metric"].to_list() == titles
