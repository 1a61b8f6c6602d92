"""Particle filters: bootstrap, or guided by a proposal."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lenticulum_core import Belief, ContradictionError, Real, SampleBelief
from lenticulum_core.arrays import Array, Integers, Mask, Seed, real_array
from lenticulum_core.beliefs.sample import fewest_trusted
from lenticulum_core.threads import in_pieces
from lenticulum_particles.generators import TwinGenerator
from lenticulum_particles.resampling import scheme_named


@dataclass(frozen=True)
class Model:
    """A hidden Markov model. Its functions get all the particles at once, as (n,) or (n, d).

    Attributes:
        initial: the belief about the state at step 0. A sample set is used as it is.
        transition: ``(rng, x, t)`` to draws of the state at step t, given those at t − 1.
        log_likelihood: ``(y, x, t)`` to log p(y | x).
        log_transition: ``(new, x, t)`` to log p(new | x), which proposals and smoothing need.
    """

    initial: Belief
    transition: Callable[[np.random.Generator, Array, int], Any]
    log_likelihood: Callable[[Any, Array, int], Any]
    log_transition: Callable[[Array, Array, int], Any] | None = None


@dataclass(frozen=True)
class Proposal:
    """``sample(rng, x, y, t)`` draws the next state with the reading in view.

    ``log_density(new, x, y, t)`` is its density. Step 0 and gaps use the model instead.
    """

    sample: Callable[[np.random.Generator, Array, Any, int], Any]
    log_density: Callable[[Array, Array, Any, int], Any]


class Generation(NamedTuple):
    """The particles after a step, and the parent of each in the step before; None for itself."""

    particles: Array
    log_weights: Array
    parents: Integers | None


class ParticleFilter:
    """Call :meth:`step` with each reading. A step that raises leaves the particles as they were.

    ``log_evidence`` is the logarithm of an unbiased estimate. ``collapsed`` stays true once the
    weight has fallen on too few particles: resampling hides that, and does not cure it.
    """

    def __init__(
        self,
        model: Model,
        n: int | None = None,
        *,
        rng: Seed = None,
        proposal: Proposal | None = None,
        resampling: str = "systematic",
        threshold: float = 0.5,
    ) -> None:
        """It resamples when the effective share of the particles falls below ``threshold``."""
        initial = model.initial
        if not isinstance(initial, Belief) or initial.batch_shape:
            raise TypeError("initial must be one belief, such as Normal(0, var=1)")
        if (n is not None and operator.index(n) < 1) or not 0 <= threshold <= 1:
            raise ValueError("n must be at least 1, and threshold from 0 to 1")
        if proposal is not None and model.log_transition is None:
            raise ValueError("a proposal needs the model's log_transition, to weigh its draws")
        self.model, self._proposal, self._threshold = model, proposal, threshold
        self._rng, self._scheme = TwinGenerator(rng), scheme_named(resampling)
        if not (isinstance(initial, SampleBelief) and n in (None, len(initial.points))):
            initial = SampleBelief(initial.space.unpack(initial.draw(self._rng, n or 1000)))
        self.steps, self.log_evidence, self.collapsed = 0, 0.0, False
        self.generation = Generation(np.array(initial.samples), initial.log_weights, None)
        self._weights = initial.weights
        self.effective_size = float(1 / (self._weights**2).sum())

    @property
    def belief(self) -> SampleBelief:
        """The state, given the readings so far."""
        particles, logs, _ = self.generation
        return SampleBelief(particles, space=Real(*particles.shape[1:])).replace(
            log_weights=logs - np.logaddexp.reduce(logs)
        )

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance of each coordinate."""
        particles, weights = self.generation.particles, self._weights / self._weights.sum()
        mean = np.einsum("n,n...", weights, particles)
        offsets = particles - mean
        return mean, np.einsum("n,n...,n...", weights, offsets, offsets)

    def step(self, y: Any = None) -> float:
        """Take the next reading, None or NaN for a gap; return its predictive log-density."""
        (x, logs, _), t, count = self.generation, self.steps, len(self._weights)
        missing = y is None or (
            y != y if isinstance(y, float) else bool(np.isnan(real_array(y, "the reading")).all())
        )
        weights, size, parents = self._weights, self.effective_size, None
        if t and size < self._threshold * count:
            parents = self._scheme(weights, count, self._rng)
            x, logs, size = x.take(parents, axis=0), np.full(count, -math.log(count)), float(count)
        gains = None
        if (
            t
            and self._proposal is not None
            and self.model.log_transition is not None
            and not missing
        ):
            old, x = (
                x,
                _checked(self._proposal.sample(self._rng, x, y, t), x.shape, "the proposal", t),
            )
            gains = self.model.log_transition(x, old, t) - self._proposal.log_density(x, old, y, t)
        elif t:
            x = _checked(
                self.model.transition(self._rng, x.copy() if parents is None else x, t),
                x.shape,
                "transition",
                t,
            )
        if t and math.isnan(x.min()):
            raise ValueError(f"at step {t}, some of the states that were drawn are NaN")
        gain = 0.0
        if not missing:
            fits = _checked(self.model.log_likelihood(y, x, t), (count,), "log_likelihood", t)
            logs, weights, gain, size = _weigh(logs, fits if gains is None else fits + gains, t)
        elif parents is not None:
            weights = np.full(count, 1 / count)
        self.generation, self._weights, self.effective_size = (
            Generation(x, logs, parents),
            weights,
            size,
        )
        self.steps, self.log_evidence = t + 1, self.log_evidence + gain
        self.collapsed |= size < fewest_trusted(count)
        return gain


@dataclass(frozen=True)
class Filtered:
    """A filter's run. Arrays have one entry for each step; ``filter`` can go on from the last."""

    mean: Array
    var: Array
    effective_size: Array
    collapses: Mask
    log_evidence: float
    filter: ParticleFilter
    history: list[Generation] | None

    @property
    def collapsed(self) -> bool:
        """Whether the weight ever fell on too few particles for what follows to be trusted."""
        return bool(self.collapses.any())

    def __repr__(self) -> str:
        state = f"COLLAPSED at step {self.collapses.argmax()}" if self.collapsed else "no collapse"
        return (
            f"<Filtered: {len(self.mean):,} steps, log evidence {self.log_evidence:.6g}, {state}>"
        )


def run_filter(
    model: Model,
    readings: Iterable[Any],
    n: int | None = None,
    *,
    keep: bool = False,
    **options: Any,
) -> Filtered:
    """A :class:`ParticleFilter` over all the readings. ``keep`` stores every step, to smooth."""
    running, rows, history = ParticleFilter(model, n, **options), [], []
    for y in np.asarray(readings) if hasattr(readings, "columns") else readings:
        running.step(y)
        rows.append((*running.moments(), running.effective_size))
        history += [running.generation] * keep
    if not rows:
        raise ValueError("there are no readings")
    mean, var, sizes = map(np.array, zip(*rows, strict=True))
    collapses = sizes < fewest_trusted(len(running.generation.particles))
    return Filtered(
        mean, var, sizes, collapses, running.log_evidence, running, history if keep else None
    )


def _checked(values: Any, shape: tuple[int, ...], name: str, step: int) -> Array:
    array = np.asarray(values, dtype=float)
    if array.shape != shape:
        raise ValueError(
            f"at step {step}, {name} gave shape {array.shape}, where {shape} is needed"
        )
    return array


def _weigh(logs: Array, gains: Array, step: int) -> tuple[Array, Array, float, float]:
    """The new log-weights, normalised; weights in proportion; the log-total; the effective size."""
    logs = logs + gains
    top = float(logs.max())
    if top == -math.inf:
        raise ContradictionError(
            f"at step {step}, no particle can explain the reading. Use more, or a proposal."
        )
    if not top < math.inf:
        raise ValueError(f"at step {step}, a log-density is {top}")
    weights, sums = np.empty(len(logs)), {}

    def work(part: slice) -> None:
        own = np.exp(np.subtract(logs[part], top, out=weights[part]), out=weights[part])
        sums[part.start or 0] = float(own.sum()), float(np.einsum("n,n", own, own))

    in_pieces(work, len(logs), 2)
    total, squares = map(math.fsum, zip(*sums.values(), strict=True))
    logs -= top + math.log(total)
    return logs, weights, top + math.log(total), total * total / squares
