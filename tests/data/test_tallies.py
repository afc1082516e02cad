"""`count=`: a tally gives the result of its rows written out."""

import numpy as np
import polars as pl
import pytest
from design_checks import EXPRESSIONS, METRICS, keywords_of
from design_table import TABLE, combinations_of, study_for
from hypothesis import given, settings
from hypothesis import strategies as st
from known_truth import replicates
from polars.testing import assert_frame_equal

import survacc

VERBS = [*METRICS, "risk_sets", "smooth_survival"]


def written_out(tally):
    return tally[np.repeat(np.arange(len(tally)), tally["copies"])]


def assert_same(function, tally, **keywords):
    found, expected = (
        function(tally, count="copies", **keywords),
        function(written_out(tally), **keywords),
    )
    if "metric" in found and "std_error" in found:
        # A slope on a nearly flat likelihood magnifies round-off without bound.
        is_sound = (expected["metric"] != "slope") | (expected["std_error"].fill_null(0) < 100)
        found, expected = found.filter(is_sound), expected.filter(is_sound)
    assert_frame_equal(found, expected, rel_tol=1e-6, abs_tol=1e-7)


@pytest.mark.parametrize(("verb", "method"), [row for row in TABLE if row[0] in VERBS])
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data(), seed=st.integers(0, 1000))
def test_under_every_design(verb, method, data, seed):
    cells = TABLE[verb, method]
    # Copies of a subject's period would overlap, and so would two of a subject at one landmark.
    designs = [
        x
        for x in combinations_of(cells, 0, 1, 2, 3)
        if "start-stop" not in x and not {"stacked", "cluster"} <= set(x)
    ]
    if method == "antolini":
        designs = [x for x in designs if "cause" not in x or not {"landmark", "stacked"} & set(x)]
    study = study_for(cells, data.draw(st.sampled_from(designs)), seed)
    keywords = keywords_of(verb, method, study)
    if isinstance(keywords.get("risk"), str) and verb not in ("roc", "calibration_curve"):
        keywords |= {"risk": ["p", "other"], "reference": "other"}
    copies = np.random.default_rng(seed).choice([0, 1, 1, 2, 7], len(study.frame))
    tally = study.frame.with_columns(copies=copies).filter(pl.col("copies") + pl.col("time") > 0)
    assert_same(getattr(survacc, verb), tally, **keywords)


COHORT = replicates(1, 3000, "the sick leave").select(
    (pl.col("time") * 10).ceil(), "event", pl.col("p").round(2).clip(0.01, 0.99)
)
TALLY = COHORT.group_by(pl.all(), maintain_order=True).len("copies")


@pytest.mark.parametrize("censoring", [None, "~ p"])
@pytest.mark.parametrize(
    "verb", ["evaluate", "roc", "net_benefit", "incident_auc", "average_precision"]
)
def test_under_dependent_censoring(verb, censoring):
    assert_same(getattr(survacc, verb), TALLY, risk="p", horizon=10, censoring=censoring)


@pytest.mark.parametrize("verb", [name for name in EXPRESSIONS if name != "at_risk"])
def test_expressions(verb):
    values = getattr(survacc, verb)
    found = written_out(TALLY.with_columns(value=values("time", count="copies")))
    assert found["value"].to_numpy() == pytest.approx(found.select(values("time")).to_numpy()[:, 0])


def test_resamples_draw_subjects_in_any_row_order(run):
    options = {"risk": "p", "horizon": 10, "count": "copies", "bootstrap": 300}
    found = run(TALLY, lambda f: f.survacc.auc(**options))
    closed = COHORT.survacc.auc(risk="p", horizon=10)
    assert found["std_error"].item() == pytest.approx(closed["std_error"].item(), rel=0.12)
    assert_frame_equal(TALLY.reverse().survacc.auc(**options), found)


def test_counts_far_beyond_any_frame():
    few, many = (
        TALLY.survacc.evaluate(
            risk="p", horizon=10, count=pl.col("copies") * float(x), censoring="independent"
        )
        for x in (1, 10**8)
    )
    assert many["n"][0] == 3 * 10**11
    assert many["std_error"].to_numpy() == pytest.approx(
        few["std_error"].to_numpy() / 10**4, rel=1e-5
    )


@pytest.mark.parametrize("count", [-1, 0.5, None])
def test_a_count_is_a_whole_number(count):
    with pytest.raises(survacc.InputError, match="count"):
        TALLY.survacc.concordance(risk="p", count=pl.lit(count, pl.Float64))
