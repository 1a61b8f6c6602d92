"""Where a descent begins: rotations first, then positions, then whatever hangs from those.

With a rotation matrix's entries as free numbers, "y = x·z" is linear, and so has no false valleys.
Once the rotations are known, it is linear in the positions as well.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lenticulum_core import GaussianSite, LinearisedFactor, Real, Space
from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of, join, matvec
from lenticulum_core.manifolds.spaces import Motions
from mycelium.descent.chart import is_continuous
from mycelium.descent.terrain import Points, Term
from mycelium.fusion import Fuser, stepper
from mycelium.marching import march
from mycelium.model import Group, Model
from mycelium.starting import Guesses
from mycelium.variables import as_array

_DOUBTED = (
    1e-8  # the weight of a link that may be false, so that it only joins what nothing else does
)
_ASKEW = 0.3  # radians


def given_points(model: Model, guesses: Guesses) -> dict[Space, Array]:
    """The data, or else the guesses, or else NaN."""
    points = {}
    for space, population in model.populations.items():
        if is_continuous(space):
            own = points[space] = np.full((population.size, space.width), np.nan)
            for guess in guesses:
                if guess.space == space:
                    own[guess.ids] = guess.values
            if population.values is not None:
                np.copyto(own, population.values, where=~np.isnan(population.values))
    return points


def completed(model: Model, points: Points) -> dict[Space, Array]:
    """With every NaN filled in, by following the factors outwards from what is there."""
    if not any(any_of(np.isnan(own)) for own in points.values()):
        return dict(points)
    populations = {
        space: own._replace(values=points[space]) if space in points else own
        for space, own in model.populations.items()
    }
    marched = {
        guess.space: guess.values for guess in march(model._replace(populations=populations))
    }
    return {space: np.where(np.isnan(own), marched[space], own) for space, own in points.items()}


def askew(terms: Sequence[Term], points: Points) -> bool:
    """Whether some trusted link is so far round from its measurement that a descent may stray."""
    for space in points:
        for link in _links(terms, space, points) if isinstance(space, Motions) else ():
            assert isinstance(space, Motions)
            ends = [points[space][ids] for ids in link.ids]
            seen = space.local(
                space.pack(space.compose(*map(space.unpack, (ends[0], link.motion))))
                if ends[1:]
                else link.motion,
                ends[-1],
            )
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


def _solved(model: Model, space: Motions, links: list[_Link], given: Array, fuser: Fuser) -> Array:
    axes, flat, population = space.axes, Real(space.axes), model.populations[space]
    held, reached = _anchors(links, population.known())
    values = np.where(np.isnan(given), space.identity(), given)
    groups = [Group((flat,) * len(link.ids), link.ids) for link in links]
    data = np.where(held | ~reached, 0.0, np.nan)[:, None] * np.ones(axes)
    fused = None

    def least_squares(
        known: Array, maps: list[Array], sums: list[Array], columns: slice, *, refactor: bool = True
    ) -> Array:
        """Vectors with (the second end) − map·(the first) = sum, and the anchors as ``known``."""
        nonlocal fused
        origin, sites = np.where(held[:, None], known, 0.0), []
        for link, matrix, total in zip(links, maps, sums, strict=True):
            rows = join([-matrix, np.eye(axes)], 2) if link.ids[1:] else np.eye(axes)
            targets = total - matvec(rows, join([origin[ids] for ids in link.ids], 1))
            sites.append(GaussianSite(rows, targets, link.variances(columns) * np.ones(axes)))
        own = Model({flat: population._replace(values=data, watched=[])}, [])
        fused = fused or stepper(fuser, own, groups, sites)
        return origin + fused.step(sites, refactor=refactor)[0][flat]

    turns, known = [space.matrices(link.motion) for link in links], space.matrices(values)
    rows = [
        least_squares(
            known[:, row],
            [turn.mT for turn in turns],
            [turn[:, row] * (len(link.ids) == 1) for turn, link in zip(turns, links, strict=True)],
            slice(space.shifts, None),
            refactor=row == 0,
        )
        for row in range(axes - 1)
    ]
    rows = [own / np.maximum(np.linalg.norm(own, axis=-1, keepdims=True), 1e-300) for own in rows]
    rows.append(np.cross(rows[0], rows[1]) if axes == 3 else rows[0][:, ::-1] * [-1, 1])
    found = np.where(held[:, None], values, space.from_matrices(np.stack(rows, axis=1)))
    if space.shifts:
        moves = [
            matvec(space.matrices(found[link.ids[0]]), link.motion[:, :axes])
            if link.ids[1:]
            else link.motion[:, :axes]
            for link in links
        ]
        found[:, :axes] = least_squares(
            values[:, :axes], [np.eye(axes)] * len(links), moves, slice(axes)
        )
    return np.where(reached[:, None], found, given)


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


def connected_parts(count: int, pairs: Sequence[Sequence[Integers]]) -> Integers:
    """A number for each element that is the same for those that ``pairs`` join."""
    from scipy.sparse import coo_array, csgraph

    ends = [
        np.concatenate([np.zeros(0, np.int32), *(p[i] for p in pairs)], dtype=np.int32)
        for i in (0, 1)
    ]
    links = coo_array((np.ones(len(ends[0])), (ends[0], ends[1])), (count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])
