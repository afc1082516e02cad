"""The recipes of docs/large-data.md, and the benchmark that runs one of them at scale."""

import runpy
from contextlib import chdir
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from clusters import local_client
from pages import run_page
from paths import ROOT
from polars.testing import assert_frame_equal
from scipy.special import expit, logit

import survacc

BENCHMARK = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "billion.py")))
SCORED = {"risk": "risk", "horizon": 365}
# Risks at and near both ends, and missing values, which must reach survacc's checks.
ODD = pl.DataFrame(
    {
        "time": [400, 400, 400, 3, 3, None, 5],
        "event": [False, False, False, True, True, True, True],
        "risk": [0, 1e-12, 0.9999, 1, 1, 0.5, None],
    },
    schema_overrides={"time": pl.Int16},
    strict=False,
)
needs_pyarrow = pytest.mark.skipif(not find_spec("pyarrow"), reason="needs the `dask` extra")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("page")):
        return SimpleNamespace(**run_page(ROOT / "docs" / "large-data.md"))


@pytest.fixture(scope="module")
def cluster():
    with local_client() as client, client.as_current():
        yield client
        assert client.cluster.scheduler.n_tasks > 0  # and not on Dask's local threads


@pytest.fixture(params=["polars", "duckdb", pytest.param("dask", marks=needs_pyarrow)])
def tally_with(request, page):
    if request.param == "dask":
        request.getfixturevalue("cluster")
    return getattr(page, f"tally_with_{request.param}")


def in_files(frame, folder):
    for k, part in enumerate(frame.iter_slices(-(-len(frame) // 3))):
        part.write_parquet(folder / f"{k}.parquet")
    return str(folder / "*.parquet")


def rounded(frame):
    return frame.with_columns(risk=expit(logit(frame["risk"].to_numpy().astype(float)).round(2)))


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_tally_scores_as_its_rounded_rows_do(tally_with, tmp_path, dtype):
    cohort = pl.concat([BENCHMARK.cohort(3000, seed=0)] * 2 + [ODD.drop_nulls()])
    cohort = cohort.cast({"risk": dtype})
    tally = tally_with(in_files(cohort, tmp_path))
    assert len(tally) == rounded(cohort).n_unique() < 3010
    found = survacc.evaluate(tally, count="subjects", **SCORED)
    assert_frame_equal(found, rounded(cohort).survacc.evaluate(**SCORED), rel_tol=1e-8)


def test_a_tally_loses_no_row(tally_with, tmp_path):
    tally = tally_with(in_files(ODD, tmp_path))
    assert tally["subjects"].sum() == len(ODD)
    with pytest.raises(survacc.InputError, match="null"):
        survacc.auc(tally, count="subjects", **SCORED)


@needs_pyarrow
@pytest.mark.parametrize("sites", [["north"], ["north", "south", "east", "west", "centre"]])
def test_dask_workers_score_whole_groups(page, cluster, tmp_path, sites):
    cohort = BENCHMARK.cohort(2000, seed=0).with_columns(site=np.resize(sites, 2000))
    found = page.evaluate_sites(in_files(cohort, tmp_path))
    assert_frame_equal(found, cohort.survacc.evaluate(by="site", **SCORED), rel_tol=1e-9)


def test_a_cluster_draws_the_same_resamples(page, cluster):
    assert_frame_equal(page.bootstrap_on_dask(page.cohort, cluster), page.spread, check_exact=True)


def test_the_benchmark_adds_up_its_batches(page, tmp_path, monkeypatch):
    monkeypatch.setitem(BENCHMARK.tallied.__globals__, "PART_ROWS", 7000)
    BENCHMARK.write(tmp_path, 20_000)
    files = tmp_path / "*.parquet"
    found = BENCHMARK.tallied(pl.scan_parquet(files))
    assert found["subjects"].sum() == 20_000
    assert_frame_equal(found, page.tally_with_polars(files), check_row_order=False)


def test_near_1_only_the_log_odds_can_be_rounded():
    cohort = pl.concat([BENCHMARK.cohort(20_000, 0, *BENCHMARK.RISKS["Near 1"]), ODD[2]])
    exact = BENCHMARK.scores(cohort)
    log_odds, figures = (
        BENCHMARK.scores(BENCHMARK.tallied(cohort, rounding), count="subjects")
        for rounding in BENCHMARK.ROUNDINGS.values()
    )
    assert ((log_odds["estimate"] - exact["estimate"]).abs() < exact["std_error"] / 20).all(
        ignore_nulls=False
    )
    assert figures.filter(metric="slope")["estimate"].item() is None
    assert figures.filter(metric="log_loss")["estimate"].item() == np.inf
