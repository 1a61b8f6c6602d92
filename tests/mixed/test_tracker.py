"""A regime, outliers and unknown noise together, against sums, quadrature and Gibbs sampling."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lenticulum as ln
import lenticulum_distributions as ld
from mixed import tracking


@pytest.mark.parametrize(
    ("steps", "outliers", "method"),
    [(3, "scaled", "enumeration"), (12, "known", "merging"), (300, "scaled", "merging")],
)
def test_it_agrees_with_gibbs_sampling(steps, outliers, method):
    y = tracking.simulate(steps, 1).y
    y[5::17] = np.nan
    x, moving, wild, precision = tracking.gibbs(y, outliers, min(3000 // steps, 200), 200)
    post = ln.infer(tracking.graph(y, outliers))
    assert (post.method, post.converged, post.exact) == (method, True, False)
    errors = (post["x"].mean - x.mean(axis=0)) / x.std(axis=0)
    assert np.sqrt(np.mean(errors**2)) < 0.1
    assert 0.82 < np.median(post["x"].std / x.std(axis=0)) < 1.05
    assert np.abs(post["moving"].p - moving.mean(axis=0)).mean() < 0.02
    assert np.abs(post["wild"].p - wild.mean(axis=0)).mean() < 0.01
    assert abs(post["precision"].mean - precision.mean()) < 0.25 * precision.std()


def test_a_long_track_is_calibrated_and_can_be_sampled():
    track = tracking.simulate(2000, 1)
    post = ln.infer(tracking.graph(track.y, "known"))
    assert_allclose(np.std((post["x"].mean - track.x) / post["x"].std), 1, atol=0.07)
    assert abs(post["precision"].mean - 0.4**-2) < 3 * post["precision"].std
    assert post["x"].std.max() < 0.8  # no stretch is lost
    for p, truth in ((post["moving"].p, track.moving), (post["wild"].p, track.wild)):
        assert_allclose(np.mean((p - truth) ** 2), np.mean(p * (1 - p)), rtol=0.3)
    draws = post.sample(0, 20)
    assert np.abs(draws["wild"].mean(axis=0) - post["wild"].p).mean() < 0.03
    assert_allclose(draws["precision"].mean(), post["precision"].mean, rtol=0.05)


def test_units_do_not_matter():
    y = tracking.simulate(40, 2).y
    plain, small = (ln.infer(tracking.graph(y, "known", unit)) for unit in (1, 1e-3))
    assert_allclose(small["x"].mean * 1e3, plain["x"].mean, atol=1e-4)
    assert_allclose(small.log_evidence + 39 * np.log(1e-3), plain.log_evidence, atol=1e-4)


def test_two_kinds_of_switch_without_a_prior_are_close_to_their_every_case():
    g, step = ln.FactorGraph(), np.array([[1, 1.0], [0, 1]])
    x, y = g.variable("x", ln.Real(2), 5), g.variable("y", shape=5)
    wild, turning = g.variable("wild", ln.Discrete(2), 5), g.variable("turn", ln.Discrete(2), 4)
    g.add(ln.Switch([ln.LinearGaussian(step, var=q) for q in (0.01, 1)]), turning, x[:-1], x[1:])
    g.add(ln.Switch([ln.LinearGaussian([[1, 0]], var=r) for r in (0.1, 9)]), wild, x, y)
    g.add(ln.Conditional(tracking.STAY), turning[:-1], turning[1:])
    g.add(ln.Conditional([[0.95, 0.05], [0.7, 0.3]]), turning, wild[1:])
    g.observe(wild[0], 0)
    g.observe(y, [0, 1.1, 1.9, 6.5, 4.2])
    exact, post = ln.infer(g), ln.infer(g, max_components=2)
    assert (exact.exact, post.method) == (True, "merging")
    assert ln.belief_distance(ln.project(post[x]), ln.project(exact[x])).max() < 0.3
    for switch in (wild, turning):
        assert_allclose(post[switch].p, exact[switch].p, atol=0.03)
    assert_allclose(post.log_evidence, exact.log_evidence, atol=0.15)


def test_a_loop_builds_the_same_tracker():
    g, data = ln.FactorGraph(), tracking.simulate(20, 0).y
    x, y = g.variable("x", shape=20), g.variable("y", shape=20)
    moving, wild = g.variable("moving", ln.Discrete(2), 19), g.variable("wild", ln.Discrete(2), 20)
    pairs = zip(tracking.DRIFTS, tracking.STEPS, strict=True)
    motion = ln.Switch([ln.LinearGaussian(1, offset=drift, var=var) for drift, var in pairs])
    for t in range(20):
        g.add(ln.Switch([ln.LinearGaussian(1, var=r) for r in (0.2, 25)]), wild[t], x[t], y[t])
        g.add(ln.Prior(ln.BernoulliBelief(tracking.WILD)), wild[t])
        if t:
            g.add(motion, moving[t - 1], x[t - 1], x[t])
    g.add(ln.Conditional(tracking.STAY), moving[:-1], moving[1:])
    g.observe(y, data)
    whole = tracking.graph(data, "known")
    whole.observe("precision", 5.0)
    assert_allclose(ln.infer(g)[x].mean, ln.infer(whole)["x"].mean, atol=1e-6)


def test_the_evidence_is_a_close_bound_on_the_integral_over_the_noise():
    y, grid = tracking.simulate(100, 3).y, np.linspace(2, 14, 25)
    g, logs = tracking.graph(y, "known"), []
    post = ln.infer(g)
    for precision in grid:
        g.observe(g["precision"], precision)
        logs.append(ln.infer(g).log_evidence)
    assert 0 < special.logsumexp(logs) + np.log(0.5) - post.log_evidence < 0.5


@pytest.mark.parametrize("spelling", ["scaled", "known", "own"])
def test_readings_of_one_value_agree_with_quadrature(spelling):
    rng, g = np.random.default_rng(0), ln.FactorGraph()
    data = 3 + rng.normal(size=60) * np.where(rng.random(60) < 0.1, 5, 0.5)
    x, y, wild = g.variable("x"), g.variable("y", shape=61), g.variable("wild", ln.Discrete(2), 61)
    precision = g.variable("precision", ld.Positive(), 2)
    g.add(ln.Prior(ln.Normal(0, var=25)), x)
    g.add(ln.Prior(ln.BernoulliBelief(0.1)), wild)
    g.add(ln.Prior(ld.Gamma(shape=[2, 1e6], rate=[1, 25e6])), precision)
    other, own = {
        "scaled": (ld.GaussianPrecision(scale=10), ()),
        "known": (ln.LinearGaussian(1, var=25), ()),
        "own": (ld.GaussianPrecision(), (precision[1],)),
    }[spelling]
    g.add(ln.Switch([ld.GaussianPrecision(), other]), wild, x, y, precision[0], *own)
    g.observe(y, [*data, np.nan])
    post = ln.infer(g)

    xs, taus = np.linspace(2.4, 3.6, 61)[:, None, None], np.linspace(0.2, 12, 60)[:, None]
    tame = 0.9 * stats.norm.pdf(data, xs, taus**-0.5)
    far = 0.1 * stats.norm.pdf(data, xs, 10 * taus**-0.5 if spelling == "scaled" else 5)
    joint = (tame + far).prod(axis=-1, keepdims=True) * stats.norm.pdf(xs, 0, 5)
    joint *= stats.gamma.pdf(taus, 2)
    weights = joint / joint.sum()
    mean = (weights * xs).sum()
    assert_allclose(post[x].mean, mean, atol=0.005)
    assert_allclose(post[x].var, (weights * (xs - mean) ** 2).sum(), rtol=0.1)
    assert_allclose(post[precision].mean[0], (weights * taus).sum(), rtol=0.02)
    assert_allclose(post[wild].p, [*(weights * far / (tame + far)).sum((0, 1)), 0.1], atol=0.04)
    assert_allclose(post.log_evidence, np.log(joint.sum() * 0.02 * 0.2) - 0.1, atol=0.1)


def test_a_student_t_within_a_switch_agrees_with_quadrature():
    data, g = np.array([0.1, -0.4, 0.3, 7, 0.6, -0.2, 1.9, 0.0, -5, 0.4]), ln.FactorGraph()
    x, wild = g.variable("x"), g.variable("wild", ln.Discrete(2), 10)
    g.add(ln.Prior(ln.BernoulliBelief(0.2)), wild)
    g.add(
        ln.Switch([ln.Prior(ln.Normal(data, var=0.25)), ln.StudentT(data, dof=3, scale=2)]), wild, x
    )
    xs = np.linspace(-3, 3, 601)[:, None]
    tame, far = 0.8 * stats.norm.pdf(data, xs, 0.5), 0.2 * stats.t.pdf(data, 3, xs, 2)
    joint = (tame + far).prod(axis=1)
    weights, post = joint / joint.sum(), ln.infer(g)
    assert_allclose(post[x].mean, weights @ xs, atol=0.01)
    assert_allclose(post[x].var, weights @ (xs - weights @ xs) ** 2, rtol=0.1)
    assert_allclose(post[wild].p, weights @ (far / (tame + far)), atol=0.02)
    assert_allclose(post.log_evidence, np.log(joint.sum() * 0.01), atol=0.05)
