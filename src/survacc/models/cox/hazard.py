"""What predictions need from a proportional hazards model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from survacc.data.columns import Column
from survacc.data.times import GivenTimes, TimeAxis, Times
from survacc.errors import InputError
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.strata import Strata
from survacc.models.linear_score import Score, score_from_content
from survacc.models.storage.stored import Content, fields_of

# Outside these cumulative hazards, a probability no longer gives the hazard back to six digits.
_LEAST, _MOST_FOR_SURVIVAL, _MOST_FOR_INCIDENCE = 1e-10, 700.0, 23.0


@dataclass(frozen=True, eq=False)
class Hazard:
    """A row's hazard is its stratum's baseline times exp(score)."""

    score: Score
    _baseline: Baseline | None = None  # a model may have the score alone
    strata: Strata | None = None

    @property
    def baseline(self) -> Baseline:
        assert self._baseline is not None
        return self._baseline

    @property
    def columns(self) -> Sequence[Column]:
        return [*self.score.columns, *(self.strata.columns_for_new_rows() if self.strata else ())]

    def table(self, at: Times | None, name: str) -> pl.DataFrame:
        """The strata, `time`, and the `survival` or `incidence` where every term is 0."""
        baseline = self.baseline
        axis = TimeAxis(baseline.tolerance, "us" if baseline.is_duration else None)
        if at is None:
            stratum, time = baseline.points()
        else:
            given, count = GivenTimes.parse(at, "at"), len(baseline.last_times)
            axis = axis.meeting(given, "The time of the model")
            stratum = np.arange(count, dtype=np.int32).repeat(len(given.values))
            time = np.tile(given.values, count)
        logs = baseline.log_gain(None, baseline.at(time, stratum, axis.tolerance))
        most = _MOST_FOR_SURVIVAL if name == "survival" else _MOST_FOR_INCIDENCE
        logs += self.score.at_zero
        largest = np.full(len(baseline.last_times), -np.inf)
        np.fmax.at(largest, stratum, logs)
        is_too_small = np.isfinite(largest) & (largest < np.log(_LEAST))
        if len(lost := largest[(largest > np.log(most)) | is_too_small]):
            raise InputError(
                f"Where every term is 0, the cumulative hazard reaches exp({lost[0]:.0f}), which a "
                "probability cannot show. Measure each term from a typical value, as in "
                "I(year - 2010), and fit the model again."
            )
        if axis.is_duration and not np.allclose(time.round(6), time, rtol=1e-15, atol=0):
            axis = axis._replace(unit="ns")
        values = np.exp(-np.exp(logs)) if name == "survival" else 0 - np.expm1(-np.exp(logs))
        keys = self.strata.table(["time", name]) if self.strata else []
        own = axis.series("time", time), pl.Series(name, values, nan_to_null=True)
        return pl.DataFrame([*(key.gather(stratum) for key in keys), *own])

    def content(self) -> Content:
        baseline, strata = (part and fields_of(part) for part in (self._baseline, self.strata))
        return {"score": self.score.content(), "baseline": baseline, "strata": strata}

    @classmethod
    def from_content(cls, content: Content) -> Self:
        return cls(
            score_from_content(content["score"]),
            content["baseline"] and Baseline(**content["baseline"]),
            content["strata"] and Strata(**content["strata"]),
        )
