"""Small cohorts that several tests share."""

import numpy as np
import polars as pl
from paths import DATA

import survacc

# G falls to 4/5 at time 2, so the first case weighs 1 and everyone later 5/4.
HAND = pl.DataFrame(
    {"time": [1, 2, 3, 6, 7, 8], "event": [1, 0, 1, 0, 1, 0], "p": [0.9, 0.5, 0.3, 0.3, 0.7, 0.1]}
)
COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(
    p=1 - (-0.7 * (0.6 * pl.col("noisy")).exp()).exp()
)


def derivative_errors(verb, frame, options, step=1e-6):
    """A verb's standard errors, and those from moving each `id`'s `weight` up and down."""
    function = getattr(survacc, verb)
    value, error = (
        ("sensitivity", "sensitivity_std_error") if verb == "roc" else ("estimate", "std_error")
    )
    found = function(frame, **options)[error]
    copies = frame.join(frame.select(moved=pl.col("id").unique()), how="cross")
    copies = copies.join(pl.DataFrame({"sign": [-1, 1]}), how="cross").with_columns(
        pl.col("weight") * (1 + step * pl.col("sign") * (pl.col("id") == pl.col("moved")))
    )
    moved = function(copies, by=["sign", "moved"], confidence=None, **options)[value]
    down, up = moved.to_numpy().reshape(2, -1, len(found))
    expected = np.linalg.norm(up - down, axis=0) / (2 * step)
    assert found.count()
    return found.drop_nulls().to_list(), expected[found.is_not_null().to_numpy()].tolist()
