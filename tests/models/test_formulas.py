import pickle
import re
from decimal import Decimal

import numpy as np
import patsy
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from survacc.errors import InputError
from survacc.models.formulas.design import Design, covariate_columns, source_columns
from survacc.models.formulas.factors import Factor
from survacc.models.formulas.parsing import MAX_TERMS, parse


def rows(n, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, size=n),
            "k": rng.integers(1, 4, size=n),
            "site": rng.choice(["north", "east", "west"], size=n),
            "flag": rng.random(n) < 0.5,
        }
    )


TRAIN, NEW = rows(200, 0), rows(300, 1)


def learn(formula, frame=TRAIN):
    return Design.learn(formula, frame, intercept=False)


@pytest.mark.parametrize(
    "formula",
    [
        "x + site * z",
        "0 + site + x",
        "site:flag + site:x - 1",
        "(x + z + site)**2 - x:z",
        "site / x",
        "C(k) * site",
        "C(k, Treatment(reference=2)) + C(site, Sum) + C(flag)",
        "C(k, Poly) + C(site, levels=['west', 'north', 'east'])",
        "I(x > 0) + I(site == 'west'):z + np.log(z) + I(x**2)",
        "center(x) + standardize(z, ddof=1) + scale(center(x)**2)",
        "np.where(flag, np.clip(x, 0, 1), np.pi) + np.digitize(x, [0, 1]) + np.isin(k, [1, 3])",
        "np.maximum.reduce([x, z]) + I(np.column_stack([x, z]) @ [1, -2])",
        "np.polyval([1, 0, 2], x) + np.select([x > 1, x > 0], ['a', 'b'], 'c')",
        "cr(x, df=4)",
        "cr(x, df=3, constraints='center') * site",
        "cr(x, knots=[-1, 0.5], lower_bound=-1.5, upper_bound=1)",
        "cc(x, df=4, constraints='center') + cc(z, df=3)",
        "bs(x, df=5, lower_bound=-5, upper_bound=5)",
        "bs(z, knots=[2], degree=1, include_intercept=True, lower_bound=1, upper_bound=3)",
        "te(cr(x, df=3), cc(z, df=3), constraints='center')",
    ],
)
def test_equals_patsy_on_new_rows_after_pickling(formula):
    def arrays(frame):
        return {series.name: series.to_numpy() for series in frame}

    info = patsy.dmatrix(formula, arrays(TRAIN) | {"np": np}).design_info
    expected = np.asarray(patsy.dmatrix(info, arrays(NEW)))
    design, matrix = Design.learn_with_matrix(formula, TRAIN, intercept=True)
    design = pickle.loads(pickle.dumps(design))
    names = [re.sub(r"np\.int64\((\d)\)", r"\1", name) for name in info.column_names]
    assert sorted(design.terms) == sorted(names)
    order = [names.index(term) for term in design.terms]
    np.testing.assert_allclose(design.matrix(NEW), expected[:, order], atol=1e-11)
    np.testing.assert_array_equal(design.matrix(TRAIN), matrix)


_SIDES = st.recursive(
    st.sampled_from(["a", "b", "c", "f(a - b)", "Q('x:y')", "0", "1", "2", "-1"]),
    lambda side: st.one_of(
        st.builds("({})".format, side),
        st.builds("{}{}{}".format, side, st.sampled_from(["+", " - ", "*", ":", "/", "**"]), side),
    ),
    max_leaves=7,
)


@settings(max_examples=600)
@given(_SIDES)
def test_the_grammar_is_patsys(formula):
    try:
        terms = patsy.ModelDesc.from_formula(formula).rhs_termlist
    except patsy.PatsyError:
        with pytest.raises(InputError, match="cannot be read"):
            parse(formula)
        return
    parsed = parse(formula)
    expected = [tuple(factor.code for factor in term.factors) for term in terms]
    assert [()] * parsed.intercept + parsed.terms == expected


def test_terms_keep_the_order_written_and_are_coded_against_the_baseline():
    assert learn("x + site + z").terms == ("x", "site[T.north]", "site[T.west]", "z")
    assert learn("0 + site").terms == ("site[T.north]", "site[T.west]")


def test_intercept_alone():
    assert Design.learn("1", TRAIN, intercept=True).matrix(NEW).tolist() == [[1]] * 300
    assert learn("1").matrix(NEW).shape == (300, 0)


def test_enum_order_is_kept_and_unused_levels_are_not():
    frame = TRAIN.cast({"site": pl.Enum(["south", "west", "north", "east"])})
    design = learn("site", frame)
    assert design.terms == ("site[T.north]", "site[T.east]")
    for other in (TRAIN, TRAIN.cast({"site": pl.Categorical})):
        np.testing.assert_array_equal(design.matrix(other), design.matrix(frame))


@pytest.mark.parametrize("dtype", [pl.Int8, pl.UInt8, pl.Int128, pl.Float32, pl.Decimal(9, 2)])
def test_any_numeric_type_without_overflow(dtype):
    frame = pl.DataFrame({"x": [Decimal(100), Decimal(3)]}).cast(dtype)
    design = learn("x + I(x**12) + I(1 - x) + C(x)", frame)
    assert design.matrix(frame).tolist() == [[100, 1e24, -99, 1], [3, 3**12, -2, 0]]


def test_booleans_add_as_numbers():
    frame = pl.DataFrame({"a": [True, True, False], "b": [True, False, False]})
    assert learn("I(a + b) + I(a & b)", frame).matrix(frame).tolist() == [[2, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize(
    "term", ["np.exp(a)", "np.log1p(a > b)", "np.add(a, b)", "np.hypot(a, b)", "np.negative(b)"]
)
def test_functions_take_booleans_as_numbers(term):
    flags = pl.DataFrame({"a": [True, True, False], "b": [True, False, False]})
    expected = eval(term.replace("a > b", "a - b"), {"np": np}, flags.cast(float).to_dict())
    assert learn(term, flags).matrix(flags)[:, 0] == pytest.approx(expected.to_numpy(), rel=1e-15)


def test_functions_of_whole_numbers_and_starred_arguments_are_left_alone():
    frame = pl.DataFrame({"a": [True, False], "x": [3.0, 5.0]})
    design = learn("np.ldexp(x, a) + np.add(*[x, x])", frame)
    assert design.matrix(frame).tolist() == [[6, 6], [5, 10]]


def test_odd_names_are_only_names():
    names = ["days (total)", "^a.*$", "ph.ecog", "C", "scale", "class", "µg", "np", "1/0"]
    frame = pl.DataFrame({name: [float(i)] for i, name in enumerate(names)})
    formula = (
        'Q("days (total)") + Q("^a.*$") + I(ph.ecog) + I(C) + I(scale) + class + I(µg) + np'
        " + Q('1/0')"
    )
    assert source_columns(formula, frame.schema) == tuple(names)
    assert learn(formula, frame).matrix(frame).tolist() == [list(range(9))]


def test_b_splines_go_on_beyond_their_knots():
    design = learn("bs(x, df=2, degree=2)", pl.DataFrame({"x": [0.0, 1.0]}))
    # The Bernstein polynomials 2x(1 - x) and x².
    np.testing.assert_allclose(design.matrix(pl.DataFrame({"x": [2, -1]})), [[-4, 4], [-4, 1]])


def test_equal_rows_get_equal_bits_and_missing_values_get_null():
    design = learn("cr(x, df=5, constraints='center') + I(z > 2) + site")
    beta = np.random.default_rng(0).normal(size=len(design.terms))
    many = NEW[np.arange(70_001) % 3]
    assert design.linear_predictor(many, beta, 0 * beta).n_unique() == 3
    holes = pl.DataFrame(
        {"x": [None, 0, 0, 0], "z": [1, np.nan, 1, 1], "site": ["west", "west", None, "west"]},
        strict=False,
    )
    scores = design.linear_predictor(holes, beta, 0 * beta)
    assert scores.to_list() == [None] * 3 + [pytest.approx((design.matrix(holes[3]) @ beta)[0])]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + TRAIN", "column 'TRAIN', which the frame does not have"),
        ("sites", "Did you mean 'site'"),
        ("log(z)", r"Write np.log"),
        ("x + strata(site)", "`strata=`"),
        ("I(x^2)", r"I\(x\*\*2\)"),
        ("np.log(k - 1)", r"np.log\(k - 1\)` is NaN or infinite in \d+ row"),
        ("I(x - x.mean())", "depends on the other rows"),
        ("I(x > np.median(x))", "depends on the other rows"),
        ("np.where(z > np.quantile(z, 0.95), 0, x)", "depends on the other rows"),
        ("center(x * (z != np.sort(z)[-2:][0]))", "depends on the other rows"),
        ("np.isin(z, z[5:9])", "depends on the other rows"),
        ("I(x * np.arange(200))", "depends on the other rows"),
        ("I(x + np.random.rand())", "depends on the other rows"),
        ("I(x * 1j)", "real numbers"),
        ("np.where(flag, x, None)", "in every row"),
        ("C(np.where(flag, '1', '2'), Treatment(1))", r"Treatment\('1'\)"),
        ("2nd_dose + x", "Q\\("),
        ("x + 0x", "Q\\("),
        ("C(site, levels=['west', 1])", "all text, or all finite"),
        ("C(k, levels=[1, 10**400])", "too large"),
        ("C(site, 3)", "cannot be coded"),
        pytest.param(f"I({'x + ' * 900}x)", "too long", id="long"),
        ("x + 1st", "Q\\("),
        ("np.cumsum(z)", "depends on the other rows"),
        ("x +", "cannot be read"),
        ("x # + z", "cannot be read"),
        ("(x + z", "cannot be read"),
        ("blood pressure", "Q\\("),
        ("cr(x)", "`df` or `knots`"),
        ("C(site, levels=['west', 'east'])", "'north'"),
        ("C(site, Treatment('south'))", "south"),
        (["x"], "must be a string"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(InputError, match=message):
        learn(formula).matrix(TRAIN)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.when(pl.int_range(pl.len()) > 1).then("x"), "'x' is null in 2 row"),
        (pl.col("x") / 0, "'x' is NaN or infinite in 300 row"),
        (pl.col("x").cast(pl.String), "`x` holds text"),
        (pl.duration(days="k").alias("x"), "'x' is of type Duration"),
        (pl.col("site").replace("west", "south"), "holds 'south'.*knows only 'east'"),
        (pl.col("k").alias("site"), "`site` is of type Int64"),
    ],
)
def test_new_rows_are_checked(change, message):
    with pytest.raises(InputError, match=message):
        learn("x + site").matrix(NEW.with_columns(change))


def test_numbers_held_as_text_are_not_taken_for_categories():
    with pytest.raises(InputError, match="numbers as text"):
        learn("x", TRAIN.cast({"x": pl.String}))


def test_limit_on_terms():
    names = [f"x{i}" for i in range(MAX_TERMS + 1)]
    assert len(parse(" + ".join(names[:-1])).terms) == MAX_TERMS
    for formula in (" + ".join(names), " * ".join(names[:40]), f"({' + '.join(names[:40])})**20"):
        with pytest.raises(InputError, match="limit is 1,000"):
            parse(formula)
    frame = pl.select(name=pl.format("s{}", pl.int_range(100_000)), k=pl.int_range(100_000) % 900)
    for formula in ("name", "C(k):C(k + 1)"):
        with pytest.raises(InputError, match="limit is 1,000"):
            learn(formula, frame)


def test_a_term_that_reads_other_rows_only_in_new_data_is_refused_there():
    design = learn("np.minimum(z, 100 * np.median(z))")
    with pytest.raises(InputError, match="depends on the other rows"):
        design.matrix(pl.DataFrame({"z": [1.0, 1.0, 1e6]}))


def test_a_comprehension_over_one_column_works_row_by_row():
    matrix = learn("I([name.startswith('w') for name in site])").matrix(NEW)
    assert matrix[:, 0].tolist() == (NEW["site"] == "west").to_list()


def test_knots_may_be_computed_from_the_training_rows():
    knots = np.quantile(TRAIN["x"], [0.3, 0.6]).tolist()
    learnt, written = (learn(f"cr(x, knots={k})") for k in ("np.quantile(x, [0.3, 0.6])", knots))
    np.testing.assert_array_equal(learnt.matrix(NEW), written.matrix(NEW))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x-group", r'Q\("its-name"\)'),
        ("x - z", r"I\(a - b\)"),
        ("x + z - (z + typo)", "not among those before it"),
        ("z + x-k", r'Q\("x-k"\)'),
        ("z + x-1", r'Q\("x-1"\)'),
        ("x/z", r'Q\("x/z"\)'),
        ("x + 0", r'Q\("0"\)'),
        ("x + x*x", r"I\(x\*\*2\)"),
    ],
)
def test_a_formula_that_would_mean_something_else_is_refused(formula, message):
    schema = TRAIN.schema | dict.fromkeys(["x-k", "x-1", "x/z", "0"], pl.Float64())
    with pytest.raises(InputError, match=message):
        covariate_columns(formula, schema)
    for meant in ("x * z - x:z", "x + z - 1", "x / z", "I(x/z)", 'Q("x-k") + Q("0")', "1"):
        assert set(covariate_columns(meant, schema)) <= set(schema)


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([2**62, 2**62 + 1, 2**62 + 2]),
        pl.Series([2**64 - 3, 2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
        pl.Series([-(2**100), 2**100, 2**100 + 1], dtype=pl.Int128),
        pl.Series([Decimal(f"0.1{k:021}") for k in range(3)]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_levels_are_compared_exactly(values):
    frame = values.to_frame("code")
    assert learn("C(code)", frame).matrix(frame).tolist() == [[0, 0], [1, 0], [0, 1]]
    with pytest.raises(InputError, match="knows only"):
        learn("C(code)", frame[:2]).matrix(frame)


def test_code_does_not_compare_integers_that_floats_would_merge():
    frame = pl.DataFrame({"code": [2**62, 2**62 + 1]})
    for formula in (f"I(code == {2**62})", "I(code % 2)", "C(code + 0)"):
        with pytest.raises(InputError, match="every digit of 'code'"):
            learn(formula, frame)
    assert learn("np.log2(code)", frame).matrix(frame).tolist() == [[62], [62]]


_K = pl.col("k") * 400
_NUMBERS = pl.when(pl.row_index() > 0).then(pl.format(" {}", "x")).otherwise(pl.lit(""))


@pytest.mark.parametrize(
    "values",
    [
        _K.cast(pl.Date),
        _K.cast(pl.Date).cast(pl.Datetime("ns", "UTC")),
        pl.duration(minutes=_K),
        pl.time(pl.col("k")),
        pl.col("site").cast(pl.Binary),
        pl.concat_list("x", "z"),
        pl.concat_arr("x", "z"),
        pl.struct("k", "flag"),
        pl.struct(left="k", right=_K).ext.to(
            pl.Extension("interval", pl.Struct({"left": pl.Int64, "right": pl.Int64}))
        ),
        _NUMBERS,
        _NUMBERS.cast(pl.Categorical),
    ],
)
def test_every_conversion_that_a_refusal_advises_works(values):
    frame = TRAIN.select(v=values)
    with pytest.raises(InputError) as caught:
        learn("v", frame)
    remedies = re.findall(r"`(\.[^`]+)`", str(caught.value))
    assert remedies
    for remedy in remedies:
        mended = frame.select(eval(f"pl.col('v'){remedy}")).drop_nulls()
        assert np.ptp(learn("v", mended).matrix(mended)) > 0


@pytest.mark.parametrize("function", ["poly", "ns", "cut", "mean", "factor"])
def test_every_term_that_a_refusal_advises_works(function):
    frame = pl.DataFrame({"x": np.arange(40, 80)})
    with pytest.raises(InputError) as caught:
        learn(f"{function}(x, 2)", frame)
    advised = re.search(r"(?: as|rite) ((?:x \+ )?\w+\(.*\))", str(caught.value))[1]
    assert np.ptp(learn(advised, frame).matrix(frame)) > 0


CONDITIONS = pl.DataFrame(
    {
        "a": [False, False, True],
        "b": [True, False, False],
        "n": [1, 2, 3],
        "text": ["1", "2", "3"],
        "narrow": pl.Series([4.1, 4.0, 4.2], dtype=pl.Float32),
        "grade": pl.Series(["low", "mid", "high"], dtype=pl.Enum(["low", "mid", "high"])),
        "stage": pl.Series(["I", "II", "III"], dtype=pl.Enum(["I", "II", "III", "IV"])),
    }
)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("I(text == 1)", "no row can equal"),
        ("I('1' != n)", "no row can equal"),
        ("np.where(a == 'True', n, 0)", "no row can equal"),
        ("np.isin(n, ['1', '2'])", "no row can equal"),
        ("np.isin(n, {1, 2})", "Write a list"),
        ("I(grade >= 'mid')", "by the alphabet"),
        ("I(n > 1 & a)", "before it compares"),
        ("I(n > -1 | a)", "before it compares"),
        ("np.logical_or(a, a, b)", "Nest the calls"),
        ("np.maximum(n, 2, 2 * narrow)", "Nest the calls"),
    ],
)
def test_a_condition_that_numpy_would_misread_is_refused(formula, message):
    with pytest.raises(InputError, match=message):
        CONDITIONS.survacc.with_risk_score(formula, [1])
    with pytest.raises(InputError, match=message):
        CONDITIONS.with_columns(time="n", event=True).survacc.cox(formula, penalty=1)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("I(narrow >= 4.1)", [1, 0, 1]),
        ("I(4.1 == narrow)", [1, 0, 0]),
        (f"I(narrow <= {CONDITIONS['narrow'].median()})", [1, 1, 0]),
        ("np.digitize(narrow, [4.1, 4.2])", [1, 0, 2]),
        ("np.isin(narrow, [4, 4.2])", [0, 1, 1]),
        ("I(stage >= 'II')", [0, 1, 1]),
        ("I(grade == 'mid')", [0, 1, 0]),
        ("I((n > 1) & a)", [0, 0, 1]),
        ("I(a == 1)", [0, 0, 1]),
        ("I(0 < (n.astype(int) & 2))", [0, 1, 1]),
    ],
)
def test_conditions_by_hand(formula, expected):
    assert CONDITIONS.survacc.with_risk_score(formula, [1])["risk"].to_list() == expected


def test_a_condition_meets_the_type_of_new_rows():
    model = CONDITIONS.with_columns(time="n", event=True).survacc.cox("I(n == 2)", penalty=1)
    with pytest.raises(InputError, match="no row can equal"):
        CONDITIONS.with_columns(n="text").select(model.risk_score)
    unknown = pl.DataFrame({"text": [None]}).survacc.with_risk_score("I(text == '1')", [1])
    assert unknown["risk"].to_list() == [None]


def test_a_term_of_the_first_release_keeps_the_values_that_it_was_fitted_to():
    flags = pl.DataFrame({"a": [True, False]})
    assert Factor("np.exp(a)", as_in_0_1=True).values(flags).tolist() == [[2.71875], [1]]
