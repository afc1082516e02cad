"""Which fold each row is held out in, and the cohort of a fold or a resample."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data.checks import check_no_nulls, check_seed, check_whole, refuse_rows
from survacc.data.cohort import Cohort
from survacc.data.columns import Column
from survacc.data.groups import Groups
from survacc.data.selection import Field, Selection
from survacc.errors import InputError
from survacc.numerics.arrays import CENSORED, Bools, Ints


@dataclass(frozen=True)
class Folds:
    """The arguments `folds` and `seed`."""

    given: int | Field
    id: Field | None
    seed: int

    @classmethod
    def select(
        cls, selection: Selection, folds: int | Column, id: Field | None, seed: int
    ) -> "Folds":
        seed = check_seed(seed)
        if not isinstance(folds, str | pl.Expr):
            return cls(check_whole(folds, "folds", 2, hint="It may also be a column."), id, seed)
        if seed != 0:
            raise InputError("`seed` draws folds, and a column of `folds` leaves none to draw.")
        return cls(selection.add(folds, "folds"), id, seed)

    def splits(
        self, selected: pl.DataFrame, cohort: Cohort, repeats: int
    ) -> list[tuple[Ints, pl.Series]]:
        """For each repeat, each row's fold and the folds' labels."""
        if isinstance(self.given, Field):
            return [_read(cohort, self.given.read(selected), self.given.label)]
        subjects = Groups.of([] if self.id is None else [self.id.read(selected)])
        rng = np.random.default_rng(self.seed)
        return [_deal(cohort, selected.height, subjects, self.given, rng) for _ in range(repeats)]


def _deal(
    cohort: Cohort, height: int, subjects: Groups, count: int, rng: np.random.Generator
) -> tuple[Ints, pl.Series]:
    """Subjects are shuffled, then dealt like cards.

    Cases are dealt first, stratum by stratum, then those with a competing event and the censored,
    so the folds' numbers of each differ by one at most. Rows of weight 0 come last, and so change
    no other row's fold.
    """
    strata = len(cohort.bounds) - 1
    pile = np.minimum(cohort.status, CENSORED).astype(np.int64) * strata
    pile += np.repeat(np.arange(strata), np.diff(cohort.bounds))
    subject_of_row: Ints
    if subjects.codes is None:
        subject_of_row, size, counted = np.arange(height), height, cohort.rows
    else:
        subject_of_row, size, absent = subjects.codes, subjects.count, (CENSORED + 1) * strata
        first_pile = np.full(size, absent)
        np.minimum.at(first_pile, subject_of_row.take(cohort.rows), pile)
        counted = np.flatnonzero(first_pile < absent)
        pile = first_pile.take(counted)
    if len(counted) < count:
        raise InputError(
            f"`folds` is {count:,}, but there are only {len(counted):,} subject(s) of positive "
            "weight. Ask for fewer folds."
        )
    shuffled = rng.permutation(len(counted))
    pile = pile.astype(np.min_scalar_type(pile.max())).take(shuffled)
    dealt = counted.take(shuffled.take(np.argsort(pile, kind="stable")))
    fold = np.full(size, -1, dtype=np.int32)
    fold[dealt] = np.arange(len(dealt)) % count
    ignored = np.flatnonzero(fold < 0)
    fold[rng.permutation(ignored)] = np.arange(len(dealt), size) % count
    return fold.take(subject_of_row), pl.Series(np.arange(count, dtype=np.int32))


def _read(cohort: Cohort, given: pl.Series, label: str) -> tuple[Ints, pl.Series]:
    """From the user's column. A row of weight 0 may be in no fold, which is -1."""
    if given.has_nulls():
        check_no_nulls(given.gather(cohort.rows), label)
    groups = Groups.of([given])
    assert groups.codes is not None
    codes = groups.codes.take(cohort.rows)
    used = np.bincount(codes, minlength=groups.count) > 0
    if used.sum() < 2:
        raise InputError(f"{label} must have at least two different values, one for each fold.")
    if cohort.subject is not None:
        of_subject = np.empty(int(cohort.subject.max()) + 1, dtype=np.int32)
        of_subject[cohort.subject] = codes
        if split := np.count_nonzero(of_subject.take(cohort.subject) != codes):
            remedy = (
                "A model would be tested on its own training subjects: give each `id` one fold."
            )
            refuse_rows(label, "a subject who is also in another fold", int(split), remedy)
    numbers = np.where(used, used.cumsum() - 1, -1).astype(np.int32)
    return numbers.take(groups.codes), given.gather(groups.examples()[used])


def resample(cohort: Cohort, copies: Ints | Bools) -> tuple[Ints, Cohort]:
    """The positions and the cohort of so many copies of each of the frame's rows.

    A row that was drawn twice counts as two subjects, in tied times and in a spline's knots.
    """
    drawn = copies.take(cohort.rows)
    taken = cohort.take(kept := np.flatnonzero(drawn))
    if copies.dtype != np.bool_:
        taken.count = drawn.take(kept).astype(np.float64)
        taken.weight = taken.weight * taken.count
    return kept, taken
