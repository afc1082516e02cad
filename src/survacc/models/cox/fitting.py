"""What `cox` and `cross_predict` share: from a formula and a cohort to a maximised likelihood."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.columns import check_choice
from survacc.data.selection import Field, Selection
from survacc.errors import FitError, InputError
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.newton import maximise
from survacc.models.cox.sample import Sample
from survacc.numerics.arrays import CASE

if TYPE_CHECKING:
    from survacc.models.cox.newton import Maximum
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

    def __post_init__(self) -> None:
        check_choice(self.ties, "ties", ["efron", "breslow"])
        if not (is_finite_number(self.penalty) and self.penalty >= 0):
            raise InputError(f"`penalty` must be a number from 0 on, got {self.penalty!r}.")

    def fit(
        self, formula: str, covariates: pl.DataFrame, cohort: Cohort
    ) -> tuple["Design", "Maximum"]:
        """Learn the formula from the cohort's rows alone, and maximise the partial likelihood."""
        from survacc.models.formulas.design import Design

        case = cohort.status == CASE
        if not case.any():
            raise FitError(
                f"A Cox model needs events, and the {len(cohort):,} row(s) of positive weight have "
                "none. Check `event`, and `cause` if you passed it."
            )
        rows = cohort.rows
        if len(rows) < covariates.height:
            kept = np.zeros(covariates.height, dtype=bool)
            kept[rows] = True
            covariates, rows = covariates.filter(kept), kept.cumsum(dtype=np.int32).take(rows) - 1
        design, matrix = Design.learn_with_matrix(formula, covariates, intercept=False)
        entries = None if cohort.entry is None else (cohort.entry.rows, cohort.entry.positions)
        sample = Sample(matrix, rows, cohort.bounds, cohort.time, case, cohort.weight, entries)
        return design, maximise(
            sample, design.terms, efron=self.ties == "efron", penalty=float(self.penalty)
        )


def is_finite_number(value: object) -> bool:
    with suppress(OverflowError, TypeError, ValueError):
        return isinstance(value, Real | Decimal) and isfinite(value)
    return False


def baseline_of(maximum: "Maximum", cohort: Cohort) -> Baseline:
    """The cumulative hazard of each of the cohort's strata, at a score of 0."""
    logs = maximum.likelihood.log_cumulative_hazard()
    is_log = logs is not None and np.abs(logs[2]).max() > _LARGEST_LOG_HAZARD
    steps = logs if logs is not None and is_log else maximum.likelihood.cumulative_hazard()
    return Baseline(
        *steps, cohort.last_times, cohort.axis.tolerance, cohort.axis.is_duration, bool(is_log)
    )
