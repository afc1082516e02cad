"""The look that all charts share. It is set on each part, so that charts can still be combined.

All text and data reach a chart through this module, which makes them safe to draw.
"""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, TypeAlias

import altair as alt
import polars as pl

from survacc.charts.literal import literal

Chart: TypeAlias = alt.LayerChart | alt.VConcatChart | alt.ConcatChart
Range: TypeAlias = tuple[float, float]

# Okabe and Ito's colours for colour-blind readers, less the yellow that vanishes on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, INK = "#777777", "#222222"
WIDTH, HEIGHT, SQUARE = 380, 260, (300, 300)
FONT_SIZE = 11
OPEN_CIRCLE: dict[str, Any] = {"filled": False, "size": 45, "strokeWidth": 1.2, "opacity": 1}
_FONTS: dict[str, Any] = {
    "labelFontSize": FONT_SIZE,
    "titleFontSize": FONT_SIZE + 1,
    "titleFontWeight": "normal",
}


class _Grid(alt.ConcatChart):
    def __or__(self, other: Any) -> Any:
        """Put the other chart beside the grid. Altair would make it one more of the panels."""
        return alt.hconcat(self, other)


def layer(rows: pl.DataFrame, *marks: alt.Chart) -> alt.LayerChart:
    """Marks that draw these rows. They go in as values, as Altair refuses a frame of over 5,000."""
    numbers, texts = pl.selectors.float(), pl.selectors.string()
    rows = rows.with_columns(
        pl.when(numbers.is_finite()).then(numbers), texts.map_elements(literal, pl.String)
    )
    return alt.LayerChart(layer=list(marks), data={"values": rows.to_dicts()})


def text(**options: Any) -> alt.Chart:
    mark: alt.Chart = alt.Chart().mark_text(fontSize=FONT_SIZE, color=INK, **options)
    return mark


def remark(words: str, x: float, y: float, align: str = "left", **options: Any) -> alt.LayerChart:
    """One text, at a place that is given in pixels."""
    mark = text(x=x, y=y, align=align, **options).encode(text="words:N")
    return layer(pl.DataFrame({"words": [words]}), mark)


def guide(**place: float | None) -> list[alt.Chart]:
    """A dashed line at `x` or `y`, or from there to `x2` and `y2`. None gives no line."""
    line = alt.Chart({"values": [{}]}).mark_rule(color=GREY, strokeDash=[4, 4])
    ends: dict[str, Any] = {name: alt.datum(at) for name, at in place.items() if at is not None}
    return [line.encode(**ends)] if ends else []


def axis(title: str | None, **options: Any) -> alt.Axis:
    usual = {"grid": True, "gridColor": "#eeeeee", "tickCount": 6, **_FONTS}
    return alt.Axis(title=title and literal(title), **(usual | options))


def along(
    limits: Range,
    title: str | None,
    *,
    kind: Any = "linear",
    padding: int = 0,
    nice: bool = False,
    **axis_options: Any,
) -> dict[str, Any]:
    """The scale and the axis of an `alt.X` or an `alt.Y`."""
    if kind == "log":
        axis_options |= {"values": _log_ticks(*limits), "format": "~g"}
    scale = alt.Scale(type=kind, domain=list(limits), padding=padding, nice=nice, zero=False)
    return {"scale": scale, "axis": axis(title, **axis_options)}


def legend(title: str | None, **options: Any) -> alt.Legend:
    title = title and literal(title)
    return alt.Legend(title=title, symbolOpacity=1, labelLimit=320, **_FONTS, **options)


def legend_below() -> alt.Legend:
    return legend(None, orient="bottom", columns=4)


def categories(labels: Sequence[str], looks: Sequence[Any]) -> alt.Scale:
    """A colour, dash or shape for each label."""
    return alt.Scale(domain=[*map(literal, labels)], range=list(looks[: len(labels)]))


def extent(
    rows: pl.DataFrame, columns: Sequence[str], *also: float | None, kind: str = "linear"
) -> Range:
    """From the least to the greatest finite value of these columns and numbers; never of length 0.

    A log axis ignores ratios beyond 0.001 and 1,000, which would squeeze the others together.
    """
    values = pl.concat(rows.select(columns).cast(pl.Float64).get_columns())
    values = values.filter(values.is_between(1e-3, 1e3) if kind == "log" else values.is_finite())
    ends: list[Any] = [values.min(), values.max(), *also]
    found = [value for value in ends if value is not None] or [0.0]
    low, high = min(found), max(found)
    if low == high == 0:
        return 0.0, 1.0
    margin = 0 if high > low else abs(high) / 20
    return low - margin, high + margin


def round_ticks(low: float, high: float, most: int) -> list[float]:
    least = (high - low) / most
    power = 10.0 ** math.floor(math.log10(least))
    step = next(k * power for k in (1, 2, 5, 10, 20) if k * power >= least)
    return [k * step for k in range(math.ceil(low / step), int(high / step + 1e-9) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    if high < 4 * low:
        return round_ticks(low, high, 6)
    digits = (1, 2, 5) if high < 200 * low else (1,)
    return [digit * 10.0**power for power in range(-3, 4) for digit in digits]


def panel(layers: Sequence[Any], title: str, width: float, height: float) -> alt.LayerChart:
    lines = _wrapped(title, int(width / 6))
    heading = alt.TitleParams(lines, fontSize=FONT_SIZE + 1, anchor="start", frame="group")
    return alt.LayerChart(
        layer=list(layers),
        width=width,
        height=height,
        view=alt.ViewBackground(stroke=None),
        title=heading if lines else alt.Undefined,
    )


def figure(
    panels: Sequence[Chart], title: str, captions: Sequence[str], columns: int | None = None
) -> Chart:
    """Panels in a grid, under one title."""
    top = alt.TitleParams(
        literal(title),
        subtitle=[line for caption in captions for line in _wrapped(caption, 80)] or alt.Undefined,
        anchor="start",
        fontSize=FONT_SIZE + 3,
        subtitleFontSize=FONT_SIZE,
        subtitleColor="#555555",
        offset=10,
    )
    if len(panels) == 1:
        panels[0].title = top
        return panels[0]
    columns = columns or (2 if len(panels) in (2, 4) else 3)
    return _Grid(concat=list(panels), columns=columns, title=top, spacing=24)


def number(value: float) -> str:
    written = f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 1000 else f"{value:.2g}"
    return written.replace("-", "\N{MINUS SIGN}").replace("inf", "\N{INFINITY}")


def _wrapped(words: str, width: int) -> list[str]:
    return [*map(literal, textwrap.wrap(literal(words), width))]
