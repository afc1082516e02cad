"""A formula's terms, by the grammar of patsy and R.

patsy's public parser overflows the stack on a sum of 500 terms, and never ends on a product of 30.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from io import StringIO
from tokenize import COMMENT, ERRORTOKEN, TokenError, generate_tokens
from typing import NamedTuple

from patsy import EvalFactor

from survacc.errors import InputError

# Bounds both a formula's terms and the columns that they expand to.
MAX_TERMS = 1000
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3, "**": 4}
_SYMBOLS = {*_PRECEDENCE, "~", "(", ")", ""}


class _Part(NamedTuple):
    terms: list[tuple[str, ...]]
    intercept: bool | None = None  # None if this part neither adds nor removes it
    number: int | None = None


class Formula:
    """`response ~ terms`, where a term is a product of factors and a factor is Python code."""

    def __init__(self, text: str) -> None:
        self.text, words = text, _split(text)
        first = next((k + 1 for k, (word, _) in enumerate(words) if word == "~"), 0)
        self.response = text[: words[first - 1][1]].strip() if first > 1 else None
        # Each operator, `0` and `1`, with its place in the text.
        self.symbols = [each for each in words[first:] if each[0] in {*_PRECEDENCE, "0", "1"}]
        self.mistakes: list[str] = []  # messages for steps that do nothing
        self._unread = [("", len(text)), *words[first:][::-1]]
        whole = self._up_to("")
        self.terms, self.intercept = whole.terms, whole.intercept is not False
        self.factors = tuple(dict.fromkeys(code for term in self.terms for code in term))

    def _up_to(self, closing: str) -> _Part:
        part = self._expression(0)
        if (word := self._unread.pop()[0]) != closing:
            raise SyntaxError(f"`{word}` is out of place")
        return part

    def _expression(self, precedence: int) -> _Part:
        """Read on for as long as the operators bind more tightly than `precedence`."""
        start, left = self._unread[-1][1], self._operand()
        while _PRECEDENCE.get(self._unread[-1][0], 0) > precedence:
            operator, middle = self._unread.pop()
            right, end = self._expression(_PRECEDENCE[operator]), self._unread[-1][1]
            sides = self.text[start:middle], self.text[middle + len(operator) : end]
            self._check_step(left, operator, right, *sides)
            left = _combine(left, operator, right)
        return left

    def _operand(self) -> _Part:
        word, start = self._unread.pop()
        if word == "(":
            return self._up_to(")")
        if word in ("+", "-"):
            part = self._expression(1)
            if word == "-" and part.number is None:
                raise SyntaxError("a `-` needs terms before it, unless it removes the intercept")
            return _combine(_Part([]), word, part)
        if word in _SYMBOLS:
            raise SyntaxError(f"a term is missing after `{self.text[:start]}`")
        if not word.isdecimal():
            return _Part([(EvalFactor(word).code,)])
        if word not in ("0", "1") and not self.text[:start].rstrip("( ").endswith("**"):
            raise SyntaxError("a number other than 0 and 1 can only follow `**`")
        return _Part([], word != "0", int(word))

    def _check_step(self, left: _Part, operator: str, right: _Part, one: str, other: str) -> None:
        same = set(map(frozenset, left.terms)) & set(map(frozenset, right.terms))
        is_square = operator in ("*", ":") and same and len(left.terms + right.terms) == 2
        if is_square or (operator == "**" and len(left.terms) == 1):
            self.mistakes.append(
                f"In a formula, `{operator}` crosses terms, so `{(one + operator + other).strip()}`"
                f" is just `{one.strip()}`. A power is written I(x**2)."
            )
        is_known = set().union(*right.terms) <= set().union(*left.terms)
        if operator == "-" and left.number is right.number is None and not (same and is_known):
            self.mistakes.append(
                f"In a formula, `-` removes terms, and `{other.strip()}` is not among those before "
                "it. Write a difference as I(a - b), and a column with a hyphen in its name as "
                'Q("its-name").'
            )


def parse(formula: str) -> Formula:
    if not isinstance(formula, str):
        raise InputError(
            f'A formula must be a string such as "age + stage", got {type(formula).__name__}.'
        )
    return _parse(formula)


def check_as_written(formula: str, columns: Collection[str], *, has_intercept: bool = True) -> None:
    """Refuse a formula whose grammar would give something else than its writer meant."""
    parsed = parse(formula)
    for symbol, place in parsed.symbols:
        is_digit = symbol in "01" and not has_intercept and parsed.text != "1"
        if is_digit or symbol in "-/":
            # The text between two spaces or other operators, as in `PD-1` or `waist/hip`.
            before = re.findall(r"[\w./-]*$", parsed.text[:place])[0]
            name = before + re.findall(r"[\w./-]*", parsed.text[place:])[0]
            if name in columns:
                raise InputError(
                    f"In a formula, `{symbol}` has a meaning of its own, so `{name}` does not read "
                    f'the column of that name. Write that column as Q("{name}").'
                )
    if parsed.mistakes:
        raise InputError(parsed.mistakes[0])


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
        return Formula(re.sub(r"[\r\n]", " ", formula).strip() or "1")
    except (SyntaxError, TokenError, RecursionError) as error:
        raise InputError(
            f"The formula cannot be read: {error.args[0]}. "
            'Write a column whose name is not a plain word as Q("its name").'
        ) from None


def _split(text: str) -> list[tuple[str, int]]:
    """The formula's own symbols and the code between them, each with its place."""
    words, depth = [("", 0)], 0
    for kind, token, (_, start), (_, end), _ in generate_tokens(StringIO(text).readline):
        is_in_code = words[-1][0] not in _SYMBOLS
        if kind in (COMMENT, ERRORTOKEN):
            raise SyntaxError(f"`{text[start:].strip()}` is no code")
        if depth or token not in _SYMBOLS or (token == "(" and is_in_code):
            start = words.pop()[1] if is_in_code else start
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        words += [(text[start:end], start)] if token else []
    return words[1:]


def _combine(left: _Part, operator: str, right: _Part) -> _Part:
    if operator == "+":
        is_set = right.intercept or right.number == 0
        return _Part(_unique(left.terms + right.terms), (right if is_set else left).intercept)
    if operator == "-":
        gone, is_set = set(map(frozenset, right.terms)), right.intercept or right.number == 0
        kept = [term for term in left.terms if frozenset(term) not in gone]
        return _Part(kept, not right.intercept if is_set else left.intercept)
    if operator == "**" and not right.number:
        raise SyntaxError("`**` needs a positive whole number after it")
    if left.intercept or (right.intercept and operator != "**"):
        raise SyntaxError("the intercept cannot be crossed with a term")
    if operator == "**":
        terms = left.terms
        for _ in range(min(right.number or 1, len(terms)) - 1):
            terms = _unique(terms + [a + b for a in left.terms for b in terms])
        return _Part(terms)
    crossed = [sum(left.terms, ())] if operator == "/" else left.terms
    check_term_count(len(crossed) * len(right.terms), "The formula")
    alone = {":": [], "/": left.terms, "*": left.terms + right.terms}[operator]
    return _Part(_unique(alone + [a + b for a in crossed for b in right.terms]))


def _unique(terms: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The first of the terms that have the same factors, with each factor once."""
    found: dict[frozenset[str], tuple[str, ...]] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    check_term_count(len(found), "The formula")
    return list(found.values())
