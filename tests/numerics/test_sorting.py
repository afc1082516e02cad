"""Sorting by packed keys gives numpy's order, on each of its ways."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from survacc.data.ties import settle_ties
from survacc.numerics import radix_sort, short_sorts, sorting
from survacc.numerics.compiled import read_only

ROWS = 140_000


def values_of(kind, rng, size=ROWS):
    normal = rng.normal(size=size)
    # The outlier leaves the keys so few bits that neighbours have to be put right.
    crowded = np.append(1e300, 1 + rng.integers(size // 2, size=size - 1) * 2.0**-33)
    return {
        "untied": normal,
        "tied": normal.round(4),
        "few": normal.round(1),
        "crowded": crowded,
        "all but equal": np.append(-1.0, 1 + rng.permutation(size - 1) * 2.0**-52),
    }[kind]


@pytest.mark.parametrize("kind", ["untied", "tied", "few", "crowded", "all but equal"])
@pytest.mark.parametrize("layout", ["one", "mixed", "in order", "one large", "all but in order"])
def test_the_order_is_that_of_numpy(kind, layout):
    rng = np.random.default_rng(0)
    values, groups = values_of(kind, rng), rng.integers(300, size=ROWS, dtype=np.int32)
    if layout != "mixed":
        groups.sort()
    if layout == "one large":
        groups = groups.clip(10, 290) * (groups > 200)
    elif layout == "all but in order":
        groups[70_001] = 0
    elif layout == "one":
        groups[:] = 0
    order, ordered = sorting.sort(values, None if layout == "one" else groups)
    expected = np.lexsort((values, groups))
    assert_array_equal(np.sort(order), np.arange(ROWS))
    assert_array_equal(groups[order], groups[expected])
    assert_array_equal(ordered, values[expected])
    assert_array_equal(values[order], ordered)


@pytest.mark.parametrize("kind", ["untied", "few"])
@pytest.mark.parametrize("size", [7, ROWS])
def test_order_statistics(kind, size):
    values = values_of(kind, np.random.default_rng(1), size)
    given, places = values.copy(), [size // 2, 0, size - 1, size // 2, size // 5, size // 5 + 1]
    assert_array_equal(sorting.order_statistics(values, places), np.sort(values)[places])
    assert_array_equal(values, given)


def test_a_lone_tie_is_settled_wherever_it_lies():
    size = 200
    for row in range(size - 1):
        time, status = np.arange(1.0, size + 1), np.full(size, 2, np.int8)
        time[row + 1], status[row + 1] = time[row] * (1 + 1e-12), 0
        rows = np.arange(size, dtype=np.int32)
        settle_ties(np.array([0, size]), 1e-10, time, status, rows, np.empty_like(rows))
        assert time[row + 1] == time[row]
        assert (rows[row], status[row], status.sum()) == (row + 1, 0, 2 * size - 2)


def short_groups(rng):
    """Empty groups, and sizes on both sides of each power of two."""
    sizes = [0, 0, 4096, 4095, *(2**k + step for k in range(12) for step in (-1, 0, 1)), 0, 700]
    return np.repeat(np.arange(len(sizes), dtype=np.int32), rng.permutation(sizes))


@pytest.mark.parametrize(
    ("shape", "suits"),
    [
        (lambda x: x, True),
        (lambda x: x.round(1), True),
        (lambda x: np.exp(2 * x), True),
        (lambda x: 1e9 + x * 1e-3, True),
        (lambda x: x * 0, True),
        (lambda x: x * 5e-324, False),
        (lambda x: x / np.abs(x).max() * 1.7e308, False),
        (lambda x: np.where(x > 2, np.inf, np.where(x < -2, -np.inf, x)), False),
    ],
)
def test_short_groups_are_sorted_whether_or_not_their_keys_suit(shape, suits):
    rng = np.random.default_rng(2)
    groups = short_groups(rng)
    values, status = shape(rng.normal(size=len(groups))), rng.integers(3, size=len(groups))
    status = status.astype(np.int8)
    order, ordered = sorting.sort(values, groups, status)
    assert_array_equal(np.sort(order), np.arange(len(groups)))
    assert_array_equal(groups[order], groups)
    assert_array_equal(ordered, values[np.lexsort((values, groups))])
    assert_array_equal(values[order], ordered)
    assert (short_sorts.sort(values, groups, groups[-1] + 1, status) is not None) == suits


def test_ties_in_short_groups_come_in_order_of_status():
    rng = np.random.default_rng(3)
    groups = short_groups(rng)
    values, status = rng.integers(30, size=len(groups)) / 7, rng.integers(3, size=len(groups))
    order, _ = sorting.sort(values, groups, status.astype(np.int8))
    assert_array_equal(order, np.lexsort((status, values, groups)))


@pytest.mark.parametrize(
    ("shape", "suits"),
    [
        (lambda x: x, True),
        (lambda x: x.round(4), True),
        (lambda x: x.clip(-1, 0.3), True),
        (lambda x: np.exp(-np.exp(1.5 * x)), True),
        (lambda x: -np.expm1(-np.exp(1.5 * x)), True),
        (lambda x: np.append(x[1:], 1e12), False),
        (lambda x: np.append(x[2:], [np.inf, -np.inf]), False),
        (lambda x: x / np.abs(x).max() * 1.7e308, False),
    ],
)
@pytest.mark.parametrize("size", [500, 2048, 300_000])
def test_the_radix_sort_is_stable_and_leaves_crowded_values_to_another(shape, suits, size):
    values = shape(np.random.default_rng(4).normal(size=size))
    assert_array_equal(values[sorting.sort(values)[0]], np.sort(values))
    found = radix_sort.sort(read_only(values), np.empty(0, np.int32), 1)
    assert (found is not None) == suits
    if found and len(np.unique(values)) < 0.9 * size:
        assert_array_equal(found[0], np.argsort(values, kind="stable"))


@pytest.mark.parametrize("n_groups", [2, 65, 4000, 9000, 50_000])
def test_mixed_groups_of_any_number(n_groups):
    rng = np.random.default_rng(5)
    values, groups = rng.normal(size=9000), rng.integers(n_groups, size=9000, dtype=np.int32)
    assert_array_equal(sorting.sort(values, groups)[0], np.lexsort((values, groups)))


@pytest.mark.parametrize("extreme", [np.inf, -np.inf, 1.7e308])
def test_values_that_are_mostly_extreme(extreme):
    normal = np.random.default_rng(6).normal(size=30_000)
    values = np.where(normal > -1.4, extreme, normal)
    assert_array_equal(sorting.sort(values)[1], np.sort(values))
