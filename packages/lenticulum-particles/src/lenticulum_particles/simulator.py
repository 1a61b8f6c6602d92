"""A factor from a user's sampler and log-density."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from lenticulum_core import (
    Belief,
    DiracBelief,
    Discrete,
    Factor,
    ImproperBeliefError,
    NoRuleError,
    PointwiseBelief,
    Real,
    SampleBelief,
    Space,
    TrivialBelief,
    divide,
    log_overlap,
    project,
)
from lenticulum_core.arrays import Array, finite_array, log_sum_exp

_OUTPUT_DRAWS = 200


class Simulator(Factor):
    """y ~ p(· | x), given ``sample(rng, x)`` and ``log_density(y, x)``, which keep leading axes.

    Forward it sends ``n`` samples. Backward it sends the likelihood itself, where that is all that
    is needed, and otherwise the Gaussian that has its effect on the cavity.
    """

    channels = ("x", "y")
    output = "y"

    def __init__(
        self, sample: Callable[..., Any], log_density: Callable[..., Any], *, n: int = 20_000
    ) -> None:
        if not (callable(sample) and callable(log_density)) or operator.index(n) < 2:
            raise TypeError("Simulator takes two functions, and at least two samples")
        self.sampler, self.density, self.n = sample, log_density, n

    @property
    def exact(self) -> bool:
        return False

    def given(self, data: Mapping[str, Array]) -> tuple[Factor, Sequence[str]] | None:
        if "y" not in data:
            return None
        reading = SampleBelief(data["y"][..., None, :]).replace(space=self.spaces[1])
        return _Reading(self, _Likelihood(self, reading)), ("x",)

    def log_value(self, points: Sequence[Array]) -> Array:
        x, y = points
        shape = np.broadcast_shapes(x.shape[:-1], y.shape[:-1])
        values = (
            space.decode(np.broadcast_to(p, (*shape, p.shape[-1])))
            for p, space in zip((y, x), self.spaces[::-1], strict=True)
        )
        logs = np.asarray(self.density(*values), dtype=float)
        if logs.shape != shape:
            raise ValueError(
                f"log_density gave shape {logs.shape} for points of batch shape {shape}"
            )
        return np.asarray(np.fmax(logs, -np.inf))

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        x, y = cavities
        if target == 1:
            return self._forward(x, y, rng)[1]
        if isinstance(y, TrivialBelief):
            return y
        if isinstance(y, DiracBelief | SampleBelief) or (
            isinstance(x, SampleBelief) and y.proper().all()
        ):
            points = (
                y.draw(rng, 1) if y.is_exact else getattr(y, "spread", y.draw)(rng, _OUTPUT_DRAWS)
            )
            return _Likelihood(
                self, SampleBelief(np.moveaxis(points, 0, -2)).replace(space=y.space)
            )
        inputs, outputs = self._forward(x, y, rng)
        tilted = inputs.reweight(y.log_weight(outputs.particles(len(outputs.batch_shape))[0]))
        if tilted.collapsed().any():
            raise ImproperBeliefError(
                f"few of the {self.n} samples of {self!r} reach its output's belief; raise n"
            )
        # Against the samples' own moments, so that an output that says nothing changes nothing.
        return divide(project(tilted), project(inputs))

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        x, y = cavities
        if isinstance(y, DiracBelief | SampleBelief):
            return log_overlap(x, self.send(0, cavities, rng))
        return log_overlap(self._forward(x, y, rng)[1], y)

    def _forward(
        self, x: Belief, y: Belief, rng: np.random.Generator
    ) -> tuple[SampleBelief, SampleBelief]:
        """Pairs of samples, in the same order and with the same weights."""
        if not x.proper().all():
            raise ImproperBeliefError(
                f"{self!r} needs a distribution for x. Give it a prior.", ~x.proper()
            )
        batch = np.broadcast_shapes(x.batch_shape, y.batch_shape)
        if not isinstance(x, SampleBelief):
            try:
                points = x.broadcast_to(batch).draw(rng, self.n)
            except NoRuleError:  # a product of densities has moments, but no sampler
                points = project(x).broadcast_to(batch).draw(rng, self.n)
            x = SampleBelief(np.moveaxis(points, 0, -2)).replace(space=x.space)
        x = x.broadcast_to(batch)
        values = finite_array(self.sampler(rng, x.samples), "the sampler's values")
        if values.shape != x.log_weights.shape + self.spaces[1].event_shape:
            raise ValueError(
                f"sample gave shape {values.shape}, "
                f"not {x.log_weights.shape + self.spaces[1].event_shape}"
            )
        space = self.spaces[1]
        if isinstance(space, Discrete):  # refuses values that are no states
            Discrete(space.size).adopt(space.pack(values), Real())
        return x, x.replace(points=space.pack(values), space=space)

    def infer_spaces(self, known: Mapping[str, Space]) -> tuple[Space, ...]:
        first = known.get("x") or known.get("y") or Real()
        probe = (
            np.shape(self.sampler(np.random.default_rng(0), np.full((3, *first.event_shape), 0.5)))
            if "y" not in known
            else ()
        )
        return first, known.get("y") or Real(*probe[1:])


class _Likelihood(PointwiseBelief):
    """The density of the outputs, averaged over some, as a function of x."""

    event_ndims: ClassVar[Mapping[str, int]] = {"outputs": 0}

    def __init__(self, factor: Simulator, outputs: SampleBelief) -> None:
        self.outputs, self.space = outputs, factor.spaces[0]
        self._log_value = _Density(factor)

    def log_density(self, points: Array) -> Array:
        logs = self._log_value.factor.log_value([points[..., None, :], self.outputs.points])
        return logs[..., 0] if logs.shape[-1] == 1 else log_sum_exp(logs + self.outputs.log_weights)


class _Density:
    """Equal for copies of one simulator, so that their messages have one layout."""

    def __init__(self, factor: Simulator) -> None:
        self.factor = factor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Density) and self.factor.density is other.factor.density

    def __hash__(self) -> int:
        return id(self.factor.density)


class _Reading(Factor):
    """A simulator whose output is data."""

    channels = ("x",)
    event_ndims: ClassVar[Mapping[str, int]] = {"likelihood": 0}

    def __init__(self, factor: Simulator, likelihood: _Likelihood) -> None:
        self.likelihood, self.spaces, self._name = likelihood, factor.spaces[:1], factor.name

    @property
    def exact(self) -> bool:
        return False

    @property
    def name(self) -> str:
        return self._name

    def send(self, target: int, cavities: Sequence[Belief], rng: np.random.Generator) -> Belief:
        return self.likelihood

    def integrate(self, cavities: Sequence[Belief], rng: np.random.Generator) -> Array:
        return log_overlap(cavities[0], self.likelihood)
