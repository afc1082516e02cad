"""Maximum likelihood in three stages: the marker alone, the hazard given it, then both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from survacc.errors import FitError
from survacc.inference.progress import progress_bar
from survacc.models.joint.coordinates import Coordinates, choose_coordinates
from survacc.models.joint.likelihood import (
    Block,
    Markers,
    Nodes,
    Parameters,
    condition,
    log_likelihood,
)
from survacc.models.joint.search import climb, maximise
from survacc.models.joint.terms import Subjects, Terms
from survacc.numerics.arrays import Floats
from survacc.numerics.linear_algebra import cross_products, dot
from survacc.numerics.threads import thread_map

# Ever finer quadrature: the parts of a time panel, and -log of the error over the random effects.
_ACCURACY = ((1, 10.0), (2, 14.0), (4, 18.0), (16, 22.0))
# If a finer rule moves the estimates by fewer standard errors, one Newton step corrects them.
_SMALL_SHIFT = 0.2


class Fit(NamedTuple):
    parameters: Parameters
    covariance: Floats  # of `parameters.flat()`
    log_likelihood: float
    rank: int  # of the random effects' covariance
    splits: int  # of a time panel, which proved fine enough


@dataclass(frozen=True)
class _Likelihood:
    """The log-likelihood of all subjects, as a function of the search's coordinates."""

    blocks: list[Block]
    coordinates: Coordinates
    splits: int
    depth: float
    tick: Callable[[], object]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        value, scores = self._by_subject(point)
        return value, scores.sum(axis=0) @ self.coordinates.axes

    def guess_information(self, point: Floats) -> Floats:
        """The sum of the outer products of the subjects' gradients, made positive definite."""
        scores = dot(self.coordinates.axes.T, self._by_subject(point)[1]).T.copy()
        return cross_products(scores, np.ones(scores.shape[1])) + np.eye(len(point))

    @np.errstate(all="ignore")  # a step that overflows is taken back
    def _by_subject(self, point: Floats) -> tuple[float, Floats]:
        evaluate = partial(log_likelihood, self.coordinates.parameters(point), depth=self.depth)
        nodes = sum(len(block.follow_up.x) for block in self.blocks)
        self.tick()
        try:
            values, scores = zip(*thread_map(evaluate, self.blocks, rows=nodes), strict=True)
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros((1, len(self.coordinates.axes)))
        return float(np.concatenate(values).sum()), np.concatenate(scores)


def fit(terms: Terms, subjects: Subjects) -> Fit:
    """Find the maximum, with quadrature fine enough that a finer one would not move it."""
    coordinates, parts = choose_coordinates(terms, subjects), subjects.blocks()
    with progress_bar("Fitting the joint model") as bar:
        likelihoods = (
            _Likelihood(
                [terms.block(x, splits) for x in parts], coordinates, splits, depth, bar.update
            )
            for splits, depth in _ACCURACY
        )
        likelihood = next(likelihoods)
        point = _fit_hazard_alone(likelihood, _fit_marker_alone(likelihood))
        information = likelihood.guess_information(point)
        while True:
            point, _, information, direction = maximise(likelihood, point, information)
            if direction is not None:
                raise FitError(
                    "The joint model did not converge: these data do not determine "
                    f"{coordinates.name_of(direction)}. Use fewer random effects, terms or "
                    "`knots`, and look for outliers in the marker."
                )
            if (finer := next(likelihoods, None)) is None:
                raise FitError(
                    "The joint model did not converge: the hazard changes too abruptly to be "
                    "integrated. Look for many events at one time, or a lone late one; lower "
                    f"`knots`; or make the marker's terms smooth in {terms.visit!r}."
                )
            value, gradient = (likelihood := finer)(point)
            covariance = np.asarray(np.linalg.inv(information), float)
            step = covariance @ gradient
            if step @ gradient < _SMALL_SHIFT**2:
                break
    return Fit(
        coordinates.parameters(point + step),
        coordinates.axes @ covariance @ coordinates.axes.T,
        float(value + step @ gradient / 2),
        _rank(coordinates, point, covariance),
        likelihood.splits,
    )


def _fit_marker_alone(joint: _Likelihood) -> Floats:
    """The linear mixed model: the joint one for subjects who are never at risk."""
    coordinates = joint.coordinates
    q = len(coordinates.origin.root)
    point = np.zeros(len(coordinates.names))
    point[coordinates.of("root")] = np.eye(q)[np.tril_indices(q)] / np.sqrt(2 * q)
    point[coordinates.of("log_sigma")] = -np.log(2) / 2
    likelihood = replace(joint, blocks=[_never_at_risk(block) for block in joint.blocks])
    # The other coordinates have no gradient, so they stay where they are.
    point = climb(likelihood, point, likelihood.guess_information(point)).point

    sigma = np.exp(point[coordinates.of("log_sigma")][0])
    if sigma < 1e-5:
        raise FitError(
            "The residual variance is on the boundary, at 0: each subject's marker values lie "
            "exactly on their own curve. Use fewer random effects, or, if the marker never "
            "changes, put it in `cox` as a covariate."
        )
    if np.abs(point[coordinates.of("root")]).max() < 0.01 * sigma:
        raise FitError(
            "Every variance of the random effects is on the boundary, at 0: subjects' markers "
            "differ by no more than measurement error, so there is no association to estimate. "
            "Check that `id` names the subject."
        )
    return point


def _never_at_risk(block: Block) -> Block:
    offsets, *by_node, w = block.events
    none = Nodes._make([0 * offsets, *(each[:0] for each in by_node), w])
    return Block(block.markers, none, none)


def _fit_hazard_alone(joint: _Likelihood, point: Floats) -> Floats:
    """Newton's method with each subject's estimated marker taken as known.

    This likelihood is concave and exact, so a coefficient that runs to infinity shows plainly.
    """
    coordinates, point = joint.coordinates, point.copy()
    free = coordinates.of("hazard", "association", "baseline")
    p, axes = coordinates.parameters(point), coordinates.axes[np.ix_(free, free)]
    observed = sum(_known_marker(p, b.markers, b.events).sum(0) for b in joint.blocks) @ axes
    x = np.concatenate([_known_marker(p, b.markers, b.follow_up) for b in joint.blocks])
    x = dot(axes.T, x).T.copy()
    level = np.concatenate([block.follow_up.level(p) for block in joint.blocks])
    expected = np.exp(np.minimum(level, 100))
    for _ in range(100):
        joint.tick()
        gradient, before = observed - dot(x, expected), expected.sum()
        step = np.linalg.solve(cross_products(x, expected) + 1e-12 * np.eye(len(x)), gradient)
        if 0 <= step @ gradient < 1e-9:
            # A step that gains nothing, yet moves a coefficient, is on its way to infinity. The
            # baseline only follows such a coefficient.
            moving = np.zeros(len(point))
            moving[free], moving[coordinates.of("baseline")] = step, 0
            if np.abs(moving).max() > 1e-3:
                raise FitError(
                    f"The joint model did not converge: {coordinates.name_of(moving)} runs to "
                    "infinity, as happens when a group has no events. Remove the term, or merge "
                    "its levels."
                )
            break
        for length in 0.5 ** np.arange(40):
            expected = np.exp(np.minimum(level + dot(x.T, point[free] + length * step), 100))
            if length * observed @ step > expected.sum() - before - 1e-12 * before:
                break
        point[free] += length * step
    return point


def _known_marker(p: Parameters, markers: Markers, nodes: Nodes) -> Floats:
    """Nodes by the terms of the log hazard, of which one is the estimated marker."""
    effects, counts = dot(p.root, condition(p, markers).mean), np.diff(nodes.offsets)
    marker = dot(nodes.x, p.fixed) + (nodes.z * effects.repeat(counts, axis=0)).sum(axis=1)
    return np.column_stack([nodes.w.repeat(counts, axis=0), marker, nodes.spline])


def _rank(coordinates: Coordinates, point: Floats, covariance: Floats) -> int:
    """The directions in which the random effects vary by more than the search's own precision."""
    free, q = coordinates.of("root"), len(coordinates.origin.root)
    lower, root = np.tril_indices(q), np.zeros((q, q))
    root[lower] = point[free]
    left, sizes, right = np.linalg.svd(root)
    slopes = np.array([np.outer(left[:, d], right[d])[lower] for d in range(q)])
    errors = np.sqrt(np.diag(slopes @ covariance[np.ix_(free, free)] @ slopes.T))
    return int((sizes > 0.03 * errors).sum())
