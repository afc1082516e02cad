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
from survacc.numerics.linear_algebra import dot


class Parameters(NamedTuple):
    fixed: Floats
    hazard: Floats
    association: Floats  # of shape ()
    baseline: Floats
    root: Floats  # the random effects have covariance root root', which may be singular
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


class Nodes(NamedTuple):
    """The terms of the log hazard at some times of each subject, and `w` per subject."""

    offsets: Ints
    log_weight: Floats
    x: Floats
    z: Floats
    spline: Floats
    w: Floats

    def level(self, p: Parameters) -> Floats:
        """The log of weight times hazard, where the random effects are 0."""
        linear = (
            self.log_weight + dot(self.spline, p.baseline) + dot(self.x, p.association * p.fixed)
        )
        return linear + np.repeat(dot(self.w, p.hazard), np.diff(self.offsets))


class Block(NamedTuple):
    """Some subjects, few enough for their arrays to stay in the cache."""

    markers: Markers
    follow_up: Nodes  # which integrate the hazard
    events: Nodes


class Normal(NamedTuple):
    """Per subject, v = mean + scale u with u standard normal, and the density's total mass."""

    mean: Floats
    scale: Floats
    log_mass: Floats
    residual_products: tuple[Floats, Floats, Floats]  # of the residuals with x, z and themselves


def condition(p: Parameters, markers: Markers, slope: Floats | float = 0.0) -> Normal:
    """The prior of v, times the density of the marker values, times exp(slope . root v)."""
    precision = np.exp(-2 * p.log_sigma)
    residual = markers.y - dot(markers.x, p.fixed)
    sums = subject_sums(markers.offsets, residual)
    xr, zr, rr = sums @ markers.x, sums @ markers.z, sums @ residual
    factor = np.linalg.cholesky(np.eye(len(p.root)) + p.root.T @ markers.zz @ p.root * precision)
    scale = np.linalg.inv(factor).mT
    pull = dot(scale.mT, dot(p.root.T, zr * precision + slope))
    log_mass = (
        ((pull**2).sum(axis=1) - rr * precision) / 2
        - np.log(np.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        - np.diff(markers.offsets) * (p.log_sigma + np.log(2 * np.pi) / 2)
    )
    return Normal(dot(scale, pull), scale, log_mass, (xr, zr, rr))


def survive(p: Parameters, follow_up: Nodes, v: Normal, depth: float) -> Survival:
    """The chance of no event during `follow_up`, averaged over v."""
    effect = p.association * p.root
    shift, loading = dot(effect, v.mean), effect @ v.scale
    return integrate_survival(
        follow_up.offsets, follow_up.level(p), follow_up.z, shift, loading, depth
    )


def log_likelihood(p: Parameters, block: Block, depth: float) -> tuple[Floats, Floats]:
    """Each subject's log-likelihood, and its gradient in the order of `Parameters.flat`.

    The gradient is the mean, over v given all the data, of the gradient with v known.
    """
    markers, follow_up, events = block
    observed = subject_sums(events.offsets, np.ones(len(events.x)))
    observed_z = observed @ events.z
    v = condition(p, markers, p.association * observed_z)
    survival = survive(p, follow_up, v, depth)
    value = v.log_mass + survival.log_chance + observed @ events.level(p)

    expected = subject_sums(follow_up.offsets, survival.hazard)
    expected_z = expected @ follow_up.z
    excess_x = observed @ events.x - expected @ follow_up.x
    excess_spline = observed @ events.spline - expected @ follow_up.spline
    excess = excess_spline.sum(axis=1)  # B-splines add up to 1

    # Integration by parts gives the moments of u from those of the hazard.
    loading = p.association * p.root @ v.scale
    moved = -dot(v.scale, dot(loading.mT, expected_z))
    shrunk = loading.mT @ survival.moment
    square_u = np.eye(len(p.root)) - (shrunk + shrunk.mT) / 2
    mean = v.mean + moved
    square = _outer(mean, mean) - _outer(moved, moved) + v.scale @ square_u @ v.scale.mT
    excess_zv = _outer(observed_z, mean) - _outer(expected_z, v.mean) - survival.moment @ v.scale.mT

    precision = np.exp(-2 * p.log_sigma)
    xr, zr, rr = v.residual_products
    effects = dot(p.root, mean)
    explained = markers.zz @ p.root @ square
    squares = rr - 2 * (zr * effects).sum(axis=1) + (explained * p.root).sum(axis=(1, 2))
    gradient = Parameters(
        fixed=(xr - dot(markers.zx.mT, effects)) * precision + p.association * excess_x,
        hazard=follow_up.w * excess[:, None],
        association=dot(excess_x, p.fixed) + (excess_zv * p.root).sum(axis=(1, 2)),
        baseline=excess_spline,
        root=(_outer(zr, mean) - explained) * precision + p.association * excess_zv,
        log_sigma=squares * precision - np.diff(markers.offsets),
    )
    return value, np.hstack([part.reshape(len(value), -1) for part in gradient])


def _outer(left: Floats, right: Floats) -> Floats:
    return left[:, :, None] * right[:, None, :]
