"""The order of a march: by distance from the priors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lenticulum_core import Choice, Factor, GaussianSite, LinearisedFactor, Reads, Space
from lenticulum_core.arrays import Array, Integers
from mycelium.branches.cases import data_of
from mycelium.graphs.connectivity import distances
from mycelium.graphs.model import Model, Plate
from mycelium.passing.wiring import Wiring


class Turns(NamedTuple):
    """For each plate, its factors' turns, of which there are three to a link; −1 for none.

    ``depths`` has each element's distance in links, and NaN for data and readings.
    """

    plates: list[Plate]
    turns: list[Integers]
    depths: dict[Space, Array]


def fixed_site(factor: Factor) -> Any:
    return (factor.sites() or (None,))[0]


def gaussian_plates(model: Model) -> Iterator[tuple[Plate, Factor]]:
    """The plates of rows or of nonlinear factors. A choice counts as its first option."""
    for plate in model.plates:
        factor = plate.factor
        if isinstance(factor, Choice):
            plate, factor = plate._replace(ids=plate.ids[factor.labelled :]), factor.options[0]
        factor = factor.as_linearised() or factor
        fixed = factor.reads is Reads.NOTHING and len(factor.groups) == 1
        if isinstance(factor, LinearisedFactor) or (
            fixed and isinstance(fixed_site(factor), GaussianSite)
        ):
            yield plate, factor


def turns_of(model: Model) -> Turns:
    """A link to a new variable goes before its readings."""
    pairs = list(gaussian_plates(model))
    plates = [plate._replace(factor=factor) for plate, factor in pairs]
    wiring = Wiring(model._replace(plates=plates))
    leaves = np.bincount(wiring.node, minlength=len(wiring.known)) == 1
    read = np.concatenate(
        [
            np.zeros(p.size, bool) if p.values is None else ~np.isnan(p.values).all(axis=1)
            for p in model.populations.values()
        ]
    )
    depths = np.where(wiring.known | (leaves & read), np.nan, _depths(wiring, plates))
    turns = []
    for index, plate in enumerate(plates):
        own = depths[wiring.node[wiring.edges(index, np.arange(plate.size))]]
        far, near = np.fmax.reduce(own), np.fmin.reduce(own)
        late = (near == far) * (1 + (plate.factor.reads is not Reads.NOTHING))
        turns.append(np.nan_to_num(3 * far + late, nan=-1).astype(int))
    by_space = {
        space: depths[wiring.first_node[space] :][: own.size]
        for space, own in model.populations.items()
    }
    return Turns(plates, turns, by_space)


def _depths(wiring: Wiring, plates: list[Plate]) -> Array:
    """Links from the nearest variable that one plain factor determines, or else from the first."""
    nodes, seeds = len(wiring.known), []
    for index, plate in enumerate(plates):
        known = np.array([~np.isnan(values).any(axis=1) for values in data_of(wiring.model, plate)])
        factor = plate.factor
        site = fixed_site(factor) if factor.reads is Reads.NOTHING else None
        if isinstance(factor, LinearisedFactor) and factor.domain.curved:
            site = factor.noise
        for channel, space in enumerate(factor.spaces if site else ()):
            if site and site.rows.shape[-2] >= space.dimension:
                alone = np.flatnonzero((~known).sum(axis=0) == ~known[channel])
                seeds.append(wiring.node[wiring.edges(index, alone)[channel]])
    size = nodes + int(wiring.first_factor[-1])
    edges = wiring.node[wiring.live], nodes + wiring.factor[wiring.live]
    return distances(size, [edges], np.concatenate([np.zeros(0, dtype=int), *seeds]))[:nodes] / 2
