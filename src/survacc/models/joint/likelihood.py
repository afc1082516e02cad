"""The log-likelihood of the joint model, and each subject's gradient of it.

    marker = m(t) + error,  m(t) = x(t) . fixed + z(t) . root v,  v standard normal
    log hazard(t) = spline(t) . baseline + w . hazard + association m(t)

The marker values, and the hazard at an event, are log-quadratic in v, so they combine with its
prior to a normal density in closed form. Only the chance of surviving is left to quadrature.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from survacc.models.joint.quadrature import Survival, integrate_survival
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.caching import cached


class Parameters(NamedTuple):
    fixed: Floats
    hazard: Floats
    association: Floats  # of shape ()
    baseline: Floats
    root: Floats  # the random effects have covariance root root'; a zero variance is no edge here
    log_sigma: Floats  # of shape ()

    def flat(self) -> Floats:
        return np.concatenate([np.ravel(part) for part in self])

    def with_values(self, flat: Floats) -> "Parameters":
        """Parameters of the same shapes."""
        pieces = np.split(flat, np.cumsum([part.size for part in self[:-1]]))
        return Parameters(*(new.reshape(old.shape) for new, old in zip(pieces, self, strict=True)))


def subject_sums(offsets: Ints, weight: Floats) -> csr_array:
    """The matrix that sums weight times value over each subject's rows."""
    shape = (len(offsets) - 1, len(weight))
    return csr_array((weight, np.arange(len(weight)), offsets), shape=shape)


@dataclass(frozen=True)
class Markers:
    """Measured values. Subject i owns the rows from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Ints
    y: Floats
    x: Floats
    z: Floats

    @cached
    def zz(self) -> Floats:
        return np.stack([subject_sums(self.offsets, term) @ self.z for term in self.z.T], axis=1)

    @cached
    def zx(self) -> Floats:
        return np.stack([subject_sums(self.offsets, term) @ self.x for term in self.z.T], axis=1)


@dataclass(frozen=True)
class Exposure:
    """The terms of the log hazard at the nodes that integrate it, and `w` per subject."""

    offsets: Ints
    log_weight: Floats
    x: Floats
    z: Floats
    spline: Floats
    w: Floats

    def level(self, p: Parameters) -> Floats:
        """The log of weight times hazard, where the random effects are 0."""
        return (
            self.log_weight
            + dot(self.spline, p.baseline)
            + dot(self.x, p.association * p.fixed)
            + np.repeat(dot(self.w, p.hazard), np.diff(self.offsets))
        )


class Events(NamedTuple):
    """The terms of the log hazard at each subject's event, and zeros for the censored."""

    happened: Floats
    x: Floats
    z: Floats
    spline: Floats


class Block(NamedTuple):
    """Some subjects, few enough for their arrays to stay in the cache."""

    markers: Markers
    exposure: Exposure
    events: Events


class Normal(NamedTuple):
    """Per subject, v = mean + spread u with u standard normal, and the density's total mass."""

    mean: Floats
    spread: Floats
    log_mass: Floats
    residual_products: tuple[Floats, Floats, Floats]  # of the residuals with x, z and themselves


def dot(matrix: Floats, vector: Floats) -> Floats:
    """Each row or matrix times its vector, or a shared one. BLAS would start threads of its own."""
    return np.einsum("...ij,...j->...i", matrix, vector)  # type: ignore[no-any-return]


def condition(p: Parameters, markers: Markers, tilt: Floats | float = 0.0) -> Normal:
    """The prior of v, times the density of the marker values, times exp(tilt . root v)."""
    precision = np.exp(-2 * p.log_sigma)
    residual = markers.y - dot(markers.x, p.fixed)
    sums = subject_sums(markers.offsets, residual)
    xr, zr, rr = sums @ markers.x, sums @ markers.z, sums @ residual
    factor = np.linalg.cholesky(np.eye(len(p.root)) + p.root.T @ markers.zz @ p.root * precision)
    spread = np.linalg.inv(factor).mT
    pull = dot(spread.mT, dot(p.root.T, zr * precision + tilt))
    log_mass = (
        ((pull**2).sum(axis=1) - rr * precision) / 2
        - np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        - np.diff(markers.offsets) * (p.log_sigma + np.log(2 * np.pi) / 2)
    )
    return Normal(dot(spread, pull), spread, log_mass, (xr, zr, rr))


def survive(p: Parameters, exposure: Exposure, v: Normal, depth: float) -> Survival:
    """The chance of getting through `exposure`, averaged over v."""
    effect = p.association * p.root
    return integrate_survival(
        exposure.offsets,
        exposure.level(p),
        exposure.z,
        dot(effect, v.mean),
        effect @ v.spread,
        depth,
    )


def log_likelihood(p: Parameters, block: Block, depth: float) -> tuple[Floats, Floats]:
    """Each subject's log-likelihood, and its gradient in the order of `Parameters.flat`.

    The gradient is the mean, over v given all the data, of the gradient with v known.
    """
    markers, exposure, events = block
    v = condition(p, markers, p.association * events.z)
    survival = survive(p, exposure, v, depth)
    value = (
        v.log_mass
        + survival.log_chance
        + dot(events.spline, p.baseline)
        + dot(events.x, p.association * p.fixed)
        + events.happened * dot(exposure.w, p.hazard)
    )

    expected = subject_sums(exposure.offsets, survival.hazard)
    expected_z = expected @ exposure.z
    excess_x = events.x - expected @ exposure.x
    excess_spline = events.spline - expected @ exposure.spline
    excess = excess_spline.sum(axis=1)  # B-splines add up to 1

    # Integration by parts gives the moments of u from those of the hazard.
    loading = p.association * p.root @ v.spread
    moved = -dot(v.spread, dot(loading.mT, expected_z))
    shrunk = loading.mT @ survival.moment
    square_u = np.eye(len(p.root)) - (shrunk + shrunk.mT) / 2
    mean = v.mean + moved
    square = _outer(mean, mean) - _outer(moved, moved) + v.spread @ square_u @ v.spread.mT
    excess_zv = _outer(events.z, mean) - _outer(expected_z, v.mean) - survival.moment @ v.spread.mT

    precision = np.exp(-2 * p.log_sigma)
    xr, zr, rr = v.residual_products
    effects = dot(p.root, mean)
    explained = markers.zz @ p.root @ square
    squares = rr - 2 * (zr * effects).sum(axis=1) + (explained * p.root).sum(axis=(1, 2))
    gradient = Parameters(
        fixed=(xr - dot(markers.zx.mT, effects)) * precision + p.association * excess_x,
        hazard=exposure.w * excess[:, None],
        association=dot(excess_x, p.fixed) + (excess_zv * p.root).sum(axis=(1, 2)),
        baseline=excess_spline,
        root=(_outer(zr, mean) - explained) * precision + p.association * excess_zv,
        log_sigma=squares * precision - np.diff(markers.offsets),
    )
    return value, np.hstack([part.reshape(len(value), -1) for part in gradient])


def _outer(left: Floats, right: Floats) -> Floats:
    return left[:, :, None] * right[:, None, :]
