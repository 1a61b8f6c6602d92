"""residual(x, y, ...) = Gaussian noise."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.channels import check_declared
from lenticulum.factors.user_function import UserFunction
from lenticulum_core import Belief, NoRuleError, Real, Space
from lenticulum_core.arrays import Array, Integers
from lenticulum_core.mixtures.messages import Combinations
from lenticulum_core.nonlinear.losses import Loss


class Relation(UserFunction):
    """A relation with no inputs or outputs: any channels may be given, and the others are found.

    ``channels`` maps names to spaces, in the order of the arguments of ``residual``. A message is a
    mixture with a component for each branch that a search from ``starts`` points finds.
    ``jacobian`` returns one array for each channel. ``data`` are further arguments, with one number
    for each factor.
    """

    def __init__(
        self,
        residual: Callable[..., Any],
        channels: Mapping[str, Space],
        *,
        cov: ArrayLike | None = None,
        var: ArrayLike | None = None,
        jacobian: Callable[..., Any] | None = None,
        data: Sequence[ArrayLike] = (),
        starts: int = 32,
        loss: Loss | None = None,
    ) -> None:
        super().__init__(residual, cov, var, jacobian, data, loss)
        if not (isinstance(channels, Mapping) and channels):
            raise TypeError('channels must map names to spaces, such as {"x": Real(), "y": Real()}')
        if operator.index(starts) < 1:
            raise ValueError(f"starts is {starts}; it must be at least 1")
        self.channels, self._declared, self.starts = (
            tuple(channels),
            tuple(channels.values()),
            starts,
        )
        self._output = self.output_space(self._declared)

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        return self._declared

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        check_declared(self.channels, self._declared, spaces, "declared")
        return self.with_noise(spaces, self._output, batch_ndim)

    def residual(self, points: Array) -> Array:
        return self.call(points, self._declared)

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        if self._jacobian is None:
            return super().jacobian(points, scales, columns)
        return self.given_jacobian(points, self._declared)[..., columns]

    def solve(self, **given: Belief) -> Belief:
        """The joint mixture of all the channels that are not given, laid end to end."""
        bound, cavities = self.bind_to(given)
        if bound.domain.curved:
            raise NoRuleError(
                "solve() needs flat spaces. Ask for one channel's message(), or infer."
            )
        unknown = [index for index, name in enumerate(self.channels) if name not in given]
        if not unknown:
            raise ValueError("every channel is given; log_partition() tells how well they fit")
        picks = Combinations(cavities, bound.spaces, bound.batch_shape)
        sites = bound.local_sites(picks, unknown[0], cavities[unknown[0]])
        bound.require_branches(sites)
        keep = np.concatenate([picks.columns[index] for index in unknown])
        return picks.message(
            sites, keep, Real(len(keep)) if unknown[1:] else bound.spaces[unknown[0]]
        )
