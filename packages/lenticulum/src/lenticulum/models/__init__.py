"""Ready models, built from the public API alone."""

from lenticulum.models.processes.belief import FunctionBelief
from lenticulum.models.processes.covariance import Kernel
from lenticulum.models.processes.matern import Matern
from lenticulum.models.processes.periodic import Periodic
from lenticulum.models.processes.regression import GaussianProcess
from lenticulum.models.processes.wiener import IntegratedWiener, Wiener
from lenticulum.models.ratings.rating import Chances, Ratings, Standing, rate, rate_ranked

__all__ = [
    "Chances",
    "FunctionBelief",
    "GaussianProcess",
    "IntegratedWiener",
    "Kernel",
    "Matern",
    "Periodic",
    "Ratings",
    "Standing",
    "Wiener",
    "rate",
    "rate_ranked",
]
