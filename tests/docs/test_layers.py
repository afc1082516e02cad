"""Imports follow the layers of docs/architecture.md."""

import ast
import re

from paths import ROOT

PACKAGE = ROOT / "src" / "survacc"
LAYERS = [
    re.findall(r"`(\w+)`", row.split("|")[1])
    for row in (ROOT / "docs" / "architecture.md").read_text("utf-8").splitlines()
    if row.startswith("| `")
]
DEPTH = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = [
    (path.relative_to(PACKAGE).as_posix(), f"{name}.")
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
    for name in imports_of(path)
]


def importers(module):
    return {file for file, name in IMPORTS if name.startswith(f"{module}.")}


def folders(files):
    return {file.partition("/")[0] for file in files}


def test_the_table_names_every_folder():
    assert set(DEPTH) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}


def test_imports_point_down_the_table():
    for folder, depth in DEPTH.items():
        # The modules beside the folders lie below them all.
        users = folders(importers(f"survacc.{folder}")) - {folder}
        assert {user for user in users if DEPTH.get(user, len(LAYERS)) >= depth} == set(), folder


def test_no_verb_imports_another():
    assert importers("survacc.api.verbs") == {"api/by_name.py"}
    assert "api/verbs/auc.py" in importers("survacc.api.driver")


def test_no_metric_imports_the_joint_model():
    users = {x for x in importers("survacc.models.joint") if not x.startswith("models/joint/")}
    assert users == {"api/verbs/joint_model.py", "simulate/joint.py"}


def test_the_numerics_import_no_polars():
    # The number of threads is all that they ask of it.
    assert {x for x in importers("polars") if x.startswith("numerics/")} == {"numerics/threads.py"}


def test_one_file_touches_numba():
    assert importers("numba") == {"numerics/numba_internals.py"}


def test_no_test_imports_another():
    paths = list((ROOT / "tests").rglob("*.py"))
    assert len(paths) > 50
    assert [name for path in paths for name in imports_of(path) if name.startswith("test_")] == []
