"""A Cox model's curve on the rows of a frame, as metrics read it."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.columns import frame_of
from survacc.data.curves import CurveReader, CurveValues
from survacc.data.selection import Selection
from survacc.data.times import ROUND_OFF
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.strata import Strata
from survacc.models.linear_score import LinearScore
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.sums import has_nan, take

# exp of a score is kept finite, so that its product with a hazard of 0 is 0.
MAX_EXPONENT = 709.0


class CoxValues(CurveValues):
    """Scores are computed once, whatever the number of times."""

    def __init__(
        self,
        label: str,
        linear: LinearScore,
        baseline: Baseline,
        strata: Strata | None,
        covariates: Sequence[pl.Series],
        keys: Sequence[pl.Series],
    ) -> None:
        self.label, self.inputs = label, [each.name for each in (*covariates, *keys)]
        self.round_off = max(baseline.tolerance, ROUND_OFF)
        self._linear, self._baseline, self._strata = linear, baseline, strata
        self._covariates, self._keys = covariates, keys
        self._scores = self._score(None) if covariates else None
        self._latest: tuple[Ints, Floats, Ints] | None = None

    @classmethod
    def select(
        cls,
        selection: Selection,
        argument: str,
        label: str,
        linear: LinearScore,
        baseline: Baseline,
        strata: Strata | None,
    ) -> CurveReader:
        fields = [
            [selection.add(each, argument, is_input=True) for each in columns]
            for columns in (linear.design.columns, strata.columns if strata else ())
        ]

        def read(frame: pl.DataFrame) -> CoxValues:
            covariates, keys = ([x.read(frame).alias(x.name) for x in part] for part in fields)
            return cls(label, linear, baseline, strata, covariates, keys)

        return read

    def at_shared(self, cohort: Cohort, times: Floats) -> Floats:
        ratio, stratum = self._of(cohort)
        count = len(self._baseline.last_times)
        each = np.tile(np.arange(count, dtype=np.int32), len(times))
        hazard = self._baseline.at(times.repeat(count), each, cohort.axis.tolerance)
        hazard = hazard.reshape(len(times), count)
        return self._survival(ratio, hazard if count == 1 else hazard.take(stratum, axis=1)).ravel()

    def at_own(self, cohort: Cohort, times: Floats) -> Floats:
        ratio, stratum = self._of(cohort)
        return self._survival(ratio, self._baseline.at(times, stratum, cohort.axis.tolerance))

    def has_ended(self, cohort: Cohort, values: Floats, times: Floats) -> Bools:
        stratum = np.tile(self._of(cohort.once)[1], cohort.repeats)
        return self._baseline.is_past(times.repeat(cohort.sizes), stratum, cohort.axis.tolerance)

    def _survival(self, ratio: Floats, hazard: Floats) -> Floats:
        with np.errstate(over="ignore"):
            own = -np.exp(ratio + hazard) if self._baseline.is_log else ratio * -hazard
        return np.exp(own, out=own)

    def _score(self, rows: Ints | None) -> Floats:
        """Of all rows, with NaN where there is none; or of some, with the reason as an error."""
        frame, linear = frame_of(self._covariates), self._linear
        frame = frame if rows is None else frame[rows]
        line = linear.estimates, linear.centre
        return linear.design.linear_predictor(frame, *line, strict=rows is not None).to_numpy()

    def _of(self, cohort: Cohort) -> tuple[Floats, Ints]:
        """Each row's exp(score), or its score if the baseline holds logs; and its stratum."""
        if (latest := self._latest) is not None and latest[0] is cohort.rows:
            return latest[1:]
        self._baseline.check_unit(cohort.axis.dtype)
        score = np.zeros(len(cohort)) if self._scores is None else take(self._scores, cohort.rows)
        if has_nan(score):
            self._score(cohort.rows[np.isnan(score)])
        stratum: Ints = np.zeros(len(cohort), np.int32)
        if self._strata is not None and len(cohort):
            stratum = self._strata.find([key.gather(cohort.rows) for key in self._keys])
            score[stratum < 0], stratum = np.nan, np.maximum(stratum, 0)
        ratio = score if self._baseline.is_log else np.exp(np.minimum(score, MAX_EXPONENT))
        self._latest = cohort.rows, ratio, stratum
        return ratio, stratum
