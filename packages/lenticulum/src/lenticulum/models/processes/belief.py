"""Beliefs over functions: the posterior of a process, at any times."""

from __future__ import annotations

from typing import Any

import numpy as np

from lenticulum.inference import infer
from lenticulum.models.processes.cascade import Chain
from lenticulum.models.processes.layout import Hidden, Layout
from lenticulum_core import Belief, GaussianBelief, Real
from lenticulum_core.arrays import Array, Integers, Seed, outer
from lenticulum_core.batching import lazy
from lenticulum_core.beliefs.base import checked_count
from lenticulum_core.threads import in_pieces
from mycelium import FactorGraph, Posterior, Variable


class FunctionBelief:
    """What ``posterior``, the result of inference on ``graph``, says about a process.

    Given the states on either side of a time, the process there is independent of all else, so
    new times need no new graph.
    """

    def __init__(
        self,
        layout: Layout,
        hidden: Hidden,
        graph: FactorGraph,
        posterior: Posterior,
        values: Variable | None = None,
    ) -> None:
        self.kernel, self.graph, self.posterior = layout.kernel, graph, posterior
        self._layout, self._chain, self._values = layout, layout.chain, values
        self._state, self._weights = hidden

    @property
    def log_evidence(self) -> float:
        """The log-probability of all that the graph observes."""
        return self.posterior.log_evidence

    @property
    def exact(self) -> bool:
        """False under a likelihood that is not Gaussian, or a kernel that is met to a tolerance."""
        return self.posterior.exact and self.kernel.exact

    def at(self, times: Any = None) -> Belief:
        """A Normal for the process, without noise, at each time; by default, at the data's."""
        if times is not None:
            return self._anywhere(self._layout.checked(times))
        if self._values is not None:
            return self.posterior[self._values]
        if self._state is None or self._weights is not None:
            return self._anywhere(self._layout.times.values)
        means, covs = self.posterior[self._state].moments()
        readout, order = self._chain.readout, self._layout.knot_of
        if len(readout) == 1:  # numpy's matrix products are slow on a single column
            return self._normal(means[order, 0] * readout, covs[order, 0, 0] * readout**2)
        variances = covs.reshape(len(covs), -1) @ outer(readout, readout).ravel()
        return self._normal((means @ readout)[order], variances[order])

    def sample(self, rng: Seed = None, n: int | None = None, times: Any = None) -> Array:
        """``n`` joint draws, (n, *times.shape), or else one. The default times are the data's."""
        given = self._layout.times.values if times is None else self._layout.checked(times)
        rng, count, flat = np.random.default_rng(rng), checked_count(n), given.ravel()
        draws = self.posterior.sample(rng, count)
        values = np.full((count, len(flat)), self._layout.mean)
        if self._weights is not None:
            values += draws[self._weights] @ self.kernel.features(flat).T
        if self._state is not None and times is None:
            values += (draws[self._state] @ self._chain.readout)[:, self._layout.knot_of]
        elif self._state is not None and values.size:
            values += _paths_through(self._chain, draws[self._state], flat, rng)
        return values.reshape(given.shape if n is None else (count, *given.shape))

    def __repr__(self) -> str:
        quality = "exact" if self.exact else "approximate"
        return f"<FunctionBelief of {self.kernel!r}: {quality}>"

    @lazy
    def _pairs(self) -> tuple[Array, Array]:
        """The mean and covariance of each pair of adjacent states, followed by the weights."""
        members, count = [], self._chain.pair_count
        if self._state is not None:
            members += [self._state[:count], self._state[-count:]]
        if self._weights is not None:
            members.append(self._weights)
        means, covs = self.posterior.joint(*members).moments()
        return (means, covs) if means.ndim > 1 else (means[None], covs[None])

    def _anywhere(self, times: Array) -> Belief:
        means, covs = self._pairs
        flat, mean, variance = times.ravel(), np.empty(times.size), np.empty(times.size)

        def fill(part: slice) -> None:
            pairs, weights, spread = self._chain.bridges(flat[part])
            if self._weights is not None:
                weights = np.hstack([weights, self.kernel.features(flat[part])])
            own = covs.take(pairs, axis=0, mode="clip")  # with no states there is one for all
            mean[part] = np.einsum("ni,ni->n", weights, means.take(pairs, axis=0, mode="clip"))
            variance[part] = spread + np.einsum("ni,nij,nj->n", weights, own, weights)

        in_pieces(fill, len(flat), covs[0].size)
        return self._normal(mean.reshape(times.shape), variance.reshape(times.shape))

    def _normal(self, mean: Array, variance: Array) -> Belief:
        """Both arrays are overwritten. At an exact reading, a variance can round to below zero."""
        mean += self._layout.mean
        np.maximum(variance, 0.0, out=variance)
        return GaussianBelief.from_moments(mean[..., None], variance[..., None, None], Real())


def _paths_through(chain: Chain, states: Array, times: Array, rng: np.random.Generator) -> Array:
    """The process at ``times`` for each draw of the states, by Matheron's rule.

    A path from the prior, plus the interpolation of what it misses the states by, is a path given
    the states.
    """
    numbers, weights, _ = chain.bridges(times)
    ends: Integers = np.column_stack(chain.pairs(numbers))
    knots, where = np.unique(np.column_stack([chain.knots[ends], times]), return_inverse=True)
    where, graph = where.reshape(-1, 3), FactorGraph()
    state = Chain(chain.cascades, knots).add_to(graph, "state")
    prior = infer(graph).sample(rng, len(states))[state]
    misses = (states[:, ends] - prior[:, where[:, :2]]).reshape(len(states), *weights.shape)
    paths: Array = prior[:, where[:, 2]] @ chain.readout + np.einsum("dni,ni->dn", misses, weights)
    return paths
