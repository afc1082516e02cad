"""The methods of `concordance`, and what they have in common."""

from typing import ClassVar

from survacc.errors import InputError
from survacc.inference.estimate import measure
from survacc.inference.metric import Arguments, Metric

CONCORDANCE = measure("concordance", "Concordance", "logit", guide=0.5)
NO_PAIR = "no comparable pair: no one outlasts an event"


class Concordance(Metric):
    verb = "concordance"
    refuses: ClassVar = {
        "censoring": "a pair's weight would need each member's curve at the other's time. Use "
        "`auc`."
    }
    needs_window = needs_follow_up = False
    method: str

    def refuse_cause(self, given: Arguments) -> None:
        if given.cause is not None:
            raise InputError(
                f"`method={self.method!r}` knows of one kind of event. With `cause`, a case must "
                "also meet those who had a competing event before it. Pass `method='harrell'` or "
                "`'uno'`."
            )
