"""Each row's weighted loss: mass * (is_case * loss(1 - risk) + (1 - is_case) * loss(risk))."""

import numpy as np

from survacc.arrays import Floats
from survacc.kernels.compiled import kernel


@kernel
def squared(
    is_survival: bool, mass: Floats, is_case: np.ndarray, predicted: Floats, terms: Floats
) -> None:
    for i in range(len(terms)):
        share, risk = 1.0 * is_case[i], 1 - predicted[i] if is_survival else predicted[i]
        terms[i] = mass[i] * ((share - risk) ** 2 + share * (1 - share))


@kernel
def absolute(
    is_survival: bool, mass: Floats, is_case: np.ndarray, predicted: Floats, terms: Floats
) -> None:
    for i in range(len(terms)):
        share, risk = 1.0 * is_case[i], 1 - predicted[i] if is_survival else predicted[i]
        terms[i] = mass[i] * (share * (1 - risk) + (1 - share) * risk)


def log(
    is_survival: bool, mass: Floats, is_case: np.ndarray, predicted: Floats, terms: Floats
) -> None:
    """An outcome of no weight costs nothing, even if it was given no chance."""
    risk, survival = (1 - predicted, predicted) if is_survival else (predicted, 1 - predicted)
    cases = mass * is_case
    controls = mass - cases
    np.multiply(-cases, np.log(np.where(cases > 0, risk, 1.0)), out=terms)
    terms -= controls * np.log(np.where(controls > 0, survival, 1.0))
