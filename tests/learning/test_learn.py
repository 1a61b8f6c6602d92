"""Learned parameters against closed forms, and the gradient against differences."""

import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import lenticulum as ln
from lenticulum.learning.constraints import Stationary
from lenticulum.learning.evidence import Evidence


def independent(data, mean, cov):
    g = ln.FactorGraph()
    vector = np.ndim(data) > 1
    y = g.variable("y", ln.Real(np.shape(data)[1]) if vector else ln.Real(), shape=len(data))
    g.add(ln.Prior(ln.Gaussian(mean, cov) if vector else ln.Normal(mean, var=cov)), y)
    g.observe(y, data)
    return g


def walk(data, drift, noise, gain=1.0):
    g = ln.FactorGraph()
    x, y = (g.variable(name, shape=len(data)) for name in "xy")
    g.add(ln.LinearGaussian(1, var=drift), x[:-1], x[1:])
    g.add(ln.LinearGaussian(gain, var=noise), x, y)
    g.observe(y, data)
    return g


@pytest.mark.parametrize("first", [1.0, 1e-9, 1e9, ln.Positive(3), ln.Free(0.01)])
def test_a_variance_about_a_fixed_mean(first):
    fit = ln.learn(lambda **p: independent([1, 5], **p), {"mean": ln.Fixed(2), "cov": first})
    assert fit.params == {"mean": 2, "cov": pytest.approx(5, rel=1e-5)}
    assert fit.std_errors == {"cov": pytest.approx(5, rel=1e-2)}
    assert fit.log_evidence == pytest.approx(stats.norm(2, 5**0.5).logpdf([1, 5]).sum())


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e7])
@pytest.mark.parametrize("method", ["L-BFGS-B", "BFGS", "Nelder-Mead"])
def test_mean_and_variance_in_any_units(unit, method):
    data = unit * np.random.default_rng(0).normal(30, 2, 200)
    fit = ln.learn(lambda **p: independent(data, **p), {"mean": 0.0, "cov": 1.0}, method=method)
    assert fit.params["mean"] == pytest.approx(data.mean(), rel=1e-5)
    assert fit.params["cov"] == pytest.approx(data.var(), rel=1e-3)
    assert fit.std_errors["mean"] == pytest.approx(data.std() / 200**0.5, rel=1e-2)


@pytest.mark.parametrize("wrap", [np.asarray, ln.Covariance])
def test_a_covariance(wrap):
    data = np.random.default_rng(1).normal(size=(80, 3)) @ [[2, 1, 0], [0, 1, -3], [0, 0, 0.5]]
    fit = ln.learn(
        lambda **p: independent(data, **p), {"mean": np.zeros(3), "cov": wrap(np.eye(3))}
    )
    cov = np.cov(data.T, bias=True)
    np.testing.assert_allclose(fit.params["cov"], cov, atol=1e-3)
    wishart = np.sqrt((cov**2 + np.outer(np.diag(cov), np.diag(cov))) / 80)
    np.testing.assert_allclose(fit.std_errors["cov"], wishart, rtol=2e-2)


@pytest.mark.parametrize("wrap", [np.asarray, ln.Probabilities])
def test_transition_probabilities_are_the_frequencies(wrap):
    states = np.random.default_rng(2).choice(3, 300, p=[0.6, 0.3, 0.1])

    def build(step):
        g = ln.FactorGraph()
        s = g.variable("s", ln.Discrete(3), shape=len(states))
        g.add(ln.Conditional(step), s[:-1], s[1:])
        g.observe(s, states)
        return g

    counts = np.histogram2d(states[:-1], states[1:], bins=3)[0]
    fit = ln.learn(build, {"step": wrap(np.full((3, 3), 1 / 3))})
    np.testing.assert_allclose(fit.params["step"], counts / counts.sum(1)[:, None], atol=1e-4)


def test_a_mixture_weight_without_a_gradient():
    data = np.array([0.1, -0.3, 0.2, 5.0, 0.4, -6.0])

    def build(p):
        g = ln.FactorGraph()
        y = g.variable("y", shape=len(data))
        g.add(ln.Prior(ln.mix([ln.Normal(0, var=1), ln.Normal(0, var=30)], [p, 1 - p])), y)
        g.observe(y, data)
        return g

    def loss(p):
        return -np.log(p * stats.norm.pdf(data) + (1 - p) * stats.norm(0, 30**0.5).pdf(data)).sum()

    best = optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-9}).x
    assert ln.learn(build, {"p": 0.2}).params["p"] == pytest.approx(best, abs=1e-4)


def test_a_variance_at_zero_has_no_standard_error():
    data = np.tile([1.0, -1.0], 20)
    fit = ln.learn(lambda **p: walk(data, **p), {"drift": 1.0, "noise": 1.0})
    assert fit.params["drift"] < 1e-7
    assert fit.params["noise"] == pytest.approx(data.var(ddof=1), rel=1e-4)
    assert np.isnan(fit.std_errors["drift"])
    assert pickle.loads(pickle.dumps(fit)).std_errors["noise"] == fit.std_errors["noise"]


def test_parameters_that_only_matter_together_have_infinite_errors():
    fit = ln.learn(lambda a, b: independent([1, 5, 3], a + b, 1.0), {"a": 0.0, "b": 0.0})
    assert sum(fit.params.values()) == pytest.approx(3)
    assert fit.std_errors == {"a": np.inf, "b": np.inf}


@pytest.mark.parametrize("first", [2.0, ln.Positive(2.0)])
def test_rescaling_a_flat_direction_is_refused(first):
    data = np.random.default_rng(3).normal(size=50).cumsum()
    with pytest.raises(ln.ImproperBeliefError, match="gain only rescales"):
        ln.learn(lambda gain: walk(data, 0.0, 1.0, gain), {"gain": first})
    with pytest.raises(ln.ImproperBeliefError, match=r"no maximum.*gain"):
        ln.learn(lambda **p: walk(data, noise=1.0, **p), {"gain": first, "drift": 1.0})


@pytest.mark.parametrize("count", [2, 8, 29])
def test_what_is_forgotten_still_counts(count):
    rng = np.random.default_rng(7)
    data = rng.normal(size=30).cumsum() + rng.normal(size=30)

    def forgetful(**params):
        g = walk(data, **params)
        g.forget(g["x"][:count], g["y"][:count])
        return g

    first = {"drift": 2.0, "noise": 0.5}
    expected = ln.learn(lambda **params: walk(data, **params), first).params
    assert ln.learn(forgetful, first).params == pytest.approx(expected, rel=1e-3)


def test_a_perfect_fit_is_refused():
    with pytest.raises(ln.ImproperBeliefError, match="no maximum"):
        ln.learn(lambda **p: walk(np.ones(9), **p), {"drift": 1.0, "noise": 1.0})


def test_the_gradient_is_that_of_the_evidence():
    rng = np.random.default_rng(4)
    data, labels = rng.normal(size=(12, 2)), rng.integers(2, size=12)
    data[3], data[7] = np.nan, np.nan
    spans = rng.uniform(0.5, 2, 11)

    def build(step, cov, noise, offset, slope, rate):
        g = ln.FactorGraph()
        x, y = (g.variable(name, ln.Real(2), shape=12) for name in "xy")
        f, label = g.variable("f", shape=12), g.variable("label", ln.Discrete(2), shape=12)
        g.add(ln.Prior(ln.Gaussian(offset, cov)), x[0])
        g.add(ln.LinearGaussian(step, cov=spans[:, None, None] * cov), x[:-1], x[1:])
        g.add(ln.LinearGaussian(step.T, offset=offset, cov=noise), x, y)
        g.add(ln.Dot([slope, 1.0]), x, f)
        g.add(ln.Probit(), f, label)
        g.add(ln.StudentT(data[0, 0], dof=9.0, scale=rate), f[0])
        g.observe(y, data)
        g.observe(label, labels)
        return g

    constraints = {
        "step": ln.Free(rng.normal(size=(2, 2)) / 2),
        "cov": ln.Covariance([[1, 0.3], [0.3, 2]]),
        "noise": ln.Covariance([[1, -0.2], [-0.2, 1]]),
        "offset": ln.Free([0.1, 0.2]),
        "slope": ln.Free(0.4),
        "rate": ln.Positive(2.0),
    }
    evidence = Evidence(build, constraints, {"tol": 1e-10})
    point = np.zeros(14)
    gradient = evidence.with_gradient(point, np.ones(14))[1]
    assert evidence.evaluations == 3  # only the exact row needs differences of the evidence

    def exactly(point):
        return ln.infer(build(**evidence.params(point)), tol=1e-10).log_evidence

    expected = [(exactly(step) - exactly(-step)) / 2e-4 for step in 1e-4 * np.eye(14)]
    np.testing.assert_allclose(gradient, expected, atol=1e-4)


def test_stationary_coefficients_stay_so():
    constraint = Stationary([0.5, -0.3, 0.2])
    np.testing.assert_allclose(constraint.at(np.zeros(3)), [0.5, -0.3, 0.2])
    for point in np.random.default_rng(5).normal(0, 3, (20, 3)):
        assert np.abs(np.roots([1, *-constraint.at(point)])).max() < 1


def test_ratings_learn_their_spread_drift_and_home_advantage():
    rng = np.random.default_rng(6)
    skills = rng.normal(0, 1.5, 40) + rng.normal(0, 0.2, (60, 40)).cumsum(axis=0)
    time, home = np.sort(rng.integers(60, size=4000)), rng.integers(40, size=4000)
    away = (home + rng.integers(1, 40, size=4000)) % 40
    lead = skills[time, home] - skills[time, away] + 0.5 + rng.normal(0, 2**0.5, 4000)
    rate = lambda **p: ln.models.rate(home, away, np.sign(lead), time=time, joint=False, **p)  # noqa: E731
    fitted = rate().fit("sigma", "gamma", "home_advantage")
    params, errors = fitted.learned.params, fitted.learned.std_errors
    for name, truth in {"sigma": 1.5, "gamma": 0.2, "home_advantage": 0.5}.items():
        assert abs(params[name] - truth) < 3 * errors[name] < truth / 2
        for sign in (1, -1):
            other = rate(**{**params, name: params[name] + sign * errors[name] / 10})
            assert other.log_evidence < fitted.log_evidence


@pytest.mark.parametrize(
    ("initial", "options", "message"),
    [
        ({}, {}, "0 numbers"),
        ({"cov": np.nan}, {}, "cov: .*finite"),
        ({"cov": -1.0}, {}, "variance"),
        ({"cov": 1.0}, {"fixed": ["other"]}, "'other' is fixed"),
        ({"cov": 1.0}, {"gain": 0}, "gain"),
    ],
)
def test_bad_arguments(initial, options, message):
    with pytest.raises(ValueError, match=message):
        ln.learn(lambda cov=1.0: independent([1, 5], 2, cov), initial, **options)
