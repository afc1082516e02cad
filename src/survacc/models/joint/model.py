"""A fitted joint model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import fill
from typing import TYPE_CHECKING, Self

import polars as pl

from survacc.data.columns import Frame
from survacc.data.times import GivenTimes, Times
from survacc.models.storage.stored import Content, Stored, fields_of
from survacc.numerics.arrays import Floats

if TYPE_CHECKING:
    from survacc.models.joint.prediction import Predictor

_HEADINGS = {
    "marker": "Marker",
    "hazard": "Log hazard ratios",
    "association": "Log hazard ratio per unit of the marker's current value",
    "variance": "Variances",
}


@dataclass(frozen=True, eq=False, repr=False)
class JointModel(Stored, kind="joint"):
    """What `joint_model` returns. It prints as a summary, pickles, and has `save`.

    Attributes
    ----------
    log_likelihood
        At the maximum.
    n
        The subjects.
    n_events
        Their events.
    n_measurements
        The marker values that are not null.
    n_unmeasured
        The subjects without any marker value, who contribute their survival alone.
    note
        Says so if a variance is on the boundary, and is None otherwise.
    """

    log_likelihood: float
    n: int
    n_events: int
    n_measurements: int
    n_unmeasured: int
    note: str | None
    _predictor: "Predictor" = field(kw_only=True)
    _coefficients: dict[str, Floats | Sequence[str]] = field(kw_only=True)

    @property
    def coefficients(self) -> pl.DataFrame:
        """A frame of `part, term, estimate, std_error, conf_low, conf_high, p_value`.

        The parts are `marker`, `hazard`, `association` and `variance`, in that order. Standard
        errors come from the observed information. Intervals are Wald's, on the log scale for
        variances.
        """
        return pl.DataFrame(self._coefficients, nan_to_null=True)

    def predict(self, visits: Frame, landmark: Times, horizon: Times) -> Frame:
        """Each subject's chance of staying event-free from `landmark` to `landmark + horizon`.

        It is conditional on survival to the landmark and on the marker values up to it, and
        averages over the random effects. Later visits are not read. A subject without a marker
        value so far is predicted from the covariates alone.

        Parameters
        ----------
        visits
            One row per visit, with the columns that the model was fitted to. Without the `time`
            column, every subject is taken to be at risk. With it, someone must be.
        landmark, horizon
            A time, or a list. Each window must end within the follow-up of the training data.

        Returns
        -------
        DataFrame or LazyFrame
            One row per landmark, horizon and subject at risk, lazy if `visits` is. It holds the id,
            `landmark`, `horizon`, and:

            - `survival`: S(end) / S(landmark).
            - The time, event and covariates.
            - `survival_after_censoring`: S(end) / S(time), or 1 for those followed to the end. It
              is what `auc` and `prediction_error` need for `method="model"`.
            - The last known value of every other column, for use as `weight=` or `by=`.

            Score several landmarks with `landmark="landmark"`, and several horizons one at a time.
            An id, time or event that was given as an expression is called `id`, `time` or `event`.

        Examples
        --------
        >>> import survacc
        >>> visits = survacc.simulate.joint_cohort(300)
        >>> model = visits.survacc.joint_model("y ~ year", random="year", id="id", visit="year")
        >>> model.predict(visits, landmark=2, horizon=1).columns[:6]
        ['id', 'landmark', 'horizon', 'survival', 'time', 'event']
        """
        windows = GivenTimes.parse(landmark, "landmark"), GivenTimes.parse(horizon, "horizon")
        return self._predictor.predict(visits, *windows)

    def baseline_hazard(self, at: Times) -> pl.DataFrame:
        """`time` and `hazard`, where the marker and every term of the hazard formula are 0.

        Parameters
        ----------
        at
            A time or a list.
        """
        return self._predictor.baseline_hazard(GivenTimes.parse(at, "at"))

    def _content(self) -> Content:
        parts = {"coefficients": self._coefficients, "predictor": self._predictor.content()}
        return fields_of(self) | parts

    @classmethod
    def _from_content(cls, content: Content) -> Self:
        from survacc.models.joint.prediction import Predictor

        facts = dict(content)
        predictor = Predictor.from_content(facts.pop("predictor"))
        return cls(_predictor=predictor, _coefficients=facts.pop("coefficients"), **facts)

    def __repr__(self) -> str:
        given, baseline = self._predictor.given, self._predictor.terms.baseline
        unit = ", with time in days" if self._predictor.is_duration else ""
        lines = [
            f"Joint model by maximum likelihood{unit}",
            f"  marker: {given.marker}",
            f"  random: {given.random}",
            f"  hazard: {given.hazard}, on a spline with {len(baseline.knots) - 2} inner knot(s)",
            f"{self.n:,} subjects, {self.n_events:,} events, {self.n_measurements:,} marker values",
            f"{self.n_unmeasured:,} subjects have no marker value and contribute survival alone",
            f"Log-likelihood {self.log_likelihood:.2f}",
            "",
        ]
        width = max(map(len, self.coefficients["term"]))
        lines.append(" " * (width + 2) + "".join(f"{n:>11}" for n in self.coefficients.columns[2:]))
        for (part,), rows in self.coefficients.group_by("part", maintain_order=True):
            lines.append(_HEADINGS[str(part)])
            for _, term, *numbers in rows.iter_rows():
                cells = ("" if number is None else f"{number:.4g}" for number in numbers)
                lines.append(f"  {term:<{width}}{''.join(f'{c:>11}' for c in cells)}".rstrip())
        if self.note is not None:
            lines += ["", fill(self.note, 80)]
        return "\n".join(lines)
