import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from incident_oracle import reml_curves
from scipy.integrate import simpson
from scipy.interpolate import BSpline, CubicSpline
from scipy.optimize import LinearConstraint, minimize, minimize_scalar

import survacc
from survacc.metrics.incident_auc import reml_spline
from survacc.metrics.life_table import spline as survival_spline

AT = np.array([0.001, 0.1, 0.33, 0.7, 1])


def wiggle(points):
    i = np.arange(1.0, points + 1)
    x = i**2 / points**2
    return x, 0.7 + 0.15 * np.sin(6 * x) + 0.2 * np.sin(i**2), 1 + i % 3


def smooth(x, y, weight, knots, at=None):
    at = x if at is None else at
    bounds, at_bounds = np.array([0, x.size]), np.array([0, at.size])
    return reml_spline.smooth(bounds, x, y, weight, *np.zeros((2, 1)), knots, at_bounds, at, True)[
        :2
    ]


@pytest.mark.parametrize(
    ("points", "knots", "fitted", "std_error"),
    [
        (
            60,
            30,
            [0.7146355, 0.7607855, 0.7715595, 0.6246749, 0.664223],
            [0.0364595, 0.0265511, 0.0332504, 0.0386962, 0.0765007],
        ),
        (
            60,
            6,
            [0.71269, 0.7615859, 0.772807, 0.6237645, 0.6736803],
            [0.0367701, 0.0262448, 0.0323171, 0.037579, 0.0725179],
        ),
        (
            5000,
            30,
            [0.7010203, 0.7849323, 0.8405302, 0.5742581, 0.6898162],
            [0.00575456, 0.00562015, 0.00692791, 0.00791188, 0.01691913],
        ),
    ],
)
def test_smooth_matches_mgcv(points, knots, fitted, std_error):
    # mgcv 1.9-4: gam(y ~ s(x, k = knots, bs = "cr"), weights = w, method = "REML")
    value, error = smooth(*wiggle(points), knots, AT)
    assert value == pytest.approx(fitted, abs=1e-5)
    assert error == pytest.approx(std_error, rel=1e-4)


def test_smooth_matches_dense_reml():
    x, y, weight = wiggle(80)
    basis = CubicSpline(np.quantile(x, np.linspace(0, 1, 9)), np.eye(9), bc_type="natural")
    grid = np.linspace(x[0], x[-1], 20_001)
    bend = basis(grid, 2)
    penalty, design = simpson(bend[:, :, None] * bend[:, None], x=grid, axis=0), basis(x)

    def solve(log_penalty):
        precision = design.T * weight @ design + np.exp(log_penalty) * penalty
        coefficients = np.linalg.solve(precision, design.T @ (weight * y))
        deviance = weight @ (y * (y - design @ coefficients))
        log_determinant = np.linalg.slogdet(precision)[1]
        return 78 * np.log(deviance) + log_determinant - 7 * log_penalty, coefficients

    best = minimize_scalar(lambda value: solve(value)[0], bounds=(-9, 0), method="bounded").x
    assert smooth(x, y, weight, 9)[0] == pytest.approx(design @ solve(best)[1], abs=1e-5)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (3e7, 0), (1, 1e4)])
def test_smooth_ignores_the_units_of_time_and_weight(unit, origin):
    x, y, weight = wiggle(60)
    plain = smooth(x, y, weight, 30)
    moved = smooth(x * unit + origin, y, weight * unit, 30)
    assert moved[0] == pytest.approx(plain[0], abs=1e-9)
    assert moved[1] == pytest.approx(plain[1], abs=1e-9)


def test_three_points_give_their_weighted_mean():
    x = np.array([1.0, 2, 4])
    value, error = smooth(x, np.array([1, 0.5, 0]), np.array([1.0, 2, 5]), 30)
    assert value == pytest.approx([1 / 4] * 3)
    assert error == pytest.approx([1 / 4] * 3)


@pytest.mark.parametrize("slope", [0, 0.3])
def test_a_line_is_reproduced(slope):
    x, _, weight = wiggle(50)
    value, error = smooth(x, 0.4 + slope * x, weight, 30)
    assert value == pytest.approx(0.4 + slope * x, abs=1e-10)
    assert error.max() < 1e-6


@pytest.mark.parametrize("heavy", [0, 17, 59])
def test_knots_that_follow_crowded_weight_agree_with_the_dense_fit(heavy):
    x, y, _ = wiggle(60)
    weight = 1 + 200 * np.exp(-np.abs(np.arange(60) - heavy) / 2)
    fits = [[curve(t)[0] for t in x] for curve in reml_curves(x, y, weight, 10)]
    assert np.abs(smooth(x, y, weight, 10)[0] - np.array(fits)).max(axis=1).min() < 1e-5


def test_times_over_twelve_orders_of_magnitude_are_smoothed():
    rng = np.random.default_rng(0)
    x = np.geomspace(1e-6, 1e6, 3000)
    value, error = smooth(x, 0.7 + rng.normal(0, 0.2, x.size), np.ones(x.size), 30)
    assert np.abs(value - 0.7).max() < 0.1
    assert (error > 0.003).all()


@given(
    st.lists(st.tuples(st.floats(1e-3, 1e3), st.floats(0, 1), st.booleans()), min_size=1),
    st.integers(4, 15),
    st.booleans(),
)
def test_survival_spline_is_a_survival_curve_with_its_density(steps, size, convex):
    gap, hazard, is_event = map(np.array, zip(*steps, strict=True))
    time, survival = gap.cumsum(), np.cumprod(1 - hazard * is_event)
    spline = survival_spline.fit(0.0, time, survival, time[is_event], size, convex=convex)
    left, right = spline.knots[:-1], spline.knots[1:]
    grid = np.linspace(left, right, 9, axis=1)
    values, density = spline.at(grid.ravel())
    assert values[0] == pytest.approx(1)
    assert (np.diff(values) <= 1e-12).all()
    mass = simpson(density.reshape(grid.shape), x=grid)
    assert mass == pytest.approx(spline.at(left)[0] - spline.at(right)[0], abs=1e-9)
    if convex:
        assert (np.diff(density) <= 1e-9 * (density[0] + 1 / time[-1])).all()


@pytest.mark.parametrize("convex", [False, True])
def test_survival_spline_recovers_an_exponential_curve(convex):
    time = -np.log1p(-np.linspace(0.001, 0.95, 500))
    spline = survival_spline.fit(0.0, time, np.exp(-time), time, 10, convex=convex)
    assert spline.at(time)[0] == pytest.approx(np.exp(-time), abs=2e-4)
    assert spline.at(time)[1] == pytest.approx(np.exp(-time), abs=5e-3)


def test_survival_spline_follows_events_between_long_quiet_stretches():
    event_time = np.linspace(100, 101, 300)
    survival = np.linspace(1, 0.4, 300)
    time, curve = np.append(event_time, 500), np.append(survival, 0.4)
    spline = survival_spline.fit(0.0, time, curve, event_time, 10, convex=False)
    assert spline.at(time)[0] == pytest.approx(curve, abs=0.03)


@pytest.mark.parametrize("unit", [1, 0.1, 1 / 365.25])
def test_survival_spline_fits_points_at_which_a_component_is_zero(unit):
    time, survival = np.array([2, 3, 6, 7]) * unit, np.array([1 / 3, 0.28, 0.28, 0.28])
    spline = survival_spline.fit(0.0, time, survival, time[:2], 10, convex=False)
    assert spline.at(time)[0] == pytest.approx(survival, abs=1e-3)


@pytest.mark.parametrize("convex", [False, True])
def test_survival_spline_is_the_constrained_least_squares_fit_of_scipy(convex):
    steps = survacc.simulate.weibull_cohort(300).survacc.risk_sets()
    time, survival, events = steps["time", "survival", "n_events"].to_numpy().T
    spline = survival_spline.fit(0.0, time, survival, time[events > 0], 8, convex=convex)
    padded = np.pad(spline.knots, 3, mode="edge")
    basis = BSpline(padded, np.eye(len(padded) - 4), 3)
    design, last = basis(time), np.eye(len(padded) - 4)[-1:]
    falls = [
        -basis.derivative().c[: len(padded) - 5],
        last,
        basis(spline.knots, 2)[: len(padded) * convex],
    ]
    rows = np.vstack([row / np.abs(row).max() for row in np.vstack(falls)])
    best = minimize(
        lambda b: np.sum((design @ b - survival) ** 2),
        np.ones(design.shape[1]),
        jac=lambda b: 2 * design.T @ (design @ b - survival),
        constraints=[LinearConstraint(rows, 0), LinearConstraint(basis([0.0]), 1, 1)],
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 500},
    ).x
    values, density = spline.at(time)
    assert values == pytest.approx(design @ best, abs=1e-5)
    assert density == pytest.approx(-basis(time, 1) @ best, abs=1e-3)
