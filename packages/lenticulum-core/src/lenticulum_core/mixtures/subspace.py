"""The few combinations of their channels that the options of a choice depend on."""

from __future__ import annotations

from functools import reduce

import numpy as np

from lenticulum_core.arrays import Array, Mask, all_of, any_of, matvec
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.sites.quadratic import Quadratic
from lenticulum_core.spaces import Real


def mapped(belief: Belief, matrix: Array) -> Belief:
    """The Gaussian belief about matrix · z."""
    space = Real(matrix.shape[-2])
    if not all_of(belief.proper()):
        assert isinstance(belief, GaussianBelief)
        return GaussianBelief.from_site(belief.unscaled_site().image(matrix), space)
    mean, cov = belief.moments()
    return GaussianBelief.from_moments(matvec(matrix, mean), matrix @ cov @ matrix.mT, space)


def in_basis(site: GaussianSite, basis: Array, inverse: Array) -> GaussianSite:
    """A site that depends on z only through u = basis · z, as a function of u."""
    quadratic = site.quadratic
    if quadratic is not None:
        quadratic = Quadratic(
            matvec(basis, quadratic.origin),
            quadratic.level,
            matvec(inverse.mT, quadratic.gradient),
            inverse.mT @ quadratic.precision @ inverse,
        )
    return site.replace(rows=site.rows @ inverse, quadratic=quadratic)


def split_shared(branches: list[GaussianSite]) -> tuple[GaussianSite | None, list[GaussianSite]]:
    """The exact rows that all the branches have in the same places, and the branches without."""
    first = branches[0]
    if any(site.variances.shape[-1] != first.variances.shape[-1] for site in branches):
        return None, branches
    shared = np.ones(first.variances.shape[-1], dtype=bool)
    for site in branches:
        same = np.isclose(site.rows, first.rows, 1e-10, 0).all(axis=-1) & np.isclose(
            site.targets, first.targets, 1e-10, 0
        )
        same = same & (site.variances == 0)
        shared &= same.all(axis=tuple(range(same.ndim - 1)))
    if not any_of(shared):
        return None, branches

    def rows_of(site: GaussianSite, kept: Mask) -> tuple[Array, Array, Array]:
        return site.rows[..., kept, :], site.targets[..., kept], site.variances[..., kept]

    rest = [GaussianSite(*rows_of(s, ~shared), s.quadratic, s.log_scale) for s in branches]
    return GaussianSite(*rows_of(first, shared)), rest


def row_basis(branches: list[GaussianSite]) -> Array:
    """As few of the branches' own rows as span them all, so that u keeps the user's units."""
    from scipy.linalg import qr

    rows = reduce(lambda a, b: a.multiply(b), branches).rows
    sample = rows.reshape(-1, *rows.shape[-2:])
    everything = np.eye(rows.shape[-1])
    if not sample.size:
        return everything
    unit = sample[0] / np.maximum(np.linalg.norm(sample[0], axis=-1, keepdims=True), 1e-300)
    _, triangle, order = qr(unit.T, mode="economic", pivoting=True)
    basis: Array = rows[
        ..., np.sort(order[: max(np.count_nonzero(np.abs(np.diag(triangle)) > 1e-9), 1)]), :
    ]
    # In a batch, the rows that serve the first element must serve all.
    left = rows - rows @ np.linalg.pinv(basis) @ basis
    spans = all_of(np.abs(left) <= 1e-9 * np.abs(rows).max(axis=-1, keepdims=True))
    independent = all_of(np.linalg.matrix_rank(basis) == basis.shape[-2])
    return basis if spans and independent and basis.shape[-2] < len(everything) else everything
