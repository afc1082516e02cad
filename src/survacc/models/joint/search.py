"""Find a maximum by quasi-Newton steps, and confirm it with the Hessian.

scipy's line searches stall on a function whose last digits jump, as they do when adaptive
quadrature adds a node. These steps rely on the gradient once the gain is that small.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from survacc.numerics.arrays import Floats

# Coordinates are scaled so that a change of 1 is large.
Objective: TypeAlias = Callable[[Floats], tuple[float, Floats]]

MAX_ITERATIONS = 200
_TOLERANCE = 1e-6  # the squared distance from the maximum, in standard errors
_NOISE = 1e-3
_MAX_ROUNDS = 4
_DIFFERENCE_STEP = 0.005  # in standard errors


class Result(NamedTuple):
    """Where a search ended. If it failed, `direction` is the one in which it was still moving."""

    point: Floats
    gradient: Floats
    information: Floats
    direction: Floats | None


def climb(objective: Objective, point: Floats, information: Floats) -> Result:
    """BFGS from a first guess of the negative Hessian, with Powell's damping."""
    value, gradient = objective(point)
    for _ in range(MAX_ITERATIONS):
        step: Floats = np.asarray(np.linalg.solve(information, gradient), float)
        if step @ gradient < _TOLERANCE:
            return Result(point, gradient, information, None)
        step /= max(np.abs(step).max(), 1)
        for _ in range(20):
            new_value, new_gradient = objective(point + step)
            if new_value >= value + 1e-4 * step @ gradient - _NOISE:
                break
            step /= 3
        else:
            break
        change, predicted = gradient - new_gradient, information @ step
        found, expected = step @ change, step @ predicted
        if found < 0.2 * expected:
            share = 0.8 * expected / (expected - found)
            change = share * change + (1 - share) * predicted
        information = (
            information
            + np.outer(change, change) / (step @ change)
            - np.outer(predicted, predicted) / expected
        )
        point, value, gradient = point + step, new_value, new_gradient
        if not np.linalg.eigvalsh(information)[0] > 0:
            break
    return Result(point, gradient, information, step)


def maximise(objective: Objective, point: Floats, information: Floats) -> Result:
    """`climb` until the measured Hessian shows a true maximum, not a saddle or a flat stretch."""
    for _ in range(_MAX_ROUNDS):
        result = climb(objective, point, information)
        if result.direction is not None:
            return result
        point, gradient = result.point, result.gradient
        information = _measure_information(objective, result)
        curvatures, axes = np.linalg.eigh(information)
        if curvatures[0] > 0:
            direction = np.asarray(np.linalg.solve(information, gradient), float)
            if direction @ gradient < 100 * _TOLERANCE:
                return Result(point, gradient, information, None)
        else:
            direction = axes[:, 0]
            information = (axes * np.maximum(np.abs(curvatures), 1e-6)) @ axes.T
            point = point + direction * 0.1 / np.sqrt(1 - curvatures[0])
    return Result(point, gradient, information, direction)


def _measure_information(objective: Objective, near: Result) -> Floats:
    """Differences of the gradient, along axes on which the estimates are about uncorrelated."""
    curvatures, axes = np.linalg.eigh(near.information)
    scale = np.sqrt(curvatures + 1)
    steps = axes / scale * _DIFFERENCE_STEP
    changes = np.array([near.gradient - objective(near.point + step)[1] for step in steps.T])
    whitened = changes @ steps / _DIFFERENCE_STEP**2
    return (axes * scale) @ ((whitened + whitened.T) / 2) @ (axes * scale).T  # type: ignore[no-any-return]
