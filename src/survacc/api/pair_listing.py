"""The pairs behind an AUC, as one frame or as a stream of them."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from survacc.api.grouped import By
from survacc.api.query import Query
from survacc.data.columns import frame_of
from survacc.data.selection import Selection
from survacc.data.window import Window
from survacc.errors import InputError, RowError
from survacc.inference.estimating import estimates_of
from survacc.inference.metric import TIME, Arguments
from survacc.metrics.auc.estimate import Auc, Method
from survacc.metrics.auc.pair_list import PairList
from survacc.numerics.arrays import Ints

MAX_EAGER_PAIRS = 30_000_000  # about 2 GB
BATCH = 2**18
_TYPES = {
    "prediction": pl.String,
    **dict.fromkeys(("landmark", "horizon"), TIME),
    **dict.fromkeys(("case", "control"), pl.UInt32),
    "kind": pl.Int8,
    **dict.fromkeys(("pair_weight", "concordant"), pl.Float64),
}


class _Pairs(Auc):
    verb, within_folds = "pairs", False


class PairListing:
    def __init__(
        self, frame: pl.DataFrame | pl.LazyFrame, method: Method, given: Arguments
    ) -> None:
        self.selection, self._metric = Selection(frame), _Pairs(method)
        self._query = Query(self.selection, self._metric, given)
        self._by = By(self.selection, given.by, _TYPES)

    def schema(self, selected: pl.Schema) -> dict[str, Any]:
        outcome = self._query.outcome
        ids = dict.fromkeys(("case", "control"), selected[outcome.id.key]) if outcome.id else {}
        axis = self._query.timing.axis(outcome, selected.to_frame())
        return self._by.schema(selected, _TYPES | ids, axis)

    def whole(self) -> pl.DataFrame:
        selected = self.selection.collect()
        empty = pl.DataFrame(schema=self.schema(selected.schema))
        windows, count = [], 0
        for size, batches in self._windows(selected):
            if (count := count + size) > MAX_EAGER_PAIRS:
                raise InputError(
                    f"There are at least {count:,} pairs, and the limit for a DataFrame is "
                    f"{MAX_EAGER_PAIRS:,}. Stream them with `.lazy().survacc.pairs(...)"
                    ".sink_parquet(path)`, or get their sums from `auc` or `auc_components`."
                )
            windows.append(batches)
        return pl.concat([empty, *(batch for batches in windows for batch in batches)])

    def stream(
        self,
        columns: list[str] | None,
        predicate: pl.Expr | None,
        limit: int | None,
        _batch_size: int | None,
    ) -> Iterator[pl.DataFrame]:
        """The batches, with the steps that polars has pushed into its source."""
        for _, batches in self._windows(self.selection.collect()):
            for batch in batches:
                if limit is not None:
                    batch = batch.head(limit)
                    limit -= batch.height
                batch = batch if predicate is None else batch.filter(predicate)
                if columns:
                    batch = frame_of(batch[name] for name in columns)
                # A query that only numbers the rows asks for no column.
                yield pl.DataFrame(height=batch.height) if columns == [] else batch
                if limit == 0:
                    return

    def _windows(self, selected: pl.DataFrame) -> Iterator[tuple[int, Iterator[pl.DataFrame]]]:
        """For each prediction and window, the number of pairs, and the pairs when asked for."""
        try:
            yield from self._listed(selected)
        except RowError as error:
            raise self._by.blamed(error, selected, lambda part: list(self._listed(part))) from None

    def _listed(self, selected: pl.DataFrame) -> Iterator[tuple[int, Iterator[pl.DataFrame]]]:
        query, by = self._query, self._by.read(selected)
        groups, outer, landmarks = query.timing.split(selected, by, query.outcome)
        if groups.count == 0:
            return
        keys, id = self._by.keys(selected, by, outer), query.outcome.id
        samples = [sample for sample, _ in query.samples(selected, groups, landmarks)]
        for (p, name), sample, k in product(
            enumerate(query.names), samples, range(len(query.timing.lengths))
        ):
            with np.errstate(all="ignore"):
                window, scores = sample.scored(p, sample.window(slice(k, k + 1)))
                [auc] = estimates_of(self._metric, window, scores, False, sample.horizons)
            listed = PairList(window, self._metric.method, ~auc.is_undefined)
            rows = window.cohort.rows
            subjects = pl.Series(rows.astype(np.uint32)) if id is None else id.read(selected)[rows]
            labels = [*keys, *_labels(name, window)]
            yield len(listed), _batches(listed, window, scores.ranks, labels, subjects)


def _labels(prediction: str, window: Window) -> list[pl.Series]:
    """What names the window of each group."""
    count, axis = window.cohort.n_groups, window.cohort.axis
    return [
        pl.Series("prediction", [prediction]).new_from_index(0, count),
        axis.series(
            "landmark", np.full(count, np.nan) if window.landmark is None else window.landmark
        ),
        axis.series("horizon", window.horizon),
    ]


def _labels_of_pairs(labels: list[pl.Series], group: Ints) -> list[pl.Series]:
    """Each pair's labels. Within one group they are constants, which take no memory."""
    if group[0] == group[-1]:
        return [label.new_from_index(int(group[0]), len(group)) for label in labels]
    return [label[group] for label in labels]


def _batches(
    listed: PairList, window: Window, ranks: Ints, labels: list[pl.Series], subjects: pl.Series
) -> Iterator[pl.DataFrame]:
    as_case, as_control = window.weighting.cases, window.weighting.controls
    for start in range(0, len(listed), BATCH):
        group, cases, controls = listed.stretch(start, min(start + BATCH, len(listed)))
        yield frame_of(
            [
                *_labels_of_pairs(labels, group),
                subjects.gather(cases).alias("case"),
                subjects.gather(controls).alias("control"),
                pl.Series("kind", listed.kinds(cases, controls)),
                pl.Series("pair_weight", as_case[cases] * as_control[controls]),
                pl.Series("concordant", (np.sign(ranks[cases] - ranks[controls]) + 1) / 2),
            ]
        )
