"""The columns that a verb reads, and the plan that hands them to its computation."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import polars as pl

from survacc.data.columns import (
    Column,
    Columns,
    Frame,
    column,
    frame_of,
    is_pattern,
    listed,
    quoted,
)
from survacc.errors import InputError
from survacc.numerics.arrays import Bools
from survacc.numerics.caching import cached
from survacc.numerics.threads import polars_threads

MAX_ROWS = 2**31 - 1
# In the selected frame of an expression, the column that numbers polars' own groups.
GROUP_KEY = "group"
# Where expressions are selected: whether a row is null in all the columns that they read.
_BLANK_KEY = "blank"
_COMPUTED = "*"  # ends the key of an expression


def check_frame(source: object) -> None:
    if not isinstance(source, (pl.DataFrame, pl.LazyFrame)):
        raise InputError(
            "Expected a polars, pandas or Arrow frame, got "
            f"{type(source).__module__.partition('.')[0]}.{type(source).__name__}. "
            "Put arrays in a `pl.DataFrame`, or score them with `survacc.metric`."
        )


def within_limit(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame, if 32-bit positions reach all its rows."""
    if frame.height > MAX_ROWS:
        raise InputError(
            f"The frame has {frame.height:,} rows, and the limit is {MAX_ROWS:,}. "
            "Evaluate a sample, or one part at a time."
        )
    return frame


def name_of(given: Column, default: str) -> str:
    """A column's name; an expression's alias, or else its first column."""
    if isinstance(given, str):
        return given
    name = given.meta.output_name(raise_if_undetermined=False)
    if name not in (None, "literal"):
        return str(name)
    return next(iter(given.meta.root_names()), default)


def unnested(packed: pl.Series) -> pl.DataFrame:
    """The selected columns of an expression, from their struct."""
    rows = packed.struct.unnest()
    for name in rows.columns:
        key, _, argument = name.partition(" ")
        if argument:
            found = rows.drop_in_place(name).struct.unnest()
            if found.width != 1:
                raise InputError(
                    f"Inside an expression, `{argument}` must select one column, got "
                    f"{found.columns}. Name the columns, or call the verb on the frame."
                )
            rows = rows.with_columns(found.to_series().alias(key))
    return rows


@dataclass(frozen=True)
class Field:
    """Where one of the user's columns is in the selected frame, and what to call it."""

    key: str
    name: str
    argument: str

    @cached
    def label(self) -> str:
        if self.name == self.argument:
            return f"Column {self.name!r}"
        return f"Column {self.name!r} (`{self.argument}`)"

    def read(self, frame: pl.DataFrame) -> pl.Series:
        return frame.get_column(self.key)


_field = lru_cache(typed=True)(Field)


def blank_rows(frame: pl.DataFrame, time: Field) -> Bools | None:
    """The rows that are null or NaN in all that the call reads. None if there is no such row."""
    series = time.read(frame)
    if not (series.has_nulls() or (series.dtype.is_float() and math.isnan(series.sum()))):
        return None

    def is_blank(key: str) -> pl.Expr:
        values, dtype = pl.col(key), frame.schema[key]
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_float():
            known = values.cast(pl.List(dtype.inner)).list.eval(pl.element().is_not_nan())
            return ~known.list.any().fill_null(False)
        return (values.fill_nan(None) if dtype.is_float() else values).is_null()

    named = [is_blank(key) for key in frame.columns if key.isdigit()]
    # An expression may give a value in a blank row, or none in a full one. So its inputs decide.
    if _BLANK_KEY in frame:
        floats = pl.selectors.ends_with(_COMPUTED) & pl.selectors.float()
        named.append(pl.any_horizontal(_BLANK_KEY, floats.is_nan()).fill_null(False))
    found = frame.select(pl.all_horizontal(is_blank(time.key), *named)).to_series()
    return found.to_numpy() if found.any() else None


class Selection:
    """Collects expressions under internal names, so that no user's name can collide with ours.

    `source` is the user's frame, or None when the result is itself an expression.
    """

    def __init__(self, source: pl.DataFrame | pl.LazyFrame | None) -> None:
        if isinstance(source, pl.DataFrame):
            within_limit(source)
        else:
            polars_threads()
            if source is not None:
                check_frame(source)
        self.source = source
        # By key: the name or the expression, its argument, and whether that only reads it.
        self._selected: dict[str, tuple[Column, str, bool]] = {}
        self._keys: dict[str, str] = {}

    @cached
    def names(self) -> Collection[str]:
        """The frame's columns. An expression knows of none."""
        if isinstance(self.source, pl.LazyFrame):
            return self.source.collect_schema()
        return () if self.source is None else self.source.columns

    @property
    def expressions(self) -> list[pl.Expr]:
        given = {key: each[0] for key, each in self._selected.items()}
        found = [column(each).alias(key) for key, each in given.items()]
        computed = [x for x in given.values() if isinstance(x, pl.Expr) and not x.meta.is_column()]
        roots = {name for each in computed for name in each.meta.root_names()}
        # Inside an expression, the columns may have been filtered to another length.
        if roots and self.source is not None:
            found.append(pl.all_horizontal(column(x).is_null() for x in roots).alias(_BLANK_KEY))
        return found

    def add(
        self, given: Column, argument: str, name: str | None = None, is_input: bool = False
    ) -> Field:
        """Select one column. `is_input` says that the argument reads it, as a curve does."""
        key = str(len(self._selected))
        if isinstance(given, str):
            key = self._keys.setdefault(given, key)
            self._selected.setdefault(key, (given, argument, is_input))
            return _field(key, given if name is None else name, argument)
        expression = column(given, argument)
        is_computed = self.source is not None and not expression.meta.is_column()
        key += _COMPUTED if is_computed or expression.meta.is_literal() else ""
        if expression.meta.has_multiple_outputs() and name is None:
            outputs = self.expand(given, argument)
            if len(outputs) != 1:
                raise InputError(f"`{argument}` must be one column, got {list(outputs)}.")
            [(name, expression)] = outputs.items()
        if self.source is None and expression.meta.has_multiple_outputs():
            # How many columns it selects shows only when `unnested` meets the rows.
            self._selected[f"{key} {argument}"] = pl.struct(expression), argument, is_input
        else:
            self._selected[key] = expression, argument, is_input or not expression.meta.is_column()
        return Field(key, name_of(given, argument) if name is None else name, argument)

    def add_optional(self, given: Column | None, argument: str) -> Field | None:
        return None if given is None else self.add(given, argument)

    def add_all(self, given: Columns | None, argument: str) -> list[Field]:
        """Select a column, a selector or a list of them."""
        if given is None:
            return []
        return [
            self.add(expression, argument, name)
            for item in listed(given)
            for name, expression in self.expand(item, argument).items()
        ]

    def inputs_of(self, expression: pl.Expr, argument: str) -> list[str]:
        """The names of the columns that an expression may read."""
        if not expression.meta.has_multiple_outputs():
            return list(dict.fromkeys(expression.meta.root_names()))
        if self.source is None:
            raise InputError(
                f"Inside an expression, `{argument}` must name its columns rather than select "
                "them by pattern. Call the verb on the frame, with `by=`."
            )
        return self.source.collect_schema().names()

    def expand(self, given: Column, argument: str) -> dict[str, Any]:
        """The columns that a name, an expression or a selector stands for, by name."""
        if isinstance(given, str):
            return {given: given}
        expression = column(given, argument)
        if self.source is None or not expression.meta.has_multiple_outputs():
            return {name_of(given, argument): given}
        names = self.source.lazy().select(expression).collect_schema().names()
        if not names:
            raise InputError(f"`{argument}` selects no column of the frame: {given}.")
        if expression.meta.is_column_selection():
            return {name: column(name) for name in names}
        # By name where polars allows, as a model meets new data in any order of columns.
        fields = pl.struct(expression).struct
        return {x: fields[k if is_pattern(x) else x] for k, x in enumerate(names)}

    def run(
        self,
        frame: Frame,
        compute: Callable[[pl.DataFrame], pl.DataFrame],
        schema: Callable[[pl.Schema], Mapping[str, Any]],
    ) -> Frame:
        """`compute` on the selected columns: now for a DataFrame, on `collect` for a LazyFrame.

        `schema` gives the result's schema from that of the selected columns.
        """
        if isinstance(frame, pl.DataFrame):
            return compute(self.collect())
        return frame.select(self.expressions).map_batches(
            lambda selected: compute(within_limit(selected)),
            schema=dict(schema(self.schema())),
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    def schema(self) -> pl.Schema:
        """The types of the selected columns, without reading any."""
        assert self.source is not None
        try:
            schema = self.source.lazy().select(self.expressions).collect_schema()
        except pl.exceptions.ColumnNotFoundError as error:
            raise self._missing() or error from None
        self._refuse_objects(schema.dtypes())
        return schema

    def collect(self) -> pl.DataFrame:
        """The selected columns, now."""
        source = self.source
        assert source is not None
        if isinstance(source, pl.LazyFrame):
            self.schema()
            return within_limit(source.select(self.expressions).collect())
        try:
            if 0 < len(self._keys) == len(self._selected):
                # A query would take a fifth of the time of a small job.
                selected = frame_of(map(source.get_column, self._keys))
                selected.columns = list(self._selected)
            else:
                selected = within_limit(source.select(self.expressions))
        except pl.exceptions.ColumnNotFoundError as error:
            raise self._missing() or error from None
        self._refuse_objects(selected.dtypes)
        return selected

    def _refuse_objects(self, dtypes: list[pl.DataType]) -> None:
        if pl.Object in (kinds := list(map(type, dtypes))):
            given, argument, _ = list(self._selected.values())[kinds.index(pl.Object)]
            raise InputError(
                f"{Field('', name_of(given, argument), argument).label} holds Python objects. "
                "Convert them to text or numbers, as with `.map_elements(str, pl.String)`."
            )

    def _missing(self) -> InputError | None:
        assert self.source is not None
        present = self.source.collect_schema().names()
        for given, argument, is_input in self._selected.values():
            for name in [given] if isinstance(given, str) else given.meta.root_names():
                if name not in present:
                    return _missing_column(name, argument, is_input, present)
        return None


def _missing_column(name: str, argument: str, is_input: bool, present: list[str]) -> InputError:
    remedy = f"Pass the right one as `{argument}=`"
    if is_input:
        remedy = f"`{argument}=` reads it, so add it or rename another"
    by_lower_case = {other.lower(): other for other in present}
    close = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.8)
    guess = f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
    return InputError(
        f"The frame has no column {name!r}.{guess} {remedy}; the columns are {quoted(present)}."
    )
