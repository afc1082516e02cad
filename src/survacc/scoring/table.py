"""The long table that every metric returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from survacc.arrays import Floats, Ints
from survacc.inputs.times import as_series, time_dtype
from survacc.intervals import NEGLIGIBLE, may_be_no_distance, p_value, wald_interval
from survacc.scoring.assessment import Finding
from survacc.scoring.estimate import Note, applying
from survacc.scoring.job import TIME
from survacc.scoring.plan import Plan

_ESTIMATE = ("estimate", "std_error", "conf_low", "conf_high")
_SUFFIXES = ("", "_std_error", "_low", "_high")  # of the same four, for estimates side by side
_DIFFERENCE = ("difference", "difference_std_error", "difference_low", "difference_high", "p_value")
_NO_CLOSED_FORM = "no closed-form standard error: pass `bootstrap=`"
_NO_PAIRED_FORM = "no closed-form standard error of the difference: pass `bootstrap=`"


@dataclass(frozen=True)
class Block:
    """A finding, with its place among the predictions and the cohort that it came from."""

    prediction: int
    landmark: Floats | None
    n: Ints
    finding: Finding


def dtypes(plan: Plan) -> dict[str, Any]:
    """The result's columns after the groups' keys. TIME stands for the type of times."""
    names = plan.job.side_by_side
    spreads = [name + suffix for name in names for suffix in _SUFFIXES[1:]]
    columns = {
        **dict.fromkeys(("prediction", "metric", "method"), pl.String),
        **dict.fromkeys(("landmark", "horizon"), TIME),
        **plan.job.columns,
        **dict.fromkeys([*names, *spreads] or _ESTIMATE, pl.Float64),
        **dict.fromkeys(("n", "n_events"), pl.Int64),
        "note": pl.String,
        **dict.fromkeys(() if plan.reference is None else _DIFFERENCE, pl.Float64),
    }
    return {name: dtype for name, dtype in columns.items() if name not in plan.job.omits}


def schema(plan: Plan, is_duration: bool) -> dict[str, Any]:
    time = time_dtype(is_duration)
    return {name: time if dtype is TIME else dtype for name, dtype in dtypes(plan).items()}


def lay_out(
    plan: Plan, blocks: Sequence[Block], outer: Ints, is_duration: bool
) -> tuple[Ints, list[pl.Series]]:
    """Each row's `by` group, and the columns. Group g of the cohort lies in `by` group `outer[g]`.

    Blocks come ordered by prediction, landmark and horizon.
    """
    texts: dict[str | None, int] = {None: 0}
    parts = [_columns(plan, block, texts) for block in blocks]
    if names := plan.job.side_by_side:
        starts = range(0, len(parts), len(names))
        parts = [_side_by_side(names, parts[k : k + len(names)], texts) for k in starts]
        blocks = blocks[:: len(names)]
    sizes = [len(part["group"]) for part in parts]
    group = _joined([part["group"] for part in parts], sizes)
    order = None
    if len(outer) > 1 and len(blocks) > 1:
        prediction = np.repeat([block.prediction for block in blocks], sizes)
        order = np.lexsort((group, prediction, outer[group]))
        group = group[order]

    labels, columns = list(texts), []
    for name, dtype in schema(plan, is_duration).items():
        pieces = [part.get(name, np.nan) for part in parts]
        if np.ndarray not in map(type, pieces) and len(set(pieces)) == 1:
            one = _constant(name, labels[pieces[0]] if dtype == pl.String else pieces[0], dtype)
            columns.append(one.new_from_index(0, len(group)))
            continue
        values = _joined(pieces, sizes)
        values = values if order is None else values[order]
        if dtype == pl.String:
            columns.append(pl.Series(name, labels, dtype)[values])
        else:
            columns.append(_numbers(name, values, dtype))
    return outer[group], columns


@lru_cache(maxsize=256)
def _constant(name: str, value: Any, dtype: Any) -> pl.Series:
    """Most columns hold one value, often the same as before, and polars is slow to convert it."""
    if dtype == pl.String:
        return pl.Series(name, [value], dtype)
    # The cache takes -0.0 for 0.0, and adding 0 makes it so.
    return _numbers(name, np.array([value + 0]), dtype)


def _numbers(name: str, values: np.ndarray, dtype: Any) -> pl.Series:
    if dtype == pl.Duration:
        return as_series(name, values, is_duration=True)
    return pl.Series(name, values, nan_to_null=True).cast(dtype)


def _side_by_side(
    names: Sequence[str], parts: Sequence[dict[str, Any]], texts: dict[str | None, int]
) -> dict[str, Any]:
    """Estimates at the same points as one set of rows, with all their different notes."""
    joined = dict(parts[0])
    for name, part in zip(names, parts, strict=True):
        for column, suffix in zip(_ESTIMATE, _SUFFIXES, strict=True):
            joined[name + suffix] = part.get(column, np.nan)
        known = list(texts)
        pairs = joined["note"] * len(known) + part["note"] + np.zeros_like(joined["group"])
        numbers = np.zeros(len(known) ** 2, np.int64)
        for pair in np.flatnonzero(np.bincount(pairs)).tolist():
            both = "; ".join(filter(None, (known[k] for k in divmod(pair, len(known)))))
            text = "; ".join(dict.fromkeys(both.split("; ")))
            numbers[pair] = texts.setdefault(text or None, len(texts))
        joined["note"] = numbers[pairs]
    return joined


def _joined(pieces: Sequence[Any], sizes: Sequence[int]) -> np.ndarray:
    """Arrays and single values, end to end."""
    if not any(isinstance(piece, np.ndarray) for piece in pieces):
        return np.array(pieces).repeat(sizes)
    if len(pieces) == 1:
        return np.asarray(pieces[0])
    return np.concatenate(
        [
            x if isinstance(x, np.ndarray) else np.full(n, x)
            for x, n in zip(pieces, sizes, strict=True)
        ]
    )


def _columns(plan: Plan, block: Block, texts: dict[str | None, int]) -> dict[str, Any]:
    finding, confidence = block.finding, plan.given.confidence
    estimate, value = finding.estimate, finding.estimate.statistic.value
    group = np.arange(len(value)) if estimate.group is None else estimate.group
    labels = plan.predictions[block.prediction].name, estimate.metric, estimate.method
    prediction, metric, method = [texts.setdefault(label, len(texts)) for label in labels]
    columns = {
        "prediction": prediction,
        "metric": metric,
        "method": method,
        "group": group,
        "landmark": np.nan if block.landmark is None else _per_point(block.landmark, group),
        "horizon": finding.horizon if finding.horizon < np.inf else np.nan,
        **estimate.columns,
        "estimate": value,
        "n": _per_point(block.n, group),
        "n_events": _per_point(finding.n_events, group),
    }
    remarks = list(estimate.remarks)
    if confidence is not None and finding.std_error is None:
        remarks.append((_NO_CLOSED_FORM, True))
    elif confidence is not None and finding.std_error is not None:
        std_error = _settled(finding.std_error, value)
        low, high = finding.interval or wald_interval(value, std_error, confidence, estimate.scale)
        if estimate.is_distance:
            low = np.where(may_be_no_distance(value, std_error, confidence), low.clip(max=0), low)
        if estimate.limits is not None:
            low, high = low.clip(*estimate.limits), high.clip(*estimate.limits)
        columns.update(std_error=std_error, conf_low=low + 0 * value, conf_high=high + 0 * value)
        if finding.difference is not None and finding.difference_std_error is None:
            remarks.append((_NO_PAIRED_FORM, True))
    if finding.difference is not None:
        columns.update(_differences(finding, finding.difference, confidence))
        if (is_missing := np.isnan(finding.difference)).any():
            remarks.append(("no difference: the reference is undefined", is_missing))
    columns["note"] = _notes(estimate.undefined, remarks, len(value), texts)
    return columns


def _per_point(values: np.ndarray, group: Ints) -> Any:
    return values[0] if len(values) == 1 else values[group]


def _settled(std_error: Floats, value: Floats) -> Floats:
    """Without round-off for 0, and NaN wherever the value is."""
    return np.where(std_error < NEGLIGIBLE, 0.0, std_error) + 0 * value


def _differences(
    finding: Finding, difference: Floats, confidence: float | None
) -> Mapping[str, Floats]:
    if confidence is None or finding.difference_std_error is None:
        return {"difference": difference}
    std_error = _settled(finding.difference_std_error, difference)
    low, high = finding.difference_interval or wald_interval(
        difference, std_error, confidence, "plain"
    )
    blank = 0 * difference
    values = difference, std_error, low + blank, high + blank, p_value(difference, std_error)
    return dict(zip(_DIFFERENCE, values, strict=True))


def _notes(
    undefined: Sequence[Note], remarks: Sequence[Note], size: int, texts: dict[str | None, int]
) -> Ints | int:
    """Each point's note, as its number among `texts`: the first reason, or else all remarks."""
    undefined, remarks = applying(undefined), applying(remarks)
    if not undefined and all(where is True for _, where in remarks):
        return texts.setdefault("; ".join(why for why, _ in remarks) or None, len(texts))
    chosen = np.zeros(size, np.int64)
    for bit, (_, where) in enumerate(remarks):
        chosen += np.asarray(where, np.int64) << bit
    numbers = np.zeros(2 ** len(remarks), np.int64)
    for bits in np.flatnonzero(np.bincount(chosen)).tolist():
        text = "; ".join(why for bit, (why, _) in enumerate(remarks) if bits >> bit & 1)
        numbers[bits] = texts.setdefault(text or None, len(texts))
    notes = numbers[chosen]
    for why, where in reversed(undefined):
        notes = np.where(where, texts.setdefault(why, len(texts)), notes)
    return notes
