"""A factor from its own sites. Messages in a graph, or alone, follow from those."""

import numpy as np

from lenticulum_core import Factor, GaussianSite, NoRuleError, Reads, differentiate


class Energy(Factor):
    """exp(−energy(x)). Give ``energy``, or ``score``, which is minus its gradient, or both.

    They take points shaped (..., d). The evidence needs the energy.
    """

    channels = ("x",)
    reads = Reads.POSTERIORS
    variational = False  # the sites match the factor at the mean, and not on average

    def __init__(self, energy=None, *, score=None):
        if energy is None and score is None:
            raise TypeError("give energy or score")
        self.energy, self.score = energy, score

    def sites(self, beliefs=None):
        """The quadratic that touches the log-density at the posterior's mean."""
        if beliefs is None:
            return [GaussianSite.flat(self.spaces[0].dimension)]
        mean, slope, bend = self._expansion(beliefs[0])
        return [GaussianSite.from_canonical(slope, bend, origin=mean)]

    def free_energy(self, beliefs):
        """The expected energy, under that quadratic."""
        if self.energy is None:
            raise NoRuleError("a score leaves the evidence unknown; give the energy too")
        mean, _, bend = self._expansion(beliefs[0])
        return self.energy(mean) + (bend * beliefs[0].moments()[1]).sum(axis=(-1, -2)) / 2

    def _expansion(self, belief):
        mean, cov = belief.moments()
        # Differences of differences need longer steps, or rounding would drown them.
        scales = 100 * np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))

        def slope(x):
            if self.score is not None:
                return self.score(x)
            return -differentiate(lambda z: self.energy(z)[..., None], x, scales)[..., 0, :]

        bend = -differentiate(slope, mean, scales)
        return mean, slope(mean), (bend + bend.mT) / 2
