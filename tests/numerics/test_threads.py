"""Work is shared among threads in order, within its limits, and without a deadlock."""

import threading
import time
import weakref

import numpy as np
import polars as pl
import pytest

import survacc
from survacc.numerics import threads
from survacc.numerics.threads import MIN_ROWS, thread_map

pytestmark = pytest.mark.skipif(pl.thread_pool_size() < 2, reason="polars has one thread")


def shared(function, items, **options):
    return list(thread_map(function, items, rows=MIN_ROWS, **options))


class Gauge:
    """A function that records how many threads were inside it at once."""

    def __init__(self):
        self.inside, self.counts = set(), []

    def __call__(self, item):
        self.inside.add(threading.get_ident())
        self.counts.append(len(self.inside))
        time.sleep(0.001)
        self.inside.remove(threading.get_ident())
        return item


def test_two_items_run_at_once():
    barrier = threading.Barrier(2, timeout=60)
    assert sorted(shared(lambda _: barrier.wait(), range(2))) == [0, 1]


def test_nested_maps_keep_their_order_and_polars_limit():
    gauge = Gauge()
    found = shared(lambda i: shared(lambda j: shared(gauge, [i, j]), range(4)), range(6))
    assert found == [[[i, j] for j in range(4)] for i in range(6)]
    assert max(gauge.counts) <= pl.thread_pool_size()


def test_items_too_large_to_share_memory_run_one_by_one():
    gauge = Gauge()
    assert list(threads.task_map(gauge, range(9), rows=threads.MAX_ROWS_AT_ONCE)) == list(range(9))
    assert max(gauge.counts) == 1


def test_the_earliest_error_is_raised_and_ends_the_work():
    begun = []

    def fail(item):
        begun.append(item)
        if item == 1:
            time.sleep(0.02)
        if item:
            raise ValueError(item)

    with pytest.raises(ValueError, match=r"^1$"):
        shared(fail, range(1000))
    assert len(begun) <= 2 * pl.thread_pool_size() + 1


def test_numpys_error_state_reaches_other_threads():
    barrier = threading.Barrier(2, timeout=60)

    def state(_):
        barrier.wait()
        return np.geterr()["divide"]

    with np.errstate(divide="ignore"):
        assert shared(state, range(2)) == ["ignore", "ignore"]


def test_a_busy_pool_neither_holds_up_a_map_nor_keeps_its_data():
    size = pl.thread_pool_size()
    barrier = threading.Barrier(size, timeout=60)

    def work(item):
        barrier.wait()
        if item == 0:
            data = np.arange(3)
            found, alive = shared(data.take, range(3)), weakref.ref(data)
            del data
            found = found, alive()
        barrier.wait()
        return found if item == 0 else None

    assert shared(work, range(size))[0] == ([0, 1, 2], None)


def test_a_streaming_query_keeps_its_threads():
    def count(frame):
        return pl.DataFrame({"threads": threads.thread_count(10**6)})

    query = survacc.simulate.weibull_cohort(50).lazy().survacc.concordance(risk="score")
    counted = query.map_batches(count, schema={"threads": pl.Int64}).collect(engine="streaming")
    assert counted.item() == pl.thread_pool_size()
