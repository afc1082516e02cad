"""Accuracy of survival predictions, as a lazy polars namespace.

`import survacc` adds `.survacc` to polars' DataFrame, LazyFrame and Expr. With follow-up in the
columns `time` and `event`, and predicted risks of the event by time 5 in `p`, start with

    frame.survacc.evaluate(risk="p", horizon=5)

Each verb is also a function that takes the frame first, so `help(survacc.evaluate)` describes it.
"""

import sys as _sys
import typing as _typing

from survacc import simulate
from survacc import unknown_names as _unknown_names
from survacc.api.by_name import SCALARS as _SCALARS
from survacc.api.by_name import metric, scorer
from survacc.api.namespaces import register as _register
from survacc.api.verbs.auc import auc
from survacc.api.verbs.auc_components import auc_components
from survacc.api.verbs.average_precision import average_precision
from survacc.api.verbs.calibration import calibration
from survacc.api.verbs.calibration_curve import calibration_curve
from survacc.api.verbs.case_cohort_weight import case_cohort_weight
from survacc.api.verbs.concordance import concordance
from survacc.api.verbs.cox import cox
from survacc.api.verbs.cross_predict import cross_predict
from survacc.api.verbs.curve import curve
from survacc.api.verbs.d_calibration import d_calibration
from survacc.api.verbs.evaluate import evaluate
from survacc.api.verbs.fine_gray import fine_gray
from survacc.api.verbs.follow_up import follow_up
from survacc.api.verbs.incident_auc import incident_auc
from survacc.api.verbs.joint_model import joint_model
from survacc.api.verbs.landmark import landmark
from survacc.api.verbs.log_likelihood import log_likelihood
from survacc.api.verbs.meta_analysis import meta_analysis
from survacc.api.verbs.net_benefit import net_benefit
from survacc.api.verbs.pairs import pairs
from survacc.api.verbs.plot import plot
from survacc.api.verbs.pool import pool
from survacc.api.verbs.prediction_error import prediction_error
from survacc.api.verbs.published import published
from survacc.api.verbs.recalibrate import recalibrate
from survacc.api.verbs.risk_sets import risk_sets
from survacc.api.verbs.roc import roc
from survacc.api.verbs.row_wise import at_risk, censoring_weight, kaplan_meier, risk_set_size
from survacc.api.verbs.smooth_survival import smooth_survival
from survacc.api.verbs.table import table
from survacc.api.verbs.time_error import time_error
from survacc.api.verbs.validate import validate
from survacc.api.verbs.with_risk_score import with_risk_score
from survacc.errors import FitError, InputError
from survacc.models.cox.model import CoxModel, FineGrayModel
from survacc.models.joint.model import JointModel
from survacc.models.published import PublishedModel
from survacc.models.storage.stored import _restore, load  # noqa: F401  (pickles name `_restore`)

__version__ = "0.2.0"

__all__ = [
    "CoxModel",
    "FineGrayModel",
    "FitError",
    "InputError",
    "JointModel",
    "PublishedModel",
    "at_risk",
    "auc",
    "auc_components",
    "average_precision",
    "calibration",
    "calibration_curve",
    "case_cohort_weight",
    "censoring_weight",
    "concordance",
    "cox",
    "cross_predict",
    "curve",
    "d_calibration",
    "evaluate",
    "fine_gray",
    "follow_up",
    "incident_auc",
    "joint_model",
    "kaplan_meier",
    "landmark",
    "load",
    "log_likelihood",
    "meta_analysis",
    "metric",
    "net_benefit",
    "pairs",
    "plot",
    "pool",
    "prediction_error",
    "published",
    "recalibrate",
    "risk_set_size",
    "risk_sets",
    "roc",
    "scorer",
    "simulate",
    "smooth_survival",
    "table",
    "time_error",
    "validate",
    "with_risk_score",
]

_register(
    [globals()[name] for name in __all__ if hasattr(globals()[name], "__signature__")],
    scalars=_SCALARS.values(),
)

if not _typing.TYPE_CHECKING:  # a type checker would take every name as known

    def __getattr__(name):
        _unknown_names.refuse_name(_sys.modules[__name__], "survacc", name, _unknown_names.VERBS)
