"""Where the vertices of a map are, by a result or by values that a user gives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from lenticulum_core import Space
from lenticulum_core.arrays import Array
from mycelium import Assignment, FactorGraph, Posterior
from mycelium.descent.chart import is_continuous
from mycelium.descent.placing import completed, given_points
from mycelium.starting import checked_guesses

Values: TypeAlias = Posterior | Assignment | Mapping[Any, Any] | None


def points_of(graph: FactorGraph, values: Values, *, complete: bool = False) -> dict[Space, Array]:
    """The coordinates of each space's elements: the data, or else ``values``, or else NaN.

    ``complete`` fills the gaps by following the factors.
    """
    given: Values = graph.start if values is None else values
    if isinstance(given, Posterior | Assignment):
        given = {name: given[name] for name in given if is_continuous(graph[name].space)}
    if not isinstance(given, Mapping):
        raise TypeError(
            f"values must be a result or a dict by variable, not a {type(given).__name__}"
        )
    model = graph.freeze()
    points = given_points(model, checked_guesses(graph, given))
    return completed(model, points) if complete else points
