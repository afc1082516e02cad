"""Harrell's and Uno's concordance, which differ only in how they weigh a pair."""

from collections.abc import Callable

import numpy as np

from survacc.data.censoring.bands import Bands
from survacc.data.censoring.kaplan_meier import NO_BANDS, add_influence
from survacc.data.checks import check_not_nan
from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Arguments
from survacc.metrics.concordance.methods import CONCORDANCE, NO_PAIR, Concordance
from survacc.metrics.pairs.banded import BandedPairs
from survacc.metrics.pairs.ordered import OrderedPairs, share_ranked_right
from survacc.metrics.reversal import reversal
from survacc.numerics.arrays import COMPETING, NO_FLOATS, Bools, Floats
from survacc.numerics.sorting import dense_ranks
from survacc.numerics.statistic import Statistic
from survacc.numerics.threads import MIN_ROWS

_ENTERS_LATE = (
    "Uno's weights assume that everyone is followed from the start, which `entry` contradicts "
    "unless each `id` has one unbroken run of rows from time 0, with one weight. Pass "
    "`method='harrell'`, or a `landmark`."
)


class HarrellUno(Concordance):
    """Each case meets all who outlast it, and all who had a competing event before it."""

    def __init__(self, method: str) -> None:
        self.method = method
        self.needs_follow_up = self.uses_censoring = method == "uno"

    def check(self, given: Arguments) -> None:
        super().check(given)
        enters_late = given.entry is not None and given.landmark is None
        if self.method == "uno" and enters_late and given.id is None:
            raise InputError(_ENTERS_LATE)

    def prepared(self, window: Window) -> Callable[[np.ndarray], float] | None:
        cohort = window.cohort
        if self.method == "uno" or not 0 < len(cohort) < MIN_ROWS or cohort.has_competing:
            return None
        cases, rows = _weighed(cohort, window.is_case, None), cohort.rows.astype(np.intp)

        def share(risk: np.ndarray) -> float:
            check_not_nan(values := risk.take(rows).astype(np.float64, copy=False), "`risk`")
            return share_ranked_right(cohort, dense_ranks(values, cohort.bounds), cases)

        return share

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort = window.cohort
        is_uno, bands = self.method == "uno", window.censoring.for_pairs
        if is_uno and not cohort.once.starts_together:
            raise InputError(_ENTERS_LATE)
        if is_uno and isinstance(bands, Bands):
            share, possible = _share(window, scores, is_uno, bands, influence)
            if not (is_banded := bands.is_banded(cohort)).all():
                # A group without bands keeps the bits of the textbook estimate.
                plain, of_plain = _share(window, scores, is_uno, None, influence)
                share = share.where(is_banded, plain)
                possible = np.where(is_banded, possible, of_plain)
        else:
            share, possible = _share(window, scores, is_uno, None, influence)
        notes = [Note(NO_PAIR, np.logical_not(possible))], reversal(window, share.value)
        return [Estimate(CONCORDANCE, self.method, share, *notes, within_strata=True)]


def _share(
    window: Window, scores: Scores, is_uno: bool, bands: Bands | None, influence: bool
) -> tuple[Statistic, Floats]:
    """The share of pairs ranked right, and their weight."""
    cohort, band, inverse = window.cohort, NO_BANDS, None
    if bands is not None:
        inverse, band = bands.by_row(cohort)
    elif is_uno:
        inverse = cohort.inverse_censoring
    cases, rivals = _weighed(cohort, window.is_case, inverse), None
    if cohort.has_competing:
        rivals = _weighed(cohort, cohort.status == COMPETING, inverse)
    later: OrderedPairs | BandedPairs
    if inverse is None:
        if influence and len(cohort) < MIN_ROWS:
            # Counts gain little here, and as floats they share the compiled sweeps of Uno's C.
            cases = cases.astype(np.float64, copy=False)
        later = OrderedPairs(cohort, scores, cases, cohort.compact_weight, influence)
    elif bands is not None:
        later = BandedPairs(
            cohort, scores, cases, band, inverse, bands.is_banded(cohort), influence
        )
    else:
        # Under one curve, both rows of a pair read it at the same time.
        first = np.multiply(cases, inverse, out=cases if rivals is None else None)
        del inverse
        cohort.make_room("inverse_censoring")
        later = OrderedPairs(cohort, scores, first, cohort.compact_weight, influence)
    earned, possible, earlier = later.earned, later.possible, None
    if rivals is not None:
        # Here the case is the pair's second row, so it earns what the sweep says is lost.
        earlier = OrderedPairs(cohort.changed(entry=None), scores, rivals, cases, influence)
        earned, possible = earned + earlier.possible - earlier.earned, possible + earlier.possible
    value = earned / possible
    if not influence:
        return Statistic(value).share(), possible
    by_row = later.surplus_as_first(value)
    shortfall = None if earlier is None else earlier.surplus(1 - value)
    if is_uno:
        # A pair reads G twice. Under bands, the second reading belongs to the other row's band.
        readings, derivative = 1.0 if len(band) else 2.0, by_row
        if shortfall is not None:
            derivative = by_row - shortfall / readings
        of_band = later.surplus_of_band(value) if isinstance(later, BandedPairs) else NO_FLOATS
        rows = cohort.status, cohort.weight, band, derivative, readings, of_band
        add_influence(cohort.bounds, cohort.bounds[1:], *rows, by_row)
    later.add_surplus_as_second(value, by_row)
    if shortfall is not None:
        by_row -= shortfall
    by_row /= cohort.per_row(possible)
    return Statistic(value, by_row, cohort.sizes).share(), possible


def _weighed(cohort: Cohort, is_chosen: Bools, inverse: Floats | None) -> np.ndarray:
    chosen = cohort.weight * is_chosen if cohort.is_weighted else is_chosen.view(np.uint8)
    return chosen if inverse is None else chosen * inverse
