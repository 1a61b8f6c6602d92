"""The handle on a process in a user's own graph."""

from __future__ import annotations

from lenticulum.models.processes.belief import FunctionBelief
from lenticulum.models.processes.layout import Hidden, Layout
from mycelium import FactorGraph, Posterior, Variable


class ProcessVariable(Variable):
    """The values of a process at some times: an ordinary variable that remembers its kernel."""

    _graph: FactorGraph
    _layout: Layout
    _hidden: Hidden

    @classmethod
    def declare(cls, layout: Layout, graph: FactorGraph, name: str) -> ProcessVariable:
        """Add the process to a graph."""
        hidden, plain = layout.add_to(graph, name, name, 0.0)
        values = cls(plain.owner, plain.declaration, plain.shape, plain.elements)
        values._graph, values._layout, values._hidden = graph, layout, hidden
        return values

    def belief(self, posterior: Posterior) -> FunctionBelief:
        """The belief about the whole function, from a result of ``infer`` on this graph."""
        if not isinstance(posterior, Posterior):
            raise TypeError(f"belief() takes the result of infer, not {type(posterior).__name__}")
        posterior[self[:1]]  # raises for the result of another graph
        return FunctionBelief(self._layout, self._hidden, self._graph, posterior, self)
