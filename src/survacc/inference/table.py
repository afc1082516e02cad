"""The long table that every metric returns."""

from collections.abc import Collection, Sequence
from functools import lru_cache, partial, reduce
from itertools import chain
from operator import call
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from survacc.data.columns import frame_of
from survacc.data.notes import Note
from survacc.data.times import TimeAxis
from survacc.inference.assess import Block
from survacc.inference.estimate import Estimate
from survacc.inference.metric import TIME, Metric
from survacc.numerics.arrays import Ints
from survacc.numerics.threads import thread_map

ESTIMATE = ("estimate", "std_error", "conf_low", "conf_high")
DIFFERENCE = ("difference", "difference_std_error", "difference_low", "difference_high")
_NO_CLOSED_FORM = Note("no closed-form standard error: pass `bootstrap=`")
_NO_PAIRED_FORM = Note("no closed-form standard error of the difference: pass `bootstrap=`")
_NO_DIFFERENCE = "no difference: the reference is undefined or infinite"
_TYPES = {
    **dict.fromkeys(("prediction", "metric", "method", "note"), pl.String),
    **dict.fromkeys(("landmark", "horizon"), TIME),
    **dict.fromkeys(("n", "n_events"), pl.Int64),
}
_CONSTANT = frozenset({str, int, float, type(None)})
_NUMPY = {np.dtype(np.float64): pl.Float64, np.dtype(np.int64): pl.Int64}
# What says which windows were scored recurs from call to call, and is slow to convert to polars.
_RECURRING = ("landmark", "horizon", "n", "n_events")
_MOST_KEPT_ROWS, _MANY_ROWS = 1000, 50_000
_AXES = ("time", "threshold", "risk", "bin", "kind")


def uncertainty_names(name: str) -> tuple[str, ...]:
    """The columns of an estimate, its standard error and its interval."""
    if name == "estimate":
        return ESTIMATE
    return name, f"{name}_std_error", f"{name}_low", f"{name}_high"


def in_print_order(names: Sequence[str]) -> list[str]:
    """polars prints the first and last four columns: what the row is, and then its answer."""
    first = ["prediction", "metric", "horizon", "method", "landmark", "n", "n_events"]
    last = ["std_error", "estimate", "conf_low", "conf_high", "note"]
    if axes := [name for name in names if name in _AXES]:
        first = ["prediction", *axes, "specificity", "horizon", "method", "landmark", "metric"]
        first += ["n", "n_events"]
    if "difference" in names:
        test = "difference_p_value" if "difference_p_value" in names else "p_value"
        last = [*ESTIMATE[1:], *DIFFERENCE[1:], "estimate", "difference", test, "note"]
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
    numbers += [*DIFFERENCE, _name_of_paired_test(dict(own))] * paired
    types = _TYPES | dict(own) | dict.fromkeys(numbers, pl.Float64)
    return {name: types[name] for name in in_print_order([x for x in types if x not in omits])}


def _name_of_paired_test(own_columns: Collection[str]) -> str:
    return "difference_p_value" if "p_value" in own_columns else "p_value"


class _Texts(NamedTuple):
    """Different texts from point to point."""

    numbers: Any
    labels: tuple[str | None, ...]


class Table:
    """Collects the blocks of each landmark, and lays them out."""

    def __init__(
        self, metric: Metric, names: Sequence[str], has_intervals: bool, of_strata: Sequence[Note]
    ) -> None:
        """`of_strata` is for the estimates that the strata bear on, defined or not."""
        self._metric, self._names, self._of_strata = metric, names, of_strata
        self._has_intervals = has_intervals
        self._parts: list[list[dict[str, Any]]] = [[] for _ in names]
        self._windows, self._is_in_order = 0, True

    def add(self, block: Block, remarks: Sequence[Note]) -> None:
        for p, estimates in enumerate(block.estimates):
            for sharing in [estimates] if self._metric.wide else zip(estimates):
                self._parts[p].append(self._columns(p, block, sharing, remarks))
        count = 1 if self._metric.wide else len(block.estimates[0])
        self._is_in_order &= block.repeats == 1 or (count == 1 and len(block.n) == block.repeats)
        self._windows += block.repeats

    def lay_out(
        self, types: dict[str, Any], outer: Ints, axis: TimeAxis
    ) -> tuple[Ints, pl.DataFrame]:
        """Each row's `by` group, if there are several, and the rows. Group g lies in `outer[g]`."""
        parts = list(chain(*self._parts))
        whole, order = parts[0] if len(parts) == 1 else _stacked(parts, types), None
        group = whole["group"]
        if not self._is_in_order or (len(outer) > 1 and len(parts) > 1):
            sizes = [len(part["group"]) for part in parts]
            first, p = (np.repeat([part[key] for part in parts], sizes) for key in ("window", "p"))
            repeat, group = np.divmod(group, len(outer))
            order = np.lexsort((first + repeat, group, p, outer[group]))
            group = group[order]
        recurring: list[Any] = list(map(whole.get, types))
        height, varying = len(group), {}
        for k, name in enumerate(types):
            if type(values := recurring[k]) in _CONSTANT:
                continue
            if name in _RECURRING and height <= _MOST_KEPT_ROWS and order is None:
                recurring[k] = values.dtype, values.tobytes()
            else:
                recurring[k] = None
                varying[k] = partial(_series, name, values, height, order, types[name], axis)
        build = _kept_frame if height <= _MOST_KEPT_ROWS else _frame
        frame = build(tuple(types.items()), tuple(recurring), height, axis.unit).clone()
        for k, series in zip(varying, thread_map(call, varying.values(), rows=height), strict=True):
            frame.replace_column(k, series)
        return group if len(outer) == 1 else outer[group % len(outer)], frame

    def _columns(
        self, p: int, block: Block, sharing: Sequence[Estimate], shared: Sequence[Note]
    ) -> dict[str, Any]:
        """Each column's value, or its values from point to point."""
        first, group = sharing[0], sharing[0].group
        columns: dict[str, Any] = {
            "p": p,
            "window": self._windows,
            "group": np.arange(len(first.value)) if group is None else group,
            "prediction": self._names[p],
            "metric": first.measure.name,
            "method": first.method,
        }
        for name in _RECURRING:
            if (values := getattr(block, name)) is not None:
                if len(values) == 1:
                    columns[name] = values.item()
                else:
                    columns[name] = values if group is None else values[group]
        columns.update(first.columns)
        notes: list[Note] = []
        for name, estimate in zip(self._metric.wide or ["estimate"], sharing, strict=True):
            remarks = [*estimate.remarks, *shared]
            if self._has_intervals and estimate.std_error is None:
                remarks.append(_NO_CLOSED_FORM)
            _add_numbers(columns, name, estimate)
            if (difference := estimate.difference) is not None:
                _add_numbers(columns, "difference", difference)
                columns[_name_of_paired_test(first.columns)] = difference.p_value
                known = {str(text): np.asarray(where) for text, where in remarks}
                remarks += [
                    Note(
                        str(text).replace("no interval", "no interval of the difference"),
                        where & ~known.get(str(text), np.False_),
                    )
                    for text, where in difference.remarks
                ]
                if estimate.std_error is not None and difference.std_error is None:
                    remarks.append(_NO_PAIRED_FORM)
                remarks.append(Note(_NO_DIFFERENCE, difference.is_undefined))
            if estimate.undefined or remarks:
                notes += _shown(estimate.undefined, remarks)
            notes += self._of_strata if estimate.within_strata else ()
        columns["note"] = _described(notes, len(first.value)) if notes else None
        return columns


def _add_numbers(columns: dict[str, Any], name: str, estimate: Estimate) -> None:
    _, std_error, low, high = uncertainty_names(name)
    columns[name], columns[std_error] = estimate.value, estimate.std_error
    columns[low], columns[high] = estimate.interval or (None, None)


def _shown(undefined: Sequence[Note], remarks: Sequence[Note]) -> list[Note]:
    """At each point the first reason why it is undefined, or else all remarks."""
    notes = [*undefined[:1]]
    if undefined:
        is_open = ~np.asarray(undefined[0].where)
        for text, where in undefined[1:]:
            notes.append(Note(text, where & is_open))
            is_open = is_open & ~np.asarray(where)
        remarks = [Note(note.text, note.where & is_open) for note in remarks if note.applies]
    return [note for note in (*notes, *remarks) if note.applies]


def _described(notes: Sequence[Note], size: int) -> _Texts | str | None:
    """Each point's different notes as one text. Only the combinations that occur are joined."""
    is_noted = reduce(np.logical_or, [where for _, where in notes], np.zeros(size, np.bool_))
    [noted] = is_noted.nonzero()
    numbers, said = np.zeros(len(noted), np.int64), [tuple[str, ...]()]
    for text, where in (note.take(noted) for note in notes):
        texts, which = (
            ([text], 0) if isinstance(text, str) else np.unique(text, return_inverse=True)
        )
        pairs = numbers * (len(texts) + 1) + where * (which + 1)
        [occurring] = np.bincount(pairs).nonzero()
        numbers = occurring.searchsorted(pairs)
        found = [divmod(pair, len(texts) + 1) for pair in occurring.tolist()]
        said = [(*said[old], str(texts[new - 1])) if new else said[old] for old, new in found]
    labels = tuple("; ".join(dict.fromkeys(each)) for each in said)
    if len(noted) == size and len(labels) == 1:
        return labels[0]
    of_points = np.zeros(size, np.uint32)
    of_points[noted] = numbers + 1
    return _Texts(of_points, (None, *labels))


def _stacked(parts: Sequence[dict[str, Any]], types: dict[str, Any]) -> dict[str, Any]:
    """The columns of several parts, end to end."""
    whole: dict[str, Any] = {}
    sizes = [len(part["group"]) for part in parts]
    for name in ("group", *types):
        pieces = [part.get(name) for part in parts]
        if all(type(piece) in _CONSTANT for piece in pieces) and len(set(pieces)) == 1:
            whole[name] = pieces[0]
        elif types.get(name) is pl.String:
            labels: dict[str | None, int] = {}
            for k, piece in enumerate(pieces):
                own = piece if isinstance(piece, _Texts) else _Texts(np.intp(0), (piece,))
                places = np.array([labels.setdefault(x, len(labels)) for x in own.labels])
                pieces[k] = places[own.numbers]
            whole[name] = _Texts(_joined(pieces, sizes), tuple(labels))
        else:
            whole[name] = _joined([np.nan if x is None else x for x in pieces], sizes)
    return whole


def _series(
    name: str, values: Any, height: int, order: Ints | None, dtype: Any, axis: TimeAxis
) -> pl.Series:
    if type(values) is _Texts:
        numbers = values.numbers if order is None else values.numbers[order]
        return _labels(name, values.labels, dtype)[pl.Series(numbers.astype(np.uint32, copy=False))]
    if type(values) is not np.ndarray:
        values = np.full(height, values)
    values = values if order is None else values[order]
    if dtype is TIME:
        return axis.series(name, values)
    series = pl.Series(name, values, nan_to_null=True)
    return series if _NUMPY.get(values.dtype) is dtype else series.cast(dtype)


def _frame(
    types: tuple[tuple[str, Any], ...], values: tuple[Any, ...], height: int, unit: Any
) -> pl.DataFrame:
    """Each column from its one value, or from the type and bytes of its array."""
    build = _kept_column if height <= _MOST_KEPT_ROWS else _column
    size = height if height < _MANY_ROWS else 1
    frame = frame_of([build(*x, value, size, unit) for x, value in zip(types, values, strict=True)])
    if size == height:
        return frame
    # polars stores a column that comes from a literal as one value, and not one per row.
    return pl.DataFrame(height=height).with_columns(pl.lit(x).first() for x in frame)


def _column(name: str, dtype: Any, value: Any, height: int, unit: Any) -> pl.Series:
    axis = TimeAxis(unit=unit)
    if type(value) is tuple:
        return _series(name, np.frombuffer(value[1], value[0]), height, None, dtype, axis)
    if type(value) is float:
        return _series(name, value, 1, None, dtype, axis).new_from_index(0, height)
    return _labels(name, (value,), axis.dtype if dtype is TIME else dtype).new_from_index(0, height)


_kept_frame, _kept_column = lru_cache(32)(_frame), lru_cache(256)(_column)


@lru_cache(256)
def _labels(name: str, values: tuple[Any, ...], dtype: Any) -> pl.Series:
    return pl.Series(name, values, dtype)


def _joined(pieces: Sequence[Any], sizes: Sequence[int]) -> np.ndarray:
    """Arrays and single values, end to end."""
    whole = [
        x if isinstance(x, np.ndarray) else np.full(n, x)
        for x, n in zip(pieces, sizes, strict=True)
    ]
    return np.concatenate(whole)
