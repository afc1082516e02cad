"""Line up the rows of a result that differ only in one column, and make one row of each set."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from survacc.data.censoring.bands import DEPENDENCE
from survacc.data.columns import Frame, frame_of, quoted
from survacc.data.groups import Groups
from survacc.data.selection import check_frame
from survacc.errors import InputError
from survacc.inference.combining import Given, Scales, as_wide_as_a_site, random_effects, rubin
from survacc.inference.estimate import MEASURES, Measure
from survacc.inference.intervals import check_confidence, p_value
from survacc.inference.results import (
    BETWEEN_SITES,
    HAZARD_RATIO,
    Columns,
    Quantity,
    floats,
    metrics,
)
from survacc.numerics.arrays import Bools, Floats, Ints

_GROUPED = "calibration_groups"
_MOST_NOTES = 3
_NOISY = "each site's noise adds to it, so the interval is as wide as a site's"

_SHARED_BIAS = "the interval allows for a bias from censoring that the sites may share"


class Pooling:
    """What `pool` and `meta_analysis` share. A "set" is the rows that become one."""

    verb: str
    members: str

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, over: str, confidence: float) -> None:
        check_frame(frame)
        check_confidence("None" if confidence is None else confidence)
        schema = frame.collect_schema()
        self.columns = columns = Columns(schema, self.verb)
        if not isinstance(over, str) or over not in columns.keys:
            raise InputError(
                f"`over` must name the column that tells the {self.members} apart, got {over!r}. "
                f"The result has {quoted(columns.keys) or 'no such column'}. Compute it with "
                "`by=`, or label each result with `with_columns` before you stack them."
            )
        if "n_sites" in columns.counts:
            raise InputError(
                f"`{self.verb}` cannot take a meta-analysis. Pool the imputations within each site "
                "first, and then call `meta_analysis` once."
            )
        if missing := [x.std_error for x in columns.quantities if x.std_error not in schema]:
            raise InputError(f"`{self.verb}` needs the column {missing[0]!r}. Keep it.")
        self.over, self.confidence = over, float(confidence)
        self.keys = [name for name in columns.keys if name != over]
        self.schema = self.lay_out(schema)

    def __call__(self, frame: Frame) -> Frame:
        if isinstance(frame, pl.DataFrame):
            return self._compute(frame)
        off = dict.fromkeys(("predicate_pushdown", "projection_pushdown", "slice_pushdown"), False)
        return frame.map_batches(self._compute, schema=self.schema, **off)

    def lay_out(self, given: pl.Schema) -> dict[str, Any]:
        """The result's schema. A p-value that tests no estimate cannot be pooled, and goes."""
        columns = self.columns
        gone = {self.over} | ({"p_value"} - {*self.keys, *columns.tests.values()})
        names = [*given, *(name for each in columns.quantities for name in each), "note"]
        kept = {name: given[name] for name in (*self.keys, *columns.counts)} | {"note": pl.String}
        return {name: kept.get(name, pl.Float64) for name in names if name not in gone}

    def combine(self, sets: "Sets", notes: list[list[str]]) -> dict[str, Floats]:
        """The numbers of each set, by column. Adds to its notes."""
        raise NotImplementedError

    def named(
        self, quantity: Quantity, found: dict[str, Floats], sets: "Sets"
    ) -> dict[str, Floats]:
        """A quantity's summary under the names of its columns."""
        parts = dict(zip(Quantity._fields, quantity, strict=True))
        parts |= {part: quantity.named(part) for part in BETWEEN_SITES if part in found}
        if quantity.value == "estimate":
            least, most = np.array([x.limits or (-np.inf, np.inf) for x in sets.measures]).T
            ends = [part for part in parts if part.endswith(("low", "high"))]
            found = found | {part: found[part].clip(least, most) for part in ends}
        named = {name: found[part] for part, name in parts.items()}
        if test := self.columns.tests.get(quantity.value):
            named[test] = np.where(np.isnan(sets.matrix(test)).all(1), np.nan, found["p_value"])
        return named

    def _compute(self, rows: pl.DataFrame) -> pl.DataFrame:
        if rows.is_empty():
            return pl.DataFrame(schema=self.schema)
        sets = Sets(rows, self)
        notes: list[list[str]] = [[] for _ in sets.places]
        with np.errstate(all="ignore"):
            numbers = self.combine(sets, notes)
            if self.columns.has_ratio:
                logs = ("estimate", "conf_low", "conf_high")
                numbers |= zip(HAZARD_RATIO, (np.exp(numbers[x]) for x in logs), strict=True)
        if "note" in rows:
            for own, theirs in zip(notes, sets.notes(), strict=True):
                own += theirs
        found = {name: sets.firsts[name] for name in self.keys}
        found |= {name: pl.Series(name, x, nan_to_null=True) for name, x in numbers.items()}
        found["note"] = pl.Series("note", ["; ".join(own) or None for own in notes], pl.String)
        return frame_of(found[name].cast(dtype) for name, dtype in self.schema.items())


class Sets:
    """`places` holds each set's rows, in the order of `over`, and then -1 as far as it has none."""

    def __init__(self, rows: pl.DataFrame, pooling: Pooling) -> None:
        axes = [name for name in pooling.columns.axes if name != pooling.over]
        # Each row's imputation or site; its curve once they are combined; and its curve before.
        member = _numbered(rows, [rows[pooling.over]])
        curve = _numbered(rows, [rows[name] for name in pooling.keys if name not in axes])
        own_curve = _numbered(rows, [pl.Series(curve), pl.Series(member)])
        is_grouped = np.array(metrics(rows)) == _GROUPED
        points = {name: rows[name] for name in axes}
        if "risk" in axes and is_grouped.any():
            # The k-th quantile groups belong together, whatever their mean predictions.
            rank = pl.col("risk").rank("ordinal").over(pl.lit(pl.Series(own_curve)))
            place = pl.when(pl.Series(is_grouped)).then(rank).otherwise("risk")
            points["risk"] = rows.select(place).to_series()
        number = _numbered(rows, [pl.Series(curve), *points.values()])
        first, sizes = np.unique(number, return_index=True)[1], np.bincount(number)
        self._rows, self.n_members = rows, int(member.max()) + 1

        if len(np.unique(number * self.n_members + member)) < len(number):
            raise InputError(
                f"Several rows have the same {pooling.over!r} and nothing else to tell them apart. "
                "Before stacking results, label each, as in `.with_columns(model=pl.lit('new'))`."
            )
        # A curve without predictions has one row, with no place on the axis.
        placed = np.all([points[name].is_not_null() for name in axes], axis=0)
        if axes and _lacks_points(curve[placed], own_curve[placed], sizes[number[placed]]):
            fewer = " Or ask for fewer `groups`." if is_grouped.any() else ""
            raise InputError(
                f"The {pooling.members} have their points at different values of {axes[0]!r}. "
                f"Read all curves at the same points, with `at=` or `thresholds=`.{fewer}"
            )
        if sizes.max() < 2:
            twins = [name for name in pooling.keys if rows[name].n_unique() >= self.n_members > 1]
            hint = f" Drop the column that differs with it: one of {quoted(twins)}."
            raise InputError(
                f"`{pooling.verb}` needs at least two {pooling.members}, and no two rows differ in "
                f"{pooling.over!r} alone.{hint if twins else ''}"
            )

        places = np.full((len(sizes), sizes.max()), -1)
        places[np.arange(sizes.max()) < sizes[:, None]] = np.lexsort((member, number))
        order = np.argsort(first)  # the sets keep the order of their first rows
        self.places: Ints = places[order]
        self.sizes, first = sizes[order], first[order]
        self.is_grouped: Bools = is_grouped[first]
        # polars reads some names of a series as patterns.
        self.firsts = frame_of(x.alias("x").gather(first).alias(x.name) for x in rows)
        self.measures = [MEASURES.get(name, Measure(name, name)) for name in metrics(self.firsts)]
        self.is_distance = np.array([each.is_distance for each in self.measures])

    def matrix(self, name: str) -> Floats:
        return np.append(floats(self._rows, name), np.nan)[self.places]

    def given(self, quantity: Quantity) -> Given:
        value, std_error, low, high = map(self.matrix, quantity)
        is_refused = np.isnan(low) & (std_error > 0) & (quantity.low in self._rows)
        return Given(value, std_error, low, high, is_refused)

    def has_note(self, text: str) -> Bools:
        if "note" not in self._rows:
            return np.zeros(self.places.shape, np.bool_)
        says = self._rows["note"].cast(pl.String).str.contains(text, literal=True).fill_null(False)
        return np.append(says.to_numpy(), False)[self.places]

    def notes(self) -> list[list[str]]:
        """The commonest notes of each set's rows, and how many have them unless all do."""
        texts, found = [*self._rows["note"].cast(pl.String), None], []
        for places, size in zip(self.places.tolist(), self.sizes.tolist(), strict=True):
            counts = Counter(texts[k] for k in places if texts[k]).most_common(_MOST_NOTES)
            found.append([x if k == size else f"in {k} of {size}: {x}" for x, k in counts])
        return found


def _numbered(rows: pl.DataFrame, keys: list[pl.Series]) -> Ints:
    codes = Groups.of([key.alias("key") for key in keys]).codes
    return np.zeros(rows.height, np.int64) if codes is None else codes.astype(np.int64)


def _lacks_points(curve: Ints, own_curve: Ints, sizes: Ints) -> bool:
    """Whether some row's set is smaller than the number of members that have its curve."""
    members = np.bincount(curve[np.unique(own_curve, return_index=True)[1]])
    return bool((sizes < members[curve]).any())


def _of(quantity: Quantity) -> str:
    return "" if quantity.value == "estimate" else f" of `{quantity.value}`"


class OverImputations(Pooling):
    verb, members = "pool", "imputations"

    def combine(self, sets: Sets, notes: list[list[str]]) -> dict[str, Floats]:
        numbers = dict[str, Floats]()
        for quantity in self.columns.quantities:
            numbers |= self.named(quantity, self._by_rubins_rules(quantity, sets), sets)
            _note_gaps(quantity, sets, notes)
        for name in self.columns.counts:
            mean = np.nansum(sets.matrix(name), axis=1) / sets.sizes
            numbers[name] = mean.round() if self.schema[name].is_integer() else mean
        for name in self.columns.beside:
            scales = np.full(len(notes), MEASURES[name].scale if name in MEASURES else "plain")
            if name == "apparent":
                scales = self.columns.scales(sets.firsts, self.columns.quantities[0])
            numbers[name] = Scales(scales).mean(sets.matrix(name))
        if sets.is_grouped.any():
            # A group lies at its mean prediction. The points of a curve are the same in all.
            numbers["risk"] = Scales(np.full(len(notes), "plain")).mean(sets.matrix("risk"))
            numbers["risk"][~sets.is_grouped] = sets.matrix("risk")[~sets.is_grouped, 0]
        if {"apparent", "optimism", "estimate"} <= set(numbers):
            numbers["optimism"] = numbers["apparent"] - numbers["estimate"]
        return numbers

    def _by_rubins_rules(self, quantity: Quantity, sets: Sets) -> dict[str, Floats]:
        """The rules know only standard errors, while each imputation's interval and p-value also
        allow for few cases or clusters. So neither may be bolder than the median imputation's.
        """
        given = sets.given(quantity)
        given.value[sets.sizes < sets.n_members] = np.nan
        test = self.columns.tests.get(quantity.value)
        own_p = np.full_like(given.value, np.nan) if test is None else sets.matrix(test)
        if quantity.value == "estimate":
            # Coefficients with Wald's plain test have no such allowance to pass on.
            wald = p_value(given.value, given.std_error)
            is_plain = np.isclose(own_p, wald, rtol=1e-6, atol=0).all(axis=1)
            given.low[is_plain] = given.high[is_plain] = own_p[is_plain] = np.nan
        found = rubin(given, Scales(self.columns.scales(sets.firsts, quantity)), self.confidence)
        found["p_value"] = np.maximum(found["p_value"], np.nan_to_num(np.median(own_p, axis=1)))
        if quantity.value == "estimate":
            # Imputing adds noise to a curve, and so to its distance.
            least = np.where(sets.is_distance, given.low.min(axis=1), np.inf)
            found["low"] = np.minimum(found["low"], np.nan_to_num(least, nan=np.inf))
        return found


def _note_gaps(quantity: Quantity, sets: Sets, notes: list[list[str]]) -> None:
    count = sets.n_members
    no_value, no_error = (
        count - np.count_nonzero(~np.isnan(sets.matrix(name)), axis=1)
        for name in (quantity.value, quantity.std_error)
    )
    is_reference = (no_value == count) & (quantity.value == "difference")
    for k in np.flatnonzero((no_value + no_error > 0) & ~is_reference):
        what, lacking = ("estimate", no_value) if no_value[k] else ("standard error", no_error)
        notes[k].append(f"no {what}{_of(quantity)} in {lacking[k]} of {count} imputations")


class OverSites(Pooling):
    verb, members = "meta_analysis", "sites"

    def lay_out(self, given: pl.Schema) -> dict[str, Any]:
        """Numbers without a standard error go, except the shares that a histogram needs."""
        quantities, beside = self.columns.quantities, set(self.columns.beside) - {"share"}
        types = [pair for pair in super().lay_out(given).items() if pair[0] not in beside]
        added: dict[str, Any] = {
            x.named(part): pl.Float64 for x in quantities for part in BETWEEN_SITES
        }
        if taken := [name for name in added if name in self.keys]:
            raise InputError(
                f"`meta_analysis` adds a column {taken[0]!r} of its own. Rename yours."
            )
        place = [name for name, _ in types].index(quantities[0].std_error)
        return dict(types[:place]) | {"n_sites": pl.Int64} | added | dict(types[place:])

    def combine(self, sets: Sets, notes: list[list[str]]) -> dict[str, Floats]:
        if sets.is_grouped.any():
            raise InputError(
                "The sites' quantile groups hold different predictions. Read their calibration "
                "curves at the same risks, with `at=` in place of `groups=`."
            )
        columns, numbers = self.columns, dict[str, Floats]()
        for k in np.flatnonzero(sets.is_distance):
            notes[k].append(_NOISY)
        may_be_biased = sets.has_note(DEPENDENCE)
        is_widened = np.zeros(len(notes), np.bool_)
        for quantity in columns.quantities:
            given, scales = sets.given(quantity), Scales(columns.scales(sets.firsts, quantity))
            found, is_used = random_effects(given, scales, self.confidence, may_be_biased)
            is_widened |= found.pop("shared") > 0
            found = as_wide_as_a_site(found, given, is_used & sets.is_distance[:, None])
            # What is the same everywhere without an error, such as treating no one, stays so.
            least = np.fmin.reduce(given.value, axis=1)
            is_exact = (given.value == least[:, None]) & (given.std_error == 0)
            is_fixed = is_exact.sum(axis=1) == sets.sizes
            found = {part: np.where(is_fixed, np.nan, x) for part, x in found.items()}
            found["value"][is_fixed] = least[is_fixed]
            numbers |= self.named(quantity, found, sets)
            if quantity == columns.quantities[0]:
                numbers |= self._totals(sets, is_used | (is_fixed[:, None] & is_exact))
            is_reference = np.isnan(least) & (quantity.value == "difference")
            for k in np.flatnonzero(~is_reference):
                notes[k] += _on_sites(_of(quantity), is_used[k].sum(), sets.sizes[k], is_fixed[k])
        for k in np.flatnonzero(is_widened):
            notes[k].append(_SHARED_BIAS)
        return numbers

    def _totals(self, sets: Sets, is_counted: Bools) -> dict[str, Floats]:
        """The counts of the sites that the estimate rests on, and the histogram of all sites."""
        totals = {x: np.nansum(sets.matrix(x) * is_counted, axis=1) for x in self.columns.counts}
        totals["n_sites"] = is_counted.sum(axis=1)
        if "share" in self.columns.beside:
            size = np.nan_to_num(sets.matrix("n"), nan=1) * (sets.places >= 0)
            totals["share"] = np.nansum(sets.matrix("share") * size, axis=1) / size.sum(axis=1)
        return totals


def _on_sites(of: str, used: int, size: int, is_fixed: bool) -> list[str]:
    if is_fixed:
        return [f"no interval{of}: it is the same at every site, without error"]
    notes = {
        f"{size - used} of {size} sites are left out, for lack of an estimate{of} or its standard "
        "error": used < size,
        f"no estimate{of}: it takes two sites": used < 2,
        f"no interval{of} for a new site: it takes three sites": used == 2,
    }
    return [text for text, applies in notes.items() if applies]
