"""A factor that is the sum of others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from lenticulum_core.arrays import Array, log_sum_exp
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief
from lenticulum_core.beliefs.mixture import MixtureBelief, normalised_logs
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import NoRuleError
from lenticulum_core.factor import Factor
from lenticulum_core.mixtures.algebra import mix
from lenticulum_core.mixtures.messages import Combinations, unwrapped, without_cavity
from lenticulum_core.nonlinear.linearised import LinearisedFactor
from lenticulum_core.products import combine, divide
from lenticulum_core.reads import Reads
from lenticulum_core.site_factor import SiteFactor
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.natural import FamilySpace
from lenticulum_core.sites.table import TableSite
from lenticulum_core.spaces import Space
from lenticulum_core.verbs import project


class Choice(Factor):
    """One of some ``options`` holds, all of them factors on the same continuous channels.

    If ``labelled``, a discrete channel before those tells which. Otherwise they are simply added.
    After them may come labels and parameters, of which each option takes those in ``wiring``.
    """

    wiring: tuple[tuple[int, ...], ...] | None = None

    def __init__(
        self, options: Sequence[Factor], channels: tuple[str, ...], *, labelled: bool
    ) -> None:
        self.channels, self.labelled, self.count = channels, labelled, len(options)
        self.__dict__.update(zip(self.event_ndims, options, strict=True))

    @classmethod
    def of_mixture(cls, mixture: MixtureBelief, spaces: tuple[Space, ...], name: str) -> Choice:
        """The bound factor that is a mixture's density over its channels, laid end to end."""
        sites = mixture.sites().broadcast_to(mixture.log_weights.shape)
        options = [SiteFactor(sites.last(k), spaces, name) for k in range(mixture.size)]
        return Choice(options, options[0].channels, labelled=False).replace(spaces=spaces)

    @property
    def event_ndims(self) -> Mapping[str, int]:  # type: ignore[override]
        return {f"option{index}": 0 for index in range(self.count)}

    @property
    def options(self) -> list[Factor]:
        """The alternatives."""
        return [getattr(self, name) for name in self.event_ndims]

    @property
    def exact(self) -> bool:
        return all(option.exact for option in self.options)

    @property
    def name(self) -> str:
        return self.options[0].name if type(self) is Choice else super().name

    def with_options(self, options: Sequence[Factor]) -> Self:
        """A copy with as many other options."""
        return self.replace(**dict(zip(self.event_ndims, options, strict=True)))

    def wires(self, option: int) -> tuple[int, ...]:
        """The position of each channel of an option, among those of the choice."""
        return (
            self.wiring[option] if self.wiring else tuple(range(self.labelled, len(self.channels)))
        )

    def on_switch(self, logs: Array) -> Factor:
        """The factor that gives the switch alone a log-weight for each option."""
        site = TableSite(logs, (self.count,), logarithmic=True)
        return SiteFactor(site, self.spaces[:1], self.name)

    def as_choice(self) -> Self | None:
        return self

    def branches(self) -> list[GaussianSite] | None:
        """Each option's site, if they are all linear."""
        sites = [o.sites() if o.reads is Reads.NOTHING else None for o in self.options]
        linear = [own[0] for own in sites if own and isinstance(own[0], GaussianSite)]
        return linear if len(linear) == self.count else None

    def option_logs(self, points: Sequence[Array]) -> Array:
        """The logarithm of each option at a value of every channel, along a last axis."""
        logs = [
            option.log_value([points[at] for at in self.wires(k)])
            for k, option in enumerate(self.options)
        ]
        return np.stack(np.broadcast_arrays(*logs), axis=-1)

    def log_value(self, points: Sequence[Array]) -> Array:
        logs = self.option_logs(points)
        if not self.labelled:
            return log_sum_exp(logs)
        return log_sum_exp(np.where(points[0] == np.arange(self.count), logs, -np.inf))

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        space = self.spaces[target]
        if self.labelled and target == 0:
            assert isinstance(space, Discrete)
            logs = self._log_masses(cavities, rng)
            vague = not any(
                cavity.proper().all() for cavity in cavities[1:]
            )  # nothing is known yet
            return CategoricalBelief.proportional(
                normalised_logs(np.where(vague & (logs == np.inf), 0.0, logs)), space
            )
        if not all(o.exact or isinstance(o, LinearisedFactor) for o in self.options):
            return self._projected(target, cavities, rng)
        target, given = target - self.labelled, cavities[self.labelled :]
        label = self._label_logs(cavities)
        if any(own.curved for own in self.spaces):
            return mix([o.send(target, given, rng) for o in self.options], log=label)
        batch = np.broadcast_shapes(self.batch_shape, label.shape[:-1], given[target].batch_shape)
        picks = Combinations(without_cavity(given, target), self.spaces[self.labelled :], batch)
        parts = [
            self._local(option, picks, target, given[target]).scaled(label[..., k])
            for k, option in enumerate(self.options)
        ]
        return unwrapped(picks.message(picks.joined(parts), picks.columns[target], space))

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        label = self._label_logs(cavities)
        return log_sum_exp(label + np.where(label > -np.inf, self._log_masses(cavities, rng), 0.0))

    def _projected(
        self, target: int, cavities: Sequence[Belief], rng: np.random.Generator
    ) -> Belief:
        """Options that approximate have no message that holds apart from the target's cavity."""
        cavity, space = cavities[target], self.spaces[target]
        if isinstance(space, Discrete) and isinstance(cavity, TrivialBelief):
            cavities = [
                *cavities[:target],
                CategoricalBelief.proportional(np.zeros(space.size), space),
                *cavities[target + 1 :],
            ]
            cavity = cavities[target]
        if isinstance(space, FamilySpace) or not cavity.proper().all() or cavity.is_exact:
            raise NoRuleError(
                f"{self!r} has factors that approximate, so it answers only for a label, or for a "
                "continuous channel with a proper belief. Use it in a graph, without a schedule."
            )
        tilted = []
        for k, option in enumerate(self.options):
            wires = self.wires(k)
            message = option.send(wires.index(target), [cavities[at] for at in wires], rng)
            tilted.append(combine(cavity, message))
        total = mix(tilted, log=self._label_logs(cavities) + self._log_masses(cavities, rng))
        return divide(project(total), cavity)

    def _label_logs(self, cavities: Sequence[Belief]) -> Array:
        told = self.labelled and not isinstance(cavities[0], TrivialBelief)
        return cavities[0].log_table() if told else np.zeros(self.count)

    def _log_masses(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        if (branches := self.branches()) is None:
            masses = [
                option.integrate([cavities[at] for at in self.wires(k)], rng)
                for k, option in enumerate(self.options)
            ]
            return np.stack(np.broadcast_arrays(*masses), axis=-1)
        picks = Combinations(
            cavities[self.labelled :], self.spaces[self.labelled :], self.batch_shape
        )
        return picks.log_masses(picks.joined(branches))

    def _local(
        self, option: Factor, picks: Combinations, target: int, cavity: Belief
    ) -> GaussianSite:
        if isinstance(option, LinearisedFactor):
            return option.local_sites(picks, target, cavity)
        sites = option.sites() if option.reads is Reads.NOTHING else None
        if not (sites and isinstance(sites[0], GaussianSite)):
            raise NoRuleError(
                f"{self!r} has no message through {option!r}, which has no Gaussian site"
            )
        return sites[0]
