"""The headline metrics of a validation, from one window."""

from collections.abc import Iterator
from dataclasses import replace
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
    verb = "evaluate"
    reads = "probabilities"

    def __init__(self, calibration: Method) -> None:
        self._calibration = Calibration(calibration, argument="calibration")
        self._auc, self._error = Auc(), PredictionError(scaled=True)

    def check(self, given: Arguments) -> None:
        self._calibration.check(given)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> Iterator[Estimate]:
        [harrell] = HarrellUno("harrell").estimate(window, scores, influence)
        yield replace(harrell, needs_follow_up=False)
        [uno] = HarrellUno("uno").estimate(window, scores, influence)
        yield uno if window.censoring.keeps_total else replace(uno, undefined=[_NO_UNO])
        yield from self._auc.estimate(window, scores, influence)
        errors = self._error.errors(window, scores, influence)
        scaled = self._error.average(errors)
        yield from (errors[0], scaled)
        yield from islice(self._calibration.estimate(window, scores, influence), 3)
