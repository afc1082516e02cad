"""The columns that a verb reads, and the plan that hands them to its computation."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import polars as pl

from survacc.errors import InputError
from survacc.inputs.columns import Column, Columns, Frame, column, frame_of, listed, quoted
from survacc.threads import polars_threads

MAX_ROWS = 2**31 - 1
# In the selected frame of an expression, the column that numbers polars' own groups.
GROUP_KEY = "group"


def check_frame(source: object) -> None:
    if not isinstance(source, pl.DataFrame | pl.LazyFrame):
        raise InputError(
            "Expected a polars DataFrame or LazyFrame, got "
            f"{type(source).__module__.partition('.')[0]}.{type(source).__name__}. "
            "Put arrays in a `pl.DataFrame`, or convert a pandas frame with `pl.from_pandas`."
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

    @property
    def label(self) -> str:
        if self.name == self.argument:
            return f"Column {self.name!r}"
        return f"Column {self.name!r} (`{self.argument}`)"

    def read(self, frame: pl.DataFrame) -> pl.Series:
        return frame.get_column(self.key)


class Selection:
    """Collects expressions under internal names, so that no user's name can collide with ours.

    `source` is the user's frame, or None when the result is itself an expression.
    """

    def __init__(self, source: pl.DataFrame | pl.LazyFrame | None) -> None:
        if source is not None:
            check_frame(source)
        polars_threads()
        self.source = within_limit(source) if isinstance(source, pl.DataFrame) else source
        self.expressions: list[pl.Expr] = []
        self._named: dict[str, str] = {}
        self._arguments: list[tuple[str, bool]] = []

    def add(
        self, given: Column, argument: str, name: str | None = None, is_input: bool = False
    ) -> Field:
        """Select one column. `is_input` says that the argument reads it, as a curve does."""
        expression = column(given, argument)
        if isinstance(given, pl.Expr) and given.meta.has_multiple_outputs() and name is None:
            outputs = self.expand(given, argument)
            if len(outputs) != 1:
                raise InputError(f"`{argument}` must be one column, got {list(outputs)}.")
            [(name, expression)] = outputs.items()
        key = str(len(self.expressions))
        known = self._named.setdefault(given, key) if isinstance(given, str) else key
        if known == key:
            if self.source is None and expression.meta.has_multiple_outputs():
                # How many columns it selects shows only when `unnested` meets the rows.
                expression, key = pl.struct(expression), f"{key} {argument}"
            self.expressions.append(expression.alias(key))
            self._arguments.append((argument, is_input))
        return Field(known, name_of(given, argument) if name is None else name, argument)

    def add_optional(self, given: Column | None, argument: str) -> Field | None:
        return None if given is None else self.add(given, argument)

    def add_all(self, given: Columns | None, argument: str) -> list[Field]:
        """Select a column, a selector or a list of them."""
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
        expression = column(given, argument)
        if isinstance(given, str) or not expression.meta.has_multiple_outputs():
            return {name_of(given, argument): given}
        if self.source is None:
            return {name_of(given, argument): given}
        names = self.source.lazy().select(expression).collect_schema().names()
        if not names:
            raise InputError(f"`{argument}` selects no column of the frame: {given}.")
        if expression.meta.is_column_selection():
            return {name: column(name) for name in names}
        return {name: pl.struct(expression).struct[k] for k, name in enumerate(names)}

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
        with self._naming_missing_columns():
            return self.source.lazy().select(self.expressions).collect_schema()

    def collect(self) -> pl.DataFrame:
        """The selected columns, now."""
        assert self.source is not None
        with self._naming_missing_columns():
            source, named = self.source, self._named
            if isinstance(source, pl.DataFrame) and 0 < len(named) == len(self.expressions):
                # A query would take a fifth of the time of a small job.
                return frame_of(source.get_column(name).alias(named[name]) for name in named)
            selected = source.select(self.expressions)
            return within_limit(
                selected.collect() if isinstance(selected, pl.LazyFrame) else selected
            )

    @contextmanager
    def _naming_missing_columns(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.ColumnNotFoundError:
            assert self.source is not None
            present = self.source.collect_schema().names()
            for expression, (argument, is_input) in zip(
                self.expressions, self._arguments, strict=True
            ):
                is_input |= not expression.meta.undo_aliases().meta.is_column()
                for name in expression.meta.root_names():
                    if name not in present:
                        raise _missing_column(name, argument, is_input, present) from None
            raise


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
