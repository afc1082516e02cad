"""The rows of `calibration`."""

from collections.abc import Iterator

import numpy as np

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.weighting import plain_mean
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, Measure, measure
from survacc.metrics.calibration.recalibration import CalibrationMetric, Recalibration
from survacc.metrics.calibration.regression import Fit
from survacc.metrics.calibration.uncertainty import Uncertainty
from survacc.metrics.prediction_error import PredictionError
from survacc.numerics.arrays import Floats
from survacc.numerics.caching import cached
from survacc.numerics.quantiles import quantiles
from survacc.numerics.statistic import Statistic
from survacc.numerics.threads import in_parallel

_QUANTILES = np.array([0.5, 0.9])
# In simulations, each further intercept steepens the slope by this over the known outcomes.
_BIAS_OF_INTERCEPT = 1.75
_SMALL_STRATA = "the strata are so small that the slope is too steep, which Cox's method avoids"

_RATIO = measure("observed_expected", "Observed / expected", "log", guide=1)
_SLOPE = measure("slope", "Calibration slope", guide=1)
_ICI, *_DISTANCES = (
    measure(name.lower(), name, guide=0, limits=(0, 1), is_distance=True)
    for name in ("ICI", "E50", "E90", "Emax")
)
_MISCALIBRATION = measure("miscalibration", "Miscalibration", guide=0, is_distance=True)
_REFINEMENT = measure("refinement", "Refinement", "logit")
_INTERCEPT = measure("intercept", "Calibration intercept", guide=0)
_OBSERVED = measure("observed", "Observed risk", "cloglog")
_EXPECTED = measure("expected", "Expected risk", "cloglog")


class Calibration(CalibrationMetric):
    verb = "calibration"

    def estimate(self, window: Window, scores: Scores, influence: bool) -> Iterator[Estimate]:
        """A few rows at a time, as each holds an influence until it has been read."""
        rows = Summaries(self.fit(window, scores, influence), influence)
        yield from rows.headlines()
        parts, (distances, intercept) = in_parallel(
            rows.parts_of_error,
            lambda: (rows.distances(), rows.intercept()),
            rows=len(window.cohort),
        )
        observed = Estimate(_OBSERVED, self.method, rows.risks[0])
        observed.support = np.add(*window.weighting.effective) if self.original is None else None
        yield from (*distances, *parts, intercept, observed, rows.expected())


class Summaries:
    def __init__(self, fit: Recalibration, influence: bool) -> None:
        self._fit, self._window, self._cohort = fit, fit.window, fit.cohort
        self._influence, self._errors = influence, Uncertainty(fit) if influence else None

    def headlines(self) -> list[Estimate]:
        """O/E, the slope and the ICI."""
        ici, first = in_parallel(
            self.ici, lambda: (self.ratio(), self.slope()), rows=len(self._cohort)
        )
        return [*first, ici]

    @cached
    def risks(self) -> tuple[Statistic, Statistic]:
        """Observed and expected."""
        observed = self._window.observed_risk(self._influence)
        return observed, plain_mean(self._cohort, self._fit.scores.risk, self._influence)

    def ratio(self) -> Estimate:
        observed, expected = self.risks
        nothing = Note("every predicted risk is 0", expected.value == 0)
        return Estimate(_RATIO, self._fit.method, observed / expected, [nothing])

    def expected(self) -> Estimate:
        mean, support = self.risks[1], self._cohort.effective()
        if mean.influence is not None:
            # Kish's number of the predictions, as a few high ones may make up most of the mean.
            noise = self._cohort.std_error(mean.influence) / np.minimum(mean.value, 1 - mean.value)
            support = np.fmin(support, np.maximum(1 / (noise**2 + 1 / support), 2))
        found = Estimate(_EXPECTED, self._fit.method, mean, support=support)
        # It is no share of some trials, which could be uncertain without varying.
        found.trials, found.needs_follow_up, found.uses_censoring = np.nan * support, False, False
        return found

    def intercept(self) -> Estimate:
        fit, shift = self._fit, self._fit.regress(self._fit.rows, 1)
        value = shift.coefficients[:, 0] - fit.centre
        return self._coefficient(_INTERCEPT, shift, 0, value, [])

    def slope(self) -> Estimate:
        """With an intercept for each stratum."""
        fit, cohort, line = self._fit, self._cohort, self._fit.line()
        n_strata, is_fitted = np.diff(line.rows.strata), ~np.isnan(line.coefficients[:, 0])
        value, group = np.full(cohort.n_groups, np.nan), np.arange(cohort.n_groups).repeat(n_strata)
        value[group[is_fitted]] = line.coefficients[is_fitted, 1]
        where = "" if cohort.stratum is None else " within a stratum"
        is_constant = (line.rank == 0) & ~np.isnan(value)
        constant = Note(f"no slope, as the predictions do not vary{where}", is_constant)
        slope = self._coefficient(_SLOPE, line, 1, value, [constant])
        slope.within_strata, bias = True, np.zeros(1)
        if cohort.stratum is not None and fit.method != "cox":
            known = np.add(*self._window.weighting.effective)
            bias = np.minimum(_BIAS_OF_INTERCEPT * (n_strata - 1) / known, 1)
            slope.remarks = [*slope.remarks, Note(_SMALL_STRATA, bias > 0.1)]
        # This also holds for resamples, whose percentiles would double a small sample's bias.
        slope.alternative = value * (1 - bias), None
        return slope

    def ici(self) -> Estimate:
        cohort, gap = self._cohort, self._fit.fitted - self._fit.scores.risk
        ici = plain_mean(cohort, np.abs(gap), self._influence)
        found = self._of_curve(_ICI, ici, is_distance=True)
        if self._errors and ici.influence is not None:
            slopes = np.multiply(np.sign(gap, out=gap), cohort.weight, out=gap)
            ici.influence += self._errors.through_curve(slopes)
            found.step = self._errors.step_of_distance(ici.influence, 1)
        return found

    def distances(self) -> list[Estimate]:
        """The median, 90th percentile and maximum."""
        cohort, distance = self._cohort, self._fit.fitted - self._fit.scores.risk
        # A group without a curve has NaN, which has no place in an order.
        np.fmax(np.abs(distance, out=distance), 0, out=distance)
        found = quantiles(cohort.group_bounds, distance, cohort.weight, _QUANTILES)
        largest, is_filled = np.zeros(cohort.n_groups), cohort.sizes > 0
        largest[is_filled] = np.maximum.reduceat(distance, cohort.group_bounds[:-1][is_filled])
        return [
            self._of_curve(each, Statistic(value), is_distance=True)
            for each, value in zip(_DISTANCES, (*found.T.copy(), largest), strict=True)
        ]

    def parts_of_error(self) -> list[Estimate]:
        """The Brier score that the curve would remove, and the rest."""
        window, fitted, errors = self._window, self._fit.fitted, self._errors
        brier, refined = (
            PredictionError().errors(window, risks, self._influence)[0].statistic
            for risks in (self._fit.scores, Scores(window.cohort.bounds, False, fitted))
        )
        if errors and refined.influence is not None:
            slopes = 2 * (fitted - window.weighting.case_share) * window.weighting.mass
            refined.influence += errors.through_curve(slopes)
        # It is like a squared distance. Near 0 its Wald interval is wide enough, but not its
        # percentiles.
        excess = self._of_curve(_MISCALIBRATION, brier - refined, is_distance=not errors)
        if errors and excess.statistic.influence is not None:
            excess.step = errors.step_of_distance(excess.statistic.influence, 2)
        return [excess, self._of_curve(_REFINEMENT, refined, is_distance=False)]

    def _coefficient(
        self, measure: Measure, found: Fit, term: int, value: Floats, reasons: list[Note]
    ) -> Estimate:
        undefined, remarks = self._fit.notes_on_certain(measure.name)
        undefined += [*reasons, *self._fit.failures(np.isnan(value), found.rows)]
        influence, step = self._errors.of_coefficient(found, term) if self._errors else (None, None)
        statistic = Statistic(value, influence, self._cohort.sizes)
        return Estimate(measure, self._fit.method, statistic, undefined, remarks, step=step)

    def _of_curve(self, measure: Measure, statistic: Statistic, is_distance: bool) -> Estimate:
        fit = self._fit
        found = Estimate(measure, fit.method, statistic, *fit.curve_notes)
        found.curve_terms = fit.n_knots * is_distance
        # Resamples add noise once more, so their percentiles lie too high.
        found.alternative = (statistic.value, None) if is_distance else None
        found.support = fit.support if fit.n_knots > 3 else None
        return found
