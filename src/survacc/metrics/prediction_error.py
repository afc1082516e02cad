"""The Brier score and its relatives: plain, scaled, and averaged over horizons."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from survacc.data.columns import check_choice
from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.weighting import CHUNK, Masses, fill
from survacc.data.window import Window
from survacc.inference.estimate import Estimate, measure
from survacc.inference.intervals import NEGLIGIBLE
from survacc.inference.metric import Metric
from survacc.metrics.reversal import REVERSED
from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import kernel, read_only, span
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import extremes, products, total_of

Method: TypeAlias = Literal["ipcw", "model", "imputed"]
Loss: TypeAlias = Literal["squared", "absolute", "log"]

_METHODS, _LOSSES = get_args(Method), get_args(Loss)
_ERRORS = {
    "squared": measure("brier_score", "Brier score", "logit"),
    "absolute": measure("absolute_error", "Absolute error", "logit"),
    "log": measure("log_loss", "Log loss"),
}
_SCALED = {
    "squared": measure("scaled_brier_score", "Scaled Brier score", guide=0),
    "absolute": measure("scaled_absolute_error", "Scaled absolute error", guide=0),
    "log": measure("scaled_log_loss", "Scaled log loss", guide=0),
}
_INFINITE = "the log loss is infinite: an outcome had been given probability 0"
_NO_NULL_ERROR = "everyone has the same outcome, so the average risk makes no error to scale by"


class PredictionError(Metric):
    verb = "prediction_error"
    reads = "probabilities"
    # The error jumps at tied times, so the cells' middles serve better than their edges.
    whole_window = np.concatenate(([0], Metric.whole_window[1:] - 1 / 720, [1]))

    def __init__(
        self,
        method: Method = "ipcw",
        loss: Loss = "squared",
        scaled: bool = False,
        integrated: bool = False,
    ) -> None:
        check_choice(method, "method", _METHODS)
        check_choice(loss, "loss", _LOSSES)
        check_choice(scaled, "scaled", (False, True))
        check_choice(integrated, "integrated", (False, True))
        self.method, self.loss, self.scaled = method, loss, scaled
        self.model_weights, self.integrated = method != "ipcw", integrated

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        return [self.average(self.errors(window, scores, influence))]

    def integrand(
        self, window: Window, scores: Scores, influence: bool, horizons: Floats
    ) -> list[Estimate]:
        """The trapezoid rule gives each horizon half of the way to either neighbour."""
        edges = np.concatenate((horizons[:1], horizons, horizons[-1:]))
        place = horizons.searchsorted(window.horizon)
        share = (edges[place + 2] - edges[place]) / (2 * (horizons[-1] - horizons[0]))
        errors = self.errors(window, scores, influence)
        for error in errors:
            error.statistic = share * error.statistic
        return errors

    def average(self, sums: Sequence[Estimate]) -> Estimate:
        error = sums[0]
        if self.integrated:
            # Just before many tied events, even true curves are worse than chance.
            is_worse = error.value > 0.25
            error.remarks = [
                Note(x.text, x.where & is_worse) if x.text == REVERSED else x for x in error.remarks
            ]
        if not self.scaled:
            return error
        null = sums[1]
        return replace(
            error,
            measure=_SCALED[self.loss],
            statistic=1 - error.statistic / null.statistic,
            undefined=[*error.undefined, Note(_NO_NULL_ERROR, null.value == 0)],
        )

    def errors(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        """The prediction's error and, if it is to be scaled, that of the cohort's average risk."""
        weighting, measure = window.weighting, _ERRORS[self.loss]
        if self.loss == "log":
            error = weighting.mean(_log_losses(window, scores), influence)
        else:
            cohort, options = window.cohort, (self.loss == "squared", scores.is_survival)
            sums, terms = np.empty(len(cohort.bounds) - 1), np.empty(len(cohort) * influence)
            _sum_losses(*options, weighting.masses, read_only(scores.as_given), sums, terms)
            error = weighting.mean(terms, influence, cohort.pooled(sums))
            error = error.share() if window.has_kaplan_meier else error
        errors = [Estimate(measure, self.method, error, infinite=_INFINITE)]
        if self.loss == "squared" and not extremes(error.value)[1] <= 0.25:
            # Predicting one half for everyone scores 0.25.
            is_worse = error.value > 0.25 + 1 / np.sqrt(window.cohort.effective(~window.is_lost))
            errors[0].remarks = [Note(REVERSED, is_worse)]
        if self.scaled:
            errors.append(Estimate(measure, self.method, self._null_error(window, influence)))
        return errors

    def _null_error(self, window: Window, influence: bool) -> Statistic:
        """The average risk minimises the squared and the log loss, so its own noise has no
        influence on them. Its absolute loss is twice its squared one."""
        cohort, mass, share = window.cohort, window.weighting.mass, window.weighting.case_share
        risk = products(cohort.group_bounds, mass, share) / cohort.sum(mass)
        losses = np.array([1 - risk, risk]) ** 2 * (1 if self.loss == "squared" else 2)
        if self.loss == "log":
            losses = -np.log([risk, 1 - risk])
        # Round-off in a flat curve can make a tiny part of a case out of one who was censored.
        as_case, as_control = np.where(risk * (1 - risk) < NEGLIGIBLE, 0.0, losses)
        terms = share * cohort.per_row(as_case - as_control)
        terms += cohort.per_row(as_control)
        terms *= mass
        return window.weighting.mean(terms, influence)


@kernel
def _sum_losses(
    is_squared: bool, is_survival: bool, masses: Masses, given: Floats, sums: Floats, terms: Floats
) -> None:
    """Σ mass * (share * loss(1 - risk) + (1 - share) * loss(risk)), and on request its terms."""
    bounds, mass, share = masses[0], np.empty(CHUNK), np.empty(CHUNK)
    for g in range(len(bounds) - 1):
        sums[g] = 0.0
        for first in range(bounds[g], bounds[g + 1], CHUNK):
            own = given[first : min(first + CHUNK, bounds[g + 1])]
            fill(masses, g, first, first + len(own), mass, share)
            for k in range(len(own)):
                # Arithmetic on the options, as branches would compile the loop four times.
                case, risk = share[k], is_survival + (1 - 2 * is_survival) * own[k]
                squared = (case - risk) ** 2 + case * (1 - case)
                absolute = case * (1 - risk) + (1 - case) * risk
                mass[k] *= is_squared * squared + (1 - is_squared) * absolute
            sums[g] += total_of(mass, len(own))
            for k in span(0, len(own) if len(terms) else 0):
                terms[np.uint64(first) + k] = mass[k]


def _log_losses(window: Window, scores: Scores) -> Floats:
    """An outcome of no weight costs nothing, even if it was given no chance."""
    cases = window.weighting.cases
    controls = window.weighting.mass - cases
    terms: Floats = -cases * np.log(np.where(cases > 0, scores.risk, 1.0))
    terms -= controls * np.log(np.where(controls > 0, scores.survival, 1.0))
    return terms
