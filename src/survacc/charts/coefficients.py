"""A forest plot of a model's coefficients: for a Cox model, of its hazard ratios."""

from dataclasses import replace

import polars as pl

from survacc.charts import forest, style
from survacc.charts.metrics import Metric
from survacc.charts.table import INTERVAL, Table
from survacc.errors import InputError


def chart(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    table = Table.read(frame, "term", "term", ("estimate", *INTERVAL), unit)
    if table.rows.height > forest.MAX_LINES:
        raise InputError(
            f"There are {table.rows.height:,} coefficients, and a chart holds at most "
            f"{forest.MAX_LINES}. Filter by 'term' before plotting."
        )
    keys = [*table.varying(), "term"]
    caption, table = table.caption(), replace(table, names={**table.names, "term": "term"})
    if "hazard_ratio" not in frame.collect_schema():
        lines = forest.panel(table, keys, Metric("Estimate", 0), [])
        return style.figure([lines], "Coefficients", [caption])
    logs = pl.col("estimate", *INTERVAL)
    # Beyond this, a ratio is 0 or infinite as a float, and has no place on a log axis.
    ratios = table.with_rows(table.rows.with_columns(pl.when(logs.abs() < 700).then(logs.exp())))
    lines = forest.panel(ratios, keys, Metric("Hazard ratio", 1), [], type="log")
    return style.figure([lines], "Hazard ratios", [caption])
