"""A forest plot of a model's coefficients: for a Cox model, of its hazard ratios."""

import re
from dataclasses import replace

import polars as pl

from survacc.charts import forest, style
from survacc.charts.names import Description
from survacc.charts.table import BESIDE, INTERVAL, Table
from survacc.models.coefficients import SUBDISTRIBUTION

_is_spline = pl.col("term").cast(pl.String).str.contains(r"(^|[:(])(bs|cr|cc|te)\(")
_QUOTED = re.compile(r"""(?<![^:(])Q\((?:"([^"]*)"|'([^']*)')\)(?![^:\[),])""")
_CATEGORY = re.compile(r"""(?<![^:])C\((\w+|Q\("[^"]*"\)|Q\('[^']*'\))(?:,[^:]*?)?\)(?=\[T\.)""")
# A level may hold brackets itself, as the bin `(50, 65]` does.
_LEVEL = re.compile(r"\[T\.(.*?)\](?![^:])")


def chart(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    table = Table.read(frame, "term", "term", ("estimate", *INTERVAL, *BESIDE), unit)
    keys, captions = [*table.varying(), "term"], table.captions("estimate")
    table = replace(table, names={**table.names, "term": "term"})
    metric, title = Description("Estimate", 0), "Coefficients"
    splines, others = table.rows.filter(_is_spline), table.rows.remove(_is_spline)
    if "hazard_ratio" in frame.collect_schema() and others.height:
        ratios = pl.col("estimate", *INTERVAL, *BESIDE).exp()
        table = replace(table, rows=others.with_columns(ratios))
        is_fine_gray = others["note"].str.contains(SUBDISTRIBUTION).fill_null(False).all()
        ratio = SUBDISTRIBUTION.capitalize() if is_fine_gray else "Hazard ratio"
        metric, title = Description(ratio, 1, "log"), f"{ratio}s"
        if splines.height:
            terms = splines["term"].cast(pl.String).str.replace_all(r"\[\d+\]", "")
            listed = ", ".join(terms.unique(maintain_order=True))
            captions.append(f"Not drawn, as a spline has no single hazard ratio: {listed}")
    labels = {term: _label(term) for term in table.rows["term"].cast(pl.String).drop_nulls()}
    if len(set(labels.values())) == len(labels):  # or else two terms would share a line
        table = table.with_columns(pl.col("term").cast(pl.String).replace(labels))
    return style.figure([forest.panel(table, keys, metric)], title, captions)


def _label(term: str) -> str:
    """A term without the formula's coding: `C(Q("T stage"))[T.2]` is `T stage (2)`."""
    term = _QUOTED.sub(r"\1\2", _CATEGORY.sub(r"\1", term))
    return _LEVEL.sub(lambda x: f" {x[1]}" if x[1].startswith(("(", "[")) else f" ({x[1]})", term)
