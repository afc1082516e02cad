"""Whether a factor's code is made only of steps that work on each row by itself.

No trial on a few rows can show that: `np.minimum(x, np.quantile(x, 0.99))` leaves most rows alone.
"""

import ast

import numpy as np

_OF_EACH_ARGUMENT = ("I", "abs", "pow", "_number", "_argument")
# These look each row up in their other arguments.
_LOOK_UPS = ("isin", "digitize", "interp")


def is_row_wise(node: ast.expr) -> bool:
    """False means unknown. `node` is rewritten code, in which a column is `_columns[name]`."""
    match node:
        case ast.Constant() | ast.Subscript(value=ast.Name(id="_columns")):
            return True
        case ast.Name(id="float" | "int") | ast.Attribute(value=ast.Name(id="np")):
            return True
        case ast.BinOp(left=left, op=operator, right=right):
            return not isinstance(operator, ast.MatMult) and _all(left, right)
        case ast.UnaryOp(op=operator, operand=operand):
            return not isinstance(operator, ast.Not) and _all(operand)
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            is_whole = isinstance(operator, ast.In | ast.NotIn | ast.Is | ast.IsNot)
            return not is_whole and _all(left, right)
        case ast.Call(func=ast.Name(id="_transform")):
            return _all(*transform_parts(node)[0])
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            return name in _OF_EACH_ARGUMENT and _all(*arguments)
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr=name), args=[first, *rest]):
            rest += [keyword.value for keyword in node.keywords]
            if name in _LOOK_UPS:
                return _all(first) and not any(map(_has_call_or_column, rest))
            function = getattr(np, name, None)
            is_ufunc = isinstance(function, np.ufunc) and function.signature is None
            is_choice = name == "where" and len(rest) == 2
            return (is_ufunc or is_choice or name in ("clip", "round")) and _all(first, *rest)
        case ast.Call(func=ast.Attribute(value=owner, attr="astype" | "clip" | "round")):
            return _all(owner, *node.args, *(keyword.value for keyword in node.keywords))
    return False


def transform_parts(call: ast.Call) -> tuple[list[ast.expr], list[ast.expr]]:
    """What a transform is applied to, and its options, which only its learning reads."""
    _, name, *arguments = call.args
    count = len(arguments) if ast.literal_eval(name) == "te" else 1
    return arguments[:count], arguments[count:] + [keyword.value for keyword in call.keywords]


def reads_columns(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) and part.id == "_columns" for part in ast.walk(node))


def _has_call_or_column(node: ast.expr) -> bool:
    return reads_columns(node) or any(isinstance(part, ast.Call) for part in ast.walk(node))


def _all(*nodes: ast.expr) -> bool:
    return all(map(is_row_wise, nodes))
