"""The look that all charts share. It is set on each part, so that charts can still be combined.

All text and data reach a chart through this module, which makes them safe to draw.
"""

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
WIDTH, HEIGHT = 380, 260
FONT_SIZE = 11
_TEXT: dict[str, Any] = {
    "labelFontSize": FONT_SIZE,
    "titleFontSize": FONT_SIZE + 1,
    "titleFontWeight": "normal",
}


def data(rows: pl.DataFrame) -> dict[str, Any]:
    """Inline rows. Altair would refuse a frame of over 5,000, and these are already thinned."""
    numbers, texts = pl.selectors.float(), pl.selectors.string()
    rows = rows.with_columns(
        pl.when(numbers.is_finite()).then(numbers), texts.map_elements(literal, pl.String)
    )
    return {"values": rows.to_dicts()}


def axis(title: str | None, **options: Any) -> alt.Axis:
    usual = {"grid": True, "gridColor": "#eeeeee", "tickCount": 6, **_TEXT}
    return alt.Axis(title=title and literal(title), **(usual | options))


def legend(title: str | None, **options: Any) -> alt.Legend:
    title = title and literal(title)
    return alt.Legend(title=title, symbolOpacity=1, labelLimit=320, **_TEXT, **options)


def legend_below() -> alt.Legend:
    return legend(None, orient="bottom", columns=4)


def prediction_colours(predictions: Sequence[str], colours: Sequence[str]) -> dict[str, Any]:
    """The encoding that colours the field `prediction`; given none, one colour for all."""
    if not predictions:
        return {"color": alt.value(colours[0])}
    palette = categories(predictions, colours)
    return {"color": alt.Color("prediction:N", scale=palette, legend=legend_below())}


def categories(labels: Sequence[str], looks: Sequence[Any]) -> alt.Scale:
    """A colour, dash or shape for each label."""
    return alt.Scale(domain=[*map(literal, labels)], range=list(looks[: len(labels)]))


def scale(limits: Range, **options: Any) -> alt.Scale:
    return alt.Scale(**{"domain": list(limits), "nice": False, "zero": False, **options})


def extent(rows: pl.DataFrame, columns: Sequence[str], *also: float | None) -> Range:
    """From the least to the greatest of these columns and numbers; never of length zero."""
    finite = [rows[name].filter(rows[name].is_finite()) for name in columns]
    ends: list[Any] = [*(end for each in finite for end in (each.min(), each.max())), *also]
    found = [value for value in ends if value is not None] or [0.0, 1.0]
    low, high = min(found), max(found)
    if low == high == 0:
        return 0.0, 1.0
    margin = 0 if high > low else abs(high) / 20
    return low - margin, high + margin


def guide(*, x: float | None = None, y: float | None = None) -> alt.Chart:
    """A dashed reference line at one x or one y."""
    place: dict[str, Any] = {"x": alt.datum(x)} if y is None else {"y": alt.datum(y)}
    line = alt.Chart({"values": [{}]}).mark_rule(color=GREY, strokeDash=[4, 4])
    chart: alt.Chart = line.encode(**place)
    return chart


def diagonal(limits: Range) -> alt.Chart:
    """The dashed line on which y equals x."""
    low, high = map(alt.datum, limits)
    line = alt.Chart({"values": [{}]}).mark_rule(color=GREY, strokeDash=[4, 4])
    chart: alt.Chart = line.encode(x=low, y=low, x2=high, y2=high)
    return chart


def panel(
    layers: Sequence[Any], title: str = "", width: float = WIDTH, height: float = HEIGHT
) -> alt.LayerChart:
    return alt.LayerChart(
        layer=list(layers),
        width=width,
        height=height,
        view=alt.ViewBackground(stroke=None),
        title=heading(title, width) if title else alt.Undefined,
    )


def heading(title: str, width: float) -> alt.TitleParams:
    lines = _wrapped(title, int(width / 6)) or [""]
    return alt.TitleParams(lines, fontSize=FONT_SIZE + 1, anchor="start", frame="group")


def figure(
    panels: Sequence[Chart], title: str, captions: Sequence[str], columns: int | None = None
) -> Chart:
    """Panels in a grid, under one title."""
    lines = [line for caption in captions for line in _wrapped(caption, 80)]
    top = alt.TitleParams(
        literal(title),
        subtitle=lines or alt.Undefined,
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
    return alt.ConcatChart(concat=list(panels), columns=columns, title=top, spacing=24)


def _wrapped(text: str, width: int) -> list[str]:
    return [*map(literal, textwrap.wrap(literal(text), width))]
