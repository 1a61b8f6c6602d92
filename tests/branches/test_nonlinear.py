import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import lenticulum as ln
from support.shared import DATA, needs_data

METHODS = ["linearised", "unscented", "gauss-hermite"]
PLANE = {"x": ln.Real(), "y": ln.Real()}


def circle(var=0):
    return ln.Relation(lambda x, y: x**2 + y**2 - 1, PLANE, var=var)


def hand_of(angles):
    turns = np.cumsum(angles, axis=-1)
    return np.stack([np.cos(turns) @ [1, 0.7], np.sin(turns) @ [1, 0.7]], axis=-1)


def arm(var=0):
    return ln.Relation(
        lambda angles, hand: hand_of(angles) - hand,
        {"angles": ln.Real(2), "hand": ln.Real(2)},
        var=var,
    )


def test_the_circle_in_both_directions_and_in_a_graph():
    g = ln.FactorGraph()
    g.add(circle(), g.variable("x"), g.variable("y"))
    g.observe("x", 0.6)
    post = ln.infer(g)
    for belief in (
        circle().message("y", x=ln.DiracBelief(0.6)),
        circle().message("x", y=ln.DiracBelief(0.6)),
        post["y"],
    ):
        assert_allclose([belief.components.mean, belief.weights], [[-0.8, 0.8], [0.5, 0.5]])
    assert not post.exact
    assert_allclose(
        [post.log_evidence, circle().log_partition(x=ln.DiracBelief(0.6))], np.log(2 / 1.6)
    )


def test_no_solution_and_a_tangent_point():
    with pytest.raises(ln.ContradictionError, match=r"no solution for the given values\[1\]"):
        circle().message("y", x=ln.DiracBelief([0.5, 1.2], space=ln.Real()))
    assert circle().log_partition(x=ln.DiracBelief(1.2)) == -np.inf
    touching = circle().message("y", x=ln.DiracBelief(1.0))
    assert_allclose([touching.size, touching.mean, touching.var], [1, 0, 0], atol=1e-7)
    for x in (1.0, 1.05):
        with pytest.raises(ln.ImproperBeliefError, match="tangent"):
            circle(0.01).message("y", x=ln.DiracBelief(x))
    with pytest.raises(ln.ImproperBeliefError, match="continuum"):
        circle().message("y")


@pytest.mark.parametrize("unit", [1.0, 1e-6, 1e6])
def test_branch_weights_match_quadrature(unit):
    def cubic(x, y):
        return (y / unit) ** 3 - 2 * (y / unit) ** 2 - 3 * y / unit - x / unit

    belief = ln.Relation(cubic, PLANE, var=1e-4).message(
        "y", x=ln.Normal(0.3 * unit, 1e-4 * unit**2)
    )
    y = np.linspace(-2, 4, 60_001)
    density = special.softmax(stats.norm.logpdf(cubic(0.3 * unit, y * unit), scale=2e-4**0.5))
    masses = np.add.reduceat(density, np.searchsorted(y, [-2, -0.5, 1.5]))
    assert_allclose(belief.weights, masses, rtol=1e-3)
    assert_allclose(belief.var / unit**2, np.cov(y, aweights=density, bias=True), rtol=1e-3)


def test_a_batch_of_arm_queries_has_both_elbows():
    angles = np.random.default_rng(0).uniform([-3.1, 0.05], [3.1, 3.1], (700, 2))
    belief = arm().message("angles", hand=ln.DiracBelief(hand_of(angles)))
    assert_allclose(belief.weights, np.full((700, 2), 0.5), atol=1e-6)
    assert_allclose(
        np.sort(belief.components.mean[..., 1]), np.outer(angles[:, 1], [-1, 1]), atol=1e-7
    )
    assert_allclose(
        hand_of(belief.components.mean), hand_of(angles)[:, None].repeat(2, 1), atol=1e-9
    )


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("picker", [ln.Prior(ln.Normal(-1, 0.1)), ln.Sign(-1)])
def test_one_further_factor_picks_an_elbow(picker, count):
    g = ln.FactorGraph()
    angles, hand, elbow = (
        g.variable("angles", ln.Real(2), count),
        g.variable("hand", ln.Real(2), count),
        g.variable("elbow", shape=count),
    )
    g.add(arm(1e-6), angles, hand)
    g.add(ln.Dot([0, 1]), angles, elbow)
    g.observe(hand, hand_of([0.4, 1.1]))
    assert_allclose(ln.infer(g)[elbow].std, 1.1, rtol=1e-3)
    g.add(picker, elbow)
    projected = count > 1 and isinstance(picker, ln.Sign)  # too many cases to try each
    assert_allclose(ln.infer(g)[elbow].mean, -1.1, atol=0.03 if projected else 2e-3)


def test_chained_relations_multiply_their_branches():
    g = ln.FactorGraph()
    x = g.variable("x", shape=3)
    g.add(circle(), x[0], x[1])
    g.add(ln.Relation(lambda x, y: y**2 - x - 1, PLANE, var=0), x[1], x[2])
    g.observe(x[0], 0.6)
    last = ln.infer(g)[x[2]].reduce(prune=1e-9)
    order, roots = np.argsort(last.components.mean), np.sqrt([1.8, 0.2, 0.2, 1.8])
    assert_allclose(last.components.mean[order], roots * [-1, -1, 1, 1])
    assert_allclose(last.weights[order], special.softmax(-np.log(roots)), rtol=1e-6)


@pytest.mark.parametrize("schedule", [None, ln.TreeSchedule()])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_exact_on_a_linear_model(method, schedule):
    g = ln.FactorGraph()
    x = g.variable("x", shape=3)
    g.add(ln.Prior(ln.Normal(0, 1)), x[0])
    g.add(ln.Function(lambda x: x, var=1, method=method), x[:-1], x[1:])
    g.observe(x[2], 3)
    post = ln.infer(g, schedule=schedule)
    assert_allclose(
        [post[x[1]].mean, post[x[1]].var, post.log_evidence],
        [2, 2 / 3, stats.norm.logpdf(3, 0, 3**0.5)],
    )


@pytest.mark.parametrize(("method", "var"), list(zip(METHODS, [5, 5, 6], strict=True)))
def test_a_product(method, var):
    product, g = ln.Function(np.multiply, var=0, method=method), ln.FactorGraph()
    x, z = g.variable("x", shape=2), g.variable("z")
    g.add(ln.Prior(ln.Normal([1, 2], 1)), x)
    g.add(product, x[0], x[1], z)
    post = ln.infer(g)
    assert not post.exact
    for belief in (post[z], product.message("y", x1=ln.Normal(1, 1), x2=ln.Normal(2, 1))):
        assert_allclose([belief.mean, belief.var], [2, var], rtol=1e-6)


def test_forward_on_points_samples_and_mixtures_and_backward():
    square = ln.Function(np.square, var=0, method="gauss-hermite")
    assert square.message("y", x=ln.DiracBelief(3)).value == 9
    cloud = ln.pushforward(square, ln.SampleBelief([1.0, -2.0], [1, 3]))
    assert_allclose([cloud.samples, cloud.weights], [[1, 4], [0.25, 0.75]])
    both = square.message("y", x=ln.mix([ln.Normal(1, 1), ln.Normal(3, 0.5)], [1, 3]))
    assert_allclose(
        [both.weights, both.components.mean, both.components.var],
        [[0.25, 0.75], [2, 9.5], [6, 18.5]],
    )
    roots = square.message("x", y=ln.Normal(4, 0.01))
    assert_allclose([roots.components.mean, roots.components.std], [[-2, 2], [0.025] * 2])
    assert_allclose(ln.Function(np.log, var=0).message("x", y=ln.DiracBelief(5)).mean, np.exp(5))


def swing(x, dt):
    return np.stack(
        [x[..., 0] + dt * x[..., 1], x[..., 1] - dt * 9.81 * np.sin(x[..., 0])], axis=-1
    )


def pendulum(steps, seed=0, drift=1e-3, **options):
    rng, x, dt = np.random.default_rng(seed), [np.array([1.5, 0.0])], np.full(steps - 1, 0.01)
    for _ in dt:
        x.append(swing(x[-1], 0.01) + rng.normal(0, np.sqrt([1e-6, drift])))
    y = np.sin(np.array(x)[:, 0]) + rng.normal(0, 0.1, steps)
    g = ln.FactorGraph()
    state, seen = g.variable("x", ln.Real(2), steps), g.variable("y", shape=steps)
    g.add(ln.Prior(ln.Gaussian([1.5, 0], 0.1)), state[0])
    g.add(ln.Function(swing, var=[1e-6, drift], data=(dt,), **options), state[:-1], state[1:])
    g.add(
        ln.Function(
            lambda x: np.sin(x[..., 0]), var=0.01, method=options.get("method", "linearised")
        ),
        state,
        seen,
    )
    g.observe(seen, y)
    return g, np.array(x), y


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_a_long_track_with_a_hidden_heading_finds_every_turn(unit):
    rng, count = np.random.default_rng(0), 1500
    noise = rng.normal(size=(count, 3)) * [0.05, 0.05, 0.06]
    headings = (0.05 + noise[:, 2]).cumsum()
    path = (np.column_stack([np.cos(headings), np.sin(headings)]) + noise[:, :2]).cumsum(axis=0)

    def step(s):
        return [
            s[..., 0] + unit * np.cos(s[..., 2]),
            s[..., 1] + unit * np.sin(s[..., 2]),
            s[..., 2] + 0.05,
        ]

    g = ln.FactorGraph()
    x, y = g.variable("x", ln.Real(3), count), g.variable("y", ln.Real(2), count)
    spread = np.array([0.05 * unit, 0.05 * unit, 0.06]) ** 2
    g.add(ln.Prior(ln.Gaussian([unit, 0, 0.1], var=10 * spread)), x[0])
    g.add(ln.Function(step, var=spread), x[:-1], x[1:])
    g.add(ln.LinearGaussian(np.eye(2, 3), var=(0.3 * unit) ** 2), x, y)
    g.observe(y, unit * (path + 0.3 * rng.normal(size=path.shape)))
    best = ln.infer(g)[x].mean
    assert np.abs(best[:-1, 2] - headings[1:]).max() < 0.4
    from_a_part = ln.infer(g, start={x[:10]: best[:10]})[x].mean
    assert_allclose(from_a_part[:, 2], best[:, 2], atol=1e-5)


def test_a_smoother_settles_on_the_least_squares_solution():
    g, truth, y = pendulum(60)

    def residuals(flat):
        x = flat.reshape(-1, 2)
        moves = (x[1:] - swing(x[:-1], 0.01)) / np.sqrt([1e-6, 1e-3])
        return np.concatenate(
            [(x[0] - [1.5, 0]) / 0.1**0.5, moves.ravel(), (np.sin(x[:, 0]) - y) / 0.1]
        )

    found = optimize.least_squares(
        residuals, truth.ravel(), "3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14
    )
    post = ln.infer(g)
    assert_allclose(post["x"].mean.ravel(), found.x, atol=1e-5)
    assert_allclose(
        post["x"].var.ravel(), np.diag(np.linalg.inv(found.jac.T @ found.jac)), rtol=1e-5
    )
    assert_allclose(ln.most_probable(g)["x"], post["x"].mean, atol=1e-6)
    assert ln.infer(g, start={"x": post["x"].mean}).sweeps < post.sweeps

    def slopes(x, dt):
        return np.stack(
            [
                np.stack([1 + 0 * dt, dt], -1),
                np.stack([-dt * 9.81 * np.cos(x[..., 0]), 1 + 0 * dt], -1),
            ],
            -2,
        )

    assert_allclose(ln.infer(pendulum(60, jacobian=slopes)[0])["x"].mean, post["x"].mean, atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_a_pendulum_whose_angle_is_ambiguous_is_followed(seed, method):
    g, truth, _ = pendulum(1500, seed, method=method)
    belief = ln.infer(g)["x"]
    assert np.mean(((belief.mean - truth) / belief.std) ** 2) < 2


def test_step_control_stops_newton_from_overshooting():
    g = ln.FactorGraph()
    x, y = g.variable("x", shape=10), g.variable("y", shape=10)
    g.add(ln.Prior(ln.Normal(4, 1e4)), x)
    g.add(ln.Function(np.arctan, var=1e-4), x, y)
    g.observe(y, 0.0)
    assert_allclose(ln.infer(g, start={x: 4.0})[x].mean, 0, atol=1e-6)


@pytest.mark.parametrize("count", [2, 300])
def test_a_switch_between_functions(count):
    g = ln.FactorGraph()
    x, y, s = g.variable("x"), g.variable("y", shape=count), g.variable("s", ln.Discrete(2), count)
    g.add(ln.Prior(ln.Normal(1, 0.01)), x)
    g.add(ln.Switch([ln.Function(np.exp, var=0.01), ln.Function(np.exp, var=100)]), s, x, y)
    g.observe(y, [9.0] + [3.0] * (count - 1))
    post = ln.infer(g)
    assert_allclose(post[s].p[:2], [1, 0], atol=0.06)
    assert_allclose(post[x].mean, np.log(3), atol=0.015)


def test_a_learned_arm_recovers_both_elbows():
    angles = np.random.default_rng(0).uniform([-1.5, -2.5], [1.5, 2.5], (4000, 2))
    learned = ln.LearnedRelation.fit(
        shoulder=angles[:, 0], elbow=angles[:, 1], hand=hand_of(angles), components=48
    )
    hand = ln.DiracBelief(hand_of([-0.5, 1.3]))
    elbows = learned.message("elbow", hand=hand).reduce(2)
    assert_allclose(np.sort(elbows.components.mean), [-1.3, 1.3], atol=0.1)
    assert elbows.weights.min() > 0.2
    forward = learned.message("hand", shoulder=ln.DiracBelief(-0.5), elbow=ln.DiracBelief(1.3))
    assert_allclose(forward.mean, hand.value, atol=0.05)

    g = ln.FactorGraph()
    g.add(learned, g.variable("shoulder"), g.variable("elbow"), g.variable("hand", ln.Real(2)))
    g.add(ln.Prior(ln.Normal(2, 0.5)), g["elbow"])
    g.observe("hand", hand.value)
    assert_allclose(ln.infer(g)["shoulder"].mean, -0.5, atol=0.1)
    assert ln.LearnedRelation.fit(x=np.repeat([0, 9], 100) + angles[:200, 0] ** 3).mixture.size > 1


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ln.Function(np.sin), "cov or var"),
        (lambda: ln.Function(np.sin, var=1, method="exact"), "method"),
        (
            lambda: ln.Function(lambda x: x[0], var=1).message("y", x=ln.Gaussian([0, 0], 1)),
            r"x\[..., 0\]",
        ),
        (lambda: ln.Function(np.log, var=1).message("y", x=ln.Normal(-1, 1)), "not finite"),
        (lambda: ln.Relation(np.add, ["x", "y"], var=0), "channels"),
        (lambda: ln.LearnedRelation.fit(x=[1, 2, 3], y=[1, 2]), "n examples"),
    ],
)
def test_bad_input(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


@needs_data
def test_the_real_drive_is_bridged(tmp_path, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/drive.py"))
    example["main"](DATA / "series/car_gps_imu_2014-03-26.csv.gz", tmp_path / "drive.png")
    assert float(re.search(r"missed by (\S+) m", capsys.readouterr().out)[1]) < 10


@pytest.mark.parametrize(
    ("residual", "x", "roots"),
    [
        (lambda x, y: y**2 - x, 1e12, [-1e6, 1e6]),
        (lambda x, y: x**2 + y**2 - 6.4e6**2, 0.6 * 6.4e6, [-5.12e6, 5.12e6]),
        (lambda x, y: x**2 + (y - 100) ** 2 - 1, 0.6, [99.2, 100.8]),
        (lambda x, y: (y - 10) * (y - 20) * (y - 30) - x, 0.0, [10, 20, 30]),
    ],
)
def test_roots_that_are_large_or_huddled(residual, x, roots):
    assert_allclose(
        ln.Relation(residual, PLANE, var=0).message("y", x=ln.DiracBelief(x)).components.mean, roots
    )


def test_two_ranges_keep_the_mirror_image():
    g = ln.FactorGraph()
    place, ranges = g.variable("place", ln.Real(2)), g.variable("ranges", shape=2)
    g.add(ln.Prior(ln.Gaussian([0, 0], 100)), place)
    g.add(
        ln.Function(
            lambda p, east: np.hypot(p[..., 0] - east, p[..., 1]), var=0.01, data=([0, 6],)
        ),
        place,
        ranges,
    )
    g.observe(ranges, 5)
    belief = ln.infer(g)[place]
    assert_allclose(
        [np.sort(belief.components.mean[:, 1]), belief.weights], [[-4, 4], [0.5, 0.5]], atol=0.01
    )


def test_a_near_miss_in_a_graph_is_not_passed_off_as_the_prior():
    g = ln.FactorGraph()
    g.add(ln.Function(np.square, var=0.01), g.variable("x"), g.variable("y"))
    g.add(ln.Prior(ln.Normal(0, 1)), g["x"])
    g.observe("y", -0.1)
    with pytest.raises(ln.ImproperBeliefError, match="tangent"):
        ln.infer(g)
