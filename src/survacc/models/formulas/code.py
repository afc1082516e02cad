"""The Python code of one factor: which columns it reads, and how it is run.

The code sees the frame's columns, `np` and the functions of formulas, and nothing of the caller's.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import isfinite
from numbers import Real
from types import CodeType
from typing import Any

import numpy as np
import patsy

from survacc.errors import InputError
from survacc.models.formulas.conditions import Comparison, comparisons, mistake_in
from survacc.models.formulas.row_wise import is_row_wise, reads_columns, transform_parts
from survacc.models.formulas.transforms import LEARNERS

_CONTRASTS = ("Treatment", "Sum", "Poly", "Helmert", "Diff", "ContrastMatrix")
_FUNCTIONS: dict[str, Any] = {
    "I": lambda x: x,
    **{function.__name__: function for function in (abs, float, int, list, pow, range)},
}
_BITWISE = ast.BitAnd | ast.BitOr | ast.BitXor
_EXACT = ast.Eq | ast.NotEq | ast.In | ast.NotIn | ast.Mod
_EXACT_FUNCTIONS = ("isin", "equal", "not_equal", "mod", "remainder")


@dataclass(frozen=True)
class Code:
    """A factor, compiled. With `C(...)` around it, this is what stands inside."""

    text: str
    columns: tuple[str, ...]
    compiled: CodeType | None  # None for a bare column
    categorical: bool = False
    contrast: Any = None
    levels: tuple[Any, ...] | None = None
    is_row_wise: bool = True  # by the steps that it is made of
    needs_every_digit: bool = False  # of its columns, as `==` and `%` do
    learns: bool = False  # whether a transform takes anything from the training rows
    computes_options: bool = False  # as `cr(x, knots=np.quantile(x, ...))` does
    comparisons: tuple[Comparison, ...] = ()
    mistake: str | None = None  # refused on learning, so that a stored model still runs

    def run(
        self, columns: Mapping[str, Any], transform: Callable[..., Any], as_in_0_1: bool
    ) -> Any:
        """Evaluate on arrays. `transform(position, name, *args)` stands in for each transform."""
        assert self.compiled is not None
        scope = {"_columns": columns, "_transform": transform, "_number": _number}
        scope["_argument"] = _FUNCTIONS["I"] if as_in_0_1 else _number
        return _evaluate(self.compiled, _FUNCTIONS | scope, self.text)


@lru_cache(maxsize=4096)
def compile_factor(text: str) -> Code:
    """Read a factor's code, without any data."""
    try:
        return Code(text, (text,), None) if text.isidentifier() else _read_code(text)
    except RecursionError:
        raise InputError(
            f"The formula term `{text[:40]}...` is too long. Add it with `with_columns`."
        ) from None


def _read_code(text: str) -> Code:
    try:
        node = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(
            f"The formula term `{text}` cannot be read. Join terms with +, and write a column "
            'whose name is not a plain word as Q("its name").'
        ) from None
    options: dict[str, Any] = {}
    if isinstance(node, ast.Call) and _called(node) == "C" and node.args:
        options = _category_options(node, text)
        node = node.args[0]
    rewriter = _Rewriter(text, node)
    bare = rewriter.column_name(node) is not None
    node = rewriter.visit(node)
    if not rewriter.columns:
        raise InputError(f'The formula term `{text}` reads no column. Write one as Q("its name").')
    parts = list(ast.walk(node))
    transforms = [p for p in parts if isinstance(p, ast.Call) and _called(p) == "_transform"]
    computes = any(reads_columns(o) for t in transforms for o in transform_parts(t)[1])
    return Code(
        text,
        tuple(rewriter.columns),
        None if bare else _compile(node),
        is_row_wise=is_row_wise(node),
        needs_every_digit=bool(options)
        or any(isinstance(p, _EXACT) or getattr(p, "attr", "") in _EXACT_FUNCTIONS for p in parts),
        learns=computes or any(map(_learns, transforms)),
        computes_options=computes,
        comparisons=tuple(each for part in parts for each in comparisons(part)),
        mistake=next(filter(None, map(mistake_in, parts)), None),
        **options,
    )


def _learns(call: ast.Call) -> bool:
    given = {each.arg: getattr(each.value, "value", True) for each in call.keywords}
    is_fixed = all(given.get(name) is not None for name in ("knots", "lower_bound", "upper_bound"))
    is_tensor = ast.literal_eval(call.args[1]) == "te"
    return isinstance(given.get("constraints"), str) or not (is_fixed or is_tensor)


def _category_options(call: ast.Call, text: str) -> dict[str, Any]:
    def options(contrast: Any = None, levels: Any = None) -> dict[str, Any]:
        if levels is not None:
            levels = tuple(x.item() if isinstance(x, np.generic) else x for x in levels)
            if len(set(levels)) < len(levels):
                raise ValueError("a level is given twice")
            is_text = all(isinstance(level, str) for level in levels)
            if not (is_text or all(isinstance(x, Real) and isfinite(x) for x in levels)):
                raise ValueError("its levels must be all text, or all finite numbers")
        return {"categorical": True, "contrast": contrast, "levels": levels}

    scope = _FUNCTIONS | {name: getattr(patsy, name) for name in _CONTRASTS} | {"C": options}
    without_data = ast.Call(call.func, call.args[1:], call.keywords)
    return dict(_evaluate(_compile(without_data), scope, text))


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


def _evaluate(compiled: CodeType, scope: dict[str, Any], text: str) -> Any:
    try:
        # Values that are not finite are counted and refused afterwards.
        with np.errstate(all="ignore"):
            return eval(compiled, {"np": np, **scope})
    except (InputError, MemoryError):
        raise
    except Exception as error:
        hint = " A power is written I(x**2)." if "^" in text else ""
        raise InputError(
            f"The formula term `{text}` cannot be computed: {str(error).rstrip('.')}.{hint}"
        ) from error


def _number(value: Any) -> Any:
    """Booleans count as 0 and 1. numpy would add them as `or`, and give their `exp` 3 digits."""
    is_boolean = isinstance(value, np.ndarray) and value.dtype == bool
    return value.astype(np.float64) if is_boolean else value


def _wrapped(function: str, node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), [node], [])


def _is_arithmetic(function: ast.expr) -> bool:
    """Whether it is a numpy function of floats that would get Booleans wrong."""
    match function:
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            if isinstance(found := getattr(np, name, None), np.ufunc):
                inputs = {kinds.partition("->")[0] for kinds in found.types}
                is_logical = "?" * found.nin in inputs and found is not np.add
                return "d" * found.nin in inputs and not is_logical
    return False


def _called(node: ast.expr) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


class _Rewriter(ast.NodeTransformer):
    """Turns columns into look-ups, so that a column may be named like a function, or anything."""

    def __init__(self, text: str, root: ast.expr) -> None:
        self.text = text
        self.columns: dict[str, None] = {}
        self.transforms = 0
        self.bound = {"np", "float", "int"} | {
            node.id
            for node in ast.walk(root)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }

    def column_name(self, node: ast.AST) -> str | None:
        """The column that `name`, `dotted.name` or `Q("any name")` stands for."""
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return name
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id not in self.bound:
            # As written: Python would normalise a name such as µg to other characters.
            return ast.get_source_segment(self.text, node)
        return None

    def visit(self, node: ast.AST) -> Any:
        name = self.column_name(node)
        if name is None:
            return super().visit(node)
        self.columns[name] = None
        return ast.Subscript(ast.Name("_columns", ast.Load()), ast.Constant(name), ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.expr:
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        name = _called(node)
        if isinstance(node.func, ast.Attribute):
            node.func.value = self.visit(node.func.value)
            if _is_arithmetic(node.func) and ast.Starred not in map(type, node.args):
                node.args = [_wrapped("_argument", argument) for argument in node.args]
        elif name in LEARNERS:
            self.transforms += 1
            node.args = [ast.Constant(self.transforms), ast.Constant(name), *node.args]
            node.func = ast.Name("_transform", ast.Load())
        elif name not in _FUNCTIONS:
            raise InputError(f"The formula term `{self.text}` cannot be computed. {_advice(name)}")
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, _BITWISE):
            node.left = _wrapped("_number", node.left)
        return node


def _advice(function: str | None) -> str:
    from_r = {
        "strata": "Pass strata as `strata=`.",
        "cluster": "Pass the subject as `id=`.",
        "factor": "Write a category as C(x).",
        **dict.fromkeys(
            ("ns", "rcs", "pspline"), "Write a natural spline as cr(x, df=3, constraints='center')."
        ),
        "poly": "Write a polynomial as x + I(x**2).",
        "relevel": "Choose a reference level with C(x, Treatment('its level')).",
        "ifelse": "Write np.where(condition, a, b).",
        "cut": "Write C(np.digitize(x, [50, 70])), with your own cut points.",
        "mean": "To subtract the mean, write center(x).",
        "offset": "A Cox model here takes no offset.",
        "min": "Write np.minimum(x, y).",
        "max": "Write np.maximum(x, y).",
        "C": "C(...) must stand outermost.",
        "Q": 'Q takes one name in quotes, as in Q("its name").',
    }
    if function in from_r:
        return from_r[function]
    if function in ("clip", "digitize", "isin", "round", "where") or isinstance(
        getattr(np, function or "", None), np.ufunc
    ):
        return f"Write np.{function}(...)."
    return f"Formulas know numpy as `np`, and I, Q, C, {', '.join(LEARNERS)}."
