"""Rate international football through time, draw the curves, and score forecasts beside Elo's.

Usage: python football.py RESULTS.csv PICTURE.png

The file, gzipped or not, is results.csv of the repository martj42/international_results (CC0).
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import optimize, special

from lenticulum.models import rate

TEAMS = ["Brazil", "England", "Spain", "Hungary", "Japan"]
MODEL = {"sigma": 1.6, "gamma": 0.01, "draw_probability": 0.35, "home_advantage": 0.55, "tol": 1e-3}
FIRST_SCORED_YEAR = 2018


def read(path):
    games = pd.read_csv(path, parse_dates=["date"]).dropna(subset=["home_score", "away_score"])
    games["outcome"] = np.sign(games.home_score - games.away_score).astype(int)
    return games.sort_values("date", kind="stable")


def columns(games):
    return games.home_team, games.away_team, games.outcome


def rated(games, earlier=None):
    if earlier is None:
        return rate(*columns(games), time=games.date, neutral=games.neutral, **MODEL)
    return earlier.add(*columns(games), time=games.date, neutral=games.neutral)


def forecast(games):
    """(loss, draw, win) for each later game, from the games before its year; and final ratings."""
    years = games.date.dt.year
    ratings, chances = rated(games[years < FIRST_SCORED_YEAR]), []
    for _, season in games[years >= FIRST_SCORED_YEAR].groupby(years):
        sides = season.home_team, season.away_team
        chances.append(ratings.predict(*sides, season.date, neutral=season.neutral, newcomers=True))
        ratings = rated(season, ratings)
    return np.hstack(chances)[::-1].T, ratings


def elo_leads(games, k=40, home=100):
    """The first side's lead in points: just before each game, and as of the start of its year."""
    points, leads, year, at_new_year = {}, [], None, {}
    for game in games.itertuples():
        if game.date.year != year:
            year, at_new_year = game.date.year, dict(points)
        sides, bonus = (game.home_team, game.away_team), 0 if game.neutral else home
        leads.append(
            [p.get(sides[0], 0) - p.get(sides[1], 0) + bonus for p in (points, at_new_year)]
        )
        gain = k * ((game.outcome + 1) / 2 - 1 / (1 + 10 ** (-leads[-1][0] / 400)))
        for side, change in zip(sides, (gain, -gain), strict=True):
            points[side] = points.get(side, 0) + change
    return np.array(leads).T


def elo_forecast(leads, outcomes, known):
    """Elo has no draws, so an ordered logit, fitted to the known games, makes the chances."""

    def chances(parameters):
        slope, shift, log_margin = parameters
        ends = np.exp(log_margin) * np.array([-np.inf, -1, 1, np.inf])
        return np.diff(special.expit(ends - (slope * leads[:, None] / 200 + shift)))

    fit = optimize.minimize(lambda p: log_loss(chances(p)[known], outcomes[known]), [1, 0, -0.5])
    return chances(fit.x)[~known]


def log_loss(chances, outcomes):
    return -np.log(chances[np.arange(len(outcomes)), outcomes + 1]).mean()


def draw(path, ratings):
    figure, axes = plt.subplots(figsize=(11, 5), layout="constrained")
    for team in (team for team in TEAMS if team in ratings.players):
        dates, skill = ratings.curve(team)
        axes.plot(dates, skill.mean, label=team)
        axes.fill_between(dates, skill.mean - skill.std, skill.mean + skill.std, alpha=0.2)
    axes.set(title="Men's international football", ylabel="skill ± one standard deviation")
    axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main(results, picture):
    games, began = read(results), time.perf_counter()
    chances, ratings = forecast(games)
    print(f"{ratings!r}, refitted each year in {time.perf_counter() - began:.1f} s")
    for row in ratings.leaderboard()[:5]:
        print(f"  {row.player:14}{row.mean:5.2f} ± {row.std:.2f}")
    known, outcomes = (games.date.dt.year < FIRST_SCORED_YEAR).to_numpy(), games.outcome.to_numpy()
    live, yearly = (elo_forecast(leads, outcomes, known) for leads in elo_leads(games))
    print(f"log-loss on {len(chances):,} games from {FIRST_SCORED_YEAR}, of win, draw or loss:")
    for name, own in [
        ("ratings, yearly", chances),
        ("Elo, yearly", yearly),
        ("Elo, after every game", live),
    ]:
        print(f"  {name:24}{log_loss(own, outcomes[~known]):.4f}")
    draw(picture, ratings)
    print(f"wrote {picture}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
