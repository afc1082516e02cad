"""Net benefit and its uncertainty at some thresholds, from those who are treated at each."""

from functools import cache, partial
from itertools import chain
from typing import TypeAlias, cast

import numpy as np

from survacc.data.censoring.bands import Bands
from survacc.data.censoring.weights import add_censoring
from survacc.data.cohort import Cohort
from survacc.data.scores import Scores
from survacc.data.weighting import AddCensoring
from survacc.data.window import Window
from survacc.metrics.net_benefit.sweeps import count_exceeded, curve, influence_on, sum_squares
from survacc.numerics.arrays import NO_FLOATS, Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.compiled import read_only
from survacc.numerics.sums import add_at, sums_by, take
from survacc.numerics.threads import in_parallel, in_slices

# Where each threshold needs a sweep of its own, this many share one subset of treated rows.
_THRESHOLDS_PER_SUBSET = 8
_NO_SUBJECTS = np.empty(0, np.int32)
# The groups' bounds, and each row's reach, weight, mass, and whether it is a case or is lost.
_Rows: TypeAlias = tuple[Ints, Ints, Floats, Floats, Bools, Bools]


class Treated:
    """Who is treated at each of some ascending thresholds, and how their risk is estimated.

    Under one censoring curve it is their own Kaplan-Meier risk, and otherwise their share of cases.
    """

    def __init__(
        self, cohort: Cohort, rows: _Rows, odds: Floats, add_censoring: AddCensoring | None
    ) -> None:
        self._cohort, self._rows, self.odds = cohort, rows, odds
        self._add_censoring = add_censoring
        self._least = int(rows[1].min(initial=len(odds)))
        self._most = int(rows[1].max(initial=0))
        self._of_overall_risk = cache(lambda: self._by_row(None, rows, 0, 0.0))
        # If only some groups have bands: those groups, their rows' positions, and they alone.
        self._banded: tuple[Bools, Ints, Treated] | None = None

    @classmethod
    def of(cls, window: Window, scores: Scores, thresholds: Floats) -> "Treated":
        cohort, censoring, odds = window.cohort, window.censoring, thresholds / (1 - thresholds)
        # One type of array, so one compilation.
        weight, reach = np.array(cohort.weight), _reach(scores, thresholds)
        rows = cohort.bounds, reach, weight, weight, window.is_case, window.is_lost
        if window.has_kaplan_meier and not isinstance(censoring, Bands):
            return cls(cohort, rows, odds, None)
        weighted = (*rows[:3], window.weighting.mass, *rows[4:])
        if not isinstance(censoring, Bands) or (is_banded := censoring.is_banded(cohort)).all():
            return cls(cohort, weighted, odds, window.weighting.add_censoring)
        # Bands need a sweep for each threshold, which the other groups are spared.
        treated, kept = cls(cohort, rows, odds, None), np.flatnonzero(cohort.per_row(is_banded))
        own, stops = cohort.take(kept), kept.searchsorted(window.stops)
        add = partial(add_censoring, own, stops, censoring.bands(cohort).take(kept))
        treated._banded = is_banded, kept, cls(own, _take(weighted, kept), odds, add)
        return treated

    def curve(self, influence: bool) -> tuple[Floats, Floats]:
        """By group and threshold, net benefit and its standard error."""
        cohort, least, most = self._cohort, self._least, self._most
        in_one_sweep = influence and not cohort.has_clusters and self._add_censoring is None
        value, std_error = np.empty((2, cohort.n_groups, len(self.odds)))
        count = NO_FLOATS if cohort.count is None else cohort.count
        whole = partial(curve, *self._rows, count, self.odds, in_one_sweep, value, std_error)
        if influence and not in_one_sweep:
            starts = range(least, most, _THRESHOLDS_PER_SUBSET)
            tasks = [partial(self._std_errors, first) for first in starts]
            _, *errors = in_parallel(whole, *tasks, rows=len(cohort))
            for j, error in chain(*errors):
                std_error[:, j] = error
            # Where everyone is treated or no one is, the error needs no sweep of its own.
            std_error[:, most:] = 0
            if least:
                std_error[:, :least] = np.outer(
                    cohort.std_error(self._of_overall_risk()), 1 + self.odds[:least]
                )
        else:
            whole()
        if self._banded is not None:
            is_banded, _, banded = self._banded
            for mine, theirs in zip((value, std_error), banded.curve(influence), strict=True):
                mine[is_banded] = theirs[is_banded]
        return value, std_error

    def influence(self, j: int) -> Floats:
        if j >= self._most:
            return np.zeros(len(self._cohort))
        odds = float(self.odds[j])
        if j < self._least:
            influence = (1 + odds) * self._of_overall_risk()
        else:
            influence = self._by_row(None, self._rows, j, odds)
        if self._banded is not None:
            _, kept, banded = self._banded
            influence[kept] = banded.influence(j)
        return influence

    def _std_errors(self, first: int) -> list[tuple[int, Floats]]:
        """At a few thresholds from `first` on, which involve only those who are treated there."""
        cohort, kept = self._cohort, np.flatnonzero(self._rows[1] > first)
        rows = _take(self._rows, kept)
        odds = list(enumerate(self.odds[first : self._most][:_THRESHOLDS_PER_SUBSET], first))
        if self._add_censoring is not None:
            return [(j, cohort.std_error(self._by_row(kept, rows, j, x))) for j, x in odds]
        assert cohort.subject is not None
        subject, bounds, found = take(cohort.subject, kept), cohort.subject_bounds, []
        room, totals = _room(rows), np.empty(bounds[-1])
        for j, own in odds:
            totals.fill(0)
            influence_on(*rows, cohort.total_weight, j, own, *room, subject, totals)
            squares = np.empty(cohort.n_groups)
            sum_squares(bounds, totals, self._shares_of_subjects, room[2], squares)
            found.append((j, np.sqrt(squares)))
        return found

    @cached
    def _shares_of_subjects(self) -> Floats:
        cohort = self._cohort
        assert cohort.subject is not None
        shares = cohort.weight / cohort.per_row(cohort.total_weight)
        return sums_by(cohort.subject, shares, cohort.subject_bounds[-1])

    def _by_row(self, kept: Ints | None, rows: _Rows, j: int, odds: float) -> Floats:
        """Every row's influence, from the `rows` at the positions `kept`, or from all."""
        cohort = self._cohort
        influence, by_share, benefit = room = _room(rows)
        influence_on(*rows, cohort.total_weight, j, odds, *room, _NO_SUBJECTS, NO_FLOATS)
        if kept is not None:
            influence = sums_by(kept, influence, len(cohort))
        if self._add_censoring is not None:
            self._add_censoring(influence)
        if kept is None:
            influence += by_share
        else:
            add_at(kept, by_share, influence)
        influence -= cohort.weight * cohort.per_row(benefit / cohort.total_weight)
        return influence


def _room(rows: _Rows) -> tuple[Floats, Floats, Floats]:
    return np.empty(len(rows[1])), np.empty(len(rows[1])), np.empty(len(rows[0]) - 1)


def _reach(scores: Scores, thresholds: Floats) -> Ints:
    """At how many of the thresholds each row is treated."""
    edges, risk = scores.edges(thresholds), read_only(scores.risk)
    cells, reach = 16 << len(edges).bit_length(), np.empty(len(risk), np.int32)
    at_least = edges.searchsorted(np.arange(cells + 1) / cells)
    in_slices(lambda k: count_exceeded(edges, at_least, risk[k], reach[k]), len(risk))
    return reach


def _take(rows: _Rows, kept: Ints) -> _Rows:
    return cast(_Rows, (kept.searchsorted(rows[0]), *(take(values, kept) for values in rows[1:])))
