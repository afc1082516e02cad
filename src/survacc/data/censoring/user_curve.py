"""Censoring weights from a curve that the user gave."""

import numpy as np

from survacc.data.censoring.weights import KnownCensoring
from survacc.data.cohort import Cohort
from survacc.data.curves import CurveValues
from survacc.data.notes import Note
from survacc.data.weighting import plain_mean
from survacc.data.window import Window
from survacc.numerics.arrays import Floats
from survacc.numerics.caching import cached
from survacc.numerics.sums import tiled

_IMPOSSIBLE = "the `censoring` curve is 0 for someone who was not censored: shorten the horizon"
# The weights' mean is far from 1 if it differs by this much, and by this many standard errors.
_FAR, _FAR_ERRORS = 0.03, 3.0


class UserCurve:
    """Gives the windows of one sample their weights."""

    def __init__(self, curve: CurveValues, cohort: Cohort, landmark: Floats | None) -> None:
        self._curve, self._cohort, self._landmark = curve, cohort, landmark

    def __call__(self, window: Window) -> Window:
        curve, cohort = self._curve, window.cohort
        before_end = curve.just_before(cohort, window.end)
        # No one can be censored before the end of a window without length.
        is_empty = (window.horizon == 0).repeat(cohort.sizes)
        at_end = np.where(is_empty, 1.0, curve.at(cohort, before_end))
        window = window.noting(*curve.ends(cohort, at_end, before_end))
        needed = ~(window.is_lost | is_empty)
        if window.is_defined is not None:
            needed &= window.is_defined
        own = tiled(self._before_own_time, cohort.repeats)
        chance = curve.checked(np.where(window.is_inside, own, at_end), needed)
        if self._landmark is not None:
            start = curve.checked(tiled(self._at_landmark, cohort.repeats), needed)
            chance = curve.ratio(chance * needed, start)
        window = window.noting(Note(_IMPOSSIBLE, cohort.sum((chance == 0) & needed) > 0))
        inverse = 1 / np.where(needed & (chance > 0), chance, 1)
        remarks = misfit(window, inverse, "the curve does not fit the data")
        return window.under(KnownCensoring(inverse, remarks))

    @cached
    def _before_own_time(self) -> Floats:
        cohort, curve = self._cohort, self._curve
        return np.where(
            cohort.time > 0, curve.at_own(cohort, curve.just_before(cohort, cohort.time)), 1
        )

    @cached
    def _at_landmark(self) -> Floats:
        assert self._landmark is not None
        return self._curve.at(self._cohort, self._landmark)


def misfit(window: Window, inverse: Floats, why: str) -> tuple[Note, ...]:
    """Under the true curve, the weights average 1."""
    mean = plain_mean(window.cohort, inverse * ~window.is_lost, influence=True)
    assert mean.influence is not None
    noise = _FAR_ERRORS * window.cohort.std_error(mean.influence)
    is_far = (np.abs(mean.value - 1) > np.maximum(_FAR, noise)) & (window.cohort.n >= 20)
    if not is_far.any():
        return ()
    text = "the weights from `censoring` average {:.2f} and not 1: " + why
    return (Note(np.array([text.format(value) for value in mean.value]), is_far),)
