"""The metrics by brute force, straight from their definitions: every pair, one at a time.

A cohort is a list of dicts, as `DataFrame.to_dicts` gives them. Only `time` and `event` are
needed; `weight`, `entry`, `id`, `stratum` and `band` are used where present. A prediction is the
name of a key, or a function of (row, t). Weights may be complex, which gives exact derivatives.
Undefined values are None.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise, permutations

LOSSES = {
    "squared": lambda miss: miss**2,
    "absolute": lambda miss: miss,
    "log": lambda miss: -math.log(1 - miss) if miss < 1 else math.inf,
}


@dataclass(frozen=True)
class Subject:
    row: dict
    number: int
    time: float
    event: int
    weight: complex
    state: str = ""  # in a window: "case", "control" or "inside"


def _subjects(rows):
    everyone = (
        Subject(row, number, row["time"], int(row["event"]), row.get("weight", 1))
        for number, row in enumerate(rows)
    )
    return [subject for subject in everyone if subject.weight.real > 0]


def _next_row(subject, everyone):
    """The row that continues this one, if any."""
    if "id" not in subject.row or "entry" not in subject.row:
        return None
    following = (
        other
        for other in everyone
        if other.row["id"] == subject.row["id"] and other.row["entry"] == subject.time
    )
    return next(following, None)


def _follow(subject, everyone):
    """The subject with the outcome of its unbroken run of rows."""
    last = subject
    while not last.event and (following := _next_row(last, everyone)):
        last = following
    return replace(subject, time=last.time, event=last.event)


def _total(subjects):
    return sum(subject.weight for subject in subjects)


def _ratio(numerator, denominator):
    return numerator / denominator if denominator.real > 0 else None


def _credit(first, second):
    return 1.0 if first > second else 0.5 if first == second else 0.0


def window_cohort(rows, horizon, landmark=None, cause=None):
    """Those at risk at the landmark, each marked as a case, a control or censored inside."""
    everyone = cohort = _subjects(rows)
    if landmark is not None:
        spanning = [s for s in everyone if s.row.get("entry", -math.inf) <= landmark < s.time]
        cohort = [_follow(subject, everyone) for subject in spanning]
    end = (landmark or 0) + horizon

    def state(subject):
        if subject.time <= end and subject.event == (cause or 1):
            return "case"
        return "control" if subject.time >= end or subject.event else "inside"

    return [replace(subject, state=state(subject)) for subject in cohort]


def is_followed(cohort, end):
    """Whether anyone is followed to the end, or else survival has fallen to 0 in every stratum."""
    strata = [[s for s in cohort if s.row.get("stratum") == x.row.get("stratum")] for x in cohort]
    lasts = [s for own in strata for s in own if s.time == max(other.time for other in own)]
    return any(s.time >= end for s in cohort) or (bool(cohort) and all(s.event for s in lasts))


def uncensored_before(cohort, t):
    """The left limit of the reverse Kaplan-Meier curve. At one time, events leave first."""
    chance = 1
    for moment in {s.time for s in cohort if not s.event and s.time < t}:
        censored = _total(s for s in cohort if s.time == moment and not s.event)
        later = _total(s for s in cohort if s.time > moment)
        chance *= later / (later + censored)
    return chance


def _band_of(subject, cohort):
    return [s for s in cohort if s.row.get("band") == subject.row.get("band")]


def incidence(cohort, t, cause=None):
    """The Aalen-Johansen estimate, which for a single cause is one minus Kaplan-Meier."""
    alive, total = 1, 0
    for moment in sorted({s.time for s in cohort if s.event and s.time <= t}):
        at_risk = _total(s for s in cohort if s.time >= moment)
        now = [s for s in cohort if s.time == moment and s.event]
        total += alive * _total(s for s in now if s.event == (cause or 1)) / at_risk
        alive *= 1 - _total(now) / at_risk
    return total


class Window:
    """One window of one cohort, with one prediction and one way of weighting.

    `risk` is a key or a curve of cumulative incidence, `survival` a key or a survival curve.
    `after` stands for `survival_after_censoring`. `censoring` is a step curve.
    """

    def __init__(
        self,
        rows,
        horizon,
        *,
        landmark=None,
        risk=None,
        survival=None,
        method="ipcw",
        cause=None,
        censoring=None,
        after=None,
    ):
        self.cohort = window_cohort(rows, horizon, landmark, cause)
        self.landmark, self.end = landmark, (landmark or 0) + horizon
        self.method, self.cause, self.censoring = method, cause, censoring
        self.risk, self.survival = risk, survival
        if callable(risk):
            self.risk, self.survival = None, lambda row, t: 1 - risk(row, t)
        self.after = after or self.survival
        self.is_followed = is_followed(self.cohort, self.end)
        self.n = len(self.cohort)
        self.n_events = sum(subject.state == "case" for subject in self.cohort)

    def _conditional(self, curve, subject, t):
        start = 1 if self.landmark is None else curve(subject.row, self.landmark)
        return curve(subject.row, t) / start

    def score(self, subject):
        """The predicted risk; a column of survival is negated, so that no ties are made."""
        if self.risk:
            return subject.row[self.risk]
        if callable(self.survival):
            return -self._conditional(self.survival, subject, self.end)
        return -subject.row[self.survival]

    def predicted_risk(self, subject):
        return self.score(subject) if self.risk else 1 + self.score(subject)

    def event_free(self, subject):
        """q: how much the subject counts as a control."""
        if subject.state != "inside":
            return float(subject.state == "control")
        if callable(self.after):
            return self.after(subject.row, self.end) / self.after(subject.row, subject.time)
        return subject.row[self.after]

    def shares(self, subject):
        """How much the subject counts as a case and as a control."""
        if self.method != "ipcw":
            q = self.event_free(subject)
            return subject.weight * (1 - q), subject.weight * q
        if subject.state == "inside":
            return 0, 0
        t = min(subject.time, self.end)
        if self.censoring:
            weight = subject.weight
            if t > (self.landmark or 0):
                weight /= self._conditional(self.censoring, subject, t - 1e-7)
        else:
            weight = subject.weight / uncensored_before(_band_of(subject, self.cohort), t)
        return (weight, 0) if subject.state == "case" else (0, weight)

    def pairs(self):
        """(case, control, kind, weight, credit) for each pair of a possible case and control."""
        shares = {subject.number: self.shares(subject) for subject in self.cohort}
        for i, j in permutations(self.cohort, 2):
            leaves_first = i.time < j.time or (i.time == j.time and i.event and not j.event)
            kind = 1 + (i.state == "inside") + 2 * (j.state == "inside")
            is_formed = {"ipcw": kind == 1, "model": leaves_first, "imputed": True}[self.method]
            if is_formed and i.state != "control" and j.state != "case":
                weight = shares[i.number][0] * shares[j.number][1]
                yield i, j, kind, weight, _credit(self.score(i), self.score(j))

    def auc(self):
        if not self.is_followed or not {"case", "control"} <= {s.state for s in self.cohort}:
            return None
        pairs = [(weight, credit) for *_, weight, credit in self.pairs()]
        return _ratio(sum(w * credit for w, credit in pairs), sum(w for w, _ in pairs))

    def error(self, loss="squared", constant=None):
        if not self.is_followed:
            return None
        total = 0
        for subject in self.cohort:
            risk = self.predicted_risk(subject) if constant is None else constant
            for share, miss in zip(self.shares(subject), (1 - risk, risk), strict=True):
                if share.real > 0:
                    total += share * _loss(loss, miss)
        return total / _total(self.cohort)

    def average_risk(self):
        shares = [self.shares(subject) for subject in self.cohort]
        return sum(case for case, _ in shares) / sum(sum(both) for both in shares)

    def baseline_error(self, loss="squared"):
        return self.error(loss, self.average_risk()) if self.is_followed else None


def _loss(name, miss):
    if name == "log" and isinstance(miss, complex):
        return complex(LOSSES[name](miss.real), miss.imag / (1 - miss.real))
    return LOSSES[name](miss)


def _windows(rows, horizon, integrated, options):
    return [Window(rows, h, **options) for h in (sorted(horizon) if integrated else [horizon])]


def _auc_within_strata(rows, horizon, **options):
    """Pairs, and the censoring curve, stay within a `stratum`."""
    if not Window(rows, horizon, **options).is_followed:
        return None
    pairs = [
        (weight, credit)
        for stratum in {row["stratum"] for row in rows}
        for own in [[row for row in rows if row["stratum"] == stratum]]
        for *_, weight, credit in Window(own, horizon, **options).pairs()
    ]
    return _ratio(sum(w * credit for w, credit in pairs), sum(w for w, _ in pairs))


def auc(rows, horizon, *, integrated=False, **options):
    if rows and "stratum" in rows[0] and not integrated:
        return _auc_within_strata(rows, horizon, **options)
    windows = _windows(rows, horizon, integrated, options)
    # Before the first case, a horizon has no weight.
    values = [
        0 if w.is_followed and not w.n_events and w is not windows[-1] else w.auc() for w in windows
    ]
    if None in values or not integrated:
        return None if None in values else values[0]
    reached = [0] + [incidence(w.cohort, w.end, w.cause) for w in windows]
    masses = [after - before for before, after in pairwise(reached)]
    return _ratio(sum(m * value for m, value in zip(masses, values, strict=True)), reached[-1])


def prediction_error(rows, horizon, *, loss="squared", scaled=False, integrated=False, **options):
    windows = _windows(rows, horizon, integrated, options)
    if not all(window.is_followed for window in windows):
        return None

    def average(measure):
        points = [(window.end, measure(window, loss)) for window in windows]
        if not integrated:
            return points[0][1]
        area = sum((b - a) * (left + right) / 2 for (a, left), (b, right) in pairwise(points))
        return area / (points[-1][0] - points[0][0])

    error = average(Window.error)
    if not scaled:
        return error
    share = _ratio(error, average(Window.baseline_error))
    return None if share is None else 1 - share


def concordance(rows, risk, *, method="harrell", horizon=None, landmark=None, cause=None):
    """Harrell's or Uno's C. Pairs, and the censoring curve, stay within a `stratum`, and
    pairs within a `split`."""
    everyone = _subjects(rows)
    if landmark is not None:
        together = [
            {**s.row, "time": s.time, "event": s.event, "entry": -1}
            for s in window_cohort(rows, 0, landmark)
        ]
        end = None if horizon is None else landmark + horizon
        return concordance(together, risk, method=method, horizon=end, cause=cause)
    if method == "uno" and horizon is not None and not is_followed(everyone, horizon):
        return None
    right = total = 0
    for i in everyone:
        if i.event != (cause or 1) or (horizon is not None and i.time > horizon):
            continue
        stratum = [s for s in everyone if s.row.get("stratum") == i.row.get("stratum")]
        leaving = [s for s in stratum if s.event or not _next_row(s, everyone)]
        for j in (s for s in stratum if s.row.get("split") == i.row.get("split")):
            if j.event not in (0, i.event) and j.time <= i.time:
                seen_until = j.time
            elif (j.time > i.time or (j.time == i.time and not j.event)) and (
                j.row.get("entry", -math.inf) < i.time
            ):
                seen_until = i.time
            else:
                continue
            weight = i.weight * j.weight
            if method == "uno":
                weight /= uncensored_before(_band_of(i, leaving), i.time)
                weight /= uncensored_before(_band_of(j, leaving), seen_until)
            right += weight * _credit(
                *(risk(x.row, i.time) if callable(risk) else x.row[risk] for x in (i, j))
            )
            total += weight
    return _ratio(right, total)


def standard_error(estimator, rows):
    """The infinitesimal jackknife of `estimator(rows)`, with rows of one `id` moved together.

    A tiny imaginary step in the weights gives each derivative free of cancellation.
    """
    step = 1e-30
    clusters = [row.get("id", number) for number, row in enumerate(rows)]

    def influence(cluster):
        moved = [
            {**row, "weight": row.get("weight", 1) * complex(1, step * (own == cluster))}
            for row, own in zip(rows, clusters, strict=True)
        ]
        return estimator(moved).imag / step

    return math.sqrt(sum(influence(cluster) ** 2 for cluster in set(clusters)))
