"""A metric as scikit-learn's searches take it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from survacc.api.arrays import ArrayMetric, parsed
from survacc.data.grid import Grid
from survacc.errors import InputError


class Scorer:
    def __init__(self, verb: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
        if own := [
            x
            for x in ("time", "event", "entry", "id", "weight", "count", "strata", "cause")
            if x in keywords
        ]:
            raise InputError(
                f"A scorer reads the outcome from `y`, and takes no `{own[0]}`. Write a function "
                "of (model, X, y) that calls `survacc.metric`."
            )
        metric, given = parsed(verb, keywords)
        if np.size(given.landmark) > 1 or (np.size(given.horizon) > 1 and not metric.integrated):  # type: ignore[arg-type]
            raise InputError("A scorer gives one number. Pass one window, or `integrated=True`.")
        self._verb, self._keywords, self._reads = verb, keywords, metric.reads
        self._needs_curve = metric.model_weights or metric.reads in ("probabilities", "curves")
        is_loss = metric.verb.endswith("_error") and not keywords.get("scaled")
        self._sign = -1.0 if is_loss else 1.0

    def __repr__(self) -> str:
        listed = "".join(f", {name}={value!r}" for name, value in self._keywords.items())
        return f"survacc.scorer({self._verb.__name__!r}{listed})"

    def __call__(self, model: Any, X: Any, y: np.ndarray) -> float:
        names = list(getattr(getattr(y, "dtype", None), "names", None) or ())
        if len(names) != 2:
            raise InputError(
                "`y` must be a structured array of the event and then the time, as "
                "`sksurv.util.Surv.from_arrays` makes."
            )
        event, time = names[::-1] if y.dtype[1].kind == "b" else names
        metric = ArrayMetric(self._verb, {**self._keywords, "time": y[time], "event": y[event]})
        [estimate] = metric.estimates(*self._predictions(model, X))
        if estimate.undefined:
            raise InputError(
                f"This fold has no `{self._verb.__name__}`: "
                f"{np.ravel(estimate.undefined[0].text)[0]}."
            )
        return self._sign * float(estimate.value[0])

    def _predictions(self, model: Any, X: Any) -> tuple[dict[str, Any], Grid | None]:
        last = model
        while hasattr(last, "steps") or hasattr(last, "best_estimator_"):
            last = last.steps[-1][1] if hasattr(last, "steps") else last.best_estimator_
        # scikit-survival marks the models that predict times.
        gives_times = not getattr(last, "_predict_risk_score", True)
        if self._reads == "times" and gives_times:
            return {"predicted": model.predict(X)}, None
        if not (self._needs_curve or self._reads == "times"):
            return {"risk": model.predict(X) * (-1 if gives_times else 1)}, None
        if not hasattr(last, "predict_survival_function"):
            raise InputError(
                f"`{self._verb.__name__}` needs curves here, and {type(last).__name__} has no "
                "`predict_survival_function`. Score its ranking, with 'auc' or 'concordance'."
            )
        # A search does not pass on its best model's curves, nor does a pipeline that ends in one.
        while not hasattr(model, "predict_survival_function"):
            if hasattr(model, "steps"):
                X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
            else:
                model = model.best_estimator_
        curves = model.predict_survival_function(X, return_array=True)
        return {"survival": curves}, Grid.of(last.unique_times_, "step", False)
