"""The work of `cross_predict`: folds, fits, and their predictions as columns."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.groups import Groups
from survacc.data.outcome import Outcome
from survacc.data.selection import Field
from survacc.data.times import GivenTimes
from survacc.errors import InputError
from survacc.inference.executors import run_tasks
from survacc.models.cox import strata
from survacc.models.cox.fitting import Covariates, Fitter
from survacc.models.cross_fit import CrossFit, RiskWindow
from survacc.models.folds import deal_folds, read_folds
from survacc.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class CrossPlan:
    """The checked arguments, which `compute` applies to the selected columns."""

    formulas: dict[str, str]
    fitter: Fitter
    covariates: Covariates
    outcome: Outcome
    folds: int | Field
    horizon: GivenTimes | None
    landmark: GivenTimes | None
    is_stacked: bool  # then the landmark is the last of the strata
    in_sample: bool
    seed: int
    executor: Executor | None

    def __post_init__(self) -> None:
        drawn = not isinstance(self.folds, Field)
        if drawn:
            checks.check_whole(self.folds, "folds", 2, hint="It may also be a column.")
        checks.check_seed(self.seed)
        if self.seed != 0 and not drawn:
            raise InputError("`seed` draws folds, and a column of `folds` leaves none to draw.")
        if self.is_stacked and drawn and self.outcome.id is None:
            raise InputError(
                "Stacked landmark data need `id=`, so that all of a subject's rows share a fold."
            )
        if self.horizon is None:
            if self.landmark is not None:
                raise InputError("A score is the same at any `landmark`. Pass `horizon=` as well.")
        elif self.horizon.values[0] == 0 and (self.landmark or self.is_stacked):
            raise InputError("`horizon` must be positive: it is the length of the window.")
        elif self.outcome.cause is not None:
            raise InputError(
                "With `cause` there is no risk by a `horizon`: a model of one cause's hazard does "
                "not give its incidence. Leave `horizon` out to get the score."
            )
        elif self.outcome.entry is not None and not (self.landmark or self.is_stacked):
            raise InputError(
                "With `entry`, the risk by a `horizon` needs the `landmark` at which it starts."
            )

    def schema(self, selected: pl.Schema) -> dict[str, Any]:
        fold = selected[self.folds.key] if isinstance(self.folds, Field) else pl.Int32
        scores = dict.fromkeys(self.formulas, pl.Float64)
        if not self.in_sample:
            return {"fold": fold, **scores}
        stacked = {"fold": fold, "sample": pl.String, **scores}
        return {name: pl.List(dtype) for name, dtype in stacked.items()}

    def compute(self, selected: pl.DataFrame) -> pl.DataFrame:
        """The new columns. With `in_sample` they are lists, of one value for each fold's model."""
        from survacc.models.formulas.design import check_complete

        cohort, covariates = self.outcome.read(selected), self.covariates.read(selected)
        counted = covariates if len(cohort) == selected.height else covariates[cohort.rows]
        check_complete([field.name for field in self.covariates.fields], counted)
        if isinstance(self.folds, Field):
            own = self.folds.read(selected)
            fold, labels = read_folds(cohort, own, self.folds.label)
        else:
            ids = None if self.outcome.id is None else self.outcome.id.read(selected)
            fold, labels = deal_folds(cohort, selected.height, ids, int(self.folds), self.seed)
            own = pl.Series(fold)
        window = self._window(selected, cohort)
        if window is not None and len(self.outcome.strata) > self.is_stacked:
            self._check_baselines(selected, cohort, fold, labels)
        task = CrossFit(self.fitter, covariates, cohort, fold, labels, window, self.in_sample)
        count = len(labels)
        items = [(formula, k) for formula in self.formulas.values() for k in range(count)]
        fits = run_tasks(task, items, executor=self.executor, label="Folds", rows=len(cohort))
        by_name = {name: fits[i * count : (i + 1) * count] for i, name in enumerate(self.formulas)}

        if not self.in_sample:
            pooled = {name: _pool(parts, fold) for name, parts in by_name.items()}
            return pl.DataFrame({"fold": own, **pooled}, nan_to_null=True)
        model = np.tile(np.arange(count), len(fold))
        stacked = {
            "fold": labels.gather(model),
            "sample": pl.Series(["train", "test"]).gather((model == fold.repeat(count)).view("u1")),
            **{
                name: pl.Series(np.column_stack(parts).ravel(), nan_to_null=True)
                for name, parts in by_name.items()
            },
        }
        return pl.DataFrame({k: v.reshape((-1, count)).arr.to_list() for k, v in stacked.items()})

    def _window(self, selected: pl.DataFrame, cohort: Cohort) -> RiskWindow | None:
        for given in (self.horizon, self.landmark):
            cohort.axis.meeting(given, self.outcome.time.label)
        keys = [field.read(selected) for field in self.outcome.strata]
        firsts = cohort.rows[cohort.bounds[:-1]]
        starts = None if self.landmark is None else np.full(len(firsts), self.landmark.values[0])
        if self.is_stacked:
            starts = self._stacked_landmarks(keys[-1].gather(firsts), cohort)
        if self.horizon is None:
            return None
        stratum = np.zeros(selected.height, dtype=np.int32)
        if (groups := Groups.of(keys)).codes is not None:
            numbers = np.full(groups.count, -1, dtype=np.int32)
            numbers[groups.codes[firsts]] = np.arange(len(firsts))
            stratum = numbers.take(groups.codes)
        landmark = None if starts is None else starts.take(stratum)
        end = np.where(stratum < 0, np.nan, self.horizon.values[0])
        return RiskWindow(
            np.maximum(stratum, 0), landmark, end if landmark is None else end + landmark
        )

    def _check_baselines(
        self, selected: pl.DataFrame, cohort: Cohort, fold: Ints, labels: pl.Series
    ) -> None:
        """Refuse a stratum whose rows all lie in one fold."""
        folds, starts = fold.take(cohort.rows), cohort.bounds[:-1]
        is_alone = np.minimum.reduceat(folds, starts) == np.maximum.reduceat(folds, starts)
        if is_alone.any():
            row, fields = int(cohort.rows[starts[is_alone.argmax()]]), self.outcome.strata
            stratum = strata.label(
                [f.name for f in fields], [f.read(selected) for f in fields], row
            )
            raise InputError(
                f"All rows of {stratum} are in fold {labels[int(fold[row])]!r}, so the model that "
                "holds them out has no baseline hazard for them. Merge strata, choose folds that "
                "cut across them, or leave `horizon` out to get the score."
            )

    def _stacked_landmarks(self, of_strata: pl.Series, cohort: Cohort) -> Floats:
        label = f"Column {self.outcome.strata[-1].name!r} (`landmark`)"
        cohort.axis.meeting_column(of_strata.dtype, label, self.outcome.time.label)
        landmarks = checks.read_times(of_strata, label)
        if early := np.count_nonzero(cohort.time <= landmarks.repeat(np.diff(cohort.bounds))):
            remedy = "Keep only those still at risk at their landmark, as the verb `landmark` does."
            checks.refuse_rows(label, "a landmark that is not before the time", int(early), remedy)
        return landmarks


def _pool(parts: Sequence[Floats], fold: np.ndarray) -> Floats:
    pooled = np.full(len(fold), np.nan)
    for k, part in enumerate(parts):
        pooled[np.flatnonzero(fold == k)] = part
    return pooled
