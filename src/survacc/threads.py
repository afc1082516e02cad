"""Use this machine's cores, and no more of them than polars may.

The calling thread works too, and takes back any item that no other thread has begun. So a thread
only ever waits for work that is under way, and maps can be nested without a deadlock.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache, partial
from operator import call
from typing import Any, TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

# With fewer rows, waking a thread and passing the GIL around costs more than it saves.
MIN_ROWS = 30_000
# Each task has working arrays of its own, so only this many rows are worked on at once.
MAX_ROWS_AT_ONCE = 6_000_000
_most_threads = 1
_handed_out: set[Future[Any]] = set()


def polars_threads() -> int:
    """The size of polars' thread pool, which is best first asked for outside a query.

    In a function that its streaming engine calls, polars reports one thread.
    """
    global _most_threads
    _most_threads = max(_most_threads, pl.thread_pool_size())
    return _most_threads


def thread_count(rows: int) -> int:
    """How many threads are free for work on this many rows, this one included."""
    if rows < MIN_ROWS:
        return 1
    return max(polars_threads() - sum(not future.done() for future in list(_handed_out)), 1)


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, rows: int, most: int | None = None
) -> Iterator[Result]:
    """Like `map`, for a function that releases the GIL and touches `rows` rows per item.

    At most `most` items are under way or waiting to be read.
    """
    items = list(items)
    threads = thread_count(rows) if len(items) > 1 else 1
    # `Executor.map` would queue every item at once: results would pile up, and Ctrl-C wait.
    ahead = min(2 * threads, len(items) if most is None else most)
    if min(threads, ahead) < 2:
        yield from map(function, items)
        return
    pending: deque[tuple[Callable[[], Result], Future[Result]]] = deque()
    try:
        for item in items:
            task = partial(function, item)
            pending.append((task, _hand_out(task) if pending else Future()))
            if len(pending) == ahead:
                yield _first_result(pending)
        while pending:
            yield _first_result(pending)
    finally:
        wait([future for _, future in pending if not future.cancel()])


def task_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, rows: int
) -> Iterator[Result]:
    """`thread_map` for tasks that each allocate arrays as long as the cohort."""
    return thread_map(function, items, rows=rows, most=MAX_ROWS_AT_ONCE // max(rows, 1))


def side_by_side(*tasks: Callable[[], Any], rows: int) -> list[Any]:
    """The results of some tasks. The first runs in this thread, and should be the longest."""
    return list(task_map(call, tasks, rows=rows))


def slices(length: int, *, rows: int) -> list[slice]:
    """A range of positions, shared out among the free threads."""
    threads = max(min(thread_count(rows), length), 1)
    return [slice(length * k // threads, length * (k + 1) // threads) for k in range(threads)]


def in_slices(function: Callable[[slice], Result], length: int) -> list[Result]:
    """A function of each of `slices`, for work that takes a few nanoseconds a row."""
    return list(thread_map(function, slices(length, rows=length // 8), rows=length))


def group_slices(n_groups: int, *, rows: int) -> list[slice]:
    """Slices of an array of bounds that share its groups out among the free threads."""
    return [slice(part.start, part.stop + 1) for part in slices(n_groups, rows=rows)]


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Threads are kept, as starting one takes half a millisecond. A fork needs its own."""
    return ThreadPoolExecutor(workers, thread_name_prefix="survacc")


def _hand_out(task: Callable[[], Result]) -> Future[Result]:
    # The context carries `np.errstate` along.
    future = _pool(os.getpid(), polars_threads() - 1).submit(copy_context().run, task)
    _handed_out.add(future)
    future.add_done_callback(_handed_out.discard)
    return future


def _first_result(pending: deque[tuple[Callable[[], Result], Future[Result]]]) -> Result:
    """Work on items that have not begun until the first is done, and take it off."""
    for place, (task, future) in enumerate(list(pending)):
        if pending[0][1].done():
            break
        if future.cancel():
            pending[place] = task, (here := Future[Result]())
            try:
                here.set_result(task())
            except Exception as error:  # raised in its turn, so that the earliest wins
                here.set_exception(error)
    result = pending[0][1].result()
    pending.popleft()
    return result
