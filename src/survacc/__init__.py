"""Accuracy of survival predictions, as a lazy polars namespace.

`import survacc` adds `.survacc` to polars' DataFrame, LazyFrame and Expr. With follow-up in the
columns `time` and `event`, and predicted risks of the event by time 5 in `p`, start with

    frame.survacc.evaluate(risk="p", horizon=5)

Each verb is also a function that takes the frame first, so `help(survacc.evaluate)` describes it.
"""

from survacc import simulate
from survacc.errors import FitError, InputError
from survacc.joint.model import JointModel
from survacc.models.cox_model import CoxModel
from survacc.models.storage.stored import _restore, load  # noqa: F401  (pickles name `_restore`)
from survacc.namespaces import expr as _expr  # noqa: F401  (registers the namespace)
from survacc.namespaces import frame as _frame  # noqa: F401  (registers the namespace)
from survacc.verbs.auc import auc
from survacc.verbs.auc_components import auc_components
from survacc.verbs.calibration import calibration
from survacc.verbs.calibration_curve import calibration_curve
from survacc.verbs.case_cohort_weight import case_cohort_weight
from survacc.verbs.concordance import concordance
from survacc.verbs.cox import cox
from survacc.verbs.cross_predict import cross_predict
from survacc.verbs.curve import curve
from survacc.verbs.evaluate import evaluate
from survacc.verbs.incident_auc import incident_auc
from survacc.verbs.joint_model import joint_model
from survacc.verbs.landmark import landmark
from survacc.verbs.net_benefit import net_benefit
from survacc.verbs.pairs import pairs
from survacc.verbs.plot import plot
from survacc.verbs.prediction_error import prediction_error
from survacc.verbs.risk_sets import risk_sets
from survacc.verbs.roc import roc
from survacc.verbs.row_wise import at_risk, censoring_weight, kaplan_meier, risk_set_size
from survacc.verbs.smooth_survival import smooth_survival
from survacc.verbs.with_risk_score import with_risk_score

__version__ = "0.1.0"

__all__ = [
    "CoxModel",
    "FitError",
    "InputError",
    "JointModel",
    "at_risk",
    "auc",
    "auc_components",
    "calibration",
    "calibration_curve",
    "case_cohort_weight",
    "censoring_weight",
    "concordance",
    "cox",
    "cross_predict",
    "curve",
    "evaluate",
    "incident_auc",
    "joint_model",
    "kaplan_meier",
    "landmark",
    "load",
    "net_benefit",
    "pairs",
    "plot",
    "prediction_error",
    "risk_set_size",
    "risk_sets",
    "roc",
    "simulate",
    "smooth_survival",
    "with_risk_score",
]
