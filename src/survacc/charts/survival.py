"""Kaplan-Meier or Aalen-Johansen curves, over the numbers at risk."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from survacc.charts import style
from survacc.charts.curves import Curves
from survacc.charts.table import INTERVAL, Table
from survacc.charts.thinning import with_corners

_COUNTS = ("n_at_risk", "n_events", "n_censored", "n_competing")
_INCIDENCE = ("incidence", "incidence_low", "incidence_high")
_MAX_CENSORING_MARKS, _MAX_TICKS, _LINE_HEIGHT = 250, 8, 16

_events = pl.col("n_events") + pl.col("n_competing").fill_null(0)
_remaining = pl.col("n_at_risk") - _events - pl.col("n_censored")
_continues = pl.col("curve") == pl.col("curve").shift()
_step = 1 - _events / pl.col("n_at_risk")


def chart(frame: pl.DataFrame | pl.LazyFrame, unit: str | None) -> style.Chart:
    table = Table.read(frame, "time", "time", ("survival", *INTERVAL, *_COUNTS, *_INCIDENCE), unit)
    has_cause = table.rows["n_competing"].is_not_null().any()
    value, *band = _INCIDENCE if has_cause else ("survival", *INTERVAL)
    curves = Curves.of(table, "time", value, band)
    rows = curves.rows
    has_every_step = _has_every_step(rows)
    has_entries = has_every_step and _has_entries(rows)
    origins = _origins(rows, None if has_entries else 0.0, float(not has_cause))
    starts_late = has_entries or (has_every_step and origins.height < curves.members.height)
    limits = curves.span() if starts_late else curves.span(0)
    drawn = curves.thinned(limits)
    steps = has_every_step and "position" not in drawn
    if has_every_step:
        drawn = pl.concat([origins, drawn], how="diagonal").sort("curve", maintain_order=True)
        drawn = drawn if steps else with_corners(drawn, limits, style.WIDTH)
    ticks = (
        style.round_ticks(*limits, _MAX_TICKS) if has_every_step else _listed_times(rows, limits[1])
    )
    title = "Cumulative incidence" if has_cause else "Survival probability"
    top = min(1.0, 1.05 * style.extent(drawn, ["y", "high"], 0.01)[1]) if has_cause else 1.0
    labels: dict[str, Any] = {"values": ticks, "tickCount": len(ticks) + 1, "format": ",.12~g"}
    x = alt.X("x:Q", **style.along(limits, table.with_unit("Time"), labelFlush=False, **labels))
    y = alt.Y("y:Q", **style.along((0, top), title, nice=True))

    censored = rows.select("curve", "x", "y").filter(rows["n_censored"] > 0)
    if not has_every_step or censored.height > _MAX_CENSORING_MARKS or curves.is_crowded:
        censored = censored.clear()
    at_risk = _at_risk(rows, ticks, has_every_step)
    # A table does not say when people entered, so between its rows their number is unknown.
    at_risk_title = "Number at risk" + " at the next event or censoring" * has_entries
    points = not has_every_step and curves.has_few_points()
    tick = curves.base(x, y).mark_tick(orient="vertical", size=7, opacity=1)

    def layers(lines: pl.DataFrame, marks: pl.DataFrame, numbers: pl.DataFrame) -> list[Any]:
        return [
            curves.draw(lines, x, y, steps=steps, points=points),
            *([style.layer(marks, tick)] if marks.height else []),
            *([] if curves.is_crowded else _table_below(curves, numbers, x, at_risk_title)),
        ]

    name = "Aalen-Johansen estimate" if has_cause else "Kaplan-Meier estimate"
    return curves.figure(name, curves.panels(layers, drawn, censored, at_risk))


def _has_every_step(rows: pl.DataFrame) -> bool:
    """Whether the table has a row for every time, so that survival falls by each row's own step.

    Otherwise the curve was read at chosen times, and steps would put its falls in wrong places.
    """
    follows = pl.col("survival").is_close(pl.col("survival").shift() * _step, abs_tol=1e-12)
    is_observed = _events + pl.col("n_censored") > 0
    fits = (
        is_observed
        & (_remaining > -1e-9 * pl.col("n_at_risk"))
        & (follows | ~_continues.fill_null(False))
    )
    is_alone = pl.col("curve").n_unique() == pl.len()
    starts = pl.col("survival").is_close(_step, abs_tol=1e-12)
    return bool(rows.select((fits & (starts | ~is_alone)).fill_null(False).all()).item())


def _has_entries(rows: pl.DataFrame) -> bool:
    entered = ~pl.col("n_at_risk").is_close(_remaining.shift(), abs_tol=1e-6) & _continues
    return bool(rows.select(entered.any()).item())


def _origins(rows: pl.DataFrame, time: float | None, start: float) -> pl.DataFrame:
    """Each curve's starting point, unless its first rows have been filtered out."""
    firsts = rows.filter(~_continues.fill_null(False))
    band = pl.when(pl.col("low").is_not_null()).then(start)
    return firsts.filter(pl.col("survival").is_close(_step, abs_tol=1e-12)).select(
        "curve", x="x" if time is None else time, y=start, low=band, high=band
    )


def _listed_times(rows: pl.DataFrame, last: float) -> list[float]:
    """Times of the table that lie far enough apart to write numbers at."""
    times, chosen, k = rows["x"].filter(rows["x"] <= last).unique().sort().to_numpy(), [], 0
    while k < len(times):
        chosen.append(float(times[k]))
        k = int(np.searchsorted(times, times[k] + last / (_MAX_TICKS + 2.5)))
    return chosen


def _at_risk(rows: pl.DataFrame, ticks: list[float], has_every_step: bool) -> pl.DataFrame:
    """The `number` at risk in each curve at each tick."""
    if not has_every_step:
        return rows.filter(pl.col("x").is_in(ticks)).select("curve", "x", number="n_at_risk")
    parts = []
    steps = rows.select("curve", "x", "n_at_risk", remaining=_remaining.clip(0))
    for (curve,), own in steps.partition_by("curve", as_dict=True).items():
        numbers = own["n_at_risk"].append(own["remaining"].tail(1))
        following = own["x"].search_sorted(pl.Series(ticks) * (1 - 1e-10))
        part = pl.DataFrame({"x": ticks, "number": numbers.gather(following)})
        parts.append(part.with_columns(curve=pl.lit(curve, pl.UInt32)))
    return pl.concat(parts)


def _table_below(curves: Curves, numbers: pl.DataFrame, x: alt.X, title: str) -> list[Any]:
    """Text below the time axis, a line for each curve."""
    top = curves.size()[1] + 52
    line = pl.col("label").replace_strict(curves.labels, range(1, len(curves.labels) + 1))
    numbers = numbers.with_columns(drop=top + _LINE_HEIGHT * line)
    y = alt.Y("drop:Q", scale=None, axis=None)
    counts = style.text().encode(x=x, y=y, text=alt.Text("number:Q", format=",.0f"))
    layers = [style.remark(title, 0, top, fontWeight="bold"), style.layer(numbers, counts)]
    if len(curves.labels) > 1:
        names = style.text(x=-30, align="right", limit=140)
        names = names.encode(y=y, text="label:N", color=curves.colour())
        layers.append(style.layer(numbers.unique("label", maintain_order=True), names))
    return layers
