"""The factor graph of a series: components' blocks side by side, over the spans between rows."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum.models.state_space.components import MOST_STATES, Block, Component
from lenticulum_core import Belief, GaussianBelief, GaussianSite, Prior, Real
from lenticulum_core.arrays import Array, all_of, diagonal, join
from mycelium import FactorGraph


class Readings(NamedTuple):
    """A series as numbers. Leading axes are further series."""

    values: Array  # (..., rows, readings)
    spans: Array | None  # (rows − 1,), in steps; None if each is one step
    inputs: Array | None  # (..., rows, inputs)


class Chain(NamedTuple):
    """A graph with the variables "state" and "reading", and each component's columns."""

    graph: FactorGraph
    loading: Array
    columns: dict[str, slice]


def build(components: Sequence[Component], noise: Any, readings: Readings) -> Chain:
    """``noise`` is a variance, a vector of them or a covariance."""
    *shape, height = readings.values.shape
    blocks = [_block(component, readings) for component in components]
    stops = np.cumsum([block.transition.shape[-1] for block in blocks]).tolist()
    columns = [slice(*ends) for ends in zip([0, *stops], stops, strict=False)]
    if stops[-1] > MOST_STATES:
        raise ValueError(f"the state has {stops[-1]:,} entries; the limit is {MOST_STATES:,}")

    def batched(array: Array, event_ndim: int) -> Array:
        missing = len(shape) + event_ndim - array.ndim
        return array if array.ndim == event_ndim else array[(None,) * missing]

    graph = FactorGraph()
    state = graph.variable("state", Real(stops[-1]), shape)
    reading = graph.variable("reading", Real(height) if height > 1 else Real(), shape)
    every = (slice(None),) * (len(shape) - 1)
    first, before, after = (
        state[(*every, part) if every else part] for part in (0, slice(-1), slice(1, None))
    )
    if any(block.start is not None for block in blocks):
        graph.add(Prior(_start(blocks, columns)), first)
    cov = batched(_diagonally([block.cov for block in blocks], columns), 2)
    independent = np.count_nonzero(cov) == np.count_nonzero(diagonal(cov))
    step = LinearGaussian(
        batched(_diagonally([block.transition for block in blocks], columns), 2),
        offset=batched(join([_drive(block) for block in blocks], 1), 1),
        **({"var": diagonal(cov)} if independent else {"cov": cov}),
    )
    graph.add(step, before, after)
    loading = join([block.loading for block in blocks], 2)
    noise = np.asarray(noise)
    if noise.ndim == 1 and height == 1:
        noise = batched(noise.reshape(-1, 1), 1) if len(noise) > 1 else noise
    square = noise.ndim > 1 and noise.shape[-2:] == (height, height)
    spread = {"cov": batched(noise, 2)} if square else {"var": noise}
    graph.add(LinearGaussian(batched(loading, 2), **spread), state, reading)
    graph.observe(reading, readings.values)
    return Chain(graph, loading, {c.name: own for c, own in zip(components, columns, strict=True)})


def _block(component: Component, readings: Readings) -> Block:
    """With an entry for each step in whatever varies."""
    *_, rows, height = readings.values.shape
    block = component.block(readings.inputs if component.takes_inputs else None)
    if block.loading.shape[-2] != height:
        raise ValueError(
            f"{component.name} gives {block.loading.shape[-2]} readings at a time, not {height}"
        )
    for name in ("transition", "cov", "loading"):
        matrix, counts = getattr(block, name), (rows - (name != "loading"), rows)
        if matrix.ndim > 2 and matrix.shape[-3] not in counts:
            raise ValueError(f"{name} is given for {matrix.shape[-3]} times, but there are {rows}")
    transition, cov = (m[..., : rows - 1, :, :] if m.ndim > 2 else m for m in block[:2])
    if readings.spans is not None and transition.ndim == cov.ndim == 2:
        if all_of(readings.spans == np.round(readings.spans)):
            transition, cov = _repeated(transition, cov, readings.spans)
        else:
            transition, cov = component.flow(readings.spans, len(cov))
    return block._replace(transition=transition, cov=cov)


def _repeated(transition: Array, cov: Array, spans: Array) -> tuple[Array, Array]:
    """The transition and covariance of that many steps, by doubling."""
    counts, which = np.unique(spans.astype(np.int64), return_inverse=True)
    total = np.tile(np.eye(len(cov)), (len(counts), 1, 1))
    spread = np.zeros(total.shape)
    for bit in range(int(counts.max(initial=0)).bit_length()):
        odd = counts >> bit & 1 == 1
        total[odd], spread[odd] = (
            transition @ total[odd],
            transition @ spread[odd] @ transition.T + cov,
        )
        transition, cov = transition @ transition, transition @ cov @ transition.T + cov
    return total[which], spread[which]


def _diagonally(matrices: list[Array], columns: list[slice]) -> Array:
    batch = max((matrix.shape[:-2] for matrix in matrices), key=len)
    whole = np.zeros((*batch, columns[-1].stop, columns[-1].stop))
    for matrix, own in zip(matrices, columns, strict=True):
        whole[..., own, own] = matrix
    return whole


def _drive(block: Block) -> Array:
    return np.zeros(block.transition.shape[-1]) if block.drive is None else block.drive[..., 1:, :]


def _start(blocks: list[Block], columns: list[slice]) -> Belief:
    """Flat in the components that have no start of their own."""
    size, sites = columns[-1].stop, []
    for block, own in zip(blocks, columns, strict=True):
        if block.start is not None:
            site = block.start.on(Real(own.stop - own.start)).site()
            if not isinstance(site, GaussianSite):
                raise TypeError(f"start must be a Gaussian or a point, not {block.start!r}")
            if len(blocks) == 1:
                return block.start
            sites.append(site.place(np.arange(size)[own], size))
    return GaussianBelief.from_site(reduce(GaussianSite.multiply, sites), Real(size))
