"""Large cohorts take other routes than those that the oracles reach: threads and split sweeps."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import survacc
from survacc.data import curves, grid
from survacc.metrics.concordance import harrell_uno
from survacc.metrics.pairs import ordered as ordered_pairs
from survacc.numerics import counting_sort, searching, short_sorts, sorting, threads

CURVE = survacc.simulate.weibull_survival()
SHARED = {
    "plain": {},
    "weights": {"weight": "w"},
    "groups": {"by": "site"},
    "cause": {"event": "status", "cause": 1},
    "landmarks": {"landmark": [0.1, 0.3]},
}
ENTRY = {
    "entry": {"entry": "entry", "weight": "w"},
    "start-stop": {"entry": "from", "id": "id"},
}
CONCORDANCE = {
    "uno": {"method": "uno", "horizon": 0.7},
    "strata": {"strata": "site", "by": pl.col("w") > 1},
    "entry in groups": {"entry": "entry", "by": "site"},
    "many groups in order": {"by": pl.int_range(pl.len()) // 230},
    "entry in many strata": {"entry": "entry", "weight": "w", "strata": pl.col("id") % 40},
    "uno with a cause": {"event": "status", "cause": 1, "method": "uno"},
}
WINDOW = {name: own | {"landmark": 0.2} for name, own in ENTRY.items()} | {"plain": {}}
WINDOW |= {name: SHARED[name] for name in ("weights", "groups", "landmarks")}
STEPS = survacc.curve([CURVE(pl.lit(t)).alias(str(t)) for t in (0.1, 0.4, 1)], times=[0.1, 0.4, 1])
VERBS = {
    "concordance": ({"risk": "score"}, SHARED | ENTRY | CONCORDANCE),
    "incident_auc": ({"risk": "score", "method": "semiparametric"}, SHARED | ENTRY),
    "auc": ({"survival": CURVE, "horizon": 0.4, "method": "model"}, WINDOW),
    "prediction_error": ({"survival": STEPS, "horizon": [0.2, 0.4]}, WINDOW),
    "risk_sets": ({}, ENTRY),
    "cox": (
        {"formula": "x1 + x2 + x3"},
        ENTRY | {"strata": {"strata": "site"}, "both": ENTRY["start-stop"] | {"strata": "site"}},
    ),
}


def with_designs(n, digits):
    """Rows that share an id follow on from one another, if they start at `from`."""
    rng = np.random.default_rng(digits)
    df = survacc.simulate.weibull_cohort(n, censoring="uniform").with_columns(
        pl.col("score").round(digits),
        time=pl.col("time").round(digits) + 0.05,
        w=rng.exponential(size=n),
        site=rng.integers(3, size=n),
        status=pl.col("event") * rng.integers(1, 3, n),
        id=rng.integers(n // 2, size=n),
    )
    df = df.with_columns(entry=(pl.col("time") - rng.uniform(0.01, 0.6, n)).clip(0))
    df = df.unique(["id", "time"], maintain_order=True)
    start = pl.col("time").shift().over("id", order_by="time").fill_null(pl.col("entry"))
    return df.with_columns(start.alias("from"))


@pytest.mark.parametrize(
    ("verb", "design"), [(verb, design) for verb in VERBS for design in VERBS[verb][1]]
)
@pytest.mark.parametrize("digits", [1, 9])
def test_the_routes_of_large_cohorts_change_nothing(verb, design, digits, monkeypatch):
    df, (keywords, designs) = with_designs(5000, digits), VERBS[verb]

    def result():
        found = getattr(df.survacc, verb)(**keywords, **designs[design])
        return found.coefficients if verb == "cox" else found

    small = result()
    monkeypatch.setattr(ordered_pairs, "_MIN_WORK_TO_HALVE", 1)
    monkeypatch.setattr(counting_sort, "_MIN_ROWS", 1)
    monkeypatch.setattr(curves, "_CHUNK", 700)
    monkeypatch.setattr(short_sorts, "_FEWEST_ROWS", 1)
    for module in (threads, ordered_pairs, harrell_uno, grid):
        monkeypatch.setattr(module, "MIN_ROWS", 1)
    assert small["survival" if verb == "risk_sets" else "estimate"].null_count() == 0
    assert_frame_equal(result(), small, rel_tol=1e-10, abs_tol=0)


def test_a_curve_that_reads_other_rows_sees_all_of_them(monkeypatch):
    df = survacc.simulate.weibull_cohort(3000)
    centred = pl.col("score") - pl.col("score").mean() + pl.col("x1").shift(fill_value=0)
    expected = df.with_columns(score=centred).survacc.prediction_error(survival=CURVE, horizon=0.4)
    monkeypatch.setattr(curves, "_CHUNK", 700)
    curve = survacc.simulate.weibull_survival(centred)
    assert_frame_equal(df.survacc.prediction_error(survival=curve, horizon=0.4), expected)


VALUES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(-3, 4, n) * rng.choice([-1.0, 1.0], n),
    "days": lambda rng, n: rng.integers(3000, size=n) / 365.25,
    "every magnitude": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-320, 300, n),
    "last bits beside an outlier": lambda rng, n: np.append(1 + rng.random(n - 1) * 1e-13, -1e300),
}


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("n_groups", [1, 700])
def test_packed_sort_equals_numpys(kind, n_groups):
    rng, n = np.random.default_rng(0), 150_000
    values, groups = VALUES[kind](rng, n), rng.integers(n_groups, size=n, dtype=np.int32)
    order, ordered = sorting.sort(values, groups if n_groups > 1 else None)
    expected = np.lexsort((values, groups))
    assert np.array_equal(np.sort(order), np.arange(n))
    assert np.array_equal(groups[order], groups[expected])
    assert np.array_equal(values[order], values[expected])
    assert np.array_equal(ordered, values[expected])


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("descending", [False, True])
def test_ranks_equal_numpys_also_from_the_order_before(kind, descending):
    rng, n = np.random.default_rng(0), 50_000
    first, bounds = VALUES[kind](rng, n), np.array([0, n])
    rank = sorting.Ranker(bounds, 2)
    # The same order, with new ties, with those broken again, and an unrelated order.
    for values in (first, np.tanh(first), first / 2, VALUES[kind](rng, n), first):
        expected = np.unique(-values if descending else values, return_inverse=True)[1]
        assert np.array_equal(rank(values, 1, descending), expected)
        assert np.array_equal(sorting.dense_ranks(values, bounds, descending), expected)


@pytest.mark.parametrize("strict", [False, True])
def test_sorted_search_equals_numpys(strict, monkeypatch):
    monkeypatch.setattr(threads, "MIN_ROWS", 1)
    rng = np.random.default_rng(0)
    values, keys = (
        [np.sort(rng.integers(40, size=size)) * 1.0 for size in rng.choice([0, 1, 90], 30)]
        for _ in range(2)
    )
    bounds, key_bounds = (np.cumsum([0, *map(len, each)]) for each in (values, keys))
    expected = [
        start + np.searchsorted(own, sought, "right" if strict else "left")
        for start, own, sought in zip(bounds[:-1], values, keys, strict=True)
    ]
    found = searching.search(
        bounds, np.concatenate(values), key_bounds, np.concatenate(keys), strict=strict
    )
    assert np.array_equal(found, np.concatenate(expected))


@pytest.mark.parametrize(
    "call",
    [
        lambda frame: frame.survacc.auc(risk="x", horizon=1, by="x"),
        lambda frame: frame.lazy().survacc.risk_sets(by="x").collect(),
        lambda frame: frame.lazy().survacc.cox("x"),
        lambda frame: frame.survacc.landmark(at=0, id="x", visit="x"),
    ],
)
def test_too_many_rows_are_refused_before_any_is_touched(call):
    # A repeated value takes no memory.
    frame = pl.select(pl.repeat(1.0, 2**31).alias(name) for name in ("time", "event", "x"))
    with pytest.raises(survacc.InputError, match="2,147,483,648 rows, and the limit"):
        call(frame)
