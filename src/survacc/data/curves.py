"""Curves, which give each row a value at any time. One that is an expression is read here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.callbacks import is_row_wise
from survacc.data.cohort import Cohort
from survacc.data.columns import frame_of, quoted
from survacc.data.notes import Note
from survacc.data.selection import GROUP_KEY, Field, Selection
from survacc.data.times import ROUND_OFF, TICKS_PER_SECOND
from survacc.errors import InputError
from survacc.numerics.arrays import Bools, Floats
from survacc.numerics.sums import has_nan, put
from survacc.numerics.threads import thread_map

# As users pass it: a function from a time to a value per row, both as polars expressions.
Curve: TypeAlias = Callable[[pl.Expr], pl.Expr]

# Internal columns that stand beside the user's own while a curve is evaluated.
_TIME, _GROUP = "\x00time", "\x00group"
_CHUNK, _MOST_CHUNKS = 1 << 18, 64
_HOW_TO_WRITE = (
    "A curve takes a time expression and gives a polars expression, as "
    "`lambda t: (-pl.col('rate') * t).exp()` does. Wrap an array of predictions in `survacc.curve`."
)


class CurveValues(ABC):
    """A curve together with the rows that it describes. NaN stands for null."""

    label: str  # for messages
    inputs: Sequence[str] = ()  # the columns that it reads
    round_off = ROUND_OFF  # the relative distance within which a time is that of a step
    steps: Floats | None = None  # if known, ascending times between which it is flat
    is_linear = False  # or else a line between them

    @property
    def origin(self) -> object:
        """The same object for this curve and for what `read_ahead` makes of it."""
        return self

    @abstractmethod
    def at_shared(self, cohort: Cohort, times: Floats) -> Floats:
        """All rows at the first time, then all at the second, and so on."""

    @abstractmethod
    def at_own(self, cohort: Cohort, times: Floats) -> Floats:
        """Each row at a time of its own."""

    def read_ahead(self, cohort: Cohort, times: Floats) -> "CurveValues":
        """This curve, made ready for these shared times if that saves work."""
        return self

    def at(self, cohort: Cohort, times: Floats) -> Floats:
        """Each row at its group's time."""
        once, each = cohort.once, times.reshape(cohort.repeats, -1)
        if once.n_groups == 1 or (each == each[:, :1]).all():
            return self.at_shared(once, each[:, 0])
        return np.concatenate([self.at_own(once, once.per_row(own)) for own in each])

    def event_free(self, cohort: Cohort, times: Floats) -> Floats | None:
        """For an incidence, each row's chance of being free of every cause at its group's time.

        None unless the curve knows the other causes.
        """
        return None

    def just_before(self, cohort: Cohort, times: Floats) -> Floats:
        """Times at which to read the curve's left limits."""
        earlier: Floats = times * (1 - 3 * max(cohort.axis.tolerance, self.round_off))
        if cohort.axis.unit is not None:
            earlier = np.minimum(earlier, times - 1 / TICKS_PER_SECOND[cohort.axis.unit]).clip(0)
        return earlier

    def has_ended(self, cohort: Cohort, values: Floats, times: Floats) -> Bools:
        """Per row, whether a null among the `values` at its group's time means the curve's end.

        A row that has no value at time 0 either lacks an input, unless no row has a value.
        """
        is_null = np.isnan(values)
        has_start = ~np.isnan(self.at(cohort, np.zeros_like(times)))
        has_start |= cohort.per_row(cohort.sum(is_null) == cohort.sizes)
        return is_null & has_start

    def ends(self, cohort: Cohort, values: Floats, times: Floats) -> list[Note]:
        """Why some groups have no estimate, if the curve stops short of their `times`."""
        if not has_nan(values):
            return []
        reason = f"the window ends after the last time of t{self.label[1:]}"
        partly = f"{reason} for some rows, as in a stratum with short follow-up"
        ended = cohort.sum(self.has_ended(cohort, values, times))
        return [
            Note(reason, (ended == cohort.sizes) & (ended > 0)),
            Note(partly, (ended < cohort.sizes) & (ended > 0)),
        ]

    def checked(
        self, values: Floats, needed: Bools | None = None, any_scale: bool = False
    ) -> Floats:
        """Probabilities, with 1 in the rows that are not needed."""
        values = values if needed is None else np.where(needed, values, 1.0)
        if checks.are_probabilities(values):
            return values
        remedy = f"Check the columns that it reads ({quoted(self.inputs)}) for nulls."
        checks.check_not_nan(values, self.label, remedy if self.inputs else checks.FILL_OR_FILTER)
        if any_scale:
            return values
        return checks.check_probabilities(values, self.label, "It must give probabilities here.")

    def ratio(self, later: Floats, earlier: Floats) -> Floats:
        """S(later) / S(earlier), and 0 where both are 0."""
        # Curves from single-precision networks wobble where they are flat.
        if rising := np.count_nonzero(later > earlier + checks.PROBABILITY_SLACK):
            remedy = (
                "If it is a survival curve that rises slightly, keep each row's running minimum, "
                "as with `np.minimum.accumulate(values, axis=1)`. Pass a survival curve as "
                "`survival=`, and cumulative incidence as `risk=`."
            )
            checks.refuse_rows(self.label, "survival that rises with time", int(rising), remedy)
        ratio: Floats = later / np.maximum(earlier, np.finfo(np.float64).smallest_subnormal)
        return np.minimum(ratio, 1, out=ratio)


CurveReader: TypeAlias = Callable[[pl.DataFrame], CurveValues]


class OwnCurve(ABC):
    """A curve that survacc made, which a metric can read faster than through its expression."""

    kind = ""  # "survival" or "incidence", if it is known
    has_event_free = False  # whether its values have an `event_free`

    @abstractmethod
    def select(self, selection: Selection, argument: str, label: str) -> CurveReader:
        """Select the columns that it needs, and give the function that reads them."""


def select_curve(selection: Selection, curve: Curve, argument: str, name: str) -> CurveReader:
    label = f"The curve {name!r}" + ("" if name == argument else f" (`{argument}`)")
    if isinstance(curve, OwnCurve):
        return curve.select(selection, argument, label)
    if not callable(curve):
        raise InputError(
            f"`{argument}` must be a curve, such as a Cox model's `.survival` or "
            f"`survacc.curve(...)`, got {type(curve).__name__}."
        )
    try:
        varying = curve(pl.col(_TIME))
    except TypeError as error:
        raise InputError(f"{label} cannot take a time expression. {_HOW_TO_WRITE}") from error
    if not isinstance(varying, pl.Expr):
        raise InputError(f"{label} gave a {type(varying).__name__}. {_HOW_TO_WRITE}")
    inputs = select_inputs(selection, varying, argument)
    return lambda frame: ExpressionValues(label, curve, varying, inputs, frame)


def select_inputs(selection: Selection, expression: pl.Expr, argument: str) -> list[Field]:
    """Select the columns that an expression reads, to evaluate it later."""
    names = [name for name in selection.inputs_of(expression, argument) if name != _TIME]
    return [selection.add(name, argument, is_input=True) for name in names]


def evaluate(
    expressions: Sequence[pl.Expr],
    inputs: Sequence[Field],
    frame: pl.DataFrame,
    cohort: Cohort,
    label: str,
    times: Floats | None = None,
) -> list[pl.Series]:
    """Expressions on the whole frame, as one query. Only the cohort's rows can make it fail."""
    columns = [field.read(frame).alias(field.name) for field in inputs]
    if times is not None or not columns:
        own = np.zeros(frame.height)
        own[cohort.rows] = 0 if times is None else times
        columns.append(cohort.axis.series(_TIME, own))
    if GROUP_KEY in frame:
        columns.append(frame.get_column(GROUP_KEY).alias(_GROUP))
        expressions = [expression.over(_GROUP) for expression in expressions]
    named = [each.name.suffix(f" {k}") for k, each in enumerate(expressions)]

    def query(rows: pl.DataFrame) -> pl.DataFrame:
        if len(named) == 1 and rows.height >= 2 * _CHUNK:
            # polars shares out expressions among its threads, or else a frame's chunks.
            size = max(_CHUNK, rows.height // _MOST_CHUNKS + 1)
            rows = pl.concat(rows.iter_slices(size), rechunk=False)
        # Only a lazy query computes what the expressions have in common just once.
        result = rows.lazy().select(named).collect(engine="in-memory")
        if result.width != len(named) or result.height not in (1, rows.height):
            shape = result.height, result.width // len(named)
            raise InputError(f"{label} must give one value per row, got shape {shape}.")
        return result

    try:
        return query(frame_of(columns)).get_columns()
    except InputError:
        if len(cohort) == frame.height:
            raise
    is_scored = np.zeros(frame.height, np.bool_)
    is_scored[cohort.rows] = True
    places = pl.Series(np.where(is_scored, is_scored.cumsum() - 1.0, np.nan), nan_to_null=True)
    result = query(frame_of(columns).filter(is_scored))
    return [series.gather(places.cast(pl.Int64)) for series in result.get_columns()]


class ExpressionValues(CurveValues):
    """A user's function of time, which polars evaluates."""

    def __init__(
        self,
        label: str,
        curve: Curve,
        varying: pl.Expr,
        fields: Sequence[Field],
        frame: pl.DataFrame,
    ) -> None:
        self.label, self.inputs = label, [field.name for field in fields]
        self._curve: Curve | None = curve
        self._varying, self._fields, self._frame = varying, fields, frame
        self._ready: dict[float, pl.Series] = {}

    @property
    def origin(self) -> object:
        return id(self._varying)

    def __getstate__(self) -> dict[str, Any]:
        # A lambda does not pickle, and its expression serves as well.
        return vars(self) | {"_curve": None, "_ready": {}}

    def is_row_wise(self, time: pl.DataType) -> bool:
        """Whether a row's own inputs are all that its values depend on."""
        schema = {field.name: field.read(self._frame).dtype for field in self._fields}
        return bool(is_row_wise(self._varying, schema | {_TIME: time}))

    def read_ahead(self, cohort: Cohort, times: Floats) -> CurveValues:
        ready, distinct = copy(self), np.unique(times)
        ready._curve, columns = self._curve, self._columns(cohort, distinct)
        ready._ready = dict(zip(distinct.tolist(), columns, strict=True))
        return ready

    def at_shared(self, cohort: Cohort, times: Floats) -> Floats:
        is_ready = all(time in self._ready for time in times.tolist())
        columns = map(self._ready.__getitem__, times) if is_ready else self._columns(cohort, times)
        values = np.empty((len(times), len(cohort)))
        for series, out in zip(columns, values, strict=True):
            self._put(series, cohort, out)
        return values.ravel()

    def at_own(self, cohort: Cohort, times: Floats) -> Floats:
        # A Float32 time may lie just under the step that it stands for.
        tolerance, values = cohort.axis.tolerance, np.empty(len(cohort))
        times = times * (1 + tolerance) if tolerance > ROUND_OFF else times
        [series] = evaluate([self._varying], self._fields, self._frame, cohort, self.label, times)
        self._put(series, cohort, values)
        return values

    def _columns(self, cohort: Cohort, times: Floats) -> list[pl.Series]:
        rows = self._fields, self._frame, cohort, self.label
        if self._curve is None:
            return [evaluate([self._varying], *rows, time)[0] for time in times]
        return evaluate([self._curve(cohort.axis.literal(t)) for t in times.tolist()], *rows)

    def _put(self, series: pl.Series, cohort: Cohort, out: Floats) -> None:
        """Reading a column in its own order needs no copy of it, and is quick for tied times."""
        if len(series) == 1:
            out[:] = checks.as_floats(series, self.label)[0]
            return
        chunks = series.get_chunks() if 8 * len(series) >= _CHUNK * series.n_chunks() else [series]
        places = cohort.places

        def put_chunk(piece: tuple[pl.Series, int]) -> None:
            put(checks.as_floats(piece[0], self.label), places[piece[1] :], out)

        pieces = zip(chunks, accumulate(map(len, chunks), initial=0), strict=False)
        list(thread_map(put_chunk, pieces, rows=len(series) // len(chunks)))
        cohort.make_room("places")


def marked(expression: pl.Expr, kind: str) -> pl.Expr:
    """With a name that `is_marked` finds behind aliases, but not behind a computation."""
    return expression.alias(f"\x00{kind}").alias(kind)


def is_marked(prediction: object, kind: str) -> bool:
    """Whether it is a model's "survival" or "incidence" curve, or that curve at one time."""
    while isinstance(prediction, pl.Expr) and not prediction.meta.is_column_selection():
        name, inner = (
            prediction.meta.output_name(raise_if_undetermined=False),
            prediction.meta.pop(),
        )
        if name is None or len(inner) != 1 or not prediction.meta.eq(inner[0].alias(name)):
            return False
        if name == f"\x00{kind}":
            return True
        prediction = inner[0]
    return isinstance(prediction, OwnCurve) and prediction.kind == kind
