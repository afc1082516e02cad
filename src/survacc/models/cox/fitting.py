"""What `cox` and `cross_predict` share: from a formula and a cohort to a maximised likelihood."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.columns import check_choice
from survacc.data.selection import Field, Selection
from survacc.errors import FitError, InputError
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.newton import Maximum, maximise
from survacc.models.cox.risk_sets import RiskSets
from survacc.models.cox.scaled import ScaledLikelihood
from survacc.models.linear_score import is_finite_number
from survacc.numerics.arrays import CASE
from survacc.numerics.sums import is_among, put

if TYPE_CHECKING:
    from survacc.models.formulas.design import Design

Ties: TypeAlias = Literal["efron", "breslow"]

_LARGEST_LOG_HAZARD = 600.0


@dataclass(frozen=True)
class Covariates:
    """The selected columns that some formulas read."""

    fields: tuple[Field, ...]

    @classmethod
    def select(cls, selection: Selection, formulas: Iterable[str]) -> "Covariates":
        from survacc.models.formulas.design import covariate_columns

        assert selection.source is not None
        schema = selection.source.collect_schema()
        names = dict.fromkeys(name for f in formulas for name in covariate_columns(f, schema))
        return cls(tuple(selection.add(name, "formula") for name in names))

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The columns under their own names."""
        columns = [field.read(frame).alias(field.name) for field in self.fields]
        # The formula "1" reads nothing, and a frame needs a column to have a height.
        return pl.DataFrame(columns or [frame.to_series()])


@dataclass(frozen=True)
class Fitter:
    """How to fit a Cox model."""

    ties: Ties
    penalty: float
    sets: type[RiskSets] = RiskSets

    def __post_init__(self) -> None:
        check_choice(self.ties, "ties", ["efron", "breslow"])
        if not (is_finite_number(self.penalty) and self.penalty >= 0):
            raise InputError(f"`penalty` must be a number from 0 on, got {self.penalty!r}.")

    def fit(
        self, formula: str, covariates: pl.DataFrame, cohort: Cohort
    ) -> tuple["Design", Maximum]:
        """Learn the formula from the cohort's rows alone, and maximise the partial likelihood."""
        from survacc.models.formulas.design import Design

        if not (cohort.status == CASE).any():
            raise FitError(
                f"The model needs events, and the {len(cohort):,} row(s) of positive weight have "
                "none. Check `event`, and `cause` if you passed it."
            )
        if len(cohort) < covariates.height:
            kept = is_among(cohort.rows, covariates.height)
            covariates = covariates.filter(kept)
            cohort = cohort.changed(rows=kept.cumsum(dtype=np.int32).take(cohort.rows) - 1)
        count = None
        if cohort.count is not None:
            put(cohort.count, cohort.rows, count := np.empty(len(cohort)))
        design, matrix = Design.learn_with_matrix(formula, covariates, intercept=False, count=count)
        efron, penalty, terms = self.ties == "efron", float(self.penalty), design.terms
        fit = partial(
            maximise, cohort=cohort, terms=terms, efron=efron, penalty=penalty, sets=self.sets
        )
        try:
            return design, fit(matrix)
        except FitError:
            # A row in no risk set adds nothing to the likelihood, but an outlier there drags the
            # centre away, and with it the other rows' digits.
            sets = self.sets(cohort, cohort.status == CASE)
            is_met = sets.accumulate(np.ones(len(sets.first)), np.ones(len(cohort))) > 0
            met = matrix[cohort.rows[is_met]]
            clipped = np.asfortranarray(matrix.clip(met.min(axis=0), met.max(axis=0)))
            if np.array_equal(clipped, matrix):
                raise
        return design, fit(clipped)


def baseline_of(maximum: Maximum, cohort: Cohort) -> Baseline:
    """The cumulative hazard of each of the cohort's strata, at a score of 0."""
    likelihood, axis = maximum.likelihood, cohort.axis
    logs = likelihood.log_cumulative_hazard() if isinstance(likelihood, ScaledLikelihood) else None
    is_log = logs is not None and bool(np.abs(logs).max() > _LARGEST_LOG_HAZARD)
    hazard = logs if logs is not None and is_log else likelihood.cumulative_hazard()
    steps = likelihood.sets.bounds, likelihood.times, hazard
    return Baseline(*steps, cohort.last_times, axis.tolerance, axis.is_duration, is_log)
