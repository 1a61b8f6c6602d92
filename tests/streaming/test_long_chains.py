"""Chains whose rows decay, or stay flat, for hundreds of steps. The batch solver is the judge."""

import numpy as np
import pytest

import lenticulum as ln

QUARTER = np.array([[np.cos(np.pi / 2), 1], [-1, np.cos(np.pi / 2)]])
MODELS = {
    "exact moving average": ([[0.7, 1], [0, 0]], np.outer([1, 0.4], [1, 0.4]), [[1, 0]], 0),
    "level and transient": (np.diag([1, 0.1]), 0, [[1, 1]], 1),
    "transient and level": (np.diag([0.1, 1]), 0, [[1, 1]], 1),
    "exact reading with a tiny first entry": (0.9 * QUARTER, 1, QUARTER[:1], 0),
    "fixed season": (QUARTER, 0, [[1, 0]], 1),
}


def chain(step, noise, reading, var, steps=200):
    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(2), steps), g.variable("y", ln.Real(1), steps)
    g.add(ln.LinearGaussian(step, cov=noise), x[:-1], x[1:])
    g.add(ln.LinearGaussian(reading, var=var), x, y)
    g.observe(y, np.random.default_rng(0).normal(size=steps))
    return g, x, y


@pytest.mark.parametrize("name", MODELS)
def test_noiseless_steps(name):
    g, x, y = chain(*MODELS[name])
    g.add(ln.Prior(ln.Gaussian([0, 0], 1.0)), x[0])
    truth, result = ln.infer(g), ln.filtered(g, x)
    g.forget(x[:-1], y[:-1])
    post = ln.infer(g)
    for belief, source in (result.filtered[-1], result), (post[x[-1]], post):
        np.testing.assert_allclose(belief.mean, truth[x[-1]].mean, atol=1e-11)
        np.testing.assert_allclose(belief.cov, truth[x[-1]].cov, atol=1e-11)
        assert source.log_evidence == pytest.approx(truth.log_evidence, rel=1e-10)


def test_a_direction_that_is_never_read_stays_flat():
    g, x, y = chain(np.eye(2), np.array([[1, 0.3], [0.3, 1]]), [[0.3, 0.7]], 1)
    assert not ln.filtered(g, x).filtered.proper().any()
    g.forget(x[:-1], y[:-1])
    assert not ln.isproper(ln.infer(g)[x[-1]])
