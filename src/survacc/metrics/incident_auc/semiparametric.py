"""The incident AUC in which everyone at risk stands in for the case, by hazard."""

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.entries import NO_ENTRIES
from survacc.data.scores import Scores
from survacc.metrics.incident_auc.event_times import EventTimes
from survacc.metrics.incident_auc.hazard_tree import share_ranked_right
from survacc.metrics.incident_auc.running_pairs import find_fullest, running_sums
from survacc.metrics.pairs.ordered import against_controls
from survacc.numerics.arrays import Floats
from survacc.numerics.sorting import group_of_rows, sort
from survacc.numerics.sums import take
from survacc.numerics.threads import in_slices, task_map
from survacc.numerics.tree import new_tree

# Scores that span less have hazards well within the range of floats, with room left for weights.
_MAX_RANGE = 600.0
# Up to this strain, round-off in running sums moves the AUC by no more than about 1e-10.
_MAX_STRAIN = 1e6


def semiparametric_auc(cohort: Cohort, scores: Scores, at: EventTimes) -> Floats:
    value = _by_running_sums(cohort, scores, at)
    if value is None:
        value = _by_rescaled_tree(cohort, scores, at)
    return value.clip(0, 1, out=value)


def _by_running_sums(cohort: Cohort, scores: Scores, at: EventTimes) -> Floats | None:
    """None if hazards overflow, or if those who left dwarf those who stay."""
    risk, ranks, weight = scores.risk, scores.ranks, cohort.compact_weight
    low, high = (risk.min(), risk.max()) if len(cohort) else (0.0, 0.0)
    if high - low >= _MAX_RANGE:
        return None
    hazard = np.empty(len(cohort))

    def exponentiate(part: slice) -> None:
        np.exp(risk[part] - (low + (high - low) / 2), out=hazard[part])
        if cohort.is_weighted:
            hazard[part] *= weight[part]

    in_slices(exponentiate, len(cohort))
    entering = (cohort.entry or NO_ENTRIES).rows
    entry_ranks, entry_hazard = (take(values, entering) for values in (ranks, hazard))
    weights, hazards = (weight, take(weight, entering)), (hazard, entry_hazard)
    fullest, n_ranks = np.empty(cohort.n_groups, np.int64), scores.n_ranks
    find_fullest(at.bounds, at.stops, at.entered, fullest)
    sums = np.empty((2, 3, len(at.time)))

    def sweep(task: tuple[bool, int]) -> float:
        """Each pair is added when its second member joins the controls.

        Unflipped, that member stands as the case. Flipped, it is the control.
        """
        flipped, step = task
        first, second = (weights, hazards) if flipped else (hazards, weights)
        return running_sums(
            cohort.bounds,
            at.bounds,
            fullest,
            at.stops if flipped else at.starts,
            at.stops,
            at.entered,
            (ranks, first[0], second[0]),
            (entry_ranks, first[1], second[1]),
            flipped,
            step,
            new_tree(n_ranks, second[0]),
            sums[int(flipped)],
        )

    tasks = [(flipped, step) for flipped in (True, False) for step in (-1, 1)]
    strains = list(task_map(sweep, tasks, rows=len(cohort)))
    if max(strains[:2]) * max(strains[2:]) > _MAX_STRAIN:
        return None
    (pairs, controls, event_hazard), (other_pairs, control_hazard, _) = sums
    value: Floats = (pairs + other_pairs) / (event_hazard + control_hazard) / controls
    return value


def _by_rescaled_tree(cohort: Cohort, scores: Scores, at: EventTimes) -> Floats:
    """Several times slower, and exact whatever the scores."""
    place, value = np.empty(len(cohort), np.int32), np.empty(len(at.time))
    place[sort(scores.risk, group_of_rows(cohort.bounds))[0]] = np.arange(len(cohort))
    rows = cohort.bounds, scores.risk, cohort.weight, place, (cohort.entry or NO_ENTRIES).rows
    times = at.bounds, at.starts, at.stops, at.entered
    share_ranked_right(*rows, *times, against_controls(cohort, scores)[0], value)
    return value
