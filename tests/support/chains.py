"""Random state-space models, as graphs and as the oracle's plain data."""

from typing import NamedTuple

import numpy as np

import lenticulum as ln
from support import oracle


class Chain(NamedTuple):
    start: np.ndarray | None  # the root of its covariance, or None for a flat start
    maps: np.ndarray
    offsets: np.ndarray
    roots: np.ndarray
    reads: np.ndarray
    noise: np.ndarray  # a root
    data: np.ndarray

    @property
    def steps(self):
        return len(self.data)

    def prior(self):
        return None if self.start is None else ln.Gaussian(np.ones(2), self.start @ self.start.T)

    def graph(self):
        g = ln.FactorGraph()
        x, y = (g.variable(name, ln.Real(2), self.steps) for name in "xy")
        if self.start is not None:
            g.add(ln.Prior(self.prior()), x[0])
        step = ln.LinearGaussian(self.maps, offset=self.offsets, cov=self.roots @ self.roots.mT)
        g.add(step, x[:-1], x[1:])
        g.add(ln.LinearGaussian(self.reads, cov=self.noise @ self.noise.T), x, y)
        g.observe(y, self.data)
        return g, x

    def spec(self, states, readings):
        """The first ``states`` states, which are variables 0, 1, ..., and the first readings."""
        spec = oracle.Spec([2] * (states + readings))
        if self.start is not None:
            spec.relations.append(oracle.Relation([], 0, [], np.ones(2), self.start))
        for t in range(states - 1):
            step = [self.maps[t]], self.offsets[t], self.roots[t]
            spec.relations.append(oracle.Relation([t], t + 1, *step))
        for t in range(readings):
            reading = [self.reads[t]], np.zeros(2), self.noise
            spec.relations.append(oracle.Relation([t], states + t, *reading))
            spec.data[states + t] = self.data[t]
        return spec


def random_chain(seed, steps=3):
    """With singular maps, exact rows, correlated noise and gaps. Its numbers are dyadic."""
    rng = np.random.default_rng(seed)

    def numbers(*shape):
        return rng.integers(-6, 7, shape) / 4 * (rng.random(shape) < 0.8)

    def root():
        full = np.tril(numbers(2, 2), -1) + np.diag(rng.integers(1, 5, 2) / 2)
        return full * (rng.random(2) > 0.25)

    start, noise, roots = root(), root(), np.array([root() for _ in range(steps - 1)])
    maps, offsets, reads = numbers(steps - 1, 2, 2), numbers(steps - 1, 2), numbers(steps, 2, 2)
    states = [1 + start @ numbers(2)]
    for t in range(steps - 1):
        states.append(maps[t] @ states[-1] + offsets[t] + roots[t] @ numbers(2))
    data = np.array([read @ x + noise @ numbers(2) for read, x in zip(reads, states, strict=True)])
    data[rng.random(data.shape) < 0.3] = np.nan
    return Chain(start if seed % 2 else None, maps, offsets, roots, reads, noise, data)


def assert_state(belief, spec, t):
    truth, columns = oracle.solve(spec), np.array(spec.columns(t))
    assert ln.isproper(belief) == (not truth.free[columns].any())
    if ln.isproper(belief):
        oracle.assert_moments(belief, truth, columns)
