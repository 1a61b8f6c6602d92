"""The Bethe free energy, which on a tree is −log evidence."""

from __future__ import annotations

from typing import Literal, overload

import numpy as np

from lenticulum_core import NoRuleError
from lenticulum_core.arrays import Array, Integers
from mycelium.graphs.graph import FactorGraph, resolve
from mycelium.graphs.variables import Variable, as_array, as_index
from mycelium.passing.messages import Messages
from mycelium.results.posterior import Posterior


def counting_number(graph: FactorGraph, variable: Variable | str) -> Integers:
    """1 − degree for each element: the weight of its entropy, where each factor's has weight 1."""
    handle = resolve(variable, graph.identity, graph.handles())
    model = graph.freeze()
    numbers = np.ones(model.populations[handle.space].size, dtype=int)
    for plate in model.plates:
        for space, ids in zip(plate.factor.spaces, plate.ids, strict=True):
            if space == handle.space:
                np.subtract.at(numbers, as_array(ids), 1)
    return numbers[as_index(handle.ids())].reshape(handle.shape)[()]


@overload
def bethe_free_energy(posterior: Posterior, *, by_factor: Literal[False] = False) -> float: ...
@overload
def bethe_free_energy(posterior: Posterior, *, by_factor: Literal[True]) -> dict[int, Array]: ...
def bethe_free_energy(posterior: Posterior, *, by_factor: bool = False) -> float | dict[int, Array]:
    """The free energy of a result, in total or as terms that sum to it.

    The terms are keyed by the number that ``add`` returned and shaped like that call's batch. Each
    is −log ∫ factor · cavities, plus an equal share of what it takes to count each of the factor's
    variables once. Local integrals stay finite under hard constraints, where entropies do not.
    """
    if not by_factor:
        return posterior.free_energy
    messages = posterior.answers
    if not isinstance(messages, Messages):
        raise NoRuleError(
            "a compiled solver keeps no term for each factor. Use the result of propagate(graph)."
        )
    terms: dict[int, Array] = {}
    wiring = messages.wiring
    for first, plate in zip(wiring.first_factor, wiring.model.plates, strict=False):
        own = messages.free_energies[first : first + plate.size].copy()
        if isinstance(plate.calls, int):
            terms[plate.calls] = own.reshape(plate.shape)
        else:
            terms.update(zip(plate.calls.tolist(), own, strict=True))
    if (past := wiring.model.past).log_scale:  # like all that forget() leaves, under a negative key
        terms[min([0, *terms]) - 1] = np.array(-past.log_evidence())
    return dict(sorted(terms.items()))
