"""Is a churn model still right? Monitor it by month of signup and by segment, from Parquet files.

The data are simulated. At signup, each customer got a predicted risk of cancelling within 90 days.
It is the true risk until July 2025. From then on a discount draws consumers who leave sooner, for
reasons that the model does not see.

    python tutorials/churn_monitoring.py [DIRECTORY FOR FIGURES]
"""

import argparse
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

import survacc  # noqa: F401  (adds .survacc to polars frames)

FIRST, DISCOUNT, TODAY = date(2025, 1, 1), date(2025, 7, 1), date(2026, 2, 28)


def write_files(folder, size=60_000):
    """A file for each month, as a warehouse would export them: dates, a segment and the risk."""
    rng = np.random.default_rng(0)
    customers = pl.DataFrame(
        {
            "signup": rng.choice(np.arange(FIRST, TODAY, dtype="datetime64[D]"), size),
            "segment": rng.choice(["business", "consumer"], size),
            "hazard": np.exp(rng.normal(-1.8, 0.9, size)),  # per 90 days
            "unseen": np.exp(rng.normal(0.3, 1.2, size)),
            "patience": rng.exponential(90, size),
        }
    )
    is_drawn_in = (pl.col("segment") == "consumer") & (pl.col("signup") >= DISCOUNT)
    hazard = pl.col("hazard") * pl.when(is_drawn_in).then("unseen").otherwise(1)
    cancelled = pl.col("signup") + pl.duration(days=(pl.col("patience") / hazard).ceil())
    customers = customers.select(
        "signup",
        "segment",
        risk=1 - (-pl.col("hazard")).exp(),
        cancelled=pl.when(cancelled <= TODAY).then(cancelled),
    )
    for (month,), rows in customers.group_by(pl.col("signup").dt.truncate("1mo")):
        rows.write_parquet(folder / f"{month}.parquet")


def monitor(folder):
    """A lazy query, which reads no row until it is collected."""
    return (
        pl.scan_parquet(folder / "*.parquet")
        .survacc.follow_up(start="signup", event="cancelled", end=TODAY)
        .with_columns(month=pl.col("signup").dt.truncate("1mo"))
        .survacc.evaluate(risk="risk", horizon="90d", by=["segment", "month"])
        .filter(pl.col("metric").is_in(["auc", "observed_expected"]))
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figures", nargs="?", type=Path, help="a directory to save figures in")
    figures = parser.parse_args(arguments).figures

    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        accuracy = monitor(Path(folder)).collect()

    # One interval in twenty misses by chance, so an alert asks for a miss of over 10%.
    ratios = accuracy.filter(metric="observed_expected")
    alerts = ratios.filter((pl.col("conf_low") > 1.1) | (pl.col("conf_high") < 1 / 1.1))
    too_young = ratios.filter(pl.col("estimate").is_null())
    with pl.Config(tbl_rows=-1, float_precision=2, tbl_hide_dataframe_shape=True):
        print("Alerts: cancellations within 90 days, observed over expected")
        print(alerts.select("segment", "month", "n", "estimate", "^conf_.*$"))
    print(f"No estimate from {too_young['month'].min():%B %Y} on: {too_young['note'][0]}")
    if figures:
        figures.mkdir(parents=True, exist_ok=True)
        accuracy.survacc.plot().save(figures / "churn_monitoring.png", scale_factor=2)
    return {"accuracy": accuracy, "alerts": alerts}


if __name__ == "__main__":
    main()
