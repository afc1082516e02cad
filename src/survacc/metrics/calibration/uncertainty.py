"""Influences that pass through a regression, and what intervals need where they say too little."""

from collections.abc import Callable, Iterator

import numpy as np

from survacc.data.cohort import Cohort
from survacc.metrics.calibration.recalibration import Recalibration
from survacc.metrics.calibration.regression import Fit
from survacc.metrics.calibration.spline import combined, predicted
from survacc.numerics.arrays import NO_FLOATS, Floats, Ints
from survacc.numerics.sums import products

# The event-free whom a sample lacks would weigh more than the cases that stand in for them. This
# factor on the expected residuals keeps the coverage in simulations.
_UNSEEN_WEIGHT = 1.12


class Uncertainty:
    """A "step" is an `Estimate.step`. It widens an interval to that of the largest variance that
    `_doubts` finds, and is None if there are no doubts."""

    def __init__(self, fit: Recalibration) -> None:
        self._fit, self._cohort = fit, fit.cohort
        self._is_uneven = fit.window.has_uneven_weights & (fit.method != "cox")

    def of_coefficient(self, found: Fit, term: int) -> tuple[Floats, Floats | None]:
        """Its influence and step."""
        influence = self._with_censoring(found.influence_of(term))
        others = [own.std_error(each.influence_of(term)) ** 2 for own, each in self._doubts(found)]
        return influence, _step(self._cohort.std_error(influence) ** 2, others) if others else None

    def along_curve(self, bounds: Ints, terms: Floats) -> tuple[Floats, Floats | None]:
        """The standard error and step of the spline's linear predictor at some points."""

        def variance(cohort: Cohort, influence: Callable[[int], Floats]) -> Floats:
            rows = cohort.covariance([influence(j) for j in range(len(terms) + 1)]).swapaxes(0, 1)
            pairs = zip(rows, (NO_FLOATS, *terms), strict=True)
            parts = [combined(bounds, row.copy(), terms, term) for row, term in pairs]
            return np.asarray(np.sum(parts, axis=0).clip(0))

        spline = self._fit.spline
        found = variance(self._cohort, lambda j: self._with_censoring(spline.influence_of(j)))
        others = [variance(cohort, each.influence_of) for cohort, each in self._doubts(spline)]
        return np.sqrt(found), _step(found, others) if others else None

    def through_curve(self, slopes: Floats) -> Floats:
        """The influence on a mean that passes through the curve.

        `slopes` holds the derivative of the mean's numerator by each row's fitted value, and is
        overwritten.
        """
        fit, cohort = self._fit, self._cohort
        shares = [cohort.sum(slopes * rows) / cohort.total_weight for rows in fit.certain.values()]
        influence = self._with_censoring(fit.spline.influence(self._gradient(slopes)))
        if fit.certain:
            influence = np.where(cohort.per_row(fit.has_regular), influence, 0.0)
        for share, observed in zip(shares, fit.observed_where_certain.values(), strict=True):
            assert observed.influence is not None
            influence += np.nan_to_num(observed.influence) * cohort.per_row(share)
        return influence

    def step_of_distance(self, influence: Floats, power: int) -> Floats | None:
        """For an estimate of the mean of |curve - prediction| to the power 1 or 2."""
        fit, cohort = self._fit, self._cohort
        if not (doubts := list(self._doubts(fit.spline))):
            return None
        gap = fit.fitted - fit.scores.risk
        gradient = self._gradient(cohort.weight * (np.sign(gap) if power == 1 else 2 * gap))
        others = [own.std_error(each.influence(gradient)) ** 2 for own, each in doubts]
        return _step(cohort.std_error(influence) ** 2, others)

    def _gradient(self, slopes: Floats) -> Floats:
        fit, cohort = self._fit, self._cohort
        by_predictor = np.multiply(slopes, fit.steepness, out=slopes)
        sums = [products(cohort.group_bounds, by_predictor, term) for term in fit.rows.terms]
        return np.asarray([cohort.sum(by_predictor), *sums] / cohort.total_weight).T

    def _with_censoring(self, by_log_mass: Floats) -> Floats:
        """Pseudo-values are taken as given, as in the sandwich estimator that goes with them."""
        fit = self._fit
        return fit.window.weighting.influence(by_log_mass) if fit.method == "ipcw" else by_log_mass

    def _doubts(self, found: Fit) -> Iterator[tuple[Cohort, Fit]]:
        """Other ways to a variance: a fit whose influences give it, and a cohort to sum them."""
        fit, cohort = self._fit, self._cohort
        if fit.method == "pseudo":
            # The usual sandwich is too small where the regression fits badly.
            yield cohort, found.exact()
        if not self._is_uneven.any():
            return
        # Where nearly all the high-risk are censored, one who stays event-free weighs very much.
        # Most samples have no such subject, so the residuals are replaced by their expected size.
        rows, b = found.rows, found.coefficients
        risk, steepness = predicted(rows.bounds, rows.terms[: b.shape[1] - 1], b)
        mass = fit.window.weighting.mass * (fit.is_regular & cohort.per_row(self._is_uneven))
        scores = steepness * (risk * (1 - risk)) ** (0.5 if fit.method == "pseudo" else -0.5)
        scores *= mass if rows.order is None else mass[rows.order]
        scores = _UNSEEN_WEIGHT * np.nan_to_num(scores, posinf=0)
        yield cohort.changed(subject=None), found._replace(scores=scores[None])


def _step(variance: Floats, others: list[Floats]) -> Floats:
    return np.asarray(np.sqrt(np.fmax(np.fmax.reduce(others) - variance, 0) / 2))
