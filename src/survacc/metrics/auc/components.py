"""The weight of each kind of pair, and the part of it that is ranked right."""

from typing import ClassVar, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from survacc.data.columns import check_choice
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.weighting import Weighting
from survacc.data.window import Window
from survacc.inference.estimate import Estimate
from survacc.inference.estimating import estimates_of
from survacc.inference.metric import Metric
from survacc.inference.table import ESTIMATE
from survacc.metrics.auc.all_pairs import share_of_all_pairs
from survacc.metrics.auc.estimate import AUC, Auc
from survacc.metrics.pairs.ordered import OrderedPairs
from survacc.numerics.arrays import Floats
from survacc.numerics.statistic import Statistic

Method: TypeAlias = Literal["model", "imputed"]

_KINDS = 4
_COLUMNS = {
    "kind": pl.Int8,
    "n_pairs": pl.Int64,
    **dict.fromkeys(("pair_weight", "auc", "contribution"), pl.Float64),
}


class AucComponents(Metric):
    verb = "auc_components"
    refuses: ClassVar = dict.fromkeys(
        ("cause", "censoring"),
        "model-based weights know of one kind of event and use no censoring curve. Use `auc`.",
    )
    model_weights, columns, n_points = True, _COLUMNS, _KINDS
    omits = ("metric", *ESTIMATE, "n", "n_events")

    def __init__(self, method: Method) -> None:
        check_choice(method, "method", get_args(Method))
        self.method = method

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, weighting = window.cohort, window.weighting
        [whole] = estimates_of(Auc(self.method), window, scores, False, window.horizon)
        is_defined, sides = ~whole.is_undefined, (~window.is_lost, window.is_lost)

        def by_kind(cases: Floats, controls: Floats) -> Floats:
            sums = [
                self._earned_and_possible(window, scores, cases * i, controls * j)
                for j in sides
                for i in sides
            ]
            return np.where(is_defined[:, None], np.stack(sums, axis=-1), np.nan)

        earned, possible = by_kind(weighting.cases, weighting.controls)
        contribution = (earned / possible.sum(axis=1, keepdims=True)).ravel()
        group = np.arange(cohort.n_groups).repeat(_KINDS)
        each = np.ones(len(cohort)) if cohort.count is None else cohort.count
        _, counts = by_kind(each * window.is_inside, each * ~window.is_case)
        columns = {
            "kind": np.tile(np.arange(1.0, _KINDS + 1), cohort.n_groups),
            "n_pairs": counts.round().ravel(),
            "pair_weight": possible.ravel(),
            "auc": (earned / possible).clip(0, 1).ravel(),
            "contribution": contribution,
        }
        undefined = [note.take(group) for note in whole.undefined]
        remarks = [Note("no pair of this kind has weight", possible.ravel() == 0)]
        statistic = Statistic(contribution)
        return [Estimate(AUC, self.method, statistic, undefined, remarks, None, group, columns)]

    def _earned_and_possible(
        self, window: Window, scores: Scores, first: Floats, second: Floats
    ) -> Floats:
        if self.method == "model":
            ordered = OrderedPairs(window.cohort, scores, first, second, by_row=False)
            return np.stack([ordered.earned, ordered.possible])
        mass = first + second
        weighting = Weighting.of_shares(window.cohort, mass, np.where(mass > 0, first / mass, 0.0))
        share, possible, _ = share_of_all_pairs(weighting, scores, by_row=False)
        return np.stack([np.where(possible > 0, share * possible, 0.0), possible])
