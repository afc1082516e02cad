"""The life table: risk sets, Kaplan-Meier and Aalen-Johansen."""

import numpy as np

from survacc.api.glossary import documented
from survacc.api.life_table import life_table
from survacc.data.columns import Column, Columns, Frame
from survacc.data.outcome import Outcome
from survacc.data.selection import Selection
from survacc.data.times import Times
from survacc.inference.intervals import (
    check_confidence,
    critical_value,
    normal_quantile,
    symmetric,
    wilson_interval,
)
from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.sums import sums_between

_SURVIVAL = ("survival", "std_error", "conf_low", "conf_high")
_INCIDENCE = ("incidence", "incidence_std_error", "incidence_low", "incidence_high")
_COUNTS = ("n_at_risk", "n_events", "n_censored")
# polars prints the last four columns.
_COLUMNS = (*_COUNTS, "censoring_survival", "std_error", "survival", "conf_low", "conf_high")
_CAUSE_COLUMNS = (
    *_COUNTS,
    *("n_competing", "censoring_survival", "std_error", "conf_low", "conf_high", "survival"),
    *("incidence_std_error", "incidence", "incidence_low", "incidence_high"),
)


@documented
def risk_sets(
    frame: Frame,
    *,
    at: Times | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    confidence: float | None = 0.95,
) -> Frame:
    """The Kaplan-Meier chance of being event-free at each time, with the numbers behind it.

    Counts are sums of weights. Standard errors are the infinitesimal jackknife, which without
    `weight`, `entry` or `id` is Greenwood's formula, and intervals are log-log.

    Parameters
    ----------
    at
        The times to report, in the order given; by default every time with an event or a censoring.
        Events and censorings are then counted since the next earlier of these times. After the end
        of follow-up the curves are null, unless survival has fallen to 0.
    {shared}

    Returns
    -------
    DataFrame or LazyFrame
        By `time`: `n_at_risk`, `n_events`, `n_censored`, `survival` with `std_error`, `conf_low`
        and `conf_high`, and `censoring_survival`, the reverse Kaplan-Meier curve. Curves hold their
        value just after `time`. With `cause`, `n_events` counts that cause, `survival` is free of
        every cause, and there are also `n_competing` and the Aalen-Johansen `incidence`, with
        `incidence_std_error`, `incidence_low` and `incidence_high`.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 2, 3, 4], "event": [1, 0, 1, 0]})
    >>> df.survacc.risk_sets(at=[2, 3, 5]).select("time", "n_at_risk", "survival").rows()
    [(2.0, 3.0, 0.75), (3.0, 2.0, 0.375), (5.0, 0.0, None)]
    """
    check_confidence(confidence)
    selection = Selection(frame)
    outcome = Outcome.select(selection, time, event, cause, entry, id, weight, count=count)
    has_cause = cause is not None

    def read(curves: KaplanMeier, at: Floats | None) -> dict[str, Floats]:
        counts = {"n_events": curves.cases, "n_censored": curves.censored}
        values = {"survival": curves.survival, "censoring_survival": curves.censoring_survival}
        if has_cause:
            counts["n_competing"], values["incidence"] = curves.competing, curves.incidence
        if confidence is not None:
            values["std_error"], values["incidence_std_error"] = curves.std_errors()
            values["trials"] = curves.trials
        if at is None:
            numbers = {"n_at_risk": curves.at_risk, **counts, **values}
        else:
            numbers = _at_times(curves, at, counts, values)
        if confidence is not None:
            cohort, sizes = curves.cohort, np.diff(curves.bounds) if at is None else len(at)
            # Before the first step, the curve rests on all who are at risk.
            trials = np.where(
                numbers["trials"] > 0,
                numbers["trials"],
                numbers["n_at_risk"] / curves.typical_weight.repeat(sizes),
            )
            critical: Floats | float = normal_quantile(confidence)
            if cohort.has_clusters:
                few = critical_value(confidence, cohort.effective())
                critical = np.where(cohort.is_clustered, few, critical).repeat(sizes)
            for value, error, low, high in (_SURVIVAL, _INCIDENCE)[: 1 + has_cause]:
                numbers[low], numbers[high] = _interval(
                    numbers[value], critical * numbers[error], trials, confidence
                )
        return numbers

    names = _CAUSE_COLUMNS if has_cause else _COLUMNS
    return life_table(frame, selection, outcome, by, at, names, read)


def _interval(
    value: Floats, reach: Floats, trials: Floats, confidence: float
) -> tuple[Floats, Floats]:
    """Log-log, except that a curve at 0 or 1 has no standard error, and gets Wilson's interval."""
    low, high = symmetric(value, reach, "log-log")
    edge = np.flatnonzero(((value == 0) | (value == 1) | (reach == 0)) & (reach == reach))
    with np.errstate(all="ignore"):
        limits = wilson_interval(
            value[edge], np.fmax(trials[edge], 1e-9), normal_quantile(confidence)
        )
    low[edge], high[edge] = limits
    return low, high


def _at_times(
    curves: KaplanMeier, at: Floats, counts: dict[str, Floats], values: dict[str, Floats]
) -> dict[str, Floats]:
    """The numbers of each step, read at ascending times, one group after another."""
    stops, starts = curves.steps_after(at), curves.bounds[:-1, None]
    has_step, covers = (stops > starts).ravel(), curves.covers(at).ravel()
    numbers = {"n_at_risk": curves.at_risk_at(at).ravel()}
    for name, count in counts.items():
        numbers[name] = _sums_up_to(count, starts, stops)
    for name, value in values.items():
        found = np.full(stops.size, 1.0 if name.endswith("survival") else 0.0)
        found[has_step] = value.take(stops.ravel()[has_step] - 1)
        numbers[name] = np.where(covers, found, np.nan)
    return numbers


def _sums_up_to(count: Floats, starts: Ints, stops: Ints) -> Floats:
    edges = np.append(np.hstack([starts, stops]), len(count))
    return sums_between(count, edges).reshape(len(stops), stops.shape[1] + 1)[:, :-1].ravel()
