"""Jackknife pseudo-values of the observed risk, in two passes over the sorted rows."""

import numpy as np

from survacc.data.censoring.kaplan_meier import MAX_BANDS
from survacc.data.censoring.weights import KaplanMeierCensoring
from survacc.data.window import Window
from survacc.numerics.arrays import CASE, CENSORED, Floats, Ints
from survacc.numerics.compiled import kernel, read_only, span


def pseudo_values(window: Window) -> Floats:
    """The cases that the cohort's estimate loses with each subject: n F - (n - 1) F without them.

    F is Aalen-Johansen's, within the subject's band if there are bands. Under weights, each
    subject gives up as much as the group's lightest one weighs. Under a model of censoring or a
    known curve, they give up an infinitesimal part.
    """
    cohort, censoring = window.cohort, window.censoring
    if not isinstance(censoring, KaplanMeierCensoring):
        return window.weighting.influence(window.weighting.cases) / cohort.weight
    weight, values = read_only(cohort.weight), np.empty(len(cohort))
    each = weight if cohort.count is None else read_only(weight / cohort.count)
    _leave_out(
        cohort.bounds, window.stops, cohort.status, weight, each, censoring.bands(cohort), values
    )
    return values


@kernel
def _leave_out(
    bounds: Ints,
    stops: Ints,
    status: Ints,
    weight: Floats,
    each: Floats,
    band: Ints,
    values: Floats,
) -> None:
    """n F is Σ w / G over the cases, and 1 / G the product of Y_c / Y_{c+1} over earlier censored
    rows. Taking δ from row i takes it from every Y up to Y_i, and leaves the risk of those after i
    alone. What 1 / G loses is carried along as such, since a difference would lose its digits."""
    later = np.empty(len(values))
    at_risk, risk = np.empty(MAX_BANDS), np.empty(MAX_BANDS)
    inverse, loss, so_far = np.empty(MAX_BANDS), np.empty(MAX_BANDS), np.empty(MAX_BANDS)
    for g in range(len(bounds) - 1):
        for b in range(MAX_BANDS if len(band) else 1):
            at_risk[b], risk[b], inverse[b], loss[b], so_far[b] = 0.0, 0.0, 1.0, 0.0, 0.0
        delta = np.inf
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i = np.uint64(position)
            b, delta = band[i] if len(band) else 0, min(delta, each[i])
            later[i], values[i] = at_risk[b], risk[b]
            at_risk[b] += weight[i]
            if position < stops[g] and status[i] < CENSORED:
                risk[b] += weight[i] * ((status[i] == CASE) - risk[b]) / at_risk[b]
        for i in span(bounds[g], stops[g]):
            b, w, after = band[i] if len(band) else 0, weight[i], later[i]
            own = values[i] if status[i] == CENSORED else 1.0 * (status[i] == CASE)
            ahead = w * own + after * values[i]
            values[i] = so_far[b] + loss[b] * ahead + (inverse[b] - delta * loss[b]) * own
            if status[i] == CASE:
                so_far[b] += w * loss[b]
            elif status[i] == CENSORED and after > 0:
                # Without the last subject nobody is left, and their own value needs no G.
                if after - delta > 1e-9 * after:
                    loss[b] += w * (loss[b] - inverse[b] / after) / (after - delta)
                inverse[b] *= 1 + w / after
        for i in span(stops[g], bounds[g + 1]):
            values[i] = so_far[band[i] if len(band) else 0]
