"""Pose graphs against a dense least squares on matrices, and their hypotheses against grids."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

import lenticulum as ln
from support.motions import SPACES, as_matrix, hat, matrix_log, random_values

each_space = pytest.mark.parametrize("space", SPACES, ids=repr)
SE2 = ln.SE2()


def noisy(space, rng, values, deviation):
    steps = deviation * rng.normal(size=(len(values), space.dimension))
    return space.unpack(space.retract(space.pack(values), steps))


def loops(space, seed=0, count=5):
    rng = np.random.default_rng(seed)
    truth = random_values(space, rng, count)
    first, second = np.r_[: count - 1, 3, 4], np.r_[1:count, 0, 1]
    return truth, first, second, noisy(space, rng, space.between(truth[first], truth[second]), 0.1)


def graph_of(space, truth, first, second, factor):
    g = ln.FactorGraph()
    x = g.variable("x", space, shape=len(truth))
    g.add(factor, x[first], x[second])
    g.observe(x[0], truth[0])
    return g


@each_space
def test_the_mode_covariances_and_evidence_are_those_of_a_dense_solve(space):
    truth, first, second, measured = loops(space)
    size = space.dimension
    root = 10 * np.eye(size) + np.triu(np.random.default_rng(1).normal(size=(size, size)))
    factor = ln.RelativePose(measured, information=root.T @ root)
    g = graph_of(space, truth, first, second, factor)
    post = ln.infer(g, tol=1e-9)

    def residuals(steps):
        steps = np.append(np.zeros(size), steps).reshape(-1, size)
        x = [
            as_matrix(space, m) @ expm(hat(space, s))
            for m, s in zip(post["x"].mean, steps, strict=True)
        ]
        errors = (
            np.linalg.inv(x[i] @ as_matrix(space, z)) @ x[j]
            for i, j, z in zip(first, second, measured, strict=True)
        )
        return np.concatenate([root @ matrix_log(space, error) for error in errors])

    r = residuals(np.zeros(4 * size))
    slopes = np.transpose([residuals(h) - residuals(-h) for h in 1e-5 * np.eye(4 * size)]) / 2e-5
    cov = np.linalg.inv(slopes.T @ slopes)
    assert np.abs(cov @ slopes.T @ r).max() < 1e-8
    np.testing.assert_allclose(post.joint(*g["x"][1:]).cov, cov, atol=1e-8)
    np.testing.assert_allclose(np.ravel(post["x"][4].cov), cov[-size:, -size:].ravel(), atol=1e-8)
    logs = 6 * np.linalg.slogdet(root)[1] + np.linalg.slogdet(cov)[1] / 2
    assert post.log_evidence == pytest.approx(logs - r @ r / 2 - size * np.log(2 * np.pi), abs=1e-6)
    assert ln.misfit(g, post) == pytest.approx(r @ r / 2)
    assert not post.exact
    drawn = ln.SampleBelief(post.sample(0, 4000)["x"][:, 4], space=space)
    assert ln.belief_distance(ln.project(drawn), post["x"][4]) < 0.1
    np.testing.assert_allclose(ln.most_probable(g)["x"], post["x"].mean, atol=1e-6)


@each_space
def test_a_relation_and_a_function_need_no_jacobian(space):
    truth, first, second, measured = loops(space)
    expected = ln.infer(graph_of(space, truth, first, second, ln.RelativePose(measured, var=0.01)))
    data = tuple(space.pack(measured).T)

    def ahead(x, *z):
        return space.compose(x, space.unpack(np.stack(z, axis=-1)))

    def residual(x, y, *z):
        return space.log(space.between(ahead(x, *z), y))

    for factor in (
        ln.Function(ahead, var=0.01, data=data),
        ln.Relation(residual, {"x": space, "y": space}, var=0.01, data=data),
    ):
        post = ln.infer(graph_of(space, truth, first, second, factor))
        assert ln.belief_distance(post["x"][1:], expected["x"][1:]).max() < 1e-5


@each_space
@pytest.mark.parametrize("target", ["x", "y"])
def test_messages_agree_with_sampling(space, target):
    rng = np.random.default_rng(2)
    centre, motion = random_values(space, rng, 2)
    given = ln.Gaussian(centre, var=1e-3, space=space)
    draws = given.sample(rng, 30_000)
    steps = noisy(space, rng, np.array([motion] * len(draws)), 0.02)
    moved = space.compose(draws, steps if target == "y" else space.inverse(steps))
    expected = ln.project(ln.SampleBelief(moved, space=space))
    other, factor = "xy".replace(target, ""), ln.RelativePose(motion, var=4e-4)
    relation = ln.Relation(
        lambda x, y: space.log(space.between(space.compose(x, motion), y)),
        {"x": space, "y": space},
        var=4e-4,
    )
    for message in (
        factor.message(target, **{other: given}),
        factor.message(target, **{other: ln.SampleBelief(draws, space=space)}),
        factor.message(target, **{other: ln.mix([given, given])}),
        relation.message(target, **{other: given}),
    ):
        assert ln.belief_distance(ln.project(message), expected) < 0.06


@pytest.mark.parametrize("space", [SE2, ln.SE3()], ids=repr)
def test_a_poor_start_is_replaced_and_a_good_one_never_made_worse(space):
    rng = np.random.default_rng(3)
    truth, (first, second) = (
        random_values(space, rng, 60),
        np.c_[[range(59), range(1, 60)], rng.integers(30, size=(2, 40)) * 2 + [[0], [1]]],
    )
    measured = noisy(space, rng, space.between(truth[first], truth[second]), 0.05)
    g = graph_of(space, truth, first, second, ln.RelativePose(measured, var=0.0025))
    best = ln.infer(g, start={"x": truth})
    for start in (None, {"x": random_values(space, rng, 60)}, best):
        assert ln.misfit(g, ln.infer(g, start=start)) == pytest.approx(ln.misfit(g, best))
    assert ln.misfit(g, ln.infer(g, start=best, max_sweeps=1)) <= ln.misfit(g, best) + 1e-9


def test_priors_exact_links_and_other_kinds_of_factor():
    g = ln.FactorGraph()
    a, b, c = (g.variable(name, SE2) for name in "abc")
    east, beyond = g.variable("east"), g.variable("beyond", ln.Discrete(2))
    g.add(ln.Prior(ln.Gaussian([0, 0, np.pi], var=[1, 1, 1e-8], space=SE2)), a)
    g.add(ln.RelativePose([1, 0, 0], var=0), a, b)
    g.add(ln.RelativePose([1, 0, 0], var=[1, 1, 1e-8]), b, c)
    g.add(ln.PosePrior([-2, 0, -np.pi], var=[2, 2, 1e-8]), c)
    g.add(ln.Function(lambda pose: pose[..., 0] + 2, var=0), c, east)
    g.add(ln.Probit(), east, beyond)
    g.observe(beyond, 1)
    assert ln.infer(g)[c].mean[0] == pytest.approx(-2 + np.pi**-0.5, abs=1e-4)


def wander(rng, count):
    poses = [np.array([300.0, 200.0, 2.8])]
    for turn in rng.normal(0, 0.3, count - 1):
        poses.append(SE2.compose(poses[-1], [1, 0, turn]))
    truth = np.array(poses)
    return truth, ln.RelativePose(
        noisy(SE2, rng, SE2.between(truth[:-1], truth[1:]), 0.05), var=0.0025
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sensor", ["gps", "ranges"])
def test_a_path_with_no_prior_is_located_by_its_readings(sensor, seed):
    rng, g = np.random.default_rng(seed), ln.FactorGraph()
    truth, odometry = wander(rng, 500 if sensor == "gps" else 60)
    x, points = g.variable("x", SE2, len(truth)), g.variable("points", ln.Real(2), len(truth))
    g.add(odometry, x[:-1], x[1:])
    if sensor == "gps":
        g.add(ln.Function(lambda pose: pose[..., :2], var=1), x, points)
        g.observe(points, truth[:, :2] + rng.normal(size=(len(truth), 2)))
    else:
        beacons = np.tile([[280, 190], [310, 215], [295, 170]], (20, 1))
        g.add(ln.Range(np.hypot(*(truth[:, :2] - beacons).T), var=0.01), x, points)
        g.observe(points, beacons)
    assert ln.misfit(g, ln.infer(g)) == pytest.approx(ln.misfit(g, ln.infer(g, start={x: truth})))


def test_far_from_the_origin_and_by_plain_messages():
    truth, first, second, measured = loops(SE2)
    factor, away = ln.RelativePose(measured, var=1e-4), np.array([5e5, 5e6, 0])
    near, far = (
        ln.infer(graph_of(SE2, t, first, second, factor))["x"] for t in (truth, truth + away)
    )
    np.testing.assert_allclose(far.mean - away, near.mean, atol=1e-7)
    chain = graph_of(SE2, truth, first[:4], second[:4], ln.RelativePose(measured[:4], var=1e-4))
    passed = ln.infer(chain, schedule=ln.FloodingSchedule())["x"]
    np.testing.assert_allclose(passed.cov, ln.infer(chain)["x"].cov, atol=1e-12)


def test_the_noise_of_poses_is_learned():
    truth, first, second, measured = loops(SE2)
    fit = ln.learn(
        lambda var: graph_of(SE2, truth, first, second, ln.RelativePose(measured, var=var)),
        {"var": 1.0},
    )
    squares = 2 * fit.params["var"] * ln.misfit(fit.graph, fit.posterior)
    assert fit.params["var"] == pytest.approx(squares / (18 - 12), rel=1e-3)


def test_trilateration_and_the_messages_of_a_range():
    g, beacons = ln.FactorGraph(), np.array([[0.0, 0], [10, 0], [0, 10]])
    x, known = g.variable("x", ln.Real(2)), g.variable("known", ln.Real(2), 3)
    g.observe(known, beacons)
    g.add(ln.Range(np.hypot(*(beacons - [3, 4]).T), var=0.01), x, known)
    np.testing.assert_allclose(ln.infer(g)[x].mean, [3, 4])
    factor, pose = ln.Range(5.0, var=0.01), ln.Gaussian([1, 0, 1], var=1e-6, space=SE2)
    radii = np.hypot(*(factor.message("point", pose=pose).sample(0, 4000) - [1, 0]).T)
    np.testing.assert_allclose([radii.mean(), radii.std()], [5, 0.1], atol=0.01)
    pose = ln.Gaussian([1, 0, 0], var=0.01, space=SE2)
    told = factor.message("pose", pose=pose, point=ln.DiracBelief([6.2, 0]))
    np.testing.assert_allclose(ln.combine(pose, told).mean, [1.1, 0, 0], atol=1e-9)


def test_a_map_without_an_anchor_says_so():
    g = ln.FactorGraph()
    x = g.variable("x", SE2, shape=3)
    g.add(ln.RelativePose([1, 0, 2], var=0.01), x, x[[1, 2, 0]])
    with pytest.raises(ln.ImproperBeliefError, match="together"):
        ln.belief_mean(ln.infer(g)[x])


def test_a_mixture_prior_keeps_its_modes():
    g, space = ln.FactorGraph(), ln.Angle()
    a, b = g.variable("a", space), g.variable("b", space)
    g.add(ln.Prior(ln.mix([ln.Gaussian(m, 0.01, space=space) for m in (0, 3)], [0.3, 0.7])), a)
    g.add(ln.RelativePose(0.5, var=0.01), a, b)
    for schedule in (None, ln.TreeSchedule()):
        belief = ln.infer(g, schedule=schedule)[b]
        np.testing.assert_allclose(belief.weights, [0.3, 0.7])
        np.testing.assert_allclose(belief.components.mean, [0.5, 3.5 - 2 * np.pi])
        np.testing.assert_allclose(belief.components.var, 0.02)


@pytest.mark.parametrize("loss", [ln.Huber(1.0), ln.Cauchy(1.0)], ids=repr)
def test_a_loss_is_minimised(loss):
    readings, grid = np.array([3.1, -3.1, 3.0, 1.0]), np.linspace(2, 4, 200_001)
    g = ln.FactorGraph()
    g.add(ln.PosePrior(readings, var=0.01, loss=loss), g.variable("x", ln.Angle()))
    z = np.abs(np.angle(np.exp(1j * (grid[:, None] - readings)))) / 0.1
    costs = np.where(z < 1, z**2 / 2, z - 0.5) if loss.convex else np.log1p(z**2) / 2
    post = ln.infer(g)
    assert post["x"].mean == pytest.approx(grid[costs.sum(axis=1).argmin()], abs=2e-5)
    assert ln.misfit(g, post) == pytest.approx(costs.sum(axis=1).min())


@pytest.mark.parametrize("most_cases", [None, 1])
def test_doubtful_links_have_their_posterior_probabilities(most_cases):
    readings, g = np.array([0.05, 0.5, -0.1]), ln.FactorGraph()
    x, s = g.variable("x", ln.Angle(), shape=2), g.variable("s", ln.Discrete(2), shape=3)
    g.observe(x[0], 3.0)
    g.add(ln.RelativePose(0.0, var=0.01), x[0], x[1])
    g.add(ln.Prior(ln.BernoulliBelief(0.8)), s)
    g.add(ln.Switch([ln.RelativePose(readings, var=v) for v in (1.0, 0.01)]), s, x[0], x[1])
    cases = np.array(list(itertools.product([0, 1], repeat=3)))
    weights = np.array(
        [
            stats.multivariate_normal(cov=0.01 + np.diag(np.where(c, 0.01, 1))).pdf(readings)
            * np.where(c, 0.8, 0.2).prod()
            for c in cases
        ]
    )
    post, slack = ln.infer(g, max_components=most_cases), 0.02 if most_cases else 1e-8
    np.testing.assert_allclose(post[s].probs[:, 1], weights @ cases / weights.sum(), atol=slack)
    assert post.log_evidence == pytest.approx(np.log(weights.sum()), abs=slack)
    assert list(ln.most_probable(g, max_components=most_cases)[s]) == [1, 0, 1]


def test_false_loop_closures_are_named():
    rng = np.random.default_rng(4)
    angles = np.linspace(0, 6 * np.pi, 300, endpoint=False)
    truth = np.column_stack([20 * np.cos(angles), 20 * np.sin(angles), angles + np.pi / 2])
    first, second = (
        np.r_[0:200:4, rng.integers(40, size=8)],
        np.r_[100:300:4, rng.integers(150, 190, size=8)],
    )
    seen = noisy(SE2, rng, SE2.between(truth[first], truth[second]), 0.03)
    seen[50:] = rng.normal(size=(8, 3))
    odometry = ln.RelativePose(noisy(SE2, rng, SE2.between(truth[:-1], truth[1:]), 0.03), var=1e-3)
    clean, doubted, robust = (
        graph_of(SE2, truth, slice(-1), slice(1, None), odometry) for _ in range(3)
    )
    clean.add(ln.RelativePose(seen[:50], var=1e-3), clean["x"][first[:50]], clean["x"][second[:50]])
    robust.add(
        ln.RelativePose(seen, var=1e-3, loss=ln.Cauchy(3)), robust["x"][first], robust["x"][second]
    )
    true = doubted.variable("true", ln.Discrete(2), shape=58)
    either = ln.Switch([ln.RelativePose(seen, var=[1e3, 1e3, 4]), ln.RelativePose(seen, var=1e-3)])
    doubted.add(either, true, doubted["x"][first], doubted["x"][second])
    expected, post = ln.infer(clean)["x"][1:], ln.infer(doubted)
    assert list(post[true].probs[:, 1] > 0.5) == [True] * 50 + [False] * 8
    assert ln.belief_distance(post["x"][1:], expected).max() < 0.2
    assert ln.belief_distance(ln.infer(robust)["x"][1:], expected).max() < 0.5


@pytest.mark.parametrize("kind", [ln.RelativePosition, ln.RangeBearing, ln.Bearing, ln.Range])
def test_landmarks_are_found_from_any_sighting(kind):
    rng = np.random.default_rng(5)
    truth, marks = random_values(SE2, rng, 6) * [5, 5, 1], rng.uniform(-12, 12, (4, 2))
    pose, mark = np.indices((6, 4)).reshape(2, -1)
    seen = SE2.act(SE2.inverse(truth[pose]), marks[mark])
    polar = np.column_stack([np.hypot(*seen.T), np.arctan2(seen[:, 1], seen[:, 0])])
    measured = {
        ln.RelativePosition: seen,
        ln.RangeBearing: polar,
        ln.Bearing: polar[:, 1],
        ln.Range: polar[:, 0],
    }
    odometry = ln.RelativePose(SE2.between(truth[:-1], truth[1:]), var=1e-5)
    g = graph_of(SE2, truth, slice(-1), slice(1, None), odometry)
    points = g.variable("mark", ln.Real(2), shape=4)
    g.add(kind(measured[kind], var=1e-4), g["x"][pose], points[mark])
    np.testing.assert_allclose(ln.infer(g)[points].mean, marks, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "measured", "space"),
    [
        (ln.RangeBearing, [2.0, 1.0], SE2),
        (ln.Bearing, 1.0, ln.Real(2)),
        (ln.Range, 2.0, ln.SE3()),
        (ln.RelativePosition, [1.0, 2.0, 3.0], ln.SE3()),
    ],
)
def test_the_slopes_of_sightings(kind, measured, space):
    factor = kind(measured, var=1).bind((space, ln.Real(3 if space == ln.SE3() else 2)), 0)
    domain, each = factor.domain, np.arange(factor.domain.dimension)
    points = domain.retract(domain.identity(), np.random.default_rng(6).normal(size=(5, len(each))))
    expected = ln.LinearisedFactor.jacobian(factor, points, np.ones(1), each)
    np.testing.assert_allclose(
        np.broadcast_to(factor.jacobian(points, None, each), expected.shape), expected, atol=1e-7
    )


@pytest.mark.parametrize(("count", "modes"), [(1, 96), (2, 2), (3, 2), (4, 1)])
def test_a_range_only_landmark_stays_multimodal_until_the_readings_decide(count, modes):
    truth, mark = np.array([[0, 0, 0], [4, 0, 0], [8, 0.05, 0], [8, 5, 1]])[:count], [3.0, 6.0]
    ranges, g = np.hypot(*(truth[:, :2] - mark).T), ln.FactorGraph()
    x, point = g.variable("x", SE2, shape=count), g.variable("point", ln.Real(2))
    g.add(ln.PosePrior(truth, var=1e-10), x)
    g.add(ln.Range(ranges, var=0.01), x, point)
    post = ln.infer(g)
    assert getattr(post[point], "size", 1) == modes
    grid = np.moveaxis(np.mgrid[-9:9:0.02, -8.99:9:0.02], 0, -1).reshape(-1, 2)
    density = (
        stats.norm(ranges, 0.1)
        .pdf(np.linalg.norm(grid[:, None] - truth[:, :2], axis=-1))
        .prod(axis=1)
    )
    assert post.log_evidence == pytest.approx(np.log(density.sum() * 0.02**2), abs=0.01)
    above = density[grid[:, 1] > 0].sum() / density.sum()
    assert (post.sample(0, 5000)[point][:, 1] > 0).mean() == pytest.approx(above, abs=0.025)
    assert (
        np.abs(
            np.exp(ln.belief_logdensity(post[point], grid[::97]))
            - density[::97] / density.sum() / 0.02**2
        ).max()
        < 0.15 * density.max() / density.sum() / 0.02**2
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ln.RelativePose([0, 0, 0], information=-np.eye(3)), "information is not positive"),
        (lambda: ln.Range(-1, var=1).bind((SE2, ln.Real(2)), 0), "negative"),
        (lambda: ln.RelativePose([0, 0, 0], var=1).bind((SE2, ln.Real(3)), 0), "must all be"),
        (lambda: ln.RelativePose([0, 0], var=1).bind((SE2, SE2), 0), "holds"),
        (lambda: ln.Huber(0), "positive"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_result_from_before_forgetting_is_a_start():
    g = graph_of(SE2, *(parts := loops(SE2))[:3], ln.RelativePose(parts[3], information=np.eye(3)))
    level, gone = g.variable("level", shape=3), g.variable("gone")
    g.add(ln.Prior(ln.GaussianBelief(2.0, 1.0)), level)
    g.add(ln.Prior(ln.GaussianBelief(0.0, 1.0)), gone)
    before = ln.infer(g, tol=1e-9)
    g.forget(level[:1], gone)
    after = ln.infer(g, start=before, tol=1e-9)
    np.testing.assert_allclose(after["x"].mean, before["x"].mean, atol=1e-6)
    np.testing.assert_allclose(np.ravel(after[level[1:]].mean), [2, 2])


def test_data_that_every_case_rules_out_are_a_contradiction():
    g = ln.FactorGraph()
    x, s = g.variable("x", ln.Angle(), shape=2), g.variable("s", ln.Discrete(2))
    g.observe(x[0], 3.0)
    g.add(ln.Switch([ln.RelativePose(0.1, var=v) for v in (1.0, 0.01)]), s, x[0], x[1])
    for certain in (0.0, 1.0):
        g.add(ln.Prior(ln.BernoulliBelief(certain)), s)
    with pytest.raises(ln.ContradictionError):
        ln.infer(g)
