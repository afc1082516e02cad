"""The weighted pairs behind an AUC."""

import polars as pl
from polars.io.plugins import register_io_source

from survacc.api.glossary import documented
from survacc.api.pair_listing import PairListing
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import AfterCensoring, Arguments, CensoringChoice, Predictions
from survacc.metrics.auc.estimate import Method


@documented
def pairs(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    horizon: Times,
    method: Method = "ipcw",
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    cause: int | str | None = None,
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    by: Columns | None = None,
    censoring: CensoringChoice | None = None,
    survival_after_censoring: AfterCensoring | None = None,
) -> Frame:
    """The pairs of a case and a control behind `auc`, which is their weighted mean of `concordant`.

    Their number grows with the square of the rows. A DataFrame is refused past 30 million pairs; a
    LazyFrame streams any number to a sink or an aggregation. A window whose AUC is undefined has no
    pairs, and `auc` says why.

    Parameters
    ----------
    method
        As in `auc`.
    id
        What `case` and `control` show in place of the row number. With `entry`, it also joins a
        subject's start-stop rows.
    {shared}

    Returns
    -------
    DataFrame or LazyFrame
        One row per pair, with its `pair_weight`, by prediction, window and group. `kind` is 1 for a
        case and a control, 2 if one censored in the window stands as the case, 3 if one stands as
        the control, and 4 if both do. `concordant` is 1 if the case has the higher risk, 0.5 for a
        tie, and otherwise 0.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [1, 5, 6], "event": [1, 0, 0], "p": [4, 4, 1]})
    >>> df.survacc.pairs(risk="p", horizon=4).select("case", "control", "concordant").rows()
    [(0, 1, 0.5), (0, 2, 1.0)]
    """
    listing = PairListing(frame, method, Arguments(locals()))
    if isinstance(frame, pl.DataFrame):
        return listing.whole()
    return register_io_source(listing.stream, schema=listing.schema(listing.selection.schema()))
