"""Scores the predictions of many fits in one window, all under the same censoring weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from survacc.data.notes import Note
from survacc.data.predictions import ColumnValues, Prediction
from survacc.data.sample import Sample
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.inference.estimate import Estimate
from survacc.inference.estimating import estimates_of
from survacc.inference.metric import Metric
from survacc.metrics.reversal import REVERSED, reversal
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.statistic import Statistic
from survacc.validation.folds import resample

_NO_PAIR = "no comparable pair within any fold: ask for fewer `folds`"


@dataclass(frozen=True)
class Judge:
    """Predictions are chances of no event, one for each row of the frame, or NaN."""

    metric: Metric
    window: Window

    @classmethod
    def of(cls, metric: Metric, sample: Sample, k: int, guides: Sequence[Floats]) -> "Judge":
        """For the k-th horizon, with bands if censoring depends on one of the `guides`."""
        predictions = [Prediction(True, ColumnValues("", np.nan_to_num(x, nan=1))) for x in guides]
        own = Sample(
            sample.cohort,
            sample.landmark,
            sample.horizons[k : k + 1],
            predictions,
            "probabilities",
            censoring=sample.censoring,
        )
        if guides:
            own.allow_for_dependence(len(guides), is_summed=False)
        return cls(metric, own.window(slice(0, 1)))

    def resampled(self, copies: Ints | Bools) -> "Judge":
        """For so many copies of each of the frame's rows."""
        return replace(self, window=self.window.take(*resample(self.window.cohort, copies)))

    def lacking(self, survival: Floats, fold: Ints | None = None) -> Bools:
        """By group and fold, whether a row has no prediction."""
        cohort = self.window.cohort
        rows = np.flatnonzero(np.isnan(survival[cohort.rows]))
        found = np.zeros((cohort.n_groups, 1 if fold is None else fold.max() + 1), np.bool_)
        found[cohort.group_of(rows), 0 if fold is None else fold[cohort.rows[rows]]] = True
        return found

    def __call__(
        self, survival: Floats, fold: Ints | None = None, influence: bool = False
    ) -> list[Estimate]:
        """The metric's estimates, without any fold that lacks a prediction."""
        cohort = self.window.cohort
        if not (is_lacking := self.lacking(survival, fold)).any():
            return self._estimates(survival, fold, influence)
        group = np.arange(cohort.n_groups).repeat(cohort.sizes)
        kept = np.flatnonzero(~is_lacking[group, 0 if fold is None else fold.take(cohort.rows)])
        window = self.window.take(kept, cohort.take(kept))
        found = replace(self, window=window)._estimates(survival, fold, influence)
        for estimate in found if influence else ():
            whole = np.zeros(len(cohort))
            whole[kept] = estimate.statistic.influence
            estimate.statistic = Statistic(estimate.value, whole, cohort.sizes)
        return found

    @np.errstate(all="ignore")
    def _estimates(self, survival: Floats, fold: Ints | None, influence: bool) -> list[Estimate]:
        window, cohort = self.window, self.window.cohort
        scores = Scores(cohort.bounds, True, survival.take(cohort.rows))
        if fold is None:
            return list(estimates_of(self.metric, window, scores, influence, window.horizon))
        window = replace(window, cohort=cohort.changed(stratum=fold.take(cohort.rows)))
        return [
            estimate
            for part in self.metric.parts(has_strata=True)
            for estimate in (
                estimates_of(part, window, scores, influence, window.horizon)
                if part.pools_strata
                else _within_folds(part, window, scores, influence)
            )
        ]


def _within_folds(
    metric: Metric, window: Window, scores: Scores, influence: bool
) -> Iterator[Estimate]:
    """The share of pairs within a fold that are ranked right, with the whole cohort's weights.

    A fold is too small for a censoring curve of its own. So the cohort stays whole, and is ranked
    by fold first: pairs from two folds then earn the same whatever the score. What a score gains
    over a constant one, relative to what a perfect one gains, comes from the other pairs alone.
    """
    cohort, size = window.cohort, len(window.cohort)
    assert cohort.stratum is not None
    by_fold = cohort.stratum * (size + 1.0)
    own, constant, perfect = (
        estimates_of(
            metric, window, Scores(cohort.bounds, False, by_fold + x), influence, window.horizon
        )
        for x in (scores.ranks, 0, window.is_case * np.arange(size, 0, -1))
    )
    for estimate, least, most in zip(own, constant, perfect, strict=True):
        possible = most.statistic - least.statistic
        share = (0.5 - 0.5 * ((least.statistic - estimate.statistic) / possible)).share()
        has_no_pair = possible.value < 1e-13
        share.value[has_no_pair] = np.nan
        remarks = [note for note in estimate.remarks if note.text is not REVERSED]
        estimate.statistic, estimate.remarks = share, [*remarks, *reversal(window, share.value)]
        estimate.undefined = [*estimate.undefined, Note(_NO_PAIR, has_no_pair)]
        yield estimate
