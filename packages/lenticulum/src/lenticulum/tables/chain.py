"""Hidden Markov models and their like: one run of elements, linked neighbour to neighbour."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lenticulum.compiled.lanes import LANES
from lenticulum.tables.junction import JunctionSolution
from lenticulum.tables.kernels.chain import Chain, trace, walk
from lenticulum.tables.kernels.net import convert
from lenticulum.tables.kernels.semirings import Max, Semiring, Sum
from lenticulum_core import Belief, CategoricalBelief, Discrete, Site, Space, TableSite
from lenticulum_core.arrays import Array, all_of, any_of, log_sum_exp
from lenticulum_core.batching import lazy
from lenticulum_core.threads import in_pieces, together
from mycelium.graphs.model import Group, Model
from mycelium.graphs.variables import Ids, as_index

_SHORTEST = 64
_MOST_SOURCES = 8
_SMALLEST = 1e-100  # three such numbers, and the range of a message's scale, still multiply safely


class _Source(NamedTuple):
    """Rows of weights for a run of steps: one for all, one for each, or one for each code."""

    steps: range
    rows: Array
    logarithmic: bool
    codes: Array | None = None


class ChainSolution:
    """The chain's marginals and evidence, or its best path. ``general`` answers all the rest."""

    def __init__(
        self,
        model: Model,
        space: Discrete,
        ids: range,
        groups: Sequence[Group],
        general: Callable[[], JunctionSolution],
    ) -> None:
        self._groups = groups
        self._model, self._space, self._ids, self._make_general = model, space, ids, general

    def marginal(self, space: Space, ids: Ids) -> Belief:
        low, high = sorted((ids[0], ids[-1])) if isinstance(ids, range) and ids else (0, -1)
        if not isinstance(ids, range) and len(ids):
            low, high = ids.min(), ids.max()
        if space != self._space or low not in self._ids or high not in self._ids:
            return self._general.marginal(space, ids)
        first = self._ids.start
        own = (
            range(ids.start - first, ids.stop - first, ids.step)
            if isinstance(ids, range)
            else ids - first
        )
        values = self._beliefs[as_index(own), : self._space.size]
        return CategoricalBelief.trusted(values, self._space, logarithmic=False)

    def group_belief(self, index: int) -> Belief:
        group = self._groups[index]
        return (
            self._general.joint(group)
            if group.ids[1:]
            else self.marginal(group.spaces[0], group.ids[0])
        )

    def joint(self, group: Group) -> Belief:
        return self._general.joint(group)

    def draw(self, rng: np.random.Generator, count: int) -> Mapping[Space, Array]:
        return self._general.draw(rng, count)

    def mode(self) -> Mapping[Space, Array]:
        return self._best

    def log_partition(self) -> float:
        return self._log_partition

    @lazy
    def _general(self) -> JunctionSolution:
        return self._make_general()

    def solve(self, link: TableSite, sources: Sequence[_Source], maximise: bool) -> bool:
        """False if the evidence is impossible or a product might underflow."""
        ring: Semiring = Max() if maximise else Sum()
        states, steps, empty = self._space.size, len(self._ids), -np.inf if maximise else 0.0
        side, middle = -(-states // LANES) * LANES, steps // 2
        chain, floor = _pack(ring, states, sources)
        tables, link_scales, link_floor = _converted(
            ring, link.values.reshape(-1, states**2), link.logarithmic
        )
        links = np.full((2, len(link_scales), states, side), empty)
        links[0, ..., :states] = tables[:-LANES].reshape(-1, states, states)
        links[1, ..., :states] = links[0, ..., :states].mT
        carried = np.full((2, 8, side), empty)  # the spare rows keep the threads apart
        carried[:, 0, :states] = 0.0 if maximise else 1.0
        beliefs = self._beliefs = np.empty((steps, side))
        ends = [
            (0, middle, 1),
            (steps - 1, middle - 1, -1),
            (middle, steps, 1),
            (middle - 1, -1, -1),
        ]

        def walk_both(half: int) -> tuple[float, float]:
            def job(way: int) -> Callable[[], float]:
                span = ends[2 * half + way]
                return lambda: walk(ring, chain, links[way], *span, carried[way], beliefs, half > 0)

            return together(job(0), job(1))

        scale = sum(walk_both(0)) + link_scales.sum() * (steps - 1) / len(link_scales)
        if maximise:
            return self._trace(carried[0, 0] + beliefs[middle], scale, links)
        overlap, lowest = carried[0, 0] @ beliefs[middle], carried[:, 2, :LANES].min()
        walk_both(1)
        if not (
            overlap > 0 and min(lowest, carried[:, 2, :LANES].min(), floor * link_floor) > _SMALLEST
        ):
            return False
        self._log_partition = float(scale + math.log(overlap))
        return True

    def _trace(self, scores: Array, scale: float, links: Array) -> bool:
        steps, populations = len(self._ids), self._model.populations
        self._best: dict[Space, Array] = {
            s: p.values
            for s, p in populations.items()
            if isinstance(s, Discrete) and p.values is not None
        }
        data = self._best.get(self._space)
        own = np.empty((populations[self._space].size, 1)) if data is None else data.copy()
        self._best[self._space], path = own, own[self._ids.start : self._ids.stop, 0]
        path[steps // 2], self._log_partition = scores.argmax(), float(scale + scores.max())
        together(
            lambda: trace(links[0], self._beliefs, steps // 2 + 1, steps, 1, path),
            lambda: trace(links[1], self._beliefs, steps // 2 - 1, -1, -1, path),
        )
        return math.isfinite(self._log_partition)


def solve_chain(
    model: Model,
    groups: Sequence[Group],
    sites: Sequence[Site],
    maximise: bool,
    general: Callable[[], JunctionSolution],
) -> ChainSolution | None:
    """The solution if the graph is one chain with readings and needs no logarithms; else None."""
    if len(groups) > _MOST_SOURCES or max((group.size for group in groups), default=0) < _SHORTEST:
        return None
    runs = [[_as_run(ids) for ids in group.ids] for group in groups]
    tables = [site for site in sites if isinstance(site, TableSite) and len(site.shape) <= 2]
    if len(tables) < len(sites) or any(None in own for own in runs):
        return None
    parts = list(zip((group.spaces for group in groups), runs, tables, strict=True))
    links = [part for part in parts if _links_neighbours(*part[:2])]
    if len(links) != 1:
        return None
    (space, _), (before, after), link = links[0]
    assert isinstance(space, Discrete)
    ids = range(before.start, after.stop)  # type: ignore[union-attr]
    sources = _sources(
        model, space, ids, [part for part in parts if part is not links[0]], maximise
    )
    solution = ChainSolution(model, space, ids, groups, general)
    return solution if sources is not None and solution.solve(link, sources, maximise) else None


def _as_run(ids: Ids) -> range | None:
    run = range(int(ids[0]), int(ids[0]) + len(ids))
    return run if (ids == run if isinstance(ids, range) else all_of(np.diff(ids) == 1)) else None


def _links_neighbours(spaces: Sequence[Space], runs: Sequence[Any]) -> bool:
    return (
        len(runs) == 2
        and spaces[0] == spaces[1]
        and runs[1].start == runs[0].start + 1 < runs[0].stop
    )


def _sources(
    model: Model, space: Discrete, chain: range, parts: Sequence[Any], maximise: bool
) -> list[_Source] | None:
    """Everything but the links as weights on the steps, or None if something is more than that."""
    sources, states = [], space.size
    unknown = {s: ~p.known() for s, p in model.populations.items() if isinstance(s, Discrete)}
    if not all_of(unknown[space][as_index(chain)]):
        codes = model.populations[space].values[as_index(chain), 0]  # type: ignore[index]
        sources.append(
            _Source(range(len(chain)), np.vstack([np.eye(states), np.ones(states)]), False, codes)
        )
    taken = [(space, chain)]
    for spaces, runs, site in parts:
        steps = range(runs[0].start - chain.start, runs[0].stop - chain.start)
        if spaces[0] != space or steps.start < 0 or steps.stop > len(chain):
            return None
        if len(runs) == 1:
            sources.append(_Source(steps, site.values.reshape(-1, states), site.logarithmic))
            continue
        data, own = model.populations[spaces[1]].values, runs[1]
        overlaps = any(
            s == spaces[1] and r.start < own.stop and own.start < r.stop for s, r in taken
        )
        if (
            data is None
            or site.batch_shape
            or overlaps
            or (maximise and any_of(unknown[spaces[1]][as_index(own)]))
        ):
            return None
        logs = site.logs.reshape(site.shape)
        sources.append(
            _Source(steps, np.vstack([logs.T, log_sum_exp(logs)]), True, data[as_index(own), 0])
        )
        taken.append((spaces[1], own))
    for own_space, run in taken:
        unknown[own_space][as_index(run)] = False
    return None if any(map(any_of, unknown.values())) else sources


def _converted(ring: Semiring, tables: Array, logarithmic: bool) -> tuple[Array, Array, float]:
    """Rows in the ring's numbers and then a spare vector; their log scales; their floor."""
    (count, length), given = tables.shape, np.ascontiguousarray(tables).reshape(-1)
    values, (scales, floors) = np.zeros(given.size + LANES), np.empty((2, count))
    flags, offsets = np.full(count, logarithmic), np.arange(count + 1) * length
    given.setflags(write=False)  # always the same type, or numba would compile again

    def work(part: slice) -> None:
        convert(ring, given, flags[part], offsets[part.start :], values, scales[part], floors[part])

    in_pieces(work, count, length)
    return values, scales, float(floors.min())


def _pack(ring: Semiring, states: int, sources: Sequence[_Source]) -> tuple[Chain, float]:
    records = []
    rows: list[Array] = [np.zeros(0)]
    scales, codes = rows[:], rows[:]
    floor, row_count, code_count = 1.0, 0, 0
    for source in sources:
        values, own_scales, own_floor = _converted(ring, source.rows, source.logarithmic)
        coded, count = source.codes is not None, len(source.rows)
        stride, codes_at = int(count > 1 and not coded), code_count if coded else -1
        records.append(
            (source.steps.start, source.steps.stop, row_count, stride, codes_at, count - 1)
        )
        rows.append(values[:-LANES])
        scales.append(own_scales)
        floor, row_count = floor * own_floor, row_count + count
        if source.codes is not None:
            codes.append(source.codes)
            code_count += len(source.codes)
    table = np.array(records, dtype=np.int64).reshape(-1, 6)
    pooled = codes[1] if len(codes) == 2 else np.concatenate(codes)
    return Chain(
        states, table, np.concatenate([*rows, np.zeros(LANES)]), np.concatenate(scales), pooled
    ), floor
