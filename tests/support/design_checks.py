"""For each verb, a call on a `Study`, and a check of its result against the oracles."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cache

import curve_oracle
import incident_oracle
import joint_oracle
import numpy as np
import oracle
import polars as pl
import pytest
import refit_oracle
import validation_oracle
import whole_curve_oracle
from cox_oracle import by_definition, fine_gray, product_limit
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from strategies import GENTLE, SURVIVAL
from studies import HORIZON, LANDMARK

import survacc
from survacc.metrics.life_table import spline as survival_spline

THRESHOLD, TIMES, PENALTY = 0.4, [2, 3.5, 5], 0.3
MODEL_WEIGHTS = ("model", "imputed")
METHOD_KEYWORDS = {"evaluate": "calibration", "cox": "ties", "cross_predict": "ties"}
WHOLE_CURVES = ("d_calibration", "log_likelihood", "time_error")
EXPRESSIONS = ("at_risk", "risk_set_size", "kaplan_meier", "censoring_weight")


def assert_close(found, expected, tolerance=1e-7):
    assert list(found) == pytest.approx(list(expected), abs=tolerance)


# Metrics. An oracle takes rows and options, and gives the values of the result's rows.


def _window(method):
    if method in MODEL_WEIGHTS:
        return {"horizon": HORIZON, "survival": SURVIVAL.plain, "method": method}
    return {"horizon": HORIZON, "risk": "p"}


def _auc(rows, method, **options):
    return [oracle.auc(rows, **_window(method), **options)]


def _prediction_error(rows, method, **options):
    return [oracle.prediction_error(rows, **_window(method), **options)]


def _roc(rows, method, **options):
    return validation_oracle.roc(rows, HORIZON, THRESHOLD, risk="p", **options).values()


def _net_benefit(rows, method, **options):
    return [
        validation_oracle.net_benefit(rows, HORIZON, THRESHOLD, treat, risk="p", **options)
        for treat in (None, "all", "none")
    ]


def _calibration(rows, method, **options):
    return validation_oracle.calibration(rows, HORIZON, method, risk="p", **options).values()


def _calibration_curve(rows, method, **options):
    curve = validation_oracle.calibration_curve
    return [curve(rows, HORIZON, THRESHOLD, method, risk="p", **options)]


def _evaluate(rows, method, censoring=None, **options):
    harrell, uno = (
        oracle.concordance(rows, "p", method=pairs, horizon=HORIZON, **options)
        for pairs in ("harrell", "uno")
    )
    options["censoring"] = censoring
    return [
        *(harrell, None if censoring else uno),
        *_auc(rows, "ipcw", **options),
        *_prediction_error(rows, "ipcw", **options),
        oracle.prediction_error(rows, HORIZON, risk="p", scaled=True, **options),
        *list(_calibration(rows, method, **options))[:3],
    ]


def _concordance(rows, method, **options):
    if method == "antolini":
        return [whole_curve_oracle.antolini(rows, GENTLE.plain, **options)]
    source = oracle if method in ("harrell", "uno") else incident_oracle
    return [source.concordance(rows, "p", method=method, **options)]


def _incident_auc(rows, method, **options):
    return [point[1] for point in incident_oracle.incident_auc(rows, "p", method=method, **options)]


def _smoothed(verb, rows, **options):
    if verb == "concordance":
        found = incident_oracle.integrated_concordances(rows, "p", method="smoothed", **options)
        return [[value] for value in found]
    return [[p[1] for p in curve] for curve in incident_oracle.incident_aucs(rows, "p", **options)]


def _auc_components(rows, method, **options):
    window = oracle.Window(rows, **_window(method), **options)
    if window.auc() is None:
        return [None] * 4
    earned = np.zeros(4)
    for _, _, kind, weight, credit in window.pairs():
        earned[kind - 1] += weight * credit
    return earned / sum(weight for *_, weight, _ in window.pairs())


def _of_curves(verb):
    def values(rows, method, **options):
        options |= {"horizon": HORIZON, "method": method} if verb == "time_error" else {}
        return np.ravel(getattr(whole_curve_oracle, verb)(rows, survival=GENTLE.plain, **options))

    return values


def _average_precision(rows, method, **options):
    return [whole_curve_oracle.average_precision(rows, HORIZON, risk="p", **options)]


METRICS = {
    **{verb: _of_curves(verb) for verb in WHOLE_CURVES},
    "average_precision": _average_precision,
    "auc": _auc,
    "auc_components": _auc_components,
    "calibration": _calibration,
    "calibration_curve": _calibration_curve,
    "concordance": _concordance,
    "evaluate": _evaluate,
    "incident_auc": _incident_auc,
    "net_benefit": _net_benefit,
    "prediction_error": _prediction_error,
    "roc": _roc,
}


def _values(verb, result):
    """The estimates, and the standard errors that are derivatives by the weights."""
    if verb == "roc":
        shares = validation_oracle.SHARES
        return result.select(shares).row(0), [result[f"{s}_std_error"].item() for s in shares]
    if verb in ("auc_components", "incident_auc"):
        return result["estimate" if verb == "incident_auc" else "contribution"], []
    return result["estimate"], result["std_error"]


def _check_metric(verb, method, part, result, errors):
    rows, (estimates, std_errors) = part.frame.to_dicts(), _values(verb, result)

    @cache
    def expected(weights):
        moved = [{**row, "weight": weight} for row, weight in zip(rows, weights, strict=True)]
        return list(METRICS[verb](moved, method, **part.options))

    def at(moved):
        return expected(tuple(row.get("weight", 1) for row in moved))

    if method == "smoothed":
        # On a handful of event times REML may have several optima, whatever the design.
        optima = _smoothed(verb, rows, **part.options)
        assert list(estimates) in [pytest.approx(values, abs=1e-6) for values in optima]
    else:
        assert_close(estimates, at(rows))
    for k, found in enumerate(std_errors if errors else []):
        if found is not None:
            assert_close([found], [oracle.standard_error(lambda r, k=k: at(r)[k], rows)], 1e-6)
    return any(value is not None for value in estimates)


def _check_pairs(verb, method, part, result, errors):
    window = oracle.Window(part.frame.to_dicts(), **_window(method), **part.options)
    name = "id" if "id" in part.frame else "row"
    expected = sorted(
        (i.row[name], j.row[name], kind, credit, weight)
        for i, j, kind, weight, credit in (window.pairs() if window.auc() is not None else [])
    )
    found = result.select("case", "control", "kind", "concordant", "pair_weight").rows()
    assert_allclose(sorted(found), expected, atol=1e-11)
    return bool(expected)


# Curves and row-wise expressions.


def _curves(part):
    design = {name: name for name in ("entry", "id", "weight") if name in part.frame}
    return curve_oracle.Oracle(part.frame.with_columns(status="event"), **design)


def _check_risk_sets(verb, method, part, result, errors):
    curves = _curves(part)
    for row in result.drop_nulls("survival").rows(named=True):
        t = row["time"]
        survival, incidence, uncensored = curves.curves(t)
        expected = {"survival": survival, "censoring_survival": uncensored}
        expected["n_at_risk"] = curves.weight @ curves.at_risk(t)
        expected["std_error"], incidence_error, _ = curves.std_errors(t)
        if "cause" in part.options:
            expected |= {"incidence": incidence, "incidence_std_error": incidence_error}
        assert_close([row[name] for name in expected], expected.values())
    return result["survival"].null_count() == 0


def _check_smooth_survival(verb, method, part, result, errors):
    """The spline has tests of its own. Here it must be given the right curve."""
    curves = _curves(part)
    times, survival = curves.times.astype(float), [curves.curves(t)[0] for t in curves.times]
    events, start = np.unique(curves.time[curves.status > 0]), max(curves.entry.min(), 0)
    spline = survival_spline.fit(start, times, np.array(survival), events, 10, convex=False)
    assert_close(result["survival"], spline.at(np.array(TIMES))[0])
    return True


def _check_expression(verb, method, part, result, errors):
    rows, curves, expected = part.frame.to_dicts(), _curves(part), []
    if verb == "censoring_weight":
        window = oracle.Window(rows, HORIZON, risk="p", **part.options)
        known = {s.number: sum(window.shares(s)) / s.weight for s in window.cohort}
    for number, row in enumerate(rows):
        t, counts = row["time"], row.get("weight", 1) > 0
        if verb == "at_risk":
            expected.append(row.get("entry", -1) < LANDMARK <= t)
        elif verb == "censoring_weight":
            expected.append(known.get(number, 0) if window.is_followed else None)
        elif verb == "kaplan_meier":
            expected.append(curves.curves(t)[0] if counts else None)
        else:
            expected.append(curves.weight @ curves.at_risk(t) if counts else None)
    assert_close(result[verb].gather(part.frame["row"]), expected)
    return any(expected)


def _check_case_cohort_weight(verb, method, part, result, errors):
    rows, subject = part.frame.to_dicts(), "id" if "id" in part.frame else "row"
    cases = {row[subject] for row in rows if row["event"] == 1}
    others = {row[subject] for row in rows} - cases
    drawn = {number for number in others if number % 2}
    expected = [
        1 if row[subject] in cases else (row[subject] in drawn) * len(others) / len(drawn)
        for row in rows
    ]
    assert_close(result[verb].gather(part.frame["row"]), expected)
    return max(expected) > 1


# Models.


def _for_cox(study):
    defaults = {"entry": -1, "weight": 1, "stratum": 0, "start": 0, "id": pl.row_index()}
    frame = study.frame.with_columns(**{k: v for k, v in defaults.items() if k not in study.frame})
    return frame.with_columns(
        x="p",
        z="other",
        w=pl.col("weight").cast(float),
        event=pl.col("event") == 1,
        stratum=pl.col("stratum") + 10 * pl.col("start"),
    )


def _maximum(frame, ties):
    """The coefficients, the inverse information and the steps of the hazards."""
    beta = np.zeros(2)
    for _ in range(8):
        gradient, information, steps = by_definition(frame, beta, ties == "efron")
        bread = np.linalg.inv(information + PENALTY * np.eye(2))
        beta = beta + bread @ (gradient - PENALTY * beta)
    return beta, bread, steps


def _check_cox(study, ties, model, errors):
    frame = _for_cox(study).filter(pl.col("w") > 0)
    beta, covariance, _ = _maximum(frame, ties)
    assert_close(model.coefficients["estimate"], beta)
    if "weight" in study.keywords or "id" in study.keywords:
        # Efron's residuals hold a tie's mean weight fixed, so they are no derivative.
        if ties == "efron" or not errors:
            return True
        weight, slopes = frame["w"].to_numpy(), []
        for subject in frame["id"].unique():
            nudge = 1e-5 * weight * (frame["id"] == subject).to_numpy()
            up, down = (by_definition(frame, beta, 0, weight + s * nudge)[0] for s in (1, -1))
            slopes.append(covariance @ (up - down) / 2e-5)
        covariance = np.transpose(slopes) @ slopes
    assert_allclose(model.covariance, covariance, atol=1e-6)
    return True


def _check_fine_gray(study, method, model, errors):
    frame = _for_cox(study).with_columns(status=study.frame["event"]).filter(pl.col("w") > 0)
    beta, covariance, _ = fine_gray(frame, PENALTY)
    assert_close(model.coefficients["estimate"], beta)
    assert_allclose(model.covariance, covariance, atol=1e-6)
    return True


def _check_recalibrate(study, method, updated, errors):
    """The updated risks have an intercept of 0, and a slope of 1 or the one that they had."""
    after, before = (
        study.frame.survacc.calibration(risk=risk, horizon=HORIZON, **study.keywords)
        for risk in (updated, "p")
    )
    slope = 1 if method == "slope" else before.filter(metric="slope")["estimate"].item()
    found = [after.filter(metric=name)["estimate"].item() for name in ("intercept", "slope")]
    assert_close(found, [0, slope], 1e-6)
    return True


def _check_cross_predict(study, ties, result, errors):
    frame = _for_cox(study).with_columns(
        result["fold"], result["risk"], status=study.frame["event"]
    )
    frame = frame.filter(pl.col("w") > 0)
    if "id" in study.keywords:
        assert frame.n_unique(["id", "fold"]) == frame.n_unique("id")
    for (fold,), held_out in frame.group_by("fold"):
        training = frame.filter(pl.col("fold") != fold)
        causes = sorted(set(training["status"]) - {0})
        fits = [_maximum(training.with_columns(event=pl.col("status") == k), ties) for k in causes]
        centre = np.average(training["x", "z"].to_numpy() @ fits[0][0], weights=training["w"])
        for row in held_out.rows(named=True):
            expected, start = fits[0][0] @ (row["x"], row["z"]) - centre, row["start"] or LANDMARK
            if "landmark" in study.keywords:
                own, end = row["stratum"], start + HORIZON
                by_time = defaultdict(lambda: np.zeros(2))
                for k, (beta, _, steps) in enumerate(fits):
                    for _, t, step in (x for x in steps if x[0] == own and start < x[1] <= end):
                        by_time[t][k] += step * math.exp(beta @ (row["x"], row["z"]))
                hazards = [by_time[t] for t in sorted(by_time)]
                expected = -math.expm1(-np.sum(hazards))
                expected = product_limit(hazards)[0] if "cause" in study else expected
                if not (training.filter(stratum=own)["time"] >= end).any():
                    expected = None
            assert_close([row["risk"]], [expected], 1e-6)
    return frame["risk"].count() > 0


def _check_validate(study, method, result, errors):
    """A formula equals `cox` as a function, and the rows that rank or score equal the oracle's."""
    frame, keywords = (
        study.frame.with_columns(row=pl.row_index()),
        keywords_of("validate", method, study),
    )
    design = {k: keywords[k] for k in ("cause", "entry", "weight", "penalty") if k in keywords}
    design["strata"] = ["stratum"] * ("strata" in study) + ["start"] * ("stacked" in study)

    def cox(train, test):
        model = train.survacc.cox("p + other", **design)
        return model.incidence if "cause" in study else model.survival

    spy = refit_oracle.Spy(lambda train, test: test["p"] ** (1 + train["other"].mean() ** 2))
    learners = {"formula": "p + other", "cox": cox, "spy": spy}
    found = frame.survacc.validate(**keywords | {"learners": learners})
    numbers = pl.selectors.float()
    # In so few rows a product limit may reach 0 before the landmark, and then has no ratio.
    for name in ["formula", "cox"][: 2 - ("cause" in study and "landmark" in study.keywords)]:
        own = found.filter(prediction=name).select(numbers)
        assert_frame_equal(own, result.select(numbers), rel_tol=1e-5, abs_tol=1e-6)
    for part in study.parts():
        rows = part.frame.drop("stratum", strict=False).to_dicts()
        expected = getattr(refit_oracle, method)(rows, spy.fits, HORIZON, **part.options)
        assert_close(part.of(found).filter(prediction="spy")["estimate"][:5], expected)
    return found["estimate"].count() > 0


def _joint_visits():
    return joint_oracle.case_cohort(60)


def _check_joint_model(study, method, model, errors):
    total = 0
    for visits in _joint_visits().partition_by("id"):
        time, event, group = visits["time", "event", "group"].row(0)
        total += joint_oracle.Subject(model, visits, group).log_likelihood(time, event)
    assert_close([model.log_likelihood], [total], 1e-2)
    return True


def _visits(study):
    """Start-stop rows as they are. Other rows become subjects with two visits."""
    if "start-stop" in study:
        return study.frame.with_columns(visit="entry")
    subjects = study.frame.with_columns(id=pl.row_index())
    return pl.concat(subjects.with_columns(pl.col("p") + visit, visit=visit) for visit in (3, 1))


def _check_landmark(study, method, result, errors):
    expected = [
        {**row, "landmark": LANDMARK}
        for row in _visits(study).to_dicts()
        if row["visit"] == 1 and row.get("entry", 0) <= LANDMARK < row["time"]
    ]
    assert result.to_dicts() == expected
    return bool(expected)


def keywords_of(verb, method, study):
    """The verb's own keywords, and those of the study."""
    own = {METHOD_KEYWORDS.get(verb, "method"): method} if method else {}
    if method == "antolini" and "cause" in study:
        own |= {"risk": lambda t: 1 - GENTLE.lazy(t)}
    elif verb in WHOLE_CURVES or method == "antolini":
        own |= {"survival": GENTLE.lazy} | ({"horizon": HORIZON} if verb == "time_error" else {})
    elif verb in (*METRICS, "pairs"):
        own |= {"survival": SURVIVAL.lazy} if method in MODEL_WEIGHTS else {"risk": "p"}
        own |= {} if verb in ("concordance", "incident_auc") else {"horizon": HORIZON}
    if verb == "validate":
        own |= {"resamples": 2} if method == "bootstrap" else {"folds": 2, "repeats": 2}
    if verb in ("cross_predict", "validate") and "landmark" in study.keywords:
        own |= {"horizon": HORIZON} | ({"id": pl.row_index()} if "id" not in study.frame else {})
    own |= {
        "at_risk": {"t": LANDMARK},
        "calibration_curve": {"at": [THRESHOLD]},
        "censoring_weight": {"horizon": HORIZON},
        "cox": {"formula": "p + other", "penalty": PENALTY},
        "cross_predict": {"formulas": "p + other", "penalty": PENALTY, "folds": 2},
        "curve": {"times": [1]},
        "fine_gray": {"formula": "p + other", "penalty": PENALTY, "cause": 1},
        "follow_up": {"start": "entry", "event": "event", "end": "time"},
        "landmark": {"at": LANDMARK, "id": "id", "visit": "visit"},
        "net_benefit": {"thresholds": [THRESHOLD]},
        "recalibrate": {"risk": "p", "horizon": HORIZON},
        "risk_sets": {"at": TIMES},
        "roc": {"thresholds": [THRESHOLD]},
        "smooth_survival": {"at": TIMES},
        "validate": {"learners": "p + other", "penalty": PENALTY, "horizon": HORIZON},
        "with_risk_score": {"formula": "p", "coefficients": [1]},
    }.get(verb, {})
    return own | study.keywords


def _groups(study):
    """The columns of the groups whose keywords were dropped."""
    columns = {
        "by": ("by", "site"),
        "strata": ("strata", "stratum"),
        "stacked": ("landmark", "start"),
    }
    return [c for design, (k, c) in columns.items() if design in study and k not in study.keywords]


def call(verb, method, study):
    keywords, frame, function = (
        keywords_of(verb, method, study),
        study.frame,
        getattr(survacc, verb),
    )
    if verb in (*EXPRESSIONS, "case_cohort_weight"):
        subject = pl.col("id") if "id" in frame else pl.col("row")
        values = function("time" if verb in EXPRESSIONS else subject % 2 == 1, **keywords)
        groups = _groups(study)
        return frame.with_row_index("row").select(values.over(groups) if groups else values)
    if verb == "joint_model":
        return joint_oracle.fit(_joint_visits(), random="1", **keywords)
    if verb in ("cox", "fine_gray") and _groups(study):
        keywords["strata"] = ["start", *["stratum"] * ("strata" in study)]
    return function(_visits(study) if verb == "landmark" else frame, **keywords)


_OF_PARTS = {
    **dict.fromkeys(METRICS, _check_metric),
    **dict.fromkeys(EXPRESSIONS, _check_expression),
    "case_cohort_weight": _check_case_cohort_weight,
    "pairs": _check_pairs,
    "risk_sets": _check_risk_sets,
    "smooth_survival": _check_smooth_survival,
}
_OF_WHOLE = {
    "cox": _check_cox,
    "cross_predict": _check_cross_predict,
    "fine_gray": _check_fine_gray,
    "joint_model": _check_joint_model,
    "landmark": _check_landmark,
    "recalibrate": _check_recalibrate,
    "validate": _check_validate,
}


def check(verb, method, study, errors=True):
    """Assert that the verb equals its oracle. False if it had no defined value to compare."""
    if method == "pseudo":
        # On few rows, least squares has optima at which the curve is all but a step.
        study = replace(study, size=2 * study.size)
    result = call(verb, method, study)
    if verb in _OF_WHOLE:
        return _OF_WHOLE[verb](study, method, result, errors)
    is_row_wise = result.columns == [verb]
    compared = [
        _OF_PARTS[verb](verb, method, part, result if is_row_wise else part.of(result), errors)
        for part in study.parts(*["stratum"] * ("stratum" in _groups(study)))
    ]
    return any(compared)
