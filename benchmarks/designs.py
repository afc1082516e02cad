"""What each study design costs beside the plain call, with standard errors.

python benchmarks/designs.py [--rows 1e6]
"""

import argparse
from functools import partial

import numpy as np
import polars as pl
from racing import cohort, duration, print_header, print_row, race

import survacc

CURVE = survacc.simulate.weibull_survival()
CASE_COHORT = survacc.case_cohort_weight("subcohort")
SHARED = {
    "plain": {},
    "weight": {"weight": "w"},
    "case-cohort": {"weight": CASE_COHORT},
    "id": {"id": "id"},
    "text id": {"id": "name"},
    "cause": {"event": "status", "cause": 1},
}
ENTRY = {"entry": {"entry": "entry"}, "start-stop": {"entry": "from", "id": "id"}}
WINDOW = {name: keywords | {"landmark": 0.2} for name, keywords in ENTRY.items()} | {
    "by": {"by": "site"},
    "stacked landmarks": {"landmark": "start"},
    "censoring": {"censoring": lambda t: 1 - t},
}
PROBABILITY = {"risk": 1 - CURVE(pl.lit(0.5)), "horizon": 0.5}
VERBS = {
    "concordance": (
        {"risk": "score"},
        ENTRY | {"strata": {"strata": "site"}, "by": {"by": "site"}},
    ),
    "concordance uno": ({"risk": "score", "method": "uno"}, {"strata": {"strata": "site"}}),
    "auc": ({"risk": "score", "horizon": 0.5}, WINDOW),
    "prediction_error": (PROBABILITY, WINDOW),
    "incident_auc": ({"risk": "score"}, ENTRY),
    "incident_auc nonparametric": ({"risk": "score", "method": "nonparametric"}, ENTRY),
    "incident_auc semiparametric": ({"risk": "score", "method": "semiparametric"}, ENTRY),
    "risk_sets": ({}, ENTRY),
    "calibration": (PROBABILITY, WINDOW),
    "net_benefit": (PROBABILITY, WINDOW),
    "cox": ({"formula": "x1 + x2 + x3"}, ENTRY | {"strata": {"strata": "site"}}),
}


def with_designs(rows):
    """Each id has two rows. As start-stop rows, the later takes over from the earlier."""
    rng = np.random.default_rng(0)
    frame = cohort(rows).with_columns(
        w=rng.uniform(0.5, 2, rows),
        subcohort=rng.random(rows) < 1 / 6,
        id=rng.permutation(rows) // 2,
        status=pl.col("event") * rng.integers(1, 3, rows),
        entry=pl.col("time") * rng.uniform(0, 0.5, rows),
        site=rng.integers(10, size=rows),
        start=rng.integers(3, size=rows) / 10,
    )
    first_end = pl.col("time").min().over("id")
    start = pl.when(pl.col("time") > first_end).then(first_end).otherwise("entry")
    return frame.with_columns(start.alias("from"), name=pl.format("P{}", "id"))


def time_designs(rows):
    frame = with_designs(rows)
    print_header(f"Verb, {rows:,} rows", "Plain", "Cost of each design, in plain calls")
    for verb, (keywords, designs) in VERBS.items():
        method = getattr(frame.survacc, verb.split()[0])
        calls = {
            name: partial(method, **keywords, **own) for name, own in (SHARED | designs).items()
        }
        times, _ = race(calls, seconds=1)
        plain = times.pop("plain")
        costs = ", ".join(f"{name} {seconds / plain:.1f}" for name, seconds in times.items())
        print_row(f"`{verb}`", duration(plain), costs)


def time_landmarks(visits):
    rng, subjects = np.random.default_rng(0), visits // 10
    who = rng.integers(subjects, size=visits)
    time = rng.uniform(5, 10, subjects)[who]
    frame = pl.DataFrame(
        {"id": who, "time": time, "event": who % 2, "visit": time * rng.random(visits)}
    ).with_columns(marker=rng.normal(size=visits))
    landmark = partial(frame.survacc.landmark, id="id", visit="visit")
    calls = {count: partial(landmark, at=np.linspace(1, 4, count)) for count in (1, 5, 10, 20)}
    times, _ = race({count: lambda call=call: call().height for count, call in calls.items()})
    print_header(f"Landmarks, {visits:,} visits", *times)
    print_row("`landmark`", *map(duration, times.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e6)
    size = int(parser.parse_args().rows)
    time_designs(size)
    time_landmarks(10 * size)
