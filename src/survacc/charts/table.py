"""A result as a chart reads it: numbers under known names, and keys that tell its rows apart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from survacc.charts.literal import literal
from survacc.charts.names import describe, method_name
from survacc.charts.style import COLOURS
from survacc.charts.units import TIMES, Unit, in_unit
from survacc.data.columns import column
from survacc.errors import InputError

SETTINGS = ("prediction", "metric", "method", "landmark", "horizon")
INTERVAL = ("conf_low", "conf_high")
# Drawn beside an estimate: its value on the training rows, and a pooled one's prediction interval.
BESIDE = ("apparent", "new_low", "new_high")
MAX_PANELS = 24
_COUNTS = ("n", "n_events", "n_sites")
# Keys whose values need no name in front.
_SELF_EVIDENT = ("prediction", "metric", "method", "term", "pooled")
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
        """The columns before `first` are `by` columns. `values` that are absent become null.

        Columns that the user added are keys too, if rows cannot be told apart without them. The
        rows of a meta-analysis get the key `pooled`.
        """
        schema = frame.collect_schema()
        start = schema.names().index(first)
        by, own = schema.names()[:start], schema.names()[start:]
        settings = [name for name in SETTINGS if name in own]
        axes = [axis] if axis else []
        values = list(dict.fromkeys([*values, *_COUNTS]))
        known = {*settings, *axes, *values, "n_pairs", "note"}
        added = [name for name in own if name not in known and not schema[name].is_float()]
        numbers = {name: pl.col(name) if name in own else pl.lit(None) for name in values}
        internal = {name: f"key {k}" for k, name in enumerate([*by, *added])}
        rows = (
            frame.lazy()
            .select(
                *(column(name).alias(key) for name, key in internal.items()),
                *settings,
                *axes,
                **{name: each.cast(pl.Float64).fill_nan(None) for name, each in numbers.items()},
                note=pl.col("note").cast(pl.String) if "note" in own else pl.lit(None, pl.String),
                pooled=pl.when(numbers["n_sites"].is_not_null()).then(pl.lit("Pooled")),
            )
            .collect()
        )
        if rows.is_empty():
            raise InputError("The result has no rows, so there is nothing to plot.")
        names = {internal[name]: name for name in by} | {name: name for name in settings}
        if rows["pooled"].count():
            names["pooled"] = "pooled"
        rows, shown = in_unit(rows, unit)
        return cls(rows, names, shown)._told_apart(axes, {internal[name]: name for name in added})

    def varying(self, keys: Iterable[str] | None = None) -> list[str]:
        """Those of the keys, by default of all, that take more than one value."""
        columns = (self.rows[key] for key in keys or self.names if key in self.rows)
        return [each.name for each in columns if each.ne_missing(each.head(1)).any()]

    def with_columns(self, *columns: Any, **named: Any) -> "Table":
        return replace(self, rows=self.rows.with_columns(*columns, **named))

    def without(self, *keys: str) -> "Table":
        """The same rows, which these keys no longer tell apart."""
        return replace(self, names={k: name for k, name in self.names.items() if k not in keys})

    def parts(self, key: str) -> list["Table"]:
        return [replace(self, rows=rows) for rows in self.rows.partition_by(key)]

    def check_size(self, count: int, most: int, things: str, keys: Iterable[str]) -> None:
        if count > most:
            names = " or ".join(repr(self.names[key]) for key in keys if key != "pooled")
            raise InputError(
                f"This result needs {count:,} {things}, and a chart holds at most {most}. Filter "
                f"it by {names} before plotting."
            )

    def with_unit(self, title: str) -> str:
        return title if self.unit.name is None else f"{title} ({self.unit.name})"

    def text(self, key: str, value: Any, *, named: bool) -> str:
        """A key's value as a reader sees it, on request with the key's name."""
        text = "null" if value is None else str(value)
        if isinstance(value, float):
            text = f"{value:.6g}"
        if key == "metric":
            text = describe(value).title
        if key == "method":
            text = method_name(text)
        if key in TIMES and self.unit.name is not None and value is not None:
            text = f"{text} {self.unit.name.removesuffix('s' * (value == 1))}"
        return f"{self.names[key]}: {text}" if named and key not in _SELF_EVIDENT else text

    def labels(self, distinct: pl.DataFrame, *, named: bool = False) -> list[str]:
        """A different text for each combination of keys."""
        seen: dict[str, None] = {}
        for row in distinct.iter_rows(named=True):
            # A null names a group, but a setting that is null does not apply.
            is_said = (key for key in row if key not in (*SETTINGS, "pooled") or len(row) == 1)
            nulls = [] if row.get("pooled") else list(is_said)
            keys = [key for key in row if row[key] is not None or key in nulls]
            label = text = literal(", ".join(self.text(key, row[key], named=named) for key in keys))
            copies = 1
            while label in seen:
                copies += 1
                label = f"{text} ({copies})"
            seen[label] = None
        return list(seen) or [""]

    def sample(self) -> str:
        """The numbers of subjects and events, if they are the same in all rows."""
        n, events = self.rows["n", "n_events"].row(0)
        if n is None or events is None or "pooled" in self.names or self.varying(_COUNTS):
            return ""
        return f"{n:,.0f} subject{'s' * (n != 1)}, {events:,.0f} event{'s' * (events != 1)}"

    def captions(self, value: str) -> list[str]:
        """What all rows have in common, and why some cannot be drawn."""
        varying, first = [*self.varying(), "metric", "pooled"], self.rows.row(0, named=True)
        shared = [
            f"{name}: {self.text(key, first[key], named=False)}"
            for key, name in self.names.items()
            if key not in varying and first[key] is not None
        ]
        is_drawn = pl.col(value).is_finite().fill_null(False)
        infinite = pl.when(pl.col(value).is_infinite()).then(pl.lit("an infinite value"))
        notes = self.rows.filter(~is_drawn).select(pl.coalesce("note", infinite))["note"]
        gaps = [f"Not drawn: {note}" for note in notes.drop_nulls().unique(maintain_order=True)[:3]]
        has_apparent = "apparent" in self.rows and self.rows["apparent"].count() > 0
        circles = ["Open circles: apparent values, on the training data"] * has_apparent
        return [", ".join(shared), self.sample(), *circles, *gaps]

    def _told_apart(self, axes: Sequence[str], added: Mapping[str, str]) -> "Table":
        """Make keys of those `added` columns that are needed to tell the rows apart."""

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


def numbered(rows: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.Series, pl.DataFrame]:
    """Each row's combination of keys, numbered by first appearance, and those combinations."""
    if not keys:
        return pl.zeros(rows.height, pl.UInt32, eager=True), pl.DataFrame(height=1)
    position = pl.int_range(pl.len(), dtype=pl.UInt32).alias("position")
    first = rows.select(*keys, position).select(pl.col("position").min().over(keys)).to_series()
    starts = first.unique().sort()
    return starts.search_sorted(first), rows.select(keys)[starts]
