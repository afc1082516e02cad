"""The models of censoring that cannot weigh pairs of rows."""

from survacc.errors import InputError
from survacc.inference.metric import Arguments, is_censoring_model


def refuse_censoring_model(given: Arguments, verb: str, is_weighted: bool) -> None:
    if not is_censoring_model(given.censoring):
        return
    if not isinstance(given.censoring, str):
        raise InputError(
            f"In `{verb}`, `censoring` cannot be a curve: the weight of a pair would need each "
            "member's curve at the other's time. Pass a formula, leave it out, or use `auc`."
        )
    if not is_weighted:
        raise InputError(
            f"This method of `{verb}` has no censoring weights for a formula to give. Leave "
            "`censoring` out or, for the concordance, pass `method='uno'`."
        )
    if given.entry is not None and given.landmark is None:
        raise InputError(
            "A model of `censoring` needs rows that start together. With `entry`, pass a "
            "`landmark`, or leave `censoring` out."
        )
