"""A result as a chart reads it: numbers under known names, and keys that tell its rows apart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from survacc.charts.literal import literal
from survacc.charts.metrics import describe
from survacc.charts.style import COLOURS
from survacc.charts.units import TIMES, Unit, in_unit
from survacc.errors import InputError
from survacc.inputs.columns import column

SETTINGS = ("prediction", "metric", "method", "landmark", "horizon")
INTERVAL = ("conf_low", "conf_high")
_SELF_EVIDENT = ("prediction", "metric", "term")
# They differ between rows without saying what a row is about.
_NEVER_KEYS = ("n", "n_events", "n_pairs", "note")
# Neighbouring points may share these, where 1 - survival rounds to the same risk.
_ROUNDED = frozenset({"threshold", "risk"})


@dataclass(frozen=True)
class Table:
    """The user's columns go by internal names, since Vega-Lite reads a field's name as a path."""

    rows: pl.DataFrame
    names: Mapping[str, str]  # each key column, and what the reader knows it as
    unit: Unit
    palette: Sequence[str] = COLOURS

    @classmethod
    def read(
        cls,
        frame: pl.DataFrame | pl.LazyFrame,
        first: str,
        axis: str | None,
        values: Sequence[str],
        unit: str | None,
    ) -> "Table":
        """Those before the column `first` are `by` columns. Absent `values` are null.

        Columns that were added afterwards are keys too, if rows cannot be told apart without them.
        """
        schema = frame.collect_schema()
        start = schema.names().index(first)
        by, own = schema.names()[:start], schema.names()[start:]
        settings = [name for name in SETTINGS if name in own]
        axes = [axis] if axis else []
        known = {*settings, *axes, *values, *_NEVER_KEYS}
        added = [name for name in own if name not in known and not schema[name].is_float()]
        internal = {name: f"key {k}" for k, name in enumerate([*by, *added])}
        rows = (
            frame.lazy()
            .select(
                *(column(name).alias(key) for name, key in internal.items()),
                *settings,
                *axes,
                *(_finite(name if name in own else None).alias(name) for name in values),
                note=pl.col("note") if "note" in own else pl.lit(None, pl.String),
            )
            .collect()
        )
        if rows.is_empty():
            raise InputError("The result has no rows, so there is nothing to plot.")
        names = {internal[name]: name for name in by} | {name: name for name in settings}
        rows, shown = in_unit(rows, unit)
        return cls(rows, names, shown)._told_apart(axes, {internal[name]: name for name in added})

    def varying(self, keys: Iterable[str] | None = None) -> list[str]:
        """Those of the keys, by default of all, that take more than one value."""
        columns = (self.rows[key] for key in (self.names if keys is None else keys))
        return [each.name for each in columns if each.ne_missing(each.head(1)).any()]

    def with_rows(self, rows: pl.DataFrame) -> "Table":
        return replace(self, rows=rows)

    def with_unit(self, title: str) -> str:
        return title if self.unit.name is None else f"{title} ({self.unit.name})"

    def text(self, key: str, value: Any, *, named: bool) -> str:
        """A key's value as a reader sees it, on request with the key's name."""
        text = "null" if value is None else str(value)
        if isinstance(value, float):
            text = f"{value:.6g}"
        if key == "metric":
            text = describe(value).title
        if key in TIMES and self.unit.name is not None and value is not None:
            text = f"{text} {self.unit.name.removesuffix('s' * (value == 1))}"
        return f"{self.names[key]}: {text}" if named and key not in _SELF_EVIDENT else text

    def labels(self, distinct: pl.DataFrame, *, named: bool) -> list[str]:
        """A different text for each combination of keys."""
        seen: dict[str, None] = {}
        for row in distinct.iter_rows(named=True):
            parts = [
                self.text(key, value, named=named)
                for key, value in row.items()
                if value is not None or key not in SETTINGS or len(row) == 1
            ]
            label = text = literal(", ".join(parts))
            copies = 1
            while label in seen:
                copies += 1
                label = f"{text} ({copies})"
            seen[label] = None
        return list(seen)

    def caption(self) -> str:
        """What all rows have in common."""
        varying, first = self.varying(), self.rows.row(0, named=True)
        shared = [key for key in self.names if key not in (*varying, "metric")]
        return ", ".join(
            f"{self.names[key]}: {self.text(key, first[key], named=False)}"
            for key in shared
            if first[key] is not None
        )

    def gaps(self, value: str) -> list[str]:
        """Why some rows have no value."""
        notes = self.rows["note"].filter(self.rows[value].is_null()).drop_nulls()
        return [f"Not drawn: {note}" for note in notes.unique(maintain_order=True).head(3)]

    def _told_apart(self, axes: Sequence[str], added: Mapping[str, str]) -> "Table":
        def count(keys: Sequence[str]) -> int:
            return self.rows.select(keys).n_unique() if keys else 1

        keys, names = [*self.varying(), *axes], dict(self.names)
        points = count(keys)
        for key, name in added.items():
            if points < self.rows.height and (finer := count([*keys, key])) > points:
                keys, names[key], points = [*keys, key], name, finer
        rows = self.rows.drop(key for key in added if key not in names)
        repeats = rows.height - points
        if repeats and not _ROUNDED.isdisjoint(axes):
            repeats = rows.select(pl.struct(keys).rle_id().max()).item() + 1 - points
        if repeats and (rows := rows.unique(maintain_order=True)).height > points:
            raise InputError(
                "Several rows of this result stand for the same point, and nothing says how they "
                "differ. Before stacking results, label each with a text column, as in "
                "`.with_columns(cohort=pl.lit('external'))`."
            )
        return replace(self, rows=rows, names=names)


def _finite(name: str | None) -> pl.Expr:
    number = (pl.lit(None) if name is None else pl.col(name)).cast(pl.Float64)
    return pl.when(number.is_finite()).then(number)


def numbered(rows: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.Series, pl.DataFrame]:
    """Each row's combination of keys, numbered by first appearance, and those combinations."""
    if not keys:
        return pl.zeros(rows.height, pl.UInt32, eager=True), pl.DataFrame()
    position = pl.int_range(pl.len(), dtype=pl.UInt32).alias("position")
    first = rows.select(*keys, position).select(pl.col("position").min().over(keys)).to_series()
    starts = first.unique().sort()
    return starts.search_sorted(first), rows.select(keys)[starts]
