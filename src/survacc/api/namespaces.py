"""`.survacc` on DataFrame, LazyFrame and Expr. Each method is a verb."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NoReturn

import polars as pl

from survacc.api.driver import EachGroup
from survacc.errors import InputError
from survacc.unknown_names import VERBS, refuse_name

Verb = Callable[..., Any]


@pl.api.register_dataframe_namespace("survacc")
@pl.api.register_lazyframe_namespace("survacc")
class FrameNamespace:
    """Survival verbs on a frame. Each is also a typed function, such as `survacc.auc(frame)`."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._receiver = frame

    def __getattr__(self, name: str) -> NoReturn:
        refuse_name(self, "`.survacc` on a frame", name, VERBS)


@pl.api.register_expr_namespace("survacc")
class ExprNamespace:
    """Survival verbs on the follow-up time. Metrics give one estimate per group."""

    def __init__(self, time: pl.Expr) -> None:
        self._receiver = time

    def __getattr__(self, name: str) -> NoReturn:
        refuse_name(self, "`.survacc` on an expression", name, VERBS)


def register(verbs: Iterable[Verb], scalars: Iterable[Verb]) -> None:
    """A verb goes to frames or to expressions as its first argument is `frame` or `time`.

    The `scalars` are metrics that an expression offers too.
    """
    for verb in verbs:
        receiver = next(iter(verb.__signature__.parameters))  # type: ignore[attr-defined]
        if receiver in ("frame", "time"):
            namespace = FrameNamespace if receiver == "frame" else ExprNamespace
            setattr(namespace, verb.__name__, _method(verb))
    for verb in scalars:
        setattr(ExprNamespace, verb.__name__, _scalar(verb))


def _method(verb: Verb) -> Verb:
    @wraps(verb)
    def method(self: FrameNamespace | ExprNamespace, /, *args: Any, **keywords: Any) -> Any:
        return verb(self._receiver, *args, **keywords)

    return method


def _scalar(verb: Verb) -> Verb:
    @wraps(verb)
    def method(self: ExprNamespace, /, **keywords: Any) -> Any:
        if "time" in keywords:
            raise InputError(
                "In this form the receiver is the time column, as in "
                f"`pl.col('time').survacc.{verb.__name__}(risk=...)`. Leave `time` out."
            )
        return verb(EachGroup(), time=self._receiver, **{"confidence": None} | keywords)

    return method
