"""A metric along an axis: the horizon, the landmark, a `by` column, or the groups' ranks."""

import re
from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.names import describe
from survacc.charts.table import INTERVAL, Table
from survacc.charts.units import TIMES, in_unit

# Numbers under such a name only tell groups apart, so a line through them would mean nothing.
_IDENTIFIER = re.compile(
    r"(?i:(\b|_)(site|cent(re|er)|clinic|hospital|ward|study|trial|cohort|region|country|arm|group"
    r"|cluster|stratum|fold|repeat|imputation|seed|model|id|code)[ _]?(id|no|number)?"
    r"|(?-i:[a-z]I[Dd]))$"
)
_FEWEST_NUMBERS, _DAY_IN_MS = 5, 86_400_000


def axis_of(table: Table) -> str | None:
    """Of the keys that lines can run along, the one with the most values."""
    keys, rows = table.varying(), table.rows

    def is_axis(key: str) -> bool:
        values = rows[key]
        if values.dtype.is_numeric():
            is_amount = not _IDENTIFIER.search(table.names[key])
            if key not in TIMES and not (is_amount and values.n_unique() >= _FEWEST_NUMBERS):
                return False
        elif values.dtype not in (pl.Date, pl.Datetime, pl.Duration):
            return False
        others = [other for other in keys if other != key]
        has_lines = not others or rows.select(others).n_unique() < rows.height
        # A null key has no place on an axis, and neither have two keys that round to one float.
        places = values.unique().cast(pl.Float64)
        return has_lines and places.filter(places.is_finite()).n_unique() == len(places)

    return max(filter(is_axis, reversed(keys)), key=lambda key: rows[key].n_unique(), default=None)


def chart(table: Table, axis: str, reference: str | None) -> style.Chart:
    name, values = table.names[axis], table.rows[axis]
    title = table.with_unit(name.capitalize()) if axis in TIMES else name
    options: dict[str, Any] = {}
    if values.dtype == pl.Duration:
        times, unit = in_unit(values.to_frame("time"), None)
        values, title = times["time"], f"{name} ({unit.name})"
    elif values.dtype.is_temporal():
        values = values.dt.replace_time_zone(None) if values.dtype == pl.Datetime else values
        values = values.dt.epoch("ms")
        days = (values - values.min()).sort()[-1] / _DAY_IN_MS
        form = "%b %Y" if days > 150 else "%-d %b %Y" if days > 5 else "%-d %b %H:%M"
        options = {"kind": "utc", "format": form, "labelFlush": False, "labelSeparation": 6}
    elif values.dtype.is_integer():
        options = {"format": "d", "tickMinStep": 1}
    table = table.with_columns(values.cast(pl.Float64).alias(axis))
    curves = _curves(table, axis, reference)
    field = "x:T" if "kind" in options else "x:Q"
    x = alt.X(field, **style.along(curves.span(), title, padding=10, **options))
    return _figure(curves, x, f"by {name}", reference, table.unit.name, bars=False)


def ranked(table: Table, reference: str | None) -> style.Chart:
    """Estimates from the lowest to the highest, across the key that has the most values.

    Whatever else differs, such as the method or the sample, has a line of its own.
    """
    rows = table.rows
    keys = [key for key in table.varying() if key not in ("metric", "method")]
    widest = max(keys, key=lambda key: rows[key].n_unique())
    # A site's name and its number are the same key.
    same = [key for key in keys if rows.n_unique([*{key, widest}]) == rows[key].n_unique()]
    apart = [key for key in table.varying() if key not in same]
    estimate = pl.col("estimate")
    rank = (estimate.rank("ordinal") - 0.5) / estimate.count()
    table = table.with_columns(rank=(rank.over(apart) if apart else rank).fill_null(1))
    curves = _curves(table.without(*same), "rank", reference)
    name = table.names[widest]
    x = alt.X("x:Q", **style.along((0, 1), f"Percentile, by {name}", format="%"))
    return _figure(curves, x, "in order of size", reference, table.unit.name, bars=True)


def _curves(table: Table, axis: str, reference: str | None) -> Curves:
    """A ratio of 0 has no place on a log axis, so it leaves a gap."""
    metrics = table.rows["metric"].unique()
    ratios = [name for name in metrics if describe(name, reference).scale == "log"]
    is_ratio = pl.col("metric").is_in(ratios)
    is_zero = is_ratio & (pl.col("estimate") <= 0)
    table = table.with_columns(
        pl.when(is_zero).then(None).otherwise(pl.col("estimate", "conf_high")).name.keep(),
        conf_low=pl.when(is_ratio & (pl.col("conf_low") <= 0)).then(None).otherwise("conf_low"),
        note=pl.when(is_zero).then(pl.lit("a ratio of 0")).otherwise("note"),
    )
    return Curves.of(table, axis, "estimate", INTERVAL)


def _figure(
    curves: Curves, x: alt.X, how: str, reference: str | None, unit: str | None, bars: bool
) -> style.Chart:
    shown = ["y", "apparent"] if curves.is_crowded else ["y", "apparent", "low", "high"]
    thinned = curves.thinned(curves.span())

    def layers(rows: pl.DataFrame, whole: pl.DataFrame) -> list[Any]:
        name = whole["metric"][0]
        metric, alike = describe(name, reference, unit), curves.rows.filter(metric=pl.lit(name))
        heights = style.extent(alike, shown, metric.guide or 0, kind=metric.scale)
        y = alt.Y("y:Q", **style.along(heights, metric.title, kind=metric.scale, padding=12))
        drawn = [curves.draw(rows, x, y, points=curves.has_few_points(), bars=bars)]
        if (apparent := whole.select("x", "label", y="apparent").drop_nulls()).height:
            mark = curves.base(x, y).mark_point(**style.OPEN_CIRCLE)
            drawn.append(style.layer(apparent, mark))
        return [*drawn, *style.guide(y=metric.guide)]

    metrics = curves.rows["metric"].unique()
    subject = "Accuracy" if len(metrics) > 1 else describe(metrics[0], reference).title
    return curves.figure(f"{subject}, {how}", curves.panels(layers, thinned, curves.rows))
