"""A factor on curved spaces, as one on the steps from some origins. Those are flat."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Array, Integers, Mask, all_of, join, matvec
from lenticulum_core.batching import rearranged
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import MixtureBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.tangent import TangentGaussian
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.errors import NoRuleError
from lenticulum_core.mixtures.messages import Combinations, unwrapped, without_cavity
from lenticulum_core.nonlinear.linearised import LinearisedFactor
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.spaces import Curved, Space


class Charted(LinearisedFactor):
    """The bound ``factor`` at retract(origin, δ), as a function of δ."""

    event_ndims: ClassVar[Mapping[str, int]] = {
        **LinearisedFactor.event_ndims,
        "factor": 0,
        "origin": 1,
    }

    def __init__(self, factor: LinearisedFactor, origin: Array) -> None:
        self.factor, self.origin, self.noise, self.loss = factor, origin, factor.noise, factor.loss
        self.channels, self.spaces = factor.channels, tuple(s.tangent for s in factor.spaces)
        self.multivalued, self.starts = factor.multivalued, factor.starts

    @property
    def name(self) -> str:
        return self.factor.name

    def residual(self, points: Array) -> Array:
        return self.factor.residual(self.factor.domain.retract(self.origin, points))

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        domain = self.factor.domain
        moved = domain.retract(self.origin, points)
        slopes = self.factor.jacobian(moved, scales, np.arange(domain.dimension))
        return np.linalg.solve(domain.log_slope(points).mT, slopes.mT).mT[..., columns]

    def modes(self, picks: Combinations, target: int, cavity: Belief) -> tuple[Array, Mask, Array]:
        """A step of more than half a turn is a shorter one over again."""
        points, found, scales = super().modes(picks, target, cavity)
        return points, found & self.factor.domain.within_chart(points), scales


def in_chart(belief: Belief, space: Space) -> tuple[Array, Belief]:
    """The centre of a plain belief, and the belief about the step from there."""
    if isinstance(belief, TrivialBelief) or not space.curved:
        return space.identity(), belief
    if isinstance(belief, DiracBelief):
        return belief.point, DiracBelief.at(np.zeros(space.dimension), space.tangent)
    if isinstance(belief, TangentGaussian):
        return belief.origin, belief.offset.replace(space=space.tangent)
    raise NoRuleError(f"a factor on {space} cannot take a {type(belief).__name__}; project() it")


def from_chart(belief: Belief, origin: Array, space: Space) -> Belief:
    """The belief about retract(origin, δ), given one about δ."""
    if isinstance(belief, MixtureBelief):
        return belief.weighted(
            from_chart(belief.components, origin[..., None, :], space), belief.log_weights
        )
    if isinstance(belief, DiracBelief):
        return DiracBelief.at(space.retract(origin, belief.point), space)
    if isinstance(belief, SampleBelief):
        return belief.replace(
            points=space.retract(origin[..., None, :], belief.points), space=space
        )
    if not isinstance(belief, GaussianBelief):
        return belief
    if isinstance(space, Curved):
        return TangentGaussian(origin, belief, space)
    if all_of(belief.proper()):
        mean, cov = belief.moments()
        return belief.from_moments(origin + mean, cov, space)
    return belief.replace(_site=belief.unscaled_site().shift(-origin), space=space)


class _Meeting:
    """A factor with each combination of its cavities' components, in the chart at their centres."""

    def __init__(self, factor: LinearisedFactor, cavities: Sequence[Belief], hint: Belief) -> None:
        batch = np.broadcast_shapes(factor.batch_shape, hint.batch_shape)
        self.outer = Combinations(cavities, factor.spaces, batch)
        shape = (self.outer.count, *self.outer.batch)
        parts = [in_chart(c, s) for c, s in zip(self.outer.cavities, factor.spaces, strict=True)]
        self.origins, flat = [origin for origin, _ in parts], [belief for _, belief in parts]
        free = [index for index, own in enumerate(flat) if isinstance(own, TrivialBelief)]
        self.placed = False
        if len(free) == 1 and all(all_of(c.proper()) or not c.arrays() for c in cavities):
            pairs = zip(self.outer.cavities, self.origins, strict=True)
            centres = [c.moments()[0] if c.arrays() else origin for c, origin in pairs]
            places = factor.places(free[0], centres)
            vague = factor.noise.variances.shape[-1] < factor.spaces[free[0]].dimension
            if vague and hint.arrays() and all_of(hint.proper()):  # a tangent at the cavity
                places = np.asarray(hint.moments()[0])[None]
            if places is not None and len(places) == 1:
                self.placed, flat_space = True, not factor.spaces[free[0]].curved
                self.origins[free[0]] = self.origins[free[0]] if flat_space else places[0]
                centres[free[0]] = places[0]
                self._point = factor.domain.local(join(self.origins, 1), join(centres, 1))
        self.factor = Charted(factor, join(self.origins, 1)).broadcast_to(shape)
        self.picks = Combinations(flat, self.factor.spaces, shape)

    def sites(self, target: int) -> GaussianSite:
        if self.placed:  # the one branch is known, and there is nothing to search for
            point = np.broadcast_to(self._point, (*self.picks.batch, self.picks.dimension))
            return self.factor.tangent(point[None, None], np.zeros(1))
        return self.factor.local_sites(self.picks, target, TrivialBelief())


def send_on_chart(
    factor: LinearisedFactor, target: int, cavities: Sequence[Belief], rng: np.random.Generator
) -> Belief:
    """The message of a factor that has curved channels."""
    height = factor.noise.variances.shape[-1]
    for channel, (cavity, space) in enumerate(zip(cavities, factor.spaces, strict=True)):
        if channel != target and isinstance(cavity, TrivialBelief) and space.dimension >= height:
            return cavity  # a flat channel can take up any residual
    meeting = _Meeting(factor, without_cavity(cavities, target), cavities[target])
    sites, picks, space = meeting.sites(target), meeting.picks, factor.spaces[target]
    meeting.factor.require_branches(sites)
    flat = picks.message(sites, picks.columns[target], space.tangent)
    if not isinstance(flat, MixtureBelief):
        return flat
    lifted = from_chart(flat, meeting.origins[target], space)
    assert isinstance(lifted, MixtureBelief)
    logs = lifted.log_weights + meeting.outer.log_weights[..., None]
    if meeting.outer.count > 1 and not meeting.placed:
        masses = picks.log_mass(sites)
        logs = logs + (masses[..., None] if all_of(masses < np.inf) else 0.0)

    def as_components(positions: Array) -> Array:
        return np.moveaxis(positions, 0, -2).reshape(*meeting.outer.batch, -1)

    whole = lifted.weighted(rearranged(lifted.components, as_components), as_components(logs))
    if any(isinstance(c, SampleBelief) for c in without_cavity(cavities, target)) and all_of(
        whole.proper()
    ):
        points = whole.components.draw(rng, 1)[0]
        return SampleBelief(space.unpack(points), space=space).replace(
            log_weights=whole.log_weights
        )
    return whole if factor.multivalued else unwrapped(whole)


def integrate_on_chart(factor: LinearisedFactor, cavities: Sequence[Belief]) -> Array:
    """The local log-partition of such a factor."""
    meeting = _Meeting(factor, cavities, TrivialBelief())
    logs = meeting.picks.log_mass(meeting.sites(0)) + meeting.outer.log_weights
    return np.asarray(np.logaddexp.reduce(logs, axis=0))


class CurvedPrior(LinearisedFactor):
    """What a Gaussian or a point mass on a curved space becomes as a factor."""

    channels = ("x",)
    multivalued = False
    event_ndims: ClassVar[Mapping[str, int]] = {**LinearisedFactor.event_ndims, "centre": 1}

    def __init__(self, centre: Array, noise: GaussianSite, space: Space, name: str) -> None:
        self.centre, self.noise, self.spaces, self._name = centre, noise, (space,), name

    @classmethod
    def of(cls, belief: Belief, name: str) -> CurvedPrior:
        centre, offset = in_chart(belief, belief.space)
        site = offset.site()
        if not isinstance(site, GaussianSite) or site.quadratic:
            raise NoRuleError(f"{belief!r} has a negative precision, so it cannot be a prior")
        step = site.centre()
        noise = site.replace(targets=site.targets - matvec(site.rows, step))
        return cls(belief.space.retract(centre, step), noise, belief.space, name)

    @property
    def name(self) -> str:
        return self._name

    def residual(self, points: Array) -> Array:
        return self.spaces[0].local(self.centre, points)

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        return self.domain.log_slope(self.residual(points))[..., columns]

    def places(self, target: int, points: Sequence[Array]) -> Array:
        return np.broadcast_to(
            self.centre, np.broadcast_shapes(self.centre.shape, points[0].shape)
        )[None]

    def motion(self) -> Array:
        return self.centre
