"""One factor of a formula, learnt from training rows and computed on any rows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from survacc.data.columns import is_text, quoted
from survacc.data.keys import exact_keys
from survacc.errors import FitError, InputError
from survacc.models.formulas import transforms
from survacc.models.formulas.code import compile_factor
from survacc.models.formulas.conditions import Comparison
from survacc.models.formulas.parsing import check_term_count
from survacc.numerics.arrays import EXACT_FLOATS, Floats

# A factor's values: rows by columns of numbers, or each row's position among the levels.
Values = NDArray[Any]

# Text such as "1", "2", "3" is a grade. With more numbers than this, it is a measurement.
_MOST_NUMBERED_LEVELS = 12
# Code that is computed row by row is checked after so many rows, so that a refusal comes soon.
_BLOCK = 1000

TEXT_TO_NUMBERS = (
    "Convert it with `.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)`, which "
    "makes blanks and other text null."
)


@dataclass(frozen=True)
class Factor:
    """Code, and what it has learnt: levels if it is a category, and its transforms' states."""

    text: str
    width: int = 1
    levels: tuple[Any, ...] | None = None
    states: dict[int, transforms.State] = field(default_factory=dict)
    as_in_0_1: bool = False  # release 0.1 matched levels as floats, and took code as it came

    def content(self) -> dict[str, Any]:
        """The stored form."""
        return {
            "code": self.text,
            "width": self.width,
            "levels": self.levels,
            "transforms": {str(position): state for position, state in self.states.items()},
            "as_in_0_1": self.as_in_0_1,
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> "Factor":
        states = {int(position): state for position, state in content["transforms"].items()}
        return cls(
            content["code"], content["width"], content["levels"], states, content["as_in_0_1"]
        )

    @classmethod
    def learn(cls, text: str, frame: pl.DataFrame, count: Floats | None) -> tuple["Factor", Values]:
        """The factor and its values on the training rows, which hold no null."""
        cls(text)._check_comparisons(frame)
        factor, result = cls.learn_transforms(text, frame, count)
        if not isinstance(result, pl.Series):
            return factor, result
        code = compile_factor(text)
        whole = not any(frame.get_column(name).dtype.is_float() for name in code.columns)
        factor = replace(factor, levels=code.levels or _levels(result, text, whole))
        return factor, factor._positions(result)

    @classmethod
    def learn_transforms(
        cls, text: str, frame: pl.DataFrame, count: Floats | None = None
    ) -> tuple["Factor", Values | pl.Series]:
        """The factor without levels, and its numbers or, if it is a category, its labels."""
        code = compile_factor(text)
        if code.mistake:
            raise InputError(f"The formula term `{text}` {code.mistake}")
        if count is not None and code.computes_options:
            raise InputError(
                f"`{text}` computes an option from the rows, and would not see `count`. Write its "
                "values out, or give a spline `df` alone."
            )
        factor = cls(text)
        result = factor._run(frame, count)  # which fills `states`
        if isinstance(result, pl.Series):
            numeric = result.dtype.is_numeric()
        else:
            numeric = result.dtype.kind in "fiu"
        if code.categorical or not numeric:
            return factor, factor._series(result)
        values = factor._numbers(result)
        return cls(text, values.shape[1], None, factor.states), values

    def labels(self, frame: pl.DataFrame) -> pl.Series:
        """A category's values, before they are matched with its levels."""
        return self._series(self._run(frame))

    def values(self, frame: pl.DataFrame, *, strict: bool = True) -> Values:
        """The values on rows that hold no null. Unless `strict`, an unknown level gives -1."""
        self._check_comparisons(frame)
        if self.levels is None:
            return self._numbers(self._run(frame))
        return self._positions(self.labels(frame), strict)

    @property
    def _comparisons(self) -> Sequence[Comparison]:
        return () if self.as_in_0_1 else compile_factor(self.text).comparisons

    def _check_comparisons(self, frame: pl.DataFrame) -> None:
        for comparison in self._comparisons:
            if mistake := comparison.mistake(frame.get_column(comparison.column).dtype):
                raise InputError(f"The formula term `{self.text}` {mistake}")

    def _run(self, frame: pl.DataFrame, count: Floats | None = None) -> pl.Series | Values:
        code = compile_factor(self.text)
        if code.compiled is None:
            return frame.get_column(code.columns[0])
        read = [frame.get_column(name) for name in code.columns]
        for series in read if code.needs_every_digit and not self.as_in_0_1 else []:
            if _is_beyond_floats(series):
                raise InputError(
                    f"The formula term `{self.text}` needs every digit of {series.name!r}, whose "
                    "numbers are too large for the floats that a formula computes with. Write "
                    f"C({series.name}) for a category, or add the term with `with_columns`."
                )
        columns = {series.name: _array(series) for series in read}
        for name, value, _ in self._comparisons:
            # A Float32 4.1 widens to 4.0999999, and must still meet the cut point 4.1.
            series = frame.get_column(name)
            if series.dtype == pl.Float32 and not isinstance(value, str):
                columns[name] = np.where((series == float(value)).to_numpy(), value, columns[name])
        result = self._compute(columns, count)
        if code.is_row_wise or self.as_in_0_1:
            return result
        starts = range(0, len(result), _BLOCK)
        return np.concatenate([self._row_by_row(columns, result, start) for start in starts])

    def _compute(self, columns: Mapping[str, Values], count: Floats | None = None) -> Values:
        code = compile_factor(self.text)

        def transform(position: int, name: str, /, *args: Any, **options: Any) -> Values:
            size = len(args) if name == "te" else 1
            data = [np.asarray(values, dtype=np.float64) for values in args[:size]]
            if position not in self.states:
                if code.learns and not all(np.isfinite(values).all() for values in data):
                    raise ValueError(f"what is passed to `{name}` is not finite in every row")
                learner = transforms.LEARNERS[name]
                self.states[position] = learner(count, *data, *args[size:], **options)
            return transforms.apply(self.states[position], *data)

        result = np.asarray(code.run(columns, transform, self.as_in_0_1))
        if result.ndim not in (1, 2) or len(result) != len(next(iter(columns.values()))):
            raise InputError(f"The formula term `{self.text}` must give one value per row.")
        if result.dtype.kind not in "fiubUO":
            raise InputError(
                f"The formula term `{self.text}` gives values of type {result.dtype}. It must give "
                "real numbers, Booleans or text."
            )
        return result

    def _row_by_row(self, columns: Mapping[str, Values], together: Values, start: int) -> Values:
        """A block of rows, each computed alone, which must agree with all computed together."""
        together = together[start : start + _BLOCK]
        with suppress(ValueError):  # code that needs other rows may fail without them
            alone = np.concatenate(
                [
                    self._compute({name: values[row : row + 1] for name, values in columns.items()})
                    for row in range(start, start + len(together))
                ]
            )
            if np.array_equal(alone, together) or _differ_by_round_off(alone, together):
                return alone
        raise InputError(
            f"The formula term `{self.text}` gives a row a value that depends on the other "
            "rows, so it would mean something else on new data. Write the constant out, "
            "or use center(x) or standardize(x), which remember it."
        )

    def _numbers(self, result: pl.Series | Values) -> Values:
        values = _array(result) if isinstance(result, pl.Series) else result
        if values.dtype.kind not in "fiub":
            raise InputError(
                f"`{self.text}` holds text, and the model takes it as a number. {TEXT_TO_NUMBERS}"
            )
        return values.astype(np.float64, copy=False).reshape(len(values), -1)

    def _series(self, result: pl.Series | Values) -> pl.Series:
        if isinstance(result, pl.Series):
            return result
        if result.ndim > 1:
            raise InputError(f"The category `{self.text}` must be a single column.")
        if result.dtype == object and not all(isinstance(v, str | Real) for v in result):
            raise InputError(
                f"The formula term `{self.text}` must give real numbers, Booleans or text in every "
                "row. Write a very large number as a float, as in 1e30."
            )
        return pl.Series(result.tolist() if result.dtype == object else result, strict=False)

    def _positions(self, series: pl.Series, strict: bool = True) -> Values:
        assert self.levels is not None
        text = isinstance(self.levels[0], str)
        if text != is_text(series.dtype):
            raise InputError(
                f"`{self.text}` is of type {series.dtype}, and the model's levels are "
                f"{first_few(self.levels)}. Convert the column to match them."
            )
        if text:
            coded = series.cast(pl.String).cast(pl.Enum(self.levels), strict=False).to_physical()
            positions = coded.cast(pl.Int32).fill_null(-1).to_numpy()
        elif not self.as_in_0_1 and (
            series.dtype == pl.Decimal
            or _is_beyond_floats(series)
            or any(float(level) != level for level in self.levels)
        ):
            distinct, known = series.unique(), {level: k for k, level in enumerate(self.levels)}
            found = [known.get(key, -1) for key in exact_keys(distinct)]
            positions = series.replace_strict(distinct, found, return_dtype=pl.Int32).to_numpy()
        else:
            # A Float32 holds a level such as 0.1 at its own precision.
            precision = np.float32 if series.dtype == pl.Float32 else np.float64
            levels = np.array(self.levels, dtype=precision)
            order, values = np.argsort(levels), series.cast(pl.Float64).to_numpy()
            nearest = order[np.searchsorted(levels[order[:-1]], values)]
            positions = np.where(levels[nearest] == values, nearest, -1)
        if strict and positions.min() < 0:
            unknown = series.filter(positions < 0)
            raise InputError(
                f"`{self.text}` holds {first_few(unknown.unique().sort().head(6).to_list())} in "
                f"at least {len(unknown):,} row(s), and the model knows only "
                f"{first_few(self.levels)}. Recode those rows to a known level, or filter them out."
            )
        return positions


def _differ_by_round_off(a: Values, b: Values) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f":
        return False
    size = np.abs(a[np.isfinite(a)]).max(initial=0)
    return np.allclose(a, b, rtol=1e-9, atol=1e-13 * size, equal_nan=True)


def _is_beyond_floats(series: pl.Series) -> bool:
    """Whether it holds whole numbers that floats would merge."""
    if not (series.dtype.is_integer() or series.dtype == pl.Decimal):
        return False
    ends: Any = series.min(), series.max()
    return any(end is not None and abs(end) >= EXACT_FLOATS for end in ends)


def _array(series: pl.Series) -> Values:
    """Numbers are widened, so that I(x**2) cannot overflow and Float32 loses nothing more."""
    if is_text(series.dtype):
        return series.cast(pl.String).to_numpy()
    if series.dtype in (pl.Boolean, pl.Float64):
        return series.to_numpy()
    return series.cast(pl.Float64).to_numpy()


def _levels(series: pl.Series, text: str, whole: bool) -> tuple[Any, ...]:
    """The levels that occur: in an Enum's order, else sorted."""
    if series.dtype == pl.Boolean:
        return (False, True)
    distinct = series.unique()
    is_exact = series.dtype.is_integer() or series.dtype == pl.Decimal
    if not (is_exact or isinstance(series.dtype, pl.Enum)):
        distinct = distinct.cast(pl.String if is_text(series.dtype) else pl.Float64)
    if distinct.dtype == pl.String and not compile_factor(text).categorical:
        numbers = distinct.str.strip_chars().cast(pl.Float64, strict=False).count()
        if numbers > _MOST_NUMBERED_LEVELS:
            raise InputError(
                f"`{text}` holds numbers as text ({numbers:,} distinct ones). {TEXT_TO_NUMBERS} "
                f"If each value is a category, write C({text})."
            )
    check_term_count(len(distinct) - 1, f"`{text}`, with one term for each level but the first,")
    if distinct.dtype.is_float() and not distinct.is_finite().all():
        raise InputError(f"The formula term `{text}` is NaN or infinite in some rows.")
    levels: list[Any] = exact_keys(distinct.sort()) if is_exact else distinct.sort().to_list()
    if whole and distinct.dtype.is_float():
        levels = [int(level) if level.is_integer() else level for level in levels]
    if len(levels) < 2:
        raise FitError(
            f"`{text}` is {levels[0]!r} in every row, so it has no effect to estimate. "
            "Remove it from the formula."
        )
    return tuple(levels)


def first_few(levels: Sequence[object]) -> str:
    return quoted(levels, 5)
