"""The transforms that learn from training data: patsy's, with the same arguments and values.

patsy's own keep private state that does not pickle, refuse new values outside the knots of `bs`,
and go through BLAS, which can give equal rows unequal last bits and so break a tie. Here a
transform learns a dict of arrays, and every row is computed alike.
"""

from collections.abc import Callable
from functools import partial, reduce
from math import factorial
from typing import Any, TypeAlias

import numpy as np
import scipy  # which loads a submodule on its first use

from survacc.models.formulas.parsing import check_term_count
from survacc.numerics.arrays import Floats

State: TypeAlias = dict[str, Any]


def apply(state: State, *values: Floats) -> Floats:
    """Transform new values as the training values were."""
    result: Floats
    if state["kind"] == "linear":
        result = (values[0] - state["shift"]) / state["scale"]
    elif state["kind"] == "spline":
        extrapolate: Any = "periodic" if state["periodic"] else True
        result = scipy.interpolate.PPoly(state["pieces"], state["breaks"], extrapolate)(
            values[0].ravel()
        )
    else:
        result = _row_products(values)
        if state["rotation"] is not None:
            parts = (np.outer(x, row) for x, row in zip(result.T, state["rotation"], strict=True))
            result = reduce(np.add, parts)
    return result


def _standardize(
    count: Floats | None, x: Floats, center: bool = True, rescale: bool = True, ddof: int = 0
) -> State:
    mean, n = np.average(x, 0, count), len(x) if count is None else count.sum()
    scale = np.sqrt(np.average((x - mean) ** 2, 0, count) * n / (n - ddof)) if rescale else 1.0
    return {"kind": "linear", "shift": mean if center else 0.0, "scale": scale}


def _b_spline(
    count: Floats | None,
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> State:
    """Beyond the outer knots the end polynomials go on, as in R's `bs`."""
    size = None if df is None else df - degree - include_intercept
    lower, upper = _bounds(x, lower_bound, upper_bound)
    inner = _inner_knots(x.ravel(), count, size, knots, lower, upper)
    padded = np.concatenate([[lower] * (degree + 1), inner, [upper] * (degree + 1)])
    columns = np.eye(len(inner) + degree + 1)[:, 0 if include_intercept else 1 :]
    basis = scipy.interpolate.BSpline(padded, columns, degree)
    breaks = np.unique(padded)
    pieces = [basis(breaks[:-1], nu=power) / factorial(power) for power in range(degree, -1, -1)]
    return {"kind": "spline", "breaks": breaks, "pieces": np.array(pieces), "periodic": False}


def _cubic_spline(
    periodic: bool,
    count: Floats | None,
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
) -> State:
    """Column j is the natural (or periodic) cubic spline that is 1 at knot j and 0 at the rest."""
    x = x.ravel()
    lower, upper = _bounds(x, lower_bound, upper_bound)
    constrained = 0 if constraints is None else len(np.atleast_2d(constraints))
    size = None if df is None else df - 2 + constrained + periodic
    inside = np.unique(x[(lower <= x) & (x <= upper)])
    breaks = np.concatenate(
        [[lower], _inner_knots(inside, None, size, knots, lower, upper), [upper]]
    )
    if np.any(np.diff(breaks) <= 0):
        raise ValueError("its knots are not distinct, so ask for fewer")
    at_knots = np.eye(len(breaks) - periodic)
    if periodic:
        pieces = scipy.interpolate.CubicSpline(
            breaks, np.vstack([at_knots, at_knots[0]]), bc_type="periodic"
        ).c
    else:
        basis = scipy.interpolate.CubicSpline(breaks, at_knots, bc_type="natural")
        ends = np.array([lower - (upper - lower), upper])
        slopes = basis([lower, upper], nu=1)
        lines = np.zeros((4, 2, len(breaks)))
        lines[2] = slopes
        lines[3] = at_knots[0] - (upper - lower) * slopes[0], at_knots[-1]
        pieces = np.concatenate([lines[:, :1], basis.c, lines[:, 1:]], axis=1)
        breaks = np.concatenate([ends[:1], breaks, [upper + (upper - lower)]])
    state: State = {"kind": "spline", "breaks": breaks, "pieces": pieces, "periodic": periodic}
    if constraints is not None:
        state["pieces"] = pieces @ _rotation(constraints, lambda: apply(state, x), count)
    return state


def _tensor_product(count: Floats | None, *bases: Floats, constraints: Any = None) -> State:
    check_term_count(int(np.prod([basis[0].size for basis in bases])), "`te`")
    rotation = (
        None if constraints is None else _rotation(constraints, lambda: _row_products(bases), count)
    )
    return {"kind": "tensor", "rotation": rotation}


def _row_products(bases: tuple[Floats, ...]) -> Floats:
    rows = len(bases[0])
    product = np.ones((rows, 1))
    for basis in bases:
        product = (product[:, :, None] * basis.reshape(rows, 1, -1)).reshape(rows, -1)
    return product


def _rotation(constraints: Any, free_basis: Callable[[], Floats], count: Floats | None) -> Floats:
    """An orthonormal basis of the coefficients that meet the constraints."""
    if isinstance(constraints, str):
        if constraints != "center":
            raise ValueError(f"`constraints` must be 'center' or an array, got {constraints!r}")
        constraints = [np.average(column, weights=count) for column in free_basis().T]
    rows = np.atleast_2d(np.asarray(constraints, dtype=np.float64))
    return np.asarray(np.linalg.qr(rows.T, mode="complete").Q[:, len(rows) :], dtype=np.float64)


def _bounds(x: Floats, lower: float | None, upper: float | None) -> tuple[float, float]:
    if x.size != len(x):
        raise ValueError("a spline takes one column")
    lower = float(x.min() if lower is None else lower)
    upper = float(x.max() if upper is None else upper)
    if not lower < upper:
        raise ValueError(f"a spline needs a range of values, and has {lower:g} to {upper:g}")
    return lower, upper


def _inner_knots(
    values: Floats, count: Floats | None, size: int | None, given: Any, lower: float, upper: float
) -> Floats:
    """The knots given, or `size` evenly spaced quantiles."""
    if given is not None:
        knots = np.sort(np.asarray(given, dtype=np.float64), axis=None)
        if size not in (None, len(knots)):
            raise ValueError(f"`df` implies {size} inner knots, and {len(knots)} were given")
    elif size is None:
        raise ValueError("a spline needs `df` or `knots`")
    elif size < 0:
        raise ValueError(f"`df` must be larger by at least {-size}")
    else:
        check_term_count(size, "The spline")
        knots = _quantiles(values, count, np.linspace(0, 1, size + 2)[1:-1])
    if np.any((knots < lower) | (knots > upper)):
        raise ValueError(f"its knots must lie between its bounds, {lower:g} and {upper:g}")
    return knots


def _quantiles(values: Floats, count: Floats | None, shares: Floats) -> Floats:
    """numpy's, as if each value were there `count` times."""
    if count is None:
        return np.quantile(values, shares)
    order = np.argsort(values)
    ends = count[order].cumsum()
    place = shares * (ends[-1] - 1)
    below, above = values[order[ends.searchsorted([np.floor(place), np.ceil(place)], "right")]]
    return below + place % 1 * (above - below)  # type: ignore[no-any-return]


# Each takes how many rows each row stands for, or None, and then the arguments that were written.
LEARNERS: dict[str, Callable[..., State]] = {
    "center": partial(_standardize, rescale=False),
    "standardize": _standardize,
    "scale": _standardize,
    "bs": _b_spline,
    "cr": partial(_cubic_spline, False),
    "cc": partial(_cubic_spline, True),
    "te": _tensor_product,
}
