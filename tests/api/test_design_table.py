"""Each cell of the table in docs/designs.md equals an oracle, or is refused with its reason."""

import inspect
import pickle
import re
from typing import get_args

import polars as pl
import pytest
from design_checks import METHOD_KEYWORDS, call, check, keywords_of
from design_table import DESIGNS, PAGE, ROWS, TABLE, study_for
from studies import KEYWORDS, Study

import survacc
from survacc import InputError

# By the number of a reason, words that both the page and the error use.
REASONS = {
    "1": "over strata",
    "2": "model-based weights",
    "3": "incidence|uses no censoring weights",
    "4": "each member's curve",
    "5": "competing event",
    "6": "along one survival curve",
    "7": "as long as they were followed",
    "8": "filter to those at risk",
    "9": "no standard error",
    "10": "free of every cause",
    "11": "one model",
    "12": "stack the rows",
    "13": "whole cohort",
    "14": "one fit serves every landmark",
    "15": "no bearing",
    "16": "estimates",
    "17": "`at`|final outcome",
    "18": "everyone from time 0",
    "19": "one kind of event",
}
CELLS = [(*row, design) for row in TABLE for design in DESIGNS]
SCALARS = [row for row in TABLE if row[0] in ("auc", "concordance", "prediction_error")]


def test_the_table_has_every_verb_and_method_once():
    expected = []
    for verb, function in inspect.getmembers(survacc, inspect.isfunction):
        if verb in ("load", "metric", "scorer") or verb not in survacc.__all__:
            continue
        choice = function.__annotations__.get(METHOD_KEYWORDS.get(verb, "method"))
        expected += [(verb, method) for method in get_args(choice) or [""]]
    assert sorted(row for row, _ in ROWS) == sorted(expected)
    assert list(KEYWORDS) == DESIGNS


def test_the_page_gives_each_reason():
    given = dict(re.findall(r"^(\d+)\. (.*)", PAGE, re.M))
    used = {cell for cells in TABLE.values() for cell in cells.values() if cell.isdigit()}
    assert set(given) == set(REASONS) == used
    assert [n for n, words in REASONS.items() if not re.search(words, given[n], re.I)] == []


@pytest.mark.parametrize(("verb", "method", "design"), CELLS)
def test_cell(verb, method, design):
    cell = TABLE[verb, method][design]
    if cell != "yes":
        words = REASONS.get(cell, "`landmark`" if cell == "yes*" else f"{cell.strip('`')}|bearing")
        with pytest.raises(InputError, match=f"(?i){words}"):
            call(verb, method, Study(frozenset([design])))
    if not cell.isdigit():
        study = study_for(TABLE[verb, method], [design])
        assert check(verb, method, study, errors=design in ("weight", "cluster", "start-stop"))


@pytest.mark.parametrize(("verb", "method"), SCALARS)
def test_metrics_on_an_expression_follow_their_rows(verb, method):
    for design, cell in TABLE[verb, method].items():
        study, words = study_for(TABLE[verb, method], [design]), REASONS.get(cell)
        metric, keywords = getattr(pl.col("time").survacc, verb), keywords_of(verb, method, study)
        if design in ("by", "stacked") or words:
            with pytest.raises(InputError, match=f"(?i){words or 'gives one number'}"):
                metric(**keywords)
        else:
            expected = call(verb, method, study)["estimate"].item()
            assert study.frame.select(metric(**keywords)).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keyword", "message"),
    [
        ("weights", "`auc` takes no `weights`. Did you mean `weight`?"),
        ("horizons", "Did you mean `horizon`?"),
        ("cluster", "Did you mean `id`?"),
        ("stratum", "Did you mean `strata`?"),
        ("colour", "Its keywords are `risk`, `survival`, `horizon`,"),
    ],
)
def test_a_misspelt_keyword(keyword, message):
    for metric in (pl.LazyFrame().survacc.auc, pl.col("time").survacc.auc):
        with pytest.raises(InputError, match=re.escape(message)):
            metric(risk="p", **{keyword: 1})


def test_verbs_keep_their_signatures_and_pickle():
    assert list(inspect.signature(survacc.at_risk).parameters) == ["time", "t", "entry"]
    assert pickle.loads(pickle.dumps(survacc.auc)) is survacc.auc
