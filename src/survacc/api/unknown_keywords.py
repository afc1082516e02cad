"""What every verb does first: read other libraries' frames, and explain unknown keywords."""

import inspect
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypeVar, cast

import polars as pl

from survacc.data.columns import as_polars
from survacc.errors import InputError, RowError
from survacc.inference.metric import Metric

Verb = TypeVar("Verb", bound=Callable[..., Any])

# The verbs (None for all), their keywords and the reason. The first that applies is given.
_REASONS: list[tuple[Collection[str] | None, str, str]] = [
    (
        ["case_cohort_weight", "censoring_weight", "kaplan_meier", "risk_set_size"],
        "by strata",
        "an expression gets its groups from polars. Add `.over(...)`.",
    ),
    (["landmark"], "landmark", "it stacks the landmarks that are given as `at`."),
    (
        [
            "at_risk",
            "case_cohort_weight",
            "curve",
            "follow_up",
            "landmark",
            "meta_analysis",
            "plot",
            "pool",
            "published",
            "table",
            "with_risk_score",
        ],
        "weight by landmark entry id strata cause censoring",
        "that has no bearing on its result. Pass it to the verb that estimates.",
    ),
    (["pairs"], "count", "it lists pairs of rows. Write the rows out, or sum them with `auc`."),
    (["risk_set_size"], "id cause", "that has no bearing on who is at risk."),
    (["joint_model"], "landmark", "one fit serves every landmark. Pass it to `predict`."),
    (
        ["joint_model"],
        "weight entry strata cause",
        "its likelihood is that of one whole cohort, followed from time 0 for one kind of event. "
        "In a case-cohort study, pass everyone, with the marker null outside the sample.",
    ),
    (
        ["fine_gray"],
        "entry",
        "its weights follow everyone from time 0. For delayed entry and start-stop rows, use the "
        "`incidence` of `cox(cause=)`.",
    ),
    (["fine_gray"], "ties", "it has Breslow's, as R's `crr` does."),
    (
        ["cox", "fine_gray"],
        "landmark",
        "a landmark model is a stratified one. Stack the rows with the verb `landmark`, and pass "
        "`strata='landmark'` and `id`.",
    ),
    (
        None,
        "by",
        "it fits one model to all rows. Put the group in the model, or call it on each part of "
        "`partition_by(...)`.",
    ),
    (None, "strata", "it pools no estimates over strata. Pass `by` for a result per group."),
    (
        None,
        "landmark",
        "it describes the rows as they are given. Filter to those at risk at the landmark; stacked "
        "data are then grouped by their landmark.",
    ),
    (
        None,
        "cause",
        "it gives the chance of being free of every cause. Pass `event=pl.col(...) > 0`, or get "
        "one cause's incidence from `risk_sets`.",
    ),
    (
        ["censoring_weight"],
        "censoring",
        "it estimates that curve. With a curve of your own, divide by its value.",
    ),
    (None, "censoring", "the censored count for as long as they were followed, without weights."),
]

# What other packages call them, where spelling alone would not tell.
_SYNONYMS = {
    "cluster": "id",
    "conf_level": "confidence",
    "duration_col": "time",
    "event_col": "event",
    "group_by": "by",
    "horizon": "at",
    "penalizer": "penalty",
    "random_state": "seed",
    "sample_weight": "weight",
    "start": "entry",
    "status": "event",
    "stop": "time",
    "tau": "horizon",
    "times": "horizon at",
}
# polars appends the failing expression, which is made of our internals, to an error's message.
_QUERY_PLAN = "\n\nThis error occurred in the following expression"


def explaining_keywords(verb: Verb) -> Verb:
    """The verb, with an `InputError` that gives the reason in place of Python's `TypeError`."""
    signature = inspect.signature(verb)
    known = signature.parameters
    names = frozenset(known)
    positional = [name for name, one in known.items() if one.kind is not one.KEYWORD_ONLY]

    takes_frame = positional[:1] == ["frame"]

    @wraps(verb)
    def checked(*args: Any, **keywords: Any) -> Any:
        if not names.issuperset(keywords):
            keyword = next(name for name in keywords if name not in names)
            raise InputError(_refusal(verb.__name__, keyword, known))
        if len(args) > len(positional):
            named = [f"`{name}=`" for name in known if name not in positional]
            raise TypeError(
                f"`{verb.__name__}` got too many arguments without a name. Give these as "
                f"keywords: {', '.join(named)}."
            )
        if args and takes_frame and type(args[0]) is not pl.DataFrame:
            args = as_polars(args[0]), *args[1:]
        try:
            return verb(*args, **keywords)
        except RowError as error:
            raise InputError(str(error).partition(_QUERY_PLAN)[0]) from None
        except InputError as error:
            error.args = (str(error).partition(_QUERY_PLAN)[0],)
            raise

    # `help` spells every type alias out, which buries the keywords in a page of types.
    bare = [one.replace(annotation=one.empty) for one in known.values()]
    checked.__dict__["__signature__"] = inspect.Signature(bare)
    return cast(Verb, checked)


def _refusal(verb: str, keyword: str, known: Collection[str]) -> str:
    own = [name for name in known if name != "frame"]
    reasons = {
        name: reason
        for verbs, names, reason in reversed(_REASONS)
        if verbs is None or verb in verbs
        for name in names.split()
    }
    for metric in _subclasses(Metric):
        reasons |= metric.refuses if getattr(metric, "verb", None) == verb else {}
    candidates = [*own, *reasons]
    close = [name for name in _SYNONYMS.get(keyword, "").split() if name in candidates]
    close = close or get_close_matches(keyword, candidates, n=1, cutoff=0.7)
    if not close:
        return f"`{verb}` takes no `{keyword}`. Its keywords are `{'`, `'.join(own)}`."
    if close[0] in own:
        return f"`{verb}` takes no `{keyword}`. Did you mean `{close[0]}`?"
    return f"`{verb}` takes no `{close[0]}`: {reasons[close[0]]}"


def _subclasses(parent: type[Metric]) -> list[type[Metric]]:
    return [each for child in parent.__subclasses__() for each in (child, *_subclasses(child))]
