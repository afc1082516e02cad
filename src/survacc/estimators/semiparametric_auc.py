"""The incident AUC in which everyone at risk stands in for the case, by hazard."""

import numpy as np

from survacc import kernels
from survacc.arrays import Floats
from survacc.estimators.moments import Moments
from survacc.inputs.cohort import Cohort, take_weight
from survacc.inputs.entries import NO_ENTRIES
from survacc.scoring.ordered_pairs import against_controls
from survacc.scoring.scores import Scores
from survacc.threads import in_slices, side_by_side, task_map

# Scores that span less have hazards well within the range of floats, with room left for weights.
_MAX_SPREAD = 600.0
# Up to this strain, round-off in running sums moves the AUC by no more than about 1e-10.
_MAX_STRAIN = 1e6


def semiparametric_auc(cohort: Cohort, scores: Scores, at: Moments) -> Floats:
    value = _by_running_sums(cohort, scores, at)
    if value is None:
        value = _by_rescaled_tree(cohort, scores, at)
    return value.clip(0, 1, out=value)


def _by_running_sums(cohort: Cohort, scores: Scores, at: Moments) -> Floats | None:
    """None if hazards overflow, or if those who left dwarf those who stay."""
    risk, ranks, weight = scores.risk, scores.ranks, cohort.weight_or_count
    low, high = (risk.min(), risk.max()) if len(cohort) else (0.0, 0.0)
    if high - low >= _MAX_SPREAD:
        return None
    hazard = np.empty(len(cohort))

    def exponentiate(part: slice) -> None:
        np.exp(risk[part] - (low + (high - low) / 2), out=hazard[part])
        if cohort.is_weighted:
            hazard[part] *= weight[part]

    in_slices(exponentiate, len(cohort))
    entering = (cohort.entry or NO_ENTRIES).rows
    entry_ranks, entry_hazard = (kernels.sums.take(values, entering) for values in (ranks, hazard))
    weights, hazards = (weight, take_weight(weight, entering)), (hazard, entry_hazard)
    fullest, n_ranks = np.empty(cohort.n_groups, np.int64), scores.n_ranks
    kernels.running_pairs.find_fullest(at.bounds, at.stops, at.entered, fullest)
    sums = np.empty((2, 3, len(at.time)))

    def sweep(task: tuple[bool, int]) -> float:
        """Unflipped, the pairs whose stand-in case joined later; flipped, the rest."""
        flipped, step = task
        first, second = (weights, hazards) if flipped else (hazards, weights)
        return kernels.running_pairs.sweep(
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
            kernels.tree.new_tree(n_ranks, second[0]),
            sums[int(flipped)],
        )

    tasks = [(flipped, step) for flipped in (True, False) for step in (-1, 1)]
    strains = list(task_map(sweep, tasks, rows=len(cohort)))
    if max(strains[:2]) * max(strains[2:]) > _MAX_STRAIN:
        return None
    (pairs, controls, event_hazard), (other_pairs, control_hazard, _) = sums
    value: Floats = (pairs + other_pairs) / (event_hazard + control_hazard) / controls
    return value


def _by_rescaled_tree(cohort: Cohort, scores: Scores, at: Moments) -> Floats:
    """Several times slower, and exact whatever the scores."""
    entering = (cohort.entry or NO_ENTRIES).rows
    rows = cohort.bounds, scores.risk, cohort.weight, scores.ranks, entering
    totals, earned = side_by_side(
        lambda: kernels.hazard_pairs.control_totals(*rows, at.bounds, at.stops, at.entered),
        lambda: against_controls(cohort, scores)[0],
        rows=len(cohort),
    )
    value = np.empty(len(at.time))
    kernels.hazard_pairs.share_ranked_right(
        at.starts, at.stops, scores.risk, cohort.weight, earned, totals, value
    )
    return value
