"""The curves of proportional hazards models: as expressions, and as metrics read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from survacc.data.checks import as_times
from survacc.data.cohort import Cohort
from survacc.data.columns import Column, column, frame_of
from survacc.data.curves import CurveReader, CurveValues, OwnCurve, marked
from survacc.data.selection import Selection
from survacc.data.times import ROUND_OFF, Time, round_off, time_expression
from survacc.errors import InputError
from survacc.models.cox.hazard import Hazard
from survacc.models.storage.stored import Content, Stored
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.sums import has_nan, take


@dataclass(frozen=True, eq=False, repr=False)
class ModelCurve(OwnCurve, Stored):
    """A curve that gives an expression when it is called with a time.

    It is null after the last time of the training rows (of the row's stratum), and where the time,
    a covariate or a stratum is null.
    """

    _hazard: Hazard
    kind = "survival"

    def __call__(self, time: Column | Time) -> pl.Expr:
        return marked(self._expression(time, self.kind == "survival"), self.kind)

    @property
    def last_time(self) -> float:
        """The end of follow-up in the training rows; in seconds if times are Durations."""
        return float(self._hazard.baseline.last_times.max())

    def select(self, selection: Selection, argument: str, label: str) -> CurveReader:
        if self.kind == "incidence" and argument != "risk":
            raise InputError(
                f"`{argument}` was given a model's incidence curve, in which higher means sooner. "
                "Pass it as `risk=`."
            )
        fields = [selection.add(each, argument, is_input=True) for each in self._hazard.columns]
        return lambda frame: self._values(
            label, [x.read(frame).alias(x.name) for x in fields], self.kind == "survival"
        )

    def __repr__(self) -> str:
        is_survival = self.kind == "survival"
        name, keyword = ("Cox survival", "survival") if is_survival else ("Incidence", "risk")
        return f"<{name} curve: call it with a time, or pass it as `{keyword}=`>"

    def _values(self, label: str, inputs: Sequence[pl.Series], is_survival: bool) -> "ModelValues":
        return ModelValues(label, [self._hazard], inputs, is_survival)

    def _expression(self, time: Column | Time, is_survival: bool) -> pl.Expr:
        when, compute = time_expression(time), partial(self._of_rows, is_survival)
        if not (columns := self._hazard.columns):
            return when.map_batches(
                lambda t: compute(t.to_frame()), pl.Float64, is_elementwise=True
            )
        named = (column(each).alias(str(k)) for k, each in enumerate([when, *columns]))
        return self._hazard.score.map_rows(named, compute)

    def _of_rows(self, is_survival: bool, rows: pl.DataFrame) -> pl.Series:
        when, *inputs = rows.get_columns()
        self._hazard.baseline.check_unit(when.dtype)
        values = self._values("", inputs, is_survival)
        ratio, stratum = values.of_rows(np.arange(len(when), dtype=np.int32))
        time = as_times(when, "The time given to the curve")
        reached = values.baseline.at(time, stratum, round_off(when.dtype))
        return pl.Series(values.compute(ratio, stratum, reached[None])[0], nan_to_null=True)

    def _content(self) -> Content:
        return self._hazard.content()

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        return cls(Hazard.from_content(content))


class CoxCurve(ModelCurve, kind="cox_survival"):
    """S(t) = exp(-H(t) exp(score))."""


class SubdistributionCurve(ModelCurve, kind="subdistribution_incidence"):
    """F(t) = 1 - exp(-H(t) exp(score)), for the hazard of a Fine-Gray model."""

    kind = "incidence"


class ModelValues(CurveValues):
    """A curve on the rows of a frame. Scores are computed once, whatever the number of times."""

    def __init__(
        self, label: str, hazards: Sequence[Hazard], inputs: Sequence[pl.Series], is_survival: bool
    ) -> None:
        self._hazard = hazards[0]
        self._is_survival = is_survival
        self.baseline = hazards[0].baseline
        self.label, self.inputs = label, [each.name for each in inputs]
        self.round_off = max(self.baseline.tolerance, ROUND_OFF)
        if not self.baseline.is_linear:
            times = self.baseline.times
            self.steps = times if len(self.baseline.last_times) == 1 else np.unique(times)
        names = self._hazard.score.columns
        self._keys, self._causes = inputs[len(names) :], len(hazards)
        self._covariates = frame_of(map(pl.Series.alias, inputs, names)) if names else None
        if (rows := self._covariates) is not None:
            self._scores = [x.score.of_rows(rows, strict=False).to_numpy() for x in hazards]
        self._latest: tuple[Ints, Floats, Ints] | None = None

    def at_shared(self, cohort: Cohort, times: Floats) -> Floats:
        ratio, stratum = self._of(cohort)
        reached = self.baseline.by_stratum(times, cohort.axis.tolerance)
        by_row = reached.take(stratum, 1) if self._keys else reached
        return self.compute(ratio, stratum, by_row).ravel()

    def at_own(self, cohort: Cohort, times: Floats) -> Floats:
        ratio, stratum = self._of(cohort)
        reached = self.baseline.at(times, stratum, cohort.axis.tolerance)
        return self.compute(ratio, stratum, reached[None]).ravel()

    def has_ended(self, cohort: Cohort, values: Floats, times: Floats) -> Bools:
        stratum = np.tile(self._of(cohort.once)[1], cohort.repeats)
        return self.baseline.is_past(times.repeat(cohort.sizes), stratum, cohort.axis.tolerance)

    def compute(self, ratio: Floats, stratum: Ints, reached: Floats) -> Floats:
        """Times by rows, from `of_rows` and from what `baseline` gives at those times."""
        with np.errstate(over="ignore"):
            own = -np.exp(ratio + reached) if self.baseline.is_log else ratio * -reached
        return np.exp(own, out=own) if self._is_survival else 0 - np.expm1(own, out=own)

    def of_rows(self, rows: Ints) -> tuple[Floats, Ints]:
        """The hazard ratios and strata of some rows. Only these rows can be refused."""
        scores, stratum = np.zeros((self._causes, len(rows))), np.zeros(len(rows), np.int32)
        if self._covariates is not None:
            for of_all, out in zip(self._scores, scores, strict=True):
                take(of_all, rows, out)
            if has_nan(scores[0]):  # a strict call raises the error that says why
                self._hazard.score.of_rows(self._covariates[rows[np.isnan(scores[0])]])
        if (strata := self._hazard.strata) is not None and len(rows):
            found = strata.find([key.gather(rows) for key in self._keys])
            scores[:, found < 0], stratum[:] = np.nan, np.maximum(found, 0)
        return self._ratios(scores, stratum), stratum

    def _ratios(self, scores: Floats, stratum: Ints) -> Floats:
        """exp(score), kept finite so that a hazard of 0 stays 0. For a log baseline, the score."""
        return scores if self.baseline.is_log else np.exp(np.minimum(scores, 709))

    def _of(self, cohort: Cohort) -> tuple[Floats, Ints]:
        if (latest := self._latest) is None or latest[0] is not cohort.rows:
            self.baseline.check_unit(cohort.axis.dtype)
            latest = self._latest = cohort.rows, *self.of_rows(cohort.rows)
        return latest[1:]
