"""Time and peak memory of the main metrics, with standard errors, from a wide Parquet file.

    python benchmarks/memory.py [--rows 1e7]

Each job runs in a process of its own. Its memory is the growth of the peak resident size (Linux).
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl
from racing import cohort, duration, print_header, print_row

import survacc

PART_ROWS = 5_000_000
CURVE = survacc.simulate.weibull_survival()
JOBS = {
    "Harrell's C": lambda frame: frame.survacc.concordance(risk="score"),
    "Uno's C": lambda frame: frame.survacc.concordance(risk="score", method="uno", horizon=0.9),
    "AUC": lambda frame: frame.survacc.auc(risk="score", horizon=0.6),
    "AUC at 3 horizons": lambda frame: frame.survacc.auc(risk="score", horizon=[0.3, 0.6, 0.9]),
    "AUC of a curve": lambda frame: frame.survacc.auc(survival=CURVE, horizon=0.6),
    "Brier score": lambda frame: frame.survacc.prediction_error(risk="p", horizon=0.6),
    "Brier score of a curve": lambda frame: frame.survacc.prediction_error(
        survival=CURVE, horizon=0.6
    ),
}


def write(folder, rows):
    """The cohort with 20 columns that no job reads."""
    unread = {f"unread {k}": pl.col("x1").round(1) + k for k in range(17)}
    for part, start in enumerate(range(0, rows, PART_ROWS)):
        frame = cohort(min(PART_ROWS, rows - start), seed=part)
        frame = frame.with_columns(
            pl.col("x1", "x2", "x3").round(1), p=1 - CURVE(pl.lit(0.6)), **unread
        )
        frame.write_parquet(folder / f"{part}.parquet")


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(name, folder):
    JOBS[name](cohort(100_000).with_columns(p=0.5))
    before, start = peak_bytes(), time.perf_counter()
    result = JOBS[name](pl.scan_parquet(folder / "*.parquet")).collect()
    assert result["std_error"].min() > 0
    return time.perf_counter() - start, peak_bytes() - before


def sink_pairs(folder):
    pairs = cohort(34_000).lazy().survacc.pairs(risk="score", horizon=0.5)
    cohort(100).survacc.pairs(risk="score", horizon=0.5)
    before, start = peak_bytes(), time.perf_counter()
    pairs.sink_parquet(folder / "pairs")
    elapsed, growth = time.perf_counter() - start, peak_bytes() - before
    return pl.scan_parquet(folder / "pairs").select(pl.len()).collect().item(), elapsed, growth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e7)
    rows = int(parser.parse_args().rows)
    fresh = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as temporary, fresh:
        folder = Path(temporary)
        fresh.submit(write, folder, rows).result()
        print_header(f"Job, {rows:,} rows", "Time", "Peak bytes per row")
        for name in JOBS:
            seconds, growth = fresh.submit(measure, name, folder).result()
            print_row(name, duration(seconds), round(growth / rows))
        pairs, seconds, growth = fresh.submit(sink_pairs, folder).result()
        print(f"\n{pairs:,} pairs to Parquet: {duration(seconds)}, {growth / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
