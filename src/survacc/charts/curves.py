"""A table's rows as coloured curves in panels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import altair as alt
import polars as pl

from survacc.charts import style
from survacc.charts.style import COLOURS, Range
from survacc.charts.table import Table, numbered
from survacc.charts.thinning import thin_lines
from survacc.errors import InputError

MAX_CURVES, MAX_PANELS = 200, 24
_DASHES = ([1, 0], [6, 3], [2, 2])
_MAX_NAMED = len(COLOURS) * len(_DASHES)
# Up to this many points, a curve shows where it was evaluated.
_FEW_POINTS = 25
# All curves of a chart share this many strips, but none needs more than one per pixel.
_STRIPS, _FEWEST_STRIPS = 3000, 60


@dataclass(frozen=True)
class Curves:
    """`rows` have `curve, x, y, low, high`, and `members` has each curve's `panel` and `label`."""

    table: Table
    rows: pl.DataFrame
    members: pl.DataFrame
    titles: Sequence[str]
    labels: Sequence[str]
    legend_title: str | None
    fixed_colours: Mapping[str, str] = field(default_factory=dict)  # by label

    @classmethod
    def of(
        cls,
        table: Table,
        x: str,
        y: str,
        band: Sequence[str] | None = None,
    ) -> "Curves":
        """Predictions differ by colour and groups by panel; one prediction's groups, by colour.

        Metrics never share a panel.
        """
        keys = [key for key in table.varying() if key != x]
        curve, distinct = numbered(table.rows, keys)
        apart = ("metric", "method") if "metric" in keys else ()
        coloured = [key for key in keys if key not in apart]
        if compared := [key for key in coloured if key in ("prediction", "method")]:
            coloured = compared
        distinct = distinct if keys else pl.DataFrame({"only": [0]})
        panel, panels = numbered(distinct, [key for key in keys if key not in coloured])
        if distinct.height > MAX_CURVES or panels.height > MAX_PANELS:
            raise InputError(
                f"This result has {distinct.height:,} curves in {max(panels.height, 1):,} "
                f"panel(s), and a chart holds at most {MAX_CURVES} in {MAX_PANELS}. Filter it by "
                f"{' or '.join(repr(table.names[key]) for key in keys)} before plotting."
            )
        colour, colours = numbered(distinct, coloured)
        labels = table.labels(colours, named=False) or [""]
        low, high = map(pl.col, band) if band else [pl.lit(None, pl.Float64)] * 2
        rows = table.rows.with_columns(curve=curve, x=x, y=y, low=low, high=high)
        members = pl.DataFrame({"panel": panel, "label": pl.Series(labels).gather(colour)})
        return cls(
            table,
            _ordered(rows.drop_nulls("x")),
            members.with_row_index("curve"),
            table.labels(panels, named=True) or [""],
            labels,
            ", ".join(table.names[key] for key in coloured) or None,
        )

    @property
    def is_crowded(self) -> bool:
        """Whether colours repeat, so that bands and tables would hide more than they show."""
        return len(self.labels) > len(COLOURS)

    def size(self, width: int = style.WIDTH, height: int = style.HEIGHT) -> tuple[int, int]:
        return (width, height) if len(self.titles) == 1 else (width * 3 // 4, height * 3 // 4)

    def span(self, *also: float) -> Range:
        """The part of the x axis on which something is defined."""
        defined = self.rows.select("x", "y").drop_nulls()
        return style.extent(defined if defined.height else self.rows, ["x"], *also)

    def has_few_points(self) -> bool:
        return bool((self.rows["curve"].unique_counts() <= _FEW_POINTS).all())

    def thinned(self, limits: Range, rows: pl.DataFrame | None = None) -> pl.DataFrame:
        rows = (self.rows if rows is None else rows).select("curve", "x", "y", "low", "high")
        strips = min(style.WIDTH, max(_STRIPS // self.members.height, _FEWEST_STRIPS))
        if rows.height <= 2 * strips * self.members.height:
            return rows
        return thin_lines(rows, limits, strips)

    def split(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """For each panel, those of these rows that belong to it, with their `label`."""
        labelled = rows.drop("position", strict=False).join(
            self.members, on="curve", maintain_order="left"
        )
        for panel in range(len(self.titles)):
            yield labelled.filter(pl.col("panel") == panel).drop("panel")

    def colour(self) -> dict[str, Any]:
        if not 1 < len(self.labels) <= _MAX_NAMED:
            return {"color": alt.value(self.table.palette[0])}
        palette = cycle(self.table.palette)
        colours = [self.fixed_colours.get(label) or next(palette) for label in self.labels]
        scale = style.categories(self.labels, colours)
        return {"color": alt.Color("label:N", scale=scale, legend=self._legend())}

    def draw(
        self,
        rows: pl.DataFrame,
        x: alt.X,
        y: alt.Y,
        *,
        steps: bool = False,
        points: bool = False,
    ) -> alt.LayerChart:
        """A panel's lines, over their bands."""
        base = alt.Chart().encode(x=x, y=y, detail="curve:N", **self.colour())
        path: dict[str, Any] = {
            "interpolate": "step-after" if steps else "linear",
            "order": False,
            "clip": True,
        }
        layers = []
        if not self.is_crowded and rows["low"].is_not_null().any():
            band = base.mark_area(opacity=0.16, **path)
            layers.append(band.encode(y="low:Q", y2="high:Q"))
            if points:
                layers.append(base.mark_rule(opacity=0.4, clip=True).encode(y="low:Q", y2="high:Q"))
        is_named = len(self.labels) <= _MAX_NAMED
        line = base.mark_line(
            strokeWidth=1.8 if is_named else 0.8,
            opacity=1 if is_named else 0.35,
            strokeJoin="round",
            **path,
        )
        layers.append(line.encode(tooltip=self._tooltip(), **self._dash()))
        if points:
            layers.append(base.mark_circle(size=30, opacity=1).encode(tooltip=self._tooltip()))
        return alt.LayerChart(layer=layers, data=style.data(rows))

    def captions(self, value: str) -> list[str]:
        count = len(self.labels)
        unnamed = [f"One line for each {self.legend_title} ({count})"] * (count > _MAX_NAMED)
        return [self.table.caption(), *unnamed, *self.table.gaps(value)]

    def _legend(self) -> alt.Legend:
        return style.legend(
            self.legend_title, symbolType="stroke", symbolStrokeWidth=2.5, symbolSize=400
        )

    def _dash(self) -> dict[str, Any]:
        if not len(COLOURS) < len(self.labels) <= _MAX_NAMED:
            return {}
        dashes = [_DASHES[k // len(COLOURS)] for k in range(len(self.labels))]
        scale = style.categories(self.labels, dashes)
        return {"strokeDash": alt.StrokeDash("label:N", scale=scale, legend=self._legend())}

    def _tooltip(self) -> list[alt.Tooltip]:
        numbers = [alt.Tooltip(f"{name}:Q", format=".4~g") for name in ("x", "y")]
        return [alt.Tooltip("label:N")] * (len(self.labels) > 1) + numbers


def _ordered(rows: pl.DataFrame) -> pl.DataFrame:
    """By curve and x, which most results already are."""
    step = pl.col("curve").cast(pl.Int64).diff()
    is_in_order = (step > 0) | ((step == 0) & (pl.col("x").diff() >= 0))
    if rows.select(is_in_order.all()).item():
        return rows
    return rows.sort("curve", "x", maintain_order=True)
