"""The image of a belief under an invertible function, with its density."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from lenticulum_core import (
    Belief,
    ConvergenceError,
    GaussianBelief,
    NoRuleError,
    PointwiseBelief,
    Real,
    differentiate,
)
from lenticulum_core.arrays import Array, Mask, all_of, finite_array, matvec


@dataclass(frozen=True)
class Bijection:
    """A vectorised function and its inverse, for ``pushforward``.

    ``log_jacobian(y)`` is log |d inverse / dy|: elementwise, or for the whole vector. By default it
    is found by differences. Outside the function's range, ``inverse`` should give NaN.
    """

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    log_jacobian: Callable[[Any], Any] | None = None

    def __call__(self, x: Any) -> Any:
        return self.forward(x)

    def push(self, belief: Belief) -> Belief:
        """Points and samples just move; anything with a density keeps one."""
        try:
            return belief.transform(self.forward)
        except NoRuleError:
            if belief.space.base_measure.startswith("Lebesgue") and (
                isinstance(belief.space, Real) or belief.space.dimension == 1
            ):
                return Transformed(belief, self)
            raise


class Affine(Bijection):
    """x ↦ scale · x + shift, for a number or an invertible matrix. A Gaussian stays Gaussian."""

    def __init__(self, scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> None:
        matrix, offset = finite_array(scale, "scale"), finite_array(shift, "shift")
        if matrix.ndim not in (0, 2) or not np.linalg.det(np.atleast_2d(matrix)):
            raise ValueError("scale must be a number other than 0, or an invertible matrix")
        inverse = np.linalg.inv(matrix) if matrix.ndim else 1 / matrix
        undo = _affine(inverse, 0.0, -offset * np.ones(matrix.shape[:1]))
        square = np.atleast_2d(matrix)
        slope = partial(np.full_like, fill_value=-np.linalg.slogdet(square)[1] / len(square))
        super().__init__(partial(_affine, matrix, offset), partial(_affine, inverse, undo), slope)

    def push(self, belief: Belief) -> Belief:
        if not (isinstance(belief, GaussianBelief) and all_of(belief.proper())):
            return super().push(belief)
        (mean, cov), matrix = belief.moments(), self.forward.args[0]  # type: ignore[attr-defined]
        matrix = matrix if matrix.ndim else matrix * np.eye(mean.shape[-1])
        return belief.from_moments(self.forward(mean), matrix @ cov @ matrix.T, belief.space)


def _affine(matrix: Array, offset: Any, x: Any) -> Any:
    return (matvec(matrix, x) if matrix.ndim else matrix * x) + offset


def _log_slope_of_log(y: Array) -> Array:
    return -np.log(y)


def _log_slope_of_logit(y: Array) -> Array:
    return -np.log(y) - np.log1p(-y)


def _log_slope_of_expit(y: Array) -> Array:
    return np.asarray(special.log_expit(y) + special.log_expit(-y))


exp = Bijection(np.exp, np.log, _log_slope_of_log)
log = Bijection(np.log, np.exp, np.positive)
logit = Bijection(special.logit, special.expit, _log_slope_of_expit)
expit = Bijection(special.expit, special.logit, _log_slope_of_logit)


class Transformed(PointwiseBelief):
    """The belief about bijection(x), as a density on ``Real``."""

    event_ndims: ClassVar[Mapping[str, int]] = {"base": 0}

    def __init__(self, base: Belief, bijection: Bijection) -> None:
        self.base, self.bijection, self.space = base, bijection, Real(*base.space.event_shape)

    def proper(self) -> Mask:
        return self.base.proper()

    def log_density(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            x = self._apply(self.bijection.inverse, points)
            if self.bijection.log_jacobian is None:
                slopes = differentiate(
                    partial(self._apply, self.bijection.inverse), points, 0.1 * np.abs(points)
                )
                stretch = np.linalg.slogdet(slopes)[1]
            else:
                stretch = np.reshape(
                    self.bijection.log_jacobian(self.space.unpack(points)), (*points.shape[:-1], -1)
                ).sum(axis=-1)
            inside = np.asarray(np.isfinite(x).all(axis=-1))
            logs = self.base.log_density(np.where(inside[..., None], x, 0.5)) + stretch
        return np.where(inside & (logs < np.inf), logs, -np.inf)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        with np.errstate(all="ignore"):
            images = self._apply(self.bijection.forward, self.base.draw(rng, count))
        if np.isnan(images).any():
            raise ValueError(f"the function is undefined at some values of {self.base!r}")
        return images

    def moments(self) -> tuple[Array, Array]:
        if self.space.dimension == 1 and not all_of(np.abs(self._integrals[0]) < 1e-6):
            raise ConvergenceError(
                f"part of {self.base!r} lies where the function is undefined, "
                "or too near an edge for floats to follow it"
            )
        return super().moments()

    def landmarks(self) -> Sequence[Array]:
        draws = np.sort(self.draw(np.random.default_rng(0), 200)[..., 0], axis=0)
        marks = draws[[0, 20, 100, -21, -1]]
        return list(np.where(np.isfinite(marks), marks, marks[2]))

    def _apply(self, function: Callable[[Any], Any], points: Array) -> Array:
        return np.reshape(function(self.space.unpack(points)), points.shape)
