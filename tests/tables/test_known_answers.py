"""Small discrete models with known answers, and the algebra of tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lenticulum as ln
from support.enumeration import GATES

B = ln.BernoulliBelief
ROUTES = [ln.infer, ln.propagate, lambda g: ln.infer(g, schedule=ln.FloodingSchedule())]


@pytest.fixture
def g():
    return ln.FactorGraph()


@pytest.mark.parametrize("infer", [*ROUTES, ln.most_probable])
def test_impossible_evidence_is_named(g, infer):
    a, b, _ = (g.variable(name, ln.Discrete(2)) for name in "ABC")
    g.add(ln.Conditional(np.eye(2)), a, b)
    g.observe(a, 0)
    g.observe(b, 1)
    with pytest.raises(ln.ContradictionError, match=r"A.*B"):
        infer(g)


@pytest.mark.parametrize("infer", ROUTES)
def test_merely_unlikely_evidence(g, infer):
    kind, features = g.variable("class", ln.Discrete(2)), g.variable("on", ln.Discrete(2), 41)
    g.add(ln.Prior(B(0.5)), kind)
    g.add(ln.Conditional([[1 - 1e-9, 1e-9], [1 - 1.1e-9, 1.1e-9]]), kind, features)
    g.observe(features, True)
    assert_allclose([infer(g)[kind].probs[0], infer(g).free_energy], [0.0196907834, 846.4194418935])


@pytest.mark.parametrize("infer", ROUTES)
def test_exact_zeros_and_tiny_probabilities(g, infer):
    s = g.variable("s", ln.Discrete(["off", "on"]), 2)
    g.add(ln.Prior(ln.CategoricalBelief([0.6, 0.4])), s[0])
    g.add(ln.Equal(), s[0], s[1])
    g.observe(s, [None, "on"])
    assert infer(g)[s].probs.tolist() == [[0, 1], [0, 1]]
    assert_allclose(infer(g).free_energy, 0.9162907319)
    g.unobserve(s)
    g.add(ln.Table([1e-300, 1]), s[[0, 0, 0]])
    g.add(ln.Table([1, 1e-300]), s[[1, 1]])
    assert_allclose(infer(g)[s].probs[:, 0], 1.5e-300)


@pytest.mark.parametrize("schedule", [None, ln.FloodingSchedule()])
def test_the_best_assignment_is_joint_ties_included(schedule):
    def best(table):
        g = ln.FactorGraph()
        x = g.variable("x", ln.Discrete(["no", "yes"]), 2)
        g.add(ln.Table(table), x[0], x[1])
        return ln.most_probable(g, schedule=schedule)[x].tolist()

    assert best([[0.4, 0], [0.3, 0.3]]) == ["no", "no"]
    assert sorted(best([[0, 1], [1, 0]])) == ["no", "yes"]


def test_gaussian_and_discrete_parts_side_by_side(g):
    x, y, s = g.variable("x"), g.variable("y"), g.variable("s", ln.Discrete(2))
    g.add(ln.Prior(ln.Normal(0, var=1)), x)
    g.add(ln.LinearGaussian(1, var=1), x, y)
    g.add(ln.Table([1, 3]), s)
    g.observe(y, 2)
    best = ln.most_probable(g)
    assert (best[x], best[s], best.exact) == (1, 1, True)
    assert_allclose(best.log_density, 2 * stats.norm.logpdf(1) + np.log(3))
    assert_allclose(ln.infer(g).log_evidence, stats.norm.logpdf(2, 0, 2**0.5) + np.log(4))


@pytest.mark.parametrize(
    ("factor", "target", "given", "expected"),
    [
        (ln.And(), "z", {"x": 0.3, "y": 0.5}, 0.15),
        (ln.And(), "x", {"z": 0.3, "y": 0.4}, 0.54 / 1.24),
        (ln.Or(), "z", {"x": 0.3, "y": 0.4}, 0.58),
        (ln.Or(), "y", {"z": 0.3, "x": 0.4}, 0.3 / 0.84),
        (ln.Implies(), "z", {"x": 0.4, "y": 0.7}, 0.88),
        (ln.Implies(), "x", {"z": 0.2, "y": 0.5}, 0.5 / 0.7),
        (ln.Implies(), "y", {"z": 0.3, "x": 0.4}, 0.3 / 0.76),
        (ln.Not(), "x", {"y": 0.2}, 0.8),
        (ln.Parity(1, odd=True), "x", {}, 1),
    ],
)
def test_logic_messages(factor, target, given, expected):
    assert_allclose(factor.message(target, **{c: B(p) for c, p in given.items()}).p, expected)


@pytest.mark.parametrize("gate", GATES)
def test_gates_conform(gate):
    factor = gate(4)
    incoming = {channel: B(0.1 + 0.17 * i) for i, channel in enumerate(factor.channels)}

    def log_density(*bits):
        return np.where([GATES[gate](row) for row in np.array(bits).T], 0.0, -np.inf)

    ln.check_factor(factor, incoming, log_density=log_density)


@pytest.mark.parametrize("schedule", [None, ln.TreeSchedule()])
def test_a_gate_of_thousands_of_inputs(g, schedule):
    causes, effect = g.variable("c", ln.Discrete(2), 3000), g.variable("e", ln.Discrete(2))
    g.add(ln.Prior(B(1e-3)), causes)
    g.add(ln.Or(), *causes, effect)
    g.observe(effect, 1)
    assert_allclose(ln.infer(g, schedule=schedule)[causes].p, 1e-3 / (1 - 0.999**3000))


def test_the_algebra_of_tables():
    a = ln.CategoricalBelief([1, 2, 1], labels=["x", "y", "z"])
    b = ln.CategoricalBelief(log=[[0, 0, np.log(2)], [0, -1e4, 0]])
    assert_allclose(ln.combine(a, b).probs, [[0.2, 0.4, 0.4], [0.5, 0, 0.5]])
    assert_allclose(ln.divide(ln.combine(b, a), b).probs, [a.probs] * 2)
    assert_allclose(ln.log_overlap(a, b), np.log([5 / 16, 1 / 4]))
    assert_allclose(ln.temper(a, 2).probs, np.array([1, 4, 1]) / 6)
    assert_allclose(ln.variable_entropy(a), stats.entropy([1, 2, 1]))
    assert_allclose(ln.belief_logdensity(a, ["y", "z"]), np.log([0.5, 0.25]))
    assert_allclose(ln.belief_distance(a, b), [0.25, 0.5])
    assert_allclose(ln.pushforward(lambda s: s == "y", a).p, 0.5)
    assert_allclose((a.sample(0, 4000) == "y").mean(), 0.5, atol=0.03)
    assert_allclose([B(0.2).mean, B(0.2).var], [0.2, 0.16])
    assert ln.combine(a, ln.DiracBelief("z", space=a.space)).probs.tolist() == [0, 0, 1]
    assert_allclose(
        ln.combine(ln.SampleBelief(["x", "y"], space=a.space), a).probs, [1 / 3, 2 / 3, 0]
    )
    with pytest.raises(ln.ContradictionError):
        ln.combine(B(0), B(1))
    with pytest.raises(ln.NoRuleError):
        ln.divide(B(0.5), B(1))


def test_a_joint_can_be_marginalised_and_conditioned(g):
    a, b = g.variable("a", ln.Discrete(["u", "v"])), g.variable("b", ln.Discrete(3))
    g.add(ln.Table([[1, 2, 3], [4, 0, 0]]), a, b)
    joint = ln.infer(g).joint(a, b)
    assert_allclose(ln.marginalize(joint, 1).probs, [0.5, 0.2, 0.3])
    assert_allclose(ln.marginalize(joint, [1, 0]).probs, joint.probs.T)
    assert_allclose(ln.condition(joint, 0, "u").probs, np.array([1, 2, 3]) / 6)


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        (lambda g, s: ln.Table([1, -1]), ">= 0"),
        (lambda g, s: ln.Table(log=[0, np.nan]), "finite or -inf"),
        (lambda g, s: ln.Conditional([[0.5, 0.4], [0.5, 0.5]]), r"probs\[0\] sums to 0.9"),
        (lambda g, s: g.add(ln.Table([1, 2, 3]), s), "does not fit"),
        (lambda g, s: g.add(ln.And(), s, s, g.variable("r")), "two states"),
        (lambda g, s: g.observe(s, ["on", "dim"]), "'dim'"),
        (lambda g, s: g.observe(s, [0, 1]), "not a state"),
        (lambda g, s: g.observe(g.variable("n", ln.Discrete(2)), -1), "-1"),
        (lambda g, s: ln.Discrete(["a", "a"]), "must differ"),
    ],
)
def test_bad_input_names_its_cause(g, act, cause):
    with pytest.raises(ValueError, match=cause):
        act(g, g.variable("s", ln.Discrete(["off", "on"]), 2))


@pytest.mark.parametrize("sharpness", [50, 800])
@pytest.mark.parametrize("readings", ["001111100000", "11100", "101100", "111111010001"])
@pytest.mark.parametrize(
    "schedule", [ln.FloodingSchedule(), ln.FloodingSchedule(damping=0.5), ln.ResidualSchedule()]
)
def test_news_that_travels_through_unlikely_states_is_waited_for(g, sharpness, readings, schedule):
    x = g.variable("x", ln.Discrete(2), len(readings))
    g.add(ln.Conditional([1, 0]), x[0])
    g.add(ln.Conditional([[0.9, 0.1], [0, 1]]), x[:-1], x[1:])
    wrong = np.array(list(map(int, readings)))[:, None] != [0, 1]
    g.add(ln.Table(log=-sharpness * wrong, batch_dims=1), x)
    for post in (ln.infer(g, schedule=schedule), ln.propagate(g, schedule)):
        assert_allclose(post[x].p, ln.infer(g)[x].p, atol=1e-6)


def test_labels_that_put_true_first_are_refused_where_order_means_truth(g):
    x = g.variable("x", ln.Discrete([True, False]), 3)
    for factor, variables in [(ln.And(), x), (ln.Not(), x[:2]), (ln.Prior(B(0.9)), x[:1])]:
        with pytest.raises(ValueError, match="false and then true"):
            g.add(factor, *variables)
