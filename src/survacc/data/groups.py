"""Number the distinct values of key columns, in sorted order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.numerics.arrays import EXACT_FLOATS, Ints
from survacc.numerics.caching import cached
from survacc.numerics.hashing import numbered
from survacc.numerics.sorting import dense_ranks
from survacc.numerics.sums import counts, examples, is_among, take
from survacc.numerics.threads import in_slices


@dataclass(eq=False)
class Groups:
    """Each row's group (int32, from 0), or None when all rows are one group."""

    codes: Ints | None = None
    count: int = 1

    @classmethod
    def of(cls, keys: Sequence[pl.Series], *, in_order: bool = True) -> "Groups":
        """A group per distinct combination of keys. Null is a key like any other, sorted first.

        Unless `in_order`, text is numbered as it first appears, which is quicker.
        """
        groups = cls()
        for key in keys:
            groups = groups.split(_numbered(key, in_order))
        return groups

    @classmethod
    def of_sizes(cls, sizes: Ints) -> "Groups":
        """For rows that lie group by group."""
        groups = cls(np.arange(len(sizes), dtype=np.int32).repeat(sizes), len(sizes))
        groups._bounds = np.append(0, sizes.cumsum())
        return groups

    def split(self, inner: "Groups") -> "Groups":
        """These groups, each divided by another grouping."""
        if self.codes is None or inner.codes is None:
            return inner if self.codes is None else self
        return _dense(self.codes.astype(np.int64) * inner.count + inner.codes)

    def take(self, rows: Ints | None) -> "Groups":
        """The same groups for some of the rows. A group may be left empty."""
        if self.codes is None or rows is None:
            return self
        return Groups(take(self.codes, rows), self.count)

    def bounds(self, n_rows: int) -> Ints:
        """Where each group starts and ends once the rows are sorted by group."""
        if self.codes is None:
            return np.array([0, n_rows])
        return self._bounds

    @cached
    def _bounds(self) -> Ints:
        assert self.codes is not None
        return np.append(0, counts(self.codes, self.count).cumsum())

    def examples(self) -> Ints:
        """One row of each group."""
        if self.codes is None:
            return np.zeros(self.count, np.int32)
        return examples(self.codes, self.count)


ONE_GROUP = Groups()


def _numbered(key: pl.Series, in_order: bool) -> Groups:
    if key.is_empty():
        return Groups(np.empty(0, np.int32), 0)
    if key.dtype in (pl.String, pl.Categorical):
        return _numbered_text(key, in_order)
    if isinstance(key.dtype, pl.Struct):
        return Groups.of([key.is_not_null(), *key.struct.unnest()], in_order=in_order)
    key = key.to_physical()
    if key.dtype.is_float() and not key.has_nulls() and key.is_finite().all():
        return _ranked(key.cast(pl.Float64).to_numpy())
    is_whole = key.dtype.is_integer() and key.dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
    if key.has_nulls() or not is_whole:
        key = key.rank("dense").fill_null(0)
    return _dense(key.cast(pl.Int64).to_numpy())


def _numbered_text(key: pl.Series, in_order: bool) -> Groups:
    """Hashing a million strings is far quicker than sorting them."""
    found = numbered(key.hash().to_numpy(), len(key), np.int32)
    assert found is not None
    codes, groups = found[0], Groups(found[0], len(found[1]))
    distinct = key.gather(groups.examples().view(np.uint32))

    def is_faithful(part: slice) -> bool:
        return distinct.gather(codes[part].view(np.uint32)).eq_missing(key[part]).all()

    if not all(in_slices(is_faithful, len(key))):
        # Two of them share a hash.
        return _numbered(key.cast(pl.String).rank("dense"), in_order)
    if not in_order:
        return groups
    numbers = np.empty(groups.count, np.int32)
    numbers[distinct.cast(pl.String).arg_sort().to_numpy()] = np.arange(groups.count)
    return Groups(take(numbers, codes), groups.count)


def _dense(values: Ints) -> Groups:
    if len(values) == 0:
        return Groups(np.empty(0, np.int32), 0)
    low, high = int(values.min()), int(values.max())
    if high - low > 4 * len(values):
        if high - low < EXACT_FLOATS:
            return _ranked((values - low).astype(np.float64))
        distinct, codes = np.unique(values, return_inverse=True)
        return Groups(codes.astype(np.int32), len(distinct))
    values = values - low if low else values
    is_present = is_among(values, high - low + 1)
    if is_present.all():
        return Groups(values.astype(np.int32), len(is_present))
    numbers = is_present.cumsum(dtype=np.int32) - 1
    return Groups(take(numbers, values), int(numbers[-1]) + 1)


def _ranked(values: np.ndarray) -> Groups:
    codes = dense_ranks(values, np.array([0, len(values)]))
    return Groups(codes, int(codes.max()) + 1)
