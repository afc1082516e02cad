"""The pairs behind an AUC, numbered so that any stretch of them can be listed on its own."""

import numpy as np

from survacc.data.window import Window
from survacc.numerics.arrays import Bools, Ints


class PairList:
    """Row `firsts[k]` stands as the case against `counts[k]` rows of `seconds`, from `lows[k]` on.

    All are positions in the cohort. Those censored inside the window are among both, except under
    censoring weights. Groups that are not `wanted` have no pairs.
    """

    def __init__(self, window: Window, method: str, wanted: Bools) -> None:
        cohort = window.cohort
        self.is_censored = window.is_lost
        is_first = window.is_case
        is_second = ~is_first & ~self.is_censored
        if method != "ipcw":
            is_first, is_second = is_first | self.is_censored, is_second | self.is_censored
        self.firsts = np.flatnonzero(is_first & cohort.per_row(wanted))
        self.seconds = np.flatnonzero(is_second)
        self.group = cohort.group_of(self.firsts)

        self._seconds_before = before = np.append(0, is_second.cumsum())
        starts, stops = cohort.group_bounds[self.group], cohort.group_bounds[self.group + 1]
        if method == "model":
            # Rows of one time and status leave together, and only later ones are their controls.
            is_last = np.ones(len(cohort), np.bool_)
            is_last[:-1] = (np.diff(cohort.time) != 0) | (np.diff(cohort.status) != 0)
            tie = (is_last.cumsum() - is_last)[self.firsts]
            starts = np.minimum(np.flatnonzero(is_last)[tie] + 1, stops)
        self.lows = before[starts]
        self._skips_itself = method == "imputed"
        self.counts = before[stops] - self.lows - (self._skips_itself & is_second[self.firsts])
        self._offsets = np.append(0, self.counts.cumsum())

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def stretch(self, start: int, stop: int) -> tuple[Ints, Ints, Ints]:
        """The group, the case and the control of the pairs numbered from `start` up to `stop`."""
        offsets = self._offsets
        low, high = np.searchsorted(offsets, start, "right") - 1, np.searchsorted(offsets, stop)
        k = np.arange(low, high).repeat(np.diff(offsets[low : high + 1].clip(start, stop)))
        cases = self.firsts[k]
        places = np.arange(start, stop) - offsets[k] + self.lows[k]
        if self._skips_itself:
            places += self.is_censored[cases] & (places >= self._seconds_before[cases])
        return self.group[k], cases, self.seconds[places]

    def kinds(self, cases: Ints, controls: Ints) -> Ints:
        """1, plus 1 if the case is one censored inside the window, plus 2 if the control is."""
        is_censored = self.is_censored.view(np.int8)
        kinds: Ints = 1 + is_censored[cases] + 2 * is_censored[controls]
        return kinds
