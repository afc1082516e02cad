import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from paths import DATA

import survacc
from survacc import InputError

COHORT = pl.read_csv(DATA / "cohort.csv")
FOUR = pl.DataFrame(
    {"age": [50, 70, 60, None], "stage": ["II", "I", "III", "I"], "grade": [1, 2, 3, 3]}
)


@pytest.mark.parametrize(
    ("formula", "coefficients", "expected"),
    [
        ("age + grade", [0.1, 1], [6, 9, 9, None]),
        ("age + grade", np.array([0.1, 1]), [6, 9, 9, None]),
        ("age + grade", {"grade": 1, "age": 0.1, "Intercept": -6}, [0, 3, 3, None]),
        ("stage", {"stage[T.III]": 2, "stage[T.I]": -1}, [0, -1, 2, -1]),
        ("stage", {"stage[T.I]": 0, "stage[T.II]": 1, "stage[T.III]": 2}, [1, 0, 2, 0]),
        ("C(grade)", {"C(grade)[T.2]": 1, "C(grade)[T.3]": 5}, [0, 1, 5, 5]),
        ("C(stage, levels=['I', 'II', 'III'])", [1, 2], [1, 0, 2, 0]),
        ("I(stage == 'II') + I(age>55)", {'I(stage=="II")': 1, "I(age>55)": 2}, [1, 2, 2, None]),
        ("np.minimum(grade, 2) + I(grade**2)", [10, 1], [11, 24, 29, 29]),
        (
            "grade:stage",
            {"grade:stage[I]": 1, "grade:stage[II]": 10, "grade:stage[III]": 100},
            [10, 2, 300, 3],
        ),
        ("bs(grade, knots=[2], degree=1, lower_bound=1, upper_bound=3)", [4, 6], [0, 4, 6, 6]),
    ],
)
def test_by_hand(run, formula, coefficients, expected):
    result = run(FOUR, lambda frame: frame.survacc.with_risk_score(formula, coefficients))
    assert result.columns == [*FOUR.columns, "risk"]
    assert result["risk"].to_list() == pytest.approx(expected)


def test_an_enum_gives_the_levels(run):
    df = FOUR.cast({"stage": pl.Enum(["III", "II", "I"])})
    for coefficients, expected in (
        ([1, 2], [1, 2, 0, 2]),
        ({"stage[T.II]": 1, "stage[T.III]": 2}, [1, 0, 2, 0]),
    ):
        scored = run(df, lambda f, c=coefficients: survacc.with_risk_score(f, "stage", c, name="s"))
        assert scored["s"].to_list() == expected


def test_a_fitted_models_table_gives_its_score_uncentred(run):
    formula = "site * x1 + C(grade > 0) + subcohort + C(status, Treatment(1))"
    model = COHORT.survacc.cox(formula, penalty=1)
    scored = run(COHORT, lambda frame: frame.survacc.with_risk_score(formula, model.coefficients))
    centred = scored["risk"] - scored["risk"].mean()
    assert_allclose(centred, COHORT.select(model.risk_score)["risk_score"], atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "coefficients", "message"),
    [
        ("age + grade", [1], r"1 value\(s\).*2 term"),
        ("age + grade", {"age": 1, "grad": 1}, "no value for 'grade'.*no term.*'grad'"),
        ("age", {"age": float("nan")}, "finite numbers"),
        ("age", 1.0, "must be a dict"),
        ("stage", [1, 2], "levels of `stage` are not known"),
        ("stage", {"stage[T.II]": 1}, "2 levels without a coefficient"),
        ("stage", {"stage[T.II]": 1, "stage[T.3]": 2}, "'I', 'III'"),
        ("center(age)", [1], "would learn from these rows"),
        ("cr(age, df=3)", [1, 2, 3], "would learn from these rows"),
        ("I(age - np.mean(age))", [1], "depends on the other rows"),
        ("np.log(grade - 1)", [1], "NaN or infinite"),
        ("grade ~ age", [1], "left side"),
    ],
)
def test_refusals(run, formula, coefficients, message):
    with pytest.raises(InputError, match=message):
        run(FOUR, lambda frame: frame.survacc.with_risk_score(formula, coefficients))


def test_nothing_is_read_before_collect():
    def fail(_):
        raise AssertionError

    lazy = FOUR.lazy().map_batches(fail)
    scored = lazy.survacc.with_risk_score("age + stage", {"age": 1, "stage[T.II]": 1})
    assert scored.collect_schema()["risk"] == pl.Float64


def test_only_a_frame_is_taken():
    with pytest.raises(survacc.InputError, match="pandas or Arrow frame"):
        survacc.with_risk_score([50], "age", [1])


@pytest.mark.parametrize("reference", [0, 1, 2, -1])
@pytest.mark.parametrize(
    "levels",
    [
        pl.Series(["a", "b", "c"]),
        pl.Series(["c", "a", "b"], dtype=pl.Enum(["c", "a", "b"])),
        pl.Series([1, 2, 3]),
        pl.Series([2**62, 2**62 + 1, 2**62 + 2]),
        pl.Series([f"0.1{k:021}" for k in range(3)]).cast(pl.Decimal(30, 22)),
    ],
    ids=lambda levels: str(levels.dtype),
)
def test_a_reference_given_by_number_means_what_it_does_in_a_fit(run, levels, reference):
    frame = COHORT.with_columns(stage=levels.gather(COHORT["id"] % 3))
    formula = f"C(stage, Treatment({reference}))"
    model = frame.survacc.cox(formula)
    scored = run(frame, lambda f: f.survacc.with_risk_score(formula, model.coefficients))
    offset = scored.select(pl.col("risk") - model.risk_score).to_series()
    assert offset.max() - offset.min() < 1e-12


def test_a_stray_level_is_not_taken_for_a_numbered_reference():
    formula = "C(k, Treatment(0))"
    with pytest.raises(InputError, match="holds 9, which has no coefficient"):
        pl.DataFrame({"k": [1, 9]}).survacc.with_risk_score(formula, {f"{formula}[T.1]": 1})


def test_knots_are_not_learnt_from_the_scored_rows():
    formula = "cr(x1, knots=[np.median(x1)], lower_bound=-5, upper_bound=500)"
    with pytest.raises(InputError, match="would learn from these rows"):
        COHORT.survacc.with_risk_score(formula, [1, 2, 3])


@pytest.mark.parametrize("given", [np.array(1.0), [10**400], [1j], [float("nan")]], ids=type)
def test_odd_coefficients_are_refused(given):
    with pytest.raises(InputError, match="`coefficients` must be"):
        COHORT.survacc.with_risk_score("x1", given)
