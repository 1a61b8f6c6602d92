"""Infer the input of an equilibrium layer from its output, under a prior that is an energy."""

import numpy as np
from implicit_factors import Energy, Equilibrium
from scipy.optimize import minimize

import lenticulum as ln

W, U, Z = (
    np.array([[0.3, -0.4], [0.2, 0.1]]),
    np.array([[1.0, 0.2], [-0.5, 1]]),
    np.array([0.6, -0.2]),
)


def energy(x):
    return (x**4).sum(axis=-1)


def cost(x):
    return x @ x / 2 + energy(x) + ((Z - np.tanh(W @ Z + U @ x)) ** 2).sum() / 0.02


g = ln.FactorGraph()
x, z = g.variable("x", ln.Real(2)), g.variable("z", ln.Real(2))
g.add(ln.Prior(ln.Gaussian([0, 0], 1)), x)
g.add(Energy(energy), x)
g.add(Equilibrium(W, U, var=0.01), x, z)
g.observe(z, Z)
post = ln.infer(g)
np.testing.assert_allclose(post[x].mean, minimize(cost, [0, 0]).x, atol=1e-5)
print(f"x = {post[x].mean} ± {post[x].std}")
