"""Operations on one belief. Each works on every type that can honour it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Integers, Seed, finite_array
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import tabled
from lenticulum_core.beliefs.derived import (
    LinearImage,
    Tempered,
    entropy_by_quadrature,
    has_scalar_density,
)
from lenticulum_core.beliefs.dirac import DiracBelief, as_numbers
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import MixtureBelief
from lenticulum_core.beliefs.tangent import gaussian_at
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import NoRuleError
from lenticulum_core.factor import Factor
from lenticulum_core.products import combine
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.spaces import Real, Space


def belief_mean(belief: Belief) -> Array:
    """The mean, shaped (*batch, *event)."""
    return belief.mean


def belief_cov(belief: Belief) -> Array:
    """The covariance, shaped (*batch, d, d); on ``Real()``, the variance."""
    return belief.cov


def belief_logdensity(belief: Belief, x: ArrayLike) -> Array:
    """log p(x), for points that broadcast against the batch.

    An improper belief has no normaliser: it gives its log-likelihood, up to a constant.
    """
    space = belief.space
    points = as_numbers(x, space, "x")
    if isinstance(belief, TrivialBelief):
        return np.zeros(points.shape[:-1])[()]
    if space.event_shape[1:] and points.shape[-len(space.event_shape) :] == space.event_shape:
        points = space.pack(points)
    elif not space.event_shape or (space.dimension == 1 and points.shape[-1:] != (1,)):
        points = points[..., None]
    elif points.shape[-1:] != space.event_shape:
        raise ValueError(f"x has shape {points.shape}, which holds no points of {space}")
    pairs = zip(points.shape[-2::-1], belief.batch_shape[::-1], strict=False)
    if any(1 != mine != theirs != 1 for mine, theirs in pairs):
        raise ValueError(f"x has batch shape {points.shape[:-1]}, the belief {belief.batch_shape}")
    return tabled(belief).log_density(points)[()]


def variable_entropy(belief: Belief) -> Array:
    """The entropy, as in the Bethe free energy. That of a Gaussian can be negative."""
    if type(belief).entropy is Belief.entropy and has_scalar_density(belief):
        return entropy_by_quadrature(belief)[()]
    return tabled(belief).entropy()[()]


def isexact(belief: Belief) -> bool:
    """True for the unit and for point masses. Whether *inference* was exact is ``post.exact``."""
    return belief.is_exact


def isproper(belief: Belief) -> bool:
    """Whether every element of the batch is a distribution, and not only a likelihood."""
    return bool(belief.proper().all())


def temper(belief: Belief, alpha: float) -> Belief:
    """The belief proportional to p(x) ** alpha."""
    if np.ndim(alpha) or not math.isfinite(alpha):
        raise ValueError(f"alpha is {alpha}; it must be one finite number")
    if alpha == 1:
        return belief
    if type(belief).temper is Belief.temper:
        return (
            Tempered(belief, alpha) if has_scalar_density(belief) else tabled(belief).temper(alpha)
        )
    return belief.temper(alpha)


def project(belief: Belief) -> Belief:
    """The Gaussian with the same mean and covariance; on a discrete space, the table."""
    if isinstance(belief.space, Discrete) or isinstance(belief, GaussianBelief):
        return tabled(belief)
    space = belief.space
    if space.curved:
        return gaussian_at(*belief.moments(), space)
    real = (
        space if isinstance(space, Real) else Real(space.dimension) if space.event_shape else Real()
    )
    return GaussianBelief.from_moments(*belief.moments(), real)


def marginalize(belief: Belief, keep: Any) -> Belief:
    """The belief about the coordinates ``keep``, in that order. A bare index gives a scalar."""
    if isinstance(belief, TrivialBelief):
        return belief
    kept, space = _coordinates(belief, keep)
    if _coordinate_count(belief.space) == 1 and not isinstance(belief.space, Real):
        return belief
    if type(belief).marginalize is Belief.marginalize and not isinstance(belief.space, Discrete):
        whole = belief.space.dimension == 1
        return (
            belief.on(space) if whole else _image(np.eye(belief.space.width)[kept], belief, space)
        )
    return tabled(belief).marginalize(kept, space)


def condition(belief: Belief, index: Any, value: ArrayLike | Belief) -> Belief:
    """The belief about the other coordinates, given those at ``index``.

    ``value`` is their value, or a Gaussian likelihood for it.
    """
    if isinstance(belief, TrivialBelief):
        return belief
    belief, size = belief.as_mixture() or tabled(belief), _coordinate_count(belief.space)
    given, space = _coordinates(belief, index)
    rest = np.setdiff1d(np.arange(size), given)
    if len(rest) == 0:
        raise ValueError("conditioning on every coordinate leaves none; use belief_logdensity")
    if isinstance(value, DiracBelief) and not isinstance(belief.space, Real):
        value = value.value
    if isinstance(value, TrivialBelief):
        return marginalize(belief, rest)
    if isinstance(value, Belief):
        if not (isinstance(belief.space, Real) or belief.atomic):
            raise NoRuleError(
                f"a belief on {belief.space} can be conditioned on a value at most. Give one, or "
                "condition project(SampleBelief(belief.sample(rng, n)))."
            )
        site = value.on(space).site()
        if not isinstance(site, GaussianSite):
            raise NoRuleError(f"cannot condition on a {type(value).__name__}; use project() on it")
        likelihood = GaussianBelief.from_site(site.place(given, size), belief.space)
        return marginalize(combine(belief, likelihood), rest)
    discrete = isinstance(belief.space, Discrete)
    values = np.asarray(value, dtype=object) if discrete else finite_array(value, "the value")
    if len(given) == 1 and values.shape[-1:] != (1,):
        values = values[..., None]
    if values.shape[-1:] != given.shape:
        raise ValueError(f"{len(given)} coordinates cannot take a value of shape {values.shape}")
    return belief.condition(given, values, rest, Real(len(rest)))


def pushforward(
    f: Callable[[Array], ArrayLike] | Factor | ArrayLike, belief: Belief, *, rng: Seed = None
) -> Belief:
    """The belief about f(x).

    ``f`` is a matrix, a factor from one channel to another, or a vectorised function. A Gaussian
    has an exact image under the first two only.
    """
    if isinstance(f, Factor):
        if len(f.channels) != 2:
            raise ValueError(f"{f!r} has the channels {f.channels}, not one input and one output")
        incoming: dict[str, Any] = {f.channels[0]: belief}
        return f.message(f.channels[1], rng=rng, **incoming)
    if hasattr(f, "push"):  # a function that knows its own effect on a density
        return f.push(belief)  # type: ignore[no-any-return]
    if callable(f) or isinstance(belief, TrivialBelief):
        return belief.transform(f)  # type: ignore[arg-type]
    if belief.space.curved:
        raise NoRuleError(
            f"a matrix cannot act on {belief.space}. Use a Function or a RelativePose, or act on "
            "the coordinates with SampleBelief(belief.sample(rng, n))."
        )
    size = belief.space.dimension
    matrix = finite_array(f, "the matrix")
    matrix = matrix * np.eye(size) if matrix.ndim == 0 else np.atleast_2d(matrix)
    if matrix.ndim > 2 or matrix.shape[1] != size:
        raise ValueError(f"a matrix of shape {matrix.shape} cannot act on {belief.space}")
    height = len(matrix)
    scalar = height == size and not belief.space.event_shape
    return _image(matrix, belief, Real() if scalar else Real(height))


def _image(matrix: Array, belief: Belief, space: Space) -> Belief:
    """The belief about matrix · x, in the type of x where that can hold it."""
    belief = belief.as_mixture() or belief
    if isinstance(belief, GaussianBelief):
        return GaussianBelief.from_site(belief.unscaled_site().image(matrix), space)
    if isinstance(belief, MixtureBelief) and isinstance(belief.components, GaussianBelief):
        return MixtureBelief.from_sites(belief.sites().image(matrix), space)
    if isinstance(belief.space, Discrete):
        belief.moments()  # refuses labels that are not numbers
        belief = belief if belief.atomic else _as_points(belief, belief.space)
    if belief.atomic or type(belief).transform not in (Belief.transform, MixtureBelief.transform):
        return belief.transform(lambda x: belief.space.pack(x) @ matrix.T).on(space)
    return LinearImage.of(belief, matrix, np.zeros(len(matrix)), space)


def _as_points(belief: Belief, space: Discrete) -> Belief:
    """A belief about states that are numbers, as one about those points of the line."""
    points = DiracBelief(np.array(space.labels, dtype=float), space=Real())
    return MixtureBelief.weighted(points, belief.log_table())


def _coordinate_count(space: Space) -> int:
    return len(space.shape) if isinstance(space, Discrete) else space.width


def _coordinates(belief: Belief, index: Any) -> tuple[Integers, Space]:
    try:
        chosen = np.arange(_coordinate_count(belief.space))[
            list(index) if type(index) is tuple else index
        ]
    except IndexError as error:
        raise ValueError(
            f"{index!r} does not pick coordinates of {belief.space}: {error}"
        ) from None
    if chosen.ndim > 1 or chosen.size == 0 or len(np.unique(chosen)) < chosen.size:
        raise ValueError(f"{index!r} must pick one or more coordinates, each once")
    return np.atleast_1d(chosen), Real(len(chosen)) if chosen.ndim else Real()
