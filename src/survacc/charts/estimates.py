"""Which chart suits the long table that metrics share."""

from dataclasses import replace

import polars as pl

from survacc.charts import (
    calibration,
    d_calibration,
    forest,
    incident_auc,
    net_benefit,
    style,
    trend,
)
from survacc.charts.names import TIME_POWERS, with_integrals_named
from survacc.charts.table import BESIDE, INTERVAL, Table
from survacc.errors import InputError

# The metrics that are curves, each with its axis.
_AXES = {
    "incident_auc": "time",
    "net_benefit": "threshold",
    "calibration_curve": "risk",
    "calibration_groups": "risk",
    "d_calibration": "bin",
}
_CHARTS = {
    "time": incident_auc.chart,
    "threshold": net_benefit.chart,
    "risk": calibration.chart,
    "bin": d_calibration.chart,
}
_VALUES = ("estimate", *INTERVAL)
_DIFFERENCES = ("difference", "difference_low", "difference_high")


def chart(frame: pl.DataFrame | pl.LazyFrame, unit: str | None, difference: bool) -> style.Chart:
    rows = with_integrals_named(frame.lazy().collect())
    metrics = rows["metric"].unique(maintain_order=True)
    curve = next((name for name in metrics if name in _AXES), "")
    axis = _AXES.get(curve)
    if any(_AXES.get(name) != axis for name in metrics):
        raise InputError(
            f"The metric {curve!r} is a curve with an axis of its own, and cannot share a chart "
            "with the others here. Filter by 'metric', and plot each part."
        )
    if axis and axis not in rows.columns[rows.columns.index("prediction") :]:
        raise InputError(f"The curve {curve!r} has lost its axis, the column {axis!r}. Keep it.")
    if difference and axis == "risk":
        raise InputError("Calibration curves are drawn against the diagonal, not as differences.")
    values = (*_VALUES, *_DIFFERENCES, *BESIDE, *calibration.SUMMARIES, "share", "p_value")
    table, reference = Table.read(rows, "prediction", axis, values, unit), None
    if axis in ("threshold", "bin") and not table.varying([axis]):
        table, axis = replace(table, names={**table.names, axis: axis}), None
    if axis == "threshold":
        table = net_benefit.at_stake(table)
    if difference:
        table, reference = _differences(table)
    if axis:
        return _CHARTS[axis](table, reference)
    power = pl.col("metric").replace_strict(TIME_POWERS, default=0)
    table = table.with_columns(pl.col(*_VALUES, *BESIDE) / table.unit.error_size**power)
    if "pooled" not in table.names:
        if axis := trend.axis_of(table):
            return trend.chart(table, axis, reference)
        sizes = table.rows.group_by(pl.selectors.by_name("metric", "method", require_all=False))
        if (sizes.len()["len"] > forest.USUAL_LINES).any():
            return trend.ranked(table, reference)
    return forest.chart(table, reference)


def _differences(table: Table) -> tuple[Table, str]:
    """The other predictions' differences in place of their estimates, and the reference's name."""
    is_reference = pl.col("difference").is_null().all() & pl.col("estimate").is_not_null().any()
    is_reference = is_reference.over("prediction")
    names = table.rows.filter(is_reference)["prediction"].unique()
    rows, reference, palette = table.rows, "the reference", list(table.palette)
    if len(names) == 1 and table.varying(["prediction"]):
        rows, reference = rows.filter(~is_reference), str(names[0])
        # The others keep the colours that they have beside the reference.
        place = table.rows["prediction"].unique(maintain_order=True).to_list().index(names[0])
        palette = palette[:place] + palette[place + 1 :] + palette[place : place + 1]
    swapped = dict(zip(_VALUES, _DIFFERENCES, strict=True))
    rows = rows.with_columns(**swapped, **dict.fromkeys(BESIDE, pl.lit(None, pl.Float64)))
    return replace(table, rows=rows, palette=palette), reference
