"""A forest plot: an estimate and its interval on each line, and a panel for each metric."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.names import Description, describe
from survacc.charts.table import INTERVAL, MAX_PANELS, SETTINGS, Table, numbered

# More lines than usual are drawn only for a meta-analysis. Other estimates are then ranked.
USUAL_LINES, _MAX_LINES = 60, 200
_WIDTH, _LINE_HEIGHT, _LETTER_WIDTH = 240, 20, 6
_SHAPES = ("circle", "square", "triangle-up", "triangle-down", "cross", "diamond", "triangle-left")
_COUNTS = {"n": "Subjects", "n_events": "Events", "n_sites": "Sites"}


def chart(table: Table, reference: str | None) -> style.Chart:
    metrics = table.parts("metric")
    table.check_size(len(metrics), MAX_PANELS, "metrics", ["metric"])
    shared = [key for key in table.varying() if key not in ("metric", "method")]
    predictions = table.labels(table.rows.select("prediction").unique(maintain_order=True))
    colours = predictions if 1 < len(predictions) <= len(style.COLOURS) else []
    label = pl.Series(predictions).gather(numbered(table.rows, ["prediction"])[0])
    table = table.with_columns(colour=label)
    panels = []
    for own in table.parts("metric"):
        metric = describe(own.rows["metric"][0], reference, table.unit.name)
        keys = [key for key in shared if key not in SETTINGS or own.rows[key].count()]
        keys += own.varying(["method"])
        for part in own.parts("method") if own.rows.height > USUAL_LINES else [own]:
            panels.append(panel(part, keys, metric, colours, counts=not table.sample()))
    title = "Accuracy" if len(metrics) > 1 else describe(table.rows["metric"][0], reference).title
    return style.figure(panels, title, table.captions("estimate"), 1 if len(panels) < 4 else 2)


def panel(
    table: Table,
    keys: Sequence[str],
    metric: Description,
    predictions: Sequence[str] = (),
    counts: bool = False,
) -> alt.LayerChart:
    """The lines of one metric, labelled by `keys`. `predictions` are told apart by colour."""
    table.check_size(table.rows.height, _MAX_LINES, "lines", keys)
    rows = _lines(table, keys, is_coloured=bool(predictions))
    places = ["estimate", *INTERVAL, "apparent"]
    limits = style.extent(rows, places, metric.guide, kind=metric.scale)
    points = pl.col("estimate", "apparent")
    drawn = rows.select(
        pl.when(points.is_between(*limits)).then(points),
        pl.col(INTERVAL).clip(*limits),
        "drop",
        colour="colour" if predictions else pl.lit(""),
        is_diamond=pl.col("pooled").eq_missing("Pooled") & pl.col("conf_low").is_not_null(),
        runs_left=pl.min_horizontal(places) < limits[0],
        runs_right=pl.max_horizontal(places) > limits[1],
    )
    ticks: dict[str, Any] = {
        "grid": False,
        "tickCount": 5,
        "labelFlush": False,
        "labelSeparation": 8,
    }
    along = style.along(limits, metric.title, kind=metric.scale, padding=12, **ticks)
    x = alt.X("estimate:Q", **along)
    y = alt.Y("drop:Q", scale=None, axis=None)
    base = shaped = alt.Chart().encode(y=y, color=alt.value(table.palette[0]))
    if predictions:
        colours, shapes = (style.categories(predictions, each) for each in (table.palette, _SHAPES))
        base = base.encode(color=alt.Color("colour:N", scale=colours, legend=style.legend_below()))
        shaped = base.encode(shape=alt.Shape("colour:N", scale=shapes, legend=style.legend_below()))

    point: dict[str, Any] = {"filled": True, "size": 55, "opacity": 1}
    line = base.mark_rule(strokeWidth=1.6).encode(x="conf_low:Q", x2="conf_high:Q")
    diamond = base.mark_area(orient="vertical").encode(x=x, y2="under:Q", detail="line:N")
    apparent = base.mark_point(**style.OPEN_CIRCLE).encode(x="apparent:Q")
    parts = [
        (drawn.filter(~pl.col("is_diamond")), [line, shaped.mark_point(**point).encode(x=x)]),
        (_corners(drawn.filter("is_diamond")), [diamond]),
        (drawn.drop_nulls("apparent"), [apparent]),
    ]
    # An arrow shows that a line goes on beyond the axis.
    for side, edge in (("left", 4), ("right", _WIDTH - 4)):
        arrow = base.mark_point(x=edge, shape=f"triangle-{side}", **point)
        parts.append((drawn.filter(f"runs_{side}"), [arrow]))
    layers: list[Any] = style.guide(x=metric.guide)
    layers += [style.layer(own, *marks) for own, marks in parts if own.height]

    height = rows["drop"][-1] + _LINE_HEIGHT / 2
    return style.panel([*layers, *_written(rows, y, counts)], "", _WIDTH, height)


def _lines(table: Table, keys: Sequence[str], is_coloured: bool) -> pl.DataFrame:
    """The rows from top to bottom, each with its `label` and its `drop` from the top in pixels.

    A group's predictions stand together. A pooled estimate follows the rows that it pools, and its
    prediction interval has a line of its own.
    """
    rows, keys, outer = table.rows, [key for key in keys if key != "pooled"], []
    if (pooled := rows.drop_nulls("pooled")).height:
        outer = [key for key in keys if key != "prediction" and pooled[key].count()]
        new = pooled.drop_nulls("new_low").select(
            *keys, "^colour$", conf_low="new_low", conf_high="new_high"
        )
        new = new.with_columns(pooled=pl.lit("Prediction interval"))
        rows, keys = pl.concat([rows, new], how="diagonal"), [*keys, "pooled"]
    groups = [key for key in keys if key != "prediction"]
    order = numbered(rows, outer)[0], rows["pooled"].is_not_null(), numbered(rows, groups)[0]
    rows = rows.sort([pl.lit(each) for each in order], maintain_order=True)
    group = numbered(rows, groups)[0]
    line, distinct = numbered(rows, groups if is_coloured and groups else keys)
    labels = pl.Series(table.labels(distinct, named=True)).gather(line)
    gap = 0.5 if 1 < group.n_unique() < rows.height else 0
    return rows.with_columns(
        label=pl.when(line.is_first_distinct()).then(labels).otherwise(pl.lit("")),
        drop=(pl.int_range(pl.len()) + 0.5 + gap * group) * _LINE_HEIGHT,
    )


def _corners(rows: pl.DataFrame) -> pl.DataFrame:
    """Each estimate's diamond, as the top and the bottom of an area at three places."""
    drop, reach = pl.col("drop"), {"conf_low": 0, "estimate": 7, "conf_high": 0}
    return pl.concat(
        rows.select("colour", estimate=name, drop=drop - half, under=drop + half, line=drop)
        for name, half in reach.items()
    )


def _written(rows: pl.DataFrame, y: alt.Y, counts: bool) -> list[alt.LayerChart]:
    """The labels on the left of the lines, and columns of numbers on their right."""
    columns = {"Estimate": [_estimate(*row) for row in rows["estimate", *INTERVAL].rows()]}
    for name, title in {"apparent": "Apparent", **(_COUNTS if counts else {})}.items():
        write = style.number if name == "apparent" else "{:,.0f}".format
        if rows[name].count():
            columns[title] = ["" if value is None else write(value) for value in rows[name]]
    marks = [style.text(x=-8, align="right", limit=320).encode(y=y, text="label:N")]
    right, headings = _WIDTH, []
    for title, texts in columns.items():
        right += 12 + _LETTER_WIDTH * max(map(len, [title, *texts]))
        marks.append(style.text(x=right, align="right").encode(y=y, text=f"{title}:N"))
        headings.append(style.remark(title, right, -6, "right", fontWeight="bold"))
    table = style.layer(rows["drop", "label"].hstack(pl.DataFrame(columns)), *marks)
    return [table, *headings] if len(columns) > 1 else [table]


def _estimate(value: float | None, low: float | None, high: float | None) -> str:
    parts = [] if value is None else [style.number(value)]
    if low is not None and high is not None:
        parts.append(f"({style.number(low)}, {style.number(high)})")
    return " ".join(parts) or "undefined"
