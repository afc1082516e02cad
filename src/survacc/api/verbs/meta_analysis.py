"""One result from those of several centres or studies."""

from survacc.api.glossary import documented
from survacc.data.columns import Frame
from survacc.inference.pooling import OverSites


@documented
def meta_analysis(frame: Frame, *, over: str, confidence: float = 0.95) -> Frame:
    """The average of a result over sites, and the range in which a new site's value will lie.

    It takes what `pool` takes, such as a metric computed with `by="site"`. Rows that differ only in
    `over` become one. Pool any imputations first.

    The sites' true values are taken to be normal on the scale of the interval, such as the logit
    for an AUC and the log for O/E. Their standard deviation is fitted by REML, and the average has
    the Hartung-Knapp standard error and interval, as from R's `metafor::rma(test="knha")`. A share
    of exactly 0 or 1 gets half an outcome of each kind. Noise adds to the ICI and its relatives at
    every site, so their intervals also cover the average site's, and their differences have no
    `p_value`.

    Where censoring depends on the prediction, a site's interval also allows for bias. All sites may
    share that bias, so the pooled intervals and tests allow for it too, though `std_error` does
    not. This needs each site's `note` and limits, so keep them in the frame.

    Parameters
    ----------
    frame
        The results of all sites, in one frame.
    over
        The column that tells the sites apart.
    confidence
        The level of the intervals. Give that of the result.

    Returns
    -------
    DataFrame or LazyFrame
        The pooled rows alone, with the same columns except `over`, a `note`, and:

        - `n_sites`: how many sites it rests on. Their counts, such as `n`, are added up. A site
          without an estimate or its standard error is left out, and `note` says how many were. It
          takes two sites.
        - `tau`: the standard deviation between sites, on the scale of the interval.
        - `new_low`, `new_high`: the prediction interval for the true value at a new site, on
          `n_sites` - 2 degrees of freedom.

        Further estimates have their own, such as `difference_tau` and `sensitivity_new_low`.
        Numbers without a standard error are dropped, except `share`. For a forest plot or a table
        with the sites, stack them: `pl.concat([sites, pooled], how="diagonal")`.

    Examples
    --------
    >>> sites = pl.DataFrame({"site": list("abc"), "estimate": [0.8, 1.0, 1.5], "std_error": 0.2})
    >>> sites.survacc.meta_analysis(over="site").select(pl.col("estimate", "tau").round(3)).rows()
    [(1.1, 0.3)]
    """
    return OverSites(frame, over, confidence)(frame)
