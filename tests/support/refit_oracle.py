"""Internal validation by brute force, from a record of the fits that a learner was asked for.

The values are those of `evaluate`'s first five rows. Rows are dicts with their number in `row`.
"""

from collections import Counter
from typing import NamedTuple

import oracle


class Fit(NamedTuple):
    train: Counter  # how often it held each row
    risks: dict  # by test row


class Spy:
    """A learner that keeps a record of its fits."""

    def __init__(self, learner):
        self.learner, self.fits = learner, []

    def __call__(self, train, test):
        risks = self.learner(train, test)
        self.fits.append(Fit(Counter(train["row"]), dict(zip(test["row"], risks, strict=True))))
        return risks


def metrics(rows, horizon, censoring=None, **options):
    """Pairs are formed within each `split`, under the censoring weights of all rows."""
    harrell, uno = (
        oracle.concordance(rows, "risk", method=method, horizon=horizon, **options)
        for method in ("harrell", "uno")
    )
    options |= {"risk": "risk", "censoring": censoring}
    window = oracle.Window(rows, horizon, **options)
    pairs = [x[3:] for x in window.pairs() if x[0].row.get("split") == x[1].row.get("split")]
    auc = None
    if pairs and window.is_followed:
        auc = sum(weight * credit for weight, credit in pairs) / sum(weight for weight, _ in pairs)
    errors = [oracle.prediction_error(rows, horizon, scaled=x, **options) for x in (False, True)]
    return [harrell, None if censoring else uno, auc, *errors]


def repeats(rows, fits):
    """For each repeat, the rows that count, with their `split` and their out-of-fold `risk`."""
    rows, (_, *fits) = _of_these(rows, fits)
    held_out = [
        [(k, fit.risks[row["row"]]) for k, fit in enumerate(fits) if row["row"] in fit.risks]
        for row in rows
    ]
    assert not any(fit.train.keys() & fit.risks.keys() for fit in fits)
    return [
        [row | {"split": k, "risk": risk} for row, (k, risk) in zip(rows, repeat, strict=True)]
        for repeat in zip(*held_out, strict=True)
    ]


def cross_validation(rows, fits, horizon, **options):
    return _means(metrics(each, horizon, **options) for each in repeats(rows, fits))


def bootstrap(rows, fits, horizon, **options):
    rows, (whole, *fits) = _of_these(rows, fits)

    def scored(fit, copies):
        drawn = [
            row
            | {"risk": fit.risks[row["row"]], "weight": row.get("weight", 1) * copies[row["row"]]}
            for row in rows
        ]
        return metrics(drawn, horizon, **options)

    apparent = scored(whole, whole.train)
    *shares, scaled = _means(
        [
            None if None in (first, own, original) else first - (own - original)
            for first, own, original in zip(
                apparent, scored(fit, fit.train), scored(fit, whole.train), strict=True
            )
        ]
        for fit in fits
    )
    return [*(x and min(max(x, 0), 1) for x in shares), scaled]


def _of_these(rows, fits):
    rows = [row for row in rows if row.get("weight", 1).real > 0]
    return rows, [fit for fit in fits if any(row["row"] in fit.risks for row in rows)]


def _means(replicates):
    defined = [[x for x in each if x is not None] for each in zip(*replicates, strict=True)]
    return [sum(each) / len(each) if each else None for each in defined]
