"""One step of a cascade: white noise that passes through d integrators, which may leak.

With dx[i] = (x[i+1] − leak·x[i]) dt and the noise in place of x[d], a step of length h has

    A[i, j] = exp(−leak·h) · h^(j−i) / (j−i)!
    Q[i, j] = ∫₀ʰ s^(a+b) · exp(−2·leak·s) ds / (a! b!),   a = d−1−i,  b = d−1−j.

No term is negative, so every entry keeps its relative accuracy however short the step is.
``factorials`` is (0!, ..., (d−1)!): as a tuple, it makes d a constant of the compiled code.
"""

from __future__ import annotations

import math

import numpy as np

from lenticulum.compiled.compiling import allocating_kernel, step
from lenticulum_core.arrays import Array, Integers

Factorials = tuple[float, ...]

_FORGOTTEN = 200.0  # a leaky step after which A is below 1e-82
_UNDERFLOWING = 1e-200  # a variance that the solver could not multiply by another


@step
def _top_integral(power: int, h: float, fading: float) -> float:
    """∫₀ʰ s^power · exp(−2s) ds, given exp(−2h): by a series where the closed form cancels."""
    if power == 0:
        return -math.expm1(-2 * h) / 2
    x, term, total = 2 * h, 1.0, 1.0
    if x < 0.25 + 0.4 * power:
        k = power + 2.0
        while term > 1e-17:
            term *= x / k
            total += term
            k += 1
        for _ in range(power + 1):
            total *= h
        return total * fading * (1 / (power + 1))
    whole = 0.5
    for count in range(1, power + 1):
        term *= x * (1 / count)
        total += term
        whole *= count / 2
    return whole * (1 - fading * total)


@step
def _move(factorials: Factorials, leaks: bool, h: float, A: Array, Q: Array) -> None:
    """Fill Q and the upper triangle of A."""
    size = len(factorials)
    top = 2 * size - 2
    h = min(h, _FORGOTTEN) if leaks else h
    decay = 1.0 if not leaks else math.exp(-h) if h < _FORGOTTEN else 0.0
    entry = decay
    for lag in range(size):
        for i in range(size - lag):
            A[i, i + lag] = entry
        entry *= h * (1 / (lag + 1))
    integral = _top_integral(top, h, decay * decay) if leaks else h ** (top + 1) / (top + 1)
    for power in range(top, -1, -1):
        for a in range(size):
            if 0 <= power - a < size:
                share = 1 / (factorials[a] * factorials[power - a])
                Q[size - 1 - a, size - 1 - power + a] = integral * share
        if power:  # integration by parts, in the direction that only adds
            boundary = decay * decay
            for _ in range(power):
                boundary *= h
            integral = (boundary + 2 * leaks * integral) * (1 / power)


@step
def _decorrelate(size: int, Q: Array, M: Array) -> None:
    """Find the unit upper triangle with M·Q·Mᵀ diagonal, and leave that diagonal on Q's.

    The roughest coordinate goes first, so that M tends to the identity as the step vanishes. In
    the other order it would grow like a power of 1/h.
    """
    for i in range(size):
        for j in range(size):
            M[i, j] = i == j
    for back in range(size):
        pivot = size - 1 - back
        if Q[pivot, pivot] < _UNDERFLOWING:
            Q[pivot, pivot] = 0.0
            continue
        for i in range(pivot):
            gain = Q[i, pivot] / Q[pivot, pivot]
            for j in range(pivot):
                Q[i, j] -= gain * Q[pivot, j]
            for j in range(pivot, size):
                M[i, j] -= gain * M[pivot, j]


@allocating_kernel
def fill_transitions(
    factorials: Factorials,
    leaks: bool,
    rate: float,
    previous: float,
    times: Array,
    first: int,
    rows: Array,
    variances: Array,
) -> None:
    """Rows M·[−A | I] and their variances for the step to each time, from coordinate ``first``."""
    size, width = len(factorials), rows.shape[1]
    A, Q, M = np.empty((size, size)), np.empty((size, size)), np.empty((size, size))
    for n in range(len(times)):
        _move(factorials, leaks, rate * (times[n] - previous), A, Q)
        _decorrelate(size, Q, M)
        previous = times[n]
        for i in range(size):
            variances[n, first + i] = Q[i, i]
            for j in range(size):
                entry = 0.0
                for k in range(i, j + 1):
                    entry -= M[i, k] * A[k, j]
                rows[n, first + i, first + j] = entry
                rows[n, first + i, width + first + j] = M[i, j]


@step
def _gain(size: int, Q1: Array, A2: Array, Q: Array, M: Array, gain: Array) -> None:
    """Add Q⁻¹·A2·Q1[:, 0] to ``gain``: the regression of x[0] on the noise of the whole step."""
    _decorrelate(size, Q, M)
    for i in range(size):
        if Q[i, i] > 0:
            shared = 0.0
            for j in range(i, size):
                for k in range(j, size):
                    shared += M[i, j] * A2[j, k] * Q1[k, 0]
            shared /= Q[i, i]
            for j in range(i, size):
                gain[j] += shared * M[i, j]


@step
def _quadratic(size: int, Q: Array, vector: Array) -> float:
    total = 0.0
    for i in range(size):
        for j in range(size):
            total += vector[i] * Q[i, j] * vector[j]
    return total


@allocating_kernel
def fill_bridges(
    factorials: Factorials,
    leaks: bool,
    rate: float,
    origin: float,
    knots: Array,
    times: Array,
    following: Integers,
    weights: Array,
    variances: Array,
) -> None:
    """x[0] at each time as weights (2, d) on the states at two adjacent knots, and a variance.

    ``following`` counts the knots up to each time. Outside them, the pair is the first or last.
    With noises w1 before the time and w2 after it, what is left over is rest·w1 − gain·w2, whose
    variance is a sum and so cannot cancel.
    """
    size = len(factorials)
    A1, A2, M = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, size))
    Q1, Q2, Q = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, size))
    gain, rest = np.zeros(size), np.zeros(size)
    for n in range(len(times)):
        after = following[n]
        left, inside = knots[after - 1] if after else origin, after < len(knots)
        _move(factorials, leaks, rate * (times[n] - left), A1, Q1)
        for i in range(size):
            gain[i] = weights[n, 0, i] = weights[n, 1, i] = 0.0
        if inside:
            _move(factorials, leaks, rate * (knots[after] - left), A2, Q)
            _move(factorials, leaks, rate * (knots[after] - times[n]), A2, Q2)
            _gain(size, Q1, A2, Q, M, gain)
        for j in range(size):
            rest[j] = j == 0
            for i in range(j + 1):
                rest[j] -= gain[i] * A2[i, j]
            weights[n, 1 if after else 0, j] = gain[j]
            for i in range(j + 1 if after else 0):
                weights[n, 0 if inside else 1, j] += rest[i] * A1[i, j]
        variances[n] = _quadratic(size, Q1, rest) + _quadratic(size, Q2, gain)
