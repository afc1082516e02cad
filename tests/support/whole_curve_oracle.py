"""The metrics of whole curves, and average precision, by brute force. Rows are as in `oracle`."""

import numpy as np
import oracle
from scipy.integrate import quad
from scipy.optimize import brentq


def _mean(cohort, values):
    if not cohort:
        return None
    return sum(s.weight * x for s, x in zip(cohort, values, strict=True)) / sum(
        s.weight for s in cohort
    )


def _from(landmark, survival):
    return lambda row, t: survival(row, t) / survival(row, landmark or 0)


def antolini(rows, survival, *, landmark=None, **options):
    curve = _from(landmark, survival)
    return oracle.concordance(rows, lambda row, t: -curve(row, t), landmark=landmark, **options)


def d_calibration(rows, survival, *, bins=10, landmark=None, horizon=np.inf):
    cohort, curve = oracle.window_cohort(rows, horizon, landmark), _from(landmark, survival)

    def share(subject, low, high):
        value = curve(subject.row, min(subject.time, (landmark or 0) + horizon))
        tied = [s for s in cohort if s.state == "case" and s.time == subject.time]
        if subject.state == "case" and len(tied) >= 5 and len(cohort) >= 50:
            earlier = sorted(s.time for s in cohort if s.state == "case" and s.time < subject.time)
            earlier = earlier[: max(len(earlier) - len(tied) // 50, 0)]
            before = curve(subject.row, max(earlier)) if earlier else 1
            return max(min(before, high) - max(value, low), 0) / (before - value)
        if subject.state == "case" or value == 0:
            return float(low <= value + 1e-13 < high or value == high == 1)
        return max(min(value, high) - low, 0) / value

    return [
        _mean(cohort, [share(s, k / bins, (k + 1) / bins) for s in cohort]) for k in range(bins)
    ]


def log_likelihood(rows, survival, *, times=None, landmark=None):
    cohort, curve = oracle.window_cohort(rows, 0, landmark), _from(landmark, survival)
    if times is None:
        events = [s.time for s in cohort if s.event]
        times = np.quantile(events, np.linspace(0.05, 1, 20)).round(12) if events else []
    knots = [landmark or 0, *sorted({t for t in times if t > (landmark or 0)})]

    def term(subject):
        values = [curve(subject.row, t) for t in knots]
        if not subject.event or subject.time > knots[-1]:
            return np.log(np.interp(subject.time, knots, values))
        k = next(k for k in range(1, len(knots)) if subject.time <= knots[k])
        return np.log((values[k - 1] - values[k]) / (knots[k] - knots[k - 1]))

    return _mean(cohort, list(map(term, cohort))) if len(knots) > 1 else None


def time_error(
    rows, horizon, *, survival=None, predicted=None, loss="absolute", method="ipcw", **options
):
    window = oracle.Window(rows, horizon, **options)
    start, end = window.landmark or 0, window.end
    if method == "ipcw" and not window.is_followed:
        return None

    def guess(row):
        if predicted:
            return min(row[predicted], end)
        curve = _from(start, survival)
        if loss == "squared":
            return start + quad(lambda t: curve(row, t), start, end, epsabs=1e-12)[0]
        return end if curve(row, end) > 0.5 else brentq(lambda t: curve(row, t) - 0.5, start, end)

    def term(subject):
        gap = min(subject.time, end) - guess(subject.row)
        gap = max(gap, 0) if subject.state == "inside" else abs(gap)
        weight = sum(window.shares(subject)) / subject.weight if method == "ipcw" else 1
        return weight * gap ** (1 + (loss == "squared"))

    return _mean(window.cohort, list(map(term, window.cohort)))


def average_precision(rows, horizon, **options):
    window = oracle.Window(rows, horizon, **options)
    if window.auc() is None:
        return None
    scored = [(window.score(s), *window.shares(s)) for s in window.cohort]

    def ppv(threshold):
        flagged = [(case, control) for score, case, control in scored if score >= threshold]
        return sum(case for case, _ in flagged) / sum(map(sum, flagged))

    earned = sum(case * ppv(score) for score, case, _ in scored if case.real > 0)
    return earned / sum(case for _, case, _ in scored)
