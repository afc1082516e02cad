"""The three estimators of the incident/dynamic AUC."""

from typing import Literal, NoReturn, TypeAlias, get_args

from survacc.data.checks import check_whole
from survacc.data.cohort import Cohort
from survacc.data.columns import check_choice
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.errors import InputError
from survacc.metrics.incident_auc.event_times import EventTimes
from survacc.metrics.incident_auc.reml_spline import smooth
from survacc.metrics.incident_auc.semiparametric import semiparametric_auc
from survacc.metrics.pairs.ordered import against_controls
from survacc.numerics.arrays import Floats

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
        self,
        cohort: Cohort,
        scores: Scores,
        events: EventTimes,
        at: EventTimes,
        *,
        band: bool = False,
    ) -> tuple[Floats, Floats | None]:
        """The AUC at the times `at` and, if the `band` is wanted, the spline's standard errors.

        `events` are the times with a case and a control, through which the spline is fitted.
        """
        if self.method == "nonparametric":
            return _nonparametric(cohort, scores, at), None
        if self.method == "semiparametric":
            return semiparametric_auc(cohort, scores, at), None
        points = _nonparametric(cohort, scores, events)
        cases = events.sum_over_cases(cohort, cohort.weight)
        value, std_error = smooth(
            events.bounds, events.time, points, cases, self.knots, at.bounds, at.time, band
        )
        return value.clip(0, 1, out=value), std_error if band else None


def _nonparametric(cohort: Cohort, scores: Scores, at: EventTimes) -> Floats:
    earned, possible = against_controls(cohort, scores)
    value = at.sum_over_cases(cohort, earned)
    value /= at.sum_over_cases(cohort, possible)
    return value.clip(0, 1, out=value)
