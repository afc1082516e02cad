"""Harrell's and Uno's concordance, which differ only in how they weigh a pair."""

from dataclasses import replace

import numpy as np

from survacc.arrays import CASE, COMPETING, CONTINUED, Bools, Ints
from survacc.errors import InputError
from survacc.inputs.cohort import Cohort
from survacc.scoring.estimate import Estimate, Request
from survacc.scoring.ordered_pairs import OrderedPairs
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window

NO_PAIR = "no comparable pair: no one outlasts an event"
ENTERS_LATE = (
    "Uno's weights assume that everyone is followed from the start, which `entry` contradicts "
    "unless each `id` has one unbroken run of rows from time 0, with one weight. Pass "
    "`method='harrell'`, or a `landmark`."
)


def estimate_concordance(
    window: Window, scores: Scores, request: Request, method: str
) -> list[Estimate]:
    """Each case meets all who outlast it, and all who had a competing event before it."""
    cohort, by_row, is_uno = window.cohort, request.influence, method == "uno"
    first, rivals, cases = _pair_weights(window, is_uno)
    later = OrderedPairs(cohort, scores, first, cohort.weight_or_count, by_row=by_row)
    earned, possible, earlier = later.earned, later.possible, None
    if rivals is not None and cases is not None:
        # Here the case is the pair's second row, so it earns what the sweep says is lost.
        everyone = replace(cohort, entry=None)
        earlier = OrderedPairs(everyone, scores, rivals, cases, by_row=by_row)
        earned, possible = earned + earlier.possible - earlier.earned, possible + earlier.possible
    value, influence = earned / possible, None

    if request.influence:
        influence = later.surplus_as_first(value)
        exposure = 2 * influence if is_uno else None
        later.add_surplus_as_second(value, influence)
        if earlier is not None:
            shortfall = earlier.surplus(1 - value)
            influence -= shortfall
            exposure = None if exposure is None else exposure - shortfall
        if exposure is not None:
            lasts, runs = _runs(cohort)
            own = influence[lasts]
            runs.add_censoring_influence(runs.bounds[1:], exposure[lasts], own)
            influence[lasts] = own
        influence /= cohort.per_row(possible)
    statistic = Statistic(value.clip(0, 1), influence, cohort.sizes)
    undefined = [(NO_PAIR, possible == 0)]
    return [Estimate("concordance", method, statistic, "logit", undefined)]


def _pair_weights(
    window: Window, is_uno: bool
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """A case's weight against later rows; and the two weights in a competing event's pairs."""
    cohort = window.cohort
    is_case, is_competing = cohort.status == CASE, cohort.status == COMPETING
    if window.horizon < np.inf:
        is_case &= window.is_inside
    cases = _weighed(cohort, is_case)
    rivals = _weighed(cohort, is_competing) if is_competing.any() else None
    if not is_uno:
        return cases, rivals, cases
    lasts, runs = _runs(cohort)
    inverse = runs.inverse_censoring
    if cohort.entry is not None:
        inverse = np.zeros(len(cohort))
        inverse[lasts] = runs.inverse_censoring
    cases = cases * inverse
    if rivals is None:
        return np.multiply(cases, inverse, out=cases), None, None
    return cases * inverse, rivals * inverse, cases


def _weighed(cohort: Cohort, is_chosen: Bools) -> np.ndarray:
    return cohort.weight * is_chosen if cohort.is_weighted else is_chosen.view(np.uint8)


def _runs(cohort: Cohort) -> tuple[Ints | slice, Cohort]:
    """The rows that end a subject's follow-up, and their cohort, from which G is estimated."""
    # On a copy of the cohort, G is not cached, and its memory is free again for the sweeps.
    together = replace(cohort, entry=None)
    if cohort.entry is None:
        return slice(None), together
    assert cohort.subject is not None
    lasts = np.flatnonzero(cohort.status != CONTINUED)
    weight = np.empty(cohort.subject_bounds[-1])
    weight[cohort.subject] = cohort.weight
    # Each continued row accounts for one row that starts after 0.
    is_unbroken = np.count_nonzero(cohort.entry.time) == len(cohort) - len(lasts)
    if not is_unbroken or (weight.take(cohort.subject) != cohort.weight).any():
        raise InputError(ENTERS_LATE)
    return lasts, together.take(lasts)
