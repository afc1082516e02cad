"""The methods of `concordance`, and what they have in common."""

from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import measure
from survacc.inference.metric import Arguments, Metric
from survacc.metrics.pairs.refusals import refuse_censoring_model
from survacc.numerics.arrays import Floats

CONCORDANCE = measure("concordance", "Concordance", "logit", guide=0.5)
NO_PAIR = "no comparable pair: no one outlasts an event"


class Concordance(Metric):
    verb = "concordance"
    needs_window = needs_follow_up = False
    within_folds = True
    method: str

    def check(self, given: Arguments) -> None:
        refuse_censoring_model(given, self.verb, self.uses_censoring)

    def support(self, window: Window) -> Floats:
        return window.cohort.effective(window.is_case)

    def refuse_cause(self, given: Arguments) -> None:
        if given.cause is not None:
            raise InputError(
                f"`method={self.method!r}` knows of one kind of event. With `cause`, a case must "
                "also meet those who had a competing event before it. Pass `method='harrell'` or "
                "`'uno'`."
            )
