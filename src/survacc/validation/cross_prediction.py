"""The work of `cross_predict`: each fold's predictions, as columns."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.selection import Field
from survacc.errors import InputError
from survacc.inference.executors import run_tasks
from survacc.models.cox import strata
from survacc.numerics.arrays import Floats, Ints
from survacc.validation.folds import Folds
from survacc.validation.learners import Learner, Learners


@dataclass(frozen=True)
class CrossPrediction:
    """The checked arguments, which `compute` applies to the selected columns."""

    learners: Learners
    folds: Folds
    in_sample: bool
    executor: Executor | None

    def __post_init__(self) -> None:
        timing = self.learners.timing
        if not isinstance(self.folds.given, Field):
            self.learners.check_subjects_are_known()
        if timing.horizons is None:
            if timing.landmarks is not None:
                raise InputError("A score is the same at any `landmark`. Pass `horizon=` as well.")
        elif timing.lengths[0] == 0 and timing.has_landmark:
            raise InputError("`horizon` must be positive: it is the length of the window.")
        elif self.learners.outcome.entry is not None and not timing.has_landmark:
            raise InputError(
                "With `entry`, the risk by a `horizon` needs the `landmark` at which it starts."
            )

    def schema(self, selected: pl.Schema) -> dict[str, Any]:
        given = self.folds.given
        fold = selected[given.key] if isinstance(given, Field) else pl.Int32
        scores = dict.fromkeys(self.learners.named, pl.Float64)
        if not self.in_sample:
            return {"fold": fold, **scores}
        stacked = {"fold": fold, "sample": pl.String, **scores}
        return {name: pl.List(dtype) for name, dtype in stacked.items()}

    def compute(self, selected: pl.DataFrame) -> pl.DataFrame:
        """The new columns. With `in_sample` they are lists, of one value for each fold's model."""
        cohort, learners = self.learners.read(selected, as_survival=False)
        [(fold, labels)] = self.folds.splits(selected, cohort, 1)
        self._check_baselines(selected, cohort, fold, labels)
        named, count = self.learners.named, len(labels)
        titles = [x if isinstance(x, str) else name for name, x in named.items()]
        fits = run_tasks(
            _Fit(learners, titles, fold, labels, self.in_sample),
            [(p, k) for p in range(len(named)) for k in range(count)],
            executor=self.executor,
            label="Folds",
            rows=self.learners.rows_for_threads(cohort),
        )
        by_name = {name: fits[p * count : (p + 1) * count] for p, name in enumerate(named)}

        if not self.in_sample:
            given = self.folds.given
            own = given.read(selected) if isinstance(given, Field) else fold
            pooled = {name: in_row_order(parts, fold)[0] for name, parts in by_name.items()}
            return pl.DataFrame({"fold": own, **pooled}, nan_to_null=True)
        model = np.tile(np.arange(count), len(fold))
        stacked = {
            "fold": labels.gather(model),
            "sample": pl.Series(["train", "test"]).gather((model == fold.repeat(count)).view("u1")),
            **{
                name: pl.Series(np.vstack(parts).T.ravel(), nan_to_null=True)
                for name, parts in by_name.items()
            },
        }
        return pl.DataFrame({k: v.reshape((-1, count)).arr.to_list() for k, v in stacked.items()})

    def _check_baselines(
        self, selected: pl.DataFrame, cohort: Cohort, fold: Ints, labels: pl.Series
    ) -> None:
        """Refuse a stratum whose rows all lie in one fold."""
        fields, timing = self.learners.outcome.strata, self.learners.timing
        has_strata = len(fields) > (timing.stacked is not None)
        if not (has_strata and timing.horizons and self.learners.covariates):
            return
        folds, starts = fold.take(cohort.rows), cohort.bounds[:-1]
        is_alone = np.minimum.reduceat(folds, starts) == np.maximum.reduceat(folds, starts)
        if is_alone.any():
            row = int(cohort.rows[starts[is_alone.argmax()]])
            stratum = strata.label(
                [f.name for f in fields], [f.read(selected) for f in fields], row
            )
            raise InputError(
                f"All rows of {stratum} are in fold {labels[int(fold[row])]!r}, so the model that "
                "holds them out has no baseline hazard for them. Merge strata, choose folds that "
                "cut across them, or leave `horizon` out to get the score."
            )


def in_row_order(parts: Sequence[Floats], fold: Ints) -> Floats:
    """Windows by the frame's rows, from each fold's predictions for its own rows."""
    whole = np.full((len(parts[0]), len(fold)), np.nan)
    for k, part in enumerate(parts):
        whole[:, np.flatnonzero(fold == k)] = part
    return whole


@dataclass(frozen=True)
class _Fit:
    """A task for an executor: one learner's predictions with one fold held out."""

    learners: Sequence[Learner]
    titles: Sequence[str]
    fold: Ints
    labels: pl.Series
    in_sample: bool

    def __call__(self, item: tuple[int, int]) -> Floats:
        p, k = item
        where = f"With fold {self.labels[k]!r} held out from {self.titles[p]!r}"
        try:
            return self.learners[p](self.fold != k, (self.fold == k) | self.in_sample)
        except InputError as error:
            raise type(error)(f"{where}: {error}") from None
        except Exception as error:
            error.add_note(f"{where}.")
            raise
