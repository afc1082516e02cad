"""The weight of each kind of pair behind an AUC, and the part of it that is ranked right."""

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.table import MAX_PANELS, SETTINGS, Table, numbered
from survacc.data.columns import column

_KINDS = {1: "case, control", 2: "censored, control", 3: "case, censored", 4: "censored, censored"}
_PARTS = {"ranked right": style.COLOURS[0], "ranked wrong": style.COLOURS[4]}
_WIDTH, _BAR = 240, 26


def of_pairs(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    """The pairs are summed as they stream past."""
    names = frame.collect_schema().names()
    start = names.index("prediction")
    keys = names[:start] + [name for name in SETTINGS if name in names[start:]]
    weight = pl.col("pair_weight")
    sums = (
        frame.lazy()
        .group_by(*map(column, keys), "kind", maintain_order=True)
        .agg(weight.sum(), auc=(weight * pl.col("concordant")).sum() / weight.sum())
    )
    return of_components(sums, unit)


def of_components(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    table = Table.read(frame, "prediction", "kind", ("pair_weight", "auc"), unit)
    panel, distinct = numbered(table.rows, table.varying())
    table.check_size(distinct.height, MAX_PANELS, "panels", table.varying())
    rows = table.rows.with_columns(panel=panel).drop_nulls("kind").sort("panel", "kind")
    share = (pl.col("pair_weight") / pl.col("pair_weight").sum().over("panel")).fill_nan(None)
    rows = rows.with_columns(end=share, right=share * pl.col("auc"))
    kinds = [_name(kind) for kind in rows["kind"].unique().sort()]
    titles = table.labels(distinct, named=True)
    panels = [
        _panel(rows.filter(pl.col("panel") == k), kinds, title) for k, title in enumerate(titles)
    ]
    captions = [*table.captions("auc"), "A tie counts as half right"]
    return style.figure(panels, "The pairs behind the AUC", captions, columns=2)


def _name(kind: int) -> str:
    return f"{kind}: {_KINDS[kind]}" if kind in _KINDS else str(kind)


def _panel(rows: pl.DataFrame, kinds: list[str], title: str) -> alt.LayerChart:
    rows = rows.select(
        "right",
        "end",
        kind=pl.Series([_name(kind) for kind in rows["kind"]], dtype=pl.String),
        text=pl.Series(["" if v is None else f"AUC {v:.3f}" for v in rows["auc"]], dtype=pl.String),
    )
    x = alt.X("end:Q", **style.along((0, 1), "Share of the pairs' weight", format="%"))
    y = alt.Y("kind:N", scale=alt.Scale(domain=kinds), axis=style.axis(None, grid=False))
    base = alt.Chart().encode(y=y)
    colours = style.categories([*_PARTS], [*_PARTS.values()])
    colour = alt.Color("part:N", scale=colours, legend=style.legend_below())
    right, wrong = (base.transform_calculate(part=repr(part)).mark_bar() for part in _PARTS)
    marks = [
        wrong.encode(x=x, color=colour),
        right.encode(x="right:Q", color=colour),
        style.text(align="left", dx=5).encode(x=x, y=y, text="text:N"),
    ]
    return style.panel([style.layer(rows, *marks)], title, _WIDTH, _BAR * max(len(kinds), 1))
