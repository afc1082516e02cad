"""Expressions that compute on whole groups, and on many groups in one call."""

from collections.abc import Callable

import numpy as np
import polars as pl

from survacc.data.groups import Groups
from survacc.data.selection import Selection, unnested, within_limit


def packed(selection: Selection) -> pl.Expr:
    """The selected columns as one list per group of `agg` or `over`, or else as one list.

    An elementwise function of these lists meets thousands of groups at a time.
    """
    return pl.struct(selection.expressions).implode()


def unpacked(lists: pl.Series) -> tuple[pl.DataFrame, Groups]:
    """The rows of some packed groups, one group after another. A group may be empty."""
    rows = unnested(lists.explode(empty_as_null=False))
    within_limit(rows)
    if len(lists) == 1:
        return rows, Groups()
    return rows, Groups.of_sizes(lists.list.len().cast(pl.Int64).to_numpy())


def per_row(
    selection: Selection, compute: Callable[[pl.DataFrame, Groups], np.ndarray], name: str
) -> pl.Expr:
    """A float for each row, which `compute` gives from the rows of its group. NaN becomes null."""

    def for_groups(lists: pl.Series) -> pl.Series:
        rows, groups = unpacked(lists)
        values = pl.Series("values", compute(rows, groups), pl.Float64, nan_to_null=True)
        if groups.codes is None:
            return values.implode()
        keyed = pl.DataFrame([pl.Series("group", groups.codes).set_sorted(), values])
        filled = keyed.group_by("group", maintain_order=True).agg("values")
        repacked = filled["values"].append(values.clear().implode())
        places = np.full(groups.count, filled.height)
        places[filled["group"].to_numpy()] = np.arange(filled.height)
        return repacked.gather(places)

    lists = packed(selection).map_batches(for_groups, pl.List(pl.Float64), is_elementwise=True)
    return lists.explode(empty_as_null=False).alias(name)
