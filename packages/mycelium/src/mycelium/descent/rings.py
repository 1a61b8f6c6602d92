"""Points that only ranges or bearings locate, and that may therefore be in several places.

One whose readings leave a long arc open says nothing of the rest, and becomes a chain of small
Gaussians along it. One with a few sharp modes is tried in each, and those are weighed by evidence.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Protocol

import numpy as np

from lenticulum_core import (
    GaussianSite,
    ImproperBeliefError,
    Space,
)
from lenticulum_core.arrays import Array, Integers, Mask, all_of, any_of
from lenticulum_core.site_factor import SiteFactor
from mycelium.branches.cases import part_of
from mycelium.descent.ambiguous import Ambiguous, Flip
from mycelium.descent.beacons import Beacons, beacons_of
from mycelium.descent.chart import Carried
from mycelium.descent.points import completed
from mycelium.descent.terrain import Points, survey, terms_of
from mycelium.graphs.model import Model, Plate
from mycelium.marching import fits
from mycelium.marching.turns import turns_of

_NEGLIGIBLE, _DECISIVE = -20.0, 10.0  # log-odds
_ROUNDS, _STAGES = 6, 24


class Solve(Protocol):
    def __call__(
        self, model: Model, start: Points, *, settled: bool = True, final: bool = False
    ) -> Carried:
        """One descent. Only a ``final`` one counts as the caller's sweeps."""


class Rings:
    """Solves a model that has some ``beacons``."""

    def __init__(self, model: Model, beacons: Beacons, solve: Solve) -> None:
        self._model, self._beacons, self._solve = model, beacons, solve
        self._space, self._terms = beacons.space, list(terms_of(model).values())

    def solved(self, given: Points) -> Carried | Ambiguous:
        beacons = self._beacons
        rest = self._solve(self._with_only(beacons.ids[:0]), given, settled=False)
        if not all(all_of(rest.marginal(s, ids).proper()) for s, ids in beacons.partners()):
            return self._solve(self._model, given, settled=False, final=True)  # they hold the rest
        starts = [self._refined(rest.points)]
        if not any_of(np.isnan(given[self._space][beacons.ids])):
            starts.append(self._refined(completed(self._model, given), replace=False))
        for cautious in (False, True):
            if not any(fits(self._model, points) for points in starts):
                starts.append(self._refined(self._gradually(rest, cautious=cautious)))
        points = min(starts, key=lambda own: survey(self._terms, own).cost)
        for _ in range(_ROUNDS):
            loose = beacons.modes(points).loose & beacons.surrounded
            model = self._with_only(beacons.ids[~loose])
            best = self._solve(model, points, final=True)
            flips = self._flips(model, best, loose)
            better = [flip for flip in flips if flip.log_odds > 3]
            if not better:
                break
            points = max(better, key=lambda flip: flip.log_odds).answers.points
            for flip in better:
                points = _with(
                    points,
                    self._space,
                    np.array(flip.element),
                    flip.answers.points[self._space][flip.element],
                )
        flips = [flip for flip in flips if flip.log_odds > _NEGLIGIBLE]
        if not flips and not any_of(loose):
            return best
        arcs = beacons.arcs(best, best.points, loose) if any_of(loose) else None
        return Ambiguous(best, self._space, flips, beacons.ids[loose], arcs)

    def _refined(self, points: Points, *, replace: bool = True) -> Points:
        """After a descent, for which each point is first put in its best place if ``replace``."""
        beacons, modes = self._beacons, self._beacons.modes(points)
        loose = modes.loose & beacons.surrounded
        if replace:
            points = _with(points, self._space, beacons.ids, modes.points[0])
        points = self._solve(self._with_only(beacons.ids[~loose]), points).points
        return _with(
            points, self._space, beacons.ids[loose], beacons.modes(points).points[0, loose]
        )

    def _gradually(self, rest: Carried, *, cautious: bool) -> Points:
        """Take the readings in order along the path, and each point once they decide its place.

        Dead reckoning over the whole path can be too far off to show where anything is. A
        ``cautious`` decision allows for the spread of the poses, and so comes later.
        """
        depths, points, placed = turns_of(rest.model).depths, rest.points, self._beacons.ids[:0]
        longest = max(np.nanmax(np.where(np.isinf(d), 0, d), initial=0) for d in depths.values())
        for depth in np.unique(np.ceil(np.linspace(0, longest, _STAGES + 1)[1:])):
            later = {space: own > depth for space, own in depths.items()}
            plates = [
                part_of(p, np.flatnonzero(~p.meets(later)))
                if getattr(p.factor, "ambiguous", False)
                else p
                for p in self._model.plates
            ]
            model = self._model._replace(plates=[plate for plate in plates if plate.size])
            if (waiting := beacons_of(model, excluded=placed)) is not None:
                modes = waiting.modes(points, rest if cautious else None)
                rivals = modes.rivals(modes.points[0]) & (modes.logs > modes.logs[0] - _DECISIVE)
                decided = ~modes.loose & ~rivals.any(axis=0)
                points = _with(points, self._space, waiting.ids[decided], modes.points[0, decided])
                placed = np.append(placed, waiting.ids[decided])
            rest = self._solve(self._with_only(placed, model), points)
            points = rest.points
        return points

    def _flips(self, model: Model, best: Carried, loose: Mask) -> list[Flip]:
        beacons, space, points = self._beacons, self._space, best.points
        flips: list[Flip] = []
        modes = beacons.modes(points, best)
        rivals = modes.rivals(points[space][beacons.ids]) & ~loose
        for rank, at in zip(*np.nonzero(rivals), strict=True):
            element = beacons.ids[at : at + 1]
            with suppress(ImproperBeliefError):
                other = self._solve(model, _with(points, space, element, modes.points[rank, at]))
                taken = [f.answers for f in flips if f.element == element[0]]
                if all(_apart(other, known, space, element) for known in (best, *taken)):
                    odds = other.log_partition() - best.log_partition()
                    flips.append(Flip(int(element[0]), other, odds))
        return flips

    def _with_only(self, kept: Integers, model: Model | None = None) -> Model:
        """The model with the other points held at 0, and a constant in place of their factors."""
        model, space = model or self._model, self._space
        population, others = model.populations[space], np.setdiff1d(self._beacons.ids, kept)
        if not len(others):
            return model
        marked = np.zeros(population.size, dtype=bool)
        marked[others] = True
        values = population.values if population.values is not None else np.nan
        held = population._replace(values=np.where(marked[:, None], np.zeros(space.width), values))
        plates = [part_of(p, np.flatnonzero(~p.meets({space: marked}))) for p in model.plates]
        nothing = GaussianSite(np.eye(1, space.dimension), np.zeros(1), np.full(1, np.inf))
        plates.append(Plate(SiteFactor(nothing, (space,), "held"), (others,), others.shape, -1))
        populations = {**model.populations, space: held}
        return Model(populations, [plate for plate in plates if plate.size], model.past)


def _with(points: Points, space: Space, ids: Integers, values: Array) -> Points:
    own = np.array(points[space])
    own[ids] = values
    return {**points, space: own}


def _apart(first: Carried, second: Carried, space: Space, element: Integers) -> bool:
    cov = second.marginal(space, element).moments()[1]
    away = (first.points[space] - second.points[space])[element[0]]
    return bool(away @ np.linalg.solve(cov[0], away) > 0.01)
