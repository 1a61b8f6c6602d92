"""The compiled engine that schedules drive on a graph of tables and gates."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lenticulum.tables.kernels.decoding import Search, decode
from lenticulum.tables.kernels.descent import descend
from lenticulum.tables.kernels.loopy import FLOOR, Loops, pool, send
from lenticulum.tables.kernels.semirings import LogSum, Max, Semiring, Sum
from lenticulum.tables.kernels.sequence import send_in_turn
from lenticulum.tables.network import Network, starts
from lenticulum_core import Belief, CategoricalBelief, Discrete, NoRuleError, Site, Space
from lenticulum_core.arrays import Array, Integers, Mask, all_of, log
from lenticulum_core.batching import lazy
from lenticulum_core.threads import together
from mycelium.graphs.model import Group, groups_of
from mycelium.graphs.variables import Ids, as_index
from mycelium.passing.running import MessageVector
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Answers

_WORTH_A_THREAD = 3000  # terms or nodes in one step
_STRONGEST_START = 10.0  # in log odds
_WIDEST_DESCENT = 100  # it sends a term once for each of its channels


class TableMessages:
    """Sum-product, in logarithms on a tree or where a product could underflow; or max-product.

    A table of one channel is part of its variable from the start, and is never damped.
    """

    stuck: str | None = None
    approximate = False

    def __init__(
        self, wiring: Wiring, sites: Sequence[Site], *, tree: bool, maximise: bool
    ) -> None:
        self.wiring = wiring
        groups = [groups_of(plate)[0] for plate in wiring.model.plates]
        network = self._network = Network(wiring.model, groups, sites, unfold=False)
        net, tables = network.net, np.empty(len(network.given))
        self._arity = np.diff(net.scope_at)
        self._ring: Semiring = Max() if maximise else LogSum() if tree else Sum()
        self._scales, floors = network.tables(self._ring, tables)
        if isinstance(self._ring, Sum) and not self._stays_in_range(floors):
            self._ring = LogSum()
            self._scales, _ = network.tables(self._ring, tables)
        self._linear = isinstance(self._ring, Sum)
        hard = not (all_of(net.table_of >= 0) and all_of(tables > (0 if self._linear else -np.inf)))

        lengths, self._linked = net.sizes[net.scope], np.repeat(self._arity > 1, self._arity)
        slots, edges = starts(lengths), np.flatnonzero(self._linked)
        self._incoming = edges[np.argsort(net.scope[edges], kind="stable")]
        self._loops = Loops(
            tables,
            slots,
            slots[self._incoming],
            starts(np.bincount(net.scope[edges], minlength=len(net.sizes))),
            np.zeros(net.state_at[-1]),
            np.full(slots[-1], float(self._linear)),
            np.full(slots[-1], float(self._linear)),
            np.zeros(net.state_at[-1]),
            np.zeros(len(net.sizes)),
            self._least(tables, floors, hard),
            hard,
        )
        widths = np.diff(slots[net.scope_at])
        self._spares = np.empty((2, max(3 * widths.max(initial=0), net.sizes.max(initial=0)) + 64))
        self._set_priors()
        self._step: tuple[Integers | None, Integers, Integers] = (None, edges, edges)
        self._pool_all()
        self._check_data()

    def collapsed(self) -> str | None:
        return None

    def begin_sweep(self) -> None:
        """Nothing here is random."""

    def send(self, edges: Integers, damping: float) -> None:
        ring, net, loops = self._ring, self._network.net, self._loops
        if edges is not self._step[0]:
            terms = _distinct(self.wiring.factor[edges], len(self._arity))
            nodes = _distinct(self.wiring.node[edges], len(net.sizes))
            terms = terms[self._arity[terms] > 1]
            if len(terms) >= _WORTH_A_THREAD:  # each thread then keeps to the nodes that it pools
                late = net.scope[net.scope_at[terms]] >= nodes[len(nodes) // 2]
                terms = np.concatenate([terms[~late], terms[late]])
            self._step = (edges, terms, nodes)
        _, terms, nodes = self._step
        self._share(lambda some, spare: send(ring, net, loops, some, damping, spare, False), terms)
        self._share(lambda some, spare: pool(ring, net, loops, some, spare), nodes)

    def send_in_turn(self, factors: Integers, damping: float) -> None:
        ring, net, loops = self._ring, self._network.net, self._loops
        terms, products = factors[self._arity[factors] > 1], np.empty((2, len(loops.priors)))
        send_in_turn(ring, net, loops, terms, damping, products, self._spares[0])
        self._pool_all()

    def descend(self, caution: float) -> bool:
        net, loops = self._network.net, self._loops
        if isinstance(self._ring, Max) or self._arity.max() > _WIDEST_DESCENT:
            return False
        nodes = np.flatnonzero(~self._network.observed)
        descend(self._ring, net, loops, self._incoming_terms, nodes, self._spares, caution)
        return True

    def moves(self) -> Array:
        moves = self._loops.moves.copy()
        self._loops.moves[:] = 0.0
        if np.isnan(moves.sum()):
            touching = np.flatnonzero(self._network.net.scope == np.isnan(moves).argmax())
            terms = np.searchsorted(self._network.net.scope_at, touching, side="right") - 1
            raise self._network.contradiction(int(terms[-1]))
        return moves

    def resume(self, earlier: Answers) -> None:
        if not isinstance(earlier, TableMessages):
            return
        logs, old_logs = (
            self._logs(self._loops.messages).copy(),
            earlier._logs(earlier._loops.messages),
        )
        for plate, old, count in self.wiring.shared_plates(earlier.wiring):
            # The data that made a message certain may have changed.
            taken = np.maximum(old_logs[earlier._slots(old, count)], -_STRONGEST_START)
            logs[self._slots(plate, count)] = taken
        self._replace_messages(logs)
        self.moves()

    def as_vector(self) -> MessageVector | None:
        if isinstance(self._ring, Max):  # its map is piecewise linear, and ends in a finite time
            return None
        return _LogMessages(lambda: self._logs(self._loops.messages), self._replace_messages)

    def marginal(self, space: Space, ids: Ids) -> Belief:
        assert isinstance(space, Discrete)
        values = self._network.by_state(self._loops.beliefs)[space][as_index(ids)]
        return CategoricalBelief.trusted(values, space, logarithmic=not self._linear)

    def joint(self, group: Group) -> Belief:
        if len(group.ids) > 1:
            raise NoRuleError("message passing gives no joint beliefs; they need elimination")
        return self.marginal(group.spaces[0], group.ids[0])

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        raise NoRuleError("message passing gives no joint samples; they need elimination")

    def mode(self) -> Mapping[Space, Array]:
        net, loops = self._network.net, self._loops
        search = Search(
            self._incoming_terms,
            np.full(len(net.sizes), -1),
            np.empty(len(net.sizes), dtype=np.int64),
            np.zeros(len(self._arity), dtype=bool),
            np.empty(np.diff(loops.incoming_at).max(initial=0), dtype=np.int64),
        )
        decode(self._ring, net, loops, search, self._spares[0])
        return self._network.by_node(search.chosen)

    def log_partition(self) -> float:
        """Bethe's estimate: the integrals of factors and nodes, less those of the edges."""
        net, loops, terms = self._network.net, self._loops, np.flatnonzero(self._arity > 1)
        raw, cavities = self._unscaled(terms)
        messages, first = self._logs(loops.messages), net.scope_at[terms]
        nodes = self._prior_logs + self._at_states(loops.messages, self._linked)
        total = self._scales[net.table_of[net.table_of >= 0]].sum()
        if len(nodes):
            total += np.logaddexp.reduceat(nodes, net.state_at[:-1]).sum()
        if len(terms):
            total += np.logaddexp.reduceat(raw + cavities, loops.slots[:-1])[first].sum()
            total -= np.logaddexp.reduceat(messages + cavities, loops.slots[:-1])[
                self._linked
            ].sum()
        return float(total)

    @lazy
    def _incoming_terms(self) -> Integers:
        return np.arange(len(self._arity)).repeat(self._arity)[self._incoming]

    def _slots(self, plate: int, count: int) -> slice:
        """Where the messages of a plate's first factors are."""
        first = self.wiring.first_factor[plate]
        return slice(*self._loops.slots[self._network.net.scope_at[[first, first + count]]])

    def _replace_messages(self, logs: Array) -> None:
        self._loops.messages[:] = np.exp(logs) if self._linear else logs
        self._pool_all()

    def _pool_all(self) -> None:
        ring, net, loops = self._ring, self._network.net, self._loops
        self._share(
            lambda some, spare: pool(ring, net, loops, some, spare), np.arange(len(net.sizes))
        )

    def _stays_in_range(self, floors: Array) -> bool:
        """Whether no product of a node's messages, or of a table's cavities, can underflow."""
        net = self._network.net
        depths = -log(np.append(floors, 1.0))[np.maximum(net.table_of, -1)]
        edges = np.repeat(depths, self._arity) + np.log(net.sizes)[net.scope]
        nodes = np.bincount(net.scope, edges, minlength=len(net.sizes))
        arity = self._arity[net.table_of >= 0].max(initial=1)
        return bool(nodes.max(initial=0.0) * max(arity / 3, 1) < -np.log(FLOOR))

    def _least(self, tables: Array, floors: Array, hard: bool) -> float:
        """The probability that all the tables together could not outweigh.

        Only going round a loop of hard constraints takes a state lower, and that never stops.
        """
        net = self._network.net
        if not hard:
            return FLOOR if self._linear else -1e300
        if self._linear:
            depths = -log(floors)
        else:
            finite = np.where(tables > -np.inf, tables, 0.0)
            depths = -np.minimum.reduceat(finite, net.table_at[:-1])
        counts = np.log(net.sizes).sum()
        depth = 30 + counts + float(depths[net.table_of[net.table_of >= 0]].sum())
        return max(float(np.exp(-depth)), FLOOR) if self._linear else -depth

    def _set_priors(self) -> None:
        loops = self._loops
        self._prior_logs = log(self._network.allowed().astype(float))
        if not all_of(self._linked):
            # No node listens on these edges, so their messages are free to hold the tables.
            terms = np.flatnonzero(self._arity == 1)
            send(self._ring, self._network.net, loops, terms, 0.0, self._spares[0], True)
            self._prior_logs += self._at_states(loops.messages, ~self._linked)
        loops.priors[:] = np.exp(self._prior_logs) if self._linear else self._prior_logs

    def _check_data(self) -> None:
        """A factor between observed variables never sends, but can still be impossible."""
        net = self._network.net
        if len(self._arity) and self._network.observed.any():
            seen = np.logical_and.reduceat(self._network.observed[net.scope], net.scope_at[:-1])
            terms = np.flatnonzero(seen & (self._arity > 1))
            send(self._ring, net, self._loops, terms, 0.0, self._spares[0], False)
            pool(
                self._ring,
                net,
                self._loops,
                np.flatnonzero(self._network.observed),
                self._spares[0],
            )
        self.moves()

    def _unscaled(self, terms: Integers) -> tuple[Array, Array]:
        """The logarithms of some terms' messages before normalising, and of the cavities used."""
        loops = self._loops
        loops = loops._replace(
            messages=np.ones(len(loops.messages)), cavities=loops.cavities.copy()
        )
        send(self._ring, self._network.net, loops, terms, 0.0, self._spares[0], True)
        return self._logs(loops.messages), self._logs(loops.cavities)

    def _at_states(self, messages: Array, edges: Mask) -> Array:
        """The sum, at each state of each node, of the logarithms on some of its edges."""
        net, slots = self._network.net, self._loops.slots
        lengths = np.diff(slots)[edges]
        within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        states = np.repeat(net.state_at[net.scope[edges]], lengths) + within
        values = self._logs(messages[np.repeat(slots[:-1][edges], lengths) + within])
        return np.bincount(states, values, minlength=net.state_at[-1]).astype(float)

    def _logs(self, values: Array) -> Array:
        return log(values) if self._linear else values

    def _share(self, work: Callable[[Integers, Array], None], items: Integers) -> None:
        if len(items) < _WORTH_A_THREAD:
            work(items, self._spares[0])
        else:
            half = len(items) // 2
            together(
                lambda: work(items[:half], self._spares[0]),
                lambda: work(items[half:], self._spares[1]),
            )


class _LogMessages:
    """The logarithms of the messages. Zeros stay zero, and no mixture goes far beyond the rest."""

    def __init__(self, read: Callable[[], Array], write: Callable[[Array], None]) -> None:
        self._read, self._write = read, write
        self._possible = read() > -np.inf
        self._lowest = self.read().min(initial=0.0) - _STRONGEST_START

    def read(self) -> Array:
        return np.where(self._possible, self._read(), 0.0)

    def write(self, vector: Array) -> None:
        self._write(np.where(self._possible, vector.clip(self._lowest, 0.0), -np.inf))


def _distinct(items: Integers, count: int) -> Integers:
    if 50 * len(items) < count:
        return np.unique(items)
    present = np.zeros(count, dtype=bool)
    present[items] = True
    return np.flatnonzero(present)
