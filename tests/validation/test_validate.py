import json
from fractions import Fraction

import numpy as np
import oracle
import polars as pl
import pytest
import refit_oracle
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from paths import DATA
from polars.testing import assert_frame_equal
from strategies import random_cohort

from survacc import FitError, InputError

COHORT = pl.read_csv(DATA / "cohort.csv")
TIED = COHORT.drop("id", "time").rename({"week": "time"})
METHODS = {
    "cross_validation": {"repeats": 2},
    "bootstrap": {"method": "bootstrap", "resamples": 4},
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def shifted(train, test):
    """It ranks as `p` does, on a level that differs from fit to fit."""
    return test["p"] ** (1 + train["other"].mean() ** 2)


def by_rank(train, test):
    """It depends on the order of its training rows, as a forest with a seed does."""
    return (test["x1"] + train["x1"][0] * test["x2"]).rank() / (len(test) + 1)


def test_by_hand(run):
    """Fold a ranks 1 of its 2 pairs right, and fold b all 3, though its risks are all lower."""
    df = pl.DataFrame(
        {
            "time": [1, 5, 5, 2, 5, 5, 5],
            "event": [1, 0, 0, 1, 0, 0, 0],
            "x": [4, 3, 5, 2, 1, 1, 0],
            "half": list("aaabbbb"),
        }
    )

    def learner(train, test):
        return test["x"] / (len(train) + 3)

    result = run(df, lambda f: f.survacc.validate(learner, folds="half", horizon=4))
    brier = (Fraction(9 + 9 + 25, 49) + Fraction(16 + 1 + 1, 36)) / 7
    expected = [4 / 5, 4 / 5, 4 / 5, brier, 1 - brier * 49 / 10, 2 / (12 / 7 + 4 / 6)]
    assert_allclose(result["estimate"][:6], np.array(expected, float))
    assert_allclose(result["apparent"][2:4], [7 / 10, (36 + 9 + 25 + 64 + 1 + 1) / 700])
    assert_allclose(result["optimism"][2], 7 / 10 - 4 / 5)


@pytest.mark.parametrize("method", METHODS)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.booleans())
def test_estimates_equal_the_oracle(method, seed, weight, id, cause):
    events = (0, 1, 1, 2) if cause else (0, 1, 1)
    df = random_cohort(seed, 18, events=events, weight=weight, id=id)
    df, spy = df.with_columns(row=pl.row_index()), refit_oracle.Spy(shifted)
    design = {name: name for name in ("weight", "id") if name in df}
    options = {"cause": 1} if cause else {}
    counts = METHODS[method] | ({} if method == "bootstrap" else {"folds": 2})
    result = df.survacc.validate(spy, horizon=3, seed=seed, **counts, **design, **options)
    expected = getattr(refit_oracle, method)(df.to_dicts(), spy.fits, 3, **options)
    assert result["estimate"][:5].to_list() == pytest.approx(expected, abs=1e-9)


def test_the_variance_of_cross_validation_by_its_definition(run):
    df = random_cohort(4, 24, weight=True, id=True).with_columns(row=pl.row_index())
    spies = {"a": refit_oracle.Spy(shifted), "b": refit_oracle.Spy(lambda _, test: test["p"] ** 3)}
    options = {"horizon": 3, "folds": 3, "repeats": 2, "weight": "weight", "id": "id"}
    result = run(df, lambda f: f.survacc.validate(spies, reference="b", **options))

    def each_repeat(rows, name, m):
        repeats = refit_oracle.repeats(rows, spies[name].fits)
        return np.array([refit_oracle.metrics(each, 3)[m] for each in repeats])

    for column, m in [("std_error", 1), ("std_error", 2), ("difference_std_error", 3)]:

        def values(rows, m=m):
            return each_repeat(rows, "a", m) - (each_repeat(rows, "b", m) if m == 3 else 0)

        rows = df.to_dicts()
        kept = refit_oracle.repeats(rows, spies["a"].fits)[0]
        usual = oracle.standard_error(lambda rows, f=values: f(rows).mean(), kept) ** 2
        between = values(rows).var(ddof=1)
        expected = usual * (1 + 1 / 4) + between * ((3 - 1) / 2 + 1 / 2)
        assert result[column][m] ** 2 == pytest.approx(expected)


def test_the_variance_of_the_bootstrap_by_its_definition(run):
    df, spy = random_cohort(5, 30).with_columns(row=pl.row_index()), refit_oracle.Spy(shifted)
    result = run(df, lambda f: f.survacc.validate(spy, horizon=3, method="bootstrap", resamples=5))
    whole, *fits = spy.fits
    each = [refit_oracle.bootstrap(df.to_dicts(), [whole, fit], 3)[4] for fit in fits]
    expected = np.var(each, ddof=1) + (result["optimism"][4] / 2) ** 2
    assert result["std_error"][4] ** 2 == pytest.approx(expected)
    # Student's quantile on 4 degrees of freedom, as it rests on 5 resamples.
    reach = (result["conf_high"] - result["estimate"])[4] / result["std_error"][4]
    assert reach == pytest.approx(2.776445 * (5 / 4) ** 0.5)


def test_the_bootstrap_agrees_with_rms():
    """R drew 10,000 resamples. The limits are three Monte Carlo errors of 600."""
    in_r = json.loads((DATA / "rms_validate.json").read_text())
    time = pl.col("time")
    df = COHORT.head(80).with_columns(time.clip(0, 0.6), pl.col("event") * (time <= 0.6))
    options = {"horizon": 0.6, "method": "bootstrap", "resamples": 600, "calibration": "cox"}
    result = df.survacc.validate("x2 * x3 + site + w + subcohort", **options)
    for name, spread in {"concordance": 0.044, "slope": 0.2}.items():
        apparent, estimate = result.filter(metric=name)["apparent", "estimate"].row(0)
        assert apparent == pytest.approx(in_r[name]["apparent"])
        assert estimate == pytest.approx(in_r[name]["estimate"], abs=3 * spread / 600**0.5)


@pytest.mark.parametrize("calibration", ["ipcw", "cox"])
def test_given_folds_equal_cross_predict_and_evaluate(run, calibration):
    """Without censoring in the window, a fold's own weights are those of the cohort."""
    df = COHORT.filter((pl.col("event") == 1) | (pl.col("time") > 0.4))
    window = {"horizon": 0.4, "calibration": calibration}
    result = run(df, lambda f: f.survacc.validate({"risk": "x1"}, folds="site", **window))
    predicted = df.survacc.cross_predict("x1", folds="site", horizon=0.4)
    expected = predicted.survacc.evaluate(risk="risk", **window)
    labels = ["prediction", "metric", "horizon", "method", "landmark", "n", "n_events", "estimate"]
    assert result.drop("apparent", "optimism").schema == expected.schema
    assert_frame_equal(result[labels], expected[labels])
    assert_allclose(result["std_error"], expected["std_error"] * 2**0.5, rtol=1e-6)


@each_method
@pytest.mark.parametrize("censoring", [None, "~ x1"])
def test_the_apparent_values_are_those_of_evaluate(run, method, censoring):
    options = {"horizon": [0.5, 0.3], "censoring": censoring}
    result = run(COHORT, lambda f: f.survacc.validate("x1 + site", **options, **method))
    expected = COHORT.survacc.evaluate(survival=COHORT.survacc.cox("x1 + site").survival, **options)
    assert result["metric", "horizon"].equals(expected["metric", "horizon"])
    assert_allclose(result["apparent"], expected["estimate"])
    assert result["conf_low"].count() == 16
    assert_allclose(result["apparent"] - result["optimism"], result["estimate"])


@each_method
def test_a_formula_learns_its_knots_and_ties_from_each_fit(method):
    formula = "cr(x1, df=3, constraints='center') + standardize(x2) + site"
    learners = {"a": formula, "b": lambda train, _: train.survacc.cox(formula, penalty=2).survival}
    result = TIED.survacc.validate(learners, horizon=9, penalty=2, **method)
    assert_frame_equal(*result.partition_by("prediction", include_key=False))


@each_method
@pytest.mark.parametrize("id", [None, "grade"])
def test_the_order_of_the_rows_changes_no_bit(run, method, id):
    df = TIED.with_columns(pl.col("grade") * 9 + pl.col("time") % 9)

    def query(frame):
        return frame.survacc.validate(["x1 + site", by_rank], horizon=9, id=id, **method)

    assert run(df.sample(fraction=1, shuffle=True, seed=1), query).equals(query(df))


@each_method
def test_the_draws_follow_the_seed_and_not_the_learners(method):
    def estimates(learners, **options):
        result = TIED.survacc.validate(learners, horizon=9, **method, **options)
        return result.filter(prediction="x2")["estimate"]

    assert estimates("x2").equals(estimates([by_rank, "x3", "x2"]))
    assert estimates("x2").equals(estimates("x2", confidence=None))
    assert not estimates("x2").equals(estimates("x2", seed=1))


@each_method
def test_odd_columns_and_rows_that_do_not_count_change_nothing(run, method):
    odd = TIED.select(
        pl.lit([1, 2]).alias("^.*$"),
        pl.lit(None).alias(""),
        pl.struct(a=1).alias("0"),
        pl.concat_arr(1.0, 2.0).alias("group"),
        pl.col("site").alias("*").is_null().cast(pl.String).cast(pl.Categorical),
        *(TIED[name] for name in TIED.columns),
    ).with_columns(pl.col("time").cast(pl.UInt8), pl.col("event") == 1, keep=True)
    odd = pl.concat([odd.clear(2), odd, odd.head(9).with_columns(keep=False, x1=None)])
    options = {"learners": ["x1", by_rank], "horizon": 9} | method
    result = run(odd, lambda f: f.survacc.validate(weight="keep", **options))
    assert_frame_equal(result.drop("note"), TIED.survacc.validate(**options).drop("note"))
    assert result["note"].str.contains("2 blank row").all()


@each_method
def test_counts_equal_the_rows_written_out(run, method):
    tally = TIED.head(150).select(pl.row_index("n") % 3, "time", "event", "x1")
    written = tally[np.arange(150).repeat(tally["n"])].drop("n")
    learners = {"a": "x1", "b": lambda train, _: train.survacc.cox("x1", count="n").survival}
    result = run(tally, lambda f: f.survacc.validate(learners, horizon=9, count="n", **method))
    assert_frame_equal(
        result, tally.survacc.validate(learners, horizon=9, count=pl.col("n"), **method)
    )
    expected = written.survacc.validate({"a": "x1", "b": "x1"}, horizon=9, **method)
    assert_frame_equal(result, expected)


@each_method
def test_each_group_is_as_if_passed_alone(run, method):
    options = {"learners": ["x1", "x2"], "horizon": [6, 9], "reference": "x2"} | method
    result = run(TIED, lambda frame: frame.survacc.validate(by="site", **options))
    assert result["site"].unique(maintain_order=True).to_list() == sorted(set(TIED["site"]))
    for (site,), rows in result.partition_by("site", as_dict=True, include_key=False).items():
        assert rows.equals(TIED.filter(site=site).survacc.validate(**options))
    with pytest.raises(FitError, match=r"In the group site = 'north'.*`site`"):
        TIED.survacc.validate("site", horizon=9, by="site", **method)


@each_method
def test_a_learner_does_not_differ_from_itself(method):
    result = COHORT.survacc.validate({"a": "x1", "b": "x1"}, horizon=0.4, reference="b", **method)
    assert result["difference"].to_list() == [0] * 8 + [None] * 8
    assert result["p_value"].to_list() == [1] * 8 + [None] * 8


RARE = COHORT.with_columns(
    rare=pl.when(pl.col("id") == 2).then(pl.lit("yes")).otherwise(pl.lit("no"))
)


def test_a_fold_that_holds_the_only_row_of_a_level_is_counted_and_left_out(run):
    result = run(RARE, lambda f: f.survacc.validate(["x1 + rare", "x1"], horizon=0.4))
    rare, plain = result.partition_by("prediction")
    assert rare["note"].str.starts_with("10 of 50 fits failed and are left out (`rare`").all()
    assert plain["note"].count() == 0
    assert ((rare["estimate"] - plain["estimate"]).abs() < plain["std_error"]).all()
    assert (rare["std_error"] / plain["std_error"]).is_between(0.9, 1.6).all()


def fixed(train, test):
    return 1 / (1 + np.exp(-test["eta"]))


def fails_without_row_two(train, test):
    if not (train["id"] == 2).any():
        raise ValueError("singular")
    return fixed(train, test)


@pytest.mark.parametrize("reference", ["fails", "never"])
@pytest.mark.parametrize(
    "method",
    [{"folds": "site"}, {"repeats": 2}, {"method": "bootstrap", "resamples": 8}],
    ids=["given folds", "drawn folds", "bootstrap"],
)
def test_failing_on_some_rows_is_no_difference_between_equal_learners(method, reference):
    learners = {"fails": fails_without_row_two, "never": fixed}
    result = COHORT.survacc.validate(learners, horizon=0.4, reference=reference, **method)
    fails, never = result.partition_by("prediction")
    assert (fails["estimate"] - never["estimate"]).abs().max() > 1e-3
    compared = result.remove(prediction=reference)
    assert compared["difference"].to_list() == [0] * 8
    assert compared["p_value"].to_list() == [1] * 8
    assert compared["note"].str.contains("both learners have an estimate").sum() == 8


def test_a_difference_is_that_on_the_folds_which_both_learners_predict():
    learners = {
        "fails": fails_without_row_two,
        "other": lambda train, test: fixed(train, test) ** 2,
    }
    options = {"horizon": 0.4, "reference": "other"}
    complete = COHORT.with_columns(event=pl.lit(True))
    found = complete.survacc.validate(learners, folds="site", **options)
    shared = complete.remove(site=pl.col("site").filter(id=2).first())
    shared = shared.with_columns(fails=fixed(shared, shared), other=fixed(shared, shared) ** 2)
    expected = shared.survacc.prediction_error(risk=list(learners), **options)["difference"][0]
    assert found.filter(metric="brier_score")["difference"][0] == pytest.approx(expected)


def test_a_resample_that_lacks_a_level_is_counted_and_left_out(run):
    lacks = []

    def learner(train, test):
        lacks.append(train["rare"].n_unique() == 1)
        return test.select(1 - train.survacc.cox("x1 + rare").survival(0.4))

    options = {"horizon": 0.4, "method": "bootstrap", "resamples": 20}
    result = run(RARE, lambda f: f.survacc.validate(["x1 + rare", learner], **options))
    assert 3 < sum(lacks) < 12
    assert result["note"].str.starts_with(f"{sum(lacks)} of 20 fits failed").all()
    assert result["conf_low"].count() == 16


@each_method
def test_a_learner_that_fails_on_every_part_ends_nothing(method):
    def fussy(train, test):
        if train["id"].n_unique() < len(COHORT):
            raise KeyError("too few")
        return by_rank(train, test)

    result = COHORT.survacc.validate([fussy, "x1"], horizon=0.4, reference="x1", **method)
    assert result["estimate"].is_null().to_list() == [True] * 8 + [False] * 8
    assert result["note"][:8].str.contains(r"^(\d+) of \d+ fits failed.*too few").all()
    assert result["apparent"].count() == 16


@each_method
def test_a_window_past_follow_up_is_null_and_spares_the_others(run, method):
    result = run(COHORT, lambda f: f.survacc.validate("x1", horizon=[0.4, 99], **method))
    assert result[:8].equals(COHORT.survacc.validate("x1", horizon=0.4, **method))
    assert result["estimate"][8:].count() == 0
    assert set(result["note"][8:]) == {"the window ends after the last follow-up"}


def test_folds_of_one_subject_have_no_pairs():
    result = COHORT.head(30).survacc.validate("x1", horizon=0.4, folds=30, repeats=1)
    assert result["note"][:3].str.contains("ask for fewer `folds`").all()
    assert result["estimate"].is_null()[:6].to_list() == [True] * 3 + [False] * 3


def test_a_reversed_learner_gets_a_note_and_unequal_folds_do_not():
    df = COHORT.with_columns(part=-pl.col("time").rank() // 100)

    def notes(sign):
        result = df.survacc.validate(
            lambda _, test: (sign * test["eta"]).rank() / 500, horizon=0.6, folds="part"
        )
        return "".join(result["note"][:3].drop_nulls())

    assert "wrong way" not in notes(1)
    backwards = df.survacc.validate(lambda _, test: (-test["eta"]).rank() / 500, horizon=0.6)
    assert "wrong way" in backwards["note"][2]


@each_method
def test_a_model_without_terms_is_a_reference_that_knows_nothing(method):
    result = COHORT.survacc.validate(["1", "x1"], horizon=0.4, reference="1", **method)
    assert result["estimate"][:3].to_list() == pytest.approx([0.5] * 3, abs=1e-13)
    assert result["estimate"][4] == pytest.approx(0, abs=0.01)
    assert (result["p_value"][8:11] < 0.05).all()


def test_a_lazy_frame_fits_on_collect_and_before_any_filter():
    spy, df = refit_oracle.Spy(by_rank), COHORT.with_columns(row=pl.row_index())
    query = df.lazy().survacc.validate(spy, horizon=0.4).filter(metric="auc").select("n")
    assert (query.collect_schema(), spy.fits) == ({"n": pl.Int64}, [])
    assert (query.collect().item(), len(spy.fits)) == (len(df), 1 + 10 * 5)


def test_no_rows_in_a_group_give_no_rows(run):
    result = run(COHORT.clear(), lambda f: f.survacc.validate("x1", horizon=1, by="site"))
    assert result.is_empty()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "jackknife"}, "`method` must be"),
        ({"resamples": 50}, "`resamples` has no part"),
        ({"method": "bootstrap", "folds": "site"}, "`folds` has no part"),
        ({"method": "bootstrap", "repeats": 3}, "`repeats` has no part"),
        ({"method": "bootstrap", "resamples": 1}, "`resamples` must be"),
        ({"bootstrap": 200}, "method='bootstrap'"),
        ({"risk": "x1"}, "`evaluate`"),
        ({"repeats": 0}, "`repeats` must be"),
        ({"repeats": 2, "folds": "site"}, "same in every repeat"),
        ({"folds": 1000}, "fewer folds"),
        ({"horizon": None}, "needs a `horizon`"),
        ({"horizon": 0}, "must be positive"),
        ({"reference": "x2"}, "`reference` must be"),
        ({"executor": 2}, "`executor`"),
        ({"entry": "entry"}, "needs a `landmark`"),
        ({"landmark": "entry"}, "need `id=`"),
        ({"count": pl.lit(10**6)}, "writes out at most"),
        ({"weight": pl.lit(0)}, "no row"),
        ({"learners": "x1 + event"}, "runs away"),
    ],
)
def test_refusals(run, options, message):
    with pytest.raises(InputError, match=message):
        run(COHORT, lambda f: f.survacc.validate(**{"learners": "x1", "horizon": 0.4} | options))
