"""What a fresh process loads, and where survacc can run."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
from polars.testing import assert_frame_equal

import survacc


def in_fresh_process(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_import_loads_no_heavy_package():
    heavy = {"altair", "numba", "pandas", "patsy", "scipy", "tqdm"}
    code = f"import sys, survacc; print(sorted({heavy} & set(sys.modules)))"
    assert in_fresh_process(code) == "[]"


def test_one_polars_thread_means_no_thread_of_ours():
    code = """
import threading, survacc
started, start = [], threading.Thread.start
threading.Thread.start = lambda thread: (started.append(thread.name), start(thread))
df = survacc.simulate.weibull_cohort(300_000)
df.survacc.auc(risk="score", horizon=[0.3, 0.6])
df.survacc.concordance(risk="score", bootstrap=2)
print(sum(name.startswith("survacc") for name in started))
"""
    assert in_fresh_process(code, POLARS_MAX_THREADS="1") == "0"
    assert in_fresh_process(code, POLARS_MAX_THREADS="2") != "0"


def test_threads_at_once_give_what_each_gives_alone():
    cohorts = [survacc.simulate.weibull_cohort(40_000, seed=seed) for seed in range(6)]
    curve = survacc.simulate.weibull_survival()

    def validate(df):
        return pl.concat(
            [
                df.lazy().survacc.auc(survival=curve, horizon=[0.3, 0.6]).collect(),
                df.survacc.concordance(risk="score", method="uno"),
            ]
        )

    with ThreadPoolExecutor(6) as pool:
        for df, together in zip(cohorts, pool.map(validate, cohorts), strict=True):
            assert_frame_equal(together, validate(df), check_exact=True)
