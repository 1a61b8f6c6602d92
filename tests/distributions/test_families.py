"""The families, scipy both ways, fitting and bijections. scipy.stats is the oracle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import lenticulum as ln
import lenticulum_distributions as ld

SCALE = np.array([[2.0, 0.3], [0.3, 0.5]])
PAIRS = [
    (ld.Gamma(shape=2.5, rate=4), stats.gamma(2.5, scale=0.25)),
    (ld.Beta(2, 7), stats.beta(2, 7)),
    (ld.Dirichlet([2, 1.5, 4]), stats.dirichlet([2, 1.5, 4])),
    (ld.Wishart(dof=5, scale=SCALE), stats.wishart(5, SCALE)),
]


@pytest.mark.parametrize(("belief", "oracle"), PAIRS)
def test_each_family_against_scipy(belief, oracle):
    draws = belief.sample(0, 40_000)
    assert_allclose(ln.belief_logdensity(belief, draws[:3]), [oracle.logpdf(x) for x in draws[:3]])
    assert_allclose([belief.mean, belief.var], [oracle.mean(), oracle.var()])
    assert_allclose(ln.variable_entropy(belief), oracle.entropy())
    assert_allclose(
        [draws.mean(axis=0), draws.var(axis=0)], [oracle.mean(), oracle.var()], rtol=0.05
    )
    assert_allclose(ld.as_distribution(belief).logpdf(draws[0]), oracle.logpdf(draws[0]))
    assert_allclose(ld.as_belief(oracle).on(belief.space).natural, belief.natural)


@pytest.mark.parametrize("a", [belief for belief, _ in PAIRS])
@given(st.floats(0.1, 5))
def test_the_algebra(a, power):
    b, points = ln.temper(a, power), a.sample(1, 4)
    product = ln.combine(a, b)
    wanted = (
        ln.belief_logdensity(a, points) + ln.belief_logdensity(b, points) - ln.log_overlap(a, b)
    )
    assert_allclose(ln.belief_logdensity(product, points), wanted, atol=1e-10)
    assert ln.belief_distance(ln.divide(product, b), a) < 1e-9
    assert np.ptp(ln.belief_logdensity(b, points) - power * ln.belief_logdensity(a, points)) < 1e-10
    assert not ln.isproper(ln.divide(a, ln.temper(a, 9)))


@pytest.mark.parametrize(
    "belief", [belief for belief, _ in PAIRS] + [ld.Gamma(shape=0.2, rate=1e6), ld.Beta(900, 3)]
)
def test_fitting_weighted_samples_recovers_the_product(belief):
    weighted = ln.combine(ld.draw(belief, 40_000, rng=0), ln.temper(belief, 0.1))
    assert ln.belief_distance(ld.fit(type(belief), weighted), ln.temper(belief, 1.1)) < 0.03


def test_fits_are_those_of_greatest_likelihood():
    x = stats.gamma(3).rvs(300, random_state=0)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    fitted = ld.fit(ld.Gamma, ln.SampleBelief(x))
    assert_allclose([fitted.shape, fitted.rate], [shape, 1 / scale], rtol=1e-6)
    copies = np.arange(300) % 3
    weighted = ld.fit(stats.gumbel_r, ln.SampleBelief(x, copies)).distribution.args
    assert_allclose(weighted, stats.gumbel_r.fit(np.repeat(x, copies)), rtol=1e-5)
    with pytest.raises(ln.ContradictionError):
        ld.fit(ld.Gamma, ln.SampleBelief([1.0, -1.0]))


def test_supports_and_measures():
    gamma = ld.Gamma(shape=2, rate=1)
    assert ln.combine(gamma, ln.DiracBelief(3)).value == 3
    with pytest.raises(ln.ContradictionError):
        ln.combine(ln.DiracBelief(-1), gamma)
    for other in (ln.Normal(0, 1), ld.Beta(1, 1), ld.as_belief(stats.poisson(2))):
        with pytest.raises((ValueError, ln.NoRuleError)):
            ln.combine(gamma, other)
    with pytest.raises(ValueError, match="different spaces"):
        ln.combine(ld.as_belief(stats.poisson(2)), ln.Normal(0, 1))
    g = ln.FactorGraph()
    with pytest.raises(ln.ContradictionError, match="does not lie in Positive"):
        g.observe(g.variable("x", ld.Positive()), -2)


def test_exact_conversions():
    for d in (stats.norm(1, 2), stats.Normal(mu=1, sigma=2)):
        assert repr(ld.as_belief(d)) == "Normal(1.0, var=4.0)"
    assert ld.as_distribution(ln.Normal(1, 4), frozen=False).standard_deviation() == 2
    assert_allclose(
        ld.as_distribution(ld.as_belief(stats.multivariate_normal([1, 2], SCALE))).cov, SCALE
    )
    assert_allclose(ld.as_belief(stats.bernoulli([0.2, 0.7])).p, [0.2, 0.7])
    assert_allclose(ld.as_belief(stats.binom(2, 0.5)).probs, [0.25, 0.5, 0.25])
    dice = ld.as_belief(ld.as_distribution(ln.CategoricalBelief([1, 3], labels=[2, 9])))
    assert (dice.space.labels, dice.mean) == ((2, 9), pytest.approx(7.25))
    mixture = ld.as_distribution(ln.mix([ln.Normal(0, 1), ln.Normal(4, 1)], [1, 3]))
    assert_allclose(ld.as_belief(mixture).weights, [0.25, 0.75])
    assert ld.draw(stats.wishart(5, SCALE), 7, rng=0).points.shape == (7, 4)
    assert ld.draw(stats.Uniform(a=0, b=1), 7, rng=0).samples.shape == (7,)
    assert ld.draw(stats.poisson([1, 2]), 7, rng=0).batch_shape == (2,)


@pytest.mark.parametrize(
    "d",
    [
        stats.laplace(1, 0.5),
        stats.cauchy(2),
        stats.gamma(2),
        stats.Uniform(a=0, b=1),
        stats.make_distribution(stats.t)(df=3),
    ],
)
@pytest.mark.parametrize("linked", [False, True])
def test_any_density_is_a_prior_or_a_likelihood(d, linked):
    g = ln.FactorGraph()
    x, y = g.variable("x"), g.variable("y", shape=2)
    g.add(ln.Prior(ld.as_belief(d)), x)
    g.add(ln.LinearGaussian(1, var=0.5), x, y[0])
    g.observe(y[0], 0.8)
    g.add(ln.LinearGaussian(1, var=1), x if linked else y[0], y[1])
    edges = {"a": -9, "b": 9, "points": [0, 1]}
    mass, first, second = (
        integrate.quad(lambda x, k=k: x**k * d.pdf(x) * stats.norm.pdf(0.8, x, 0.5**0.5), **edges)[
            0
        ]
        for k in range(3)
    )
    post = ln.infer(g)
    assert_allclose(
        [post[x].mean, post[x].var, post.log_evidence],
        [first / mass, second / mass - (first / mass) ** 2, np.log(mass)],
        atol=1e-6,
    )


def test_batched_and_vector_densities():
    product = ln.combine(ld.as_belief(stats.laplace([0, 3])), ln.Normal(1, 1))
    assert_allclose(
        product.mean[1], ln.combine(ld.as_belief(stats.laplace(3)), ln.Normal(1, 1)).mean
    )
    nearly_normal = ld.as_belief(stats.multivariate_t([2, 0], df=1e6))
    assert_allclose(
        ln.project(ln.combine(nearly_normal, ln.Gaussian([0, 0], 1))).mean, [1, 0], atol=0.03
    )


def test_bijections_carry_the_density():
    y = np.array([-1.0, 0.3, 2.5])
    for bijection in (ld.exp, ld.Bijection(np.exp, np.log)):
        image = ln.pushforward(bijection, ln.Normal(0.2, 0.25))
        oracle = stats.lognorm(0.5, scale=np.exp(0.2))
        assert_allclose(ln.belief_logdensity(image, y), oracle.logpdf(y))
        assert_allclose([image.mean, image.var], oracle.stats(), rtol=1e-6)
    odds = ln.pushforward(ld.logit, ld.Beta(2, 3))
    assert_allclose(odds.mean, special.digamma(2) - special.digamma(3))
    assert_allclose(
        ln.belief_logdensity(ln.pushforward(ld.expit, odds), 0.3), stats.beta.logpdf(0.3, 2, 3)
    )
    shifted = ln.pushforward(ld.Affine(2, 1), ld.Gamma(shape=3, rate=1))
    assert_allclose(ln.belief_logdensity(shifted, y), stats.gamma.logpdf(y, 3, 1, 2))
    assert_allclose(
        ln.pushforward(ld.Affine(SCALE, [1, 0]), ln.Gaussian([0, 0], 1)).cov, SCALE @ SCALE
    )
    assert_allclose(ln.pushforward(ld.exp, ln.SampleBelief([0.0, 1.0])).samples, [1, np.e])


def test_an_affine_image_has_its_density_beside_zero():
    moved = ln.pushforward(ld.Affine(-2, 5), ld.as_belief(stats.t(3)))
    at = np.array([1e-12, -2e-16, 1e-9, 3])
    assert_allclose(moved.log_density(at[:, None]), stats.t(3, 5, 2).logpdf(at))


def test_a_vague_beta_of_scipy_keeps_its_parameters():
    own = ld.as_belief(stats.beta(0.001, 0.002)).on(ld.UnitInterval())
    assert_allclose([own.a, own.b], [0.001, 0.002])


def test_a_fit_that_is_cut_short_is_refused(monkeypatch):
    minimize = optimize.minimize
    monkeypatch.setattr(
        optimize,
        "minimize",
        lambda *args, **kw: minimize(*args, **{**kw, "options": {"maxiter": 3}}),
    )
    with pytest.raises(ln.ConvergenceError, match="did not settle"):
        ld.fit(stats.gumbel_r, ln.SampleBelief([0.1, 0.5, 2.0, 0.9]))
