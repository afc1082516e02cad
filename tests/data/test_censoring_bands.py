"""The default censoring weights, on cohorts whose censoring depends on the prediction."""

import math

import numpy as np
import oracle
import polars as pl
import pytest
import validation_oracle
from cohorts import derivative_errors
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from known_truth import replicates
from polars.testing import assert_frame_equal
from scipy.special import logit
from scipy.stats import rankdata

import survacc
from survacc.data.censoring import bands
from survacc.data.censoring.dependence import consensus

HORIZON = 4
VERBS = {
    "auc": {},
    "prediction_error": {"scaled": True},
    "concordance": {"method": "uno"},
    "calibration": {},
    "calibration_curve": {"groups": 3},
    "net_benefit": {"thresholds": [0.3, 0.6]},
    "roc": {"thresholds": [0.3, 0.6]},
}


def sick_leave_early(seed, size, causes=False, weight=False):
    """Whole times and tied risks. The hazard of censoring rises steeply with the risk."""
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 40, size) / 40
    onset = np.ceil(rng.exponential(size=size) * 9 / (0.2 + p))
    last_seen = np.ceil(rng.exponential(size=size) * 60 * np.exp(-3.6 * p)).clip(max=7)
    event = (onset <= last_seen) * (1 + causes * (rng.random(size) < 0.3))
    frame = pl.DataFrame({"time": np.minimum(onset, last_seen), "event": event, "p": p})
    return frame.with_columns(weight=rng.choice([1.0, 1.3, 1.6], size)) if weight else frame


@st.composite
def cases(draw, sizes=(110, 180), **fixed):
    """A cohort in which the default finds the dependence, and the keywords for it."""
    causes, weight = (fixed.get(name) or draw(st.booleans()) for name in ("causes", "weight"))
    frame = sick_leave_early(
        draw(st.integers(0, 2**32)), draw(st.sampled_from(sizes)), causes, weight
    )
    options = {"risk": "p", "horizon": HORIZON} | ({"cause": 1} if causes else {})
    options |= {"weight": "weight"} if weight else {}
    options |= draw(st.sampled_from([{}, {"landmark": 1, "horizon": HORIZON - 1}]))
    row = frame.survacc.auc(**options).row(0, named=True)
    assume(row["estimate"] is not None and "weights allow" in (row["note"] or ""))
    return frame, options


def bands_by_the_rule(subjects):
    """Halve while each half is large, loses no weight, and gives nobody over a fifth of it."""
    fewest = max(20, math.sqrt(len(subjects)))
    rank = np.mean(
        [s.time * sum(np.sign(s.row["p"] - x.row["p"]) for x in subjects) for s in subjects]
    )

    def is_sound(band):
        left = oracle.uncensored_before(band, HORIZON)
        heaviest = max(s.weight for s in band) / left if left else math.inf
        return len(band) >= fewest and heaviest <= 0.2 * (1 + 1e-9) * sum(s.weight for s in band)

    def halved(band):
        splits = [
            ([s for s in band if s.row["p"] < cut], [s for s in band if s.row["p"] >= cut])
            for cut in sorted({s.row["p"] for s in band}, reverse=bool(rank <= 0))
        ]
        low, high = min(splits, key=lambda halves: abs(len(halves[0]) - len(halves[1])))
        return halved(low) + halved(high) if low and is_sound(low) and is_sound(high) else [band]

    return [s.row | {"band": k} for k, band in enumerate(halved(subjects)) for s in band]


@settings(max_examples=6)
@given(cases())
def test_brute_force(run, case):
    frame, options = case
    design = {name: options.get(name) for name in ("horizon", "landmark", "cause")}
    rows = bands_by_the_rule(oracle.window_cohort(frame.to_dicts(), **design))
    assert len({row["band"] for row in rows}) > 1
    found = run(frame, lambda f: f.survacc.evaluate(**options))["estimate"]
    assert found[1:4].to_list() == pytest.approx(
        [
            oracle.concordance(rows, "p", method="uno", **design),
            oracle.auc(rows, risk="p", **design),
            oracle.prediction_error(rows, risk="p", **design),
        ],
        abs=1e-12,
    )


@settings(max_examples=3)
@given(cases(sizes=[110]))
def test_pseudo_values_and_grouped_points_by_brute_force(case):
    frame, options = case
    design = {name: options.get(name) for name in ("horizon", "landmark", "cause")}
    rows = bands_by_the_rule(oracle.window_cohort(frame.to_dicts(), **design))
    found = dict(frame.survacc.calibration(method="pseudo", **options)["metric", "estimate"].rows())
    expected = validation_oracle.calibration(rows, method="pseudo", risk="p", **design)
    assert found == pytest.approx(expected, abs=1e-7)
    points = frame.survacc.calibration_curve(groups=3, **options)["risk", "share", "estimate"]
    expected = validation_oracle.calibration_groups(rows, groups=3, risk="p", **design)
    assert points.rows() == [pytest.approx(point) for point in expected]


def test_by_hand():
    """Of 20 with a low risk, 2 are cases and 18 controls. Of 20 with a high risk, 12 are censored
    at once, so each of the 6 cases and 2 controls who are left stands for 20 / 8."""
    counts = {(0.1, 2, 1): 2, (0.1, 5, 0): 18, (0.8, 1, 0): 12, (0.8, 2, 1): 6, (0.8, 5, 0): 2}
    rows = [row for row, count in counts.items() for _ in range(count)]
    frame = pl.DataFrame(rows, ["p", "time", "event"], orient="row")
    default, textbook = (
        frame.survacc.auc(risk="p", horizon=3, censoring=x).row(0, named=True)
        for x in (None, "independent")
    )
    assert default["estimate"] == pytest.approx((15 * 18 + (15 * 5 + 2 * 18) / 2) / (17 * 23))
    assert "censoring='independent'" in default["note"]
    assert textbook["estimate"] == pytest.approx((6 * 18 + (6 * 2 + 2 * 18) / 2) / (8 * 20))
    assert textbook["note"] is None


@pytest.mark.parametrize("verb", VERBS)
@settings(max_examples=4)
@given(case=cases(sizes=[110], weight=True), is_clustered=st.booleans())
def test_standard_errors_are_derivatives(verb, case, is_clustered):
    frame, options = case
    frame = frame.with_columns(id=pl.row_index() // (1 + is_clustered))
    options = options | VERBS[verb] | ({"id": "id"} if is_clustered else {})
    found, expected = derivative_errors(verb, frame, options)
    assert found == pytest.approx(expected, rel=1e-5, abs=1e-8)


@given(cases())
def test_identities_and_bounds(case):
    frame, options = case
    auc = frame.survacc.auc(**options)["estimate"].item()
    mirrored = frame.survacc.auc(**options | {"risk": -pl.col("p")})["estimate"].item()
    assert auc + mirrored == pytest.approx(1, abs=1e-12)
    roc = frame.survacc.roc(**options)
    assert np.trapezoid(roc["sensitivity"], roc["specificity"]) == pytest.approx(auc, abs=1e-12)
    pairs = frame.survacc.pairs(**options)
    assert np.average(pairs["concordant"], weights=pairs["pair_weight"]) == pytest.approx(auc)
    error, opposite = (
        frame.survacc.prediction_error(**options | {"risk": risk}, loss="absolute")["estimate"][0]
        for risk in ("p", 1 - pl.col("p"))
    )
    assert 0 < error < 1
    assert error + opposite == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("verb", [*VERBS, "incident_auc"])
@settings(max_examples=6)
@given(case=cases(), more=st.sampled_from([{}, {}, {"bootstrap": 4}]))
def test_groups_equal_separate_calls_in_any_row_order(verb, case, more):
    frame, options = case
    options, function = options | VERBS.get(verb, {}) | more, getattr(survacc, verb)
    options |= {"groups": None} if "groups" in options and len(frame) > 150 else {}
    unrelated = frame.with_columns(pl.col("p").shuffle(seed=1))
    parts = [frame, unrelated, frame.head(30)]
    together = pl.concat(part.with_columns(site=k) for k, part in enumerate(parts))
    found = function(together.sample(fraction=1, shuffle=True, seed=2), by="site", **options)
    expected = pl.concat(function(part, **options) for part in parts)
    assert_frame_equal(found.drop("site"), expected, rel_tol=1e-7, abs_tol=1e-9)


@given(cases())
def test_each_horizon_of_a_call_equals_its_own_call(case):
    frame, options = case
    horizons = [3, 1, 6, 2]
    alone = pl.concat(frame.survacc.auc(**options | {"horizon": h}) for h in horizons)
    assert_frame_equal(frame.survacc.auc(**options | {"horizon": horizons}), alone)


def test_all_predictions_of_a_call_share_the_weights():
    frame = sick_leave_early(0, 2000).with_columns(noise=pl.col("p").shuffle(seed=0))
    observed = (
        frame.survacc.calibration(risk=["p", "noise"], horizon=HORIZON)
        .filter(metric="observed_expected")
        .get_column("estimate")
    )
    assert observed[0] == pytest.approx(observed[1], rel=1e-12)


@pytest.mark.parametrize("verb", [*VERBS, "incident_auc"])
def test_without_dependence_the_result_has_the_bits_of_the_textbooks(verb):
    frame = survacc.simulate.weibull_cohort(900, censoring="uniform")
    options = {"risk": pl.col("score").rank() / 901, "horizon": 0.5} | VERBS.get(verb, {})
    default, textbook = (
        getattr(survacc, verb)(frame, censoring=x, **options) for x in (None, "independent")
    )
    assert_frame_equal(default, textbook, check_exact=True)


def test_a_part_that_nobody_stands_for_makes_the_row_null():
    frame = sick_leave_early(0, 2000).with_columns(
        time=pl.when(pl.col("p") > 0.8).then(pl.col("time").clip(0, 2)).otherwise("time"),
        event=pl.col("event") * ((pl.col("p") <= 0.8) | (pl.col("time") <= 2)),
    )
    early, late = frame.survacc.auc(risk="p", horizon=[2, 4]).rows(named=True)
    assert early["estimate"] > 0.5
    assert late["estimate"] is None
    assert "shorten the horizon" in late["note"]


@pytest.mark.parametrize("more", [{}, {"bootstrap": 50}])
def test_the_widening_for_unknown_outcomes_by_hand(run, more):
    """The last of the high risks is censored, and stands for 20 / 8 of the 40: a sixteenth. There
    are no bands, so only the width differs from the textbook's."""
    counts = {(0.1, 2, 1): 2, (0.1, 5, 0): 18, (0.8, 1, 0): 12, (0.8, 2, 1): 7, (0.8, 2.5, 0): 1}
    rows = [row for row, count in counts.items() for _ in range(count)]
    frame = pl.DataFrame(rows, dict.fromkeys(["p", "time", "event"], float), orient="row")
    options = {"risk": "p", "horizon": 3, "scaled": True} | more
    default, textbook = (
        run(frame, lambda f, x=x: f.survacc.prediction_error(**options, censoring=x))
        for x in (None, "independent")
    )
    assert_frame_equal(default["estimate", "std_error"], textbook["estimate", "std_error"])
    wide, usual = ((x["conf_high"] - x["conf_low"]).item() for x in (default, textbook))
    assert wide / usual == pytest.approx(math.sqrt(1 + 40 / 16**2))


def two_halves(seed, size):
    """Censoring follows `a + b`. Times and scores are tied, so that a tally has fewer rows."""
    frame = replicates(1, size, "the sick leave", seed=seed)
    noise = pl.col("a").shuffle(seed=0)
    scores = (pl.col("a", "b") * 2).round(), noise.round().alias("noise")
    return frame.select((pl.col("time") * 5).ceil(), "event", *scores)


def test_the_consensus_adds_the_logits_of_the_predictions_that_censoring_follows(monkeypatch):
    frame, found = two_halves(0, 3000), []

    def recorded(cohort, *rest):
        found.extend([cohort.rows, consensus(cohort, *rest)])
        return found[-1]

    monkeypatch.setattr(bands, "consensus", recorded)
    frame.survacc.auc(risk=["a", "b", "noise"], horizon=5)
    logits = logit((rankdata(frame["a", "b", "noise"][found[0]], axis=0) - 0.5) / 3000)
    total = found[1].risk / found[1].risk.std()
    weights = np.linalg.lstsq(logits, total)[0]
    assert logits @ weights == pytest.approx(total, abs=1e-6)
    assert weights / weights[0] == pytest.approx([1, 1, 0], abs=0.25)


@pytest.mark.parametrize("more", [{}, {"integrated": True}])
def test_bands_of_a_consensus_depend_on_no_order_or_tally(run, more):
    parts, options = [two_halves(seed, 1500) for seed in range(3)], {"horizon": [2, 5]} | more
    expected = pl.concat(x.survacc.auc(risk=["a", "b", "noise"], **options) for x in parts)
    alone = pl.concat(x.survacc.auc(risk="a", **options) for x in parts)
    assert (expected.filter(prediction="a")["estimate"] != alone["estimate"]).any()
    rows = pl.concat(part.with_columns(site=k) for k, part in enumerate(parts))
    options |= {"risk": ["noise", "b", "a"], "by": "site"}
    for found in (
        run(rows.reverse(), lambda f: f.survacc.auc(**options)),
        rows.group_by(pl.all()).len().survacc.auc(**options, count="len"),
    ):
        found = found.sort("site", "prediction", maintain_order=True).drop("site")
        assert_frame_equal(found, expected, rel_tol=1e-9)


@pytest.mark.parametrize("horizon", [0.9, 1.2])
def test_strata_of_a_tally_count_by_their_subjects(horizon):
    cells = replicates(2, 300, "the sick leave", seed=1).with_columns(k=1 + 9 * pl.col("replicate"))
    options = {"risk": "x", "horizon": horizon, "strata": "replicate"}
    written_out = cells[np.arange(600).repeat(cells["k"])].survacc.auc(**options)
    assert_frame_equal(cells.survacc.auc(count="k", **options), written_out, rel_tol=1e-9)
