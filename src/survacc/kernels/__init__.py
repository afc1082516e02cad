"""Arrays in, arrays out.

Verbs write `kernels.sorting.sort(...)`, and the module loads on that first use: numba and scipy
take longer to import than everything else together.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from survacc.kernels import all_pairs as all_pairs
    from survacc.kernels import censoring as censoring
    from survacc.kernels import cloglog as cloglog
    from survacc.kernels import cox_algebra as cox_algebra
    from survacc.kernels import cox_newton as cox_newton
    from survacc.kernels import cox_sample as cox_sample
    from survacc.kernels import cox_sweeps as cox_sweeps
    from survacc.kernels import curve_variance as curve_variance
    from survacc.kernels import follow_up as follow_up
    from survacc.kernels import gonen_heller as gonen_heller
    from survacc.kernels import hashing as hashing
    from survacc.kernels import hazard_pairs as hazard_pairs
    from survacc.kernels import incident as incident
    from survacc.kernels import kaplan_meier as kaplan_meier
    from survacc.kernels import losses as losses
    from survacc.kernels import net_benefit as net_benefit
    from survacc.kernels import pairs as pairs
    from survacc.kernels import quantiles as quantiles
    from survacc.kernels import reml_spline as reml_spline
    from survacc.kernels import resampling as resampling
    from survacc.kernels import roc as roc
    from survacc.kernels import running_pairs as running_pairs
    from survacc.kernels import sorting as sorting
    from survacc.kernels import start_stop as start_stop
    from survacc.kernels import sums as sums
    from survacc.kernels import survival_spline as survival_spline
    from survacc.kernels import tree as tree
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
