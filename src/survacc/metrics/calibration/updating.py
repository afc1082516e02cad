"""The line from which `recalibrate` makes an updated risk."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from survacc.data.columns import check_choice
from survacc.data.outcome import ID_HAS_NO_EFFECT
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, measure
from survacc.inference.metric import Arguments
from survacc.metrics.calibration.recalibration import CalibrationMetric
from survacc.metrics.calibration.summaries import Summaries
from survacc.numerics.statistic import Statistic

Update: TypeAlias = Literal["intercept", "slope"]

_INTERCEPT, _SLOPE = (measure(f"updated_{name}", name) for name in get_args(Update))


class UpdatingLine(CalibrationMetric):
    """The intercept and the slope on log(-log(1 - risk)), without standard errors."""

    verb = "recalibrate"
    within_folds = False

    def __init__(self, update: Update) -> None:
        check_choice(update, "method", get_args(Update))
        super().__init__("ipcw")
        self._update = update

    def check(self, given: Arguments) -> None:
        if given.id is not None and given.entry is None:
            raise InputError(ID_HAS_NO_EFFECT)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> Iterator[Estimate]:
        fit, groups = self.fit(window, scores, False), window.cohort.n_groups
        if self._update == "intercept":
            yield replace(Summaries(fit, False).intercept(), measure=_INTERCEPT)
            yield Estimate(_SLOPE, self.method, Statistic(np.ones(groups)))
            return
        slope = Summaries(fit, False).slope()
        intercept = fit.line().coefficients[:, 0] - slope.value * fit.centre
        yield Estimate(_INTERCEPT, self.method, Statistic(intercept), slope.undefined)
        yield Estimate(_SLOPE, self.method, slope.statistic, slope.undefined)
