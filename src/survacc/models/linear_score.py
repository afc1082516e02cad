"""The linear predictor of a fitted model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import polars as pl

from survacc.data.callbacks import map_rows
from survacc.data.columns import column
from survacc.models.storage.stored import Content
from survacc.numerics.arrays import Floats

if TYPE_CHECKING:
    from survacc.models.formulas.design import Design


@dataclass(frozen=True, eq=False)
class LinearScore:
    """(terms - centre) @ estimates."""

    design: "Design"
    estimates: Floats
    centre: Floats

    def expression(self) -> pl.Expr:
        if not self.design.columns:
            return pl.lit(0.0, pl.Float64)
        return map_rows(map(column, self.design.columns), self.of_rows, pl.Float64())

    def of_rows(self, rows: pl.DataFrame, *, strict: bool = True) -> pl.Series:
        return self.design.linear_predictor(rows, self.estimates, self.centre, strict=strict)

    def content(self) -> Content:
        return {"design": self.design.content(), "estimates": self.estimates, "centre": self.centre}

    @classmethod
    def from_content(cls, content: Content) -> Self:
        from survacc.models.formulas.design import Design

        return cls(Design.from_content(content["design"]), content["estimates"], content["centre"])
