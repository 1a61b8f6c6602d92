"""scipy.stats in both directions, conjugate families, and the factors that learn them."""

from lenticulum_distributions.bijections import Affine, Bijection, exp, expit, log, logit
from lenticulum_distributions.factors.counts import Bernoulli, Categorical, Transition
from lenticulum_distributions.factors.gaussian_mixture import GaussianMixture
from lenticulum_distributions.factors.poisson import Poisson
from lenticulum_distributions.factors.precision import GaussianPrecision
from lenticulum_distributions.families.dirichlet import Beta, Dirichlet, Simplex, UnitInterval
from lenticulum_distributions.families.exponential import ExponentialBelief
from lenticulum_distributions.families.gamma import Gamma, Positive
from lenticulum_distributions.families.wishart import PositiveDefinite, Wishart
from lenticulum_distributions.fitting import fit
from lenticulum_distributions.scipy_stats import (
    DensityBelief,
    WholeNumbers,
    as_belief,
    as_distribution,
    draw,
)

__version__ = "0.1.0"

__all__ = [
    "Affine",
    "Bernoulli",
    "Beta",
    "Bijection",
    "Categorical",
    "DensityBelief",
    "Dirichlet",
    "ExponentialBelief",
    "Gamma",
    "GaussianMixture",
    "GaussianPrecision",
    "Poisson",
    "Positive",
    "PositiveDefinite",
    "Simplex",
    "Transition",
    "UnitInterval",
    "WholeNumbers",
    "Wishart",
    "as_belief",
    "as_distribution",
    "draw",
    "exp",
    "expit",
    "fit",
    "log",
    "logit",
]
