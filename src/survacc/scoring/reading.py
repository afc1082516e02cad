"""Predictions and curves, read from the frame for the cohort of one landmark."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from survacc import kernels
from survacc.arrays import CENSORED, Bools, Floats
from survacc.caching import cached
from survacc.inputs import checks
from survacc.inputs.cohort import Cohort
from survacc.inputs.curves import CurveBatches, CurveField
from survacc.inputs.predictions import Prediction
from survacc.inputs.selection import Field
from survacc.scoring.column_scores import column_scores
from survacc.scoring.plan import Plan
from survacc.scoring.scores import Scores
from survacc.scoring.window import Window
from survacc.threads import side_by_side, task_map

# Curves are evaluated for several horizons at once, up to this many values in all.
_VALUES_AHEAD = 5_000_000
_OWN_WEIGHTS = "the prediction supplied its own weights, which lets a model grade itself"


@dataclass(eq=False)
class Reading:
    """Reads what a window needs when it is needed. Only rows in the cohort are checked."""

    plan: Plan
    frame: pl.DataFrame
    cohort: Cohort
    landmark: Floats | None
    ranked: Mapping[Prediction, Scores | None]  # columns that were ranked in the frame's order

    def __post_init__(self) -> None:
        # A column serves every horizon, so it is ranked once.
        shared = self.plan.predictions if len(self.plan.windows.lengths) > 1 else []
        shared = [prediction for prediction in shared if not prediction.is_curve]
        scores = task_map(self._column_scores, shared, rows=len(self.cohort))
        self._shared = dict(zip(shared, scores, strict=True))
        self._curve_values: dict[tuple[CurveField, str], Floats] = {}
        self._batches: dict[CurveField, CurveBatches] = {}
        self._rankers: dict[Prediction, kernels.sorting.Ranker] = {}

    def window(self, k: int) -> Window:
        """The window of the k-th horizon."""
        window = Window(self.cohort, self.landmark, self.plan.windows.lengths[k])
        curve = self.plan.censoring
        # No one can be censored before the end of a window without length.
        if curve is None or window.horizon == 0:
            return window
        return self._with_censoring(window, curve)

    def scored(self, p: int, k: int, window: Window) -> tuple[Window, Scores]:
        """The p-th prediction for that window, and the window as this prediction weighs it."""
        prediction = self.plan.predictions[p]
        curve, weights = prediction.source, prediction.after_censoring
        if not isinstance(curve, CurveField):
            scores = self._shared.get(prediction) or self._column_scores(prediction)
        elif self.plan.job.model_weights and weights is None:
            return self._self_weighted(prediction, curve, window)
        else:
            window, values = self._at_end(window, curve)
            scores = self._curve_scores(prediction, curve, values, window)
        if isinstance(weights, CurveField):
            window, values = self._at_end(window, weights)
            window = self._with_curve_weights(window, weights, values, is_survival=True)
        elif weights is not None:
            window = self._with_column_weights(window, weights)
        return window, scores

    def _self_weighted(
        self, prediction: Prediction, curve: CurveField, window: Window
    ) -> tuple[Window, Scores]:
        window, values = self._at_end(replace(window, remarks=((_OWN_WEIGHTS, True),)), curve)
        scores, window = side_by_side(
            partial(self._curve_scores, prediction, curve, values, window),
            partial(self._with_curve_weights, window, curve, values, prediction.is_survival),
            rows=len(self.cohort),
        )
        return window, scores

    def _column(self, field: Field) -> Floats:
        values = checks.as_floats(field.read(self.frame), field.label)
        return kernels.sums.take(values, self.cohort.rows)

    def _column_scores(self, prediction: Prediction) -> Scores:
        cohort, reads = self.cohort, self.plan.job.reads
        if isinstance(prediction.source, float):
            return self._scores(
                prediction, np.full(len(cohort), prediction.source), is_survival=False
            )
        if (ranked := self.ranked.get(prediction)) is not None:
            return ranked.take(cohort.rows, cohort.bounds)
        return column_scores(prediction, self.frame, reads, cohort.rows, cohort.bounds)

    def _scores(self, prediction: Prediction, values: Floats, is_survival: bool) -> Scores:
        bounds = self.cohort.bounds
        if self.plan.job.reads != "ranks":
            return Scores(bounds, is_survival, values)
        ranker = kernels.sorting.Ranker(bounds, is_series=len(self.plan.windows.lengths) > 1)
        rank = self._rankers.setdefault(prediction, ranker)
        return Scores(bounds, is_survival, None, rank(values, is_survival))

    def _curve_scores(
        self, prediction: Prediction, curve: CurveField, at_end: Floats, window: Window
    ) -> Scores:
        if self.landmark is None:
            return self._scores(prediction, at_end, prediction.is_survival)
        at_start = curve.checked(self._at_landmark(curve), self._defined(window))
        if prediction.is_survival:
            return self._scores(prediction, curve.ratio(at_end, at_start), is_survival=True)
        return self._scores(prediction, curve.ratio(1 - at_end, 1 - at_start), is_survival=True)

    def _at_end(self, window: Window, curve: CurveField) -> tuple[Window, Floats]:
        windows, height = self.plan.windows, self.frame.height
        size = min(
            _VALUES_AHEAD // max(height * len(self.plan.predictions), 1), len(windows.lengths)
        )
        if size > 1 and windows.stacked is None:
            start = 0.0 if self.landmark is None else float(self.landmark[0])
            ends = [start + length for length in windows.lengths]
            batches = CurveBatches(curve, self.frame, self.cohort, ends, size)
            values = self._batches.setdefault(curve, batches).at(start + window.horizon)
        else:
            values = curve.at(self.frame, self.cohort, self._per_row(window.end))
        if not window.undefined and checks.are_probabilities(values):
            return window, values
        window = self._noting_end(window, curve, values)
        return window, curve.checked(values, self._defined(window))

    def _noting_end(self, window: Window, curve: CurveField, at_end: Floats) -> Window:
        has_ended = curve.has_ended(self.frame, self.cohort, at_end, window.end)
        if not has_ended.any():
            return window
        note = f"the window ends after the last time of t{curve.label[1:]}"
        return replace(window, undefined=(*window.undefined, (note, has_ended)))

    def _defined(self, window: Window) -> Bools | None:
        """The rows of the groups that no curve stops short of, or None for all."""
        if not window.undefined:
            return None
        return self.cohort.per_row(
            np.sum([np.asarray(groups) for _, groups in window.undefined], axis=0) == 0
        )

    def _censored_inside(self, window: Window) -> Bools:
        censored: Bools = window.is_inside & (self.cohort.status == CENSORED)
        defined = self._defined(window)
        return censored if defined is None else censored & defined

    def _with_curve_weights(
        self, window: Window, curve: CurveField, at_end: Floats, is_survival: bool
    ) -> Window:
        if (curve, "own") not in self._curve_values:
            self._curve_values[curve, "own"] = curve.at(self.frame, self.cohort, self.cohort.time)
        rows = np.flatnonzero(self._censored_inside(window))
        later, earlier = at_end[rows], curve.checked(self._curve_values[curve, "own"][rows])
        chance = curve.ratio(later, earlier) if is_survival else curve.ratio(1 - later, 1 - earlier)
        return _with_event_free(window, rows, chance)

    def _with_column_weights(self, window: Window, field: Field) -> Window:
        rows = np.flatnonzero(self._censored_inside(window))
        chance = self._column(field)[rows]
        checks.check_finite(chance, field.label, "Everyone censored in the window needs a value.")
        chance = checks.check_probabilities(chance, field.label, "Pass S(end) / S(time).")
        return _with_event_free(window, rows, chance)

    def _with_censoring(self, window: Window, curve: CurveField) -> Window:
        at_end = curve.just_before(self.frame, self.cohort, self._per_row(window.end))
        window = self._noting_end(window, curve, at_end)
        needed = ~window.is_inside | (self.cohort.status != CENSORED)
        if (defined := self._defined(window)) is not None:
            needed &= defined
        chance = curve.checked(np.where(window.is_inside, self._uncensored, at_end), needed)
        if self.landmark is not None:
            chance = curve.ratio(chance * needed, curve.checked(self._at_landmark(curve), needed))
        if impossible := np.count_nonzero((chance == 0) & needed):
            found = "no chance of remaining uncensored for one who did"
            remedy = "Pass the chance of remaining uncensored, or shorten the horizon."
            checks.refuse_rows(curve.label, found, int(impossible), remedy)
        return replace(window, inverse_censoring=1 / np.where(needed, chance, 1.0))

    @cached
    def _uncensored(self) -> Floats:
        assert self.plan.censoring is not None
        return self.plan.censoring.just_before(self.frame, self.cohort, self.cohort.time)

    def _at_landmark(self, curve: CurveField) -> Floats:
        assert self.landmark is not None
        if (curve, "landmark") not in self._curve_values:
            values = curve.at(self.frame, self.cohort, self._per_row(self.landmark))
            self._curve_values[curve, "landmark"] = values
        return self._curve_values[curve, "landmark"]

    def _per_row(self, times: Floats) -> Floats:
        return times[:1] if self.plan.windows.stacked is None else self.cohort.per_row(times)


def _with_event_free(window: Window, censored: np.ndarray, chance: Floats) -> Window:
    event_free = (~window.is_inside).astype(np.float64)
    event_free[censored] = chance
    return replace(window, event_free=event_free)
