"""The weight of each kind of pair, and the part of it that is ranked right."""

from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from survacc.arrays import Floats, Ints
from survacc.estimators.auc import estimate_auc, share_of_all_pairs
from survacc.estimators.pair_list import PairList, has_auc
from survacc.inputs.cohort import Cohort
from survacc.scoring.estimate import Estimate, Request
from survacc.scoring.ordered_pairs import OrderedPairs
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window

Method: TypeAlias = Literal["model", "imputed"]
_KINDS = 4


def estimate_components(
    window: Window, scores: Scores, request: Request, method: Method
) -> list[Estimate]:
    cohort, weighting = window.cohort, window.weighting
    [whole] = estimate_auc(window, scores, request, method)
    is_defined = has_auc(window, whole)
    listed = PairList(window, method, is_defined)
    sides = ~listed.is_censored, listed.is_censored
    firsts, seconds = ([w * side for side in sides] for w in (weighting.cases, weighting.controls))
    sums = [
        _earned_and_possible(cohort, scores, first, second, method)
        for second in seconds
        for first in firsts
    ]
    earned, possible = np.where(is_defined[:, None], np.stack(sums, axis=-1), np.nan)
    contribution = (earned / possible.sum(axis=1, keepdims=True)).ravel()
    group = np.arange(cohort.n_groups).repeat(_KINDS)
    columns = {
        "kind": np.tile(np.arange(1.0, _KINDS + 1), cohort.n_groups),
        "n_pairs": np.where(is_defined[:, None], _counts(window, listed), np.nan).ravel(),
        "pair_weight": possible.ravel(),
        "auc": (earned / possible).clip(0, 1).ravel(),
        "contribution": contribution,
    }
    return [
        replace(
            whole,
            statistic=Statistic(contribution),
            undefined=[(why, np.asarray(where)[group]) for why, where in whole.undefined],
            remarks=[("no pair of this kind has weight", possible.ravel() == 0)],
            group=group,
            columns=columns,
        )
    ]


def _earned_and_possible(
    cohort: Cohort, scores: Scores, first: Floats, second: Floats, method: Method
) -> Floats:
    if method == "model":
        ordered = OrderedPairs(cohort, scores, first, second, by_row=False)
        return np.stack([ordered.earned, ordered.possible])
    mass = first + second
    case_share = np.where(mass > 0, first / mass, 0.0)
    share, possible, _ = share_of_all_pairs(cohort, scores, mass, case_share, by_row=False)
    return np.stack([np.where(possible > 0, share * possible, 0.0), possible])


def _counts(window: Window, listed: PairList) -> Ints:
    """Pairs per group and kind. Each possible case meets all of its group's observed controls."""
    controls = (window.cohort.bounds[1:] - window.stops)[listed.group]
    slots = _KINDS * listed.group + listed.is_censored[listed.firsts]
    counts = np.zeros(_KINDS * window.cohort.n_groups, np.int64)
    np.add.at(counts, slots, controls)
    np.add.at(counts, slots + 2, listed.counts - controls)
    return counts.reshape(-1, _KINDS)
