"""Time the fits of Cox and Fine-Gray models, and the incidence from a model of every cause.

    python benchmarks/models.py [RSCRIPT]

With the path of an Rscript that has cmprsk, `crr` is timed too, which takes about a minute.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from racing import duration, print_header, print_row, race, report
from survival import regression

import survacc  # noqa: F401  (adds .survacc to polars frames)


def cohort(rows, terms, tied=False):
    """Two causes, normal covariates and uniform censoring. Tied, it has 200 distinct times."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, terms))
    effects = rng.normal(size=(terms, 2)) * 0.7 / terms**0.5
    times = np.c_[rng.uniform(0, 2, rows), rng.exponential(size=(rows, 2)) * np.exp(x @ effects)]
    time, status = times.min(axis=1), times.argmin(axis=1)
    outcome = pl.DataFrame({"time": np.ceil(time * 100) / 100 if tied else time, "status": status})
    covariates = pl.DataFrame(x, schema=[f"x{j}" for j in range(terms)])
    return outcome.hstack(covariates).with_columns(event=pl.col("status") > 0)


def formula(frame):
    return " + ".join(frame.columns[2:-1])


def cox_against_its_peer(rows, terms, tied):
    frame = cohort(rows, terms, tied)
    written, x = formula(frame), frame[:, 2:-1].to_numpy(order="c")
    time, status = frame["time"].to_numpy(), frame["event"].to_numpy().astype(np.int32)
    report(
        f"{rows:,} rows, {terms} terms{', tied' if tied else ''}",
        lambda: frame.survacc.cox(written).coefficients["estimate"],
        {"survival": lambda: regression.coxph_fit(time, status, x).coefficients},
        1e-5,
    )


def fine_gray_against_crr(rscript):
    frame = cohort(8000, 5)
    times, answers = race(
        {"": lambda: frame.survacc.fine_gray(formula(frame), event="status", cause=1)}
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.drop("event").write_csv(file := Path(folder, "cohort.csv"))
        command = [rscript, Path(__file__).with_name("crr.R"), file]
        seconds, *in_r = map(float, subprocess.check_output(command, text=True).split())
    ours = answers[""].coefficients
    np.testing.assert_allclose([*ours["estimate"], *ours["std_error"]], in_r, atol=1e-4)
    print_header("Fine-Gray", "survacc", "Speed-up", "Peer")
    ratio = f"{seconds / times['']:,.0f}x"
    print_row("8,000 rows, 5 terms", duration(times[""]), ratio, f"crr {duration(seconds)}")


def in_cox_fits(tied):
    frame, cause = cohort(1_000_000, 3, tied), {"event": "status", "cause": 1}
    written, alone = formula(frame), frame.with_columns(event=pl.col("status") == 1)
    curve = frame.survacc.cox(written, **cause).incidence
    tally = frame.with_columns(count=1000)
    times, _ = race(
        {
            "`cox` of one cause's events": lambda: alone.survacc.cox(written),
            "`fine_gray`": lambda: frame.survacc.fine_gray(written, **cause),
            "`cox(cause=)`, which fits both causes": lambda: frame.survacc.cox(written, **cause),
            "`cox(count=)` of 1e9 subjects": lambda: tally.survacc.cox(written, count="count"),
            "`incidence` at one time": lambda: frame.select(curve(1)),
            "`incidence` at each row's own time": lambda: frame.select(curve("time")),
        }
    )
    print_header(f"1,000,000 rows{', tied' if tied else ''}", "Time", "Cox fits")
    for name, seconds in times.items():
        print_row(name, duration(seconds), f"{seconds / next(iter(times.values())):.2g}")


if __name__ == "__main__":
    print_header("Cox fit", "survacc", "Speed-up", "Peer")
    for rows, terms in ((200, 3), (2000, 3), (10**5, 3), (10**5, 10), (10**6, 3), (20_000, 100)):
        for tied in (False, True):
            cox_against_its_peer(rows, terms, tied)
    for tied in (False, True):
        in_cox_fits(tied)
    for rscript in sys.argv[1:]:
        fine_gray_against_crr(rscript)
