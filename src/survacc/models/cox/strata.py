"""The strata of a fitted model, and which of them a new row belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from survacc.data.callbacks import is_row_wise
from survacc.data.columns import Column, column
from survacc.data.groups import Groups
from survacc.data.keys import Key, exact_keys
from survacc.errors import InputError
from survacc.numerics.arrays import Ints
from survacc.numerics.caching import cached

_TEMPORAL = {
    "date": pl.Date(),
    "time": pl.Time(),
    "duration": pl.Duration("ns"),
    "datetime": pl.Datetime("ns"),
    "instant": pl.Datetime("ns", "UTC"),
}


@dataclass(frozen=True)
class Strata:
    """The columns, and each stratum's values in them. The fields' names are those of the format."""

    names: Sequence[str]
    columns: Sequence[Column]
    keys: Sequence[tuple[Key, ...]]
    as_in_0_1: bool = False  # release 0.1 rounded Decimals to floats, and times to microseconds
    are_row_wise: Sequence[bool] | None = None  # None if the model was stored without this

    @classmethod
    def of(
        cls, named: Sequence[tuple[str, Column]], values: Sequence[pl.Series], schema: pl.Schema
    ) -> "Strata":
        """`values` hold one row for each stratum, in order. `schema` is the training frame's."""
        columns = [
            name if isinstance(given, pl.Expr) and given.meta.is_column() else given
            for name, given in named
        ]
        are_row_wise = [_is_row_wise(given, schema) for given in columns]
        return cls([name for name, _ in named], columns, _rows(values), are_row_wise=are_row_wise)

    def columns_for_new_rows(self) -> Sequence[Column]:
        """The columns, unless one would put a row in a stratum that depends on the other rows."""
        are_row_wise = self.are_row_wise or [_is_row_wise(given, {}) for given in self.columns]
        if not all(are_row_wise):
            raise InputError(
                f"The stratum `{self.columns[are_row_wise.index(False)]}` gives a row a value that "
                "can depend on the other rows, so it would mean something else on new data. Write "
                "its constants out, or add it with `with_columns`, and fit the model again. "
                "A `map_batches` may declare `is_elementwise=True`. `risk_score` needs no strata."
            )
        return self.columns

    def find(self, values: Sequence[pl.Series]) -> Ints:
        """Each row's stratum, or -1 where a value is null."""
        groups = Groups.of(values)
        assert groups.codes is not None
        examples = groups.examples()
        distinct = [series.gather(examples) for series in values]
        keys = _rows(list(map(_rounded, distinct)) if self.as_in_0_1 else distinct)
        for row, key in enumerate(keys):
            if key not in self._numbers and None not in key:
                raise InputError(
                    f"The model has no baseline hazard for {label(self.names, distinct, row)}, "
                    "which was not in its training rows. Filter such rows out, or use `risk_score`."
                )
        numbers = np.array([self._numbers.get(key, -1) for key in keys], dtype=np.int32)
        return numbers.take(groups.codes)

    def table(self, taken: Sequence[str]) -> list[pl.Series]:
        """Each stratum's values. A column that was computed is not named like one that it reads."""
        found, taken = [], [*taken]
        for k, (name, given) in enumerate(zip(self.names, self.columns, strict=True)):
            while name in taken or (isinstance(given, pl.Expr) and name in given.meta.root_names()):
                name += "_stratum"
            taken.append(name)
            found.append(_series([key[k] if key else None for key in self.keys]).alias(name))
        return found

    @cached
    def _numbers(self) -> dict[tuple[Key, ...], int]:
        return {key: number for number, key in enumerate(self.keys)}


def label(names: Sequence[str], values: Sequence[pl.Series], row: int) -> str:
    """One row's stratum, for a message."""
    shown = [(s.cast(pl.String) if s.dtype == pl.Datetime else s)[row] for s in values]
    return "the stratum " + ", ".join(f"{n} = {v!r}" for n, v in zip(names, shown, strict=True))


def _is_row_wise(given: Column, schema: Mapping[str, pl.DataType]) -> bool:
    if (found := isinstance(given, str) or is_row_wise(given, schema)) is not None:
        return found
    # This step needs the types, which an old model lacks.
    return all(_is_row_wise(part, schema) for part in column(given).meta.pop())


def _rows(values: Sequence[pl.Series]) -> list[tuple[Key, ...]]:
    return list(zip(*map(exact_keys, values), strict=True))


def _series(keys: Sequence[Any]) -> pl.Series:
    """The reverse of `exact_keys`, with text for nested values."""
    kinds = {key[0] for key in keys if isinstance(key, tuple)}
    if kinds <= {"nan"}:
        return pl.Series([np.nan if key == ("nan",) else key for key in keys], strict=False)
    if (dtype := _TEMPORAL.get(kind := kinds.pop())) is not None:
        return pl.Series([key[1] for key in keys]).cast(dtype)
    return pl.Series([bytes.fromhex(key[1]) if kind == "bytes" else str(key[1:]) for key in keys])


def _rounded(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Decimal:
        return series.cast(pl.String).cast(pl.Float64)
    return pl.Series(series.to_list()) if series.dtype.is_temporal() else series
