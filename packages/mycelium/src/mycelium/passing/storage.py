"""Storage for many beliefs of any types, with no Python object for each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from lenticulum_core import (
    Belief,
    CategoricalBelief,
    Discrete,
    GaussianBelief,
    GaussianSite,
    MixtureBelief,
    NoRuleError,
    Space,
    TrivialBelief,
    project,
)
from lenticulum_core.arrays import Integers
from lenticulum_core.batching import concatenate
from lenticulum_core.beliefs.mixture import of_one_layout
from lenticulum_core.mixtures.messages import unwrapped

_CANDIDATES, _NEGLIGIBLE = 8, 1e-14


class Growth:
    """Keeps mixtures within ``limit`` components, and an account of what that has cost."""

    def __init__(self, limit: int, allowed: bool = True) -> None:
        self._limit, self._allowed = limit, allowed
        self.reduced, self.discarded = False, 0.0

    def bounded(self, mixture: MixtureBelief) -> MixtureBelief:
        """Merging is quadratic, so only the heaviest take part in it."""
        if (
            mixture.size <= self._limit
            or (mixture := mixture.heaviest(mixture.size)).size <= self._limit
        ):
            return mixture
        if not (self._allowed and mixture.proper().all()):
            raise NoRuleError(
                f"a mixture of {mixture.size} likelihoods cannot be merged. Raise max_components, "
                "or leave the schedule out."
            )
        kept = mixture.heaviest(_CANDIDATES * self._limit, _NEGLIGIBLE)
        self.reduced, self.discarded = True, max(self.discarded, float(kept.discarded.max()))
        return kept.reduce(self._limit)


class BeliefTable:
    """Numbered slots that each hold one belief, at first the trivial one.

    Beliefs of one layout share a shelf of arrays, so that any slots on it can be read as a batch.
    """

    def __init__(self, size: int, growth: Growth) -> None:
        self._growth = growth
        self._shelves = [_Shelf(TrivialBelief(), size)]
        self._numbers: dict[Hashable, int] = {TrivialBelief().layout: 0}
        self._shelf_of = np.zeros(size, dtype=np.int16)

    @property
    def approximate(self) -> bool:
        """Whether a belief that is only an estimate has ever been stored."""
        return any(shelf.pattern.approximate for shelf in self._shelves)

    @property
    def closed(self) -> bool:
        """Whether every belief ever stored was trivial or had a site."""
        patterns = (shelf.pattern for shelf in self._shelves[1:])
        return all(pattern.site() is not None for pattern in patterns)

    def put(self, slots: Integers, belief: Belief) -> None:
        """Store a batch, or one belief in all the slots."""
        if isinstance(belief, MixtureBelief):
            belief = self._growth.bounded(belief)
        if belief.layout not in self._numbers:
            self._numbers[belief.layout] = len(self._shelves)
            self._shelves.append(_Shelf(belief, len(self._shelf_of)))
        number = self._numbers[belief.layout]
        self._shelves[number].put(slots, belief)
        self._shelf_of[slots] = number

    def batches(self, *slots: Integers) -> Iterator[tuple[Integers, list[Belief]]]:
        """Read equally long lists of slots: yields (positions, one batch for each list)."""
        if not len(slots[0]):
            return
        numbers = self._shelf_of[np.array(slots)]
        if (numbers == numbers[:, :1]).all():
            parts = [np.arange(numbers.shape[1])]
        else:
            order = np.lexsort(numbers)
            parts = np.split(order, np.flatnonzero(np.diff(numbers[:, order]).any(axis=0)) + 1)
        for part in parts:
            shelves = (self._shelves[number] for number in numbers[:, part[0]])
            yield part, [shelf.get(own[part]) for shelf, own in zip(shelves, slots, strict=True)]

    def evaluate(self, function: Callable[..., Any], *slots: Integers) -> np.ndarray:
        """A number for each position, from a function of one batch for each list of slots."""
        numbers = np.zeros(len(slots[0]))
        for part, beliefs in self.batches(*slots):
            numbers[part] = function(*beliefs)
        return numbers

    def gather(self, slots: Integers, space: Space) -> Belief:
        """Slots as one batch. Where their types differ, it is a mixture, Gaussian or table."""
        parts = [(part, belief) for part, (belief,) in self.batches(slots)]
        if len(parts) == 1 and not isinstance(parts[0][1], TrivialBelief):
            return parts[0][1]
        if isinstance(space, Discrete):
            logs = np.zeros((len(slots), space.size))
            for part, belief in parts:
                logs[part] = belief.log_table()
            return CategoricalBelief.proportional(logs, space)
        if any(isinstance(belief, MixtureBelief) for _, belief in parts):
            return _as_mixture(parts, space)
        if space.curved:
            return unwrapped(_as_mixture(parts, space))
        return _as_gaussian(parts, len(slots), space)


class _Shelf:
    """The arrays of all the beliefs of one layout. A slot keeps its row once it has one."""

    def __init__(self, pattern: Belief, size: int) -> None:
        self.pattern = pattern
        self.arrays = [np.empty((0, *a.shape[a.ndim - n :]), a.dtype) for a, n in pattern.arrays()]
        self.rows = np.zeros(size, dtype=np.int64)  # 0 stands for none
        self.used = 1

    def put(self, slots: Integers, belief: Belief) -> None:
        if not self.arrays:
            return
        new = slots[self.rows[slots] == 0]
        self.rows[new] = np.arange(self.used, self.used + len(new))
        self.used += len(new)
        if self.used > len(self.arrays[0]):
            self.arrays = [np.resize(a, (2 * self.used, *a.shape[1:])) for a in self.arrays]
        rows = self.rows[slots]
        for store, (array, _) in zip(self.arrays, belief.arrays(), strict=True):
            store[rows] = array

    def get(self, slots: Integers) -> Belief:
        if not self.arrays:
            return self.pattern
        rows = self.rows[slots]
        return self.pattern.with_arrays(array[rows] for array in self.arrays)


def _as_mixture(parts: Sequence[tuple[Integers, Belief]], space: Space) -> Belief:
    """Those with fewer components are padded with copies of weight 0."""
    flat = GaussianBelief.from_site(GaussianSite.flat(space.dimension), space.tangent)
    mixtures = [
        MixtureBelief.of((b if b.arrays() else flat).broadcast_to((len(at),))) for at, b in parts
    ]
    slots = np.arange(max(mixture.size for mixture in mixtures))
    components = of_one_layout([m.components[:, slots % m.size] for m in mixtures])
    logs = [np.where(slots < m.size, m.log_weights[:, slots % m.size], -np.inf) for m in mixtures]
    whole = MixtureBelief.weighted(concatenate(components), np.concatenate(logs))
    return whole.take(np.argsort(np.concatenate([at for at, _ in parts])))


def _as_gaussian(parts: Sequence[tuple[Integers, Belief]], size: int, space: Space) -> Belief:
    product = GaussianSite.flat(space.dimension).broadcast_to((size,))
    for part, belief in parts:
        if not isinstance(belief, TrivialBelief):
            site = belief.site() or project(belief).site()
            assert isinstance(site, GaussianSite)
            source = np.full(size, -1)
            source[part] = np.arange(len(part))
            product = product.multiply(site.take(source).only(source >= 0))
    return GaussianBelief.from_site(product, space)
