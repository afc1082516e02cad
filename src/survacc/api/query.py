"""A metric's arguments: checked before any row is read, and then turned into samples."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import polars as pl

from survacc.api import suspicions
from survacc.api.censoring import select_censoring
from survacc.api.predictions import PredictionArgument, select_predictions
from survacc.api.refusals import check_design, check_prediction, read_inference
from survacc.data.checks import MAX_POINTS, as_times, check_result_height
from survacc.data.cohort import Cohort
from survacc.data.curves import ExpressionValues
from survacc.data.groups import Groups
from survacc.data.notes import Note
from survacc.data.outcome import Outcome
from survacc.data.predictions import ColumnValues, Prediction
from survacc.data.sample import Sample
from survacc.data.selection import Field, Selection
from survacc.data.tally import COUNT, FEWEST_ROWS, tallied
from survacc.data.timing import Timing
from survacc.errors import InputError
from survacc.inference.metric import Arguments, Metric
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.sums import ones
from survacc.numerics.threads import in_parallel

_OTHER_COLUMNS = 8


class Query:
    def __init__(
        self, selection: Selection, metric: Metric, given: Arguments, has_predictions: bool = True
    ) -> None:
        metric.check(given)
        self.metric, self._given = metric, given
        design = given.cause, given.entry, given.id, given.weight, given.strata, given.count
        self.outcome = Outcome.select(selection, given.time, given.event, *design)
        self.outcome.numbers_ids_in_order = given.bootstrap is not None
        self.timing = Timing.select(selection, given.landmark, given.horizon)
        self._predictions = select_predictions(selection, given, metric) if has_predictions else []
        self.names = [prediction.name for prediction in self._predictions]
        if taken := metric.fixed_risks.keys() & self.names:
            raise InputError(
                f"`{metric.verb}` adds a prediction named {min(taken)!r} of its own. Rename yours, "
                "with `.alias(...)` or as a dict of names to predictions."
            )
        self.names += metric.fixed_risks
        self._censoring = select_censoring(selection, given.censoring)
        has_weights = metric.uses_censoring and not metric.model_weights
        self.tests_censoring = given.censoring is None and has_weights
        self._stacking: list[Field] = []
        for name in ("landmark", "horizon") if given.entry is None else ():
            self._stacking += [selection.add(name, name)] if name in selection.names else ()
        check_design(metric, given, self.timing)
        for prediction in self._predictions:
            check_prediction(metric, given, self.timing, prediction)
        self.inference = read_inference(given, self.names)

    def tally(self, frame: pl.DataFrame) -> tuple[Ints, pl.DataFrame] | None:
        """As `tallied`, if identical rows are identical subjects and no step reads across rows."""
        if frame.height < FEWEST_ROWS:
            return None
        outcome, sources = self.outcome, self._predictions
        is_plain = not (outcome.count or outcome.id or outcome.entry or self._censoring)
        # Comparing the columns of a long grid would cost more than reading a few of them.
        is_narrow = frame.width <= _OTHER_COLUMNS + len(sources) * self.timing.count
        if not (is_plain and is_narrow):
            return None
        time = outcome.axis(frame).dtype
        return tallied(frame) if all(each.is_row_wise(frame, time) for each in sources) else None

    def counting(self) -> "Query":
        """The same query of a `tally`."""
        query = copy(self)
        query.outcome = replace(self.outcome, count=COUNT)
        return query

    def samples(
        self, frame: pl.DataFrame, groups: Groups, landmarks: list[Floats | None]
    ) -> Iterator[tuple[Sample, list[Note]]]:
        """The sample at each landmark, from one sort, and what looks wrong with the data."""
        metric, timing, outcome = self.metric, self.timing, self.outcome
        windows = groups.count * len(self.names) * (1 if metric.integrated else timing.count)
        remedy = "Ask for fewer points, horizons or groups."
        check_result_height(windows * metric.n_points, remedy, MAX_POINTS)
        axis = timing.axis(outcome, frame, metric.at)
        if metric.pools_strata:
            outcome = replace(outcome, strata=())
        whole = outcome.ahead_of_landmarks if timing.has_landmark else outcome
        tasks = [partial(self._column, frame, groups, each) for each in self._predictions]
        rows = frame.height if metric.needs_ranks else 0
        cohort, *columns = in_parallel(partial(whole.read, frame, groups, axis), *tasks, rows=rows)
        timing.check_one_row_each(cohort, outcome.id)
        predictions = [
            each.read(frame, cohort, column)
            for each, column in zip(self._predictions, columns, strict=True)
        ]
        for name, risk in metric.fixed_risks.items():
            predictions.append(Prediction(False, ColumnValues(name, risk * ones(frame.height))))
        horizons = timing.nodes(metric.whole_window) if metric.integrated else timing.lengths
        remarks = self._suspicions(frame, cohort, predictions)
        for start in landmarks:
            at_risk = cohort if start is None else outcome.at_landmark(frame, groups, cohort, start)
            if metric.pools_strata and self.outcome.strata:
                at_risk = at_risk.changed(stratum=self.outcome.strata_of(frame, at_risk).codes)
            sample = Sample(
                at_risk, start, horizons, predictions, metric.reads, metric.model_weights
            )
            sample.any_scale, sample.needs_ranks = metric.any_scale, metric.needs_ranks
            if self._censoring is not None:
                sample.censoring, sample.has_censoring_curve = self._censoring(frame, sample), True
            elif self.tests_censoring and self._predictions:
                sample.allow_for_dependence(len(self._predictions), metric.integrated)
            yield sample, remarks

    def predicted_times(self, frame: pl.DataFrame, series: pl.Series, label: str) -> ColumnValues:
        """Negated, so that higher means sooner."""
        self.outcome.axis(frame).meeting_column(series.dtype, label, self.outcome.time.label)
        return ColumnValues(label, -as_times(series, label))

    def _suspicions(
        self, frame: pl.DataFrame, cohort: Cohort, predictions: list[Prediction]
    ) -> list[Note]:
        timing, given = self.timing, self._given
        for each in predictions:
            if type(curve := each.source) is ExpressionValues and not each.is_survival:
                suspicions.check_starts_as_risk(curve, cohort, timing.lengths.max())
        notes = (
            []
            if given.cause is None or isinstance(given.cause, str)
            else suspicions.of_status(cohort)
        )
        if given.entry is not None and given.id is None and len(cohort):
            notes += suspicions.of_entries(cohort, changes_estimate=timing.has_landmark)
        return notes + suspicions.of_stacking(cohort, frame, self._stacking)

    def _column(
        self, frame: pl.DataFrame, groups: Groups, prediction: PredictionArgument
    ) -> ColumnValues | None:
        """A column, which can be read and ranked while the outcome is sorted."""
        if not isinstance(field := prediction.source, Field):
            return None
        if self.metric.reads == "times":
            return self.predicted_times(frame, field.read(frame), field.label)
        column = ColumnValues.of(field.read(frame), field.label)
        if self.metric.needs_ranks and not self.outcome.strata:
            column.rank_ahead(groups, self.metric.reads, prediction.is_survival)
        column.is_read_once = self.timing.count == len(self.timing.lengths)
        return column
