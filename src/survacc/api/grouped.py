"""A table with rows for each `by` group: now for a DataFrame, and on `collect` for a LazyFrame."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from survacc.data.columns import Columns, Frame, frame_of
from survacc.data.groups import ONE_GROUP, Groups
from survacc.data.notes import Note
from survacc.data.outcome import Outcome
from survacc.data.selection import Field, Selection, blank_rows
from survacc.data.times import TimeAxis
from survacc.errors import InputError, RowError
from survacc.inference.metric import TIME
from survacc.numerics.arrays import Ints

# From the rows, their groups and notes on the frame: each result row's group, and the columns.
Compute: TypeAlias = Callable[[pl.DataFrame, Groups, Sequence[Note]], tuple[Ints, pl.DataFrame]]


class By:
    """The selected key columns, which lead the result."""

    def __init__(self, selection: Selection, by: Columns | None, taken: Collection[str]) -> None:
        self.fields: Sequence[Field] = selection.add_all(by, "by")
        for field in self.fields:
            if (name := field.name) in taken or sum(x.name == name for x in self.fields) > 1:
                other = "a column of the result" if name in taken else "another of them"
                raise InputError(
                    f"The `by` column {name!r} has the same name as {other}. "
                    f"Rename it, as in `by=pl.col({name!r}).alias('group')`."
                )

    def schema(
        self, selected: pl.Schema, types: Mapping[str, Any], axis: TimeAxis
    ) -> dict[str, Any]:
        """That of a result with these other columns."""
        keys = {field.name: selected[field.key] for field in self.fields}
        return keys | {name: axis.dtype if each is TIME else each for name, each in types.items()}

    def read(self, frame: pl.DataFrame) -> Groups:
        return Groups.of([field.read(frame) for field in self.fields]) if self.fields else ONE_GROUP

    def keys(self, frame: pl.DataFrame, groups: Groups, shown: Ints) -> list[pl.Series]:
        """The key columns of a result whose rows belong to the groups `shown`."""
        if not self.fields:
            return []
        rows = groups.examples().take(shown, mode="clip")
        return [field.read(frame).gather(rows).alias(field.name) for field in self.fields]

    def described(self, frame: pl.DataFrame, groups: Groups, g: int) -> str:
        """A group as messages name it, such as "site = 'A', arm = 1"."""
        keys = self.keys(frame, groups, np.array([g]))
        return ", ".join(f"{key.name} = {key[0]!r}" for key in keys)

    def blamed(
        self, error: RowError, frame: pl.DataFrame, attempt: Callable[[pl.DataFrame], object]
    ) -> InputError:
        """The error with the first group that causes one, which is found by halving."""
        groups, low = self.read(frame), 0
        if groups.codes is None:
            return InputError(str(error))
        high = groups.count
        while high - low > 1:
            middle = (low + high) // 2
            try:
                attempt(frame.filter((groups.codes >= low) & (groups.codes < middle)))
                low = middle
            except RowError:
                high = middle
        group = self.described(frame, groups, low)
        return InputError(f"{error} The first group with such a fault is {group}.")


def grouped_table(
    frame: Frame,
    selection: Selection,
    by: By,
    outcome: Outcome,
    schema: Callable[[pl.Schema], Mapping[str, Any]],
    compute: Compute,
    check: Compute,
) -> Frame:
    """`check` fails where `compute` does, and may leave out work."""
    outcome.may_have_blanks = False

    def table(selected: pl.DataFrame) -> pl.DataFrame:
        notes = []
        if (is_blank := blank_rows(selected, outcome.time)) is not None:
            height, selected = selected.height, selected.filter(~is_blank)
            if count := height - selected.height:
                notes.append(Note(f"{count:,} blank row(s) of the frame are left out"))
        groups = by.read(selected)
        if groups.count == 0:
            return pl.DataFrame(schema=schema(selected.schema))
        try:
            group, result = compute(selected, groups, notes)
        except RowError as error:
            raise by.blamed(error, selected, lambda part: check(part, by.read(part), ())) from None
        keys = by.keys(selected, groups, group)
        return frame_of(keys + result.get_columns()) if keys else result

    return selection.run(frame, table, schema)
