"""From the repeats or resamples of one window to its rows of the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from survacc.data.notes import Note
from survacc.inference.assess import DIFFERENCE, Block, Inference, block_of, supported
from survacc.inference.estimate import Estimate
from survacc.inference.estimating import PAST_FOLLOW_UP
from survacc.inference.intervals import add_interval
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.statistic import Statistic
from survacc.validation.judge import Judge

_NO_PREDICTION = "some rows got no prediction, as when the window outlasts the training rows"


@dataclass(eq=False)
class Replicates:
    """Each replicate is an estimate for new data, and the result is their mean."""

    kind: str  # "repeats" or "resamples"
    values: Floats  # by replicate, learner, measure and group
    examples: Sequence[Sequence[Estimate]]  # by learner, those of one replicate, for their notes
    failed: Bools  # by learner, group and fit
    reasons: Mapping[int, str]  # by learner, why the first fit failed
    limit_support: bool = False  # to their number, if the variance comes from them alone

    @cached
    def n_defined(self) -> Ints:
        return np.asarray(np.count_nonzero(self.values == self.values, axis=0))

    def variance(self, reference: int | None) -> tuple[Floats, Ints]:
        """Between the replicates that are defined, and their number, `with_differences`."""
        values = with_differences(self.values.swapaxes(0, 1), reference).swapaxes(0, 1)
        count = np.count_nonzero(values == values, axis=0)
        squares = np.nansum((values - mean_of_defined(values)) ** 2, axis=0)
        return squares / (count - 1).clip(1), count

    @np.errstate(all="ignore")
    def block(
        self,
        judge: Judge,
        apparent: Sequence[Sequence[Estimate]],
        variance: Floats,
        inference: Inference,
    ) -> Block:
        """`variance` is that of the means, `with_differences`."""
        window, reference = judge.window, inference.reference
        means = [
            [
                self._mean(p, m, example, apparent[p][m], window.is_past_follow_up)
                for m, example in enumerate(supported(own, judge.metric, window))
            ]
            for p, own in enumerate(self.examples)
        ]

        def finish(estimate: Estimate, row: int, m: int) -> Estimate:
            if inference.confidence is not None:
                estimate.std_error = np.sqrt(variance[row, m])
                add_interval(estimate, inference.confidence)
            return estimate

        for p, m in np.ndindex(self.values.shape[1:3]):
            estimate = finish(means[p][m], p, m)
            if reference is not None and p != reference:
                gap = estimate.statistic - means[reference][m].statistic
                difference = Estimate(DIFFERENCE, estimate.method, gap)
                difference.support, difference.step = estimate.support, estimate.step
                estimate.difference = finish(difference, len(means) + p, m)
        return block_of(window, means)

    def _mean(
        self, p: int, m: int, example: Estimate, apparent: Estimate, is_late: Bools
    ) -> Estimate:
        value, measure = mean_of_defined(self.values[:, p, m]), example.measure
        if limits := (0, 1) if measure.scale == "logit" else measure.limits:
            value = value.clip(*limits)
        failed, lost = self.failed[p].sum(axis=1), len(self.values) - self.n_defined[p, m]
        why = self.reasons.get(p, _NO_PREDICTION)
        failures = _counted(
            failed, f"of {self.failed.shape[2]} fits failed and are left out ({why})"
        )
        others = f"of {len(self.values)} {self.kind} gave no estimate and are left out"
        reasons = [
            Note(PAST_FOLLOW_UP, is_late),
            Note(failures.text, failed == self.failed.shape[2]),
            *example.undefined,
            Note(f"none of the {self.kind} gave an estimate"),
        ]
        remarks = [
            failures,
            _counted(lost * (lost != failed), others),
            *example.remarks,
            Note("on the training rows it is undefined", apparent.is_undefined),
        ]
        if example.alternative is not None:  # it moves along with the estimate
            ratio = np.nan_to_num(example.alternative[0] / example.value, nan=1)
            example.alternative = ratio * value, None
        if self.limit_support:
            example.support = np.minimum(np.asarray(example.support), self.n_defined[p, m])
        return replace(
            example,
            statistic=Statistic(value),
            undefined=[Note(text, where & np.isnan(value)) for text, where in reasons],
            remarks=remarks,
            columns={"apparent": apparent.value, "optimism": apparent.value - value},
        )


def with_differences(by_learner: Floats, reference: int | None) -> Floats:
    """The learners' values, followed by their differences from the reference, if there is one."""
    if reference is None:
        return by_learner
    return np.concatenate([by_learner, by_learner - by_learner[reference]])


def values_of(estimates: Sequence[Estimate]) -> Floats:
    return np.array([estimate.value for estimate in estimates])


@np.errstate(invalid="ignore")
def mean_of_defined(values: Floats) -> Floats:
    """Along the first axis. Unlike `np.nanmean`, it does not warn where none is defined."""
    return np.asarray(np.nansum(values, axis=0) / np.count_nonzero(values == values, axis=0))


def _counted(counts: Ints, text: str) -> Note:
    return Note(np.array([f"{count} {text}" for count in counts]), counts > 0)
