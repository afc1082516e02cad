"""A cohort seen through a window of time."""

from dataclasses import dataclass, replace

import numpy as np

from survacc.data.censoring.weights import Censoring, KaplanMeierCensoring
from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.weighting import Weighting
from survacc.numerics.arrays import CASE, CENSORED, NO_FLOATS, Bools, Floats, Ints, any_of
from survacc.numerics.caching import cached
from survacc.numerics.compiled import kernel, span
from survacc.numerics.searching import first_above
from survacc.numerics.statistic import Statistic


@dataclass(eq=False)
class Window:
    """For each group, the window (landmark, landmark + horizon] and those at risk at its start.

    To score several horizons at once, the cohort is repeated, and each repeat of a group is a group
    with a horizon of its own. So a metric that handles groups handles horizons too.
    """

    cohort: Cohort
    landmark: Floats | None
    horizon: Floats  # infinite if none was given
    censoring: Censoring = KaplanMeierCensoring()  # noqa: RUF009  (it has no state)
    event_free: Floats | None = None  # q, for model-based weights
    undefined: tuple[Note, ...] = ()  # whatever the metric, as where a curve stops short
    remarks: tuple[Note, ...] = ()

    @property
    def end(self) -> Floats:
        return self.horizon if self.landmark is None else self.landmark + self.horizon

    @property
    def has_end(self) -> bool:
        return self.horizon.item(0) < np.inf

    @property
    def has_kaplan_meier(self) -> bool:
        """Whether G is the cohort's own curve, with or without bands."""
        return isinstance(self.censoring, KaplanMeierCensoring)

    @property
    def has_uneven_weights(self) -> Bools:
        """Per group, whether censoring weights can differ from one prediction to another."""
        if isinstance(self.censoring, KaplanMeierCensoring):
            return self.censoring.is_banded(self.cohort)
        return np.ones(self.cohort.n_groups, np.bool_)

    @property
    def stops(self) -> Ints:
        """In each stratum, the first of the rows that are event-free at the end."""
        return self._stops_and_cases[0]

    @property
    def n_events(self) -> Ints:
        return self.cohort.pooled(self._stops_and_cases[1])

    @property
    def is_inside(self) -> Bools:
        """Whether each row's follow-up ends in the window, other than by censoring at its end."""
        bounds = self.cohort.bounds
        lengths = np.empty(2 * len(self.stops), np.int64)
        lengths[::2], lengths[1::2] = self.stops - bounds[:-1], bounds[1:] - self.stops
        return np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)

    @cached
    def is_case(self) -> Bools:
        is_case: Bools = self.cohort.status == CASE
        return is_case & self.is_inside if self.has_end else is_case

    @cached
    def is_lost(self) -> Bools:
        """Whether each row is censored inside the window, so that its outcome is unknown."""
        is_lost: Bools = self.is_inside & (self.cohort.status == CENSORED)
        return is_lost

    @cached
    def is_past_follow_up(self) -> Bools:
        return self.cohort.known_until < self.end * (1 - self.cohort.axis.tolerance)

    @property
    def outlasts_follow_up(self) -> bool:
        """Whether any group `is_past_follow_up`, which needs a stratum with nobody left."""
        return any_of(self.stops == self.cohort.bounds[1:]) and any_of(self.is_past_follow_up)

    @cached
    def is_defined(self) -> Bools | None:
        """The rows of the groups that are not `undefined`, or None for all."""
        if not self.undefined:
            return None
        reasons = sum(note.where for note in self.undefined) + np.zeros(self.cohort.n_groups)
        return np.equal(reasons, 0).repeat(self.cohort.sizes)

    @cached
    def weighting(self) -> Weighting:
        """Each row's weight as a case and as a control."""
        if self.event_free is not None:
            return Weighting.of_shares(self.cohort, self.cohort.weight, 1 - self.event_free)
        return self.censoring.weighting(self.cohort, self.stops)

    def observed_risk(self, influence: bool, among: Bools | bool = True) -> Statistic:
        """The share of cases in the weighting. Under one reverse Kaplan-Meier curve, that of all
        rows is the Kaplan-Meier risk, or with a cause Aalen-Johansen's."""
        return self.weighting.share(self.is_case & among, among, influence)

    def noting(self, *reasons: Note) -> "Window":
        """This window, undefined where the reasons apply."""
        applying = [reason for reason in reasons if reason.applies]
        return replace(self, undefined=(*self.undefined, *applying)) if applying else self

    def under(self, censoring: Censoring) -> "Window":
        """This window with other censoring weights."""
        window = replace(self, censoring=censoring)
        window._stops_and_cases = self._stops_and_cases
        return window

    def take(self, positions: Ints, cohort: Cohort) -> "Window":
        """This window on the cohort of some of the rows, in the same groups."""
        event_free = None if self.event_free is None else self.event_free[positions]
        resample = replace(self, cohort=cohort, event_free=event_free)
        resample.censoring = self.censoring.take(positions, resample)
        return resample

    @cached
    def _stops_and_cases(self) -> tuple[Ints, Ints]:
        return find_stops(self.cohort.once, self.cohort.per_stratum(self.end))


def find_stops(cohort: Cohort, ends: Floats) -> tuple[Ints, Ints]:
    stops, cases = np.empty(len(ends), np.int64), np.empty(len(ends), np.int64)
    rows = cohort.time, cohort.status, NO_FLOATS if cohort.count is None else cohort.count
    _find_stops(cohort.bounds, *rows, ends, cohort.axis.tolerance, stops, cases)
    return stops, cases


@kernel
def _find_stops(
    bounds: Ints,
    time: Floats,
    status: Ints,
    subjects: Floats,
    ends: Floats,
    tolerance: float,
    stops: Ints,
    cases: Ints,
) -> None:
    """For each repeat of each stratum: the first row that is event-free at the end, and the cases
    before it. The rows are given once, and `stops` counts through their repeats. `subjects` is
    empty where each row is one."""
    strata = len(bounds) - 1
    for s in range(strata):
        counted, count = bounds[s], 0
        for k in range(s, len(ends), strata):
            stop = first_above(time, bounds[s], bounds[s + 1], ends[k] * (1 + tolerance))
            while (
                stop > bounds[s]
                and status[stop - 1] >= CENSORED
                and time[stop - 1] >= ends[k] * (1 - tolerance)
            ):
                stop -= 1
            if stop < counted:
                counted, count = bounds[s], 0
            for i in span(counted, stop):
                count += (status[i] == CASE) * (int(subjects[i]) if len(subjects) else 1)
            stops[k], cases[k], counted = stop + k // strata * len(time), count, stop
