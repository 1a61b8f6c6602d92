"""Switches and mixture priors in graphs, against a dense sum over every path."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import lenticulum as ln

ROUTES = [{}, {"schedule": ln.TreeSchedule()}]


def classifier(first, second, y):
    g = ln.FactorGraph()
    s, x = g.variable("s", ln.Discrete(2), np.shape(y)), g.variable("y", shape=np.shape(y))
    g.add(ln.Prior(ln.BernoulliBelief(0.5)), s)
    g.add(ln.Switch([ln.Prior(first), ln.Prior(second)]), s, x)
    g.observe(x, y)
    return g


@pytest.mark.parametrize("route", ROUTES)
def test_weights_keep_their_constants(route):
    post = ln.infer(classifier(ln.Normal(0, 1), ln.Normal(0, 9), 1.0), **route)
    assert post.exact
    assert_allclose(
        [*post["s"].probs, post.free_energy], [0.6579490613, 0.3420509387, 1.6934579486]
    )
    far = ln.infer(classifier(ln.Normal(0, 1), ln.Normal(0, 9), 200.0), **route)["s"]
    assert_allclose(
        ln.belief_logdensity(far, 0) - ln.belief_logdensity(far, 1), -17776.679, atol=1e-3
    )
    post = ln.infer(classifier(ln.Normal(0, 1), ln.Normal(3, 1), [2.0] * 5000 + [np.nan]), **route)
    assert post.exact
    assert_allclose(post["s"].p[[0, -1]], [0.8175744762, 0.5])
    assert_allclose([post.free_energy / 5000, post["y"].var[-1]], [1.9106724358, 3.25])


def corridor(sightings):
    g = ln.FactorGraph()
    x = g.variable("x", shape=sightings)
    g.add(ln.Prior(ln.MixtureBelief(ln.Normal([0, 10, 20], 0.01))), x)
    g.add(
        ln.LinearGaussian(1, offset=10 * (-1) ** np.arange(sightings - 1), var=0.01), x[:-1], x[1:]
    )
    return g


@pytest.mark.parametrize("route", ROUTES)
def test_equal_modes_survive(route):
    post = ln.infer(corridor(2), **route)
    heavy = post["x"][1].reduce(prune=1e-9)
    assert (post.exact, post.discarded) == (True, 0)
    assert_allclose(
        [heavy.weights, heavy.components.mean, heavy.components.var],
        [[0.5] * 2, [10, 20], [1 / 150] * 2],
    )


def test_they_survive_a_long_walk_too():
    last = ln.infer(corridor(30))["x"][-1].reduce(2, prune=1e-9)
    assert_allclose([last.weights, np.sort(last.components.mean)], [[0.5] * 2, [10, 20]])


STAY = np.array([[0.9, 0.1], [0.3, 0.7]])
SLOPES, DRIFTS, NOISES = [1.0, 0.5], [0.05, 2.0], [0.1, 25.0]


def chain(y, kind):
    """The regime changes the dynamics and is a Markov chain, or marks outliers independently."""
    g, steps = ln.FactorGraph(), len(y)
    x, seen = g.variable("x", shape=steps + 1), g.variable("y", shape=steps)
    s = g.variable("s", ln.Discrete(2), steps)
    g.add(ln.Prior(ln.Normal(0, 1)), x[0])
    if kind == "regimes":
        g.add(
            ln.Switch([ln.LinearGaussian(a, var=q) for a, q in zip(SLOPES, DRIFTS, strict=True)]),
            s,
            x[:-1],
            x[1:],
        )
        g.add(ln.LinearGaussian(1, var=NOISES[0]), x[1:], seen)
        g.add(ln.Conditional(STAY), s[:-1], s[1:])
        g.add(ln.Prior(ln.BernoulliBelief(0.1)), s[0])
    else:
        g.add(ln.LinearGaussian(1, var=DRIFTS[0]), x[:-1], x[1:])
        for t in range(steps):
            g.add(ln.Switch([ln.LinearGaussian(1, var=r) for r in NOISES]), s[t], x[t + 1], seen[t])
        g.add(ln.Prior(ln.BernoulliBelief(0.1)), s)
    g.observe(seen, y)
    return g


def every_path(y, kind):
    paths, rows = np.array(list(itertools.product([0, 1], repeat=len(y)))), []
    for path in paths:
        moves, reads = (path, 0 * path) if kind == "regimes" else (0 * path, path)
        prior = np.log([0.9, 0.1])[path[0]] + np.log(STAY[moves[:-1], path[1:]]).sum()
        root = np.linalg.inv(np.eye(len(y) + 1) - np.diag(np.take(SLOPES, moves), -1))
        cov = root * [1, *np.take(DRIFTS, moves)] @ root.T
        seen = np.flatnonzero(~np.isnan(y))
        total = cov[np.ix_(seen + 1, seen + 1)] + np.diag(np.take(NOISES, reads[seen]))
        gain = cov[:, seen + 1] @ np.linalg.inv(total)
        after = cov - gain @ cov[seen + 1]
        log = prior + stats.multivariate_normal.logpdf(y[seen], cov=total)
        rows.append(
            (log, gain @ y[seen], np.diag(after), log - np.linalg.slogdet(2 * np.pi * after)[1] / 2)
        )
    return paths, *map(np.array, zip(*rows, strict=True))


Y = np.array([0.2, 0.1, 2.4, np.nan, 0.9, 1.1])


@pytest.mark.parametrize(
    ("kind", "route"),
    [("regimes", {}), ("outliers", {}), ("outliers", {**ROUTES[1], "max_components": 64})],
)
def test_short_chains_match_every_path(kind, route):
    paths, logs, means, variances, _ = every_path(Y, kind)
    weights, post = special.softmax(logs), ln.infer(chain(Y, kind), **route)
    assert post.exact
    assert_allclose(post.log_evidence, special.logsumexp(logs))
    assert_allclose(post["s"].p, weights @ paths)
    assert_allclose(post["x"].mean, weights @ means)
    assert_allclose(
        ln.belief_logdensity(post["x"][3], 1.0),
        np.log(weights @ stats.norm.pdf(1, means[:, 3], variances[:, 3] ** 0.5)),
    )


@pytest.mark.parametrize("kind", ["regimes", "outliers"])
def test_samples_and_the_best_path(kind):
    paths, logs, means, _, heights = every_path(Y, kind)
    g, weights = chain(Y, kind), special.softmax(logs)
    draws = ln.infer(g).sample(0, 20_000)
    assert_allclose(
        (draws["s"][:, 2] * draws["x"][:, 3]).mean(),
        weights @ (paths[:, 2] * means[:, 3]),
        atol=0.02,
    )
    for limit in (None, 4):
        best = ln.most_probable(g, max_components=limit)
        assert best.exact == (limit is None)
        assert (best["s"] == paths[heights.argmax()]).all()
        assert_allclose(best["x"], means[heights.argmax()])


@pytest.mark.parametrize(
    ("kind", "route"), [("regimes", {}), ("outliers", {}), ("outliers", ROUTES[1])]
)
def test_past_the_limit_the_answer_is_close_and_says_that_it_is_not_exact(kind, route):
    paths, logs, means, variances, _ = every_path(Y, kind)
    weights, post = special.softmax(logs), ln.infer(chain(Y, kind), max_components=3, **route)
    std = np.sqrt(weights @ (variances + means**2) - (weights @ means) ** 2)
    assert (post.converged, post.exact) == (True, False)
    assert np.abs((post["x"].mean - weights @ means) / std).max() < 0.1
    assert_allclose(post["x"].std, std, rtol=0.15)
    assert_allclose(post["s"].p, weights @ paths, atol=0.05)
    assert_allclose(post.log_evidence, special.logsumexp(logs), atol=0.15)
    with pytest.raises((ln.TooLargeError, ln.NoRuleError)):
        ln.infer(chain(Y, kind), max_components=3, exact=True, **route)


def test_data_association():
    g = ln.FactorGraph()
    x, y, s = g.variable("x", shape=2), g.variable("y", shape=2), g.variable("s", ln.Discrete(2), 2)
    g.add(ln.Prior(ln.Normal([0, 3], 1)), x)
    g.add(
        ln.Switch([ln.LinearGaussian(1, 0, var=1), ln.LinearGaussian(0, 1, var=1)]),
        s,
        x[0],
        x[1],
        y,
    )
    g.add(ln.Not(), s[0], s[1])
    g.observe(y, [1, 2.5])
    logs = [stats.norm.logpdf([1, 2.5], order, 2**0.5).sum() for order in ([0, 3], [3, 0])]
    post = ln.infer(g)
    assert_allclose(post[s].probs[0], special.softmax(logs))
    assert_allclose(post.log_evidence, special.logsumexp(logs))


@pytest.mark.parametrize("count", [1, 200])
def test_an_enzyme_that_is_off_gives_exactly_no_flux(count):
    g = ln.FactorGraph()
    substrate, flux, seen = (
        g.variable(name, shape=count) for name in ("substrate", "flux", "seen")
    )
    on = g.variable("on", ln.Discrete(["off", "on"]), count)
    g.add(ln.Prior(ln.Normal(1, 0.25)), substrate)
    g.add(
        ln.Switch([ln.LinearGaussian(0, var=0), ln.LinearGaussian(2, var=0)]), on, substrate, flux
    )
    g.add(ln.LinearGaussian(1, var=1), flux, seen)
    g.observe(seen, 1.0)
    post, p = ln.infer(g), special.softmax(stats.norm.logpdf(1, [0, 2], [1, 2**0.5]))[1]
    assert post.exact
    assert_allclose([post[on].p, post[flux].mean], np.outer([p, 1.5 * p], np.ones(count)))
    g.observe(flux, 0.0)
    g.observe(substrate, 0.5)
    assert_allclose(ln.infer(g)[on].p, 0)


def test_a_switch_alone_and_between_tables():
    switch = ln.Switch([ln.LinearGaussian(1, var=1), ln.LinearGaussian(-2, var=3)])
    beliefs = {"switch": ln.BernoulliBelief(0.3), "x": ln.Normal(1, 0.5), "y": ln.Normal(0, 2)}
    ln.check_factor(
        switch,
        beliefs,
        log_density=lambda s, x, y: np.where(
            s, stats.norm.logpdf(y, -2 * x, 3**0.5), stats.norm.logpdf(y, x)
        ),
    )
    gates = ln.Switch([ln.And(), ln.Or()])
    coin = ln.BernoulliBelief
    assert_allclose(
        gates.message("z", switch=coin(0.5), x=coin(0.3), y=coin(0.5)).p, (0.15 + 0.65) / 2
    )
    with pytest.raises(ValueError, match="needs 2 states"):
        switch.message("x", switch=ln.CategoricalBelief([1, 1, 1]), y=ln.Normal(0, 1))


@pytest.mark.parametrize("count", [1, 50])
def test_the_mode_of_a_mixture_is_not_that_of_a_component(count):
    belief, g = ln.mix([ln.Normal(0, 1), ln.Normal(1.5, 1)], [0.6, 0.4]), ln.FactorGraph()
    g.add(ln.Prior(belief), g.variable("x", shape=count))
    found = optimize.minimize_scalar(lambda x: -ln.belief_logdensity(belief, x), tol=1e-12)
    best = ln.most_probable(g)
    assert_allclose(best["x"], found.x, atol=1e-5)
    assert_allclose(best.log_density, -count * found.fun)


@pytest.mark.parametrize("form", ["same length", "one before", "one after", "readings too"])
def test_a_long_chain_in_any_form_is_close_to_its_every_case(form):
    rng, g, steps = np.random.default_rng(0), ln.FactorGraph(), 7
    x, y = g.variable("x", ln.Real(2), steps), g.variable("y", ln.Real(2), steps)
    s = g.variable("s", ln.Discrete(2), steps - (form == "same length"))
    kick = np.outer([0.5, 1], [0.5, 1])  # singular
    motion = ln.Switch(
        [
            ln.LinearGaussian([[1, 1], [0, a]], offset=[0, a], cov=q * kick)
            for a, q in [(1, 0.1), (0.5, 2)]
        ]
    )
    g.add(ln.Prior(ln.Gaussian([0, 0], 1)), x[0])
    g.add(motion, {"same length": s, "one after": s[:-1]}.get(form, s[1:]), x[:-1], x[1:])
    g.add(ln.Conditional(STAY), s[:-1], s[1:])
    readings = [ln.LinearGaussian(1, cov=[[r, 0.1], [0.1, 1]]) for r in (0.3, 1)]
    g.add(*((ln.Switch(readings), s) if form == "readings too" else readings[:1]), x, y)
    data = rng.normal(size=(steps, 2)) + np.outer(np.arange(steps) ** 1.5, [1, 0.2])
    data[2], data[4, 1] = np.nan, np.nan
    g.observe(y, data)
    g.observe(s[1], 0)
    exact, post = ln.infer(g), ln.infer(g, max_components=2)
    assert (exact.exact, post.method, post.exact) == (True, "merging", False)
    assert ln.belief_distance(ln.project(post[x]), ln.project(exact[x])).max() < 0.15
    assert ln.belief_distance(ln.project(post[y[2]]), ln.project(exact[y[2]])) < 0.2
    assert_allclose(post[s].p, exact[s].p, atol=0.05)
    assert_allclose(post.log_evidence, exact.log_evidence, atol=0.1)
    assert_allclose(post.sample(0, 200)[s].mean(axis=0), exact[s].p, atol=0.15)


@pytest.mark.parametrize("slope", [0, 1])
def test_many_readings_of_one_value_do_not_follow_their_outliers(slope):
    g = ln.FactorGraph()
    x, y, s = g.variable("x"), g.variable("y", shape=30), g.variable("s", ln.Discrete(2), 30)
    g.add(ln.Prior(ln.Normal(0, 100)), x)
    g.add(ln.Prior(ln.BernoulliBelief(0.1)), s)
    g.add(ln.Switch([ln.LinearGaussian(1, var=0.01), ln.LinearGaussian(slope, var=100)]), s, x, y)
    g.observe(y, [5, 5.1, 4.9, 5.05, -7, 12] * 5)
    assert_allclose(ln.infer(g)[x].mean, 5.0125, atol=1e-3)


def test_flooding_through_a_gap():
    g = chain(Y, "outliers")
    flooded = ln.infer(g, schedule=ln.FloodingSchedule(), max_components=64)
    assert_allclose(flooded["s"].p, ln.infer(g)["s"].p)
