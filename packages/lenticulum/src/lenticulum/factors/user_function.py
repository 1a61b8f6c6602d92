"""What ``Function`` and ``Relation`` share: calling a user's function, and its noise."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.linear_gaussian import LinearGaussian
from lenticulum_core import GaussianSite, LinearisedFactor, Real, Space
from lenticulum_core.arrays import Array, finite_array, frozen
from lenticulum_core.manifolds.spaces import from_scipy
from lenticulum_core.nonlinear.losses import Loss, checked_loss
from lenticulum_core.spaces import is_continuous


class UserFunction(LinearisedFactor):
    """The function gets one array for each channel, shaped (..., *event), and then the data."""

    event_ndims: ClassVar[Mapping[str, int]] = {
        **LinearisedFactor.event_ndims,
        "data": 1,
        "_spread": 0,
    }
    noise: GaussianSite = None  # type: ignore[assignment]

    def __init__(
        self,
        function: Callable[..., Any],
        cov: ArrayLike | None,
        var: ArrayLike | None,
        jacobian: Callable[..., Any] | None,
        data: Sequence[ArrayLike],
        loss: Loss | None = None,
    ) -> None:
        if not (callable(function) and (jacobian is None or callable(jacobian))):
            raise TypeError(f"{self.name} takes a function, and optionally another as its jacobian")
        if not isinstance(data, tuple | list):
            raise TypeError("data must be a tuple with an array for each further argument")
        self.function, self._jacobian, self.loss = function, jacobian, checked_loss(loss)
        self._spread: LinearGaussian | None = LinearGaussian(1.0, cov=cov, var=var)
        columns = np.broadcast_arrays(*(finite_array(column, "data") for column in data))
        self.data = frozen(np.stack(columns, axis=-1) if columns else np.zeros(0))

    def with_noise(self, spaces: tuple[Space, ...], output: Space, batch_ndim: int) -> Self:
        """The bound factor, for residuals in ``output``."""
        assert self._spread is not None
        (site,) = self._spread.bind((output, output), batch_ndim).sites() or ()
        noise = site.replace(rows=site.rows[..., output.dimension :])
        return self.replace(spaces=spaces, noise=noise, _spread=None)

    def output_space(self, spaces: Sequence[Space]) -> Space:
        """That of the function's values, found by calling it. This checks that it is vectorised."""
        for space in spaces:
            if not is_continuous(space):
                raise ValueError(
                    f"{self.name} needs continuous spaces, not {space}; Switch takes a discrete one"
                )
        point = np.concatenate([s.retract(s.identity(), np.full(s.dimension, 0.7)) for s in spaces])
        lead = (len(point) + 11, len(point) + 12)
        one = self.replace(
            data=self.data.reshape(-1, self.data.shape[-1])[0]
            if self.data.size
            else np.zeros(self.data.shape[-1])
        )
        try:
            with np.errstate(all="ignore"):
                shape = one.raw(self.function, np.tile(point, (*lead, 1)), spaces).shape
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(
                f"the function failed on arrays of points ({error}). {_ADVICE}"
            ) from error
        if shape[:2] != lead or len(shape) > 3:
            raise ValueError(
                f"the function gave shape {shape} for points of batch shape {lead}. {_ADVICE}"
            )
        return Real(*shape[2:])

    def raw(self, function: Callable[..., Any], points: Array, spaces: Sequence[Space]) -> Array:
        """What a function returns, as one array. A list of coordinates goes along the last axis."""
        values = function(*self._arguments(points, spaces))
        values = from_scipy(values)
        if isinstance(values, list | tuple):
            values = np.stack(np.broadcast_arrays(*values), axis=-1)
        return np.asarray(values, dtype=float)

    def call(self, points: Array, spaces: Sequence[Space]) -> Array:
        """The function's values, (..., outputs), at points (..., coordinates)."""
        values = self.raw(self.function, points, spaces)
        return values if values.ndim >= points.ndim else values[..., None]

    def given_jacobian(self, points: Array, spaces: Sequence[Space]) -> Array:
        """The user's derivatives, (..., outputs, coordinates). Axes of length 1 may be left out."""
        assert self._jacobian is not None
        blocks = self._jacobian(*self._arguments(points, spaces))
        blocks = list(blocks) if len(spaces) > 1 else [blocks]
        height, lead, parts = self.noise.variances.shape[-1], points.shape[:-1], []
        for block, space in zip(blocks, spaces, strict=True):
            array, event = np.asarray(block, dtype=float), (height, space.dimension)
            shared = array.ndim <= 2 and array.size == height * space.dimension
            if not shared and array.size != np.prod((*lead, *event)):
                raise ValueError(
                    f"the jacobian gave shape {array.shape}, where {(*lead, *event)} is needed"
                )
            parts.append(
                np.broadcast_to(
                    array.reshape(event if shared else (*lead, *event)), (*lead, *event)
                )
            )
        return np.concatenate(parts, axis=-1)

    def _shown(self) -> Mapping[str, object]:
        return {"function": getattr(self.function, "__name__", type(self.function).__name__)}

    def _arguments(self, points: Array, spaces: Sequence[Space]) -> list[Array]:
        values, first = [], 0
        for space in spaces:  # copies, in case the function writes to its arguments
            part = points[..., first : (first := first + space.width)]
            values.append(space.unpack(part.copy(order="K")))
        return [*values, *(self.data[..., column] for column in range(self.data.shape[-1]))]


_ADVICE = (
    "It must keep leading axes: index vectors as x[..., 0], and give arrays of one number for "
    "each factor as data=."
)
