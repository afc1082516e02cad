"""The share of subjects in each bin of predicted survival, against the equal shares expected."""

from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.names import describe
from survacc.charts.table import INTERVAL, Table


def chart(table: Table, reference: str | None) -> style.Chart:
    curves = Curves.of(table, "bin", "estimate", INTERVAL, apart=True)
    # A bin's width is also the share that is expected in it.
    width = (pl.col("x") - pl.col("x").shift(fill_value=0)).min().over("curve")
    rows = curves.rows.with_columns(
        x=pl.col("x") - width / 2, guide=width if reference is None else 0
    )
    heights = style.extent(rows, ["y", "low", "high", "guide"], 0)
    x = alt.X("x:Q", **style.along((0, 1), "Predicted survival at the subject's own time"))
    y = alt.Y("y:Q", **style.along(heights, describe("d_calibration", reference).title, nice=True))

    def layers(own: pl.DataFrame) -> list[Any]:
        drawn: list[Any] = [
            *style.guide(y=own.select(pl.first("guide")).item()),
            curves.points(own, x, y),
        ]
        p = own["p_value"].unique()
        if reference is None and p.count() == len(p) == 1:
            value = "< 0.001" if p[0] < 0.001 else f"= {p[0]:.3f}"
            words = f"Pearson's test: p {value}"
            drawn.append(style.remark(words, 6, curves.size()[1] - 9, opacity=0.7))
        return drawn

    return curves.figure("D-calibration", curves.panels(layers, rows))
