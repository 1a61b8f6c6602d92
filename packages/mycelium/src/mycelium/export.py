"""A model as a networkx graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mycelium.model import Model

if TYPE_CHECKING:
    import networkx


def to_networkx(model: Model) -> networkx.MultiGraph[Any]:
    """See ``FactorGraph.to_networkx``."""
    import networkx  # slow to import, and needed only here

    graph: networkx.MultiGraph[Any] = networkx.MultiGraph()
    keys = {}
    for space, population in model.populations.items():
        known = population.known().tolist()
        for declaration in population.declarations:
            for element in declaration.ids:
                key = keys[space, element] = (declaration.name, *declaration.place(element))
                label = declaration.label(element)
                graph.add_node(
                    key, kind="variable", bipartite=0, label=label, observed=known[element]
                )
    for plate in model.plates:
        factor = plate.factor
        for position, index in enumerate(np.ndindex(plate.shape)):
            calls = plate.calls
            node = (calls, *index) if isinstance(calls, int) else (int(calls[position]),)
            graph.add_node(node, kind="factor", bipartite=1, label=factor.name)
            for channel, space, ids in zip(factor.channels, factor.spaces, plate.ids, strict=True):
                graph.add_edge(node, keys[space, int(ids[position])], channel=channel)
    return graph
