"""What machine-learning papers and pipelines ask for: arrays, and metrics of whole curves.

    pip install --no-deps pycox SurvivalEVAL
    python benchmarks/curves.py

Both packages import torch and other libraries that these two functions do not use, so those are
replaced by stand-ins.
"""

import sys
from unittest.mock import MagicMock

import fast_cindex
import numpy as np
from racing import cohort, print_header, report
from survival import core, validation

import survacc

for unused in (
    "torch",
    "torchtuples",
    "osqp",
    "pycox.datasets",
    "pycox.models",
    "pycox.preprocessing",
):
    sys.modules[unused] = MagicMock(Tensor=type("Tensor", (), {}))


def crossing_curves(rows, count):
    frame, times = cohort(rows), np.linspace(0, 1, count)
    shape = np.exp(0.2 * frame["x3"].to_numpy())[:, None]
    matrix = np.exp(-2 * np.exp(frame["score"].to_numpy())[:, None] * times ** (2 * shape))
    arrays = (frame[name].to_numpy().copy() for name in ("time", "event", "score"))
    return frame.with_columns(grid=matrix), times, matrix, *arrays


def harrell_peers(time, event, score):
    status, negated = event.astype(np.int32), -score
    data = (
        core.SurvivalData(time.tolist(), status.tolist()),
        core.CovariateMatrix(score.tolist(), len(time), 1),
    )
    options = {"reverse": True, "timefix": False, "std_err": False}
    return {
        "survival": lambda: core.concordancefit(*data, **options).concordance,
        "fast-cindex": lambda: fast_cindex.cindex(time, negated, status),
    }


def on_arrays(rows):
    _, times, matrix, time, event, score = crossing_curves(rows, 100)
    c_index = survacc.metric("concordance", time=time, event=event)
    report(
        f"`metric`, Harrell's C, {rows:,}",
        lambda: c_index(risk=score),
        harrell_peers(time, event, score),
        1e-7,
    )
    times, status = 0.05 + 0.75 * times, event.astype(np.int32)
    horizons, risks = times.tolist(), np.ascontiguousarray(1 - matrix.T)
    ibs = survacc.metric("prediction_error", time=time, event=event, horizon=times, integrated=True)

    def peer():
        return (
            np.trapezoid(
                validation.brier(time, status, horizons, risks, timefix=False).brier, times
            )
            / 0.75
        )

    name = f"`metric`, integrated Brier score, {rows:,} by 100"
    report(name, lambda: ibs(survival=matrix, times=times), {"survival": peer}, 4e-3)


def whole_curves(rows):
    from pycox.evaluation.concordance import concordance_td
    from SurvivalEVAL import SurvivalEvaluator

    frame, times, matrix, time, event, score = crossing_curves(rows, 50)
    by_time, point = matrix.T.copy(), times.searchsorted(time, side="right") - 1
    peers = {"pycox": lambda: concordance_td(time, event, by_time, point, "antolini")}
    if rows > 20_000:
        peers = {f"Harrell's C by {x}": y for x, y in harrell_peers(time, event, score).items()}
    for kind in ("step", "linear"):
        options = {"survival": survacc.curve("grid", times=times, interpolation=kind)}
        report(
            f"Antolini's C, {kind} curves, {rows:,} by 50",
            lambda options=options: frame.survacc.concordance(
                **options, method="antolini", confidence=None
            )["estimate"],
            peers,
            None,
        )
    if rows <= 20_000:
        report(
            f"D-calibration, {rows:,} by 50",
            lambda: frame.survacc.d_calibration(**options, confidence=None)["estimate"],
            {
                "SurvivalEVAL": lambda: (
                    SurvivalEvaluator(matrix, times, time, event).d_calibration()[1][::-1] / rows
                )
            },
            1e-9,
        )


if __name__ == "__main__":
    print_header("Job and rows", "survacc", "Times as fast", "Peers")
    for size in (500, 2000):
        on_arrays(size)
    for size in (2000, 16_000, 100_000):
        whole_curves(size)
