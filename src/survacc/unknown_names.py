"""What the package, a namespace or a model says to a name from another package."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import NoReturn

# The names that a newcomer tries, and what serves in their place.
VERBS = {
    "brier brier_score integrated_brier_score": "Use `prediction_error`.",
    "c_index cindex concordance_index harrell uno": "Use `concordance`.",
    "coxph cox_ph": "Use `cox`.",
    "cumulative_dynamic_auc roc_auc time_roc": "Use `auc`.",
    "dca decision_curve": "Use `net_benefit`.",
    "cumulative_incidence kaplan_meier km survfit": "Use `risk_sets` on the frame.",
}
PREDICTING = {
    "predict predict_partial_hazard": (
        "Predictions are expressions, as in `frame.with_columns(model.risk_score)`."
    ),
    "predict_survival_function": (
        "Predictions are expressions, as in `frame.with_columns(model.survival(time))`. With "
        "competing risks, use `model.incidence(time)`."
    ),
}
COX_MODEL = PREDICTING | {
    "survival": "With competing risks, use `incidence`, and pass it as `risk=`.",
    "coef_ hazard_ratios_ params_ print_summary summary": (
        "Print the model, or read `coefficients`."
    ),
    "baseline_survival_ basehaz": "Use `baseline()`.",
    "plot": "Use `model.coefficients.survacc.plot()`.",
    "concordance concordance_index_ score": (
        "Use `frame.survacc.concordance(risk=model.risk_score)`."
    ),
}


def refuse_name(owner: object, label: str, name: str, advice: Mapping[str, str]) -> NoReturn:
    """The `AttributeError` for a name that `owner` lacks, with the way to what was meant."""
    own = vars(owner).get("__all__") or [x for x in dir(owner) if not x.startswith("_")]
    hints = {other: hint for others, hint in advice.items() for other in others.split()}
    hints |= {known: f"Did you mean `{known}`?" for known in own}
    close = get_close_matches(name, hints, n=1, cutoff=0.8)
    hint = hints[close[0]] if close else f"It has `{'`, `'.join(own)}`."
    # Without `name`, Python would add a guess of its own to the traceback.
    raise AttributeError(f"{label} has no `{name}`. {hint}", name="")
