"""Small cohorts, worked by hand, of the kinds on which survival packages tend to go wrong."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import survacc
from survacc.data.columns import as_bools


def rows(time, event, p):
    return pl.DataFrame({"time": time, "event": event, "p": p}, strict=False)


SIX = rows([2, 3, 5, 7, 8, 10], [1, 0, 1, 1, 0, 0], [0.8, 0.3, 0.4, 0.6, 0.5, 0.1])
TIED_CENSORING = rows([2, 4, 4, 6, 9], [1, 1, 0, 1, 0], [0.9, 0.3, 0.5, 0.2, 0.4])
CUT_AT_FIVE = rows([1, 3, 5, 5], [1, 1, 0, 0], [0.9, 0.4, 0.5, 0.1])
ON_THE_EDGES = rows([6, 12, 12, 18, 18], [1, 1, 0, 0, 1], [0.9, 0.6, 0.2, 0.7, 0.1])
OUR_NAMES = SIX.with_columns(n=1, weight=-1, estimate=None, risk=0).rename({"time": "days (total)"})
AS_SURVIVAL = {"risk": None, "survival": 1 - pl.col("p"), "horizon": 6}

CASES = {
    "risk points up": (SIX, "auc", {"horizon": 6}, 17 / 27),
    "survival points down": (SIX, "auc", AS_SURVIVAL, 17 / 27),
    "survival is scored as 1 - risk": (SIX, "prediction_error", AS_SURVIVAL, 253 / 1200),
    "a tied censoring is a pair, a tied event none": (
        rows([4, 4, 4, 9], [1, 1, 0, 0], [3, 1, 2, 0]),
        "concordance",
        {},
        3 / 4,
    ),
    "tiny scores differ": (rows([1, 2, 3], [1, 1, 1], [3e-12, 2e-12, 1e-12]), "concordance", {}, 1),
    "Uno reads G's left limit": (TIED_CENSORING, "concordance", {"method": "uno"}, 20 / 37),
    "AUC reads G's left limit": (TIED_CENSORING, "auc", {"horizon": 5}, 3 / 4),
    "error reads G's left limit": (TIED_CENSORING, "prediction_error", {"horizon": 5}, 4 / 25),
    "G may end at 0": (
        rows([1, 3, 6, 6], [1, 1, 1, 0], [0.9, 0.2, 0.5, 0.1]),
        "concordance",
        {"method": "uno"},
        5 / 6,
    ),
    "AUC at the end of follow-up": (CUT_AT_FIVE, "auc", {"horizon": 5}, 3 / 4),
    "error at the end of follow-up": (CUT_AT_FIVE, "prediction_error", {"horizon": 5}, 0.63 / 4),
    "AUC on the window's edges": (ON_THE_EDGES, "auc", {"landmark": 6, "horizon": 6}, 2 / 3),
    "error on the window's edges": (
        ON_THE_EDGES,
        "prediction_error",
        {"landmark": 6, "horizon": 6},
        0.175,
    ),
    "no comparable pair": (rows([2, 5, 9], [0, 0, 1], [1, 2, 3]), "concordance", {}, None),
    "time 0 counts": (rows([0, 0, 2, 5], [1, 0, 1, 0], [3, 4, 2, 1]), "concordance", {}, 3 / 4),
    "round-off splits no tie": (
        rows([0.1 + 0.2, 0.3, 1.0], [1, 1, 0], [1, 2, 0]),
        "concordance",
        {},
        1,
    ),
    "more pairs than 32 bits hold": (
        pl.select(time=pl.int_range(100_000), event=True, p=-pl.int_range(100_000)),
        "concordance",
        {},
        1,
    ),
    "Durations": (
        SIX.with_columns(time=pl.duration(days="time")),
        "auc",
        {"horizon": timedelta(days=6)},
        17 / 27,
    ),
    "columns named like ours": (OUR_NAMES, "auc", {"time": "days (total)", "horizon": 6}, 17 / 27),
}


@pytest.mark.parametrize("name", CASES)
def test_gives_the_value_worked_by_hand(name, run):
    df, verb, keywords, expected = CASES[name]
    result = run(df, lambda frame: getattr(frame.survacc, verb)(**{"risk": "p"} | keywords))
    assert result["estimate"].to_list() == pytest.approx([expected])


def test_undefined_horizons_keep_their_place_and_spare_the_others(run):
    result = run(SIX, lambda frame: frame.survacc.auc(risk="p", horizon=[12, 5.5, 1]))
    assert result["horizon"].to_list() == [12, 5.5, 1]
    assert result["estimate"].to_list() == pytest.approx([None, 17 / 27, None])
    assert result["note"].is_null().to_list() == [False, True, False]


def test_plain_number_is_no_horizon_for_a_duration(run):
    with pytest.raises(survacc.InputError, match="horizon"):
        run(CASES["Durations"][0], lambda frame: frame.survacc.auc(risk="p", horizon=6))


@pytest.mark.parametrize("codes", [{0: 1, 1: 2}, {0: "alive", 1: "dead"}], ids=["1/2", "text"])
def test_ambiguous_status_is_refused(codes, run):
    df = SIX.with_columns(outcome=pl.col("event").replace_strict(codes))
    with pytest.raises(survacc.InputError, match="outcome"):
        run(df, lambda frame: frame.survacc.concordance(risk="p", event="outcome"))


@pytest.mark.parametrize("missing", [None, float("nan")])
def test_lazy_query_names_a_missing_prediction_once_it_runs(missing):
    df = rows([1, 2, 3], [1, 1, 0], [0.9, missing, 0.1]).rename({"p": "my_score"})
    query = df.lazy().survacc.concordance(risk="my_score")
    assert "estimate" in query.collect_schema()
    with pytest.raises(survacc.InputError, match="my_score"):
        query.collect()


@pytest.mark.parametrize("rows", [slice(0), slice(1), slice(3, 4), slice(5, 300)])
def test_booleans_are_unpacked_from_any_offset_and_chunks(rows):
    flags = np.random.default_rng(0).random(400) < 0.5
    series = pl.concat([pl.Series(flags[:77]), pl.Series(flags[77:])], rechunk=False)
    assert as_bools(series[rows]).tolist() == flags[rows].tolist()
