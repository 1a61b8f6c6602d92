import datetime
import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import lenticulum as ln
from lenticulum.models import rate, rate_ranked
from support.shared import DATA, needs_data

PUBLISHED = {"mu": 25, "sigma": np.hypot(25 / 3, 25 / 300), "beta": 25 / 6, "draw_probability": 0.1}


def table(ratings, *players):
    return [[ratings.skill(player).mean, ratings.skill(player).std] for player in players]


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize(
    ("sides", "ranks", "wanted"),
    [
        (["a", "z"], [0, 1], [[29.396, 7.171], [20.604, 7.171]]),
        (["a", "z"], [0, 0], [[25, 6.458], [25, 6.458]]),
        ([("a", "b"), ("y", "z")], [0, 1], [[28.108, 7.774], [21.892, 7.774]]),
        (["a", ("y", "z")], [0, 1], [[33.730, 7.317], [16.270, 7.317]]),
        (["z", "a", "m"], [3, 1, 2], [[31.675, 6.656], [18.325, 6.656], [25, 6.208]]),
    ],
)
def test_published_ratings(sides, ranks, wanted, joint):
    results = [rate_ranked([sides], [ranks], joint=joint, **PUBLISHED)]
    if len(sides) == 2:
        results.append(rate(sides[:1], sides[1:], [ranks[1]], joint=joint, **PUBLISHED))
    for ratings in results:
        assert_allclose(table(ratings, *"azm"[: len(wanted)]), wanted, atol=2e-3)
        assert_allclose(ratings.log_evidence, results[0].log_evidence)


def test_both_forms_give_one_game_the_same_evidence():
    game = [[("a", "b"), "c", "d", ("e", "f", "g")]], [[1, 2, 2, 3]]
    joint, factorised = (rate_ranked(*game, joint=choice) for choice in (True, False))
    assert_allclose(table(joint, *"abcdefg"), table(factorised, *"abcdefg"), atol=1e-5)
    assert_allclose(joint.log_evidence, factorised.log_evidence, atol=1e-6)


def test_a_cycle_is_overconfident_only_when_factorised():
    cycle = list("abc"), list("bca")
    joint, factorised = rate(*cycle), rate(*cycle, joint=False)
    assert (joint.joint, factorised.joint) == (True, False)
    assert_allclose(table(factorised, *"abc"), [[0, 2.3948078]] * 3, atol=1e-5)
    assert_allclose(table(joint, *"abc"), [[0, 3.5708]] * 3, atol=5e-3)
    assert_allclose(joint.log_evidence, -5.5971, atol=0.01)


def history(games=40, players=5, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.integers(players, size=games)
    second = (first + rng.integers(1, players, games)) % players
    outcome = np.sign(np.round(0.3 * (first - second) + rng.standard_normal(games)))
    return first, second, outcome, rng.integers(25, size=games)


def dense(first, second, outcome, time, joint, extra=()):
    """Textbook EP on a dense prior, for the SETTINGS below."""
    nodes = sorted({*zip(first, time, strict=True), *zip(second, time, strict=True), *extra})
    who, when = np.array(nodes).T
    debut = np.array([time[(first == player) | (second == player)].min() for player in who])
    prior = (who[:, None] == who) * (4 + 0.09 * (np.minimum.outer(when, when) - debut))
    unit, margin = np.eye(len(nodes)), stats.norm.ppf(0.625) * 2**0.5
    rows = np.array(
        [
            [unit[nodes.index((a, t))], -unit[nodes.index((b, t))]]
            for a, b, t in zip(first, second, time, strict=True)
        ]
    )
    rows = rows.sum(axis=1, keepdims=True) if joint else rows
    ends = np.array([-np.inf, -margin, margin, np.inf])[np.int_([outcome + 1, outcome + 2])]
    eta, tau = np.zeros((2, *rows.shape[:2]))
    for _ in range(1500):
        cov = np.linalg.inv(
            np.linalg.inv(prior) + np.einsum("gs,gsi,gsj->ij", tau, rows, rows, optimize=True)
        )
        mean = cov @ np.einsum("gs,gsi->i", eta, rows)
        spread = ((rows @ cov) * rows).sum(axis=-1)
        v = 1 / (1 / spread - tau)
        m = v * (rows @ mean / spread - eta)
        std = np.sqrt(v.sum(axis=1) + 2)
        a, b = (ends - m.sum(axis=1) - 0.4).clip(-1e3, 1e3) / std
        mass, left, right = (
            stats.norm.cdf(b) - stats.norm.cdf(a),
            stats.norm.pdf(a),
            stats.norm.pdf(b),
        )
        shift = (left - right) / mass
        shrink = shift**2 - (a * left - b * right) / mass
        new_m, new_v = m + v * (shift / std)[:, None], v - v**2 * (shrink / std**2)[:, None]
        old, eta, tau = eta, new_m / new_v - m / v, 1 / new_v - 1 / v
        if np.abs(eta - old).max() < 1e-10:
            return nodes, mean, cov
    raise AssertionError("the oracle did not converge")


SETTINGS = {"sigma": 2, "gamma": 0.3, "draw_probability": 0.25, "home_advantage": 0.4}


@pytest.mark.parametrize("joint", [True, False])
def test_curves_and_predictions_against_a_dense_model(joint):
    first, second, outcome, time = history()
    extra = [(player, when) for player in (0, 1) for when in (12.5, 40.0)]
    nodes, mean, cov = dense(first, second, outcome, time, joint, extra)
    ratings = rate(first, second, outcome, time=time, joint=joint, **SETTINGS)
    for player in range(5):
        times, skills = ratings.curve(player)
        assert times.tolist() == sorted(set(time[(first == player) | (second == player)]))
        own = [nodes.index((player, when)) for when in times]
        assert_allclose([skills.mean, skills.var], [mean[own], cov[own, own]], atol=1e-5)
    chances, margin = (
        ratings.predict(0, 1, [12.5, 40], neutral=[False, True]),
        stats.norm.ppf(0.625) * 2**0.5,
    )
    for game, (when, advantage) in enumerate([(12.5, 0.4), (40, 0)]):
        a, b = nodes.index((0, when)), nodes.index((1, when))
        assert_allclose(ratings.skill(0, when).var, cov[a, a], atol=1e-5)
        lead = stats.norm(
            mean[a] - mean[b] + advantage, np.sqrt(cov[a, a] + cov[b, b] - 2 * cov[a, b] + 2)
        )
        wanted = lead.sf(margin), lead.cdf(margin) - lead.cdf(-margin), lead.cdf(-margin)
        assert_allclose(np.array(chances)[:, game], wanted, atol=1e-6)


@pytest.mark.parametrize("joint", [True, False])
def test_adding_earlier_and_later_games_is_like_having_had_them(joint):
    first, second, outcome, time = history()
    first[-1], time[-1], time[-2] = 99, -10, 50
    whole = rate(first, second, outcome, time=time, joint=joint)
    part = rate(first[:30], second[:30], outcome[:30], time=time[:30], joint=joint)
    before = table(part, 0)
    grown = pickle.loads(pickle.dumps(part)).add(
        first[30:], second[30:], outcome[30:], time=time[30:]
    )
    assert_allclose(table(grown, 0, 3, 99), table(whole, 0, 3, 99), atol=2e-5)
    assert_allclose(grown.log_evidence, whole.log_evidence, atol=1e-6)
    assert grown.draw_probability == np.mean(outcome == 0)
    assert table(part, 0) == before
    assert "x" in grown.add_ranked([["x", 0, 1]], time=3).players


def test_every_way_to_give_columns_and_dates():
    first, second, outcome, days = history(12)
    dates = np.datetime64("2020-02-20") + days
    frame = pd.DataFrame(
        {"a": first, "b": second, "o": outcome, "t": dates}, index=np.arange(12)[::-1]
    )
    wanted = rate(first, second, outcome, time=days).curve(0)
    zoned = frame.t.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for time in [
        frame.t,
        zoned,
        dates.tolist(),
        dates.astype(str),
        frame.t.dt.strftime("%Y-%m-%d"),
    ]:
        ratings = rate(frame.a.astype("category"), list(second), frame.o, time=time)
        times, skills = ratings.curve(0)
        assert (times == np.datetime64("2020-02-20") + wanted[0].astype(int)).all()
        assert_allclose(skills.mean, wanted[1].mean)
    assert_allclose(ratings.skill(0, datetime.date(2030, 1, 1)).mean, skills.mean[-1])
    with pytest.raises(ValueError, match="must be a date"):
        ratings.skill(0, 3)


def test_the_leaderboard_priors_and_newcomers():
    priors = {"c": ln.Normal(2, 1), "d": ln.Normal(0, 1)}
    ratings = rate(["a", "a", "c"], ["b", "b", "b"], time=[1, 2, 5], priors=priors)
    assert [row[::3] for row in ratings.leaderboard()] == [("a", 2), ("c", 1), ("b", 3)]
    assert [(row.player, row.games, row.last_played) for row in ratings.leaderboard(1.5)] == [
        ("a", 1, 1),
        ("b", 1, 1),
    ]
    assert list(pd.DataFrame(ratings.leaderboard()).columns)[:3] == ["player", "mean", "std"]
    with pytest.raises(KeyError, match="'aa' has played no games; 'a' has"):
        ratings.predict("aa", "b")
    assert ratings.predict("new", "d", newcomers=True) == pytest.approx((0.5, 0, 0.5))
    assert ratings.predict(("a", "c"), "b").win > ratings.predict("a", "b").win > 0.5


def test_a_large_history_is_factorised_but_many_small_leagues_are_not():
    first, second, outcome, time = history(3000, 400)
    assert not rate(first, second, outcome, time=time, max_sweeps=1).joint
    first, second, outcome, time = history(3000, 5)
    league = 10 * (np.arange(3000) % 100)
    assert rate(first + league, second + league, outcome, time=time, max_sweeps=1).joint


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((["a", "b"], ["b", "b"]), {}, "row 1 lists 'b' twice"),
        (([("a", "b")], [("c", "a")]), {}, "row 0 lists 'a' twice"),
        ((["a", None], ["b", "c"]), {}, "row 1 has a missing name"),
        ((["a", "b"], pd.array(["b", None], "string")), {}, "row 1 has a missing name"),
        ((["a", "b"], ["b", np.nan]), {}, "row 1 has a missing name"),
        ((["a", " "], ["b", "c"]), {}, "row 1 has a missing name"),
        ((["a", []], ["b", "c"]), {}, "row 1 has a team with no players"),
        ((["a"], ["b", "c"]), {}, "first has 1 rows"),
        (([], []), {}, "no games"),
        ((["a"], ["b"], [2]), {}, "outcome of row 0 is 2"),
        ((["a"], ["b"], [0]), {}, "give draw_probability"),
        ((["a"], ["b"], [0]), {"draw_probability": 0}, "row 0 is a draw"),
        ((["a", "a"], ["b", "b"]), {"time": ["2020-01-01", "1/2/2020"]}, "time of row 1"),
        ((["a", "a"], ["b", "b"]), {"time": pd.to_datetime(["2020-01-01", None])}, "time of row 1"),
        ((["a", "a"], ["b", "b"]), {"time": [1, None]}, "time of row 1"),
        ((["a"], ["b"]), {"sigma": 0}, "sigma"),
    ],
)
def test_bad_input_names_the_row(arguments, options, words):
    with pytest.raises(ValueError, match=words):
        rate(*arguments, **options)


@needs_data
def test_the_football_history_converges_honestly():
    games = pd.read_csv(DATA / "matches/football_results.csv.gz")
    columns = games.home_team, games.away_team, np.sign(games.home_score - games.away_score)
    options = {"time": games.date, "sigma": 1.6, "gamma": 0.01, "draw_probability": 0.23}
    rough, fine = rate(*columns, tol=1e-3, **options), rate(*columns, tol=1e-8, **options)
    assert not rough.joint
    assert rough.sweeps < 100
    assert ln.belief_distance(rough.posterior["skill"], fine.posterior["skill"]).max() < 1e-3


@needs_data
def test_the_football_example_beats_elo(tmp_path, capsys):
    games = pd.read_csv(DATA / "matches/football_results.csv.gz")
    games[games.date.between("2005", "2020")].to_csv(tmp_path / "results.csv")
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/football.py"))
    example["main"](tmp_path / "results.csv", tmp_path / "curves.png")
    ours, elo, _ = map(float, re.findall(r"\d\.\d{4}", capsys.readouterr().out))
    assert ours < elo < np.log(3)
    assert (tmp_path / "curves.png").stat().st_size
