"""Free directions, exactly known coordinates and repeated constraints.

The kernels decide rank from what cancels in a single step. These checks settle, against the sites
themselves, the cases in which rounding built up over many steps. None depends on units.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lenticulum.gaussian.conditionals import Conditionals
from lenticulum.gaussian.factorization import Factorization
from lenticulum_core import ContradictionError, GaussianSite, Space
from lenticulum_core.arrays import ROUNDING, Array, Integers, Mask, all_of, matvec
from mycelium.graphs.model import Group
from mycelium.graphs.variables import as_index

_PROBE_ROUNDING = 1e-10  # a random direction never cancels this far by chance
_NULL_RESIDUAL = 1e-11
_SUSPECT_PIVOT = 1e16
_PROBES = 16


def free_directions(factors: Conditionals, free: Integers, count: int) -> Array:
    """(coordinates, count): random directions, from the pivots ``free``, that change no site."""
    values = np.zeros((factors.unknowns.coordinate_count, count))
    values[free] = np.random.default_rng(0).standard_normal((len(free), count))
    return factors.substitute(values, _PROBE_ROUNDING)


def all_anchored(factors: Factorization) -> bool:
    """Whether the sites generate every unknown in turn, which proves that no direction is free.

    It spares a stiff chain with a prior the search for spurious pivots, which costs many solves.
    """
    unknowns = factors.unknowns
    held = {space: unknowns.sizes[span.nodes] == 0 for space, span in unknowns.spans.items()}
    pairs = zip(factors.problem.groups, factors.problem.live_channels, factors.sites, strict=True)
    # Priors go first. The rest must come in the order of cause and effect, as models are written.
    for group, live, site in sorted(pairs, key=lambda pair: len(pair[0].ids) > 1):
        if len(group.ids) - 1 in live and _fixes_output(group, site) and _follows(group, held):
            held[group.spaces[-1]][as_index(group.ids[-1])] = True
    return all(map(all_of, held.values()))


def _fixes_output(group: Group, site: GaussianSite) -> bool:
    """Whether the last channel's block of the rows is a triangle with ones on its diagonal."""
    size = group.spaces[-1].dimension
    if site.rows.shape[-2] != size or not all_of(site.variances < np.inf):
        return False
    block, corners = site.rows[..., -size:], np.tril_indices(size, -1)

    def holds(rows: Iterable[int], columns: Iterable[int], value: float) -> bool:
        return all(all_of(block[..., i, j] == value) for i, j in zip(rows, columns, strict=True))

    triangular = holds(*corners, 0) or holds(*corners[::-1], 0)
    return triangular and holds(range(size), range(size), 1)


def _follows(group: Group, held: Mapping[Space, Mask]) -> bool:
    """Whether each input is held already, or is the output just before it along a chain."""
    outputs = group.ids[-1]
    for space, ids in zip(group.spaces[:-1], group.ids, strict=False):
        ranges = isinstance(ids, range) and isinstance(outputs, range)
        chained = ranges and space == group.spaces[-1] and ids[1:] == outputs[:-1]
        if not all_of(held[space][as_index(ids[:1] if chained else ids)]):
            return False
    return True


def spurious_pivots(factors: Factorization) -> Integers:
    """Coordinates that are really free, though rounding left them a tiny precision.

    A pivot far weaker than its own column is a suspect. It is convicted if the direction that
    it stands for makes every row of every site vanish to rounding.
    """
    problem, unknowns = factors.problem, factors.unknowns
    sites = list(problem.without_gaps(factors.sites))
    everything = np.arange(unknowns.coordinate_count, dtype=float)
    strength = np.zeros(unknowns.coordinate_count)
    for group, site in sites:
        weights = 1 / np.where(site.variances > 0, site.variances, 1.0)
        columns = unknowns.gather(group, everything).astype(int)
        np.add.at(strength, columns, matvec(site.rows.mT**2, weights))
    variances = factors.conditional_variances()
    weakness = np.where(variances < np.inf, variances, 0.0) * strength
    suspects = np.flatnonzero(weakness > _SUSPECT_PIVOT)
    suspects = suspects[np.argsort(-weakness[suspects])]
    probe_of = np.arange(len(suspects)) * _PROBES // max(len(suspects), 1)
    values = np.zeros((unknowns.coordinate_count, _PROBES))
    values[suspects, probe_of] = 1 + np.random.default_rng(0).random(len(suspects))
    directions = factors.substitute(values, _PROBE_ROUNDING)
    null = np.ones(_PROBES, dtype=bool)
    for group, site in sites:
        moves = unknowns.gather(group, directions)
        rows = site.rows * (site.variances < np.inf)[..., None]
        for matrix in (rows, *([site.quadratic.precision] if site.quadratic else [])):
            bound = _NULL_RESIDUAL * (np.abs(matrix) @ np.abs(moves))
            null &= (np.abs(matrix @ moves) <= bound).all(axis=(0, 1))
    return suspects[null[probe_of]]


def pins(factors: Factorization, coordinates: Integers) -> list[tuple[Group, GaussianSite]]:
    """Hard rows that hold some coordinates at zero."""
    values = np.full(factors.unknowns.coordinate_count, np.nan)
    values[coordinates] = 0.0
    found = []
    for space in factors.unknowns.spans:
        own = factors.unknowns.of(space, values)
        elements = np.flatnonzero((own == 0).any(axis=1))
        if len(elements):
            found.append((Group((space,), (elements,)), GaussianSite.point(own[elements])))
    return found


def fixed_coordinates(factors: Factorization) -> Mask:
    """The coordinates that the hard rows determine by themselves."""
    sites = [
        GaussianSite(site.rows, site.targets, np.where(site.variances == 0, 0.0, np.inf))
        for site in factors.sites
    ]
    hard = Factorization(factors.analysis, sites)
    free = np.flatnonzero(hard.conditional_variances() == np.inf)
    return np.asarray(free_directions(hard, free, 1)[:, 0] == 0)


def require_consistent(factors: Factorization, means: Array) -> None:
    """Raise unless the repeated hard rows were left with no more than rounding.

    A leftover is a linear combination of targets. Eliminating again with random targets, each as
    large as the terms of its row, shows how large the things were that cancelled in it.
    """
    if not factors.leftovers.any():
        return
    unknowns = factors.unknowns
    values = np.where(unknowns.unknown, means, unknowns.data)
    groups = list(factors.problem.without_gaps(factors.sites))
    points = [np.nan_to_num(unknowns.gather(group, values)) for group, _ in groups]
    sites = [site for _, site in groups]
    sizes = [
        np.abs(site.targets) + matvec(np.abs(site.rows), np.abs(point))
        for site, point in zip(sites, points, strict=True)
    ]
    rng, cancelled = np.random.default_rng(0), np.zeros(len(factors.leftovers))
    for _ in range(4):
        noisy = [
            GaussianSite(site.rows, size * rng.standard_normal(size.shape), site.variances)
            for site, size in zip(sites, sizes, strict=True)
        ]
        leftovers = Factorization(factors.analysis, noisy, np.zeros(len(values))).leftovers
        cancelled = np.maximum(cancelled, np.abs(leftovers))
    if (np.abs(factors.leftovers) > ROUNDING * cancelled).any():
        raise _contradiction(factors, sites, points, sizes)


def _contradiction(
    factors: Factorization,
    sites: Sequence[GaussianSite],
    points: Sequence[Array],
    sizes: Sequence[Array],
) -> ContradictionError:
    """Blame the hard row that is furthest from holding where the others do."""
    worst = []
    for index, (site, point, size) in enumerate(zip(sites, points, sizes, strict=True)):
        misses = np.abs(site.targets - matvec(site.rows, point)) * (site.variances == 0)
        if misses.size:
            shares = misses / np.where(size > 0, size, 1.0)
            position, row = np.unravel_index(shares.argmax(), shares.shape)
            worst.append((shares[position, row], misses[position, row], index, int(position)))
    _, miss, index, member = max(worst)
    return ContradictionError(
        f"{factors.problem.describe(index, member)} misses by {miss:.3g} what the data and the "
        "other exact constraints require. Correct one of them, or give it a variance."
    )
