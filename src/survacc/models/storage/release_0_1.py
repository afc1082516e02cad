"""Opens the pickles of release 0.1, which name its classes by their path and hold their fields.

Every old path is made to import, whether or not a module is there now. A model's path gives its
present class, whose `__setstate__` calls `migrate`. The other paths give something that just keeps
the fields. `migrate` turns those into the content of format 1, so it knows no present class.

A present class that keeps an old path and name receives the old fields itself. It must then have
no `__slots__`, and no `__setstate__` but that of `Stored`.
"""

import sys
from collections.abc import Mapping, Sequence
from copy import copy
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


# Text is the kind of a stored model.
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

    class OldModule(ModuleType):
        def __getattr__(self, name: str) -> Any:
            classes = _CLASSES[self.__name__]
            if name == "__path__" and not classes:
                return getattr(self.__spec__, "submodule_search_locations", None) or []
            if name not in classes:
                raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
            found = classes[name]
            return kinds[found] if isinstance(found, str) else found

    class Importer:
        def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
            if name not in _CLASSES:
                return None
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            spec: Any = next(filter(None, (each.find_spec(name, path) for each in later)), None)
            if spec is None or spec.loader is None:
                return ModuleSpec(name, self)  # type: ignore[arg-type]
            spec.loader = copy(spec.loader)
            spec.loader.create_module = self.create_module
            return spec  # type: ignore[no-any-return]

        def create_module(self, spec: ModuleSpec) -> ModuleType:
            return OldModule(spec.name)

        def exec_module(self, module: ModuleType) -> None:
            pass

    for name in _CLASSES.keys() & sys.modules.keys():
        sys.modules[name].__class__ = OldModule
    sys.meta_path.insert(0, Importer())


def migrate(state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A model's content, and the attributes that the rest of the pickle may ask it for."""
    if "_predictor" in state:
        return _joint(state), {}
    if "_score" in state:
        return state["_score"], {}
    curve = {
        "score": {
            "design": _design(vars(state["_design"])),
            "estimates": state["_estimates"],
            "centre": state["_centre"],
        },
        "baseline": state["_baseline"] and _baseline(vars(state["_baseline"])),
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


def _baseline(fields: Mapping[str, Any]) -> dict[str, Any]:
    names = "bounds times hazard last_times tolerance is_duration"
    return _pick(fields, names) | {"is_log": False}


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
