"""A curve from predictions at fixed times."""

from survacc.api.glossary import documented
from survacc.data.columns import Columns, column, listed
from survacc.data.grid import Grid, Interpolation
from survacc.data.grid_curve import GridCurve
from survacc.data.times import Times
from survacc.errors import InputError


@documented
def curve(
    values: Columns, *, times: Times, interpolation: Interpolation = "linear", extend: bool = False
) -> GridCurve:
    """A curve through each row's predictions at some times.

    At time 0 it is 1 as `survival=` or `censoring=`, and 0 as `risk=`, unless `times` starts at 0.
    Called with a time, it gives an expression. It then starts at 0 in the rows that rise, and at 1
    in the others.

    Parameters
    ----------
    values
        An Array or List column with a value per time, or one column per time.
    times
        The increasing times of those values.
    interpolation
        `"linear"` joins the points. `"step"` holds each value until the next time, which is right
        for curves that are steps, such as a forest's or a Cox model's.
    extend
        Hold the last value for ever. Otherwise a window that outlasts `times` has no estimate.

    Examples
    --------
    >>> df = pl.DataFrame({"s": [[0.9, 0.6], [0.8, 0.3]]})
    >>> survival = survacc.curve("s", times=[1, 5])
    >>> df.select(survival(3)).to_series().to_list()
    [0.75, 0.55]
    """
    grid = Grid.of(times, interpolation, extend)
    if not listed(values):
        raise InputError("`values` is empty. Pass an Array or List column, or a column per time.")
    columns = [each if isinstance(each, str) else column(each, "values") for each in listed(values)]
    return GridCurve(tuple(columns), grid)
