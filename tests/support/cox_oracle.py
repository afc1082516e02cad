"""The Cox model, from its definition."""

import numpy as np


def by_definition(df, beta, efron, weight=None):
    """The gradient, the information and each hazard step, one risk set at a time."""
    x = df.select("x", "z").to_numpy()
    entry, time, event, stratum = (df[c].to_numpy() for c in ("entry", "time", "event", "stratum"))
    weight = df["w"].to_numpy() if weight is None else weight
    gradient, information, steps = np.zeros(2), np.zeros((2, 2)), []
    for s, t in set(zip(stratum[event & (weight > 0)], time[event & (weight > 0)], strict=True)):
        at_risk = (stratum == s) & (entry < t) & (t <= time) & (weight > 0)
        dying = at_risk & event & (time == t)
        gradient += weight[dying] @ x[dying]
        for k in range(dying.sum()):
            risk = weight * np.exp(np.where(at_risk, x @ beta, -np.inf))
            risk *= 1 - efron * dying * k / dying.sum()
            mean, share = risk @ x / risk.sum(), weight[dying].mean()
            gradient -= share * mean
            information += share * (x - mean).T * risk @ (x - mean) / risk.sum()
            steps.append((s, t, share / risk.sum()))
    return gradient, information, steps
