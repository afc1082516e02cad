"""A 16-way prefix tree over ranks: add weight at a rank, and read the weight below a rank.

Every node holds the 16 running sums of its children, so a query is one load per level and an
update one vector addition per level. A leaf holds half of its own rank's weight, which is what a
tie earns. All sums are doubled, so that a tree of counts can be one of 32-bit integers, which is
half as large and twice as fast.

The array starts with `_STEPS`, and the levels follow, leaves first. `top` is the highest rank.
"""

import numpy as np

from survacc.numerics.arrays import Ints
from survacc.numerics.compiled import add_to_node, inner, kernel, prefetch, span
from survacc.numerics.sums import highest

# How many rows ahead a sweep asks for its leaves. A large tree lies outside the cache.
LOOKAHEAD = 16
# What a weight of 1 at child c adds to its node's sums: from 16 c on for a leaf, and from
# `_INNER_STEPS` + 16 c on above the leaves.
_STEPS = np.concatenate(
    [2 * np.triu(np.ones((16, 16)), 1) + k * np.eye(16) for k in (1, 0)]
).ravel()
_INNER_STEPS, _LEAVES = len(_STEPS) // 2, len(_STEPS)
# Enough for 32-bit ranks. The compiler unrolls a loop of known length.
_MOST_INNER_LEVELS = 7
_MOST_COUNTED = 2**30


def new_tree(n_ranks: int, weights: np.ndarray) -> np.ndarray:
    """Room for a tree of these weights, its nodes on cache lines. `tree_clear` makes it ready."""
    is_count = weights.dtype == np.uint8 and len(weights) < _MOST_COUNTED
    room = np.empty(_LEAVES + n_ranks + n_ranks // 15 + 16 * 12, np.int32 if is_count else float)
    return room[_prepare(room) :]


@kernel
def _prepare(room: np.ndarray) -> int:
    start = -np.int64(room.ctypes.data) % 128 // room.itemsize
    for i in range(_LEAVES):
        room[start + i] = _STEPS[i]
    return int(start)


@inner
def tree_clear(tree: np.ndarray, ranks: Ints) -> int:
    """Empty the part of the tree that these ranks need, and give the highest of them."""
    top = highest(ranks)
    end, level_top = _LEAVES + 16, top
    while level_top > 15:
        end += (level_top | 15) + 1
        level_top >>= 4
    for i in span(_LEAVES, end):
        tree[i] = 0
    return top


@inner
def tree_add(tree: np.ndarray, top: int, rank: int, weight: float) -> None:
    """Add weight at a rank. A negative weight takes it out again."""
    level = _LEAVES
    add_to_node(tree, level + (rank & ~15), 16 * (rank & 15), weight)
    for _ in range(_MOST_INNER_LEVELS):
        if top <= 15:
            break
        level += (top | 15) + 1
        top, rank = top >> 4, rank >> 4
        add_to_node(tree, level + (rank & ~15), _INNER_STEPS + 16 * (rank & 15), weight)


@inner
def tree_fill(tree: np.ndarray, ranks: Ints, weights: np.ndarray, sign: int) -> None:
    """Give an empty tree many weights at once. `tree_build` must follow."""
    for i in range(len(ranks)):
        tree[np.uint64(_LEAVES + ranks[i])] += sign * weights[i]


@inner
def tree_build(tree: np.ndarray, top: int) -> float:
    """Make a tree of the weights from `tree_fill`. Gives their total."""
    level, own_share = _LEAVES, 1
    while True:
        parents = level + (top | 15) + 1
        for node in range((top >> 4) + 1):
            total = tree[0] - tree[0]  # 0, as a count or a float
            for slot in span(level + 16 * node, level + 16 * node + 16):
                weight = tree[slot]
                tree[slot] = 2 * total + own_share * weight
                total += weight
            if top <= 15:
                return float(total)
            tree[parents + node] = total
        level, top, own_share = parents, top >> 4, 0


@inner
def tree_below(tree: np.ndarray, top: int, rank: int) -> float:
    """The weight below a rank, and half of that at it."""
    level = _LEAVES
    doubled = tree[np.uint64(level + rank)]
    for _ in range(_MOST_INNER_LEVELS):
        if top <= 15:
            break
        level += (top | 15) + 1
        top, rank = top >> 4, rank >> 4
        doubled += tree[np.uint64(level + rank)]
    return 0.5 * float(doubled)


@inner
def tree_prefetch(tree: np.ndarray, top: int, rank: int) -> None:
    """Fetch the two lowest nodes above a rank that will soon be needed."""
    leaf, parent = _LEAVES + (rank & ~15), _LEAVES + (top | 15) + 1 + (rank >> 4 & ~15)
    prefetch(tree, leaf)
    prefetch(tree, parent)
    if tree.itemsize > 4:
        prefetch(tree, leaf + 8)
        prefetch(tree, parent + 8)
