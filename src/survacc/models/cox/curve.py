"""The survival curve of a Cox model: as an expression, and as metrics read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from survacc.data.callbacks import map_rows
from survacc.data.checks import as_times
from survacc.data.cohort import Cohort
from survacc.data.columns import Column, column, frame_of
from survacc.data.curves import CurveReader, CurveValues, OwnCurve, marked_as_survival
from survacc.data.selection import Selection
from survacc.data.times import ROUND_OFF, Time, round_off, time_expression
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.strata import Strata
from survacc.models.linear_score import LinearScore
from survacc.models.storage.stored import Content, Stored, fields_of
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.sums import has_nan, take


@dataclass(frozen=True, eq=False, repr=False)
class CoxCurve(OwnCurve, Stored, kind="cox_survival"):
    """S(t) = exp(-H(t) exp(score)), which gives an expression when called with a time.

    It is null after the last time of the training rows (of the row's stratum), and where the time,
    a covariate or a stratum is null.
    """

    _linear: LinearScore
    _baseline: Baseline
    _strata: Strata | None
    is_survival = True

    def __call__(self, time: Column | Time) -> pl.Expr:
        when = time_expression(time)
        if self._columns:
            named = (column(x).alias(str(k)) for k, x in enumerate([when, *self._columns]))
            survival = map_rows(named, self._of_rows, pl.Float64())
        else:
            survival = when.map_batches(
                lambda t: self._of_rows(t.to_frame()), pl.Float64, is_elementwise=True
            )
        return marked_as_survival(survival)

    @property
    def last_time(self) -> float:
        """The end of follow-up in the training rows; in seconds if times are Durations."""
        return float(self._baseline.last_times.max())

    def select(self, selection: Selection, argument: str, label: str) -> CurveReader:
        fields = [selection.add(each, argument, is_input=True) for each in self._columns]
        return lambda frame: _Values(label, self, [x.read(frame).alias(x.name) for x in fields])

    def __repr__(self) -> str:
        return "<Cox survival curve: call it with a time, or pass it as `survival=`>"

    @property
    def _columns(self) -> list[Column]:
        return [*self._linear.design.columns, *(self._strata.columns if self._strata else ())]

    def _of_rows(self, rows: pl.DataFrame) -> pl.Series:
        when, *inputs = rows.get_columns()
        self._baseline.check_unit(when.dtype)
        ratio, stratum = _Values("", self, inputs).of_rows(np.arange(len(when), dtype=np.int32))
        time = as_times(when, "The time given to the curve")
        hazard = self._baseline.at(time, stratum, round_off(when.dtype))
        return pl.Series(self._baseline.survival(ratio, hazard), nan_to_null=True)

    def _content(self) -> Content:
        baseline, strata = (part and fields_of(part) for part in (self._baseline, self._strata))
        return {"score": self._linear.content(), "baseline": baseline, "strata": strata}

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        return cls(
            LinearScore.from_content(content["score"]),
            content["baseline"] and Baseline(**content["baseline"]),
            content["strata"] and Strata(**content["strata"]),
        )


class _Values(CurveValues):
    """The curve on the rows of a frame. Scores are computed once, whatever the number of times."""

    def __init__(self, label: str, curve: CoxCurve, inputs: Sequence[pl.Series]) -> None:
        self._linear, self._baseline, self._strata = curve._linear, curve._baseline, curve._strata
        self.label, self.inputs = label, [each.name for each in inputs]
        self.round_off = max(self._baseline.tolerance, ROUND_OFF)
        names = self._linear.design.columns
        self._keys = inputs[len(names) :]
        self._covariates = frame_of(map(pl.Series.alias, inputs, names)) if names else None
        if self._covariates is not None:
            self._scores = self._linear.of_rows(self._covariates, strict=False).to_numpy()
        self._latest: tuple[Ints, Floats, Ints] | None = None

    def at_shared(self, cohort: Cohort, times: Floats) -> Floats:
        ratio, stratum = self._of(cohort)
        hazard = self._baseline.by_stratum(times, cohort.axis.tolerance)
        hazard = hazard if self._strata is None else hazard.take(stratum, axis=1)
        return self._baseline.survival(ratio, hazard).ravel()

    def at_own(self, cohort: Cohort, times: Floats) -> Floats:
        ratio, stratum = self._of(cohort)
        hazard = self._baseline.at(times, stratum, cohort.axis.tolerance)
        return self._baseline.survival(ratio, hazard)

    def has_ended(self, cohort: Cohort, values: Floats, times: Floats) -> Bools:
        stratum = np.tile(self._of(cohort.once)[1], cohort.repeats)
        return self._baseline.is_past(times.repeat(cohort.sizes), stratum, cohort.axis.tolerance)

    def of_rows(self, rows: Ints) -> tuple[Floats, Ints]:
        """The hazard ratios and strata of some rows. Only these rows can be refused."""
        score, stratum = np.zeros(len(rows)), np.zeros(len(rows), np.int32)
        if self._covariates is not None and has_nan(score := take(self._scores, rows)):
            self._linear.of_rows(self._covariates[rows[np.isnan(score)]])  # says what is wrong
        if self._strata is not None and len(rows):
            found = self._strata.find([key.gather(rows) for key in self._keys])
            score, stratum[:] = np.where(found < 0, np.nan, score), np.maximum(found, 0)
        return self._baseline.ratio(score), stratum

    def _of(self, cohort: Cohort) -> tuple[Floats, Ints]:
        if (latest := self._latest) is None or latest[0] is not cohort.rows:
            self._baseline.check_unit(cohort.axis.dtype)
            latest = self._latest = cohort.rows, *self.of_rows(cohort.rows)
        return latest[1:]
