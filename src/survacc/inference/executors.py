"""Run independent tasks (replicates, folds) here or on a user's executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, as_completed, wait
from typing import TypeVar

from survacc.errors import InputError
from survacc.inference.progress import progress_bar
from survacc.numerics.threads import thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")

# The task and its data travel once per batch, so only this many batches are under way at once.
MAX_PENDING = 32
# A running batch cannot be interrupted. Long work is cut into batches of about a second: this many
# rows in all, an item's fixed cost counting as `_ITEM_ROWS`. `_FEWEST` items repay the transfer.
_BATCH_ROWS, _ITEM_ROWS, _FEWEST = 20_000_000, 10_000, 8


def check_executor(executor: object) -> None:
    """Refuse what is not an executor, or would hang, before any work is done."""
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"`executor` must be a concurrent.futures.Executor, got {type(executor).__name__}. "
            "For a Dask client, pass `client.get_executor()`."
        )
    # A ProcessPoolExecutor has no public way to tell how it starts its workers.
    context = getattr(executor, "_mp_context", None)
    if context is not None and context.get_start_method() == "fork":
        raise InputError(
            "`executor` forks its workers, and polars hangs in a forked process. Use "
            "`ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))`, under "
            "`if __name__ == '__main__':` in a script, or a ThreadPoolExecutor."
        )


def run_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    executor: Executor | None,
    label: str,
    rows: int = 0,
) -> list[Result]:
    """Give `task(item)` for each item, in order, with a progress bar.

    The task must pickle, and depend on its item alone. Without an executor, tasks of many `rows`
    share this machine's threads.
    """
    with progress_bar(label, len(items)) as bar:
        results = []
        if executor is None:
            for result in thread_map(task, items, rows=rows):
                results.append(result)
                bar.update()
            return results

        most = max(_BATCH_ROWS // (rows + _ITEM_ROWS), _FEWEST)
        size = min(max(-(-len(items) // MAX_PENDING), 1), most)
        futures: list[Future[list[Result]]] = []
        pending: set[Future[list[Result]]] = set()
        try:
            for start in range(0, len(items), size):
                if len(pending) == MAX_PENDING:
                    done, pending = wait(pending, return_when=FIRST_COMPLETED)
                    bar.update(sum(len(future.result()) for future in done))
                futures.append(executor.submit(_run_batch, task, items[start : start + size]))
                pending.add(futures[-1])
            for future in as_completed(pending):
                bar.update(len(future.result()))
        finally:
            for future in pending:
                future.cancel()
        return [result for future in futures for result in future.result()]


def _run_batch(task: Callable[[Item], Result], batch: Sequence[Item]) -> list[Result]:
    return [task(item) for item in batch]
