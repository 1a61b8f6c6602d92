"""Forward, K² Kalman steps that merge into K; backward, each of those times what the future says.

The future's message is the smoothed belief over the filtered one, as in expectation propagation.
Where that cannot be trusted it is sharpened, which in the limit is Barber's expectation correction.
A Gaussian is one array of d + 1 rows: its covariance, and then its mean.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lenticulum.compiled.compiling import allocating_kernel, subroutine
from lenticulum.compiled.interrupts import allow_interrupt
from lenticulum_core.arrays import LOG_TWO_PI, ROUNDING, Array, Integers

_CROSS, _AHEAD, _WORK, _TOTAL, _OWN, _ZERO = range(6)  # the spare arrays
_MOST_WIDENING = 1.15  # it compounds from step to step, and at 1.5 some stretches blow up
_ATTEMPTS = 12


class Chain(NamedTuple):
    """T steps, K regimes and d coordinates. Step 0 has no link, and starts from ``prior``."""

    prior: Array
    maps: Array  # (T, K, d, d)
    noises: Array  # (T, K, d + 1, d): the covariance and the offset
    tables: Array  # (T, K, K): the log-weight of going from each regime to each
    rows: Array  # readings, each (regime or −1 for all, target, variance, *coefficients)
    rows_at: Integers


@subroutine
def _predict(old: Array, matrix: Array, noise: Array, cross: Array, new: Array) -> None:
    """``cross`` becomes old · matrixᵀ: the covariance between the steps, then the moved mean."""
    size = len(matrix)
    for a in range(size + 1):
        for b in range(size):
            total = 0.0
            for c in range(size):
                total += old[a, c] * matrix[b, c]
            cross[a, b] = total
    for a in range(size):
        new[size, a] = cross[size, a] + noise[size, a]
        for b in range(a + 1):
            total = noise[a, b]
            for c in range(size):
                total += matrix[a, c] * cross[c, b]
            new[a, b] = new[b, a] = total


@subroutine
def _read(state: Array, row: Array, pull: Array) -> float:
    """Condition on one reading, and return its log-density."""
    size, error, spread = len(pull), row[1], row[2]
    for a in range(size):
        pull[a] = 0.0
        for b in range(size):
            pull[a] += state[a, b] * row[3 + b]
        error, spread = error - row[3 + a] * state[size, a], spread + row[3 + a] * pull[a]
    for a in range(size):
        state[size, a] += pull[a] * error / spread
        for b in range(size):
            state[a, b] -= pull[a] * pull[b] / spread
    return -(LOG_TWO_PI + math.log(spread) + float(error * error / spread)) / 2


@subroutine
def _normalise(logs: Array) -> float:
    """Turn log-weights into probabilities, equal ones if all are impossible; return the log-sum."""
    top, total = -np.inf, 0.0
    for value in logs:
        top = max(top, value)
    for k in range(len(logs)):
        logs[k] = math.exp(logs[k] - top) if top > -np.inf else 1.0
        total += logs[k]
    for k in range(len(logs)):
        logs[k] /= total
    return top + math.log(total)


@subroutine
def _merge(parts: Array, weights: Array, out: Array) -> None:
    size = out.shape[1]
    for a in range(size):
        out[size, a] = 0.0
        for k in range(len(weights)):
            out[size, a] += weights[k] * parts[k, size, a]
        for b in range(a + 1):
            total = 0.0
            for k in range(len(weights)):
                gaps = (parts[k, size, a] - out[size, a]) * (parts[k, size, b] - out[size, b])
                total += weights[k] * (parts[k, a, b] + gaps)
            out[a, b] = out[b, a] = total


@subroutine
def _regress(cov: Array, right: Array, work: Array) -> float:
    """Replace each row r of ``right`` by r · cov⁺, and return log det: NaN if cov is singular."""
    size, log_det = right.shape[1], 0.0
    for a in range(size):
        for b in range(size):
            work[a, b] = cov[a, b]
    for a in range(size):
        scale = 1 / work[a, a] if work[a, a] > ROUNDING * cov[a, a] else 0.0
        log_det += math.log(work[a, a]) if scale else np.nan
        for rows in (work[a + 1 : size], right):
            for r in range(len(rows)):
                rows[r, a] *= scale
                for b in range(a + 1, size):
                    rows[r, b] -= rows[r, a] * work[a, b]
    for a in range(size - 2, -1, -1):
        for r in range(len(right)):
            for b in range(a + 1, size):
                right[r, a] -= right[r, b] * work[b, a]
    return log_det


@subroutine
def _correct(
    old: Array, ahead: Array, smooth: Array, gains: Array, work: Array, out: Array
) -> None:
    """One step of Rauch's smoother. ``gains`` comes in as the covariance between the steps."""
    size = old.shape[1]
    _regress(ahead, gains[:size], work)
    for a in range(size):
        for b in range(size + 1):
            work[b, a] = 0.0
            for c in range(size):
                work[b, a] += (smooth[b, c] - ahead[b, c]) * gains[a, c]
    for a in range(size):
        out[size, a] = old[size, a] + work[size, a]
        for b in range(a + 1):
            total = old[a, b]
            for c in range(size):
                total += gains[a, c] * work[c, b]
            out[a, b] = out[b, a] = total


@subroutine
def _invert(form: Array, origin: Array, work: Array, out: Array) -> tuple[float, float]:
    """(M, v) becomes (M⁻¹, M⁻¹·δ) for δ = v − origin: moments to natural parameters, or back.

    Returns log det M, which is NaN unless M is positive definite, and δᵀM⁻¹δ.
    """
    size, square = len(origin), 0.0
    for a in range(size):
        out[size, a] = form[size, a] - origin[a]
        for b in range(size):
            out[a, b] = a == b
    log_det = _regress(form, out, work)
    for a in range(size):
        square += out[size, a] * (form[size, a] - origin[a])
    return log_det, square


@subroutine
def _copy(source: Array, out: Array) -> None:
    for a in range(out.shape[0]):
        for b in range(out.shape[1]):
            out[a, b] = source[a, b]


@subroutine
def _advance(chain: Chain, t: int, j: int, old: Array, spare: Array, new: Array) -> float:
    """Go to step t under regime j, and return the readings' log-density."""
    _predict(old, chain.maps[t, j], chain.noises[t, j], spare[_CROSS], spare[_AHEAD])
    _copy(spare[_AHEAD], new)
    total = 0.0
    for r in range(chain.rows_at[t], chain.rows_at[t + 1]):
        if chain.rows[r, 0] < 0 or chain.rows[r, 0] == j:
            total += _read(new, chain.rows[r], spare[_WORK, 0])
    return total


@subroutine
def _with_future(
    part: Array, smooth: Array, filtered: Array, sharpness: float, spare: Array
) -> float:
    """Multiply ``part`` by smooth ** sharpness / filtered, and return the relative log-integral.

    It is NaN if that quotient, which may have any sign, would widen the part much. The spread that
    the power takes out of ``smooth`` is added back.
    """
    size, work, total, own = part.shape[1], spare[_WORK], spare[_TOTAL], spare[_OWN]
    origin, zero = smooth[size], spare[_ZERO, 0]
    log_det, square = _invert(part, origin, work, own)
    _copy(own, total)
    for form, sign in ((smooth, sharpness), (filtered, -1.0)):
        log_det += 0 * _invert(form, origin, work, part)[0]
        for a in range(size + 1):
            for b in range(size):
                total[a, b] += sign * part[a, b]
    for a in range(size):
        for b in range(size):
            own[a, b] = total[a, b] - own[a, b] / _MOST_WIDENING
    log_det += 0 * _regress(own, part[:0], work)
    total_log_det, total_square = _invert(total, zero, work, part)
    for a in range(size):
        part[size, a] += origin[a]
        for b in range(size):
            part[a, b] += smooth[a, b] * (1 - 1 / sharpness)
    return (total_square - square - log_det - total_log_det) / 2


@subroutine
def _revise(
    chain: Chain,
    t: int,
    j: int,
    filtered: Array,
    smooth: Array,
    spare: Array,
    parts: Array,
    weights: Array,
    earlier: Array,
) -> None:
    """x[t] given each regime before j, and the chances of those: both given all the readings."""
    for attempt in range(_ATTEMPTS):
        trusted = True
        for i in range(len(weights)):
            _advance(chain, t, j, filtered[t - 1, i], spare, parts[i])
            weights[i] = np.log(earlier[i]) + _with_future(
                parts[i], smooth, filtered[t, j], 1 + (2.0**attempt - 1) / 8, spare
            )
            if not weights[i] < np.inf:
                trusted &= earlier[i] == 0
                weights[i] = -np.inf
                _copy(smooth, parts[i])
        if trusted:
            _normalise(weights)
            for i in range(len(weights)):
                earlier[i] = weights[i]
            return
    for i in range(
        len(weights)
    ):  # a singular covariance, for which Kim's smoother needs no inverse
        _copy(smooth, parts[i])


@allocating_kernel
def smooth(chain: Chain, states: Array, logs: Array, earlier: Array) -> float:
    """Fill in x given each regime, log P(regime), and P(regime before | regime); return log Z."""
    steps, count, size = chain.maps.shape[:3]
    parts, weights = np.empty((2, count, count, size + 1, size)), np.empty(count)
    spare, filtered, evidence = np.zeros((_ZERO + 1, size + 1, size)), np.empty(states.shape), 0.0
    work = 10 * count**2 * states.shape[-1] ** 3
    for t in range(steps):
        allow_interrupt(work)
        for j in range(count):
            for i in range(count):
                old, before = (
                    (filtered[t - 1, i], logs[t - 1, i]) if t else (chain.prior, -math.log(count))
                )
                earlier[t, j, i] = (
                    before
                    + chain.tables[t, i, j]
                    + _advance(chain, t, j, old, spare, parts[0, j, i])
                )
            logs[t, j] = weights[j] = _normalise(earlier[t, j])
            _merge(parts[0, j], earlier[t, j], filtered[t, j])
            _copy(filtered[t, j], states[t, j])
        total = _normalise(weights)
        evidence += total
        for j in range(count):
            logs[t, j] -= total
    for t in range(steps - 1, 0, -1):
        allow_interrupt(work)
        for j in range(count):
            _revise(chain, t, j, filtered, states[t, j], spare, parts[0, j], weights, earlier[t, j])
            for i in range(count):
                _predict(
                    filtered[t - 1, i],
                    chain.maps[t, j],
                    chain.noises[t, j],
                    spare[_CROSS],
                    spare[_AHEAD],
                )
                _correct(
                    filtered[t - 1, i],
                    spare[_AHEAD],
                    parts[0, j, i],
                    spare[_CROSS],
                    spare[_WORK],
                    parts[1, i, j],
                )
        for i in range(count):
            for j in range(count):
                weights[j] = logs[t, j] + np.log(earlier[t, j, i])
            logs[t - 1, i] = _normalise(weights)
            _merge(parts[1, i], weights, states[t - 1, i])
    return evidence
