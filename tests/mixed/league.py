"""Ratings with injuries: the data, three spellings of the graph, and an importance sampler."""

from typing import NamedTuple

import numpy as np
from scipy import special

import lenticulum as ln

HEAL = np.array([[0.93, 0.07], [0.2, 0.8]])
HURT, HANDICAP, DRIFT, FORM, LUCK = 0.25, 2.5, 0.01, 0.25, 0.5


class Season(NamedTuple):
    """Every player has one game a week. ``first`` and ``second`` are (weeks, games)."""

    first: np.ndarray
    second: np.ndarray
    won: np.ndarray
    skill: np.ndarray
    injured: np.ndarray


def draw_players(rng, count, weeks, players):
    steps = rng.normal(size=(count, weeks, players)) * np.sqrt([1, *[DRIFT] * (weeks - 1)])[:, None]
    injured = rng.random(steps.shape)
    for week in range(weeks):
        chance = HEAL[injured[:, week - 1].astype(int), 1] if week else HURT
        injured[:, week] = injured[:, week] < chance
    return steps.cumsum(axis=1), injured


def chance_of_a_win(skill, injured, first, second):
    level, week = skill - HANDICAP * injured, np.arange(len(first))[:, None]
    return special.ndtr((level[:, week, first] - level[:, week, second]) / (2 * FORM + LUCK) ** 0.5)


def simulate(weeks, players, seed):
    rng = np.random.default_rng(seed)
    skill, injured = draw_players(rng, 1, weeks, players)
    order = np.array([rng.permutation(players) for _ in range(weeks)])
    first, second = order[:, ::2], order[:, 1::2]
    won = rng.random(first.shape) < chance_of_a_win(skill, injured, first, second)[0]
    return Season(first, second, won * 1.0, skill[0], injured[0])


def graph(season, spelling):
    g, first, second = ln.FactorGraph(), season.first, season.second
    shape, week = season.skill.shape, np.arange(len(first))[:, None]
    skill, injured = g.variable("skill", shape=shape), g.variable("injured", ln.Discrete(2), shape)
    won = g.variable("won", ln.Discrete(2), first.shape)
    g.add(ln.Prior(ln.Normal(0, var=1)), skill[0])
    g.add(ln.LinearGaussian(1, var=DRIFT), skill[:-1], skill[1:])
    g.add(ln.Prior(ln.BernoulliBelief(HURT)), injured[0])
    g.add(ln.Conditional(HEAL), injured[:-1], injured[1:])
    if spelling == "performance":
        level = g.variable("level", shape=shape)
        forms = [ln.LinearGaussian(1, offset=-loss, var=FORM) for loss in (0, HANDICAP)]
        g.add(ln.Switch(forms), injured, skill, level)
        g.add(ln.Outcome(var=LUCK), level[week, first], level[week, second], won)
    else:
        edge = g.variable("edge", ln.Discrete([-1, 0, 1]), first.shape)
        sides = ln.Conditional(np.eye(3)[[[1, 2], [0, 1]]])
        g.add(sides, injured[week, first], injured[week, second], edge)
        games = [ln.Outcome(var=2 * FORM + LUCK, advantage=k * HANDICAP) for k in (-1, 0, 1)]
        g.add(ln.Switch(games), edge, skill[week, first], skill[week, second], won)
    g.observe(won, season.won)
    return g


def weighed_draws(season, count=100_000):
    """Skills, injuries and chances from the prior, and the likelihood of each draw."""
    skill, injured = draw_players(np.random.default_rng(0), count, *season.skill.shape)
    chances = chance_of_a_win(skill, injured, season.first, season.second)
    each = np.where(np.isnan(season.won), 1.0, np.where(season.won, chances, 1 - chances))
    return skill, injured, chances, each.prod(axis=(1, 2))
