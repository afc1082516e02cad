"""ROC curves. A few chosen thresholds are drawn as points with their intervals."""

from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.table import Table

_RATES = [rate + end for rate in ("sensitivity", "specificity") for end in ("", "_low", "_high")]
_MAX_CROSSES = 10


def chart(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    table = Table.read(frame, "prediction", "threshold", _RATES, unit)
    table = table.with_columns(false_positive=1 - pl.col("specificity"))
    curves = Curves.of(table, "false_positive", "sensitivity")
    curves = replace(curves, rows=curves.rows.sort("curve", "x", "y"))
    x = alt.X("x:Q", **style.along((0, 1), "1 \N{MINUS SIGN} specificity"))
    y = alt.Y("y:Q", **style.along((0, 1), "Sensitivity"))

    # Both rates are uncertain at a threshold, so its intervals form a cross and not a band.
    is_sparse = curves.has_few_points(most=_MAX_CROSSES)
    crosses = (curves.rows if is_sparse and not curves.is_crowded else curves.rows.clear()).select(
        *("curve", "x", "y", "threshold"),
        low="sensitivity_low",
        high="sensitivity_high",
        left=1 - pl.col("specificity_high"),
        right=1 - pl.col("specificity_low"),
    )
    base = curves.base(x, y)
    label = base.mark_text(align="left", dx=5, dy=10, fontSize=style.FONT_SIZE - 1)
    marks = [
        base.mark_rule().encode(y="low:Q", y2="high:Q"),
        base.mark_rule().encode(x="left:Q", x2="right:Q"),
        label.encode(text=alt.Text("threshold:Q", format=".3~g")).transform_filter(
            alt.FieldValidPredicate(field="threshold", valid=True)
        ),
    ]

    def layers(rows: pl.DataFrame, own: pl.DataFrame) -> list[Any]:
        drawn = [*style.guide(x=0, y=0, x2=1, y2=1), curves.draw(rows, x, y, points=is_sparse)]
        return [*drawn, style.layer(own, *marks)] if own.height else drawn

    panels = curves.panels(layers, curves.thinned((0, 1)), crosses, size=style.SQUARE)
    return curves.figure("ROC curve", panels)
