"""Messages of a sum of Gaussian sites, from cavities that may be mixtures.

Arrays here have two leading axes before the batch: the factor's branches, and the combinations of
the cavities' components.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lenticulum_core.arrays import Array, Integers, Shape, all_of, log_sum_exp
from lenticulum_core.batching import concatenate, rearranged
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import MixtureBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.errors import NoRuleError, TooLargeError
from lenticulum_core.sites.gaussian import GaussianSite, aligned
from lenticulum_core.spaces import Space

_MOST_COMBINATIONS = 10**7


class Combinations:
    """Every way to pick one component from each cavity. Samples count as points."""

    def __init__(self, cavities: Sequence[Belief], spaces: Sequence[Space], batch: Shape) -> None:
        self.spaces, self.columns = spaces, columns_of(spaces)
        self.dimension = sum(space.dimension for space in spaces)
        self.batch = np.broadcast_shapes(batch, *(cavity.batch_shape for cavity in cavities))
        mixtures = {
            i: MixtureBelief.of(c)
            for i, c in enumerate(cavities)
            if not isinstance(c, TrivialBelief)
        }
        sizes = [mixture.size for mixture in mixtures.values()]
        self.count = math.prod(sizes)
        if self.count > 1 and self.count * math.prod(self.batch) > _MOST_COMBINATIONS:
            raise TooLargeError(
                f"the cavities have {self.count:,} combinations of components; reduce() them first"
            )
        self.cavities: list[Belief] = [TrivialBelief()] * len(cavities)
        self.log_weights = np.zeros((self.count, *self.batch))
        picks = np.indices(sizes).reshape(len(sizes), self.count)
        for (channel, mixture), own in zip(mixtures.items(), picks, strict=True):
            if not mixture.components.arrays():  # nothing to pick from, nor to spread
                self.cavities[channel] = mixture.components
                continue
            full = mixture.broadcast_to(self.batch)
            self.cavities[channel] = rearranged(full.components, _last_to_front).take(own)
            self.log_weights += np.moveaxis(full.log_weights, -1, 0)[own]

    def joined(self, parts: Sequence[GaussianSite]) -> GaussianSite:
        """Sites as one. Each is a single branch, or has the two leading axes already."""
        shape, depth = (self.count, *self.batch), len(self.batch) + 2
        counts = [p.batch_shape[0] if len(p.batch_shape) == depth else 1 for p in parts]
        pairs = zip(aligned(parts), counts, strict=True)
        return concatenate([site.broadcast_to((count, *shape)) for site, count in pairs])

    def log_masses(self, sites: GaussianSite) -> Array:
        """log ∫ site · cavities, for each branch: (*batch, branches)."""
        with np.errstate(invalid="ignore"):
            logs = np.fmax(self._times_cavities(sites).log_integral(), -np.inf)
        return np.moveaxis(np.asarray(np.logaddexp.reduce(logs, axis=1)), 0, -1)

    def log_mass(self, sites: GaussianSite) -> Array:
        """The same, in total."""
        return log_sum_exp(self.log_masses(sites))

    def message(self, sites: GaussianSite, keep: Integers, space: Space) -> Belief:
        """The belief about the coordinates ``keep``: a mixture, or trivial if it says nothing."""
        with np.errstate(invalid="ignore"):
            product = self._times_cavities(sites).marginal(keep, strict=False)
        product = product.replace(log_scale=np.fmax(product.log_scale, -np.inf))
        if product.is_flat():
            return TrivialBelief()
        flat = rearranged(product, lambda at: np.moveaxis(at.reshape(-1, *self.batch), 0, -1))
        if flat.batch_shape[-1] == 1:  # a lone component needs no weight, not even a finite one
            flat = flat.replace(log_scale=np.minimum(flat.log_scale, 0.0))
        mixture = MixtureBelief.from_sites(flat, space)
        alive = (flat.log_scale > -np.inf)[..., None]
        if product.quadratic is None and all_of((flat.variances == 0) | ~alive):
            points = DiracBelief.at(mixture.component_moments()[0], space)
            return mixture.replace(components=points)
        return mixture

    def _times_cavities(self, sites: GaussianSite) -> GaussianSite:
        for cavity, columns in zip(self.cavities, self.columns, strict=True):
            if isinstance(cavity, GaussianBelief | DiracBelief) and isinstance(
                site := cavity.site(), GaussianSite
            ):
                sites = sites.multiply(site.place(columns, self.dimension))
            elif not isinstance(cavity, TrivialBelief):
                raise NoRuleError(
                    f"a Gaussian site cannot take a {type(cavity).__name__}; project() it"
                )
        return sites.scaled(self.log_weights)


def _last_to_front(positions: Integers) -> Integers:
    return np.moveaxis(positions, -1, 0)


def columns_of(spaces: Sequence[Space]) -> list[Integers]:
    """Each channel's place when the coordinates are laid end to end."""
    ends = np.cumsum([space.dimension for space in spaces])
    return [np.arange(end - space.dimension, end) for space, end in zip(spaces, ends, strict=True)]


def without_cavity(cavities: Sequence[Belief], target: int) -> list[Belief]:
    """The cavities that a message to ``target`` is made of."""
    return [TrivialBelief() if index == target else c for index, c in enumerate(cavities)]


def unwrapped(belief: Belief) -> Belief:
    """A mixture of one component as that component."""
    if isinstance(belief, MixtureBelief) and belief.size == 1:
        return belief.components.reshape(belief.batch_shape)
    return belief
