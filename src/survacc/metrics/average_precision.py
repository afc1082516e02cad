"""Average precision: the mean, over the cases, of the PPV at each one's own prediction."""

import numpy as np

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.inference.metric import Metric
from survacc.metrics.auc.estimate import NO_CASE, NO_CONTROL
from survacc.metrics.hidden_control import hidden_control
from survacc.metrics.levels import Levels
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import take

_AVERAGE_PRECISION = measure("average_precision", "Average precision", "logit")


class AveragePrecision(Metric):
    verb = "average_precision"

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, weighting, levels = window.cohort, window.weighting, Levels(window.cohort, scores)
        cases, controls = weighting.cases, weighting.controls
        of_case, of_control = levels.sum(cases), levels.sum(controls)
        value, by_row = np.empty(cohort.n_groups), None
        _sweep(levels.bounds, of_case, of_control, value)
        if influence:
            by_row = cases * take(of_case, levels.of_row)
            by_row += controls * take(of_control, levels.of_row)
            by_row = weighting.influence(by_row)
        undefined = [
            Note(NO_CASE, window.n_events == 0),
            Note(NO_CONTROL, cohort.sum(controls) == 0),
        ]
        found = Statistic(value, by_row, cohort.sizes).share()
        estimate = Estimate(_AVERAGE_PRECISION, "ipcw", found, undefined)
        if self.original is None:
            # One more control among the highest risks costs about its share of the cases. The
            # interval already allows for one who is no heavier than they are.
            share = hidden_control(window, scores) / cohort.sum(cases)
            estimate.step = value * np.fmax(share - 1 / weighting.effective[0], 0)
        return [estimate]


@kernel
def _sweep(bounds: Ints, cases: Floats, controls: Floats, value: Floats) -> None:
    """From the weights at each ascending level, the estimate. They then make way for its
    derivatives by the weight of a case and of a control at that level."""
    above = np.empty(len(cases))
    for g in range(len(bounds) - 1):
        found = flagged = earned = 0.0
        for k in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            found, flagged = found + cases[k], flagged + cases[k] + controls[k]
            above[k], controls[k] = flagged, found / flagged if flagged else 0.0
            earned += cases[k] * controls[k]
        value[g], gain, loss = earned / found, 0.0, 0.0
        for k in range(bounds[g], bounds[g + 1]):
            ppv, share = controls[k], cases[k] / above[k] if above[k] else 0.0
            gain, loss = gain + share * (1 - ppv), loss + share * ppv
            cases[k], controls[k] = (ppv - value[g] + gain) / found, -loss / found
