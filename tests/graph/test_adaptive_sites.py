"""Factors written against core alone exchange sites with the compiled solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import lenticulum as ln
from support.custom_factors import DoubleWell, Hint, TwoBumps

MEANS = np.array([0.1, -0.1, 0.3, 2.0])
FIRST, SECOND, DEPTHS = np.array([0, 1, 2, 3]), np.array([1, 2, 0, 0]), np.array([1, 0.8, 0.6, 0.1])


def ring(shift=0.0):
    g = ln.FactorGraph()
    x = g.variable("x", shape=4)
    g.add(ln.Prior(ln.Normal(MEANS + shift, var=0.1)), x)
    g.add(DoubleWell(DEPTHS), x[FIRST], x[SECOND])
    return g, x


def best_gaussian():
    """Minimise the variational free energy of the ring directly, with quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(8)

    def unpack(parameters):
        root = np.zeros((4, 4))
        root[np.tril_indices(4)] = parameters[4:]
        return parameters[:4], root

    def free_energy(parameters):
        mean, root = unpack(parameters)
        std = np.linalg.norm(root[SECOND] - root[FIRST], axis=1)
        d = mean[SECOND] - mean[FIRST] + np.outer(nodes, std)
        wells = weights @ (DEPTHS * d**2 - d**4 / 4).sum(axis=1) / weights.sum()
        prior = (((mean - MEANS) ** 2).sum() + (root**2).sum()) / 0.2 + 2 * np.log(0.1)
        return prior - wells - np.log(np.diag(root) ** 2).sum() / 2 - 2

    start = np.concatenate([MEANS, 0.3 * np.eye(4)[np.tril_indices(4)]])
    found = optimize.minimize(free_energy, start, method="BFGS", jac="3-point", tol=1e-10)
    mean, root = unpack(found.x)
    return mean, root @ root.T, found.fun


@pytest.mark.parametrize("shift", [0.0, 1e7])
def test_joint_posterior_dependent_sites_reach_the_variational_optimum(shift):
    g, x = ring(shift)
    post = ln.infer(g)
    mean, cov, free_energy = best_gaussian()
    assert (post.method, post.converged, post.exact) == ("elimination", True, False)
    assert_allclose(post[x].mean - shift, mean, atol=1e-5)
    assert_allclose(post.joint(*x).cov, cov, atol=1e-6)
    assert_allclose(post.free_energy, free_energy, atol=1e-6)
    (site,) = DoubleWell(DEPTHS).sites([post.joint(x[FIRST], x[SECOND])])
    assert site.quadratic.precision[0, 0, 0] < 0 < site.quadratic.precision[3, 0, 0]


def test_stopping_early_and_demanding_exactness():
    g, _ = ring()
    assert not ln.infer(g, max_sweeps=2).converged
    with pytest.raises(ln.NoRuleError, match=r"DoubleWell\(x\[0\], x\[1\]\)"):
        ln.infer(g, exact=True)


def test_both_routes_agree_on_a_tree_with_an_observed_channel():
    g = ln.FactorGraph()
    x = g.variable("x", shape=3)
    g.add(ln.Prior(ln.Normal([0.0, 0.5], var=0.2)), x[:2])
    for t in range(2):
        g.add(DoubleWell(0.5 + t / 4), x[t], x[t + 1])
    g.observe(x[2], 0.4)
    fused, plain = ln.infer(g), ln.infer(g, schedule=ln.TreeSchedule())
    assert_allclose([fused[x].mean, fused[x].var], [plain[x].mean, plain[x].var], atol=1e-5)
    assert_allclose(fused.free_energy, plain.free_energy, atol=1e-6)


@pytest.mark.parametrize("schedule", [None, ln.TreeSchedule()])
def test_a_site_of_negative_precision_from_a_cavity(schedule):
    g = ln.FactorGraph()
    x = g.variable("x")
    g.add(ln.Prior(ln.Gaussian(0, 1)), x)
    g.add(TwoBumps(), x)
    post = ln.infer(g, schedule=schedule)
    assert_allclose(
        [post[x].mean, post[x].var, post.free_energy], [0, 2.76, 2.6305103089], atol=1e-9
    )


@pytest.mark.parametrize("sampled", [False, True])
def test_a_factor_with_only_messages_leaves_a_loop_to_elimination(sampled):
    def loop(factor):
        g = ln.FactorGraph()
        x = g.variable("x", shape=3)
        g.add(ln.LinearGaussian(0.5, var=1), x, x[[1, 2, 0]])
        g.add(factor, x[0])
        post = ln.infer(g)
        return [*post[x].mean, *post[x].var, post.log_evidence]

    belief = ln.Normal(1.0, var=2.0)
    hint = Hint(ln.SampleBelief(belief.sample(0, 100_000)) if sampled else belief)
    assert_allclose(loop(hint), loop(ln.Prior(belief)), atol=0.02 if sampled else 1e-9)


def test_a_site_of_the_wrong_shape_never_reaches_the_kernels():
    class Wrong(DoubleWell):
        def sites(self, beliefs=None):
            return [ln.GaussianSite.flat(3)]

    g = ln.FactorGraph()
    g.add(Wrong(1), *g.variable("x", shape=2))
    with pytest.raises(ValueError, match="Wrong must give a GaussianSite on 2"):
        ln.infer(g)
