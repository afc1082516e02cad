"""What metrics and methods are called on a chart, and how each metric's axis is drawn."""

from typing import NamedTuple

import polars as pl

from survacc.inference.estimate import MEASURES


class Description(NamedTuple):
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
    "haider": "Haider",
    "interpolated": "curves joined by lines",
}
# The metrics that are measured in a unit of time, each with the power of that unit.
TIME_POWERS = {"absolute_time_error": 1, "squared_time_error": 2}
_INTEGRATED = "integrated_"
_ERRORS = ["brier_score", "absolute_error", "log_loss"]
_OF_A_WINDOW = ["auc", *_ERRORS, *(f"scaled_{name}" for name in _ERRORS)]


def with_integrals_named(rows: pl.DataFrame) -> pl.DataFrame:
    """In a result, only a null `horizon` shows that a metric was averaged over horizons."""
    if "metric" not in rows or "horizon" not in rows:
        return rows
    metric = pl.col("metric").cast(pl.String)
    is_integral = metric.is_in(_OF_A_WINDOW) & pl.col("horizon").is_null()
    return rows.with_columns(
        metric=pl.when(is_integral).then(_INTEGRATED + metric).otherwise(metric)
    )


def describe(metric: str, reference: str | None = None, unit: str | None = None) -> Description:
    """With a `reference`, the metric's difference from that prediction.

    An unknown metric has its own name as its title. An error of the time names its `unit`.
    """
    words = str(metric).replace("_", " ")
    known = Description(words[:1].upper() + words[1:])
    plain = str(metric).removeprefix(_INTEGRATED)
    if (measure := MEASURES.get(plain)) is not None:
        # An error of a time has its interval on the log scale too, but it is no ratio.
        is_ratio = measure.scale == "log" and measure.guide == 1
        title = measure.title if plain == metric else f"{measure.title}, integrated"
        known = Description(title, measure.guide, "log" if is_ratio else "linear")
    if reference is not None:
        known = Description(f"{known.title} minus that of {reference}", 0)
    if unit is not None and metric in TIME_POWERS:
        power = "\N{SUPERSCRIPT TWO}" if TIME_POWERS[metric] == 2 else ""
        known = known._replace(title=f"{known.title} ({unit}{power})")
    return known


def method_name(method: str) -> str:
    return _METHODS.get(method, method.replace("_", " "))
