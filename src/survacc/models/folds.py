"""Which fold each row is held out in."""

import numpy as np
import polars as pl

from survacc.data.checks import check_no_nulls, refuse_rows
from survacc.data.cohort import Cohort
from survacc.data.groups import Groups
from survacc.errors import InputError
from survacc.numerics.arrays import CENSORED, Ints


def deal_folds(
    cohort: Cohort, height: int, ids: pl.Series | None, count: int, seed: int
) -> tuple[Ints, pl.Series]:
    """Each row's fold and the folds' labels. Subjects are shuffled, then dealt like cards.

    Cases are dealt first, stratum by stratum, then those with a competing event and the censored,
    so the folds' numbers of each differ by one at most. Rows of weight 0 come last, and so change
    no other row's fold.
    """
    strata = len(cohort.bounds) - 1
    pile = np.minimum(cohort.status, CENSORED).astype(np.int64) * strata
    pile += np.repeat(np.arange(strata), np.diff(cohort.bounds))
    subject_of_row: Ints
    if ids is None:
        subject_of_row, size, counted = np.arange(height), height, cohort.rows
    else:
        subjects = Groups.of([ids])
        assert subjects.codes is not None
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
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(counted))
    pile = pile.astype(np.min_scalar_type(pile.max())).take(shuffled)
    dealt = counted.take(shuffled.take(np.argsort(pile, kind="stable")))
    fold = np.full(size, -1, dtype=np.int32)
    fold[dealt] = np.arange(len(dealt)) % count
    ignored = np.flatnonzero(fold < 0)
    fold[rng.permutation(ignored)] = np.arange(len(dealt), size) % count
    return fold.take(subject_of_row), pl.Series(np.arange(count, dtype=np.int32))


def read_folds(cohort: Cohort, given: pl.Series, label: str) -> tuple[Ints, pl.Series]:
    """The same from the user's column. A row of weight 0 may be in no fold, which is -1."""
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
