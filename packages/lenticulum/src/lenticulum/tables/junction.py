"""Exact answers for any graph of tables, by bucket elimination."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from lenticulum.tables import planning
from lenticulum.tables.kernels.buckets import BLOCK, Buckets
from lenticulum.tables.kernels.contraction import MOST_AXES, Desk
from lenticulum.tables.kernels.elimination import Memory, choose, eliminate
from lenticulum.tables.kernels.net import QUERY
from lenticulum.tables.kernels.semirings import LogSum, Max, Semiring, Sum
from lenticulum.tables.network import Network, shape_of
from lenticulum_core import Belief, CategoricalBelief, Discrete, Site, Space, TooLargeError
from lenticulum_core.arrays import Array, Integers, Mask
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids, as_index


class Elimination:
    """Runs plans over one network: in probabilities or, if those might underflow, in logarithms."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.domains = planning.find_domains(network)

    def run(self, plans: Sequence[planning.Plan], wanted: Mask, *, maximise: bool = False) -> None:
        """Pass messages up each tree, and down to the ``wanted`` nodes."""
        for ring in [Max()] if maximise else [Sum(), LogSum()]:
            self.ring: Semiring = ring
            self.logarithmic = not isinstance(ring, Sum)
            self.log_partition = self._attempt(plans, wanted.copy())
            if self.log_partition == -math.inf:
                raise self.network.contradiction()
            if not math.isnan(self.log_partition):
                return

    def marginals(self) -> Array:
        """Over all states: normalised, in the numbers of the ring."""
        net, values = self.network.net, self.memory.values
        found = values[self.memory.marginals_at : self.memory.up_at].copy()
        firsts = net.state_at[:-1]
        certain = firsts[self.domains.counts == 1]
        found[certain + self.domains.states[certain]] = 0.0 if self.logarithmic else 1.0
        if self.logarithmic:
            found -= np.repeat(np.maximum.reduceat(found, firsts), net.sizes)
            found -= np.repeat(np.logaddexp.reduceat(found, firsts), net.sizes)
            return found
        return found / np.repeat(np.add.reduceat(found, firsts), net.sizes) if len(found) else found

    def choose(self, plan: planning.Plan, levels: Array) -> Integers:
        """States (draws, nodes) at these quantiles of each conditional; the best where negative."""
        assert plan.tree is not None
        chosen = np.empty(levels.shape, dtype=np.int64)
        problem = (self.ring, self.network.net, self.domains, plan.tree, self._desk(plan.tree))
        choose(*problem, self.memory, plan.barren, levels, chosen)
        return chosen

    def _attempt(self, plans: Sequence[planning.Plan], wanted: Mask) -> float:
        net, messages = self.network.net, max(plan.message_entries for plan in plans)
        marginals_at = int(net.table_at[-1])
        up_at = marginals_at + int(net.state_at[-1])
        values = np.empty(up_at + 2 * messages)
        scales, floors = self.network.tables(self.ring, values)
        queries = net.table_of[net.kinds == QUERY]  # they come last
        values[net.table_at[queries[0]] if len(queries) else marginals_at : up_at] = (
            -np.inf if self.logarithmic else 0.0
        )
        self.memory = Memory(
            values, marginals_at, up_at, up_at + messages, floors, np.empty(len(net.sizes))
        )
        for plan in plans:
            assert plan.tree is not None
            problem = (self.ring, net, self.domains, plan.tree, self._desk(plan.tree))
            total = eliminate(*problem, self.memory, wanted)
            if not math.isfinite(total):
                return total
            wanted[plan.tree.order] = False
        return total + float(scales[net.table_of[plan.active]].sum())

    def _desk(self, tree: Buckets) -> Desk:
        sizes = self.network.net.sizes
        lengths = (MOST_AXES, len(sizes), MOST_AXES, tree.most_fields, tree.most_offsets)
        members, axis_of, digits, operands, offsets = (np.empty(n, dtype=np.int64) for n in lengths)
        return Desk(members, axis_of, digits, operands, offsets, np.empty(sizes.max(initial=BLOCK)))


class JunctionSolution:
    """The marginals and the evidence or, with ``maximise``, the best assignment.

    Joints and samples each take one more elimination, when they are asked for.
    """

    def __init__(
        self,
        model: Model,
        groups: Sequence[Group],
        sites: Sequence[Site],
        max_memory: float,
        maximise: bool = False,
    ) -> None:
        self._groups, self._sites, self._max_memory = groups, sites, max_memory
        network = self._network = Network(model, groups, sites, unfold=True)
        elimination = Elimination(network)
        wanted = np.full(len(network.net.sizes), not maximise)
        if maximise:
            plans = [self._plan(elimination, None)]
        else:
            plans = planning.plans_for_marginals(network, elimination.domains, max_memory)
        elimination.run(plans, wanted, maximise=maximise)
        self._log_partition, self._logarithmic = elimination.log_partition, elimination.logarithmic
        if maximise:
            self._best = elimination.choose(plans[0], np.full((1, len(wanted)), -1.0))[0]
        else:
            self._marginals = network.by_state(elimination.marginals())

    def marginal(self, space: Space, ids: Ids) -> Belief:
        assert isinstance(space, Discrete)
        values = self._marginals[space][as_index(ids)]
        return CategoricalBelief.trusted(values, space, logarithmic=self._logarithmic)

    def group_belief(self, index: int) -> Belief:
        return self.joint(self._groups[index])

    def joint(self, group: Group) -> Belief:
        if len(group.ids) == 1:
            return self.marginal(group.spaces[0], group.ids[0])
        entries = group.size * math.prod(shape_of(group))
        if 24 * entries > self._max_memory:
            raise TooLargeError(f"this joint has {entries:,} entries, more than max_memory holds")
        space = Discrete.product([s for s in group.spaces if isinstance(s, Discrete)])
        network = Network(
            self._network.model, [*self._groups, group], [*self._sites, None], unfold=True
        )
        elimination, net = Elimination(network), network.net
        wanted = np.zeros(len(net.sizes), dtype=bool)
        wanted[net.scope[net.scope_at[len(net.kinds) - group.size] :]] = True
        elimination.run([self._plan(elimination, network.observed)], wanted)
        stop = elimination.memory.marginals_at
        tables = elimination.memory.values[stop - entries : stop].reshape(group.size, space.size)
        if elimination.logarithmic:
            return CategoricalBelief.proportional(tables, space)
        tables = tables / tables.sum(axis=1, keepdims=True)
        return CategoricalBelief.trusted(tables, space, logarithmic=False)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        network, nodes = self._network, len(self._network.net.sizes)
        if 24 * count * nodes > self._max_memory:
            raise TooLargeError(f"{count:,} draws of {nodes:,} variables exceed max_memory")
        elimination = Elimination(network)
        plan = self._plan(elimination, network.observed)
        elimination.run([plan], np.zeros(nodes, dtype=bool))
        return network.by_node(elimination.choose(plan, rng.random((count, nodes))))

    def mode(self) -> Mapping[Space, Array]:
        return self._network.by_node(self._best)

    def log_partition(self) -> float:
        return self._log_partition

    def _plan(self, elimination: Elimination, kept: Mask | None) -> planning.Plan:
        found = planning.plan(elimination.network.net, elimination.domains, kept)
        return planning.checked(found, self._max_memory)
