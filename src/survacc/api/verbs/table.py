"""A result as the text of a journal's table."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import polars as pl

from survacc.api.glossary import documented
from survacc.charts.names import describe, method_name, with_integrals_named
from survacc.charts.units import in_words
from survacc.data.checks import check_whole
from survacc.data.columns import Frame, frame_of
from survacc.data.selection import check_frame
from survacc.errors import InputError
from survacc.inference.results import HAZARD_RATIO, Columns

_MOST_ROWS = 50_000
_SHARES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_SETTINGS = ("landmark", "horizon")

Row = dict[str, Any]


@documented
def table(frame: Frame, *, digits: int = 3) -> Frame:
    """A result as a frame of text for a journal, with cells such as `0.715 (0.659, 0.765)`.

    There is a row for each group, metric, window and point of a curve, and a column for each
    prediction. Further columns, such as `new: difference`, hold its paired difference and p-value,
    its apparent value from `validate`, and its interval for a new site from `meta_analysis`. `roc`
    has a row for each of its four shares. `risk_sets` and a model's `coefficients` have a column
    for each of their estimates.

    Metrics have their titles, with the method if one metric has several. Counts are kept if all
    predictions share them. An undefined estimate is null, and `note` is kept if there is any.

    The columns depend on the predictions' names, so a LazyFrame is collected at once. The table is
    then lazy again.

    Parameters
    ----------
    frame
        A result that has an estimate and its standard error or interval, of at most 50,000 rows.
    digits
        The number of decimals, from 0 to 15. P-values always have three.

    Examples
    --------
    >>> df = survacc.simulate.weibull_cohort(500)
    >>> df.survacc.auc(risk=["x1", "score"], horizon=0.5).survacc.table(digits=2).row(0)
    ('AUC', '0.5', '500', '...', '0.7... (0..., 0...)', '0.8... (0..., 0...)')
    """
    check_frame(frame)
    digits = check_whole(digits, "digits", 0, 15)
    columns, rows = Columns(frame.collect_schema(), "table"), frame.lazy().collect()
    if rows.height > _MOST_ROWS:
        raise InputError(
            f"A table takes at most {_MOST_ROWS:,} rows, and this result has {rows.height:,}. "
            "Filter it, or read its curves at a few points with `at=` or `thresholds=`."
        )
    found = _Writer(with_integrals_named(rows), columns, digits).table()
    return found if isinstance(frame, pl.DataFrame) else found.lazy()


class _Writer:
    def __init__(self, rows: pl.DataFrame, columns: Columns, digits: int) -> None:
        self._columns, self._digits = columns, digits
        self._rows = [dict(zip(rows.columns, row, strict=True)) for row in rows.iter_rows()]
        self._has_metric = "metric" in columns.keys
        hidden = {"prediction", *["method"] * self._has_metric}
        hidden |= {name for name in _SETTINGS if name in rows and not rows[name].count()}
        keys = [name for name in columns.keys if name not in hidden]
        # Groups come first, then what is measured, and then where.
        order = ["metric", *_SETTINGS, *columns.axes]
        self._keys = sorted(keys, key=lambda name: order.index(name) + 1 if name in order else 0)
        methods = {(row.get("metric"), row.get("method")) for row in self._rows}
        self._several = {x for x, _ in methods if sum(x == other for other, _ in methods) > 1}

    def table(self) -> pl.DataFrame:
        # By line: the rows behind it. By heading and line: the cell.
        lines: dict[tuple[Any, ...], list[Row]] = {}
        cells: dict[tuple[str | None, str], dict[tuple[Any, ...], str | None]] = {}
        for row in self._rows:
            for metric, heading, text in self._cells(row):
                line = tuple(metric if x == "metric" else self._key(row, x) for x in self._keys)
                line += tuple(repr(row[name]) for name in self._keys)  # texts may be rounded
                own = cells.setdefault((row.get("prediction"), heading), {})
                if line in own:
                    raise InputError(
                        "Several rows of this result belong in the same cell. Before stacking "
                        "results, label each, as in `.with_columns(cohort=pl.lit('external'))`."
                    )
                own[line] = text
                lines.setdefault(line, []).append(row)
        found = {name: [line[k] for line in lines] for k, name in enumerate(self._keys)}
        for name in self._columns.counts:
            counts = [{row[name] for row in rows} for rows in lines.values()]
            if all(len(each) == 1 for each in counts):
                found[name] = [_text(each.pop(), ",.10g") for each in counts]
        for (prediction, part), own in cells.items():
            if not part or any(own.values()):
                name = ": ".join(str(x) for x in (prediction, part or None) if x is not None)
                while name in found or name == "note":
                    name += " (prediction)"
                found[name] = [own.get(line) for line in lines]
        if any(notes := [_note(rows) for rows in lines.values()]):
            found["note"] = notes
        return frame_of(pl.Series(name, texts, pl.String) for name, texts in found.items())

    def _cells(self, row: Row) -> Iterator[tuple[str, str, str | None]]:
        """Each cell's metric, heading and text. A prediction's own estimate has no heading."""
        metric = describe(row["metric"]).title if self._has_metric else ""
        if self._has_metric and row["metric"] in self._several:
            metric += f" ({method_name(str(row['method']))})"
        for quantity in self._columns.quantities:
            value = quantity.value
            title = _SHARES.get(value, metric) if self._has_metric else metric
            is_own = "prediction" in row and (value == "estimate" or title != metric)
            heading, prefix = ("", "") if is_own else (value, f"{value}, ")
            yield title, heading, self._cell(row, value, quantity.low, quantity.high)
            if "n_sites" in row:
                ends = quantity.named("new_low"), quantity.named("new_high")
                yield title, f"{prefix}new site", self._cell(row, "", *ends)
            if value == "estimate" and "apparent" in self._columns.beside:
                yield title, "apparent", self._cell(row, "apparent", "", "")
        if self._columns.has_ratio:
            yield metric, HAZARD_RATIO[0], self._cell(row, *HAZARD_RATIO)
        for name in ("p_value", "difference_p_value"):
            if name in row and name not in self._keys:
                p = row[name]
                yield metric, name, "<0.001" if p is not None and p < 0.001 else _text(p, ".3f")

    def _cell(self, row: Row, *names: str) -> str | None:
        value, low, high = (_text(row.get(x) if x else None, f"z.{self._digits}f") for x in names)
        return " ".join(filter(None, [value, low and high and f"({low}, {high})"])) or None

    def _key(self, row: Row, name: str) -> str | None:
        value = row[name]
        if value is None and row.get("n_sites") is not None and name not in _SETTINGS:
            return "Pooled"
        if isinstance(value, float):
            return _text(value, ".6g" if abs(value) < 1e5 else ".15g")
        # On a curve's axis, day 1461 is one day among others, and not four years.
        if isinstance(value, timedelta) and (name in _SETTINGS or value.seconds):
            return in_words(value)
        return None if value is None else str(value).removesuffix(", 0:00:00")


def _text(number: Any, form: str) -> str | None:
    return None if number is None or number != number else format(float(number), form)


def _note(rows: list[Row]) -> str | None:
    """The notes of one line, each with its predictions unless all have it."""
    having: dict[str | None, dict[Any, None]] = {}
    for row in rows:
        having.setdefault(row.get("note"), {})[row.get("prediction")] = None
    if len(having) == 1:
        return next(iter(having))
    return "; ".join(f"{', '.join(map(str, x))}: {note}" for note, x in having.items() if note)
