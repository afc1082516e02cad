"""The fits that cross-validation and the bootstrap have in common."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from survacc.data.sample import Sample
from survacc.inference.assess import Inference
from survacc.inference.executors import run_tasks
from survacc.inference.metric import Metric
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.validation.function import LearnerError
from survacc.validation.judge import Judge
from survacc.validation.learners import Learner

Item = TypeVar("Item")
Result = TypeVar("Result")


class Fit(NamedTuple):
    survival: Floats  # windows by the wanted rows
    failure: str | None = None


def attempt(learner: Learner, copies: Ints | Bools, wanted: Bools, n_windows: int) -> Fit:
    """A fit to some of the rows, which may fail where the fit to all of them did not."""
    try:
        return Fit(learner(copies, wanted))
    except (LearnerError, MemoryError):
        raise
    except learner.failures as error:
        reason = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        return Fit(np.full((n_windows, np.count_nonzero(wanted)), np.nan), reason)


@dataclass(frozen=True)
class Study:
    """The learners on the rows of one group, all of which count."""

    metric: Metric
    learners: Sequence[Learner]
    samples: Sequence[Sample]  # one for each landmark
    height: int
    inference: Inference
    tests_censoring: bool  # for dependence on the predictions
    rows_for_threads: int

    @property
    def n_windows(self) -> int:
        return len(self.samples) * len(self.samples[0].horizons)

    def run(
        self, task: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> list[Result]:
        executor, rows = self.inference.executor, self.rows_for_threads
        return run_tasks(task, items, executor=executor, label=label, rows=rows)

    def fit_to_all(self) -> Floats:
        """By learner, window and row. If that fit fails, there is nothing to validate."""
        return np.array(self.run(_Whole(np.ones(self.height, np.bool_)), self.learners, "Fits"))

    def judges(self, guides: Floats) -> Iterator[Judge]:
        """One for each window. Censoring may depend on the `guides`, by learner, window and row."""
        windows = [(sample, k) for sample in self.samples for k in range(len(sample.horizons))]
        for w, (sample, k) in enumerate(windows):
            own = list(guides[:, w]) if self.tests_censoring else []
            yield Judge.of(self.metric, sample, k, own)


@dataclass(frozen=True)
class _Whole:
    everyone: Bools

    def __call__(self, learner: Learner) -> Floats:
        return learner(self.everyone, self.everyone)
