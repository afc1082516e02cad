"""Designs in combination, against the oracles and against simpler calls that must agree."""

import random
from dataclasses import replace

import oracle
import polars as pl
import pytest
from design_checks import METRICS, MODEL_WEIGHTS, check, keywords_of
from design_table import TABLE, combinations_of, study_for
from hypothesis import settings
from polars.testing import assert_frame_equal
from strategies import INCIDENCE, STEPS, SURVIVAL, random_cohort
from studies import in_days

import survacc
from survacc import InputError

COUNT = settings().max_examples // 40  # so the deep profile tries more studies
COMBINED = [row for row in TABLE if combinations_of(TABLE[row], 2) and row[0] != "joint_model"]
INFERRED = [row for row in TABLE if row[0] in METRICS and row[0] != "auc_components"]


def studies(verb, method, count, *needed):
    """So many studies of two designs or more, drawn with a preference for the fullest."""
    cells, rng = TABLE[verb, method], random.Random(verb + method)
    sets = [d for d in combinations_of(cells, *range(2, 8)) if set(needed) <= set(d)]
    if method == "antolini":
        sets = [d for d in sets if not ("cause" in d and {"landmark", "stacked"} & set(d))]
    drawn = rng.choices(sets, [4 ** len(designs) for designs in sets], k=count)
    found = [study_for(cells, designs, seed) for seed, designs in enumerate(drawn)]
    # Each stratum needs non-cases both in the subcohort and outside it.
    return [replace(study, size=200) for study in found] if verb == "case_cohort_weight" else found


def compared(verb, method, study, **more):
    """The keywords for two predictions and their difference, one a curve where that is allowed."""
    keywords = keywords_of(verb, method, study) | more
    keywords |= {} if verb in ("roc", "calibration_curve") else {"reference": "b"}
    for side in ("risk", "survival"):
        if callable(curve := keywords.get(side)) and method not in MODEL_WEIGHTS:
            return keywords | {side: {"a": curve, "b": lambda t, curve=curve: curve(t) ** 2}}
    if method in MODEL_WEIGHTS:
        return keywords | {"survival": {"a": SURVIVAL.lazy, "b": STEPS.lazy}}
    takes_curve = "horizon" in keywords and not {"cause", "landmark"} <= set(keywords)
    return keywords | {"risk": {"a": INCIDENCE.lazy if takes_curve else "p", "b": "other"}}


def assert_same(one, other):
    assert_frame_equal(one, other, rel_tol=1e-6, abs_tol=1e-7)
    assert not any(one.select(pl.selectors.float().is_nan().any()).row(0))


@pytest.mark.parametrize(("verb", "method"), COMBINED)
def test_combinations_equal_the_oracles(verb, method):
    is_compared = [
        check(verb, method, study, errors=False) for study in studies(verb, method, 3 * COUNT)
    ]
    assert any(is_compared)


@pytest.mark.parametrize("more", [{}, {"bootstrap": 5}], ids=str)
@pytest.mark.parametrize(("verb", "method"), INFERRED)
class TestIntervalsAndDifferences:
    def test_groups_and_stacked_landmarks_equal_separate_calls(self, verb, method, more):
        function = getattr(survacc, verb)
        for study in studies(verb, method, COUNT, "by", "stacked"):
            keywords = compared(verb, method, study, **more)
            together = function(study.frame, **keywords)
            for part in study.parts():
                alone = function(part.frame, **keywords | {"landmark": part.key["landmark"]})
                assert_same(part.of(together), alone)

    def test_durations_on_a_lazy_frame_equal_numbers(self, verb, method, more):
        function, days = getattr(survacc, verb), pl.selectors.duration().dt.total_seconds() / 86400
        for study in studies(verb, method, COUNT, "weight"):
            keywords = compared(verb, method, study, **more)
            frame, converted = in_days(study.frame, keywords)
            result = function(frame.lazy(), **converted).with_columns(days).collect()
            assert_same(result, function(study.frame, **keywords))

    def test_splitting_rows_changes_nothing(self, verb, method, more):
        function = getattr(survacc, verb)
        for study in studies(verb, method, COUNT, "start-stop"):
            keywords = compared(verb, method, study, **more)
            cut = pl.col("entry") + (pl.col("time") - pl.col("entry")) / 2
            halves = (
                study.frame.with_columns(entry=cut),
                study.frame.with_columns(time=cut, event=0),
            )
            split = pl.concat(halves, how="vertical_relaxed")
            assert_same(function(split, **keywords), function(study.frame, **keywords))


@pytest.mark.parametrize(("method", "landmark"), [("harrell", None), ("harrell", 2), ("uno", 0)])
def test_a_subject_may_change_its_stratum(run, method, landmark):
    frame = random_cohort(0, 70, entry=True, id=True, weight=True, events=(0, 1, 1, 2))
    frame = frame.with_columns(stratum=pl.row_index() % 2)
    options = {"method": method, "landmark": landmark, "cause": 1}
    design = {"entry": "entry", "id": "id", "weight": "weight", "strata": "stratum", "by": "site"}
    result = run(frame, lambda f: f.survacc.concordance(risk="p", **design, **options))

    def expected(rows):
        return oracle.concordance(rows, "p", **options)

    for site, *found in result["site", "estimate", "std_error"].rows():
        rows = frame.filter(site=site).to_dicts()
        assert found == pytest.approx([expected(rows), oracle.standard_error(expected, rows)])


def test_a_sampled_study_with_visits_from_raw_rows_to_metrics(run):
    """Case-cohort weights, `landmark`, and stratified Cox curves of the event and of censoring."""
    is_sampled = pl.col("subcohort") | pl.col("event")
    visits = survacc.simulate.joint_cohort(150, intercept=-5, subcohort=0.5).with_columns(
        y=pl.when(is_sampled).then("y"), weight=survacc.case_cohort_weight("subcohort", id="id")
    )
    stacked = visits.survacc.landmark(at=[0.5, 1.1], id="id", visit="year")
    design = {"id": "id", "weight": "weight"}
    model = stacked.survacc.cox("y", strata="landmark", **design)
    dropout = stacked.survacc.cox("y", event=~pl.col("event"), strata="landmark", **design)
    options = {"survival": model.survival, "censoring": dropout.survival, "horizon": 2, **design}
    result = run(stacked, lambda f: f.survacc.prediction_error(landmark="landmark", **options))
    for start, *found in result["landmark", "estimate", "std_error"].rows():
        own = stacked.filter(pl.col("weight") > 0, landmark=start).with_columns(
            p=model.survival(start + 2) / model.survival(start),
            seen=dropout.survival(pl.min_horizontal("time", start + 2) - 1e-7),
        )

        def expected(rows, start=start):
            return oracle.prediction_error(
                rows,
                2,
                landmark=start,
                survival="p",
                censoring=lambda row, t: row["seen"] if t > start else 1,
            )

        rows = own.to_dicts()
        assert found == pytest.approx([expected(rows), oracle.standard_error(expected, rows)])


@pytest.mark.parametrize("verb", [survacc.auc, survacc.concordance, survacc.incident_auc])
def test_visits_as_start_stop_rows_equal_visits_stacked(verb):
    visits = survacc.simulate.joint_cohort(150, intercept=-5).with_columns(
        event=pl.col("event") * (1 + pl.col("id") % 3 // 2),
        weight=survacc.case_cohort_weight("subcohort", id="id"),
    )
    stop = pl.col("year").shift(-1).over("id").fill_null(pl.col("time"))
    periods = visits.sort("year").with_columns(
        time=stop, event=pl.col("event") * (stop == pl.col("time"))
    )
    stacked = visits.survacc.landmark(at=[1, 2], id="id", visit="year")
    options = {"risk": "y", "horizon": 2, "cause": 1, "id": "id", "weight": "weight"}
    assert_same(
        verb(periods, entry="year", landmark=[1, 2], bootstrap=5, **options),
        verb(stacked, landmark="landmark", bootstrap=5, **options),
    )


def test_stacked_data_take_no_wider_cluster():
    stacked = random_cohort(0, 20, id=True).with_columns(start=1)
    with pytest.raises(InputError, match="already appears at the same landmark"):
        stacked.survacc.auc(risk="p", horizon=3, landmark="start", id="id")


def split_at_three(frame):
    late = pl.col("time") > 3
    first = frame.with_columns(
        entry=0, time=pl.col("time").clip(0, 3), event=pl.col("event") * ~late
    )
    return pl.concat([first, frame.filter(late).with_columns(entry=3)], how="vertical_relaxed")


def followed_from_zero():
    frame = random_cohort(3, 80, events=(0, 1, 2), weight=True, strata=True)
    return frame.filter(pl.col("time") > 0).with_columns(id=pl.row_index())


@pytest.mark.parametrize(
    "options",
    [
        {"event": pl.col("event") > 0},
        {"cause": 1, "horizon": 5, "by": "site"},
        {"cause": 2, "strata": "stratum"},
        {"cause": 1, "bootstrap": 5},
    ],
)
def test_splitting_rows_leaves_uno_alone(options):
    whole = followed_from_zero()
    options = options | {"risk": "p", "method": "uno", "weight": "weight", "id": "id"}
    split = split_at_three(whole).survacc.concordance(entry="entry", **options)
    assert_frame_equal(split, whole.survacc.concordance(**options), rel_tol=1e-10)


@pytest.mark.parametrize(
    "change",
    [
        {"entry": pl.col("entry") + 0.5 * (pl.col("entry") == 0)},
        {"entry": pl.col("entry") * 1.1},
        {"weight": pl.col("weight") * (1 + pl.col("entry"))},
        {"event": 1},
    ],
)
def test_uno_refuses_late_entry_gaps_changing_weights_and_repeated_events(change):
    rows = split_at_three(followed_from_zero()).with_columns(**change)
    with pytest.raises(InputError, match="unbroken run"):
        rows.survacc.concordance(
            risk="p", method="uno", cause=1, entry="entry", id="id", weight="weight"
        )


@pytest.mark.parametrize("by", [None, "site"])
def test_a_row_of_weight_zero_needs_no_landmark(by):
    stacked = random_cohort(2, 60, weight=True).with_columns(start=1 + (pl.col("site") == "a"))
    blank = stacked.with_columns(start=pl.when(pl.col("weight") > 0).then("start"))
    assert blank["start"].has_nulls()
    options = {"risk": "p", "landmark": "start", "horizon": 3, "weight": "weight", "by": by}
    assert_frame_equal(blank.survacc.auc(**options), stacked.survacc.auc(**options))
