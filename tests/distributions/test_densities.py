"""Integrals of densities that are hard: poles, long tails, and vague partners."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import lenticulum as ln
import lenticulum_distributions as ld


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (0.05, 2), (2, 0.1), (0.8, 0.8)])
def test_a_pole_keeps_all_its_mass(a, b):
    mass, first, second = (
        integrate.quad(
            lambda x, k=k: x**k * stats.norm.pdf(x, 0.3), 0, 1, weight="alg", wvar=(a - 1, b - 1)
        )[0]
        for k in range(3)
    )
    beta, normal = ld.as_belief(stats.beta(a, b)), ln.Normal(0.3, var=1)
    product = ln.combine(beta, normal)
    assert product.mean == pytest.approx(first / mass, rel=1e-5)
    assert product.var == pytest.approx(second / mass - (first / mass) ** 2, rel=1e-5)
    assert ln.log_overlap(beta, normal) == pytest.approx(
        np.log(mass / special.beta(a, b)), abs=1e-5
    )


@pytest.mark.parametrize("var", [0.01, 2, 9])
def test_a_long_tail_counts_in_the_variance(var):
    image = ln.pushforward(ld.exp, ln.Normal(0, var=var))
    assert (image.mean, image.var) == pytest.approx(stats.lognorm(var**0.5).stats(), rel=1e-6)


def test_an_image_that_loses_mass_is_refused():
    with pytest.raises(ValueError, match="undefined"):
        ln.pushforward(ld.log, ln.Normal(0, var=1)).moments()
    with pytest.raises(ln.ConvergenceError, match="too near an edge"):
        ln.pushforward(ld.logit, ld.Beta(0.1, 0.1)).moments()


def test_densities_with_nothing_in_common_contradict():
    pair = ld.as_belief(stats.uniform(0, 1)), ld.as_belief(stats.uniform(2, 1))
    with pytest.raises(ln.ContradictionError):
        ln.combine(*pair).moments()


@pytest.mark.parametrize("size", [2, 5, 12])
def test_a_vague_gaussian_leaves_a_density_on_vectors_as_it_was(size):
    student = ld.as_belief(stats.multivariate_t(np.full(size, 3.0), df=30))
    vague = ln.Gaussian(np.zeros(size), np.multiply.outer([1e4, 1e12], np.eye(size)))
    product = ln.combine(student, vague)
    np.testing.assert_allclose(product.mean, 3, atol=0.03)
    np.testing.assert_allclose(product.var, 30 / 28, rtol=0.06)
    np.testing.assert_allclose(
        ln.log_overlap(student, vague), vague.log_density(np.full(size, 3.0)), atol=0.03
    )
