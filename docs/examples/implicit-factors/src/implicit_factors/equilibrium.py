"""A factor from a residual. The base class finds its solutions and their Gaussians."""

import numpy as np

from lenticulum_core import GaussianSite, LinearisedFactor, Real


class Equilibrium(LinearisedFactor):
    """z = tanh(W·z + U·x) + N(0, var)."""

    channels = ("x", "z")
    multivalued = False  # a lone solution comes back as a Gaussian, not as a mixture of one

    def __init__(self, W, U, *, var):
        self.W, self.U = np.array(W, dtype=float), np.array(U, dtype=float)
        size = len(self.W)
        self.noise = GaussianSite.from_rows(np.eye(size), np.zeros(size), np.full(size, var))

    def infer_spaces(self, known):
        return Real(self.U.shape[1]), Real(len(self.W))

    def bind(self, spaces, batch_ndim):
        """The place to refuse variables that do not fit."""
        if not all(map(Real.suits, self.infer_spaces({}), spaces)):
            raise ValueError(f"x and z must be in {self.infer_spaces({})}")
        return super().bind(spaces, batch_ndim)

    def residual(self, points):
        """The coordinates of x and z lie end to end along the last axis."""
        x, z = np.split(points, [self.U.shape[1]], axis=-1)
        return z - np.tanh(z @ self.W.T + x @ self.U.T)
