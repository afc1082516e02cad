"""Text ids and groups give what their ranks would, though they are numbered by hashing."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import survacc

NAMES = ["", "a", "B", "a ", "é", "ab", "a long name that is not stored inline", "10", "9"]


@pytest.fixture(params=["hashes", "hashes that collide"])
def frame(request, monkeypatch):
    if request.param == "hashes that collide":
        monkeypatch.setattr(pl.Series, "hash", lambda series: series.is_null().cast(pl.UInt64))
    rng = np.random.default_rng(0)
    return survacc.simulate.weibull_cohort(400).with_columns(
        site=pl.Series([None, *NAMES]).gather(rng.integers(10, size=400)),
        id=pl.Series(rng.integers(150, size=400)).cast(pl.String),
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_groups_come_in_the_order_of_their_text(frame, dtype):
    found = frame.cast({"site": dtype}).survacc.concordance(risk="score", by="site")
    ranks = pl.col("site").rank("dense")
    assert found["site"].to_list() == [None, *sorted(NAMES)]
    assert_frame_equal(
        found.drop("site"), frame.survacc.concordance(risk="score", by=ranks).drop("site")
    )


@pytest.mark.parametrize("bootstrap", [None, 20])
@pytest.mark.parametrize(
    "ids", [pl.col("id"), pl.col("id").cast(pl.Categorical), pl.col("id").rank("dense") * 10**12]
)
def test_the_form_of_an_id_changes_neither_clusters_nor_resamples(frame, ids, bootstrap):
    options = {"risk": "score", "bootstrap": bootstrap}
    expected = frame.survacc.concordance(id=pl.col("id").rank("dense"), **options)
    found = frame.survacc.concordance(id=ids, **options)
    assert_frame_equal(found, expected, rel_tol=1e-12, abs_tol=0)
    assert found["std_error"].item() != frame.survacc.concordance(**options)["std_error"].item()
