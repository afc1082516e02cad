"""Sensitivity, specificity and predictive values at each threshold."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import polars as pl

from survacc.data.censoring.kaplan_meier import NO_BANDS
from survacc.data.censoring.weights import KaplanMeierCensoring
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.times import Numbers, parse_numbers
from survacc.data.weighting import Weighting
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, measure
from survacc.inference.estimating import pointwise_std_error
from survacc.inference.metric import Arguments, Metric
from survacc.metrics.auc.estimate import NO_CASE, NO_CONTROL
from survacc.metrics.hidden_control import hidden_control
from survacc.metrics.levels import Levels
from survacc.metrics.roc.sweeps import N_TERMS, N_TOTALS, factor, half_errors, shares
from survacc.numerics.arrays import NO_FLOATS, Floats, Ints
from survacc.numerics.searching import search_each
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import take
from survacc.numerics.threads import in_parallel, thread_map

_ROC = measure("roc", "ROC curve", "logit")
_REASONS = (
    NO_CASE,
    NO_CONTROL,
    "no ppv: no case or control is above the threshold",
    "no npv: every case and control is above the threshold",
)


class Roc(Metric):
    verb = "roc"
    refuses: ClassVar = {
        "reference": "each prediction has thresholds of its own. Compare the areas with `auc`, or "
        "decisions at one risk with `net_benefit`."
    }
    reads = "scores"
    needs_ranks = True
    wide = ("sensitivity", "specificity", "ppv", "npv")

    def __init__(self, thresholds: Numbers | None) -> None:
        self.columns = {"threshold": pl.Float64}
        self._thresholds = None if thresholds is None else parse_numbers(thresholds, "thresholds")
        self.n_points = 1 if self._thresholds is None else len(self._thresholds)

    def check(self, given: Arguments) -> None:
        chosen = np.empty(0) if self._thresholds is None else self._thresholds
        wrong = chosen[(abs(chosen) > 1) & np.isfinite(chosen)]
        if given.survival is not None and len(wrong):
            raise InputError(
                "With `survival=`, `thresholds` are risks (1 - survival), from 0 to 1, got "
                f"{wrong[0]:g}."
            )

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, weighting, levels = window.cohort, window.weighting, Levels(window.cohort, scores)
        is_known = weighting.add_censoring is None
        in_one_sweep = (
            influence and not cohort.has_clusters and (window.has_kaplan_meier or is_known)
        )
        weighting.mass  # noqa: B018  (before the threads start, as both read it)
        of_cuts, (group, axis, points, values) = in_parallel(
            lambda: _std_errors(window, levels) if in_one_sweep else None,
            lambda: self._shares(window, scores, levels),
            rows=len(cohort),
        )
        errors: list[Floats | None] = [None] * 4
        if in_one_sweep:
            errors = list(of_cuts[:, points])
        elif influence and self._thresholds is not None:
            cuts = axis["cut"].reshape(cohort.n_groups, -1)
            errors = [_clustered_error(weighting, scores.ranks, cuts, which) for which in range(4)]

        found = [
            Estimate(_ROC, "ipcw", Statistic(x), [Note(why, np.isnan(x))], (), error, group, axis)
            for x, error, why in zip(values[:4], errors, _REASONS, strict=True)
        ]
        if self.original is None:
            found[0].support, found[1].support = weighting.effective
            trials = _trials(weighting, hidden_control(window, scores), group, values[4:])
            found[1].trials, found[2].trials, found[3].trials = trials
        return found

    def _shares(
        self, window: Window, scores: Scores, levels: Levels
    ) -> tuple[Ints, dict[str, Any], Ints | slice, Floats]:
        """As `_points`, then the points' places among all cuts, and what `shares` gives there."""
        if self.original is None:
            group, axis = _points(window, scores, levels, self._thresholds)
        else:
            assert self.original.group is not None
            group, axis = self.original.group, dict(self.original.columns)
        values, weighting = np.empty((6, len(levels) + window.cohort.n_groups)), window.weighting
        shares(levels.bounds, levels.sum(weighting.cases), levels.sum(weighting.controls), values)
        points: Ints | slice = slice(None)
        if self._thresholds is not None or self.original is not None or window.undefined:
            points = levels.bounds[group] + group + np.minimum(axis["cut"], levels.sizes[group])
        return group, axis, points, values[:, points]


def _trials(
    weighting: Weighting, hidden: Floats, group: Ints, sides: Floats
) -> tuple[Floats, Floats, Floats]:
    """How many subjects the specificity, ppv and npv rest on, from the mass on each side."""
    cohort, typical = weighting.cohort, weighting.typical_mass
    own = slice(None) if cohort.n_groups == 1 else group
    sides[0] /= hidden[own]
    sides[1] /= typical[own]
    of_controls = cohort.sum(weighting.controls) / hidden
    return np.broadcast_to(of_controls[own], len(group)), sides[0], sides[1]


def _points(
    window: Window, scores: Scores, levels: Levels, thresholds: Floats | None
) -> tuple[Ints, dict[str, Any]]:
    """Each point's group, its threshold, and its cut: the number of levels that are negative."""
    group: Ints
    n_groups, risks = window.cohort.n_groups, take(scores.risk, levels.examples)
    if thresholds is not None:
        ascending, position = np.unique(thresholds, return_inverse=True)
        passed = search_each(levels.bounds, risks, scores.edges(ascending))
        cuts = (passed - levels.bounds[:-1, None])[:, position].ravel()
        group = np.arange(n_groups).repeat(len(thresholds))
        return group, {"threshold": np.tile(thresholds, n_groups), "cut": cuts}

    group = np.arange(n_groups, dtype=np.int32).repeat(levels.sizes + 1)
    firsts = levels.bounds[:-1] + np.arange(n_groups)
    cuts = np.arange(len(group), dtype=np.int32)
    if n_groups > 1:
        cuts -= firsts.astype(np.int32).repeat(levels.sizes + 1)
    places = levels.bounds[:-1] if n_groups > 1 else 0
    axis = {"threshold": np.insert(risks, places, -np.inf), "cut": cuts}
    if window.undefined:
        # A curve that stops short has no values to serve as thresholds.
        is_kept = ~np.any([np.asarray(where)[group] for _, where in window.undefined], axis=0)
        is_kept[firsts] = True
        return group[is_kept], {name: values[is_kept] for name, values in axis.items()}
    return group, axis


def _std_errors(window: Window, levels: Levels) -> Floats:
    """Of the four shares at every cut, for independent rows."""
    cohort, weighting, censoring = window.cohort, window.weighting, window.censoring
    slots, totals = np.zeros(len(levels) + 2, np.int32), np.zeros((cohort.n_groups, 2, N_TOTALS))
    # Each row of `terms` is one line of the processor's cache.
    lines = np.empty((np.count_nonzero(weighting.mass > 0) + 1) * N_TERMS)
    terms = lines[-lines.ctypes.data % 64 // 8 :][: len(lines) - N_TERMS].reshape(-1, N_TERMS)
    band = censoring.bands(cohort) if isinstance(censoring, KaplanMeierCensoring) else NO_BANDS
    stops = cohort.bounds[:-1] if weighting.add_censoring is None else window.stops
    count = NO_FLOATS if cohort.count is None else cohort.count
    rows = cohort.status, cohort.weight, count, band, weighting.mass, window.is_case, levels.of_row
    n_cuts, n_rows = len(levels) + cohort.n_groups, len(cohort)
    room = np.empty(max(4 * n_cuts, 2 * n_rows))
    factors = slots, terms, totals, np.empty(cohort.n_groups, np.int64)
    factor(cohort.bounds, stops, *rows, room[: 2 * n_rows].reshape(-1, 2), *factors)
    errors = room.reshape(4, -1) if len(room) == 4 * n_cuts else np.empty((4, n_cuts))
    half = partial(half_errors, levels.bounds, *factors)
    list(thread_map(lambda is_upper: half(is_upper, errors), (False, True), rows=len(cohort)))
    return errors


def _clustered_error(weighting: Weighting, ranks: Ints, cuts: Ints, which: int) -> Floats:
    """Of one share at a few cuts per group, for subjects with several rows."""
    cohort, side = weighting.cohort, which % 2
    is_wanted = weighting.case_share != side

    def influence_at(j: int) -> Floats:
        is_on_side = (ranks < cohort.per_row(cuts[:, j])) == side
        among = is_wanted if which < 2 else is_on_side
        influence = weighting.share(is_wanted & is_on_side, among, influence=True).influence
        assert influence is not None
        return influence

    return pointwise_std_error(cohort, influence_at, cuts.shape[1])
