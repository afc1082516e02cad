"""Wald intervals and tests."""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np

from survacc.errors import InputError
from survacc.inference.estimate import Estimate, Scale
from survacc.numerics.arrays import Bools, Floats
from survacc.numerics.threads import thread_map

# A standard error below this is the round-off of one that is 0.
NEGLIGIBLE = 1e-13
# Intervals take many passes over their numbers, which are quicker while those stay in the cache.
_PIECE = 1 << 15


def check_confidence(confidence: object) -> None:
    if confidence is not None and not (
        isinstance(confidence, float | np.floating | Fraction) and 0 < confidence < 1
    ):
        raise InputError(
            f"`confidence` must lie between 0 and 1, such as 0.95, or be None, got {confidence!r}."
        )


def add_interval(estimate: Estimate, confidence: float) -> None:
    """Give an estimate the interval that its standard error implies, if it has one."""
    if estimate.std_error is not None:
        error = _without_round_off(estimate.std_error)
        limits = wald_interval(estimate.value, error, confidence, estimate.measure.scale)
        set_interval(estimate, *limits, confidence)


def set_interval(estimate: Estimate, low: Floats, high: Floats, confidence: float) -> None:
    """Also make the uncertainty null wherever the estimate is, and test a difference."""
    assert estimate.std_error is not None
    value, measure = estimate.value, estimate.measure
    blank = 0 * value
    error = estimate.std_error = _without_round_off(estimate.std_error) + blank
    if estimate.is_distance:
        low = np.where(may_be_no_distance(value, error, confidence), low.clip(max=0), low)
    if measure.limits is not None:
        low, high = low.clip(*measure.limits), high.clip(*measure.limits)
    estimate.interval = low + blank, high + blank
    if measure.name == "difference":
        estimate.p_value = p_value(value, error)


def _without_round_off(std_error: Floats) -> Floats:
    return np.where(std_error < NEGLIGIBLE, 0.0, std_error)


def wald_interval(
    value: Floats, std_error: Floats, confidence: float, scale: Scale
) -> tuple[Floats, Floats]:
    """The interval that is symmetric on `scale`. At the scale's edge it is the value itself."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    if len(value) <= _PIECE:
        return _limits(value, z * std_error, scale)
    low, high = np.empty(len(value)), np.empty(len(value))

    def fill(start: int) -> None:
        part = slice(start, start + _PIECE)
        low[part], high[part] = _limits(value[part], z * std_error[part], scale)

    list(thread_map(fill, range(0, len(value), _PIECE), rows=len(value)))
    return low, high


def _limits(value: Floats, reach: Floats, scale: Scale) -> tuple[Floats, Floats]:
    if scale == "plain":
        return value - reach, value + reach
    with np.errstate(all="ignore"):
        if scale == "log":
            factor = np.exp(reach / value)
            low, high = value / factor, value * factor
        elif scale == "logit":
            rest = 1 - value
            factor = np.exp(reach / (value * rest))
            low, high = value / (value + rest * factor), value / (value + rest / factor)
        elif scale == "cloglog":
            hazard = -np.log1p(-value)
            factor = np.exp(reach / ((1 - value) * hazard))
            low, high = -np.expm1(-hazard / factor), -np.expm1(-hazard * factor)
        else:
            log = np.log(value)
            factor = np.exp(reach / (value * -log))
            low, high = np.exp(log * factor), np.exp(log / factor)
    at_edge = value <= 0 if scale == "log" else (value <= 0) | (value >= 1)
    is_point = (at_edge & (reach == reach)) | (reach == 0)
    return np.where(is_point, value, low), np.where(is_point, value, high)


def may_be_no_distance(value: Floats, std_error: Floats, confidence: float) -> Bools:
    """Whether noise in three fitted coefficients could explain a distance, by Scheffé's bound.

    Noise in any direction adds to a distance, so its usual intervals miss a true 0 far too often.
    """
    z = value / np.maximum(std_error, NEGLIGIBLE)
    chi_square_tail = p_value(value, std_error) + math.sqrt(2 / math.pi) * z * np.exp(-z * z / 2)
    is_plausible: Bools = chi_square_tail > 1 - confidence
    return is_plausible


def p_value(difference: Floats, std_error: Floats) -> Floats:
    """Two-sided, against no difference. Identical predictions give 1."""
    distance = np.abs(difference)
    z = np.where(distance < NEGLIGIBLE, 0.0, distance) / np.maximum(std_error, NEGLIGIBLE)
    # scipy.special takes longer to import than a first result may take in all.
    return np.fromiter(map(math.erfc, (z / math.sqrt(2)).tolist()), np.float64, len(z))
