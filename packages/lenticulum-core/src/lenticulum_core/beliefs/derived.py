"""Densities made from other beliefs, for results that no closed family holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from lenticulum_core.arrays import Array, Mask, all_of, any_of, log_sum_exp, matvec
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.mixture import MixtureBelief, normalised_logs
from lenticulum_core.beliefs.pointwise import PointwiseBelief, landmarks_of
from lenticulum_core.beliefs.sample import SampleBelief
from lenticulum_core.errors import NoRuleError
from lenticulum_core.products import log_overlap
from lenticulum_core.spaces import Real, Space

_STEP = 1e-3  # of the power, where the entropy is found as a slope


class LinearImage(PointwiseBelief):
    """matrix · x + shift, where x has the belief ``base`` and ``shift`` is independent of it.

    Moments and draws are exact. So is the density, where the shift is known and the matrix
    invertible. For scalars it is otherwise a convolution, by quadrature.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"base": 0, "matrix": 2, "shift": 0}

    def __init__(self, base: Belief, matrix: Array, shift: Belief) -> None:
        self.base, self.matrix, self.shift, self.space = base, matrix, shift, shift.space

    @classmethod
    def of(cls, base: Belief, matrix: Array, offset: Array, space: Space) -> LinearImage:
        """matrix · x + offset, for a known offset."""
        cov = np.zeros((space.dimension,) * 2)
        return cls(base, matrix, GaussianBelief.from_moments(offset, cov, space))

    def proper(self) -> Mask:
        return np.broadcast_to(self.base.proper(), self.batch_shape)

    def moments(self) -> tuple[Array, Array]:
        (mean, cov), (offset, noise) = self.base.moments(), self.shift.moments()
        return matvec(self.matrix, mean) + offset, self.matrix @ cov @ self.matrix.mT + noise

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        x, shift = (
            part.broadcast_to(self.batch_shape).draw(rng, count) for part in (self.base, self.shift)
        )
        return matvec(self.matrix, x) + shift

    def landmarks(self) -> Sequence[Array]:
        if self.base.space.dimension > 1:
            return ()
        shifts = landmarks_of(self.shift)
        return [self.matrix[..., 0, 0] * x + s for x in landmarks_of(self.base) for s in shifts]

    def log_density(self, points: Array) -> Array:
        if not self._has_density():
            raise NoRuleError(
                f"the density of {self!r} is an integral that is not taken here. "
                "Use project() on it, or SampleBelief(belief.sample(rng, n))."
            )
        inverse, stretch = np.linalg.inv(self.matrix), np.linalg.slogdet(self.matrix)[1]
        if not self._convolved():
            x = matvec(inverse, points - self.shift.moments()[0])
            return np.asarray(self.base.log_density(x) - stretch)
        needed = linear_image(self.shift, -inverse, matvec(inverse, points), self.base.space)
        return np.asarray(log_overlap(self.base, needed) - stretch)

    def _convolved(self) -> bool:
        return not isinstance(self.shift, GaussianBelief) or any_of(self.shift.moments()[1])

    def _has_density(self) -> bool:
        height, width = self.matrix.shape[-2:]
        if height != width or not all_of(np.linalg.matrix_rank(self.matrix) == width):
            return False
        if self._convolved():  # each further convolution would cost hundreds of times more
            return width == 1 and not (
                _holds_convolution(self.base) or _holds_convolution(self.shift)
            )
        free = width == 1 or isinstance(self.base.space, Real)  # not so on a simplex
        return free and self.base.space.base_measure.startswith("Lebesgue")


def _holds_convolution(belief: Belief) -> bool:
    if isinstance(belief, LinearImage) and belief._convolved():
        return True
    parts = (getattr(belief, name) for name in belief.event_ndims)
    return any(_holds_convolution(part) for part in parts if isinstance(part, Belief))


def linear_image(belief: Belief, matrix: Array, offset: Array, space: Space) -> Belief:
    """matrix · x + offset, which stays Gaussian if x is."""
    image = LinearImage.of(belief, matrix, offset, space)
    gaussian = isinstance(belief, GaussianBelief)
    return GaussianBelief.from_moments(*image.moments(), space) if gaussian else image


class Blend(PointwiseBelief):
    """A mixture of distributions whose types differ, so that they make no batch of components."""

    def __init__(self, parts: Sequence[Belief], logs: Array, space: Space) -> None:
        self.count, self.log_weights, self.space = len(parts), normalised_logs(logs), space
        self.__dict__.update({f"part{index}": part for index, part in enumerate(parts)})

    @property
    def event_ndims(self) -> Mapping[str, int]:  # type: ignore[override]
        return {"log_weights": 1} | {f"part{index}": 0 for index in range(self.count)}

    @property
    def parts(self) -> list[Belief]:
        """The beliefs that were mixed."""
        return [getattr(self, f"part{index}") for index in range(self.count)]

    @property
    def weights(self) -> Array:
        """(..., k), summing to 1."""
        return np.exp(self.log_weights)

    def proper(self) -> Mask:
        return np.ones(self.batch_shape, dtype=bool)

    def log_density(self, points: Array) -> Array:
        logs = _stacked([part.log_density(points) for part in self.parts], -1)
        return log_sum_exp(logs + self.log_weights)

    def moments(self) -> tuple[Array, Array]:
        means, covs = zip(*(part.moments() for part in self.parts), strict=True)
        return self.space.pooled(self.weights, _stacked(means, -2), _stacked(covs, -3))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        draws = [part.broadcast_to(self.batch_shape).draw(rng, count) for part in self.parts]
        picker = SampleBelief(np.arange(self.count), self.weights).broadcast_to(self.batch_shape)
        chosen = picker.draw(rng, count).astype(int)
        return np.take_along_axis(np.stack(draws), chosen[None], axis=0)[0]  # type: ignore[no-any-return]

    def landmarks(self) -> Sequence[Array]:
        return [mark for part in self.parts for mark in landmarks_of(part)]

    def _shown(self) -> Mapping[str, object]:
        return {"weights": self.weights}


def _stacked(arrays: Sequence[Array], axis: int) -> Array:
    return np.stack(np.broadcast_arrays(*arrays), axis=axis)


class Tempered(PointwiseBelief):
    """A scalar density to a power: normalised by quadrature, or a likelihood for a power <= 0."""

    event_ndims: ClassVar[Mapping[str, int]] = {"base": 0}

    def __init__(self, base: Belief, exponent: float) -> None:
        self.base, self.exponent, self.space = base, exponent, base.space

    def proper(self) -> Mask:
        return self.base.proper() & (self.exponent > 0)

    def log_density(self, points: Array) -> Array:
        logs = self._unscaled(points)
        return logs - self._integrals[0] if all_of(self.proper()) else logs

    def landmarks(self) -> Sequence[Array]:
        return landmarks_of(self.base)

    def _unscaled(self, points: Array) -> Array:
        logs = self.base.log_density(points)
        return np.where(logs > -np.inf, self.exponent * np.nan_to_num(logs, neginf=0.0), -np.inf)


def has_scalar_density(belief: Belief) -> bool:
    """Whether it is a mixture or another density that quadrature can integrate."""
    if isinstance(belief, MixtureBelief):
        parts = belief.components
        soft = isinstance(parts, GaussianBelief) and all_of(parts.site().variances > 0)
        return Real().suits(belief.space) and (soft or has_scalar_density(parts))
    return isinstance(belief, PointwiseBelief) and Real().suits(belief.space)


def entropy_by_quadrature(belief: Belief) -> Array:
    """The slope of −log ∫ p ** α at α = 1, by central differences of the fourth order."""
    masses = {k: Tempered(belief, 1 + k * _STEP)._integrals[0] for k in (-2, -1, 1, 2)}
    return np.asarray(8 * (masses[-1] - masses[1]) - (masses[-2] - masses[2])) / (12 * _STEP)
