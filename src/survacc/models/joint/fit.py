"""Maximum likelihood in three stages: the marker alone, the hazard given it, then both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from survacc.errors import FitError
from survacc.inference.progress import progress_bar
from survacc.models.joint.coordinates import Coordinates, choose_coordinates
from survacc.models.joint.likelihood import (
    Block,
    Events,
    Parameters,
    condition,
    dot,
    log_likelihood,
)
from survacc.models.joint.search import climb, maximise
from survacc.models.joint.terms import Subjects, Terms
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.threads import thread_map

# Ever finer quadrature: the splits of a time panel, and the depth over the random effects.
_ACCURACY = ((1, 10.0), (2, 14.0), (4, 18.0), (16, 22.0))
# If a finer rule moves the estimates by fewer standard errors, one Newton step corrects them.
_SMALL_SHIFT = 0.2
_SIMPLIFY = "Use fewer random effects, terms or `knots`, and look for outliers in the marker."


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
        return value, sum(each.sum(axis=0) for each in scores) @ self.coordinates.axes

    def guess_information(self, point: Floats) -> Floats:
        """The spread of the subjects' gradients, made positive definite."""
        turned = (dot(self.coordinates.axes.T, each) for each in self._by_subject(point)[1])
        return sum((np.einsum("ij,ik", each, each) for each in turned), np.eye(len(point)))

    def _by_subject(self, point: Floats) -> tuple[float, list[Floats]]:
        parameters = self.coordinates.parameters(point)

        def evaluate(block: Block) -> tuple[Floats, Floats]:
            with np.errstate(all="ignore"):  # a step too far, which the search takes back
                return log_likelihood(parameters, block, self.depth)

        nodes = sum(len(block.exposure.log_weight) for block in self.blocks)
        self.tick()
        try:
            values, scores = zip(*thread_map(evaluate, self.blocks, rows=nodes), strict=True)
        except np.linalg.LinAlgError:
            return -np.inf, [np.zeros((1, len(self.coordinates.axes)))]
        return float(sum(each.sum() for each in values)), list(scores)


def fit(terms: Terms, subjects: Subjects) -> Fit:
    """Find the maximum, with quadrature fine enough that a finer one would not move it."""
    coordinates = choose_coordinates(
        terms,
        terms.markers(subjects),
        terms.hazard.matrix(subjects.covariates),
        rate=subjects.event.sum() / subjects.time.sum(),
    )
    with progress_bar("Fitting the joint model") as bar:
        likelihoods = (
            _Likelihood(
                [terms.block(part, splits) for part in subjects.blocks()],
                coordinates,
                splits,
                depth,
                bar.update,
            )
            for splits, depth in _ACCURACY
        )
        likelihood = next(likelihoods)
        point = _fit_hazard_alone(likelihood, _fit_marker_alone(likelihood))
        information = likelihood.guess_information(point)
        while True:
            point, _, information, direction = maximise(likelihood, point, information)
            if direction is not None:
                raise _no_convergence(coordinates.name_of(direction))
            finer = next(likelihoods, None)
            if finer is None:
                raise FitError(
                    "The joint model did not converge: the hazard changes too abruptly to be "
                    "integrated. Look for many events at one time, or a lone late one; lower "
                    f"`knots`; or make the marker's terms smooth in {terms.visit!r}."
                )
            likelihood = finer
            value, gradient = likelihood(point)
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


def _no_convergence(parameter: str) -> FitError:
    return FitError(
        f"The joint model did not converge: these data do not determine {parameter}. {_SIMPLIFY}"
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
    markers, exposure, events = block
    none = {name: getattr(exposure, name)[:0] for name in ("log_weight", "x", "z", "spline")}
    exposure = replace(exposure, offsets=np.zeros_like(exposure.offsets), **none)
    return Block(markers, exposure, Events(*map(np.zeros_like, events)))


def _fit_hazard_alone(joint: _Likelihood, point: Floats) -> Floats:
    """Newton's method with each subject's estimated marker taken as known.

    This likelihood is concave and exact, so a coefficient that runs to infinity shows plainly.
    """
    coordinates = joint.coordinates
    free = coordinates.of("hazard", "association", "baseline")
    p = coordinates.parameters(point)
    axes = coordinates.axes[np.ix_(free, free)]
    designs, observed = zip(*(_known_marker(p, block) for block in joint.blocks), strict=True)
    levels = [block.exposure.level(p) for block in joint.blocks]

    def expected(at: Floats) -> list[Floats]:
        logs = (a + dot(x.T, axes @ at) for a, x in zip(levels, designs, strict=True))
        return [np.exp(np.minimum(each, 100)) for each in logs]

    total, at = sum(observed) @ axes, np.zeros(len(free))
    means = expected(at)
    for _ in range(100):
        joint.tick()
        weighted = [x * mean for x, mean in zip(designs, means, strict=True)]
        gradient = total - sum(each.sum(axis=1) for each in weighted) @ axes
        hessian = sum(np.einsum("ik,jk", *pair) for pair in zip(weighted, designs, strict=True))
        step = np.linalg.solve(axes.T @ hessian @ axes + 1e-12 * np.eye(len(at)), gradient)
        if 0 <= step @ gradient < 1e-9:
            _check_finite(coordinates, free, step)
            break
        before = sum(map(np.sum, means))
        for length in 0.5 ** np.arange(40):
            means = expected(at + length * step)
            if length * total @ step > sum(map(np.sum, means)) - before - 1e-12 * before:
                break
        at += length * step

    point = point.copy()
    point[free] = at
    return point


def _check_finite(coordinates: Coordinates, free: Ints, step: Floats) -> None:
    """A step that gains nothing, yet still moves a coefficient, is on its way to infinity."""
    moving = np.zeros(len(coordinates.names))
    moving[free] = step
    # The baseline follows whichever term runs away. Alone, its knots keep it finite.
    moving[coordinates.of("baseline")] = 0
    if np.abs(moving).max() > 1e-3:
        raise FitError(
            f"The joint model did not converge: {coordinates.name_of(moving)} runs to infinity, as "
            "happens when a group has no events. Remove the term, or merge its levels."
        )


def _known_marker(p: Parameters, block: Block) -> tuple[Floats, Floats]:
    """The terms of the log hazard by the nodes, and their sums over the events."""
    markers, exposure, events = block
    effects, counts = dot(p.root, condition(p, markers).mean), np.diff(exposure.offsets)
    marker = dot(exposure.x, p.fixed) + (exposure.z * np.repeat(effects, counts, axis=0)).sum(1)
    at_events = dot(events.x, p.fixed).sum() + (events.z * effects).sum()
    return (
        np.vstack([np.repeat(exposure.w, counts, axis=0).T, marker, exposure.spline.T]).copy(),
        np.hstack([dot(exposure.w.T, events.happened), at_events, events.spline.sum(axis=0)]),
    )


def _rank(coordinates: Coordinates, point: Floats, covariance: Floats) -> int:
    """The directions in which the random effects vary by more than the search's own precision."""
    free, q = coordinates.of("root"), len(coordinates.origin.root)
    lower, root = np.tril_indices(q), np.zeros((q, q))
    root[lower] = point[free]
    left, sizes, right = np.linalg.svd(root)
    slopes = np.array([np.outer(left[:, d], right[d])[lower] for d in range(q)])
    errors = np.sqrt(np.diag(slopes @ covariance[np.ix_(free, free)] @ slopes.T))
    return int((sizes > 0.03 * errors).sum())
