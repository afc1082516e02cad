"""The cohorts that most people have: a few hundred to ten thousand subjects, and many horizons.

    python benchmarks/small.py [--verbs]

survacc is timed through the frame, with `confidence=None`. With `--verbs`, every verb is timed
with standard errors instead.
"""

import sys

import fast_cindex
import lifelines.utils
import numpy as np
from racing import cohort, duration, print_header, print_row, race, report
from survival import core, validation

import survacc

HORIZONS = np.linspace(0.05, 0.8, 100)


def jobs(rows):
    frame = cohort(rows)
    time, event, score = (frame[name].to_numpy().copy() for name in ("time", "event", "score"))
    status, negated, horizons = event.astype(np.int32), -score, HORIZONS.tolist()
    lists = time.tolist(), status.tolist(), score.tolist()
    data = core.SurvivalData(*lists[:2]), core.CovariateMatrix(lists[2], rows, 1)
    # Curves that cross, so that no ranking serves every horizon.
    shape = np.exp(0.2 * frame["x3"].to_numpy())[:, None]
    matrix = np.exp(-2 * np.exp(score)[:, None] * HORIZONS ** (2 * shape))
    frame, risks = frame.with_columns(grid=matrix), np.ascontiguousarray(1 - matrix.T)
    curve = survacc.curve("grid", times=HORIZONS)

    def ours(verb, **keywords):
        return lambda: getattr(frame.survacc, verb)(confidence=None, **keywords)["estimate"]

    def integrated_brier():
        errors = validation.brier(time, status, horizons, risks, timefix=False).brier
        return np.trapezoid(errors, HORIZONS) / (HORIZONS[-1] - HORIZONS[0])

    options = {"reverse": True, "timefix": False, "std_err": False}
    harrell = {
        "survival": lambda: core.concordancefit(*data, **options).concordance,
        "fast-cindex": lambda: fast_cindex.cindex(time, negated, status),
    }
    if rows == 1000:
        slow = {"lifelines": lambda: lifelines.utils.concordance_index(time, negated, event)}
        yield "Harrell's C, against lifelines", ours("concordance", risk="score"), slow, 1e-7
    if rows in (1000, 3000, 10_000):
        yield "Harrell's C", ours("concordance", risk="score"), harrell, 1e-7
    if rows in (200, 2000, 100_000):
        brier = ours("prediction_error", survival=curve, horizon=HORIZONS, integrated=True)
        yield "Integrated Brier score, 100 times", brier, {"survival": integrated_brier}, 4e-3
        peer = {"survival": lambda: validation.cumulative_dynamic_auc(*lists, horizons).auc}
        yield "AUC at 100 horizons", ours("auc", risk="score", horizon=HORIZONS), peer, 2e-2


def verbs(rows, count):
    frame, horizon = cohort(rows), np.linspace(0.6, 0.2, count)
    grid = np.exp(-2 * np.exp(frame["score"].to_numpy())[:, None] * horizon[::-1] ** 2)
    frame = frame.with_columns(grid=grid)
    window = {"survival": survacc.curve("grid", times=horizon[::-1]), "horizon": horizon}
    score = {"risk": "score", "horizon": horizon}
    calls = {
        "auc": score,
        "prediction_error": window,
        "concordance": score,
        "concordance uno": score | {"method": "uno"},
        "concordance smoothed": score | {"method": "smoothed"},
        "incident_auc": score,
        "auc_components": window,
        "roc": score,
        "net_benefit": window,
        "calibration": window,
        "calibration cox": window | {"method": "cox"},
        "calibration_curve": window,
        "evaluate": window,
        "risk_sets": {"at": horizon},
        "smooth_survival": {"at": horizon},
    }
    timed = {
        name: lambda name=name: getattr(frame.survacc, name.split()[0])(**calls[name])
        for name in calls
    }
    return race(timed, seconds=0.2)[0]


def main():
    if "--verbs" in sys.argv:
        sizes = [(rows, count) for rows in (300, 3000) for count in (1, 50)]
        times = [verbs(*size) for size in sizes]
        print_header("Verb", *(f"{rows:,} rows, {count} horizon(s)" for rows, count in sizes))
        for name in times[0]:
            print_row(name, *(duration(each[name]) for each in times))
        return
    print_header("Job", "survacc", "Ratio to the fastest peer", "Peers")
    for rows in (200, 1000, 2000, 3000, 10_000, 100_000):
        for name, *job in jobs(rows):
            report(f"{name}, {rows:,} rows", *job, seconds=0.5)


if __name__ == "__main__":
    main()
