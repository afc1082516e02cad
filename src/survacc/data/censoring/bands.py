"""The default: a censoring curve for each band of the prediction, or of the consensus of several,
that censoring depends on most."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from survacc.data.censoring.dependence import bin_edges, consensus, dependence
from survacc.data.censoring.halving import FEWEST, Halving
from survacc.data.censoring.kaplan_meier import DEPTH, MAX_BANDS, inverse_in_bands
from survacc.data.censoring.weights import Censoring, KaplanMeierCensoring
from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.weighting import Curves
from survacc.data.window import Window, find_stops
from survacc.numerics.arrays import CASE, CONTINUED, Bools, Floats, Ints, all_of, any_of
from survacc.numerics.compiled import kernel, span
from survacc.numerics.sums import sums_between, tiled
from survacc.numerics.threads import in_parallel, task_map

DEPENDENCE = "censoring depends on the prediction"
_DEPENDS = (
    f"{DEPENDENCE}, and the weights allow for it; `censoring='independent'` gives the textbook "
    "estimate"
)
_NOT_ALLOWED_FOR = (
    f"{DEPENDENCE}, but too few are followed to the end of the window to allow for it: shorten the "
    "horizon"
)
_UNKNOWABLE = (
    "nobody in a range of the predictions is followed to the end of the window, so their outcomes "
    "are unknown: shorten the horizon, or pass `censoring='independent'` to assume that they fare "
    "like the others"
)
# A lost share of the cohort is real if it passes both this, and `_LOST_ERRORS` over √n.
_LOST_SHARE, _LOST_ERRORS = 0.03, 2.5
# Without a horizon, the bands are those of the window that holds this share of the cases.
_SHARE_OF_CASES = 0.9
# A cache of one entry: 1 / G and the bands, keyed on the chosen predictions and the depths.
_Latest: TypeAlias = dict[tuple[bytes, bytes], tuple[Floats, Ints]]


class BandChooser:
    """Tests every horizon of a sample at once, and gives each window its bands."""

    def __init__(
        self,
        whole: Window,
        horizons: Floats,
        predictions: Sequence[Callable[[], Scores]],
        is_summed: bool,
    ) -> None:
        """`whole` has the distinct `horizons`, in ascending order."""
        self._horizons = horizons
        self._halvings: dict[int, Halving] = {}
        cohort, is_last = whole.cohort.once, None
        if cohort.entry is not None:
            # A subject keeps the band of its first prediction, and leaves once, in its last row.
            is_last = np.flatnonzero(cohort.status != CONTINUED)
            predictions = [_at_baseline(cohort, each, is_last) for each in predictions]
            cohort = cohort.changed(entry=None).take(is_last)
            whole = replace(whole, cohort=cohort.repeated(len(horizons)))
        self._cohort, self._rows = cohort, is_last
        self._has_end = whole.has_end
        self._latest: _Latest = {}
        self._stops = _stops(whole)

        def test(prediction: Callable[[], Scores]) -> tuple[Scores, Floats]:
            def binned() -> tuple[Scores, tuple[np.ndarray, Floats]]:
                return (scores := prediction()), bin_edges(cohort, scores)

            (scores, bins), _ = in_parallel(
                binned, lambda: cohort.inverse_censoring, rows=len(cohort)
            )
            return scores, dependence(
                cohort, bins[0], bins[1], self._stops, len(predictions), is_summed
            )

        scores, ratios = zip(*task_map(test, predictions, rows=len(cohort)), strict=True)
        self._chosen: Ints | None = None
        if any_of(is_found := reduce(np.fmax, ratios) > 1):
            is_found &= cohort.n >= 2 * FEWEST
            if len(scores) > 1:
                # If censoring follows several predictions, bands of one would bias the others.
                together, ratio = test(partial(consensus, cohort, scores, _most_cases(cohort)))
                scores, ratios = (*scores, together), (*ratios, ratio)
            # Predictions that rank alike differ in their statistics by round-off alone.
            self._chosen = np.where(is_found, np.fmax(ratios, 0).round(6).argmax(axis=0), -1)
            for p in sorted(set(self._chosen[is_found].tolist())):
                is_own = cohort.per_stratum((self._chosen == p).any(axis=0))
                reach = np.where(is_own, self._stops.max(axis=0), -1)
                self._halvings[p] = Halving.of(cohort, scores[p].ranks, reach)

    @property
    def has_bands(self) -> bool:
        return bool(self._halvings)

    def __call__(self, window: Window) -> Window:
        """The window with bands in the groups where censoring depends on a prediction."""
        assert self._chosen is not None
        cohort, once, subjects = window.cohort, window.cohort.once, self._cohort
        which = self._horizons.searchsorted(window.horizon[:: once.n_groups])
        if all_of((by_group := self._chosen.take(which, axis=0).ravel()) < 0):
            return window
        chosen, stops = cohort.per_stratum(by_group), self._stops.take(which, axis=0).ravel()
        depths, shares = np.zeros((len(stops), MAX_BANDS), np.uint8), np.zeros((2, len(stops)))
        of_group = _share_of_group(subjects, cohort.repeats)
        followed = cohort.per_stratum(cohort.n) * of_group
        followed /= np.concatenate((subjects.inverse_censoring, [1.0])).take(stops)
        for p, halving in self._halvings.items():
            depths += halving.depths(stops, is_chosen := chosen == p)
            shares += halving.lost_shares(stops, is_chosen, followed)
        has_bands = cohort.pooled(depths[:, 0].astype(np.int64)) > 0
        lost, unknown = map(cohort.pooled, shares * of_group)
        is_real = lost > np.maximum(_LOST_SHARE, _LOST_ERRORS / np.sqrt(cohort.n))
        remarks = Note(_DEPENDS, has_bands), Note(_NOT_ALLOWED_FOR, (by_group >= 0) & ~has_bands)
        leaves = {p: self._of_all_rows(once, each) for p, each in self._halvings.items()}
        undefined = Note(_UNKNOWABLE, is_real & self._has_end)
        bands = Bands(leaves, chosen, depths, remarks, undefined, self._latest)
        if self._has_end and any_of(unknown > 0):
            # One subject errs by about √n standard errors, and these may all err the same way.
            bands.doubt = unknown * np.sqrt(cohort.effective())
        return window.under(bands)

    def _of_all_rows(self, cohort: Cohort, halving: Halving) -> Halving:
        if self._rows is None:
            return halving
        leaf = np.zeros(len(cohort), np.uint8)
        leaf[self._rows] = halving.leaf
        return replace(halving, leaf=leaf.take(cohort.run_ends))


@dataclass(eq=False)
class Bands(KaplanMeierCensoring):
    """A reverse Kaplan-Meier curve for each band. A stratum of depth 0 is one band."""

    halvings: Mapping[int, Halving]  # by prediction
    chosen: Ints  # for each stratum of the window, the prediction or -1
    depths: Ints  # by stratum and leaf
    remarks: tuple[Note, ...] = ()
    undefined: Note = Censoring.undefined
    latest: _Latest = field(default_factory=dict)

    @classmethod
    def throughout(cls, halving: Halving, window: Window) -> Bands:
        """Bands as deep as the window allows, with no test."""
        stops = _stops(window).ravel()
        chosen = np.zeros(len(stops), np.int64)
        return cls({0: halving}, chosen, halving.depths(stops, chosen == 0))

    def bands(self, cohort: Cohort) -> Ints:
        return self.curves(cohort).bands

    def by_row(self, cohort: Cohort) -> tuple[Floats, Ints]:
        """For each row, 1 / G just before its time, and its band."""
        curves = self.curves(cohort)
        return curves.by_row(curves.inverse), curves.bands

    def curves(self, cohort: Cohort) -> Curves:
        """Bands change only where a longer window must merge some, so most horizons share them."""
        chosen = np.where(self.depths[:, 0] > 0, self.chosen, -1).reshape(cohort.repeats, -1)
        depths = self.depths.reshape(cohort.repeats, -1)
        is_new = np.ones(cohort.repeats, np.bool_)
        is_new[1:] = (chosen[1:] != chosen[:-1]).any(1) | (depths[1:] != depths[:-1]).any(1)
        chosen, depths = chosen[is_new], depths[is_new]
        key = chosen.tobytes(), depths.tobytes()
        if (found := self.latest.get(key)) is None:
            self.latest.clear()
            found = self.latest[key] = self._laid_out(
                cohort.once.repeated(len(chosen)), chosen.ravel(), depths.reshape(-1, MAX_BANDS)
            )
        return Curves(*found, is_new.cumsum() - 1)

    def _laid_out(self, cohort: Cohort, chosen: Ints, depths: Ints) -> tuple[Floats, Ints]:
        inverse = np.empty(len(cohort))
        band = np.zeros(len(cohort), np.uint8)
        shifts = DEPTH - depths
        of_leaf = np.arange(MAX_BANDS, dtype=np.uint8) >> shifts << shifts
        for p, halving in self.halvings.items():
            _look_up(cohort.bounds, chosen == p, of_leaf, halving.leaf, band)
        inverse_in_bands(cohort.bounds, cohort.status, cohort.weight, band, inverse)
        return inverse, band

    def is_banded(self, cohort: Cohort) -> Bools:
        return cohort.pooled(self.depths[:, 0].astype(np.int64)) > 0

    def take(self, positions: Ints, resample: Window) -> Bands:
        once = resample.cohort.once
        # Without an end no bands merge, so nothing needs measuring.
        stops = _stops(resample) if resample.has_end else np.full((1, len(once.bounds) - 1), -1)
        kept, reach = positions[: len(once)], stops.max(axis=0)
        halvings = {p: x.resampled(kept, once, reach) for p, x in self.halvings.items()}
        depths = self.depths.copy()
        if resample.has_end:
            for p, halving in halvings.items():
                own = self.chosen == p
                depths[own] = np.minimum(depths[own], halving.depths(stops.ravel(), own)[own])
        return replace(self, halvings=halvings, depths=depths, latest={})


def _share_of_group(cohort: Cohort, repeats: int) -> Floats | float:
    """Each stratum's share of its group's weight, in each repeat."""
    if not cohort.has_strata:
        return 1.0
    total = cohort.per_stratum(np.where(cohort.sizes > 0, cohort.total_weight, 1))
    return tiled(sums_between(cohort.weight, cohort.bounds) / total, repeats)


def _stops(window: Window) -> Ints:
    """By repeat and stratum, the row of one repeat up to which bands must hold."""
    cohort = window.cohort
    if not window.has_end:
        return _most_cases(cohort)[None]
    starts = cohort.bounds[:-1].reshape(cohort.repeats, -1)
    return window.stops.reshape(starts.shape) - starts[:, :1]


def _most_cases(cohort: Cohort) -> Ints:
    """In each stratum, the row after the time by which most of its cases have occurred."""
    cases = (cohort.status == CASE) * (1.0 if cohort.count is None else cohort.count)
    so_far = np.append(0, cases.cumsum())
    before, total = so_far[cohort.bounds[:-1]], np.diff(so_far[cohort.bounds])
    reached = so_far.searchsorted(before + np.ceil(_SHARE_OF_CASES * total - 1e-9))
    time = np.append(0.0, cohort.time)[reached.clip(cohort.bounds[:-1], cohort.bounds[1:])]
    ends = np.where(total > 0, time, -1.0)
    return find_stops(cohort, ends)[0]


def _at_baseline(
    cohort: Cohort, prediction: Callable[[], Scores], lasts: Ints
) -> Callable[[], Scores]:
    def scores() -> Scores:
        assert cohort.entry is not None
        firsts = np.flatnonzero(cohort.entry.time == 0)
        first_of = np.zeros(len(cohort), np.intp)
        first_of[cohort.run_ends[firsts]] = firsts
        ranks = prediction().ranks[first_of[lasts]].astype(np.float64)
        return Scores(lasts.searchsorted(cohort.bounds), False, ranks)

    return scores


@kernel
def _look_up(bounds: Ints, is_chosen: Bools, of_leaf: Ints, leaf: Ints, band: Ints) -> None:
    for g in range(len(bounds) - 1):
        if is_chosen[g]:
            once = np.uint64(bounds[g] - bounds[g] % len(leaf))
            for i in span(bounds[g], bounds[g + 1]):
                band[i] = of_leaf[g, leaf[i - once]]
