"""Joint samples of labels and their inputs, which the fused solvers hold as independent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from lenticulum_core import CategoricalBelief, Discrete, ScalarFactor, Space
from lenticulum_core.arrays import Array
from lenticulum_core.messages.cavities import cavity_of
from mycelium.graphs.model import meetings
from mycelium.graphs.variables import as_index

if TYPE_CHECKING:
    from mycelium.fusing.fusion import Fusion


def with_labels_redrawn(
    fusion: Fusion, draws: dict[Space, Array], rng: np.random.Generator
) -> Mapping[Space, Array]:
    """Draw each label again given its drawn inputs, unless it is tied to more variables."""
    for own, part in fusion.parts():
        factor, space = own.plate.factor, own.plate.factor.spaces[-1]
        if (
            not (isinstance(factor, ScalarFactor) and isinstance(space, Discrete))
            or len(own.groups) - 1 not in own.live
        ):
            continue
        joining = (plate for plate in fusion.model.plates if plate.ids[1:])
        links = meetings(joining, space, fusion.model.populations[space].size)
        *inputs, labels = (
            draws[s][:, as_index(ids)] for s, ids in zip(factor.spaces, own.plate.ids, strict=True)
        )
        logs = [
            factor.log_value([*inputs, np.full(labels.shape, code)]) for code in range(space.size)
        ]
        cavity = cavity_of(fusion.state.beliefs[part][-1], fusion.state.sites[part][-1]).log_table()
        total = np.stack(logs, axis=-1) + cavity
        total = np.where(total.max(axis=-1, keepdims=True) > -np.inf, total, cavity)
        again = CategoricalBelief.proportional(total, space).draw(rng, 1)[0]
        draws[space] = draws[space].copy()
        index = as_index(own.plate.ids[-1])
        draws[space][:, index] = np.where(links[index, None] == 1, again, labels)
    return draws
