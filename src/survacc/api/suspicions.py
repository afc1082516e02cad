"""Mistakes that the data give away: refused where they are certain, and noted where likely."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.curves import CurveValues
from survacc.data.notes import Note
from survacc.data.selection import Field
from survacc.errors import InputError
from survacc.numerics.arrays import CENSORED, COMPETING, Floats
from survacc.numerics.sums import take

# Fewer rows than this can show any pattern by chance.
_FEWEST = 20
_START_STOP = (
    "rows start where censored rows end, as one subject's periods do: pass the subject as `id=`"
)
_NEVER_CENSORED = Note(
    "no row is censored: if `event` is coded 1/2, pass `event=pl.col(...) == 2` and no `cause`"
)


def of_status(cohort: Cohort) -> list[Note]:
    """With `cause`, R's coding of 1 for censored reads as a competing event."""
    is_suspect = cohort.n.sum() >= _FEWEST and cohort.status.max() == COMPETING
    return [_NEVER_CENSORED] if is_suspect else []


def of_entries(cohort: Cohort, changes_estimate: bool) -> list[Note]:
    """Start-stop rows without `id`: nearly every late entry takes over from a censored row."""
    assert cohort.entry is not None
    entries, largest = cohort.entry.time, int(np.diff(cohort.bounds).argmax())
    rows = slice(*cohort.bounds[largest : largest + 2])
    late, time = entries[rows][entries[rows] > 0], cohort.time[rows]
    slack = (1 + cohort.axis.tolerance) ** 3
    probe = late[:: len(late) // 200 + 1]
    if len(late) < _FEWEST or np.mean(_count_at(time, probe, slack) > 0) < 0.8:
        return []
    starts, counts = np.unique(late, return_counts=True)
    ends = time[cohort.status[rows] == CENSORED]
    matched = np.minimum(counts, _count_at(ends, starts, slack)).sum() / len(late)
    # With coarse times, entries meet censorings by chance, and so they would one time later.
    gaps = np.diff(time)
    step = gaps[gaps > 0].min(initial=np.inf)
    later = ends.searchsorted(starts + 1.01 * step) - ends.searchsorted(starts + 0.99 * step)
    by_chance = np.minimum(counts, later).sum() / len(late)
    if matched >= 0.99 and by_chance < 0.5 and changes_estimate:
        raise InputError(
            f"With `entry` and no `id`, each row is a subject. But {_START_STOP}. If they are "
            "different subjects, pass `id=pl.row_index()`."
        )
    is_likely = matched == 1 and len(late) > 0.6 * len(ends)
    return [Note(_START_STOP)] if is_likely or (matched >= 0.9 and by_chance < 0.5) else []


def _count_at(ascending: Floats, times: Floats, slack: float) -> np.ndarray:
    stops = ascending.searchsorted(times * slack, side="right")
    return stops - ascending.searchsorted(times / slack)


def of_stacking(cohort: Cohort, frame: pl.DataFrame, fields: Sequence[Field]) -> list[Note]:
    """Rows for several landmarks or horizons, as the verbs `landmark` and `predict` give them."""
    notes = []
    for field in fields:
        series, starts = field.read(frame), cohort.bounds[:-1][np.diff(cohort.bounds) > 0]
        if not (series.dtype.is_numeric() or series.dtype == pl.Duration) or not len(starts):
            continue
        values = take(checks.as_times(series, field.label), cohort.rows)
        if (np.fmin.reduceat(values, starts) < np.fmax.reduceat(values, starts)).any():
            remedy = "pass `landmark='landmark'`" if field.name == "landmark" else "filter to one"
            found = (
                f"the rows of several values of the column {field.name!r} are scored as one cohort"
            )
            if cohort.has_clusters and cohort.count is None:
                raise InputError(
                    f"Subjects would count several times, as {found}: {remedy}. To pool them even "
                    "so, drop that column."
                )
            notes.append(Note(f"{found}: {remedy}"))
    return notes


def check_starts_as_risk(curve: CurveValues, cohort: Cohort, latest: float) -> None:
    """A survival curve is 1 at time 0, and never more."""
    if len(cohort) and (np.abs(curve.at_shared(cohort, np.zeros(1)) - 1) < 1e-9).all():
        later = curve.at_shared(cohort, np.array([min(latest, cohort.last_times.max())]))
        if (later < 1).any() and not ((later < 0) | (later > 1)).any():
            raise InputError(
                f"{curve.label} falls from 1, as a survival curve does, and in `risk=` higher "
                "means sooner. Pass it as `survival=`."
            )
