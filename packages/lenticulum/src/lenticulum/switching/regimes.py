"""The discrete variables of a switching chain, as one regime for each step."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from lenticulum_core import Discrete, Space
from lenticulum_core.arrays import Array, Integers, all_of, any_of
from mycelium.graphs.model import Model

_MOST_STATES = 12  # of a product; time and memory grow with its square


class NotAChain(Exception):
    """The model has something that the kernel cannot take."""


def require(condition: object) -> None:
    """Raise NotAChain unless it holds."""
    if not condition:
        raise NotAChain


class Regimes:
    """Each discrete element has a step and a *track*, such as the manoeuvres or the outliers.

    The regime of a step is the states of all the tracks there. ``switches`` gives the space, the
    elements and the steps of each plate of switches. A track may have one more element at each end.
    """

    def __init__(
        self, model: Model, steps: int, switches: Sequence[tuple[Space, Integers, Integers]]
    ) -> None:
        sizes = {s: p.size for s, p in model.populations.items() if isinstance(s, Discrete)}
        self.step: dict[Space, Integers] = {s: np.full(n, -1) for s, n in sizes.items()}
        self.track: dict[Space, Integers] = {s: np.full(n, -1) for s, n in sizes.items()}
        self._tracks: list[tuple[Discrete, Integers]] = []  # the element at each step, or −1
        for space, ids, at in switches:
            assert isinstance(space, Discrete)
            self._place(self._track_for(space, ids, at, steps), ids, at)
        for track in range(len(self._tracks)):
            self._extend(track)
        require(all(all_of(own >= 0) for own in self.step.values()))
        shape = [space.size for space, _ in self._tracks]
        self.count = math.prod(shape)
        require(len(shape) == 1 or self.count <= _MOST_STATES)
        self._digits = np.indices(shape).reshape(len(shape), -1)

    def states(self, space: Space, ids: Integers) -> Integers:
        """The state of each element under each regime: (elements, regimes)."""
        return self._digits[self.track[space][ids]]

    def common_states(self, space: Space, ids: Integers) -> Integers:
        """The same for elements of one track: (regimes,)."""
        require(all_of(self.track[space][ids] == self.track[space][ids[0]]))
        return np.asarray(self.states(space, ids[:1])[0])

    def log_allowed(self) -> Array:
        """(steps + 1, regimes). Where a track has no element, it has only one state."""
        absent = np.array([elements < 0 for _, elements in self._tracks])
        return np.where(absent.T.astype(int) @ self._digits > 0, -np.inf, 0.0)

    def values(self, space: Space, path: Integers) -> Array:
        """The state of each element of a space on a path of regimes, as data."""
        return self._digits[self.track[space], path[self.step[space]], None].astype(float)

    def _track_for(self, space: Discrete, ids: Integers, at: Integers, steps: int) -> int:
        """The track that has some of these elements, or one with room for them, or a new one."""
        if (track := int(self.track[space][ids].max())) >= 0:
            return track
        for track, (own, elements) in enumerate(self._tracks):
            if track and own == space and all_of(elements[at] < 0):
                return track
        self._tracks.append((space, np.full(steps + 1, -1)))
        return len(self._tracks) - 1

    def _place(self, track: int, ids: Integers, at: Integers) -> None:
        space, elements = self._tracks[track]
        new = (self.step[space][ids] < 0) & (elements[at] < 0)
        self.step[space][ids[new]], self.track[space][ids[new]] = at[new], track
        elements[at[new]] = ids[new]
        require(not any_of((elements[at] != ids) | (self.step[space][ids] != at)))

    def _extend(self, track: int) -> None:
        space, elements = self._tracks[track]
        taken, steps = np.flatnonzero(elements >= 0), self.step[space]
        for end, way in ((taken[0], -1), (taken[-1], 1)):
            element, at = elements[end] + way, end + way
            if 0 <= element < len(steps) and steps[element] < 0 and 0 <= at < len(elements):
                self._place(track, np.array([element]), np.array([at]))
