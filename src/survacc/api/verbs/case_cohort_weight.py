"""Sampling weights for a case-cohort study."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import polars as pl

from survacc.api.expressions import per_row
from survacc.api.glossary import documented
from survacc.data import checks
from survacc.data.columns import Column
from survacc.data.groups import Groups
from survacc.data.selection import Field, Selection, blank_rows
from survacc.errors import InputError
from survacc.numerics.arrays import CASE, Bools, Floats


@documented
def case_cohort_weight(
    subcohort: Column,
    *,
    event: Column = "event",
    fraction: float | Column | None = None,
    cause: int | str | None = None,
    id: Column | None = None,
) -> pl.Expr:
    """Weights with which a subcohort and all the cases stand for the whole cohort, for `weight=`.

    A case weighs 1. A non-case in the subcohort weighs the number of non-cases over the number of
    them in the subcohort, and any other weighs 0. For stratified sampling, add `.over(stratum)`.

    Parameters
    ----------
    subcohort
        Whether the subject was drawn into the random subcohort: Boolean, or 0/1.
    event
        Whether the subject is a case, and so was measured whether drawn or not.
    fraction
        The chance of being drawn, as a number or a column; non-cases in the subcohort then weigh
        its inverse. Required if the frame holds only the sampled rows. Without it, a frame or
        stratum that lies wholly in the subcohort counts as sampled in full.
    cause
        The cause whose cases were all measured, when `event` numbers several. Those with another
        cause are non-cases. If the cases of every cause were measured, pass
        `event=pl.col(...) > 0` instead.
    id
        The subject, if subjects have several rows. Subjects are counted, and every row of a
        subject who has the event in any row weighs 1.

    Examples
    --------
    >>> df = pl.DataFrame({"event": [1, 1, 0, 0, 0], "drawn": [True, False, True, False, False]})
    >>> df.select(survacc.case_cohort_weight("drawn")).to_series().to_list()
    [1.0, 1.0, 3.0, 0.0, 0.0]
    """
    checks.check_cause(cause)
    selection = Selection(None)
    chance: float | Field | None
    if isinstance(fraction, str | pl.Expr):
        chance = selection.add(fraction, "fraction")
    elif fraction is None or (isinstance(fraction, Real) and 0 < fraction <= 1):
        chance = None if fraction is None else float(fraction)
    else:
        raise InputError(
            f"`fraction` must be a number above 0 and at most 1, or a column, got {fraction!r}."
        )
    sample = _Sample(
        selection.add(subcohort, "subcohort"),
        selection.add(event, "event"),
        chance,
        cause,
        selection.add_optional(id, "id"),
    )
    return per_row(selection, sample.weights, "case_cohort_weight")


@dataclass(frozen=True)
class _Sample:
    subcohort: Field
    event: Field
    fraction: float | Field | None
    cause: int | str | None
    id: Field | None

    def weights(self, rows: pl.DataFrame, strata: Groups) -> Floats:
        if (is_blank := blank_rows(rows, self.event)) is not None:
            kept, weights = np.flatnonzero(~is_blank).astype(np.int32), np.full(rows.height, np.nan)
            weights[kept] = self.weights(rows[kept], strata.take(kept))
            return weights
        remedy = "Say who was drawn, as in `pl.col(...) == value`."
        drawn = checks.read_flags(self.subcohort.read(rows), self.subcohort.label, remedy)
        case = self._cases(self.event.read(rows))
        counted: np.ndarray | slice = slice(None)
        if self.id is not None:
            checks.check_no_nulls(ids := self.id.read(rows), self.id.label)
            subjects = strata.split(Groups.of([ids]))
            assert subjects.codes is not None
            counted = subjects.examples()
            if varying := np.count_nonzero(drawn.take(counted).take(subjects.codes) != drawn):
                found, remedy = "a value that varies within a subject", "Give each `id` one value."
                checks.refuse_rows(self.subcohort.label, found, int(varying), remedy)
            case = (np.bincount(subjects.codes, case) > 0).take(subjects.codes)
        stands_in = drawn & ~case
        inverse: float | Floats
        if isinstance(self.fraction, Field):
            inverse = 1 / _read_fractions(self.fraction, rows, stands_in)
        elif self.fraction is not None:
            inverse = 1 / self.fraction
        else:
            kinds = 2 * case[counted].view(np.int8) + drawn[counted]
            if strata.codes is not None:
                kinds = kinds + 4 * strata.codes[counted].astype(np.int64)
            ratios = self._ratios(*np.bincount(kinds, minlength=4 * strata.count).reshape(-1, 4).T)
            inverse = ratios if strata.codes is None else ratios.take(strata.codes)
        return np.asarray(stands_in * inverse + case, dtype=np.float64)

    def _cases(self, event: pl.Series) -> Bools:
        if self.cause is not None:
            return np.equal(checks.read_status(event, self.event.label, self.cause), CASE)
        remedy = (
            "Say whose cases were all measured: `cause=` for one cause, or "
            "`event=pl.col(...) > 0` for every cause."
        )
        return checks.read_flags(event, self.event.label, remedy)

    def _ratios(
        self, others: np.ndarray, drawn: np.ndarray, added_cases: np.ndarray, _: np.ndarray
    ) -> Floats:
        """Per stratum, all non-cases over those drawn."""
        if np.any((others == 0) & (drawn > 0) & (added_cases > 0)):
            raise InputError(
                f"{self.subcohort.label} is true for every non-case of the frame, or of a stratum, "
                "but not for every case. If the frame holds only the sampled rows, it hides the "
                "chance of being drawn: pass that as `fraction=`, or use the whole cohort. If "
                "a small stratum was drawn so by chance, pass `fraction=` or merge it with another."
            )
        if lost := others[drawn == 0].sum():
            raise InputError(
                f"{self.subcohort.label} is true for no non-case of the frame, or of a stratum, so "
                f"nobody stands for {lost:,} non-case(s). Check the column, or merge strata."
            )
        return np.asarray((others + drawn) / np.maximum(drawn, 1))


def _read_fractions(field: Field, rows: pl.DataFrame, is_needed: Bools) -> Floats:
    fractions = np.where(is_needed, checks.as_floats(field.read(rows), field.label), 1.0)
    if wrong := np.count_nonzero(~((fractions > 0) & (fractions <= 1))):
        remedy = "Give each non-case in the subcohort its chance of being drawn."
        checks.refuse_rows(field.label, "values that are null or not in (0, 1]", int(wrong), remedy)
    return fractions
