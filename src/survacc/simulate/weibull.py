"""The Weibull cohort of Jin and Leroux (2025), and the true accuracy of its true model.

Three standard normal covariates give score = x1 - x2 + 0.25 x3, and S(t) = exp(-2 exp(score) t²).
"""

from collections.abc import Callable
from functools import cache
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from survacc.data.columns import Column, column
from survacc.errors import InputError
from survacc.numerics.arrays import Floats

Censoring: TypeAlias = Literal["two_point", "uniform", "exponential"]
Contamination: TypeAlias = Literal["shift", "spread"]

COEFFICIENTS = {"x1": 1.0, "x2": -1.0, "x3": 0.25}
_BASE_RATE = 2.0
_CONTAMINATED_SHARE = 0.1


def weibull_cohort(
    n: int,
    *,
    censoring: Censoring | None = "two_point",
    noise: int = 0,
    contamination: Contamination | None = None,
    seed: int | np.random.SeedSequence | np.random.Generator = 0,
) -> pl.DataFrame:
    """Draw a cohort whose hazards are proportional to exp(x1 - x2 + 0.25 x3).

    One seed gives the same subjects under every censoring, noise and contamination, so variants
    can be compared in pairs.

    Parameters
    ----------
    n
        The number of subjects.
    censoring
        `"two_point"` censors at 0.5 or 1 with equal chance, `"uniform"` on (0, 1) and
        `"exponential"` at rate 2. `None` censors no one.
    noise
        The number of further standard normal covariates, `z1`, `z2`, ..., that have no effect.
    contamination
        Replaces every covariate of a random tenth of the subjects, and leaves their outcomes.
        `"shift"` draws from a normal of mean 5, and `"spread"` from one of standard deviation 5.
    seed
        Seeds the draws.

    Returns
    -------
    DataFrame
        The columns `time`, `event`, `score` (the one that gave the outcome) and the covariates.

    Examples
    --------
    >>> import survacc
    >>> survacc.simulate.weibull_cohort(250, noise=2).columns
    ['time', 'event', 'score', 'x1', 'x2', 'x3', 'z1', 'z2']
    """
    _check_count("n", n)
    _check_count("noise", noise)
    _check_variant("censoring", censoring, get_args(Censoring))
    _check_variant("contamination", contamination, get_args(Contamination))
    subjects, follow_up, outliers = np.random.default_rng(seed).spawn(3)

    unit_exponential = subjects.standard_exponential(n)
    names = [*COEFFICIENTS, *(f"z{number + 1}" for number in range(noise))]
    covariates = subjects.standard_normal((len(names), n))
    score = np.einsum("j,jn->n", list(COEFFICIENTS.values()), covariates[: len(COEFFICIENTS)])
    event_time = np.sqrt(unit_exponential / _rate(score))
    censoring_time = _censoring_times(censoring, n, follow_up)

    if contamination is not None:
        rows = outliers.choice(n, round(_CONTAMINATED_SHARE * n), replace=False)
        draws = outliers.standard_normal((len(names), rows.size))
        covariates[:, rows] = draws + 5 if contamination == "shift" else draws * 5

    return pl.DataFrame(
        {
            "time": np.minimum(event_time, censoring_time),
            "event": event_time <= censoring_time,
            "score": score,
            **dict(zip(names, covariates, strict=True)),
        }
    )


def weibull_survival(score: Column = "score") -> Callable[[pl.Expr], pl.Expr]:
    """The cohort's true survival curve, for `survival=`; or that of another log hazard ratio.

    Parameters
    ----------
    score
        The log hazard ratio: a column or an expression.
    """
    rate = _BASE_RATE * column(score, "score").cast(pl.Float64).exp()
    return lambda time: (-rate * time**2).exp()


def true_incident_auc(time: float) -> float:
    """The chance that one who has the event at `time` outscores one who is event-free after it.

    Parameters
    ----------
    time
        A time in the follow-up of `weibull_cohort`.

    Examples
    --------
    >>> import survacc
    >>> round(survacc.simulate.true_incident_auc(0.5), 5)
    0.76133
    """
    _check_time("time", time)
    return _share_ranked_right(lambda case, control: case * np.exp(-(case + control) * time**2))


def true_concordance(horizon: float = 1.0) -> float:
    """The chance that the first of two to have the event scores higher, if it is by `horizon`.

    Parameters
    ----------
    horizon
        A time in the follow-up of `weibull_cohort`.
    """
    _check_time("horizon", horizon)
    return _share_ranked_right(
        lambda case, control: -np.expm1(-(case + control) * horizon**2) * case / (case + control)
    )


def true_auc(horizon: float) -> float:
    """The chance that one who has the event by `horizon` outscores one who does not.

    Parameters
    ----------
    horizon
        A time in the follow-up of `weibull_cohort`.
    """
    _check_time("horizon", horizon)
    return _share_ranked_right(
        lambda case, control: -np.expm1(-case * horizon**2) * np.exp(-control * horizon**2)
    )


def true_brier_score(horizon: float) -> float:
    """The Brier score of the true risks by `horizon`: the mean of S (1 - S).

    Parameters
    ----------
    horizon
        A time in the follow-up of `weibull_cohort`.
    """
    _check_time("horizon", horizon)
    score, mass = _half_normal_rule()
    survival = np.exp(-_rate(np.stack([-score, score])) * horizon**2)
    return float(np.sum(mass * survival * (1 - survival)) / 2)


def _rate(score: Floats) -> Floats:
    return _BASE_RATE * np.exp(score)


def _censoring_times(censoring: Censoring | None, n: int, rng: np.random.Generator) -> Floats:
    if censoring == "two_point":
        return rng.choice([0.5, 1.0], n)
    if censoring == "uniform":
        return rng.random(n)
    if censoring == "exponential":
        return rng.exponential(1 / 2, n)
    return np.full(n, np.inf)


@cache
def _half_normal_rule() -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes, out to ten standard deviations, and masses for a score's size."""
    nodes, weights = np.polynomial.legendre.leggauss(120)
    standard = 5 * (nodes + 1)
    mass = weights * np.exp(-(standard**2) / 2)
    return standard * np.linalg.norm(list(COEFFICIENTS.values())), mass / mass.sum()


def _share_ranked_right(pair_weight: Callable[[Floats, Floats], Floats]) -> float:
    """Of `pair_weight(case's rate, control's rate)`, the share in which the case scores higher."""
    # The sum and the difference of two scores are independent normals. In those coordinates the
    # ranking changes only at the edge of the grid, so the integrand is smooth.
    size, mass = _half_normal_rule()
    centre = np.concatenate([-size, size])[:, None] / np.sqrt(2)
    higher, lower = _rate(centre + size / np.sqrt(2)), _rate(centre - size / np.sqrt(2))
    pair_mass = np.outer(np.tile(mass, 2), mass)
    right = np.sum(pair_mass * pair_weight(higher, lower))
    wrong = np.sum(pair_mass * pair_weight(lower, higher))
    return float(right / (right + wrong))


def _check_count(argument: str, given: object) -> None:
    if not isinstance(given, int | np.integer) or given < 0:
        raise InputError(f"`{argument}` must be a whole number of at least 0, got {given!r}.")


def _check_variant(argument: str, given: object, allowed: tuple[str, ...]) -> None:
    if given is not None and given not in allowed:
        raise InputError(f"`{argument}` must be None or one of {allowed}, got {given!r}.")


def _check_time(argument: str, given: float) -> None:
    if not given > 0:
        raise InputError(f"`{argument}` must be a positive time, got {given!r}.")
