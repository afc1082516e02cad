"""`pairs` and `auc_components`: the AUC taken apart."""

import os
import subprocess
import sys
from datetime import timedelta
from importlib import import_module
from unittest.mock import patch

import oracle
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from strategies import SURVIVAL, Call, random_cohort, window_calls

import survacc

VERB = import_module("survacc.api.pair_listing")
# By the horizon 4: a case, two censored inside, and a control.
FOUR = pl.DataFrame(
    {
        "name": ["case", "early", "late", "control"],
        "time": [1, 2, 3, 5],
        "event": [1, 0, 0, 0],
        "p": [3, 1, 4, 3],
        "q": [None, 0.25, 0.5, None],
    }
)
BY_HAND = {"risk": "p", "horizon": 4, "survival_after_censoring": "q"}
COHORT = random_cohort(1, 60)
MODEL_CALLS = window_calls(method="model", integrated=False) | window_calls(
    method="imputed", integrated=False
)
RIGHT = (pl.col("pair_weight") * pl.col("concordant")).sum()


def as_verb(call, verb):
    return Call(verb, call.frame, call.options)


def test_pairs_by_hand(run):
    result = run(FOUR, lambda f: f.survacc.pairs(**BY_HAND, method="model", id="name"))
    assert result.columns[:3] == ["prediction", "landmark", "horizon"]
    assert result.select("case", "control", "kind", "pair_weight", "concordant").rows() == [
        ("case", "early", 3, 0.25, 1.0),
        ("case", "late", 3, 0.5, 0.0),
        ("case", "control", 1, 1.0, 0.5),
        ("early", "late", 4, 0.75 * 0.5, 0.0),
        ("early", "control", 2, 0.75, 0.0),
        ("late", "control", 2, 0.5, 1.0),
    ]


def test_components_by_hand(run):
    result = run(FOUR, lambda f: f.survacc.auc_components(**BY_HAND))
    assert result.columns == [
        *("prediction", "kind", "horizon", "method"),
        *("landmark", "n_pairs", "pair_weight", "auc", "contribution", "note"),
    ]
    assert result.select("kind", "n_pairs").rows() == [(1, 1), (2, 2), (3, 2), (4, 1)]
    assert result["pair_weight"].to_list() == [1, 1.25, 0.75, 0.375]
    assert result["auc"].to_list() == pytest.approx([1 / 2, 2 / 5, 1 / 3, 0])
    assert result["contribution"].to_list() == pytest.approx([4 / 27, 4 / 27, 2 / 27, 0])


@given(window_calls(integrated=False), st.sampled_from([7, 1000]))
def test_pairs_equal_the_oracles_however_they_are_batched(call, batch):
    window = oracle.Window(call.frame.to_dicts(), **call.oracle_keywords)
    expected = [
        (i.row.get("id", i.number), j.row.get("id", j.number), kind, credit, weight)
        for i, j, kind, weight, credit in (window.pairs() if window.auc() is not None else ())
    ]
    with patch.object(VERB, "BATCH", batch):
        result = as_verb(call, "pairs").result()
    found = result.select("case", "control", "kind", "concordant", "pair_weight").rows()
    assert len(found) == len(expected)
    for one, other in zip(sorted(found), sorted(expected), strict=True):
        assert one == pytest.approx(other, abs=1e-11)


@given(window_calls(integrated=False))
def test_aggregating_pairs_gives_the_auc(run, call):
    call = call.but(**{call.side: {"a": call.options[call.side], "b": call.rival}}, by="site")
    keys = ["site", "prediction", "landmark", "horizon"]

    def aggregate(frame):
        grouped = as_verb(call, "pairs").result(frame).group_by(keys)
        return grouped.agg(estimate=RIGHT / pl.col("pair_weight").sum()).sort(keys)

    expected = call.result().select(*keys, "estimate").drop_nulls("estimate")
    assert_frame_equal(run(call.frame, aggregate), expected, abs_tol=1e-12)


@given(MODEL_CALLS)
def test_components_add_up_to_the_auc_and_are_the_pairs_by_kind(run, call):
    call = call.but(by="site")
    parts = run(call.frame, as_verb(call, "auc_components").result)
    listed = as_verb(call, "pairs").result()
    for whole in call.result().iter_rows(named=True):
        four = parts.filter(site=whole["site"])
        assert four["kind"].to_list() == [1, 2, 3, 4]
        if whole["estimate"] is None:
            assert four.select("n_pairs", "pair_weight", "auc", "contribution", "note").rows() == (
                [(None, None, None, None, whole["note"])] * 4
            )
            continue
        assert four["contribution"].sum() == pytest.approx(whole["estimate"], abs=1e-12)
        for part in four.iter_rows(named=True):
            own = listed.filter(site=whole["site"], kind=part["kind"])
            weight = own["pair_weight"].sum()
            assert (part["n_pairs"], part["pair_weight"]) == pytest.approx((own.height, weight))
            share = own.select(RIGHT).item() / weight if weight else None
            assert part["auc"] == pytest.approx(share, abs=1e-11)
            assert ("no pair of this kind" in (part["note"] or "")) == (share is None)


@pytest.mark.parametrize("verb", [survacc.pairs, survacc.auc_components])
def test_several_windows_and_stacked_landmarks_equal_separate_calls(run, verb):
    options = {"survival": SURVIVAL.lazy, "method": "model"}
    separate = pl.concat(
        verb(COHORT, landmark=start, horizon=length, **options)
        for start in (1, 2)
        for length in (4, 3)
    )
    together = run(COHORT, lambda f: verb(f, landmark=[1, 2], horizon=[4, 3], **options))
    assert_frame_equal(together, separate)
    indexed = COHORT.with_columns(index=pl.row_index().cast(pl.UInt32))
    stacked = pl.concat(indexed.with_columns(start=start) for start in (2, 1))
    result = run(stacked, lambda f: verb(f, landmark="start", horizon=4, id="index", **options))
    assert_frame_equal(result, separate.filter(horizon=4))


@pytest.mark.parametrize(
    "step",
    [
        lambda f: f.select("concordant", "case"),
        lambda f: f.filter(pl.col("kind") == 3).select("case"),
        lambda f: f.head(130),
        lambda f: f.head(0),
        lambda f: f.slice(90, 200),
        lambda f: f.tail(3),
        lambda f: f.head(300).filter(pl.col("kind") == 1),
        lambda f: f.filter(pl.col("kind") == 2).head(20),
        lambda f: f.filter(pl.col("pair_weight") > pl.col("pair_weight").mean()),
        lambda f: f.select(pl.len()),
        lambda f: f.with_row_index().select("index"),
        lambda f: f.with_columns(one=1).select("one"),
        lambda f: f.filter(pl.col("kind") == 2).with_row_index().select("index"),
        lambda f: pl.concat([f, f]),
    ],
)
def test_steps_that_polars_pushes_into_the_stream(run, step):
    def query(frame):
        return frame.survacc.pairs(survival=SURVIVAL.lazy, horizon=[4, 5], method="imputed")

    with patch.object(VERB, "BATCH", 100):
        assert_frame_equal(run(COHORT, lambda f: step(query(f))), step(query(COHORT)))


def test_a_lazy_query_reads_late_and_only_what_it_needs(run):
    read = []

    def spy(name):
        return pl.col(name).map_batches(lambda s: read.append(name) or s, pl.Float64)

    query = COHORT.lazy().with_columns(spy("p"), spy("q")).survacc.pairs(risk="p", horizon=4)
    assert query.collect_schema()["case"] == pl.UInt32
    assert read == []
    assert query.collect().height > 0
    assert set(read) == {"p"}
    with pytest.raises(survacc.InputError, match=r"'q' .*null"):
        run(FOUR, lambda f: f.survacc.pairs(risk="q", horizon=4))


def test_durations_odd_names_and_empty_frames(run):
    frame = FOUR.with_columns(pl.duration(days="time").alias("time"), pl.lit(7).alias("^a$"))
    options = {"risk": "p", "horizon": timedelta(days=4), "by": "^a$"}
    result = run(frame, lambda f: f.survacc.pairs(**options))
    assert result.rows() == [(7, "p", None, timedelta(days=4), 0, 3, 1, 3.0, 0.5)]
    assert run(frame.clear(), lambda f: f.survacc.pairs(**options)).schema == result.schema
    with pytest.raises(survacc.InputError, match="alias"):
        FOUR.survacc.pairs(risk="p", horizon=4, by=pl.col("name").alias("kind"))


def test_too_many_pairs_for_a_dataframe_are_counted_but_not_built():
    frame = pl.select(time=pl.int_range(200_000), event=True, q=0.5)
    options = {"risk": -pl.col("time"), "horizon": 99_999.5}
    with pytest.raises(survacc.InputError, match=r"10,000,000,000 pairs.*sink_parquet"):
        frame.survacc.pairs(**options)
    assert frame.lazy().survacc.pairs(**options).head(2).collect()["concordant"].sum() == 2
    parts = frame.survacc.auc_components(**options, survival_after_censoring="q")
    assert parts["n_pairs"].to_list() == [10**10, 0, 0, 0]


SINK = """
import resource, sys, polars as pl, survacc
for n in (2_000, 8_000):
    frame = pl.select(time=pl.int_range(n), event=True).lazy()
    frame.survacc.pairs(risk="time", horizon=n / 2 - 0.5).sink_parquet(sys.argv[1])
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory in Linux's unit")
def test_a_sink_holds_only_a_few_batches(tmp_path):
    path = tmp_path / "pairs.parquet"
    command = [sys.executable, "-c", SINK, path]
    environment = os.environ | {"POLARS_MAX_THREADS": "2"}
    done = subprocess.run(command, capture_output=True, check=True, env=environment)
    few, many = map(int, done.stdout.split())
    assert pl.scan_parquet(path).select(pl.len()).collect().item() == 16_000_000
    # All at once, the pairs would take 900 MB.
    assert many - few < 200_000
