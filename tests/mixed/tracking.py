"""A tracker with a regime, outliers and unknown noise: its data, its graph and a Gibbs sampler."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

import lenticulum as ln
import lenticulum_distributions as ld

STAY = np.array([[0.97, 0.03], [0.06, 0.94]])
DRIFTS, STEPS = np.array([0.0, 0.6]), np.array([0.01, 0.09])  # at rest, and on the move
WILD, SHAPE, RATE = 0.08, 2.0, 0.3
SCALE, WIDE = 12.0, 25.0  # of an outlier: as a multiple of the noise, or as a known variance


class Track(NamedTuple):
    x: np.ndarray
    moving: np.ndarray
    wild: np.ndarray
    y: np.ndarray


def simulate(steps, seed, noise=0.4):
    rng, moving = np.random.default_rng(seed), np.zeros(steps - 1, int)
    moving[0] = rng.random() < 0.5
    for t in range(1, steps - 1):
        moving[t] = rng.random() < STAY[moving[t - 1], 1]
    x = np.cumsum([0, *rng.normal(DRIFTS[moving], STEPS[moving] ** 0.5)])
    wild = rng.random(steps) < WILD
    return Track(x, moving, wild, rng.normal(x, np.where(wild, WIDE**0.5, noise)))


def graph(y, outliers, unit=1.0):
    """There is no prior on the start. ``unit`` restates the same model in other units."""
    g, steps = ln.FactorGraph(), len(y)
    x, seen = g.variable("x", shape=steps), g.variable("y", shape=steps)
    moving = g.variable("moving", ln.Discrete(2), steps - 1)
    wild = g.variable("wild", ln.Discrete(2), steps)
    precision = g.variable("precision", ld.Positive())
    motions = [
        ln.LinearGaussian(1, offset=drift * unit, var=var * unit**2)
        for drift, var in zip(DRIFTS, STEPS, strict=True)
    ]
    g.add(ln.Conditional(STAY), moving[:-1], moving[1:])
    g.add(ln.Switch(motions), moving, x[:-1], x[1:])
    g.add(ln.Prior(ln.BernoulliBelief(WILD)), wild)
    g.add(ln.Prior(ld.Gamma(shape=SHAPE, rate=RATE * unit**2)), precision)
    other = {
        "scaled": ld.GaussianPrecision(scale=SCALE),
        "known": ln.LinearGaussian(1, var=WIDE * unit**2),
    }[outliers]
    g.add(ln.Switch([ld.GaussianPrecision(), other]), wild, x, seen, precision)
    g.observe(seen, y * unit)
    return g


def gibbs(y, outliers, chains=40, sweeps=300):
    """Draws of x, moving, wild and the precision, with the chains side by side."""
    rng, seen, steps = np.random.default_rng(0), ~np.isnan(y), len(y)
    y, precision, draws = np.nan_to_num(y), np.full((chains, 1), 5.0), []
    moving, wild = np.ones((chains, steps - 1), int), np.ones((chains, steps), bool)
    for _ in range(sweeps):
        wide = precision / SCALE**2 if outliers == "scaled" else 1 / WIDE
        x = _draw_states(rng, moving, np.where(wild, wide, precision) * seen, y)
        moving = _draw_regimes(rng, np.diff(x))
        squares = (y - x) ** 2
        odds = seen * (np.log(wide / precision) + (precision - wide) * squares) / 2
        wild = rng.random(x.shape) < special.expit(odds + special.logit(WILD))
        shares = seen * np.where(wild, (outliers == "scaled") / SCALE**2, 1.0)
        shape, rate = SHAPE + (shares > 0).sum(1) / 2, RATE + (shares * squares).sum(1) / 2
        precision = rng.gamma(shape, 1 / rate)[:, None]
        draws.append((x, moving, wild, precision))
    return [np.concatenate(part) for part in zip(*draws[sweeps // 4 :], strict=True)]


def _draw_states(rng, moving, weights, y):
    """All the chains make one tridiagonal system."""
    links, pulls = 1 / STEPS[moving], DRIFTS[moving] / STEPS[moving]
    before, after = ((0, 0), (1, 0)), ((0, 0), (0, 1))
    middle = weights + np.pad(links, before) + np.pad(links, after)
    root = linalg.cholesky_banded([-np.pad(links, before).ravel(), middle.ravel()])
    pull = weights * y + np.pad(pulls, before) - np.pad(pulls, after)
    noise = linalg.solve_banded((0, 1), root, rng.normal(size=pull.size))
    return (linalg.cho_solve_banded((root, False), pull.ravel()) + noise).reshape(pull.shape)


def _draw_regimes(rng, moves):
    """Filter forwards, and sample backwards."""
    logs = -((moves.T[..., None] - DRIFTS) ** 2 / STEPS + np.log(STEPS)) / 2
    filtered = special.softmax(logs, axis=-1)
    for t in range(1, len(filtered)):
        filtered[t] *= filtered[t - 1] @ STAY
        filtered[t] /= filtered[t].sum(axis=-1, keepdims=True)
    path, dice, ahead = np.empty(moves.T.shape, int), rng.random(moves.T.shape), 1.0
    for t in reversed(range(len(filtered))):
        weights = filtered[t] * ahead
        path[t] = dice[t] * weights.sum(axis=-1) < weights[:, 1]
        ahead = STAY.T[path[t]]
    return path.T
