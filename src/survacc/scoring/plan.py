"""A metric's arguments, selected and checked before any row is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from survacc.errors import InputError
from survacc.inputs.curves import CurveField
from survacc.inputs.outcome import Outcome
from survacc.inputs.predictions import Prediction, select_predictions
from survacc.inputs.selection import Field, Selection
from survacc.inputs.windows import Windows
from survacc.intervals import check_confidence
from survacc.scoring.job import Arguments, Job
from survacc.spreading import check_executor


@dataclass(frozen=True, eq=False)
class Plan:
    job: Job
    given: Arguments
    outcome: Outcome
    windows: Windows
    predictions: Sequence[Prediction]
    censoring: CurveField | None

    @classmethod
    def select(cls, selection: Selection, job: Job, given: Arguments) -> "Plan":
        outcome = Outcome.select(
            selection,
            given.time,
            given.event,
            given.cause,
            given.entry,
            given.id,
            given.weight,
            given.strata,
        )
        if given.bootstrap is not None:
            outcome = replace(outcome, numbers_ids_in_order=True)
        windows = Windows.select(selection, given.landmark, given.horizon)
        predictions = select_predictions(
            selection, given.risk, given.survival, given.survival_after_censoring, windows
        )
        if taken := [one.name for one in predictions if one.name in job.fixed_risks]:
            raise InputError(
                f"`{job.verb}` adds a prediction named {taken[0]!r} of its own. Rename yours, with "
                "`.alias(...)` or as a dict of names to predictions."
            )
        fixed = [Prediction(name, False, risk, None) for name, risk in job.fixed_risks.items()]
        censoring = None
        if given.censoring is not None:
            censoring = CurveField.select(
                selection, given.censoring, "censoring", "censoring", [], windows.is_duration
            )
        plan = cls(job, given, outcome, windows, predictions + fixed, censoring)
        plan._check_windows()
        plan._check_weights()
        for prediction in predictions:
            plan._check_prediction(prediction)
        plan._check_inference()
        return plan

    @property
    def reference(self) -> int | None:
        """The position of the reference among the predictions."""
        return None if self.given.reference is None else self.names.index(self.given.reference)

    @property
    def names(self) -> list[str]:
        return [prediction.name for prediction in self.predictions]

    def _check_windows(self) -> None:
        job, windows = self.job, self.windows
        if job.is_window and windows.horizons is None:
            raise InputError(f"`{job.verb}` needs a `horizon`: the length of the window.")
        if job.is_window and self.given.entry is not None and not windows.has_landmark:
            raise InputError(
                f"With `entry`, `{job.verb}` needs a `landmark`: it follows one cohort through the "
                "window, namely those who have entered by the landmark and are still at risk."
            )
        if job.integral is not None and len(set(windows.lengths)) < 2:
            raise InputError("`integrated=True` needs at least two different values of `horizon`.")

    def _check_weights(self) -> None:
        given = self.given
        if not self.job.model_weights:
            if given.survival_after_censoring is not None:
                raise InputError(
                    "`survival_after_censoring` has no part in censoring weights. Pass "
                    "`method='model'`, or leave it out."
                )
        elif given.censoring is not None:
            raise InputError(
                "Model-based weights use no `censoring` curve. Pass `method='ipcw'`, or leave "
                "`censoring` out."
            )
        elif given.cause is not None:
            raise InputError(
                "Model-based weights know of one kind of event, so they cannot be combined with "
                "`cause`. Pass `method='ipcw'`."
            )

    def _check_prediction(self, prediction: Prediction) -> None:
        job, windows, has_cause = self.job, self.windows, self.given.cause is not None
        name = prediction.name
        if job.reads == "log hazards" and (prediction.is_survival or prediction.is_curve):
            raise InputError(
                "This method reads the score as a log hazard ratio, which `survival=` and curves "
                "are not. Pass a linear predictor as `risk=`, such as `model.risk_score`."
            )
        if prediction.is_curve and "time" in job.columns:
            raise InputError(
                f"{name!r} is a curve, but `{job.verb}` follows one score through time. "
                "Pass a score as `risk=`, such as `model.risk_score`, or the curve at one time."
            )
        if prediction.is_curve and windows.horizons is None:
            raise InputError(
                f"{name!r} is a curve, and `{job.verb}` has no `horizon` at which to rank it. "
                "Pass `horizon=`, or else a score as `risk=`, such as `model.risk_score`."
            )
        if has_cause and prediction.is_survival and job.reads == "probabilities":
            raise InputError(
                "With `cause`, 1 - `survival` is not the incidence of that cause. Pass the "
                "predicted cumulative incidence as `risk=`."
            )
        if (
            has_cause
            and prediction.is_curve
            and not prediction.is_survival
            and windows.has_landmark
        ):
            raise InputError(
                f"With `cause`, the incidence curve {name!r} cannot be conditioned on a `landmark` "
                "without the other causes' curves. Pass the risk in the window as a column."
            )
        if job.reads == "probabilities" and not prediction.is_curve and windows.count > 1:
            raise InputError(
                f"{name!r} is one column of probabilities, which belongs to one window, but "
                f"`landmark` and `horizon` give {windows.count}. Pass a curve, such as "
                "`survacc.curve(columns, times=...)`, or make one call per window."
            )
        if job.model_weights and prediction.after_censoring is None and not prediction.is_curve:
            raise InputError(
                f"Model-based weights need the chance of staying event-free after censoring, which "
                f"the column {name!r} cannot give. Pass a curve, or `survival_after_censoring=`."
            )
        if isinstance(prediction.after_censoring, Field) and windows.count > 1:
            raise InputError(
                "A column of `survival_after_censoring` belongs to one window, but `landmark` and "
                f"`horizon` give {windows.count}. Pass a curve, or make one call per window."
            )

    def _check_inference(self) -> None:
        given = self.given
        check_confidence(given.confidence)
        check_executor(given.executor)
        if given.reference is not None and (
            not isinstance(given.reference, str) or given.reference not in self.names
        ):
            raise InputError(
                f"`reference` must be the name of one of the predictions {self.names}, "
                f"got {given.reference!r}."
            )
        if not _is_whole(given.seed, least=0):
            raise InputError(f"`seed` must be a whole number from 0 on, got {given.seed!r}.")
        if given.bootstrap is None:
            if given.executor is not None or given.seed != 0:
                raise InputError(
                    "`seed` and `executor` serve resampling alone. Pass `bootstrap=`, such as "
                    "1000, or leave them out."
                )
        elif not _is_whole(given.bootstrap, least=2):
            raise InputError(
                "`bootstrap` must be the number of resamples, at least 2 and usually 1000, got "
                f"{given.bootstrap!r}."
            )
        elif given.confidence is None:
            raise InputError(
                "`bootstrap` resamples for the interval that `confidence=None` turns off. "
                "Leave one of them out."
            )


def _is_whole(number: object, least: int) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool) and int(number) >= least
