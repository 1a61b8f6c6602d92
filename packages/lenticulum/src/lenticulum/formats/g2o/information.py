"""Information matrices: as triangles, checked and repaired."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from lenticulum.formats.g2o.records import Records
from lenticulum.formats.text import Source
from lenticulum_core.arrays import Array, Mask, diagonal, outer

_ROUNDING = 1e-10  # of an eigenvalue, once the diagonal is scaled to 1
_LAST_BITS = 2.0**-48  # less than what elimination takes for rounding, so the rank stays


def information_of(edges: Records) -> Array:
    """The symmetric matrices (edges, size, size)."""
    space = edges.tag.space
    rows, columns = np.triu_indices(space.dimension)
    places = np.empty((space.dimension,) * 2, dtype=int)
    places[rows, columns] = places[columns, rows] = space.width + np.arange(len(rows))
    return edges.numbers.take(places, axis=1)


def edge_numbers(measured: Array, information: Array) -> Array:
    """What follows the ids on the edges' lines."""
    return np.hstack([measured, information[:, *np.triu_indices(information.shape[-1])]])


def semidefinite(source: Source, edges: list[Records], *, repair: bool) -> list[Records]:
    """The edges, once each information matrix is positive semidefinite."""
    faults = [_indefinite(information_of(own)) for own in edges]
    lines = [line for own, bad in zip(edges, faults, strict=True) for line in own.lines[bad]]
    if lines and not repair:
        raise source.line_error(
            min(lines),
            f"the information matrix is not positive semidefinite ({len(lines):,} in all). "
            "repair=True replaces each by the nearest that is",
        )
    return [_repaired(own, bad) if lines else own for own, bad in zip(edges, faults, strict=True)]


def _indefinite(matrices: Array) -> Mask:
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(matrices)
        return np.zeros(len(matrices), dtype=bool)
    # Scaled, the verdict does not depend on the units of lengths and angles.
    roots = np.sqrt(np.abs(diagonal(matrices)))
    scale = outer(roots, roots)
    excessive = np.abs(matrices) > 2 * scale
    scaled = matrices / np.where(excessive | (scale == 0), np.inf, scale)
    return np.asarray(excessive.any(axis=(1, 2)) | (np.linalg.eigvalsh(scaled)[:, 0] < -_ROUNDING))


def _repaired(edges: Records, bad: Mask) -> Records:
    numbers = edges.numbers.copy()
    numbers[bad] = edge_numbers(edges.values[bad], nearest_semidefinite(information_of(edges)[bad]))
    return edges._replace(numbers=numbers)


def nearest_semidefinite(matrices: Array, change: Array | None = None) -> Array:
    """M with its negative eigenvalues set to 0, or changeᵀ · that · change.

    It is formed from a root and its diagonal is rounded up, so that a singular result does not
    come out indefinite. GTSAM would factorise such a matrix wrongly, and say nothing.
    """
    values, vectors = np.linalg.eigh(matrices)
    roots = vectors * np.sqrt(np.maximum(values, 0))[:, None, :]
    roots = roots if change is None else change.mT @ roots
    return np.asarray(roots @ roots.mT * (1 + _LAST_BITS * np.eye(matrices.shape[-1])))
