"""Observed against predicted risk, as a curve or in groups, over a histogram of the predictions."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.table import INTERVAL, Table

SUMMARIES = {"observed_expected": "O/E", "slope": "Slope", "ici": "ICI"}
_HISTOGRAM_HEIGHT, _BINS = 50, 40
_OUTLINE = alt.OverlayMarkDef(strokeWidth=1, opacity=1)
_is_group = pl.col("metric") == "calibration_groups"
_is_empty = pl.col("y").is_null() & (pl.col("share") == 0)


def chart(table: Table, reference: str | None) -> style.Chart:
    # A curve and its groups share a panel, even though their methods differ.
    if table.varying(["metric"]):
        has_methods = any(part.varying(["method"]) for part in table.parts("metric"))
        table = table.without("metric", *([] if has_methods else ["method"]))
    curves = Curves.of(_without_notes_on_ends(table), "risk", "estimate", INTERVAL, apart=True)
    # The band may run off the top: it is widest at the few highest predictions.
    top = style.extent(curves.rows.remove(_is_empty), ["x", "y"], 0)[1]
    limits = (0.0, min(1.0, float(np.ceil(10.2 * top) / 10)) if top > 0.1 else 1.05 * top)
    x = alt.X("x:Q", **style.along(limits, None))
    y = alt.Y("y:Q", **style.along(limits, "Observed risk"))
    smooth = curves.rows.filter(~_is_group)

    def layers(lines: pl.DataFrame, whole: pl.DataFrame) -> list[Any]:
        drawn: list[Any] = style.guide(x=0, y=0, x2=limits[1], y2=limits[1])
        if lines.height:
            drawn.append(curves.draw(lines, x, y, points=curves.has_few_points(smooth)))
        if (groups := whole.filter(_is_group)).height:
            drawn.append(curves.points(groups, x, y))
        printed = [
            f"{title} {style.number(values[0])}"
            for name, title in SUMMARIES.items()
            if len(values := whole[name].drop_nulls().unique()) == 1
        ]
        return drawn + [style.remark(words, 8, 12 + 14 * k) for k, words in enumerate(printed)]

    above = curves.panels(layers, curves.thinned(limits, smooth), curves.rows, size=style.SQUARE)
    below = _histograms(curves, limits)
    panels = [alt.VConcatChart(vconcat=[*two], spacing=8) for two in zip(above, below, strict=True)]
    return curves.figure("Calibration", panels)


def _without_notes_on_ends(table: Table) -> Table:
    """That a curve stops where its predictions do needs no note: the histogram shows it."""
    keys = list({*table.names, "metric"})
    is_drawn = pl.col("estimate").is_not_null().any().over(keys)
    return table.with_columns(note=pl.when(_is_group | ~is_drawn).then("note"))


def _histograms(curves: Curves, limits: style.Range) -> list[alt.LayerChart]:
    """Where the predictions lie, from a curve's points if there are any, or else from groups."""
    rows = curves.rows.filter(~_is_group | _is_group.all().over("curve"))
    shares = rows.select("curve", "x", "share")
    if not (is_discrete := curves.has_few_points(rows)):
        shares = pl.concat(_binned(own, limits) for own in shares.partition_by("curve"))
    heights = style.extent(shares, ["share"], 0)
    up = style.along(heights, "Subjects", format=".0%", tickCount=2, grid=False)
    x = alt.X("x:Q", **style.along(limits, "Predicted risk"))
    base = curves.base(x, alt.Y("share:Q", stack=None, **up)).encode(detail="curve:N")
    if is_discrete:
        bars = base.mark_rule(strokeWidth=4, opacity=0.7).encode(y2=alt.datum(0))
    else:
        bars = base.mark_area(interpolate="step-after", opacity=0.2, order=False, line=_OUTLINE)
    size = curves.size(style.SQUARE)[0], _HISTOGRAM_HEIGHT
    return [style.panel([style.layer(own, bars)], "", *size) for own in curves.split(shares)]


def _binned(curve: pl.DataFrame, limits: style.Range) -> pl.DataFrame:
    """Equal bins. Each point's share is divided evenly among the risks that are nearest to it."""
    risk, share = curve["x"].to_numpy(), curve["share"].fill_null(0).to_numpy()
    borders = np.concatenate([risk[:1], (risk[1:] + risk[:-1]) / 2, risk[-1:]])
    edges = np.linspace(*limits, _BINS + 1)
    below = np.interp(edges, borders, np.append(0, share.cumsum()))
    below[0] = 0
    bins = pl.DataFrame({"x": edges, "share": np.diff(below, append=below[-1])})
    return bins.with_columns(curve=pl.lit(curve["curve"].head(1)).first())
