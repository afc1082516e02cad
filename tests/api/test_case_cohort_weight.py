import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import survacc
from survacc import case_cohort_weight

STUDY = pl.DataFrame(
    {
        "event": [1, 1, 0, 0, 0, 0, 0, 1],
        "status": [1, 2, 0, 0, 0, 0, 0, 2],
        "drawn": [0, 1, 1, 0, 0, 1, 0, 0],
        "site": list("aaaaabbb"),
    }
)
SAMPLED = STUDY.filter((pl.col("event") == 1) | (pl.col("drawn") == 1))
BY_SITE = pl.col("site").replace_strict({"a": 0.25, "b": 0.5})


@pytest.mark.parametrize(
    ("df", "weight", "expected"),
    [
        (STUDY, case_cohort_weight("drawn"), [1, 1, 2.5, 0, 0, 2.5, 0, 1]),
        (STUDY, case_cohort_weight("drawn").over("site"), [1, 1, 3, 0, 0, 2, 0, 1]),
        (STUDY, case_cohort_weight("drawn", fraction=0.25), [1, 1, 4, 0, 0, 4, 0, 1]),
        (SAMPLED, case_cohort_weight("drawn", fraction=BY_SITE), [1, 1, 4, 2, 1]),
        (STUDY, case_cohort_weight(pl.col("drawn") >= 0), [1] * 8),
        (
            STUDY,
            case_cohort_weight("drawn", event="status", cause=1),
            [1, 7 / 3, 7 / 3, 0, 0, 7 / 3, 0, 0],
        ),
        (STUDY.clear(), case_cohort_weight("drawn"), []),
    ],
)
def test_by_hand(run, df, weight, expected):
    assert run(df, lambda f: f.select(weight)).to_series().to_list() == pytest.approx(expected)


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from("ab"), st.integers(1, 3))))
def test_each_stratum_is_restored_whatever_the_rows_per_subject(subjects):
    subjects += [(False, drawn, site, 1) for drawn in (False, True) for site in "ab"]
    rows = [
        (id, case and k == count - 1, drawn, site, case)
        for id, (case, drawn, site, count) in enumerate(subjects)
        for k in range(count)
    ]
    df = pl.DataFrame(rows, ["id", "event", "drawn", "site", "case"], orient="row")
    df = df.with_columns(w=case_cohort_weight("drawn", id="id").over("site"))
    each = df.drop("event").unique()
    assert each.height == len(subjects)
    assert set(each.filter("case")["w"]) <= {1}
    assert set(each.filter(case=False, drawn=False)["w"]) == {0}
    for _, stratum in each.group_by("site"):
        assert stratum["w"].sum() == pytest.approx(stratum.height)


@pytest.mark.parametrize("fraction", [None, 0.2])
def test_weighted_survival_is_unbiased_and_covered(fraction):
    rng, n, studies = np.random.default_rng(2), 1000, 400
    event = rng.exponential(8, n * studies)
    df = pl.DataFrame({"time": event.clip(max=1), "event": event < 1}).with_columns(
        study=pl.row_index() // n, drawn=rng.random(n * studies) < 0.2
    )
    weight = case_cohort_weight("drawn", fraction=fraction).over("study")
    table, truth = df.survacc.risk_sets(at=1, weight=weight, by="study"), np.exp(-1 / 8)
    assert table["survival"].mean() == pytest.approx(truth, abs=0.002)
    covered = ((table["conf_low"] < truth) & (table["conf_high"] > truth)).sum()
    assert binomtest(covered, studies, 0.95, alternative="less").pvalue > 0.01


@pytest.mark.parametrize(
    ("df", "options", "message"),
    [
        (SAMPLED, {}, "only the sampled rows.*`fraction=`"),
        (STUDY.with_columns(drawn="event"), {}, "nobody stands for 5"),
        (STUDY.with_columns(pl.col("drawn").shift()), {}, "'drawn'.*null"),
        (STUDY, {"event": "status"}, "'status'.*`cause=`.*> 0"),
        (STUDY, {"event": "status", "cause": 0}, "`cause`"),
        (STUDY, {"fraction": 20}, "`fraction`"),
        (STUDY, {"fraction": "event"}, "`fraction`.*in 2 rows"),
        (STUDY, {"id": "site"}, "varies within a subject"),
    ],
)
def test_refusals(run, df, options, message):
    with pytest.raises(survacc.InputError, match=message):
        run(df, lambda f: f.select(case_cohort_weight("drawn", **options)))
