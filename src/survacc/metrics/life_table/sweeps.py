"""Risk sets and product-limit curves, for rows sorted by group, time and status.

A step is a distinct time of one group, and `steps` delimits the groups among the steps as `bounds`
does among the rows. `entering` and `positions` list the late entries in order, each with the first
row at whose time it is at risk. Both are empty when all rows start together.
"""

from survacc.numerics.arrays import CASE, CENSORED, COMPETING, CONTINUED, Floats, Ints
from survacc.numerics.compiled import kernel, span
from survacc.numerics.sums import add_exactly


@kernel
def count_steps(bounds: Ints, time: Floats, steps: Ints) -> None:
    steps[0] = count = 0
    for g in range(len(bounds) - 1):
        times = time[bounds[g] : bounds[g + 1]]
        count += len(times) > 0
        for i in range(1, len(times)):
            count += times[i] != times[i - 1]
        steps[g + 1] = count


@kernel
def tabulate(
    bounds: Ints,
    steps: Ints,
    time: Floats,
    status: Ints,
    weight: Floats,
    entering: Ints,
    positions: Ints,
    table: Floats,
) -> None:
    """Per step, the rows of `table`: time, the weight at risk, of cases, of competing events and
    of censorings, then S = Π (1 - events / at risk) and G = Π (1 - censored / event-free)."""
    step_time, at_risk, cases, competing = table[0], table[1], table[2], table[3]
    censored, survival, uncensored = table[4], table[5], table[6]
    for g in range(len(bounds) - 1):
        i = k = bounds[g + 1] - 1
        total = lost = 0.0
        for s in range(steps[g + 1] - 1, steps[g] - 1, -1):
            if len(entering):
                while k >= bounds[g] and positions[k] > i:
                    total, lost = add_exactly(total, lost, -weight[entering[k]])
                    k -= 1
                # As many rows enter later as end later, so nobody outlasts this time.
                if k == i:
                    total = lost = 0.0
            staying, now = total + lost, time[i]
            case = other = leaving = 0.0
            while i >= bounds[g] and time[i] == now:
                case += weight[i] * (status[i] == CASE)
                other += weight[i] * (status[i] == COMPETING)
                leaving += weight[i] * (status[i] == CENSORED)
                staying += weight[i] * (status[i] == CONTINUED)
                total, lost = add_exactly(total, lost, weight[i])
                i -= 1
            event_free = staying + leaving
            step_time[s], at_risk[s] = now, event_free + other + case
            cases[s], competing[s], censored[s] = case, other, leaving
            survival[s] = event_free / at_risk[s]
            uncensored[s] = staying / event_free if event_free else 1.0
        product = reverse_product = 1.0
        for s in span(steps[g], steps[g + 1]):
            product *= survival[s]
            reverse_product *= uncensored[s]
            survival[s], uncensored[s] = product, reverse_product


@kernel
def sum_incidence(
    steps: Ints, at_risk: Floats, cases: Floats, competing: Floats, survival: Floats, out: Floats
) -> None:
    """The Aalen-Johansen sum of S(t-) cases / at risk."""
    for g in range(len(steps) - 1):
        total, before, is_only_cause = 0.0, 1.0, True
        for s in span(steps[g], steps[g + 1]):
            total += before * cases[s] / at_risk[s]
            before = survival[s]
            is_only_cause &= competing[s] == 0
            # Once everyone has become a case, round-off must not leave the sum short of 1.
            out[s] = 1.0 if is_only_cause and before == 0 else min(total, 1.0)


@kernel
def weight_at_risk(
    bounds: Ints,
    time: Floats,
    weight: Floats,
    entering_time: Floats,
    entering: Ints,
    at: Floats,
    tolerance: float,
    out: Floats,
) -> None:
    """Per group and ascending time t of `at`, the weight of the rows with entry < t <= time."""
    for g in range(len(bounds) - 1):
        i = k = bounds[g + 1] - 1
        total = lost = 0.0
        for j in range(len(at) - 1, -1, -1):
            while i >= bounds[g] and time[i] >= at[j] * (1 - tolerance):
                total, lost = add_exactly(total, lost, weight[i])
                i -= 1
            while len(entering) and k >= bounds[g] and entering_time[k] >= at[j]:
                total, lost = add_exactly(total, lost, -weight[entering[k]])
                k -= 1
            out[g * len(at) + j] = 0.0 if k == i else total + lost


@kernel
def give_to_rows(bounds: Ints, time: Floats, rows: Ints, values: Floats, out: Floats) -> None:
    """Give each row, at its place `rows[i]`, the value of its step."""
    s = -1
    for g in range(len(bounds) - 1):
        previous = -1.0
        for i in span(bounds[g], bounds[g + 1]):
            s += time[i] != previous
            previous = time[i]
            out[rows[i]] = values[s]
