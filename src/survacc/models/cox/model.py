"""A fitted Cox model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from survacc.errors import InputError
from survacc.models.coefficients import wald_columns
from survacc.models.cox.curve import CoxCurve
from survacc.models.storage.stored import Content, Stored, fields_of
from survacc.numerics.arrays import Floats
from survacc.unknown_names import COX_MODEL, refuse_name


@dataclass(frozen=True, eq=False, repr=False)
class CoxModel(Stored, kind="cox"):
    """A Cox model, as `survacc.cox` fits it. It prints as a summary, pickles, and has `save`.

    Attributes
    ----------
    n, n_events
        The training rows of positive weight, and their events.
    log_likelihood, null_log_likelihood
        The log partial likelihood without the penalty: at the estimates, and at zero.
    covariance
        Of the estimates, or None if the fit had `confidence=None`.
    robust
        Whether the covariance is the sandwich, as it is with `weight` or `id`.
    """

    _curve: CoxCurve  # which has no baseline in a model of one cause
    covariance: Floats | None
    confidence: float | None
    robust: bool
    ties: str
    penalty: float
    cause: int | None
    n: int
    n_events: int
    log_likelihood: float
    null_log_likelihood: float

    @property
    def formula(self) -> str:
        return self._curve._linear.design.formula

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term, estimate, std_error, conf_low, conf_high, p_value, hazard_ratio`.

        The estimate and its Wald interval are log hazard ratios.
        """
        estimate = self._curve._linear.estimates
        numbers = wald_columns(estimate, self.covariance, self.confidence)
        with np.errstate(over="ignore"):
            numbers["hazard_ratio"] = np.exp(estimate)
        terms = pl.Series(self._curve._linear.design.terms, dtype=pl.String)
        return pl.DataFrame({"term": terms, **numbers}, nan_to_null=True)

    @property
    def risk_score(self) -> pl.Expr:
        """The log hazard ratio against the training rows' weighted mean, as an expression.

        It is null where a covariate is null or NaN.
        """
        return self._curve._linear.expression().alias("risk_score")

    @property
    def survival(self) -> CoxCurve:
        """The survival curve: pass it as `survival=`, or call it with a time for an expression."""
        if self.cause is not None:
            raise InputError(
                f"This is a model of the hazard of cause {self.cause} alone, so it has no survival "
                "curve: 1 - S would overstate that cause's incidence. Rank with `risk_score`."
            )
        return self._curve

    def _content(self) -> Content:
        return fields_of(self) | self._curve._content()

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        facts = {k: v for k, v in content.items() if k not in ("score", "baseline", "strata")}
        return cls(CoxCurve._from_content(content), **facts)

    if not TYPE_CHECKING:  # a type checker would take every name as known

        def __getattr__(self, name):
            refuse_name(self, "A Cox model", name, COX_MODEL)

    def __repr__(self) -> str:
        facts = [f"{self.n:,} rows", f"{self.n_events:,} events", f"{self.ties.title()} ties"]
        if self.cause is not None:
            facts[1] += f" of cause {self.cause}"
        if strata := self._curve._strata:
            facts.append(f"{len(strata.keys):,} strata ({', '.join(strata.names)})")
        if self.penalty:
            facts.append(f"ridge penalty {self.penalty:g}")
        if self.robust and self.covariance is not None:
            facts.append("robust standard errors")
        likelihood = (
            f"Log partial likelihood {self.log_likelihood:.2f} "
            f"({self.null_log_likelihood:.2f} with no terms)"
        )
        lines = [f"Cox model: {self.formula}", ", ".join(facts), "", *self._table(), "", likelihood]
        return "\n".join(lines)

    def _table(self) -> list[str]:
        table = self.coefficients
        columns = [["term", *table["term"]], ["estimate", *_figures(table["estimate"])]]
        ratios = ["hazard ratio", *_figures(table["hazard_ratio"])]
        if self.confidence is None:
            columns.append(ratios)
        else:
            low, high = _figures(table["conf_low"].exp()), _figures(table["conf_high"].exp())
            columns += [
                ["std. error", *_figures(table["std_error"])],
                ratios,
                [f"{self.confidence * 100:g}% interval", *map("{} to {}".format, low, high)],
                [
                    "p",
                    *("<0.0001" if p < 1e-4 else f"{p:.2g}" for p in table["p_value"].to_numpy()),
                ],
            ]
        first, *widths = [max(map(len, cells)) for cells in columns]
        return [
            "  ".join([term.ljust(first), *map(str.rjust, rest, widths)])
            for term, *rest in zip(*columns, strict=True)
        ]


def _figures(values: pl.Series) -> list[str]:
    return [f"{value:#.4g}".rstrip(".") for value in values.to_numpy()]
