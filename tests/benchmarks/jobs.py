"""The inputs of every benchmark, made from a seed, so that each side gets the same numbers.

Peers run in environments of their own, so this module needs nothing but numpy.
"""

from typing import NamedTuple

import numpy as np


class Smoother(NamedTuple):
    """x₀ ~ N(0, I), x' = A·x + N(0, Q), y = H·x + N(0, R). Rows of y are missing at random."""

    A: np.ndarray
    Q: np.ndarray
    H: np.ndarray
    R: np.ndarray
    y: np.ndarray


def smoother(state, obs, steps, varying=False, series=None, seed=0):
    """Dense matrices, with a leading axis of time if ``varying``; 10% of the readings missing."""
    rng = np.random.default_rng(seed)
    lead = (steps,) if varying else ()

    def covariance(size):
        root = rng.standard_normal((*lead, size, size))
        return root @ np.swapaxes(root, -1, -2) / size + 0.5 * np.eye(size)

    turn = np.linalg.qr(rng.standard_normal((*lead, state, state)))[0]
    y = rng.standard_normal((*([series] if series else []), steps, obs)) * 2
    y[rng.random(y.shape[:-1]) < 0.1] = np.nan
    H = rng.standard_normal((*lead, obs, state))
    return Smoother(0.95 * turn, covariance(state), H, covariance(obs), y)


class Field(NamedTuple):
    """Scalars read with variance 1, and joined in pairs by differences of variance 0.5."""

    first: np.ndarray
    second: np.ndarray
    y: np.ndarray


def grid(side, seed=0):
    cells = np.arange(side * side).reshape(side, side)
    first = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    second = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    return Field(first, second, np.random.default_rng(seed).standard_normal(side * side))


def walk(steps, seed=0):
    y = np.random.default_rng(seed).standard_normal(steps).cumsum()
    return Field(np.arange(steps - 1), np.arange(1, steps), y)


def spread_sample(size, count=40):
    """The positions at which sides that cannot afford every variance are compared."""
    return np.random.default_rng(1).choice(size, min(count, size), replace=False)


JOBS = {
    "smoother, state 1, T=1e6": ("smoother", {"state": 1, "obs": 1, "steps": 1_000_000}),
    "smoother, state 4, T=1e5": ("smoother", {"state": 4, "obs": 2, "steps": 100_000}),
    "smoother, state 4, T=1e3": ("smoother", {"state": 4, "obs": 2, "steps": 1_000}),
    "smoother, state 12, T=2e4": ("smoother", {"state": 12, "obs": 4, "steps": 20_000}),
    "smoother, state 4, T=1e6": ("smoother", {"state": 4, "obs": 2, "steps": 1_000_000}),
    **{
        f"varying, state {state}, T={label}": (
            "smoother",
            {"state": state, "obs": obs, "steps": int(float(label)), "varying": True},
        )
        for state, obs, label in [(1, 1, "1e6"), (4, 2, "1e5"), (4, 2, "1e3"), (12, 4, "2e4")]
    },
    "1,000 series, T=1e3": ("smoother", {"state": 2, "obs": 1, "steps": 1_000, "series": 1_000}),
    "grid 300x300": ("grid", {"side": 300}),
    "loop, 2e5 reused factors": ("walk", {"steps": 100_000}),
    "loop, 2e5 new factors": ("varied_walk", {"steps": 100_000}),
}
MAKERS = {"smoother": smoother, "grid": grid, "walk": walk, "varied_walk": walk}
