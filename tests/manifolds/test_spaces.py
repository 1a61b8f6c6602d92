"""The groups against matrix exponentials, and beliefs on them against sampling and grids."""

import pickle

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

import lenticulum as ln
from support.motions import SPACES, as_matrix, hat, random_values

each_space = pytest.mark.parametrize("space", SPACES, ids=repr)


@each_space
@pytest.mark.parametrize("size", [0.0, 1e-9, 0.12, 0.25, 0.9])
def test_steps_are_matrix_exponentials(space, size):
    rng = np.random.default_rng(0)
    x = space.pack(random_values(space, rng, 8))
    steps = size * rng.uniform(-2, 2, (8, space.dimension))
    y = space.retract(x, steps)
    for before, step, after in zip(x, steps, y, strict=True):
        expected = as_matrix(space, before) @ expm(hat(space, step))
        np.testing.assert_allclose(as_matrix(space, after), expected, atol=1e-13)
    np.testing.assert_allclose(space.local(x, y), steps, atol=1e-13)
    nudges = 1e-6 * np.eye(space.dimension)[:, None]
    slopes = space.local(x, space.retract(y, nudges)) - space.local(x, space.retract(y, -nudges))
    np.testing.assert_allclose(space.log_slope(steps), slopes.transpose(1, 2, 0) / 2e-6, atol=1e-8)


@each_space
def test_a_space_is_one_object(space):
    assert pickle.loads(pickle.dumps(space)) is space
    assert pickle.loads(pickle.dumps(space.tangent)) is space.tangent
    assert space.tangent != ln.Real(space.dimension)


def test_headings_combine_across_the_wrap():
    first, second = (
        ln.Gaussian(np.radians(a), np.radians(10) ** 2, space=ln.Angle()) for a in (350, 20)
    )
    both = ln.combine(first, second)
    np.testing.assert_allclose(np.degrees([both.mean, both.std]), [5, 50**0.5])
    assert ln.divide(both, second).mean == pytest.approx(first.mean)
    spread = 2 * first.var
    expected = -(np.radians(30) ** 2) / spread / 2 - np.log(2 * np.pi * spread) / 2
    assert ln.log_overlap(first, second) == pytest.approx(expected)


@each_space
def test_a_product_agrees_with_importance_sampling(space):
    rng, size = np.random.default_rng(1), space.dimension
    centre = space.pack(random_values(space, rng, 1))[0]
    roots = 0.03 * (np.eye(size) + 0.3 * rng.normal(size=(2, size, size)))
    means = space.unpack(space.retract(centre, 0.03 * rng.normal(size=(2, size))))
    covs = (roots @ roots.mT).reshape(2, *(space.dimension,) * 2 * bool(space.event_shape))
    a, b = (ln.Gaussian(mean, cov, space=space) for mean, cov in zip(means, covs, strict=True))
    sampled = ln.combine(ln.SampleBelief(a.sample(rng, 100_000), space=space), b)
    assert ln.belief_distance(ln.project(sampled), ln.combine(a, b)) < 0.06
    assert ln.belief_distance(ln.combine(b, a), ln.combine(a, b)) < 1e-9


def test_mixtures_and_particles_average_round_the_wrap():
    space = ln.Angle()
    mixture = ln.mix([ln.Gaussian(a, 0.01, space=space) for a in (3.0, -3.1, 0.0)], [1, 1, 0])
    assert mixture.mean == pytest.approx(np.pi - 0.05)
    assert mixture.var == pytest.approx(0.01 + (np.pi - 3.05) ** 2)
    assert mixture.reduce(1).var == pytest.approx(mixture.var)
    particles = ln.SampleBelief(mixture.sample(0, 20_000), space=space)
    assert ln.belief_distance(ln.project(particles), ln.project(mixture)) < 0.03
    sharpened = ln.combine(mixture, ln.Gaussian(-3.1, 1e-4, space=space))
    assert sharpened.weights[1] == pytest.approx(1 / (1 + np.exp(-(0.18319**2) / 0.0202)), abs=1e-3)


def test_scipy_rotations_and_either_sign_of_a_quaternion():
    turn = Rotation.from_euler("z", 170, degrees=True)
    a, b = ln.Gaussian(turn, 0.01, space=ln.SO3()), ln.Gaussian(turn.inv(), 0.01, space=ln.SO3())
    assert Rotation.from_quat(ln.combine(a, b).mean.copy()).magnitude() == pytest.approx(np.pi)
    ln.combine(*(ln.DiracBelief(sign * turn.as_quat(), space=ln.SO3()) for sign in (1, -1)))


def test_a_position_is_marginalised_along_the_world_axes():
    pose = ln.Gaussian([1, 2, np.pi / 2], var=[4, 1, 0.01], space=ln.SE2())
    np.testing.assert_allclose(ln.marginalize(pose, [0, 1]).cov, np.diag([1, 4]), atol=1e-12)
    assert ln.marginalize(pose, 2).space == ln.Angle()


@pytest.mark.parametrize(
    ("data", "message"),
    [([0, 0, 0, 0, 0, 0, 2], "length 1"), ([0, 0, 0], "holds"), ([np.nan, *[0] * 5, 1], "in part")],
)
def test_bad_values(data, message):
    g = ln.FactorGraph()
    with pytest.raises(ValueError, match=message):
        g.observe(g.variable("x", ln.SE3()), data)
