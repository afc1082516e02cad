"""What metrics and methods are called on a chart, and how each metric's axis is drawn."""

from typing import NamedTuple

from survacc.inference.estimate import MEASURES


class Metric(NamedTuple):
    title: str
    guide: float | None = None  # the value that estimates are judged against
    scale: str = "linear"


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

    An unknown metric has its own name as its title.
    """
    words = str(metric).replace("_", " ")
    known = Metric(words[:1].upper() + words[1:])
    if (measure := MEASURES.get(metric)) is not None:
        known = Metric(measure.title, measure.guide, "log" if measure.scale == "log" else "linear")
    return known if reference is None else Metric(f"{known.title} minus that of {reference}", 0)


def method_name(method: str) -> str:
    return _METHODS.get(method, method.replace("_", " "))
