"""The incident AUC and the concordances that go with it, by brute force.

A cohort is a list of dicts, as in `oracle`. Undefined values are None.
"""

import math
from itertools import combinations, pairwise

import numpy as np
import oracle
import polars as pl
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

import survacc


def _cohort(rows, landmark):
    """The rows of positive weight; at a landmark, one for each subject who is at risk then."""
    if landmark is not None:
        return [
            {**s.row, "time": s.time, "event": s.event, "weight": s.weight, "entry": -1}
            for s in oracle.window_cohort(rows, 0, landmark)
        ]
    return [{"weight": 1, "entry": -1, **row} for row in rows if row.get("weight", 1).real > 0]


def _at_risk(cohort, t):
    return [row for row in cohort if row["entry"] < t <= row["time"]]


def _cases(cohort, t, cause):
    return [row for row in cohort if row["time"] == t and row["event"] == (cause or 1)]


def _controls(cohort, t):
    return [row for row in _at_risk(cohort, t) if row["time"] > t or not row["event"]]


def _event_times(cohort, end, cause):
    times = sorted({row["time"] for row in cohort if row["time"] <= end})
    return [t for t in times if _cases(cohort, t, cause) and _controls(cohort, t)]


def _share(cases, controls, risk):
    """Of the pairs of a weighted case and a control, those ranked right."""
    right = total = 0
    for weight, case in cases:
        for control in controls:
            credit = (case[risk] > control[risk]) + (case[risk] == control[risk]) / 2
            right += weight * control["weight"] * credit
            total += weight * control["weight"]
    return right / total if total else None


def _nonparametric(cohort, t, risk, cause):
    cases = [(row["weight"], row) for row in _cases(cohort, t, cause)]
    return _share(cases, _controls(cohort, t), risk)


def _semiparametric(cohort, t, risk):
    at_risk = _at_risk(cohort, t)
    highest = max((row[risk] for row in at_risk), default=0)
    cases = [(row["weight"] * math.exp(row[risk] - highest), row) for row in at_risk]
    return _share(cases, _controls(cohort, t), risk)


def _knots(x, weight, count):
    """mgcv's, unless a gap between them holds more than three times its share of the weight."""
    points, which = np.unique(x, return_inverse=True)
    weight, places = np.bincount(which, weight), np.linspace(0, len(points) - 1, count)
    held = [part.sum() for part in np.split(weight, np.floor(places[1:-1] + 1e-9).astype(int) + 1)]
    if max(held) > 3.0001 * np.mean(held):
        for j in range(1, count - 1):
            after = int(places[j - 1]) + 1
            shares = weight[after:].cumsum() / weight[after:].sum()
            reached = after + np.argmax(shares >= 1 / (count - j) - 1e-9)
            places[j] = min(reached, len(points) - (count - j))
    return np.interp(places, range(len(points)), points)


def reml_curves(x, y, weight, knots, controls=lambda t: math.inf):
    """A function from time to (fit, standard error) for each local optimum of REML, best first."""
    x, y, weight = (np.array(values, float) for values in (x, y, weight))
    n, k, mean = len(x), min(knots, len(set(x))), np.average(y, weights=weight)
    if n < 4 or k < 2 or np.ptp(y) < 1e-13:
        noise = weight @ (y - mean) ** 2 / max(n - 1, 1)
        share = lambda t: 1 / weight.sum() + 1 / controls(t)  # noqa: E731
        return [lambda t: (mean, math.sqrt(noise * share(t)) if n > 1 else None)]
    placed = _knots(x, weight, k)
    basis = CubicSpline(placed, np.eye(k), bc_type="natural")
    # Simpson's rule is exact for the square of a linear curvature.
    ends, middles = basis(placed, 2), basis((placed[1:] + placed[:-1]) / 2, 2)
    parts = (ends[:-1], 1), (middles, 4), (ends[1:], 1)
    penalty = sum(bend.T * np.diff(placed) * share / 6 @ bend for bend, share in parts)
    # In the penalty's eigenvectors, that of a line can be set to exactly 0.
    rough, turn = np.linalg.eigh(penalty)
    rough[:2] = 0
    design = basis(x) @ turn
    information = design.T * weight @ design

    def solve(log_penalty):
        own = math.exp(log_penalty) * rough
        inverse = np.linalg.inv(information + np.diag(own))
        b = inverse @ (design.T @ (weight * y))
        squares, paid = weight @ (y - design @ b) ** 2, own @ b**2
        freedom, misfit = np.trace(inverse @ information), max(squares + paid, 1e-20)
        criterion = (n - 2) * math.log(misfit) - np.linalg.slogdet(inverse)[1]
        slope = (n - 2) * paid / misfit - (freedom - 2)
        noise = squares / (n - freedom) if n - freedom >= 0.5 else None
        return slope, criterion - (k - 2) * log_penalty, b, inverse, noise

    def curve(log_penalty):
        b, inverse, noise = solve(log_penalty)[2:]

        def at(t):
            edge = min(max(t, x[0]), x[-1])
            row = (basis(edge) + (t - edge) * basis(edge, 1)) @ turn
            share = row @ inverse @ row + 1 / controls(t)
            return row @ b, None if noise is None else math.sqrt(noise * share)

        return at

    if k == 2:
        return [curve(0)]
    size = math.log(weight.mean())
    grid = np.linspace(size - math.log(rough[-1]) - 16, size - math.log(rough[2] / n) + 18, 80)
    slopes = [solve(value)[0] for value in grid]
    optima = [grid[0]] * int(slopes[0] >= 0) + [grid[-1]] * int(slopes[-1] < 0)
    for (low, falling), (high, rising) in pairwise(zip(grid, slopes, strict=True)):
        if falling < 0 <= rising:
            optima.append(brentq(lambda value: solve(value)[0], low, high))
    return [curve(value) for value in sorted(optima, key=lambda value: solve(value)[1])]


def incident_aucs(
    rows, risk, *, method="smoothed", at=None, knots=30, landmark=None, horizon=None, cause=None
):
    """The possible results, each a list of (time, estimate, the spline's standard error).

    There is one, unless REML has several local optima.
    """
    cohort, end = (
        _cohort(rows, landmark),
        (landmark or 0) + (math.inf, horizon)[horizon is not None],
    )
    events = _event_times(cohort, end, cause)
    if method == "nonparametric":
        curves = [lambda t: (_nonparametric(cohort, t, risk, cause), None)]
    elif method == "semiparametric":
        curves = [lambda t: (_semiparametric(cohort, t, risk), None)]
    elif len(events) <= 20 and len(events) < sum(len(_cases(cohort, t, cause)) for t in events):
        each = [
            (t, _share([(1, row)], _controls(cohort, t), risk), row["weight"])
            for t in events
            for row in _cases(cohort, t, cause)
        ]
        curves = reml_curves(
            *zip(*each, strict=True), knots, lambda t: max(len(_controls(cohort, t)), 1)
        )
    elif events:
        points = [_nonparametric(cohort, t, risk, cause) for t in events]
        cases = [sum(row["weight"] for row in _cases(cohort, t, cause)) for t in events]
        curves = reml_curves(events, points, cases, knots)
    else:
        curves = [lambda t: (None, None)]

    def point(curve, t):
        if t is None or t > end or (landmark is not None and t <= landmark):
            return t, None, None
        value, error = curve(t) if _at_risk(cohort, t) else (None, None)
        return t, None if value is None else min(max(value, 0), 1), error

    times = (events or [None]) if at is None else at
    return [[point(curve, t) for t in times] for curve in curves]


def incident_auc(rows, risk, **options):
    """(time, estimate, the spline's standard error) per row of the result, at REML's best."""
    return incident_aucs(rows, risk, **options)[0]


def gonen_heller(rows, risk, *, landmark=None):
    """The mean over the pairs within each `stratum`. Weights may be complex."""
    right = total = 0
    for i, j in combinations(_cohort(rows, landmark), 2):
        if i.get("stratum") == j.get("stratum"):
            right += i["weight"] * j["weight"] / (1 + math.exp(-abs(i[risk] - j[risk])))
            total += i["weight"] * j["weight"]
    return right / total if total.real > 0 else None


def _kaplan_meier(cohort, t):
    survival = 1
    for moment in {row["time"] for row in cohort if row["event"] and row["time"] <= t}:
        staying = sum(row["weight"] for row in _controls(cohort, moment))
        survival *= staying / sum(row["weight"] for row in _at_risk(cohort, moment))
    return survival


def integrated_concordances(
    rows,
    risk,
    *,
    method,
    knots=30,
    survival_shape="decreasing",
    survival_knots=10,
    landmark=None,
    horizon=None,
):
    """One value per result of `incident_aucs`. By definition, `smooth_survival` gives f."""
    options = {"method": method, "knots": knots, "landmark": landmark, "horizon": horizon}
    curves = incident_aucs(rows, risk, **options)
    if curves[0][0][0] is None:
        return [None]
    origin, length = landmark or 0, math.inf if horizon is None else horizon
    cohort = [
        {
            "entry": row["entry"],
            "id": row.get("id", number),
            "time": float(min(row["time"] - origin, length)),
            "event": bool(row["event"] and row["time"] - origin <= length),
            "weight": float(row["weight"]),
        }
        for number, row in enumerate(_cohort(rows, landmark))
        if row["entry"] < length
    ]
    times, start = [t - origin for t, *_ in curves[0]], min(row["entry"] for row in cohort)
    design = {"entry": "entry", "id": "id"} if start >= 0 else {}
    density = survacc.smooth_survival(
        pl.DataFrame(cohort),
        shape=survival_shape,
        knots=survival_knots,
        at=times,
        weight="weight",
        **design,
    )["density"].fill_null(0)
    survival = [_kaplan_meier(cohort, t) for t in times]
    grid, weight = [max(start, 0), *times], np.append(0, 2 * density.to_numpy() * survival)
    if min(survival) == 0 or (total := np.trapezoid(weight, grid)) == 0:
        return [None]
    return [np.trapezoid(weight * [0, *(p[1] for p in curve)], grid) / total for curve in curves]


def concordance(rows, risk, *, method, **options):
    """Any of the four methods that count no ordered pairs."""
    if method == "gonen_heller":
        return gonen_heller(rows, risk, **options)
    return integrated_concordances(rows, risk, method=method, **options)[0]
