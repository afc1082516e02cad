"""The survival curve of a Cox model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from survacc.arrays import Floats, Ints
from survacc.errors import InputError
from survacc.inputs.callbacks import map_rows
from survacc.inputs.checks import as_times
from survacc.inputs.columns import Column, column
from survacc.inputs.times import Time, round_off, time_expression
from survacc.models.baseline import Baseline
from survacc.models.linear_score import LinearScore
from survacc.models.storage.stored import Content, Stored, fields_of
from survacc.models.strata import Strata

When: TypeAlias = Column | Time

_MAX_EXPONENT = 709.0


@dataclass(frozen=True, eq=False, repr=False)
class CoxCurve(Stored, kind="cox_survival"):
    """S(t) = exp(-H(t) exp(score)), which gives an expression when called with a time.

    It is null after the last time of the training rows (of the row's stratum), and where the time,
    a covariate or a stratum is null.
    """

    _linear: LinearScore
    _baseline: Baseline
    _strata: Strata | None
    _ratio_column: str | None = None  # holds exp(score), or the score if the baseline holds logs
    is_survival = True

    def __call__(self, time: When) -> pl.Expr:
        hazard = self._map(time, self._hazard, pl.Float64())
        own = (self._ratio() + hazard).exp() if self._baseline.is_log else self._ratio() * hazard
        survival = (-own).exp().alias("survival")
        # `risk=` refuses what has this mark. Anything computed from it, such as 1 - S, has none.
        vars(survival)["is_survival"] = True
        return survival

    @property
    def last_time(self) -> float:
        """The end of follow-up in the training rows; in seconds if times are Durations."""
        return float(self._baseline.last_times.max())

    @property
    def round_off(self) -> float:
        """The relative difference up to which a time is that of a training row."""
        return self._baseline.tolerance

    def covers(self, time: When) -> pl.Expr:
        """Whether the curve reaches this time, which with strata differs from row to row."""
        return self._map(time, self._covers, pl.Boolean())

    def with_stored_ratio(self, name: str) -> tuple[pl.Expr, "CoxCurve"]:
        """exp(score), and this curve as it reads that from a column: once for many times."""
        return self._ratio(), replace(self, _ratio_column=name)

    def __repr__(self) -> str:
        return "<Cox survival curve: call it with a time, or pass it as `survival=`>"

    def _content(self) -> Content:
        return parts_content(self._linear, self._baseline, self._strata)

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        return cls(*parts_from_content(content))

    def _map(
        self, time: When, function: Callable[[pl.DataFrame], pl.Series], dtype: pl.DataType
    ) -> pl.Expr:
        when = time_expression(time)
        if self._strata is None:  # then no row can be refused
            return when.map_batches(lambda t: function(t.to_frame()), dtype, is_elementwise=True)
        keys = [when, *map(column, self._strata.columns)]
        return map_rows((key.alias(str(k)) for k, key in enumerate(keys)), function, dtype)

    def _ratio(self) -> pl.Expr:
        if self._ratio_column is not None:
            return pl.col(self._ratio_column)
        if self._baseline.is_log:
            return self._linear.expression()
        # Kept finite, so that its product with a hazard of 0 is 0.
        return self._linear.expression().clip(upper_bound=_MAX_EXPONENT).exp()

    def _hazard(self, rows: pl.DataFrame) -> pl.Series:
        return pl.Series(self._baseline.at(*self._read(rows)), nan_to_null=True)

    def _covers(self, rows: pl.DataFrame) -> pl.Series:
        return pl.Series(~self._baseline.is_past(*self._read(rows)))

    def _read(self, rows: pl.DataFrame) -> tuple[Floats, Ints, float]:
        """Times (NaN where nothing can be predicted), strata, and the round-off of those times."""
        when, *keys = rows.get_columns()
        dtype = when.dtype
        if (dtype == pl.Duration) != self._baseline.is_duration and dtype != pl.Null:
            kind = "Durations" if self._baseline.is_duration else "plain numbers"
            raise InputError(
                f"The model was fitted to times that are {kind}, and its curve was given a time of "
                f"type {dtype}. Give times in the form and unit of the training rows."
            )
        time = as_times(when, "The time given to the curve")
        if self._strata is None:
            return time, np.zeros(len(time), dtype=np.int32), round_off(dtype)
        stratum = self._strata.find(keys)
        return np.where(stratum < 0, np.nan, time), np.maximum(stratum, 0), round_off(dtype)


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
