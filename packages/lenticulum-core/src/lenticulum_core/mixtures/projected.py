"""Expectation propagation for a choice: its branches collapse into one Gaussian site."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np

from lenticulum_core.arrays import Array, all_of, log_sum_exp
from lenticulum_core.batching import lazy
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.discrete import Discrete
from lenticulum_core.errors import NoRuleError
from lenticulum_core.factor import Factor
from lenticulum_core.mixtures.choice import Choice
from lenticulum_core.mixtures.collapse import Branches, Collapsed, blunted, widest
from lenticulum_core.mixtures.subspace import in_basis, mapped, row_basis, split_shared
from lenticulum_core.nonlinear.linearised import LinearisedFactor
from lenticulum_core.reads import Reads
from lenticulum_core.scalar_factor import ScalarFactor
from lenticulum_core.site_factor import SiteFactor
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.table import TableSite
from lenticulum_core.spaces import Real

_WEAK_START = 1e-2
_VAGUE = 1e8  # the variance that exact rows start with, if there are no others


class ProjectedChoice(Factor):
    """A bound choice with a joint site on its continuous inputs, and one on each other channel.

    Every option becomes a Gaussian branch: a linear one is that already, one that reads posteriors
    gives its site there, and one that reads cavities the site that matches its moments and mass.

    Most options depend on their inputs only through a few combinations u = basis · z, and the
    site is about those. Exact rows that all branches share are kept apart, and stay exact.
    """

    reads = Reads.CAVITIES
    event_ndims: ClassVar[Mapping[str, int]] = {
        "choice": 0,
        "near": 0,
        "basis": 2,
        "inverse": 2,
        "shared": 0,
        "power": 0,
    }
    basis: Array | None = None
    inverse: Array | None = None
    shared: GaussianSite | None = None
    power: Array = np.ones(())
    floored = True  # whether sites are kept from negative precisions
    blunt: Branches | None = None  # in place of linear ones that are too sharp

    def __init__(self, choice: Choice) -> None:
        self.channels, self.spaces = choice.channels, choice.spaces
        self._inputs = [at for at, space in enumerate(choice.spaces) if isinstance(space, Real)]
        self._others = [at for at in range(len(self.spaces)) if at not in self._inputs]
        self.choice = choice = choice.with_options(
            [o.replace(joint=True) if isinstance(o, ScalarFactor) else o for o in choice.options]
        )
        outlines = [self._outline(option) for option in choice.options]
        if choice.branches() is not None:
            self.shared, outlines = split_shared(outlines)
            self.choice = choice.with_options(list(map(self._fixed, outlines)))
        linearised = any(isinstance(option, LinearisedFactor) for option in choice.options)
        if not (linearised or any(site.quadratic for site in outlines)):
            self.basis = row_basis(outlines)
            self.inverse = np.linalg.pinv(self.basis)
        self.near = self.choice  # with a site in place of each option that reads posteriors

    @property
    def name(self) -> str:
        return self.choice.name

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        inputs = tuple(self.channels[at] for at in self._inputs)
        return (inputs, *((self.channels[at],) for at in self._others))

    def raised(self, power: Array) -> Self | None:
        if any(o.reads is Reads.CAVITIES and o.raised(power) is None for o in self.choice.options):
            return None
        return self.replace(power=power)

    def around(self, posteriors: Sequence[Belief]) -> Self:
        if self.choice.exact:
            proper = all_of(posteriors[0].proper())
            sites = blunted(self._sites, posteriors[0]) if proper else None
            return self if sites is None else self.replace(blunt=Branches(sites))
        options = [
            self._fixed(self._ask(k, option, posteriors)[0])
            if option.reads is Reads.POSTERIORS
            else option
            for k, option in enumerate(self.choice.options)
        ]
        return self.replace(near=self.choice.with_options(options))

    def view(self, group: int, belief: Belief) -> Belief:
        return belief if group or self.basis is None else mapped(belief, self.basis)

    def lift(self, group: int, site: Site) -> Site:
        if not isinstance(site, GaussianSite):
            return site
        lifted = site if self.basis is None else site.along(self.basis)
        return lifted if self.shared is None else lifted.multiply(self.shared)

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site]:
        if beliefs is None:
            return self._starts()
        collapsed = self._branches(beliefs).collapse(
            beliefs[0], self._label_logs(beliefs), self.power, floored=self.floored
        )
        sites: list[Site] = [collapsed.site]
        if self.choice.labelled:
            sites.append(self._table((collapsed.log_masses / self.power).T))
        if len(sites) < len(beliefs):
            wanted = [self._wanted(k, collapsed, beliefs) for k in range(self.choice.count)]
            sites += [
                self._averaged(
                    [own.get(group) for own in wanted], collapsed.weights, beliefs[group]
                )
                for group in range(len(sites), len(beliefs))
            ]
        return sites

    def free_energy(self, beliefs: Sequence[Belief]) -> Array:
        logs = [self._log_mass(beliefs[0], site) for site in self._branches(beliefs).sites]
        return -log_sum_exp(np.stack(logs, axis=-1) + self._label_logs(beliefs))

    def _outline(self, option: Factor) -> GaussianSite:
        """A site on the inputs that varies in every direction in which the option does."""
        start = next(iter(option.sites() or ()), None)
        if not (isinstance(start, GaussianSite) and len(option.groups[0]) == len(self._inputs)):
            raise NoRuleError(
                f"there are too many cases of {self.choice!r} to try each, and {option!r} has no "
                "Gaussian site on all its continuous channels. Raise max_components."
            )
        if option.reads is Reads.CAVITIES:
            size = start.dimension
            start = GaussianSite(np.eye(size), np.zeros(size), np.full(size, np.inf))
        return option.lift(0, start)  # type: ignore[return-value]

    def _starts(self) -> list[Site]:
        """Weak on the inputs, flat on labels, and on a parameter what its options begin with."""
        options, count = self.choice.options, self.choice.count
        outlines = [self._reduced(self._outline(option)) for option in options]
        # Branches that each leave a direction free would together pin down what none of them does.
        partial = all(site.rows.shape[-2] < site.dimension for site in outlines)
        least = _VAGUE if partial else 0.0
        variance = widest(outlines) or _VAGUE
        outlines = [site.softened(variance) for site in outlines]
        outlines = [site.replace(variances=site.variances + least) for site in outlines]
        sites: list[Site] = [reduce(GaussianSite.multiply, outlines).power(_WEAK_START / count)]
        for group, at in enumerate(self._others, 1):
            if isinstance(space := self.spaces[at], Discrete):
                sites.append(self._table(np.zeros(space.size)))
                continue
            k = next(k for k in range(count) if group in self._groups_of(k))
            sites.append((options[k].sites() or ())[self._groups_of(k).index(group)])
        return sites

    def _branches(self, beliefs: Sequence[Belief]) -> Branches:
        if not any(option.reads is Reads.CAVITIES for option in self.near.options):
            return self.blunt or self._linear
        sites = [
            self._matched(k, beliefs) if option.reads is Reads.CAVITIES else self._site_of(option)
            for k, option in enumerate(self.near.options)
        ]
        return Branches(sites, definite=False)

    @lazy
    def _linear(self) -> Branches:
        return Branches(self._sites)

    @lazy
    def _sites(self) -> list[GaussianSite]:
        return [self._site_of(option) for option in self.near.options]

    def _matched(self, k: int, cavities: Sequence[Belief]) -> GaussianSite:
        """The option's own site against the cavities, scaled to have the option's mass."""
        option = self._option(k)
        site = self._reduced(self._ask(k, option, cavities)[0])
        mass = -option.free_energy(self._beliefs_of(k, cavities))
        with np.errstate(invalid="ignore"):  # a flat cavity may leave both infinite
            gap = mass - self._log_mass(cavities[0], site)
        return site.scaled(np.where(np.isnan(gap) | (gap == np.inf), 0.0, gap) / self.power)

    def _wanted(self, k: int, collapsed: Collapsed, beliefs: Sequence[Belief]) -> dict[int, Site]:
        """The sites of one option on its other channels, by group, if it is the one that holds."""
        option = self._option(k)
        if option.reads is Reads.POSTERIORS:
            within = GaussianBelief.from_moments(*collapsed.moments(k), beliefs[0].space)
            beliefs = [within, *beliefs[1:]]
        groups = self._groups_of(k)
        return dict(zip(groups, self._ask(k, option, beliefs), strict=True)) if groups[1:] else {}

    def _averaged(self, sites: Sequence[Any], weights: Array, belief: Belief) -> Site:
        """A label gets the mixture of the options' messages, and a parameter their mean log."""
        if isinstance(belief.space, Discrete):
            power = self.power[..., None]
            logs = np.stack(np.broadcast_arrays(*(power * site.logs for site in sites)))
            logs = logs.reshape(len(sites), -1, belief.space.size)
            masses = log_sum_exp(logs + belief.log_table())[..., None]
            with np.errstate(divide="ignore"):
                logs = logs - np.where(masses > -np.inf, masses, 0.0) + np.log(weights)[..., None]
            return self._table(log_sum_exp(np.moveaxis(logs, 0, -1)) / power)
        pairs = [(site, w) for site, w in zip(sites, weights, strict=True) if site is not None]
        natural = sum(site.natural * w[:, None] for site, w in pairs)
        return pairs[0][0].replace(natural=natural, log_scale=np.zeros(()))  # type: ignore[no-any-return]

    def _ask(self, k: int, option: Factor, beliefs: Sequence[Belief]) -> list[Any]:
        """An option's sites, of which the first is on all the inputs."""
        first, *others = option.sites(self._beliefs_of(k, beliefs)) or ()
        return [option.lift(0, first), *others]

    def _beliefs_of(self, k: int, beliefs: Sequence[Belief]) -> list[Belief]:
        """What an option reads. Any belief about the inputs will do that is right about u."""
        inputs = beliefs[0]
        if self.inverse is not None:
            inputs = mapped(inputs, self.inverse)
        others = (beliefs[group] for group in self._groups_of(k)[1:])
        return [self.choice.options[k].view(0, inputs), *others]

    def _groups_of(self, k: int) -> list[int]:
        return [
            0,
            *(1 + self._others.index(at) for at in self.choice.wires(k)[len(self._inputs) :]),
        ]

    def _option(self, k: int) -> Factor:
        option = self.choice.options[k]
        return (option.reads is Reads.CAVITIES and option.raised(self.power)) or option

    def _log_mass(self, cavity: Belief, branch: GaussianSite) -> Array:
        site = cavity.site()
        assert isinstance(site, GaussianSite)
        return site.multiply(branch.raised(self.power)).log_integral()

    def _site_of(self, option: Factor) -> GaussianSite:
        return self._reduced((option.sites() or ())[0])

    def _reduced(self, site: Any) -> GaussianSite:
        if self.basis is None or self.inverse is None:
            return site  # type: ignore[no-any-return]
        return in_basis(site, self.basis, self.inverse)

    def _fixed(self, site: Site) -> Factor:
        return SiteFactor(site, tuple(self.spaces[at] for at in self._inputs), self.name)

    def _label_logs(self, beliefs: Sequence[Belief]) -> Array:
        return beliefs[1].log_table() if self.choice.labelled else np.zeros(self.choice.count)

    @staticmethod
    def _table(logs: Array) -> TableSite:
        return TableSite(logs, logs.shape[-1:], logarithmic=True)
