"""Combinations of the shared keywords that have no sound meaning for any metric."""

from collections.abc import Sequence

from survacc.api.predictions import PredictionArgument
from survacc.data.checks import check_seed, check_whole
from survacc.data.timing import Timing
from survacc.errors import InputError
from survacc.inference.assess import Inference
from survacc.inference.executors import check_executor
from survacc.inference.intervals import check_confidence
from survacc.inference.metric import Arguments, Metric, is_censoring_model
from survacc.numerics.arrays import any_of


def check_design(metric: Metric, given: Arguments, timing: Timing) -> None:
    if metric.needs_window and timing.horizons is None:
        raise InputError(f"`{metric.verb}` needs a `horizon`: the length of the window.")
    if metric.needs_window and given.entry is not None and not timing.has_landmark:
        raise InputError(
            f"With `entry`, `{metric.verb}` needs a `landmark`: it follows one cohort through the "
            "window, namely those who have entered by the landmark and are still at risk."
        )
    if metric.integrated and not any_of(timing.lengths > 0):
        raise InputError("`integrated=True` needs a `horizon` above 0.")
    if not metric.model_weights:
        if given.survival_after_censoring is not None:
            raise InputError(
                "`survival_after_censoring` has no part in censoring weights. Pass "
                "`method='model'`, or leave it out."
            )
    elif is_censoring_model(given.censoring):
        raise InputError(
            "Model-based weights use no `censoring` curve. Pass `method='ipcw'`, or leave "
            "`censoring` out."
        )
    elif given.cause is not None:
        raise InputError(
            "Model-based weights know of one kind of event, so they cannot be combined with "
            "`cause`. Pass `method='ipcw'`."
        )


def check_prediction(
    metric: Metric, given: Arguments, timing: Timing, prediction: PredictionArgument
) -> None:
    name, is_curve, has_cause = prediction.name, prediction.is_curve, given.cause is not None
    if metric.reads == "log hazards" and (prediction.is_survival or is_curve):
        raise InputError(
            "This method reads the score as a log hazard ratio, which `survival=` and curves "
            "are not. Pass a linear predictor as `risk=`, such as `model.risk_score`."
        )
    is_wanted = metric.reads == "curves" or (metric.reads == "times" and prediction.is_survival)
    if is_wanted and not is_curve:
        raise InputError(
            f"This reads whole curves, and {name!r} is one value per row. Pass a curve, such as "
            "`model.survival` or `survacc.curve(column, times=...)`."
        )
    if metric.reads == "times" and is_curve and not is_wanted:
        raise InputError(
            f"`predicted` takes times, and {name!r} is a curve. Pass it as `survival=`."
        )
    if metric.reads == "probabilities" and metric.integrated and not is_curve:
        raise InputError(
            f"{name!r} is one column of probabilities, and `integrated=True` needs them at every "
            "time of the window. Pass a curve, such as `survacc.curve(columns, times=...)`."
        )
    if is_curve and "time" in metric.columns:
        raise InputError(
            f"{name!r} is a curve, but `{metric.verb}` follows one score through time. "
            "Pass a score as `risk=`, such as `model.risk_score`, or the curve at one time."
        )
    if is_curve and timing.horizons is None and metric.reads != "curves":
        raise InputError(
            f"{name!r} is a curve, and `{metric.verb}` has no `horizon` at which to rank it. "
            "Pass `horizon=`, `method='antolini'`, or a score such as `risk=model.risk_score`."
        )
    if has_cause and prediction.is_survival and metric.reads in ("probabilities", "curves"):
        raise InputError(
            "With `cause`, 1 - `survival` is not the incidence of that cause. Pass the "
            "predicted cumulative incidence as `risk=`."
        )
    is_incidence = has_cause and is_curve and not prediction.is_survival
    if is_incidence and timing.has_landmark and not prediction.has_event_free:
        raise InputError(
            f"With `cause`, the incidence curve {name!r} cannot be conditioned on a `landmark` "
            "without the other causes' curves. Pass the `incidence` of `cox(cause=)`, or the risk "
            "in the window as a column."
        )
    if metric.reads == "probabilities" and not is_curve and timing.count > 1:
        raise InputError(
            f"{name!r} is one column of probabilities, which belongs to one window, but "
            f"`landmark` and `horizon` give {timing.count}. Pass a curve, such as "
            "`survacc.curve(columns, times=...)`, or make one call per window."
        )
    weights = prediction.after_censoring
    if metric.model_weights and weights is None and not is_curve:
        raise InputError(
            f"Model-based weights need the chance of staying event-free after censoring, which "
            f"the column {name!r} cannot give. Pass a curve, or `survival_after_censoring=`."
        )
    if weights is not None and not callable(weights) and (timing.count > 1 or metric.integrated):
        raise InputError(
            "A column of `survival_after_censoring` belongs to one window, and this call has "
            "several. Pass a curve, or make one call per window."
        )


def read_inference(given: Arguments, names: Sequence[str]) -> Inference:
    check_confidence(given.confidence)
    reference = given.reference
    if reference is not None and (not isinstance(reference, str) or reference not in names):
        raise InputError(
            f"`reference` must be the name of one of the predictions {names}, got {reference!r}."
        )
    inference = Inference(given.confidence, None if reference is None else names.index(reference))
    inference.seed = check_seed(given.seed)
    if given.bootstrap is not None or given.executor is not None:
        check_executor(given.executor)
    if given.bootstrap is None:
        if given.executor is not None or inference.seed != 0:
            raise InputError(
                "`seed` and `executor` serve resampling alone. Pass `bootstrap=`, such as "
                "1000, or leave them out."
            )
        return inference
    inference.bootstrap = check_whole(
        given.bootstrap, "bootstrap", 2, hint="It is the number of resamples, usually 1000."
    )
    if given.confidence is None:
        raise InputError(
            "`bootstrap` resamples for the interval that `confidence=None` turns off. "
            "Leave one of them out."
        )
    inference.executor = given.executor
    return inference
