"""ROC, net benefit and calibration by brute force, on the windows of `oracle`.

Each function takes the rows, the horizon and the options of `oracle.Window`, and gives None where
the value is undefined. Weights may be complex, so `oracle.standard_error` applies to all of them.
"""

from itertools import accumulate

import numpy as np
import oracle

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
    if window.censoring:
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


def quantile(values, weights, share):
    """The midpoint of the values with that share of the weight below and the rest above."""
    values, weights = zip(*sorted(zip(values, np.real(weights), strict=True)), strict=True)
    excess = [reached / sum(weights) - share for reached in accumulate(weights)]
    low = next(value for value, over in zip(values, excess, strict=True) if over > -1e-12)
    high = next(value for value, over in zip(values, excess, strict=True) if over > 1e-12)
    return (low + high) / 2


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


def _binomial(window, subjects, design, offset):
    cases, controls = np.array([window.shares(subject) for subject in subjects]).T

    def derivatives(coefficients):
        hazard = np.exp(offset + design @ coefficients)
        odds = np.exp(-hazard) / -np.expm1(-hazard)
        slope = cases * hazard * odds - controls * hazard
        bend = cases * hazard**2 * odds * (1 + odds) - slope
        return design.T @ slope, design.T @ (design * bend[:, None])

    return _newton(derivatives, design.shape[1])


def _cox(window, subjects, design, offset):
    """Efron's partial likelihood, with the log of its baseline hazard as the intercept."""
    x = design[:, 1:]
    time, weight = np.array([s.time for s in subjects]), np.array([s.weight for s in subjects])
    is_case = np.array([subject.state == "case" for subject in subjects])

    def events(slopes):
        for moment in np.unique(time[is_case]):
            tied = is_case & (time == moment)
            for gone in range(tied.sum()):
                present = (time >= moment) - tied * gone / tied.sum()
                yield weight[tied].mean(), present * weight * np.exp(offset + x @ slopes)

    def derivatives(slopes):
        gradient, information = x.T @ (weight * is_case), 0
        for mass, risk in events(slopes):
            mean = x.T @ risk / risk.sum()
            gradient = gradient - mass * mean
            information += mass * (x - mean).T @ ((x - mean) * risk[:, None]) / risk.sum()
        return gradient, information

    slopes = _newton(derivatives, x.shape[1]) if x.shape[1] else np.zeros(0)
    if slopes is None:
        return None
    return np.append(np.log(sum(mass / risk.sum() for mass, risk in events(slopes))), slopes)


class Regression:
    """The regression of the outcome on at most so many terms of the prediction."""

    def __init__(self, window, method, most):
        self.window, self.coefficients, self.terms = window, None, 0
        subjects = [s for s in window.cohort if 0 < window.predicted_risk(s) < 1]
        self.is_needed = bool(subjects)
        if not any(subject.state == "case" for subject in subjects):
            return
        x = np.log(-np.log1p(-np.array([window.predicted_risk(s) for s in subjects])))
        self.knots = [quantile(x, [s.weight for s in subjects], p) for p in (0.1, 0.5, 0.9)]
        first = min(subject.time for subject in subjects if subject.state == "case")
        counts = [s.time >= first if method == "cox" else s.state != "inside" for s in subjects]
        design = self._design(x)
        self.terms = min(most, np.linalg.matrix_rank(design[counts], tol=1e-8))
        fit = _cox if method == "cox" else _binomial
        self.coefficients = fit(window, subjects, design[:, : self.terms], x * (most == 1))

    def _design(self, x):
        return np.column_stack([np.ones(len(x)), x, _bending_term(x, self.knots)])

    def at(self, risk):
        if risk in (0, 1):
            same = [s for s in self.window.cohort if self.window.predicted_risk(s) == risk]
            return _weighted_risk(self.window, same)
        if self.coefficients is None:
            return None
        terms = self._design(np.log(-np.log1p(-np.array([risk]))))[0, : self.terms]
        predictor = terms @ self.coefficients
        return 1.0 if predictor.real > 10 else 1 - np.exp(-np.exp(predictor))


def _plain(value):
    """A real number, unless a complex weight left its derivative in it."""
    return value if value is None or value.imag else float(value.real)


def calibration_curve(rows, horizon, at, method="ipcw", **options):
    window = oracle.Window(rows, horizon, **options)
    return _plain(Regression(window, method, 3).at(at)) if window.is_followed else None


def calibration(rows, horizon, method="ipcw", **options):
    """The metrics by name."""
    window, found = oracle.Window(rows, horizon, **options), dict.fromkeys(CALIBRATION)
    if not window.is_followed:
        return found
    risks = [window.predicted_risk(subject) for subject in window.cohort]
    weights = np.array([subject.weight for subject in window.cohort])
    expected = weights @ risks / weights.sum()
    found["observed"], found["expected"] = _observed_risk(window, window.cohort), expected
    found["observed_expected"] = _ratio(found["observed"], expected)

    line = Regression(window, method, 2)
    is_contradicted = any(
        (risk, subject.state) in ((0, "case"), (1, "control"))
        for risk, subject in zip(risks, window.cohort, strict=True)
    )
    if line.coefficients is not None and line.terms == 2 and not is_contradicted:
        found["slope"] = line.coefficients[1]
    if (shift := Regression(window, method, 1).coefficients) is not None and not is_contradicted:
        found["intercept"] = shift[0]

    curve = Regression(window, method, 3)
    if curve.coefficients is not None or not curve.is_needed:
        fitted = [risk if (value := curve.at(risk)) is None else value for risk in risks]
        gaps = np.array(fitted) - risks
        distances = gaps * np.sign(gaps.real)
        shares = [window.shares(subject) for subject in window.cohort]
        losses = [a * (1 - f) ** 2 + b * f**2 for (a, b), f in zip(shares, fitted, strict=True)]
        found["ici"] = weights @ distances / weights.sum()
        found["e50"], found["e90"] = (quantile(distances.real, weights, p) for p in (0.5, 0.9))
        found["emax"] = distances.real.max()
        found["refinement"] = sum(losses) / weights.sum()
        found["miscalibration"] = window.error() - found["refinement"]
    return {name: _plain(value) for name, value in found.items()}
