"""Calibration of whole curves."""

from concurrent.futures import Executor

from survacc.api.driver import score
from survacc.api.glossary import documented
from survacc.data.columns import Column, Columns, Frame
from survacc.data.times import Times
from survacc.inference.metric import Predictions
from survacc.metrics.whole_curves.d_calibration import DCalibration


@documented
def d_calibration(
    frame: Frame,
    *,
    risk: Predictions | None = None,
    survival: Predictions | None = None,
    bins: int = 10,
    horizon: Times | None = None,
    landmark: Times | Column | None = None,
    time: Column = "time",
    event: Column = "event",
    entry: Column | None = None,
    id: Column | None = None,
    weight: Column | None = None,
    count: Column | None = None,
    by: Columns | None = None,
    confidence: float | None = 0.95,
    reference: str | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
) -> Frame:
    """The share of subjects whose predicted survival, at their own time, lies in each bin.

    Under the true curves, all shares are equal (Haider et al. 2020). A censored subject spreads
    evenly below their survival, and one who outlasts the curve is censored at its end. Times in
    whole days, months or years hide when an event fell. So where five or more events share a time,
    among 50 or more subjects, they are taken to have fallen since the events before them, and each
    spreads evenly over its survival in that step. This suits times that were rounded up, and a
    `landmark` in whole steps. In a smaller cohort, such times leave the top bin too empty.

    Parameters
    ----------
    risk, survival
        A curve of cumulative incidence or of survival, or a list or dict of them.
    bins
        The number of equal bins from 0 to 1, at most 100. Each includes its lower edge.
    horizon
        Cut follow-up this long after the landmark.
    {shared}

    Returns
    -------
    DataFrame or LazyFrame
        A row for each `bin`, named by its upper edge. `p_value` is that of Pearson's test of equal
        shares, which in a large cohort also rejects true curves on a coarse grid. With `reference`,
        the paired test of each share is `difference_p_value`.

    Examples
    --------
    >>> df = pl.DataFrame({"time": [2, 6], "event": [1, 0]})
    >>> df.survacc.d_calibration(survival=lambda t: 1 - t / 10, bins=2)["estimate"].to_list()
    [0.5, 0.5]
    """
    return score(frame, DCalibration(bins), locals())
