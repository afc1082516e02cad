"""The table of a fit's estimates, and what to say about them."""

from itertools import combinations
from typing import Any

import numpy as np

from survacc.inference.intervals import wald_interval
from survacc.models.coefficients import wald_columns
from survacc.models.joint.fit import Fit
from survacc.models.joint.terms import Terms
from survacc.numerics.arrays import Floats


def coefficient_table(terms: Terms, fit: Fit, confidence: float | None) -> dict[str, Any]:
    """Wald intervals by the delta method; those of variances are taken on the log scale."""
    p, effects = fit.parameters, terms.random.terms
    place = p.with_values(np.arange(len(p.flat()), dtype=float))

    def unit(places: Floats) -> Floats:
        """The gradients of the parameters at these places."""
        return np.equal.outer(places, place.flat()).astype(float)

    rows: list[tuple[str, str, float, Floats]] = []  # part, term, estimate and its gradient
    for label, names, values, places in (
        ("marker", terms.fixed.terms, p.fixed, place.fixed),
        ("hazard", terms.hazard.terms, p.hazard, place.hazard),
        ("association", ["association"], p.association[None], place.association[None]),
    ):
        rows += zip([label] * len(names), names, values, unit(places), strict=True)

    q = len(effects)
    for i, j in [*zip(range(q), range(q), strict=True), *combinations(range(q), 2)]:
        name = f"var({effects[i]})" if i == j else f"cov({effects[i]}, {effects[j]})"
        gradient = p.root[j] @ unit(place.root[i]) + p.root[i] @ unit(place.root[j])
        # On the boundary the estimates of the covariance matrix are not normal.
        rows.append(("variance", name, p.root[i] @ p.root[j], gradient * (fit.rank == q or np.nan)))
    residual = float(np.exp(2 * p.log_sigma))
    rows.append(("variance", "var(residual)", residual, 2 * residual * unit(place.log_sigma)))

    part, term, estimate, gradients = (np.array(each) for each in zip(*rows, strict=True))
    table = wald_columns(estimate, gradients @ fit.covariance @ gradients.T, confidence)
    if confidence is not None:
        logged = (part == "variance") & np.char.startswith(term, "var(")
        limits = wald_interval(estimate[logged], table["std_error"][logged], confidence, "log")
        table["conf_low"][logged], table["conf_high"][logged] = limits
        table["p_value"][logged] = np.nan
    return {"part": part.tolist(), "term": term.tolist(), **table}


def boundary_note(terms: Terms, fit: Fit) -> str | None:
    """The message for a covariance matrix of the random effects that is singular."""
    effects = terms.random.terms
    if fit.rank == len(effects):
        return None
    return (
        f"A variance is on the boundary: the {len(effects)} random effects "
        f"({', '.join(f'`{term}`' for term in effects)}) vary in only {fit.rank} direction(s), so "
        "one has variance 0 or follows exactly from the others. The other estimates and the "
        "predictions hold, but the random effects' variances have no standard errors. "
        "Fewer terms in `random` may fit as well."
    )
