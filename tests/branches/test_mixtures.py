import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import lenticulum as ln
from lenticulum_core.mixtures.algebra import log_mixture_product

seeds = st.integers(0, 2**32 - 1)


def mixture(rng, count, size=2, batch=()):
    roots = rng.standard_normal((*batch, count, size, size))
    gaussians = ln.Gaussian(
        3 * rng.standard_normal((*batch, count, size)), roots @ roots.mT + 0.1 * np.eye(size)
    )
    return ln.MixtureBelief(gaussians, rng.random((*batch, count)))


@given(seeds)
def test_the_density_of_a_product_is_the_product_over_the_overlap(seed):
    rng = np.random.default_rng(seed)
    a, points = mixture(rng, 3, batch=(2,)), rng.standard_normal((5, 1, 2))
    likelihood = ln.GaussianBelief([1.0, 0.0], [[2.0, 0], [0, 0]])
    others = [
        mixture(rng, 2),
        ln.Gaussian([0, 1], 2),
        likelihood,
        ln.mix([likelihood, ln.Gaussian([1, 1], 1)]),
        ln.GaussianBelief([0.1, 0], -1e-3),
    ]
    for b in others:
        wanted = (
            ln.belief_logdensity(a, points) + ln.belief_logdensity(b, points) - ln.log_overlap(a, b)
        )
        for product in (ln.combine(a, b), ln.combine(b, a)):
            assert_allclose(ln.belief_logdensity(product, points), wanted, atol=1e-8)


def test_density_moments_and_samples():
    belief = ln.mix([ln.Normal(-2, 1), ln.Normal(3, 4)], [1, 3])
    assert_allclose(belief.weights, [0.25, 0.75])
    assert_allclose(belief.components.mean, [-2, 3])
    assert_allclose(
        np.exp(ln.belief_logdensity(belief, 1)), stats.norm.pdf(1, [-2, 3], [1, 2]) @ [0.25, 0.75]
    )
    assert_allclose([belief.mean, belief.var, ln.project(belief).var], [1.75, 7.9375, 7.9375])
    draws = belief.sample(0, 20_000)
    assert (
        stats.kstest(
            draws, lambda x: stats.norm.cdf(x[:, None], [-2, 3], [1, 2]) @ [0.25, 0.75]
        ).pvalue
        > 0.01
    )
    batch = mixture(np.random.default_rng(0), 3, batch=(2, 2))
    assert_allclose(batch.sample(0, 40_000).mean(axis=0), batch.mean, atol=0.1)
    assert_allclose(batch[1, 0].cov, batch.cov[1, 0])


def test_marginals_conditionals_and_images():
    belief = mixture(np.random.default_rng(1), 4)
    first = ln.marginalize(belief, 0)
    second = ln.condition(belief, 0, 0.7)
    parts = ln.belief_logdensity(first, 0.7) + ln.belief_logdensity(second, [-1.0])
    assert_allclose(parts, ln.belief_logdensity(belief, [0.7, -1.0]))
    matrix = np.array([[1.0, 2.0]])
    for image in (ln.pushforward(matrix, belief), ln.pushforward(ln.Dot(matrix[0]), belief)):
        assert_allclose(image.weights, belief.weights)
        assert_allclose(np.ravel(image.var), (matrix @ belief.cov @ matrix.T)[0])
    total = ln.Add().message("z", x=belief, y=belief)
    assert total.size == 16
    assert_allclose(total.cov, 2 * belief.cov)


def test_mix_keeps_each_kind():
    points = ln.mix([ln.DiracBelief(0), ln.DiracBelief(4)], [3, 1])
    assert isinstance(points.components, ln.DiracBelief)
    assert_allclose(
        ln.combine(points, ln.Gaussian(4, 8)).weights, special.softmax(np.log([3, 1]) - [1, 0])
    )
    assert_allclose(ln.combine(points, ln.mix([ln.DiracBelief(4), ln.DiracBelief(5)])).mean, [4])
    with pytest.raises(ln.ContradictionError):
        ln.combine(points, ln.DiracBelief(1))
    union = ln.mix([ln.SampleBelief([0.0, 1.0]), ln.SampleBelief([5.0])], [1, 1])
    assert_allclose([union.samples, union.weights], [[0, 1, 5], [0.25, 0.25, 0.5]])
    assert_allclose(ln.mix([ln.BernoulliBelief(0.2), ln.BernoulliBelief(0.6)]).p, 0.4)
    nested = ln.mix([points, ln.Gaussian(1, 1)])
    assert_allclose(nested.weights, [0.375, 0.125, 0.5])
    assert_allclose(ln.combine(nested, ln.DiracBelief(2)).value, [2])
    cloud = ln.combine(ln.SampleBelief([0.0, 1.0]), ln.mix([ln.Normal(0, 1), ln.Normal(5, 1)]))
    assert_allclose(
        cloud.weights[0] / cloud.weights[1],
        stats.norm.pdf([0, 5]).sum() / stats.norm.pdf([1, 4]).sum(),
    )


@given(seeds, st.integers(1, 12), st.integers(1, 3))
def test_merging_keeps_the_mean_and_covariance(seed, limit, size):
    belief = mixture(np.random.default_rng(seed), 40, size, (3,))
    reduced = belief.reduce(limit)
    assert reduced.weights.shape == (3, limit)
    assert_allclose(reduced.mean, belief.mean, atol=1e-12)
    assert_allclose(reduced.cov, belief.cov, atol=1e-11)


@given(seeds)
def test_a_merge_takes_the_pair_of_least_cost(seed):
    belief = mixture(np.random.default_rng(seed), 5)
    weights, parts = belief.weights, belief.components

    def pooled(pair):
        return ln.MixtureBelief(parts[list(pair)], weights[list(pair)])

    def cost(pair):
        own = weights[list(pair)]
        return (
            own.sum() * np.linalg.slogdet(pooled(pair).cov)[1]
            - own @ np.linalg.slogdet(parts[list(pair)].cov)[1]
        )

    wanted = pooled(min(itertools.combinations(range(5), 2), key=cost)).mean
    assert np.abs(belief.reduce(4).components.mean - wanted).max(axis=1).min() < 1e-12


def test_pruning_reports_its_loss_and_points_merge():
    belief = ln.MixtureBelief(
        ln.DiracBelief([0, 0.1, 9, 9.1, 50], space=ln.Real()), [0.3, 0.3, 0.2, 0.199, 0.001]
    )
    reduced = belief.reduce(2, prune=0.01)
    assert_allclose(reduced.discarded, 0.001)
    assert_allclose(np.sort(reduced.components.mean), [0.05, 9.05], atol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ln.mix([]),
        lambda: ln.mix([ln.Normal(0, 1)], [1, 2]),
        lambda: ln.mix([ln.Normal(0, 1)] * 2, [1, -1]),
        lambda: ln.mix([ln.Normal(0, 1)] * 2, [0, 0]),
        lambda: ln.mix([ln.Normal(0, 1), ln.Gaussian([0, 0], 1)]),
        lambda: ln.mix([ln.Normal(0, 1)]).reduce(0),
    ],
)
def test_bad_input(make):
    with pytest.raises(ValueError, match=r"\w"):
        make()


def test_the_evidence_counts_light_components_that_another_belief_favours():
    centres, grid = np.arange(30.0), np.linspace(-10, 40, 20_001)
    weights = np.exp(-centres) / np.exp(-centres).sum()
    falling = ln.MixtureBelief(ln.Normal(centres, var=25), weights)
    last = ln.Normal(29, var=0.01)
    density = stats.norm(centres, 5).pdf(grid[:, None]) @ weights
    expected = density**2 @ stats.norm(29, 0.1).pdf(grid) * (grid[1] - grid[0])
    assert log_mixture_product([falling, falling, last]) == pytest.approx(np.log(expected))
