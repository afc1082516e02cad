"""Intervals and tests that keep their level with few cases, controls or clusters."""

from collections.abc import Callable
from fractions import Fraction
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from survacc.data.notes import Note
from survacc.errors import InputError
from survacc.inference.estimate import Estimate, Scale
from survacc.numerics.arrays import Bools, Floats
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
    if estimate.std_error is None:
        return
    assert estimate.support is not None
    value, measure, support = estimate.value, estimate.measure, estimate.support
    critical, blank = critical_value(confidence, support), 0 * value
    if len(support) != len(value):
        support, critical = support[estimate.group], critical[estimate.group]
    error = estimate.std_error = (
        np.where(estimate.std_error < NEGLIGIBLE, 0, estimate.std_error) + blank
    )
    # A count of few outcomes hides how often they might have occurred (Agresti and Coull).
    guarded = error if estimate.step is None else np.sqrt(error**2 + 2 * estimate.step**2)
    if percentiles is None:
        low, high = symmetric(value, critical * guarded * _for_skew(estimate, error), measure.scale)
    else:
        stretch = critical / normal_quantile(confidence) * np.fmax(guarded / error, 1) - 1
        low, high = _stretched(*percentiles, value, stretch, LINKS[measure.scale])
    if estimate.alternative is not None:
        other, own = estimate.alternative
        reach = critical * (error if own is None else own)
        low, high = np.fmin(low, other - reach), np.fmax(high, other + reach)
    if terms := estimate.curve_terms:
        wider = guarded * critical / normal_quantile(confidence)
        low = np.where(_may_be_no_distance(value, wider, terms, confidence), low.clip(max=0), low)
    if measure.limits is not None:
        low, high = low.clip(*measure.limits), high.clip(*measure.limits)
    is_thin = support < _FEWEST
    is_flat = (error == 0) | (~(low < high) & (error == error) & ~is_thin)
    if np.count_nonzero(is_flat | is_thin):
        error[is_flat & is_thin] = np.nan  # one cluster cannot differ from the others
        is_flat &= ~is_thin
        low[is_flat | is_thin] = high[is_flat | is_thin] = np.nan
        if measure.scale in ("logit", "cloglog"):
            trials = support if estimate.trials is None else np.minimum(estimate.trials, support)
            z = normal_quantile(confidence)
            low[is_flat], high[is_flat] = wilson_interval(value[is_flat], trials[is_flat], z)
        notes = Note(_TOO_FEW, is_thin), Note(_NO_VARIATION, is_flat & np.isnan(low))
        estimate.remarks = [*estimate.remarks, *notes]
    estimate.interval = low + blank, high + blank
    if measure.name == "difference":
        p = p_value(value, guarded, support)
        estimate.p_value = np.where((error == 0) & (np.abs(value) >= NEGLIGIBLE), np.nan, p)


def _for_skew(estimate: Estimate, std_error: Floats) -> Floats | float:
    """A share that rests on k outcomes of the rarer kind is skewed even on the logit scale."""
    if estimate.measure.scale != "logit":
        return 1.0
    inverse_k = (std_error / (estimate.value * (1 - estimate.value))) ** 2
    return np.asarray(1 + 0.3 * np.minimum(inverse_k, 2))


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
