"""A copy made by pickle answers as its original does."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lenticulum as ln
import lenticulum_distributions as ld
import lenticulum_particles as lp
from lenticulum.models import GaussianProcess, Level, Matern, Periodic, Season, StateSpace, rate
from support.routes import PARTICLES, ROUTES, numbers, ring, walk


def shipped(value):
    """As Dask sends it: the arrays travel apart."""
    buffers = []
    data = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytearray(buffer.raw()) for buffer in buffers])


def outcome(question):
    try:
        return question()
    except ln.NoRuleError:
        return np.nan


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_pickles_before_and_after_it_is_asked(route):
    build, options, method = ROUTES[route]
    g = build()
    x, post = g["x"], ln.infer(g, **options)
    assert post.method == method
    questions = [
        lambda p: numbers(p[x]),
        lambda p: p.log_evidence,
        lambda p: numbers(p.joint(x[0], x[1])),
        lambda p: p.sample(0, 3)[x],
    ]
    fresh = pickle.loads(pickle.dumps(post))
    answers = [outcome(lambda q=q: q(post)) for q in questions]
    for other in (fresh, shipped(post)):
        for question, answer in zip(questions, answers, strict=True):
            assert_array_equal(outcome(lambda: question(other)), answer)  # noqa: B023
    other, handle = shipped((post, x[1:]))
    assert_allclose(numbers(other[handle]), numbers(post["x"][1:]))
    assert_allclose(numbers(ln.infer(shipped(g), **options)["x"]), answers[0])
    assert_allclose(numbers(ln.infer(g, start=fresh, **options)[x]), answers[0], atol=1e-4)


@pytest.mark.parametrize("route", ["gaussian", "tables", "flooding", "enumeration", "descent"])
def test_assignments_and_draws(route):
    build, options, _ = ROUTES[route]
    g = build()
    best, draws = ln.most_probable(g, **options), ln.infer(g).sample(0, 2)
    assert shipped(best).log_density == best.log_density
    for result in (best, draws):
        assert_array_equal(shipped(result)[g["x"]], result["x"])


def test_a_copy_takes_the_handles_from_before_it_and_no_later_ones():
    g = walk()
    twin = copy.deepcopy(g)
    twin.observe(g["y"][2], 5.0)
    assert ln.infer(twin)[g["x"][2]].mean > ln.infer(g)[twin["x"][2]].mean
    mine, theirs = g.variable("z"), twin.variable("z")  # the same name and place
    twin.add(ln.Prior(ln.Normal(0, var=1)), theirs)
    with pytest.raises(ValueError, match="another graph"):
        twin.add(ln.Prior(ln.Normal(0, var=1)), mine)
    with pytest.raises(ValueError, match="Use its name, 'z'"):
        ln.infer(twin)[mine]
    with pytest.raises(ValueError, match="Use its name, 'x'"):
        ln.infer(walk())[g["x"]]


def test_a_result_that_comes_back_knows_what_was_declared_after_it():
    g = walk()
    post = shipped(ln.infer(g))
    with pytest.raises(ValueError, match="declared after"):
        post[g.variable("late")]


class Pull(ln.Factor):
    """Its setting cannot be hashed, so only factors that share it may be gathered."""

    channels = ("x",)

    def __init__(self, setting):
        self.setting = setting

    def sites(self, beliefs=None):
        return [ln.Normal(self.setting["to"], var=1).site()]


def test_factors_that_were_at_one_address_stay_different():
    def made_by_a_worker(to, setting={}):  # noqa: B006
        setting["to"] = to
        factor = Pull(setting)
        g = ln.FactorGraph()
        g.add(factor, g.variable("x"))
        return shipped(factor)

    g = ln.FactorGraph()
    x = g.variable("x", shape=2)
    for i in range(2):
        g.add(made_by_a_worker(10.0 * i), x[i])
    assert_allclose(ln.infer(g)[x].mean, [0, 10])


@pytest.mark.parametrize(
    "belief",
    [
        ln.Gaussian([1, 2], [[2, 1], [1, 2]]),
        ln.Gaussian([1, 2, 0.3], 0.1, space=ln.SE2()),
        ln.DiracBelief([1.0, 2.0]),
        ln.BernoulliBelief([0.2, 0.9]),
        ln.mix([ln.Normal(0, var=1), ln.Normal(3, var=2)], [1, 2]),
        PARTICLES,
        lp.kde(PARTICLES),
        ld.Dirichlet([1, 2, 3]),
        ld.as_belief(stats.laplace(1, 2)),
        ln.combine(ld.as_belief(stats.laplace(1, 2)), ln.Normal(0, var=1)),
    ],
    ids=lambda belief: type(belief).__name__,
)
def test_beliefs(belief):
    other = shipped(belief)
    assert other.space == belief.space
    assert_allclose(numbers(other), numbers(belief))


def test_errors_keep_what_they_carry():
    g = ring()
    post = ln.infer(g, schedule=ln.FloodingSchedule(), max_sweeps=1)
    error = shipped(ln.ConvergenceError("stuck", post))
    assert str(error) == "stuck"
    assert_array_equal(error.posterior[g["x"]].probs, post["x"].probs)
    assert shipped(ln.ContradictionError("no", np.array([False, True]))).where.tolist() == [0, 1]


def test_ready_models():
    rng = np.random.default_rng(0)
    data = pd.Series(rng.normal(size=24).cumsum(), pd.date_range("2020", periods=24, freq="MS"))
    model = StateSpace(Level() + Season(4, var=0.01), noise=1.0).fit(data)
    ratings = rate(["a", "b", "c"], ["b", "c", "a"], time=[1, 2, 3])
    process = GaussianProcess(Matern(1.5, 2) + Periodic(5)).condition(range(24), data, var=1)
    step, reading = ln.LinearGaussian(1, var=1), ln.LinearGaussian(1, var=2)
    stream = ln.Stream(step, reading, lag=2)
    stream.update(1.0)
    g = walk()
    questions = [
        (model, lambda m: m.forecast(data, 3).mean),
        (model.learned, lambda fit: [*fit.std_errors.values(), fit.log_evidence]),
        (model.smooth(data), lambda past: [*past["level"].std, past.log_evidence]),
        (model.filter(data), lambda past: [*past.signal.mean, past.log_evidence]),
        (model.forecast(data, 3), lambda future: future.interval()),
        (ratings, lambda r: r.add(["a"], ["c"], time=[4]).skill("a").mean),
        (process, lambda f: [*f.at([0.5, 30]).mean, *f.sample(0, times=[1.5])]),
        (stream, lambda s: (s.update(2.0), s.smoothed.mean)[1]),
        (ln.filtered(g, g["x"]), lambda f: f.filtered.mean),
    ]
    for original, question in questions:
        assert_allclose(question(shipped(original)), question(original))
