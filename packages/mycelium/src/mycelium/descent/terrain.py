"""The continuous factors of a model, as a cost over points and as sites in steps from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from lenticulum_core import Choice, Factor, GaussianSite, Reads, Space
from lenticulum_core.arrays import Array, Integers, all_of, join, log_sum_exp
from lenticulum_core.nonlinear.losses import misfits, reweighted
from mycelium.graphs.model import Model, Plate
from mycelium.graphs.variables import rows_at

Points: TypeAlias = Mapping[Space, Array]  # (elements, width) for each continuous space


class Term(NamedTuple):
    """A plate without its switch, if it had one, and the log-prior of each of its options."""

    plate: Plate
    options: Sequence[Factor]
    log_priors: Array = np.zeros(1)
    picks: Integers | None = None  # the option that each factor is taken to have, once judged

    @property
    def doubtful(self) -> bool:
        """Whether it may be ignored at a price, which makes more than one valley."""
        loss = getattr(self.options[0], "loss", None)
        return len(self.options) > 1 or (loss is not None and not loss.convex)

    def values(self, points: Points) -> list[Array]:
        """Each channel's."""
        pairs = zip(self.plate.factor.spaces, self.plate.ids, strict=True)
        return [rows_at(points[space], ids) for space, ids in pairs]

    def tangents(self, points: Points, near: GaussianSite | None = None) -> list[GaussianSite]:
        """Each option's site, in steps from the points. One from ``near`` them sets the units."""
        return self.tangents_at(self.values(points), near)

    def tangents_at(
        self, values: list[Array], near: GaussianSite | None = None
    ) -> list[GaussianSite]:
        """The same, from a value of each channel."""
        return [_tangent(option, values, near) for option in self.options]

    def survey(
        self, points: Points, heat: float = 1.0, near: GaussianSite | None = None
    ) -> tuple[GaussianSite, Array]:
        """The site of reweighted least squares, and each factor's cost.

        A ``heat`` above 1 widens a doubtful term, until it is all but a plain square.
        """
        sites = self.tangents(points, near)
        squares = [misfits(site) for site in sites]
        if len(sites) > 1:
            return self._blended(sites, squares, heat)
        (site,), (own,), loss = sites, squares, getattr(self.options[0], "loss", None)
        if loss is None:
            level = site.quadratic.about(np.zeros(site.dimension)).level if site.quadratic else 0.0
            return site, own / 2 - level
        loss = loss if loss.convex else replace(loss, scale=loss.scale * heat**0.5)
        return reweighted(site, own, loss), loss.value(own)

    def _blended(
        self, sites: list[GaussianSite], squares: list[Array], heat: float
    ) -> tuple[GaussianSite, Array]:
        """The picked option alone or, when hot, each by Geman and McClure's weight."""
        halves = np.stack(np.broadcast_arrays(*squares), axis=-1) / 2
        if self.picks is not None:
            weights = (self.picks[:, None] == np.arange(len(sites))).astype(float)
            cost = np.where(weights, halves, 0.0).sum(axis=-1)
        elif heat > 1:
            reach = heat * sites[0].rows.shape[-2] / 2
            weights = (reach / (reach + halves)) ** 2 * (self.log_priors > -np.inf)
            cost = (reach * halves / (reach + halves)).sum(axis=-1)
        else:
            heights = peaks_of(sites) + self.log_priors
            heights = heights - heights.max(axis=-1, keepdims=True)
            cost = -log_sum_exp(heights - halves)
            weights = np.exp(heights - halves + cost[..., None])
        parts = [
            site.replace(variances=site.variances / np.maximum(w, 1e-30)[..., None]).only(w > 1e-30)
            for site, w in zip(sites, np.moveaxis(weights, -1, 0), strict=True)
        ]
        return reduce(GaussianSite.multiply, parts), cost


def peaks_of(sites: Sequence[GaussianSite]) -> Array:
    """The logarithm of each site where its residuals vanish: (..., sites)."""
    peaks = [s.replace(targets=0 * s.targets).log_value(np.zeros(s.dimension)) for s in sites]
    return np.stack(np.broadcast_arrays(*peaks), axis=-1)


class Survey(NamedTuple):
    """The terms at some points."""

    points: Points
    sites: list[GaussianSite]
    cost: float  # infinite outside some function's domain


def survey(
    terms: Sequence[Term], points: Points, heat: float = 1.0, near: Survey | None = None
) -> Survey:
    with np.errstate(invalid="ignore", over="ignore"):
        pairs = [
            term.survey(points, heat, near and near.sites[at]) for at, term in enumerate(terms)
        ]
    cost = sum(float(np.sum(own)) for _, own in pairs)
    return Survey(points, [site for site, _ in pairs], cost if np.isfinite(cost) else np.inf)


def terms_of(model: Model, priors: Mapping[int, Array] | None = None) -> dict[int, Term]:
    """By position, the plates that are Gaussian at least locally. ``priors`` are for switches."""
    terms = {}
    for position, plate in enumerate(model.plates):
        choice = plate.factor.as_choice()
        options = [o.as_linearised() or o for o in (choice.options if choice else [plate.factor])]
        if all(map(_is_gaussian, options)):
            skip = int(isinstance(choice, Choice) and choice.labelled)
            own = plate._replace(factor=options[0], ids=plate.ids[skip:])
            terms[position] = Term(own, options, (priors or {}).get(position, np.zeros(1)))
    return terms


def has_exact_rows(sites: Sequence[GaussianSite]) -> bool:
    return not all(all_of(site.variances) for site in sites)


def _is_gaussian(factor: Factor) -> bool:
    if factor.as_linearised() is not None:
        return True
    sites = (factor.sites() or ()) if factor.reads is Reads.NOTHING else ()
    return len(sites) == 1 and isinstance(sites[0], GaussianSite)


def _tangent(factor: Factor, values: list[Array], near: GaussianSite | None) -> GaussianSite:
    if (linearised := factor.as_linearised()) is not None:
        if near is None or linearised.domain.curved:
            return linearised.offset_site(values)
        # Differences are taken over the distance that moves the residual by its noise.
        precisions = np.einsum("...ij,...ij,...i->...j", near.rows, near.rows, near.weights())
        return linearised.offset_site(values, np.maximum(precisions, 1e-300) ** -0.5)
    (site,) = factor.sites() or ()
    assert isinstance(site, GaussianSite)
    return site.shift(join(values, 1))
