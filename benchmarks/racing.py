"""Time several calls side by side, since a shared machine's speed drifts."""

import time

import numpy as np
import polars as pl

import survacc

LONGEST_COMPILE = 20


def race(calls, seconds=2.0, most=200):
    """Each call's best time and its answer. Calls take turns until their time is used up."""
    answers, best, spent = {}, dict.fromkeys(calls, float("inf")), dict.fromkeys(calls, 0.0)
    for turn in range(most):
        for name, call in calls.items():
            if spent[name] < (seconds if turn > 2 else 10 * seconds):
                began = time.perf_counter()
                # A short call is repeated, or it would be timed on the cache that its rival left.
                while (start := time.perf_counter()) - began < 0.003:
                    answers[name] = call()
                    best[name] = min(best[name], time.perf_counter() - start)
                elapsed = start - began
                # The first turn may compile, so it counts only if the call is very slow.
                spent[name] += elapsed if turn or elapsed > LONGEST_COMPILE else 0
    return best, answers


def cohort(rows, tied=False, seed=1):
    """A simulated cohort. Tied, it has about 100 distinct times and 100 distinct scores."""
    frame = survacc.simulate.weibull_cohort(rows, censoring="uniform", seed=seed)
    if tied:
        frame = frame.with_columns((pl.col("time") * 100).ceil() / 100, pl.col("score").round(1))
        # scikit-survival refuses an event at the last time if a censoring shares it.
        frame = frame.with_columns(pl.col("event") & (pl.col("time") < 1))
    return frame


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def report(name, call, peers, tolerance, seconds=2.0):
    """Race a call against its peers, check that their answers agree, and print a row."""
    times, answers = race({"survacc": call} | peers, seconds)
    for peer in peers if tolerance else ():
        expected = np.ravel(answers["survacc"])
        np.testing.assert_allclose(np.ravel(answers[peer]), expected, 0, tolerance, err_msg=peer)
    ours = times.pop("survacc")
    listed = "; ".join(f"{peer} {duration(times[peer])}" for peer in sorted(times, key=times.get))
    print_row(name, duration(ours), f"{min(times.values()) / ours:.3g}x", listed)
