"""The headline metrics of a validation, from one window."""

from collections.abc import Iterator
from itertools import islice

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Arguments, Metric
from survacc.metrics.auc.estimate import Auc
from survacc.metrics.calibration.recalibration import Method
from survacc.metrics.calibration.summaries import Calibration
from survacc.metrics.concordance.harrell_uno import HarrellUno
from survacc.metrics.prediction_error import PredictionError

_NO_UNO = Note("Uno's weights cannot come from a `censoring` curve: see the AUC")


class Evaluate(Metric):
    """With strata, the rows that rank have a sample of their own, and the others stay pooled."""

    verb = "evaluate"
    reads = "probabilities"
    within_folds = True

    def __init__(self, calibration: Method, ranks: bool = True, scores: bool = True) -> None:
        self._method, self._ranks, self._scores = calibration, ranks, scores
        self._calibration = Calibration(calibration, argument="calibration")
        self.pools_strata = not ranks

    def check(self, given: Arguments) -> None:
        self._calibration.check(given)

    def parts(self, has_strata: bool) -> list[Metric]:
        apart: list[Metric] = [
            Evaluate(self._method, scores=False),
            Evaluate(self._method, ranks=False),
        ]
        return apart if has_strata else [self]

    def estimate(self, window: Window, scores: Scores, influence: bool) -> Iterator[Estimate]:
        if self._ranks:
            for metric in (HarrellUno("harrell"), HarrellUno("uno")):
                [found] = metric.estimate(window, scores, influence)
                if metric.uses_censoring and window.censoring.for_pairs is None:
                    found.undefined = [_NO_UNO]
                found.needs_follow_up = found.uses_censoring = metric.uses_censoring
                found.support = metric.support(window)
                yield found
            yield from Auc().estimate(window, scores, influence)
        if self._scores:
            metric_of_errors = PredictionError(scaled=True)
            errors = metric_of_errors.errors(window, scores, influence)
            scaled = metric_of_errors.average(errors)
            yield from (errors[0], scaled)
            yield from islice(self._calibration.estimate(window, scores, influence), 3)
