"""Whole models by expectation propagation, against grids, samples and a textbook loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import lenticulum as ln


def regression(X, labels, factor, prior=4.0):
    g = ln.FactorGraph()
    w = g.variable("w", ln.Real(X.shape[1]))
    f, y = g.variable("f", shape=len(X)), g.variable("y", ln.Discrete(2), shape=len(X))
    if prior:
        g.add(ln.Prior(ln.Gaussian(np.zeros(X.shape[1]), prior)), w)
    g.add(ln.Dot(X), w, f)
    g.add(factor, f, y)
    g.observe(y, labels)
    return g


def classes(count=60):
    rng = np.random.default_rng(1)
    X = np.column_stack([np.ones(count), rng.standard_normal(count)])
    return X, (X @ [0.3, 1.0] + rng.standard_normal(count) > 0).astype(float)


@pytest.mark.parametrize("prior", [4.0, None])
@pytest.mark.parametrize(
    ("factor", "link"), [(ln.Probit(), special.log_ndtr), (ln.Logistic(), special.log_expit)]
)
def test_regression_against_a_grid(factor, link, prior):
    X, labels = classes()
    axis = np.linspace(-3, 6, 300)
    w = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    logs = link((2 * labels[1:] - 1) * (w @ X[1:].T)).sum(axis=1)
    logs += stats.norm.logpdf(w, scale=2).sum(axis=1) if prior else 0
    weights = special.softmax(logs)
    cov = np.cov(w.T, aweights=weights, bias=True)

    labels[0] = np.nan
    post = ln.infer(regression(X, labels, factor, prior))
    assert post.converged
    assert not post.exact
    assert_allclose(post["w"].mean, weights @ w, atol=3e-3)
    assert_allclose(post["w"].cov, cov, atol=0.08 * cov.max())
    assert_allclose(
        post.log_evidence, special.logsumexp(logs) + 2 * np.log(axis[1] - axis[0]), atol=0.02
    )
    assert_allclose(post["y"].p[0], weights @ np.exp(link(w @ X[0])), atol=2e-3)


@pytest.mark.parametrize("power", [1.0, 0.5])
def test_the_fixed_point_is_that_of_a_dense_sequential_loop(power):
    X, labels = classes(12)
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    eta, tau = np.zeros((2, len(X)))
    for i in list(range(len(X))) * 60:
        cov = np.linalg.inv(np.eye(2) / 4 + X.T * tau @ X)
        mean, var = X[i] @ cov @ X.T @ eta, X[i] @ cov @ X[i]
        precision, shift = 1 / var - power * tau[i], mean / var - power * eta[i]
        f = shift / precision + nodes / np.sqrt(precision)
        mass = weights * special.ndtr((2 * labels[i] - 1) * f) ** power
        mean = np.average(f, weights=mass)
        var = np.average((f - mean) ** 2, weights=mass)
        eta[i], tau[i] = (mean / var - shift) / power, (1 / var - precision) / power
    post = ln.infer(regression(X, labels, ln.Probit()), power=power, tol=1e-8)
    assert_allclose(post["w"].mean, cov @ X.T @ eta, atol=1e-7)
    assert_allclose(post["w"].cov, cov, atol=1e-7)
    assert abs(post.log_evidence - ln.infer(regression(X, labels, ln.Probit())).log_evidence) < 0.05


def walk(factor, steps, drift, start=1.0):
    g = ln.FactorGraph()
    x = g.variable("x", shape=steps)
    g.add(ln.Prior(ln.Normal(0, start)), x[0])
    g.add(ln.LinearGaussian(1, var=drift), x[:-1], x[1:])
    g.add(factor, x)
    return g


def on_a_grid(likelihoods, axis, drift):
    """Forward and backward over a finely divided state: the means, deviations and evidence."""
    width = axis[1] - axis[0]
    step = stats.norm.pdf(axis[:, None], axis, np.sqrt(drift)) * width
    forward, log_evidence, ahead = [], 0.0, stats.norm.pdf(axis) * width
    for likelihood in likelihoods:
        log_evidence += np.log(ahead @ likelihood)
        forward.append(ahead * likelihood / (ahead @ likelihood))
        ahead = step @ forward[-1]
    behind = np.ones(len(axis))
    for belief, likelihood in zip(forward[::-1], likelihoods[::-1], strict=True):
        belief *= behind / (belief @ behind)
        behind = step @ (behind * likelihood / (behind @ likelihood))
    mean = forward @ axis
    return mean, np.sqrt(forward @ axis**2 - mean**2), log_evidence


@pytest.mark.parametrize("kind", ["poisson", "student"])
def test_state_space_models_against_a_grid(kind):
    rng, axis = np.random.default_rng(2), np.linspace(-6, 6, 600)
    x = np.cumsum(rng.normal(0, 0.2, 100))
    if kind == "poisson":
        y = rng.poisson(2 * np.exp(x))
        factor, likelihoods = (
            ln.Poisson(y, exposure=2),
            stats.poisson.pmf(y[:, None], 2 * np.exp(axis)),
        )
    else:
        y = x + 0.5 * rng.standard_t(3, 100) + 30 * (rng.random(100) < 0.1)
        factor, likelihoods = (
            ln.StudentT(y, dof=3, scale=0.5),
            stats.t.pdf(y[:, None], 3, axis, 0.5),
        )
    mean, std, log_evidence = on_a_grid(likelihoods, axis, 0.04)
    g = walk(factor, 100, 0.04)
    post = ln.infer(g)
    assert np.abs((post["x"].mean - mean) / std).max() < 0.02
    assert_allclose(post["x"].std, std, rtol=0.02)
    assert_allclose(post.log_evidence, log_evidence, atol=0.05)


def test_plain_messages_reach_the_same_fixed_point():
    g = walk(ln.Poisson([0, 3, np.nan, 9]), 4, 0.3)
    label = g.variable("label", ln.Discrete(["no", "yes"]), shape=2)
    g.add(ln.Probit(), g["x"][1:3], label)
    g.add(ln.Prior(ln.BernoulliBelief(0.1)), label[0])
    g.observe(label[1], "no")
    fused, plain = ln.infer(g), ln.infer(g, schedule=ln.FloodingSchedule())
    assert ln.belief_distance(fused["x"], plain["x"]).max() < 1e-5
    assert_allclose(fused[label].probs, plain[label].probs, atol=1e-6)
    assert_allclose(fused.log_evidence, plain.log_evidence, atol=1e-8)


def single(*factors, prior=None):
    g = ln.FactorGraph()
    x = g.variable("x")
    for factor in [*([ln.Prior(prior)] if prior else []), *factors]:
        g.add(factor, x[None] if factor.batch_shape else x)
    return g


def test_one_factor_is_matched_exactly_even_without_a_prior():
    post = ln.infer(single(ln.Poisson(5)))  # the logarithm of a Gamma(5) variable
    wanted = special.digamma(5), special.polygamma(1, 5), -np.log(5)
    assert_allclose([post["x"].mean, post["x"].var, post.log_evidence], wanted, atol=1e-8)
    post = ln.infer(single(ln.Interval(1e6, 1e6 + 3)))
    assert_allclose(
        [post["x"].mean - 1e6, post["x"].var, post.log_evidence], [1.5, 0.75, np.log(3)], atol=1e-7
    )


@pytest.mark.parametrize("width", [1e-3, 1e-6, 1e-9])
def test_a_site_that_dwarfs_its_cavity(width):
    post = ln.infer(single(ln.Interval(1, 1 + width), prior=ln.Normal(0, 1)))
    assert_allclose([post["x"].mean, post["x"].std], [1 + width / 2, width / 12**0.5], rtol=1e-6)
    assert_allclose(post.log_evidence, np.log(width * stats.norm.pdf(1 + width / 2)), atol=1e-6)


@pytest.mark.parametrize("readings", [[-5, 5], [-5, 5.5], [-5, -5.1, 5], [0, 10, 20, 30]])
def test_conflicting_outliers_make_improper_cavities_and_still_an_answer(readings):
    post = ln.infer(single(ln.StudentT(readings, dof=3, scale=0.5), prior=ln.Normal(0, 100)))
    assert min(readings) - 0.5 < post["x"].mean < max(readings) + 0.5
    assert 0.1 < post["x"].std < 15
    assert np.isfinite(post.log_evidence)


@pytest.mark.parametrize(
    ("factors", "prior"),
    [([ln.Sign(1)], None), ([ln.Interval(1), ln.Interval(upper=0)], ln.Normal(0, 1))],
)
def test_a_model_with_no_posterior_does_not_converge(factors, prior):
    with pytest.raises(ln.ConvergenceError):
        ln.infer(single(*factors, prior=prior))


def test_data_that_break_a_constraint():
    g = walk(ln.Sign(1), 3, 1.0)
    g.observe(g["x"][1], 2.0)
    assert ln.infer(g)["x"].mean[1] == 2
    g.observe(g["x"][1], -2.0)
    with pytest.raises(ln.ContradictionError, match=r"Sign\(x\[1\]\)"):
        ln.infer(g)


@pytest.mark.parametrize("labels", [["win", "draw", "loss"], [1, -1, 0], ["Loss", "Win"]])
@pytest.mark.parametrize("joint", [True, False])
def test_a_huge_upset_under_any_labels(labels, joint):
    g = ln.FactorGraph()
    skill, result = g.variable("skill", shape=2), g.variable("result", ln.Discrete(labels))
    g.add(ln.Prior(ln.Normal([0, 100], 1)), skill)
    g.add(ln.Outcome(var=2, joint=joint), skill[0], skill[1], result)
    g.observe(result, next(label for label in labels if label in ("win", "Win", 1)))
    post = ln.infer(g)
    assert_allclose(post[skill].mean, [25.0099920160, 74.9900079840], atol=1e-8)
    assert_allclose(post[skill].std, 0.8660829988, atol=1e-9)
    assert_allclose(post.free_energy, 1254.831361139, atol=1e-7)


def test_one_anchor_is_enough_for_games():
    g = ln.FactorGraph()
    skill, result = g.variable("skill", shape=2), g.variable("result", ln.Discrete(3), shape=2)
    g.add(ln.Outcome(var=2), skill[0], skill[1], result)
    g.observe(result, [0, 2])
    g.observe(skill[0], 50.0)
    post = ln.infer(g)
    assert_allclose(post[skill].mean, 50, atol=1e-5)
    assert_allclose(post[skill].var[1], 5 / 3, rtol=0.05)  # that of Φ(d/√2)·Φ(−d/√2)


def test_samples_are_weighed_by_the_likelihood_itself():
    cloud = np.random.default_rng(0).exponential(size=3000) - 1
    g = single(
        ln.Sign(), ln.StudentT(2, dof=3), ln.Prior(ln.Normal(0, 4)), prior=ln.SampleBelief(cloud)
    )
    g.add(ln.Probit(), g["x"], g.variable("label", ln.Discrete(2)))
    weights = (cloud > 0) * stats.t.pdf(2 - cloud, 3) * stats.norm.pdf(cloud, 0, 2)
    post = ln.infer(g)
    assert_allclose(post["x"].mean, np.average(cloud, weights=weights))
    assert_allclose(post["label"].p, np.average(special.ndtr(cloud), weights=weights))
    assert_allclose(post.log_evidence, np.log(weights.mean()))


def test_labels_are_drawn_with_their_inputs_and_modes_are_refused():
    g = single(prior=ln.Normal(0, 100))
    g.add(ln.Probit(), g["x"], g.variable("label", ln.Discrete(2), shape=2))
    labels = ln.infer(g).sample(0, 20_000)["label"]
    assert_allclose(
        np.mean(labels[:, 0] == labels[:, 1]), 0.5 + np.arcsin(100 / 101) / np.pi, atol=0.01
    )
    with pytest.raises(ln.NoRuleError, match="cannot find a mode"):
        ln.most_probable(g)
    with pytest.raises(ValueError, match="false and then true"):
        g.add(ln.Probit(), g["x"], g.variable("backwards", ln.Discrete([1, -1])))


def test_a_start_that_misleads_is_dropped():
    old, g = (
        ln.infer(single(ln.Interval([0, 0], 1e-6), prior=ln.Normal(0, 1))),
        single(ln.Interval([3, 3.5], [4, 5]), prior=ln.Normal(0, 1)),
    )
    assert_allclose(ln.infer(g, start=old)["x"].mean, ln.infer(g)["x"].mean, atol=1e-5)
