"""From one row per visit to checked subjects, for fitting and for prediction alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.columns import Column, column
from survacc.data.groups import Groups
from survacc.data.selection import Field, Selection
from survacc.data.times import SECONDS_PER_DAY, TimeAxis, round_off
from survacc.errors import InputError
from survacc.models.formulas.design import Design, source_columns
from survacc.models.formulas.parsing import check_as_written, parse
from survacc.models.joint.terms import Subjects
from survacc.numerics.arrays import Bools, Floats, Ints

_OUTCOME = "Repeat the end of follow-up, and the status then, in each of a subject's rows."


@dataclass(frozen=True)
class Specification:
    """The formulas and columns that the user named."""

    marker: str
    random: str
    hazard: str
    id: Column
    visit: str
    time: Column
    event: Column

    def __post_init__(self) -> None:
        column(self.time, "time")
        column(self.event, "event")
        if not isinstance(self.visit, str):
            raise InputError(
                "`visit` must be a column name, because the formulas refer to it. "
                "Add the expression to the frame with `with_columns`, then pass its name."
            )
        if not parse(self.marker).response or len(parse(self.response).factors) != 1:
            raise InputError(
                f'`marker` needs one marker on its left side, as in "y ~ {self.visit}", '
                f"got {self.marker!r}."
            )
        for argument, formula in (("random", self.random), ("hazard", self.hazard)):
            if parse(formula).response is not None:
                raise InputError(f"`{argument}` takes no left side, got {formula!r}. Remove it.")
        for argument, formula in (("marker", self.marker), ("random", self.random)):
            if any("|" in code and "(" not in code for code in parse(formula).factors):
                raise InputError(
                    f"`{argument}` names no grouping with `|`, got {formula!r}. Pass the terms "
                    f'that differ between subjects as `random="{self.visit}"`, and the subject '
                    "as `id=`."
                )

    def check_as_written(self, columns: Collection[str]) -> None:
        for formula in (self.response, self.marker, self.random, self.hazard):
            check_as_written(formula, columns)
        if parse(self.response).symbols:
            raise InputError(f"Write arithmetic on the marker as I({self.response}).")

    @property
    def response(self) -> str:
        return parse(self.marker).response or ""


@dataclass(frozen=True)
class VisitColumns:
    """The selected columns. New subjects may come without `time` and `event`."""

    response_formula: str
    id: Field
    visit: Field
    time: Field | None
    event: Field | None
    response: Sequence[Field]
    covariates: Sequence[Field]

    @classmethod
    def select(
        cls, selection: Selection, given: Specification, time: Column | None, event: Column | None
    ) -> "VisitColumns":
        assert selection.source is not None
        schema = selection.source.collect_schema()
        schema[given.visit] = pl.Float64()
        response = source_columns(given.response, schema)
        terms = {
            argument: source_columns(getattr(given, argument), schema)
            for argument in ("marker", "random", "hazard")
        }
        if given.visit in terms["hazard"]:
            raise InputError(
                f"`hazard` takes baseline covariates, and reads the visit time {given.visit!r}. "
                "Remove it: the baseline hazard already changes with time."
            )
        # Of several columns, as in exit - entry, one may well be known at baseline.
        roots = (set(column(each).meta.root_names()) for each in (given.time, given.event))
        outcomes = {name for names in roots if len(names) == 1 for name in names}
        for argument, names in (("visit", [given.visit]), ("marker", response), *terms.items()):
            for name in outcomes.intersection(names):
                raise InputError(
                    f"`{argument}` reads {name!r}, which is the outcome and unknown when a "
                    "prediction is made. `time` is the end of follow-up, and `visit` another "
                    "column, with the time of each measurement, for the formulas to use."
                )
        covariates: dict[str, Field] = {}
        for argument, names in terms.items():
            for name in names:
                if name != given.visit:
                    covariates.setdefault(name, selection.add(name, argument))
        return cls(
            given.response,
            selection.add(given.id, "id"),
            selection.add(given.visit, "visit"),
            selection.add_optional(time, "time"),
            selection.add_optional(event, "event"),
            [selection.add(name, "marker") for name in response],
            list(covariates.values()),
        )

    def without_blank_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Leave out the rows that are null in every selected column."""
        if not self.id.read(frame).has_nulls():
            return frame
        return frame.filter(pl.any_horizontal(pl.all().is_not_null()))

    def read(
        self, frame: pl.DataFrame, response: Design | None = None, until: float = np.inf
    ) -> tuple[Subjects, Ints, Design | None]:
        """The subjects in order of id, a row of each, and the marker's transform, if it has values.

        The marker is read up to `until`. Its transform is learnt, unless `response` is given.
        """
        ids = self.id.read(frame)
        checks.check_no_nulls(ids, self.id.label)
        groups = Groups.of([ids])
        assert groups.codes is not None
        subject, rows = groups.codes, groups.examples()

        measured, visit = self._measured_rows(frame, until)
        marker = np.empty(0)
        if len(measured):
            response, marker = self._read_marker(frame, measured, visit, response)
        time, event = np.full(groups.count, np.inf), np.zeros(groups.count, bool)
        if self.time is not None:
            time = self._read_time(frame, self.time, subject, groups.count)
            slack = 1 + max(round_off(field.read(frame).dtype) for field in (self.time, self.visit))
            if (late := visit > time[subject[measured]] * slack).any():
                checks.refuse_rows(
                    self.visit.label,
                    f"visits after the end of follow-up in {self.time.name!r} (as for subject "
                    f"{ids[int(measured[late][0])]!r})",
                    int(late.sum()),
                    "Give both in the same unit, or filter those visits out.",
                )
        if self.event is not None:
            remedy = "Say which value is the event, as in `event=pl.col(...) == value`."
            flags = checks.read_flags(self.event.read(frame), self.event.label, remedy)
            self._check_constant(frame, self.event, flags != flags[rows][subject], _OUTCOME)
            event = flags[rows]

        covariates = [
            self._read_covariate(frame, field, subject, rows) for field in self.covariates
        ]
        # Sorting on the marker too makes the sums, to the last bit, independent of the row order.
        order = np.lexsort((marker, visit, subject[measured]))
        subjects = Subjects(
            pl.DataFrame([*covariates, pl.Series(self.visit.name, np.zeros(groups.count))]),
            time,
            event,
            np.append(0, np.bincount(subject[measured], minlength=groups.count).cumsum()),
            visit[order],
            marker[order],
        )
        return subjects, rows, response

    def _measured_rows(self, frame: pl.DataFrame, until: float) -> tuple[Ints, Floats]:
        known = np.ones(frame.height, dtype=bool)
        for field in self.response:
            known &= field.read(frame).is_not_null().to_numpy()
        # Visit times may be negative, as that of a screening visit is.
        series, label = self.visit.read(frame).filter(known), self.visit.label
        checks.check_no_nulls(series, label)
        visit = _in_model_unit(checks.as_times(series, label), series)
        checks.check_finite(visit, label)
        return np.flatnonzero(known)[visit <= until], visit[visit <= until]

    def _read_marker(
        self, frame: pl.DataFrame, measured: Ints, visit: Floats, response: Design | None
    ) -> tuple[Design, Floats]:
        remedy = "A marker that was not measured is null: use `.fill_nan(None)`, or correct it."
        values = {self.visit.name: visit}
        for field in self.response:
            if field.name not in values:
                values[field.name] = checks.as_floats(field.read(frame)[measured], field.label)
                checks.check_finite(values[field.name], field.label, remedy)
        rows = pl.DataFrame(values)
        if response is None:
            response = Design.learn(self.response_formula, rows, intercept=False)
            if len(response.terms) != 1 or response.factors[0].levels is not None:
                raise InputError(
                    f"The marker `{self.response_formula}` must be one number per visit, with "
                    "roughly normal errors. Pass a numeric column, or a transform of one."
                )
        return response, response.matrix(rows)[:, 0]

    def _read_time(self, frame: pl.DataFrame, field: Field, subject: Ints, count: int) -> Floats:
        series, visit = field.read(frame), self.visit.read(frame)
        TimeAxis.of(series.dtype).meeting_column(visit.dtype, self.visit.label, field.label)
        by_row = _in_model_unit(checks.read_times(series, field.label), series)
        time = np.zeros(count)
        np.maximum.at(time, subject, by_row)
        differs = by_row * (1 + round_off(series.dtype)) < time[subject]
        self._check_constant(frame, field, differs, _OUTCOME)
        return time

    def _read_covariate(
        self, frame: pl.DataFrame, field: Field, subject: Ints, rows: Ints
    ) -> pl.Series:
        """Each subject's value, which may be written in only some of their rows."""
        series = field.read(frame)
        known, rows = np.flatnonzero(series.is_not_null().to_numpy()), rows.copy()
        rows[subject[known]] = known
        values = series[rows]
        if values.has_nulls():
            remedy = "Only the marker may be missing: fill it in, or filter those subjects out."
            found = "no value for a subject"
            checks.refuse_rows(field.label, found, values[subject].null_count(), remedy)
        remedy = (
            f"Only the marker and {self.visit.name!r} may change. Write a function of time in the "
            f"formula, as in I({self.visit.name}**2), and use the baseline value of anything else."
        )
        differs = (series != values[subject]).fill_null(False).to_numpy()
        self._check_constant(frame, field, differs, remedy)
        return values.alias(field.name)

    def _check_constant(
        self, frame: pl.DataFrame, field: Field, differs: Bools, remedy: str
    ) -> None:
        if differs.any():
            example = self.id.read(frame)[int(differs.argmax())]
            found = f"values that vary within a subject (as for {example!r})"
            checks.refuse_rows(field.label, found, int(differs.sum()), remedy)


def _in_model_unit(times: Floats, series: pl.Series) -> Floats:
    # Formulas need numbers, so a Duration counts in days.
    return times / SECONDS_PER_DAY if series.dtype == pl.Duration else times
