"""The model-weighted AUC, split by kind of pair."""

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import AfterCensoring, Predictions
from survacc.metrics.auc.components import AucComponents, Method


@documented
def auc_components(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    method: Method = "model",
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    survival_after_censoring: AfterCensoring | None = None,
) -> Frame:
    """How much of a model-weighted AUC was observed, and how much the model filled in.

    Pairs of kind 1 hold a case and a control. One who was censored in the window stands as the case
    in kind 2, as the control in kind 3, and on both sides in kind 4. No pair is built.

    Parameters
    ----------
    method
        As in `auc`. Censoring weights give pairs of kind 1 alone, so they are not offered.
    id
        Joins a subject's start-stop rows, and guards stacked landmark data against repeats.
    {shared}

    Returns
    -------
    DataFrame or LazyFrame
        A row per window and `kind`, with its `n_pairs` and their `pair_weight`. `auc` is the share
        of that weight which is ranked right. `contribution` divides by the weight of all kinds
        instead, and sums to the whole AUC.

    Examples
    --------
    >>> df = pl.DataFrame(
    ...     {"time": [1, 2, 5], "event": [1, 0, 0], "p": [2, 3, 1], "q": [None, 0.5, None]}
    ... )
    >>> parts = df.survacc.auc_components(risk="p", horizon=4, survival_after_censoring="q")
    >>> parts["contribution"].to_list()
    [0.5, 0.25, 0.0, 0.0]
    """
    return score(frame, AucComponents(method), locals())
