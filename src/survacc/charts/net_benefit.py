"""Decision curves, beside those of treating all and treating none."""

from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.names import describe
from survacc.charts.table import INTERVAL, Table

_POLICIES = {"treat all": "#999999", "treat none": style.INK}
_is_policy = pl.col("prediction").is_in(list(_POLICIES))


def at_stake(table: Table) -> Table:
    """The rows at the thresholds where the choice of a model matters, with a margin.

    Below them every model does as well as treating all, and above them little better than treating
    none. A narrow range was the user's choice, and is cut only where no model treats anyone.
    """
    threshold, benefit, best = pl.col("threshold"), pl.col("estimate"), pl.col("best")
    of_models = benefit.filter(~_is_policy)
    of_all = benefit.filter(pl.col("prediction") == "treat all").first()
    groups = [key for key in table.names if key != "prediction"]
    points = table.rows.group_by(*groups, threshold).agg(
        best=benefit.max(), gain=(of_models - of_all).abs().max(), treats=(of_models != 0).any()
    )
    low, high = style.extent(points, ["threshold"])
    start, end = pl.lit(low), threshold.filter("treats").max()
    if high - low > 0.9:
        start = threshold.filter(pl.col("gain") > 0.01 * best.max()).min()
        end = threshold.filter(best < 0.1 * best.max()).min()
    ends = points.group_by(groups).agg(start=start.fill_null(low), end=end.fill_null(high))
    first, last = style.extent(ends, ["start", "end"])
    kept = table.rows.filter(threshold.is_between(first - 0.1, 1.25 * last))
    return replace(table, rows=kept) if kept["threshold"].n_unique() > 1 else table


def chart(table: Table, reference: str | None) -> style.Chart:
    table = table.with_columns(pl.when(~_is_policy).then(pl.col(INTERVAL)))
    curves = replace(Curves.of(table, "threshold", "estimate", INTERVAL), fixed_colours=_POLICIES)
    # Treating all falls without bound, and only what lies near or above zero bears on a decision.
    top = style.extent(curves.rows, ["y", "high"], 0.001)[1]
    heights = -0.15 * top, 1.05 * top
    if reference is not None:
        heights = style.extent(curves.rows.filter(~_is_policy), ["y", "low", "high"], 0)
    x = alt.X("x:Q", **style.along(curves.span(), "Risk threshold"))
    y = alt.Y("y:Q", **style.along(heights, describe("net_benefit", reference).title))

    def layers(rows: pl.DataFrame) -> list[Any]:
        return [curves.draw(rows, x, y), *style.guide(y=None if reference is None else 0)]

    return curves.figure("Decision curve", curves.panels(layers, curves.thinned(curves.span())))
