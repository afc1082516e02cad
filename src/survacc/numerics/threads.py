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
from typing import Any, Generic, TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")

# With fewer rows, waking a thread and passing the GIL around costs more than it saves.
MIN_ROWS = 30_000
# Each task has working arrays of its own, so only this many rows are worked on at once.
MAX_ROWS_AT_ONCE = 6_000_000
_most_threads = 1
_offered: set[Future[Any]] = set()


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
    return max(polars_threads() - sum(not future.done() for future in list(_offered)), 1)


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, rows: int, most: int | None = None
) -> Iterator[Result]:
    """Like `map`, for a function that releases the GIL and touches `rows` rows per item.

    At most `most` items are under way or waiting to be read.
    """
    if rows < MIN_ROWS:
        return map(function, items)
    items, threads = list(items), polars_threads()
    # `Executor.map` would queue every item at once: results would pile up, and Ctrl-C wait.
    ahead = min(2 * threads, len(items), most or len(items))
    return map(function, items) if min(threads, ahead) < 2 else _shared(function, items, ahead)


def _shared(function: Callable[[Item], Result], items: list[Item], ahead: int) -> Iterator[Result]:
    pending: deque[_Task[Result]] = deque()
    try:
        for item in items:
            pending.append(_Task(partial(function, item), is_offered=bool(pending)))
            if len(pending) == ahead:
                yield _first_result(pending)
        while pending:
            yield _first_result(pending)
    finally:
        wait([task.future for task in pending if not task.future.cancel()])


def task_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, rows: int
) -> Iterator[Result]:
    """`thread_map` for tasks that each allocate arrays as long as the cohort."""
    if rows < MIN_ROWS:
        return map(function, items)
    return thread_map(function, items, rows=rows, most=MAX_ROWS_AT_ONCE // rows or 1)


def in_parallel(*tasks: Callable[[], Any], rows: int) -> list[Any]:
    """The results of some tasks. The first runs in this thread, and should be the longest."""
    return list(task_map(call, tasks, rows=rows))


def in_slices(function: Callable[[slice], Result], length: int, cost: int = 1) -> list[Result]:
    """A function of each of some slices of a range, for work of `cost` nanoseconds a position."""
    if (work := length * cost) < 8 * MIN_ROWS:
        return [function(slice(0, length))]
    # Several for each thread, as some take longer and a thread may come late.
    count = min(4 * polars_threads(), work // (4 * MIN_ROWS))
    return list(thread_map(function, slices(length, count), rows=work))


def in_ranges(function: Callable[..., None], length: int, *arguments: Any) -> None:
    """`in_slices` for a kernel whose first two arguments are its range."""
    if length < 8 * MIN_ROWS:
        function(0, length, *arguments)
    else:
        in_slices(lambda part: function(part.start, part.stop, *arguments), length)


def slices(length: int, count: int) -> list[slice]:
    """A range in equal parts."""
    return [slice(length * k // count, length * (k + 1) // count) for k in range(count)]


def group_slices(n_groups: int, *, rows: int) -> list[slice]:
    """Slices of an array of bounds that share its groups out among the free threads."""
    parts = slices(n_groups, min(thread_count(rows), n_groups))
    return [slice(part.start, part.stop + 1) for part in parts]


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Threads are kept, as starting one takes half a millisecond. A fork needs its own."""
    return ThreadPoolExecutor(workers, thread_name_prefix="survacc")


class _Task(Generic[Result]):
    """Work for whichever thread comes to it first."""

    def __init__(self, work: Callable[[], Result], *, is_offered: bool) -> None:
        # Emptied by the run, since the pool's queue holds on to a task that was taken back.
        self._work = [work]
        self.future: Future[Result] = Future()
        if is_offered:
            # The context carries `np.errstate` along.
            pool, unrun = _pool(os.getpid(), polars_threads() - 1), self._work
            self.future = pool.submit(copy_context().run, lambda: unrun.pop()())
            _offered.add(self.future)
            self.future.add_done_callback(_offered.discard)

    def run_unless_begun(self) -> None:
        if self.future.cancel():
            self.future = Future()
            try:
                self.future.set_result(self._work.pop()())
            except Exception as error:  # raised in its turn, so that the earliest wins
                self.future.set_exception(error)


def _first_result(pending: deque[_Task[Result]]) -> Result:
    """Work on tasks that have not begun until the first is done, and take it off."""
    for task in pending:
        if not pending[0].future.done():
            task.run_unless_begun()
    result = pending[0].future.result()
    pending.popleft()
    return result
