"""Expressions that work row by row: Python functions as such, and a test for any."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import polars as pl


def map_rows(
    columns: Iterable[pl.Expr], function: Callable[[pl.DataFrame], pl.Series], dtype: pl.DataType
) -> pl.Expr:
    """An expression for a row-wise function that may refuse a row. It still streams.

    polars moves an elementwise predicate ahead of earlier filters and joins, where it meets rows
    that the user has removed. One that reads the row number cannot be moved. (Marking it as
    fallible is not enough: it then still passes through `concat` and `group_by`.)
    """
    packed = pl.struct(rows=pl.struct(columns), number=pl.int_range(pl.len()))
    return packed.map_batches(partial(_unpacked, function), dtype, is_elementwise=True)


def _unpacked(function: Callable[[pl.DataFrame], pl.Series], packed: pl.Series) -> pl.Series:
    return function(packed.struct.field("rows").struct.unnest())


def is_row_wise(expression: pl.Expr, schema: Mapping[str, pl.DataType]) -> bool | None:
    """Whether polars would move a filter ahead of it, which it does only if that changes no row.
    None if it cannot run on these types.

    `meta.is_row_separable` will not do: in polars 2.0 it overlooks the mean in `x > x.mean()`.
    """
    types = dict.fromkeys(expression.meta.root_names(), pl.Null())
    frame = pl.LazyFrame(schema={**types, **schema, "\0kept": pl.Boolean()})
    try:
        plan = frame.with_columns(expression.alias("\0value")).filter("\0kept").explain()
    except pl.exceptions.PolarsError:
        return None
    return re.search(r'FILTER col\("\0kept"\)\s+FROM\s+DF \[', plan) is not None
