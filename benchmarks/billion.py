"""A cohort that outgrows memory, tallied as in docs/large-data.md and scored with `count=`.

    python benchmarks/billion.py [--rows 1e7 1e8 1e9]
    python benchmarks/billion.py --rounding

Each size is written to Parquet in parts, at about 5 GB for 1e9 rows, and then scored in a fresh
process. Its memory is that process's peak resident size (Linux). `--rounding` measures what the
tally loses.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import survacc  # noqa: F401  (adds .survacc to polars frames)

PART_ROWS, HORIZON, LONGEST = 5_000_000, 365, 730
# The mean and the standard deviation of the log cumulative hazard at the horizon.
RISKS = {
    "Usual": (-1.5, 1.0),
    "Near 0": (-7.0, 1.5),
    "Near 1": (1.0, 0.5),
    "Narrow": (-1.5, 0.2),
}

risk = pl.col("risk").cast(pl.Float64)
ROUNDINGS = {
    "Log odds, 2 decimals": 1 / (1 + (-(risk / (1 - risk)).log().round(2)).exp()),
    "Risk, 3 figures": risk.round_sig_figs(3),
}


def cohort(rows, seed, mean=-1.5, deviation=1.0):
    """Times in whole days, and the true risk by the horizon."""
    rng = np.random.default_rng(seed)
    hazard = np.exp(rng.normal(mean, deviation, rows))
    onset = np.ceil(HORIZON * rng.exponential(size=rows) / hazard)
    last_seen = rng.integers(1, LONGEST + 1, rows)
    return pl.DataFrame(
        {
            "time": np.minimum(onset, last_seen).astype(np.int16),
            "event": onset <= last_seen,
            "risk": -np.expm1(-hazard),
        }
    )


def tallied(frame, rounding=ROUNDINGS["Log odds, 2 decimals"]):
    rows, tally = frame.lazy().select("time", "event", risk=rounding), pl.DataFrame()
    for batch in rows.collect_batches(chunk_size=PART_ROWS, engine="streaming"):
        both = pl.concat([tally, batch.with_columns(subjects=pl.lit(1, pl.Int64))])
        tally = both.group_by("time", "event", "risk").sum()
    return tally


def write(folder, rows):
    for part, start in enumerate(range(0, rows, PART_ROWS)):
        frame = cohort(min(PART_ROWS, rows - start), seed=part)
        frame.cast({"risk": pl.Float32}).write_parquet(folder / f"{part}.parquet")


def measure(folder):
    start = time.perf_counter()
    tally = tallied(pl.scan_parquet(folder / "*.parquet"))
    middle = time.perf_counter()
    result = tally.survacc.evaluate(risk="risk", horizon=HORIZON, count="subjects")
    seconds = middle - start, time.perf_counter() - middle, time.process_time()
    return result, tally.height, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def sizes(all_rows):
    print("| Rows | Rows of the tally | Tallying | `evaluate` | CPU time | Peak memory |")
    print("|---" * 6 + "|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        # The first, small size leaves the compiled code on disk.
        for k, rows in enumerate([PART_ROWS, *all_rows]):
            with tempfile.TemporaryDirectory() as folder:
                fresh.submit(write, Path(folder), rows).result()
                result, cells, seconds, peak = fresh.submit(measure, Path(folder)).result()
            assert (result["n"] == rows).all()
            assert result["std_error"].gt(0).all(ignore_nulls=False)
            if k:
                times = " | ".join(f"{each:.1f} s" for each in seconds)
                print(f"| {rows:,} | {cells:,} | {times} | {peak / 1e9:.2f} GB |", flush=True)
    with pl.Config(float_precision=6):
        print(result.select("metric", "method", "estimate", "std_error"))


def scores(frame, **count):
    given = {"risk": "risk", "horizon": HORIZON, **count}
    log_loss = frame.survacc.prediction_error(loss="log", **given)
    return pl.concat([frame.survacc.evaluate(**given), log_loss], how="diagonal")


def rounding(rows=10_000_000):
    """How far each estimate moves, and the largest relative change in a standard error."""
    lines = []
    for kind, shape in RISKS.items():
        frame = cohort(rows, 0, *shape)
        exact = scores(frame)
        names = exact.select(pl.format("{} ({})", "metric", "method")).to_series()
        for name, rounded in ROUNDINGS.items():
            found = scores(tallied(frame, rounded), count="subjects")
            moved = dict(zip(names, (found["estimate"] - exact["estimate"]).abs(), strict=True))
            moved["std_error"] = (found["std_error"] / exact["std_error"] - 1).abs().max()
            lines.append({"risks": kind, "rounding": name, **moved})
    print(
        pl.DataFrame(lines).write_csv(float_scientific=True, float_precision=1, null_value="null")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, nargs="+", default=[1e7, 1e8, 1e9])
    parser.add_argument("--rounding", action="store_true")
    arguments = parser.parse_args()
    if arguments.rounding:
        rounding()
    else:
        sizes([int(each) for each in arguments.rows])
