"""Densities without a family, in batches too, and the pairs that the catalogue leaves out."""

import pickle

import numpy as np
import pytest
from scipy import stats

import lenticulum as ln
import lenticulum_distributions as ld

X = np.array([-3.0, 0.2, 1.1, 4.0, 15.0])
LAPLACE = ld.as_belief(stats.laplace(1, 2))


def density(belief, x):
    return np.exp(ln.belief_logdensity(belief, x))


def test_a_convolution_of_a_batch_has_the_known_density():
    scales = np.array([0.5, 2.0])
    waits = ld.as_belief(stats.expon(scale=scales))
    total = ln.Add().message("z", x=waits, y=ln.Normal(1, var=0.25))
    expected = stats.exponnorm(scales / 0.5, 1, 0.5)
    assert density(total, X[:, None]) == pytest.approx(expected.pdf(X[:, None]), rel=1e-6)
    assert total[1].var == pytest.approx(expected.var()[1])
    assert total.sample(0, 20_000).mean(axis=0) == pytest.approx(expected.mean(), abs=0.05)


def test_two_densities_add_and_subtract():
    wait = ld.as_belief(stats.expon())
    total, gap = ln.Add().message("z", x=wait, y=wait), ln.Add().message("x", z=wait, y=wait)
    assert density(total, X) == pytest.approx(stats.gamma(2).pdf(X), rel=1e-6)
    assert density(gap, X) == pytest.approx(stats.laplace.pdf(X), rel=1e-6)
    third = ln.Add().message("z", x=total, y=wait)
    assert third.var == pytest.approx(3)
    with pytest.raises(ln.NoRuleError, match="project"):
        density(third, 1.0)


def test_a_convolution_can_be_pooled():
    wait = ld.as_belief(stats.expon())
    pooled = ln.combine(ln.Add().message("z", x=wait, y=ln.Normal(0, var=1)), ln.Normal(3, var=1))
    grid = np.linspace(-10, 15, 5000)
    weights = stats.exponnorm(1).pdf(grid) * stats.norm(3).pdf(grid)
    assert pooled.mean == pytest.approx(np.average(grid, weights=weights), abs=1e-6)


def test_images_keep_their_density():
    moved = ln.LinearGaussian(-3, offset=1, var=0).message("y", x=LAPLACE)
    assert density(moved, X) == pytest.approx(stats.laplace(-2, 6).pdf(X))
    scaled = ln.pushforward(2, ld.Gamma(shape=3, rate=1))
    assert density(scaled, X) == pytest.approx(stats.gamma(3, scale=2).pdf(X))
    assert ln.marginalize(ld.Dirichlet([2, 3, 4]), 1).b == 6
    assert ln.pushforward(-1, ln.SampleBelief([1, 2], space=ld.Positive())).space == ln.Real()


def test_a_blend_has_the_weighted_density_and_draws():
    blend = ln.mix([LAPLACE, ln.Normal([-4, 4], var=1)], [1, 3])
    expected = stats.laplace(1, 2).pdf(X[:, None]) + 3 * stats.norm([-4, 4]).pdf(X[:, None])
    assert density(blend, X[:, None]) == pytest.approx(expected / 4)
    assert blend.sample(0, 20_000).mean(axis=0) == pytest.approx([-2.75, 3.25], abs=0.08)
    assert pickle.loads(pickle.dumps(blend))[1].mean == pytest.approx(3.25)


def test_powers_and_entropies_by_quadrature():
    assert density(ln.temper(LAPLACE, 0.25), X) == pytest.approx(stats.laplace(1, 8).pdf(X))
    apart = ln.mix([ln.Normal(0, var=1e-6), ln.Normal(1000, var=1e-6)])
    assert ln.variable_entropy(apart) == pytest.approx(stats.norm(0, 1e-3).entropy() + np.log(2))
    assert ln.temper(apart, 2).mean == pytest.approx(500)


def test_a_product_that_diverges_has_no_mean():
    gaussian = ln.Normal(0.8, var=0.3)
    for belief in ln.divide(LAPLACE, gaussian), ln.combine(LAPLACE, ln.temper(gaussian, -1)):
        with pytest.raises(ln.ImproperBeliefError):
            ln.belief_mean(belief)
    assert ln.divide(ln.combine(LAPLACE, gaussian), gaussian).var == pytest.approx(8)


def test_a_random_variable_is_not_taken_for_a_flat_belief():
    uniform = ld.as_belief(stats.Uniform(a=0, b=1))
    assert ln.mix([uniform, ln.Normal(2, var=1)]).mean == pytest.approx(1.25)
    humps = ln.mix([ln.Normal(-1, var=1), ln.Normal(2, var=1)])
    assert ln.combine(humps, uniform).mean == pytest.approx(0.5)
    with pytest.raises(ln.NoRuleError, match="project"):
        ln.Add().message("z", x=uniform, y=humps)


def test_samples_of_states_behave_as_their_table():
    states = ln.SampleBelief(["a", "b", "b"], space=ln.Discrete(["a", "b"]))
    assert ln.combine(states, states).probs == pytest.approx([0.2, 0.8])
    assert ln.temper(states, 2).probs == pytest.approx([0.2, 0.8])
    assert ln.variable_entropy(states) == pytest.approx(stats.entropy([1, 2]))
    assert ln.marginalize(states, 0).space == states.space
    dice = ln.CategoricalBelief([1, 3], labels=[10, 20])
    assert ln.mix([dice, ln.DiracBelief(10)]).probs == pytest.approx([0.625, 0.375])
    assert ln.mix([ln.SampleBelief([20, 20]), dice]).mean == pytest.approx(18.75)


def test_samples_on_any_space_can_be_conditioned_on_a_gaussian():
    shares = ln.SampleBelief([[0.2, 0.8], [0.6, 0.4]], space=ld.Simplex(2))
    assert ln.condition(shares, 0, ln.Normal(0.6, var=1e-4)).mean == pytest.approx([0.4])


def test_a_shifted_normal_is_a_gaussian():
    belief = ld.as_belief(1 - 2 * stats.Normal(mu=1, sigma=3))
    assert repr(belief) == "Normal(-1.0, var=36.0)"
    assert isinstance(ld.as_belief(stats.exp(stats.Normal()) * 2), ld.DensityBelief)
