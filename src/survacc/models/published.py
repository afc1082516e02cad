"""A model that is known only by the figures in a paper."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.groups import Groups
from survacc.data.times import GivenTimes, TimeAxis, Times
from survacc.errors import InputError
from survacc.models.cox.baseline import Baseline
from survacc.models.cox.curve import CoxCurve, ModelCurve, SubdistributionCurve
from survacc.models.cox.hazard import Hazard
from survacc.models.cox.strata import Strata
from survacc.models.linear_score import PublishedScore, is_finite_number
from survacc.models.storage.stored import Content, Stored
from survacc.unknown_names import PREDICTING, refuse_name


@dataclass(frozen=True, eq=False, repr=False)
class PublishedModel(Stored, kind="published"):
    """What `survacc.published` returns. It prints as a summary, pickles, and has `save`."""

    _hazard: Hazard
    _gives: str | None  # "survival" or "incidence", as its baseline does

    @classmethod
    def of(cls, score: PublishedScore, baseline: Any) -> Self:
        if baseline is None:
            return cls(Hazard(score), None)
        table, axis = _table(baseline)
        name = "incidence" if "incidence" in table else "survival"
        return cls(Hazard(score, *_read_baseline(table, axis, name)), name)

    @property
    def formula(self) -> str:
        """The formula that it was given."""
        return self._score.formula

    @property
    def risk_score(self) -> pl.Expr:
        """The sum of each term times its coefficient, as an expression. It is not centred."""
        return self._score.expression().alias("risk_score")

    @property
    def survival(self) -> ModelCurve:
        """The survival curve. Pass it as `survival=`, or call it with a time for an expression."""
        return CoxCurve(self._giving("survival"))

    @property
    def incidence(self) -> ModelCurve:
        """The incidence curve of a Fine-Gray model. Pass it as `risk=`, or call it with a time."""
        return SubdistributionCurve(self._giving("incidence"))

    def baseline(self, at: Times | None = None) -> pl.DataFrame:
        """`time` and `survival` (or `incidence`) where the score is 0.

        Parameters
        ----------
        at
            A time or a list. By default, those of the baseline that was given.
        """
        name = self._gives or "survival"
        return self._giving(name).table(at, name)

    if not TYPE_CHECKING:  # a type checker would take every name as known

        def __getattr__(self, name):
            refuse_name(self, "A published model", name, PREDICTING)

    def __repr__(self) -> str:
        score = self._score
        names = score.names or [f"term {k + 1}" for k in range(len(score.values))]
        width = max(map(len, names), default=0)
        lines = [f"{name:<{width}}  {x:g}" for name, x in zip(names, score.values, strict=True)]
        return "\n".join([f"Published model: {score.formula}", "", *lines])

    @property
    def _score(self) -> PublishedScore:
        assert isinstance(self._hazard.score, PublishedScore)
        return self._hazard.score

    def _giving(self, name: str) -> Hazard:
        if self._gives is None:
            raise InputError(
                "This model was given no `baseline`, so it has a score and no curve. Pass the "
                "survival where the score is 0, as in `baseline={5: 0.8}`."
            )
        if self._gives != name:
            raise InputError(f"This model's `baseline` holds {self._gives}. Use `.{self._gives}`.")
        return self._hazard

    def _content(self) -> Content:
        return self._hazard.content() | {"gives": self._gives}

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        return cls(Hazard.from_content(content), content["gives"])


def _table(given: Any) -> tuple[pl.DataFrame, TimeAxis]:
    """The baseline as a frame whose times are floats, and how they were given."""
    if isinstance(given, pl.DataFrame) and "time" in given:
        if ("survival" in given) != ("incidence" in given):
            time = checks.read_times(given["time"], "The `time` of `baseline`")
            return given.with_columns(time=time), TimeAxis.of(given["time"].dtype)
    elif isinstance(given, Mapping) and all(map(is_finite_number, given.values())):
        times = GivenTimes.parse(list(given), "baseline")
        values = list(map(float, given.values()))
        return pl.DataFrame({"time": times.values, "survival": values}), times.axis
    raise InputError(
        "`baseline` must be a dict from times to the survival where the score is 0, as in "
        "{5: 0.8}, or a frame as `model.baseline()` gives it."
    )


def _read_baseline(
    table: pl.DataFrame, axis: TimeAxis, name: str
) -> tuple[Baseline, Strata | None]:
    """Other columns are strata. A null is a time past the follow-up of its stratum."""
    names = [each for each in table.columns if each not in ("time", name)]
    table, label = table.filter(table[name].is_not_null()), f"The {name} in `baseline`"
    if table.is_empty():
        raise InputError(f"`baseline` holds no {name}. Give it at one time at least.")
    values = checks.as_floats(table[name], label)
    values = checks.check_probabilities(values, label, "Correct them.")
    groups, time = Groups.of([table[each] for each in names]), table["time"].to_numpy()
    stratum = np.zeros(len(time), np.int32) if groups.codes is None else groups.codes
    order, bounds = np.lexsort((time, stratum)), groups.bounds(len(time))
    with np.errstate(divide="ignore"):
        hazard = 0 - (np.log(values) if name == "survival" else np.log1p(-values))[order]
    time, is_next = time[order], np.diff(stratum[order]) == 0
    if np.isinf(hazard).any():
        raise InputError(
            f"{label} leaves nobody event-free, whatever the score. Leave that time out."
        )
    if (is_next & (np.diff(time) == 0)).any():
        raise InputError("`baseline` holds a time twice. Give one value for each time and stratum.")
    if (is_next & (np.diff(hazard) < 0)).any():
        way, other = ("rises", "incidence") if name == "survival" else ("falls", "survival")
        raise InputError(f"{label} {way} with time. If the paper gives {other}, pass 1 minus that.")
    last_times, firsts = time[bounds[1:] - 1], order[bounds[:-1]]
    baseline = Baseline(
        bounds, time, hazard, last_times, axis.tolerance, axis.is_duration, is_linear=True
    )
    keys = [table[each].gather(firsts) for each in names]
    named = [(each, each) for each in names]
    return baseline, Strata.of(named, keys, table.schema) if names else None
