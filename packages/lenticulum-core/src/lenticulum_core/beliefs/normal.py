"""Gaussian beliefs as users write them: from a mean and a spread, checked."""

from __future__ import annotations

import math
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import finite_array, frozen, identity
from lenticulum_core.batching import B
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.beliefs.tangent import TangentGaussian
from lenticulum_core.manifolds.spaces import Motions
from lenticulum_core.sites.noise import checked_covariance, checked_variances
from lenticulum_core.spaces import Real, Space

_NUMBER = (float, int)
_VECTOR, _SCALAR = Real(1), Real()


@overload
def Gaussian(
    mean: ArrayLike, cov: ArrayLike | None = None, *, var: ArrayLike | None = None
) -> GaussianBelief: ...
@overload
def Gaussian(
    mean: ArrayLike, cov: ArrayLike | None = None, *, var: ArrayLike | None = None, space: Space
) -> Belief: ...
def Gaussian(
    mean: ArrayLike,
    cov: ArrayLike | None = None,
    *,
    var: ArrayLike | None = None,
    space: Space | None = None,
) -> Belief:
    """N(mean, cov), or N(mean, diag(var)). Either may be singular.

    The last axis of ``mean`` is the vector, and a bare number has dimension 1. A bare number for
    ``cov`` or ``var`` means that multiple of the identity. On a ``space`` of angles, rotations or
    poses, they describe the step from the mean.
    """
    if space is not None:
        return _on(space, mean, cov, var)
    if (
        bare := _bare(mean, cov if var is None else var if cov is None else None, _VECTOR)
    ) is not None:
        return bare
    centre = np.atleast_1d(finite_array(mean, "the mean"))
    space = Real(centre.shape[-1])
    if (cov is None) == (var is None):
        raise TypeError("give either cov or var")
    independent = None
    if cov is not None and np.ndim(cov) >= 2:
        matrix, independent = checked_covariance(cov, "cov")
    elif cov is not None and np.size(cov) != 1:
        raise ValueError(
            f"cov has shape {np.shape(cov)}, but must be a matrix. Use var= for a diagonal, or "
            "Normal(means, var=) for a batch of scalars."
        )
    else:
        given = checked_variances(*((cov, "cov") if var is None else (var, "var")))  # type: ignore[arg-type]
        matrix = given[..., None] * identity(given.shape[-1] if given.ndim else space.dimension)
    if matrix.shape[-1] != space.dimension:
        raise ValueError(
            f"the mean has {space.dimension} coordinates, but its spread has {matrix.shape[-1]}"
        )
    belief = _checked_batch(GaussianBelief.from_moments(centre, frozen(matrix), space))
    if independent is not None:
        belief.independent = independent
    return belief


def Normal(mean: ArrayLike, var: ArrayLike) -> GaussianBelief:
    """A batch of scalar Gaussians: every axis of ``mean`` and ``var`` is a batch axis."""
    if (bare := _bare(mean, var, _SCALAR)) is not None:
        return bare
    centre, spread = finite_array(mean, "the mean"), checked_variances(var, "var")
    belief = GaussianBelief.from_moments(centre[..., None], spread[..., None, None], Real())
    return _checked_batch(belief)


def uninformative(dimension: int) -> GaussianBelief:
    """The flat Gaussian, whose eta and precision are zero."""
    space = Real(dimension)
    return GaussianBelief.from_natural(np.zeros(dimension), np.zeros((dimension,) * 2), space)


def _on(space: Space, mean: ArrayLike, cov: ArrayLike | None, var: ArrayLike | None) -> Belief:
    if not isinstance(space, Motions):
        return Gaussian(mean, cov, var=var).on(space)
    if space.event_shape or (cov is None) == (var is None):
        offset = Gaussian(np.zeros(space.dimension), cov, var=var)
    else:
        offset = Normal(0.0, var if cov is None else cov)  # type: ignore[arg-type]
    return _checked_batch(TangentGaussian(frozen(space.checked(mean, "the mean")), offset, space))


def _bare(mean: object, var: object, space: Space) -> GaussianBelief | None:
    """From two valid plain numbers, at a cost that suits a loop; otherwise None."""
    if not (isinstance(mean, _NUMBER) and isinstance(var, _NUMBER)):
        return None
    if not (math.isfinite(mean) and 0 <= var < math.inf):
        return None
    centre, spread = np.array(mean, float, ndmin=1), np.array(var, float, ndmin=2)
    belief = GaussianBelief.from_moments(centre, spread, space)
    belief.layout, belief.batch_shape = space, ()  # a layout of its own, which is quick to hash
    return belief


def _checked_batch(belief: B) -> B:
    try:
        belief.batch_shape  # noqa: B018
    except ValueError:
        shapes = [array.shape[: array.ndim - ndim] for array, ndim in belief.arrays()]
        raise ValueError(f"the batch shapes of the mean and its spread differ: {shapes}") from None
    return belief
