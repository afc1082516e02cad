"""A formula as a learner: a Cox model or, for a risk under `cause`, one of each cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.errors import FitError, InputError
from survacc.models.cox.fitting import Fitter, baseline_of
from survacc.models.cox.hazard import Hazard
from survacc.models.cox.incidence import CauseSpecificCurve
from survacc.models.linear_score import LinearScore
from survacc.numerics.arrays import CASE, Bools, Floats, Ints
from survacc.validation.folds import resample
from survacc.validation.windows import Windows


@dataclass(frozen=True)
class FormulaLearner:
    """The rows are sorted once. All that the formula learns from them is learnt in each fit."""

    formula: str
    fitter: Fitter
    covariates: pl.DataFrame
    cohort: Cohort
    competing: dict[int | str, Cohort] | None  # for an incidence, the rows as each cause sees them
    stratum: Ints  # of each of the frame's rows, or -1 if the cohort has none like it
    windows: Windows

    failures = InputError

    def __call__(self, copies: Ints | Bools, wanted: Bools) -> Floats:
        hazards = [self._fit(resample(self.cohort, copies)[1]), *self._competing(copies)]
        rows, covariates = np.flatnonzero(wanted), self.covariates.filter(wanted)
        scores = np.array([x.score.of_rows(covariates, strict=False).to_numpy() for x in hazards])
        # Only a row of weight 0 may go without a score. For any other, a strict call raises.
        if len(failed := rows[np.isnan(scores[0])]):
            hazards[0].score.of_rows(self.covariates[failed[np.isin(failed, self.cohort.rows)]])
        if self.windows.horizons is None:
            return scores
        return np.array(list(self._risks(hazards, scores, rows, self.windows.horizons)))

    def _fit(self, training: Cohort) -> Hazard:
        design, maximum = self.fitter.fit(self.formula, self.covariates, training)
        score = LinearScore(design, maximum.coefficients, maximum.likelihood.centre)
        needs_baseline = self.windows.horizons is not None
        return Hazard(score, baseline_of(maximum, training) if needs_baseline else None)

    def _competing(self, copies: Ints | Bools) -> Iterator[Hazard]:
        for cause, cohort in (self.competing or {}).items():
            if ((training := resample(cohort, copies)[1]).status == CASE).any():
                try:
                    yield self._fit(training)
                except FitError as error:
                    raise FitError(
                        f"The incidence needs a model of cause {cause!r} too: {error} Rare causes "
                        "may share one code."
                    ) from None

    def _risks(
        self, hazards: Sequence[Hazard], scores: Floats, rows: Ints, horizons: Floats
    ) -> Iterator[Floats]:
        stratum, tolerance = self.stratum.take(rows), self.cohort.axis.tolerance
        scores[:, stratum < 0], stratum[stratum < 0] = np.nan, 0
        baseline, curve = hazards[0].baseline, CauseSpecificCurve(hazards[0], tuple(hazards[1:]))
        for landmark in self.windows.landmarks:
            start = None if landmark is None else landmark.take(rows)
            for horizon in horizons:
                end = np.full(len(rows), horizon) if start is None else start + horizon
                if self.competing is not None:
                    risk = curve.between(scores, stratum, start, end, tolerance)
                    yield 1 - risk if self.windows.as_survival else risk
                    continue
                earlier = None if start is None else baseline.at(start, stratum, tolerance)
                gain = baseline.log_gain(earlier, baseline.at(end, stratum, tolerance))
                with np.errstate(over="ignore"):
                    hazard = np.exp(gain + scores[0])
                yield np.exp(-hazard) if self.windows.as_survival else -np.expm1(-hazard)
