"""Infinitesimal-jackknife variances of the Kaplan-Meier and Aalen-Johansen curves at every step.

Let u and v be a subject's influence on log S and on the incidence F, and b its weight at risk. At a
step with Y at risk, d events and an increase f of F, in this order:

    everyone:             v += f u - b f / Y
    a row with an event:  u -= w / Y, b -= w, and for a case v += S(t-) w / Y
    everyone:             u += b d / (Y (Y - d))

What happens to everyone is linear, so it moves the sums over subjects of all products of u, v and
b without visiting anyone. A subject is visited only when one of its rows enters or ends. Between
visits u = p + b C and v = q + p F + b D, where C and D are running sums, and (p, q, b) is stored.
"""

from typing import TypeAlias

import numpy as np

from survacc.numerics.arrays import CASE, COMPETING, Floats, Ints
from survacc.numerics.compiled import inner, kernel, prefetch, span, upcoming
from survacc.numerics.sums import add_exactly

Triple: TypeAlias = tuple[float, float, float]
# Σ u², Σ u b, Σ v², Σ v u, Σ v b, and Σ b² in two parts.
Sums: TypeAlias = tuple[float, float, float, float, float, float, float]


@kernel
def standard_errors(
    bounds: Ints,
    steps: Ints,
    time: Floats,
    status: Ints,
    weight: Floats,
    subject: Ints,
    positions: Ints,
    entering_weight: Floats,
    entering_subject: Ints,
    at_risk: Floats,
    cases: Floats,
    competing: Floats,
    survival: Floats,
    stored: Floats,
    errors: Floats,
) -> None:
    """The standard errors of S and of F, as the two rows of `errors`.

    The `entering` arrays are in order of entry, and `positions` is empty if all start together.
    `stored` has three zeros for each subject. It is empty, as are the subjects, if each row is a
    subject and all start together.
    """
    is_stored = len(stored) > 0
    for g in range(len(bounds) - 1):
        i = k = bounds[g]
        end = bounds[g + 1]
        if i == end:
            continue
        # Weights in any unit must survive being squared.
        scale = 1 / at_risk[steps[g]]
        sums: Sums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        big_c = big_f = big_d = 0.0
        before, is_only_cause, j = 1.0, True, 0
        for s in span(steps[g], steps[g + 1]):
            while k < end and (len(positions) == 0 or positions[k] <= i):
                own, w = (0.0, 0.0, 0.0), entering_weight[k] * scale
                if is_stored:
                    prefetch(stored, 3 * np.int64(upcoming(entering_subject, k)))
                    j = 3 * entering_subject[k]
                    own = stored[j], stored[j + 1], stored[j + 2]
                own, sums = _visit(own, (big_c, big_f, big_d), sums, 0.0, 0.0, w)
                if is_stored:
                    stored[j], stored[j + 1], stored[j + 2] = own
                k += 1

            share = 1 / (at_risk[s] * scale)
            f = before * cases[s] * scale * share
            sums = _pass_cases(sums, f, f * share)
            big_f, big_d = big_f + f, big_d + f * (big_c - share)

            events = (cases[s] + competing[s]) * scale
            c = events * share * share * before / survival[s] if survival[s] else 0.0
            now = time[i]
            while i < end and time[i] == now:
                # Everyone's u moves once, after the rows with an event and before the others.
                due = c * (status[i] > COMPETING)
                sums, big_c, c = _pass_events(sums, due), big_c + due, c - due
                w = weight[i] * scale
                du = -w * share * (status[i] <= COMPETING)
                dv = before * w * share * (status[i] == CASE)
                own = (0.0, 0.0, w)
                if is_stored:
                    prefetch(stored, 3 * np.int64(upcoming(subject, i)))
                    j = 3 * subject[i]
                    own = stored[j], stored[j + 1], stored[j + 2]
                own, sums = _visit(own, (big_c, big_f, big_d), sums, du, dv, -w)
                if is_stored:
                    stored[j], stored[j + 1], stored[j + 2] = own
                i += 1
            sums, big_c, before = _pass_events(sums, c), big_c + c, survival[s]
            errors[0, s] = before * np.sqrt(max(sums[0], 0.0))
            # Until another cause is seen F is 1 - S, whose error suffers less from round-off.
            is_only_cause &= competing[s] == 0
            errors[1, s] = errors[0, s] if is_only_cause else np.sqrt(max(sums[2], 0.0))


@inner
def _pass_cases(sums: Sums, by_u: float, by_b: float) -> Sums:
    """Everyone's v gains `by_u` u - `by_b` b."""
    uu, ub, vv, vu, vb, bb, lost = sums
    gain_u, gain_b = by_u * uu - by_b * ub, by_u * ub - by_b * (bb + lost)
    vv += by_u * (2 * vu + gain_u) - by_b * (2 * vb + gain_b)
    return uu, ub, vv, vu + gain_u, vb + gain_b, bb, lost


@inner
def _pass_events(sums: Sums, by_b: float) -> Sums:
    """Everyone's u gains `by_b` b."""
    uu, ub, vv, vu, vb, bb, lost = sums
    gain = by_b * (bb + lost)
    return uu + by_b * (2 * ub + gain), ub + gain, vv, vu + by_b * vb, vb, bb, lost


@inner
def _visit(
    own: Triple, running: Triple, sums: Sums, du: float, dv: float, db: float
) -> tuple[Triple, Sums]:
    """Change one subject's u, v and b. Gives what to store for it, and the new sums."""
    (p, q, b), (big_c, big_f, big_d) = own, running
    uu, ub, vv, vu, vb, bb, lost = sums
    u, v = p + b * big_c, q + p * big_f + b * big_d
    new_u, new_v, new_b = u + du, v + dv, b + db
    bb, lost = add_exactly(bb, lost, -b * b)
    bb, lost = add_exactly(bb, lost, new_b * new_b)
    p = new_u - new_b * big_c
    return (p, new_v - p * big_f - new_b * big_d, new_b), (
        uu + du * (u + new_u),
        ub + (new_u * new_b - u * b),
        vv + dv * (v + new_v),
        vu + (new_v * new_u - v * u),
        vb + (new_v * new_b - v * b),
        bb,
        lost,
    )
