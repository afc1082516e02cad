"""The `censoring=` argument, where it is a curve or a formula."""

from collections.abc import Callable
from typing import TypeAlias

import polars as pl

from survacc.data.censoring.user_curve import UserCurve
from survacc.data.curves import select_curve
from survacc.data.sample import Sample
from survacc.data.selection import Selection
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.metric import CensoringChoice, is_censoring_model
from survacc.models.censoring import CoxCensoring
from survacc.models.cox.fitting import Covariates

# From the selected columns and a sample: what gives that sample's windows their weights.
CensoringReader: TypeAlias = Callable[[pl.DataFrame, Sample], Callable[[Window], Window]]


def select_censoring(selection: Selection, given: CensoringChoice | None) -> CensoringReader | None:
    if not is_censoring_model(given):
        return None
    if not isinstance(given, str):
        read = select_curve(selection, given, "censoring", "censoring")
        return lambda frame, sample: UserCurve(read(frame), sample.cohort, sample.landmark)
    if not given.lstrip().startswith("~"):
        raise InputError(
            "`censoring` must be 'independent', a formula that starts with ~, such as "
            f"'~ age + site', or a curve, got {given!r}."
        )
    if selection.source is None:
        raise InputError(
            "An expression cannot fit a model of `censoring`. Call the verb on the frame, with "
            "`by=` for groups."
        )
    formula = given.lstrip()[1:]
    covariates = Covariates.select(selection, [formula])

    def fit(frame: pl.DataFrame, sample: Sample) -> CoxCensoring:
        return CoxCensoring.of(formula, covariates.read(frame), sample.cohort)

    return fit
