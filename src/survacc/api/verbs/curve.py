"""A curve from predictions at fixed times."""

import numpy as np

from survacc.api.glossary import documented
from survacc.data.columns import Columns, column, listed
from survacc.data.grid import Grid
from survacc.data.grid_curve import GridCurve
from survacc.data.times import GivenTimes, Times
from survacc.errors import InputError


@documented
def curve(values: Columns, *, times: Times) -> GridCurve:
    """A right-continuous step curve through each row's predictions at some times.

    Before the first time it is 1 as `survival=` or `censoring=`, and 0 as `risk=`. It is not
    extrapolated, so a window that outlasts the last time has no estimate.

    Parameters
    ----------
    values
        An Array or List column with a value per time, or one column per time.
    times
        The increasing times of those values.

    Examples
    --------
    >>> df = pl.DataFrame({"s": [[0.9, 0.6], [0.8, 0.3]]})
    >>> survival = survacc.curve("s", times=[1, 5])
    >>> df.select(survival(4)).to_series().to_list()
    [0.9, 0.8]
    """
    given = GivenTimes.parse(times, "times")
    if (np.diff(given.values) <= 0).any():
        raise InputError(
            "The `times` of a curve must increase strictly. Sort them, and the values with them."
        )
    if not listed(values):
        raise InputError("`values` is empty. Pass an Array or List column, or a column per time.")
    columns = [each if isinstance(each, str) else column(each, "values") for each in listed(values)]
    return GridCurve(tuple(columns), Grid(given, is_linear=False, extend=False))
