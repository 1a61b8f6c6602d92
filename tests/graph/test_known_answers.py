"""Small Gaussian models with known answers, by elimination and, on trees, by plain messages."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lenticulum as ln

ROUTES = [None, ln.TreeSchedule(), ln.FloodingSchedule(), ln.SequentialSchedule()]
CORRELATED = ln.Gaussian([0, 0], [[1, 0.5], [0.5, 1]])


@pytest.fixture(params=ROUTES, ids=lambda schedule: type(schedule).__name__)
def infer(request):
    def run(g):
        post = ln.infer(g, schedule=request.param)
        assert post.exact
        assert post.converged
        return post

    return run


@pytest.fixture
def g():
    return ln.FactorGraph()


def close(got, wanted):
    assert_allclose(got, wanted, rtol=1e-10, atol=1e-12)


def read(g, x, factor, data, space=None):
    y = g.variable(f"reading {len(list(g))}", space or x.space, x.shape)
    g.add(factor, x, y)
    g.observe(y, data)
    return y


def test_odometry_chain(g, infer):
    x = g.variable("x", shape=3)
    g.add(ln.Prior(ln.Gaussian(0, 1)), x[0])
    g.add(ln.LinearGaussian(1, offset=2, var=0.25), x[:-1], x[1:])
    z = read(g, x[2], ln.LinearGaussian(1, var=0.5), 4.5)
    post = infer(g)
    close(post[x].mean, [0.25, 2.3125, 4.375])
    close(post[x].var, [0.5, 0.46875, 0.375])
    close(post.free_energy, 1.3280121235)
    close([post[z].mean, post[z].var], [4.5, 0])
    g.unobserve(z)
    close([infer(g)[z].mean, infer(g)[z].var, infer(g).free_energy], [4, 2, 0])


def test_no_process_noise(g, infer):
    x = g.variable("x", ln.Real(2), 3)
    g.add(ln.Prior(ln.Gaussian([0, 0], var=[0, 1])), x[0])
    g.add(ln.LinearGaussian([[1, 1], [0, 1]], var=0), x[:-1], x[1:])
    read(g, x[1:], ln.LinearGaussian([[1, 0]], var=1), [1, 3], ln.Real())
    close(infer(g)[x[2]].mean, [7 / 3, 7 / 6])
    close(infer(g)[x[2]].cov, np.array([[4, 2], [2, 1]]) / 6)


@pytest.mark.parametrize("directly", [True, False])
def test_exact_reading_of_one_coordinate(g, infer, directly):
    x = g.variable("x", ln.Real(2))
    g.add(ln.Prior(CORRELATED), x)
    if directly:
        g.observe(x, [2, np.nan])
    else:
        read(g, x, ln.Dot([1, 0]), 2, ln.Real())
    post = infer(g)
    close(post[x].mean, [2, 1])
    close(post[x].cov, np.diag([0, 0.75]))
    close(post.free_energy, 2.9189385332)


def test_nearly_parallel_sensors(g, infer):
    x, d = g.variable("x", ln.Real(2)), 1e-9
    g.add(ln.Prior(ln.Gaussian([0, 0], 1)), x)
    read(g, x, ln.LinearGaussian([[1, 1], [1, 1 + d]], var=d * d), [0, 0])
    assert_allclose(infer(g)[x].cov, [[0.4, -0.4], [-0.4, 0.4]], rtol=1e-6)


def test_no_prior_far_from_zero(g, infer):
    x = g.variable("x", shape=2)
    g.add(ln.LinearGaussian(1, var=1e6), x[0], x[1])
    read(g, x, ln.LinearGaussian(1, var=1e6), [10_000_000, 10_003_000])
    post = infer(g)
    close(post[x].mean - 1e7, [1000, 2000])
    close(post[x].var, 2e6 / 3)
    close(post.free_energy, 9.8759999565)


@pytest.mark.parametrize("var", [1e-16, 1e-40])
def test_stiff(g, infer, var):
    x = g.variable("x", shape=2)
    g.add(ln.Prior(ln.Gaussian(1, 1)), x[0])
    g.add(ln.LinearGaussian(1, offset=1, var=var), x[0], x[1])
    close(infer(g)[x].mean, [1, 2])
    close(infer(g)[x].var, [1, 1])


def test_no_anchor(g):
    a, b, c, d = map(g.variable, "abcd")
    g.add(ln.LinearGaussian(1, offset=1, var=1), a, b)
    g.add(ln.LinearGaussian(1, offset=2, var=1), b, c)
    g.add(ln.Add(), x=a, y=d, z=c)
    post = ln.infer(g)
    close([post[d].mean, post[d].var], [3, 2])
    for ask in (lambda: post[a].mean, lambda: post.log_evidence, lambda: post.sample(0, 1)):
        with pytest.raises(ln.ImproperBeliefError, match="a, b, c can shift together"):
            ask()
    gap = ln.pushforward([-1, 1], post.joint(a, b))
    close([gap.mean[0], gap.var[0]], [1, 1])


def test_one_coordinate_missing(g, infer):
    x = g.variable("x", ln.Real(2))
    g.add(ln.Prior(CORRELATED), x)
    y = read(g, x, ln.LinearGaussian(1, var=1), [2, np.nan])
    post = infer(g)
    close(post[x].mean, [1, 0.5])
    close(post[x].cov, [[0.5, 0.25], [0.25, 0.875]])
    close(post.free_energy, 2.2655121235)
    close(post[y].mean, [2, 0.5])
    close(post[y].var, [0, 1.875])


@pytest.mark.parametrize(
    "noise", [{"var": [1, 10]}, {"var": [[1], [10]]}, {"cov": [[[1]], [[10]]]}, {"cov": [1, 10]}]
)
def test_uneven_steps(g, infer, noise):
    x = g.variable("x", shape=3)
    g.add(ln.Prior(ln.Gaussian(0, 1)), x[0])
    g.add(ln.LinearGaussian(1, **noise), x[:-1], x[1:])
    read(g, x, ln.LinearGaussian(1, var=1), [0, 1, 5])
    close(infer(g)[x].mean, np.array([8, 24, 134]) / 29)
    close(infer(g)[x].var, np.array([23, 33, 53]) / 58)


def test_observed_sum(g, infer):
    x, z = g.variable("x", shape=2), g.variable("z")
    g.add(ln.Prior(ln.Gaussian(0, 1)), x)
    g.add(ln.Add(), x[0], x[1], z)
    g.observe(z, 2)
    post = infer(g)
    close([post[x[0]].mean, post[x[0]].var, post.free_energy], [1, 0.5, 2.2655121235])


def test_a_loop_needs_no_set_up(g):
    x, y = g.variable("x", shape=2), g.variable("y", shape=2)
    g.add(ln.Prior(ln.Gaussian(0, 1)), x)
    g.add(ln.LinearGaussian(1, 1, var=1), x[0], x[1], y)
    g.observe(y, [1, 3])
    post = ln.infer(g, exact=True)
    close(post[x].mean, 0.8)
    close(post.joint(x[0], x[1]).cov, [[0.6, -0.4], [-0.4, 0.6]])
    for schedule in (ln.FloodingSchedule(), ln.FloodingSchedule(0.5), ln.SequentialSchedule()):
        loopy = ln.infer(g, schedule=schedule)
        assert (loopy.converged, loopy.exact) == (True, False)
        assert_allclose(loopy[x].mean, 0.8, atol=1e-6)
    with pytest.raises(ValueError, match="without loops"):
        ln.infer(g, schedule=ln.TreeSchedule())
    with pytest.raises(ln.NoRuleError, match="exact=True"):
        ln.infer(g, schedule=ln.FloodingSchedule(), exact=True)


def test_where_loopy_propagation_fails(g):
    x = g.variable("x", shape=4)
    first, second = np.triu_indices(4, 1)
    g.add(ln.Prior(ln.GaussianBelief(np.eye(4, 1), -0.2)), x)
    g.add(ln.LinearGaussian(-1, var=2.5), x[first], x[second])
    post = ln.infer(g)
    close(post[x].mean, [15 / 11, -10 / 33, -10 / 33, -10 / 33])
    close(post[x].var, 15 / 11)
    with pytest.raises(ln.ConvergenceError) as failure:
        ln.infer(g, schedule=ln.FloodingSchedule())
    assert not failure.value.posterior.converged
    assert not ln.infer(g, schedule=ln.FloodingSchedule(), max_sweeps=30).converged


def test_rank_one_backward_messages(g, infer):
    x, y = g.variable("x", ln.Real(2), 10), g.variable("y")
    g.add(ln.Prior(ln.Gaussian([0, 0], 1)), x)
    g.add(ln.LinearGaussian(*[[[1, 1]]] * 10, var=13), *x, y)
    g.observe(y, 1)
    close(infer(g)[x].mean, 1 / 33)
    close(infer(g).free_energy, 2.6823438291)


def test_built_in_a_plain_loop(g):
    steps = 100_000
    x, y = g.variable("x", shape=steps), g.variable("y", shape=steps)
    for t in range(steps):
        g.add(ln.LinearGaussian(1, var=1), x[t], y[t])
        if t:
            g.add(ln.LinearGaussian(1, var=1), x[t - 1], x[t])
    g.observe(y, np.zeros(steps))
    close(ln.infer(g)[x[50:-50]].var, 5**-0.5)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("as_data", [True, False])
def test_rounding_is_not_contradiction(g, infer, scale, as_data):
    x = g.variable("x", shape=3)
    g.add(ln.Add(), *x)
    if as_data:
        g.observe(x[:2], np.array([0.1, 0.2]) * scale)
    else:
        g.add(ln.Prior(ln.Normal(np.array([0.1, 0.2]) * scale, var=0)), x[:2])
    g.observe(x[2], 0.3 * scale)
    post = infer(g)
    close(post[x].mean / scale, [0.1, 0.2, 0.3])
    with pytest.raises(ln.ImproperBeliefError, match="evidence is undefined"):
        post.log_evidence  # noqa: B018
    g.observe(x[2], 0.3001 * scale)
    with pytest.raises(ln.ContradictionError, match=r"x\["):
        infer(g)


def test_an_indefinite_total_is_reported(g):
    x = g.variable("x", shape=2)
    g.add(ln.Prior(ln.GaussianBelief([[0], [0]], [[[1]], [[-0.6]]])), x)
    g.add(ln.LinearGaussian(1, var=1), x[0], x[1])
    with pytest.raises(ln.ImproperBeliefError, match=r"indefinite.*x\["):
        ln.infer(g)


def test_a_bare_linear_term_tilts_the_mean(g, infer):
    x = g.variable("x")
    g.add(ln.Prior(ln.GaussianBelief(3, 0)), x)
    with pytest.raises(ln.ImproperBeliefError):
        infer(g)[x].mean  # noqa: B018
    g.add(ln.Prior(ln.Gaussian(1, 2)), x)
    close([infer(g)[x].mean, infer(g)[x].var, infer(g).log_evidence], [7, 2, 12])
