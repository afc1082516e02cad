"""What a metric tells the core, and the keywords that metrics share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from types import MappingProxyType
from typing import Any, ClassVar, TypeAlias, TypeGuard

import numpy as np

from survacc.data.columns import Column, Columns
from survacc.data.curves import Curve
from survacc.data.predictions import Reads
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.times import GivenTimes, Times
from survacc.data.window import Window
from survacc.inference.estimate import Estimate
from survacc.numerics.arrays import Floats

Predicted: TypeAlias = Column | Curve
Predictions: TypeAlias = Predicted | Sequence[Predicted] | Mapping[str, Predicted]
CensoringChoice: TypeAlias = Curve | str  # "independent", or a formula
AfterCensoring: TypeAlias = Predicted | Mapping[str, Predicted]

# As the type of a column: that of the result's other times.
TIME: Any = "time"
_NOTHING: Mapping[str, Any] = MappingProxyType({})


def is_censoring_model(censoring: CensoringChoice | None) -> TypeGuard[CensoringChoice]:
    """Whether `censoring=` gives a formula or a curve."""
    return censoring is not None and not (isinstance(censoring, str) and censoring == "independent")


class Arguments:
    """The shared keywords, from a verb's `locals()`, so that none is forgotten on the way."""

    risk: Predictions | None = None
    survival: Predictions | None = None
    predicted: Predictions | None = None
    horizon: Times | None = None
    landmark: Times | Column | None = None
    time: Column = "time"
    event: Column = "event"
    cause: int | str | None = None
    entry: Column | None = None
    id: Column | None = None
    weight: Column | None = None
    count: Column | None = None
    by: Columns | None = None
    strata: Columns | None = None
    censoring: CensoringChoice | None = None
    survival_after_censoring: AfterCensoring | None = None
    confidence: float | None = None
    reference: str | None = None
    bootstrap: int | None = None
    seed: int = 0
    executor: Executor | None = None

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        vars(self).update(keywords)


class Metric:
    """A subclass checks its own options when it is made, and pickles, to travel to executors."""

    verb: ClassVar[str]
    # Shared keywords that the verb does not take, with the reason.
    refuses: ClassVar[Mapping[str, str]] = _NOTHING

    reads: Reads = "ranks"
    # If not, a horizon only stops the count of events, and delayed entry needs no landmark.
    needs_window = True
    needs_follow_up = True  # to the end of the window
    model_weights = False
    uses_censoring = True  # whether it reads the window's censoring weights
    within_folds = False  # whether a column `fold` is its `strata` by default
    pools_strata = False  # if so, strata leave the order of the rows alone: see `Cohort.stratum`
    integrated = False
    # To integrate up to one horizon, the shares of it at which to score: the edges of equal cells.
    # Tied times tend to lie on those, as their number has many divisors.
    whole_window = np.arange(361) / 360

    columns: Mapping[str, Any] = _NOTHING  # the types of its own columns, by name
    n_points = 1  # in each window, as far as that is known before the data are read
    wide: Sequence[str] = ()  # names for its estimates, if they share their rows
    omits: Collection[str] = ()  # columns of the long table that mean nothing here
    fixed_risks: Mapping[str, float] = _NOTHING  # predictions that it adds, by name
    at: GivenTimes | None = None  # times that it was asked for, in the unit of `time`
    # In a resample, the original estimate, at whose points a curve must be taken.
    original: Estimate | None = None

    @property
    def any_scale(self) -> bool:
        """Whether only the order of a `risk` curve's values matters."""
        return self.reads in ("ranks", "scores")

    @property
    def needs_ranks(self) -> bool:
        """If so, a column is ranked while the outcome is sorted. Its ranks may then have gaps."""
        return self.reads == "ranks"

    def check(self, given: Arguments) -> None:
        """Refuse the designs under which it has no sound meaning."""

    def parts(self, has_strata: bool) -> Sequence["Metric"]:
        """The metrics whose rows make up its result, if they need samples of their own."""
        return [self]

    def support(self, window: Window) -> Floats:
        """Per group, the effective number of those whom its estimates rest on."""
        return np.minimum(*window.weighting.effective)

    def read(self, sample: Sample, p: int, window: Window) -> tuple[Window, Scores]:
        """What it needs of the p-th prediction. A resample reuses the rows of this."""
        return sample.scored(p, window)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> Iterable[Estimate]:
        """Its estimates in each group of the window, on request with each row's influence."""
        raise NotImplementedError

    def prepared(self, window: Window) -> Callable[[np.ndarray], float] | None:
        """A shortcut for repeated calls on a small cohort, if the metric has one: the estimate of
        one group, as a function of a risk for each of the frame's rows."""
        return None

    def integrand(
        self, window: Window, scores: Scores, influence: bool, horizons: Floats
    ) -> Iterable[Estimate]:
        """If `integrated`: the terms that the core adds up over these ascending horizons."""
        raise NotImplementedError

    def average(self, sums: Sequence[Estimate]) -> Estimate:
        """If `integrated`: the one estimate that those sums give."""
        raise NotImplementedError
