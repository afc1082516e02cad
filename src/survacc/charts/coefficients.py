"""A forest plot of a model's coefficients: for a Cox model, of its hazard ratios."""

from dataclasses import replace

import polars as pl

from survacc.charts import forest, style
from survacc.charts.names import Metric
from survacc.charts.table import BESIDE, INTERVAL, Table

_is_spline = pl.col("term").cast(pl.String).str.contains(r"(^|[:(])(bs|cr|cc|te)\(")


def chart(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    table = Table.read(frame, "term", "term", ("estimate", *INTERVAL, *BESIDE), unit)
    keys, captions = [*table.varying(), "term"], table.captions("estimate")
    table = replace(table, names={**table.names, "term": "term"})
    metric, title = Metric("Estimate", 0), "Coefficients"
    splines, others = table.rows.filter(_is_spline), table.rows.remove(_is_spline)
    if "hazard_ratio" in frame.collect_schema() and others.height:
        ratios = pl.col("estimate", *INTERVAL, *BESIDE).exp()
        table = replace(table, rows=others.with_columns(ratios))
        metric, title = Metric("Hazard ratio", 1, "log"), "Hazard ratios"
        if splines.height:
            terms = splines["term"].cast(pl.String).str.replace_all(r"\[\d+\]", "")
            listed = ", ".join(terms.unique(maintain_order=True))
            captions.append(f"Not drawn, as a spline has no single hazard ratio: {listed}")
    # The level `stage[T.late]` is written `stage (late)`.
    term = pl.col("term").cast(pl.String).str.replace_all(r"\[T\.([^\]]*)\]", " ($1)")
    table = table.with_columns(term)
    return style.figure([forest.panel(table, keys, metric)], title, captions)
