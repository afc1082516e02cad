"""The observed risk in quantile groups of the prediction."""

import numpy as np

from survacc.data.censoring.weights import KaplanMeierCensoring
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.inference.estimating import pointwise_std_error
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel, read_only, span
from survacc.numerics.quantiles import quantiles
from survacc.numerics.sorting import sort
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import sums_by

_GROUPS = measure("calibration_groups", "Observed risk", "cloglog")
_UNKNOWN = "no one in this group is followed to the end of the window: ask for fewer `groups`"


def grouped(
    window: Window,
    scores: Scores,
    count: int,
    method: str,
    influence: bool,
    original: Estimate | None,
) -> Estimate:
    """A point for each bin, which holds the predictions above one quantile and up to the next.

    Under one censoring curve, a bin's risk is its own Kaplan-Meier or Aalen-Johansen estimate. That
    allows for censoring that differs from bin to bin. Otherwise it is the bin's share of cases
    under the window's weights.
    """
    cohort, censoring, size = window.cohort, window.censoring, window.cohort.n_groups * count
    if original is None:
        edges = quantiles(
            cohort.group_bounds, scores.risk, cohort.weight, np.arange(1, count) / count
        )
    else:
        edges = original.columns["edges"]
    point = np.empty(len(cohort), np.int32)
    _place(cohort.group_bounds, edges, read_only(scores.risk), point)
    weight, has_own_curve = sums_by(point, np.array(cohort.weight), size), np.zeros(1, np.bool_)
    if isinstance(censoring, KaplanMeierCensoring):
        has_own_curve = ~censoring.is_banded(cohort)

    # With the bins as its groups, a cohort has a censoring curve for each.
    order = sort(point.astype(float) + 1)[0]
    bounds = np.append(0, np.bincount(point, minlength=size).cumsum())
    bins = cohort.changed(subject=None).rearranged(order, bounds, bounds)
    landmark = None if window.landmark is None else window.landmark.repeat(count)
    own = Window(bins, landmark, window.horizon.repeat(count))
    is_own, mass = cohort.per_row(has_own_curve), np.empty(len(cohort))
    mass[order] = own.weighting.mass
    mass = np.where(is_own, mass, window.weighting.mass)
    known = sums_by(point, mass, size)
    value = sums_by(point, mass * window.is_case, size) / known
    is_own_bin = has_own_curve.repeat(size // len(has_own_curve))
    is_unknown = (known == 0) | (own.is_past_follow_up & is_own_bin)

    std_error = None
    if influence:
        by_log_mass = np.where(mass > 0, mass * (window.is_case - value[point]) / known[point], 0)
        of_own, bin_of_row = np.empty(len(cohort)), point % count
        of_own[order] = own.weighting.influence(by_log_mass[order])

        def influence_at(j: int) -> Floats:
            is_in = bin_of_row == j
            if has_own_curve.all():
                return np.where(is_in, of_own, 0)
            return np.where(is_own, of_own * is_in, window.weighting.influence(by_log_mass * is_in))

        std_error = pointwise_std_error(cohort, influence_at, count)

    # Ties can leave a bin empty. A group without predictions keeps one row, to say why.
    is_kept = (weight > 0).reshape(-1, count)
    for _, stops_short in window.undefined:
        is_kept[stops_short] = False
    is_blank = is_kept.sum(axis=1) == 0
    is_kept[:, 0] |= is_blank
    kept = np.flatnonzero(is_kept) if original is None else original.columns["kept"]
    group = kept // count
    blank = np.where(is_blank[group], np.nan, 0)
    columns = {
        "risk": (sums_by(point, cohort.weight * scores.risk, size) / weight)[kept] + blank,
        "share": weight[kept] / cohort.total_weight[group] + blank,
        "edges": edges,
        "kept": kept,
    }
    each, heaviest = mass / (1.0 if cohort.count is None else cohort.count), np.zeros(size)
    np.maximum.at(heaviest, point, each)
    return Estimate(
        _GROUPS,
        method if window.has_kaplan_meier else "ipcw",
        Statistic(value[kept]),
        [Note(_UNKNOWN, is_unknown[kept])],
        std_error=None if std_error is None else std_error[kept],
        group=group,
        columns=columns,
        support=(known**2 / sums_by(point, mass * each, size))[kept],
        # An outcome that a bin lacks would have weighed as much as its heaviest subject.
        trials=(known / heaviest)[kept],
    )


@kernel
def _place(bounds: Ints, edges: Floats, risk: Floats, point: Ints) -> None:
    for g in range(len(bounds) - 1):
        for i in span(bounds[g], bounds[g + 1]):
            below = 0
            for k in range(edges.shape[1]):
                below += edges[g, k] < risk[i]
            point[i] = g * (edges.shape[1] + 1) + below
