"""Ready models, built from the public API alone."""

from lenticulum.models.processes.belief import FunctionBelief
from lenticulum.models.processes.covariance import Kernel
from lenticulum.models.processes.matern import Matern
from lenticulum.models.processes.periodic import Periodic
from lenticulum.models.processes.regression import GaussianProcess
from lenticulum.models.processes.wiener import IntegratedWiener, Wiener
from lenticulum.models.ratings.rating import Chances, Ratings, Standing, rate, rate_ranked
from lenticulum.models.state_space.components import (
    AutoRegression,
    Component,
    Level,
    Matrices,
    Regression,
    Season,
    Trend,
)
from lenticulum.models.state_space.estimates import Estimates, Forecast, Paths, Track
from lenticulum.models.state_space.model import StateSpace

__all__ = [
    "AutoRegression",
    "Chances",
    "Component",
    "Estimates",
    "Forecast",
    "FunctionBelief",
    "GaussianProcess",
    "IntegratedWiener",
    "Kernel",
    "Level",
    "Matern",
    "Matrices",
    "Paths",
    "Periodic",
    "Ratings",
    "Regression",
    "Season",
    "Standing",
    "StateSpace",
    "Track",
    "Trend",
    "Wiener",
    "rate",
    "rate_ranked",
]
