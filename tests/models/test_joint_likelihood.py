"""The joint model's integrals, gradient and maximum, against definitions and R."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joint_oracle import INTERCEPT, QUADRATIC, RANDOM, Subject, case_cohort, fit
from numpy.testing import assert_allclose
from paths import DATA
from scipy.special import logsumexp

from survacc import simulate
from survacc.data.selection import Selection
from survacc.models.joint.likelihood import log_likelihood
from survacc.models.joint.quadrature import integrate_survival
from survacc.models.joint.visits import VisitColumns

pytestmark = pytest.mark.filterwarnings("ignore:A variance is on the boundary")
VISITS = case_cohort(100)


def likelihood_of(model, visits):
    """Parameters -> each subject's log-likelihood and gradient, by very fine quadrature."""
    predictor, selection = model._predictor, Selection(visits)
    columns = VisitColumns.select(selection, predictor.given, "time", "event")
    block = predictor.terms.block(columns.read(selection.collect())[0], 2)
    return lambda parameters: log_likelihood(parameters, block, 25.0)


def one_subject(level, z, loading):
    offsets, shift = np.array([0, len(level)]), np.zeros((1, len(loading)))
    return integrate_survival(offsets, np.array(level), np.array(z), shift, loading[None], 18.0)


def test_without_random_effects_survival_is_exponential():
    result = one_subject(np.log([0.5, 1.5]), [[1.0, 0.0], [1.0, 2.0]], np.zeros((2, 2)))
    assert result.log_chance == pytest.approx([-2])
    assert result.hazard == pytest.approx([0.5, 1.5])


def test_a_very_steep_hazard_leaves_half_alive():
    # P(c u < log E) for an exponential E is 1/2 + E[log E] / (c sqrt(2 pi)), up to 1 / c^3.
    chance = np.exp(one_subject([0.0], [[100.0]], np.eye(1)).log_chance)
    assert chance == pytest.approx([0.5 - np.euler_gamma / 100 / np.sqrt(2 * np.pi)], abs=1e-6)


@pytest.mark.parametrize("highest", [100, 2000])
def test_huge_hazards_still_give_a_chance(highest):
    rng, n, times = np.random.default_rng(0), 1000, np.linspace(0, 5, 24)
    spikes = np.exp(-2 * np.abs(times - rng.choice([0, 2, 5], (n, 1))))
    level = (rng.uniform(0, highest, (n, 1)) * spikes - 10).ravel()
    z, offsets = np.tile(times[:, None] ** np.arange(3), (n, 1)), np.arange(n + 1) * len(times)
    loading = rng.normal(size=(n, 3, 3)) * np.array([[0.5], [0.4], [0.08]])
    result = integrate_survival(offsets, level, z, np.zeros((n, 3)), loading, 10.0)
    assert np.isfinite(result.log_chance).all()
    assert (result.log_chance < 1e-3).all()
    assert highest > 100 or np.isfinite(result.hazard).all()


@given(
    level=st.lists(st.floats(-12, 3), min_size=1, max_size=5),
    loading=st.lists(st.floats(-1.5, 1.5), min_size=4, max_size=4),
)
def test_quadrature_equals_a_dense_grid(level, loading):
    z = np.linspace(0, 3, len(level))[:, None] ** np.arange(2)
    loading = np.reshape(loading, (2, 2))
    axis, step = np.linspace(-10, 10, 301, retstep=True)
    u = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    hazards = np.exp(level + u @ (z @ loading).T)
    logs = -hazards.sum(axis=1) - (u**2).sum(axis=1) / 2 + np.log(step**2 / (2 * np.pi))
    survivors = np.exp(logs - logsumexp(logs))

    result = one_subject(level, z, loading)
    assert result.log_chance[0] == pytest.approx(logsumexp(logs), abs=1e-4)
    assert_allclose(result.hazard, survivors @ hazards, rtol=1e-3, atol=1e-4)
    moment = z.T @ (hazards.T * survivors) @ u
    assert_allclose(result.moment[0], moment, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("effects", [1, 2, 3])
def test_each_subjects_gradient_equals_a_numerical_one(effects):
    model = fit(VISITS, random=RANDOM[effects])
    likelihood, best = likelihood_of(model, VISITS), model._predictor.parameters
    size = len(best.flat())
    point = best.flat() + np.random.default_rng(0).normal(0, 0.02, size)

    def values(flat):
        return likelihood(best.with_values(flat))[0]

    numerical = [(values(point + h) - values(point - h)) / 2e-5 for h in np.eye(size) * 1e-5]
    analytic = likelihood(best.with_values(point))[1]
    assert_allclose(analytic, np.transpose(numerical), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("effects", [1, 2])
def test_log_likelihood_equals_brute_force(effects):
    model = fit(VISITS, random=RANDOM[effects])
    expected = sum(
        Subject(model, rows, group).log_likelihood(time, event)
        for (_, group, time, event), rows in VISITS.group_by("id", "group", "time", "event")
    )
    assert model.n_unmeasured > 10
    assert model.log_likelihood == pytest.approx(expected, abs=1e-3)


def test_estimates_are_the_maximum_and_errors_come_from_its_curvature():
    model = fit(VISITS, knots=0)
    likelihood, best = likelihood_of(model, VISITS), model._predictor.parameters

    def total(reported):
        """The log-likelihood by the table's own parameters, followed by the baseline's."""
        intercept, slope, both, residual = reported[6:10]
        root = np.linalg.cholesky([[intercept, both], [both, slope]])
        flat = np.hstack([reported[:6], reported[10:], root.ravel(), np.log(residual) / 2])
        return likelihood(best.with_values(flat))[0].sum()

    at = np.append(model.coefficients["estimate"], best.baseline)
    scale = np.append(model.coefficients["std_error"], np.full(4, 0.5)) / 100
    steps = np.diag(scale)
    gradient = np.array([total(at + a) - total(at - a) for a in steps]) / 2 / scale
    hessian = np.zeros_like(steps)
    for i, j in zip(*np.triu_indices(len(at)), strict=True):
        a, b = steps[i], steps[j]
        change = total(at + a + b) - total(at + a - b) - total(at - a + b) + total(at - a - b)
        hessian[i, j] = hessian[j, i] = change / 4 / scale[i] / scale[j]
    covariance = np.linalg.inv(-hessian)
    assert gradient @ covariance @ gradient < 0.01**2
    assert_allclose(model.coefficients["std_error"], np.sqrt(np.diag(covariance))[:10], rtol=0.005)


def test_without_association_the_marker_part_is_rs_mixed_model():
    # nlme 3.1-170: lme(y ~ group + year + I(year^2), random = ~ year | id, method = "ML")
    visits = pl.read_csv(DATA / "visits.csv")
    model = fit(visits)
    of_lme = model._predictor.parameters._replace(
        fixed=np.array([1.0955160285, 0.1264264914, 0.2018258936, 0.0978377985]),
        root=np.linalg.cholesky([[1.0402576704, 0.0234573924], [0.0234573924, 0.9812629979]]),
        log_sigma=np.log(np.array(1.01643454448)),
        association=np.array(0.0),
        hazard=np.zeros(1),
        baseline=np.zeros_like(model._predictor.parameters.baseline),
    )
    # The hazard is now 1, so the survival part is minus the total follow-up.
    expected = -4798.47954258468 - visits.unique("id")["time"].sum()
    assert likelihood_of(model, visits)(of_lme)[0].sum() == pytest.approx(expected, abs=1e-5)


def test_three_random_effects_recover_the_truth_from_a_case_cohort_sample():
    model = fit(case_cohort(2000), QUADRATIC, random=RANDOM[3])
    table = model.coefficients.join(simulate.true_joint_coefficients(), on=["part", "term"])
    assert len(table) == 13
    assert ((table["estimate"] - table["truth"]).abs() / table["std_error"]).max() < 3
    times = np.array([2.0, 3.0, 4.0])
    assert_allclose(model.baseline_hazard(times)["hazard"], 2 * times * np.exp(INTERCEPT), rtol=0.5)
