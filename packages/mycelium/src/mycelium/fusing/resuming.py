"""Matching an earlier result's sites with a graph that has since grown or forgotten."""

from __future__ import annotations

import numpy as np

from lenticulum_core import Site, Space
from lenticulum_core.arrays import Integers, Mask
from mycelium.graphs.model import Model
from mycelium.graphs.variables import Declaration, as_index


def forgotten_since(earlier: Model, now: Model) -> dict[Space, Mask]:
    """The elements of the earlier model that are gone, for each space that has lost any."""
    left = {d.name: d for population in now.populations.values() for d in population.declarations}
    gone = {}
    for space, population in earlier.populations.items():
        lost = np.zeros(population.size, dtype=bool)
        for old in population.declarations:
            new = left.get(old.name)
            if new is None or new.part is not None:
                lost[as_index(old.ids)] = new is None or ~np.isin(_places(old), _places(new))
        if lost.any():
            gone[space] = lost
    return gone


def _places(declaration: Declaration) -> Integers:
    return np.arange(len(declaration.ids)) if declaration.part is None else declaration.part


def continued(old: Site, count: int, new: Site, size: int) -> Site:
    """The ``old`` sites of the first ``count`` factors, then the ``new`` ones of the rest."""
    if getattr(old, "dimension", None) != getattr(new, "dimension", None):
        return new
    positions = np.arange(size)
    old = old.take(np.minimum(positions, count - 1))
    if size <= count:
        return old
    return old.only(positions < count).multiply(new.only(positions >= count))
