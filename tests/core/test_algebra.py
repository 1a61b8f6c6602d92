"""The laws of combine, and each verb against scipy or a hand derivation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import lenticulum_core as lc

seeds = st.integers(0, 2**32)
COV = np.array([[2.0, 0.5, 0.3], [0.5, 1.0, -0.2], [0.3, -0.2, 1.5]])
MEAN = np.array([1.0, -2.0, 0.5])


def random_gaussian(rng, batch=()):
    root = rng.normal(size=(*batch, 2, 3))
    return lc.Gaussian(rng.normal(size=(*batch, 2)), root @ root.mT + 0.1 * np.eye(2))


def random_belief(kind, seed):
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=2)
    return {
        "trivial": lambda: lc.TrivialBelief(),
        "dirac": lambda: lc.DiracBelief(np.array([1.0, 2.0]) + rng.integers(2) * 0.5),
        "gaussian": lambda: random_gaussian(rng),
        "improper": lambda: lc.GaussianBelief(direction, np.outer(direction, direction)),
        "singular": lambda: lc.Gaussian([1.0, 2.0], np.outer(direction, direction)),
        "samples": lambda: lc.SampleBelief(rng.normal(size=(20, 2)), rng.random(20)),
    }[kind]()


def beliefs(*kinds):
    return st.builds(random_belief, st.sampled_from(kinds), seeds)


ANY = beliefs("trivial", "dirac", "gaussian", "improper", "singular", "samples")


def attempt(operation):
    try:
        return operation()
    except (lc.ContradictionError, lc.NoRuleError):
        return None


def test_the_worked_example():
    a, b = lc.Gaussian(1.0, 4.0), lc.Gaussian(3.0, 4.0)
    c = lc.combine(a, b)
    assert_allclose(lc.belief_mean(c), [2.0], strict=True)
    assert_allclose(lc.belief_cov(c), [[2.0]], strict=True)
    assert lc.combine(lc.TrivialBelief(), a) is a
    assert (lc.combine(lc.uninformative(1), a).eta == a.eta).all()
    point = lc.DiracBelief([0.5])
    assert lc.combine(point, a) is point
    likelihood = lc.GaussianBelief([2.0, 0.0], [[1.0, 0.0], [0.0, 0.0]])
    assert not lc.isproper(likelihood)
    assert_allclose(lc.combine(likelihood, lc.Gaussian([0.0, 0.0], np.eye(2))).mean, [1.0, 0.0])


@given(ANY)
def test_the_trivial_belief_is_the_unit(a):
    for product in (lc.combine(a, lc.TrivialBelief()), lc.combine(lc.TrivialBelief(), a)):
        assert product is a or product == a


@given(ANY, ANY)
def test_combine_commutes_errors_included(a, b):
    ab, ba = attempt(lambda: lc.combine(a, b)), attempt(lambda: lc.combine(b, a))
    assert type(ab) is type(ba)
    assert ab is None or lc.belief_distance(ab, ba) < 1e-7


@given(ANY, ANY, ANY)
def test_combine_associates_where_defined(a, b, c):
    left = attempt(lambda: lc.combine(lc.combine(a, b), c))
    right = attempt(lambda: lc.combine(a, lc.combine(b, c)))
    assert left is None or right is None or lc.belief_distance(left, right) < 1e-6


@given(beliefs("gaussian", "improper"), beliefs("gaussian", "improper"), seeds)
def test_the_log_density_of_a_product_is_the_sum_less_the_overlap(a, b, seed):
    x = np.random.default_rng(seed).normal(size=(5, 2))
    product = lc.combine(a, b)
    gap = lc.belief_logdensity(a, x) + lc.belief_logdensity(b, x) - lc.belief_logdensity(product, x)
    assert_allclose(gap, lc.log_overlap(a, b) if lc.isproper(product) else gap[0], atol=1e-6)


@given(beliefs("gaussian", "singular"), beliefs("gaussian", "improper"))
def test_divide_undoes_combine(a, b):
    assert lc.belief_distance(lc.divide(lc.combine(a, b), b), a) < 1e-5


@given(seeds)
def test_a_batch_gives_what_a_loop_gives(seed):
    rng = np.random.default_rng(seed)
    a, b = random_gaussian(rng, (3, 1)), random_gaussian(rng, (1, 2))
    for operation in (lc.combine, lambda a, b: lc.condition(lc.combine(a, b), 0, 0.3)):
        batch = operation(a, b)
        assert batch.batch_shape == (3, 2)
        for i, j in np.ndindex(3, 2):
            assert lc.belief_distance(batch[i, j], operation(a[i, 0], b[0, j])) < 1e-9


def test_point_masses():
    point = lc.DiracBelief([0.3])
    assert lc.combine(point, lc.DiracBelief([0.1 + 0.2])) is point
    assert lc.combine(lc.SampleBelief([0.0, 1.0]), point) is point
    with pytest.raises(lc.ContradictionError, match=r"0\.3.*0\.3001"):
        lc.combine(point, lc.DiracBelief([0.3001]))
    with pytest.raises(lc.ContradictionError):
        lc.combine(point, lc.Gaussian(0.0, 0.0))
    assert [lc.isexact(b) for b in (point, lc.TrivialBelief(), lc.Gaussian(0, 1))] == [1, 1, 0]


def test_samples_are_reweighted_by_a_density_even_far_out():
    pooled = lc.combine(lc.SampleBelief([0.0, 1.0], [3, 1]), lc.Normal(100.0, var=1.0))
    assert_allclose(np.diff(pooled.log_weights), 99.5 - np.log(3))
    with pytest.raises(lc.NoRuleError, match="project"):
        lc.combine(pooled, pooled)


def test_a_rule_can_be_registered_from_outside():
    class Laplace(lc.Belief):
        space = lc.Real()

        def log_density(self, points):
            return -np.abs(points[..., 0]) - np.log(2)

    with pytest.raises(lc.NoRuleError, match=r"Laplace.*It has rules for"):
        lc.combine(Laplace(), lc.Normal(0, 1))
    lc.combine.register(Laplace, lc.GaussianBelief)(lambda mine, gaussian: (mine, gaussian))
    assert isinstance(lc.combine(lc.Normal(0, 1), Laplace())[0], Laplace)
    weights = lc.combine(Laplace(), lc.SampleBelief([0.0, 1.0])).weights
    assert_allclose(weights[0] / weights[1], np.e)


@pytest.mark.parametrize("form", ["moments", "canonical"])
def test_gaussian_verbs_against_scipy(form):
    precision = np.linalg.inv(COV)
    a = (
        lc.Gaussian(MEAN, COV)
        if form == "moments"
        else lc.GaussianBelief(precision @ MEAN, precision)
    )
    reference = stats.multivariate_normal(MEAN, COV)
    assert_allclose(lc.belief_logdensity(a, np.eye(3)), reference.logpdf(np.eye(3)))
    assert_allclose(lc.variable_entropy(a), reference.entropy())
    assert_allclose(a.precision, precision)
    assert_allclose(lc.marginalize(a, [2, 0]).cov, COV[np.ix_([2, 0], [2, 0])])
    assert_allclose(lc.temper(a, 0.5).cov, 2 * COV)
    assert_allclose(lc.temper(a, -2).eta, -2 * a.eta)
    given = lc.condition(a, [1], [0.0])
    assert_allclose(given.mean, MEAN[[0, 2]] + 2 * COV[[0, 2], 1])
    assert_allclose(given.precision, precision[np.ix_([0, 2], [0, 2])])
    matrix = np.arange(12.0).reshape(4, 3)
    assert_allclose(lc.pushforward(matrix, a).cov, matrix @ COV @ matrix.T)
    draws = a.sample(0, 50_000)
    assert_allclose(draws.mean(axis=0), MEAN, atol=0.03)
    assert_allclose(np.cov(draws.T), COV, atol=0.05)


def test_overlap_with_a_likelihood_of_negative_precision():
    expected = integrate.quad(lambda x: stats.norm.pdf(x, 1, 1) * np.exp(x + x * x / 4), -30, 30)[0]
    assert_allclose(lc.log_overlap(lc.Gaussian(1, 1), lc.GaussianBelief(1, -0.5)), np.log(expected))
    assert lc.log_overlap(lc.Gaussian(1, 1), lc.GaussianBelief(1, -2)) == np.inf
    assert lc.log_overlap(lc.Gaussian(1, 0), lc.Gaussian(2, 0)) == -np.inf


def test_a_singular_gaussian_has_entropy_on_its_support():
    line = lc.Gaussian([0, 0], [[1, 1], [1, 1]])
    assert_allclose(lc.variable_entropy(line), stats.norm(0, np.sqrt(2)).entropy())
    with pytest.raises(lc.NoRuleError, match="no density"):
        lc.belief_logdensity(line, [0, 0])


def test_a_cavity_far_from_zero_keeps_its_digits():
    a, b = lc.Normal(1e9, var=1.0), lc.Normal(1e9 + 3, var=2.0)
    cavity = lc.divide(lc.combine(a, b), b)
    assert_allclose([cavity.mean - 1e9, cavity.var], [0, 1], atol=1e-6)
    assert not lc.isproper(lc.divide(a, a))


def test_verbs_on_points_and_samples():
    samples = lc.SampleBelief([[0.0, 1.0], [0.0, 3.0], [1.0, 9.0]], [1, 3, 4])
    assert_allclose(samples.cov, np.cov(samples.samples.T, aweights=[1, 3, 4], bias=True))
    assert_allclose(lc.condition(samples, 0, 0.0).mean, [2.5])
    assert_allclose(lc.condition(samples, 0, lc.Gaussian(0, 1e-3)).mean, [2.5])
    assert_allclose(lc.pushforward(lambda x: x[..., 1] ** 2, samples).mean, 44)
    assert_allclose(lc.pushforward([1, 1], samples).mean, [6.25])
    assert_allclose(samples.sample(0, 20_000).mean(axis=0), samples.mean, rtol=0.03)
    point = lc.DiracBelief([1.0, 2.0])
    assert lc.marginalize(point, 1).value == 2
    assert_allclose(lc.pushforward(np.exp, point).value, np.exp([1, 2]))
    with pytest.raises(lc.ContradictionError):
        lc.condition(point, 0, 5.0)


@pytest.mark.parametrize(
    "refused",
    [
        lambda: lc.temper(lc.SampleBelief([0, 1]), 0.5),
        lambda: lc.variable_entropy(lc.SampleBelief([0, 1])),
        lambda: lc.belief_logdensity(lc.DiracBelief(0), 0),
        lambda: lc.divide(lc.Gaussian(0, 1), lc.DiracBelief(0)),
        lambda: lc.divide(lc.Gaussian(0, 1), lc.Gaussian(0, 0)),
        lambda: lc.pushforward(np.exp, lc.Gaussian(0, 1)),
    ],
)
def test_what_cannot_be_done_honestly_is_refused(refused):
    with pytest.raises(lc.NoRuleError):
        refused()


def test_distance_is_in_deviations_or_infinite():
    assert_allclose(lc.belief_distance(lc.Normal(0, 1e-12), lc.Normal(2e-6, 1e-12)), 2)
    assert lc.belief_distance(lc.uninformative(2), lc.TrivialBelief()) == 0
    for a, b in [
        (lc.Gaussian(0, 1e30), lc.uninformative(1)),
        (lc.Gaussian(0, 1), lc.SampleBelief([0, 1])),
        (lc.SampleBelief([0, 2]), lc.SampleBelief([0, 1])),
    ]:
        assert lc.belief_distance(a, b) == np.inf


def test_beliefs_are_immutable_and_scalars_have_no_trailing_axis():
    means = np.zeros(3)
    belief = lc.Normal(means, var=2.0)
    means[0] = 1
    assert_allclose(belief.mean, np.zeros(3), strict=True)
    assert belief.cov.shape == belief.eta.shape == belief.sample(0).shape == (3,)
    with pytest.raises(ValueError, match="read-only"):
        belief.mean[0] = 1
    assert lc.combine(lc.Normal([], var=1.0), lc.Gaussian(0, 0)).mean.shape == (0,)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: lc.Gaussian([0, 0], [[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: lc.Gaussian([0, 0], [[0, 1e-9], [1e-9, 1]]), "positive semidefinite"),
        (lambda: lc.Gaussian([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: lc.Gaussian(0, -1), ">= 0"),
        (lambda: lc.Gaussian([0, np.nan], 1), r"mean\[1\] is nan"),
        (lambda: lc.Gaussian([0, 0], np.eye(3)), "2 coordinates"),
        (lambda: lc.Normal([0, 0], var=[1, 1, 1]), "batch shapes"),
        (lambda: lc.SampleBelief([0, 1], [1, -1]), "weights"),
        (lambda: lc.combine(lc.Gaussian(0, 1), lc.uninformative(2)), "different spaces"),
    ],
)
def test_bad_arguments_name_their_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
