"""A forest plot: an estimate and its interval on each line, and a panel for each metric."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from survacc.charts import ranked, style
from survacc.charts.curves import MAX_PANELS
from survacc.charts.metrics import Metric, describe
from survacc.charts.table import INTERVAL, Table, numbered
from survacc.errors import InputError

MAX_LINES = 60
_WIDTH, _LINE_HEIGHT = 260, 20
_SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "triangle-left")


def chart(table: Table, reference: str | None) -> style.Chart:
    parts = table.rows.partition_by("metric", maintain_order=True)
    if len(parts) > MAX_PANELS:
        raise InputError(f"A chart holds at most {MAX_PANELS} metrics. Filter by 'metric' first.")
    predictions = table.rows["prediction"].unique(maintain_order=True).to_list()
    predictions = predictions if 1 < len(predictions) <= len(style.COLOURS) else []
    panels = []
    for rows in parts:
        own, metric = table.with_rows(rows), describe(rows["metric"][0], reference)
        if rows.height > MAX_LINES:
            panels.append(ranked.panel(own, metric, predictions))
            continue
        # One metric's method says nothing where it is the only one.
        keys = [key for key in table.varying() if key not in ("metric", "method")]
        keys += own.varying(["method"])
        panels.append(panel(own, keys, metric, predictions))
    title = "Accuracy" if len(parts) > 1 else metric.title
    columns = 1 if len(parts) < 4 else 2
    return style.figure(panels, title, [table.caption(), *table.gaps("estimate")], columns)


def panel(
    table: Table, keys: Sequence[str], metric: Metric, predictions: Sequence[str], **scale: Any
) -> alt.LayerChart:
    """The lines of one metric, labelled by `keys`. A group's predictions stand together."""
    groups = [key for key in keys if key != "prediction"]
    rows = table.rows.with_columns(group=numbered(table.rows, groups)[0])
    rows = rows.sort("group", maintain_order=True)
    named = groups if predictions and groups else keys
    line, distinct = numbered(rows, named)
    labels = pl.Series(table.labels(distinct, named=True) or [""]).gather(line)
    gap = 0.5 if 1 < rows["group"].n_unique() < rows.height else 0
    drawn = rows.select(
        *INTERVAL,
        "estimate",
        prediction=pl.col("prediction") if predictions else pl.lit(""),
        label=pl.when(line.is_first_distinct()).then(labels).otherwise(pl.lit("")),
        text=pl.Series(_texts(rows)),
        drop=(pl.int_range(pl.len()) + 0.5 + gap * pl.col("group")) * _LINE_HEIGHT,
    )
    limits = style.extent(drawn, ["estimate", *INTERVAL], metric.guide)
    x_axis = style.axis(
        metric.title, grid=False, tickCount=5, labelFlush=False, labelOverlap="greedy"
    )
    x = alt.X("estimate:Q", scale=style.scale(limits, padding=12, **scale), axis=x_axis)
    base = alt.Chart().encode(y=alt.Y("drop:Q", scale=None, axis=None))
    colour = style.prediction_colours(predictions, table.palette)
    shape = {}
    if predictions:
        shapes = style.categories(predictions, _SHAPES)
        shape["shape"] = alt.Shape("prediction:N", scale=shapes, legend=style.legend_below())
    font: dict[str, Any] = {"fontSize": style.FONT_SIZE, "color": style.INK}
    marks = [
        base.mark_rule(strokeWidth=1.6).encode(x="conf_low:Q", x2="conf_high:Q", **colour),
        base.mark_point(filled=True, size=55, opacity=1).encode(x=x, **colour, **shape),
        base.mark_text(x=-8, align="right", limit=320, **font).encode(text="label:N"),
        base.mark_text(x=_WIDTH + 10, align="left", **font).encode(text="text:N"),
    ]
    guides = [] if metric.guide is None else [style.guide(x=metric.guide)]
    layers = [*guides, alt.LayerChart(layer=marks, data=style.data(drawn))]
    return style.panel(layers, width=_WIDTH, height=drawn["drop"][-1] + _LINE_HEIGHT / 2)


def _texts(rows: pl.DataFrame) -> list[str]:
    def number(value: float) -> str:
        text = f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1000 else f"{value:.2g}"
        return text.replace("-", "\N{MINUS SIGN}")

    texts = []
    for value, low, high in rows.select("estimate", *INTERVAL).iter_rows():
        interval = "" if low is None or high is None else f" ({number(low)}, {number(high)})"
        texts.append("undefined" if value is None else number(value) + interval)
    return texts
