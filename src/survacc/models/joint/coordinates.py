"""Coordinates for the search, in which no unit or origin of the user's columns matters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from survacc.errors import FitError
from survacc.models.joint.likelihood import Parameters
from survacc.models.joint.terms import Subjects, Terms
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.linear_algebra import dot

# Spline coefficients at the ends of follow-up, where events are few, move a long way.
_BASELINE_UNIT = 10.0


@dataclass(frozen=True)
class Coordinates:
    """parameters = origin + axes point. The origin is least squares, with a constant hazard."""

    origin: Parameters
    axes: Floats
    names: list[str]  # of each axis, for messages
    parts: list[str]  # the field of `Parameters` that each axis belongs to

    def parameters(self, point: Floats) -> Parameters:
        return self.origin.with_values(self.origin.flat() + self.axes @ point)

    def of(self, *parts: str) -> Ints:
        return np.flatnonzero(np.isin(self.parts, parts))

    def name_of(self, direction: Floats) -> str:
        """The parameter that moves most in a direction."""
        return self.names[int(np.abs(direction).argmax())]


def choose_coordinates(terms: Terms, subjects: Subjects) -> Coordinates:
    """Make each formula's terms orthonormal, and measure the marker in its residual SD."""
    markers, w = terms.markers(subjects), terms.hazard.matrix(subjects.covariates)
    to_x = _orthonormalise(markers.x, terms.fixed.terms, "marker")
    to_z = _orthonormalise(markers.z, terms.random.terms, "random")
    _check_variances(to_z.T @ markers.zz @ to_z, len(markers.y), terms.random.terms)
    with_ones = np.column_stack([np.ones(len(w)), w])
    to_w = _orthonormalise(with_ones, ["Intercept", *terms.hazard.terms], "hazard")
    fixed = to_x @ to_x.T @ dot(markers.x.T, markers.y) / len(markers.y)
    unit = np.sqrt(np.mean((markers.y - dot(markers.x, fixed)) ** 2))
    if not unit > 1e-10 * np.abs(markers.y).max():
        raise FitError(
            "The marker is constant, or the terms of `marker` give it exactly, so it says nothing "
            "of a subject. Check the left side of the formula."
        )

    q, ones = len(to_z), np.ones(terms.baseline.size)
    origin = Parameters(
        fixed=fixed,
        hazard=np.zeros(w.shape[1]),
        association=np.array(0.0),
        baseline=ones * np.log(subjects.event.sum() / subjects.time.sum()),
        root=np.zeros((q, q)),
        log_sigma=np.array(np.log(unit)),
    )
    zero = origin.with_values(np.zeros_like(origin.flat()))
    axes, names, parts = [], [], []

    def add(name: str, part: str, move: Floats, level: float = 0.0) -> None:
        """`level` moves the baseline too, to keep the hazard of an average subject the same."""
        axes.append(zero._replace(baseline=ones * level)._replace(**{part: move}).flat())
        names.append(name)
        parts.append(part)

    for term, move in zip(terms.fixed.terms, to_x.T, strict=True):
        add(f"the marker term `{term}`", "fixed", move * unit)
    for term, move in zip(terms.hazard.terms, to_w.T[1:], strict=True):
        add(f"the hazard term `{term}`", "hazard", move[1:], move[0])
    add("the association", "association", np.array(1 / unit), -markers.y.mean() / unit)
    for move in np.eye(len(ones)):
        add("the baseline hazard", "baseline", move * _BASELINE_UNIT)
    for i, j in zip(*np.tril_indices(q), strict=True):
        name = f"the variance of the random effect `{terms.random.terms[i]}`"
        add(name, "root", np.outer(to_z[:, i], np.eye(q)[j]) * unit)
    add("the residual variance", "log_sigma", np.array(1.0))
    return Coordinates(origin, np.column_stack(axes), names, parts)


def _check_variances(zz: Floats, n_values: int, effects: Sequence[str]) -> None:
    """The marker values have covariance Z D Z' + variance I. No two D may give the same."""
    q = len(effects)
    rows, columns = np.tril_indices(q)
    cells = np.eye(q)[rows, :, None] * np.eye(q)[columns, None, :]
    cells = cells + cells.mT
    products = np.einsum("ajk,klmj,blm->ab", cells, np.einsum("ikl,imj->klmj", zz, zz), cells)
    traces = np.einsum("ajk,jk->a", cells, zz.sum(axis=0))
    gram = np.block([[products, traces[:, None]], [traces, n_values]])
    sizes = np.linalg.eigvalsh(gram)
    if sizes[0] < 1e-12 * sizes[-1]:
        raise FitError(
            f"The variances of the random effects ({', '.join(effects)}) and of the error cannot "
            "be told apart: subjects have too few distinct visit times, or a term of `random` "
            "never changes within a subject. Use fewer terms in `random`."
        )


def _orthonormalise(matrix: Floats, terms: Sequence[str], argument: str) -> Floats:
    """The upper triangle T for which matrix T has orthogonal columns of mean square 1."""
    root = np.zeros((len(terms), len(terms)))
    root[: len(matrix)] = np.linalg.qr(matrix, mode="r")
    for term, left, size in zip(terms, root.diagonal(), np.linalg.norm(root, axis=0), strict=True):
        if not abs(left) > 1e-7 * size:
            among = "" if argument == "hazard" else " in the rows that hold a marker value"
            raise FitError(
                f"The term `{term}` of `{argument}` is constant, or a combination of the terms "
                f"before it{among}, so its effect cannot be estimated. Remove it."
            )
    triangle: Floats = np.linalg.inv(root) * np.sign(root.diagonal()) * np.sqrt(len(matrix))
    return triangle
