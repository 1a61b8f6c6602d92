"""What the pose factors share: a measured value, and its noise in any of three spellings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum_core import SE2, SE3, SO3, Angle, GaussianSite, LinearisedFactor, Real, Space
from lenticulum_core.arrays import Array, finite_array
from lenticulum_core.manifolds.spaces import Motions, from_scipy
from lenticulum_core.nonlinear.losses import Loss, checked_loss


class Measurement(LinearisedFactor):
    """Give the noise as ``cov``, ``var`` or ``information``, the inverse of the covariance.

    Each may be singular and have batch axes. ``loss`` is ``Huber(scale)`` or ``Cauchy(scale)``.
    """

    multivalued = False
    event_ndims: ClassVar[Mapping[str, int]] = {**LinearisedFactor.event_ndims, "measured": 1}
    noise: GaussianSite = None  # type: ignore[assignment]
    measured: Array = None  # type: ignore[assignment]

    def __init__(
        self,
        measured: ArrayLike,
        *,
        cov: ArrayLike | None = None,
        var: ArrayLike | None = None,
        information: ArrayLike | None = None,
        loss: Loss | None = None,
    ) -> None:
        if sum(given is not None for given in (cov, var, information)) != 1:
            raise TypeError("give one of cov, var and information")
        values = finite_array(from_scipy(measured), "the measurement")
        try:
            spread = LinearGaussian(1.0, cov=cov if information is None else information, var=var)
        except ValueError as error:
            if information is None:
                raise
            raise ValueError(
                str(error)
                .replace("cov", "information", 1)
                .replace(", so it is not a covariance", "")
            ) from None
        self._given: Any = values, spread, information is not None
        self.loss = checked_loss(loss)
        self.layout = type(self), values.shape, spread.layout, information is None, loss

    def measuring(self, spaces: tuple[Space, ...], space: Space, batch_ndim: int) -> Self:
        """The bound factor, for a measurement in ``space``."""
        values, spread, inverted = self._given
        steps = Real(space.dimension) if space.event_shape else Real()
        (site,) = spread.bind((steps, steps), batch_ndim).sites()
        rows, variances = site.rows[..., space.dimension :], site.variances
        if inverted:
            with np.errstate(divide="ignore"):
                rows, variances = np.linalg.inv(rows).mT, 1 / variances
        if isinstance(space, Motions):
            values = space.checked(values, "the measurement")
        elif space.event_shape and values.shape[-1:] != space.event_shape:
            raise ValueError(f"the measurement has shape {values.shape}, but must be in {space}")
        else:
            values = space.pack(values)
        noise = GaussianSite(np.ascontiguousarray(rows), np.zeros(space.dimension), variances)
        return self.replace(spaces=spaces, noise=noise, measured=values, _given=None)

    @property
    def information(self) -> Array:
        """That of a bound factor."""
        return np.asarray(self.noise.rows.mT / self.noise.variances[..., None, :] @ self.noise.rows)

    def _shown(self) -> Mapping[str, object]:
        given = self.measured if self._given is None else self._given[0]
        return {"measured": given, **({"loss": self.loss} if self.loss else {})}

    def usual_space(self, known: Mapping[str, Space]) -> Space:
        """That of a belief that was given, or else the one that the measurement's shape implies."""
        by_shape = {(3,): SE2(), (4,): SO3(), (7,): SE3()}.get(self._given[0].shape[-1:], Angle())
        return next((space for space in known.values() if space.curved), by_shape)


def motions(spaces: tuple[Space, ...]) -> Motions:
    """The one space of all the channels."""
    if not isinstance(space := spaces[0], Motions) or any(other != space for other in spaces):
        raise ValueError(
            f"the variables must all be in Angle(), SE2(), SO3() or SE3(), not {spaces}"
        )
    return space
