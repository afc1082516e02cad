"""The joint model by brute force: an even grid over the random effects, from public results."""

import numpy as np
import polars as pl
from scipy.stats import multivariate_normal

from survacc import simulate

INTERCEPT = -5  # gives many events, so that small cohorts carry a fit
QUADRATIC = "y ~ group + year + I(year**2)"
RANDOM = {1: "1", 2: "year", 3: "year + I(year**2)"}
_EFFECTS = ["Intercept", "year", "I(year ** 2)"]


def fit(visits, marker=QUADRATIC, **options):
    defaults = {"random": "year", "hazard": "group", "id": "id", "visit": "year"}
    return visits.survacc.joint_model(marker, **defaults | options)


def case_cohort(n, seed=0):
    """A cohort whose marker is null outside the subcohort and the cases."""
    visits = simulate.joint_cohort(n, intercept=INTERCEPT, subcohort=0.6, seed=seed)
    return visits.with_columns(y=pl.when(pl.col("subcohort") | pl.col("event")).then("y"))


class Subject:
    """One subject under a model of `QUADRATIC`, given the marker values in `visits`."""

    def __init__(self, model, visits, group):
        self.model, self.group = model, group
        self.value = {(part, term): x for part, term, x, *_ in model.coefficients.iter_rows()}
        effects = [name for name in _EFFECTS if ("variance", f"var({name})") in self.value]
        self.q = len(effects)
        d = np.diag([self.value["variance", f"var({name})"] for name in effects])
        for i, j in zip(*np.triu_indices(self.q, 1), strict=True):
            d[i, j] = d[j, i] = self.value["variance", f"cov({effects[i]}, {effects[j]})"]

        year, y = visits.drop_nulls("y")["year", "y"].to_numpy().T
        z, residual = self._powers(year), y - self._trend(year)
        marginal = z @ d @ z.T + self.value["variance", "var(residual)"] * np.eye(len(y))
        self.log_density = multivariate_normal.logpdf(residual, cov=marginal) if len(y) else 0.0
        gain = d @ z.T @ np.linalg.inv(marginal)
        sizes, axes = np.linalg.eigh(d - gain @ z @ d)

        axis = np.linspace(-7, 7, {1: 801, 2: 91, 3: 51}[self.q])
        u = np.stack(np.meshgrid(*[axis] * self.q), axis=-1).reshape(-1, self.q)
        u = u[(u**2).sum(axis=1) <= 49]
        self.effects = gain @ residual + (u * np.sqrt(sizes.clip(0))) @ axes.T
        self.weights = np.exp(-(u**2).sum(axis=1) / 2)
        self.weights /= self.weights.sum()

    def survival(self, time):
        return self.weights @ self._survival(time)

    def log_likelihood(self, time, event):
        at_exit = self._hazard(np.array([time]))[:, 0] if event else 1.0
        return self.log_density + np.log(self.weights @ (self._survival(time) * at_exit))

    def _powers(self, times):
        return times[:, None] ** np.arange(self.q)

    def _trend(self, times):
        trend = np.polyval([self.value["marker", name] for name in _EFFECTS[::-1]], times)
        return trend + self.value["marker", "group"] * self.group

    def _hazard(self, times):
        marker = self._trend(times) + self.effects @ self._powers(times).T
        return self.model.baseline_hazard(times)["hazard"].to_numpy() * np.exp(
            self.value["hazard", "group"] * self.group
            + self.value["association", "association"] * marker
        )

    def _survival(self, time):
        x, w = np.polynomial.legendre.leggauss(64)
        return np.exp(-self._hazard((x + 1) * time / 2) @ w * time / 2)
