"""Small, awkward cohorts, and calls of the metrics on them that the oracle can answer too."""

import math
import random
from dataclasses import dataclass, replace
from itertools import pairwise

import oracle
import polars as pl
from hypothesis import strategies as st

import survacc

_VALUES = {
    "p": [0.05, 0.2, 0.35, 0.5, 0.61, 0.7, 0.99],
    "other": [0.1, 0.3, 0.6, 0.85],
    "q": [0.0, 0.4, 0.75, 1.0],
    "rate": [0.11, 0.29, 0.53, 1.37, 2.03],
    "shape": [1.0, 1.7],
    "stay": [0.7, 0.9, 1.0],
}


@dataclass(frozen=True, repr=False)
class Curve:
    """One curve in two forms: on expressions for survacc, and on a row for the oracle."""

    name: str
    lazy: object
    plain: object

    def __repr__(self):
        return self.name


SURVIVAL = Curve(
    "SURVIVAL",
    lambda t: (-pl.col("rate") * (t / 3.3) ** pl.col("shape")).exp(),
    lambda row, t: math.exp(-row["rate"] * (t / 3.3) ** row["shape"]),
)
# It neither underflows nor runs out, so that every likelihood is finite.
GENTLE = Curve(
    "GENTLE",
    lambda t: 1 / (1 + pl.col("rate") * (t / 3.3) ** pl.col("shape")),
    lambda row, t: 1 / (1 + row["rate"] * (t / 3.3) ** row["shape"]),
)
INCIDENCE = Curve(
    "INCIDENCE", lambda t: 1 - SURVIVAL.lazy(t), lambda row, t: 1 - SURVIVAL.plain(row, t)
)
# It steps at the times that cohorts hold, so a left limit differs from the value.
STEPS = Curve(
    "STEPS", lambda t: pl.col("stay") ** t.floor(), lambda row, t: row["stay"] ** math.floor(t)
)
RISING_STEPS = Curve(
    "RISING_STEPS", lambda t: 1 - STEPS.lazy(t), lambda row, t: 1 - STEPS.plain(row, t)
)


def random_cohort(seed, size, *, events=(0, 1), entry=False, id=False, weight=False, strata=False):
    """Whole times up to 8, tied predictions, and zero weights with null predictions.

    `id` alone makes clusters. With `entry` it makes start-stop rows, with gaps and repeated events.
    """
    rng, rows = random.Random(seed), []
    for number in range(size):
        subject = {"site": rng.choice("ab")}
        subject |= {"stratum": rng.randrange(3)} if strata else {}
        subject |= {"id": number if entry else rng.randrange(size // 2 + 1)} if id else {}
        end = rng.randint(entry, 8)
        start = rng.choice([0, rng.randrange(end)]) if entry else 0
        cuts = {rng.randint(start, end) for _ in range(2)} if entry and id else set()
        periods = list(pairwise(sorted({start, end} | cuts))) or [(0, 0)]
        for low, high in periods:
            if high < end and rng.random() < 0.1:
                continue
            row = subject | {name: rng.choice(values) for name, values in _VALUES.items()}
            row["time"] = float(high)
            row["event"] = rng.choice(events) if high == end or rng.random() < 0.1 else 0
            row |= {"entry": float(low)} if entry else {}
            row |= {"weight": rng.choice([0.0, 0.3, 1.0, 1.0, 2.0, 2.0, 7.5])} if weight else {}
            rows.append(row | (dict.fromkeys(_VALUES) if row.get("weight") == 0 else {}))
    rng.shuffle(rows)
    return pl.DataFrame(rows, schema_overrides=dict.fromkeys(_VALUES, pl.Float64))


def cohorts(*, causes=False, **design):
    """Mostly `random_cohort`s that have an answer, and some that are tiny or have one outcome."""
    events = [(0, 1)] * 8 + [(1,), (0,)]
    return st.builds(
        random_cohort,
        st.integers(0, 2**32),
        st.sampled_from([12] * 4 + [20] * 4 + [6, 3, 2, 1]),
        events=st.sampled_from([(*kinds, 2, 2, 3) if causes else kinds for kinds in events]),
        **{name: st.just(value) for name, value in design.items()},
    )


@dataclass(frozen=True)
class Call:
    """A verb with its frame and keywords. The frame's design columns are passed by themselves."""

    verb: str
    frame: pl.DataFrame
    options: dict

    def __repr__(self):
        columns = self.frame.to_dict(as_series=False)
        return f"Call({self.verb!r}, pl.DataFrame({columns}), {self.options})"

    def on(self, frame):
        return replace(self, frame=frame)

    def but(self, **options):
        return replace(self, options=self.options | options)

    @property
    def side(self):
        return "risk" if "risk" in self.options else "survival"

    @property
    def rival(self):
        """Another prediction that could stand in this one's place."""
        if isinstance(self.options[self.side], str):
            return "other"
        return RISING_STEPS if self.side == "risk" else STEPS

    @property
    def keywords(self):
        design = {name: name for name in ("entry", "id", "weight") if name in self.frame.columns}
        design |= {"strata": "stratum"} if "stratum" in self.frame.columns else {}
        return design | {name: _form(value, "lazy") for name, value in self.options.items()}

    def result(self, frame=None):
        return getattr(survacc, self.verb)(self.frame if frame is None else frame, **self.keywords)

    def estimate(self):
        return self.but(confidence=None).result()["estimate"].item()

    @property
    def oracle_keywords(self):
        keywords = {name: _form(value, "plain") for name, value in self.options.items()}
        if "survival_after_censoring" in keywords:
            keywords["after"] = keywords.pop("survival_after_censoring")
        return keywords

    def expected(self, rows=None):
        rows = self.frame.to_dicts() if rows is None else rows
        return getattr(oracle, self.verb)(rows, **self.oracle_keywords)


def _form(value, form):
    if isinstance(value, dict):
        return {name: _form(item, form) for name, item in value.items()}
    return getattr(value, form) if isinstance(value, Curve) else value


def _flag(draw, fixed, name, choices=(False, True)):
    return fixed[name] if name in fixed else draw(st.sampled_from(choices))


def _design(draw, fixed):
    return {name: _flag(draw, fixed, name) for name in ("entry", "id", "weight")}


@st.composite
def window_calls(draw, verb="auc", **fixed):
    """A sound call of `auc` or `prediction_error`.

    These can be fixed: `method`, and the Booleans `entry`, `id`, `weight`, `causes`, `landmark`,
    `integrated`, `censoring` and `curve`.
    """
    method = _flag(draw, fixed, "method", ["ipcw", "ipcw", "model", "imputed"])
    design, options = _design(draw, fixed), {"method": method}
    causes = method == "ipcw" and _flag(draw, fixed, "causes")
    if causes:
        options["cause"] = draw(st.sampled_from([2, 1]))
    if design["entry"] or _flag(draw, fixed, "landmark"):
        options["landmark"] = draw(st.sampled_from([2, 0, 1, 1.5]))
    columns_only = causes and "landmark" in options
    needs_curve = verb == "prediction_error"
    integrated = _flag(draw, fixed, "integrated", [False, False, True])
    integrated &= not (columns_only and needs_curve)
    options["horizon"] = draw(st.sampled_from([3, 4, 2, 2.5, 5, 3.5, 1, 6, 0, 8]))
    if integrated:
        options |= {"horizon": draw(st.sampled_from([[2, 4], [5, 2.5, 3]])), "integrated": True}

    is_curve = (integrated and needs_curve) or (not columns_only and _flag(draw, fixed, "curve"))
    if causes or draw(st.booleans()):
        options["risk"] = INCIDENCE if is_curve else "p"
    else:
        options["survival"] = SURVIVAL if is_curve else "p"
    if method == "ipcw" and _flag(draw, fixed, "censoring", [False, False, True]):
        options["censoring"] = STEPS
    if method != "ipcw":
        sources = [STEPS] + ["q"] * (not integrated) + [None, None] * is_curve
        if source := draw(st.sampled_from(sources)):
            options["survival_after_censoring"] = source
    if verb == "prediction_error":
        options["loss"] = _flag(draw, fixed, "loss", ["squared", "absolute", "log"])
        options["scaled"] = _flag(draw, fixed, "scaled")
    return Call(verb, draw(cohorts(causes=causes, **design)), options)


@st.composite
def concordance_calls(draw, **fixed):
    """A sound call of Harrell's or Uno's C. As in `window_calls`, and `strata`, can be fixed."""
    method = _flag(draw, fixed, "method", ["harrell", "uno"])
    design, options = _design(draw, fixed), {"method": method, "risk": "p"}
    if causes := _flag(draw, fixed, "causes"):
        options["cause"] = draw(st.sampled_from([2, 1]))
    if (design["entry"] and method == "uno") or _flag(
        draw, fixed, "landmark", [False, False, True]
    ):
        options["landmark"] = draw(st.sampled_from([2, 0, 1, 1.5]))
    if horizon := draw(st.sampled_from([None, None, 3, 4.5, 9])):
        options["horizon"] = horizon
    frame = draw(cohorts(causes=causes, strata=_flag(draw, fixed, "strata"), **design))
    return Call("concordance", frame, options)


def rank_calls(**fixed):
    return window_calls("auc", **fixed) | concordance_calls(**fixed)


def calls(**fixed):
    return rank_calls(**fixed) | window_calls("prediction_error", **fixed)
