"""The cumulative/dynamic AUC under each weighting, and its average over horizons."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from survacc.data.censoring.weights import KaplanMeierCensoring
from survacc.data.columns import check_choice
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.inference.metric import Metric
from survacc.metrics.auc.all_pairs import share_of_all_pairs
from survacc.metrics.pairs.ordered import OrderedPairs
from survacc.metrics.reversal import reversal
from survacc.numerics.arrays import Floats
from survacc.numerics.statistic import Statistic

Method: TypeAlias = Literal["ipcw", "model", "imputed"]

_METHODS = get_args(Method)

AUC = measure("auc", "AUC", "logit", guide=0.5)
NO_CASE = "no case: no one has the event in the window"
NO_CONTROL = "no control: no one is event-free at the end of the window"


class Auc(Metric):
    verb = "auc"
    within_folds = True
    # A cell's cases all get the AUC at its end, so the early cells, which may hold most, are finer.
    whole_window = np.union1d(Metric.whole_window, 1.05 ** -np.arange(1.0, 116) / 18)

    def __init__(self, method: Method = "ipcw", integrated: bool = False) -> None:
        check_choice(method, "method", _METHODS)
        check_choice(integrated, "integrated", (False, True))
        self.method, self.model_weights, self.integrated = method, method != "ipcw", integrated

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, weighting, by_row = window.cohort, window.weighting, None
        if self.method == "model":
            pairs = OrderedPairs(cohort, scores, weighting.cases, weighting.controls, influence)
            value, possible = pairs.earned / pairs.possible, pairs.possible
            if influence:
                by_row = pairs.surplus(value)
                by_row /= cohort.per_row(possible)
        else:
            value, possible, derivative = share_of_all_pairs(weighting, scores, influence)
            by_row = weighting.influence(derivative) if influence else None
        lacks_control = possible == 0
        if self.model_weights:
            lacks_control |= cohort.pooled(cohort.bounds[1:] - window.stops) == 0
        undefined = [Note(NO_CASE, window.n_events == 0), Note(NO_CONTROL, lacks_control)]
        share, remarks = Statistic(value, by_row, cohort.sizes).share(), reversal(window, value)
        return [Estimate(AUC, self.method, share, undefined, remarks, within_strata=True)]

    def integrand(
        self, window: Window, scores: Scores, influence: bool, horizons: Floats
    ) -> list[Estimate]:
        """Each AUC times the risk that was gained since the horizon before, and that risk."""
        [auc] = self.estimate(window, scores, influence)
        # A horizon before the first case has no AUC, and no weight either.
        is_early = (window.n_events == 0) & (window.horizon < horizons[-1])
        if is_early.any():
            auc.undefined = [Note(text, where & ~is_early) for text, where in auc.undefined]
            auc.statistic = auc.statistic.where(
                ~is_early, window.weighting.mean(0 * window.weighting.mass, influence)
            )
        weighting, place = window.weighting, horizons.searchsorted(window.horizon)
        if self.model_weights or window.censoring.for_pairs is None:
            weighting = KaplanMeierCensoring().weighting(window.cohort, window.stops)
        earlier = Window(window.cohort, window.landmark, np.where(place, horizons[place - 1], -1.0))
        gained = weighting.mean(weighting.cases * ~earlier.is_inside, influence)
        return [
            replace(auc, statistic=auc.statistic * gained, remarks=()),
            Estimate(AUC, self.method, gained),
        ]

    def average(self, sums: Sequence[Estimate]) -> Estimate:
        return replace(sums[0], statistic=(sums[0].statistic / sums[1].statistic).share())
