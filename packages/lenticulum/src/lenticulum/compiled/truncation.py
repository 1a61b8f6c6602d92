"""The moments of a Gaussian cut to an interval, accurate however narrow or far away that is."""

from __future__ import annotations

import math

import numpy as np

from lenticulum.compiled.compiling import kernel, step
from lenticulum_core.arrays import LOG_TWO_PI, Array
from lenticulum_core.threads import in_pieces
from lenticulum_core.tilting import Tilted

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_NARROW = 0.3  # the change of the log-density across the interval
_TAIL = 5.0
_TERMS = 40
_ROOT_HALF, _HEIGHT = math.sqrt(0.5), math.exp(-LOG_TWO_PI / 2)


def truncate(mean: Array, var: Array, noise: Array, lower: Array, upper: Array) -> Tilted:
    """What the event lower < u + N(0, noise) ≤ upper does to u ~ N(mean, var)."""
    arguments = mean, var, noise, lower, upper
    shape = np.broadcast(*arguments).shape
    table = np.empty((5, *shape))
    for row, argument in enumerate(arguments):
        table[row] = argument
    rows = table.reshape(5, -1)
    in_pieces(lambda part: _truncate_each(*rows[:, part]), rows.shape[1], 10)
    return Tilted(table[0, ...], table[1, ...], table[2, ...])


@kernel
def _truncate_each(mean: Array, var: Array, noise: Array, lower: Array, upper: Array) -> None:
    """The log-mass, the shift and the ratio overwrite the first three."""
    for i in range(len(mean)):
        total, width = var[i] + noise[i], upper[i] - lower[i]
        if total == 0 or not width > 0:
            inside = lower[i] <= mean[i] <= upper[i] and width > 0
            mean[i], var[i], noise[i] = 0.0 if inside else -np.inf, 0.0, 1.0
            continue
        scale = 1 / math.sqrt(total)
        a, b, sign = (lower[i] - mean[i]) * scale, (upper[i] - mean[i]) * scale, 1.0
        if a < -b:
            a, b, sign = -b, -a, -1.0
        log_mass, shift, ratio = _standard(a, b, width * scale)
        mean[i], ratio = log_mass, min((noise[i] + var[i] * ratio) / total, 1.0)
        var[i], noise[i] = sign * shift * math.sqrt(var[i]) * scale, ratio


@step
def _standard(a: float, b: float, width: float) -> tuple[float, float, float]:
    """The log-mass, mean and variance of N(0, 1) on [a, b], where a ≥ −b."""
    if width * (1 + b) < _NARROW:
        return _narrow(a + width / 2, width / 2)
    if a > _TAIL:
        return _far(a, b, width)
    mass, first, second = math.erfc(a * _ROOT_HALF) / 2, 0.0, 0.0
    if a > -40:
        first = _HEIGHT * math.exp(-a * a / 2)
        second = a * first
    if b < 40:
        density = _HEIGHT * math.exp(-b * b / 2)
        mass -= math.erfc(b * _ROOT_HALF) / 2
        first, second = first - density, second - b * density
    mean = first / mass
    return math.log(mass), mean, 1 + (second / mass - mean * mean)


@step
def _narrow(centre: float, half: float) -> tuple[float, float, float]:
    """Differences of the distribution function would cancel, but the density is nearly flat."""
    mass = first = second = 0.0
    for k in range(len(_NODES)):
        t = half * _NODES[k]
        weight = _WEIGHTS[k] * math.exp(-t * (centre + t / 2))
        mass, first, second = mass + weight, first + weight * t, second + weight * t * t
    log_mass = math.log(half * mass) - (centre * centre + LOG_TWO_PI) / 2
    return log_mass, centre + first / mass, second / mass - (first / mass) ** 2


@step
def _far(a: float, b: float, width: float) -> tuple[float, float, float]:
    """Moments about a: those of the tail from a, less those of the tail from b."""
    first, second = _excess(a)
    mills, mass = 1 / (a + first), 1.0
    if width * a < 50:
        beyond, beyond_squared = _excess(b)
        share = math.exp(-width * (a + b) / 2) / (b + beyond) / mills
        mass, first = 1 - share, first - share * (width + beyond)
        second -= share * (width * (width + 2 * beyond) + beyond_squared)
    log_mass = math.log(mills * mass) - (a * a + LOG_TWO_PI) / 2
    return log_mass, a + first / mass, second / mass - (first / mass) ** 2


@step
def _excess(a: float) -> tuple[float, float]:
    """E[z − a] and E[(z − a)²] given z > a, from Laplace's continued fraction for Mills' ratio."""
    rest = 0.0
    for k in range(_TERMS, 1, -1):
        rest = k / (a + rest)
    return 1 / (a + rest), rest / (a + rest)
