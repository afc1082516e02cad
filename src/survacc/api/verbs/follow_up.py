"""`time` and `event` from dates."""

from collections.abc import Mapping, Sequence
from datetime import date
from itertools import islice
from typing import TypeAlias

import polars as pl

from survacc.api.glossary import documented
from survacc.data.checks import CENSORED_LABEL
from survacc.data.columns import Column, Columns, Frame, listed
from survacc.data.dates import Dated, FollowUp
from survacc.data.selection import Selection
from survacc.errors import InputError

When: TypeAlias = Column | date


@documented
def follow_up(
    frame: Frame,
    *,
    start: When,
    event: Columns | Mapping[str, Columns],
    end: When | Sequence[When],
) -> Frame:
    """The frame with the columns `time`, a Duration, and `event`, from Date or Datetime columns.

    Follow-up ends at the earliest of the dates that is not null, and an event on the last day
    counts. If `start` or an event is a Date, `time` counts whole days. Otherwise a Date in `end`
    lasts until midnight. A row whose dates are all null stays blank.

    Parameters
    ----------
    start
        When follow-up starts: a column, or one date for everyone.
    event
        The date of the event, which is null if there was none. A list is a composite event, which
        happens at the earliest of its dates. For competing risks, a dict of the causes' names to
        either. `event` is then an Enum of `"censored"` and those names, for use with `cause=`, and
        the first cause listed wins a tie.
    end
        When observation ends: a column or a date, or a list such as the last contact and the day
        that the data were drawn.

    Raises
    ------
    InputError
        For an event or an end before the start, a row with no start or no end, dates held as text,
        or different time zones.

    Examples
    --------
    >>> from datetime import date
    >>> df = pl.DataFrame({"joined": [date(2026, 1, 1)] * 2, "left": [date(2026, 1, 8), None]})
    >>> df = df.survacc.follow_up(start="joined", event="left", end=date(2026, 1, 31))
    >>> df.select(pl.col("time").dt.total_days(), "event").rows()
    [(7, True), (30, False)]
    """
    selection = Selection(frame)
    causes: list[str] = list(event) if isinstance(event, Mapping) else []
    are_names = all(isinstance(x, str) and x != CENSORED_LABEL for x in causes)
    if isinstance(event, Mapping) and not (causes and are_names):
        raise InputError(
            f"The keys of `event` must be the causes' names, other than {CENSORED_LABEL!r}, got "
            f"{causes}. Pass the date of censoring as `end`."
        )
    if not listed(end):
        raise InputError("`end` is empty. Pass the last contact, or the day the data were drawn.")
    events = [listed(each) for each in (event.values() if isinstance(event, Mapping) else [event])]
    if not all(events):
        raise InputError("`event` is empty, or one of its causes is. Pass the column of its dates.")
    dates = FollowUp(
        Dated.of(selection, start, "start"),
        [Dated.of(selection, each, "event") for parts in events for each in parts],
        [Dated.of(selection, each, "end") for each in listed(end)],
    )
    of_parts = iter(dates.happened())
    happened = [pl.any_horizontal(islice(of_parts, len(parts))) for parts in events]
    status = happened[0]
    if causes:
        labels = pl.Enum([CENSORED_LABEL, *causes])
        chosen = [pl.when(happened[k]).then(pl.lit(name, labels)) for k, name in enumerate(causes)]
        status = pl.coalesce(chosen).fill_null(pl.lit(CENSORED_LABEL, labels))
    return frame.with_columns(time=dates.time(), event=pl.when(dates.has_start).then(status))
