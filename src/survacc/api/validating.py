"""From the arguments of `validate` to its table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl

from survacc.api.grouped import By, grouped_table
from survacc.api.query import Query
from survacc.api.refusals import read_inference
from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.columns import Frame, check_choice
from survacc.data.groups import Groups
from survacc.data.notes import Note
from survacc.data.selection import Field, Selection
from survacc.errors import FitError, InputError
from survacc.inference.assess import Block
from survacc.inference.executors import check_executor
from survacc.inference.metric import Arguments
from survacc.inference.table import Table, column_types
from survacc.metrics.evaluate import Evaluate
from survacc.models.cox.fitting import Fitter
from survacc.numerics.arrays import Ints
from survacc.validation.cross_validation import cross_validate
from survacc.validation.folds import Folds
from survacc.validation.learners import Learners, named_learners
from survacc.validation.optimism import correct_optimism
from survacc.validation.study import Study

_DESIGN = ("time", "event", "cause", "entry", "id", "weight")
# The rows of `count` are written out first, and `strata` are those of the Cox models.
_OF_THE_METRICS = (*_DESIGN, "horizon", "landmark", "censoring")
_REPEATS = 10
_MOST_SUBJECTS = 20_000_000
_DEFAULTS = {"folds": 5, "repeats": None, "resamples": 200}


class _Validate(Evaluate):
    verb = "validate"
    columns = dict.fromkeys(("apparent", "optimism"), pl.Float64)
    refuses = MappingProxyType(
        {
            "bootstrap": "Harrell's bootstrap is `method='bootstrap'`, with `resamples=`.",
            **dict.fromkeys(
                ("risk", "survival"), "it refits learners. For predictions, use `evaluate`."
            ),
        }
    )


class Validation:
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, given: Mapping[str, Any]) -> None:
        selection = self._selection = Selection(frame)
        named = named_learners(given["learners"], "learners")
        scoring = Arguments({name: given[name] for name in _OF_THE_METRICS})
        metric = _Validate(given["calibration"])
        query = self._query = Query(selection, metric, scoring, has_predictions=False)
        if query.timing.lengths.min() == 0:
            raise InputError("`horizon` must be positive: it is the length of the window.")
        design = {name: given[name] for name in _DESIGN}
        fitter = Fitter(given["ties"], given["penalty"])
        self._learners = Learners.select(
            selection, named, fitter, query.timing, given["strata"], **design
        )
        count = given["count"]
        # By name it is the very column that a function gets, so that one is set to 1 too.
        if isinstance(count, pl.Expr) and count.meta.is_column():
            count = count.meta.output_name()
        self._count = selection.add_optional(count, "count")
        self._folds = Folds.select(selection, given["folds"], query.outcome.id, given["seed"])
        self._is_bootstrap, self._replicates = _read_method(given, self._folds)
        if not isinstance(self._folds.given, Field):
            self._learners.check_subjects_are_known()
        check_executor(given["executor"])
        asked = Arguments({name: given[name] for name in ("confidence", "reference")})
        self._inference = read_inference(asked, list(named))
        self._inference.seed, self._inference.executor = self._folds.seed, given["executor"]
        # Every column tells tied rows apart, so that the draws do not depend on the learners.
        schema = frame.collect_schema()
        every = [selection.add(name, "frame") for name in schema if schema[name] != pl.Object]
        self._keys = [query.outcome.time, query.outcome.event, *every]
        self._types = column_types(query.metric, asked.reference is not None)
        self._by = By(selection, given["by"], self._types)

    def run(self, frame: Frame) -> Frame:
        query, by = self._query, self._by

        def schema(selected: pl.Schema) -> dict[str, Any]:
            axis = query.timing.axis(query.outcome, selected.to_frame())
            return by.schema(selected, self._types, axis)

        return grouped_table(
            frame, self._selection, by, query.outcome, schema, self._tables, self._tables
        )

    def _tables(
        self, selected: pl.DataFrame, groups: Groups, blank: Sequence[Note]
    ) -> tuple[Ints, pl.DataFrame]:
        if groups.codes is None:
            return np.zeros(1, np.int32), self._table(selected, blank)
        tables, order = [], groups.codes.argsort()
        for g, rows in enumerate(np.split(order, groups.bounds(len(order))[1:-1])):
            try:
                tables.append(self._table(selected[rows], blank))
            except InputError as error:
                group = self._by.described(selected, groups, g)
                kind = FitError if isinstance(error, FitError) else InputError
                raise kind(f"In the group {group}: {error}") from None
        return np.arange(groups.count).repeat(list(map(len, tables))), pl.concat(tables)

    def _table(self, selected: pl.DataFrame, blank: Sequence[Note]) -> pl.DataFrame:
        query, selected = self._query, self._shuffled(selected)
        cohort, learners = self._learners.read(selected, as_survival=True)
        groups, outer, landmarks = query.timing.split(selected, Groups(), query.outcome)
        samples, remarks = zip(*query.samples(selected, groups, landmarks), strict=True)
        study = Study(
            query.metric,
            learners,
            samples,
            selected.height,
            self._inference,
            query.tests_censoring,
            self._learners.rows_for_threads(cohort),
        )
        table = Table(
            query.metric, list(self._learners.named), self._inference.confidence is not None, ()
        )
        for block in self._blocks(study, selected, cohort):
            table.add(block, [*remarks[0], *blank])
        return table.lay_out(self._types, outer, samples[0].cohort.axis)[1]

    def _blocks(self, study: Study, selected: pl.DataFrame, cohort: Cohort) -> Iterator[Block]:
        if not self._is_bootstrap:
            splits = self._folds.splits(selected, cohort, self._replicates)
            return cross_validate(study, [fold for fold, _ in splits], len(splits[0][1]))
        ids = self._folds.id
        subject = np.arange(len(cohort)) if ids is None else Groups.of([ids.read(selected)]).codes
        assert subject is not None
        return correct_optimism(study, subject, self._replicates)

    def _shuffled(self, selected: pl.DataFrame) -> pl.DataFrame:
        """A row for each subject who counts, in a random order that owes nothing to the given one.

        It is not left sorted by time, as a learner may split its training rows by position.
        """
        kept, _, count = replace(self._query.outcome, count=self._count).counted_rows(
            selected, Groups()
        )
        rows = np.arange(selected.height) if kept is None else kept
        if not len(rows):
            raise InputError("There is no row of positive weight to fit the learners to.")
        if self._count is not None and count is not None:
            if count.sum() > _MOST_SUBJECTS:
                raise InputError(
                    f"{self._count.label} adds up to {count.sum():,.0f} subjects, and `validate` "
                    f"writes out at most {_MOST_SUBJECTS:,}. So many leave little optimism: use "
                    "`evaluate`."
                )
            selected = selected.with_columns(pl.lit(1).alias(self._count.key))
        order = Groups()
        for field in self._keys:
            if order.count < len(rows):
                order = order.split(Groups.of([field.read(selected).gather(rows)]))
        places = np.arange(len(rows)) if order.codes is None else order.codes.argsort()
        places = places if count is None else places.repeat(count.take(places).astype(np.intp))
        rng = np.random.default_rng([self._folds.seed, 2**32])
        return selected[rng.permutation(rows.take(places))]


def _read_method(given: Mapping[str, Any], folds: Folds) -> tuple[bool, int]:
    """Whether it is the bootstrap, and the number of resamples or repeats."""
    check_choice(method := given["method"], "method", ["cross_validation", "bootstrap"])
    unused = ["folds", "repeats"] if method == "bootstrap" else ["resamples"]
    for name in unused:
        if isinstance(given[name], pl.Expr) or given[name] != _DEFAULTS[name]:
            raise InputError(
                f"`{name}` has no part in `method={method!r}`. Leave it out, or change the method."
            )
    if method == "bootstrap":
        return True, checks.check_whole(given["resamples"], "resamples", 2)
    is_drawn = not isinstance(folds.given, Field)
    if given["repeats"] is None:
        return False, _REPEATS if is_drawn else 1
    repeats = checks.check_whole(given["repeats"], "repeats", 1)
    if repeats > 1 and not is_drawn:
        raise InputError("A column of `folds` is the same in every repeat. Leave `repeats` out.")
    return False, repeats
