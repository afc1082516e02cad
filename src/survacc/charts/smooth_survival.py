"""A smoothed survival curve beside its density."""

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.table import Table


def chart(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    table = Table.read(frame, "time", "time", ("survival", "density"), unit)
    curves = Curves.of(table, "time", "survival")
    limits = curves.span()
    x = alt.X("x:Q", **style.along(limits, table.with_unit("Time")))
    density = curves.rows.with_columns(y=pl.col("density") * table.unit.size)
    per = "" if table.unit.name is None else f" (per {table.unit.name.removesuffix('s')})"
    panels = []
    for rows, title, top in (
        (curves.rows, "Survival probability", 1.0),
        (density, f"Density of the event time{per}", None),
    ):
        y = alt.Y("y:Q", **style.along(style.extent(rows, ["y"], 0, top), title, nice=True))
        [drawn] = curves.split(curves.thinned(limits, rows))
        lines = curves.draw(drawn, x, y, points=curves.has_few_points())
        panels.append(style.panel([lines], "", 300, 220))
    return curves.figure("Smoothed survival", panels)
