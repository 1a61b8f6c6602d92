"""Messages in every polarity, and the log-partition, for any factor with Gaussian sites."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from lenticulum_core.arrays import Array, Integers, join, log_sum_exp, matvec
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import MixtureBelief, weighed_components
from lenticulum_core.beliefs.pointwise import PointwiseBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.distance import belief_distance
from lenticulum_core.errors import ConvergenceError, ImproperBeliefError, NoRuleError
from lenticulum_core.mixtures.messages import Combinations, unwrapped, without_cavity
from lenticulum_core.products import log_overlap
from lenticulum_core.reads import Reads
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.spaces import Real, Space

if TYPE_CHECKING:
    from lenticulum_core.factor import Factor

_LOCAL_STEPS = 500
_LOCAL_TOLERANCE, _NOISY_TOLERANCE = 1e-11, 1e-6  # the second for sites from finite differences


class _Group:
    """Channels that share a site, with their cavities laid over its columns."""

    def __init__(self, factor: Factor, names: Sequence[str], cavities: Sequence[Belief]) -> None:
        self.columns: dict[int, Integers] = {}
        self.dimension = 0
        for channel in map(factor.channels.index, names):
            size = factor.spaces[channel].dimension
            self.columns[channel] = np.arange(self.dimension, self.dimension + size)
            self.dimension += size
        self.space = factor.spaces[channel] if len(names) == 1 else Real(self.dimension)
        self.cavities = cavities

    def times_cavities(
        self, site: GaussianSite, *, skip: int = -1, scaled: bool = False
    ) -> tuple[GaussianSite, dict[int, SampleBelief]]:
        """The site times the cavities that are closed, and the sample sets that are not."""
        sampled = {}
        for channel, columns in self.columns.items():
            cavity = self.cavities[channel]
            if channel == skip or isinstance(cavity, TrivialBelief):
                continue
            if isinstance(cavity, SampleBelief):
                sampled[channel] = cavity
                continue
            if isinstance(cavity, GaussianBelief) and not scaled:
                own: Site | None = cavity.unscaled_site()
            else:
                own = cavity.site()
            if not isinstance(own, GaussianSite):
                raise NoRuleError(
                    f"a Gaussian site takes Gaussian, Dirac and Sample beliefs, not a "
                    f"{type(cavity).__name__}. Use project() to stand a Gaussian in for it."
                )
            site = site.multiply(own.place(columns, self.dimension))
        return site, sampled

    def belief(self, site: GaussianSite | None = None) -> GaussianBelief:
        """The joint belief: the cavities, times ``site`` if there is one."""
        product, sampled = self.times_cavities(site or GaussianSite.flat(self.dimension))
        if sampled:
            raise NoRuleError(
                "a factor that reads Gaussian beliefs cannot read samples. Use project() on them."
            )
        return GaussianBelief.from_site(product, self.space)


def send(
    factor: Factor, target: int, cavities: Sequence[Belief], rng: np.random.Generator
) -> Belief:
    """Multiply the target's site by the other cavities and integrate their channels out."""
    if _through_mixtures(factor, others := without_cavity(cavities, target)):
        picks = Combinations(others, factor.spaces, factor.batch_shape)
        branches = picks.joined(_gaussian_sites(factor, None))
        return unwrapped(picks.message(branches, picks.columns[target], factor.spaces[target]))
    cavities = _projected(factor, cavities)
    groups = [_Group(factor, names, cavities) for names in factor.groups]
    try:
        sites, _ = _settled_sites(factor, groups)
    except ImproperBeliefError:
        sites = _gaussian_sites(factor, None)  # too little is known yet to improve on the start
    group, site = next((g, s) for g, s in zip(groups, sites, strict=True) if target in g.columns)
    site, sampled = group.times_cavities(site, skip=target)
    site = site.marginal(np.concatenate([group.columns[c] for c in (target, *sampled)]))
    space = factor.spaces[target]
    if sampled:
        return _sampled_message(site, list(sampled.values()), space, rng)
    message = GaussianBelief.from_site(site, space)
    gaussian = any(isinstance(c, GaussianBelief) for i, c in enumerate(cavities) if i != target)
    if site.quadratic is None and not gaussian and site.variances.size:
        if (site.variances == np.inf).all():
            return TrivialBelief()
        if (site.variances == 0).all():
            return DiracBelief(message.mean, space=space)
    return message


def integrate(factor: Factor, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
    """The local log-partition; for a factor that reads posteriors, its variational bound."""
    if _through_mixtures(factor, cavities):
        picks = Combinations(cavities, factor.spaces, factor.batch_shape)
        return picks.log_mass(picks.joined(_gaussian_sites(factor, None)))
    cavities = _projected(factor, cavities)
    groups = [_Group(factor, names, cavities) for names in factor.groups]
    sites, beliefs = _settled_sites(factor, groups)
    total = -factor.free_energy(beliefs) if beliefs else np.zeros(())
    if factor.reads is Reads.CAVITIES:
        return total
    for index, (group, site) in enumerate(zip(groups, sites, strict=True)):
        if beliefs:
            total = total - beliefs[index].expected_log(site)
        dense = next((c for c in group.columns if isinstance(cavities[c], PointwiseBelief)), -1)
        site, sampled = group.times_cavities(site, skip=dense, scaled=True)
        if dense >= 0 and not sampled:
            message, logs = weighed_components(
                site.marginal(group.columns[dense]), factor.spaces[dense]
            )
            flat = isinstance(message, GaussianBelief) and message.unscaled_site().is_flat()
            total = (
                total + logs + log_overlap(cavities[dense], TrivialBelief() if flat else message)
            )
        elif dense >= 0:
            raise NoRuleError(
                "a linear factor cannot weigh samples against a density; project() one"
            )
        elif sampled:
            site = site.marginal(np.concatenate([group.columns[c] for c in sampled]))
            points, log_weights = _pair(list(sampled.values()), site, rng)
            likelihood = GaussianBelief.from_site(site, Real(site.dimension))
            likelihood.log_density(points[:1])  # refuses hard rows, which samples never meet
            total = total + log_sum_exp(np.moveaxis(log_weights + site.log_value(points), 0, -1))
        else:
            total = total + site.log_integral()
    return total


def _through_mixtures(factor: Factor, cavities: Sequence[Belief]) -> bool:
    linear = factor.reads is Reads.NOTHING and len(factor.groups) == 1
    return linear and any(isinstance(cavity, MixtureBelief) for cavity in cavities)


def _projected(factor: Factor, cavities: Sequence[Belief]) -> list[Belief]:
    """A factor that reads beliefs sees a mixture as one Gaussian."""
    return [
        GaussianBelief.from_moments(*cavity.moments(), cavity.space)
        if isinstance(cavity, MixtureBelief) and factor.reads is not Reads.NOTHING
        else cavity
        for cavity in cavities
    ]


def _gaussian_sites(factor: Factor, beliefs: Sequence[Belief] | None) -> list[GaussianSite]:
    sites = factor.sites(beliefs) or ()
    gaussian = [site for site in sites if isinstance(site, GaussianSite)]
    if len(gaussian) != len(factor.groups):
        raise NoRuleError(
            f"{factor!r} must define send() and integrate(), or a Gaussian site for each group"
        )
    return gaussian


def _settled_sites(
    factor: Factor, groups: Sequence[_Group]
) -> tuple[list[GaussianSite], list[GaussianBelief]]:
    """The factor's sites given these cavities, and the beliefs that it read for them."""
    sites = _gaussian_sites(factor, None)
    if factor.reads is Reads.NOTHING:
        return sites, []
    if factor.reads is Reads.CAVITIES:
        beliefs = [group.belief() for group in groups]
        return _gaussian_sites(factor, beliefs), beliefs
    beliefs = [group.belief(site) for group, site in zip(groups, sites, strict=True)]
    for step in range(_LOCAL_STEPS):
        sites, before = _gaussian_sites(factor, beliefs), beliefs
        beliefs = [group.belief(site) for group, site in zip(groups, sites, strict=True)]
        moves = (belief_distance(a, b) for a, b in zip(before, beliefs, strict=True))
        if all(
            (move <= (_LOCAL_TOLERANCE if step < 50 else _NOISY_TOLERANCE)).all() for move in moves
        ):
            return sites, beliefs
    raise ConvergenceError(f"the sites of {factor!r} did not settle in {_LOCAL_STEPS} steps")


def _pair(
    sets: Sequence[SampleBelief], site: GaussianSite, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Joint draws (n, ..., coordinates) and log-weights from independent sample sets.

    The largest set is kept whole, and each of its draws gets one partner from every other set.
    Partners are shuffled, since the order of a set means nothing.
    """
    batch = reduce(np.broadcast_shapes, (s.batch_shape for s in sets), site.batch_shape)
    leader = int(np.argmax([s.points.shape[-2] for s in sets]))
    points, log_weights = sets[leader].broadcast_to(batch).particles(len(batch))
    parts = [
        points if index == leader else s.broadcast_to(batch).spread(rng, len(points))
        for index, s in enumerate(sets)
    ]
    return join(parts, 1), log_weights


def _sampled_message(
    site: GaussianSite, sets: Sequence[SampleBelief], space: Space, rng: np.random.Generator
) -> Belief:
    """Draw the first ``space.dimension`` columns given the others, and weigh by what is left."""
    size = space.dimension
    conditionals, rest = site.eliminate(np.arange(size))
    rows = conditionals.rows
    if (rows.variances == np.inf).all() and not conditionals.divergent.any():
        return TrivialBelief()
    if not conditionals.proper().all():
        raise NoRuleError(
            "samples fix only some directions of the target, so the message would be neither "
            "samples nor a Gaussian. Use project() on the samples."
        )
    points, log_weights = _pair(sets, site, rng)
    targets = rows.targets - matvec(rows.coefficients[..., size:], points)
    targets += np.sqrt(rows.variances) * rng.standard_normal(targets.shape)
    own = np.linalg.inv(rows.coefficients[..., :size])
    samples = SampleBelief(np.moveaxis(matvec(own, targets), 0, -2)).on(space)
    return samples.reweight(log_weights + rest.replace(log_scale=np.zeros(())).log_value(points))
