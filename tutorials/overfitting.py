"""Which estimators reward a bad model: the simulation of Jin and Leroux (2025).

Cox models are fitted to 250 subjects, with and without covariates of pure noise, and scored on 250
others, with and without outliers. An honest estimator must find the spoilt models worse. The last
part asks the same of the AUC and the Brier score when a model supplies its own censoring weights.

    python tutorials/overfitting.py --replicates 1000 figures
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from tqdm import tqdm

import survacc
from survacc import simulate

SUBJECTS = 250
CENSORING = ["two_point", "uniform", "exponential"]
NOISE = {"right model": 0, "20 noise": 20, "100 noise": 100}
SCENARIOS = [*NOISE, "10% shift", "10% spread", "one outlier"]
INCIDENT = ["nonparametric", "smoothed", "semiparametric"]
CONCORDANCE = ["harrell", "uno", *INCIDENT, "gonen_heller"]
SMOOTHERS = [(shape, knots) for shape in ("decreasing", "convex") for knots in (5, 10, 20)]
TIMES = [0.1, 0.25, 0.5, 0.75, 1.0]
BRIER_HORIZON = 0.5
KEYS = ["replicate", "censoring", "sample", "scenario"]
# The paper's estimators use one censoring curve, and no standard error is needed.
TEXTBOOK = {"censoring": "independent", "confidence": None}
BATCH = 25  # replicates whose scores are stacked and evaluated in one call


def draw(replicate, sample, **variant):
    """A replicate's subjects are the same in every variant."""
    seed = np.random.default_rng([replicate, ["train", "test"].index(sample)])
    return simulate.weibull_cohort(SUBJECTS, noise=100, seed=seed, **variant)


def fit_models(train):
    """The Cox models by name, without those that do not converge."""
    models = {}
    for name, noise in NOISE.items():
        terms = ["x1", "x2", "x3", *(f"z{k + 1}" for k in range(noise))]
        try:
            models[name] = train.survacc.cox(" + ".join(terms), confidence=None)
        except survacc.FitError:
            continue
    return models


def scenarios(replicate, censoring, train, models):
    """Each sample and scenario, with its model and subjects."""
    test = draw(replicate, "test", censoring=censoring)
    for name, model in models.items():
        yield "train", name, model, train
        yield "test", name, model, test
    if right := models.get("right model"):
        for kind in ("shift", "spread"):
            spoilt = draw(replicate, "test", censoring=censoring, contamination=kind)
            yield "test", f"10% {kind}", right, spoilt
        # A slip of the keyboard in the record of one who is followed to the end.
        is_last = pl.int_range(pl.len()) == pl.col("time").arg_max()
        slipped = test.with_columns(x1=pl.when(is_last).then(10.0).otherwise("x1"))
        yield "test", "one outlier", right, slipped


def predict_to_one(replicate, models):
    """Chances of being event-free at t = 1, by which time most subjects have been censored."""
    curves = {
        "true model": simulate.weibull_survival(),
        "confident noise": simulate.weibull_survival(3 * pl.col("z1")),
    }
    if "100 noise" in models:
        curves["100 noise"] = models["100 noise"].survival
    uncensored = draw(replicate, "test", censoring=None)
    test = draw(replicate, "test", censoring="exponential")
    test = test.with_columns(true_time=uncensored["time"], replicate=replicate)
    for name, curve in curves.items():
        yield test.select(
            pl.col("replicate", "time", "event", "true_time"),
            scenario=pl.lit(name),
            alive=curve(pl.lit(1.0)),
            alive_when_last_seen=curve(pl.col("time").clip(upper_bound=1.0)),
        )


def self_graded(predicted):
    """The AUC and the Brier score under each weighting, and as they are without censoring."""
    own = (pl.col("alive") / pl.col("alive_when_last_seen")).fill_nan(0)
    weightings = {
        "uncensored": {"time": "true_time", "event": pl.col("true_time").is_finite()},
        "ipcw": {},
        "model": {"method": "model", "survival_after_censoring": own},
        "imputed": {"method": "imputed", "survival_after_censoring": own},
    }
    shared = {"survival": "alive", "horizon": 1, "by": ["replicate", "scenario"], **TEXTBOOK}
    return pl.concat(
        verb(predicted, **shared, **options).with_columns(weights=pl.lit(name))
        for verb in (survacc.auc, survacc.prediction_error)
        for name, options in weightings.items()
    )


def evaluate(scored):
    """Every estimator on stacked scores: `by=` keeps the replicates and scenarios apart."""
    shared = {"by": KEYS, **TEXTBOOK}
    options = {"risk": "score", **shared}
    concordance = [
        # Gönen-Heller reads no times. Uno's C is undefined at a horizon that nobody reaches.
        scored.survacc.concordance(
            method=m, event=pl.col("event") & (pl.col("time") <= 1), **options
        )
        if m in ("gonen_heller", "uno")
        else scored.survacc.concordance(method=m, horizon=1, **options)
        for m in CONCORDANCE
    ]
    at_times = [scored.survacc.incident_auc(method=m, at=TIMES, **options) for m in INCIDENT[1:]]
    curves = [scored.survacc.incident_auc(method=m, horizon=1, **options) for m in INCIDENT]
    main = scored.filter(censoring="two_point", sample="test")
    main = main.filter(pl.col("scenario").is_in(["right model", "100 noise"]))
    smoothers = [
        main.survacc.concordance(
            method=m, survival_shape=shape, survival_knots=knots, **options
        ).with_columns(shape=pl.lit(shape), knots=knots)
        for m in INCIDENT
        for shape, knots in SMOOTHERS
    ]
    return {
        "concordance": pl.concat(concordance),
        "at_times": pl.concat(at_times),
        "intervals": errors_by_interval(pl.concat(curves)),
        "brier": scored.survacc.prediction_error(survival="alive", horizon=BRIER_HORIZON, **shared),
        "smoothers": pl.concat(smoothers),
        "censored": scored.group_by(KEYS, maintain_order=True).agg(
            share=1 - pl.mean("event"), before_one=(~pl.col("event") & (pl.col("time") < 1)).mean()
        ),
    }


def errors_by_interval(curves):
    """Sums of the distance from the true curve, over the event times of each fifth of (0, 1]."""
    grid = np.linspace(0.001, 1, 200)
    truth = np.interp(curves["time"], grid, [simulate.true_incident_auc(t) for t in grid])
    error = pl.col("estimate") - pl.col("truth")
    return (
        curves.with_columns(truth=truth, until=((pl.col("time") * 5).ceil() / 5).round(1))
        .group_by(*KEYS[1:], "method", "until", maintain_order=True)
        .agg(count=pl.len(), error=error.sum(), squares=(error**2).sum())
    )


def run_batch(replicates):
    scored, to_one = [], []
    for replicate in replicates:
        for censoring in CENSORING:
            train = draw(replicate, "train", censoring=censoring)
            models = fit_models(train)
            for sample, name, model, frame in scenarios(replicate, censoring, train, models):
                keys = map(pl.lit, (replicate, censoring, sample, name))
                predicted = {"score": model.risk_score, "alive": model.survival(BRIER_HORIZON)}
                labels = dict(zip(KEYS, keys, strict=True))
                scored.append(frame.select("time", "event", **labels, **predicted))
            if censoring == "exponential":
                to_one.extend(predict_to_one(replicate, models))
    return evaluate(pl.concat(scored)) | {"self_graded": self_graded(pl.concat(to_one))}


def run(replicates):
    """The estimates of all replicates, as frames by name."""
    starts = tqdm(range(0, replicates, BATCH), disable=None, leave=False)
    batches = [run_batch(range(start, min(start + BATCH, replicates))) for start in starts]
    return {name: pl.concat(batch[name] for batch in batches) for name in batches[0]}


def means(results, on, index):
    return results.pivot(on, index=index, values="estimate", aggregate_function="mean")


def by_scenario(table):
    return table.sort(pl.col("scenario").cast(pl.Enum(SCENARIOS)), maintain_order=True)


def under_truth(table, key, truth):
    first = pl.DataFrame({key: "truth", "scenario": "right model", **truth})
    rest = by_scenario(table).sort(key, descending=True, maintain_order=True)
    return pl.concat([first, rest.select(first.columns)])


def design_table(results):
    """The share censored, and for how many replicates each model converged."""
    train = results["censored"].filter(sample="train")
    fits = {name: (pl.col("scenario") == name).sum() for name in NOISE}
    right = pl.col("scenario") == "right model"
    censored = {name: pl.col(name).filter(right).mean() for name in ("share", "before_one")}
    return train.group_by("censoring", maintain_order=True).agg(**censored, **fits)


def concordance_table(results):
    found = results["concordance"].filter(censoring="two_point")
    truth = {method: simulate.true_concordance(1) for method in CONCORDANCE}
    truth["gonen_heller"] = simulate.true_concordance(np.inf)
    table = means(found, "method", ["sample", "scenario"])
    return under_truth(table, "sample", truth)


def curve_table(results):
    found = results["at_times"].filter(censoring="two_point", sample="test")
    truth = {str(t): simulate.true_incident_auc(t) for t in TIMES}
    table = means(found, "time", ["method", "scenario"])
    return under_truth(table, "method", truth)


def spread_table(results):
    """The standard deviation of the estimates' distance from the true curve, by interval."""
    count, bias = pl.sum("count"), pl.sum("error") / pl.sum("count")
    return (
        results["intervals"]
        .filter(censoring="two_point", sample="test")
        .group_by("scenario", "method", "until", maintain_order=True)
        .agg(estimate=(pl.sum("squares") / count - bias**2).clip(0).sqrt())
        .sort("until", maintain_order=True)
        .pipe(means, "until", ["scenario", "method"])
        .pipe(by_scenario)
    )


def brier_table(results):
    table = means(results["brier"], "censoring", ["sample", "scenario"])
    truth = dict.fromkeys(CENSORING, simulate.true_brier_score(BRIER_HORIZON))
    return under_truth(table, "sample", truth)


def change_table(results):
    """Out of sample, the mean change from the right model on the clean data of each replicate."""
    is_right = pl.col("scenario") == "right model"
    right = pl.col("estimate").filter(is_right).first().over("replicate", "censoring", "method")
    return (
        results["concordance"]
        .filter(sample="test")
        .with_columns(pl.col("estimate") - right)
        .filter(~is_right)
        .pipe(means, "method", ["scenario", "censoring"])
        .pipe(by_scenario)
    )


def smoother_table(results):
    """Mean concordance, and its mean distance from that under the default smoother."""
    is_default = (pl.col("shape") == "decreasing") & (pl.col("knots") == 10)
    default = pl.col("estimate").filter(is_default).first().over(*KEYS, "method")
    found = results["smoothers"].with_columns(distance=(pl.col("estimate") - default).abs())
    by_method = {m: pl.col("estimate").filter(pl.col("method") == m).mean() for m in INCIDENT}
    return (
        found.group_by("scenario", "shape", "knots", maintain_order=True)
        .agg(**by_method, distance=pl.mean("distance"))
        .pipe(by_scenario)
    )


def self_graded_table(results):
    """`uncensored` is the truth for each model: its accuracy had no one been lost."""
    return (
        results["self_graded"]
        .group_by("metric", "scenario", "weights", maintain_order=True)
        .agg(mean=pl.mean("estimate"), sd=pl.std("estimate"))
        .unpivot(["mean", "sd"], index=["metric", "scenario", "weights"], variable_name="of")
        .pivot("weights", index=["of", "metric", "scenario"], values="value")
    )


TABLES = {
    "Share censored, in all and before t = 1, and fits that converged": design_table,
    "1. Mean concordance": concordance_table,
    "1. Mean incident AUC out of sample, by time": curve_table,
    "2. Spread of the incident AUC out of sample, by the interval's end": spread_table,
    f"3. Mean Brier score at t = {BRIER_HORIZON}": brier_table,
    "4. Change in concordance out of sample, by censoring": change_table,
    "5. Concordance out of sample, by survival smoother": smoother_table,
    "Models that supply their own weights, at t = 1": self_graded_table,
}


def report(results):
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=200,
        float_precision=3,
    ):
        for title, table in TABLES.items():
            print(f"\n{title}", table(results), sep="\n")
    auc, brier = simulate.true_auc(1), simulate.true_brier_score(1)
    print(
        f"By quadrature, the true model has an AUC of {auc:.3f} and a Brier score of {brier:.3f}."
    )


def save_figures(directory):
    """The first replicate's three models out of sample, by an honest estimator and another."""
    models = fit_models(draw(0, "train"))
    risk = {name: model.risk_score for name, model in models.items()}
    directory.mkdir(parents=True, exist_ok=True)
    for method in ("smoothed", "semiparametric"):
        chart = draw(0, "test").survacc.incident_auc(risk=risk, method=method).survacc.plot()
        chart.save(directory / f"overfitting_{method}.png", scale_factor=2)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=20, help="pairs of cohorts to draw")
    parser.add_argument("figures", nargs="?", type=Path, help="a directory to save figures in")
    options = parser.parse_args(arguments)
    if options.replicates < 1:
        parser.error("--replicates must be at least 1")
    results = run(options.replicates)
    report(results)
    if options.figures:
        save_figures(options.figures)
    return results


if __name__ == "__main__":
    main()
