"""Lets a factor that only sends messages work beside a fused one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lenticulum_core import (
    Belief,
    ConvergenceError,
    Discrete,
    Factor,
    FamilySpace,
    GaussianBelief,
    GaussianSite,
    ImproperBeliefError,
    NaturalSite,
    NoRuleError,
    Reads,
    Site,
    TableSite,
    TrivialBelief,
    combine,
    divide,
    project,
)
from lenticulum_core.arrays import Array


class ProjectedMessages(Factor):
    """A bound factor whose message to each channel serves as a site.

    A message outside the closed families is projected, as in expectation propagation.
    """

    reads = Reads.CAVITIES

    def __init__(self, factor: Factor, seed: int) -> None:
        self.factor = factor
        self.channels = factor.channels
        self.spaces = factor.spaces
        self.seed = seed  # the same draws in every sweep, or the sites would never settle

    @property
    def name(self) -> str:
        return self.factor.name

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        return tuple((channel,) for channel in self.channels)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site]:
        cavities = beliefs or [TrivialBelief()] * len(self.channels)
        return [self._site(target, cavities) for target in range(len(self.channels))]

    def free_energy(self, beliefs: Sequence[Belief]) -> Array:
        return -self.factor.integrate(beliefs, np.random.default_rng(self.seed))

    def _projected(self, target: int, cavities: Sequence[Belief]) -> Belief:
        message = self.factor.send(target, cavities, np.random.default_rng(self.seed))
        if message.site() is not None or isinstance(message, TrivialBelief):
            return message
        if isinstance(message.space, FamilySpace):
            raise NoRuleError(
                f"{self.name} cannot be projected onto the family of {message.space}. "
                "Use fit() on it."
            )
        cavity = cavities[target]
        if (
            isinstance(cavity, GaussianBelief)
            and cavity.proper().all()
            and not cavity.moments()[1].any()
        ):
            return TrivialBelief()  # the target is known
        tilted = combine(message, cavity)
        if tilted.collapsed().any():
            raise ConvergenceError(
                f"the rest of the graph leaves weight on only a few of the samples of "
                f"{self.name}. Give it more samples, or project() them yourself."
            )
        return divide(project(tilted), cavity)

    def _site(self, target: int, cavities: Sequence[Belief]) -> Site:
        space = self.spaces[target]
        try:
            message = self._projected(target, cavities)
        except ImproperBeliefError as error:
            if all(cavity.proper().all() for cavity in cavities):
                raise
            if error.where is not None and error.where.ndim == 1 and not error.where.all():
                ready = np.flatnonzero(~error.where)
                some = self.replace(factor=self.factor.take(ready))
                site = some._site(target, [cavity.take(ready) for cavity in cavities])
                return site.take(np.maximum(np.cumsum(~error.where) - 1, 0)).only(~error.where)
            message = TrivialBelief()  # until the rest of the graph has said more
        if isinstance(space, FamilySpace):
            return message.site() or NaturalSite(np.zeros(space.statistic_count), space)
        if isinstance(space, Discrete):
            return message.site() or TableSite(np.ones(space.size), space.shape, logarithmic=False)
        return message.site() or GaussianSite.flat(self.spaces[target].dimension)
