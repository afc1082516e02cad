"""The time axis: the spline of the log baseline hazard, and the nodes that integrate a hazard."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import Legendre
from scipy.interpolate import BSpline

from survacc.numerics.arrays import Floats, Ints

DEGREE = 3
_MAX_DEFAULT_KNOTS = 5
_EVENTS_PER_KNOT = 20
_PANELS = 5
_NODES_PER_PANEL = 4


def distinct(times: Floats) -> Floats:
    """The times in order, where those that differ only by round-off count as one."""
    times = np.sort(times)
    return times[np.diff(times, prepend=-1) > 1e-6 * times]


def most_knots(event_times: Floats) -> int:
    """With more coefficients than distinct event times, the hazard could spike at each of them."""
    return len(distinct(event_times)) - DEGREE - 1


def default_knots(event_times: Floats) -> int:
    supported = min(len(event_times) // _EVENTS_PER_KNOT, most_knots(event_times))
    return max(min(supported, _MAX_DEFAULT_KNOTS), 0)


@cache
def _gauss_radau() -> tuple[Floats, Floats]:
    """Nodes and weights on (-1, 1]. The last node is the end of follow-up.

    The likelihood gains from a high hazard at an event, so the integral must include that hazard.
    """
    n = _NODES_PER_PANEL
    x = np.sort((Legendre.basis(n) - Legendre.basis(n - 1)).roots().real).clip(max=1)
    return x, (1 + x) / (n * Legendre.basis(n - 1)(x)) ** 2


@dataclass(frozen=True)
class Baseline:
    """A cubic B-spline basis from the first event time to the last, and straight lines beyond.

    A cubic would fall without bound over a long period that has no events.
    """

    knots: Floats  # the outer ones included
    end: float  # of follow-up

    @classmethod
    def place(cls, event_times: Floats, end: float, inner: int) -> "Baseline":
        """Knots at quantiles of the distinct event times, so that every piece holds events."""
        return cls(np.quantile(distinct(event_times), np.linspace(0, 1, inner + 2)), float(end))

    @property
    def size(self) -> int:
        return len(self.knots) + DEGREE - 1

    def basis(self, times: Floats) -> Floats:
        spline = BSpline(np.pad(self.knots, DEGREE, "edge"), np.eye(self.size), DEGREE)
        inside = np.clip(times, self.knots[0], self.knots[-1])
        values, beyond = spline(inside), np.flatnonzero(times != inside)
        slopes = spline(self.knots[[0, -1]], 1)[(times[beyond] > inside[beyond]).astype(int)]
        values[beyond] += (times - inside)[beyond, None] * slopes
        return values

    def nodes(self, until: Floats, splits: int) -> tuple[Ints, Floats, Floats]:
        """Quadrature nodes from 0 to each time in `until`: offsets, times and weights."""
        starts = self._panels(splits)
        stops = np.append(starts[1:], np.inf)
        subject, panel = np.nonzero(starts < until[:, None])
        half = (np.minimum(stops[panel], until[subject]) - starts[panel])[:, None] / 2
        x, w = _gauss_radau()
        offsets = np.searchsorted(subject, np.arange(len(until) + 1)) * len(x)
        return offsets, (starts[panel][:, None] + half * (1 + x)).ravel(), (half * w).ravel()

    def _panels(self, splits: int) -> Floats:
        """Where the panels start: at the knots, where the hazard is not smooth, and between them.

        Outside the outer knots, and in the last piece, events are sparse and the hazard may fall
        steeply. There the panels start narrow, and each is twice as wide as the one before.
        """
        first, last = self.knots[[0, -1]]
        distances = (last - first) / _PANELS * (2.0 ** np.arange(1, 40) - 1)
        tail = self.knots[-2] * 2.0 ** np.arange(1, 40 if len(self.knots) > 2 else 0)
        edges = np.concatenate([first - distances, self.knots, tail[tail < last], last + distances])
        edges = np.unique(np.clip(edges, 0, self.end))
        widest = np.where(edges[:-1] < last, last, self.end) / _PANELS
        counts = np.maximum(np.round(np.diff(edges) / widest + 0.25), 1).astype(int) * splits
        pieces = zip(edges[:-1], edges[1:], counts, strict=True)
        return np.concatenate([np.linspace(a, b, n, endpoint=False) for a, b, n in pieces])
