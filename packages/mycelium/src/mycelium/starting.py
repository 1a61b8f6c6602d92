"""Where an iteration begins, when the caller has guesses about some variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lenticulum_core import (
    Belief,
    CategoricalBelief,
    DiracBelief,
    Discrete,
    FamilySpace,
    GaussianBelief,
    Space,
)
from lenticulum_core.arrays import Array, Integers, all_of, any_of, diagonal
from lenticulum_core.mixtures.messages import columns_of
from mycelium.graphs.graph import FactorGraph, resolve
from mycelium.graphs.model import Group
from mycelium.graphs.variables import Variable, as_array


class Guess(NamedTuple):
    """Values of some elements, NaN where there is none, with variances; or their log-tables."""

    space: Space
    ids: Integers
    values: Array
    variances: Array | None

    @classmethod
    def everywhere(cls, space: Space, values: Array) -> Guess:
        """From the coordinates of all of a space's elements."""
        if isinstance(space, Discrete):
            values = space.log_allowed(values)
        return cls(space, np.arange(len(values)), values, None)


Guesses: TypeAlias = Sequence[Guess]


def checked_guesses(graph: FactorGraph, start: Mapping[Variable | str, Any]) -> list[Guess]:
    """From a belief, or from plain values, for each of some variables."""
    guesses, names = [], graph.handles()
    for variable, given in start.items():
        handle = resolve(variable, graph.identity, names)
        space, variances = handle.space, None
        if not isinstance(given, Belief):
            values = space.encode(given, handle.shape, f"the start for {handle.name}")
            if isinstance(space, Discrete):
                values = space.log_allowed(values)
        elif given.batch_shape not in ((), handle.shape):
            raise ValueError(
                f"the start for {handle.name} has batch shape {given.batch_shape}, "
                f"not {handle.shape}"
            )
        elif isinstance(space, Discrete):
            values = given.on(space).broadcast_to(handle.shape).log_table()
        else:
            values, cov = given.on(space).moments()
            values, variances = (
                np.broadcast_to(a, (*handle.shape, a.shape[-1])) for a in (values, diagonal(cov))
            )
        flat = (
            None if a is None else a.reshape(handle.size, a.shape[-1]) for a in (values, variances)
        )
        guesses.append(Guess(space, as_array(handle.ids()), *flat))  # type: ignore[arg-type]
    return guesses


def guessed(guesses: Guesses, group: Group, belief: Belief) -> Belief:
    """A group's belief, with the guesses in place of what it says about their coordinates."""
    if isinstance(space := belief.space, Discrete):
        logs = belief.log_table()
        if len(group.ids) == 1:
            found = _gathered(guesses, space, as_array(group.ids[0]), space.size)[0]
            logs = np.where(np.isnan(found), logs, found)
        return CategoricalBelief.proportional(logs, space)
    if isinstance(space, FamilySpace):
        points = _gathered(guesses, space, as_array(group.ids[0]), space.dimension)[0]
        if not any_of(~np.isnan(points)) or belief.is_exact:
            return belief
        return DiracBelief.at(
            np.where(np.isnan(points), belief.moments()[0], points)
            if any_of(np.isnan(points))
            else points,
            space,
        )
    size = sum(own.dimension for own in group.spaces)
    values, variances = np.empty((2, group.size, size))
    for own, ids, columns in zip(group.spaces, group.ids, columns_of(group.spaces), strict=True):
        values[:, columns], variances[:, columns] = _gathered(
            guesses, own, as_array(ids), own.dimension
        )
    known = ~np.isnan(values)
    if not any_of(known) or not (all_of(known) or all_of(belief.proper())):
        return belief
    mean, cov = (values, np.eye(size)) if not all_of(belief.proper()) else belief.moments()
    # A bare value is taken to be good, but a point would give sigma points no slope.
    variances = np.where(variances > 0, variances, 1e-8 * (1 + 1e-6 * values**2))
    spread = np.where(known, variances, diagonal(cov))[..., None] * np.eye(size)
    return GaussianBelief.from_moments(np.where(known, values, mean), spread, belief.space)


def _gathered(guesses: Guesses, space: Space, ids: Integers, width: int) -> Array:
    own = [guess for guess in guesses if guess.space == space]
    table = np.full(
        (2, max(int(a.max(initial=0)) for a in (ids, *(g.ids for g in own))) + 1, width), np.nan
    )
    for guess in own:
        table[0, guess.ids], table[1, guess.ids] = (
            guess.values,
            0.0 if guess.variances is None else guess.variances,
        )
    return table[:, ids]
