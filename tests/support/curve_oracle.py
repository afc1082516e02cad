"""Small cohorts of every design, and their curves straight from the definitions."""

import numpy as np
import polars as pl
from hypothesis import strategies as st

SCHEMA = {"id": int, "entry": int, "time": int, "status": int, "w": float, "g": str}


@st.composite
def follow_ups(draw):
    """Subjects with up to three rows, which may touch or leave gaps, with ties and zero weights."""
    rows = []
    for subject in range(draw(st.integers(1, 9))):
        group, end = draw(st.sampled_from("aab")), 0
        for _ in range(draw(st.integers(1, 3))):
            entry = end + draw(st.sampled_from([0, 0, 0, 1, 3]))
            end = entry + draw(st.integers(1, 4))
            status = draw(st.sampled_from([0, 0, 1, 1, 2]))
            weight = draw(st.sampled_from([1.0, 1.0, 0.0, 0.3, 2.0, 7.5]))
            rows.append((subject, entry, end, status, weight, group))
    frame = pl.DataFrame(draw(st.permutations(rows)), SCHEMA, orient="row")
    return frame.with_columns(event=pl.col("status") > 0)


def designs(*names):
    """Any subset of these arguments."""
    columns = {"entry": "entry", "id": "id", "weight": "w"}
    return st.fixed_dictionaries({}, optional={name: st.just(columns[name]) for name in names})


class Oracle:
    """Cause 1 is the case, and 2 competes."""

    def __init__(self, frame, entry=None, id=None, weight=None):
        frame = frame.filter(pl.col(weight) > 0) if weight else frame
        n = frame.height
        self.time, self.status = frame["time"].to_numpy(), frame["status"].to_numpy()
        self.entry = frame[entry].to_numpy() if entry else np.full(n, -1)
        self.id = frame[id].to_numpy() if id else np.arange(n)
        self.weight = frame[weight].to_numpy() if weight else np.ones(n)
        follows = (self.id[:, None] == self.id) & (self.time[:, None] == self.entry)
        self.censored = (self.status == 0) & ~follows.any(axis=1)
        self.times = np.unique(self.time[self.censored | (self.status > 0)])

    def at_risk(self, t):
        return (self.entry < t) & (t <= self.time)

    def curves(self, t, weight=None):
        """Survival, incidence and the censoring curve, just after t."""
        weight = self.weight if weight is None else weight
        survival, incidence, uncensored = 1.0, 0.0, 1.0
        for s in self.times[self.times <= t]:
            at_risk, ends = self.at_risk(s), self.time == s
            free = at_risk & ~(ends & (self.status > 0))
            incidence += survival * (weight @ (ends & (self.status == 1))) / (weight @ at_risk)
            survival *= (weight @ free) / (weight @ at_risk)
            if free.any():
                uncensored *= (weight @ (free & ~(ends & self.censored))) / (weight @ free)
        return np.array([survival, incidence, uncensored])

    def std_errors(self, t):
        """A complex step gives each subject's derivative to full precision."""
        scaled = [self.weight * (1 + 1e-30j * (self.id == k)) for k in set(self.id)]
        return np.linalg.norm([self.curves(t, weight).imag / 1e-30 for weight in scaled], axis=0)
