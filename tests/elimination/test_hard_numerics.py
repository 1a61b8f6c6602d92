"""Models on which a textbook smoother returns nonsense without a word."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats

import lenticulum as ln
from lenticulum.gaussian import safeguards
from lenticulum.models import Matern


def state_space(step, noise, design, var, data, start=None):
    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(len(step)), len(data)), g.variable("y", shape=len(data))
    g.add(ln.Prior(ln.Gaussian(np.zeros(len(step)), 1.0 if start is None else start)), x[0])
    g.add(ln.LinearGaussian(step, cov=noise), x[:-1], x[1:])
    g.add(ln.Dot(design, var=var), x, y)
    g.observe(y, data)
    return g, x


def test_a_noiseless_decay_is_not_run_backwards():
    step, data = np.array([[1.0, 0.3], [0.0, 0.5]]), np.random.default_rng(0).normal(size=3000)
    g, x = state_space(step, np.zeros((2, 2)), [1, 1], 1.0, data)
    design = np.array([[1, 1] @ np.linalg.matrix_power(step, t) for t in range(len(data))])
    cov = np.linalg.inv(np.eye(2) + design.T @ design)
    first = ln.infer(g)[x[0]]
    assert_allclose(first.cov, cov, rtol=1e-9)
    assert_allclose(first.mean, cov @ design.T @ data, rtol=1e-9)


@pytest.mark.parametrize("theta", [0.5, 2.0])
def test_a_moving_average_read_exactly_invertible_or_not(theta, monkeypatch):
    monkeypatch.delattr(safeguards, "Clusters")
    data = np.random.default_rng(0).normal(size=200)
    g, x = state_space(np.array([[0, 0], [1, 0]]), np.diag([1.0, 0]), [1, theta], 0.0, data)
    mixing = np.eye(200, 201, 1) + theta * np.eye(200, 201)
    gain = np.linalg.solve(mixing @ mixing.T, mixing).T
    post = ln.infer(g)
    assert_allclose(post[x].mean[:, 0], (gain @ data)[1:], atol=1e-10)
    assert_allclose(post[x].var[:, 0], 1 - np.diag(gain @ mixing)[1:], atol=1e-10)
    assert_allclose(
        post.log_evidence, stats.multivariate_normal(cov=mixing @ mixing.T).logpdf(data)
    )


@pytest.mark.parametrize("size", [2, 3])
def test_an_exact_reading_whose_coefficient_is_a_rounded_zero(size):
    angles = np.pi / 2 * np.arange(40)
    design = np.column_stack([np.cos(angles), np.sin(angles), np.ones(40)])[:, :size]
    data = np.random.default_rng(0).normal(size=40)
    g, x = state_space(np.eye(size), np.eye(size), design, 0.0, data)
    prior = np.kron(np.minimum.outer(*[np.arange(1.0, 41)] * 2), np.eye(size))
    rows = linalg.block_diag(*design)
    gain = np.linalg.solve(rows @ prior @ rows.T, rows @ prior).T
    post = ln.infer(g)
    assert_allclose(post[x].mean.ravel(), gain @ data, atol=1e-9)
    assert_allclose(post[x].var.ravel(), np.diag(prior - gain @ rows @ prior), atol=1e-9)


@pytest.mark.parametrize("steps", [2, 500])
def test_a_tiny_variance_between_large_ones(steps):
    g = ln.FactorGraph()
    x, d = g.variable("x", shape=steps), g.variable("d", shape=steps - 1)
    g.add(ln.Prior(ln.Gaussian(1, 1)), x[0])
    g.add(ln.LinearGaussian(1, offset=1, var=1e-18), x[:-1], x[1:])
    g.add(ln.Add(), x[:-1], d, x[1:])
    post = ln.infer(g)
    assert_allclose(post[d].var, 1e-18, rtol=1e-8)
    assert_allclose([post[d].mean, post[x[1:]].var], 1)


def lattice(side, weights):
    g = ln.FactorGraph()
    x, cells = g.variable("x", shape=side * side), np.arange(side * side).reshape(side, side)
    first = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    second = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    variances = 10 ** np.random.default_rng(0).uniform(-weights, weights, len(first))
    g.add(ln.LinearGaussian(1, var=variances), x[first], x[second])
    identity = sparse.eye_array(side * side).tocsr()
    links = identity[first] - identity[second]
    return g, x, (links.T @ sparse.diags_array(1 / variances) @ links)


@pytest.mark.parametrize(("side", "weights"), [(10, 0), (40, 3), (60, 6), (100, 1)])
def test_a_large_graph_without_an_anchor_is_found_to_be_flat(side, weights):
    g, x, _ = lattice(side, weights)
    with pytest.raises(ln.ImproperBeliefError, match="shift together"):
        ln.infer(g)[x[3]].mean  # noqa: B018


def test_a_grid_agrees_with_the_dense_inverse():
    g, x, laplacian = lattice(40, 1)
    data = np.random.default_rng(1).normal(size=1600)
    g.add(ln.Prior(ln.Normal(data, var=1)), x)
    cov = np.linalg.inv(laplacian.toarray() + np.eye(1600))
    post = ln.infer(g)
    assert_allclose([post[x].mean, post[x].var], [cov @ data, np.diag(cov)], rtol=1e-8)
    assert_allclose(post.joint(x[:-1], x[1:]).cov[:, 0, 1], np.diag(cov, 1), atol=1e-12)


def test_a_long_exact_cycle_is_consistent_only_if_it_closes():
    g, angle = ln.FactorGraph(), 2 * np.pi / 5000
    x = g.variable("x", ln.Real(2), 5001)
    turn = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    g.add(ln.LinearGaussian(turn, var=0), x[:-1], x[1:])
    g.observe(x[[0, 5000]], [[1, 0], [1, 0]])
    assert_allclose(ln.infer(g)[x[1250]].mean, [0, 1], atol=1e-10)
    g.observe(x[5000], [1, 1e-8])
    with pytest.raises(ln.ContradictionError):
        ln.infer(g)


def test_too_large_an_elimination_is_refused():
    g, rng = ln.FactorGraph(), np.random.default_rng(0)
    x = g.variable("x", ln.Real(200), 3000)
    g.add(
        ln.LinearGaussian(1, var=1),
        x[rng.integers(3000, size=9000)],
        x[rng.integers(3000, size=9000)],
    )
    with pytest.raises(ln.TooLargeError, match=r"GiB.*FloodingSchedule"):
        ln.infer(g)
    with pytest.raises(ln.TooLargeError):
        ln.infer(lattice(40, 0)[0], max_memory=1e5)


@pytest.mark.parametrize(
    ("ar", "ma", "steps"),
    [([], [0.1], 500), ([0.5, 0.2], [0.4, 0.3], 3000), ([], [-0.4, *[0] * 10, -0.6, 0.24], 600)],
)
def test_long_arma_series_whose_variances_decay_past_the_smallest_float(ar, ma, steps):
    data, shock = np.random.default_rng(0).normal(size=steps), np.array([1, *ma])
    data[steps // 2 :: 37] = np.nan
    step, noise = np.eye(len(shock), k=1), np.outer(shock, shock)
    step[: len(ar), 0] = ar
    start = linalg.solve_discrete_lyapunov(step, noise)
    g, x = state_space(step, noise, np.eye(len(shock))[0], 0.0, data, start)
    model = sm.tsa.SARIMAX(data, order=(len(ar), 0, len(ma)), tolerance=0)
    post, reference = ln.infer(g), model.smooth([*ar, *ma, 1.0])
    assert_allclose(post.log_evidence, reference.llf, rtol=1e-10)
    assert_allclose(post[x].mean, reference.smoothed_state.T, atol=1e-8)
    assert_allclose(post[x].cov, reference.smoothed_state_cov.T, atol=1e-8)


def test_shifting_the_data_of_a_flat_start_shifts_only_the_position():
    dt, data = 1e-3, np.round(np.random.default_rng(0).normal(size=2000) * 8) / 8
    push, answers = np.array([dt * dt / 2, dt]), []
    for shift in (0, 1e9):
        g = ln.FactorGraph()
        x, y = g.variable("x", ln.Real(2), 2000), g.variable("y", shape=2000)
        g.add(ln.LinearGaussian([[1, dt], [0, 1]], cov=1e-6 * np.outer(push, push)), x[:-1], x[1:])
        g.add(ln.Dot([1, 0], var=1), x, y)
        g.observe(y, data + shift)
        post = ln.infer(g)
        answers.append([post.log_evidence, *post[x].mean[:, 1]])
    assert_allclose(*answers, rtol=1e-7)


def test_weights_of_a_regression_on_timestamps_still_predict():
    design, g = np.column_stack([np.ones(1001), 1.7e9 + np.arange(1001)]), ln.FactorGraph()
    w, y = g.variable("w", ln.Real(2)), g.variable("y", shape=1001)
    g.add(ln.Dot(design, var=1), w, y)
    g.observe(y, np.zeros(1001))
    assert_allclose(ln.pushforward(design[500], ln.infer(g)[w]).var, 1 / 1001, rtol=1e-6)


def ring_of(first, second, size):
    g = ln.FactorGraph()
    x = g.variable("x", shape=size)
    g.add(ln.Prior(ln.Gaussian(0, 1)), x)
    g.add(ln.LinearGaussian(1, var=1), x[first], x[second])
    return g


def test_a_long_ring_whose_far_couplings_underflow():
    steps = np.arange(200_000)
    assert_allclose(ln.infer(ring_of(steps, np.roll(steps, 1), len(steps)))["x"].var, 5**-0.5)


def test_a_tangle_is_refused_without_a_search_but_a_wide_tree_of_loops_is_not():
    size, rng = 30_001, np.random.default_rng(0)
    with pytest.raises(ln.TooLargeError, match="tangled"):
        ln.infer(ring_of(*rng.integers(size, size=(2, 3 * size)), size), max_memory=1e8)
    child = np.arange(1, size)
    triangles = np.r_[(child - 1) // 2, child[::2]], np.r_[child, child[1::2]]
    assert ln.infer(ring_of(*triangles, size), max_memory=1e8).exact


def test_stiff_chains_linked_through_exact_readouts_need_no_pivoted_route(monkeypatch):
    monkeypatch.delattr(safeguards, "Clusters")
    times, g = np.array([0, 1e-70, 1, 1 + 1e-12, 1 + 2e-12, 3, 3 + 1e-6]), ln.FactorGraph()
    parts = Matern(1.5, 0.7).add_to(g, "f", times), Matern(0.5, 1.3).add_to(g, "noise", times)
    g.add(ln.LinearGaussian(1, 1, var=0.1), *parts, g.variable("y", shape=len(times)))
    g.observe("y", np.cos(times))
    gaps = np.abs(times[:, None] - times)
    smooth = (1 + 3**0.5 * gaps / 0.7) * np.exp(-(3**0.5) * gaps / 0.7)
    total = smooth + np.exp(-gaps / 1.3) + 0.1 * np.eye(len(times))
    assert_allclose(ln.infer(g)["f"].mean, smooth @ np.linalg.solve(total, np.cos(times)), 1e-10)


@pytest.mark.parametrize("offset", [1e7, 1.7e9])
def test_fitted_values_under_covariates_far_from_zero_need_no_pivoted_route(offset, monkeypatch):
    monkeypatch.delattr(safeguards, "Clusters")
    rng, g = np.random.default_rng(0), ln.FactorGraph()
    centred = np.c_[np.ones(300), rng.integers(-99, 99, (300, 2)) / 32]
    data, w = rng.normal(size=(2, 300)), g.variable("w", ln.Real(3), (2, 1))
    fitted, y = g.variable("fitted", shape=(2, 300)), g.variable("y", shape=(2, 300))
    g.add(ln.Dot((centred + np.array([0, offset, 1e6]))[None]), w, fitted)
    g.add(ln.LinearGaussian(1, var=1), fitted, y)
    g.observe(y, data)
    post, hat = ln.infer(g), centred @ np.linalg.pinv(centred)
    assert_allclose(post[fitted].mean, data @ hat, atol=1e-15 * offset)
    assert_allclose(post[fitted].var, [np.diag(hat)] * 2, rtol=1e-14 * offset)
    assert_allclose(post.joint(fitted[1, 3], fitted[1, 4]).cov, hat[3:5, 3:5], atol=1e-16 * offset)


@pytest.mark.parametrize("offset", [1e8, 1e9])
def test_exact_outputs_of_a_covariate_far_from_zero(offset):
    design = np.column_stack([np.ones(50), offset + np.random.default_rng(0).normal(size=50)])
    g = ln.FactorGraph()
    f = g.variable("f", shape=50)
    g.add(ln.Dot(design), g.variable("w", ln.Real(2)), f)
    g.add(ln.Prior(ln.Normal(0.0, var=1)), f)
    centred = design - [0, offset]
    leverages = np.diag(centred @ np.linalg.pinv(centred))
    np.testing.assert_allclose(ln.infer(g)[f].var, leverages, rtol=1e-4)
