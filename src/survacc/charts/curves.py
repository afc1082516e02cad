"""A table's rows as coloured curves in panels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.style import COLOURS, Range
from survacc.charts.table import MAX_PANELS, Table, numbered
from survacc.charts.thinning import thin_lines

_DASHES = ([1, 0], [6, 3], [2, 2])
_MAX_CURVES, _MAX_NAMED = 200, len(COLOURS) * len(_DASHES)
# Thinning cuts the x axis into strips: this many for all curves together, and at least this many
# for each.
_STRIPS, _FEWEST_STRIPS = 3000, 60
_USUAL_SIZE = style.WIDTH, style.HEIGHT


@dataclass(frozen=True)
class Curves:
    rows: pl.DataFrame  # the table's, with `curve, x, y, low, high`
    members: pl.DataFrame  # each curve's `panel` and `label`
    titles: Sequence[str]  # of the panels
    labels: Sequence[str]  # of the colours
    legend_title: str | None  # None where the titles of the panels say it all
    captions: Sequence[str]
    palette: Sequence[str]
    fixed_colours: Mapping[str, str] = field(default_factory=dict)  # by label

    @classmethod
    def of(
        cls, table: Table, x: str, y: str, band: Sequence[str] = (), *, apart: bool = False
    ) -> "Curves":
        """Predictions differ by colour and groups by panel; one prediction's groups, by colour.

        Metrics never share a panel. With `apart`, bands never do: each curve has its own panel, or
        there are too many for that and the bands are left out.
        """
        keys = [key for key in table.varying() if key != x]
        curve, distinct = numbered(table.rows, keys)
        table.check_size(distinct.height, _MAX_CURVES, "curves", keys)
        by_metric = ("metric", "method") if "metric" in keys else ()
        coloured = [key for key in keys if key not in by_metric]
        coloured = [key for key in coloured if key in ("prediction", "method")] or coloured
        if alone := apart and distinct.height <= MAX_PANELS:
            is_colourful = "prediction" in keys and distinct["prediction"].n_unique() <= len(
                COLOURS
            )
            coloured = ["prediction"] * is_colourful
        panel, panels = numbered(distinct, [key for key in keys if alone or key not in coloured])
        table.check_size(panels.height, MAX_PANELS, "panels", keys)
        colour, colours = numbered(distinct, coloured)
        labels = table.labels(colours)
        low, high = band if band and alone == apart else [pl.lit(None, pl.Float64)] * 2
        rows = table.rows.with_columns(curve=curve, x=x, y=y, low=low, high=high)
        members = pl.DataFrame({"panel": panel, "label": pl.Series(labels).gather(colour)})
        legend_title = ", ".join(table.names[key] for key in coloured)
        unnamed = [f"One line for each {legend_title} ({len(labels)})"] * (len(labels) > _MAX_NAMED)
        return cls(
            _ordered(rows.drop_nulls("x")),
            members.with_row_index("curve"),
            table.labels(panels, named=True),
            labels,
            None if alone else legend_title,
            table.captions(y) + unnamed,
            table.palette,
        )

    @property
    def is_crowded(self) -> bool:
        """Whether colours repeat, so that bands and tables would hide more than they show."""
        return len(self.labels) > len(COLOURS)

    def size(self, size: tuple[int, int] = _USUAL_SIZE) -> tuple[int, int]:
        return size if len(self.titles) == 1 else (size[0] * 3 // 4, size[1] * 3 // 4)

    def span(self, *also: float) -> Range:
        """The part of the x axis on which something is defined."""
        defined = self.rows.select("x", "y").drop_nulls()
        return style.extent(defined if defined.height else self.rows, ["x"], *also)

    def has_few_points(self, rows: pl.DataFrame | None = None, most: int = 25) -> bool:
        """Whether the points at which the curves were evaluated are few enough to mark."""
        return bool(((self.rows if rows is None else rows)["curve"].unique_counts() <= most).all())

    def thinned(self, limits: Range, rows: pl.DataFrame | None = None) -> pl.DataFrame:
        rows = (self.rows if rows is None else rows).select("curve", "x", "y", "low", "high")
        strips = min(style.WIDTH, max(_STRIPS // self.members.height, _FEWEST_STRIPS))
        if rows.height <= 2 * strips * self.members.height:
            return rows
        return thin_lines(rows, limits, strips)

    def split(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """For each panel, those of these rows that belong to it, with their `label`."""
        rows = rows.drop("position", strict=False)
        labelled = rows.join(self.members, on="curve", maintain_order="left")
        for panel in range(len(self.titles)):
            yield labelled.filter(panel=panel).drop("panel")

    def panels(
        self,
        layers: Callable[..., Sequence[Any]],
        *tables: pl.DataFrame,
        size: tuple[int, int] = _USUAL_SIZE,
    ) -> list[alt.LayerChart]:
        """Each panel, as `layers` draws it from the panel's part of each table."""
        parts = zip(self.titles, *map(self.split, tables), strict=True)
        return [style.panel(layers(*own), title, *self.size(size)) for title, *own in parts]

    def figure(self, title: str, panels: Sequence[style.Chart]) -> style.Chart:
        # Where each prediction has panels of its own, they form a column.
        is_grid = self.legend_title is None and 1 < len(self.labels) <= 4
        return style.figure(panels, title, self.captions, len(self.labels) if is_grid else None)

    def colour(self) -> Any:
        if not 1 < len(self.labels) <= _MAX_NAMED:
            return alt.value(self.palette[0])
        palette = cycle(self.palette)
        colours = [self.fixed_colours.get(label) or next(palette) for label in self.labels]
        return alt.Color("label:N", **self._by_label(colours))

    def base(self, x: alt.X, y: alt.Y) -> alt.Chart:
        chart: alt.Chart = alt.Chart().encode(x=x, y=y, color=self.colour())
        return chart

    def points(self, rows: pl.DataFrame, x: alt.X, y: alt.Y) -> alt.LayerChart:
        """Estimates as points with bars, and no line between them."""
        base = self.base(x, y)
        bars = base.mark_rule(strokeWidth=1.4, clip=True).encode(y="low:Q", y2="high:Q")
        rows = rows.select("label", "x", "y", "low", "high")
        return style.layer(rows, bars, base.mark_circle(size=45, opacity=1))

    def draw(
        self,
        rows: pl.DataFrame,
        x: alt.X,
        y: alt.Y,
        *,
        steps: bool = False,
        points: bool = False,
        bars: bool = False,
    ) -> alt.LayerChart:
        """A panel's lines, over their intervals: as bands, or else as `bars`."""
        base = self.base(x, y).encode(detail="curve:N")
        interpolate = "step-after" if steps else "linear"
        path: dict[str, Any] = {"interpolate": interpolate, "order": False, "clip": True}
        marks = []
        if not self.is_crowded and rows["low"].count():
            intervals = base.encode(y="low:Q", y2="high:Q")
            marks += [intervals.mark_area(opacity=0.16, **path)] * (not bars)
            shade = min(0.3, 0.02 + 50 / rows.height)  # paler where many bars overlap
            marks += [intervals.mark_rule(opacity=shade, clip=True)] * (points or bars)
        width, opacity = (1.8, 1) if len(self.labels) <= _MAX_NAMED else (0.8, 0.35)
        tips = [alt.Tooltip("label:N")] * (len(self.labels) > 1)
        base = base.encode(tooltip=[*tips, x["shorthand"], alt.Tooltip("y:Q", format=".4~g")])
        line = base.mark_line(strokeWidth=width, opacity=opacity, strokeJoin="round", **path)
        if len(COLOURS) < len(self.labels) <= _MAX_NAMED:
            dashes = [dash for dash in _DASHES for _ in COLOURS]
            line = line.encode(strokeDash=alt.StrokeDash("label:N", **self._by_label(dashes)))
        dots = [base.mark_circle(size=30, opacity=1)] * points
        return style.layer(rows, *marks, line, *dots)

    def _by_label(self, looks: Sequence[Any]) -> dict[str, Any]:
        symbol = {"symbolType": "stroke", "symbolStrokeWidth": 2.5, "symbolSize": 400}
        legend = None if self.legend_title is None else style.legend(self.legend_title, **symbol)
        return {"scale": style.categories(self.labels, looks), "legend": legend}


def _ordered(rows: pl.DataFrame) -> pl.DataFrame:
    """Sorted by curve and x. Most results already are, and a check is quicker than a sort."""
    step = pl.col("curve").cast(pl.Int64).diff()
    is_in_order = (step > 0) | ((step == 0) & (pl.col("x").diff() >= 0))
    if rows.select(is_in_order.all()).item():
        return rows
    return rows.sort("curve", "x", maintain_order=True)
