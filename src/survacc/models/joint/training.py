"""From a frame of visits to a fitted model, or to a refusal of data that are too sparse."""

import numpy as np
import polars as pl

from survacc.data.checks import check_whole
from survacc.data.selection import Selection
from survacc.errors import FitError, InputError
from survacc.models.formulas.design import Design
from survacc.models.joint import baseline
from survacc.models.joint.estimates import boundary_note, coefficient_table
from survacc.models.joint.fit import fit
from survacc.models.joint.model import JointModel
from survacc.models.joint.prediction import Predictor
from survacc.models.joint.terms import Subjects, Terms
from survacc.models.joint.visits import Specification, VisitColumns

# Time grows exponentially with the random effects, and with the square of the terms.
MAX_RANDOM_EFFECTS = 6
MAX_TERMS = 200
_EVENTS_PER_PARAMETER = 2


def train(
    frame: pl.DataFrame | pl.LazyFrame,
    given: Specification,
    knots: int | None,
    confidence: float | None,
) -> JointModel:
    knots = None if knots is None else check_whole(knots, "knots", 0)
    selection = Selection(frame)
    given.check_as_written(frame.collect_schema())
    columns = VisitColumns.select(selection, given, given.time, given.event)
    selected = columns.without_blank_rows(selection.collect())
    subjects, _, response = columns.read(selected)
    counts = np.diff(subjects.offsets)
    is_duration = columns.visit.read(selected).dtype == pl.Duration
    if response is None or counts.max() < 2:
        raise FitError(
            f"No subject has two values of the marker `{given.response}`, so measurement error "
            "cannot be told from differences between subjects. Pass one row per visit, with `id` "
            "naming the subject; for a marker that is measured once, use `cox`."
        )
    terms = _learn_terms(given, subjects, knots)
    result = fit(terms, subjects)
    return JointModel(
        _coefficients=coefficient_table(terms, result, confidence),
        log_likelihood=result.log_likelihood,
        n=len(counts),
        n_events=int(subjects.event.sum()),
        n_measurements=int(counts.sum()),
        n_unmeasured=int((counts == 0).sum()),
        note=boundary_note(terms, result),
        _predictor=Predictor(given, response, terms, result.parameters, result.splits, is_duration),
    )


def _learn_terms(given: Specification, subjects: Subjects, knots: int | None) -> Terms:
    measured = subjects.rows(given.visit, np.diff(subjects.offsets), subjects.visit)
    fixed = Design.learn(given.marker, measured, intercept=True)
    random = Design.learn(given.random, measured, intercept=True)
    hazard = Design.learn(given.hazard, subjects.covariates, intercept=False)
    if not 1 <= len(random.terms) <= MAX_RANDOM_EFFECTS:
        raise InputError(
            f"`random` gives {len(random.terms)} random effects, and must give from 1 to "
            f'{MAX_RANDOM_EFFECTS}. "1" is an intercept, and "{given.visit}" adds a slope.'
        )
    if (count := len(fixed.terms) + len(hazard.terms)) > MAX_TERMS:
        raise InputError(
            f"`marker` and `hazard` give {count:,} terms, and the limit is {MAX_TERMS}. "
            "Leave out interactions, or merge the levels of text columns."
        )

    event_times = subjects.time[subjects.event]
    knots = baseline.default_knots(event_times) if knots is None else knots
    spline = knots + baseline.DEGREE + 1
    parameters = spline + len(hazard.terms) + 1
    if len(event_times) < _EVENTS_PER_PARAMETER * parameters:
        raise FitError(
            f"There are too few events: {len(event_times):,}, where the hazard's {parameters} "
            f"parameters ({spline} for the baseline, {len(hazard.terms)} term(s) and the "
            f"association) need at least {_EVENTS_PER_PARAMETER * parameters}. Check `event`, "
            "use fewer terms or `knots`, or add subjects."
        )
    if knots > baseline.most_knots(event_times):
        raise FitError(
            f"There are too few distinct event times: {len(baseline.distinct(event_times))}, where "
            f"a baseline hazard with {knots} knot(s) needs {spline}. Give the times more finely"
            + (", or lower `knots`." if knots else ".")
        )
    placed = baseline.Baseline.place(event_times, subjects.time.max(), knots)
    return Terms(fixed, random, hazard, placed, given.visit)
