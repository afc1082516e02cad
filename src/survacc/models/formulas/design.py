"""A formula with all that it has learnt from training data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from survacc.data.columns import is_text
from survacc.errors import InputError
from survacc.models.formulas.code import compile_factor
from survacc.models.formulas.factors import Factor, Values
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
    names = columns_of(parse(formula).factors)
    _check_schema(names, schema)
    return names


def covariate_columns(formula: str, schema: Mapping[str, pl.DataType]) -> tuple[str, ...]:
    """`source_columns`, for a formula that may have no left side."""
    check_covariates(formula, schema)
    return source_columns(formula, schema)


def check_covariates(formula: str, columns: Collection[str]) -> None:
    if parse(formula).response is not None:
        raise InputError(
            f"The formula {formula!r} has a left side. Give only the covariates, as in "
            '"age + stage"; a model takes its outcome from `time=` and `event=`.'
        )
    check_as_written(formula, columns, has_intercept=False)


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
        return columns_of([factor.text for factor in self.factors])

    @classmethod
    def learn(cls, formula: str, frame: pl.DataFrame, *, intercept: bool) -> "Design":
        """Learn the levels, knots and means of the right side of a formula from training rows.

        With `intercept`, the matrix starts with a column of ones unless the formula removes it.
        Without, there is never one, yet categories are coded against it, as a hazard model needs.
        """
        return cls._learn(formula, frame, intercept, None)[0]

    @classmethod
    def learn_with_matrix(
        cls, formula: str, frame: pl.DataFrame, *, intercept: bool, count: Floats | None = None
    ) -> tuple["Design", Floats]:
        """`learn`, and the matrix of the training rows. Each stands for `count` rows."""
        design, values = cls._learn(formula, frame, intercept, count)
        return design, design._matrix(values, frame.height)

    @classmethod
    def _learn(
        cls, formula: str, frame: pl.DataFrame, intercept: bool, count: Floats | None
    ) -> tuple["Design", Any]:
        texts = parse(formula).factors
        check_complete(columns_of(texts), frame)
        if frame.is_empty():
            raise InputError(f"There are no rows from which to learn the formula {formula!r}.")
        learnt = [Factor.learn(text, frame, count) for text in texts]
        factors = tuple(factor for factor, _ in learnt)
        design = cls(formula, factors, *lay_out(formula, factors, intercept))
        return design, {factor.text: values for factor, values in learnt}

    def matrix(self, frame: pl.DataFrame) -> Floats:
        """Rows by terms, column-major. A value that is null or not finite is refused."""
        check_complete(self.columns, frame)
        factors = self.factors if frame.height else ()
        return self._matrix({factor.text: factor.values(frame) for factor in factors}, frame.height)

    def linear_predictor(
        self, frame: pl.DataFrame, coefficients: Floats, centre: Floats, *, strict: bool = True
    ) -> pl.Series:
        """(matrix - centre) @ coefficients, and null where a column is null or NaN.

        An unknown level or a term that is not finite is refused or, unless `strict`, gives null.
        """
        _check_schema(self.columns, frame.schema)
        scores = np.full(frame.height, np.nan)
        for start in range(0, frame.height, _CHUNK):
            known = complete_rows(self.columns, rows := frame.slice(start, _CHUNK))
            if not known.any():
                continue
            rows = rows if known.all() else rows.filter(known)
            values = {factor.text: factor.values(rows, strict=strict) for factor in self.factors}
            total = np.zeros(rows.height)
            # Term by term: BLAS may round equal rows differently, and equal scores must tie.
            with np.errstate(all="ignore"):
                for product, beta, mean in zip(self.products, coefficients, centre, strict=True):
                    total += (_multiply(product, values) - mean) * beta
            if not np.isfinite(total).all():
                if strict:
                    self._matrix(values, rows.height)  # names the term at fault
                total[np.isinf(total)] = np.nan
            scores[start : start + _CHUNK][known] = total
        return pl.Series(scores, nan_to_null=True)

    @np.errstate(all="ignore")
    def _matrix(self, values: Mapping[str, Values], height: int) -> Floats:
        matrix = np.empty((height, len(self.terms)), order="F")
        for term, product, out in zip(self.terms, self.products, matrix.T, strict=True):
            out[:] = _multiply(product, values) if height else 0
            if count := height - np.count_nonzero(np.isfinite(out)):
                raise InputError(
                    f"The formula term `{term}` is NaN or infinite in {count:,} row(s). "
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


def _multiply(product: Product, values: Mapping[str, Values]) -> Any:
    """An unknown level, whose position is -1, gives NaN."""
    parts = [
        values[text][:, pick]
        if isinstance(pick, int)
        else np.append(pick, np.nan).take(values[text])
        for text, pick in product
    ]
    return reduce(np.multiply, parts) if parts else 1.0


def columns_of(factors: Sequence[str]) -> tuple[str, ...]:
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
        if not count and series.dtype.is_float() and not np.isfinite(float(series.sum())):
            count = len(series) - int(np.count_nonzero(np.isfinite(series.to_numpy())))
            found = "NaN or infinite"
        if count:
            raise InputError(
                f"The formula's column {series.name!r} is {found} in {count:,} row(s). No row is "
                "dropped silently: fill those values in, or filter the rows out."
            )
