"""Acceleration, its guard, resuming, and reports of progress."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import lenticulum as ln
from support.custom_factors import DoubleWell


def ladder(players=60, games=1500):
    """Near neighbours play, so news about the ends crosses the whole table."""
    rng, g = np.random.default_rng(0), ln.FactorGraph()
    skill = g.variable("skill", shape=players)
    g.add(ln.Prior(ln.Normal(0, 36)), skill)
    first = rng.integers(players - 3, size=games)
    result = g.variable("result", ln.Discrete(2), shape=games)
    g.add(
        ln.Outcome(var=2, joint=False),
        skill[first],
        skill[first + rng.integers(1, 4, games)],
        result,
    )
    g.observe(result, rng.random(games) < 0.6)
    return g


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-4, 1e-6])
def test_tol_bounds_the_distance_to_the_fixed_point(tol):
    g = ladder()
    post, truth = ln.infer(g, tol=tol), ln.infer(g, tol=1e-10)
    assert ln.belief_distance(post["skill"], truth["skill"]).max() < tol
    assert post.sweeps < 250


def test_plain_sweeps_are_still_far_away_by_then():
    g = ladder(20, 500)
    post = ln.infer(g)
    plain = ln.infer(g, schedule=ln.FloodingSchedule(), max_sweeps=post.sweeps)
    assert not plain.converged
    assert ln.belief_distance(post["skill"], plain["skill"]).max() > 0.1


def ferromagnet(coupling, field, side=8):
    g, cells = ln.FactorGraph(), np.arange(side**2).reshape(side, side)
    s = g.variable("s", ln.Discrete(2), shape=side**2)
    g.add(ln.Table(log=[-field, field]), s)
    for axis in (0, 1):
        g.add(ln.Table(log=coupling * (2 * np.eye(2) - 1)), s, s[np.roll(cells, 1, axis).ravel()])
    return g


@pytest.mark.parametrize(
    ("coupling", "field"), [(0.345, 1e-4), (0.35, 1e-4), (0.355, 1e-5), (0.37, 1e-6)]
)
@pytest.mark.parametrize(
    "route", [lambda g: ln.infer(g, max_memory=1), ln.propagate], ids=["compiled", "numpy"]
)
def test_a_ferromagnet_near_its_transition_takes_the_stable_fixed_point(coupling, field, route):
    def message(h):
        return np.arctanh(np.tanh(coupling) * np.tanh(h))

    cavity = optimize.brentq(lambda h: field + 3 * message(h) - h, 0, 5)
    post = route(ferromagnet(coupling, field, 4))
    assert post.converged
    assert_allclose(post["s"].p, (1 + np.tanh(cavity + message(cavity))) / 2, atol=2e-6)


def test_slow_loopy_tables_are_accelerated():
    g = ferromagnet(0.345, 1e-4)
    assert ln.infer(g, max_memory=1).sweeps < 80
    assert not ln.infer(g, schedule=ln.ResidualSchedule(), max_sweeps=500).converged


@pytest.mark.parametrize("pull", [1e-2, 1e-4])
def test_variational_sweeps_never_raise_the_free_energy(pull):
    g = ln.FactorGraph()
    x = g.variable("x", shape=2)
    g.add(ln.Prior(ln.Normal([0, pull], var=[1e-3, 0.12])), x)
    g.add(DoubleWell(4), x[0], x[1])
    energies = [ln.infer(g, max_sweeps=count).free_energy for count in range(1, 15)]
    assert all(after <= before + 1e-9 for before, after in itertools.pairwise(energies))


@pytest.mark.parametrize("schedule", [None, ln.FloodingSchedule()])
def test_resuming_after_the_graph_has_grown(schedule):
    g = ln.FactorGraph()
    x = g.variable("x", shape=6)
    g.add(ln.Prior(ln.Normal(0, 1)), x)
    g.add(ln.LinearGaussian(1, var=1), x[:-1], x[1:])
    for t in range(5):
        g.add(ln.Poisson(3 * t), x[t])
    before = ln.infer(g, schedule=schedule)
    means = before[x].mean.copy()
    assert ln.infer(g, schedule=schedule, start=before).sweeps < before.sweeps
    g.add(ln.Poisson(2), x[5])
    g.add(ln.Greater(var=1), x[5], g.variable("z"))
    g.observe(g["z"], 0.0)
    cold, warm = ln.infer(g, schedule=schedule), ln.infer(g, schedule=schedule, start=before)
    assert ln.belief_distance(cold[x], warm[x]).max() < 2e-6
    assert_allclose(warm.log_evidence, cold.log_evidence, atol=1e-8)
    assert (before[x].mean == means).all()
    with pytest.raises(ValueError, match="another model"):
        ln.infer(ladder(), start=before)


def test_resuming_loopy_tables():
    g, options = ferromagnet(0.3, 0.1), {"schedule": ln.FloodingSchedule()}
    before = ln.infer(g, **options)
    assert ln.infer(g, start=before, **options).sweeps < before.sweeps / 2
    g.observe(g["s"][0], 0)
    assert_allclose(
        ln.infer(g, start=before, **options)["s"].p, ln.infer(g, **options)["s"].p, atol=2e-6
    )


def test_the_callback_sees_every_sweep_and_may_stop_them():
    seen = []
    post = ln.infer(ladder(), callback=seen.append)
    assert [sweep.number for sweep in seen] == list(range(1, post.sweeps + 1))
    assert seen[-1].distance <= 1e-6 < seen[-2].distance

    def impatient(sweep):
        if sweep.number == 12:
            raise StopIteration

    post = ln.infer(ladder(), callback=impatient)
    assert (post.sweeps, post.converged) == (12, False)


@pytest.mark.parametrize(
    ("terminal", "option", "shown"),
    [(True, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_long_runs_show_progress_on_a_terminal(terminal, option, shown, capsys, monkeypatch):
    monkeypatch.setattr("mycelium.convergence._QUIET_SECONDS", 0.0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    ln.infer(ladder(), progress=option)
    out, err = capsys.readouterr()
    assert not out
    assert ("sweep" in err and err.endswith(" \r")) if shown else not err
