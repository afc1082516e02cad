"""What the default censoring weights cost, where censoring depends on the risk and where not.

python benchmarks/censoring.py
"""

from functools import partial

import numpy as np
import polars as pl
from peers import HORIZONS
from racing import cohort, duration, print_header, print_row, race
from survival import core, validation

ROWS = 1_000_000


def sick_leave_sooner(frame):
    chance = np.random.default_rng(2).exponential(size=len(frame))
    leaves = (-0.5 * frame["score"]).exp() * chance
    return frame.with_columns(
        time=pl.min_horizontal("time", leaves), event=pl.col("event") & (pl.col("time") <= leaves)
    )


def jobs(frame):
    """Each job's name, our call, and the fastest peer's with one censoring curve."""
    lists = [column.to_list() for column in frame.cast({"event": pl.Int8})]
    data = core.SurvivalData(*lists[:2]), core.CovariateMatrix(lists[2], len(frame), 1)
    options = {"reverse": True, "timefix": False, "std_err": False, "timewt": "n/G2", "ymax": 0.6}
    yield (
        "AUC at 10 horizons",
        partial(frame.survacc.auc, risk="score", horizon=HORIZONS, confidence=None),
        partial(validation.cumulative_dynamic_auc, *lists, HORIZONS),
    )
    yield (
        "Uno's C",
        partial(
            frame.survacc.concordance, risk="score", method="uno", horizon=0.6, confidence=None
        ),
        partial(core.concordancefit, *data, **options),
    )


def main():
    independent = cohort(ROWS).select("time", "event", "score")
    print_header("Job", "Censoring", "Default", 'Over `"independent"`', "Ratio to the peer")
    for kind, frame in ("independent", independent), ("dependent", sick_leave_sooner(independent)):
        for name, ours, peer in jobs(frame):
            textbook = partial(ours, censoring="independent")
            times, answers = race({"default": ours, "textbook": textbook, "peer": peer}, 4)
            has_bands = answers["default"]["note"].str.contains("censoring depends").any()
            assert has_bands == (kind == "dependent")
            default, plain, theirs = times.values()
            print_row(
                name, kind, duration(default), f"{default / plain:.2f}", f"{theirs / default:.3g}x"
            )


if __name__ == "__main__":
    main()
