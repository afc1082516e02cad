"""What the metrics of whole curves ask of a design."""

from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.metric import Arguments, Metric
from survacc.numerics.arrays import Floats

ONE_KIND = (
    "it judges the time to one kind of event. Pass `event=pl.col(...) > 0` with the curve of being "
    "free of every cause, or judge one cause's incidence with `evaluate`."
)


class WholeCurveMetric(Metric):
    reads = "curves"
    needs_window = needs_follow_up = uses_censoring = False

    def check(self, given: Arguments) -> None:
        if given.entry is not None and given.landmark is None:
            raise InputError(
                f"With `entry`, `{self.verb}` needs a `landmark`, from which everyone's curve "
                "starts."
            )

    def support(self, window: Window) -> Floats:
        return window.cohort.effective(window.is_case)
