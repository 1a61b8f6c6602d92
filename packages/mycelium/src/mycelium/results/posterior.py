"""The result of inference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from lenticulum_core import Belief, Space
from lenticulum_core.arrays import Array, Seed
from lenticulum_core.beliefs.base import checked_count
from mycelium.convergence import Sweep
from mycelium.graphs.export import to_arviz
from mycelium.graphs.graph import FactorGraph
from mycelium.graphs.model import Group
from mycelium.graphs.registers import Names
from mycelium.graphs.variables import Ids, Variable, as_index, common_shape
from mycelium.results.base import ByVariable
from mycelium.results.display import element_texts
from mycelium.results.frames import Columns, belief_columns, value_columns


class Answers(Protocol):
    """What a finished computation can be asked. Batches are flat."""

    def marginal(self, space: Space, ids: Ids) -> Belief:
        """The belief about each element."""

    def joint(self, group: Group) -> Belief:
        """For each member of the batch, the belief about its channels laid end to end."""

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        """Joint draws of every element, shaped (count, elements, coordinates) for each space."""

    def mode(self) -> Mapping[Space, Array]:
        """One jointly best value of every element: (elements, coordinates) for each space."""

    def log_partition(self) -> float:
        """The logarithm of the integral of the product of the factors."""


class Posterior(ByVariable):
    """Beliefs about a graph's variables as it stood. Index it with a variable or a name.

    ``exact`` says whether the answers are exact up to rounding, ``converged`` whether an iteration
    came within its tolerance, and ``method`` how they were found. ``discarded`` is the most
    weight that any one mixture lost to pruning. ``history`` has a Sweep for each step of an
    iteration.
    """

    _heading = "mean ± std, or likeliest state"

    def __init__(
        self,
        graph: FactorGraph,
        answers: Answers,
        *,
        method: str,
        exact: bool,
        converged: bool,
        sweeps: int,
        discarded: float = 0.0,
        history: Sequence[Sweep] = (),
    ) -> None:
        super().__init__(graph.identity, graph.handles())
        self.answers = answers
        self.method = method
        self._past = graph.past
        self.exact = exact and converged and graph.past.exact
        self.converged = converged
        self.sweeps = sweeps
        self.discarded = discarded
        self.history = tuple(history)

    def __getitem__(self, variable: Variable | str) -> Belief:
        handle = self._resolve(variable)
        return self.answers.marginal(handle.space, handle.ids()).reshape(handle.shape)

    def joint(self, *variables: Variable | str) -> Belief:
        """The belief about some elements laid end to end, in the order given.

        Arrays give a batch: ``joint(x[:-1], x[1:])`` has every pair of neighbours, while
        ``joint(*x)`` is one belief about all of ``x``.
        """
        handles = [self._resolve(variable) for variable in variables]
        if not handles:
            raise TypeError("joint() needs at least one variable")
        shape = common_shape([handle.shape for handle in handles])
        if shape is None:
            raise ValueError(f"the shapes of {handles} do not broadcast")
        group = Group(tuple(h.space for h in handles), tuple(h.ids(shape) for h in handles))
        return self.answers.joint(group).reshape(shape)

    def sample(self, rng: Seed = None, n: int | None = None) -> Draws:
        """``n`` joint draws of all the variables; without ``n``, a single one."""
        values = self.answers.draw(np.random.default_rng(rng), checked_count(n))
        return Draws(self._owner, self._names, values, single=n is None)

    @property
    def log_evidence(self) -> float:
        """The log-probability of the observations. Raises where that is undefined."""
        return self.answers.log_partition() + self._past.log_evidence()

    @property
    def free_energy(self) -> float:
        """−log evidence; the Bethe estimate of it where the result is not exact."""
        return -self.log_evidence

    def __repr__(self) -> str:
        return describe(self, self._names)

    def _columns(self, handle: Variable) -> Columns:
        placed = self._resolve(handle)
        belief = self.answers.marginal(placed.space, placed.ids())
        return belief_columns(belief.reshape((placed.size,)))


def describe(result: Any, names: Names) -> str:
    """The repr of a result of inference: what it is about, how it was found, and how good it is."""
    quality = "exact" if result.exact else "approximate" if result.converged else "NOT converged"
    sweeps = f" after {result.sweeps:,} sweeps" if result.sweeps > 1 else ""
    return f"<{type(result).__name__} of {names.listed()} by {result.method}: {quality}{sweeps}>"


class Draws(ByVariable):
    """Joint samples. ``draws[x]`` is shaped (n, *x.shape, *event)."""

    _heading = "first draw"

    def __init__(
        self,
        owner: object,
        names: Names,
        values: Mapping[Space, Array],
        *,
        single: bool,
    ) -> None:
        super().__init__(owner, names)
        self._values = values
        self._single = single

    def __getitem__(self, variable: Variable | str) -> Any:
        handle = self._resolve(variable)
        values = self._values[handle.space][:, as_index(handle.ids())]
        values = values.reshape(len(values), *handle.shape, values.shape[-1])
        return handle.space.decode(values[0] if self._single else values)

    def to_arviz(self, *variables: Variable | str, chains: int = 1) -> Any:
        """Some variables, or all, as ArviZ's ``posterior`` group. Labels become their positions.

        The draws are independent, so they may be split into any number of equal ``chains``.
        """
        return to_arviz([(own, self._points(own)) for own in self._chosen(variables)], chains)

    def __repr__(self) -> str:
        count = max(map(len, self._values.values()), default=0)
        return f"<Draws of {self._names.listed()}: n={count:,}>"

    def _points(self, handle: Variable) -> Array:
        """(n, elements, coordinates)."""
        return self._values[handle.space][:, as_index(self._resolve(handle).ids())]

    def _columns(self, handle: Variable) -> Columns:
        points = self._points(handle)
        return {
            "draw": np.arange(len(points))[:, None, None],
            **value_columns(handle.space, points),
        }

    def _texts(self, handle: Variable) -> list[str]:
        points = self._points(handle)
        return element_texts(value_columns(handle.space, points[0])) if len(points) else []
