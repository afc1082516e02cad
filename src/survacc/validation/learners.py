"""The learners of a call: checked before any row is read, and then given their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.columns import Column, Columns, frame_of, listed
from survacc.data.groups import Groups
from survacc.data.outcome import Outcome
from survacc.data.selection import Field, Selection
from survacc.data.timing import Timing
from survacc.errors import InputError
from survacc.models.cox.fitting import Covariates, Fitter
from survacc.models.cox.training import other_causes
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.sums import is_among
from survacc.validation.formula import FormulaLearner
from survacc.validation.function import Function, FunctionLearner
from survacc.validation.windows import Windows

OneLearner: TypeAlias = str | Function
GivenLearners: TypeAlias = OneLearner | Sequence[OneLearner] | Mapping[str, OneLearner]


class Learner(Protocol):
    """A learner with its rows. It pickles if the user's function does."""

    @property
    def failures(self) -> type[Exception]:
        """What it raises if it cannot be fitted to some of the rows."""

    def __call__(self, copies: Ints | Bools, wanted: Bools) -> Floats:
        """Fit it to so many copies of each of the frame's rows, and predict for those wanted.

        The result holds windows by rows, with NaN where there is no prediction.
        """


def named_learners(given: Any, argument: str) -> dict[str, OneLearner]:
    """Outside a dict, a formula is its own name, and a function has the name that it was given."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [(x if isinstance(x, str) else _name_of(x), x) for x in listed(given)]
    if not pairs or not all(
        isinstance(name, str) and (isinstance(x, str) or callable(x)) for name, x in pairs
    ):
        raise InputError(
            f"`{argument}` must be a formula, a function `learner(train, test)` that returns "
            f"predictions for `test`, or a list or dict of them, got {given!r}."
        )
    if len(named := dict(pairs)) < len(pairs):
        raise InputError(f"`{argument}` holds the same name twice. Name each one, in a dict.")
    return named


def _name_of(function: object) -> str:
    name: str = getattr(function, "__name__", "")
    return name if name.isidentifier() else "learner"


@dataclass(frozen=True)
class Learners:
    """The learners by name, and the selected columns that they read."""

    named: dict[str, OneLearner]
    fitter: Fitter
    covariates: dict[str, Covariates]  # of the formulas
    columns: Sequence[Field]  # all of the frame's, if a function is to get them
    outcome: Outcome  # in stacked data, the landmark is the last of its strata
    timing: Timing

    @classmethod
    def select(
        cls,
        selection: Selection,
        named: dict[str, OneLearner],
        fitter: Fitter,
        timing: Timing,
        strata: Columns | None,
        **design: Any,
    ) -> "Learners":
        formulas = {name: x for name, x in named.items() if isinstance(x, str)}
        covariates = {name: Covariates.select(selection, [x]) for name, x in formulas.items()}
        every: list[Column] = [] if len(formulas) == len(named) else list(selection.names)
        outcome = Outcome.select(selection, strata=strata, **design)
        if timing.stacked is not None:
            outcome.strata = [*outcome.strata, timing.stacked]
        if not formulas and fitter != Fitter("efron", 0):
            raise InputError("`ties` and `penalty` apply to formulas, and no learner is one.")
        return cls(named, fitter, covariates, selection.add_all(every, "learner"), outcome, timing)

    def check_subjects_are_known(self) -> None:
        """For a call that draws its folds or resamples."""
        if self.timing.stacked is not None and self.outcome.id is None:
            raise InputError(
                "Stacked landmark data need `id=`, so that all of a subject's rows stay together."
            )

    def read(self, selected: pl.DataFrame, as_survival: bool) -> tuple[Cohort, list[Learner]]:
        """The rows that count, and each learner with them."""
        from survacc.models.formulas.design import check_complete

        outcome = self.outcome
        cohort = outcome.read(selected, wider=self.timing.axis(outcome, selected))
        windows = Windows.read(self.timing, selected, cohort, as_survival)
        is_counted, has_cause = is_among(cohort.rows, selected.height), outcome.cause is not None
        competing, stratum = None, self._strata(selected, cohort)
        if self.covariates and has_cause and windows.horizons is not None:
            causes = other_causes(outcome, selected, cohort)
            competing = {x: replace(outcome, cause=x).read(selected) for x in causes}

        def ready(name: str, given: OneLearner) -> Learner:
            if not isinstance(given, str):
                frame = frame_of(x.read(selected).alias(x.name) for x in self.columns)
                axis = cohort.axis
                return FunctionLearner(name, given, frame, is_counted, axis, has_cause, windows)
            covariates = self.covariates[name].read(selected)
            names = [field.name for field in self.covariates[name].fields]
            check_complete(names, covariates.filter(is_counted))
            return FormulaLearner(
                given, self.fitter, covariates, cohort, competing, stratum, windows
            )

        return cohort, [ready(*pair) for pair in self.named.items()]

    def _strata(self, selected: pl.DataFrame, cohort: Cohort) -> Ints:
        groups = Groups.of([field.read(selected) for field in self.outcome.strata])
        if groups.codes is None:
            return np.zeros(selected.height, np.int32)
        numbers, firsts = np.full(groups.count, -1, np.int32), cohort.rows[cohort.bounds[:-1]]
        numbers[groups.codes[firsts]] = np.arange(len(firsts))
        return numbers.take(groups.codes)

    def rows_for_threads(self, cohort: Cohort) -> int:
        """For `run_tasks`. A user's function may not be safe in threads, so it gets none."""
        return 0 if self.columns else len(cohort)
