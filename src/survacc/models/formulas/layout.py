"""Which columns a formula's terms expand to. patsy chooses the contrasts and the names."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np
import patsy
from patsy.builtins import C

from survacc.errors import InputError
from survacc.models.formulas.code import compile_factor
from survacc.models.formulas.factors import Factor
from survacc.models.formulas.parsing import check_term_count, parse
from survacc.numerics.arrays import Floats

# A matrix column is a product. Each part names a factor, and either which of its columns to take
# or, for a category, the value of each level. The intercept is the product of no parts.
Product: TypeAlias = tuple[tuple[str, int | Floats], ...]
Layout: TypeAlias = tuple[tuple[str, ...], tuple[Product, ...]]


def lay_out(formula: str, factors: Sequence[Factor], intercept: bool) -> Layout:
    """The name and the recipe of each matrix column, in the order that the terms were written."""
    shapes = tuple((factor.text, factor.width, factor.levels) for factor in factors)
    return _lay_out(formula, shapes, intercept, repr(shapes))


@lru_cache(maxsize=64)
def _lay_out(formula: str, shapes: tuple[Any, ...], intercept: bool, _exactly: str) -> Layout:
    """`_exactly` keeps apart the levels 1, 1.0 and True, which are equal but named differently."""
    parsed = parse(formula)
    fewest = {text: len(levels) - 1 if levels else width for text, width, levels in shapes}
    check_term_count(sum(prod(map(fewest.__getitem__, t)) for t in parsed.terms), "The formula")
    for text, _, levels in shapes:
        _check_reference(text, levels or ())
    sample = {
        text: C(np.array(levels[:1], dtype=object), compile_factor(text).contrast, levels)
        if levels
        else np.zeros((1, width))
        for text, width, levels in shapes
    }
    # A baseline hazard is an intercept: categories are coded against it, though it has no column.
    written = [()] * (parsed.intercept or not intercept) + list(parsed.terms)
    terms = [patsy.Term([patsy.LookupFactor(text) for text in term]) for term in written]
    try:
        (info,) = patsy.design_matrix_builders([terms], lambda: [sample], patsy.EvalEnvironment([]))
    except (patsy.PatsyError, ValueError, IndexError, TypeError) as error:
        raise InputError(f"The categories of {formula!r} cannot be coded: {error}") from None

    names: list[str] = []
    products: list[Product] = []
    all_names, slices = info.column_names, info.term_slices
    for term in terms if intercept else terms[1:]:
        names += all_names[slices[term]]
        for subterm in info.term_codings[term]:
            expanded: list[Product] = [()]
            for factor in subterm.factors:
                contrast = subterm.contrast_matrices.get(factor)
                width = info.factor_infos[factor].num_columns
                picks = range(width) if contrast is None else contrast.matrix.T.astype(float, "C")
                expanded = [(*rest, (factor.name(), pick)) for pick in picks for rest in expanded]
            products += expanded
    check_term_count(len(names), "The formula")
    return tuple(names), tuple(products)


def _check_reference(text: str, levels: Sequence[Any]) -> None:
    """patsy reads a whole number that is no level as a position, which for "1", "2" is a trap."""
    number = getattr(compile_factor(text).contrast, "reference", None)
    if isinstance(number, int) and str(number) in levels and levels.index(str(number)) != number:
        raise InputError(
            f"The levels of `{text}` are text, so {number} would count positions from 0. "
            f"Write the reference level in quotes, as in Treatment('{number}')."
        )
