"""A cohort with its predictions, handed out a block of horizons at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from survacc.data import checks
from survacc.data.censoring.bands import BandChooser
from survacc.data.censoring.halving import FEWEST
from survacc.data.cohort import Cohort
from survacc.data.curves import CurveValues
from survacc.data.notes import Note
from survacc.data.predictions import ColumnValues, Prediction, Reads
from survacc.data.scores import Scores
from survacc.data.whole_curve import WholeCurve
from survacc.data.window import Window
from survacc.numerics.arrays import CASE, Floats, any_of
from survacc.numerics.sorting import Ranker, ascending
from survacc.numerics.sums import take, tiled
from survacc.numerics.threads import in_parallel, slices, task_map

# Rows times horizons. A block is scored at once, and stays in the processor's cache.
_BLOCK = 1 << 18
# Curves are evaluated for a round of several blocks at once, which shares their common parts.
_ROUND = 5_000_000
_OWN_WEIGHTS = Note("the prediction supplied its own weights, which lets a model grade itself")


@dataclass(eq=False)
class Sample:
    """Those at risk at one landmark. Only their predictions are checked, and only when needed."""

    cohort: Cohort
    landmark: Floats | None  # per group
    horizons: Floats
    predictions: Sequence[Prediction]
    reads: Reads
    model_weights: bool = False
    # Gives a window its censoring weights. Without it, they come from one curve per stratum.
    censoring: Callable[[Window], Window] | None = None
    has_censoring_curve: bool = False  # one that differs from row to row
    any_scale: bool = False  # whether a `risk` curve need not give probabilities
    needs_ranks: bool = False  # whether the metric will rank the predictions
    # What every horizon shares, by prediction or curve and by purpose.
    _shared: dict[tuple[Any, str], Any] = field(default_factory=dict)
    _windows: dict[bytes, Window] = field(default_factory=dict)

    @property
    def has_curves(self) -> bool:
        """Whether each horizon has values of its own."""
        sources = [x for each in self.predictions for x in (each.source, each.after_censoring)]
        return self.has_censoring_curve or any(isinstance(x, CurveValues) for x in sources)

    def with_predictions(self, predictions: Sequence[Prediction]) -> "Sample":
        """The same rows, with other predictions. What a small window has worked out is kept."""
        sample = object.__new__(Sample)
        vars(sample).update(vars(self), predictions=predictions, _shared={})
        return sample

    @np.errstate(all="ignore")
    def allow_for_dependence(self, count: int, is_summed: bool) -> None:
        """Use bands wherever censoring depends on one of the first `count` predictions."""
        if any_of(self.cohort.n >= 2 * FEWEST) and self.cohort.starts_together:
            horizons = ascending(self.horizons)
            predictions = [partial(self._for_bands, p) for p in range(count)]
            chooser = BandChooser(self._plain_window(horizons), horizons, predictions, is_summed)
            self.censoring = chooser if chooser.has_bands else None

    def rounds(self, fewest: int = 1, start: int = 0) -> Iterator[tuple["Sample", list[slice]]]:
        """This sample made ready for some blocks of horizons, and those. Memory is one round's."""
        count, rows = len(self.horizons), len(self.cohort) or 1
        if count == 1 or count * rows * len(self.predictions) <= _BLOCK:
            yield from [(self, [slice(0, count)])][start:]
            return
        # A column serves every horizon, so it is ranked once.
        columns = [each for each in self.predictions if isinstance(each.source, ColumnValues)]
        list(task_map(self._column_scores, columns, rows=rows))
        step = max(_ROUND // (rows * len(self.predictions)), fewest) if self.has_curves else count
        for first in range(start, count, step):
            stop = min(first + step, count)
            parts = slices(stop - first, _count_blocks(rows, stop - first))
            blocks = [slice(first + part.start, first + part.stop) for part in parts]
            yield self._read_ahead(self.horizons[first:stop]) if len(blocks) > 1 else self, blocks

    def window(self, block: slice) -> Window:
        """The windows of a block of horizons."""
        window = self._plain_window(self.horizons[block])
        return window if self.censoring is None else self.censoring(window)

    def _plain_window(self, horizons: Floats) -> Window:
        if (window := self._windows.get(key := horizons.tobytes())) is None:
            landmark = None if self.landmark is None else tiled(self.landmark, len(horizons))
            cohort = self.cohort.repeated(len(horizons))
            window = Window(cohort, landmark, horizons.repeat(self.cohort.n_groups))
            if len(self.cohort) * len(self.horizons) <= _BLOCK:
                self._windows[key] = window
        return window

    def scored(self, p: int, window: Window) -> tuple[Window, Scores]:
        """The window as the p-th prediction leaves it, and that prediction."""
        prediction, cohort = self.predictions[p], window.cohort
        curve, weights = prediction.source, prediction.after_censoring
        if (p, "only") in self._shared:
            return window, self._shared.pop((p, "only"))
        if isinstance(curve, ColumnValues):
            scores = self._column_scores(prediction).repeated(cohort.repeats, cohort.bounds)
        elif self.model_weights and weights is None:
            window, values = self._at_end(replace(window, remarks=(_OWN_WEIGHTS,)), curve)
            scores, weighted = in_parallel(
                lambda: self._curve_scores(p, curve, values, window),
                lambda: self._with_curve_weights(window, curve, values, prediction.is_survival),
                rows=len(cohort),
            )
            return weighted, scores
        else:
            any_scale = self.any_scale and not prediction.is_survival
            window, values = self._at_end(window, curve, any_scale)
            scores = self._curve_scores(p, curve, values, window)
        if isinstance(weights, ColumnValues):
            window = self._with_column_weights(window, weights)
        elif weights is not None:
            window, values = self._at_end(window, weights)
            window = self._with_curve_weights(window, weights, values, is_survival=True)
        return window, scores

    def whole_curve(self, p: int, ends_alike: bool = False) -> WholeCurve:
        """The p-th prediction. `ends_alike` also finds out how far all predictions reach."""
        prediction, cohort = self.predictions[p], self.cohort
        source = prediction.source
        assert isinstance(source, CurveValues)

        def conditional() -> WholeCurve:
            curve = WholeCurve(
                source, prediction.is_survival, self.any_scale and not prediction.is_survival
            )
            if self.landmark is not None:
                curve.condition(cohort, self.landmark)
            return curve

        curve: WholeCurve = self._once(p, "whole", conditional)
        if ends_alike and curve.first_unreached is None:
            is_null = np.isnan([self.at_own_time(k) for k in range(len(self.predictions))])
            rows = np.flatnonzero(is_null.any(axis=0) & (cohort.status == CASE))
            first = np.full(cohort.n_groups, np.inf)
            np.minimum.at(first, cohort.group_of(rows), cohort.time[rows])
            curve.first_unreached = first
        return curve

    def at_own_time(self, p: int) -> Floats:
        """The p-th curve at the end of each row's follow-up."""
        curve = self.whole_curve(p)
        values: Floats = self._once(
            p, "at own time", lambda: curve.at_own(self.cohort, self.cohort.time)
        )
        curve.check_inputs(self.cohort, values)
        return values

    def _read_ahead(self, horizons: Floats) -> "Sample":
        is_stacked = self.landmark is not None and (self.landmark != self.landmark[0]).any()
        if is_stacked or self.reads == "curves":
            return self
        ready, ends = copy(self), horizons + (0 if self.landmark is None else self.landmark[0])
        ready.predictions = [
            replace(each, source=each.source.read_ahead(self.cohort, ends))
            if isinstance(each.source, CurveValues)
            else each
            for each in self.predictions
        ]
        return ready

    def _once(self, owner: Any, purpose: str, compute: Callable[[], Any]) -> Any:
        if (owner, purpose) not in self._shared:
            self._shared[owner, purpose] = compute()
        return self._shared[owner, purpose]

    def _column_scores(self, prediction: Prediction) -> Scores:
        column, is_survival = prediction.source, prediction.is_survival
        assert isinstance(column, ColumnValues)
        scores: Scores = self._once(
            column, "scores", partial(column.scores, self.cohort, self.reads, is_survival)
        )
        return scores

    def _curve_scores(self, p: int, curve: CurveValues, values: Floats, window: Window) -> Scores:
        cohort, is_survival = window.cohort, self.predictions[p].is_survival
        if self.landmark is not None:
            if not (is_survival or checks.are_probabilities(values)):
                remedy = "At a landmark it is read as a probability. Pass `survival=` a curve."
                values = checks.check_probabilities(values, curve.label, remedy)
            start = curve.checked(self._at_landmark(curve, cohort), window.is_defined)
            if (free := self._event_free(curve, cohort)) is not None:
                gain = np.where(free > 0, values - start, 1.0)
                values = np.clip(gain / np.where(free > 0, free, 1.0), 0, 1)
            else:
                values = curve.ratio(*((values, start) if is_survival else (1 - values, 1 - start)))
                is_survival = True
        if self.reads != "ranks":
            return Scores(cohort.bounds, is_survival, values)
        ranker = self._once(p, "ranker", lambda: Ranker(self.cohort.bounds, len(self.horizons)))
        return Scores(cohort.bounds, is_survival, None, ranker(values, cohort.repeats, is_survival))

    def _at_landmark(self, curve: CurveValues, cohort: Cohort) -> Floats:
        start = self.landmark
        assert start is not None
        values = self._once(curve.origin, "landmark", lambda: curve.at(self.cohort, start))
        return tiled(values, cohort.repeats)

    def _event_free(self, curve: CurveValues, cohort: Cohort) -> Floats | None:
        start = self.landmark
        assert start is not None
        free = self._once(curve.origin, "free", lambda: curve.event_free(self.cohort, start))
        return None if free is None else tiled(free, cohort.repeats)

    def _at_end(
        self, window: Window, curve: CurveValues, any_scale: bool = False
    ) -> tuple[Window, Floats]:
        values = curve.at(window.cohort, window.end)
        if not window.undefined and checks.are_probabilities(values):
            return window, values
        window = window.noting(*curve.ends(window.cohort, values, window.end))
        return window, curve.checked(values, window.is_defined, any_scale)

    def _with_curve_weights(
        self, window: Window, curve: CurveValues, at_end: Floats, is_survival: bool
    ) -> Window:
        cohort, rows = self.cohort, _lost_rows(window)
        own = self._once(curve.origin, "own", lambda: curve.at_own(cohort, cohort.time))
        later, earlier = at_end[rows], curve.checked(own.take(rows % max(len(cohort), 1)))
        chance = curve.ratio(later, earlier) if is_survival else curve.ratio(1 - later, 1 - earlier)
        return _with_event_free(window, rows, chance)

    def _with_column_weights(self, window: Window, column: ColumnValues) -> Window:
        rows = _lost_rows(window)
        chance = take(column.values, window.cohort.rows)[rows]
        checks.check_finite(chance, column.label, "Everyone censored in the window needs a value.")
        chance = checks.check_probabilities(chance, column.label, "Pass S(end) / S(time).")
        return _with_event_free(window, rows, chance)

    def _for_bands(self, p: int) -> Scores:
        """The prediction whose ranks may form bands: a curve's are those of the middle horizon."""
        prediction, cohort = self.predictions[p], self.cohort
        if isinstance(prediction.source, ColumnValues):
            return self._column_scores(prediction)
        horizons, is_open = ascending(self.horizons), None
        found: np.ndarray = np.empty(0)
        for horizon in horizons[len(horizons) // 2 :: -1]:
            window, scores = self.scored(p, self._plain_window(np.array([horizon])))
            if is_open is None and window.is_defined is None:
                if len(self.horizons) == 1:
                    self._shared[p, "only"] = scores  # which spares reading it again
                    if self.needs_ranks:
                        scores.ranks_once  # noqa: B018  (which spares the test a sort of its own)
                return scores
            # Where the curve stops short, an earlier horizon serves.
            found = (
                scores.ordering if is_open is None else np.where(is_open, scores.ordering, found)
            )
            if window.is_defined is None:
                break
            is_open = ~window.is_defined if is_open is None else is_open & ~window.is_defined
        return Scores(cohort.bounds, False, np.asarray(found, np.float64))


def _count_blocks(rows: int, horizons: int) -> int:
    if rows * horizons <= _BLOCK:
        return 1
    # Up to eight horizons share a block's steps in Python, and a grid's fetch from memory.
    size = min(max(_BLOCK, 8 * rows), 4 * _BLOCK)
    # An even number keeps two threads equally busy.
    return min(2 * math.ceil(rows * horizons / size / 2), horizons)


def _lost_rows(window: Window) -> np.ndarray:
    defined = window.is_defined
    return np.flatnonzero(window.is_lost if defined is None else window.is_lost & defined)


def _with_event_free(window: Window, lost: np.ndarray, chance: Floats) -> Window:
    event_free = (~window.is_inside).astype(np.float64)
    event_free[lost] = chance
    return replace(window, event_free=event_free)
