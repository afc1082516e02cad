"""The docstrings, from which the API reference is generated, are complete."""

import inspect
import re

import polars as pl
import pytest

import survacc

PUBLIC = {
    **{name: getattr(survacc, name) for name in survacc.__all__ if name != "simulate"},
    **{f"simulate.{name}": getattr(survacc.simulate, name) for name in survacc.simulate.__all__},
}
FUNCTIONS = {name: each for name, each in PUBLIC.items() if inspect.isfunction(each)} | {
    f"{name}.{member}": method
    for name, each in PUBLIC.items()
    if inspect.isclass(each)
    for member, method in inspect.getmembers(each, inspect.isfunction)
    if not member.startswith("_")
}


def described_parameters(function):
    sections = re.split(r"^(\w+)\n-+\n", inspect.getdoc(function), flags=re.M)
    text = dict(zip(sections[1::2], sections[2::2], strict=True)).get("Parameters", "")
    entries = re.findall(r"^(\S.*)\n    \S", text, re.M)
    return [name.lstrip("*") for entry in entries for name in entry.split(", ")]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_described_once(name):
    parameters = set(inspect.signature(FUNCTIONS[name]).parameters) - {"self"}
    assert sorted(described_parameters(FUNCTIONS[name])) == sorted(parameters)


@pytest.mark.parametrize(
    "receiver", [pl.DataFrame(), pl.LazyFrame(), pl.col("time")], ids=["eager", "lazy", "expr"]
)
def test_methods_of_the_namespace_have_the_text_of_their_functions(receiver):
    names = [name for name in dir(receiver.survacc) if not name.startswith("_")]
    assert "auc" in names
    for name in names:
        assert getattr(receiver.survacc, name).__doc__ == PUBLIC[name].__doc__
