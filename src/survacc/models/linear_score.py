"""The linear predictor of a model: one that was fitted here, or a published one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from survacc.data.callbacks import map_rows
from survacc.data.columns import column
from survacc.errors import InputError
from survacc.models.storage.stored import Content, fields_of
from survacc.numerics.arrays import Floats

if TYPE_CHECKING:
    from survacc.models.formulas.design import Design
    from survacc.models.formulas.published import PublishedTerms


class Score(ABC):
    at_zero = 0.0  # the score where every term is 0
    is_row_wise = True

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]: ...

    @abstractmethod
    def of_rows(self, rows: pl.DataFrame, *, strict: bool = True) -> pl.Series:
        """Null where a covariate is. A row without a score is refused or, unless `strict`, null."""

    @abstractmethod
    def content(self) -> Content: ...

    def expression(self) -> pl.Expr:
        if not self.columns:
            return pl.lit(0.0, pl.Float64)
        return self.map_rows(map(column, self.columns), self.of_rows)

    def map_rows(
        self, columns: Iterable[pl.Expr], function: Callable[[pl.DataFrame], pl.Series]
    ) -> pl.Expr:
        """An expression for a function that calls `of_rows`."""
        if self.is_row_wise:
            return map_rows(columns, function, pl.Float64())
        return pl.struct(columns).map_batches(lambda x: function(x.struct.unnest()), pl.Float64)


@dataclass(frozen=True, eq=False)
class LinearScore(Score):
    """(terms - centre) @ estimates."""

    design: "Design"
    estimates: Floats
    centre: Floats

    @property
    def columns(self) -> Sequence[str]:
        return self.design.columns

    @property
    def at_zero(self) -> float:  # type: ignore[override]
        return -float(self.centre @ self.estimates)

    def of_rows(self, rows: pl.DataFrame, *, strict: bool = True) -> pl.Series:
        return self.design.linear_predictor(rows, self.estimates, self.centre, strict=strict)

    def content(self) -> Content:
        return {"design": self.design.content(), "estimates": self.estimates, "centre": self.centre}


@dataclass(frozen=True, eq=False)
class PublishedScore(Score):
    """Coefficients, which are matched with the formula's terms once the columns' types are known.

    The names of the public fields are those of the stored format.
    """

    formula: str
    values: Sequence[float]
    names: Sequence[str] | None
    _by_types: dict[Any, "PublishedTerms"] = field(default_factory=dict)

    @classmethod
    def of(cls, formula: str, given: Any) -> Self:
        """From coefficients in any form that users pass."""
        terms = None
        if isinstance(given, pl.DataFrame) and {"term", "estimate"} <= set(given.columns):
            terms, given = given["term"].to_list(), given["estimate"]
        elif hasattr(given, "items"):  # a dict, or a pandas Series, whose order must not be trusted
            terms, given = [x for x, _ in given.items()], [x for _, x in given.items()]
        if isinstance(given, np.ndarray):
            given = given.tolist()
        if isinstance(given, str | set | pl.DataFrame) or not isinstance(given, Iterable):
            raise InputError(
                "`coefficients` must be a dict from terms to numbers, a list of numbers, or a "
                f"frame with the columns `term` and `estimate`, got {type(given).__name__}."
            )
        values = [value.tolist() if isinstance(value, np.ndarray) else value for value in given]
        for value in values:
            if not is_finite_number(value):
                raise InputError(f"`coefficients` must be finite numbers, got {value!r}.")
        names = None if terms is None else tuple(map(str, terms))
        return cls(formula, tuple(map(float, values)), names)

    @property
    def columns(self) -> Sequence[str]:
        from survacc.models.formulas.published import published_columns

        return published_columns(self.formula)

    @property
    def is_row_wise(self) -> bool:  # type: ignore[override]
        """False if a reference level may have to be found among all the rows."""
        return not any("[T." in name.replace("[T.True]", "") for name in self.names or ())

    def terms(self, schema: Mapping[str, pl.DataType]) -> "PublishedTerms":
        from survacc.models.formulas.design import check_covariates
        from survacc.models.formulas.published import PublishedTerms

        check_covariates(self.formula, schema)
        types = tuple(map(schema.get, self.columns))
        if types not in self._by_types:
            self._by_types[types] = PublishedTerms.read(
                self.formula, self.values, self.names, schema
            )
        return self._by_types[types]

    def of_rows(self, rows: pl.DataFrame, *, strict: bool = True) -> pl.Series:
        return self.terms(rows.schema).score(rows, strict=strict)

    def content(self) -> Content:
        return fields_of(self)


def score_from_content(content: Content) -> Score:
    from survacc.models.formulas.design import Design

    if "design" not in content:
        return PublishedScore(**content)
    design = Design.from_content(content["design"])
    return LinearScore(design, content["estimates"], content["centre"])


def is_finite_number(value: object) -> bool:
    with suppress(OverflowError, TypeError, ValueError):
        return isinstance(value, Real | Decimal) and isfinite(value)
    return False
