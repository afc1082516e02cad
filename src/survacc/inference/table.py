"""The long table that every metric returns."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from survacc.data.notes import Note
from survacc.data.times import TimeAxis
from survacc.inference.assess import Block
from survacc.inference.estimate import Estimate
from survacc.inference.metric import TIME, Metric
from survacc.numerics.arrays import Ints

ESTIMATE = ("estimate", "std_error", "conf_low", "conf_high")
DIFFERENCE = ("difference", "difference_std_error", "difference_low", "difference_high")
_NO_CLOSED_FORM = Note("no closed-form standard error: pass `bootstrap=`")
_NO_PAIRED_FORM = Note("no closed-form standard error of the difference: pass `bootstrap=`")
_TYPES = {
    **dict.fromkeys(("prediction", "metric", "method", "note"), pl.String),
    **dict.fromkeys(("landmark", "horizon"), TIME),
    **dict.fromkeys(("n", "n_events"), pl.Int64),
}
_AXES = ("time", "threshold", "risk", "bin", "kind")


def uncertainty_names(name: str) -> tuple[str, ...]:
    """The columns of an estimate, its standard error and its interval."""
    return (
        ESTIMATE
        if name == "estimate"
        else (name, f"{name}_std_error", f"{name}_low", f"{name}_high")
    )


def in_print_order(names: Sequence[str]) -> list[str]:
    """polars prints the first and last four columns: what the row is, and then its answer."""
    first = ["prediction", "metric", "horizon", "method", "landmark", "n", "n_events"]
    last = ["std_error", "estimate", "conf_low", "conf_high", "note"]
    if axes := [name for name in names if name in _AXES]:
        first = [
            "prediction",
            *axes,
            "specificity",
            "horizon",
            "method",
            "landmark",
            "metric",
            *first[-2:],
        ]
    if "difference" in names:
        last = [*ESTIMATE[1:], *DIFFERENCE[1:], "estimate", "difference", "p_value", "note"]
    elif "sensitivity" in names:
        last = ["sensitivity", "sensitivity_low", "sensitivity_high", "note"]
    middle = [name for name in names if name not in first and name not in last]
    return [name for name in (*first, *middle, *last) if name in names]


def column_types(metric: Metric, has_reference: bool) -> dict[str, Any]:
    """The result's columns after the groups' keys. TIME stands for the type of times."""
    own = tuple(metric.columns.items())
    return _column_types(own, tuple(metric.wide), tuple(metric.omits), has_reference)


@lru_cache
def _column_types(
    own: tuple[tuple[str, Any], ...], wide: tuple[str, ...], omits: tuple[str, ...], paired: bool
) -> dict[str, Any]:
    numbers = [each for name in wide or ["estimate"] for each in uncertainty_names(name)]
    numbers += [*DIFFERENCE, "p_value"] * paired
    types = _TYPES | dict(own) | dict.fromkeys(numbers, pl.Float64)
    return {name: types[name] for name in in_print_order([x for x in types if x not in omits])}


class _Texts(NamedTuple):
    """Different texts from point to point."""

    numbers: Ints
    labels: list[str | None]


class Table:
    """Collects the blocks of each landmark, and lays them out."""

    def __init__(
        self, metric: Metric, names: Sequence[str], has_intervals: bool, remarks: Sequence[Note]
    ) -> None:
        self._metric, self._names, self._remarks = metric, names, remarks
        self._has_intervals = has_intervals
        self._parts: list[list[dict[str, Any]]] = [[] for _ in names]
        self._windows, self._is_in_order = 0, True

    def add(self, block: Block) -> None:
        for p, estimates in enumerate(block.estimates):
            for sharing in [estimates] if self._metric.wide else [[each] for each in estimates]:
                self._parts[p].append(self._columns(p, block, sharing))
        count = 1 if self._metric.wide else len(block.estimates[0])
        self._is_in_order &= block.repeats == 1 or (count == 1 and len(block.n) == block.repeats)
        self._windows += block.repeats

    def lay_out(
        self, types: dict[str, Any], outer: Ints, axis: TimeAxis
    ) -> tuple[Ints, list[pl.Series]]:
        """Each row's `by` group, and the columns. The cohort's group g lies in `outer[g]`."""
        parts = [part for own in self._parts for part in own]
        sizes = [len(part["group"]) for part in parts]
        group, order = _joined([part["group"] for part in parts], sizes), None
        if not self._is_in_order or (len(outer) > 1 and len(parts) > 1):
            first, p = (np.repeat([part[key] for part in parts], sizes) for key in ("window", "p"))
            repeat, group = np.divmod(group, len(outer))
            order = np.lexsort((first + repeat, group, p, outer[group]))
            group = group[order]
        columns = [
            _series(name, [part.get(name) for part in parts], sizes, order, dtype, axis)
            for name, dtype in types.items()
        ]
        return outer[group % len(outer)], columns

    def _columns(self, p: int, block: Block, sharing: Sequence[Estimate]) -> dict[str, Any]:
        """Each column's value, or its values from point to point."""
        first, group = sharing[0], sharing[0].group
        columns = {
            "p": p,
            "window": self._windows,
            "group": np.arange(len(first.value)) if group is None else group,
            "prediction": self._names[p],
            "metric": first.measure.name,
            "method": first.method,
            **first.columns,
        }
        for name in ("landmark", "horizon", "n", "n_events"):
            if (values := getattr(block, name)) is not None and len(values) == 1:
                columns[name] = values.item()
            elif values is not None:
                columns[name] = values if group is None else values[group]
        notes: list[Note] = []
        for name, estimate in zip(self._metric.wide or ["estimate"], sharing, strict=True):
            remarks = [*estimate.remarks, *self._remarks]
            if self._has_intervals and estimate.std_error is None:
                remarks.append(_NO_CLOSED_FORM)
            _add_numbers(columns, name, estimate)
            if (difference := estimate.difference) is not None:
                _add_numbers(columns, "difference", difference)
                columns["p_value"] = difference.p_value
                if estimate.std_error is not None and difference.std_error is None:
                    remarks.append(_NO_PAIRED_FORM)
                remarks.append(
                    Note("no difference: the reference is undefined", difference.is_undefined)
                )
            notes += _shown(estimate.undefined, remarks)
        columns["note"] = _described(notes, len(first.value)) if notes else None
        return columns


def _add_numbers(columns: dict[str, Any], name: str, estimate: Estimate) -> None:
    numbers = estimate.value, estimate.std_error, *(estimate.interval or ())
    columns.update(zip(uncertainty_names(name), numbers, strict=False))


def _shown(undefined: Sequence[Note], remarks: Sequence[Note]) -> list[Note]:
    """At each point the first reason why it is undefined, or else all remarks."""
    notes, is_open = [], np.True_
    for text, where in undefined:
        notes.append(Note(text, where & is_open))
        is_open = is_open & ~np.asarray(where)
    if undefined:
        remarks = [Note(text, where & is_open) for text, where in remarks]
    return [note for note in (*notes, *remarks) if note.applies]


def _described(notes: Sequence[Note], size: int) -> _Texts | str | None:
    """Each point's different notes as one text. Only the combinations that occur are joined."""
    numbers, said = np.zeros((), np.int64), [tuple[str, ...]()]
    for text, where in notes:
        texts, which = (
            ([text], 0) if isinstance(text, str) else np.unique(text, return_inverse=True)
        )
        pairs = np.broadcast_to(numbers * (len(texts) + 1) + where * (which + 1), size)
        occurring = np.flatnonzero(np.bincount(pairs))
        numbers = occurring.searchsorted(pairs)
        found = [divmod(pair, len(texts) + 1) for pair in occurring.tolist()]
        said = [(*said[old], str(texts[new - 1])) if new else said[old] for old, new in found]
    labels = ["; ".join(dict.fromkeys(each)) or None for each in said]
    return labels[0] if len(labels) == 1 else _Texts(numbers, labels)


def _series(
    name: str, pieces: list[Any], sizes: list[int], order: Ints | None, dtype: Any, axis: TimeAxis
) -> pl.Series:
    first = pieces[0]
    if not isinstance(first, np.ndarray | _Texts) and (
        len(pieces) == 1 or all(type(x) is type(first) and x == first for x in pieces)
    ):
        return _constant(name, first, dtype, axis).new_from_index(0, sum(sizes))
    if dtype is pl.String:
        labels: dict[str | None, int] = {}
        for k, piece in enumerate(pieces):
            own = piece if isinstance(piece, _Texts) else _Texts(np.zeros((), np.intp), [piece])
            pieces[k] = np.array([labels.setdefault(x, len(labels)) for x in own.labels])[
                own.numbers
            ]
    values = _joined([np.nan if piece is None else piece for piece in pieces], sizes)
    values = values if order is None else values[order]
    if dtype is pl.String:
        return pl.Series(name, list(labels), dtype).gather(values)
    return _numbers(name, values, dtype, axis)


@lru_cache(maxsize=256)
def _constant(name: str, value: Any, dtype: Any, axis: TimeAxis) -> pl.Series:
    """Most columns hold one value, often the same as before, and polars is slow to convert it."""
    if dtype is pl.String:
        return pl.Series(name, [value], dtype)
    # The cache takes -0.0 for 0.0, and adding 0 makes it so.
    return _numbers(name, np.array([np.nan if value is None else value + 0]), dtype, axis)


def _numbers(name: str, values: np.ndarray, dtype: Any, axis: TimeAxis) -> pl.Series:
    if dtype is TIME:
        return axis.series(name, values)
    series = pl.Series(name, values, nan_to_null=True)
    return series if type(series.dtype) is dtype else series.cast(dtype)


def _joined(pieces: Sequence[Any], sizes: Sequence[int]) -> np.ndarray:
    """Arrays and single values, end to end."""
    whole = [
        x if isinstance(x, np.ndarray) else np.full(n, x)
        for x, n in zip(pieces, sizes, strict=True)
    ]
    return whole[0] if len(whole) == 1 else np.concatenate(whole)
