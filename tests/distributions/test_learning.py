"""Conjugate factors in graphs: exact where they can be, and otherwise as a textbook loop has it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lenticulum as ln
import lenticulum_distributions as ld


def coin(prior, flips):
    g = ln.FactorGraph()
    p, y = g.variable("p", ld.UnitInterval()), g.variable("y", ln.Discrete(2), len(flips))
    g.add(ln.Prior(prior), p)
    g.add(ld.Bernoulli(), p, y)
    g.observe(y, flips)
    return g


@pytest.mark.parametrize("schedule", [None, ln.TreeSchedule()])
def test_coins(schedule):
    post = ln.infer(coin(ld.Beta(2, 7), np.arange(5000) < 3743), schedule=schedule)
    assert post.exact or schedule
    assert_allclose([post["p"].a, post["p"].b, post.free_energy], [3745, 1264, 2828.0533343622])
    post = ln.infer(
        coin(ln.mix([ld.Beta(4, 8), ld.Beta(8, 4)], [0.3, 0.7]), [1, 1, 1, 0]), schedule=schedule
    )
    assert_allclose([*post["p"].weights, post.free_energy], [0.125, 0.875, 2.6545615162])


def test_a_gap_is_predicted_and_teaches_nothing():
    post = ln.infer(coin(ld.Beta(1, 1), [1, 1, None, 0]))
    assert_allclose(
        [post["p"].a, post["p"].b, post["y"].p[2], post.log_evidence], [3, 2, 0.6, -np.log(12)]
    )


def test_counts():
    g = ln.FactorGraph()
    rate, probs = g.variable("rate", ld.Positive(), 2), g.variable("probs", ld.Simplex(3))
    y = g.variable("y", ln.Discrete(list("abc")), 3)
    g.add(ln.Prior(ld.Gamma(shape=2, rate=1)), rate)
    g.add(ld.Poisson([4, np.nan], exposure=3), rate)
    g.add(ln.Prior(ld.Dirichlet([1, 1, 1])), probs)
    g.add(ld.Categorical(), probs, y)
    g.observe(y, list("aac"))
    post = ln.infer(g)
    assert post.exact
    assert_allclose([post[rate].shape, post[rate].rate], [[6, 2], [4, 1]])
    assert_allclose(post[probs].alpha, [3, 1, 2])
    assert_allclose(post.log_evidence, stats.nbinom.logpmf(4, 2, 0.25) + np.log(1 / 3 * 2 / 4 / 5))
    g.observe(rate[1], 7.0)
    assert_allclose(ln.infer(g)[rate].mean, [1.5, 7])


def test_messages_to_a_precision():
    exact = ld.GaussianPrecision().message("precision", y=ln.DiracBelief(-1), x=ln.DiracBelief(2))
    vague = ld.GaussianPrecision().message("precision", y=ln.Normal(2, 4), x=ln.Normal(-1, 2))
    assert_allclose([exact.shape, exact.rate, vague.shape, vague.rate], [1.5, 4.5, 1.5, 7.5])
    ahead = ld.GaussianPrecision(2).message(
        "y", x=ln.Normal(1, 1), precision=ld.Gamma(shape=4, rate=2)
    )
    assert_allclose([ahead.mean, ahead.var], [2, 4.5])


def smoother(y):
    g = ln.FactorGraph()
    x, seen, tau = (
        g.variable("x", shape=len(y)),
        g.variable("y", shape=len(y)),
        g.variable("tau", ld.Positive(), 2),
    )
    g.add(ln.Prior(ln.Normal(0, 100)), x[0])
    g.add(ln.Prior(ld.Gamma(shape=1, rate=0.5)), tau)
    g.add(ld.GaussianPrecision(), x[:-1], x[1:], tau[0])
    g.add(ld.GaussianPrecision(), x, seen, tau[1])
    g.observe(seen, y)
    return g


def test_a_smoother_learns_its_noise_as_a_dense_loop_does():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.5, 60)) + rng.normal(0, 2, 60)
    y[[7, 30]] = np.nan
    maps, targets = [np.diff(np.eye(60), axis=0), np.eye(60)[y == y]], [0, y[y == y]]
    shapes, rates = 1 + np.array([59, 58]) / 2, np.ones(2)
    for _ in range(1500):
        cov = np.linalg.inv(
            np.diag(np.eye(60)[0] / 100)
            + sum(t * m.T @ m for t, m in zip(shapes / rates, maps, strict=True))
        )
        mean = cov @ maps[1].T @ targets[1] * shapes[1] / rates[1]
        rates = (
            0.5
            + np.array(
                [
                    ((m @ mean - t) ** 2).sum() + np.trace(m @ cov @ m.T)
                    for m, t in zip(maps, targets, strict=True)
                ]
            )
            / 2
        )
    bound = (
        special.gammaln(shapes) - shapes * np.log(rates) + np.log(0.5)
    ).sum() - 117 / 2 * np.log(2 * np.pi)
    bound += (
        stats.norm.logpdf(mean[0], 0, 10)
        - cov[0, 0] / 200
        + stats.multivariate_normal(cov=cov).entropy()
    )
    g = smoother(y)
    post = ln.infer(g)
    assert (post.converged, post.exact) == (True, False)
    assert_allclose([post["tau"].shape, post["tau"].rate], [shapes, rates], rtol=1e-5)
    assert_allclose(post["x"].mean, mean, atol=1e-5)
    assert_allclose(post.log_evidence, bound)
    assert_allclose(post["y"].var[7], cov[7, 7] + rates[1] / (shapes[1] - 1), rtol=1e-5)
    energies = [ln.infer(g, max_sweeps=count).free_energy for count in range(1, 25)]
    assert all(after <= before + 1e-8 for before, after in itertools.pairwise(energies))
    assert ln.infer(g, start={"tau": post["tau"]}).sweeps < post.sweeps


def test_a_precision_matrix_is_exact_about_a_known_mean():
    y, g = np.random.default_rng(0).normal(size=(20, 2)) @ [[1, 1], [0, 2]], ln.FactorGraph()
    mean, seen, precision = (
        g.variable("mean", ln.Real(2)),
        g.variable("y", ln.Real(2), 20),
        g.variable("precision", ld.PositiveDefinite(2)),
    )
    g.add(ln.Prior(ld.Wishart(dof=3, scale=np.eye(2))), precision)
    g.add(ld.GaussianPrecision(), mean, seen, precision)
    g.observe(seen, y)
    assert_allclose(ln.infer(g)[mean].mean, y.mean(axis=0))
    g.observe(mean, [0, 0])
    post = ln.infer(g)
    assert (post.exact, post[precision].dof) == (True, 23)
    assert_allclose(post[precision].scale, np.linalg.inv(np.eye(2) + y.T @ y))


def test_an_hmm_learns_both_tables():
    rng, states = np.random.default_rng(0), [0]
    step, emission = (
        np.array([[0.95, 0.05], [0.1, 0.9]]),
        np.array([[0.8, 0.15, 0.05], [0.1, 0.1, 0.8]]),
    )
    for _ in range(1999):
        states.append(int(rng.random() < step[states[-1], 1]))
    g = ln.FactorGraph()
    s, y = g.variable("s", ln.Discrete(2), 2000), g.variable("y", ln.Discrete(3), 2000)
    a, b = g.variable("a", ld.Simplex(2, rows=2)), g.variable("b", ld.Simplex(3, rows=2))
    g.add(ln.Prior(ld.Dirichlet(np.ones((2, 2)))), a)
    g.add(ln.Prior(ld.Dirichlet(np.ones(3))), b)
    g.add(ld.Transition(), a, s[:-1], s[1:])
    g.add(ld.Transition(), b, s, y)
    g.observe(y, [rng.choice(3, p=emission[state]) for state in states])
    post = ln.infer(g)
    order = np.argsort(post[b].mean[:, 2])
    assert_allclose(post[b].mean[order], emission, atol=0.07)
    assert_allclose(post[a].mean[order][:, order], step, atol=0.04)
    for tables in ([0, 1], [1, 0]):
        assert_allclose(
            ln.infer(g, start={b: emission[tables]})[b].mean, emission[tables], atol=0.07
        )


@pytest.mark.parametrize("size", [1, 2])
def test_a_mixture_breaks_its_symmetry_reproducibly(size):
    rng, g = np.random.default_rng(0), ln.FactorGraph()
    centres = np.outer([-5, 0, 6], np.ones(size))
    z, y = g.variable("z", ln.Discrete(3), 600), g.variable("y", ln.Real(size), 600)
    means, weights = g.variable("means", ln.Real(size), 3), g.variable("weights", ld.Simplex(3))
    prior = ld.Gamma(shape=1, rate=1) if size == 1 else ld.Wishart(dof=2, scale=np.eye(2))
    precisions = g.variable("precisions", prior.space, 3)
    g.add(ln.Prior(ln.Gaussian(np.zeros(size), 100)), means)
    g.add(ln.Prior(prior), precisions)
    g.add(ln.Prior(ld.Dirichlet(np.ones(3))), weights)
    g.add(ld.Categorical(), weights, z)
    g.add(ld.GaussianMixture(3), z, *means, *precisions, y)
    g.observe(y, centres[rng.choice(3, 600, p=[0.2, 0.3, 0.5])] + rng.normal(size=(600, size)))
    post = ln.infer(g)
    order = np.argsort(post[means].mean[:, 0])
    assert_allclose(post[means].mean[order], centres, atol=0.25)
    assert_allclose(post[weights].mean[order], [0.2, 0.3, 0.5], atol=0.05)
    assert (ln.infer(g)[means].mean == post[means].mean).all()
    chosen = ln.infer(g, start={means: ln.Gaussian(centres[::-1], 1)})
    assert_allclose(chosen[means].mean, centres[::-1], atol=0.25)
    assert_allclose(chosen.free_energy, post.free_energy)


def test_a_missing_reading_of_a_mixture_is_predicted_and_teaches_nothing():
    def solved(readings):
        g = ln.FactorGraph()
        z = g.variable("z", ln.Discrete(2), shape=len(readings))
        y = g.variable("y", shape=len(readings))
        means, precisions = g.variable("m", shape=2), g.variable("t", ld.Positive(), shape=2)
        g.add(ln.Prior(ln.CategoricalBelief([0.25, 0.75])), z)
        g.add(ln.Prior(ln.Normal([0, 8], var=4)), means)
        g.add(ln.Prior(ld.Gamma(shape=1, rate=1)), precisions)
        g.add(ld.GaussianMixture(2), z, means[0], means[1], precisions[0], precisions[1], y)
        g.observe(y, readings)
        post = ln.infer(g)
        return post[means], post[precisions], post[y], post.log_evidence

    rng = np.random.default_rng(0)
    readings = 8 * (rng.random(60) < 0.75) + rng.normal(size=60)
    before, (means, precisions, y, evidence) = solved(readings), solved(np.append(readings, np.nan))
    np.testing.assert_allclose(means.mean, before[0].mean, atol=1e-6)
    assert evidence == pytest.approx(before[3], abs=1e-6)
    centre = means.mean @ [0.25, 0.75]
    spreads = (means.mean - centre) ** 2 + means.var + precisions.rate / (precisions.shape - 1)
    assert (y.mean[-1], y.var[-1]) == pytest.approx((centre, spreads @ [0.25, 0.75]), rel=1e-5)
