"""To and from scipy.stats: its frozen distributions, and its newer random variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from lenticulum_core import (
    Belief,
    BernoulliBelief,
    CategoricalBelief,
    Gaussian,
    GaussianBelief,
    ImproperBeliefError,
    MixtureBelief,
    Normal,
    NoRuleError,
    PointwiseBelief,
    Real,
    SampleBelief,
    Space,
)
from lenticulum_core.arrays import Array, Mask, Seed, Shape, all_of
from lenticulum_core.display import listed, rounded
from lenticulum_distributions.families.dirichlet import Beta, Dirichlet, UnitInterval
from lenticulum_distributions.families.gamma import Gamma, Positive
from lenticulum_distributions.families.wishart import Wishart

_MOST_STATES = 10**6
_QUANTILES = (0.0, 1e-6, 0.02, 0.5, 0.98, 1 - 1e-6, 1.0)


class WholeNumbers(Space):
    """Where a distribution of counts lives, so that its masses are never taken for a density."""

    base_measure, event_shape, dimension = "counting", (), 1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WholeNumbers)

    def __hash__(self) -> int:
        return hash(WholeNumbers)

    def __repr__(self) -> str:
        return "WholeNumbers()"

    def retract(self, origin: Array, offset: Array) -> Array:
        return origin + offset

    def local(self, origin: Array, value: Array) -> Array:
        return value - origin

    def encode(self, data: ArrayLike, batch_shape: Shape, name: str) -> Array:
        return Real().encode(data, batch_shape, name)

    def adopt(self, points: Array, space: Space) -> Array | None:
        return points if Real().suits(space) else None


class DensityBelief(PointwiseBelief):
    """A scipy distribution. A frozen one whose parameters are arrays is a batch."""

    event_ndims: ClassVar[Mapping[str, int]] = {"_arguments": 1, "_copies": 0}
    _arguments: Array | None = None
    _copies: Array = np.zeros(())  # zeros that let one without arguments be spread over a batch

    def __init__(self, distribution: Any) -> None:
        self._source, self._discrete = distribution, _is_discrete(distribution)
        self.space = WholeNumbers() if self._discrete else Real()
        if hasattr(distribution, "dist"):
            values = np.broadcast_arrays(*distribution.args, *distribution.kwds.values(), 0.0)
            self._arguments = np.stack(values, axis=-1).astype(float)
        elif shape := np.shape(_draws(distribution, np.random.default_rng(0), (2,)))[1:]:
            if hasattr(distribution, "icdf") or len(shape) > 1 or self._discrete:
                raise ValueError(
                    f"this {type(distribution).__name__} is a batch, or is on matrices or "
                    "vectors of counts. "
                    "Convert one element, or draw() it."
                )
            self.space = Real(shape[0])

    @property
    def distribution(self) -> Any:
        """The scipy object."""
        if self._arguments is None:
            return self._source
        values, source = np.moveaxis(self._arguments, -1, 0), self._source
        return source.dist(
            *values[: len(source.args)],
            **dict(zip(source.kwds, values[len(source.args) :], strict=False)),
        )

    def on(self, space: Space) -> Self:
        """On their own spaces, scipy's gamma and beta are this package's."""
        name = getattr(getattr(self._source, "dist", None), "name", None)
        if (name, space) in (
            ("gamma", Positive()),
            ("expon", Positive()),
            ("beta", UnitInterval()),
        ):
            (low, high), (mean, cov) = self.distribution.support(), self.moments()
            if all_of(np.equal(low, 0)) and all_of(np.isin(high, (1, np.inf))):
                return space.belief(space.family.matching(mean, cov[..., 0], space))  # type: ignore[attr-defined,no-any-return]
        return super().on(space)

    def _shown(self) -> Mapping[str, object]:
        source = self.distribution
        if self._arguments is None:
            return {"of": source if hasattr(source, "icdf") else type(source).__name__}
        few = not self.batch_shape
        given = [*map(str, rounded(source.args)), *listed(source.kwds)] if few else ["..."]
        return {"of": f"{source.dist.name}({', '.join(given)})"}

    def proper(self) -> Mask:
        return np.ones(self.batch_shape, dtype=bool)

    def log_density(self, points: Array) -> Array:
        method = "logpmf" if self._discrete else "logpdf"
        points = points + self._copies[..., None]
        if self.space.dimension > 1:
            return np.reshape(
                self._source.logpdf(points.reshape(-1, points.shape[-1])), points.shape[:-1]
            )
        return np.asarray(getattr(self.distribution, method)(points[..., 0]))

    def moments(self) -> tuple[Array, Array]:
        if self.space.dimension > 1:
            return super().moments()
        source = self.distribution
        mean, var = (
            np.asarray(source.mean()),
            np.asarray((getattr(source, "var", None) or source.variance)()),
        )
        if not all_of(np.isfinite(var)):
            raise ImproperBeliefError(
                "the distribution has no finite variance. Combine it with a Gaussian first."
            )
        return mean[..., None], var[..., None, None]

    def entropy(self) -> Array:
        return np.asarray(self.distribution.entropy() + self._copies)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        shape = (count, *self.batch_shape)
        return np.reshape(
            _draws(self.distribution, rng, shape), (*shape, self.space.dimension)
        ).astype(float)

    def landmarks(self) -> Sequence[Array]:
        source = self.distribution
        marks = [np.asarray((getattr(source, "ppf", None) or source.icdf)(q)) for q in _QUANTILES]
        return [np.where(np.isfinite(mark), mark, marks[3]) for mark in marks]


def as_belief(distribution: Any) -> Belief:
    """Gaussians, finite discrete distributions, Dirichlets and Wisharts convert exactly.

    Any other distribution keeps its own density, on ``Real`` or, for counts, on ``WholeNumbers``.
    """
    d, kind = distribution, type(distribution).__name__
    name = getattr(getattr(d, "dist", None), "name", kind.removesuffix("_frozen"))
    if isinstance(d, stats.rv_continuous | stats.rv_discrete) and not hasattr(d, "xk"):
        raise TypeError(f"give the distribution its parameters first, as in stats.{d.name}(...)")
    if hasattr(d, "support") and np.isnan(d.support()).any():
        raise ValueError(f"the parameters of this {name} are not valid")
    if name == "norm" or _is_normal(d):
        return Normal(d.mean(), d.var() if name == "norm" else d.variance())
    if name == "multivariate_normal":
        return Gaussian(d.mean, d.cov)
    if name == "bernoulli" and not np.any(d.support()[0]):
        return BernoulliBelief(d.mean())
    if name in ("dirichlet", "wishart"):
        return Dirichlet(d.alpha) if name == "dirichlet" else Wishart(dof=d.df, scale=d.scale)
    if name == "multinomial" and np.all(d.n == 1):
        return CategoricalBelief(d.p)
    if isinstance(d, stats.Mixture) and all(map(_is_normal, d.components)):
        return MixtureBelief([as_belief(part) for part in d.components], d.weights)
    if not (hasattr(d, "logpdf") or hasattr(d, "logpmf")):
        raise TypeError(f"expected a distribution of scipy.stats, not {kind}")
    if _is_discrete(d) and hasattr(d, "support"):
        low, high = np.min(d.support()[0]), np.max(d.support()[1])
        if hasattr(d, "xk") or high - low < _MOST_STATES:
            states = d.xk if hasattr(d, "xk") else np.arange(int(low), int(high) + 1)
            logs = d.logpmf(states.reshape(-1, *[1] * np.ndim(d.support()[0])))
            return CategoricalBelief(log=np.moveaxis(logs, 0, -1), labels=states)
    return DensityBelief(d)


def as_distribution(belief: Belief, *, frozen: bool = True) -> Any:
    """The belief as a frozen distribution or, if not ``frozen``, as a random variable.

    scipy has mixtures only as the latter.
    """
    if isinstance(belief, DensityBelief):
        return belief.distribution
    scalar = belief.space.dimension == 1
    if isinstance(belief, GaussianBelief) and scalar:
        mean, std = (np.reshape(a, belief.batch_shape) for a in (belief.mean, belief.std))
        return stats.norm(mean, std) if frozen else stats.Normal(mu=mean, sigma=std)
    if isinstance(belief, Gamma):
        return (
            stats.gamma(belief.shape, scale=1 / belief.rate)
            if frozen
            else _random_variable(stats.gamma, a=belief.shape) / belief.rate
        )
    if isinstance(belief, Beta):
        return (
            stats.beta(belief.a, belief.b)
            if frozen
            else _random_variable(stats.beta, a=belief.a, b=belief.b)
        )
    if (
        isinstance(belief, CategoricalBelief)
        and frozen
        and belief.space.labels in (range(2), (False, True))
    ):
        return stats.bernoulli(belief.p)
    if belief.batch_shape:
        raise NoRuleError(f"scipy has no batch of this kind, so convert one element of {belief!r}")
    if isinstance(belief, MixtureBelief) and scalar:
        parts = [as_distribution(belief.components[k], frozen=False) for k in range(belief.size)]
        return stats.Mixture(parts, weights=belief.weights / belief.weights.sum())
    if isinstance(belief, GaussianBelief):
        return stats.multivariate_normal(belief.mean, belief.cov, allow_singular=True)
    if isinstance(belief, CategoricalBelief):
        labels = np.array(belief.space.labels)
        return stats.rv_discrete(
            values=(
                labels if labels.dtype.kind in "iuf" else np.arange(len(labels)),
                belief.probs.ravel(),
            )
        )
    if isinstance(belief, Dirichlet) and not belief.space.event_shape[1:]:
        return stats.dirichlet(belief.alpha)
    if isinstance(belief, Wishart):
        return stats.wishart(float(belief.dof), belief.scale)
    raise NoRuleError(f"scipy has nothing like {belief!r}. Use fit() or project() first.")


def draw(distribution: Any, n: int, rng: Seed = None) -> SampleBelief:
    """``n`` draws of any scipy distribution, or of any belief. Matrices are laid out by rows."""
    generator = np.random.default_rng(rng)
    if isinstance(distribution, Belief):
        points = np.moveaxis(distribution.draw(generator, n), 0, -2)
        return SampleBelief(points).replace(space=distribution.space)
    batch = np.shape(distribution.support()[0]) if hasattr(distribution, "dist") else ()
    values = np.asarray(_draws(distribution, generator, (n, *batch)), dtype=float)
    if hasattr(distribution, "support"):
        return SampleBelief(np.moveaxis(values, 0, -1), space=Real())
    return SampleBelief(values.reshape(n, -1))


def _random_variable(family: Any, **parameters: Any) -> Any:
    return stats.make_distribution(family)(**parameters)


def _draws(distribution: Any, rng: np.random.Generator, shape: Shape) -> Any:
    if hasattr(distribution, "rvs"):
        return distribution.rvs(size=shape if shape[1:] else shape[0], random_state=rng)
    return distribution.sample(shape, rng=rng)


def _is_normal(distribution: Any) -> bool:
    """Whether it is a ``stats.Normal``, perhaps shifted and scaled, which scipy keeps private."""
    if type(distribution).__name__ == "ShiftedScaledDistribution":
        return _is_normal(getattr(distribution, "_dist", None))
    return isinstance(distribution, stats.Normal)


def _is_discrete(distribution: Any) -> bool:
    """The newer random variables all have both a density and a mass."""
    if hasattr(distribution, "icdf"):
        return any(kind.__name__ == "DiscreteDistribution" for kind in type(distribution).__mro__)
    return hasattr(getattr(distribution, "dist", distribution), "logpmf")
