"""Where a descent begins: rotations first, then positions.

With a rotation matrix's entries as free numbers, "y = x·z" is linear, and so has no false valleys.
Once the rotations are known, it is linear in the positions as well.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenticulum_core import GaussianSite, LinearisedFactor, Real, Space
from lenticulum_core.arrays import Array, Integers, Mask, all_of, join, matvec
from lenticulum_core.manifolds.spaces import Motions
from mycelium.descent.terrain import Points, Term
from mycelium.fusing.fusion import Fuser, Stepper, stepper
from mycelium.graphs.connectivity import connected_parts
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import as_array

_DOUBTED = (
    1e-8  # the weight of a link that may be false, so that it only joins what nothing else does
)
_ASKEW = 0.3  # radians


def askew(terms: Sequence[Term], points: Points) -> bool:
    """Whether some trusted link is so far round from its measurement that a descent may stray."""
    for space in points:
        for link in _links(terms, space, points) if isinstance(space, Motions) else ():
            assert isinstance(space, Motions)
            ends = [points[space][ids] for ids in link.ids]
            expected = link.factor.places(len(ends) - 1, ends)
            seen = space.local(np.asarray(expected)[0], ends[-1])
            if link.trusted and not all_of(np.abs(seen[:, space.shifts :]) < _ASKEW):
                return True
    return False


def rotations_first(model: Model, terms: Sequence[Term], points: Points, fuser: Fuser) -> Points:
    """``points`` with new values for the unknowns that relative motions reach."""
    placed = dict(points)
    for space in points:
        if isinstance(space, Motions) and (links := _links(terms, space, points)):
            placed[space] = _solved(model, space, links, points[space], fuser)
    return placed


class _Link(NamedTuple):
    ids: tuple[Integers, ...]
    motion: Array
    factor: LinearisedFactor
    trusted: bool

    def variances(self, columns: slice) -> Array:
        """One for each factor, from the mean precision of some coordinates of its residual."""
        noise = self.factor.noise
        variances = np.maximum(noise.variances, 1e-14)[..., None]
        precision = (noise.rows[..., columns] ** 2 / variances).sum(axis=-2).mean(axis=-1)
        with np.errstate(divide="ignore"):
            spread = 1 / (precision * (1.0 if self.trusted else _DOUBTED))
        return np.broadcast_to(spread, len(self.motion))[:, None]


def _links(terms: Sequence[Term], space: Space, points: Points) -> list[_Link]:
    links = []
    for term in terms:
        factor = term.options[0].as_linearised()
        if factor and factor.spaces[0] == space and (motion := factor.motion()) is not None:
            motion = np.broadcast_to(motion, (term.plate.size, space.width))
            ids = tuple(map(as_array, term.plate.ids))
            links.append(_Link(ids, motion, factor, not term.doubtful))
    return links


class _Network:
    """Least squares for a vector at each element, where (second end) − map · (first) = sum."""

    def __init__(self, model: Model, space: Motions, links: list[_Link], fuser: Fuser) -> None:
        population, self._flat = model.populations[space], Real(space.axes)
        self.held, self.reached = _anchors(links, population.known())
        data = np.where(self.held | ~self.reached, 0.0, np.nan)[:, None] * np.ones(space.axes)
        self._model = Model({self._flat: population._replace(values=data, watched=[])}, [])
        self._links, self._fuser = links, fuser
        self._fused: Stepper | None = None

    def solve(
        self,
        known: Array,
        maps: Sequence[Array],
        sums: list[Array],
        noise: slice,
        *,
        same_maps: bool = False,
    ) -> Array:
        """The held elements keep their ``known`` vectors. ``noise`` picks the weights."""
        origin, sites, same = np.where(self.held[:, None], known, 0.0), [], np.eye(known.shape[1])
        for link, matrix, total in zip(self._links, maps, sums, strict=True):
            rows = join([-matrix, same], 2) if link.ids[1:] else same
            targets = total - matvec(rows, join([origin[ids] for ids in link.ids], 1))
            sites.append(GaussianSite(rows, targets, link.variances(noise) * np.ones(len(same))))
        if self._fused is None:
            groups = [Group((self._flat,) * len(link.ids), link.ids) for link in self._links]
            self._fused = stepper(self._fuser, self._model, groups, sites)
        return origin + self._fused.step(sites, refactor=not same_maps)[0][self._flat]


def _solved(model: Model, space: Motions, links: list[_Link], given: Array, fuser: Fuser) -> Array:
    network, axes = _Network(model, space, links, fuser), space.axes
    values = np.where(np.isnan(given), space.identity(), given)
    found = np.where(network.held[:, None], values, _rotations(network, space, links, values))
    if space.shifts:
        moves = [link.motion[:, :axes] for link in links]
        moves = [
            matvec(space.matrices(found[link.ids[0]]), move) if link.ids[1:] else move
            for link, move in zip(links, moves, strict=True)
        ]
        maps = [np.eye(axes)] * len(links)
        found[:, :axes] = network.solve(values[:, :axes], maps, moves, slice(axes))
    return np.where(network.reached[:, None], found, given)


def _rotations(network: _Network, space: Motions, links: list[_Link], values: Array) -> Array:
    """Each row of the matrices is a problem of its own, and the last follows from the others."""
    turns, known, rows = [space.matrices(link.motion) for link in links], space.matrices(values), []
    maps, noise = [turn.mT for turn in turns], slice(space.shifts, None)
    for row in range(space.axes - 1):
        sums = [
            turn[:, row] * (len(link.ids) == 1) for turn, link in zip(turns, links, strict=True)
        ]
        found = network.solve(known[:, row], maps, sums, noise, same_maps=row > 0)
        rows.append(found / np.maximum(np.linalg.norm(found, axis=-1, keepdims=True), 1e-300))
    rows.append(np.cross(rows[0], rows[1]) if space.axes == 3 else rows[0][:, ::-1] * [-1, 1])
    return space.from_matrices(np.stack(rows, axis=1))


def floating(model: Model, terms: Sequence[Term], space: Space, points: Points) -> Mask:
    """The elements that no chain of motions joins to data or to a prior."""
    return _parts(_links(terms, space, points), model.populations[space].known())[1]


def _anchors(links: list[_Link], known: Mask) -> tuple[Mask, Mask]:
    """The elements to hold, one in each part that floats; and all that have links."""
    (part, loose), held, reached = _parts(links, known), known.copy(), np.zeros(len(known), bool)
    firsts = np.unique(part, return_index=True)[1]
    held[firsts] |= loose[firsts]
    reached[np.concatenate([ids for link in links for ids in link.ids])] = True
    return held, reached


def _parts(links: list[_Link], known: Mask) -> tuple[Integers, Mask]:
    grounded = known.copy()
    for link in links:
        grounded[link.ids[0]] |= len(link.ids) == 1
    part = connected_parts(len(known), [link.ids for link in links if link.ids[1:]])
    return part, (np.bincount(part, grounded) == 0)[part]
