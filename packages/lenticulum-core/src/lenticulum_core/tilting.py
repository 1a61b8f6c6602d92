"""What a likelihood does to a scalar Gaussian, by a quadrature that looks for the mass first."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from lenticulum_core.arrays import EPSILON, LOG_TWO_PI, Array, Integers, Mask, any_of
from lenticulum_core.errors import ConvergenceError, ImproperBeliefError

# Given points (nodes, panels) and the element that each panel belongs to.
LogLikelihood: TypeAlias = Callable[[Array, Integers], Array]

_ORDER = 40
_FIRST_EDGES = np.array([-36.0, -9.0, 0.0, 9.0, 36.0])  # in deviations of the Gaussian
_FARTHEST = 1e17
_TOLERANCE = 1e-9
_HIDDEN_HEIGHT = 30  # a spike's mass exceeds what its flanks show by at most this many bulges
_MOST_PANELS = 4000
_BLIND_ROUNDS = 4  # of subdividing while no mass has been seen at all
_NARROW = 1e-4  # a panel is tried as the side of a pole once it is this narrow
_CHUNK = 512


class Tilted(NamedTuple):
    """N(x; m, v) · f(x): its log-integral, (its mean − m) / √v, and its variance / v."""

    log_mass: Array
    shift: Array
    ratio: Array


class _Panels(NamedTuple):
    """Intervals of z = (x − m) / √v, and what a Clenshaw–Curtis rule finds in each."""

    owner: Integers
    low: Array
    high: Array
    log_mass: Array
    mean: Array
    var: Array
    log_error: Array
    log_low: Array  # the integrand at the two ends
    log_high: Array


def integrate_tilted(
    log_likelihood: LogLikelihood, mean: Array, var: Array, landmarks: Array, *, alone: bool = False
) -> Tilted:
    """The moments for flat arrays of means and positive variances, to about nine digits.

    Panels are split where their rule has not converged, or where the *logarithm* bulges as it does
    beside a peak too narrow for any node to land on; and added outwards while mass remains at the
    ends. ``landmarks`` (k, elements) are points that get a node of their own, NaN for none.
    If ``alone``, the function is integrated without the Gaussian, which then only sets the scale.
    """
    results = np.empty((3, len(mean)))
    for first in range(0, len(mean), _CHUNK):
        part = slice(first, first + _CHUNK)
        try:
            with np.errstate(all="ignore"):
                search = _Search(log_likelihood, mean, np.sqrt(var[part]), first, alone)
                results[:, part] = search.run(landmarks[:, part])
        except _Unbounded as error:
            raise ImproperBeliefError(
                "the density falls too slowly to have a mean and a variance"
                if alone
                else "the likelihood grows faster than the Gaussian falls, "
                "so their product has no mean",
                np.arange(len(mean)) == first + error.args[0],
            ) from None
    return Tilted(*results)


class _Unbounded(Exception):
    """Carries the element at fault."""


class _Search:
    """The panels of some elements, refined together."""

    def __init__(
        self, log_likelihood: LogLikelihood, mean: Array, std: Array, first: int, alone: bool
    ) -> None:
        self._log_likelihood, self._first, self._count = log_likelihood, first, len(std)
        self._mean, self._std = mean[first : first + len(std)], std
        self._alone = alone

    def run(self, landmarks: Array) -> Array:
        marks = np.nan_to_num((landmarks - self._mean) / self._std).clip(-_FARTHEST, _FARTHEST)
        edges = np.sort(np.vstack([_FIRST_EDGES[:, None].repeat(self._count, 1), marks]), axis=0)
        wide = edges[1:] > edges[:-1]
        panels = self._measure(np.nonzero(wide)[1], edges[:-1][wide], edges[1:][wide])
        reach, results, turn = edges[[0, -1]], np.empty((3, self._count)), 0
        while True:
            totals, present = self._totals(panels), np.unique(panels.owner)
            results[:, present] = totals[:, present]
            coarse = self._too_coarse(panels, totals, blind=turn < _BLIND_ROUNDS)
            pieces = [_quarters(panels, coarse), *self._extensions(panels, totals[0], reach)]
            owner, low, high = map(np.concatenate, zip(*pieces, strict=True))
            if not len(owner):
                return results
            kept = ~coarse & np.isin(panels.owner, owner)
            pairs = zip(panels, self._measure(owner, low, high), strict=True)
            panels = _Panels._make(np.concatenate([old[kept], new]) for old, new in pairs)
            turn += 1

    def _measure(self, owner: Integers, low: Array, high: Array) -> _Panels:
        nodes, sums, _ = _rule()
        centre, half = (high + low) / 2, (high - low) / 2
        z = centre + half * nodes[:, None]
        x = self._mean[owner] + self._std[owner] * z
        own = self._log_likelihood(x, self._first + owner)
        if not own.max() < np.inf:  # NaN is outside the support, and a lone infinity is a pole
            infinite = own == np.inf
            least = np.where(infinite, x, np.inf).min(axis=0)
            if any_of(overflow := (infinite & (x > least)).any(axis=0)):
                raise _Unbounded(owner[overflow.argmax()])
            own = np.where(own < np.inf, own, -np.inf)
        logs = own + np.log(self._std[owner]) + LOG_TWO_PI / 2 if self._alone else own - z * z / 2
        peak = logs.argmax(axis=0)
        top = logs[peak, np.arange(len(owner))]
        mass, first, second, *tail = sums @ np.exp(logs - np.where(top > -np.inf, top, 0.0))
        offset, spread = np.nan_to_num([first / mass, second / mass])
        # The integrand is no more accurate than the rounding of its logarithm.
        rounding = 16 * EPSILON * (np.abs(top) + (0.0 if self._alone else centre**2))
        error = np.abs(tail).max(axis=0) - rounding * mass
        log_error = top + np.log(np.fmax(error, 0.0))
        for values, at in ((logs, peak), (own, own.argmax(axis=0))):
            log_error = np.fmax(log_error, _hidden_peak(logs, values, at))
        scale = np.log(half) - LOG_TWO_PI / 2
        moments = centre + half * offset, half**2 * np.maximum(spread - offset**2, 0.0)
        log_mass = top + np.log(mass)
        if len(narrow := np.flatnonzero(half < _NARROW)):
            blur = 4 * EPSILON * (np.abs(self._mean / self._std)[owner] + np.abs(centre)) / half
            for side in (logs[:, narrow], logs[::-1, narrow]):
                own_mass, own_error = _beside_pole(side, blur[narrow])
                better = own_error < log_error[narrow]
                log_mass[narrow[better]] = own_mass[better]
                log_error[narrow[better]] = own_error[better]
        summary = scale + log_mass, *moments, scale + log_error
        return _Panels(owner, low, high, *summary, logs[0], logs[-1])

    def _totals(self, panels: _Panels) -> Array:
        """Each element's log-mass, mean and variance."""
        owner, top = panels.owner, np.full(self._count, -np.inf)
        np.maximum.at(top, owner, panels.log_mass)
        weights = np.nan_to_num(np.exp(panels.log_mass - top[owner]))
        mass = np.bincount(owner, weights, self._count)
        mean = np.bincount(owner, weights * panels.mean, self._count) / mass
        spread = weights * (panels.var + (panels.mean - mean[owner]) ** 2)
        var = np.bincount(owner, spread, self._count) / mass
        return np.array([top + np.log(mass), *np.where(mass > 0, [mean, var], [[0.0], [1.0]])])

    def _too_coarse(self, panels: _Panels, totals: Array, *, blind: bool) -> Mask:
        owner, low, high = panels[:3]
        log_mass, mean, var = totals[:, owner]
        counts = np.bincount(owner)[owner]
        if counts.max() > _MOST_PANELS:
            raise ConvergenceError("the log-likelihood is too rough or too noisy to integrate")
        # Splitting never cures noise in the user's function, so many panels relax the tolerance.
        tolerance = np.minimum(_TOLERANCE * (1 + (counts / 150) ** 8), 1e-5)
        leverage = 1 + np.maximum((low - mean) ** 2, (high - mean) ** 2) / (100 * var + 1e-40)
        coarse = panels.log_error + np.log(leverage / tolerance) > log_mass
        coarse |= blind & (log_mass == -np.inf) & (4 * counts <= _MOST_PANELS)
        size = np.abs(self._mean / self._std)[owner] + np.abs(low) + EPSILON
        return np.asarray(coarse & (high - low > 64 * EPSILON * size))

    def _extensions(
        self, panels: _Panels, log_mass: Array, reach: Array
    ) -> list[tuple[Integers, Array, Array]]:
        """A further panel beyond each end that still has mass; ``reach`` moves out with it."""
        pieces, floor = [], log_mass[panels.owner] - 60
        for ends, edge, logs in zip(reach, panels[1:3], panels[-2:], strict=True):
            if self._alone:  # a slow tail matters to the variance long after it has no mass
                logs = logs + 3 * np.log(np.abs(edge)) - 35
            open_ended = (edge == ends[panels.owner]) & (logs >= floor)
            beyond = np.abs(edge) >= _FARTHEST
            if any_of(unbounded := open_ended & beyond & (logs > -np.inf)):
                raise _Unbounded(panels.owner[unbounded.argmax()])
            owner = panels.owner[open_ended & ~beyond]
            low, high = np.sort([ends[owner], 8 * ends[owner]], axis=0)
            ends[owner] *= 8
            pieces.append((owner, low, high))
        return pieces


def _quarters(panels: _Panels, chosen: Mask) -> tuple[Integers, Array, Array]:
    edges = np.linspace(panels.low[chosen], panels.high[chosen], 5)
    return np.tile(panels.owner[chosen], 4), edges[:-1].ravel(), edges[1:].ravel()


def _beside_pole(logs: Array, blur: Array) -> tuple[Array, Array]:
    """The log-mass and log-error of a power of the distance from the first node.

    Much of a pole's mass can lie nearer to it than floats resolve, so no splitting would find it.
    ``blur`` is how far rounding may have moved a node.
    """
    distances = (1 + _rule()[0][1:, None]) / 2
    power = (logs[_ORDER // 2] - logs[-1]) / np.log(0.5)
    misfit = np.abs(logs[1:] - logs[-1] - power * np.log(distances)) - 16 * blur / distances
    log_mass = logs[-1] + np.log(2 / (1 + power))
    log_error = log_mass + np.log(np.maximum(misfit.max(axis=0), 0.0) / (1 + power))
    return log_mass, np.where((power > -1) & (power < -1e-3), log_error, np.inf)


def _hidden_peak(logs: Array, values: Array, at: Integers) -> Array:
    """How high ``logs`` might rise near node ``at``, if ``values`` is not resolved there."""
    each, bulge = np.arange(len(at)), np.zeros(len(at))
    for middle in (at.clip(1, _ORDER - 1), at.clip(2, _ORDER - 2)):
        share = _rule()[2][middle - 1]
        chord = (1 - share) * values[middle - 1, each] + share * values[middle + 1, each]
        gap = np.abs(values[middle, each] - chord)
        bulge = np.maximum(bulge, np.where(gap < np.inf, gap, 0.0))
    return np.where(bulge > 0.2, logs[at, each] + _HIDDEN_HEIGHT * bulge, -np.inf)


@cache
def _rule() -> tuple[Array, Array, Array]:
    """Nodes on [−1, 1]; rows for ∫ 1, t, t² and the last Chebyshev coefficients; chord shares."""
    nodes = np.polynomial.chebyshev.chebpts2(_ORDER + 1)
    coefficients = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, _ORDER))
    weights = 2 / (1 - np.arange(0, _ORDER + 1, 2) ** 2) @ coefficients[::2]
    sums = np.vstack([weights, weights * nodes, weights * nodes**2, coefficients[-3:]])
    return nodes, sums, (nodes[1:-1] - nodes[:-2]) / (nodes[2:] - nodes[:-2])
