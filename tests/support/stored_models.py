"""The models in `data/stored`, and what is asked of each.

The files there stand for those that users keep, so none is ever written again. `release_0.1` was
pickled by that release, with `answers.json` as its own `answers`. A new format gets a new folder.
"""

from datetime import timedelta

import polars as pl
from paths import DATA

import survacc

STORED = DATA / "stored"
_ROW = pl.col("id").cast(pl.Int64)
COHORT = pl.read_csv(DATA / "cohort.csv").with_columns(
    span=pl.duration(weeks="week"),
    day=(_ROW % 2).cast(pl.Date),
    instant=(_ROW % 2 * 10**15 + 7).cast(pl.Datetime("ns", "UTC")),
    wait=pl.duration(hours=_ROW % 2),
    dose=(_ROW % 2 / 10).cast(pl.Float32),
    price=(_ROW % 2 + 1).cast(pl.Decimal(30, 22)) / 3,
    code=_ROW % 3 * 10**17 + 1,
    raw=pl.col("site").cast(pl.Binary),
)
VISITS = (
    pl.read_csv(DATA / "visits.csv")
    .filter(pl.col("id") % 2 == 0)
    .with_columns(
        arm=pl.format("arm {}", "group"),
        since=pl.duration(hours=(pl.col("year") * 8760).cast(pl.Int64)),
        span=pl.duration(hours=(pl.col("time") * 8760).cast(pl.Int64)),
    )
)
_SPLINES = "cr(x1, df=3, constraints='center') + bs(x2, df=4) + cc(x3, df=3, constraints='center')"
_TENSOR = "te(cr(x1, df=3), cr(x2, df=3), constraints='center') + standardize(x3)"
_JOINT = {"random": "year", "id": "id", "visit": "year"}
RECIPES = {
    "splines": lambda: COHORT.survacc.cox(_SPLINES, time="week"),
    "tensor": lambda: COHORT.survacc.cox(_TENSOR, time="week", ties="breslow", penalty=2),
    "levels": lambda: COHORT.survacc.cox(
        "x1 * site + C(grade, Sum) + I(x2 > 0) + C(code)", time="week", weight="w"
    ),
    "no_terms": lambda: COHORT.survacc.cox("1", time="week"),
    "strata": lambda: COHORT.survacc.cox(
        "x1", time="week", strata=["site", "subcohort"], confidence=None
    ),
    "typed_strata": lambda: COHORT.survacc.cox(
        "x1", time="week", strata=["day", "instant", "wait", "dose", "price", "raw"]
    ),
    "strata_by_expression": lambda: COHORT.survacc.cox(
        "x1", time="week", strata=[pl.col("x2") > 0, pl.col("site").is_in(["west"]).alias("w")]
    ),
    "durations": lambda: COHORT.survacc.cox("x1 + np.exp(x2)", time="span"),
    "cause": lambda: COHORT.survacc.cox("x1 + site", event="status", cause=2),
    "curve": lambda: COHORT.survacc.cox("center(x1) + site", time="week", strata="day").survival,
    "joint": lambda: VISITS.survacc.joint_model(
        "y ~ arm + cr(year, df=2, constraints='center')", hazard="arm", knots=1, **_JOINT
    ),
    "joint_by_expression": lambda: VISITS.survacc.joint_model(
        "center(y) ~ since",
        random="1",
        visit="since",
        id=pl.col("id").cast(pl.String),
        time=pl.col("span") + timedelta(days=1),
        event=pl.col("event") == 1,
        confidence=None,
    ),
}
_THREE = {"time": "week", "event": pl.col("status") * (1 + _ROW % 2), "cause": 2, "strata": "day"}
_PAPER = "I(x1 - 1) + site", {"I(x1 - 1)": 0.9, "site[T.south]": 0.2, "site[T.west]": -0.1}
# Kinds that release 0.1 did not have. `later_answers.json` was written with their files.
LATER_RECIPES = {
    "every_cause": lambda: COHORT.survacc.cox("x1 + site", **_THREE),
    "every_cause_curve": lambda: COHORT.survacc.cox("x1", **_THREE).incidence,
    "fine_gray": lambda: COHORT.survacc.fine_gray("x1 + site", weight="w", **_THREE),
    "fine_gray_curve": lambda: COHORT.survacc.fine_gray("x1", **_THREE).incidence,
    "published": lambda: survacc.published(*_PAPER, baseline={4: 0.9, 12: 0.5}),
    "published_curve": lambda: survacc.published(*_PAPER, baseline={9: 0.7}).survival,
    "published_fine_gray": lambda: survacc.published(
        "x1", [0.5], baseline=COHORT.survacc.fine_gray("x1", **_THREE).baseline()
    ),
    "published_score": lambda: survacc.published(*_PAPER),
}
_FACTS = (
    "formula n n_events log_likelihood null_log_likelihood confidence robust ties penalty cause "
    "n_measurements n_unmeasured note"
)


def answers(name, model):
    """All that a user can read from a model, as lists by name."""
    found = {fact: [getattr(model, fact)] for fact in _FACTS.split() if hasattr(model, fact)}
    frames = [model.coefficients] if hasattr(model, "coefficients") else []
    if isinstance(model, survacc.JointModel):
        year = timedelta(days=365) if name == "joint_by_expression" else 1
        predicted = model.predict(VISITS.filter(pl.col("id") % 30 == 0), year, 2 * year)
        frames += [predicted.select("id", "^survival.*$"), model.baseline_hazard(year)[:, 1:]]
    elif name not in ("cause", "published_score"):
        kind = "incidence" if "cause" in name or "fine_gray" in name else "survival"
        curve = model if name.endswith("curve") else getattr(model, kind)
        frames.append(COHORT[:12].with_columns(curve("span" if name == "durations" else 9))[:, -1:])
        found["last_time"] = [curve.last_time]
    if hasattr(model, "risk_score"):
        frames.append(COHORT[:12].select(model.risk_score))
    if hasattr(model, "covariance"):
        found["covariance"] = [] if model.covariance is None else model.covariance.ravel().tolist()
    return found | {series.name: series.to_list() for frame in frames for series in frame}
