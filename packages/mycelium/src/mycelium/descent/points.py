"""A value for every continuous element: from data, guesses or a result, or by a march."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from lenticulum_core import LinearisedFactor, Space
from lenticulum_core.arrays import Array, any_of
from lenticulum_core.spaces import is_continuous
from mycelium.descent.terrain import Points
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.model import Model
from mycelium.graphs.variables import rows_at
from mycelium.marching import march
from mycelium.results.assignment import Assignment
from mycelium.results.posterior import Posterior
from mycelium.starting import Guess, Guesses, checked_guesses

_FEW = 4  # nonlinear factors
Given: TypeAlias = Posterior | Assignment | Mapping[Any, Any] | None


def points_of(graph: FactorGraph, values: Given, *, complete: bool = False) -> dict[Space, Array]:
    """The coordinates of each space's elements: the data, or else ``values``, or else NaN.

    ``complete`` fills the gaps by following the factors.
    """
    given: Given = graph.start if values is None else values
    if isinstance(given, Posterior | Assignment):
        given = {name: given[name] for name in given if is_continuous(graph[name].space)}
    if not isinstance(given, Mapping):
        raise TypeError(
            f"values must be a result or a dict by variable, not a {type(given).__name__}"
        )
    model = graph.freeze()
    points = given_points(model, checked_guesses(graph, given))
    return completed(model, points) if complete else points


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


def with_the_rest(model: Model, guesses: Guesses) -> Guesses:
    """Guesses about part of a long nonlinear model, carried on by a march to all of it."""
    plates = [plate for plate in model.plates if isinstance(plate.factor, LinearisedFactor)]
    if not guesses or sum(plate.size for plate in plates) <= _FEW:
        return guesses
    points = given_points(model, guesses)
    inputs = [pair for p in plates for pair in zip(p.factor.spaces[:-1], p.ids, strict=False)]
    guessed = {guess.space for guess in guesses}
    if not any(
        s in guessed and np.isnan(rows_at(points[s], ids)).all(axis=1).any() for s, ids in inputs
    ):
        return guesses
    whole = [Guess.everywhere(space, own) for space, own in completed(model, points).items()]
    return [*whole, *(g for g in guesses if g.variances is not None or g.space not in points)]
