"""The contract between a relation and everything that does inference with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import numpy as np

from lenticulum_core.arrays import Array, Seed, join
from lenticulum_core.batching import Batched, stack
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.discrete import Discrete, require_truth_values
from lenticulum_core.display import listed
from lenticulum_core.errors import NoRuleError
from lenticulum_core.messages import densities, gaussian, tables
from lenticulum_core.products import log_overlap
from lenticulum_core.reads import Reads
from lenticulum_core.sites.base import Site
from lenticulum_core.sites.natural import FamilySpace, NaturalSite
from lenticulum_core.spaces import Real, Space, SpaceError

if TYPE_CHECKING:
    from lenticulum_core.mixtures.choice import Choice
    from lenticulum_core.nonlinear.linearised import LinearisedFactor


class Factor(Batched):
    """An immutable batch of relations between named channels, with no direction.

    A subclass names its ``channels``, lists its batched parameters in ``event_ndims``, and then
    takes either road, or both:

    * :meth:`sites`, plus :meth:`free_energy` if it ``reads`` beliefs. Messages in every polarity
      follow from these, and the factor reaches the exact solvers.
    * :meth:`send` and :meth:`integrate`, for beliefs that no site can express.

    These methods are called on a bound copy, whose ``spaces`` are known.
    """

    channels: tuple[str, ...]
    reads: Reads = Reads.NOTHING
    spaces: tuple[Space, ...] = ()
    output: str | None = None  # the channel that it is a distribution over, given the others
    variational = True  # if it reads posteriors: whether its sites minimise the free energy
    truth_channels: tuple[str, ...] = ()  # those that must have two states, false and then true
    log_concave = False  # a promise, which spares an iteration the search for other fixed points

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        """The channels that are needed jointly: one site for each group. By default, all."""
        return (self.channels,)

    @property
    def exact(self) -> bool:
        """Whether the messages are those of sum-product, without approximation."""
        return self.reads is Reads.NOTHING

    @property
    def name(self) -> str:
        """What errors and plots call this factor."""
        return type(self).__name__

    def __repr__(self) -> str:
        details = []
        with suppress(AttributeError, ValueError):  # errors name factors that are half built
            details = listed(self._shown())
            details += [f"batch {self.batch_shape}"] if self.batch_shape else []
        channels = (
            self.channels
            if len(self.channels) <= 8
            else (self.channels[0], "...", self.channels[-1])
        )
        return f"{self.name}({'; '.join(filter(None, map(', '.join, (channels, details))))})"

    def _shown(self) -> Mapping[str, object]:
        """The parameters that the repr lists: by default, the public ones that are batched."""
        given = {name: vars(self).get(name) for name in self.event_ndims if name[0] != "_"}
        if not np.any(given.get("offset")):
            given.pop("offset", None)
        return {
            name: value
            for name, value in given.items()
            if isinstance(value, Belief | Factor) or (isinstance(value, np.ndarray) and value.size)
        }

    def message(self, target: str, /, *, rng: Seed = 0, **incoming: Belief) -> Belief:
        """What the relation says about ``target``, given beliefs about its other channels.

        A channel that is left out is flat. A belief about ``target`` itself is its cavity, which
        only factors that approximate make use of.
        """
        self._check_channels([target])
        bound, cavities = self.bind_to(incoming)
        arguments = self.channels.index(target), cavities, np.random.default_rng(rng)
        try:
            return bound.send(*arguments)
        except NoRuleError:
            if (message := densities.send(bound, *arguments)) is None:
                raise
            return message

    def log_partition(self, *, rng: Seed = 0, **incoming: Belief) -> Array:
        """log ∫ factor · Π incoming, over all channels."""
        bound, cavities = self.bind_to(incoming)
        return bound.integrate(cavities, np.random.default_rng(rng))[()]

    def with_arity(self, arity: int) -> Self:
        """A copy with this many channels, for a relation that takes any number; else itself."""
        return self

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        """The space of each channel, outside a graph. By default, that of the known ones."""
        if not known:
            raise ValueError(f"{self!r} needs a belief that is not trivial to tell its dimension")
        return tuple(known.get(channel, next(iter(known.values()))) for channel in self.channels)

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        """A copy for these spaces, whose variables have ``batch_ndim`` batch axes.

        Override it to raise ValueError for spaces that the relation does not suit.
        """
        require_truth_values(spaces[self.channels.index(name)] for name in self.truth_channels)
        return self.replace(spaces=spaces)

    @classmethod
    def gather(cls, factors: Sequence[Self], spaces: tuple[Space, ...]) -> Self:
        """Unbatched factors of one layout as a single bound batch."""
        return stack([factor.bind(spaces, 0) for factor in factors])

    def sites(self, beliefs: Sequence[Belief] | None = None) -> Sequence[Site] | None:
        """A site for each group, or None if the relation has no closed form.

        A factor that ``reads`` gets a belief for each group, on its channels' coordinates laid end
        to end. Before there are any it gets None, and answers with the sites to start from.
        """
        return None

    def free_energy(self, beliefs: Sequence[Belief]) -> Array:
        """The factor's own term, for one that ``reads``.

        Given cavities it is −log ∫ factor · Π cavities; given posteriors, −E[log factor].
        """
        raise NoRuleError(f"{self!r} reads beliefs but defines no free_energy()")

    def raised(self, power: Array) -> Self | None:
        """A copy for power EP, if the factor offers that; ``power`` may vary over the batch.

        Its cavities lack only site ** power. It matches them against factor ** power, in
        :meth:`free_energy` too, and still gives whole sites.
        """
        return None

    def around(self, posteriors: Sequence[Belief]) -> Self:
        """The factor as it is near some posteriors, for one that reads cavities but needs both."""
        return self

    def given(self, data: Mapping[str, Array]) -> tuple[Factor, Sequence[str]] | None:
        """A simpler factor and the channels that it keeps, if ``data`` allow one.

        It is asked only if it has an ``output``. Each array is (batch, coordinates).
        """
        return None

    def as_leaf(self) -> Factor:
        """What to use where the ``output`` is unobserved, and meets no other factor."""
        return self

    def opening(self, beliefs: Sequence[Belief], rng: np.random.Generator) -> Mapping[int, Belief]:
        """Beliefs for some groups to begin with, by number, where these would keep a symmetry."""
        return {}

    def as_choice(self) -> Choice | None:
        """The factor as a sum of others, if it is one."""
        return None

    def as_linearised(self) -> LinearisedFactor | None:
        """The factor as noise on a residual, which is how solvers take one on a curved space."""
        return None

    def log_value(self, points: Sequence[Array]) -> Array:
        """The logarithm of the factor at a value of each channel. An exact relation counts as 1."""
        if (choice := self.as_choice()) is not None:
            return choice.log_value(points)
        sites = self.sites() if self.exact else None
        if sites is None:
            raise NoRuleError(f"{self!r} has no exact density")
        values = ([points[self.channels.index(name)] for name in names] for names in self.groups)
        return np.asarray(
            sum(s.log_value(join(own, 1)) for s, own in zip(sites, values, strict=True))
        )

    def view(self, group: int, belief: Belief) -> Belief:
        """The part of a group's belief that the factor reads, and that its site is about."""
        return belief

    def lift(self, group: int, site: Site) -> Site:
        """A site about the :meth:`view` of a group, as one about all its channels."""
        return site

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        """The message to channel number ``target``, given a cavity for every channel."""
        if site := self._natural_site():
            return site.space.belief(site.natural)
        if all(isinstance(space, Discrete) for space in self.spaces):
            return tables.send(self, target, cavities)
        return gaussian.send(self, target, cavities, rng)

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        """log ∫ factor · Π cavities: the local log-partition."""
        if site := self._natural_site():
            message = site.space.belief(site.natural)
            scale = site.log_scale - message.site().log_scale  # type: ignore[union-attr]
            return np.asarray(scale + log_overlap(message, cavities[0]))
        if all(isinstance(space, Discrete) for space in self.spaces):
            return tables.integrate(self, cavities)
        return gaussian.integrate(self, cavities, rng)

    def bind_to(self, incoming: Mapping[str, Belief]) -> tuple[Self, list[Belief]]:
        """The factor bound to the spaces of some beliefs, and a cavity for every channel."""
        self._check_channels(list(incoming))
        for channel, belief in incoming.items():
            if not isinstance(belief, Belief):
                raise TypeError(
                    f"{channel} must be a belief, not {type(belief).__name__}; "
                    "a known value is DiracBelief(value)"
                )
        known = {c: b.space for c, b in incoming.items() if not isinstance(b, TrivialBelief)}
        batch_ndim = max((len(belief.batch_shape) for belief in incoming.values()), default=0)
        try:
            bound = self.bind(self.infer_spaces(known), batch_ndim)
        except ValueError as error:
            if all(isinstance(space, Real) for space in known.values()):
                raise
            raise SpaceError.between(str(error), *known.values()) from None
        cavities = [incoming.get(channel, TrivialBelief()) for channel in self.channels]
        return bound, [b.on(space) for b, space in zip(cavities, bound.spaces, strict=True)]

    def _natural_site(self) -> NaturalSite | None:
        fixed = self.reads is Reads.NOTHING and isinstance(self.spaces[0], FamilySpace)
        site = next(iter(self.sites() or ()), None) if fixed else None
        return site if isinstance(site, NaturalSite) else None

    def _check_channels(self, names: list[str]) -> None:
        for name in names:
            if name not in self.channels:
                raise ValueError(f"{self!r} has no channel {name!r}")
