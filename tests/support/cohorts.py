"""Small cohorts that several tests share."""

import polars as pl
from paths import DATA

# G falls to 4/5 at time 2, so the first case weighs 1 and everyone later 5/4.
HAND = pl.DataFrame(
    {"time": [1, 2, 3, 6, 7, 8], "event": [1, 0, 1, 0, 1, 0], "p": [0.9, 0.5, 0.3, 0.3, 0.7, 0.1]}
)
COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(
    p=1 - (-0.7 * (0.6 * pl.col("noisy")).exp()).exp()
)
