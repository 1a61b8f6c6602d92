import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import lenticulum as ln
import lenticulum_distributions as ld
import lenticulum_particles as lp

METHODS = ["systematic", "stratified", "residual"]


@pytest.mark.parametrize("method", METHODS)
@given(st.integers(0, 2**32 - 1), st.integers(1, 50))
def test_resampling_keeps_the_count_and_never_picks_a_zero(method, seed, count):
    weights = np.random.default_rng(seed).random(8) * [0, 1, 1, 0, 1, 1, 1, 0]
    picks = lp.resample(
        ln.SampleBelief(np.arange(8.0), weights), count, method=method, rng=seed
    ).samples
    copies, shares = np.bincount(picks.astype(int), minlength=8), count * weights / weights.sum()
    assert copies.sum() == count
    assert not copies[weights == 0].any()
    assert (copies > shares - 2).all()


@pytest.mark.parametrize("method", METHODS)
def test_resampling_is_unbiased(method):
    many = ln.SampleBelief(np.arange(4.0), np.tile([0.07, 0.4, 0.33, 0.2], (4000, 1)))
    picks = lp.resample(many, 5, method=method, rng=0).samples
    assert_allclose(
        np.bincount(picks.astype(int).ravel()) / picks.size, many.weights[0], atol=0.006
    )
    assert_allclose(lp.effective_sample_size([-1e4, -1e4, -np.inf]), 2)


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_kernel_densities_match_scipy_even_far_out(size):
    rng = np.random.default_rng(size)
    points = rng.standard_t(5, (6000, size)) @ rng.normal(size=(size, size)) + 1e4
    weights, queries = (
        rng.random(6000) ** 4,
        np.vstack([points[:5000], 1e4 + 9 * rng.normal(size=(500, size))]),
    )
    ours = ln.belief_logdensity(lp.kde(ln.SampleBelief(points, weights)), queries)
    assert_allclose(
        ours[4000:],
        stats.gaussian_kde(points.T, weights=weights).logpdf(queries[4000:].T),
        atol=1e-3,
    )


def test_two_particle_sets_pool_through_a_density():
    a, b = (ln.SampleBelief(ln.Normal(mean, 1).sample(mean, 20_000)) for mean in (0, 2))
    for pooled in (
        ln.combine(a, lp.kde(b)),
        ln.combine(lp.kde(a), lp.kde(b)),
        ln.combine(lp.kde(a), ln.Normal(2, 1)),
    ):
        assert_allclose([pooled.mean, pooled.var], [1, 0.5], atol=0.03)
    assert_allclose(
        ln.log_overlap(lp.kde(a), lp.kde(b)), stats.norm.logpdf(2, 0, 2**0.5), atol=0.04
    )
    with pytest.raises(ln.ImproperBeliefError, match="every direction"):
        lp.kde(np.outer(np.arange(9.0), [1, 2]))


def test_arithmetic_tracks_dependence():
    rng = np.random.default_rng(0)
    x, y = (lp.uncertain(ln.Normal(mean, var), 20_000, rng) for mean, var in [(1, 4), (2, 9)])
    assert not (x - x).samples.any()
    assert_allclose(
        [(x + y).var, (x + x).var, (x * y).mean, (x > 1).mean], [13, 16, 2, 0.5], rtol=0.04
    )
    assert_allclose((np.sin(x) ** 2 + np.cos(x) ** 2).samples, 1)
    assert_allclose(np.where(x > 0, x, -x).samples, abs(x).samples)
    vector = np.array([1.0, 2.0]) * x + [0, 1]
    assert_allclose((np.array([[1, 1], [0, 1]]) @ vector)[0].samples, (3 * x + 1).samples)
    assert_allclose(np.sum(np.stack([x, y])).samples, (x + y).samples)
    assert_allclose(vector.belief().cov, x.var * np.outer([1, 2], [1, 2]))
    z = x
    z += 1
    assert_allclose((z - x).samples, 1)
    with pytest.raises(ValueError, match="disagree"):
        bool(x > 0)


def walk(drift=0.5):
    return lp.Model(
        ln.Normal(0, 1),
        lambda rng, x, t: 0.9 * x + drift * rng.standard_normal(x.shape),
        lambda y, x, t: stats.norm.logpdf(y, x),
        lambda new, x, t: stats.norm.logpdf(new, 0.9 * x, drift),
    )


GUIDE = lp.Proposal(
    lambda rng, x, y, t: 0.72 * x + 0.2 * y + 0.2**0.5 * rng.standard_normal(x.shape),
    lambda new, x, y, t: stats.norm.logpdf(new, 0.72 * x + 0.2 * y, 0.2**0.5),
)
READINGS = np.array([0.3, 1.2, np.nan, 2.0, 0.4, -1.0, np.nan, 0.1])


def exactly(step=None):
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=8), g.variable("y", shape=8)
    g.add(ln.Prior(ln.Normal(0, 1)), x[0])
    g.add(step or ln.LinearGaussian(0.9, var=0.25), x[:-1], x[1:])
    g.add(ln.LinearGaussian(1, var=1), x, y)
    g.observe(y, READINGS)
    return ln.infer(g)


@pytest.mark.parametrize("proposal", [None, GUIDE])
def test_errors_fall_at_the_monte_carlo_rate_and_the_evidence_is_unbiased(proposal):
    post, errors = exactly(), []
    for n in (30, 3000):
        runs = [
            lp.run_filter(walk(), READINGS, n, rng=seed, proposal=proposal) for seed in range(150)
        ]
        errors.append(np.sqrt(np.mean([(run.mean[-1] - post["x"].mean[-1]) ** 2 for run in runs])))
        ratios = np.exp([run.log_evidence - post.log_evidence for run in runs])
        assert abs(ratios.mean() - 1) < 3.5 * stats.sem(ratios)
    assert 7 < errors[0] / errors[1] < 14


def test_stepping_smoothing_and_seeds():
    run, running = (
        lp.run_filter(walk(), READINGS, 20_000, rng=1, keep=True),
        lp.ParticleFilter(walk(), 20_000, rng=1),
    )
    assert sum(map(running.step, READINGS)) == run.log_evidence
    assert_allclose(running.belief.mean, run.mean[-1])
    smoothed, exact = lp.smooth(run, 20_000, rng=0), exactly()["x"]
    assert_allclose([smoothed.mean, smoothed.var], [exact.mean, exact.var], atol=0.025)
    assert not smoothed.collapsed
    assert (lp.smooth(run, 9, rng=2).paths == lp.smooth(run, 9, rng=2).paths).all()


def test_a_collapse_is_reported():
    model = lp.Model(ln.SampleBelief([0.0, 1.0]), lambda rng, x, t: x, walk().log_likelihood)
    running = lp.ParticleFilter(model)
    assert (running.step(np.nan), running.collapsed) == (0, False)
    assert_allclose(running.belief.weights, 0.5)
    running.step(100.0)
    assert_allclose(
        [np.diff(running.belief.log_weights)[0], -running.log_evidence], [99.5, 4902.1120857]
    )
    assert running.collapsed
    assert "COLLAPSED at step 1" in repr(lp.run_filter(model, [None, 100.0, 1.0]))
    with pytest.raises(ValueError, match="step 0, a log-density is nan"):
        lp.run_filter(
            lp.Model(ln.Normal(0, 1), model.transition, lambda y, x, t: x * np.nan), [1.0]
        )


def test_a_simulator_in_a_chain_of_gaussian_factors():
    step = lp.Simulator(
        lambda rng, x: 0.9 * x + 0.5 * rng.standard_normal(x.shape),
        lambda y, x: stats.norm.logpdf(y, 0.9 * x, 0.5),
    )
    post, exact = exactly(step), exactly()
    assert not post.exact
    assert_allclose([post["x"].mean, post["x"].var], [exact["x"].mean, exact["x"].var], atol=0.03)
    assert_allclose(post.log_evidence, exact.log_evidence, atol=0.06)


@pytest.mark.parametrize("sampled", [False, True])
def test_a_simulator_in_both_directions(sampled):
    noisy = lp.Simulator(
        lambda rng, x: x**2 + rng.laplace(size=x.shape), lambda y, x: stats.laplace.logpdf(y, x**2)
    )
    prior, g = ln.Normal(1, 1), ln.FactorGraph()
    x, y, z = g.variable("x"), g.variable("y"), g.variable("z")
    g.add(ln.Prior(ln.SampleBelief(prior.sample(0, 50_000)) if sampled else prior), x)
    g.add(noisy, x, y)
    g.add(ln.LinearGaussian(2, var=1), y, z)
    assert_allclose([ln.infer(g)[z].mean, ln.infer(g)[z].var], [4, 33], rtol=0.05)
    g.observe(y, 3.0)
    axis = np.linspace(-6, 8, 20_001)
    logs = stats.norm.logpdf(axis, 1) + stats.laplace.logpdf(3, axis**2)
    post = ln.infer(g)
    assert_allclose(
        [post[x].mean, post.log_evidence],
        [special.softmax(logs) @ axis, special.logsumexp(logs) + np.log(7e-4)],
        atol=0.02,
    )


def test_large_draws_are_independent_and_survive_pickling():
    model = lp.Model(ln.Normal(0, 0), lambda rng, x, t: rng.normal(x, 2), walk().log_likelihood)
    running = lp.ParticleFilter(model, 60_000, rng=0)
    running.step(), running.step()
    first, second = running.belief.samples.reshape(2, -1)
    assert_allclose(np.cov(first, second), 4 * np.eye(2), atol=0.1)
    copy = pickle.loads(pickle.dumps(running._rng))
    assert (copy.standard_normal(50_000) == running._rng.standard_normal(50_000)).all()


def simulated_vector(log_density, var):
    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(3)), g.variable("y", ln.Real(3))
    g.add(ln.Prior(ln.Gaussian(np.zeros(3), var)), x)
    g.add(lp.Simulator(lambda rng, x: rng.normal(x), log_density), x, y)
    g.observe(y, np.full(3, 3.0))
    return ln.infer(g), x


def test_a_simulator_of_vectors_overrules_a_vague_prior():
    post, x = simulated_vector(lambda y, x: stats.norm.logpdf(y, x).sum(-1), 1e6)
    np.testing.assert_allclose(post[x].mean, 3, atol=0.03)
    np.testing.assert_allclose(post[x].var, 1, rtol=0.04)
    assert post.log_evidence == pytest.approx(3 * stats.norm.logpdf(3, 0, 1e3), abs=0.03)


def test_a_likelihood_that_no_sample_can_follow_is_refused():
    def shell(y, x):
        return -1e14 * (np.linalg.norm(x - y, axis=-1) - 1) ** 2

    with pytest.raises(ln.ConvergenceError):
        simulated_vector(shell, 1)


def test_a_filter_refuses_states_that_are_nan():
    model = lp.Model(
        ln.Normal(0, var=1), lambda rng, x, t: x * np.nan, lambda y, x, t: np.zeros(50)
    )
    with pytest.raises(ValueError, match=r"step 1.*NaN"):
        lp.run_filter(model, [1.0, 2.0], 50, rng=0)


@pytest.mark.parametrize("size", [1, 2])
def test_simulated_readings_count_around_a_loop(size):
    def solved(reading, pinned):
        g = ln.FactorGraph()
        x, y = (g.variable(name, ln.Real(size), shape=3) for name in "xy")
        g.add(ln.Prior(ln.Gaussian(np.zeros(size), 4)), x)
        g.add(ln.LinearGaussian(1, var=1), x, x[[1, 2, 0]])
        g.add(reading, x, y)
        g.observe(y, np.arange(3.0 * size).reshape(3, size))
        if pinned:
            g.observe(x[1], np.ones(size))
        return ln.infer(g)[x]

    simulator = lp.Simulator(
        lambda rng, x: rng.normal(x), lambda y, x: stats.norm.logpdf(y, x).sum(-1)
    )
    for pinned in (False, True):
        ours, exact = solved(simulator, pinned), solved(ln.LinearGaussian(1, var=1), pinned)
        assert_allclose(ours.mean, exact.mean, atol=0.03)
        assert_allclose(ours.var, exact.var, atol=0.02)


def test_a_simulator_draws_its_input_from_a_skewed_density():
    g = ln.FactorGraph()
    x, y = g.variable("x"), g.variable("y")
    g.add(ln.Prior(ld.as_belief(stats.expon())), x)
    cube = lp.Simulator(lambda rng, x: rng.normal(x**3), lambda y, x: stats.norm.logpdf(y, x**3))
    g.add(cube, x, y)
    assert ln.infer(g)[y].mean == pytest.approx(6, abs=0.6)  # a Gaussian of those moments gives 4


@pytest.mark.parametrize("rule", ["scott", "silverman"])
def test_named_bandwidths_are_those_of_scipy(rule):
    points = np.random.default_rng(0).normal(size=(200, 3))
    assert lp.kde(points, rule).kernel == pytest.approx(
        stats.gaussian_kde(points.T, rule).covariance
    )
    with pytest.raises(ValueError, match="a number, 'scott' or 'silverman'"):
        lp.kde(points, rule.upper())
