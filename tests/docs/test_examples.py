"""Every example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import pkgutil
import re

import polars as pl
import pytest
from pages import examples, run_page
from paths import ROOT

import survacc

PAGES = sorted(
    page for folder in (".", "docs", "tutorials") for page in (ROOT / folder).glob("*.md")
)
# The tests of these pages run them, and check their answers too.
CHECKED = {"coming-from.md", "large-data.md", "recipes.md"}
DOCSTRINGS = [
    test
    for module in pkgutil.walk_packages(survacc.__path__, "survacc.")
    if ".kernels" not in module.name
    for test in doctest.DocTestFinder().find(
        importlib.import_module(module.name), globs={"pl": pl, "survacc": survacc}
    )
    if test.examples
]


@pytest.mark.parametrize(
    "page", [x for x in PAGES if examples(x) and x.name not in CHECKED], ids=lambda page: page.name
)
def test_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda test: test.name)
def test_docstring_prints_what_it_shows(docstring):
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(docstring).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(("folder", "index"), [("docs", "."), ("tutorials", "tutorials")])
def test_every_page_and_script_is_listed(folder, index):
    text = (ROOT / index / "README.md").read_text("utf-8")
    listed = {ROOT / index / target for target in re.findall(r"\]\(([\w./-]+)\)", text)}
    files = {path for path in (ROOT / folder).iterdir() if path.suffix in (".md", ".py")}
    assert {path.name for path in files - listed} <= {"README.md", "conf.py"}
