"""The Kaplan-Meier curves of a cohort."""

from dataclasses import dataclass

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.entries import NO_ENTRIES
from survacc.metrics.life_table.sweeps import (
    count_steps,
    give_to_rows,
    sum_incidence,
    tabulate,
    weight_at_risk,
)
from survacc.metrics.life_table.variance import standard_errors
from survacc.numerics.arrays import CENSORED, CONTINUED, Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.searching import search_each
from survacc.numerics.sums import ones, take


@dataclass(frozen=True)
class KaplanMeier:
    """One step per distinct time of each stratum (a group, unless `strata` divides it).

    Counts are sums of weights, and curves hold their value just after the step.
    """

    cohort: Cohort
    bounds: Ints  # stratum s has the steps bounds[s]:bounds[s + 1]
    time: Floats
    at_risk: Floats
    cases: Floats
    competing: Floats
    censored: Floats
    survival: Floats  # free of every cause
    censoring_survival: Floats

    @classmethod
    def of(cls, cohort: Cohort) -> "KaplanMeier":
        bounds = np.empty(len(cohort.bounds), np.int64)
        count_steps(cohort.bounds, cohort.time, bounds)
        table, entry = np.empty((7, bounds[-1])), cohort.entry or NO_ENTRIES
        rows = cohort.time, cohort.status, cohort.weight, entry.rows, entry.positions
        tabulate(cohort.bounds, bounds, *rows, table)
        return cls(cohort, bounds, *table)

    @cached
    def is_observed(self) -> Bools:
        """False for a step at which start-stop rows only hand over to their successors."""
        return (self.cases > 0) | (self.competing > 0) | (self.censored > 0)

    @cached
    def n_events(self) -> Floats:
        """How many subjects have an event of any cause at each step, whatever they weigh."""
        cohort, plain = self.cohort, self
        if cohort.count is None and len(self.time) == len(cohort):
            return (cohort.status < CENSORED).astype(np.float64)
        if cohort.is_weighted:
            weight = ones(len(cohort)) if cohort.count is None else cohort.count
            plain = KaplanMeier.of(cohort.changed(weight=weight))
        return plain.cases + plain.competing

    @cached
    def incidence(self) -> Floats:
        """The Aalen-Johansen cumulative incidence of cases."""
        incidence = np.empty(len(self.time))
        sum_incidence(
            self.bounds, self.at_risk, self.cases, self.competing, self.survival, incidence
        )
        return incidence

    @cached
    def typical_weight(self) -> Floats:
        """Per group, the weight that one effective subject has."""
        cohort = self.cohort
        with np.errstate(all="ignore"):
            total = cohort.sum(cohort.weight * (cohort.status != CONTINUED))
            return np.asarray(total / cohort.effective())

    @property
    def trials(self) -> Floats:
        """Peto's effective number of subjects behind each step: those at risk over S(t-)."""
        before = np.roll(self.survival, 1)
        before[self.bounds[:-1][self.bounds[:-1] < len(before)]] = 1
        weight = self.typical_weight.repeat(np.diff(self.bounds))
        return np.asarray(
            self.at_risk / np.maximum(before * weight, np.finfo(np.float64).tiny ** 0.5)
        )

    def std_errors(self) -> tuple[Floats, Floats]:
        """Of `survival` and of `incidence`, with each subject's rows as one cluster."""
        cohort, entry = self.cohort, self.cohort.entry or NO_ENTRIES
        assert cohort.bounds is cohort.group_bounds
        subject = cohort.subject
        if subject is None:
            subject = np.arange(len(entry.rows), dtype=np.int32)
        # Each of a row's c subjects has a c-th of its influence, and those add up as squares.
        is_tally = cohort.count is not None and not cohort.has_clusters
        weight = cohort.weight / np.sqrt(np.asarray(cohort.count)) if is_tally else cohort.weight
        entering: list[np.ndarray] = [weight, subject]
        if cohort.entry is not None:
            entering = [take(values, entry.rows) for values in entering]
        stored = np.zeros(3 * (int(subject.max(initial=-1)) + 1))
        errors = np.empty((2, len(self.time)))
        rows = cohort.time, cohort.status, weight, subject
        entries = entry.positions, entering[0], entering[1]
        steps = self.at_risk, self.cases, self.competing, self.survival
        standard_errors(cohort.bounds, self.bounds, *rows, *entries, *steps, stored, errors)
        return errors[0], errors[1]

    def steps_after(self, at: Floats) -> Ints:
        """By stratum and ascending time of `at`, the first step that is later."""
        return search_each(self.bounds, self.time, at * (1 + self.cohort.axis.tolerance))

    def at_risk_at(self, at: Floats) -> Floats:
        """By stratum and ascending time of `at`, the weight at risk."""
        cohort, entry = self.cohort, self.cohort.entry or NO_ENTRIES
        found = np.empty((len(self.bounds) - 1, len(at)))
        rows = cohort.bounds, cohort.time, cohort.weight, entry.ascending, entry.rows
        weight_at_risk(*rows, at, cohort.axis.tolerance, found.reshape(-1))
        return found

    def covers(self, at: Floats) -> Bools:
        """By stratum and time of `at`, whether follow-up lasts that long."""
        return self.cohort.known_until[:, None] >= at * (1 - self.cohort.axis.tolerance)

    def at_own_time(self, values: Floats, n_rows: int) -> Floats:
        """A value per step, for each row of the user's frame. NaN for a row of weight 0."""
        cohort, own = self.cohort, np.full(n_rows, np.nan)
        give_to_rows(cohort.bounds, cohort.time, cohort.rows, values, own)
        return own
