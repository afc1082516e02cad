"""Intervals and tests that keep their level with few cases, controls or clusters."""

from collections.abc import Callable
from fractions import Fraction
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from survacc.data.notes import Note
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, Scale
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import kernel, read_only
from survacc.numerics.elementary import exp
from survacc.numerics.threads import thread_map

# A standard error below this is the round-off of one that is 0.
NEGLIGIBLE = 1e-13
# Two cases of unequal weight count as fewer than two.
_FEWEST = 1.5
# Intervals take many passes over their numbers, which are quicker while those stay in the cache.
_PIECE = 1 << 15
_TOO_FEW = "no interval: it takes at least two cases, two controls and two clusters"
_NO_VARIATION = "no interval: no subject has any influence on it"


class Link(NamedTuple):
    """The way to a scale, its derivative, and the way back."""

    forward: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]


LINKS: dict[Scale, Link] = {
    "plain": Link(np.positive, np.ones_like, np.positive),
    "log": Link(np.log, np.reciprocal, np.exp),
    "logit": Link(
        lambda p: np.log(p / (1 - p)), lambda p: 1 / (p * (1 - p)), lambda x: 1 / (1 + np.exp(-x))
    ),
    "cloglog": Link(
        lambda p: np.log(-np.log1p(-p)),
        lambda p: -1 / ((1 - p) * np.log1p(-p)),
        lambda x: -np.expm1(-np.exp(x)),
    ),
    "log-log": Link(
        lambda p: -np.log(-np.log(p)), lambda p: -1 / (p * np.log(p)), lambda x: np.exp(-np.exp(-x))
    ),
}


def check_confidence(confidence: object) -> None:
    if confidence is not None and not (
        isinstance(confidence, (float, np.floating, Fraction)) and 0 < confidence < 1
    ):
        raise InputError(
            f"`confidence` must lie between 0 and 1, such as 0.95, or be None, got {confidence!r}."
        )


def normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + float(confidence)) / 2)


def critical_value(confidence: float, support: Floats) -> Floats:
    """Student's quantile for `support` units, times √(n / (n - 1)), which the variance lacks."""
    from scipy.special import stdtrit

    distinct, places = (
        np.unique(support, return_inverse=True) if len(support) > 64 else (support, ...)
    )
    freedom = _degrees_of_freedom(distinct)
    critical = stdtrit(freedom, (1 + float(confidence)) / 2) * np.sqrt(1 + 1 / freedom)
    return np.asarray(critical[places])


def _degrees_of_freedom(support: Floats) -> Floats:
    return np.where(support >= _FEWEST, support - 1, np.nan)


def wald_interval(
    value: Floats, std_error: Floats, confidence: float, scale: Scale
) -> tuple[Floats, Floats]:
    """The large-sample interval, which is symmetric on `scale`. At the scale's edge it is NaN."""
    return symmetric(value, normal_quantile(confidence) * std_error, scale)


def symmetric(value: Floats, reach: Floats, scale: Scale) -> tuple[Floats, Floats]:
    """The limits that lie equally far away on `scale`, and about `reach` away as they stand."""
    if scale == "plain":
        return value - reach, value + reach
    link, low, high = LINKS[scale], np.empty(len(value)), np.empty(len(value))

    def fill(start: int) -> None:
        part = slice(start, start + _PIECE)
        centre, step = link.forward(value[part]), reach[part] * link.slope(value[part])
        low[part], high[part] = link.back(centre - step), link.back(centre + step)

    with np.errstate(all="ignore"):
        list(thread_map(fill, range(0, len(value), _PIECE), rows=len(value)))
    return low, high


def wilson_interval(
    share: Floats, trials: Floats, critical: Floats | float
) -> tuple[Floats, Floats]:
    pull = critical**2 / trials
    reach = np.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)
    return low * (share > 0), np.where(share < 1, high, 1 + 0 * high)


def p_value(difference: Floats, std_error: Floats, support: Floats | None = None) -> Floats:
    """Two-sided, against no difference: by the normal law, or as `critical_value` has it."""
    from scipy.special import ndtr, stdtr

    distance = np.abs(difference)
    z = np.where(distance < NEGLIGIBLE, 0.0, distance) / np.maximum(std_error, NEGLIGIBLE)
    if support is None:
        return np.asarray(2 * ndtr(-z))
    freedom = _degrees_of_freedom(support)
    return np.asarray(2 * stdtr(freedom, -z / np.sqrt(1 + 1 / freedom)))


def add_interval(
    estimate: Estimate, confidence: float, percentiles: tuple[Floats, Floats] | None = None
) -> None:
    """Give an estimate its interval, from its standard error or from resamples' `percentiles`."""
    if (error := estimate.std_error) is None:
        return
    assert estimate.support is not None
    value, measure, support = estimate.value, estimate.measure, estimate.support
    critical, is_blank = critical_value(confidence, support), ~np.isfinite(value)
    if len(support) not in (1, len(value)):
        support, critical = support[estimate.group], critical[estimate.group]
    error[error < NEGLIGIBLE] = 0
    error[is_blank] = np.nan
    # A count of few outcomes hides how often they might have occurred (Agresti and Coull).
    guarded = error if estimate.step is None else np.sqrt(error**2 + 2 * estimate.step**2)
    if (doubt := estimate.doubt) is not None:
        doubt = doubt if estimate.group is None else doubt[estimate.group]
        guarded = np.maximum(guarded, error * np.sqrt(1 + doubt**2))
    if percentiles is not None:
        stretch = critical / normal_quantile(confidence) * np.fmax(guarded / error, 1) - 1
        low, high = _stretched(*percentiles, value, stretch, LINKS[measure.scale])
    elif measure.scale == "logit":
        low, high = np.empty(len(value)), np.empty(len(value))
        errors = read_only(error), read_only(guarded)
        _limits_of_shares(read_only(value), *errors, critical, low, high)
    else:
        low, high = symmetric(value, critical * guarded, measure.scale)
    if estimate.trials is not None:
        # However light the failures that were seen, a few of full weight may have gone unseen.
        least = value / (1 + normal_quantile(confidence) ** 2 / estimate.trials)
        np.copyto(low, least, where=least < low)
    if estimate.alternative is not None:
        other, own = estimate.alternative
        reach = critical * (error if own is None else own)
        low, high = np.fmin(low, other - reach), np.fmax(high, other + reach)
    if terms := estimate.curve_terms:
        wider = guarded * critical / normal_quantile(confidence)
        low = np.where(_may_be_no_distance(value, wider, terms, confidence), low.clip(max=0), low)
    if measure.limits is not None:
        low, high = low.clip(*measure.limits), high.clip(*measure.limits)
    estimate.interval = low, high
    is_odd = ~(low < high) | (error == 0) | is_blank
    if np.count_nonzero(is_thin := support < _FEWEST):
        is_odd |= is_thin
    if np.count_nonzero(is_odd):
        _mend_limits(estimate, confidence, support, is_odd.nonzero()[0])
    if measure.name == "difference":
        p = p_value(value, guarded, support)
        estimate.p_value = np.where((error == 0) & (np.abs(value) >= NEGLIGIBLE), np.nan, p)


@kernel
def _limits_of_shares(
    value: Floats, error: Floats, guarded: Floats, critical: Floats, low: Floats, high: Floats
) -> None:
    """On the logit scale, where a share that rests on k outcomes of the rarer kind is still skewed.

    A curve can have a point for each row, which would take numpy twenty passes.
    """
    for i in range(len(value)):
        low[i] = critical[i if len(critical) > 1 else 0] * guarded[i]
    for i in range(len(value)):
        share, rest = value[i], 1 - value[i]
        slope = 1 / (share * rest)
        step = low[i] * slope * (1 + 0.3 * min((error[i] * slope) ** 2, 2.0))
        odds_ratio = exp(step) if 0 <= step < np.inf else np.nan
        low[i] = share / (share + rest * odds_ratio)
        high[i] = share / (share + rest / odds_ratio)


def _mend_limits(estimate: Estimate, confidence: float, support: Floats, points: Ints) -> None:
    """At points without a sound interval: Wilson's for a share that does not vary, or else none."""
    assert estimate.std_error is not None
    assert estimate.interval is not None
    value, error = estimate.value[points], estimate.std_error[points]
    (low, high), support = estimate.interval, support.take(points, mode="clip")
    is_thin = support < _FEWEST
    estimate.std_error[points[is_thin & (error == 0)]] = np.nan  # one cluster cannot differ
    gone = points[is_thin | (error == error) | ~np.isfinite(value)]
    low[gone] = high[gone] = np.nan
    flat = points[is_flat := ~is_thin & (error == error)]
    if estimate.measure.scale in ("logit", "cloglog"):
        trials = np.minimum(support, np.inf if estimate.trials is None else estimate.trials[points])
        z = normal_quantile(confidence)
        low[flat], high[flat] = wilson_interval(value[is_flat], trials[is_flat], z)
    where = np.zeros((2, len(low)), np.bool_)
    where[0, points], where[1, flat] = is_thin, np.isnan(low[flat])
    estimate.remarks = [*estimate.remarks, Note(_TOO_FEW, where[0]), Note(_NO_VARIATION, where[1])]


def _stretched(
    low: Floats, high: Floats, value: Floats, stretch: Floats, link: Link
) -> tuple[Floats, Floats]:
    """Away from the estimate or, if that lies outside, from the nearer limit."""
    centre = link.forward(value.clip(low, high))

    def moved(limit: Floats) -> Floats:
        step = stretch * (link.forward(limit) - centre)
        return np.where(np.isfinite(step), link.back(link.forward(limit) + step), limit)

    return moved(low), moved(high)


def _may_be_no_distance(value: Floats, std_error: Floats, terms: int, confidence: float) -> Bools:
    """Whether noise in the fitted coefficients could explain a distance, by Scheffé's bound.

    Noise in any direction adds to a distance, so its usual intervals miss a true 0 far too often.
    """
    from scipy.special import chdtrc

    return np.asarray(
        chdtrc(terms, (value / np.maximum(std_error, NEGLIGIBLE)) ** 2) > 1 - confidence
    )
