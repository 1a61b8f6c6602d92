"""Check a factor against brute force. For the test suite of anyone who writes one.

The relation is stated a second time, as a plain function, and integrated on a grid::

    check_factor(MyFactor(), {"x": Normal(0, 1), "y": Normal(1, 2)}, log_density=lambda x, y: ...)
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lenticulum_core.arrays import Array, diagonal, log_sum_exp, outer
from lenticulum_core.beliefs.base import Belief
from lenticulum_core.beliefs.categorical import CategoricalBelief
from lenticulum_core.beliefs.dirac import DiracBelief
from lenticulum_core.beliefs.gaussian import GaussianBelief
from lenticulum_core.distance import belief_distance
from lenticulum_core.factor import Factor
from lenticulum_core.products import combine
from lenticulum_core.reads import Reads
from lenticulum_core.sites.gaussian import GaussianSite
from lenticulum_core.spaces import Real

_GRID_POINTS = 1_000_000
_MOST_COORDINATES = 6


class ConformanceError(AssertionError):
    """A factor disagrees with brute force."""


class _Grid(NamedTuple):
    """Weighted points, with one (n, coordinates) array for each channel."""

    points: list[Array]
    log_weights: Array


def check_factor(
    factor: Factor,
    incoming: Mapping[str, Belief],
    *,
    log_density: Callable[..., ArrayLike] | None = None,
    function: Callable[..., ArrayLike] | None = None,
    tol: float = 1e-6,
) -> None:
    """Raise ConformanceError unless an unbatched factor agrees with its definition.

    ``incoming`` has a proper Gaussian, a table or a point mass for every channel. The definition is
    ``log_density(*channels)`` or, for a hard factor, ``function(*inputs)`` giving the last channel;
    both are vectorised over a leading axis. The checks, to ``tol`` standard deviations or nats:

    * each message, times its cavity, has the moments of the true marginal; the log-partition is
      the true one;
    * for a variational factor instead: its sites are the variational ones, and its free
      energy is −E[log factor];
    * a batch of cavities gives what a loop gives.
    """
    if (log_density is None) == (function is None):
        raise TypeError("give either log_density or function")
    if missing := set(factor.channels) - set(incoming):
        raise ValueError(f"incoming has no belief for {sorted(missing)}")
    bound, cavities = factor.bind_to(incoming)
    inputs = cavities if function is None else cavities[:-1]
    grid = _grid(inputs)
    values = [belief.space.decode(p) for belief, p in zip(inputs, grid.points, strict=True)]
    if function is not None:
        output = np.asarray(function(*values), dtype=float).reshape(len(grid.log_weights), -1)
        logs = cavities[-1].log_density(output)
        grid.points.append(output)
    elif log_density is not None:
        logs = np.asarray(log_density(*values), dtype=float).reshape(grid.log_weights.shape)
    if bound.reads is Reads.POSTERIORS and bound.variational:
        _check_variational(bound, grid, logs, tol)
    else:
        _check_tilted(bound, cavities, grid._replace(log_weights=grid.log_weights + logs), tol)
    _check_batching(bound, cavities, tol)


def _grid(beliefs: Sequence[Belief]) -> _Grid:
    """Every state, times Gauss–Hermite rules as fine as the budget allows."""
    varying = sum(b.space.dimension for b in beliefs if isinstance(b, GaussianBelief))
    states = math.prod(b.space.size for b in beliefs if isinstance(b, CategoricalBelief))
    if varying > _MOST_COORDINATES or states > _GRID_POINTS:
        raise ValueError(
            f"brute force handles {_MOST_COORDINATES} coordinates and {_GRID_POINTS:,} states; "
            "use a smaller instance, or point masses on some channels"
        )
    order = min(200, max(2, int((_GRID_POINTS / states) ** (1 / max(varying, 1)))))
    rules = [_rule(belief, order) for belief in beliefs]
    index = np.indices([len(logs) for _, logs in rules]).reshape(len(rules), -1)
    points = [own[chosen] for (own, _), chosen in zip(rules, index, strict=True)]
    logs = [own[chosen] for (_, own), chosen in zip(rules, index, strict=True)]
    return _Grid(points, np.sum(logs, axis=0))


def _rule(belief: Belief, order: int) -> tuple[Array, Array]:
    """Points (n, coordinates) and log-weights that integrate against one belief."""
    if belief.batch_shape:
        raise ValueError(f"brute force needs single beliefs, not {belief!r}")
    if isinstance(belief, DiracBelief):
        return belief.point[None], np.zeros(1)
    if isinstance(belief, CategoricalBelief):
        return np.arange(float(belief.space.size))[:, None], belief.log_table()
    if not isinstance(belief, GaussianBelief):
        raise ValueError(f"brute force needs Gaussians, tables or point masses, not {belief!r}")
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    index = np.indices((order,) * belief.space.dimension).reshape(belief.space.dimension, -1).T
    logs = np.log(weights / weights.sum())[index].sum(axis=1)
    return belief.moments()[0] + nodes[index] @ belief.root().T, logs


def _moments(points: Array, weights: Array) -> tuple[Array, Array]:
    mean = weights @ points
    return mean, (weights[:, None] * (points - mean)).T @ (points - mean)


def _check_tilted(factor: Factor, cavities: Sequence[Belief], grid: _Grid, tol: float) -> None:
    rng = np.random.default_rng(0)
    log_partition = log_sum_exp(grid.log_weights)
    weights = np.exp(grid.log_weights - log_partition)
    for target, channel in enumerate(factor.channels):
        if isinstance(cavities[target], DiracBelief):
            continue
        belief = combine(factor.send(target, cavities, rng), cavities[target])
        if isinstance(belief, CategoricalBelief):
            probs = np.bincount(grid.points[target][:, 0].astype(int), weights, belief.space.size)
            _compare(f"the marginal of {channel}", factor, belief.probs, probs, tol)
            continue
        mean, cov = _moments(grid.points[target], weights)
        got = belief.moments()
        std = np.sqrt(np.where(diagonal(cov) > 0, diagonal(cov), 1.0))
        _compare(f"the mean of {channel}", factor, got[0], mean, tol * std)
        _compare(f"the covariance of {channel}", factor, got[1], cov, tol * outer(std, std))
    _compare("the log-partition", factor, factor.integrate(cavities, rng), log_partition, tol)


def _check_variational(factor: Factor, grid: _Grid, logs: Array, tol: float) -> None:
    """The right site makes log factor − log site uncorrelated with 1st and 2nd powers."""
    weights = np.exp(grid.log_weights)
    members = [[factor.channels.index(name) for name in group] for group in factor.groups]
    points = [np.hstack([grid.points[channel] for channel in group]) for group in members]
    spaces = [
        factor.spaces[group[0]] if len(group) == 1 else Real(own.shape[1])
        for group, own in zip(members, points, strict=True)
    ]
    beliefs = [
        GaussianBelief.from_moments(*_moments(own, weights), space)
        for own, space in zip(points, spaces, strict=True)
    ]
    _compare("the free energy", factor, factor.free_energy(beliefs), -weights @ logs, tol)
    sites = factor.sites(beliefs) or ()
    for names, own, belief, site in zip(factor.groups, points, beliefs, sites, strict=True):
        assert isinstance(site, GaussianSite)
        mean, cov = belief.moments()
        std = np.sqrt(diagonal(cov))
        scaled = (own - mean) / np.where(std > 1e-12 * np.abs(mean), std, np.inf)
        excess = logs - site.log_value(own)
        excess = weights * (excess - weights @ excess)
        _compare(f"the slope left by the site on {names}", factor, excess @ scaled, 0.0, tol)
        bend = (excess[:, None] * scaled).T @ scaled
        _compare(f"the curvature left by the site on {names}", factor, bend, 0.0, tol)


def _check_batching(factor: Factor, cavities: Sequence[Belief], tol: float) -> None:
    rng = np.random.default_rng(0)
    cavities = [cavity.temper(1.0) for cavity in cavities]  # so that both have one layout
    sharper = [cavity.temper(2.0) for cavity in cavities]
    both = [_stacked(a, b) for a, b in zip(cavities, sharper, strict=True)]
    for target, channel in enumerate(factor.channels):
        batched = combine(factor.send(target, both, rng), both[target])
        for index, single in enumerate([cavities, sharper]):
            alone = combine(factor.send(target, single, rng), single[target])
            distance = belief_distance(batched[index], alone)
            _compare(f"the error of a batched message to {channel}", factor, distance, 0.0, tol)


def _stacked(first: Belief, second: Belief) -> Belief:
    pairs = zip(first.arrays(), second.arrays(), strict=True)
    return first.with_arrays(np.stack([a, b]) for (a, _), (b, _) in pairs)


def _compare(what: str, factor: Factor, got: Any, wanted: Any, limit: Any) -> None:
    if not np.all(np.abs(got - wanted) <= limit):
        raise ConformanceError(f"{factor!r}: {what} is {got}, but should be {wanted}")
