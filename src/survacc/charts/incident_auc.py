"""The incident/dynamic AUC over time: raw values as points, and the others as lines."""

from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.names import describe
from survacc.charts.table import INTERVAL, Table
from survacc.charts.thinning import thin_points


def chart(table: Table, reference: str | None) -> style.Chart:
    curves = Curves.of(table, "time", "estimate", INTERVAL)
    metric, limits = describe("incident_auc", reference), curves.span(0)
    is_raw = pl.col("method") == "nonparametric"
    raw = curves.rows.filter(is_raw).select("curve", "x", "y").drop_nulls()
    lines = curves.thinned(limits, curves.rows.filter(~is_raw))
    heights = style.extent(lines, ["y", "low", "high"], metric.guide)
    heights = style.extent(raw, ["y"], *heights, 1 if reference is None else None)
    x = alt.X("x:Q", **style.along(limits, table.with_unit("Time")))
    y = alt.Y("y:Q", **style.along(heights, metric.title, padding=8))
    dots = curves.base(x, y).mark_circle(size=18).encode(opacity=alt.Opacity("shade:Q", scale=None))

    def layers(own: pl.DataFrame, points: pl.DataFrame) -> list[Any]:
        cloud = [style.layer(points, dots)] if points.height else []
        drawn = curves.draw(own, x, y, points=curves.has_few_points())
        return [*style.guide(y=metric.guide), *cloud, drawn]

    panels = curves.panels(layers, lines, thin_points(raw, limits, heights))
    return curves.figure(metric.title, panels)
