"""Identical rows, which abound where times are days and scores are points, as one with a count."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from survacc.data.columns import as_bools, frame_of
from survacc.data.selection import Field
from survacc.numerics.arrays import Ints
from survacc.numerics.compiled import kernel, read_only, span
from survacc.numerics.hashing import numbered, scrambled
from survacc.numerics.sums import counts, examples
from survacc.numerics.threads import in_slices, slices, thread_map

COUNT = Field("count", "count", "count")
# A tally repays its making from this many rows on, and from this many for each distinct one.
FEWEST_ROWS, _ROWS_PER_CELL = 50_000, 8
_MOST_CELLS = 1 << 20
# If it does, 8 √n of the rows hold about 256 repeats or more.
_PROBE, _FEWEST_REPEATS = 8, 200
_NUMPY_TYPES = frozenset(
    (pl.Boolean, pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64)
) | {pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}


def tallied(frame: pl.DataFrame) -> tuple[Ints, pl.DataFrame] | None:
    """One position of each distinct row, and those rows with their `COUNT`. None if they abound."""
    size = min(_PROBE * math.isqrt(frame.height), frame.height)
    # Continuous times show at once, so the other columns are left unread.
    if (times := _bits(frame.to_series())) is None or not _has_repeats([times[:size]]):
        return None
    columns = [times]
    for series in frame.get_columns()[1:]:
        if (bits := _bits(series)) is None:
            return None
        columns.append(bits)
    # The many columns of a curve mostly tell no more rows apart than its last ones do.
    few = columns[:2] + columns[2:][-2:]
    # In rows that are sorted or grouped, the first have more repeats than their share.
    drawn = _drawn(frame.height, size)
    if not _has_repeats([bits.take(drawn) for bits in few]):
        return None
    for hashed in (few, columns) if len(few) < len(columns) else [columns]:
        if not (found := _numbered(hashed, min(frame.height // _ROWS_PER_CELL, _MOST_CELLS))):
            return None
        if tally := _verified(frame, columns, found[0], len(found[1])):
            return tally
    return None


def _verified(
    frame: pl.DataFrame, columns: list[Ints], cell: Ints, n_cells: int
) -> tuple[Ints, pl.DataFrame] | None:
    """The tally, unless rows that share a hash differ."""
    rows, given = examples(cell, n_cells), frame.get_columns()
    chosen = pl.Series(rows.view(np.uint32))

    def cells_of(part: slice) -> list[pl.Series] | None:
        # `gather`, or indexing the frame, would wake the threads of polars.
        found = [series[chosen] for series in given[part]]
        pairs: Iterable[Any] = zip(columns[part], map(_bits, found), strict=True)
        return found if all(_agree(bits, cell, of_cell) for bits, of_cell in pairs) else None

    halves, work = slices(len(columns), 2), len(cell) * len(columns) // 20
    first, second = thread_map(cells_of, halves, rows=work)
    if first is None or second is None:
        return None
    count = pl.Series(COUNT.key, counts(cell, n_cells).astype(np.float64))
    return rows, frame_of([*first, *second, count])


@lru_cache(4)
def _drawn(height: int, size: int) -> Ints:
    return np.unique(np.random.default_rng(0).integers(height, size=size))


def _has_repeats(samples: list[Ints]) -> bool:
    return _numbered(samples, len(samples[0]) - _FEWEST_REPEATS) is not None


def _numbered(columns: list[Ints], most: int) -> tuple[Ints, Ints] | None:
    keys = np.zeros(len(columns[0]), np.uint64)
    in_slices(lambda k: [_mix(bits[k], keys[k]) for bits in columns], len(keys))
    return numbered(keys, most, np.int32)


def _bits(series: pl.Series) -> Ints | None:
    """Unsigned integers that are equal only where the values are, if the type has such."""
    if type(series.dtype) in (pl.Duration, pl.Date, pl.Enum, pl.Categorical):
        series = series.to_physical()
    if type(series.dtype) not in _NUMPY_TYPES or series.has_nulls():
        return None
    values = read_only(as_bools(series) if type(series.dtype) is pl.Boolean else series.to_numpy())
    return values.view(f"u{values.itemsize}")


@kernel
def _mix(bits: Ints, keys: Ints) -> None:
    for i in span(0, len(keys)):
        keys[i] = scrambled(keys[i]) + np.uint64(bits[i])


@kernel
def _agree(bits: Ints, cell: Ints, of_cell: Ints) -> bool:
    differences = np.uint64(0)
    for i in span(0, len(bits)):
        differences |= np.uint64(bits[i] ^ of_cell[np.uint32(cell[i])])
    return bool(differences == 0)
