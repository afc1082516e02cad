"""What metrics and methods are called on a chart, and how each metric's axis is drawn."""

from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    guide: float | None = None  # the value that estimates are judged against
    scale: str = "linear"


_METRICS = {
    "auc": Metric("AUC", 0.5),
    "incident_auc": Metric("Incident/dynamic AUC", 0.5),
    "concordance": Metric("Concordance", 0.5),
    "scaled_brier_score": Metric("Scaled Brier score", 0),
    "scaled_absolute_error": Metric("Scaled absolute error", 0),
    "scaled_log_loss": Metric("Scaled log loss", 0),
    "observed_expected": Metric("Observed / expected", 1, "log"),
    "observed": Metric("Observed risk"),
    "expected": Metric("Expected risk"),
    "slope": Metric("Calibration slope", 1),
    "intercept": Metric("Calibration intercept", 0),
    "ici": Metric("ICI", 0),
    "e50": Metric("E50", 0),
    "e90": Metric("E90", 0),
    "emax": Metric("Emax", 0),
    "miscalibration": Metric("Miscalibration", 0),
    "d_calibration": Metric("Share of subjects"),
    "net_benefit": Metric("Net benefit", 0),
}
_METHODS = {
    "ipcw": "censoring weights",
    "model": "model-based weights",
    "imputed": "imputed outcomes",
    "harrell": "Harrell",
    "uno": "Uno",
    "antolini": "Antolini",
    "gonen_heller": "Gönen-Heller",
    "nonparametric": "non-parametric",
    "semiparametric": "semi-parametric",
    "kaplan_meier": "Kaplan-Meier",
    "aalen_johansen": "Aalen-Johansen",
    "cox": "Cox regression",
    "pseudo": "pseudo-values",
    "hinge": "hinge loss",
}


def describe(metric: str, reference: str | None = None) -> Metric:
    """With a `reference`, the metric's difference from that prediction.

    A metric that is not listed has its own name as its title, as in "Brier score".
    """
    words = str(metric).replace("_", " ")
    known = _METRICS.get(metric, Metric(words[:1].upper() + words[1:]))
    return known if reference is None else Metric(f"{known.title} minus that of {reference}", 0)


def method_name(method: str) -> str:
    return _METHODS.get(method, method.replace("_", " "))
