"""Plain message passing on the graph as written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import numpy as np

from lenticulum_core import (
    Belief,
    CategoricalBelief,
    ContradictionError,
    Discrete,
    GaussianBelief,
    ImproperBeliefError,
    NoRuleError,
    Real,
    Space,
    TrivialBelief,
    belief_distance,
    combine,
    temper,
)
from lenticulum_core.arrays import Array, Integers, all_of
from lenticulum_core.batching import lazy
from mycelium.graphs.model import Group
from mycelium.graphs.variables import Ids, as_array
from mycelium.passing.blame import first_failure
from mycelium.passing.pooled_vector import PooledVector
from mycelium.passing.pooling import Pools
from mycelium.passing.running import MessageVector
from mycelium.passing.storage import Growth
from mycelium.passing.wiring import Wiring
from mycelium.results.posterior import Answers


class Messages:
    """The message from every factor to each of its variables. All start trivial, even on loops."""

    def __init__(self, wiring: Wiring, seed: int, growth: Growth, *, tree: bool) -> None:
        self.wiring = wiring
        self.pools = Pools(wiring, growth)
        self.stuck: str | None = None  # a factor whose message had no finite integral last sweep
        self._seed = seed
        # Round a loop of hard constraints, a logarithm can fall for ever.
        self._lowest_log = -1e300 if tree else -745.0
        self._rng = np.random.default_rng(seed)
        self._check_clamped_factors()
        self.pools.refresh_marginals()

    @property
    def approximate(self) -> bool:
        return self.pools.table.approximate

    def collapsed(self) -> str | None:
        marks = self.pools.table.evaluate(lambda belief: belief.collapsed(), self.pools.marginals)
        return (
            self.wiring.model.label(*self.wiring.locate(int(marks.argmax())))
            if marks.any()
            else None
        )

    def begin_sweep(self) -> None:
        # The same draws in every sweep, or sampled messages would never settle.
        self._rng, self.stuck = np.random.default_rng(self._seed), None

    def send(self, edges: Integers, damping: float) -> None:
        work = list(self.wiring.by_channel(edges))
        around = [self.wiring.edges(plate, positions).ravel() for plate, _, positions in work]
        self.pools.refresh_outside(self.pools.leaf[np.concatenate([edges[:0], *around])])
        for plate, channel, positions in work:
            for part, cavities in self._cavities(plate, positions):
                self._send(plate, channel, part, cavities, damping)
        self.pools.refresh_inside(self.pools.leaf[edges])

    def descend(self, caution: float) -> bool:
        return False

    def moves(self) -> Array:
        pools = self.pools
        pools.refresh_marginals()
        return pools.table.evaluate(self._move, pools.marginals, pools.earlier_marginals)

    def resume(self, earlier: Answers) -> None:
        if not isinstance(earlier, Messages):
            return
        pools, known = self.pools, (self.wiring.known, earlier.wiring.known)
        for plate, old, count in self.wiring.shared_plates(earlier.wiring):
            ours = self.wiring.edges(plate, np.arange(count)).ravel()
            theirs = earlier.wiring.edges(old, np.arange(count)).ravel()
            live = ~known[0][self.wiring.node[ours]] & ~known[1][earlier.wiring.node[theirs]]
            for part, (message,) in earlier.pools.table.batches(earlier.pools.leaf[theirs[live]]):
                if _forbids_nothing(message):  # the data that made it certain may have changed
                    pools.table.put(pools.leaf[ours[live][part]], message)
        pools.refresh_inside(pools.leaf[self.wiring.live])
        pools.refresh_marginals()

    def as_vector(self) -> MessageVector | None:
        return PooledVector.of(self.wiring, self.pools)

    def marginal(self, space: Space, ids: Ids) -> Belief:
        elements = as_array(ids)
        slots = self.pools.marginals[self.wiring.first_node[space] + elements]
        belief = self.pools.table.gather(slots, space)
        if not isinstance(belief, GaussianBelief) or belief.proper().all():
            return belief
        name = self.wiring.model.label(space, int(elements[belief.proper().argmin()]))
        return belief.explained(
            f"{name} has no mean: its messages leave a direction free. Give it a prior."
        )

    def joint(self, group: Group) -> Belief:
        if len(group.ids) > 1:
            _refuse("joint beliefs")
        return self.marginal(group.spaces[0], group.ids[0])

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        _refuse("joint samples")

    def mode(self) -> Mapping[Space, Array]:
        """The means, if every belief is Gaussian."""
        modes: dict[Space, Array] = {}
        for space, population in self.wiring.model.populations.items():
            belief = self.marginal(space, range(population.size))
            if not isinstance(space, Real) or self.approximate or belief.site() is None:
                raise NoRuleError(f"these messages cannot be maximised over {space}")
            modes[space] = space.pack(np.asarray(belief.mean))
        return modes

    def log_partition(self) -> float:
        lone = (self.pools.degree == 0) & ~self.wiring.known
        return float(self._corrections[lone].sum() - self.free_energies.sum())

    @lazy
    def _corrections(self) -> Array:
        self.pools.refresh_outside(self.pools.leaf)
        with np.errstate(invalid="ignore"):
            return self.pools.log_corrections()

    @lazy
    def free_energies(self) -> Array:
        """Each factor's local term, with an equal share of the term of each of its variables."""
        wiring, pools, corrections = self.wiring, self.pools, self._corrections
        logs = np.zeros(wiring.first_factor[-1])
        for index, plate in enumerate(wiring.model.plates):
            for part, local in self._log_partitions(index, np.arange(plate.size)):
                logs[wiring.first_factor[index] + part] = local
        for node in np.flatnonzero(~np.isfinite(corrections))[:1]:
            _undefined(wiring.model.label(*wiring.locate(int(node))))
        for edge in np.flatnonzero(~np.isfinite(logs)[wiring.factor])[:1]:
            plate_index, _, positions = next(wiring.by_channel(edge[None]))
            _undefined(wiring.model.describe(wiring.model.plates[plate_index], positions[0]))
        nodes = wiring.node[wiring.live]
        np.add.at(logs, wiring.factor[wiring.live], corrections[nodes] / pools.degree[nodes])
        return -logs

    def _move(self, now: Belief, before: Belief) -> Array:
        """Tables are compared in logarithms: news can travel through an unlikely state."""
        if not isinstance(now.space, Discrete) or isinstance(before, TrivialBelief):
            return belief_distance(now, before)
        new, old = (np.maximum(belief.log_table(), self._lowest_log) for belief in (now, before))
        return np.minimum(np.abs(new - old).max(axis=-1), 1.0)  # type: ignore[no-any-return]

    def _cavities(self, plate: int, positions: Integers) -> Iterator[tuple[Integers, list[Belief]]]:
        slots = self.pools.outside(self.pools.leaf[self.wiring.edges(plate, positions)])
        for part, cavities in self.pools.table.batches(*slots):
            yield positions[part], cavities

    def _send(
        self, plate: int, channel: int, positions: Integers, cavities: list[Belief], damping: float
    ) -> None:
        own = self.wiring.model.plates[plate]

        def compute(some: Any) -> Belief:
            given = [cavity.take(some) for cavity in cavities]
            return own.factor.take(positions[some]).send(channel, given, self._rng)

        try:
            with self._naming(plate, positions, compute):
                message = own.factor.take(positions).send(channel, cavities, self._rng)
        except ImproperBeliefError as error:
            # These keep their old message: later ones may yet make the integral finite.
            failed = np.broadcast_to(True if error.where is None else error.where, len(positions))
            self.stuck = self.wiring.model.describe(own, positions[failed.argmax()])
            if not failed.all():
                rest = [cavity.take(~failed) for cavity in cavities]
                self._send(plate, channel, positions[~failed], rest, damping)
            return
        table, leaves = self.pools.table, self.pools.leaf[self.wiring.edges(plate, positions)]
        slots = self.pools.inside(leaves[channel])
        message = message.on(own.factor.spaces[channel])
        if damping == 0 or message.is_exact or message.site() is None:
            table.put(slots, message)
            return
        for part, (old,) in table.batches(slots):
            new = message.take(part)
            if old.site() is not None or isinstance(old, TrivialBelief):
                new = combine(temper(new, 1 - damping), temper(old, damping))
            table.put(slots[part], new)

    def _log_partitions(self, plate: int, positions: Integers) -> Iterator[tuple[Integers, Array]]:
        factor = self.wiring.model.plates[plate].factor
        for part, cavities in self._cavities(plate, positions):
            yield part, factor.take(part).integrate(cavities, self._rng)

    def _check_clamped_factors(self) -> None:
        """A factor between observed variables sends nothing, but can still be impossible."""
        wiring = self.wiring
        for index, plate in enumerate(wiring.model.plates):
            edges = wiring.edges(index, np.arange(plate.size))
            clamped = np.flatnonzero(wiring.known[wiring.node[edges]].all(axis=0))
            with suppress(NoRuleError):  # it has no density, and so forbids nothing
                for part, logs in self._log_partitions(index, clamped):
                    for position in part[np.broadcast_to(logs, len(part)) == -np.inf][:1]:
                        raise ContradictionError(
                            f"the data break {wiring.model.describe(plate, position)}. "
                            "Correct them, or give the factor a variance."
                        )

    @contextmanager
    def _naming(self, plate: int, positions: Integers, compute: Any) -> Iterator[None]:
        try:
            yield
        except (ContradictionError, NoRuleError):
            position, error = first_failure(compute, len(positions))
            model = self.wiring.model
            name = model.describe(model.plates[plate], positions[position])
            raise type(error)(f"at {name}, {error}") from None


def _forbids_nothing(message: Belief) -> bool:
    if isinstance(message, GaussianBelief):
        return all_of(message.unscaled_site().variances)
    return isinstance(message, CategoricalBelief) and all_of(message.log_table() > -np.inf)


def _refuse(what: str) -> NoReturn:
    raise NoRuleError(
        f"plain message passing gives no {what}. They need elimination: leave any schedule out, "
        "replace a SampleBelief by its project(), or raise max_components to try every case."
    )


def _undefined(name: str) -> NoReturn:
    raise ImproperBeliefError(
        f"the evidence is undefined: at {name} a direction is free or an exact constraint is "
        "repeated. Add a prior, or remove the repetition. The marginals are unaffected."
    )
