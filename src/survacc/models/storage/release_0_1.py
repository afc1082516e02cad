"""Opens the pickles of release 0.1, which name its classes by their path and hold their fields.

Every old path is made to import, so no module of today may have one. A model's path gives its
present class, whose `__setstate__` calls `migrate`. The other paths give something that just keeps
the fields. `migrate` turns those into the content of format 1, so it knows no present class.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

import polars as pl

from survacc.data.keys import exact_keys


class _Fields:
    """Stands in for a dataclass."""


class _Values(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *values: Any) -> Self:
        return super().__new__(cls, values)


# By old module and class name: the stand-in or, for a model, the `kind` of its present class.
_CLASSES: dict[str, dict[str, type | str]] = {
    "survacc.formulas": {},
    "survacc.formulas.design": {"Design": _Fields},
    "survacc.joint": {},
    "survacc.joint.baseline": {"Baseline": _Fields},
    "survacc.joint.likelihood": {"Parameters": _Values},
    "survacc.joint.model": {"JointModel": "joint"},
    "survacc.joint.prediction": {"Predictor": _Fields},
    "survacc.joint.terms": {"Terms": _Fields},
    "survacc.joint.visits": {"Specification": _Fields},
    "survacc.models": {},
    "survacc.models.baseline": {"Baseline": _Fields},
    "survacc.models.cox_curve": {"CoxCurve": "cox_survival"},
    "survacc.models.cox_model": {"CoxModel": "cox"},
    "survacc.models.strata": {"Strata": _Fields},
}


def install(kinds: Mapping[str, type]) -> None:
    """Make the old paths import. `kinds` is read when a pickle is opened."""

    class Importer(Loader):
        def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
            return ModuleSpec(name, self, is_package=True) if name in _CLASSES else None

        def exec_module(self, module: ModuleType) -> None:
            for name, found in _CLASSES[module.__name__].items():
                setattr(module, name, kinds[found] if isinstance(found, str) else found)

    sys.meta_path.append(Importer())


def migrate(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A model's content, and the attributes that the rest of the pickle may ask it for."""
    if "_predictor" in state:
        return _joint(state), {}
    if "_score" in state:
        return state["_score"], {}
    steps = "bounds times hazard last_times tolerance is_duration"
    curve = {
        "score": {
            "design": _design(vars(state["_design"])),
            "estimates": state["_estimates"],
            "centre": state["_centre"],
        },
        "baseline": state["_baseline"] and _pick(vars(state["_baseline"]), steps),
        "strata": state["_strata"] and _strata(vars(state["_strata"])),
    }
    facts = "covariance confidence robust ties penalty cause n n_events"
    # A pickled curve holds the model, and gets its own score by `getattr(model, "_score")`.
    extras = {"_score": curve}
    return curve | _pick(state, f"{facts} log_likelihood null_log_likelihood"), extras


def _pick(fields: Mapping[str, Any], names: str) -> dict[str, Any]:
    return {name: fields[name] for name in names.split()}


def _design(fields: Mapping[str, Any]) -> dict[str, Any]:
    factors = [
        {
            "code": code,
            "width": width,
            "levels": levels,
            "transforms": {str(position): state for position, state in states.items()},
            "as_in_0_1": True,
        }
        for code, width, levels, states in fields["factors"]
    ]
    terms = [
        {"name": name, "product": [{"factor": code, "coding": pick} for code, pick in product]}
        for name, product in zip(fields["terms"], fields["products"], strict=True)
    ]
    return {"formula": fields["formula"], "factors": factors, "terms": terms}


def _strata(fields: Mapping[str, Any]) -> dict[str, Any]:
    numbers: Mapping[Sequence[Any], int] = fields["numbers"]
    keys = [tuple(exact_keys(pl.Series([value]))[0] for value in key) for key in numbers]
    if list(numbers.values()) != list(range(len(numbers))):
        # Rounding merged some keys, so nothing tells which baseline is whose.
        keys = [()] * (max(numbers.values()) + 1)
    return _pick(fields, "names columns") | {"keys": keys, "as_in_0_1": True}


def _joint(state: Mapping[str, Any]) -> dict[str, Any]:
    fields = vars(state["_predictor"])
    terms = vars(fields["terms"])
    designs = {"response": fields["response"], **_pick(terms, "fixed random hazard")}
    parameters = ("fixed", "hazard", "association", "baseline", "root", "log_sigma")
    predictor = {
        "arguments": _pick(vars(fields["given"]), "marker random hazard id visit time event"),
        "designs": {name: _design(vars(design)) for name, design in designs.items()},
        "baseline": _pick(vars(terms["baseline"]), "knots end"),
        "parameters": dict(zip(parameters, fields["parameters"], strict=True)),
        **_pick(fields, "splits is_duration"),
    }
    facts = _pick(state, "log_likelihood n n_events n_measurements n_unmeasured note")
    return facts | {"coefficients": state["_coefficients"], "predictor": predictor}
