"""Beliefs, their algebra, and the contract that factors keep. It knows no graph."""

from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import BernoulliBelief, CategoricalBelief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import MixtureBelief
from lenticulum_core.beliefs.normal import Gaussian, Normal, uninformative
from lenticulum_core.beliefs.pointwise import PointwiseBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.tangent import TangentGaussian
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.conformance import ConformanceError, check_factor
from lenticulum_core.discrete import Discrete
from lenticulum_core.distance import belief_distance
from lenticulum_core.errors import (
    ContradictionError,
    ConvergenceError,
    FormatError,
    ImproperBeliefError,
    LenticulumError,
    NoRuleError,
    TooLargeError,
)
from lenticulum_core.factor import Factor
from lenticulum_core.manifolds import algebra as _rules  # noqa: F401
from lenticulum_core.manifolds.spaces import SE2, SE3, SO3, Angle
from lenticulum_core.mixtures.algebra import mix
from lenticulum_core.mixtures.choice import Choice
from lenticulum_core.nonlinear.differences import differentiate
from lenticulum_core.nonlinear.linearised import LinearisedFactor
from lenticulum_core.nonlinear.losses import Cauchy, Huber
from lenticulum_core.prior import Prior
from lenticulum_core.products import combine, divide, log_overlap
from lenticulum_core.reads import Reads
from lenticulum_core.scalar_factor import ScalarFactor
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.natural import FamilySpace, NaturalSite
from lenticulum_core.sites.table import GateSite, TableSite
from lenticulum_core.spaces import Real, Space
from lenticulum_core.tilting import Tilted
from lenticulum_core.verbs import (
    belief_cov,
    belief_logdensity,
    belief_mean,
    condition,
    isexact,
    isproper,
    marginalize,
    project,
    pushforward,
    temper,
    variable_entropy,
)

__version__ = "0.1.0"

__all__ = [
    "SE2",
    "SE3",
    "SO3",
    "Angle",
    "Belief",
    "BernoulliBelief",
    "CategoricalBelief",
    "Cauchy",
    "Choice",
    "ConformanceError",
    "ContradictionError",
    "ConvergenceError",
    "DiracBelief",
    "Discrete",
    "Factor",
    "FamilySpace",
    "FormatError",
    "GateSite",
    "Gaussian",
    "GaussianBelief",
    "GaussianSite",
    "Huber",
    "ImproperBeliefError",
    "LenticulumError",
    "LinearisedFactor",
    "MixtureBelief",
    "NaturalSite",
    "NoRuleError",
    "Normal",
    "PointwiseBelief",
    "Prior",
    "Reads",
    "Real",
    "SampleBelief",
    "ScalarFactor",
    "Site",
    "Space",
    "TableSite",
    "TangentGaussian",
    "Tilted",
    "TooLargeError",
    "TrivialBelief",
    "belief_cov",
    "belief_distance",
    "belief_logdensity",
    "belief_mean",
    "check_factor",
    "combine",
    "condition",
    "differentiate",
    "divide",
    "isexact",
    "isproper",
    "log_overlap",
    "marginalize",
    "mix",
    "project",
    "pushforward",
    "temper",
    "uninformative",
    "variable_entropy",
]
