"""A seeded cohort for any set of study designs, with the keywords that declare them."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import polars as pl
from strategies import STEPS, random_cohort

HORIZON, LANDMARK, STARTS = 3, 2, (1.5, 2.0)
KEYWORDS = {
    "weight": {"weight": "weight"},
    "by": {"by": "site"},
    "landmark": {"landmark": LANDMARK},
    "stacked": {"landmark": "start"},
    "entry": {"entry": "entry"},
    "start-stop": {"entry": "entry", "id": "id"},
    "cluster": {"id": "id"},
    "strata": {"strata": "stratum"},
    "cause": {"cause": 1},
    "censoring": {"censoring": STEPS.lazy},
}
# Of each of these, a study has one at most.
RIVALS = [{"landmark", "stacked"}, {"entry", "start-stop", "cluster"}]


@dataclass(frozen=True)
class Part:
    """The rows behind one group of a result, and what the oracles must know of them."""

    key: dict
    frame: pl.DataFrame
    options: dict

    def of(self, result):
        return result.filter(**self.key) if self.key else result


@dataclass(frozen=True)
class Study:
    designs: frozenset
    seed: int = 0
    size: int = 36
    dropped: frozenset = frozenset()  # keywords that are not passed

    def __contains__(self, design):
        return design in self.designs

    def without(self, *keywords):
        return replace(self, dropped=self.dropped | set(keywords))

    @cached_property
    def frame(self):
        if "stacked" not in self:
            return self._cohort(0)
        stack = pl.concat(
            self._cohort(k).filter(pl.col("time") > start).with_columns(start=start)
            for k, start in enumerate(STARTS)
        )
        if "cluster" in self:
            stack = stack.with_columns(id=pl.row_index().over("start"))
        return stack.sample(fraction=1, shuffle=True, seed=self.seed)

    def _cohort(self, number):
        return random_cohort(
            2 * self.seed + number,
            self.size * (1 + ("by" in self or "strata" in self)),
            events=(0, 1, 1, 2) if "cause" in self else (0, 1, 1),
            entry="entry" in self or "start-stop" in self,
            id="cluster" in self or "start-stop" in self,
            weight="weight" in self,
            strata="strata" in self,
        )

    @property
    def keywords(self):
        given = {k: v for design in self.designs for k, v in KEYWORDS[design].items()}
        return {name: value for name, value in given.items() if name not in self.dropped}

    def parts(self, *keys):
        """One for each `by` group and landmark, and for each value of any further keys."""
        keys = ["site"] * ("by" in self) + ["start"] * ("stacked" in self) + list(keys)
        frame = self.frame.with_row_index("row")
        options = {"cause": 1} if "cause" in self else {}
        options |= {"censoring": STEPS.plain} if "censoring" in self else {}
        options |= {"landmark": LANDMARK} if "landmark" in self else {}
        for rows in frame.partition_by(keys) if keys else [frame]:
            key = {"site": rows["site"][0]} if "by" in self else {}
            start = {"landmark": rows["start"][0]} if "stacked" in self else {}
            yield Part(key | start, rows, options | start)


def in_days(frame, keywords):
    """The same call with Durations for times."""

    def converted(name, value):
        if callable(value):
            return lambda t: value(t.dt.total_microseconds() / 86_400e6)
        if isinstance(value, dict):
            return {key: converted(name, item) for key, item in value.items()}
        is_time = name in ("landmark", "horizon") and not isinstance(value, str)
        return timedelta(days=value) if is_time else value

    times = pl.selectors.by_name("time", "entry", "start", require_all=False)
    frame = frame.with_columns((times * 86_400e3).cast(pl.Int64).cast(pl.Duration("ms")))
    return frame, {name: converted(name, value) for name, value in keywords.items()}
