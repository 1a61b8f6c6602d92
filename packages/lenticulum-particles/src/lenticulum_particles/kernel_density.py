"""A density for a set of samples."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core import (
    Belief,
    GaussianBelief,
    ImproperBeliefError,
    MixtureBelief,
    PointwiseBelief,
    Real,
    SampleBelief,
    combine,
    log_overlap,
)
from lenticulum_core.arrays import LOG_TWO_PI, Array, Mask, all_of, diagonal, matvec, positive_array
from lenticulum_particles.gauss_transform import log_sums
from lenticulum_particles.resampling import effective_sample_size


class KernelDensity(PointwiseBelief):
    """A Gaussian of covariance ``kernel`` on each of ``samples``."""

    event_ndims: ClassVar[Mapping[str, int]] = {"samples": 0, "kernel": 2}
    approximate = True

    def __init__(self, samples: SampleBelief, kernel: Array) -> None:
        self.samples, self.kernel, self.space = samples, kernel, samples.space

    def proper(self) -> Mask:
        return np.ones(self.batch_shape, dtype=bool)

    def collapsed(self) -> Mask:
        return self.samples.collapsed()

    def moments(self) -> tuple[Array, Array]:
        mean, cov = self.samples.moments()
        return mean, cov + self.kernel

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        centres = self.samples.draw(rng, count)
        return centres + matvec(np.linalg.cholesky(self.kernel), rng.standard_normal(centres.shape))

    def log_density(self, points: Array) -> Array:
        shape = np.broadcast_shapes(points.shape[:-1], self.batch_shape)
        owners = np.broadcast_to(
            np.arange(math.prod(self.batch_shape)).reshape(self.batch_shape), shape
        )
        points, logs, flat = (
            np.broadcast_to(points, (*shape, self.space.dimension)),
            np.empty(shape),
            self.reshape((math.prod(self.batch_shape),)),
        )
        for index in range(flat.batch_shape[0]):
            own, one = owners == index, flat.take(index)
            root, weights = np.linalg.cholesky(one.kernel), one.samples.log_weights
            sources, whiten = one.samples.points[weights > -np.inf], np.linalg.inv(root).T
            sums = log_sums(
                (sources - sources[0]) @ whiten,
                weights[weights > -np.inf],
                (points[own] - sources[0]) @ whiten,
            )
            logs[own] = sums - np.log(diagonal(root)).sum() - len(root) * LOG_TWO_PI / 2
        return logs

    def landmarks(self) -> Sequence[Array]:
        return list(np.quantile(self.samples.points[..., 0], [0, 0.25, 0.5, 0.75, 1], axis=-1))

    def _shown(self) -> Mapping[str, object]:
        return {"n": self.samples.points.shape[-2], "kernel": self.kernel}

    def as_mixture(self) -> MixtureBelief:
        """The same density, with every kernel as a component."""
        parts = GaussianBelief.from_moments(
            self.samples.points, self.kernel[..., None, :, :], self.space
        )
        return MixtureBelief.weighted(parts, self.samples.log_weights)


def kde(samples: SampleBelief | ArrayLike, bandwidth: ArrayLike | None = None) -> KernelDensity:
    """The kernel is the samples' covariance times ``bandwidth`` squared.

    By default that is "scott", n^(−1/(d + 4)) for the effective number of samples n. With
    "silverman", n·(d + 2)/4 takes the place of n.
    """
    if isinstance(bandwidth, str) and bandwidth not in ("scott", "silverman"):
        raise ValueError(f"bandwidth is {bandwidth!r}; give a number, 'scott' or 'silverman'")
    belief = samples if isinstance(samples, SampleBelief) else SampleBelief(samples)
    if not isinstance(belief.space, Real):
        raise ValueError(f"kde needs samples in a Real space, not {belief.space}")
    count, cov = np.asarray(effective_sample_size(belief)), belief.moments()[1]
    units = np.sqrt(np.where(diagonal(cov) > 0, diagonal(cov), 1.0))
    if not all_of(count > 1.01) or not all_of(
        np.linalg.eigvalsh(cov / units[..., None] / units[..., None, :])[..., 0] > 1e-12
    ):
        raise ImproperBeliefError(
            "the samples do not vary in every direction, so they have no density"
        )
    factor = _bandwidth("scott" if bandwidth is None else bandwidth, count, belief.space.dimension)
    return KernelDensity(belief, cov * np.asarray(factor**2 * count / (count - 1))[..., None, None])


def _bandwidth(given: ArrayLike, count: Array, dimension: int) -> Array:
    if not isinstance(given, str):
        return positive_array(given, "bandwidth")
    return np.asarray(count if given == "scott" else count * (dimension + 2) / 4) ** (
        -1 / (dimension + 4)
    )


@combine.register(KernelDensity, KernelDensity)
def _pool(a: KernelDensity, b: KernelDensity) -> Belief:
    return combine(a.samples, b)


@combine.register(KernelDensity, GaussianBelief)
def _times_gaussian(a: KernelDensity, b: Belief) -> Belief:
    return combine(a.as_mixture(), b)


@log_overlap.register(KernelDensity, KernelDensity)
def _overlap(a: KernelDensity, b: KernelDensity) -> Array:
    return log_overlap(a.samples, b.replace(kernel=a.kernel + b.kernel))


@log_overlap.register(KernelDensity, GaussianBelief)
def _gaussian_overlap(a: KernelDensity, b: Belief) -> Array:
    return log_overlap(a.as_mixture(), b)
