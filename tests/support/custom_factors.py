"""Factors as an outside author would write them: against core alone."""

import numpy as np

from lenticulum_core import Factor, GaussianSite, Reads, log_overlap


class DoubleWell(Factor):
    """exp(depth·d² − d⁴/4) for d = y − x, which is convex near d = 0, by variational sites."""

    channels = ("x", "y")
    reads = Reads.POSTERIORS
    event_ndims = {"depth": 0}  # noqa: RUF012
    DIFFERENCE = np.array([-1.0, 1.0])

    def __init__(self, depth):
        self.depth = np.asarray(depth, dtype=float)

    def log_density(self, x, y):
        return self.depth * (y - x) ** 2 - (y - x) ** 4 / 4

    def _difference(self, belief):
        return belief.mean @ self.DIFFERENCE, belief.cov @ self.DIFFERENCE @ self.DIFFERENCE

    def sites(self, beliefs=None):
        if beliefs is None:
            return [GaussianSite.flat(2)]
        m, v = self._difference(beliefs[0])
        slope = 2 * self.depth * m - m**3 - 3 * m * v
        bend = 3 * (m**2 + v) - 2 * self.depth
        return [
            GaussianSite.from_canonical(
                np.multiply.outer(slope, self.DIFFERENCE),
                np.multiply.outer(bend, np.outer(self.DIFFERENCE, self.DIFFERENCE)),
                origin=beliefs[0].mean,
            )
        ]

    def free_energy(self, beliefs):
        m, v = self._difference(beliefs[0])
        return (m**4 + 6 * m**2 * v + 3 * v**2) / 4 - self.depth * (m**2 + v)


class TwoBumps(Factor):
    """½N(x; 2, ¼) + ½N(x; −2, ¼), by expectation propagation."""

    channels = ("x",)
    reads = Reads.CAVITIES
    CENTRES, VARIANCE = np.array([2.0, -2.0]), 0.25

    def log_density(self, x):
        return np.log(self._weights(x, 0 * x).sum(axis=-1) + 1e-300)

    def _weights(self, mean, var):
        spread = var[..., None] + self.VARIANCE
        gap = mean[..., None] - self.CENTRES
        return np.exp(-(gap**2) / spread / 2) / np.sqrt(2 * np.pi * spread) / 2

    def sites(self, beliefs=None):
        if beliefs is None:
            return [GaussianSite.flat(1)]
        mean, var = np.asarray(beliefs[0].mean), np.asarray(beliefs[0].var)
        weights = self._weights(mean, var)
        weights /= weights.sum(axis=-1, keepdims=True)
        each_var = 1 / (1 / var + 1 / self.VARIANCE)
        each = each_var[..., None] * ((mean / var)[..., None] + self.CENTRES / self.VARIANCE)
        tilted = (weights * each).sum(axis=-1)
        spread = each_var + (weights * (each - tilted[..., None]) ** 2).sum(axis=-1)
        eta, precision = tilted / spread - mean / var, 1 / spread - 1 / var
        return [GaussianSite.from_canonical(eta[..., None], precision[..., None, None])]

    def free_energy(self, beliefs):
        mean, var = np.asarray(beliefs[0].mean), np.asarray(beliefs[0].var)
        return -np.log(self._weights(mean, var).sum(axis=-1))


class Hint(Factor):
    """A fixed belief that offers messages but no site."""

    channels = ("x",)

    def __init__(self, belief):
        self.belief = belief

    def send(self, target, cavities, rng):
        return self.belief

    def integrate(self, cavities, rng):
        return log_overlap(self.belief, cavities[0])
