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


def product_limit(steps):
    """The first cause's incidence and event-free survival, from one row's steps by cause."""
    incidence, survival = 0.0, 1.0
    for step in steps:
        incidence += survival * step[0] / max(sum(step), 1)
        survival *= max(1 - sum(step), 0)
    return incidence, survival


def fine_gray(df, penalty):
    """Coefficients, their covariance and each hazard step, by Fine and Gray's own sums.

    `status` is 1 for the cause and 0 for censored. Weights are `w`, and clusters `id`.
    """
    x = df.select("x", "z").to_numpy()
    time, status, stratum, w = (df[c].to_numpy() for c in ("time", "status", "stratum", "w"))
    same = stratum[:, None] == stratum
    later = same & (time[:, None] <= time)  # [i, j]: j is still followed at i's time
    at_risk, cases = later @ w, np.flatnonzero(status == 1)
    censoring = w * (status == 0) / at_risk
    tied = (same & (time[:, None] == time)) @ censoring
    uncensored = np.array(
        [
            np.prod([1 - h for _, h in set(zip(time[k], tied[k], strict=True))])
            for k in same & ~later
        ]
    )
    kept = same & ~later & (status > 1)
    weights = ((later + kept * uncensored[:, None] / uncensored) * w)[cases]

    beta = np.zeros(2)
    for _ in range(25):
        risks = weights * np.exp(x @ beta)
        expected = risks * (w[cases] / risks.sum(axis=1))[:, None]
        gaps = x - (risks @ x / risks.sum(axis=1)[:, None])[:, None]  # by case and row
        own = w[cases, None] * gaps[np.arange(len(cases)), cases]
        information = np.einsum("ei,eij,eik->jk", expected, gaps, gaps)
        bread = np.linalg.inv(information + penalty * np.eye(2))
        step = bread @ (own.sum(axis=0) - penalty * beta)
        beta = beta + step / max(np.abs(step).max(), 1)

    scores = -np.einsum("ei,eij->ij", expected, gaps)
    scores[cases] += own
    q = np.einsum("ue,ui,ei,eij->uj", later[:, cases], kept, expected, gaps) / at_risk[:, None]
    scores += w[:, None] * ((status == 0)[:, None] * q - later.T @ (q * censoring[:, None]))
    sums = np.array([scores[(df["id"] == k).to_numpy()].sum(axis=0) for k in df["id"].unique()])
    steps = list(zip(stratum[cases], time[cases], w[cases] / risks.sum(axis=1), strict=True))
    return beta, bread @ sums.T @ sums @ bread, steps
