"""Identical rows, which abound where times are days and scores are points, as one with a count."""

import math
from typing import Any

import numpy as np
import polars as pl

from survacc.data.selection import Field
from survacc.numerics.arrays import Ints
from survacc.numerics.compiled import kernel, read_only, span
from survacc.numerics.hashing import numbered, scrambled
from survacc.numerics.sums import counts, examples
from survacc.numerics.threads import in_slices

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
    size, columns = min(_PROBE * math.isqrt(frame.height), frame.height), []
    probe = np.zeros(size, np.uint64)
    for series in frame.get_columns():
        if (bits := _bits(series)) is None:
            return None
        _mix(bits[:size], probe)
        columns.append(bits)
        # Continuous times or scores show at once, so the other columns are left unread.
        is_checked = len(columns) in (1, frame.width)
        if is_checked and not numbered(probe, size - _FEWEST_REPEATS, np.int32):
            return None
    keys = np.zeros(frame.height, np.uint64)
    in_slices(lambda k: [_mix(bits[k], keys[k]) for bits in columns], len(keys))
    if not (found := numbered(keys, min(len(keys) // _ROWS_PER_CELL, _MOST_CELLS), np.int32)):
        return None
    cell, n_cells = found[0], len(found[1])
    rows = examples(cell, n_cells)
    cells = frame[pl.Series(rows.view(np.uint32))]
    pairs: list[Any] = list(zip(columns, map(_bits, cells), strict=True))
    # Different rows may share a hash.
    if not all(in_slices(lambda k: all(_agree(x[k], cell[k], y) for x, y in pairs), len(cell))):
        return None
    return rows, cells.hstack([pl.Series(COUNT.key, counts(cell, n_cells).astype(np.float64))])


def _bits(series: pl.Series) -> Ints | None:
    """Unsigned integers that are equal only where the values are, if the type has such."""
    if isinstance(series.dtype, pl.Duration | pl.Date | pl.Enum | pl.Categorical):
        series = series.to_physical()
    if type(series.dtype) not in _NUMPY_TYPES or series.has_nulls():
        return None
    values = read_only(series.to_numpy())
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
