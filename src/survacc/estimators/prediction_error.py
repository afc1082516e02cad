"""The Brier score and its relatives: plain, scaled, and averaged over horizons."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from survacc import kernels
from survacc.intervals import NEGLIGIBLE
from survacc.scoring.estimate import Estimate, Request
from survacc.scoring.scores import Scores
from survacc.scoring.statistic import Statistic
from survacc.scoring.window import Window
from survacc.threads import in_slices

Method: TypeAlias = Literal["ipcw", "model", "imputed"]
Loss: TypeAlias = Literal["squared", "absolute", "log"]
_METRICS = {"squared": "brier_score", "absolute": "absolute_error", "log": "log_loss"}


def estimate_errors(
    window: Window,
    scores: Scores,
    request: Request,
    method: Method = "ipcw",
    loss: Loss = "squared",
    scaled: bool = False,
) -> list[Estimate]:
    """The prediction's error and, if it is to be scaled, that of the cohort's average risk."""
    weighting, terms = window.weighting, np.empty(len(window.cohort))
    fill = partial(getattr(kernels.losses, loss), scores.is_survival)
    rows = weighting.mass, weighting.case_share, scores.as_given, terms
    in_slices(lambda part: fill(*(values[part] for values in rows)), len(terms))
    error = weighting.mean(terms, request.influence)
    if loss != "log" and window.inverse_censoring is None:
        # These weights average 1, so only round-off can take the error past it.
        error = Statistic(np.minimum(error.value, 1), error.influence, error.sizes)
    infinite = "the log loss is infinite: an outcome had been given probability 0"
    estimate = Estimate(
        _METRICS[loss],
        method,
        error,
        "plain" if loss == "log" else "logit",
        [(infinite, np.isinf(error.value))],
    )
    if not scaled:
        return [estimate]

    cases = weighting.mean(weighting.cases, request.influence)
    controls = weighting.mean(weighting.controls, request.influence)
    risk = cases / (cases + controls)
    if loss == "log":
        null = -1.0 * (cases * risk.log() + controls * (1 - risk).log())
    else:
        null = (1.0 if loss == "squared" else 2.0) * (controls * risk)
    # Round-off in a flat curve can make a sliver of a case out of one who was censored.
    is_flawless = cases.value * controls.value < NEGLIGIBLE
    if null.influence is not None and is_flawless.any():
        np.nan_to_num(null.influence, copy=False)
    null = replace(null, value=np.where(is_flawless, 0.0, null.value))
    return [estimate, Estimate("null", method, null)]


def scaled_error(error: Estimate, null: Estimate) -> Estimate:
    no_error = "everyone has the same outcome, so the average risk makes no error to scale by"
    return replace(
        error,
        metric=f"scaled_{error.metric}",
        statistic=1 - error.statistic / null.statistic,
        scale="plain",
        undefined=[*error.undefined, (no_error, null.statistic.value == 0)],
    )


def estimate_at_horizon(
    window: Window, scores: Scores, request: Request, method: Method, loss: Loss, scaled: bool
) -> list[Estimate]:
    errors = estimate_errors(window, scores, request, method, loss, scaled)
    return [scaled_error(*errors)] if scaled else errors


def average_by_trapezoids(parts: Iterator[tuple[float, list[Estimate]]]) -> Estimate:
    start, before = next(parts)
    left, areas = start, [0.0 * estimate.statistic for estimate in before]
    for right, after in parts:
        areas = [
            area + (right - left) / 2 * (one.statistic + other.statistic)
            for area, one, other in zip(areas, before, after, strict=True)
        ]
        left, before = right, after
    means = [
        replace(estimate, statistic=1 / (left - start) * area, undefined=())
        for estimate, area in zip(before, areas, strict=True)
    ]
    return scaled_error(*means) if len(means) == 2 else means[0]
