"""Real records, which statsmodels ships, from a flat start."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg

import lenticulum as ln


@pytest.mark.parametrize("schedule", [None, ln.TreeSchedule()])
def test_the_nile_agrees_with_the_exact_diffuse_smoother(schedule):
    flow = sm.datasets.nile.load_pandas().data["volume"].to_numpy(copy=True)
    flow[20:40] = np.nan
    model = sm.tsa.UnobservedComponents(flow, "local level", use_exact_diffuse=True)
    reference = model.smooth([15099.0, 1469.1])
    g = ln.FactorGraph()
    level, y = g.variable("level", shape=100), g.variable("y", shape=100)
    g.add(ln.LinearGaussian(1, var=1469.1), level[:-1], level[1:])
    g.add(ln.LinearGaussian(1, var=15099.0), level, y)
    g.observe(y, flow)
    post = ln.infer(g, schedule=schedule)
    assert_allclose(post[level].mean, reference.smoothed_state[0], rtol=1e-8)
    assert_allclose(post[level].var, reference.smoothed_state_cov[0, 0], rtol=1e-8)
    assert_allclose(post[y[20:40]].var, post[level[20:40]].var + 15099.0)
    # statsmodels counts a normaliser for the diffuse state, which the flat integral does not have.
    assert_allclose(post.log_evidence, reference.llf_obs.sum() + np.log(2 * np.pi) / 2, rtol=1e-8)


def test_a_trend_and_season_agree_with_a_dense_qr_on_a_stretch_of_co2():
    readings = sm.datasets.co2.load_pandas().data["co2"].to_numpy()[:160]
    seen = ~np.isnan(readings)
    assert not seen.all()
    angles = 2 * np.pi * np.arange(1, 4) * 7 / 365.25
    turns = [[[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in angles]
    step, drift = linalg.block_diag([[1, 1], [0, 1]], *turns), np.array([4e-3, 5e-8] + [1e-4] * 6)
    level, season = np.eye(8)[0], np.array([0, 0] + [1, 0] * 3)
    count, size = len(readings), len(step)
    dynamics = np.kron(np.eye(count - 1, count, 1), np.eye(size)) - np.kron(
        np.eye(count - 1, count), step
    )
    deviations = np.concatenate([np.tile(np.sqrt(drift), count - 1), np.full(seen.sum(), 0.3)])
    rows = np.vstack([dynamics, np.kron(np.eye(count), level + season)[seen]]) / deviations[:, None]
    targets = np.concatenate([np.zeros(len(dynamics)), readings[seen]]) / deviations
    r = np.linalg.qr(np.column_stack([rows, targets]), mode="r")
    root = linalg.solve_triangular(r[:-1, :-1], np.eye(count * size))
    log_evidence = -np.log(np.abs(np.diag(r)[:-1])).sum() - np.log(deviations).sum()
    log_evidence -= (r[-1, -1] ** 2 + (len(rows) - count * size) * np.log(2 * np.pi)) / 2

    g = ln.FactorGraph()
    state = g.variable("state", ln.Real(size), shape=count)
    g.add(ln.LinearGaussian(step, var=drift), state[:-1], state[1:])
    g.add(ln.Dot(season), state, g.variable("season", shape=count))
    g.add(ln.Dot(level + season, var=0.09), state, g.variable("ppm", shape=count))
    g.observe("ppm", readings)
    post = ln.infer(g)
    mean = (root @ r[:-1, -1]).reshape(count, size)
    assert_allclose(post["state"].mean / np.abs(mean).max(0), mean / np.abs(mean).max(0), atol=1e-8)
    assert_allclose(post["state"].var.ravel(), (root**2).sum(axis=1), rtol=1e-8)
    assert_allclose(post.log_evidence, log_evidence, rtol=1e-8)


@pytest.mark.parametrize("correlated", [False, True])
def test_changing_matrices_and_ragged_gaps_agree_with_statsmodels(correlated):
    rng, steps = np.random.default_rng(0), 3000
    step, root = rng.normal(size=(2, steps, 3, 3)) / 2
    noise, design = root @ root.mT + 0.1 * np.eye(3), rng.normal(size=(steps, 2, 3))
    error = np.array([[1.0, 0.6 * correlated], [0.6 * correlated, 2.0]])
    data = np.where(rng.random((steps, 2)) < 0.2, np.nan, rng.normal(size=(steps, 2)))
    model = sm.tsa.statespace.MLEModel(data, k_states=3).ssm
    for name, matrix in {"transition": step, "state_cov": noise, "design": design}.items():
        model[name] = np.moveaxis(matrix, 0, -1)
    model["obs_cov"], model["selection"] = error, np.eye(3)
    model.initialize_known(np.zeros(3), np.eye(3))
    reference = model.smooth()
    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(3), steps), g.variable("y", ln.Real(2), steps)
    g.add(ln.Prior(ln.Gaussian(np.zeros(3), 1)), x[0])
    g.add(ln.LinearGaussian(step[:-1], cov=noise[:-1]), x[:-1], x[1:])
    g.add(ln.LinearGaussian(design, cov=error), x, y)
    g.observe(y, data)
    post = ln.infer(g)
    assert_allclose(post[x].mean, reference.smoothed_state.T, atol=1e-9)
    assert_allclose(post[x].cov, reference.smoothed_state_cov.T, atol=1e-9)
    assert_allclose(post.log_evidence, reference.llf_obs.sum(), rtol=1e-10)
