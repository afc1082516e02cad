"""Replicates and folds give the same bits wherever they run."""

import multiprocessing
import os
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import polars as pl
import pytest
from clusters import local_client
from polars.testing import assert_frame_equal

from survacc import InputError
from survacc.inference.executors import MAX_PENDING, run_tasks
from survacc.numerics.threads import MIN_ROWS
from survacc.simulate import weibull_cohort, weibull_survival

COHORT = weibull_cohort(300, censoring="uniform").with_columns(
    id=pl.row_index() // 2, site=pl.row_index() % 3
)
CURVES = {"true": weibull_survival(), "poor": weibull_survival("x1")}
QUERIES = {
    "concordance": lambda frame, executor: frame.survacc.concordance(
        risk=["score", "x1"], reference="x1", id="id", bootstrap=70, seed=4, executor=executor
    ),
    "auc": lambda frame, executor: frame.survacc.auc(
        survival=CURVES,
        method="model",
        horizon=[0.3, 0.5],
        by="site",
        bootstrap=33,
        executor=executor,
    ),
    "cross_predict": lambda frame, executor: frame.survacc.cross_predict(
        {"small": "x1", "full": "x1 + center(x2) + C(site)"}, horizon=0.4, executor=executor
    ),
    "validate": lambda frame, executor: frame.survacc.validate(
        ["x1", "x1 + C(site)"], horizon=0.4, repeats=2, reference="x1", executor=executor
    ),
    "validate by the bootstrap": lambda frame, executor: frame.survacc.validate(
        "x1", horizon=0.4, method="bootstrap", resamples=5, censoring="~ x2", executor=executor
    ),
}


@pytest.fixture(scope="module")
def client():
    with local_client() as client:
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        pool = request.getfixturevalue("client").get_executor()
    elif request.param == "processes":
        pool = ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))
    else:
        pool = ThreadPoolExecutor(3)
    with pool:
        yield pool


@pytest.mark.parametrize("name", QUERIES)
def test_the_same_bits_as_the_serial_run(executor, name):
    # Under the `run` fixture, pytest would start the cluster anew for each engine.
    serial, lazy = QUERIES[name](COHORT, None), QUERIES[name](COHORT.lazy(), executor)
    assert_frame_equal(QUERIES[name](COHORT, executor), serial, check_exact=True)
    for engine in ("in-memory", "streaming"):
        assert_frame_equal(lazy.collect(engine=engine), serial, check_exact=True)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="cannot fork")
@pytest.mark.parametrize("name", QUERIES)
def test_a_forking_pool_is_refused_before_any_work(name):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        for frame in (COHORT, COHORT.lazy()):
            with pytest.raises(InputError, match=r"forks.*get_context\('spawn'\)"):
                QUERIES[name](frame, pool)


def die_once(flag, function, *arguments):
    """End this worker's process, unless another has gone before it."""
    try:
        flag.touch(exist_ok=False)
    except FileExistsError:
        return function(*arguments)
    os._exit(1)


class Unlucky(Executor):
    """The worker that takes the fourth batch dies holding it."""

    def __init__(self, executor, flag):
        self.executor, self.flag, self.batches = executor, flag, 0

    def submit(self, function, /, *arguments):
        self.batches += 1
        if self.batches == 4:
            return self.executor.submit(die_once, self.flag, function, *arguments)
        return self.executor.submit(function, *arguments)


@pytest.mark.parametrize("name", ["concordance", "cross_predict"])
def test_a_lost_worker_changes_nothing(client, tmp_path, name):
    with client.get_executor() as executor:
        found = QUERIES[name](COHORT, Unlucky(executor, tmp_path / "died"))
    assert (tmp_path / "died").exists()
    assert_frame_equal(found, QUERIES[name](COHORT, None), check_exact=True)


class Inline(Executor):
    """Runs each batch at once, and counts them."""

    batches = 0

    def submit(self, function, /, *arguments):
        self.batches += 1
        future = Future()
        future.set_result(function(*arguments))
        return future


def test_the_cohort_travels_per_batch():
    few, many = Inline(), Inline()
    COHORT.survacc.concordance(risk="score", bootstrap=64, executor=few)
    COHORT.survacc.concordance(risk="score", bootstrap=640, executor=many)
    assert few.batches == many.batches == MAX_PENDING


def test_the_machines_own_threads_give_the_same_bits():
    frame = weibull_cohort(MIN_ROWS + 1)
    options = {"risk": ["score", "x1"], "horizon": [0.3, 0.6], "bootstrap": 6}
    assert frame.survacc.auc(**options).equals(frame.survacc.auc(**options, executor=Inline()))


def test_long_work_is_cut_into_more_batches_and_keeps_its_order():
    with ThreadPoolExecutor(3) as pool:
        found = run_tasks(str, range(1000), executor=pool, label="", rows=10**7)
    assert found == [*map(str, range(1000))]


@pytest.mark.parametrize("own_threads", [True, False])
def test_an_interrupt_leaves_the_remaining_work_undone(own_threads):
    started = []

    def task(item):
        started.append(item)
        if item == 0:
            raise KeyboardInterrupt

    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        run_tasks(
            task, range(100_000), executor=None if own_threads else pool, label="", rows=10**7
        )
    assert len(started) <= 8 * MAX_PENDING + pl.thread_pool_size()
