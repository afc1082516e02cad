"""Run a metric on every prediction and horizon of one cohort."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np

from survacc.arrays import Floats, Ints
from survacc.inputs.cohort import Cohort
from survacc.scoring.estimate import Estimate, Note, Request, applying
from survacc.scoring.job import Job
from survacc.scoring.pointwise import pointwise_std_error
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window
from survacc.threads import task_map


class Source(Protocol):
    """The data, or a resample of them."""

    @property
    def cohort(self) -> Cohort: ...
    def window(self, k: int) -> Window: ...
    def scored(self, p: int, k: int, window: Window) -> tuple[Window, Scores]: ...


@dataclass(eq=False)
class Finding:
    """An estimate that has been reduced to what the result shows of it."""

    estimate: Estimate
    horizon: float
    n_events: Ints
    std_error: Floats | None = None
    interval: tuple[Floats, Floats] | None = None  # by default, Wald's
    difference: Floats | None = None
    difference_std_error: Floats | None = None
    difference_interval: tuple[Floats, Floats] | None = None


# By prediction and horizon, as positions in the user's lists. An integral has horizon 0.
Findings: TypeAlias = dict[tuple[int, int], list[Finding]]


@dataclass(frozen=True)
class Assessment:
    job: Job
    n_predictions: int
    horizons: Sequence[float]
    reference: int | None
    influence: bool
    like: Mapping[tuple[int, int], Sequence[Estimate]] | None = None

    def __call__(self, source: Source) -> Findings:
        if self.job.integral is not None:
            n_events = source.window(int(np.argmax(self.horizons))).n_events
            found = self._compare(source, lambda p: [self._integral(source, p)], np.nan, n_events)
            return {(p, 0): findings for p, findings in enumerate(found)}

        def at_horizon(k: int) -> list[list[Finding]]:
            window = source.window(k)
            return self._compare(
                source,
                lambda p: self._estimates(source, p, k, window),
                window.horizon,
                window.n_events,
            )

        each = task_map(at_horizon, range(len(self.horizons)), rows=len(source.cohort))
        return {(p, k): one for k, found in enumerate(each) for p, one in enumerate(found)}

    def _estimates(self, source: Source, p: int, k: int, window: Window) -> Iterator[Estimate]:
        like = None if self.like is None else self.like.get((p, k))
        window, scores = source.scored(p, k, window)
        undefined: list[Note] = [("no one is at risk", window.cohort.sizes == 0)]
        late: list[Note] = []
        if self.job.is_window:
            late.append(("the window ends after the last follow-up", window.is_past_follow_up))
        for estimate in self.job.metric(window, scores, Request(self.influence, like)):
            reasons = [*undefined, *(late if estimate.needs_follow_up else ()), *window.undefined]
            yield _blanked(estimate, reasons, window.remarks)

    def _integral(self, source: Source, p: int) -> Estimate:
        assert self.job.integral is not None
        reasons: list[Note] = []

        def part(k: int) -> tuple[float, list[Estimate]]:
            with np.errstate(all="ignore"):
                return self.horizons[k], list(self._estimates(source, p, k, source.window(k)))

        def noted(one: tuple[float, list[Estimate]]) -> tuple[float, list[Estimate]]:
            reasons.extend((f"at one horizon, {why}", where) for why, where in one[1][0].undefined)
            return one

        ascending = np.unique(self.horizons, return_index=True)[1].tolist()
        integral = self.job.integral(map(noted, task_map(part, ascending, rows=len(source.cohort))))
        return _blanked(integral, reasons, ())

    def _compare(
        self,
        source: Source,
        estimates: Callable[[int], Iterable[Estimate]],
        horizon: float,
        n_events: Ints,
    ) -> list[list[Finding]]:
        """Each prediction's findings. Only the reference's influence outlives its own turn."""
        cohort = source.cohort

        def std_error(statistic: Statistic) -> Floats | None:
            return None if statistic.influence is None else cohort.std_error(statistic.influence)

        def findings(p: int) -> list[Finding]:
            found = []
            # An undefined group divides by zero, and is blanked afterwards.
            with np.errstate(all="ignore"):
                for e, estimate in enumerate(baseline if p == self.reference else estimates(p)):
                    statistic = estimate.statistic
                    spread = estimate.std_error
                    spread = std_error(statistic) if spread is None else spread
                    found.append(Finding(_without_influence(estimate), horizon, n_events, spread))
                    if self.reference not in (None, p):
                        difference = statistic - baseline[e].statistic
                        found[-1].difference = difference.value
                        found[-1].difference_std_error = std_error(difference)
                        if estimate.influence_at is not None:
                            paired = _paired_std_error(cohort, estimate, baseline[e])
                            found[-1].difference_std_error = paired
            return found

        baseline: list[Estimate] = []
        if self.reference is not None:
            with np.errstate(all="ignore"):
                baseline = list(estimates(self.reference))
        return list(task_map(findings, range(self.n_predictions), rows=len(cohort)))


def _without_influence(estimate: Estimate) -> Estimate:
    if estimate.statistic.influence is None and estimate.influence_at is None:
        return estimate
    return replace(estimate, statistic=Statistic(estimate.statistic.value), influence_at=None)


def _paired_std_error(cohort: Cohort, curve: Estimate, reference: Estimate) -> Floats:
    one, other = curve.influence_at, reference.influence_at
    assert one is not None
    assert other is not None
    n_points = len(curve.statistic.value) // cohort.n_groups
    return pointwise_std_error(cohort, lambda point: one(point) - other(point), n_points)


def _blanked(estimate: Estimate, undefined: Sequence[Note], remarks: Sequence[Note]) -> Estimate:
    """The estimate with NaN where it is undefined, given further reasons per group."""
    group, value = estimate.group, estimate.statistic.value
    reasons = [
        (why, where if group is None or isinstance(where, bool) else where[group])
        for why, where in applying(undefined)
    ]
    reasons += applying([*estimate.undefined, ("the estimate is not finite", ~np.isfinite(value))])
    if not (reasons or remarks):
        return estimate
    for _, where in reasons:
        value = np.where(where, np.nan, value)
    return replace(
        estimate,
        statistic=replace(estimate.statistic, value=value),
        undefined=reasons,
        remarks=[*remarks, *estimate.remarks],
    )
