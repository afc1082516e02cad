"""The headline metrics of a validation, from one window."""

from collections.abc import Callable, Iterator
from functools import partial

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Arguments, Metric
from survacc.metrics.auc.estimate import Auc
from survacc.metrics.calibration.recalibration import Method
from survacc.metrics.calibration.summaries import Calibration, Summaries
from survacc.metrics.concordance.harrell_uno import HarrellUno
from survacc.metrics.prediction_error import PredictionError
from survacc.numerics.threads import in_parallel, task_map

_NO_UNO = Note("Uno's weights cannot come from a `censoring` curve: see the AUC")


class Evaluate(Metric):
    """With strata, the rows that rank have a sample of their own, and the others stay pooled."""

    verb = "evaluate"
    needs_ranks = True
    reads = "probabilities"
    within_folds = True

    def __init__(self, calibration: Method, ranks: bool = True, scores: bool = True) -> None:
        self._method, self._ranks, self._scores = calibration, ranks, scores
        self._calibration = Calibration(calibration, argument="calibration")
        self.pools_strata = not ranks

    def check(self, given: Arguments) -> None:
        self._calibration.check(given)

    def parts(self, has_strata: bool) -> list[Metric]:
        if not has_strata:
            return [self]
        return [Evaluate(self._method, scores=False), Evaluate(self._method, ranks=False)]

    def estimate(self, window: Window, scores: Scores, influence: bool) -> Iterator[Estimate]:
        def of_part(part: Callable[[Window, Scores, bool], list[Estimate]]) -> list[Estimate]:
            found = part(window, scores, influence)
            # The core would find the standard errors one after another, in a single thread.
            for each in found:
                if each.statistic.influence is not None:
                    each.std_error = window.cohort.std_error(each.statistic.influence)
            return found

        parts = [self._ranking] * self._ranks + [self._scoring] * self._scores
        for rows in task_map(of_part, parts, rows=len(window.cohort)):
            yield from rows

    def _ranking(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        def concordance(method: str) -> list[Estimate]:
            metric = HarrellUno(method)
            [found] = metric.estimate(window, scores, influence)
            if metric.uses_censoring and window.censoring.for_pairs is None:
                found.undefined = [_NO_UNO]
            found.needs_follow_up = found.uses_censoring = metric.uses_censoring
            found.support = metric.support(window)
            return [found]

        scores.ranks_once  # noqa: B018  (so that the threads do not each find them)
        parts = in_parallel(
            partial(concordance, "harrell"),
            partial(concordance, "uno"),
            partial(Auc().estimate, window, scores, influence),
            rows=len(window.cohort),
        )
        return [found for [found] in parts]

    def _scoring(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        metric = PredictionError(scaled=True)
        fit = self._calibration.fit(window, scores, influence)
        calibration = Summaries(fit, influence).headlines()
        errors = metric.errors(window, scores, influence)
        return [errors[0], metric.average(errors), *calibration]
