"""Whole paths given all the readings, by sampling backwards through a filter's particles."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from lenticulum_core.arrays import Array, Seed
from lenticulum_particles.filtering import Filtered
from lenticulum_particles.resampling import systematic


@dataclass(frozen=True)
class Smoothed:
    """``paths`` is (n, steps, *state). They are no better than a filter that ``collapsed``."""

    paths: Array
    collapsed: bool

    @property
    def mean(self) -> Array:
        """(steps, *state)."""
        return np.asarray(self.paths.mean(axis=0))

    @property
    def var(self) -> Array:
        """(steps, *state)."""
        return np.asarray(self.paths.var(axis=0))


def smooth(filtered: Filtered, n: int = 1000, *, rng: Seed = None, moves: int = 5) -> Smoothed:
    """Each path begins a step back at its own parent, and makes Metropolis ``moves`` from there.

    The parent is already a draw from the right distribution, so any number of moves is valid. The
    time is linear in ``n``, where weighing every particle for every path would be quadratic.
    """
    history, density = filtered.history, filtered.filter.model.log_transition
    if history is None or density is None:
        raise ValueError(
            "smoothing needs run_filter(..., keep=True), and the model's log_transition"
        )
    if min(operator.index(n), operator.index(moves)) < 1:
        raise ValueError("n and moves must be at least 1")
    generator = np.random.default_rng(rng)

    def picks(log_weights: Array, count: int) -> np.ndarray:
        return generator.permutation(systematic(np.exp(log_weights), count, generator))

    chosen = picks(history[-1].log_weights, n)
    states = [history[-1].particles[chosen]]
    for t in range(len(history) - 1, 0, -1):
        (particles, log_weights, _), parents = history[t - 1], history[t].parents
        chosen = chosen if parents is None else parents[chosen]
        fit = density(states[-1], particles[chosen], t)
        for other in picks(log_weights, moves * n).reshape(moves, n):
            better = density(states[-1], particles[other], t)
            taken = better - fit > -generator.standard_exponential(n)
            chosen, fit = np.where(taken, other, chosen), np.where(taken, better, fit)
        states.append(particles[chosen])
    return Smoothed(np.stack(states[::-1], axis=1), filtered.collapsed)
