"""A belief as a factor on one variable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from lenticulum_core.arrays import Array
from lenticulum_core.batching import stack
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.mixture import MixtureBelief
from lenticulum_core.beliefs.tangent import TangentGaussian
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.factor import Factor
from lenticulum_core.manifolds.charted import CurvedPrior
from lenticulum_core.mixtures.choice import Choice
from lenticulum_core.nonlinear.linearised import LinearisedFactor
from lenticulum_core.products import log_overlap
from lenticulum_core.site_factor import SiteFactor
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.natural import FamilySpace, NaturalSite
from lenticulum_core.sites.table import TableSite
from lenticulum_core.spaces import Real, Space
from lenticulum_core.verbs import project


class Prior(Factor):
    """x ~ belief, for a belief of any type. An improper one acts as a likelihood."""

    channels = ("x",)
    event_ndims: ClassVar[Mapping[str, int]] = {"belief": 0}

    def __init__(self, belief: Belief) -> None:
        if not isinstance(belief, Belief):
            raise TypeError(f"Prior takes a belief, not {type(belief).__name__}")
        self.belief = belief
        self.layout, self.batch_shape = (type(self), belief.layout), belief.batch_shape

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return (known.get("x", self.belief.space),)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        return self.replace(spaces=spaces, belief=self.belief.on(spaces[0]))

    @classmethod
    def gather(cls, factors: Sequence[Self], spaces: tuple[Space, ...]) -> Self:
        return stack(factors).bind(spaces, 1)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site] | None:
        if isinstance(self.belief, TrivialBelief) and isinstance(self.spaces[0], Real):
            return [GaussianSite.flat(self.spaces[0].dimension)]
        if isinstance(space := self.spaces[0], Discrete) and isinstance(self.belief, TrivialBelief):
            return [TableSite(np.ones(space.size), space.shape, logarithmic=False)]
        if isinstance(space, FamilySpace) and isinstance(self.belief, TrivialBelief):
            return [NaturalSite(np.zeros(space.statistic_count), space)]
        discrete = isinstance(self.spaces[0], Discrete) and isinstance(self.belief, MixtureBelief)
        site = (project(self.belief) if discrete else self.belief).site()
        return None if site is None else [site]

    def as_linearised(self) -> LinearisedFactor | None:
        plain = isinstance(self.belief, TangentGaussian | DiracBelief) and self.belief.space.curved
        return CurvedPrior.of(self.belief, self.name) if plain else None

    def log_value(self, points: Sequence[Array]) -> Array:
        curved = self.as_linearised()
        return super().log_value(points) if curved is None else curved.log_value(points)

    @property
    def exact(self) -> bool:
        return not self.belief.space.curved

    def as_choice(self) -> Choice | None:
        mixture = self.belief
        if not isinstance(mixture, MixtureBelief) or not (options := self._options(mixture)):
            return None
        return Choice(options, self.channels, labelled=False).replace(spaces=self.spaces)

    def _options(self, mixture: MixtureBelief) -> list[Factor]:
        """A factor for each weighted component, or none unless they are in a closed family."""
        logs = mixture.log_weights
        whole: Factor
        if mixture.space.curved:
            priors = CurvedPrior.of(mixture.components, self.name).broadcast_to(logs.shape)
            whole = priors.replace(noise=priors.noise.scaled(logs))
        elif isinstance(site := mixture.components.site(), GaussianSite | NaturalSite):
            site = site.replace(log_scale=site.log_scale + logs)
            whole = SiteFactor(site.broadcast_to(logs.shape), self.spaces, self.name)
        else:
            return []
        return [whole.last(k) for k in range(mixture.size)]

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        return self.belief

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        return np.asarray(log_overlap(self.belief, cavities[0]))
