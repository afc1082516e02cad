"""Time internal validation: Harrell's bootstrap, cross-validation and `cross_predict`.

    python benchmarks/validation.py [RSCRIPT]

With the path of an Rscript that has rms, its `validate` is timed too, on the same rows. It gives
the concordance, the slope and five indexes of the likelihood, without intervals.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from racing import duration, print_header, print_row, race

import survacc  # noqa: F401  (adds .survacc to polars frames)

TERMS = [f"x{j}" for j in range(5)]
FORMULA = " + ".join(TERMS)


def cohort(rows):
    """Normal covariates and uniform censoring. Follow-up ends at time 1, which is the horizon."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, len(TERMS)))
    onset = rng.exponential(size=rows) * np.exp(x @ [0.5, -0.4, 0.3, 0.1, 0])
    last_seen = rng.uniform(0, 3, rows).clip(max=1)
    outcome = pl.DataFrame({"time": np.minimum(onset, last_seen), "event": onset <= last_seen})
    return outcome.hstack(pl.DataFrame(x, TERMS, orient="row"))


def against_rms(rscript, rows):
    frame, best = cohort(rows), np.full(2, np.inf)

    def ours(**options):
        return frame.survacc.validate(FORMULA, horizon=1, method="bootstrap", **options)

    with tempfile.TemporaryDirectory() as folder:
        frame.cast({"event": pl.Int8}).write_csv(file := Path(folder, "cohort.csv"))
        for _ in range(3):
            command = [rscript, Path(__file__).with_name("validate.R"), file]
            seconds, *in_r = map(float, subprocess.check_output(command, text=True).split())
            best = np.minimum(best, [race({"": ours}, seconds=1)[0][""], seconds])
    # The Monte Carlo error of either is a standard error over √200.
    estimates, errors = ours(calibration="cox")[[0, 6]]["estimate", "std_error"].to_numpy().T
    np.testing.assert_array_less(np.abs(estimates - in_r), 4 * errors * np.sqrt(2 / 200))
    print_row(f"{rows:,}", duration(best[0]), f"{best[1] / best[0]:.3g}x", duration(best[1]))


def cox_as_a_function(train, test):
    return train.survacc.cox(FORMULA, confidence=None).survival


def verbs(rows):
    verb = cohort(rows).survacc
    calls = {
        "`cox`, one fit": lambda: verb.cox(FORMULA),
        "`cross_predict`, 5 folds": lambda: verb.cross_predict(FORMULA, horizon=1),
        "`validate`, 10 times 5 folds": lambda: verb.validate(FORMULA, horizon=1),
        "The same with a function": lambda: verb.validate(cox_as_a_function, horizon=1),
        "`validate`, 200 resamples": lambda: verb.validate(FORMULA, horizon=1, method="bootstrap"),
    }
    return race(calls, seconds=1)[0]


if __name__ == "__main__":
    for rscript in sys.argv[1:]:
        print_header("Rows, 200 resamples", "survacc", "Speed-up", "rms")
        for rows in (200, 8000):
            against_rms(rscript, rows)
    sizes = (200, 8000, 100_000)
    times = [verbs(rows) for rows in sizes]
    print_header("5 terms", *(f"{rows:,} rows" for rows in sizes))
    for name in times[0]:
        print_row(name, *(duration(each[name]) for each in times))
