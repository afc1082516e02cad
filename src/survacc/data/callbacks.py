"""Python functions of each row, as polars expressions."""

from collections.abc import Callable, Iterable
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
