"""survacc beside other packages, with a check that the answers agree.

    python benchmarks/peers.py [--rows 1e6] [--tied] [--only TEXT]

survacc is timed from the frame to the result table. Each peer is handed its input ready made, in
the form in which it is fastest.
"""

import argparse

import fast_cindex
import lifelines.utils
import numpy as np
import polars as pl
import sksurv.metrics
import sksurv.util
from racing import cohort, duration, print_header, race, report
from survival import core, regression, validation

import survacc

# Horizons between the tied times, where all packages read the window's edge alike.
HORIZONS = (np.linspace(0.1, 0.82, 10) + 0.005).tolist()
# Past these sizes the slower peers take minutes.
MAX_ROWS = {"lifelines": 10**6, "scikit-survival": 10**6, "scikit-survival, pairwise": 10**4}


def jobs(frame):
    """Each job's name, our call, the peers' calls, and how closely the answers must agree."""
    time, event, score = (frame[name].to_numpy().copy() for name in ("time", "event", "score"))
    status, negated = event.astype(np.int32), -score
    lists = time.tolist(), status.tolist(), score.tolist()
    outcome = sksurv.util.Surv.from_arrays(event, time)
    data = core.SurvivalData(*lists[:2]), core.CovariateMatrix(lists[2], len(time), 1)
    curve = survacc.simulate.weibull_survival()

    def ours(verb, column="estimate", on=frame, **keywords):
        keywords = {"confidence": None} | keywords
        return lambda: getattr(on.survacc, verb)(**keywords)[column].to_numpy()

    def fit(**keywords):
        return core.concordancefit(*data, reverse=True, timefix=False, **keywords)

    harrell = {
        "survival": lambda: fit(std_err=False).concordance,
        "fast-cindex": lambda: fast_cindex.cindex(time, negated, status),
    }
    slow = {
        "lifelines": lambda: lifelines.utils.concordance_index(time, negated, event),
        "scikit-survival, pairwise": lambda: sksurv.metrics.concordance_index_censored(
            event, time, score
        )[0],
    }
    yield "Harrell's C", ours("concordance", risk="score"), harrell | slow, 1e-7
    yield (
        "Harrell's C with its standard error",
        ours("concordance", "std_error", risk="score", confidence=0.95),
        {"survival": lambda: np.sqrt(fit().var[0])},
        1e-8,
    )
    yield (
        "Uno's C",
        ours("concordance", risk="score", method="uno", horizon=0.9),
        {
            "survival": lambda: fit(timewt="n/G2", ymax=0.9, std_err=False).concordance,
            "survival, uno_c_index": lambda: validation.uno_c_index(*lists, 0.9).c_index,
        },
        # uno_c_index weighs tied times by G(t) where we take its left limit.
        2e-3,
    )
    auc = {
        "survival": lambda: validation.cumulative_dynamic_auc(*lists, HORIZONS).auc,
        "scikit-survival": lambda: sksurv.metrics.cumulative_dynamic_auc(
            outcome, outcome, score, HORIZONS
        )[0],
    }
    yield "AUC at 10 horizons", ours("auc", risk="score", horizon=HORIZONS), auc, 2e-3
    yield (
        "The same with standard errors (the peer without)",
        ours("auc", risk="score", horizon=HORIZONS, confidence=0.95),
        {"survival": auc["survival"]},
        2e-3,
    )
    predicted = frame.with_columns(curve(pl.lit(t)).alias(str(t)) for t in HORIZONS)
    columns = survacc.curve(list(map(str, HORIZONS)), times=HORIZONS)
    matrix = predicted.select(map(str, HORIZONS)).to_numpy()
    risks = np.ascontiguousarray(1 - matrix.T)
    brier = {
        "survival": lambda: validation.brier(time, status, HORIZONS, risks, timefix=False).brier,
        "scikit-survival": lambda: sksurv.metrics.brier_score(outcome, outcome, matrix, HORIZONS)[
            1
        ],
    }
    yield (
        "Brier score at 10 horizons",
        ours("prediction_error", on=predicted, survival=columns, horizon=HORIZONS),
        brier,
        4e-3,
    )
    yield (
        "The same from a formula for the curve (the peer from its values)",
        ours("prediction_error", survival=curve, horizon=HORIZONS),
        {"survival": brier["survival"]},
        4e-3,
    )
    covariates = frame.select("x1", "x2", "x3").to_numpy(order="c")
    yield (
        "Cox fit, 3 covariates",
        lambda: frame.survacc.cox("x1 + x2 + x3", confidence=None).coefficients["estimate"],
        {"survival": lambda: regression.coxph_fit(time, status, covariates).coefficients},
        1e-6,
    )

    # Other packages need quadratic time for these, so their Harrell's C is the yardstick.
    yardstick = {f"{name}, Harrell's C": call for name, call in harrell.items()}
    model = ours("auc", survival=curve, horizon=0.6, method="model")
    yield "Model-weighted AUC", model, yardstick, None
    for method in ("nonparametric", "semiparametric", "smoothed"):
        incident = ours("incident_auc", risk="score", method=method)
        yield f"Incident AUC, {method}", incident, yardstick, None
    yield "Gönen-Heller", ours("concordance", risk="score", method="gonen_heller"), yardstick, None
    window = {"survival": curve, "horizon": 0.6, "confidence": 0.95}
    parts = [
        ours(verb, **window) for verb in ("concordance", "auc", "prediction_error", "calibration")
    ]
    parts += [
        ours("concordance", method="uno", **window),
        ours("prediction_error", scaled=True, **window),
    ]
    yield (
        "`evaluate`, with standard errors",
        ours("evaluate", **window),
        {
            "its parts, one by one": lambda: [part() for part in parts],
            "scikit-survival": auc["scikit-survival"],
        },
        None,
    )


def fixed_size_jobs(tied):
    small = cohort(100_000, tied)
    arrays = small["time"].to_numpy(), -small["score"].to_numpy(), small["event"].to_numpy()
    yield (
        "200 bootstrap replicates of Harrell's C, 1e5 rows",
        lambda: small.survacc.concordance(risk="score", bootstrap=200)["std_error"],
        {"fast-cindex": lambda: fast_cindex.bootstrap_cindex(*arrays, n_bootstraps=200).std()},
        # Two sets of 200 resamples give standard errors (of 1e-3) that differ by about 7%.
        3e-4,
    )
    grouped = cohort(1_000_000, tied).with_columns(site=pl.int_range(pl.len()) % 2000)
    parts = [
        (part["time"].to_numpy(), -part["score"].to_numpy(), part["event"].to_numpy())
        for part in grouped.partition_by("site")
    ]
    fits = [
        (core.SurvivalData(t.tolist(), e.astype(int).tolist()), core.CovariateMatrix(-s, 500, 1))
        for t, s, e in parts
    ]
    options = {"reverse": True, "timefix": False, "std_err": False}
    loops = {
        "survival": lambda: [core.concordancefit(*x, **options).concordance[0] for x in fits],
        "fast-cindex": lambda: [fast_cindex.cindex(*part) for part in parts],
    }
    yield (
        "Harrell's C in 2,000 groups of 500, `by=`",
        lambda: grouped.survacc.concordance(risk="score", by="site", confidence=None)["estimate"],
        loops,
        1e-7,
    )
    harrell = pl.col("time").survacc.concordance(risk="score")
    yield (
        "The same, `group_by().agg()`",
        lambda: grouped.group_by("site").agg(harrell).sort("site")["concordance"],
        loops,
        1e-7,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e6)
    parser.add_argument("--tied", action="store_true")
    parser.add_argument("--only", default="", help="run the jobs whose name holds this text")
    arguments = parser.parse_args()
    rows = int(arguments.rows)
    frame = cohort(rows, arguments.tied)

    values = frame["score"].to_numpy()
    sort = race({"argsort": lambda: np.argsort(values)})[0]["argsort"]
    print(f"{rows:,} rows. One numpy argsort of the scores takes {duration(sort)}.")
    print_header("Job", "survacc", "Ratio to the fastest peer", "Peers")
    for source in (jobs(frame), fixed_size_jobs(arguments.tied) if rows == 10**6 else ()):
        for name, call, peers, tolerance in source:
            peers = {peer: run for peer, run in peers.items() if rows <= MAX_ROWS.get(peer, rows)}
            if peers and arguments.only in name:
                report(name, call, peers, tolerance)


if __name__ == "__main__":
    main()
