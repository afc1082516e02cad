"""Fit one formula without one fold, and predict."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.times import ROUND_OFF
from survacc.errors import InputError
from survacc.models.cox.fitting import Fitter, baseline_of
from survacc.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class RiskWindow:
    """For each of the frame's rows: its stratum, and the window whose risk is wanted."""

    stratum: Ints
    landmark: Floats | None
    end: Floats  # NaN for a row that can have no prediction


@dataclass(frozen=True)
class CrossFit:
    """A task for an executor. Called with a formula and a fold, it gives that model's predictions.

    They are for the fold's rows or, with `in_sample`, for all rows; NaN where there is none.
    """

    fitter: Fitter
    covariates: pl.DataFrame
    cohort: Cohort
    fold: Ints
    labels: pl.Series
    window: RiskWindow | None
    in_sample: bool

    def __call__(self, item: tuple[str, int]) -> Floats:
        formula, fold = item
        try:
            return self._predict(formula, fold)
        except InputError as error:
            where = f"With fold {self.labels[fold]!r} held out from {formula!r}"
            raise type(error)(f"{where}: {error}") from None

    def _predict(self, formula: str, fold: int) -> Floats:
        from survacc.models.formulas.design import source_columns

        names = source_columns(formula, self.covariates.schema)
        read = [self.covariates.get_column(name) for name in names]
        covariates = pl.DataFrame(read) if read else self.covariates
        training = self.cohort.take(np.flatnonzero(self.fold.take(self.cohort.rows) != fold))
        design, maximum = self.fitter.fit(formula, covariates, training)

        wanted = np.full(len(self.fold), True) if self.in_sample else self.fold == fold
        rows, line = np.flatnonzero(wanted), (maximum.coefficients, maximum.likelihood.centre)
        scores = design.linear_predictor(covariates.filter(wanted), *line, strict=False).to_numpy()
        # Only a row of weight 0 may go without a score. For any other, being strict says why.
        if len(failed := rows[np.isnan(scores)]):
            design.linear_predictor(covariates[failed[np.isin(failed, self.cohort.rows)]], *line)
        if self.window is None:
            return scores

        baseline, stratum = baseline_of(maximum, training), self.window.stratum.take(rows)
        earlier, later = (
            None if time is None else baseline.at(time.take(rows), stratum, ROUND_OFF)
            for time in (self.window.landmark, self.window.end)
        )
        assert later is not None
        with np.errstate(over="ignore"):
            risks: Floats = -np.expm1(-np.exp(baseline.log_gain(earlier, later) + scores))
        return risks
