"""y = f(x₁, ..., xₙ) + Gaussian noise."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lenticulum.factors.channels import inputs_and_output
from lenticulum.factors.curved_function import CurvedFunction
from lenticulum.factors.user_function import UserFunction
from lenticulum_core import (
    Belief,
    GaussianSite,
    ImproperBeliefError,
    Real,
    SampleBelief,
    Space,
    TrivialBelief,
)
from lenticulum_core.arrays import (
    Array,
    Integers,
    all_of,
    any_of,
    diagonal,
    drop_rounding,
    identity,
    join,
    log_sum_exp,
    matvec,
)
from lenticulum_core.mixtures.messages import Combinations
from lenticulum_core.nonlinear.differences import differentiate
from lenticulum_core.nonlinear.losses import Loss
from lenticulum_core.sites.noise import decorrelate

_METHODS = {
    "linearised": "linearised",
    "linearized": "linearised",
    "unscented": "unscented",
    "gauss-hermite": "gauss-hermite",
}
_MOST_POINTS = 100_000


class Function(UserFunction):
    """y = f(x) + noise, with channels ``x, y`` or ``x1, ..., xn, y``. ``cov`` or ``var`` may be 0.

    ``method`` is how a Gaussian goes through ``f``: "linearised" at its mean, "unscented", or by
    "gauss-hermite" with ``order`` points in each coordinate. The last two also count what a line
    leaves unexplained as noise. ``jacobian`` returns (..., dim y, dim x), or one such array for
    each input. ``data`` are further arguments of ``f``, with one number for each factor.
    """

    multivalued = False
    tangential = property(lambda self: self.method == "linearised")

    def __init__(
        self,
        f: Callable[..., Any],
        *,
        cov: ArrayLike | None = None,
        var: ArrayLike | None = None,
        method: str = "linearised",
        order: int = 5,
        jacobian: Callable[..., Any] | None = None,
        data: Sequence[ArrayLike] = (),
        loss: Loss | None = None,
    ) -> None:
        super().__init__(f, cov, var, jacobian, data, loss)
        if (name := str(method).lower().replace("_", "-")) not in _METHODS:
            raise ValueError(
                f"method is {method!r}; it must be linearised, unscented or gauss-hermite"
            )
        if operator.index(order) < 2:
            raise ValueError(f"order is {order}; it must be at least 2")
        self.method, self.order = _METHODS[name], order
        self.channels = inputs_and_output(max(_argument_count(f) - len(data), 1))

    def with_arity(self, arity: int) -> Self:
        return self.replace(channels=inputs_and_output(arity - 1)) if arity > 1 else self

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        usual = next(iter(known.values()), Real())
        inputs = [known.get(name, usual) for name in self.channels[:-1]]
        return (*inputs, known.get("y") or self.output_space(inputs))

    def bind(self, spaces: tuple[Space, ...], batch_ndim: int) -> Self:
        output = self.output_space(spaces[:-1])
        if any(space.curved for space in spaces):
            return self._on_curved(spaces, output, batch_ndim)  # type: ignore[return-value]
        if not output.suits(spaces[-1]):
            raise ValueError(f"the function's values are in {output}, but y is in {spaces[-1]}")
        size = sum(space.dimension for space in spaces[:-1])
        if self.method == "gauss-hermite" and self.order**size > _MOST_POINTS:
            raise ValueError(
                f"gauss-hermite would need {self.order}^{size} points; "
                "lower order, or use unscented"
            )
        return self.with_noise(spaces, spaces[-1], batch_ndim)

    def residual(self, points: Array) -> Array:
        return self._values(points[..., : self._split]) - points[..., self._split :]

    def jacobian(self, points: Array, scales: Array, columns: Integers) -> Array:
        x, inputs = points[..., : self._split], columns[columns < self._split]
        if self._jacobian is not None:
            slopes = self.given_jacobian(x, self.spaces[:-1])[..., inputs]
        else:
            slopes = differentiate(
                self._values, x, np.broadcast_to(scales, points.shape)[..., : self._split], inputs
            )
        return join(
            [slopes, -identity(self.spaces[-1].dimension)[:, columns[len(inputs) :] - self._split]],
            2,
        )

    def linearise(self, mean: Array, cov: Array) -> GaussianSite:
        """With sigma points, the regression of f(x) on x, and the spread of its errors."""
        if self.method == "linearised":
            return super().linearise(mean, cov)
        size = self._split
        nodes, weights = _sigma_points(self.method, size, self.order)
        mixing, variances = decorrelate(cov[..., :size, :size])
        deviations = np.sqrt(np.maximum(variances, 0.0))[..., None, :]
        offsets = np.moveaxis(np.linalg.inv(mixing) * deviations @ nodes.T, -1, 0)
        with np.errstate(all="ignore"):
            values = np.moveaxis(self._values(mean[..., :size] + offsets), 0, -1)
            centre = values @ weights
            slopes = (values - centre[..., None]) @ (weights[:, None] * nodes)
            errors = drop_rounding(
                values - centre[..., None] - slopes @ nodes.T,
                np.abs(values).max(axis=-1, keepdims=True),
            )
            rows = join(
                [
                    slopes / np.where(deviations > 0, deviations, np.inf) @ mixing,
                    -identity(centre.shape[-1]),
                ],
                2,
            )
        errors = self.noise.rows @ np.nan_to_num(errors)
        spread = errors * weights @ errors.mT + self.noise.variances[..., None] * identity(
            centre.shape[-1]
        )
        mixing, variances = decorrelate(spread)
        noise = GaussianSite(mixing @ self.noise.rows, self.noise.targets * 0, variances)
        return self.linear_site(noise, rows, centre - mean[..., size:], mean)

    def first_guess(self) -> GaussianSite:
        """A state that follows another starts out like it."""
        guess, size = super().first_guess(), self._split
        if self.spaces[0] != self.spaces[-1]:
            return guess
        same = np.eye(guess.dimension)[: self.spaces[0].dimension] - np.eye(guess.dimension)[size:]
        return guess.multiply(
            GaussianSite(same, np.zeros(len(same)), np.sqrt(guess.variances[size:]))
        )

    def local_sites(self, picks: Combinations, target: int, cavity: Belief) -> GaussianSite:
        """Forward there is nothing to search for."""
        *inputs, output = picks.cavities
        if not isinstance(output, TrivialBelief):
            return super().local_sites(picks, target, cavity)
        if not all(all_of(belief.proper()) for belief in inputs):
            return self._flat_input(picks, target)
        mean, cov = (
            np.zeros((1, picks.count, *picks.batch, picks.dimension)),
            np.zeros((picks.count, *picks.batch, *[picks.dimension] * 2)),
        )
        for belief, own in zip(inputs, picks.columns, strict=False):
            mean[..., own], cov[..., own[:, None], own] = belief.moments()
        if any_of(diagonal(cov)):
            return self.linearise(mean, cov[None])
        return self.linear_site(
            self.noise, np.eye(picks.dimension)[self._split :] * -1.0, self.residual(mean), mean
        )

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        if target < len(cavities) - 1 or not (samples := self._sampled(cavities[:-1], rng)):
            return super().send(target, cavities, rng)
        spread = np.sqrt(self.noise.variances) * rng.standard_normal(samples[0].shape)
        values = samples[0] + matvec(np.linalg.inv(self.noise.rows), spread)
        return SampleBelief(np.moveaxis(values, 0, -2)).on(self.spaces[-1]).reweight(samples[1])

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        if isinstance(cavities[-1], TrivialBelief) and all(
            all_of(c.proper()) for c in cavities[:-1]
        ):
            return np.zeros(
                np.broadcast_shapes(self.batch_shape, *(c.batch_shape for c in cavities))
            )
        if not (samples := self._sampled(cavities[:-1], rng)):
            return super().integrate(cavities, rng)
        noise = self.noise.replace(targets=matvec(self.noise.rows, samples[0]))
        picks = Combinations(cavities[-1:], self.spaces[-1:], noise.batch_shape)
        return log_sum_exp(np.moveaxis(picks.log_mass(picks.joined([noise])) + samples[1], 0, -1))

    def _on_curved(
        self, spaces: tuple[Space, ...], output: Space, batch_ndim: int
    ) -> CurvedFunction:
        if output.dimension != spaces[-1].width:
            raise ValueError(f"the function's values are in {output}, but y is in {spaces[-1]}")
        if self.method != "linearised" or self._jacobian is not None:
            raise ValueError("on curved spaces a Function is linearised, by differences")
        steps = spaces[-1].tangent if spaces[-1].event_shape else Real()
        curved = object.__new__(CurvedFunction)
        vars(curved).update(vars(self.with_noise(spaces, steps, batch_ndim)))
        return curved

    @property
    def _split(self) -> int:
        return sum(space.dimension for space in self.spaces[:-1])

    def _values(self, x: Array) -> Array:
        return self.call(x, self.spaces[:-1])

    def _flat_input(self, picks: Combinations, target: int) -> GaussianSite:
        if target == len(self.spaces) - 1:
            raise ImproperBeliefError(
                f"{self!r} cannot send forward while an input has no mean. Give it a prior."
            )
        outputs = np.eye(picks.dimension)[
            self._split :
        ]  # a free output says nothing about the inputs
        return picks.joined([GaussianSite(outputs, np.zeros(len(outputs)), np.ones(len(outputs)))])

    def _sampled(
        self, inputs: Sequence[Belief], rng: np.random.Generator
    ) -> tuple[Array, Array] | None:
        """f at joint draws (n, ..., dim y) and their log-weights, if some input is a sample set."""
        sizes = [b.points.shape[-2] if isinstance(b, SampleBelief) else 0 for b in inputs]
        if not any(sizes):
            return None
        batch = np.broadcast_shapes(self.batch_shape, *(belief.batch_shape for belief in inputs))
        full = [belief.broadcast_to(batch) for belief in inputs]
        leader = full[int(np.argmax(sizes))]  # is kept whole; the others give each draw a partner
        assert isinstance(leader, SampleBelief)
        points, log_weights = leader.particles(len(batch))
        draws = [
            points if i == np.argmax(sizes) else getattr(b, "spread", b.draw)(rng, len(points))
            for i, b in enumerate(full)
        ]
        return self._values(join(draws, 1)), log_weights


def _argument_count(f: Callable[..., Any]) -> int:
    if isinstance(f, np.ufunc):
        return f.nin
    with suppress(ValueError, TypeError):
        parameters = inspect.signature(f).parameters.values()
        return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    return 1


@lru_cache(maxsize=32)
def _sigma_points(method: str, size: int, order: int) -> tuple[Array, Array]:
    """Points (n, size) and weights that stand for N(0, I)."""
    if method == "unscented":
        reach = max(
            size, 3
        )  # 3 matches the fourth moments, but more coordinates would weigh the centre below 0
        nodes = np.sqrt(reach) * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        return nodes, np.array([1 - size / reach] + [0.5 / reach] * 2 * size)
    line, weights = np.polynomial.hermite_e.hermegauss(order)
    index = np.indices((order,) * size).reshape(size, -1).T
    return line[index], (weights / weights.sum())[index].prod(axis=1)
