"""Rubin's rules and random-effects meta-analysis, on matrices of rows by imputations or sites."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survacc.inference.intervals import LINKS, NEGLIGIBLE, Link, normal_quantile
from survacc.numerics.arrays import Bools, Floats

# Results are taken to have intervals of at most this level.
_USUAL_LEVEL = 0.95
# The restricted likelihood can have several maxima, so it is first tried at these shares of the
# estimates' squared range.
_GRID = np.append(0, 2.0 ** np.arange(-40, 1, 0.5))


class Given(NamedTuple):
    """One number with its uncertainty. Each is a matrix, with NaN where there is none."""

    value: Floats
    std_error: Floats
    low: Floats
    high: Floats
    is_refused: Bools  # has a standard error but no interval, as it rests on too few


@dataclass
class Scales:
    """For each row of a matrix, the name of the scale on which it is combined."""

    names: np.ndarray

    def forward(self, values: Floats) -> Floats:
        return self._each(values, lambda link: link.forward)

    def slope(self, values: Floats) -> Floats:
        return self._each(values, lambda link: link.slope)

    def back(self, values: Floats) -> Floats:
        return self._each(values, lambda link: link.back)

    def holding(self, values: Floats) -> "Scales":
        """The plain scale for each row that has a value at the edge of its own."""
        is_inside = np.isfinite(self.forward(values)).all(axis=1)
        return Scales(np.where(is_inside, self.names, "plain"))

    def mean(self, values: Floats) -> Floats:
        own = self.holding(values)
        mean = own.back(own.forward(values).mean(axis=1))
        return np.where((values == values[:, :1]).all(axis=1), values[:, 0], mean)

    def clip(self, values: Floats) -> Floats:
        """Within the range of each row's scale."""
        ends = (self.back(np.full(len(values), end)) for end in (-np.inf, np.inf))
        return values.clip(*ends)

    def _each(self, values: Floats, way: Callable[[Link], Callable[[Floats], Floats]]) -> Floats:
        found = np.empty(values.shape)
        for name, link in LINKS.items():
            found[self.names == name] = way(link)(values[self.names == name])
        return found


def rubin(given: Given, scales: Scales, confidence: float) -> dict[str, Floats]:
    """A row with any missing value or standard error has none of its own."""
    own, count = scales.holding(given.value), given.value.shape[1]
    values, value = own.forward(given.value), scales.mean(given.value)
    between = (1 + 1 / count) * values.var(axis=1, ddof=1)
    total = np.square(given.std_error * own.slope(given.value)).mean(axis=1) + between
    freedom = np.fmin((count - 1) * (total / between) ** 2, 1e12)
    found = _summary(value, np.sqrt(total), freedom, own, confidence)
    low, high = scales.clip(found["low"]), scales.clip(found["high"])
    if confidence >= _USUAL_LEVEL:
        # Each imputation's interval allows for few cases, which its standard error does not.
        low = np.fmin(low, np.median(given.low, axis=1))
        high = np.fmax(high, np.median(given.high, axis=1))
    is_known = ~np.isnan(found["std_error"]) & ~given.is_refused.any(axis=1)
    blank = np.where(is_known, 0, np.nan)
    return found | {"low": low + blank, "high": high + blank, "p_value": found["p_value"] + blank}


def random_effects(
    given: Given, scales: Scales, confidence: float, may_be_biased: Bools
) -> tuple[dict[str, Floats], Bools]:
    """The summary, and which sites it rests on. tau is REML's, and the error Hartung-Knapp's.

    The interval of a site that `may_be_biased` is wider than its standard error implies. That part
    may have the same sign at all sites, so it does not average out: its mean is "shared".
    """
    value, error = _off_the_edges(given, scales, confidence)
    y, variance = scales.forward(value), np.square(error * scales.slope(value))
    is_used = np.isfinite(y) & np.isfinite(variance) & (error >= NEGLIGIBLE)
    y = np.where(is_used, y, 0)
    variance = np.where(is_used, variance, np.inf)
    count = is_used.sum(1)
    between = _restricted_maximum(y, variance) + np.where(count > 1, 0, np.nan)
    weight, mean = _weighted(y, variance, between)
    scatter = (weight * (y - mean[:, None]) ** 2).sum(axis=1) / (count - 1)
    # Sites that agree exactly would leave an interval without width.
    of_mean = np.where(scatter > NEGLIGIBLE, scatter, 1) / weight.sum(axis=1)
    value = scales.back(mean)
    added = np.where(may_be_biased, _beyond_noise(given, scales, variance, confidence), 0)
    shared = (weight * added).sum(axis=1) / weight.sum(axis=1)
    found = _summary(value, np.sqrt(of_mean + shared**2), count - 1.0, scales, confidence)
    new = _summary(value, np.sqrt(of_mean + shared**2 + between), count - 2.0, scales, confidence)
    found["std_error"] = np.sqrt(of_mean) / scales.slope(value)
    found |= {"tau": np.sqrt(between), "new_low": new["low"], "new_high": new["high"]}
    return found | {"shared": shared}, is_used


def _beyond_noise(given: Given, scales: Scales, variance: Floats, confidence: float) -> Floats:
    """The error that each site's interval allows for, apart from its standard error."""
    reach = (scales.forward(given.high) - scales.forward(given.low)) / 2
    # The sites have the level asked for or the usual one: the higher, if all are that wide.
    lower, higher = sorted(map(normal_quantile, (confidence, _USUAL_LEVEL)))
    quantile = lower if (reach < 0.9 * higher * np.sqrt(variance)).any() else higher
    return np.nan_to_num(np.sqrt((reach / quantile) ** 2 - variance), posinf=0)


def as_wide_as_a_site(found: dict[str, Floats], given: Given, sites: Bools) -> dict[str, Floats]:
    """A bias that all sites share does not average out, but each site's interval allows for it."""
    sites = sites & (given.low == given.low)
    low, high = (np.where(sites, x, 0).sum(1) / sites.sum(1) for x in (given.low, given.high))
    middle = (sites.sum(axis=1, keepdims=True) - 1) // 2
    low = np.minimum(
        low, np.take_along_axis(np.sort(np.where(sites, given.low, np.inf)), middle, 1)[:, 0]
    )
    wider = {name: np.fmin(found[name], low) + 0 * found[name] for name in ("low", "new_low")}
    wider |= {name: np.fmax(found[name], high) + 0 * found[name] for name in ("high", "new_high")}
    return found | wider | {"p_value": np.where(low == low, np.nan, found["p_value"])}


def _summary(
    value: Floats, error: Floats, freedom: Floats, scales: Scales, confidence: float
) -> dict[str, Floats]:
    """`error` is on the scales. The p-value is against 0, and has a meaning on the plain scale."""
    from scipy.special import stdtr, stdtrit

    centre, reach = scales.forward(value), stdtrit(freedom, (1 + confidence) / 2) * error
    reach[reach < NEGLIGIBLE] = np.nan
    p_value = np.where(reach == reach, 2 * stdtr(freedom, -np.abs(value / error)), np.nan)
    p_value[np.abs(value) + error < NEGLIGIBLE] = 1
    return {
        "value": value,
        "std_error": error / scales.slope(value),
        "low": scales.back(centre - reach),
        "high": scales.back(centre + reach),
        "p_value": p_value,
    }


def _off_the_edges(given: Given, scales: Scales, confidence: float) -> tuple[Floats, Floats]:
    """A share of 0 or 1 gets half an outcome of each kind. Its Wilson interval gives its trials."""
    is_share = ~np.isin(scales.names, ["plain", "log"])[:, None]
    is_edge, width = is_share & np.isin(given.value, [0, 1]), given.high - given.low
    trials = normal_quantile(confidence) ** 2 * (1 / width - 1)
    share = (given.value * trials + 0.5) / (trials + 1)
    error = np.sqrt(share * (1 - share) / (trials + 1))
    return np.where(is_edge, share, given.value), np.where(is_edge, error, given.std_error)


def _weighted(y: Floats, variance: Floats, between: Floats) -> tuple[Floats, Floats]:
    weight = 1 / (variance + between[:, None])
    return weight, (weight * y).sum(axis=1) / weight.sum(axis=1)


def _restricted_maximum(y: Floats, variance: Floats) -> Floats:
    """The variance between sites. One with an infinite variance of its own plays no part."""

    def likelihood(between: Floats) -> Floats:
        weight, mean = _weighted(y, variance, between)
        terms = np.log(np.where(weight > 0, weight, 1)) - weight * (y - mean[:, None]) ** 2
        return np.asarray(terms.sum(axis=1) - np.log(weight.sum(axis=1)))

    def rises(between: Floats) -> Bools:
        weight, mean = _weighted(y, variance, between)
        total, squares = weight.sum(axis=1), (weight**2).sum(axis=1)
        return np.asarray(((weight * (y - mean[:, None])) ** 2).sum(1) > total - squares / total)

    used = np.where(variance < np.inf, y, np.nan)
    top = (np.fmax.reduce(used, axis=1) - np.fmin.reduce(used, axis=1)) ** 2
    best = np.argmax([likelihood(top * share) for share in _GRID], axis=0)
    low, high = (top * _GRID.take(best + k, mode="clip") for k in (-1, 1))
    for _ in range(50):
        middle = (low + high) / 2
        low, high = np.where(rises(middle), (middle, high), (low, middle))
    return np.where(rises(0 * top) | (best > 20), low, 0)
