"""From the selected columns to a Cox or a Fine-Gray model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from survacc.data.cohort import Cohort
from survacc.data.columns import Column, Columns, listed
from survacc.data.outcome import Outcome
from survacc.data.selection import Selection
from survacc.errors import FitError
from survacc.models.cox.fitting import Covariates, Fitter, baseline_of
from survacc.models.cox.hazard import Hazard
from survacc.models.cox.incidence import CauseSpecificCurve
from survacc.models.cox.model import CoxModel, FineGrayModel
from survacc.models.cox.newton import Maximum
from survacc.models.cox.product_limit import MAX_CAUSES
from survacc.models.cox.strata import Strata
from survacc.models.linear_score import LinearScore
from survacc.numerics.arrays import COMPETING

_MERGE_CAUSES = "Give rare causes one code, as only the cause of interest must stay apart."
_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Training:
    """The checked arguments of a fit. Its methods take any rows of the selected columns."""

    formula: str
    fitter: Fitter
    covariates: Covariates
    outcome: Outcome
    strata: Sequence[tuple[str, Column]]  # each one's name, and how it was given
    schema: pl.Schema  # of the user's frame
    confidence: float | None

    @classmethod
    def select(
        cls,
        selection: Selection,
        formula: str,
        fitter: Fitter,
        confidence: float | None,
        strata: Columns | None,
        **columns: Any,
    ) -> Self:
        covariates = Covariates.select(selection, [formula])
        outcome = Outcome.select(selection, strata=strata, **columns)
        named = [
            pair for item in listed(strata) for pair in selection.expand(item, "strata").items()
        ]
        assert selection.source is not None
        schema = selection.source.collect_schema()
        return cls(formula, fitter, covariates, outcome, named, schema, confidence)

    def cox(self, selected: pl.DataFrame) -> CoxModel:
        cohort, robust = self.outcome.read(selected), bool(self.outcome.weight or self.outcome.id)
        hazard, facts = self._fit(selected, cohort, robust)
        if self.outcome.cause is None:
            return CoxModel(hazard, **facts)
        try:
            incidence = CauseSpecificCurve(hazard, self._competing(selected, cohort))
        except FitError as error:
            return CoxModel(hazard, **facts, _no_incidence=str(error))
        return CoxModel(hazard, **facts, _incidence=incidence)

    def fine_gray(self, selected: pl.DataFrame) -> FineGrayModel:
        hazard, facts = self._fit(selected, self.outcome.read(selected), robust=True)
        return FineGrayModel(hazard, **facts)

    def _fit(
        self, selected: pl.DataFrame, cohort: Cohort, robust: bool
    ) -> tuple[Hazard, dict[str, Any]]:
        hazard, maximum = self._hazard(selected, cohort)
        if self.strata:
            firsts = cohort.rows[cohort.bounds[:-1]]
            keys = [field.read(selected).gather(firsts) for field in self.outcome.strata]
            hazard = replace(hazard, strata=Strata.of(self.strata, keys, self.schema))
        covariance, cause = None, self.outcome.cause
        if self.confidence is not None:
            covariance = maximum.sandwich(cohort) if robust else maximum.inverse
        clusters = cohort.effective().item() if cohort.is_clustered.item() else math.inf
        return hazard, {
            "few_clusters": clusters if clusters < _FEW_CLUSTERS else None,
            "covariance": covariance,
            "confidence": None if self.confidence is None else float(self.confidence),
            "robust": robust,
            "ties": self.fitter.ties,
            "penalty": float(self.fitter.penalty),
            "cause": cause if cause is None or isinstance(cause, str) else int(cause),
            "n": len(cohort) if cohort.count is None else int(cohort.count.sum()),
            "n_events": int(maximum.likelihood.sets.subjects.sum()),
            "log_likelihood": maximum.value,
            "null_log_likelihood": maximum.null_value,
        }

    def _hazard(self, selected: pl.DataFrame, cohort: Cohort) -> tuple[Hazard, Maximum]:
        design, maximum = self.fitter.fit(self.formula, self.covariates.read(selected), cohort)
        score = LinearScore(design, maximum.coefficients, maximum.likelihood.centre)
        return Hazard(score, baseline_of(maximum, cohort)), maximum

    def _competing(self, selected: pl.DataFrame, cohort: Cohort) -> tuple[Hazard, ...]:
        """A model of each other cause that occurs."""
        causes, hazards = other_causes(self.outcome, selected, cohort), []
        for cause in causes:
            outcome = replace(self.outcome, cause=cause)
            try:
                hazards.append(self._hazard(selected, outcome.read(selected))[0])
            except FitError as error:
                merge = f" {_MERGE_CAUSES}" if len(causes) > 1 else ""
                raise FitError(f"That of cause {cause!r} failed. {error}{merge}") from None
        return tuple(hazards)


def other_causes(outcome: Outcome, selected: pl.DataFrame, cohort: Cohort) -> list[Any]:
    """The codes of the competing events that occur."""
    events = outcome.event.read(selected).gather(cohort.rows[cohort.status == COMPETING])
    causes = events.unique().sort().to_list()
    if len(causes) >= MAX_CAUSES:
        raise FitError(
            f"There are {len(causes) + 1:,} causes, and the limit is {MAX_CAUSES}. {_MERGE_CAUSES}"
        )
    return [cause if isinstance(cause, str) else int(cause) for cause in causes]
