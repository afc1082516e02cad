"""From the repeats or resamples of one window to its rows of the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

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
_SHARED_FITS = "the difference rests on those fits alone for which both learners have an estimate"


@dataclass(eq=False)
class Replicates:
    """Each replicate is an estimate for new data, and the result is their mean.

    A "line" is a learner or, after all of those, a learner's difference from the reference.
    """

    kind: str  # "repeats" or "resamples"
    values: Floats  # by replicate, line, measure and group
    examples: Sequence[Sequence[Estimate]]  # by learner, those of one replicate, for their notes
    failed: Bools  # by learner, group and fit
    reasons: Mapping[int, str]  # by learner, why the first fit failed
    limit_support: bool = False  # to their number, if the variance comes from them alone

    @cached
    def n_defined(self) -> Ints:
        return np.asarray(np.count_nonzero(~np.isnan(self.values), axis=0))

    def variance(self) -> Floats:
        """Between the replicates that are defined."""
        squares = np.nansum((self.values - mean_of_defined(self.values)) ** 2, axis=0)
        return np.asarray(squares / (self.n_defined - 1).clip(1))

    @np.errstate(all="ignore")
    def block(
        self,
        judge: Judge,
        apparent: Sequence[Sequence[Estimate]],
        variance: Floats,
        inference: Inference,
    ) -> Block:
        """`variance` is that of each line's mean."""
        window, reference = judge.window, inference.reference
        means = [
            [
                self._mean(p, m, example, apparent[p][m], window.is_past_follow_up)
                for m, example in enumerate(supported(own, judge.metric, window))
            ]
            for p, own in enumerate(self.examples)
        ]

        def finish(estimate: Estimate, line: int, m: int) -> Estimate:
            if inference.confidence is not None:
                estimate.std_error = np.sqrt(variance[line, m])
                add_interval(estimate, inference.confidence)
            return estimate

        for p, m in np.ndindex(len(means), len(means[0])):
            estimate = finish(means[p][m], p, m)
            if reference is not None and p != reference:
                difference = self._difference(p, reference, m, estimate, means[reference][m])
                estimate.difference = finish(difference, len(means) + p, m)
        return block_of(window, means)

    def _difference(
        self, p: int, reference: int, m: int, own: Estimate, other: Estimate
    ) -> Estimate:
        """Where only one of two learners failed, their means are of different subjects or draws."""
        line = len(self.examples) + p
        shared = self.n_defined[line, m]
        is_uneven = (self.failed[p] != self.failed[reference]).any(axis=1)
        is_uneven |= (self.n_defined[[p, reference], m] != shared).any(axis=0)
        gap = np.where(is_uneven, mean_of_defined(self.values[:, line, m]), own.value - other.value)
        own.remarks = [*own.remarks, Note(_SHARED_FITS, is_uneven & ~np.isnan(gap))]
        support = np.minimum(np.asarray(own.support), shared) if self.limit_support else own.support
        widening: dict[str, Any] = {"support": support, "step": own.step, "doubt": own.doubt}
        return Estimate(DIFFERENCE, own.method, Statistic(gap), **widening)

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
            _counted(np.where(lost == failed, 0, lost), others),  # the same are not counted twice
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


def values_of(estimates: Sequence[Estimate]) -> Floats:
    return np.array([estimate.value for estimate in estimates])


@np.errstate(invalid="ignore")
def mean_of_defined(values: Floats) -> Floats:
    """Along the first axis. Unlike `np.nanmean`, it does not warn where none is defined."""
    return np.asarray(np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0))


def _counted(counts: Ints, text: str) -> Note:
    return Note(np.array([f"{count} {text}" for count in counts]), counts > 0)
