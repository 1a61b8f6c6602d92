"""Discrete variables whose probabilities are unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from lenticulum_core import (
    Belief,
    CategoricalBelief,
    DiracBelief,
    Discrete,
    MixtureBelief,
    NaturalSite,
    Site,
    Space,
    TableSite,
    TrivialBelief,
)
from lenticulum_core.arrays import Array, log
from lenticulum_core.site_factor import SiteFactor
from lenticulum_distributions.factors.conjugate import Conjugate
from lenticulum_distributions.families.dirichlet import Dirichlet, Simplex, UnitInterval
from lenticulum_distributions.families.exponential import expected_statistics


class Categorical(Conjugate):
    """y is in state k with probability probs[k], for ``probs`` in ``Simplex(k)``."""

    channels: tuple[str, ...] = ("probs", "y")
    output = "y"

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        return self.channels[:1], self.channels[1:]

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        first = known.get(self.channels[0])
        labels = [known.get(name) for name in self.channels[1:]]
        sizes = [space.size for space in labels if isinstance(space, Discrete)]
        if len(sizes) < len(labels):
            if first is None:
                raise ValueError(f"{self!r} needs beliefs that tell how many states there are")
            sizes = list(first.event_shape)
        spaces = [
            s if isinstance(s, Discrete) else Discrete(n)
            for s, n in zip(labels, sizes, strict=True)
        ]
        return Simplex(*sizes[::-1]), *spaces

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        sizes = [space.size for space in spaces[1:] if isinstance(space, Discrete)]
        if len(sizes) < len(spaces) - 1 or spaces[0] != self._parameter_space(sizes):
            wanted = self._parameter_space(sizes) if len(sizes) == len(spaces) - 1 else "a Simplex"
            raise ValueError(
                f"it takes {self.channels[0]} in {wanted}, and then Discrete channels, not {spaces}"
            )
        return super().bind(spaces, batch_ndim)

    def site(self, group: int, beliefs: Sequence[Belief]) -> Site:
        if group == 0:
            return NaturalSite(np.exp(beliefs[1].log_table()), self._simplex)
        return self._table(expected_statistics(beliefs[0], self._simplex))

    def flat_sites(self) -> Sequence[Site]:
        zeros = np.zeros(self._simplex.statistic_count)
        return [NaturalSite(zeros, self._simplex), self._table(zeros)]

    def prediction(self, beliefs: Sequence[Belief]) -> Sequence[Site]:
        return [self.flat_sites()[0], self._table(log(_mean(beliefs[0], self._simplex)))]

    def opening(self, beliefs: Sequence[Belief], rng: np.random.Generator) -> Mapping[int, Belief]:
        """Rows that are alike leave hidden states alike for ever, so they begin as random ones."""
        rows = self._simplex.by_rows(expected_statistics(beliefs[0], self._simplex))
        if self.predicting or rows.shape[-2] == 1 or not np.allclose(rows, rows[..., :1, :]):
            return {}
        drawn = np.exp(rows) * np.random.default_rng(rng.integers(2**63)).gamma(
            2.0, size=rows.shape[-2:]
        )
        drawn += 1e-300
        return {
            0: DiracBelief.at(
                self._simplex.pack(drawn / drawn.sum(axis=-1, keepdims=True)), self._simplex
            )
        }

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        """Exact towards the states. Towards the probabilities, it sends expected counts."""
        if target:
            return self._predictive(cavities[0]).send(target - 1, cavities[1:], rng)
        if isinstance(cavities[-1], TrivialBelief):
            return cavities[-1]
        logs: Array = np.zeros(1)
        for cavity, space in zip(cavities[1:], self.spaces[1:], strict=True):
            own = cavity.log_table() if cavity.arrays() else np.zeros(space.size)  # type: ignore[attr-defined]
            logs = logs[..., None] + own[..., None, :]
            logs = logs.reshape(*logs.shape[:-2], -1)
        if cavities[0].proper().all():
            logs = logs + log(_mean(cavities[0], self._simplex))
        return self._simplex.belief(CategoricalBelief(log=logs).probs)

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        return self._predictive(cavities[0]).integrate(cavities[1:], rng)

    @property
    def _simplex(self) -> Simplex:
        assert isinstance(self.spaces[0], Simplex)
        return self.spaces[0]

    def _parameter_space(self, sizes: list[int]) -> Space:
        return Simplex(*sizes[::-1])

    def _table(self, logs: Array) -> TableSite:
        shape = tuple(space.size for space in self.spaces if isinstance(space, Discrete))
        return TableSite(logs, shape, logarithmic=True)

    def _predictive(self, belief: Belief) -> SiteFactor:
        flat = self._simplex.belief(np.zeros(self._simplex.statistic_count))
        mean = _mean(flat if isinstance(belief, TrivialBelief) else belief, self._simplex)
        return SiteFactor(self._table(log(mean)), self.spaces[1:], self.name)


class Bernoulli(Categorical):
    """y is true with probability p, for ``p`` in ``UnitInterval()``."""

    channels = ("p", "y")
    truth_channels = ("y",)

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        label = known.get("y")
        return UnitInterval(), label if isinstance(label, Discrete) else Discrete(2)

    def _parameter_space(self, sizes: list[int]) -> Space:
        return UnitInterval()


class Transition(Categorical):
    """P(y | x) = table[x, y], for ``table`` in ``Simplex(states of y, rows=states of x)``."""

    channels = ("table", "x", "y")


def _mean(belief: Belief, space: Simplex) -> Array:
    """The mean probability of every state."""
    if isinstance(belief, Dirichlet) and belief.known is None and belief.proper().all():
        return belief.probabilities()
    mean = MixtureBelief.of(belief).moments()[0]
    return np.exp(space.statistics(mean))
