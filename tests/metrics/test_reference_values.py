"""Values that R packages gave on the simulated data in tests/data.

Each case holds a call, the columns that it must give, and their source. Tolerances are absolute,
but relative on standard errors.
"""

import json

import polars as pl
import pytest
from paths import DATA

import survacc

CASES = json.loads((DATA / "reference_values.json").read_text())


def true_curve(score):
    return survacc.simulate.weibull_survival(pl.col(score).cast(pl.Float64))


@pytest.mark.parametrize("case", CASES, ids=[f"{c['topic']}: {c['name']}" for c in CASES])
def test_matches_r(case, run):
    def query(frame):
        result = eval(case["call"], {"df": frame, "pl": pl, "weibull": true_curve})
        # A fit collects, whatever it is given.
        return result.lazy() if isinstance(frame, pl.LazyFrame) else result

    result = run(pl.read_csv(DATA / f"{case['data']}.csv", infer_schema_length=None), query)
    for name, expected in case["expect"].items():
        allowed = case["tolerance"].get(name, 1e-6)
        tolerance = {"rel": allowed} if name.endswith("std_error") else {"abs": allowed}
        assert result[name].to_list() == pytest.approx(expected, **tolerance), name
