"""Beliefs, samples and the evidence, read off a solved graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lenticulum.gaussian import rank
from lenticulum.gaussian.pooling import Pool
from lenticulum.gaussian.safeguards import Outcome
from lenticulum_core import (
    Belief,
    GaussianBelief,
    GaussianSite,
    ImproperBeliefError,
    NoRuleError,
    Real,
    Space,
    TooLargeError,
)
from lenticulum_core.arrays import Array, Integers, all_of, frozen, join, matvec, outer
from lenticulum_core.batching import lazy
from mycelium.graphs.model import Group, listing
from mycelium.graphs.variables import Ids, as_index, rows_at

_INDEPENDENT = 1e-9  # the smallest singular value of a flat direction, among unit rows


class GaussianSolution:
    """The exact posterior.

    ``resolve(question)`` solves again with no gap dropped, and with a group whose joint covariance
    is wanted, if there is one. It is called only when a question needs it.
    """

    def __init__(
        self,
        outcome: Outcome,
        resolve: Callable[[Group | None], GaussianSolution],
        pool: Pool,
        sites: Sequence[GaussianSite],
    ):
        self._pool, self._sites = pool, sites
        self._factors, self._moments, self._log_partition, self._pinned = outcome
        self._unknowns, self._problem = self._factors.unknowns, self._factors.problem
        self._resolve = resolve
        self._flat: dict[int, Array] = {}

    @lazy
    def point(self) -> Array:
        """The mean of every unknown coordinate, and the data of the others."""
        return np.where(self._unknowns.unknown, self._moments.means, self._unknowns.data)

    def marginal(self, space: Space, ids: Ids) -> Belief:
        unknowns, index = self._unknowns, as_index(ids)
        if space in unknowns.dropped and unknowns.dropped[space][index].any():
            return self._complete.marginal(space, ids)
        belief = self._belief(Group((space,), (ids,)), self._covs(space, ids))
        return self._as_rows(belief, ids) if len(ids) == 1 and space.dimension > 1 else belief

    def group_belief(self, index: int) -> Belief:
        group = self._pool.given[index]
        if len(group.ids) == 1:
            return self.marginal(group.spaces[0], group.ids[0])
        return self._belief(group, self._group_covs(index))

    def group_moments(self, index: int) -> tuple[Array, Array]:
        """The means, NaN in a dropped gap, and covariances of a group that has its joint."""
        return self._unknowns.gather(self._pool.given[index], self.point), self._group_covs(index)

    def joint(self, group: Group) -> Belief:
        if len(group.ids) == 1:
            return self.marginal(group.spaces[0], group.ids[0])
        if not group.size:
            width = sum(space.dimension for space in group.spaces)
            return self._belief(group, np.zeros((0, width, width)))
        solution = self._resolve(group)
        return solution.group_belief(max(solution._problem.joints))

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        unknowns = self._unknowns
        if any(dropped.any() for dropped in unknowns.dropped.values()):
            return self._complete.draw(rng, count)
        if len(self._free):
            raise ImproperBeliefError(f"there is nothing to sample: {self._explain(self._free[0])}")
        if 8 * count * unknowns.coordinate_count > self._factors.layout.max_memory:
            raise TooLargeError(
                f"{count:,} draws of {unknowns.coordinate_count:,} coordinates exceed max_memory. "
                "Take fewer at a time."
            )
        draws = rng.standard_normal((unknowns.coordinate_count, count))
        draws *= np.sqrt(self._factors.conditional_variances())[:, None]
        self._factors.substitute(draws)
        self._check_draws(draws)
        draws += self.point[:, None]
        return {space: np.moveaxis(unknowns.of(space, draws), -1, 0) for space in unknowns.spans}

    def mode(self) -> Mapping[Space, Array]:
        unknowns = self._unknowns
        if any(dropped.any() for dropped in unknowns.dropped.values()):
            return self._complete.mode()
        if len(self._free):
            raise ImproperBeliefError(f"no value is the best: {self._explain(self._free[0])}")
        return {space: frozen(unknowns.of(space, self.point)) for space in unknowns.spans}

    def log_partition(self) -> float:
        if len(self._free):
            raise ImproperBeliefError(f"the evidence is undefined: {self._explain(self._free[0])}")
        if len(self._factors.leftovers):
            raise ImproperBeliefError(
                "the evidence is undefined: an exact constraint repeats what the others and the "
                "data already say, so its density is infinite. Remove it, or give it a variance. "
                "The marginals are unaffected."
            )
        if not self._pool:
            return self._log_partition
        mean = self._unknowns.of(Real(), self.point)
        return self._log_partition + self._pool.log_scale(self._sites, self._factors.sites, mean)

    @lazy
    def _complete(self) -> GaussianSolution:
        return self._resolve(None)

    @lazy
    def _free(self) -> Integers:
        """One coordinate for each direction in which the posterior is flat."""
        if not self._factors.free_count:
            return self._pinned
        return np.union1d(
            self._pinned, np.flatnonzero(self._factors.conditional_variances() == np.inf)
        )

    def _covs(self, space: Space, ids: Ids) -> Array:
        covs = self._moments.covs[self._unknowns.spans[space].covs]
        return rows_at(covs.reshape(-1, space.dimension, space.dimension), ids)

    def _group_covs(self, index: int) -> Array:
        group, width = self._pool.given[index], self._problem.widths[index]
        if len(group.ids) == 1:
            return self._covs(group.spaces[0], group.ids[0])
        return self._moments.joints[self._problem.joints[index]].reshape(-1, width, width)

    def _belief(self, group: Group, covs: Array) -> GaussianBelief:
        unknowns, moments = self._unknowns, self._moments
        space = group.spaces[0] if len(group.spaces) == 1 else Real(covs.shape[-1])
        observed = not all(
            unknowns.model.populations[own].values is None or all_of(unknowns.sizes_at(own, ids))
            for own, ids in zip(*group[:2], strict=True)
        )
        means = unknowns.gather(group, self.point if observed else moments.means)
        if moments.fixed is not None:
            varies = unknowns.gather(group, 1.0 - moments.fixed)
            covs = np.where(outer(varies, varies) > 0, covs, 0.0)
        belief = GaussianBelief.from_moments(means, covs, space)
        if not len(self._free):
            return belief
        flat = unknowns.gather(group, self._directions(min(space.dimension, len(self._free))))
        if not flat.any():
            return belief
        numbers = unknowns.gather(group, np.arange(unknowns.coordinate_count, dtype=float))
        culprit = int(numbers[flat.any(axis=-1)][0])
        return _flattened(belief, flat).explained(self._explain(culprit))

    def _as_rows(self, belief: GaussianBelief, ids: Ids) -> GaussianBelief:
        """A covariance loses the sharp direction of nearly collinear weights; rows keep it."""
        node = int(self._unknowns.nodes(belief.space, ids)[0])
        if len(self._free) or belief.plain is not None or not self._unknowns.sizes[node]:
            return belief
        site = self._factors.root_rows(node)
        if site is None or not self._factors.in_range or not all_of(site.variances):
            return belief
        site = site.replace(targets=matvec(site.rows, belief.moments()[0]))
        return GaussianBelief.from_site(site, belief.space)

    def _directions(self, count: int) -> Array:
        if count not in self._flat:
            self._flat[count] = rank.free_directions(self._factors, self._free, count)
        return self._flat[count]

    def _explain(self, coordinate: int) -> str:
        """Name the variables of one flat direction that moves this coordinate."""
        sources = self._free
        while len(sources) > 1:
            first, second = np.array_split(sources, 2)
            moved = rank.free_directions(self._factors, first, 1)[coordinate, 0]
            sources = first if moved else second
        moving = rank.free_directions(self._factors, sources, 1)[:, 0] != 0
        nodes = np.unique(self._unknowns.node_of[moving])
        name = self._unknowns.label(self._unknowns.node_of[coordinate])
        if len(nodes) < 2:
            return f"{name} has no mean: its factors leave a direction free. Give it a prior."
        names = listing(map(self._unknowns.label, nodes), len(nodes))
        return (
            f"{name} has no mean: {names} can shift together without changing any factor. "
            "Give one of them a prior, or observe it."
        )

    def _check_draws(self, offsets: Array) -> None:
        """Zero what cannot vary, and refuse draws that rounding has carried off."""
        unknowns = self._unknowns
        deviations = np.sqrt(np.abs(unknowns.variances(self._moments.covs)))
        if self._moments.fixed is not None:
            deviations[self._moments.fixed] = 0.0
        offsets[deviations == 0] = 0.0
        astray = ~(np.abs(offsets).max(axis=1, initial=0.0) <= 12 * deviations)
        if astray.any():
            raise NoRuleError(
                f"joint samples of {unknowns.label(unknowns.node_of[astray.argmax()])} would be "
                "spoilt by rounding. Sample post[x] or post.joint(...) instead."
            )


def _flattened(belief: GaussianBelief, directions: Array) -> GaussianBelief:
    """The belief about x + directions·t, for x ~ belief and a flat t."""
    size, count = directions.shape[-2:]
    lengths = np.linalg.norm(directions, axis=-1, keepdims=True)
    _, strengths, turn = np.linalg.svd(directions / np.where(lengths > 0, lengths, 1.0))
    basis = directions @ turn.mT * (strengths > _INDEPENDENT)[..., None, :]
    total = 2 * size + count
    link = GaussianSite(join([np.eye(size), -np.eye(size), -basis], 2), *np.zeros((2, size)))
    joint = link.multiply(belief.site().place(size + np.arange(size), total))
    return GaussianBelief.from_site(joint.marginal(np.arange(size)), belief.space)
