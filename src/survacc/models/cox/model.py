"""Fitted Cox and Fine-Gray models."""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import polars as pl

from survacc.data.columns import frame_of
from survacc.data.times import Times
from survacc.errors import InputError
from survacc.models.coefficients import SUBDISTRIBUTION, wald_columns
from survacc.models.cox.curve import CoxCurve, ModelCurve, SubdistributionCurve
from survacc.models.cox.hazard import Hazard
from survacc.models.cox.incidence import CauseSpecificCurve
from survacc.models.linear_score import LinearScore
from survacc.models.storage.stored import Content, Stored, fields_of
from survacc.numerics.arrays import Floats
from survacc.unknown_names import COX_MODEL, refuse_name

_STORED_WITHOUT = "This model was stored without those, as release 0.1 did. Fit it again."


@dataclass(frozen=True, eq=False, repr=False)
class _Regression(Stored):
    """The names of the public fields are those of the stored format."""

    _hazard: Hazard
    covariance: Floats | None
    confidence: float | None
    robust: bool
    ties: str
    penalty: float
    cause: int | str | None
    n: int
    n_events: int
    log_likelihood: float
    null_log_likelihood: float
    # The effective number of clusters, if it is so small that intervals must allow for it.
    few_clusters: float | None = field(default=None, kw_only=True)
    _title: ClassVar[str]

    @property
    def formula(self) -> str:
        """The formula that it was fitted with."""
        return self._linear.design.formula

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term, estimate, conf_low, conf_high, std_error, p_value` for the log hazard ratios, then
        `hazard_ratio, hazard_ratio_low, hazard_ratio_high`. Intervals and tests are Wald's, and
        with fewer than 30 clusters use Student's t."""
        logs = wald_columns(
            self._linear.estimates, self.covariance, self.confidence, self.few_clusters
        )
        # polars prints the first four columns and the last four, which hold both intervals.
        order = "estimate", "conf_low", "conf_high", "std_error", "p_value"
        columns = {name: logs[name] for name in order}
        with np.errstate(over="ignore"):
            for name, suffix in zip(order, ("", "_low", "_high"), strict=False):
                columns[f"hazard_ratio{suffix}"] = np.exp(logs[name])
        numbers = (pl.Series(name, values, nan_to_null=True) for name, values in columns.items())
        return frame_of([pl.Series("term", self._linear.design.terms, pl.String), *numbers])

    @property
    def risk_score(self) -> pl.Expr:
        """The log hazard ratio against the training rows' weighted mean, as an expression.

        It is null where a covariate is null or NaN.
        """
        return self._linear.expression().alias("risk_score")

    @property
    def _linear(self) -> LinearScore:
        assert isinstance(self._hazard.score, LinearScore)
        return self._hazard.score

    def _content(self) -> Content:
        return fields_of(self) | self._hazard.content()

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        content = {"few_clusters": None} | content
        facts = {each.name: content[each.name] for each in fields(_Regression)[1:]}
        return cls(Hazard.from_content(content), **facts)

    if not TYPE_CHECKING:  # a type checker would take every name as known

        def __getattr__(self, name):
            refuse_name(self, f"A {self._title} model", name, COX_MODEL)

    def __repr__(self) -> str:
        facts = [f"{self.n:,} rows", f"{self.n_events:,} events", f"{self.ties.title()} ties"]
        if self.cause is not None:
            facts[1] += f" of cause {self.cause}"
        if strata := self._hazard.strata:
            facts.append(f"{len(strata.keys):,} strata ({', '.join(strata.names)})")
        if self.penalty:
            facts.append(f"ridge penalty {self.penalty:g}")
        if self.robust and self.covariance is not None:
            facts.append("robust standard errors")
        likelihood = (
            f"Log partial likelihood {self.log_likelihood:.2f} "
            f"({self.null_log_likelihood:.2f} with no terms)"
        )
        title = f"{self._title} model: {self.formula}"
        return "\n".join([title, ", ".join(facts), "", *self._table(), "", likelihood])

    def _table(self) -> list[str]:
        table = self.coefficients
        columns = [["term", *table["term"]], ["estimate", *_figures(table["estimate"])]]
        ratios = ["hazard ratio", *_figures(table["hazard_ratio"])]
        if self.confidence is None:
            columns.append(ratios)
        else:
            low, high = _figures(table["hazard_ratio_low"]), _figures(table["hazard_ratio_high"])
            tests = ("<0.0001" if p < 1e-4 else f"{p:.2g}" for p in table["p_value"].to_numpy())
            columns += [
                ["std. error", *_figures(table["std_error"])],
                ratios,
                [f"{self.confidence * 100:g}% interval", *map("{} to {}".format, low, high)],
                ["p", *tests],
            ]
        first, *widths = [max(map(len, cells)) for cells in columns]
        return [
            "  ".join([term.ljust(first), *map(str.rjust, rest, widths)])
            for term, *rest in zip(*columns, strict=True)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class CoxModel(_Regression, kind="cox"):
    """A Cox model, as `survacc.cox` fits it. It prints as a summary, pickles, and has `save`.

    Attributes
    ----------
    n
        The training rows of positive weight or, with `count`, their subjects.
    n_events
        Their events.
    log_likelihood
        The log partial likelihood at the estimates, without the penalty.
    null_log_likelihood
        The same with every coefficient at zero.
    covariance
        Of the estimates, or None if the fit had `confidence=None`.
    robust
        Whether the covariance is the sandwich, as it is with `weight` or `id`.
    """

    _incidence: CauseSpecificCurve | None = None
    _no_incidence: str | None = None  # why the other causes could not be fitted
    _title = "Cox"

    @property
    def survival(self) -> ModelCurve:
        """The survival curve. Pass it as `survival=`, or call it with a time for an expression."""
        if self.cause is not None:
            raise InputError(
                f"This is a model of the hazard of cause {self.cause} alone, so it has no survival "
                "curve: 1 - S would overstate that cause's incidence. Use `incidence`, or rank "
                "with `risk_score`."
            )
        return CoxCurve(self._hazard)

    @property
    def incidence(self) -> ModelCurve:
        """With `cause`, its cumulative incidence. Pass it as `risk=`, or call it with a time."""
        if self.cause is None:
            raise InputError(
                "This model knows of one kind of event, so its incidence is 1 - `survival`. Use "
                "that curve or, for competing risks, fit the model with `cause=`."
            )
        if self._incidence is None:
            reason = self._no_incidence or _STORED_WITHOUT
            raise InputError(f"The incidence needs a model of every cause. {reason}")
        return self._incidence

    def baseline(self, at: Times | None = None) -> pl.DataFrame:
        """`time` and `survival` where every term is 0, after any strata.

        With `coefficients`, this is what `survacc.published` takes.

        Parameters
        ----------
        at
            A time or a list. By default: 0, each event time and the end of follow-up.
        """
        if self.cause is not None:
            raise InputError(
                "The incidence of a cause depends on the hazards of all, so no one baseline gives "
                "it. Publish a `fine_gray` model, or a Cox model of each cause, fitted with "
                "`event=pl.col(...) == cause`."
            )
        return self._hazard.table(at, "survival")

    def _content(self) -> Content:
        parts = self._incidence._content() if self._incidence else self._hazard.content()
        return fields_of(self) | parts | {"no_incidence": self._no_incidence}

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        incidence = CauseSpecificCurve._from_content(content) if "competing" in content else None
        model = super()._from_content(content)
        return replace(model, _incidence=incidence, _no_incidence=content.get("no_incidence"))


class FineGrayModel(_Regression, kind="fine_gray"):
    """What `survacc.fine_gray` returns. Its hazard ratios are those of the subdistribution.

    It has the attributes of a `CoxModel`, prints as a summary, pickles, and has `save`.
    """

    _title = "Fine-Gray"

    @property
    def coefficients(self) -> pl.DataFrame:
        """The columns of `CoxModel.coefficients`, and a `note` that names the kind of ratio."""
        table = super().coefficients
        note = pl.Series("note", [SUBDISTRIBUTION] * table.height, pl.String)
        # In the middle, so that both intervals are still printed.
        return table.insert_column(table.get_column_index("p_value"), note)

    @property
    def incidence(self) -> ModelCurve:
        """The cause's cumulative incidence. Pass it as `risk=`, or call it with a time."""
        return SubdistributionCurve(self._hazard)

    def baseline(self, at: Times | None = None) -> pl.DataFrame:
        """`time` and `incidence` where every term is 0, as `CoxModel.baseline` gives survival.

        Parameters
        ----------
        at
            A time or a list. By default: 0, each event time and the end of follow-up.
        """
        return self._hazard.table(at, "incidence")


def _figures(values: pl.Series) -> list[str]:
    return [f"{value:#.4g}".rstrip(".") for value in values.to_numpy()]
