"""A plate of factors whose sites depend on beliefs, as the fused solvers' partner."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from lenticulum_core import (
    Belief,
    ContradictionError,
    DiracBelief,
    Discrete,
    Factor,
    GaussianBelief,
    GaussianSite,
    ImproperBeliefError,
    NaturalSite,
    Reads,
    Site,
)
from lenticulum_core.arrays import Array, Mask, all_of, any_of
from lenticulum_core.messages.cavities import cavity_of, log_rejoined
from lenticulum_core.mixtures.projected import ProjectedChoice
from mycelium.graphs.model import Group, Model, Plate, groups_of
from mycelium.graphs.variables import as_index

_PATIENCE = 6  # sweeps with an improper cavity before less of the site is taken out
_LEAST_POWER = 2.0**-6


class AdaptivePlate:
    """Methods take a posterior and a site for each *live* group: all but the observed labels.

    A factor whose cavity is improper keeps its old site, and is ``stuck``. If that lasts, it goes
    on by power EP where it can, taking out less of its site until the cavity is proper.
    """

    def __init__(self, model: Model, plate: Plate, power: float) -> None:
        self.plate, self.factor, self._model = plate, plate.factor, model
        self._whole = plate.factor  # at its present power, before it is taken around any beliefs
        self.groups = groups_of(plate)
        self._data = [_observed_label(model, group) for group in self.groups]
        self.live = [index for index, data in enumerate(self._data) if data is None]
        self.stuck: str | None = None
        self.hopeless = False
        self._power: Array | float = 1.0
        self._stuck_for = np.zeros(plate.size, dtype=np.int32)
        if power != 1 and self.factor.reads is Reads.CAVITIES:
            self._raise_to(np.array(power))

    def propose(self, posteriors: Sequence[Belief], sites: Sequence[Site]) -> list[Site]:
        """The sites that the factors want now."""
        self._refresh(posteriors)
        beliefs = self._read(posteriors, sites)
        try:
            proposals = self._ask(beliefs)
        except ImproperBeliefError as error:
            improper = self._improper(beliefs) & (True if error.where is None else error.where)
            if self.factor.reads is not Reads.CAVITIES:
                raise
            if not any_of(improper) or not all(all_of(p.proper()) for p in posteriors):
                raise self._blame(error) from error
            return self._propose_around(improper, posteriors, sites)
        if self.stuck:
            self.stuck, self._stuck_for[:] = None, 0
        return proposals

    def first_sites(self, beliefs: Sequence[Belief]) -> list[Site]:
        """The sites for beliefs that are only guesses, and have no site to take out."""
        self._refresh(beliefs)
        return self._ask(self._with_data(beliefs))

    def opening(self, posteriors: Sequence[Belief], rng: np.random.Generator) -> dict[int, Belief]:
        """The factor's choice of beliefs to begin with, by position among the live groups."""
        try:
            chosen = self.factor.opening(self._with_data(posteriors), rng)
        except ImproperBeliefError as error:
            raise self._blame(error) from error
        return {
            self.live.index(group): belief for group, belief in chosen.items() if group in self.live
        }

    def soften(self, where: Mask) -> bool:
        """Halve the power of some factors; False if that cannot be done."""
        power = np.where(where, self._power / 2, self._power)
        return any_of(where) and power.min() >= _LEAST_POWER and self._raise_to(power)

    def log_term(self, posteriors: Sequence[Belief], sites: Sequence[Site]) -> float:
        """What turns the log-partition of the sites into that of the factors."""
        terms = -self.factor.free_energy(self._read(posteriors, sites))
        for posterior, site in zip(posteriors, sites, strict=True):
            if self._takes_out(site):
                terms = terms - log_rejoined(posterior, site, self._power)
            else:
                terms = terms - self._power * posterior.expected_log(site)
        return float(np.broadcast_to(terms / self._power, self.plate.size).sum())

    def replaced(self, factor: Factor, posteriors: Sequence[Belief]) -> AdaptivePlate:
        """This plate with other parameters, at the same power."""
        other = copy.copy(self)
        other._whole = factor if self._whole is self.plate.factor else factor.raised(self._power)  # type: ignore[arg-type,assignment]
        other._refresh(posteriors)
        return other

    def _read(self, posteriors: Sequence[Belief], sites: Sequence[Site]) -> list[Belief]:
        pairs = zip(posteriors, sites, strict=True)
        return self._with_data(
            [cavity_of(b, site, self._power) if self._takes_out(site) else b for b, site in pairs]
        )

    def _takes_out(self, site: Site) -> bool:
        """A choice reads cavities, but the parameters of its options are still variational."""
        variational = isinstance(site, NaturalSite) and isinstance(self.factor, ProjectedChoice)
        return self.factor.reads is Reads.CAVITIES and not variational

    def _refresh(self, posteriors: Sequence[Belief]) -> None:
        self.factor = self._whole.around(self._with_data(posteriors))

    def _with_data(self, beliefs: Sequence[Belief]) -> list[Belief]:
        live = iter(beliefs)
        return [next(live) if data is None else data for data in self._data]

    def _ask(self, beliefs: Sequence[Belief]) -> list[Site]:
        try:
            sites = self.factor.sites(beliefs) or ()
        except (ContradictionError, ValueError) as error:
            raise self._blame(error) from error
        except ImproperBeliefError as error:
            if self.factor.reads is Reads.CAVITIES:
                raise
            raise self._blame(error) from error
        if len(sites) != len(self.groups):
            raise ValueError(f"{self.factor!r} must give one site for each of its groups")
        return [sites[index] for index in self.live]

    def _improper(self, beliefs: Sequence[Belief]) -> Mask:
        improper = np.zeros(self.plate.size, dtype=bool)
        for belief in beliefs:
            improper |= ~belief.proper()
        return improper

    def _propose_around(
        self, improper: Mask, posteriors: Sequence[Belief], sites: Sequence[Site]
    ) -> list[Site]:
        """Ask with the posterior standing in for each improper cavity, and ignore those answers."""
        masked = [s.only(~improper) if isinstance(s, GaussianSite) else s for s in sites]
        proposals = self._ask(self._read(posteriors, masked))
        self.stuck = self._model.describe(self.plate, int(improper.argmax()))
        self._stuck_for = (self._stuck_for + 1) * improper
        if any_of(lasting := self._stuck_for > _PATIENCE):
            self._stuck_for[lasting] = 0
            self.hopeless = not self.soften(lasting)
        return [
            _keep_where(improper, old, new, posterior)
            for old, new, posterior in zip(sites, proposals, posteriors, strict=True)
        ]

    def _raise_to(self, power: Array) -> bool:
        if (raised := self.plate.factor.raised(power)) is not None:
            self._whole, self._power = raised, power
            self.factor = self.factor.raised(power) or raised
        return raised is not None

    def _blame(self, error: Exception) -> Exception:
        position = int(np.argmax(np.asarray(getattr(error, "where", None), dtype=bool)))
        name = self._model.describe(self.plate, position)
        kind = ValueError if isinstance(error, ValueError) else type(error)
        return kind(f"{name} cannot compute its site: {error}")


def _observed_label(model: Model, group: Group) -> Belief | None:
    """The data of a group that is one discrete channel, if all of them are there."""
    space = group.spaces[0]
    values = model.populations[space].values
    if len(group.ids) > 1 or not isinstance(space, Discrete) or values is None:
        return None
    points = values[as_index(group.ids[0])]
    return None if any_of(np.isnan(points)) else DiracBelief.at(points, space)


def _keep_where(where: Mask, old: Site, new: Site, posterior: Belief) -> Site:
    if not (isinstance(old, GaussianSite) and isinstance(new, GaussianSite)):
        return new
    assert isinstance(posterior, GaussianBelief)
    return old.only(where).multiply(new.only(~where)).canonical(posterior.moments()[0])
