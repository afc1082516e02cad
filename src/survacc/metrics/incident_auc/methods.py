"""The three estimators of the incident/dynamic AUC."""

from typing import Literal, NoReturn, TypeAlias, get_args

import numpy as np

from survacc.data.censoring.bands import Bands
from survacc.data.checks import check_whole
from survacc.data.columns import check_choice
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.metrics.incident_auc.event_times import EventTimes
from survacc.metrics.incident_auc.semiparametric import semiparametric_auc
from survacc.metrics.incident_auc.smoothed import Band, smoothed_auc
from survacc.metrics.pairs.banded import BandedPairs
from survacc.metrics.pairs.ordered import against_controls
from survacc.numerics.arrays import COMPETING, Floats

Method: TypeAlias = Literal["smoothed", "nonparametric", "semiparametric"]

KNOTS, MIN_KNOTS, MAX_KNOTS = 30, 3, 200
ASSUMED_SCALE = Note("assumes that the score is a log hazard ratio")


def refuse_knots(method: str) -> NoReturn:
    raise InputError(
        f"`method={method!r}` fits no spline through the AUC, so it has no use for `knots`. "
        "Pass `method='smoothed'`, or leave it out."
    )


class IncidentEstimator:
    def __init__(self, method: Method, knots: int) -> None:
        check_choice(method, "method", get_args(Method))
        self.method, self.knots = method, check_whole(knots, "knots", MIN_KNOTS, MAX_KNOTS)

    @property
    def reads(self) -> Literal["ranks", "log hazards"]:
        return "log hazards" if self.method == "semiparametric" else "ranks"

    @property
    def remarks(self) -> list[Note]:
        return [ASSUMED_SCALE] if self.method == "semiparametric" else []

    def estimate(
        self, window: Window, scores: Scores, events: EventTimes, at: EventTimes, band: bool = False
    ) -> tuple[Floats, Band | None]:
        """The AUC at the times `at` and, on request, the spline's band.

        `events` are the times with a case and a control, through which the spline is fitted.
        """
        cohort = window.cohort
        if self.method == "semiparametric":
            return semiparametric_auc(cohort, scores, at), None
        earned, possible, weight = _pairs_of_cases(window, scores)
        if self.method == "smoothed":
            return smoothed_auc(cohort, earned, possible, weight, self.knots, events, at, band)
        value = at.sum_over_cases(cohort, earned) / at.sum_over_cases(cohort, possible)
        return value.clip(0, 1, out=value), None


def _pairs_of_cases(window: Window, scores: Scores) -> tuple[Floats, Floats, Floats]:
    """For each row with an event: what its pairs earn and weigh, and its weight among the cases."""
    cohort, bands = window.cohort, window.censoring.for_pairs
    if not isinstance(bands, Bands):
        return *against_controls(cohort, scores), cohort.weight
    inverse, band = bands.by_row(cohort)
    is_banded = bands.is_banded(cohort)
    first = cohort.weight * inverse * (cohort.status <= COMPETING)
    together = cohort.changed(status=np.maximum(cohort.status, COMPETING))
    pairs = BandedPairs(together, scores, first, band, inverse, is_banded, by_row=True)
    found = pairs.row_earned, pairs.row_possible, first / cohort.inverse_censoring
    if not is_banded.all():
        plain = *against_controls(cohort, scores), cohort.weight
        for own, other in zip(found, plain, strict=True):
            np.copyto(own, other, where=cohort.per_row(~is_banded))
    return found
