"""What to eliminate and in which order, decided before any table is built."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lenticulum.tables.kernels import ordering
from lenticulum.tables.kernels.buckets import Buckets, Domains, arrange
from lenticulum.tables.kernels.net import Net
from lenticulum.tables.kernels.pruning import find_barren, strike_impossible
from lenticulum.tables.network import Network
from lenticulum_core import TooLargeError
from lenticulum_core.arrays import Integers, Mask

DEFAULT_MEMORY = 4 * 2**30
_RULES = (ordering.WEIGHTED_FILL, ordering.WEIGHT, ordering.FILL, ordering.SWEEP)
_MOST_TRIES = 200
_MOST_EFFORT = 5e7
_ENTRIES_PER_EFFORT = 120  # so searching takes a few percent of the time that it is trying to save
_OVERHEAD = 30_000  # what one more plan costs, in entries
_WORTH_PEELING = 2000  # nodes; fewer do not repay compiling it
_NONE: Integers = np.zeros(0, dtype=np.int64)


class Plan(NamedTuple):
    """One elimination, which leaves out the ``barren`` terms."""

    tree: Buckets | None  # None if no order was found
    active: Mask
    barren: Integers
    entries: float  # of all its cliques

    @property
    def message_entries(self) -> int:
        """The numbers that it stores, going one way."""
        return 0 if self.tree is None else int(self.tree.message_at[-1])


def find_domains(network: Network) -> Domains:
    """The states that the data and the zeros leave possible."""
    net, alive = network.net, network.allowed()
    if not len(alive):
        return Domains(_NONE, _NONE)
    if (term := strike_impossible(net, network.given, network.logarithmic, alive)) >= 0:
        raise network.contradiction(term)
    counts = np.add.reduceat(alive, net.state_at[:-1], dtype=np.int64)
    kept = np.flatnonzero(alive)
    start, rank = np.repeat([net.state_at[:-1], np.cumsum(counts) - counts], counts, axis=1)
    states = np.zeros(len(alive), dtype=np.int64)
    states[start + np.arange(len(kept)) - rank] = kept - start
    return Domains(counts, states)


def plan(net: Net, domains: Domains, kept: Mask | None, bound: float = math.inf) -> Plan:
    """The best order found, without the barren nodes that are not ``kept``; None keeps all."""
    active, counts = np.ones(len(net.kinds), dtype=bool), domains.counts
    barren = _NONE if kept is None else find_barren(net, kept)
    if len(barren):
        active[barren], counts = False, counts.copy()
        counts[children(net, barren)] = 1
    leaves = parents = _NONE
    core, outer = counts, 0.0
    if len(counts) >= _WORTH_PEELING:
        leaves, parents = ordering.peel_leaves(net, active, counts)
        core, outer = counts.copy(), float((counts[leaves] * counts[parents]).sum())
        core[leaves] = 1
    found = _search(net, active, core, bound - outer)
    if found is None:
        return Plan(None, active, barren, math.inf)
    order, starts, separators, entries = found
    if len(leaves):
        order, separators = np.concatenate([leaves, order]), np.concatenate([parents, separators])
        starts = np.concatenate([np.arange(len(leaves)), len(leaves) + starts])
    tree = arrange(net, active, counts, order, starts, separators)
    return Plan(tree, active, barren, outer + entries)


def _search(
    net: Net, active: Mask, counts: Integers, bound: float
) -> tuple[Integers, Integers, Integers, float] | None:
    """The best of some greedy orders, with its separators and entries, if within ``bound``."""
    best, entries, spent, rng = None, bound, 0.0, None
    jitter = np.ones(len(counts))
    for attempt in range(_MOST_TRIES):
        rule = _RULES[attempt % len(_RULES)]
        if attempt >= len(_RULES):
            rng = rng or np.random.default_rng(0)
            jitter = np.exp(rng.normal(0, 0.3 if rule <= ordering.FILL else 0.02, len(counts)))
        *order, cost, effort = ordering.greedy_order(net, active, counts, rule, jitter, entries)
        if cost < entries or (best is None and cost <= entries < math.inf):
            best, entries = order, cost
        spent += effort + _OVERHEAD / 30
        if spent > min(entries / _ENTRIES_PER_EFFORT, _MOST_EFFORT):
            break
    return None if best is None else (best[0], best[1], best[2], entries)


def plans_for_marginals(network: Network, domains: Domains, max_memory: float) -> list[Plan]:
    """One elimination of everything or, if cheaper, one for each unobserved leaf and its ancestors.

    The second spares a Bayesian network the cliques that only its many leaves together make.
    """
    net = network.net
    whole = plan(net, domains, None)
    budget = whole.entries if fits(whole, max_memory) else 64 * max_memory
    barren = find_barren(net, network.observed) if whole.entries > 30 * _OVERHEAD else _NONE
    parts: list[Plan] = []
    waiting = np.zeros(len(net.sizes), dtype=bool)
    waiting[children(net, barren)] = True
    for leaf in children(net, barren):
        if waiting[leaf]:
            kept = network.observed.copy()
            kept[leaf] = True
            parts.append(plan(net, domains, kept, budget))
            budget -= parts[-1].entries + _OVERHEAD + 20 * len(net.scope)
            if budget < 0 or not fits(parts[-1], max_memory):
                return [checked(whole, max_memory)]
            waiting[children(net, np.setdiff1d(barren, parts[-1].barren, assume_unique=True))] = (
                False
            )
    return parts or [checked(whole, max_memory)]


def children(net: Net, terms: Integers) -> Integers:
    """The last node of each term."""
    return net.scope[net.scope_at[terms + 1] - 1]


def fits(found: Plan, max_memory: float) -> bool:
    """Whether the messages of both ways stay within the budget."""
    return found.tree is not None and 16 * found.message_entries <= max_memory


def checked(found: Plan, max_memory: float) -> Plan:
    """The plan, if it fits."""
    if fits(found, max_memory):
        return found
    need = f"{16 * found.message_entries / 2**30:.3g} GiB"
    if found.tree is None:
        need = f"a table of over 2^{ordering.WIDEST:.0f} entries (8 TiB)"
    raise TooLargeError(
        f"exact elimination of this graph needs {need}, and max_memory is "
        f"{max_memory / 2**30:.3g} GiB. Raise max_memory, or accept an approximation."
    )
