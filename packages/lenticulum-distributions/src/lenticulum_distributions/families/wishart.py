"""The Wishart family, on precision matrices."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammaln

from lenticulum_core.arrays import Array, Mask, Shape, all_of, diagonal, finite_array
from lenticulum_core.sites.noise import checked_symmetric
from lenticulum_distributions.families.exponential import ExponentialBelief, Support


class Wishart(ExponentialBelief):
    """The sum of ``dof`` outer products of N(0, scale), whose mean is dof · scale."""

    parameter_names = ("dof",)
    space: PositiveDefinite

    def __init__(self, *, dof: ArrayLike, scale: ArrayLike) -> None:
        matrix, freedom = checked_symmetric(scale, "scale"), finite_array(dof, "dof")
        self.space = PositiveDefinite(matrix.shape[-1])
        if not all_of(_definite(matrix)) or not all_of(freedom > self.space.size - 1):
            raise ValueError(
                f"scale must be positive definite, and dof above {self.space.size - 1}"
            )
        self.natural = self.space.natural_for(freedom, np.linalg.inv(matrix))

    @property
    def dof(self) -> Array:
        """(*batch)."""
        return self._parameter(self.space.parameters(self.natural)[0])  # type: ignore[no-any-return]

    @property
    def scale(self) -> Array:
        """(*batch, d, d)."""
        return np.linalg.inv(self.space.parameters(self.natural)[1])

    def _shown(self) -> Mapping[str, object]:
        shown = super()._shown()
        return {**shown, "scale": self.scale} if shown and all_of(self.proper()) else shown

    def family_moments(self) -> tuple[Array, Array]:
        scale, dof, size = self.scale, np.asarray(self.dof)[..., None], self.space.dimension
        pairs = np.einsum("...ik,...jl->...ijkl", scale, scale)
        cov = (pairs + pairs.mT).reshape(*self.batch_shape, size, size)
        return dof * self.space.pack(scale), dof[..., None] * cov

    def family_draws(self, rng: np.random.Generator, shape: Shape) -> Array:
        """By Bartlett's decomposition."""
        size = self.space.size
        squares = rng.chisquare(np.asarray(self.dof)[..., None] - np.arange(size), (*shape, size))
        lower = np.tril(rng.standard_normal((*shape, size, size)), -1) + np.sqrt(squares)[
            ..., None
        ] * np.eye(size)
        root = np.linalg.cholesky(self.scale) @ lower
        return self.space.pack(root @ root.mT)

    @classmethod
    def matching(cls, mean: Array, var: Array, space: Support) -> Array:
        assert isinstance(space, PositiveDefinite)
        mean, var = space.unpack(mean), space.unpack(var)
        dof = np.maximum((2 * diagonal(mean) ** 2 / diagonal(var)).mean(axis=-1), space.size)
        return space.natural_for(dof, np.linalg.inv(mean) * np.asarray(dof)[..., None, None])

    @classmethod
    def space_for(cls, dimension: int) -> Support:
        return PositiveDefinite(math.isqrt(dimension))


class PositiveDefinite(Support):
    """Symmetric matrices with positive eigenvalues. The statistics are log det X and X."""

    family = Wishart
    base_measure = "Lebesgue on the upper triangle"

    def __init__(self, size: int) -> None:
        if operator.index(size) < 1:
            raise ValueError(f"PositiveDefinite({size}): the size must be at least 1")
        self.size = size
        super().__init__((size, size), 1 + size**2)

    def natural_for(self, dof: Array, rate: Array) -> Array:
        """From the degrees of freedom and the inverse of the scale."""
        batch = np.broadcast_shapes(np.shape(dof), rate.shape[:-2])
        first = np.broadcast_to((dof - self.size - 1) / 2, batch)[..., None]
        return np.concatenate(
            [first, np.broadcast_to(-self.pack(rate) / 2, (*batch, self.dimension))], axis=-1
        )

    def parameters(self, natural: Array) -> tuple[Array, Array]:
        """The inverse of :meth:`natural_for`."""
        half = self.unpack(natural[..., 1:])
        return 2 * natural[..., 0] + self.size + 1, -(half + half.mT)

    def contains(self, points: Array) -> Mask:
        matrix = self.unpack(points)
        symmetric = np.abs(matrix - matrix.mT).max(axis=(-1, -2)) <= 1e-8 * np.abs(points).max(
            axis=-1
        )
        return np.asarray(symmetric & _definite(matrix))

    def statistics(self, points: Array) -> Array:
        return np.concatenate(
            [np.asarray(np.linalg.slogdet(self.unpack(points))[1])[..., None], points], axis=-1
        )

    def integrable(self, natural: Array) -> Mask:
        dof, rate = self.parameters(natural)
        return np.asarray((dof > self.size - 1) & _definite(rate))

    def log_mass(self, natural: Array) -> Array:
        dof, rate = self.parameters(natural)
        gammas = gammaln((dof[..., None] - np.arange(self.size)) / 2).sum(axis=-1)
        return np.asarray(
            gammas
            + self.size * (self.size - 1) / 4 * np.log(np.pi)
            - dof / 2 * np.linalg.slogdet(rate / 2)[1]
        )

    def expected(self, natural: Array) -> Array:
        dof, rate = self.parameters(natural)
        log_det = (
            digamma((dof[..., None] - np.arange(self.size)) / 2).sum(axis=-1)
            - np.linalg.slogdet(rate / 2)[1]
        )
        return np.concatenate(
            [log_det[..., None], dof[..., None] * self.pack(np.linalg.inv(rate))], axis=-1
        )


def _definite(matrix: Array) -> Mask:
    return np.asarray(np.linalg.eigvalsh(matrix)[..., 0] > 0)
