"""The cumulative/dynamic AUC under each weighting, and its average over horizons."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from survacc import kernels
from survacc.arrays import Floats
from survacc.inputs.cohort import Cohort
from survacc.scoring.estimate import Estimate, Request
from survacc.scoring.ordered_pairs import OrderedPairs
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window

Method: TypeAlias = Literal["ipcw", "model", "imputed"]

NO_CASE = "no case: no one has the event in the window"
NO_CONTROL = "no control: no one is event-free at the end of the window"


def estimate_auc(
    window: Window, scores: Scores, request: Request, method: Method = "ipcw"
) -> list[Estimate]:
    cohort, weighting = window.cohort, window.weighting
    influence = None
    if method == "model":
        pairs = OrderedPairs(
            cohort, scores, weighting.cases, weighting.controls, by_row=request.influence
        )
        value, possible = pairs.earned / pairs.possible, pairs.possible
        if request.influence:
            influence = pairs.surplus(value)
            influence /= cohort.per_row(possible)
    else:
        value, possible, exposure = share_of_all_pairs(
            cohort, scores, weighting.mass, weighting.case_share, by_row=request.influence
        )
        if request.influence:
            influence = weighting.with_censoring(exposure)
    is_uncontrolled = possible == 0
    if method != "ipcw":
        is_uncontrolled |= window.stops == cohort.bounds[1:]
    undefined = [(NO_CASE, window.n_events == 0), (NO_CONTROL, is_uncontrolled)]
    statistic = Statistic(value.clip(0, 1), influence, cohort.sizes)
    return [Estimate("auc", method, statistic, "logit", undefined)]


def share_of_all_pairs(
    cohort: Cohort, scores: Scores, mass: Floats, case_share: np.ndarray, *, by_row: bool
) -> tuple[Floats, Floats, Floats]:
    """Per group, the share ranked right and the pairs' weight; if `by_row`, each row's exposure."""
    share, possible = np.empty(cohort.n_groups), np.empty(cohort.n_groups)
    histogram = np.empty(2 * scores.n_ranks)
    exposure = np.empty(len(cohort) if by_row else 0)
    kernels.all_pairs.share_ranked_right(
        cohort.bounds, scores.ranks, mass, case_share, histogram, share, possible, exposure
    )
    return share, possible, exposure


def with_observed_risk(
    window: Window, scores: Scores, request: Request, method: Method
) -> list[Estimate]:
    observed = Estimate("risk", method, window.observed_risk(request.influence))
    return [*estimate_auc(window, scores, request, method), observed]


def average_by_mass(parts: Iterator[tuple[float, list[Estimate]]]) -> Estimate:
    """The AUCs at ascending horizons, each weighted by the risk gained since the one before."""
    _, (first, observed) = next(parts)
    so_far = observed.statistic
    total = first.statistic * so_far
    for _, (estimate, observed) in parts:
        total += estimate.statistic * (observed.statistic - so_far)
        so_far = observed.statistic
    return replace(first, statistic=total / so_far, undefined=())
