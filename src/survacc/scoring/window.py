"""A cohort seen through a window of time."""

from dataclasses import dataclass, replace

import numpy as np

from survacc import kernels
from survacc.arrays import Bools, Floats, Ints
from survacc.caching import cached
from survacc.inputs.cohort import Cohort
from survacc.scoring.estimate import Note
from survacc.scoring.statistic import Statistic
from survacc.scoring.weighting import Weighting


@dataclass(frozen=True, eq=False)
class Window:
    """The window (landmark, landmark + horizon] of each group, and those at risk at its start."""

    cohort: Cohort
    landmark: Floats | None
    horizon: float  # infinite if none was given
    inverse_censoring: Floats | None = None  # 1 / G at min(time, end), from a user's curve
    event_free: Floats | None = None  # q, for model-based weights
    undefined: tuple[Note, ...] = ()  # groups for which a curve stops short
    remarks: tuple[Note, ...] = ()

    @cached
    def end(self) -> Floats:
        start = np.zeros(self.cohort.n_groups) if self.landmark is None else self.landmark
        return start + self.horizon

    @property
    def stops(self) -> Ints:
        """In each stratum, the first of the rows that are event-free at the end."""
        return self._stops_and_cases[0]

    @property
    def n_events(self) -> Ints:
        return self.cohort.pooled(self._stops_and_cases[1])

    @cached
    def is_inside(self) -> Bools:
        """Whether each row's follow-up ends in the window, other than by censoring at its end."""
        bounds = self.cohort.bounds
        lengths = np.empty(2 * len(self.stops), np.int64)
        lengths[::2], lengths[1::2] = self.stops - bounds[:-1], bounds[1:] - self.stops
        return np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)

    @cached
    def is_past_follow_up(self) -> Bools:
        return self.cohort.last_times < self.end * (1 - self.cohort.tolerance)

    @cached
    def weighting(self) -> Weighting:
        """Each row's weight as a case and as a control."""
        if self.event_free is not None:
            return Weighting(self.cohort, self.cohort.weight, 1 - self.event_free)
        return Weighting.by_censoring(self.cohort, self.stops, self.inverse_censoring)

    def observed_risk(self, influence: bool) -> Statistic:
        """The Kaplan-Meier risk of the event in the window; Aalen-Johansen's with a cause."""
        is_plain = self.event_free is None and self.inverse_censoring is None
        weighting = self.weighting if is_plain else Weighting.by_censoring(self.cohort, self.stops)
        return weighting.mean(weighting.cases, influence)

    def weighted_risk(self, influence: bool, among: Bools | bool = True) -> Statistic:
        """The share of cases in the weighting: for everyone under the cohort's own G, the above."""
        return self.weighting.share(self.weighting.is_case * among, among, influence)

    def take(self, positions: Ints, cohort: Cohort) -> "Window":
        """This window on the cohort of some of the rows, in the same groups."""
        inverse, event_free = self.inverse_censoring, self.event_free
        return replace(
            self,
            cohort=cohort,
            inverse_censoring=None if inverse is None else inverse[positions],
            event_free=None if event_free is None else event_free[positions],
        )

    @cached
    def _stops_and_cases(self) -> tuple[Ints, Ints]:
        cohort = self.cohort
        stops, cases = np.empty_like(cohort.bounds[1:]), np.empty_like(cohort.bounds[1:])
        ends = cohort.per_stratum(self.end)
        kernels.follow_up.window_stops(
            cohort.bounds, cohort.time, cohort.status, ends, cohort.tolerance, stops, cases
        )
        return stops, cases
