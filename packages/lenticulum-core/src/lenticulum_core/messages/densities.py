"""Messages of a linear relation from beliefs that have a density, but no site.

A factor on its own sends these. In a graph their integrals would nest, one for each step, so there
densities are projected instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lenticulum_core.arrays import all_of, matvec
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.derived import LinearImage
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.pointwise import PointwiseBelief
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.beliefs.trivial import TrivialBelief
from lenticulum_core.mixtures.messages import columns_of, without_cavity
from lenticulum_core.reads import Reads
from lenticulum_core.sites.gaussian import GaussianSite

if TYPE_CHECKING:
    from lenticulum_core.factor import Factor


def send(
    factor: Factor, target: int, cavities: Sequence[Belief], rng: np.random.Generator
) -> Belief | None:
    """The message, or None if the densities among the cavities are not what is in the way."""
    others = without_cavity(cavities, target)
    dense = [c for c, cavity in enumerate(others) if isinstance(cavity, PointwiseBelief)]
    if not dense or not all(all_of(others[c].proper()) for c in dense):
        return None
    if (image := _image(factor, target, others, dense)) is not None:
        return image
    sets = [other.points.shape[-2] for other in others if isinstance(other, SampleBelief)]
    paired = sets and factor.as_choice() is None  # a choice would visit every pair of draws
    stand_ins = {
        c: _drawn(others[c], max(sets), rng) if paired else others[c].as_mixture() for c in dense
    }
    if None in stand_ins.values():
        return None
    return factor.send(target, [stand_ins.get(c) or b for c, b in enumerate(cavities)], rng)


def _drawn(belief: Belief, count: int, rng: np.random.Generator) -> Belief:
    """Beside samples the message is samples anyway, so each gets a partner from the density."""
    return SampleBelief(np.moveaxis(belief.draw(rng, count), 0, -2)).on(belief.space)


def _image(
    factor: Factor, target: int, others: Sequence[Belief], dense: list[int]
) -> Belief | None:
    """The target as a linear function of the ``dense`` channels, plus Gaussian noise."""
    site = _times_closed(
        factor, [TrivialBelief() if c in dense else b for c, b in enumerate(others)]
    )
    if site is None:
        return None
    columns, space = columns_of(factor.spaces), factor.spaces[target]
    size = space.dimension
    site = site.marginal(np.concatenate([columns[c] for c in (target, *dense)]))
    if site.is_flat():
        return TrivialBelief()
    conditionals, rest = site.eliminate(np.arange(size))
    if not (all_of(conditionals.proper()) and rest.is_flat()):
        return None
    rows = conditionals.rows
    own = np.linalg.inv(rows.coefficients[..., :size])
    noise = own * rows.variances[..., None, :] @ own.mT
    message: Belief = GaussianBelief.from_moments(matvec(own, rows.targets), noise, space)
    places = columns_of([factor.spaces[c] for c in dense])
    for channel, place in zip(dense, places, strict=True):
        message = LinearImage(others[channel], -own @ rows.coefficients[..., size + place], message)
    return message


def _times_closed(factor: Factor, cavities: Sequence[Belief]) -> GaussianSite | None:
    """The factor's one site times the cavities, if all of them are Gaussian."""
    sites = factor.sites() if factor.reads is Reads.NOTHING and len(factor.groups) == 1 else None
    if not (sites and isinstance(site := sites[0], GaussianSite)):
        return None
    for cavity, columns in zip(cavities, columns_of(factor.spaces), strict=True):
        if isinstance(own := cavity.site(), GaussianSite):
            site = site.multiply(own.place(columns, site.dimension))
        elif not isinstance(cavity, TrivialBelief):
            return None
    return site
