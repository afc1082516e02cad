"""The chart that suits a result."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import polars as pl

from survacc.api.glossary import documented
from survacc.data.columns import check_choice, quoted
from survacc.data.selection import check_frame
from survacc.errors import InputError

if TYPE_CHECKING:
    from survacc.charts.style import Chart

# Each result's first column after those of `by`, and others that follow it in any order.
_SIGNATURES = {
    "life table": ("time", "n_at_risk", "n_events", "n_censored", "survival"),
    "smooth survival": ("time", "survival", "density"),
    "roc": ("prediction", "threshold", "sensitivity", "specificity"),
    "pairs": ("prediction", "case", "control", "kind", "pair_weight", "concordant"),
    "components": ("prediction", "kind", "pair_weight", "auc"),
    "estimates": ("prediction", "metric", "estimate"),
    "coefficients": ("term", "estimate"),
}


@documented
def plot(
    frame: pl.DataFrame | pl.LazyFrame, *, unit: str | None = None, difference: bool = False
) -> "Chart":
    """The Altair chart that suits a result, which is recognised by its columns.

    Results may first be filtered, or stacked with `pl.concat`. A LazyFrame is collected. Long
    curves are thinned to what the chart's pixels can show.

    Parameters
    ----------
    frame
        A result of any verb, or a model's `coefficients`.
    unit
        What times are measured in, such as `"years"`, for the labels. Durations are converted to
        it, and it is then one of years, months, weeks, days, hours, minutes and seconds.
    difference
        Draw the paired differences that `reference=` added, in place of the estimates.

    Returns
    -------
    altair chart
        A notebook shows it; `.save("name.png")` writes it, also as SVG, PDF or HTML.

    Examples
    --------
    >>> df = survacc.simulate.weibull_cohort(200)
    >>> df.survacc.auc(risk="x1", horizon=[0.2, 0.3, 0.4]).survacc.plot().title.text
    'AUC, by horizon'
    """
    check_choice(difference, "difference", (False, True))
    if not isinstance(unit, str | None):
        raise InputError(f"`unit` must be a word such as 'years', got {unit!r}.")
    check_frame(frame)
    names = frame.collect_schema().names()
    kind = _recognise(names)
    if difference and (kind != "estimates" or "difference" not in names):
        raise InputError(
            "This result has no paired differences to draw. Compute a metric of several "
            "predictions with `reference=`, or leave out `difference=True`."
        )
    if find_spec("altair") is None:
        raise ModuleNotFoundError(
            "Plots need Altair, which survacc installs only on request: "
            "`pip install 'survacc[plot]'`, or `pip install altair vl-convert-python`.",
            name="altair",
        )
    from survacc.charts import coefficients, estimates, pair_kinds, roc, smooth_survival, survival

    if kind == "estimates":
        return estimates.chart(frame, unit, difference)
    return {
        "life table": survival.chart,
        "smooth survival": smooth_survival.chart,
        "roc": roc.chart,
        "pairs": pair_kinds.of_pairs,
        "components": pair_kinds.of_components,
        "coefficients": coefficients.chart,
    }[kind](frame, unit)


def _recognise(names: list[str]) -> str:
    """Search from the right, since the `by` columns on the left may have any names."""
    for k in reversed(range(len(names))):
        for kind, (first, *others) in _SIGNATURES.items():
            if names[k] == first and set(others) <= set(names[k:]):
                return kind
    shown = quoted(names, 8)
    raise InputError(
        f"`plot` draws the result of a verb, and these columns are not one: {shown or 'none'}. "
        "Compute a result first, as in `.survacc.risk_sets().survacc.plot()` or "
        "`.survacc.auc(...).survacc.plot()`, and keep its columns and their order."
    )
