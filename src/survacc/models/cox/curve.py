"""The survival curve of a Cox model."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from survacc.data.callbacks import map_rows
from survacc.data.checks import as_times
from survacc.data.columns import Column, column
from survacc.data.curves import CurveReader, OwnCurve
from survacc.data.selection import Selection
from survacc.data.times import Time, round_off, time_expression
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.strata import Strata
from survacc.models.cox.values import MAX_EXPONENT, CoxValues
from survacc.models.linear_score import LinearScore
from survacc.models.storage.stored import Content, Stored, fields_of

When: TypeAlias = Column | Time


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

    def __call__(self, time: When) -> pl.Expr:
        when, score = time_expression(time), self._linear.expression()
        if self._strata is None:  # then no row can be refused
            hazard = when.map_batches(
                lambda t: self._hazard(t.to_frame()), pl.Float64, is_elementwise=True
            )
        else:
            keys = enumerate([when, *map(column, self._strata.columns)])
            hazard = map_rows((key.alias(str(k)) for k, key in keys), self._hazard, pl.Float64())
        own = score.clip(upper_bound=MAX_EXPONENT).exp() * hazard
        own = (score + hazard).exp() if self._baseline.is_log else own
        survival = (-own).exp().alias("survival")
        # `risk=` refuses what has this mark. Anything computed from it, such as 1 - S, has none.
        vars(survival)["is_survival"] = True
        return survival

    @property
    def last_time(self) -> float:
        """The end of follow-up in the training rows; in seconds if times are Durations."""
        return float(self._baseline.last_times.max())

    def select(self, selection: Selection, argument: str, label: str) -> CurveReader:
        parts = self._linear, self._baseline, self._strata
        return CoxValues.select(selection, argument, label, *parts)

    def __repr__(self) -> str:
        return "<Cox survival curve: call it with a time, or pass it as `survival=`>"

    def _content(self) -> Content:
        return parts_content(self._linear, self._baseline, self._strata)

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        return cls(*parts_from_content(content))

    def _hazard(self, rows: pl.DataFrame) -> pl.Series:
        when, *keys = rows.get_columns()
        self._baseline.check_unit(when.dtype)
        time, stratum = as_times(when, "The time given to the curve"), np.zeros(len(when), np.int32)
        if self._strata is not None:
            found = self._strata.find(keys)
            time, stratum[:] = np.where(found < 0, np.nan, time), np.maximum(found, 0)
        return pl.Series(self._baseline.at(time, stratum, round_off(when.dtype)), nan_to_null=True)


def parts_content(linear: LinearScore, baseline: Baseline | None, strata: Strata | None) -> Content:
    """What a curve and its model both store."""
    return {
        "score": linear.content(),
        "baseline": baseline and fields_of(baseline),
        "strata": strata and fields_of(strata),
    }


def parts_from_content(content: Content) -> tuple[LinearScore, Any, Strata | None]:
    return (
        LinearScore.from_content(content["score"]),
        content["baseline"] and Baseline(**content["baseline"]),
        content["strata"] and Strata(**content["strata"]),
    )
