"""What every belief offers. An operation that a type cannot honour raises NoRuleError."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, Integers, Mask, Seed, diagonal, frozen
from lenticulum_core.batching import Batched, rearranged
from lenticulum_core.display import listed
from lenticulum_core.errors import NoRuleError
from lenticulum_core.sites.base import Site
from lenticulum_core.spaces import Real, Space, SpaceError

if TYPE_CHECKING:
    from lenticulum_core.beliefs.mixture import MixtureBelief


class Belief(Batched):
    """An immutable batch of distributions, or of likelihoods, over one space.

    Properties and :meth:`sample` speak in users' shapes. The other methods are for a new type to
    override, and keep values as (..., coordinates); users reach them through the verbs.
    """

    space: Space
    is_exact: ClassVar[bool] = False  # true only for the unit and point masses
    approximate: ClassVar[bool] = False  # whether a result that used this type is an estimate

    @property
    def mean(self) -> Array:
        """(*batch, *event)."""
        mean = self.moments()[0]
        return self.space.unpack(self._full(mean, 1))

    @property
    def cov(self) -> Array:
        """(*batch, d, d), or the variance itself on ``Real()``."""
        cov = self._full(self.moments()[1], 2)
        return cov if self.space.event_shape else cov[..., 0, 0][()]

    @property
    def var(self) -> Array:
        """The variance of each coordinate: (*batch, *event)."""
        cov = self.moments()[1]
        return self.space.unpack(self._full(diagonal(cov), 1))

    @property
    def std(self) -> Array:
        """The standard deviation of each coordinate: (*batch, *event)."""
        return np.sqrt(self.var)

    @property
    def probs(self) -> Array:
        """On a discrete space, the probability of each state: (*batch, states)."""
        return self._full(np.exp(self.log_table()), 1)

    def sample(self, rng: Seed = None, n: int | None = None) -> Any:
        """Independent draws, shaped (n, *batch, *event); without ``n``, a single one."""
        draws = self.draw(np.random.default_rng(rng), checked_count(n))
        return self.space.decode(draws[0] if n is None else draws)

    def __getitem__(self, index: Any) -> Self:
        """Index the batch axes like those of an array."""
        return rearranged(self, lambda at: at[index])

    def __repr__(self) -> str:
        batch = [f"batch {self.batch_shape}"] if self.batch_shape else []
        head = f"{type(self).__name__.lstrip('_')} on {self.space}"
        return f"<{', '.join([head, *batch, *listed(self._shown())])}>"

    def on(self, space: Space) -> Self:
        """The same belief on a space that it suits."""
        if space is self.space or space == self.space:
            return self
        if not space.suits(self.space):
            hint = "; a batch of scalars is Normal(means, var=)" if space.suits(Real()) else ""
            fault = f"a belief on {self.space} cannot describe a value in {space}{hint}"
            raise SpaceError.between(fault, self.space, space)
        return self.replace(space=space)

    def beside(self, other: Belief) -> Self:
        """This belief as it meets another. Plain points take the other's space, if they can."""
        plain = isinstance(self.space, Real) and not isinstance(other.space, Real)
        fits = plain and self.atomic and self.space.width == other.space.width
        return self.on(other.space) if fits else self

    @property
    def atomic(self) -> bool:
        """Whether it is made of points, which have no density and so no base measure."""
        return False

    def as_mixture(self) -> MixtureBelief | None:
        """The same density as a mixture, for a type that is one in another form."""
        return None

    def proper(self) -> Mask:
        """Which elements of the batch are distributions rather than likelihoods."""
        return np.ones(self.batch_shape, dtype=bool)

    def collapsed(self) -> Mask:
        """Which elements of an approximate belief rest on too little to be trusted."""
        return np.zeros(self.batch_shape, dtype=bool)

    def site(self) -> Site | None:
        """This belief in a closed family, normalised where it is proper; None if it is in none."""
        return None

    def moments(self) -> tuple[Array, Array]:
        """The mean (..., d) and covariance (..., d, d)."""
        raise self._no_rule("mean or covariance", "Combine it with a SampleBelief to weigh that.")

    def log_table(self) -> Array:
        """On a discrete space, the log-probability of each state: (..., states)."""
        raise self._no_rule(f"table of probabilities on {self.space}", "Use mean and cov.")

    def log_density(self, points: Array) -> Array:
        """The log-density at points that broadcast against the batch."""
        raise self._no_rule("density", "Use project() to stand a Gaussian in for it.")

    def log_weight(self, points: Array) -> Array:
        """What multiplying by this belief does to the log-weight of a particle at each point."""
        return self.log_density(points)

    def entropy(self) -> Array:
        """The entropy relative to the base measure of the space."""
        raise self._no_rule("entropy", "Use project() for that of the nearest Gaussian.")

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Independent draws, shaped (count, ..., coordinates)."""
        raise self._no_rule("sampler", "Use project() and sample the Gaussian.")

    def marginalize(self, keep: Integers, space: Space) -> Belief:
        """The belief about the coordinates ``keep``, which make up ``space``."""
        raise self._no_rule("marginals", "Use SampleBelief(belief.sample(rng, n)).")

    def condition(self, given: Integers, values: Array, rest: Integers, space: Space) -> Belief:
        """The belief about the coordinates ``rest`` once ``given`` take ``values``."""
        raise self._no_rule(
            "conditionals", "Condition project(SampleBelief(belief.sample(rng, n))) instead."
        )

    def temper(self, exponent: float) -> Belief:
        """The density raised to a power other than 1."""
        raise self._no_rule("rule for a power", "Use project() and temper the Gaussian.")

    def transform(self, function: Callable[[Array], ArrayLike]) -> Belief:
        """The belief about function(x)."""
        raise self._no_rule(
            "exact image under an arbitrary function",
            "Give a matrix or a linear factor, or push SampleBelief(belief.sample(rng, n)).",
        )

    def expected_log(self, site: Any) -> Array:
        """The expected logarithm of a site of this belief's family."""
        raise self._no_rule("rule for the expectation of a site")

    def _shown(self) -> Mapping[str, object]:
        """What the repr lists. It must be cheap, and never raise."""
        return {}

    def _full(self, array: Array, event_ndim: int) -> Array:
        """A read-only view with all the batch axes."""
        shape = self.batch_shape + array.shape[array.ndim - event_ndim :]
        return frozen(array.view()) if array.shape == shape else np.broadcast_to(array, shape)

    def _no_rule(self, what: str, remedy: str = "") -> NoRuleError:
        return NoRuleError(f"a {type(self).__name__.lstrip('_')} has no {what}. {remedy}".rstrip())


def checked_count(n: int | None) -> int:
    """A number of draws; None stands for one."""
    if n is not None and operator.index(n) < 0:
        raise ValueError(f"cannot take {n} draws")
    return 1 if n is None else int(n)
