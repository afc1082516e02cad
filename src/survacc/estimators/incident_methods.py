"""The three estimators of the incident/dynamic AUC."""

from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NoReturn, TypeAlias

from survacc import kernels
from survacc.arrays import Floats
from survacc.errors import InputError
from survacc.estimators.moments import Moments
from survacc.estimators.semiparametric_auc import semiparametric_auc
from survacc.inputs.cohort import Cohort
from survacc.scoring.estimate import Note
from survacc.scoring.ordered_pairs import against_controls
from survacc.scoring.scores import Scores

Method: TypeAlias = Literal["smoothed", "nonparametric", "semiparametric"]

KNOTS, MIN_KNOTS, MAX_KNOTS = 30, 3, 200
ASSUMED_SCALE: Note = ("assumes that the score is a log hazard ratio", True)


def refuse_knots(method: str) -> NoReturn:
    raise InputError(
        f"`method={method!r}` fits no spline through the AUC, so it has no use for `knots`. "
        "Pass `method='smoothed'`, or leave it out."
    )


@dataclass(frozen=True)
class IncidentEstimator:
    method: Method
    knots: int

    @classmethod
    def parse(cls, method: Method, knots: int) -> "IncidentEstimator":
        if not isinstance(knots, Integral) or not MIN_KNOTS <= knots <= MAX_KNOTS:
            raise InputError(
                f"`knots` must be a whole number from {MIN_KNOTS} to {MAX_KNOTS}, got {knots!r}."
            )
        return cls(method, int(knots))

    @property
    def reads(self) -> Literal["ranks", "log hazards"]:
        return "log hazards" if self.method == "semiparametric" else "ranks"

    @property
    def remarks(self) -> list[Note]:
        return [ASSUMED_SCALE] if self.method == "semiparametric" else []

    def estimate(
        self, cohort: Cohort, scores: Scores, events: Moments, at: Moments, *, band: bool = False
    ) -> tuple[Floats, Floats | None]:
        """The AUC at the moments `at` and, if the `band` is wanted, the spline's standard errors.

        `events` are the times with a case and a control, through which the spline is fitted.
        """
        if self.method == "nonparametric":
            return _nonparametric(cohort, scores, at), None
        if self.method == "semiparametric":
            return semiparametric_auc(cohort, scores, at), None
        points = _nonparametric(cohort, scores, events)
        cases = events.sum_over_cases(cohort, cohort.weight)
        value, std_error = kernels.reml_spline.smooth(
            events.bounds, events.time, points, cases, self.knots, at.bounds, at.time, band
        )
        return value.clip(0, 1, out=value), std_error if band else None


def _nonparametric(cohort: Cohort, scores: Scores, at: Moments) -> Floats:
    earned, possible = against_controls(cohort, scores)
    value = at.sum_over_cases(cohort, earned)
    value /= at.sum_over_cases(cohort, possible)
    return value.clip(0, 1, out=value)
