"""Trying every case: each state of the switches, component of a mixture and branch of a relation.

Within a case the graph is an ordinary one, so the posterior is a weighted sum of ordinary ones.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lenticulum_core import (
    Belief,
    Choice,
    ContradictionError,
    Discrete,
    ImproperBeliefError,
    LinearisedFactor,
    MixtureBelief,
    Reads,
    Space,
    TrivialBelief,
    belief_distance,
    mix,
)
from lenticulum_core.arrays import Array, Integers, diagonal, log_sum_exp
from lenticulum_core.mixtures.messages import Combinations, unwrapped
from lenticulum_core.nonlinear.search import start_pattern
from mycelium.branches.cases import chosen, part_of
from mycelium.fusing.fusion import Fusion
from mycelium.graphs.model import Group, Model, Plate
from mycelium.graphs.variables import Ids, as_array

_MOST_SEARCHED = 4  # nonlinear factors whose branches are all tried
_SCATTERED = 8
_MOST_WORK = 3e6  # cases × factors
_ITERATED = 16  # how many plain cases cost as much as one that must be iterated


class Case(NamedTuple):
    """A model without choices. Cases with one ``key`` differ only in where they start."""

    key: tuple[int, ...]
    model: Model


class Cases:
    """The cases of a model from :func:`given_data`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._choices = [(p, p.factor) for p in model.plates if isinstance(p.factor, Choice)]
        self._plain = [p for p in model.plates if not isinstance(p.factor, Choice)]
        self._sizes: list[int] = []
        self._switches: dict[tuple[Space, int], int] = {}
        self._digits: list[Integers] = []
        self._starts: list[list[Plate]] = []
        self._scattered: list[list[Plate]] = []
        options = [option for _, choice in self._choices for option in choice.options]
        self.iterated = any(
            f.reads is not Reads.NOTHING for f in [*options, *(p.factor for p in self._plain)]
        )

    def fit(self, limit: int) -> bool:
        """Whether there are at most ``limit``, and few enough for the size of the graph."""
        most = min(limit, max(_MOST_WORK / sum(plate.size for plate in self._model.plates), 8))
        most = min(most, max(limit // _ITERATED, 64)) if self.iterated else most
        if not self._digits and not all(self._number(*pair, most) for pair in self._choices):
            return False
        return len(self) <= most

    def search(self, solve: Callable[[Model], Fusion]) -> bool:
        """Find the branches of a few nonlinear factors, given the linear ones, if it can."""
        nonlinear = [plate for plate in self._plain if isinstance(plate.factor, LinearisedFactor)]
        if sum(plate.size for plate in nonlinear) not in range(1, _MOST_SEARCHED + 1):
            return not nonlinear
        rest = solve(
            self._model._replace(plates=[p for p in self._plain if p.factor.reads is Reads.NOTHING])
        )
        singles = [
            part_of(plate, np.array([at])) for plate in nonlinear for at in range(plate.size)
        ]
        self._starts = [_branches(self._model, plate, rest) for plate in singles]
        self._plain = [p for p in self._plain if not isinstance(p.factor, LinearisedFactor)]
        if len(singles) > 1 and not any(len(start) > 1 for start in self._starts):
            self._scattered = _scattered(singles, rest)
        anchors = (getattr(start[0].factor, "anchor", None) for start in self._starts)
        return bool(self._scattered) or all(anchor is not None for anchor in anchors)

    def __len__(self) -> int:
        return math.prod(self._sizes) * (math.prod(map(len, self._starts)) + len(self._scattered))

    def __iter__(self) -> Iterator[Case]:
        for key in itertools.product(*map(range, self._sizes)):
            codes, plates = np.array(key), list(self._plain)
            for (plate, choice), digits in zip(self._choices, self._digits, strict=True):
                plates += chosen(plate, choice, codes[digits])
            populations = dict(self._model.populations)
            for (space, element), digit in self._switches.items():
                own = populations[space]
                values = np.full((own.size, 1), np.nan) if own.values is None else own.values.copy()
                values[element] = key[digit]
                populations[space] = own._replace(values=values, watched=[range(own.size)])
            for starts in [*itertools.product(*self._starts), *self._scattered]:
                yield Case(key, Model(populations, [*plates, *starts]))

    def _number(self, plate: Plate, choice: Choice, most: float) -> bool:
        """Give each factor the digit of a case that decides it. Factors may share a switch."""
        names, inverse = np.unique(
            as_array(plate.ids[0]) if choice.labelled else np.arange(plate.size),
            return_inverse=True,
        )
        if choice.count > 1 and len(names) > math.log2(most):
            return False
        digits = []
        for name in names.tolist():
            new = len(self._sizes)
            digits.append(
                self._switches.setdefault((choice.spaces[0], name), new) if choice.labelled else new
            )
            self._sizes += [choice.count] * (digits[-1] == new)
        self._digits.append(np.array(digits)[inverse])
        return math.prod(self._sizes) <= most


def _branches(model: Model, plate: Plate, rest: Fusion) -> list[Plate]:
    """The plate, anchored at each mode that it has with the rest; as it is, if there is none."""
    factor = plate.factor
    assert isinstance(factor, LinearisedFactor)
    cavities = [
        rest.cavity(space, ids) for space, ids in zip(factor.spaces, plate.ids, strict=True)
    ]
    with suppress(ImproperBeliefError):
        points, found, _ = factor.modes(
            Combinations(cavities, factor.spaces, (1,)), 0, TrivialBelief()
        )
        anchored = [
            plate._replace(factor=factor.replace(anchor=point[None])) for point in points[found]
        ]
        if not anchored and not factor.noise.variances.all():
            raise ContradictionError(
                f"{model.describe(plate, 0)} has no solution, from {factor.starts} starts. "
                "Correct the data, or give it a variance."
            )
        return anchored or [plate]
    return [plate]


def _scattered(plates: list[Plate], rest: Fusion) -> list[list[Plate]]:
    """Starts for factors that have modes only together, as two ranges do, all over the priors."""
    anchors = []
    for plate in plates:
        parts = []
        for space, ids in zip(plate.factor.spaces, plate.ids, strict=True):
            cavity, turn = rest.cavity(space, ids), int(ids[0]) % _SCATTERED
            mean, cov = (
                cavity.moments() if cavity.proper().all() else (np.zeros(1), 100 * np.eye(1))
            )
            pattern = np.roll(start_pattern(_SCATTERED, space.dimension), turn, axis=0)
            parts.append(mean.reshape(-1) + 2 * np.sqrt(diagonal(cov)).reshape(-1) * pattern)
        anchors.append(np.hstack(parts))
    pairs = list(zip(plates, anchors, strict=True))
    return [
        [p._replace(factor=p.factor.replace(anchor=a[None, k])) for p, a in pairs]
        for k in range(_SCATTERED)
    ]


class WeightedCases:
    """The posterior as a sum over the cases that are possible."""

    def __init__(self, solved: Sequence[tuple[tuple[int, ...], Fusion]]) -> None:
        self.cases: list[Fusion] = []
        seen: dict[tuple[int, ...], list[Fusion]] = {}
        for key, case in solved:  # several starts may have settled on one branch
            if not any(_alike(case, other) for other in seen.setdefault(key, [])):
                seen[key].append(case)
                self.cases.append(case)
        self._logs = np.array(
            [case.log_partition() for case in self.cases] if self.cases[1:] else [0.0]
        )
        self.log_weights = self._logs - log_sum_exp(self._logs)

    def marginal(self, space: Space, ids: Ids) -> Belief:
        return self._mixed([case.marginal(space, ids) for case in self.cases])

    def joint(self, group: Group) -> Belief:
        return self._mixed([case.joint(group) for case in self.cases])

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        counts = rng.multinomial(count, np.exp(self.log_weights) / np.exp(self.log_weights).sum())
        parts = [
            case.draw(rng, int(n))
            for case, n in zip(self.cases, counts, strict=True)
            if n or not count
        ]
        return shuffled(parts, count, rng)

    def mode(self) -> Mapping[Space, Array]:
        modes = [case.mode() for case in self.cases]
        heights = [case.model.log_value(mode) for case, mode in zip(self.cases, modes, strict=True)]
        return modes[int(np.argmax(heights))]

    def log_partition(self) -> float:
        return float(log_sum_exp(self._logs)) if self.cases[1:] else self.cases[0].log_partition()

    def _mixed(self, beliefs: list[Belief]) -> Belief:
        if len(beliefs) == 1:
            return beliefs[0]
        if isinstance(beliefs[0].space, Discrete):
            return mix(beliefs, log=self.log_weights)
        mixture = MixtureBelief(beliefs, log=self.log_weights)
        return unwrapped(_without_repeats(mixture.heaviest(mixture.size)))


def shuffled(
    parts: Sequence[Mapping[Space, Array]], count: int, rng: np.random.Generator
) -> Mapping[Space, Array]:
    """The ``count`` draws of several cases as one lot, in which the order tells nothing."""
    order = rng.permutation(count)
    return {space: np.concatenate([part[space] for part in parts])[order] for space in parts[0]}


def _alike(first: Fusion, second: Fusion) -> bool:
    pairs = zip(first.state.beliefs, second.state.beliefs, strict=True)
    return all(np.max(belief_distance(a, b)) < 1e-2 for a, b in pairs)


def _without_repeats(mixture: MixtureBelief) -> MixtureBelief:
    """A variable that some choices do not touch has equal components for them."""
    depth, size = len(mixture.batch_shape), mixture.size
    columns = [np.moveaxis(a, depth, 0).reshape(size, -1) for a, _ in mixture.components.arrays()]
    _, first, group = np.unique(np.hstack(columns), axis=0, return_index=True, return_inverse=True)
    logs = np.full((size, *mixture.batch_shape), -np.inf)
    np.logaddexp.at(logs, first[group.ravel()], np.moveaxis(mixture.log_weights, -1, 0))
    return mixture.weighted(mixture.components, np.moveaxis(logs, 0, -1)).heaviest(size)
