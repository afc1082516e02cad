"""Harrell's and Uno's concordance, which differ only in how they weigh a pair."""

import numpy as np

from survacc.data.censoring.kaplan_meier import add_influence
from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Arguments
from survacc.metrics.concordance.methods import CONCORDANCE, NO_PAIR, Concordance
from survacc.metrics.pairs.ordered import OrderedPairs
from survacc.numerics.arrays import COMPETING, CONTINUED, Bools, Ints
from survacc.numerics.statistic import Statistic

_ENTERS_LATE = (
    "Uno's weights assume that everyone is followed from the start, which `entry` contradicts "
    "unless each `id` has one unbroken run of rows from time 0, with one weight. Pass "
    "`method='harrell'`, or a `landmark`."
)


class HarrellUno(Concordance):
    """Each case meets all who outlast it, and all who had a competing event before it."""

    def __init__(self, method: str) -> None:
        self.method, self.needs_follow_up = method, method == "uno"

    def check(self, given: Arguments) -> None:
        enters_late = given.entry is not None and given.landmark is None
        if self.method == "uno" and enters_late and given.id is None:
            raise InputError(_ENTERS_LATE)

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, is_uno = window.cohort, self.method == "uno"
        first, rivals, cases = _pair_weights(window, is_uno)
        later = OrderedPairs(cohort, scores, first, cohort.compact_weight, influence)
        earned, possible, earlier = later.earned, later.possible, None
        if rivals is not None and cases is not None:
            # Here the case is the pair's second row, so it earns what the sweep says is lost.
            earlier = OrderedPairs(cohort.changed(entry=None), scores, rivals, cases, influence)
            earned, possible = (
                earned + earlier.possible - earlier.earned,
                possible + earlier.possible,
            )
        value, by_row = earned / possible, None
        if influence:
            by_row = later.surplus_as_first(value)
            by_log_inverse = 2 * by_row if is_uno else None
            later.add_surplus_as_second(value, by_row)
            if earlier is not None:
                shortfall = earlier.surplus(1 - value)
                by_row -= shortfall
                by_log_inverse = None if by_log_inverse is None else by_log_inverse - shortfall
            if by_log_inverse is not None:
                lasts, runs = _runs(cohort)
                own, rows = by_row[lasts], (runs.time, runs.status, runs.weight)
                add_influence(runs.bounds, runs.bounds[1:], *rows, by_log_inverse[lasts], own)
                by_row[lasts] = own
            by_row /= cohort.per_row(possible)
        statistic = Statistic(value, by_row, cohort.sizes).share()
        return [Estimate(CONCORDANCE, self.method, statistic, [Note(NO_PAIR, possible == 0)])]


def _pair_weights(
    window: Window, is_uno: bool
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """A case's weight against later rows; and the two weights in a competing event's pairs."""
    cohort = window.cohort
    cases, is_competing = _weighed(cohort, window.is_case), cohort.status == COMPETING
    rivals = _weighed(cohort, is_competing) if np.count_nonzero(is_competing) else None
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
    together = cohort.changed(entry=None)
    if cohort.entry is None:
        return slice(None), together
    assert cohort.subject is not None
    lasts = np.flatnonzero(cohort.status != CONTINUED)
    weight = np.empty(cohort.subject_bounds[-1])
    weight[cohort.subject] = cohort.weight
    # Each continued row accounts for one row that starts after 0.
    is_unbroken = np.count_nonzero(cohort.entry.time) == len(cohort) - len(lasts)
    if not is_unbroken or (weight.take(cohort.subject) != cohort.weight).any():
        raise InputError(_ENTERS_LATE)
    return lasts, together.take(lasts)
