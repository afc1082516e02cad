"""The cumulative incidence of a cause, from a Cox model of every cause."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.columns import Column
from survacc.data.curves import marked
from survacc.data.times import Time
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.curve import ModelCurve, ModelValues
from survacc.models.cox.hazard import Hazard
from survacc.models.cox.product_limit import ProductLimit
from survacc.models.storage.stored import Content
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.sorting import sort


class _Steps(NamedTuple):
    """The event times of all causes together."""

    counter: Baseline  # its `hazard` numbers the steps, so `at` gives where a row stops in them
    shifts: Floats  # by cause and stratum: taken from the logs of the steps, and added to scores
    product_limit: ProductLimit


@dataclass(frozen=True, eq=False, repr=False)
class CauseSpecificCurve(ModelCurve, kind="cause_specific_incidence"):
    """F(t) = Σ S(u-) h₁(u) over event times u up to t, where S(t) = Π (1 - Σ over causes h(u))."""

    _competing: tuple[Hazard, ...]
    kind, has_event_free = "incidence", True

    def event_free(self, time: Column | Time) -> pl.Expr:
        """The chance of being free of every cause, as an expression."""
        return marked(self._expression(time, is_survival=True), "survival")

    def _values(self, label: str, inputs: Sequence[pl.Series], is_survival: bool) -> ModelValues:
        values = _Values(label, [self._hazard, *self._competing], inputs, is_survival)
        values.baseline, values.shifts, values.product_limit = self._steps
        return values

    def between(
        self, scores: Floats, stratum: Ints, start: Floats | None, end: Floats, tolerance: float
    ) -> Floats:
        """The incidence by `end` if event-free at `start`. `scores` holds causes by rows."""
        counter, shifts, product_limit = self._steps
        first = counter.bounds.take(stratum)
        if start is not None:
            first = np.fmax(first, counter.at(start, stratum, tolerance)).astype(first.dtype)
        logs = np.ascontiguousarray((scores + shifts.take(stratum, axis=1)).T)
        stops = counter.at(end, stratum, tolerance)[None]
        return np.asarray(product_limit(logs, first, stops)[0, 0])

    @cached
    def _steps(self) -> _Steps:
        baselines = [each.baseline for each in (self._hazard, *self._competing)]
        strata = np.arange(len(baselines[0].last_times), dtype=np.int32)
        stratum = np.concatenate([strata.repeat(np.diff(each.bounds)) for each in baselines])
        order, times = sort(np.concatenate([each.times for each in baselines]), stratum)
        is_new = np.append(True, (times[1:] != times[:-1]) | (np.diff(stratum[order]) != 0))
        step = np.empty_like(order)
        step[order] = is_new.cumsum() - 1
        logs = [each.log_steps() for each in baselines]
        # The middle step of each stratum becomes 1, so that floats can hold all but outliers'.
        middles = [(each.bounds[:-1] + each.bounds[1:] - 1) // 2 for each in baselines]
        shifts = np.nan_to_num([x[k] for x, k in zip(logs, middles, strict=True)], neginf=0)
        cause = np.arange(len(baselines)).repeat(list(map(len, logs)))
        table = np.full((np.count_nonzero(is_new), len(baselines)), -np.inf)
        table[step, cause] = np.concatenate(logs) - shifts[cause, stratum]
        bounds = stratum[order][is_new].searchsorted(np.append(strata, len(strata)))
        numbers = np.arange(1.0, len(table) + 1)
        counter = replace(
            baselines[0], bounds=bounds, times=times[is_new], hazard=numbers, is_log=False
        )
        return _Steps(counter, shifts, ProductLimit(table))

    def _content(self) -> Content:
        return self._hazard.content() | {"competing": [x.content() for x in self._competing]}

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        competing = tuple(map(Hazard.from_content, content["competing"]))
        return cls(Hazard.from_content(content), competing)


class _Values(ModelValues):
    shifts: Floats
    product_limit: ProductLimit

    def event_free(self, cohort: Cohort, times: Floats) -> Floats:
        survival = copy(self)
        survival._is_survival = True
        return survival.at(cohort, times)

    def compute(self, ratio: Floats, stratum: Ints, reached: Floats) -> Floats:
        stops = np.broadcast_to(reached, (len(reached), len(stratum))).copy()
        found = self.product_limit(ratio, self.baseline.bounds.take(stratum), stops)
        return found[1] if self._is_survival else found[0]  # type: ignore[no-any-return]

    def _ratios(self, scores: Floats, stratum: Ints) -> Floats:
        """The logs of the hazard ratios, as rows by causes."""
        return np.ascontiguousarray((scores + self.shifts.take(stratum, axis=1)).T)
