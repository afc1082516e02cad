"""The descriptions of the keywords that verbs share, written once."""

import inspect
import re
import textwrap

from survacc.api.unknown_keywords import Verb, explaining_keywords

KEYWORDS = {
    "risk": (
        "Predictions in which higher means sooner: a column, a curve of cumulative incidence, or a "
        "list, selector or dict of them. Give exactly one of `risk` and `survival`."
    ),
    "survival": (
        "The predicted chance of no event in the window, or a survival curve. It takes the same "
        "forms as `risk`."
    ),
    "horizon": (
        "How long the window lasts. A list gives a window for each. With Durations, a timedelta "
        'or a text such as `"90d"`, `"6mo"` or `"5y"`, a year being 365.25 days.'
    ),
    "landmark": (
        "When the window opens: one time, several, or in stacked landmark data a column. Only "
        "those still at risk then are scored."
    ),
    "time": "Follow-up time: numeric, or a Duration (then other times are timedeltas).",
    "event": "Whether follow-up ended in the event: Boolean or 0/1. With `cause`, the cause.",
    "cause": (
        "The cause of interest. `event` then holds a number for each cause and 0 for censored, or "
        'a name for each and `"censored"`.'
    ),
    "entry": (
        "When a row comes under observation: it is in the risk sets after `entry`, up to and "
        "including `time`. With `id`, the rows are start-stop rows."
    ),
    "id": "The subject. Its rows form one cluster in standard errors and resamples.",
    "weight": (
        "The inverse chance of being sampled, or a Boolean. Weight 0 leaves a row out, and its "
        "other values may then be null. For a number of identical subjects, use `count`."
    ),
    "count": (
        "How many identical subjects a row stands for, as in a tally. The result is that of the "
        "rows written out, and resamples draw subjects."
    ),
    "by": "Columns to group by. Each group is treated as if it had been passed alone.",
    "strata": (
        "Columns within whose combinations subjects are compared; one estimate pools them. By "
        "default the column `fold`, if there is one. `[]` compares everyone."
    ),
    "censoring": (
        "How to estimate the chance of remaining uncensored. By default, a reverse Kaplan-Meier "
        "curve within bands of the prediction, if the data show that censoring depends on it. "
        '`"independent"` is one curve, as in the textbooks. A formula such as `"~ age + site"` '
        "fits a Cox model of censoring. A curve is taken as known."
    ),
    "survival_after_censoring": (
        "For model-based weights, the chance that one who was censored in the window stays "
        "event-free to its end: a column, a survival curve, or a dict of them by prediction. "
        "By default it comes from the scored curve."
    ),
    "confidence": "The level of the intervals. `None` skips standard errors and their cost.",
    "reference": "The name of one prediction. Adds the others' paired differences from it.",
    "bootstrap": "A number of resamples, for percentile intervals in place of the usual ones.",
    "seed": "Fixes the resamples.",
    "executor": "A `concurrent.futures.Executor` to spread the resamples over.",
}
_FRAME = (
    "The data: a polars DataFrame or LazyFrame, or a pandas or Arrow frame. In "
    "`frame.survacc.{verb}(...)`, it is the frame before the dot."
)
_PLACEHOLDER, _HEADING = "{shared}", "Parameters\n----------\n"


def documented(verb: Verb) -> Verb:
    """Replace `{shared}` in a docstring by the verb's shared keywords that it does not describe.

    The verb then also says why it does not take any other keyword.
    """
    text = inspect.cleandoc(verb.__doc__ or "")
    headings = re.findall(r"^\w.*", text.partition(_HEADING)[2], re.M)
    described = {name for heading in headings for name in heading.split(", ")}
    missing = [name for name in inspect.signature(verb).parameters if name not in described]
    if "frame" in missing:
        frame = _entry("frame", _FRAME.format(verb=verb.__name__))
        text = text.replace(_HEADING, f"{_HEADING}{frame}\n")
    entries = [_entry(name, KEYWORDS[name]) for name in missing if name in KEYWORDS]
    verb.__doc__ = text.replace(_PLACEHOLDER, "\n".join(entries))
    return explaining_keywords(verb)


def _entry(name: str, description: str) -> str:
    return f"{name}\n{textwrap.indent(textwrap.fill(description, 88), '    ')}"
