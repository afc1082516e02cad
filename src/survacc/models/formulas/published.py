"""The terms of a published model, which has no training rows to learn from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
from patsy import Treatment

from survacc.data.columns import is_text
from survacc.data.keys import exact_keys
from survacc.errors import InputError
from survacc.models.formulas.code import compile_factor
from survacc.models.formulas.design import (
    Design,
    check_covariates,
    columns_of,
    complete_rows,
    source_columns,
)
from survacc.models.formulas.factors import TEXT_TO_NUMBERS, Factor, first_few
from survacc.models.formulas.layout import lay_out
from survacc.models.formulas.parsing import parse
from survacc.numerics.arrays import Floats

# Stand-ins for a reference level that no coefficient names.
_UNNAMED: tuple[Any, ...] = ("\0reference", -np.inf)


@dataclass(frozen=True)
class PublishedTerms:
    """A design built from a schema, and one coefficient for each of its terms."""

    design: Design
    coefficients: Floats
    intercept: float

    @classmethod
    def read(
        cls,
        formula: str,
        values: Sequence[float],
        names: Sequence[str] | None,
        schema: Mapping[str, pl.DataType],
    ) -> "PublishedTerms":
        """Match coefficients with terms: by name, or else in the order written."""
        frame = pl.DataFrame([_made_up(x, schema[x]) for x in source_columns(formula, schema)])
        factors = tuple(_factor(text, frame, names) for text in parse(formula).factors)
        design = Design(formula, factors, *lay_out(formula, factors, intercept=False))
        if names is not None:
            ordered = _by_name(design.terms, names, values)
            return cls(design, np.array(ordered[:-1], dtype=np.float64), ordered[-1])
        if len(values) != len(design.terms):
            raise InputError(
                f"`coefficients` has {len(values)} value(s), and the formula has "
                f"{len(design.terms)} term(s): {list(design.terms)}."
            )
        return cls(design, np.array(values, dtype=np.float64), 0.0)

    @property
    def is_row_wise(self) -> bool:
        """False if a reference level must be found among all the rows."""
        return not any(map(_lacks_reference, self.design.factors))

    def score(self, frame: pl.DataFrame, *, strict: bool = True) -> pl.Series:
        """The linear predictor."""
        factors = tuple(replace(f, levels=_with_reference(f, frame)) for f in self.design.factors)
        design, centre = replace(self.design, factors=factors), np.zeros(len(self.coefficients))
        scores = design.linear_predictor(frame, self.coefficients, centre, strict=strict)
        return scores + self.intercept


def published_columns(formula: str) -> tuple[str, ...]:
    """The columns that it reads. It must have terms, and may learn nothing from the rows."""
    check_covariates(formula, ())
    if not (factors := parse(formula).factors):
        raise InputError(f"The formula {formula!r} has no terms.")
    for text in factors:
        if compile_factor(text).learns:
            raise InputError(
                f"`{text}` would learn from these rows, and not from those that the model was "
                "fitted to. Write the model's constants out, as in I(age - 60) or "
                "cr(age, knots=[50], lower_bound=30, upper_bound=80)."
            )
    return columns_of(factors)


def _made_up(name: str, dtype: pl.DataType) -> pl.Series:
    """Rows on which a factor can show its shape."""
    if isinstance(dtype, pl.Enum):
        return pl.Series(name, [*dtype.categories, None][:1] * 4, dtype)
    if is_text(dtype):
        return pl.Series(name, list("abcd"))
    return pl.Series(
        name, [False, True] * 2 if dtype == pl.Boolean else [0.5, 2, 30, 700.0], strict=False
    )


def _factor(text: str, frame: pl.DataFrame, names: Sequence[str] | None) -> Factor:
    factor, labels = Factor.learn_transforms(text, frame)
    if not isinstance(labels, pl.Series):
        return factor
    return replace(factor, levels=compile_factor(text).levels or _levels(text, labels.dtype, names))


def _levels(text: str, dtype: pl.DataType, names: Sequence[str] | None) -> tuple[Any, ...]:
    """A category's levels, from its type or from the names of its coefficients."""
    if dtype == pl.Boolean:
        return (False, True)
    contrast = compile_factor(text).contrast
    against_reference = contrast in (None, Treatment) or isinstance(contrast, Treatment)
    found = _named_levels(text, dtype, names or []) if against_reference else {}
    named = [level for level, is_contrast in found.items() if is_contrast]
    reference = getattr(contrast, "reference", None)
    if isinstance(dtype, pl.Enum):
        rest = [level for level in dtype.categories if level not in named]
        return (*rest, *named) if len(rest) == 1 and reference is None else tuple(dtype.categories)
    if not found:
        raise InputError(
            f"The levels of `{text}` are not known. Name each coefficient, as in "
            f"{{'{text}[T.level]': 0.3}}, or list the levels with C(..., levels=[...]). "
            f"Or does the column hold numbers as text? {TEXT_TO_NUMBERS}"
        )
    rest = [level for level in found if level not in named]
    # To patsy, a whole number that is no level is a position among the levels.
    may_be_position = isinstance(reference, int) and -len(named) - 1 <= reference <= len(named)
    if not rest:
        rest = [_UNNAMED[not is_text(dtype)] if reference is None or may_be_position else reference]
    place = reference % (len(named) + 1) if may_be_position and reference else 0
    return (*named[:place], *rest, *named[place:])


def _named_levels(text: str, dtype: pl.DataType, names: Sequence[str]) -> dict[Any, bool]:
    """The levels in names such as `stage[T.II]`, and whether each is set against a reference."""
    spelling = r"\s*".join("['\"]" if c in "'\"" else re.escape(c) for c in "".join(text.split()))
    pattern = re.compile(rf"(?:^|:)\s*{spelling}\[(T\.)?(.*?)\]\s*(?=:|$)", re.DOTALL)
    found: dict[Any, bool] = {}
    for name in names:
        for contrast, level in pattern.findall(name):
            if not is_text(dtype):
                if long := re.fullmatch(r"Decimal\('(-?[\d.]+(E-\d+)?)'\)", level):
                    level = Decimal(long[1])
                elif re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", level):
                    level = int(level) if level.lstrip("-").isdigit() else float(level)
                else:
                    raise InputError(f"`{text}` holds numbers, so it has no term {name!r}.")
            found[level] = found.get(level, False) or bool(contrast)
    return found


def _lacks_reference(factor: Factor) -> bool:
    return any(level in _UNNAMED for level in factor.levels or ())


def _with_reference(factor: Factor, frame: pl.DataFrame) -> tuple[Any, ...] | None:
    """The one level in the data that has no coefficient is the reference."""
    if factor.levels is None or not _lacks_reference(factor):
        return factor.levels
    rows = frame.filter(complete_rows(compile_factor(factor.text).columns, frame))
    if rows.is_empty():
        return factor.levels
    unnamed = factor.labels(rows).filter(factor.values(rows, strict=False) < 0).unique()
    if len(unnamed) > 1:
        raise InputError(
            f"`{factor.text}` holds {len(unnamed):,} levels without a coefficient "
            f"({first_few(unnamed.sort().head(6).to_list())}), and only one can be the reference. "
            "Give the others a coefficient, or recode them."
        )
    if unnamed.is_empty():
        return factor.levels
    found: Any = exact_keys(unnamed)[0]
    levels = tuple(found if level in _UNNAMED else level for level in factor.levels)
    given = getattr(compile_factor(factor.text).contrast, "reference", None)
    if given in (None, found) or is_text(unnamed.dtype):
        return levels
    if sorted(levels, key=lambda level: Decimal(str(level)))[given] != found:
        raise InputError(
            f"`{factor.text}` holds {found!r}, which has no coefficient and is not the reference. "
            "Give it a coefficient, or recode it."
        )
    return levels


def _by_name(terms: Sequence[str], names: Sequence[str], values: Sequence[float]) -> list[float]:
    """The coefficient of each term, and then the intercept."""
    known = [*terms, "Intercept"]
    loosely = {_loose(term): term for term in known}
    matched = [name if name in known else loosely.get(_loose(name), name) for name in names]
    given = dict(zip(matched, values, strict=True))
    problems = {
        "has no value for": [term for term in terms if term not in given],
        "has no term in the formula for": [name for name in given if name not in known],
        "has more than one value for": [name for name in given if matched.count(name) > 1],
    }
    if found := [f"{problem} {first_few(which)}" for problem, which in problems.items() if which]:
        raise InputError(
            f"`coefficients` {', and '.join(found)}. The formula's terms are {list(terms)}."
        )
    return [given.get(term, 0.0) for term in known]


def _loose(name: str) -> str:
    """patsy respells code, and adds [T.True] to a condition. Users need do neither."""
    return "".join(name.split()).replace('"', "'").replace("[T.True]", "")
