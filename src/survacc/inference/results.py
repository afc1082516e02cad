"""What the columns of a finished result are, for the verbs that take one."""

from typing import NamedTuple

import numpy as np
import polars as pl

from survacc.data.columns import quoted
from survacc.errors import InputError
from survacc.inference.estimate import MEASURES, Scale
from survacc.inference.table import ESTIMATE

COUNTS = ("n", "n_events", "n_at_risk", "n_censored", "n_competing", "n_sites")
AXES = ("time", "threshold", "risk")
HAZARD_RATIO = ("hazard_ratio", "hazard_ratio_low", "hazard_ratio_high")
BETWEEN_SITES = ("tau", "new_low", "new_high")
# Numbers without a standard error, by a column that the results which have them also have.
_BESIDE = {
    "optimism": ("apparent", "optimism"),
    "apparent": ("apparent",),
    "censoring_survival": ("censoring_survival",),
    "risk": ("share", "observed_expected", "slope", "ici"),
}
_SCALES: dict[str, Scale] = {
    **dict.fromkeys(("sensitivity", "specificity", "ppv", "npv"), "logit"),
    **dict.fromkeys(("survival", "incidence"), "log-log"),
    "difference": "plain",
}


class Quantity(NamedTuple):
    """The columns of an estimate, its standard error and its interval."""

    value: str
    std_error: str
    low: str
    high: str

    def named(self, part: str) -> str:
        """The column of some further part, such as `tau` or `difference_tau`."""
        return self.std_error.removesuffix("std_error") + part


class Columns:
    """Any column that is not known to hold a result is a key, which tells rows apart."""

    def __init__(self, schema: pl.Schema, verb: str) -> None:
        names = schema.names()
        main = Quantity("estimate" if "estimate" in names else "survival", *ESTIMATE[1:])
        others = (Quantity(x, f"{x}_std_error", f"{x}_low", f"{x}_high") for x in _SCALES)
        self.quantities = [
            each
            for each in (main, *others)
            if each.value in names and (each.std_error in names or each.low in names)
        ]
        if not self.quantities:
            raise InputError(
                f"`{verb}` takes a result that has an estimate and its standard error, as from "
                f"`evaluate`, `risk_sets` or a model's `coefficients`. These columns are not one: "
                f"{quoted(names, 8) or 'none'}."
            )
        # A `by` column comes before the prediction, and may have any name that is not taken.
        own = names[names.index("prediction") :] if "prediction" in names else names
        self.counts = [name for name in own if name in COUNTS]
        beside = (name for sign, group in _BESIDE.items() if sign in own for name in group)
        self.beside = [name for name in dict.fromkeys(beside) if name in own]
        self.axes = [name for name in AXES if name in own]
        # By the column that it tests, that of a p-value.
        self.tests = {}
        if "difference" in own:
            self.tests["difference"] = "p_value"
            if "difference_p_value" in own:
                self.tests["difference"] = "difference_p_value"
        elif "term" in own:
            self.tests["estimate"] = "p_value"
        self.tests = {value: name for value, name in self.tests.items() if name in own}
        self.has_ratio = "term" in own and HAZARD_RATIO[0] in own
        numbers = [name for each in self.quantities for name in each]
        if "n_sites" in own:
            numbers += [each.named(part) for each in self.quantities for part in BETWEEN_SITES]
        numbers += [*self.counts, *self.beside, *HAZARD_RATIO * self.has_ratio]
        numbers += [name for name in own if name in ("p_value", "difference_p_value")]
        for name in numbers:
            if name in names and not (schema[name].is_numeric() or schema[name] == pl.Null):
                raise InputError(f"`{verb}` needs numbers in {name!r}, which is {schema[name]}.")
        self.keys = [name for name in names if name not in (*numbers, "note")]

    def scales(self, rows: pl.DataFrame, quantity: Quantity) -> np.ndarray:
        """For each row, the name of the scale on which the quantity's interval is symmetric."""
        if quantity.value in _SCALES:
            return np.full(rows.height, _SCALES[quantity.value])
        if {"part", "term"} <= set(self.keys):
            is_variance = (rows["part"] == "variance") & rows["term"].str.starts_with("var(")
            return np.where(is_variance.fill_null(False), "log", "plain")
        return np.array(
            [MEASURES[x].scale if x in MEASURES else "plain" for x in metrics(rows)], str
        )


def metrics(rows: pl.DataFrame) -> list[str]:
    return rows["metric"].cast(pl.String).to_list() if "metric" in rows else [""] * rows.height


def floats(rows: pl.DataFrame, name: str) -> np.ndarray:
    """With NaN for a null, or for a column that is absent."""
    return rows[name].cast(pl.Float64).to_numpy() if name in rows else np.full(rows.height, np.nan)
