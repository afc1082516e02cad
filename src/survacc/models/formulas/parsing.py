"""A formula's terms, as patsy's grammar gives them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from math import comb
from tokenize import TokenError
from typing import Any

from patsy import PatsyError
from patsy.desc import Evaluator
from patsy.infix_parser import ParseNode
from patsy.parse_formula import parse_formula

from survacc.errors import InputError

# Bounds both a formula's terms and the columns that they expand to.
MAX_TERMS = 1000


@dataclass(frozen=True)
class Formula:
    """`response ~ terms`, where a term is a product of factors and a factor is Python code."""

    response: str | None
    intercept: bool
    terms: tuple[tuple[str, ...], ...]
    symbols: tuple[tuple[str, int], ...]  # each operator, `0` and `1`, with its place in the text
    slip: str | None  # the message for a step that does nothing, and so cannot be what was meant

    @property
    def factors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(code for term in self.terms for code in term))


def parse(formula: str) -> Formula:
    """Expand a formula into its terms, in the order written."""
    if not isinstance(formula, str):
        raise InputError(
            f'A formula must be a string such as "age + stage", got {type(formula).__name__}.'
        )
    return _parse(formula)


def check_as_written(formula: str, columns: Collection[str], *, has_intercept: bool = True) -> None:
    """Refuse a formula whose grammar would give something else than its writer meant."""
    parsed = parse(formula)
    for symbol, place in parsed.symbols:
        is_digit = symbol in "01" and not has_intercept and formula.strip() != "1"
        if is_digit or symbol in "-/":
            # The text between two spaces or other operators, as in `PD-1` or `waist/hip`.
            before = re.findall(r"[\w./-]*$", formula[:place])[0]
            name = before + re.findall(r"[\w./-]*", formula[place:])[0]
            if name in columns:
                raise InputError(
                    f"In a formula, `{symbol}` has a meaning of its own, so `{name}` does not read "
                    f'the column of that name. Write that column as Q("{name}").'
                )
    if parsed.slip is not None:
        raise InputError(parsed.slip)


def check_term_count(count: int, what: str) -> None:
    """Refuse a model too wide to fit, before anything of that size is built."""
    if count > MAX_TERMS:
        raise InputError(
            f"{what} expands to {count:,} terms, and the limit is {MAX_TERMS:,}. "
            "Leave out interactions, or merge the levels of text columns."
        )


@lru_cache(maxsize=256)
def _parse(formula: str) -> Formula:
    try:
        tree = parse_formula(formula)
        *left, right = tree.args
        expanded, nodes, slips = _expand(right)
    except InputError:
        raise
    # From Python 3.12, patsy lets the tokenizer's errors through, or fails an assertion on them.
    except (PatsyError, SyntaxError, TokenError, ValueError, AssertionError) as error:
        raise InputError(
            f"The formula cannot be read: {error}\n"
            'Write a column whose name is not a plain word as Q("its name").'
        ) from None
    return Formula(
        response=formula[: tree.token.origin.start].strip() if left else None,
        intercept=expanded.intercept or not expanded.intercept_removed,
        terms=tuple(tuple(factor.code for factor in term.factors) for term in expanded.terms),
        symbols=tuple(
            (formula[node.token.origin.start : node.token.origin.end], node.token.origin.start)
            for node in nodes
            if node.type not in ("PYTHON_EXPR", "NUMBER")
        ),
        slip=next(filter(None, slips), None),
    )


def _expand(root: Any) -> tuple[Any, list[Any], list[str | None]]:
    """Evaluate patsy's tree from the leaves up. Also gives its nodes, and their `_slip`.

    patsy's own walk overflows the stack on a sum of 500 terms, and never ends on a product of 30.
    """
    evaluator = Evaluator()
    expanded: dict[int, Any] = {}
    evaluator.add_op("EXPANDED", 0, lambda _, node: expanded.pop(node.token))
    nodes, slips = [root], []
    for node in nodes:
        nodes.extend(_operands(node))
    for node in reversed(nodes):
        operands = _operands(node)
        sizes = [len(expanded[id(operand)].terms) for operand in operands]
        if node.type == "**" and sizes == [1]:
            term = node.args[0].origin.relevant_code()
            raise InputError(
                f"In a formula, `**` crosses terms, so `{node.origin.relevant_code()}` is just "
                f"`{term}`. A power is written I(x**2)."
            )
        if len(operands) == 2:
            slips.append(_slip(node, *(set(expanded[id(operand)].terms) for operand in operands)))
        check_term_count(_product_size(node, sizes), "The formula")
        arguments = [
            ParseNode("EXPANDED", id(argument), [], argument.origin)
            if argument in operands
            else argument
            for argument in node.args
        ]
        result = evaluator.eval(ParseNode(node.type, node.token, arguments, node.origin))
        check_term_count(len(result.terms), "The formula")
        expanded[id(node)] = result
    digits = [leaf for node in nodes for leaf in node.args if leaf.type in ("ZERO", "ONE")]
    return expanded[id(root)], nodes + digits, slips


def _slip(node: Any, left: set[Any], right: set[Any]) -> str | None:
    code = node.args[1].origin.relevant_code()
    if node.type in ("*", ":") and left == right and len(left) == 1:
        return (
            f"In a formula, `{node.type}` crosses terms, so `{node.origin.relevant_code()}` is "
            f"just `{code}`. A power is written I(x**2)."
        )
    if node.type == "-" and not (left & right and _factors_of(right) <= _factors_of(left)):
        return (
            f"In a formula, `-` removes terms, and `{code}` is not among those before it. Write a "
            'difference as I(a - b), and a column with a hyphen in its name as Q("its-name").'
        )
    return None


def _factors_of(terms: set[Any]) -> set[Any]:
    return {factor for term in terms for factor in term.factors}


def _operands(node: Any) -> list[Any]:
    """The arguments that are sets of terms. An operator reads `0`, `1` and a power for itself."""
    return [argument for argument in node.args if argument.type not in ("ZERO", "ONE", "NUMBER")]


def _product_size(node: Any, sizes: list[int]) -> int:
    if node.type in ("*", ":") and len(sizes) == 2:
        return sizes[0] * sizes[1]
    if node.type == "**" and len(sizes) == 1 and node.args[1].type == "NUMBER":
        power = node.args[1].token.extra
        degree = min(int(power), sizes[0]) if power.isdigit() else 0
        return sum(comb(sizes[0], size) for size in range(1, degree + 1))
    return 0
