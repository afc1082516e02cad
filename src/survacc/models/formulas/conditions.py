"""Conditions in a factor's code that numpy would silently misread.

The nodes are of rewritten code, in which a column is `_columns[name]`.
"""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from survacc.data.columns import is_text
from survacc.models.formulas.row_wise import reads_columns


class Comparison(NamedTuple):
    """A column set against a value that is written out."""

    column: str
    value: str | float
    is_ordered: bool  # as by `<`, and not by `==`

    def mistake(self, dtype: pl.DataType) -> str | None:
        if is_text(dtype) != isinstance(self.value, str):
            return (
                f"compares {self.value!r} with {self.column!r}, which is of type {dtype}, so no "
                "row can equal it. Convert the column, or write the value as the column holds it."
            )
        if self.is_ordered and isinstance(dtype, pl.Enum) and self.value in dtype.categories:
            levels = dtype.categories.to_list()
            if {x for x in levels if x < self.value} != {*levels[: levels.index(self.value)]}:
                return (
                    f"would order {self.column!r} by the alphabet, and not as its Enum does. List "
                    "the levels, as in np.isin(stage, ['III', 'IV'])."
                )
        return None


def comparisons(node: ast.AST) -> Iterator[Comparison]:
    match node:
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            sides, is_ordered = (left, right), not isinstance(operator, ast.Eq | ast.NotEq)
        case ast.Call(func=ast.Attribute(attr="isin" | "digitize" as name), args=[left, right, *_]):
            sides, is_ordered = (left, right), name == "digitize"
        case _:
            return
    for one, other in (sides, sides[::-1]):
        match one:
            case ast.Subscript(value=ast.Name(id="_columns"), slice=ast.Constant(str(column))):
                with suppress(ValueError, TypeError):  # the other side is computed
                    given = ast.literal_eval(other)
                    for value in given if isinstance(given, list | tuple) else [given]:
                        if isinstance(value, str | int | float):
                            yield Comparison(column, value, is_ordered)


def mistake_in(node: ast.AST) -> str | None:
    """What is wrong with one step, whatever the columns hold."""
    match node:
        case ast.Compare(comparators=[ast.BinOp(left, ast.BitAnd() | ast.BitOr())]):
            if not reads_columns(left):
                return "computes `&` and `|` before it compares. Write I((age > 60) & smoker)."
        case ast.Call(func=ast.Attribute(attr="isin"), args=[_, ast.Set(), *_]):
            return "looks for a set, which numpy takes as one value. Write a list, in [ ]."
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr=name), args=arguments):
            function = getattr(np, name, None)
            if isinstance(function, np.ufunc) and len(arguments) > function.nin == 2:
                return (
                    f"gives np.{name} {len(arguments)} arguments, and it reads two. Nest the "
                    f"calls, as in np.{name}(a, np.{name}(b, c))."
                )
    return None
