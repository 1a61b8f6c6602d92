"""The conformance kit on both factors. It runs with nothing installed but lenticulum-core.

Laplace's method is exact only in the limit of narrow beliefs, so these are narrow.
"""

import numpy as np
from implicit_factors import Energy, Equilibrium

from lenticulum_core import DiracBelief, Gaussian, GaussianBelief, check_factor

W, U, VAR = np.array([[0.3, -0.4], [0.2, 0.1]]), np.array([[1.0], [-0.5]]), 1e-4


def log_density(x, z):
    errors = z - np.tanh(z @ W.T + x @ U.T)
    return -(errors**2 / VAR + np.log(2 * np.pi * VAR)).sum(axis=-1) / 2


def energy(x):
    return np.cosh(x).sum(axis=-1) + x[..., 0] * x[..., 1] / 2


layer = Equilibrium(W, U, var=VAR)
z = layer.message("z", x=DiracBelief(0.5))
assert isinstance(z, GaussianBelief)
check_factor(
    layer,
    {"x": Gaussian(0.5, 1e-4), "z": Gaussian(z.mean + 0.01, 1e-4)},
    log_density=log_density,
    tol=0.02,
)
for factor in (Energy(energy), Energy(energy, score=lambda x: -np.sinh(x) - x[..., ::-1] / 2)):
    check_factor(factor, {"x": Gaussian([1, 2], 0.02)}, log_density=lambda x: -energy(x), tol=0.01)
print("both factors conform")
