"""A polars expression as a tree of named operations, which any version of polars can build again.

polars' own serialised form does not last: a later version may refuse it, or read another operation
into it. Here it only suggests the options of a step, which is accepted if it builds an expression
equal to the user's.
"""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from operator import attrgetter
from typing import Any, TypeAlias

import polars as pl

from survacc.data.columns import column

Step: TypeAlias = dict[str, Any]

# The names here and in `_FUNCTIONS` belong to the format. If polars drops one, rebuild it here.
_METHODS = """
    eq ne lt le gt ge eq_missing ne_missing and_ or_ xor not_ add sub mul truediv floordiv mod pow
    neg abs sign floor ceil round log sqrt clip is_null is_not_null is_nan is_not_nan fill_null
    is_in is_between replace replace_strict cut bin_intervals alias to_physical struct.field
    min max mean median first last over dt.year dt.quarter dt.month dt.weekday dt.date dt.truncate
    dt.total_days dt.total_hours dt.total_seconds str.slice str.head str.tail str.contains
    str.starts_with str.ends_with str.to_lowercase str.to_uppercase str.strip_chars
"""
_PARTS = "weeks days hours minutes seconds milliseconds microseconds nanoseconds"


def describe(expression: pl.Expr) -> Step | None:
    """None if the expression has a step that the format lacks, such as a Python function."""
    inputs = expression.meta.pop()[::-1]
    steps = [describe(each) for each in inputs]
    if None in steps:
        return None
    for name, options in _guesses(expression, inputs):
        with suppress(Exception):  # a wrong guess can fail in any way
            if _apply(name, inputs, options).meta.eq(expression):
                return {"operation": name, "inputs": steps, "options": options}
    return None


def build(step: Step) -> pl.Expr:
    return _apply(step["operation"], list(map(build, step["inputs"])), step["options"])


def _apply(name: str, inputs: list[pl.Expr], options: dict[str, Any]) -> pl.Expr:
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](*inputs, **options)
    method: Callable[..., pl.Expr] = attrgetter(name)(inputs[0])
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return method(*inputs[1:], **options)


def _guesses(expression: pl.Expr, inputs: list[pl.Expr]) -> Iterator[tuple[str, dict[str, Any]]]:
    if not inputs and expression.meta.is_literal():
        series = pl.select(expression).to_series()
        with suppress(ValueError, IndexError):
            yield "value", {"value": _values(series)[0]}
            yield "value", {"value": _values(series)[0], "dtype": _type_words(series.dtype)}
        return
    yield from ((name, {}) for name in (*_METHODS.split(), *_FUNCTIONS))
    with suppress(Exception):  # a Python function may not serialise, and polars' form may change
        node = json.loads(expression.meta.serialize(format="json"))
        yield from _with_options(node, expression, inputs)


def _with_options(
    node: Any, expression: pl.Expr, inputs: list[pl.Expr]
) -> Iterator[tuple[str, dict[str, Any]]]:
    match node.get("Function", {}).get("function", node):
        case {"Column": name}:
            yield "column", {"name": name}
        case {"Selector": {"ByName": {"names": names}}}:
            yield "columns", {"names": names}
        case {"Alias": [_, name]}:
            yield "alias", {"name": name}
        case {"Cast": {"options": options}}:
            empty = pl.LazyFrame(schema=dict.fromkeys(expression.meta.root_names(), pl.Null))
            dtype = empty.select(expression).collect_schema().dtypes()[0]
            yield "cast", {"dtype": _type_words(dtype), "strict": options == "Strict"}
        case {"Cut": options}:
            yield "cut", options
        case {"Bin": {"method": {"Intervals": found}, "labels": labels}}:
            breaks = pl.read_ipc_stream(bytes(found["spec"]["Breaks"])).to_series()
            options = {"labels": labels or False, "right_closed": found["right_closed"]}
            yield "bin_intervals", {"intervals": _values(breaks), **options}
        case {"Round": {"decimals": decimals}}:
            yield "round", {"decimals": decimals}
        case {"Boolean": {"IsBetween": {"closed": closed}}}:
            yield "is_between", {"closed": closed.lower()}
        case {"StringExpr": {"Contains": options}}:
            yield "str.contains", options
        case {"StringExpr": {"ConcatHorizontal": {"delimiter": separator}}}:
            yield "concat_str", {"separator": separator}
        case {"StringExpr": {"Format": {"format": text, "insertions": places}}}:
            cuts = zip([0, *places], [*places, None], strict=True)
            yield "format", {"text": "{}".join(text.encode()[a:b].decode() for a, b in cuts)}
        case {"TemporalExpr": {"TotalDays": options}}:
            yield "dt.total_days", options
        case {"StructExpr": {"FieldByName": name}}:
            yield "struct.field", {"name": name}
        case {"StructExpr": {"SelectFields": {"ByIndex": {"indices": [index]}}}}:
            yield "field_at", {"index": index}


def _values(series: pl.Series) -> list[Any]:
    if isinstance(series.dtype, pl.List):
        return [_values(row) for row in series]
    values = (series.to_physical() if series.dtype.is_temporal() else series).to_list()
    if not all(isinstance(value, str | int | float | Decimal | None) for value in values):
        raise ValueError
    return values


def _type_words(dtype: Any) -> list[Any]:
    """The name of a type, and its arguments."""
    if isinstance(dtype, pl.Enum):
        return ["Enum", dtype.categories.to_list()]
    if isinstance(dtype, pl.List):
        return ["List", *_type_words(dtype.inner)]
    parts = ("time_unit", "time_zone", "precision", "scale")
    return [type(dtype).__name__, *(getattr(dtype, part) for part in parts if hasattr(dtype, part))]


def _type(name: str, *arguments: Any) -> Any:
    return pl.List(_type(*arguments)) if name == "List" else getattr(pl, name)(*arguments)


def _value(*, value: Any, dtype: Any = None) -> pl.Expr:
    value = list(value) if isinstance(value, tuple) else value
    if dtype is None:
        return pl.lit(value)
    return pl.lit(pl.Series([value]).cast(_type(*dtype)).to_list()[0], _type(*dtype))


_FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    "value": _value,
    "column": lambda *, name: column(name),
    "columns": lambda *, names: pl.selectors.by_name(names).as_expr(),
    "cast": lambda x, dtype, strict: x.cast(_type(*dtype), strict=strict),
    "when": lambda then, otherwise, when: pl.when(when).then(then).otherwise(otherwise),
    "at_most": lambda x, bound: x.clip(upper_bound=bound),
    "replace_or": lambda x, old, new, default: x.replace_strict(old, new, default=default),
    "format": lambda *inputs, text: pl.format(text, *inputs),
    "field_at": lambda x, index: x.struct[index],
    "duration": lambda *x: pl.duration(**dict(zip(_PARTS.split(), x, strict=True)), time_unit="us"),
    "concat_str": pl.concat_str,
    "struct": pl.struct,
    "coalesce": pl.coalesce,
    "min_horizontal": pl.min_horizontal,
    "max_horizontal": pl.max_horizontal,
}
