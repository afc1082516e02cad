"""ROC, net benefit and calibration by brute force, on the windows of `oracle`.

Each function takes the rows, the horizon and the options of `oracle.Window`, and gives None where
the value is undefined. Weights may be complex, so `oracle.standard_error` applies to all of them.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import oracle
from hypothesis import reject
from scipy.optimize import fsolve, least_squares

SHARES = ("sensitivity", "specificity", "ppv", "npv")
CALIBRATION = (
    *("observed_expected", "slope", "ici", "e50", "e90", "emax"),
    *("miscalibration", "refinement", "intercept", "observed", "expected"),
)


def _ratio(part, whole):
    return part / whole if whole.real > 0 else None


def roc(rows, horizon, threshold, **options):
    """The four shares by name."""
    window = oracle.Window(rows, horizon, **options)
    if not window.is_followed:
        return dict.fromkeys(SHARES)
    true_positive = false_positive = false_negative = true_negative = 0
    for subject in window.cohort:
        case, control = window.shares(subject)
        if window.predicted_risk(subject) > threshold:
            true_positive, false_positive = true_positive + case, false_positive + control
        else:
            false_negative, true_negative = false_negative + case, true_negative + control
    return {
        "sensitivity": _ratio(true_positive, true_positive + false_negative),
        "specificity": _ratio(true_negative, true_negative + false_positive),
        "ppv": _ratio(true_positive, true_positive + false_positive),
        "npv": _ratio(true_negative, true_negative + false_negative),
    }


def _weighted_risk(window, subjects):
    shares = [window.shares(subject) for subject in subjects]
    return _ratio(sum(case for case, _ in shares), sum(map(sum, shares)))


def _observed_risk(window, subjects):
    """Aalen-Johansen's among these subjects alone, or their share of cases under a known G."""
    if window.censoring or "band" in subjects[0].row:
        return _weighted_risk(window, subjects)
    last = max(subject.time for subject in subjects)
    if any(subject.time == last and subject.state == "inside" for subject in subjects):
        return None
    return oracle.incidence(subjects, window.end, window.cause)


def net_benefit(rows, horizon, threshold, treat=None, **options):
    """`treat` is "all", "none", or None for those whose risk exceeds the threshold."""
    window = oracle.Window(rows, horizon, **options)
    if not window.is_followed:
        return None
    treated = [s for s in window.cohort if window.predicted_risk(s) > threshold]
    treated = {"all": window.cohort, "none": [], None: treated}[treat]
    if not treated:
        return 0.0
    risk = _observed_risk(window, treated)
    if risk is None:
        return None
    share = sum(s.weight for s in treated) / sum(s.weight for s in window.cohort)
    return share * risk - share * (1 - risk) * threshold / (1 - threshold)


def quantiles(values, weights, shares):
    """For each share, the midpoint of the values with that much weight below and the rest above."""
    values, weights = zip(*sorted(zip(values, np.real(weights), strict=True)), strict=True)
    reached = np.cumsum(weights) / sum(weights)
    return [
        (values[np.argmax(reached > share - 1e-12)] + values[np.argmax(reached > share + 1e-12)])
        / 2
        for share in shares
    ]


def _bending_term(x, knots):
    """Harrell's truncated powers, and their limits where knots coincide."""
    a, b, c = knots

    def power(knot, degree):
        return np.maximum(x - knot, 0) ** degree

    def divided(low, high):
        if low == high:
            return 3 * power(low, 2)
        return (power(low, 3) - power(high, 3)) / (high - low)

    return power(a, 1) if a == c else divided(a, b) - divided(b, c)


def _newton(derivatives, size):
    """The root of a concave function's gradient, or None if it lies at infinity."""
    coefficients = np.zeros(size, complex)
    with np.errstate(all="ignore"):
        for _ in range(300):
            gradient, information = derivatives(coefficients)
            if not np.isfinite(information).all() or np.linalg.eigvalsh(information.real)[0] < 1e-9:
                return None
            step = np.linalg.solve(information, gradient)
            coefficients += step / max(1, np.abs(step.real).max())
            if np.abs(step.real).max() < 1e-10:
                return coefficients
    return None


def _binomial(window, subjects, design, offset, strata):
    cases, controls = np.array([window.shares(subject) for subject in subjects]).T

    def derivatives(coefficients):
        hazard = np.exp(offset + design @ coefficients)
        odds = np.exp(-hazard) / -np.expm1(-hazard)
        slope = cases * hazard * odds - controls * hazard
        bend = cases * hazard**2 * odds * (1 + odds) - slope
        return design.T @ slope, design.T @ (design * bend[:, None])

    return _newton(derivatives, design.shape[1])


def pseudo_values(window):
    """By subject number. Each gives up as much weight as the lightest has."""
    everyone, found = [replace(s, weight=s.weight.real) for s in window.cohort], {}
    if window.censoring:
        return {s.number: window.shares(s)[0] / s.weight for s in everyone}
    part = min(subject.weight for subject in everyone)

    def cases(subjects):
        subjects = [s for s in subjects if s.weight > 0]
        return sum(s.weight for s in subjects) * oracle.incidence(
            subjects, window.end, window.cause
        )

    for subject in everyone:
        alike = [s for s in everyone if s.row.get("band") == subject.row.get("band")]
        rest = [replace(s, weight=s.weight - part * (s is subject)) for s in alike]
        found[subject.number] = (cases(alike) - cases(rest)) / part
    return found


def _least_squares(window, subjects, design, offset, strata):
    """By scipy. A Gauss-Newton step under complex weights then gives the sandwich estimator."""
    y = np.array([*map(window.pseudo_values.get, (subject.number for subject in subjects))])
    weight = np.array([subject.weight for subject in subjects])
    root = np.sqrt(weight.real)

    def residuals(coefficients):
        return root * (-np.expm1(-np.exp(offset + design @ coefficients)) - y)

    def jacobian(coefficients):
        predictor = offset + design @ coefficients
        return (root * np.exp(predictor - np.exp(predictor)))[:, None] * design

    def gradient(coefficients):
        return jacobian(coefficients).T @ residuals(coefficients)

    start = np.zeros(design.shape[1])
    for k in set(strata):
        mean = np.average(y[strata == k], weights=weight.real[strata == k])
        start[k] = np.log(-np.log1p(-mean)) - np.median(offset)
    with np.errstate(all="ignore"):
        found = least_squares(residuals, start, jacobian, xtol=1e-10, ftol=None, gtol=1e-15).x
        found = fsolve(gradient, found, xtol=1e-13, full_output=True)[0]
        information = jacobian(found).T @ jacobian(found)
    # Where only some strata's curves have reached 1, the slope may be finite or not, and a local
    # search cannot tell which.
    if 0 < np.count_nonzero(np.diag(information)[: strata.max() + 1] < 1e-9) <= strata.max():
        reject()
    if not np.isfinite(information).all() or np.linalg.eigvalsh(information)[0] < 1e-9:
        return None
    moved = jacobian(found).T @ (residuals(found) * weight.imag / weight.real)
    return found - 1j * np.linalg.solve(information, moved)


def _cox(window, subjects, design, offset, strata):
    """Efron's partial likelihood, with the log of each baseline hazard as an intercept."""
    x = design[:, strata.max() + 1 :]
    time, weight = np.array([s.time for s in subjects]), np.array([s.weight for s in subjects])
    is_case = np.array([subject.state == "case" for subject in subjects])

    def events(slopes):
        for stratum, moment in sorted(set(zip(strata[is_case], time[is_case], strict=True))):
            tied = is_case & (time == moment) & (strata == stratum)
            for gone in range(tied.sum()):
                present = ((time >= moment) & (strata == stratum)) - tied * gone / tied.sum()
                yield stratum, weight[tied].mean(), present * weight * np.exp(offset + x @ slopes)

    def derivatives(slopes):
        gradient, information = x.T @ (weight * is_case), 0
        for _, mass, risk in events(slopes):
            mean = x.T @ risk / risk.sum()
            gradient = gradient - mass * mean
            information += mass * (x - mean).T @ ((x - mean) * risk[:, None]) / risk.sum()
        return gradient, information

    slopes = _newton(derivatives, x.shape[1]) if x.shape[1] else np.zeros(0)
    if slopes is None:
        return None
    hazards = np.zeros(strata.max() + 1, complex)
    for stratum, mass, risk in events(slopes):
        hazards[stratum] += mass / risk.sum()
    return np.append(np.log(hazards), slopes)


_FITS = {"ipcw": _binomial, "pseudo": _least_squares, "cox": _cox}
_KNOTS = {3: (0.1, 0.5, 0.9), 4: (0.05, 0.35, 0.65, 0.95), 5: (0.05, 0.275, 0.5, 0.725, 0.95)}


class Regression:
    """The regression of the outcome on the prediction's x: an "intercept", "line" or "spline"."""

    def __init__(self, window, method, kind, knots=3):
        self.window, self.coefficients = window, None
        subjects = [s for s in window.cohort if 0 < window.predicted_risk(s) < 1]
        self.is_needed = bool(subjects)
        if method == "pseudo" and not hasattr(window, "pseudo_values"):
            window.pseudo_values = pseudo_values(window)

        def stratum(subject):
            return subject.row.get("stratum") if kind == "line" else None

        def x_of(subjects):
            return np.log(-np.log1p(-np.array([window.predicted_risk(s) for s in subjects])))

        parts = [[s for s in subjects if stratum(s) == k] for k in set(map(stratum, subjects))]
        parts = [own for own in parts if self._has_both_outcomes(own, method)]
        if not parts:
            return
        self.knots = quantiles(x_of(subjects), [s.weight for s in subjects], _KNOTS[knots])
        subjects, counts = [s for own in parts for s in own], []
        for own in parts:
            first = min((s.time for s in own if s.state == "case"), default=0)
            of_method = {
                "cox": lambda s, t=first: s.time >= t,
                "ipcw": lambda s: s.state != "inside",
            }
            counts += map(of_method.get(method, bool), own)
        strata, x = np.repeat(range(len(parts)), list(map(len, parts))), x_of(subjects)
        design, self.used = np.eye(len(parts))[strata], []
        for j, term in enumerate(self._terms(x)[: {"intercept": 0, "line": 1}.get(kind)]):
            wider = np.column_stack([design, term])
            if np.linalg.matrix_rank(wider[counts], tol=1e-8) == wider.shape[1]:
                design, self.used = wider, [*self.used, j]
        offset = x * (kind == "intercept")
        self.coefficients = _FITS[method](window, subjects, design, offset, strata)

    def _has_both_outcomes(self, subjects, method):
        if method == "pseudo":
            values = [self.window.pseudo_values[subject.number] for subject in subjects]
            return 1e-12 < np.average(values, weights=[s.weight.real for s in subjects]) < 1 - 1e-12
        needed = {"case"} if method == "cox" else {"case", "control"}
        return needed <= {subject.state for subject in subjects}

    def _terms(self, x):
        triples = zip(self.knots, self.knots[1:], self.knots[2:], strict=False)
        return np.array([x, *(_bending_term(x, three) for three in triples)])

    def at(self, risk):
        if risk in (0, 1):
            same = [s for s in self.window.cohort if self.window.predicted_risk(s) == risk]
            return _weighted_risk(self.window, same)
        if self.coefficients is None:
            return None
        terms = self._terms(np.log(-np.log1p(-np.array([risk]))))[self.used, 0]
        predictor = np.append(1, terms) @ self.coefficients
        return 1.0 if predictor.real > 10 else 1 - np.exp(-np.exp(predictor))


def _plain(value):
    """A real number, unless a complex weight left its derivative in it."""
    return value if value is None or value.imag else float(value.real)


def calibration_curve(rows, horizon, at, method="ipcw", knots=3, **options):
    window = oracle.Window(rows, horizon, **options)
    if not _is_followed(window):
        return None
    return _plain(Regression(window, method, "spline", knots).at(at))


def _is_followed(window):
    """As one cohort, whatever the strata."""
    return oracle.is_followed([replace(s, row={}) for s in window.cohort], window.end)


def calibration_groups(rows, horizon, groups, **options):
    """The mean prediction, share and observed risk of each group that has members."""
    window, found = oracle.Window(rows, horizon, **options), []
    risks = [window.predicted_risk(subject) for subject in window.cohort]
    weights = [subject.weight.real for subject in window.cohort]
    edges = quantiles(risks, weights, np.arange(1, groups) / groups) if risks else []
    for low, high in pairwise([-1, *edges, 1]):
        if own := [s for s in window.cohort if low < window.predicted_risk(s) <= high]:
            weight = sum(subject.weight.real for subject in own)
            mean = sum(s.weight.real * window.predicted_risk(s) for s in own) / weight
            observed = _observed_risk(window, own) if _is_followed(window) else None
            found.append((mean, weight / sum(weights), observed))
    return found


def calibration(rows, horizon, method="ipcw", knots=3, **options):
    """The metrics by name."""
    window, found = oracle.Window(rows, horizon, **options), dict.fromkeys(CALIBRATION)
    if not window.cohort:
        return found
    risks = [window.predicted_risk(subject) for subject in window.cohort]
    weights = np.array([subject.weight for subject in window.cohort])
    expected = weights @ risks / weights.sum()
    if not _is_followed(window):
        return found | {"expected": _plain(expected)}
    window.is_followed = True
    found["observed"], found["expected"] = _observed_risk(window, window.cohort), expected
    found["observed_expected"] = _ratio(found["observed"], expected)

    line = Regression(window, method, "line")
    is_contradicted = any(
        (risk, subject.state) in ((0, "case"), (1, "control"))
        for risk, subject in zip(risks, window.cohort, strict=True)
    )
    if line.coefficients is not None and line.used and not is_contradicted:
        found["slope"] = line.coefficients[-1]
    shift = Regression(window, method, "intercept").coefficients
    if shift is not None and not is_contradicted:
        found["intercept"] = shift[0]

    curve = Regression(window, method, "spline", knots)
    if curve.coefficients is not None or not curve.is_needed:
        fitted = [risk if (value := curve.at(risk)) is None else value for risk in risks]
        gaps = np.array(fitted) - risks
        distances = gaps * np.sign(gaps.real)
        shares = [window.shares(subject) for subject in window.cohort]
        losses = [a * (1 - f) ** 2 + b * f**2 for (a, b), f in zip(shares, fitted, strict=True)]
        found["ici"] = weights @ distances / weights.sum()
        found["e50"], found["e90"] = quantiles(distances.real, weights, (0.5, 0.9))
        found["emax"] = distances.real.max()
        found["refinement"] = sum(losses) / weights.sum()
        found["miscalibration"] = window.error() - found["refinement"]
    return {name: _plain(value) for name, value in found.items()}
