"""A formula with all that it has learnt from training data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from survacc.errors import InputError
from survacc.models.formulas.code import compile_factor
from survacc.models.formulas.factors import Factor, Values, is_text
from survacc.models.formulas.layout import Product, lay_out
from survacc.models.formulas.parsing import check_as_written, parse
from survacc.numerics.arrays import Bools, Floats
from survacc.numerics.caching import cached

# Rows computed at a time, which bounds the memory of intermediate values.
_CHUNK = 1 << 16
_DATE = (
    "Take `.dt.year()`, or the days since 1970 with `.dt.epoch('d')`. For a category, use "
    "`.cast(pl.String)`."
)
_CONVERSIONS: dict[Any, str] = {
    pl.Date: _DATE,
    pl.Datetime: _DATE,
    pl.Duration: "Convert it with `.dt.total_days(fractional=True)`.",
    pl.Time: "Take `.dt.hour()`. For a category, use `.cast(pl.String)`.",
    pl.Binary: "Decode text with `.cast(pl.String)`, or other bytes with `.bin.encode('hex')`.",
    pl.List: "Give each element a column of its own, as with `.list.get(0)`.",
    pl.Array: "Give each element a column of its own, as with `.arr.get(0)`.",
    pl.Object: "Make it text with `.map_elements(format, pl.String)`.",
    pl.Struct: "For a category, use `.struct.json_encode()`.",
    pl.Extension: "For intervals from pandas, use `.ext.storage().struct.json_encode()`.",
}


def source_columns(formula: str, schema: Mapping[str, pl.DataType]) -> tuple[str, ...]:
    """The columns that the right side of a formula reads. They must be in the schema."""
    names = _columns_of(parse(formula).factors)
    _check_schema(names, schema)
    return names


def covariate_columns(formula: str, schema: Mapping[str, pl.DataType]) -> tuple[str, ...]:
    """`source_columns`, for a formula that may have no left side."""
    if parse(formula).response is not None:
        raise InputError(
            f"The formula {formula!r} has a left side. Give only the covariates, as in "
            '"age + stage"; a model takes its outcome from `time=` and `event=`.'
        )
    check_as_written(formula, schema, has_intercept=False)
    return source_columns(formula, schema)


def complete_rows(names: Sequence[str], frame: pl.DataFrame) -> Bools:
    """The rows in which none of these columns is null or NaN."""
    complete = np.ones(frame.height, dtype=bool)
    for series in map(frame.get_column, names):
        if series.has_nulls():
            complete &= series.is_not_null().to_numpy()
        if series.dtype.is_float():
            complete &= ~np.isnan(series.to_numpy())
    return complete


@dataclass(frozen=True, eq=False)
class Design:
    """Turns rows into a model's matrix, in the same way for training rows and for new ones.

    Attributes
    ----------
    formula
        As it was written.
    terms
        The names of the matrix's columns, in the order written.
    """

    formula: str
    factors: tuple[Factor, ...]
    terms: tuple[str, ...]
    products: tuple[Product, ...]

    @cached
    def columns(self) -> tuple[str, ...]:
        """The frame's columns that it reads."""
        return _columns_of([factor.text for factor in self.factors])

    @classmethod
    def of(cls, formula: str, factors: Sequence[Factor], *, intercept: bool) -> "Design":
        return cls(formula, tuple(factors), *lay_out(formula, factors, intercept))

    @classmethod
    def learn(cls, formula: str, frame: pl.DataFrame, *, intercept: bool) -> "Design":
        """Learn the levels, knots and means of the right side of a formula from training rows.

        With `intercept`, the matrix starts with a column of ones unless the formula removes it.
        Without, there is never one, yet categories are coded against it, as a hazard model needs.
        """
        factors = [factor for factor, _ in _learn(formula, frame)]
        return cls.of(formula, factors, intercept=intercept)

    @classmethod
    def learn_with_matrix(
        cls, formula: str, frame: pl.DataFrame, *, intercept: bool
    ) -> tuple["Design", Floats]:
        """`learn`, and the matrix of the training rows, computing each factor once."""
        learnt = list(_learn(formula, frame))
        design = cls.of(formula, [factor for factor, _ in learnt], intercept=intercept)
        matrix = np.empty((frame.height, len(design.terms)), order="F")
        design._fill(matrix, {factor.text: values for factor, values in learnt})
        return design, design._checked(matrix)

    def matrix(self, frame: pl.DataFrame) -> Floats:
        """Rows by terms, column-major. A value that is null or not finite is refused."""
        check_complete(self.columns, frame)
        matrix = np.empty((frame.height, len(self.terms)), order="F")
        for start in range(0, frame.height, _CHUNK):
            chunk = frame.slice(start, _CHUNK)
            values = {factor.text: factor.values(chunk) for factor in self.factors}
            self._fill(matrix[start : start + _CHUNK], values)
        return self._checked(matrix)

    def linear_predictor(
        self, frame: pl.DataFrame, coefficients: Floats, centre: Floats, *, strict: bool = True
    ) -> pl.Series:
        """(matrix - centre) @ coefficients, and null where a column is null or NaN.

        An unknown level or a term that is not finite is refused or, unless `strict`, gives null.
        """
        _check_schema(self.columns, frame.schema)
        known = complete_rows(self.columns, frame)
        rows = frame if known.all() else frame.filter(known)
        total = np.zeros(rows.height)
        for start in range(0, rows.height, _CHUNK):
            chunk, part = rows.slice(start, _CHUNK), total[start : start + _CHUNK]
            values = {factor.text: factor.values(chunk, strict=strict) for factor in self.factors}
            # Term by term: BLAS may round equal rows differently, and equal scores must tie.
            with np.errstate(all="ignore"):
                for product, beta, mean in zip(self.products, coefficients, centre, strict=True):
                    part += (_multiply(product, values) - mean) * beta
            for factor in self.factors:
                if factor.levels and not strict:
                    part[values[factor.text] < 0] = np.nan
            if not np.isfinite(part).all():
                if strict:
                    self.matrix(chunk)  # names the term at fault
                part[~np.isfinite(part)] = np.nan
        if rows is not frame:
            total, scores = np.full(frame.height, np.nan), total
            total[known] = scores
        return pl.Series(total, nan_to_null=True)

    def with_levels(self, levels: Mapping[str, tuple[Any, ...]]) -> "Design":
        """The same columns, with other labels for the levels of some factors."""
        factors = (replace(f, levels=levels.get(f.text, f.levels)) for f in self.factors)
        return replace(self, factors=tuple(factors))

    def _fill(self, matrix: Floats, values: Mapping[str, Values]) -> None:
        with np.errstate(all="ignore"):
            for index, product in enumerate(self.products):
                matrix[:, index] = _multiply(product, values)

    def _checked(self, matrix: Floats) -> Floats:
        for index in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
            count = np.count_nonzero(~np.isfinite(matrix[:, index]))
            raise InputError(
                f"The formula term `{self.terms[index]}` is NaN or infinite in {count:,} row(s). "
                "Change the term so that it is defined for them, or filter them out."
            )
        return matrix

    def content(self) -> dict[str, Any]:
        """The stored form. It holds each term's coding, and so outlives patsy's choice of one."""
        terms = [
            {"name": name, "product": [{"factor": text, "coding": pick} for text, pick in product]}
            for name, product in zip(self.terms, self.products, strict=True)
        ]
        factors = [factor.content() for factor in self.factors]
        return {"formula": self.formula, "factors": factors, "terms": terms}

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> "Design":
        terms = content["terms"]
        return cls(
            content["formula"],
            tuple(map(Factor.from_content, content["factors"])),
            tuple(term["name"] for term in terms),
            tuple(tuple((p["factor"], p["coding"]) for p in term["product"]) for term in terms),
        )


def _learn(formula: str, frame: pl.DataFrame) -> Iterator[tuple[Factor, Values]]:
    factors = parse(formula).factors
    check_complete(_columns_of(factors), frame)
    if frame.is_empty():
        raise InputError(f"There are no rows from which to learn the formula {formula!r}.")
    return (Factor.learn(text, frame) for text in factors)


def _multiply(product: Product, values: Mapping[str, Values]) -> Any:
    parts = [
        values[text][:, pick] if isinstance(pick, int) else pick.take(values[text])
        for text, pick in product
    ]
    return reduce(np.multiply, parts) if parts else 1.0


def _columns_of(factors: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for text in factors for name in compile_factor(text).columns))


def _check_schema(names: Sequence[str], schema: Mapping[str, pl.DataType]) -> None:
    for name in names:
        if name not in schema:
            close = get_close_matches(name, list(schema), n=1)
            raise InputError(
                f"The formula reads the column {name!r}, which the frame does not have. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + 'A formula sees only columns; write an unusual name as Q("its name").'
            )
        dtype = schema[name]
        if not (dtype.is_numeric() or is_text(dtype) or dtype in (pl.Boolean, pl.Null)):
            raise InputError(
                f"The formula's column {name!r} is of type {dtype}, and must hold numbers, "
                f"Booleans or text. {_CONVERSIONS.get(dtype.base_type(), 'Convert it.')}"
            )


def check_complete(names: Sequence[str], frame: pl.DataFrame) -> None:
    """Refuse null, NaN and infinite values in a formula's columns."""
    _check_schema(names, frame.schema)
    for series in map(frame.get_column, names):
        count, found = series.null_count(), "null"
        if not count and series.dtype.is_float():
            count = len(series) - int(np.count_nonzero(np.isfinite(series.to_numpy())))
            found = "NaN or infinite"
        if count:
            raise InputError(
                f"The formula's column {series.name!r} is {found} in {count:,} row(s). No row is "
                "dropped silently: fill those values in, or filter the rows out."
            )
