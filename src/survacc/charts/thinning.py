"""Fewer rows that draw the same picture."""

import polars as pl

from survacc.charts.style import Range

_MAX_POINTS = 4000


def _cell(name: str, limits: Range, count: int) -> pl.Expr:
    """Which of `count` equal parts of the range a value lies in."""
    low, high = limits
    part = ((pl.col(name) - low) * (count / (high - low))).floor()
    return part.clip(0, count - 1).cast(pl.Int64)


def thin_lines(rows: pl.DataFrame, limits: Range, strips: int) -> pl.DataFrame:
    """Keep a curve's first, last, lowest and highest rows in each vertical strip, and one null.

    A line through those covers the same pixels as one through all (Jugel et al. 2014, "M4").
    Rows are ordered by `curve`, then by `x`. Those kept gain their former `position`.
    """
    rows = rows.with_row_index("position")
    position, y = pl.col("position"), pl.col("y")
    chosen = [
        position.first(),
        position.last(),
        position.get(y.arg_min()),
        position.get(y.arg_max()),
        position.get(pl.col("low").arg_min()),
        position.get(pl.col("high").arg_max()),
        position.get(y.is_null().arg_max()),
    ]
    strip = pl.col("curve").cast(pl.Int64) * strips + _cell("x", limits, strips)
    kept = (
        rows.group_by(strip.alias("strip"))
        .agg(each.alias(str(k)) for k, each in enumerate(chosen))
        .drop("strip")
    )
    return rows[pl.concat(kept.get_columns()).drop_nulls().unique().sort()]


def with_corners(rows: pl.DataFrame, limits: Range, pixels: int) -> pl.DataFrame:
    """Add the corners of the steps that are wide enough to see, to a thinned step curve.

    It is drawn with straight lines, since a step across dropped rows would fall in the wrong place.
    """
    were_neighbours = (pl.col("position").cast(pl.Int64).diff(-1) == -1).fill_null(True)
    is_wide = pl.col("x").shift(-1) - pl.col("x") > (limits[1] - limits[0]) / pixels
    has_corner = were_neighbours & is_wide & (pl.col("curve") == pl.col("curve").shift(-1))
    rows = rows.with_row_index("order")
    corners = rows.with_columns(pl.col("x").shift(-1)).filter(rows.select(has_corner).to_series())
    return pl.concat([rows, corners]).sort("order", maintain_order=True).drop("order", "position")


def thin_points(rows: pl.DataFrame, x: Range, y: Range) -> pl.DataFrame:
    """Points with a `shade`. Too many points merge on a grid, where fuller cells are darker."""
    if rows.height <= _MAX_POINTS:
        return rows.with_columns(shade=0.45)
    side = max(int((_MAX_POINTS / rows["curve"].n_unique()) ** 0.5), 10)
    cells = {"across": _cell("x", x, side * 6 // 5), "up": _cell("y", y, side * 5 // 6)}
    merged = rows.group_by("curve", maintain_order=True, **cells).agg(pl.mean("x", "y"), pl.len())
    fullness = (pl.col("len") / pl.max("len")).sqrt()
    return merged.select("curve", "x", "y", shade=0.1 + 0.8 * fullness)
