"""LinearGaussian, Dot, Add and Equal on their own, in every polarity."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lenticulum as ln

A, B = np.array([[1.0, 0.5], [-0.3, 0.8]]), np.array([[0.7], [0.2]])
Q = np.array([[2.0, 0.6], [0.6, 1.5]])


def assert_gaussian(belief, mean, cov):
    assert_allclose(belief.mean, mean, atol=1e-12)
    assert_allclose(belief.cov, cov, atol=1e-12)


def test_single_messages():
    first, second = ln.Gaussian(1, 2), ln.Gaussian(3, 4)
    assert_gaussian(ln.Add().message("z", x=first, y=second), [4], [[6]])
    assert_gaussian(ln.Add().message("x", z=first, y=second), [-2], [[6]])
    assert_gaussian(ln.Dot([4, 1]).message("y", x=ln.Gaussian([-1, 1], [[2, -1], [-1, 4]])), -3, 28)
    backward = ln.Dot([-1, 1]).message("x", y=ln.Gaussian(2, 2))
    assert_allclose(backward.eta, [-1, 1])
    assert_allclose(backward.precision, [[0.5, -0.5], [-0.5, 0.5]])


@pytest.mark.parametrize("clamped", [None, "x1", "x2", "y"])
def test_linear_gaussian_conforms(clamped):
    incoming = {
        "x1": ln.Gaussian([0.3, -0.2], [[0.3, 0.1], [0.1, 0.2]]),
        "x2": ln.Normal(1.0, var=0.4),
        "y": ln.Gaussian([1.0, 0.5], var=[0.3, 0.2]),
    }
    if clamped:
        incoming[clamped] = ln.DiracBelief(incoming[clamped].mean, space=incoming[clamped].space)

    def log_density(x1, x2, y):
        return stats.multivariate_normal([1, 0], Q).logpdf(y - x1 @ A.T - x2[:, None] @ B.T)

    ln.check_factor(
        ln.LinearGaussian(A, B, offset=[1, 0], cov=Q), incoming, log_density=log_density
    )


def test_hard_factors_conform():
    x, y, z = ln.Normal(0.5, var=1), ln.Normal(-1, var=0.5), ln.Normal(0.3, var=2)
    ln.check_factor(ln.Add(), {"x": x, "y": y, "z": z}, function=np.add)
    ln.check_factor(ln.Equal(), {"x": x, "y": z}, function=lambda x: x)
    vector = ln.Gaussian([0, 1], Q / 4)
    ln.check_factor(ln.Dot([2, -1]), {"x": vector, "y": z}, function=lambda x: x @ [2, -1])


def test_points_and_flat_beliefs_keep_their_type():
    one, three = ln.DiracBelief(1.0), ln.DiracBelief(3.0)
    assert ln.Add().message("y", x=one, z=three).value == [2]
    assert ln.Add().message("z", x=one) == ln.TrivialBelief()
    assert ln.Equal(3).message("z", x=one, y=ln.Gaussian(0, 1)) is one
    assert_gaussian(ln.LinearGaussian(2, var=4).message("x", y=three), [1.5], [[1]])
    plane = ln.Dot([1, 1]).message("x", y=three)
    assert_gaussian(ln.combine(plane, ln.Gaussian([0, 0], 2)), [1.5, 1.5], [[1, -1], [-1, 1]])
    with pytest.raises(ln.ContradictionError):
        ln.LinearGaussian([[1], [1]], var=0).message("x", y=ln.DiracBelief([1, 2]))


def test_sums_of_samples_pair_independent_draws():
    sorted_draws = ln.SampleBelief(np.sort(np.random.default_rng(0).normal(1, 1, 20_000)))
    total = ln.Add().message("z", x=sorted_draws, y=sorted_draws)
    assert total.samples.shape == (20_000,)
    assert_allclose([total.mean, total.var], [2 * sorted_draws.mean, 2], rtol=0.03)
    coin = ln.SampleBelief([0.0, 10.0], [0.9, 0.1])
    assert_allclose(ln.Add().message("x", z=sorted_draws, y=coin).mean, sorted_draws.mean - 1)
    assert_allclose(ln.Add().message("y", x=ln.DiracBelief(1), z=coin).samples, [-1, 9])


@pytest.mark.parametrize(("given", "asked"), [("x", "y"), ("y", "x")])
def test_samples_follow_the_gaussian_answer(given, asked):
    factor, belief = ln.LinearGaussian(A, offset=[1, 0], cov=Q), ln.Gaussian([1, 2], Q / 2)
    sampled = factor.message(asked, **{given: ln.SampleBelief(belief.sample(1, 40_000))})
    assert ln.belief_distance(ln.project(sampled), factor.message(asked, **{given: belief})) < 0.03


def test_samples_are_weighed_when_the_relation_constrains_them():
    twice = ln.LinearGaussian([[1], [1]], var=1)
    message = twice.message("x", y=ln.SampleBelief([[0.0, 0.0], [0.0, 2.0]]))
    assert_allclose(message.weights[1] / message.weights[0], np.exp(-1))


def test_a_batch_of_factors_meets_a_batch_of_beliefs():
    slopes, means = np.array([1.0, 2.0, 3.0]), np.array([1.0, 0.0, -1.0])
    out = ln.LinearGaussian(slopes, var=slopes).message("y", x=ln.Normal(means, var=1.0))
    assert_gaussian(out, slopes * means, slopes**2 + slopes)


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (lambda: ln.LinearGaussian(1), TypeError, "cov or var"),
        (lambda: ln.LinearGaussian(1, cov=[[1, 2], [2, 1]]), ValueError, "semidefinite"),
        (lambda: ln.LinearGaussian(1, var=-1), ValueError, ">= 0"),
        (lambda: ln.LinearGaussian([[1, np.nan]], var=1), ValueError, r"map\[0, 1\] is nan"),
        (lambda: ln.LinearGaussian(1j, var=1), TypeError, "real numbers"),
        (lambda: ln.Add().message("w"), ValueError, "no channel 'w'"),
        (lambda: ln.Add().message("z", x=1.0), TypeError, "DiracBelief"),
    ],
)
def test_bad_arguments_are_refused_where_given(build, error, cause):
    with pytest.raises(error, match=cause):
        build()
