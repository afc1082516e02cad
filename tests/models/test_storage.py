import copy
import json
import os
import pickle
import pickletools
import re
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from paths import ROOT
from stored_models import COHORT, LATER_RECIPES, RECIPES, STORED, answers

import survacc
from survacc import InputError
from survacc.models.storage.values import decode, encode

RELEASED = json.loads((STORED / "answers.json").read_text("utf-8"))
RELEASED |= json.loads((STORED / "later_answers.json").read_text("utf-8"))
X, TEXT = pl.col("x1"), pl.col("site")


def from_release(name):
    return pickle.loads((STORED / "release_0.1" / f"{name}.pickle").read_bytes())


def assert_as_released(name, model):
    expected = {
        key: [pytest.approx(v, rel=1e-9, abs=1e-12) if type(v) is float else v for v in values]
        for key, values in RELEASED[name].items()
    }
    found = answers(name, model)
    assert {key: found[key] for key in expected} == expected


def saved_and_loaded(model, folder):
    model.save(folder / "model.json")
    return survacc.load(str(folder / "model.json"))


@pytest.mark.parametrize("name", RECIPES)
def test_a_pickle_of_the_first_release_opens_whole_and_can_be_stored_again(name, tmp_path):
    model = from_release(name)
    for each in (model, saved_and_loaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert_as_released(name, each)


@pytest.mark.parametrize("name", RECIPES | LATER_RECIPES)
def test_format_1_opens_whole(name):
    assert_as_released(name, survacc.load(STORED / "format_1" / f"{name}.json"))


@pytest.mark.parametrize("name", ["curve", "joint_by_expression"])
def test_a_pickle_of_format_1_opens_whole(name):
    assert_as_released(name, pickle.loads((STORED / "format_1" / f"{name}.pickle").read_bytes()))


@pytest.mark.parametrize("name", RECIPES | LATER_RECIPES)
def test_storing_changes_no_bit_and_names_no_class(name, tmp_path):
    model = (RECIPES | LATER_RECIPES)[name]()
    pickled = pickle.dumps(model, protocol=2)
    for stored in (saved_and_loaded(model, tmp_path), pickle.loads(pickled), copy.deepcopy(model)):
        assert (str(stored), answers(name, stored)) == (str(model), answers(name, model))
    text = (tmp_path / "model.json").read_text()
    assert json.loads(text, parse_constant=pytest.fail)["format"] == 1
    assert not re.search("survacc|polars|numpy|patsy", text)
    named = {word for code, word, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert named == {"survacc _restore"}


def test_old_pickles_open_after_every_module_and_class_is_renamed(tmp_path):
    package = tmp_path / "survacc"
    shutil.copytree(Path(survacc.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    folders = [name for name in ("models", "joint", "formulas") if (package / name).exists()]
    classes = r"\b(Design|Baseline|Parameters|Predictor|Terms|Specification|CoxCurve|Strata)\b"
    for file in package.rglob("*.py"):
        text = file.read_text("utf-8")
        text = re.sub(rf"from survacc\.({'|'.join(folders)})\b", r"from survacc.new_\1", text)
        file.write_text(text if "0_1" in file.name else re.sub(classes, r"New\1", text), "utf-8")
    for folder in folders:
        (package / folder).rename(package / f"new_{folder}")
    script = f"""
import json, pickle
old = {{n: pickle.load(open(rf"{STORED}/release_0.1/{{n}}.pickle", "rb")) for n in {[*RECIPES]}}}
assert type(old["curve"]).__name__.startswith("New") or "new_" in type(old["curve"]).__module__
print(json.dumps([old["joint"].coefficients["estimate"][0], old["curve"].last_time]))
"""
    paths = os.pathsep.join(map(str, [tmp_path, ROOT / "tests" / "support"]))
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    expected = [RELEASED["joint"]["estimate"][0], *RELEASED["curve"]["last_time"]]
    assert json.loads(done.stdout) == expected


with pytest.warns(DeprecationWarning, match="cut"):
    CUT = X.cut([0, 1], labels=["a", "b", "c"], left_closed=True)


@pytest.mark.parametrize(
    "expression",
    [
        ((X >= 0.5) & ~X.is_null()) | (float("inf") > X),
        (-X // 10 * 10 % 3 / 2 + 1 - X**2).abs().round(1).clip(upper_bound=5).fill_null(0),
        pl.when(X > 1).then(pl.lit("a")).when(TEXT == "b").then(TEXT).otherwise(None).alias("k"),
        X.is_between(1, 2, closed="left") ^ X.is_in([1, 2**62 + 1]) ^ TEXT.is_in(["a", None]),
        X.is_in([date(2020, 1, 1)]),
        (X + 1).cast(pl.Int8, strict=False).cast(pl.Decimal(9, 2)) > Decimal("0.25"),
        TEXT.str.slice(0, 2).str.to_lowercase().cast(pl.Enum(["a", "b"])).cast(pl.Categorical),
        TEXT.str.contains("a.", literal=True),
        TEXT.replace({"a": "b"}).replace_strict({"a": 1}, default=0),
        (date(2020, 1, 1) < X)
        & (datetime(2021, 1, 1) > X)
        & (datetime(2021, 1, 1, tzinfo=UTC) > X),
        (X - pl.col("x2") + timedelta(days=1)).dt.total_days(fractional=True),
        X.dt.year() + pl.lit(1, pl.Int8),
        pl.duration(days="x1"),
        pl.format("é {}-{}", "site", X) + pl.concat_str("site", X, separator=" "),
        pl.struct(pl.col("x1", "x2") > 0).struct[1],
        pl.struct("x1", "x2").struct.field("x2"),
        pl.selectors.by_name("^a$").as_expr(),
        pl.min_horizontal("x1", pl.coalesce("x2", 0)).max().over("id"),
        X.bin_intervals([0, 1], labels=False),
        X.bin_intervals([0.5], labels=["a", "b"], right_closed=True),
        CUT,
    ],
    ids=str,
)
def test_an_expression_comes_back_equal(expression):
    text = json.dumps(encode(expression), allow_nan=False)
    assert decode(json.loads(text)).meta.eq(expression)


@pytest.mark.parametrize(
    "key", [X.map_batches(lambda x: x > 0, pl.Boolean, is_elementwise=True), X.sin() > 0]
)
def test_an_expression_that_cannot_be_saved_has_a_remedy(key, tmp_path):
    model, path = COHORT.survacc.cox("x2", strata=key), tmp_path / "model.json"
    path.write_text("an earlier model")
    with pytest.raises(InputError, match="with_columns"):
        model.save(path)
    assert path.read_text() == "an earlier model"
    frame = COHORT.with_columns(key=key)
    for other in (
        copy.copy(model),
        saved_and_loaded(frame.survacc.cox("x2", strata="key"), tmp_path),
    ):
        assert frame.select(other.survival(0.4)).equals(frame.select(model.survival(0.4)))


@pytest.mark.parametrize("cut", [X.median(), pl.lit(0)], ids=str)
@pytest.mark.parametrize("is_marked", [True, False])
def test_stored_strata_that_read_other_rows_open_and_give_no_curve(cut, is_marked, tmp_path):
    fitted = COHORT.survacc.cox("x2", strata=(X - cut).bin_intervals([0], labels=False))
    restore, (document,) = saved_and_loaded(fitted, tmp_path).__reduce__()
    if not is_marked:
        del document["model"]["strata"]["are_row_wise"]
    model = restore(document)
    assert COHORT.select(model.risk_score).equals(COHORT.select(fitted.risk_score))
    if cut.meta.is_literal():
        assert (
            COHORT[:1].select(model.survival(0.4)).equals(COHORT.select(fitted.survival(0.4))[:1])
        )
    else:
        with pytest.raises(InputError, match="depend on the other rows"):
            model.survival(0.4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"format": 1', '"format": 2'), "later release.*Upgrade"),
        (lambda text: '{"format": 2}', "later release.*Upgrade"),
        (lambda text: text[:-100], "damaged"),
        (lambda text: text.replace('"n": 400', '"n": 401'), "damaged"),
        (lambda text: text.replace('"bounds"', '"b"'), "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1]", "holds no survacc model"),
        (lambda text: "[" * 100_000, "damaged"),
    ],
)
def test_a_later_or_damaged_file_is_refused(change, message, tmp_path):
    path = tmp_path / "model.json"
    path.write_text(change((STORED / "format_1" / "strata.json").read_text()))
    with pytest.raises(InputError, match=message):
        survacc.load(path)


def test_a_file_may_be_laid_out_differently(tmp_path):
    document = json.loads((STORED / "format_1" / "strata.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(document, indent=2, sort_keys=True))
    assert_as_released("strata", survacc.load(tmp_path / "model.json"))


def test_a_pickle_is_no_model_file():
    with pytest.raises(InputError, match=r"pickle\.load"):
        survacc.load(STORED / "release_0.1" / "curve.pickle")
