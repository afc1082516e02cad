"""Dynamic predictions, as a lazy plan over a frame of visits."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from survacc.data.columns import Column, Frame, column
from survacc.data.selection import Field, Selection, check_frame
from survacc.data.times import SECONDS_PER_DAY, GivenTimes, TimeAxis, round_off
from survacc.errors import InputError
from survacc.inference.progress import progress_bar
from survacc.models.formulas.design import Design
from survacc.models.joint.baseline import Baseline
from survacc.models.joint.likelihood import Parameters, condition, survive
from survacc.models.joint.terms import Subjects, Terms
from survacc.models.joint.visits import Specification, VisitColumns
from survacc.models.storage.stored import Content, fields_of
from survacc.numerics.arrays import Floats
from survacc.numerics.threads import thread_map

_DEPTH = 18.0  # -log of the relative error of the integral over the random effects
_KEY = "\x00id"  # to join on, as polars would read an id named like ^a$ as a pattern
_DESIGNS = ("response", "fixed", "random", "hazard")
_ADDED = ("landmark", "horizon", "survival", "survival_after_censoring")


@dataclass(frozen=True)
class Predictor:
    """What predictions need from a fit."""

    given: Specification
    response: Design
    terms: Terms
    parameters: Parameters
    splits: int
    is_duration: bool

    def content(self) -> Content:
        designs = self.response, self.terms.fixed, self.terms.random, self.terms.hazard
        return {
            "arguments": fields_of(self.given),
            "designs": {name: d.content() for name, d in zip(_DESIGNS, designs, strict=True)},
            "baseline": fields_of(self.terms.baseline),
            "parameters": self.parameters._asdict(),
            "splits": self.splits,
            "is_duration": self.is_duration,
        }

    @classmethod
    def from_content(cls, content: Content) -> "Predictor":
        given, baseline = Specification(**content["arguments"]), Baseline(**content["baseline"])
        response, fixed, random, hazard = (
            Design.from_content(content["designs"][name]) for name in _DESIGNS
        )
        terms = Terms(fixed, random, hazard, baseline, given.visit)
        parameters = Parameters(**content["parameters"])
        return cls(given, response, terms, parameters, content["splits"], content["is_duration"])

    @property
    def unit(self) -> float:
        return SECONDS_PER_DAY if self.is_duration else 1.0

    @property
    def axis(self) -> TimeAxis:
        return TimeAxis(unit="us" if self.is_duration else None)

    def check_times(self, times: GivenTimes, latest: float, what: str) -> None:
        self.axis.meeting(times, "The time that the model was fitted to")
        end = self.terms.baseline.end
        if latest / self.unit > end * (1 + 1e-6):
            unit = " days" if self.is_duration else ""
            raise InputError(
                f"{what} is {latest / self.unit:g}{unit}, and the follow-up that the model was "
                f"fitted to ends at {end:g}{unit}. The hazard is unknown after that: lower "
                f"`{times.argument}`."
            )

    def baseline_hazard(self, at: GivenTimes) -> pl.DataFrame:
        self.check_times(at, max(at.values), "The last time")
        times = np.array(at.values)
        hazard = np.exp(self.terms.baseline.basis(times / self.unit) @ self.parameters.baseline)
        return pl.DataFrame({"time": self.axis.series("time", times), "hazard": hazard})

    def predict(self, frame: Frame, landmarks: GivenTimes, horizons: GivenTimes) -> Frame:
        self.check_times(landmarks, max(landmarks.values), "The landmark")
        latest = max(landmarks.values) + max(horizons.values)
        self.check_times(horizons, latest, "The end of the window")
        for times in (landmarks, horizons):
            if len(set(times.values)) < len(times.values):
                raise InputError(
                    f"`{times.argument}` holds a time twice, so each subject would be scored twice."
                )
        check_frame(frame)
        selection = Selection(frame)
        present = frame.collect_schema().names()
        time = _if_present(self.given.time, present)
        event = _if_present(self.given.event, present)
        columns = VisitColumns.select(selection, self.given, time, event)
        kept = self._kept(columns)
        has_time = time is not None

        def schema(selected: pl.Schema) -> dict[str, pl.DataType]:
            TimeAxis.of(selected[columns.visit.key]).meeting(landmarks, columns.visit.label)
            times = self.axis.dtype
            added = [times, times, pl.Float64(), pl.Float64()][: 3 + has_time]
            types = {name: selected[field.key] for name, field in kept.items()}
            types |= dict(zip(_ADDED, added, strict=False))
            return _answer_first(pl.DataFrame(schema=types)).schema

        compute = partial(self._compute, columns, landmarks, horizons)
        predictions = selection.run(frame, compute, schema)
        others = [name for name in present if name not in kept and name not in _ADDED]
        return self._with_last_values(predictions, frame, others, landmarks)

    def _kept(self, columns: VisitColumns) -> dict[str, Field]:
        """The subject's own columns, by their names in the result."""
        kept = {}
        for field in (columns.id, columns.time, columns.event):
            if field is not None:
                given = getattr(self.given, field.argument)
                kept[given if isinstance(given, str) else field.argument] = field
        for name in kept.keys() & _ADDED:
            raise InputError(
                f"Column {name!r} (`{kept[name].argument}`) is named like a column that `predict` "
                "adds. Rename it before fitting the model."
            )
        covariates = {f.name: f for f in columns.covariates if f.name not in (*kept, *_ADDED)}
        return kept | covariates

    def _compute(
        self,
        columns: VisitColumns,
        landmarks: GivenTimes,
        horizons: GivenTimes,
        frame: pl.DataFrame,
    ) -> pl.DataFrame:
        frame = columns.without_blank_rows(frame)
        visit_type = columns.visit.read(frame).dtype
        TimeAxis.of(visit_type).meeting(landmarks, columns.visit.label)
        seen = (1 + round_off(visit_type)) / self.unit
        time_type = pl.Float64() if columns.time is None else columns.time.read(frame).dtype
        subjects, rows, _ = columns.read(frame, self.response, max(landmarks.values) * seen)
        own = pl.DataFrame(
            {
                name: subjects.covariates.get_column(name)
                if field in columns.covariates
                else field.read(frame)[rows]
                for name, field in self._kept(columns).items()
            }
        )
        parts = []
        with progress_bar("Predicting", len(landmarks.values) * len(subjects.time)) as bar:
            for landmark in landmarks.values:
                at_risk = subjects.time > landmark / self.unit * (1 + round_off(time_type))
                cohort = subjects.take(np.flatnonzero(at_risk)).seen_by(landmark * seen)
                bar.update(len(subjects.time) - len(cohort.time))
                ends = (landmark + np.array(horizons.values)) / self.unit
                task = partial(self._survival, start=landmark / self.unit, ends=ends)
                chances = [np.empty((len(ends), 2, 0))]
                for chance in thread_map(task, cohort.blocks(), rows=100 * len(cohort.time)):
                    chances.append(chance)
                    bar.update(chance.shape[2])
                for horizon, chance in zip(horizons.values, np.dstack(chances), strict=True):
                    added = [
                        self.axis.series(name, np.full(len(cohort.time), value))
                        for name, value in (("landmark", landmark), ("horizon", horizon))
                    ]
                    added.append(pl.Series("survival", chance[0]))
                    if columns.time is not None:
                        added.append(pl.Series("survival_after_censoring", chance[1]))
                    parts.append(own.filter(at_risk).hstack(added))
        predictions = pl.concat(parts)
        if predictions.is_empty() and columns.time is not None and not frame.is_empty():
            raise InputError(
                f"{columns.time.label} is nowhere later than the landmark, so nobody is at risk "
                "there. Lower `landmark`. To predict for subjects who are still being followed, "
                "drop that column: it is read as the end of follow-up."
            )
        return _answer_first(predictions)

    def _survival(self, subjects: Subjects, start: float, ends: Floats) -> Floats:
        """By end and subject: S(end) / S(start), and S(end) / S(time) for those who left before."""

        def log_chance(group: Subjects, until: Floats | float) -> Floats:
            until = np.broadcast_to(until, len(group.time))
            follow_up = self.terms.follow_up(group, until, self.splits)
            given_markers = condition(self.parameters, self.terms.markers(group))
            return survive(self.parameters, follow_up, given_markers, _DEPTH).log_chance

        at_start, at_exit = log_chance(subjects, start), np.zeros(len(subjects.time))
        leaves = np.flatnonzero(subjects.time < ends.max())
        at_exit[leaves] = log_chance(subjects.take(leaves), subjects.time[leaves])
        ratios = np.empty((len(ends), 2, len(subjects.time)))
        for ratio, end in zip(ratios, ends, strict=True):
            at_end = log_chance(subjects, end)
            ratio[:] = at_end - at_start, np.where(subjects.time < end, at_end - at_exit, 0)
        return np.exp(np.minimum(ratios, 0))

    def _with_last_values(
        self, predictions: Frame, frame: Frame, names: list[str], landmarks: GivenTimes
    ) -> Frame:
        """Add other columns' last known values, in plain polars so that unused ones go unread."""
        id_name = predictions.collect_schema().names()[0]
        visit = column(self.given.visit)
        if not self.is_duration:
            visit = visit.cast(pl.Float64)
        slack = 1 + round_off(frame.collect_schema()[self.given.visit])
        keys = [f"value {number}" for number in range(len(names))]
        rows = (
            frame.lazy()
            .select(
                column(self.given.id).alias("id"),
                visit.alias("visit"),
                *(column(name).alias(key) for name, key in zip(names, keys, strict=True)),
            )
            .sort("visit", maintain_order=True)
        )
        last = pl.concat(
            rows.filter((pl.col("visit") <= self.axis.literal(at * slack)).fill_null(True))
            .group_by("id")
            .agg(pl.col(key).drop_nulls().last() for key in keys)
            .select(
                pl.col("id").alias(_KEY),
                self.axis.literal(at).alias("landmark"),
                *(pl.col(key).alias(name) for name, key in zip(names, keys, strict=True)),
            )
            for at in landmarks.values
        )
        keyed = predictions.lazy().with_columns(column(id_name).alias(_KEY))
        joined = keyed.join(last, [_KEY, "landmark"], "left", maintain_order="left").drop(_KEY)
        return joined.collect() if isinstance(frame, pl.DataFrame) else joined


def _answer_first(predictions: pl.DataFrame) -> pl.DataFrame:
    """The id, the window and `survival`: polars prints the first four columns of a wide frame."""
    names = [predictions.columns[0], *_ADDED[:3], *predictions.columns]
    return predictions[:, list(dict.fromkeys(names))]


def _if_present(given: Column, present: list[str]) -> Column | None:
    needed = [given] if isinstance(given, str) else given.meta.root_names()
    return given if set(needed) <= set(present) else None
