"""The cohort with a repeated marker of Baart, Boersma and Rizopoulos (2019).

The true marker is m(t) = 1 + 0.1 group + 0.3 t + 0.1 t² + b0 + b1 t + b2 t², and the hazard is
2 t exp(intercept - 2 group + m(t)).
"""

from functools import cache

import numpy as np
import polars as pl

from survacc.errors import InputError
from survacc.numerics.arrays import Floats

_TREND = np.array([1.0, 0.3, 0.1])
_RANDOM_SD = np.array([0.99, 0.99, 0.07])
_GROUP_ON_MARKER = 0.1
_GROUP_ON_HAZARD = -2.0
_LATER_VISITS = 24
_LAST_VISIT = 15.0
_LAST_CENSORING = 6.4
_NODES = 32


def joint_cohort(
    n: int,
    *,
    intercept: float = -7.5,
    subcohort: float = 1 / 3,
    seed: int | np.random.SeedSequence | np.random.Generator = 0,
) -> pl.DataFrame:
    """Draw a cohort whose hazard follows the current value of a repeatedly measured marker.

    Each subject has a first visit at time 0, and 24 more are scheduled uniformly before time 15.
    Those within follow-up take place, and measure the marker with standard normal error.
    Censoring is uniform on (0, 6.4).

    Parameters
    ----------
    n
        The number of subjects.
    intercept
        The constant of the log hazard. -7.5 gives 21% events and -13 gives 5%;
        `joint_intercept` finds it for any other share.
    subcohort
        The share of subjects drawn at random into the subcohort.
    seed
        Seeds the draws.

    Returns
    -------
    DataFrame
        One row per visit: `id`, `year` (of the visit), `y` (the measured marker), `group`, `time`,
        `event` and `subcohort`. Every marker is given; set to null those that a design would not
        have.

    Examples
    --------
    >>> import survacc
    >>> visits = survacc.simulate.joint_cohort(300)
    >>> visits.unique("id")["subcohort"].sum()
    100
    """
    if not isinstance(n, int | np.integer) or n < 0:
        raise InputError(f"`n` must be a whole number of at least 0, got {n!r}.")
    if not 0 <= subcohort <= 1:
        raise InputError(f"`subcohort` must be a share between 0 and 1, got {subcohort!r}.")
    if not np.isfinite(intercept):
        raise InputError(f"`intercept` must be a finite number, got {intercept!r}.")
    rng = np.random.default_rng(seed)
    group = np.arange(n) % 2
    trend = _TREND + rng.standard_normal((n, 3)) * _RANDOM_SD
    trend[:, 0] += _GROUP_ON_MARKER * group

    # The event comes when the cumulative hazard reaches a unit exponential.
    threshold = rng.standard_exponential(n) / np.exp(intercept + _GROUP_ON_HAZARD * group)
    time = rng.uniform(0, _LAST_CENSORING, n)
    event = _cumulative_hazard(trend, time) > threshold
    low, high = np.zeros(event.sum()), time[event]
    for _ in range(45):
        middle = (low + high) / 2
        reached = _cumulative_hazard(trend[event], middle) > threshold[event]
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    time[event] = high

    schedule = np.pad(np.sort(rng.uniform(0, _LAST_VISIT, (n, _LATER_VISITS))), ((0, 0), (1, 0)))
    measured = _polynomial(trend, schedule) + rng.standard_normal(schedule.shape)
    sampled = rng.permutation(n) < round(n * subcohort)
    attended = schedule <= time[:, None]
    subject = np.nonzero(attended)[0]
    return pl.DataFrame(
        {
            "id": subject + 1,
            "year": schedule[attended],
            "y": measured[attended],
            "group": group[subject],
            "time": time[subject],
            "event": event[subject],
            "subcohort": sampled[subject],
        }
    )


def joint_intercept(event_share: float) -> float:
    """The `intercept` at which this share of `joint_cohort` is expected to have the event.

    Parameters
    ----------
    event_share
        A share between 0 and 1.

    Examples
    --------
    >>> import survacc
    >>> round(survacc.simulate.joint_intercept(0.25), 1)
    -6.8
    """
    from scipy.optimize import brentq

    from survacc.models.joint.quadrature import integrate_survival

    if not 0.001 <= event_share <= 0.99:
        raise InputError(f"`event_share` must lie between 0.001 and 0.99, got {event_share!r}.")
    (censoring,), (density,) = _gauss_legendre(np.array([_LAST_CENSORING]))
    times, weights = _gauss_legendre(np.tile(censoring, 2))
    group = np.repeat([0, 1], _NODES)[:, None]
    level = np.log(2 * times * weights) + (_GROUP_ON_MARKER + _GROUP_ON_HAZARD) * group
    offsets, powers = np.arange(len(times) + 1) * _NODES, times.reshape(-1, 1) ** np.arange(3)
    shift = np.tile(_TREND, (len(times), 1))
    loading = np.tile(np.diag(_RANDOM_SD), (len(times), 1, 1))

    def excess(intercept: float) -> float:
        survival = integrate_survival(
            offsets, level.ravel() + intercept, powers, shift, loading, 14
        )
        risks = -np.expm1(survival.log_chance)
        return float(np.average(risks, weights=np.tile(density, 2))) - event_share

    return brentq(excess, -40, 15, xtol=1e-8)


def true_joint_coefficients() -> pl.DataFrame:
    """The parameters of `joint_cohort`, as `part`, `term` and `truth`.

    The rows are those of the `.coefficients` of a `joint_model` with
    `marker="y ~ group + year + I(year**2)"`, `random="year + I(year**2)"` and `hazard="group"`.
    """
    effects = ["Intercept", "year", "I(year ** 2)"]
    rows = [
        ("marker", "Intercept", _TREND[0]),
        ("marker", "group", _GROUP_ON_MARKER),
        *(("marker", term, value) for term, value in zip(effects[1:], _TREND[1:], strict=True)),
        ("hazard", "group", _GROUP_ON_HAZARD),
        ("association", "association", 1.0),
        *(
            ("variance", f"var({term})", sd**2)
            for term, sd in zip(effects, _RANDOM_SD, strict=True)
        ),
        *(
            ("variance", f"cov({effects[i]}, {effects[j]})", 0.0)
            for i, j in [(0, 1), (0, 2), (1, 2)]
        ),
        ("variance", "var(residual)", 1.0),
    ]
    return pl.DataFrame(rows, schema=["part", "term", "truth"], orient="row")


def _polynomial(trend: Floats, times: Floats) -> Floats:
    return trend[:, :1] + times * (trend[:, 1:2] + times * trend[:, 2:])


def _gauss_legendre(until: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights from 0 to each time."""
    x, w = _rule()
    return np.outer(until, (x + 1) / 2), np.outer(until, w / 2)


@cache
def _rule() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(_NODES)


def _cumulative_hazard(trend: Floats, until: Floats) -> Floats:
    """The integral of 2 t exp(m(t))."""
    times, weights = _gauss_legendre(until)
    return np.asarray((2 * times * weights * np.exp(_polynomial(trend, times))).sum(axis=1))
